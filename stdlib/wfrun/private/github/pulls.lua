-- The API's pull requests, with their files, commits and reviews.
local commits = require("wfrun.private.github.commits")
local core = require("wfrun.private.core")
local git = require("wfrun.private.github.git")
local http = require("wfrun.private.github.http")
local issues = require("wfrun.private.github.issues")
local run = require("wfrun.private.github.run")

local M = {}

local null, ARRAY, BOOLEAN, INTEGER, STRING, TEXT =
  http.null, http.ARRAY, http.BOOLEAN, http.INTEGER, http.STRING, http.TEXT

---@param number integer
---@return table? The event's pull request, if it has this number.
local function from_event(number)
  local pull = issues.from_event(number)
  return pull == run.event.pull_request and pull or nil
end

---@param number integer
---@return boolean
function M.is_known(number)
  return from_event(number) ~= nil or (run.find("issue", number) or {}).head ~= nil
end

---@param request wfrun.github.Request
---@return integer
local function known_number(request)
  if not M.is_known(request.params.number) then http.refuse_unserved() end
  return request.params.number
end

---Describes the head or the base of a pull request.
---@param number integer
---@param side "head"|"base"
---@return table
local function describe_side(number, side)
  local branch = (run.find("issue", number) or {})[side]
  if not branch then return assert(from_event(number))[side] end
  local repository, ref = commits.repository(), git.ref("refs/heads/" .. branch)
  return {
    ref = branch,
    label = run.github.repository_owner .. ":" .. branch,
    sha = ref and ref.id or git.NO_OBJECT,
    repo = repository,
    user = repository.owner,
  }
end

---Finds the commits of a pull request. A payload of the user's may name some that the repository lacks.
---@param number integer
---@return string base
---@return string head
---@return string common Their merge base.
local function locate(number)
  local base, head = describe_side(number, "base").sha, describe_side(number, "head").sha
  for _, id in ipairs({ base, head }) do
    if not git.has(tostring(id), "commit") then
      http.refuse(501, ("the repository here lacks the pull request's commit %s; fetch it"):format(id))
    end
  end
  local common = git.merge_base(base, head)
    or http.refuse(501, "the pull request's head and base have no common commit here; fetch more of the history")
  return base, head, common
end

---@param number integer
---@return table
function M.describe(number)
  local changed, head = run.find("issue", number) or {}, describe_side(number, "head")
  local pull = from_event(number) or core.api_pull_request(commits.repository(), number, head.sha)
  return http.merged(pull, issues.common_fields(number), {
    head = head,
    base = describe_side(number, "base"),
    draft = changed.draft,
    merged = changed.merged,
    merged_at = changed.merged and changed.updated_at,
    requested_reviewers = changed.requested_reviewers and http.map(changed.requested_reviewers, core.api_user),
    review_comments = #run.list("review_comment", { number = number }),
  })
end

---Describes a pull request with its size, which the event's has already.
---@param number integer
---@return table
local function describe_whole(number)
  local pull = M.describe(number)
  if from_event(number) then return pull end
  local base, head, common = locate(number)
  local diff = commits.diff(common, head)
  pull.commits, pull.changed_files = git.count(base .. ".." .. head), #diff.changes
  pull.additions, pull.deletions = diff.additions, diff.deletions
  return pull
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_pull(request)
  local number = known_number(request)
  if not http.accepts(request, "diff") and not http.accepts(request, "patch") then
    return http.json(describe_whole(number))
  end
  local _, head, common = locate(number)
  return assert(commits.as_text(request, common, head))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_files(request)
  local _, head, common = locate(known_number(request))
  return commits.page_of_files(request, commits.diff(common, head))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_commits(request)
  local base, head = locate(known_number(request))
  return (commits.page_of_range(request, base, head))
end

---Answers with a page of the pull requests for which `is_wanted` holds.
---@param request wfrun.github.Request
---@param is_wanted fun(pull: table): boolean
---@return wfrun.github.Answer
local function page_of_pulls(request, is_wanted)
  local numbers = http.map(issues.numbers(), function(number)
    return M.is_known(number) and is_wanted(M.describe(number)) and number
  end)
  return http.page(request, numbers, M.describe)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_pulls(request)
  local head = (request.query.head or ""):match(":(.*)$")
  return page_of_pulls(request, function(pull)
    local has_branches = (not head or head == pull.head.ref) and http.matches(request, { base = pull.base.ref })
    return has_branches and issues.has_wanted_state(request, pull)
  end)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_pulls_with_commit(request)
  local id = commits.resolve(request.params.ref)
  return page_of_pulls(request, function(pull)
    if id == pull.merge_commit_sha then return true end
    local base, head = locate(pull.number)
    return git.merge_base(id, head) == id and git.merge_base(id, base) ~= id
  end)
