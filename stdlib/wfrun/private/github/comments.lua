-- The API's comments on issues, pull requests and commits, and the reactions to them.
local commits = require("wfrun.private.github.commits")
local http = require("wfrun.private.github.http")
local issues = require("wfrun.private.github.issues")
local run = require("wfrun.private.github.run")

local M = {}

local null, INTEGER, STRING, TEXT = http.null, http.INTEGER, http.STRING, http.TEXT

local BODY = { body = TEXT }

---@param comment table
---@return table
function M.describe(comment)
  return {
    id = comment.id,
    node_id = http.node_id("IssueComment", comment.id),
    url = ("%s/issues/comments/%d"):format(run.url, comment.id),
    html_url = ("%s#issuecomment-%d"):format(issues.html_url(comment.number), comment.id),
    issue_url = ("%s/issues/%d"):format(run.url, comment.number),
    body = comment.body,
    user = run.bot,
    author_association = "NONE",
    created_at = comment.created_at,
    updated_at = comment.updated_at,
  }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_comments(request)
  return http.page(request, run.list("comment", { number = request.params.number }), M.describe)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_comment(request)
  local fields = http.fields(request.body, BODY, "body")
  return http.json(M.describe(run.create(request, fields, { number = request.params.number })), 201)
end

---Makes a handler fall back on the event's comment, which has no record.
---@param handler fun(request: wfrun.github.Request): wfrun.github.Answer
---@return fun(request: wfrun.github.Request): wfrun.github.Answer
local function or_of_event(handler)
  return function(request)
    local comment = http.given(run.event.comment)
    if not comment or comment.id ~= request.params.id then return handler(request) end
    if request.method == "GET" then return http.json(comment) end
    local fields = http.fields(request.body, BODY)
    run.store(request, { details = fields })
    return request.method == "DELETE" and http.NO_CONTENT or http.json(http.merged(comment, fields))
  end
end

-- Comments on commits.

---@param comment table
---@return table
local function describe_commit_comment(comment)
  return http.merged({ path = null, position = null, line = null }, comment, {
    node_id = http.node_id("CommitComment", comment.id),
    url = ("%s/comments/%d"):format(run.url, comment.id),
    html_url = ("%s/commit/%s#commitcomment-%d"):format(run.html_url, comment.commit_id, comment.id),
    user = run.bot,
    author_association = "NONE",
  })
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_commit_comments(request)
  local where = { commit_id = request.params.ref and commits.resolve(request.params.ref) }
  return http.page(request, run.list("commit_comment", where), describe_commit_comment)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_commit_comment(request)
  local fields = http.fields(request.body, { body = TEXT, path = STRING, position = INTEGER, line = INTEGER }, "body")
  fields.commit_id = commits.resolve(request.params.ref)
  return http.json(describe_commit_comment(run.create(request, fields)), 201)
end

-- Reactions.

local REACTIONS = { "+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes" }

---@param reaction table
---@return table
local function describe_reaction(reaction)
  return {
    id = reaction.id,
    node_id = http.node_id("Reaction", reaction.id),
    user = run.bot,
    content = reaction.content,
    created_at = reaction.created_at,
  }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_reactions(request)
  local where = { to = request.params.to, content = request.query.content }
  return http.page(request, run.list("reaction", where), describe_reaction)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_reaction(request)
  local fields = http.merged(http.fields(request.body, { content = REACTIONS }, "content"), { to = request.params.to })
  local earlier = run.list("reaction", fields)[1]
  if earlier then return http.json(describe_reaction(earlier)) end
  return http.json(describe_reaction(run.create(request, fields)), 201)
end

M.CREATE = { "POST /issues/{number}/comments", create_comment, kind = "comment", says = "comment on #{number}: {body}" }
M.UPDATE = {
  "PATCH /issues/comments/{id}",
  or_of_event(run.updater(M.describe, BODY)),
  kind = "comment",
  says = "edit a comment: {body}",
}
M.DELETE = { "DELETE /issues/comments/{id}", or_of_event(run.delete), kind = "comment", says = "delete comment {id}" }

---@type wfrun.github.Route[]
M.routes = {
  M.CREATE,
  M.UPDATE,
  M.DELETE,
  { "GET /issues/comments", list_comments, kind = "comment" },
  { "GET /issues/{number}/comments", list_comments, kind = "comment" },
  { "GET /issues/comments/{id}", or_of_event(run.getter(M.describe)), kind = "comment" },

  { "GET /comments", list_commit_comments, kind = "commit_comment" },
  { "GET /commits/{ref*}/comments", list_commit_comments, kind = "commit_comment" },
  {
    "POST /commits/{ref*}/comments",
    create_commit_comment,
    kind = "commit_comment",
    says = "comment on {ref}: {body}",
  },
  { "GET /comments/{id}", run.getter(describe_commit_comment), kind = "commit_comment" },
  {
    "PATCH /comments/{id}",
    run.updater(describe_commit_comment, BODY),
    kind = "commit_comment",
    says = "edit a comment: {body}",
  },
  { "DELETE /comments/{id}", run.delete, kind = "commit_comment", says = "delete comment {id}" },

  { "GET /issues/{to*}/reactions", list_reactions, kind = "reaction" },
  { "POST /issues/{to*}/reactions", create_reaction, kind = "reaction", says = "react with {content} to issues/{to}" },
  {
    "DELETE /issues/{to*}/reactions/{id}",
    run.delete,
    kind = "reaction",
    says = "take back a reaction to issues/{to}",
  },
}

return M