end

---@param fields table From a request.
---@param side "head"|"base"
---@return string id
local function require_branch(fields, side)
  fields[side] = fields[side]:match("^[^:]*:(.*)$") or fields[side]
  local ref = git.ref("refs/heads/" .. fields[side])
  return ref and ref.id or http.refuse_field(side, "invalid", ("'%s' is not a branch"):format(side))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_pull(request)
  local known = { title = TEXT, body = TEXT, head = STRING, base = STRING, draft = BOOLEAN }
  local fields = http.fields(request.body, known, "title head base")
  local head = require_branch(fields, "head")
  local common = git.merge_base(require_branch(fields, "base"), head)
  if not common or common == head then
    http.refuse_field("head", "invalid", ("No commits between %s and %s"):format(fields.base, fields.head))
  end
  for _, number in ipairs(issues.numbers()) do
    local pull = M.is_known(number) and M.describe(number)
    if pull and pull.state == "open" and pull.head.ref == fields.head and pull.base.ref == fields.base then
      http.refuse_field("head", "already_exists", ("A pull request already exists for %s."):format(pull.head.label))
    end
  end
  return http.json(describe_whole(run.create(request, fields).id), 201)
end

---Answers a write to a pull request. Of one that the run does not know, it has only what an issue has.
---@param number integer
---@param status? integer
---@return wfrun.github.Answer
local function answer_write(number, status)
  return http.json(M.is_known(number) and M.describe(number) or issues.describe(number), status)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function update_pull(request)
  local fields = http.fields(request.body, { title = TEXT, body = TEXT, state = { "open", "closed" }, base = STRING })
  if fields.base then require_branch(fields, "base") end
  run.update(request, request.params.number, fields)
  return answer_write(request.params.number)
end

---Holds a merge. The base branch in the run's copy stays where it is.
---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function merge_pull(request)
  local number = request.params.number
  local pull = M.is_known(number) and M.describe(number)
  run.update(request, number, { merged = true, state = "closed" })
  local id = pull and (http.given(pull.merge_commit_sha) or pull.head.sha) or git.NO_OBJECT
  return http.json({ merged = true, sha = id, message = "Pull Request successfully merged" })
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_reviewers(request)
  local pull = M.describe(known_number(request))
  return http.json({ users = pull.requested_reviewers, teams = pull.requested_teams })
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function change_reviewers(request)
  local names = http.fields(request.body, { reviewers = ARRAY }).reviewers
  issues.change_names(request, "requested_reviewers", issues.read_names("reviewers", names or {}))
  return answer_write(request.params.number, request.method == "POST" and 201 or 200)
end

-- Reviews.

local REVIEW_STATES = { APPROVE = "APPROVED", REQUEST_CHANGES = "CHANGES_REQUESTED", COMMENT = "COMMENTED" }
local SIDES = { "LEFT", "RIGHT" }
local COMMENT_FIELDS = {
  body = TEXT,
  path = STRING,
  commit_id = STRING,
  position = INTEGER,
  line = INTEGER,
  side = SIDES,
  start_line = INTEGER,
  start_side = SIDES,
  in_reply_to = INTEGER,
}

---Gives the fields that a review and its comments have in common.
---@param record table
---@param type string
---@param anchor string
---@return table
local function describe_review_part(record, type, anchor)
  local pull_url = ("%s/pulls/%d"):format(run.url, record.number)
  local html_url = ("%s/pull/%d#%s%d"):format(run.html_url, record.number, anchor, record.id)
  local described = http.merged({ body = "" }, record, {
    node_id = http.node_id(type, record.id),
    html_url = html_url,
    pull_request_url = pull_url,
    user = run.bot,
    author_association = "NONE",
    _links = { html = { href = html_url }, pull_request = { href = pull_url } },
  })
  described.number = nil
  return described
end

---@param review table
---@return table
local function describe_review(review)
  local described = describe_review_part(review, "PullRequestReview", "pullrequestreview-")
  return http.merged(described, { submitted_at = review.created_at })
end

---@param comment table
---@return table
local function describe_comment(comment)
  local described = describe_review_part(comment, "PullRequestReviewComment", "discussion_r")
  described.url = ("%s/pulls/comments/%d"):format(run.url, comment.id)
  described._links.self = { href = described.url }
  return http.merged(
    { pull_request_review_id = null, diff_hunk = "", original_commit_id = comment.commit_id },
    described
  )
end

---Gives the fields that a new review or comment gets from its pull request.
---@param request wfrun.github.Request
---@return table
local function place_of(request)
  local number = request.params.number
  return { number = number, commit_id = M.is_known(number) and describe_side(number, "head").sha or git.NO_OBJECT }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_comment(request)
  local fields = http.fields(request.body, COMMENT_FIELDS, "body")
  local earlier = run.find("review_comment", fields.in_reply_to) or {}
  fields.path = fields.path or earlier.path or http.refuse_field("path", "missing_field", "'path' is missing")
  return http.json(describe_comment(run.create(request, place_of(request), fields)), 201)
end

local CREATE_COMMENT = {
  "POST /pulls/{number}/comments",
  create_comment,
  kind = "review_comment",
  says = "comment on {path} in #{number}: {body}",
}

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_review(request)
  local known =
    { body = TEXT, commit_id = STRING, event = { "APPROVE", "REQUEST_CHANGES", "COMMENT" }, comments = ARRAY }
  local fields = http.fields(request.body, known)
  local comments = http.map(fields.comments or {}, function(comment)
    return http.fields(comment, COMMENT_FIELDS, "path body")
  end)
  fields.state, fields.event, fields.comments = REVIEW_STATES[fields.event] or "PENDING", nil, nil
  local review = run.create(request, place_of(request), fields)
  for _, comment in ipairs(comments) do
    local place = { number = review.number, commit_id = review.commit_id, pull_request_review_id = review.id }
    run.create(http.merged(request, { route = CREATE_COMMENT, body = comment }), comment, place)
  end
  return http.json(describe_review(review))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_reviews(request)
  return http.page(request, run.list("review", { number = request.params.number }), describe_review)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_comments(request)
  local where = { number = request.params.number, pull_request_review_id = request.params.id }
  return http.page(request, run.list("review_comment", where), describe_comment)
end

-- What a pull request changes is about the commit under test, so the run answers that under --publish too.
---@type wfrun.github.Route[]
M.routes = {
  { "GET /pulls/{number}", get_pull },
  { "GET /pulls/{number}/files", list_files },
  { "GET /pulls/{number}/commits", list_commits },
  { "GET /pulls", list_pulls, kind = "issue" },
  { "GET /commits/{ref*}/pulls", list_pulls_with_commit, kind = "issue" },
  { "POST /pulls", create_pull, kind = "issue", says = "open a pull request from {head} into {base}: {title}" },
  { "PATCH /pulls/{number}", update_pull, kind = "issue", says = "edit #{number}" },
  { "PUT /pulls/{number}/merge", merge_pull, kind = "issue", says = "merge #{number}" },
  { "GET /pulls/{number}/requested_reviewers", list_reviewers, kind = "issue" },
  {
    "POST /pulls/{number}/requested_reviewers",
    change_reviewers,
    kind = "issue",
    says = "ask {reviewers} to review #{number}",
  },
  {
    "DELETE /pulls/{number}/requested_reviewers",
    change_reviewers,
    kind = "issue",
    says = "no longer ask {reviewers} to review #{number}",
  },

  { "GET /pulls/{number}/reviews", list_reviews, kind = "review" },
  { "GET /pulls/{number}/reviews/{id}", run.getter(describe_review), kind = "review" },
  { "POST /pulls/{number}/reviews", create_review, kind = "review", says = "review #{number} with {event}: {body}" },
  {
    "PUT /pulls/{number}/reviews/{id}",
    run.updater(describe_review, { body = TEXT }),
    kind = "review",
    says = "edit a review of #{number}: {body}",
  },

  CREATE_COMMENT,
  { "GET /pulls/comments", list_comments, kind = "review_comment" },
  { "GET /pulls/{number}/comments", list_comments, kind = "review_comment" },
  { "GET /pulls/{number}/reviews/{id}/comments", list_comments, kind = "review_comment" },
  { "GET /pulls/comments/{id}", run.getter(describe_comment), kind = "review_comment" },
  {
    "PATCH /pulls/comments/{id}",
    run.updater(describe_comment, { body = TEXT }),
    kind = "review_comment",
    says = "edit a comment: {body}",
  },
  { "DELETE /pulls/comments/{id}", run.delete, kind = "review_comment", says = "delete comment {id}" },
}

return M
