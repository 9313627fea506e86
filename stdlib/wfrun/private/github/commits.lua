-- The API's repository, branches, tags, commits and comparisons.
local git = require("wfrun.private.github.git")
local http = require("wfrun.private.github.http")
local run = require("wfrun.private.github.run")

local M = {}

local null = http.null

-- GitHub lists at most so many files of a commit or a pull request, and on one page of a commit or a comparison.
local MAX_FILES, FILES_ON_PAGE = 3000, 300
local STATUSES = { A = "added", D = "removed", M = "modified", R = "renamed", T = "changed" }

M.UNSIGNED = { verified = false, reason = "unsigned", signature = null, payload = null, verified_at = null }

---Finds the commit that a request names, or ends the handler as GitHub does.
---@param revision string?
---@param status? integer 422 by default.
---@return string id
function M.resolve(revision, status)
  local id = git.resolve(revision)
  return id or http.refuse(status or 422, "No commit found for SHA: " .. (revision or git.default_branch()))
end

---@param commit wfrun.github.Commit
---@param collection string Where the parents are, below the repository.
---@return table[]
local function describe_parents(commit, collection)
  return http.map(commit.parents, function(id)
    return { sha = id, url = run.url .. collection .. id, html_url = run.html_url .. "/commit/" .. id }
  end)
end

---Describes a commit as the API for git's objects does.
---@param commit wfrun.github.Commit
---@return table
function M.describe_object(commit)
  return {
    sha = commit.id,
    node_id = http.node_id("Commit", commit.id),
    url = run.url .. "/git/commits/" .. commit.id,
    html_url = run.html_url .. "/commit/" .. commit.id,
    author = commit.author,
    committer = commit.committer,
    message = commit.message,
    tree = { sha = commit.tree, url = run.url .. "/git/trees/" .. commit.tree },
    parents = describe_parents(commit, "/git/commits/"),
    verification = M.UNSIGNED,
  }
end

---Describes a commit. Its `author` and `committer` are null, as on GitHub for an address that no account has.
---@param commit wfrun.github.Commit
---@return table
function M.describe(commit)
  local object, url = M.describe_object(commit), run.url .. "/commits/" .. commit.id
  local described = {
    sha = object.sha,
    node_id = object.node_id,
    url = url,
    html_url = object.html_url,
    comments_url = url .. "/comments",
    author = null,
    committer = null,
    parents = describe_parents(commit, "/commits/"),
    commit = object,
  }
  object.sha, object.node_id, object.html_url, object.parents = nil, nil, nil, nil
  object.comment_count = #run.list("commit_comment", { commit_id = commit.id })
  return described
end

---@class wfrun.github.Diff
---@field base string
---@field head string
---@field changes wfrun.github.Change[]
---@field additions integer
---@field deletions integer
---@field patches? table<string, string>

---The latest diff, which a client that pages through it asks for again and again.
---@type wfrun.github.Diff?
local latest

---@param base string
---@param head string
---@return wfrun.github.Diff
function M.diff(base, head)
  if latest and latest.base == base and latest.head == head then return latest end
  latest = { base = base, head = head, changes = git.changes(base, head), additions = 0, deletions = 0 }
  for _, change in ipairs(latest.changes) do
    latest.additions, latest.deletions = latest.additions + change.additions, latest.deletions + change.deletions
  end
  return latest
end

---@param diff wfrun.github.Diff
---@param change wfrun.github.Change
---@return table
local function describe_file(diff, change)
  diff.patches = diff.patches or git.patches(diff.base, diff.head)
  local path, is_removed = http.escape(change.path), change.status == "D"
  local commit = is_removed and diff.base or diff.head
  return {
    sha = is_removed and change.old_id or change.id,
    filename = change.path,
    previous_filename = change.old_path,
    status = STATUSES[change.status],
    additions = change.additions,
    deletions = change.deletions,
    changes = change.additions + change.deletions,
    blob_url = ("%s/blob/%s/%s"):format(run.html_url, commit, path),
    raw_url = ("%s/raw/%s/%s"):format(run.html_url, commit, path),
    contents_url = ("%s/contents/%s?ref=%s"):format(run.url, path, commit),
    patch = diff.patches[change.old_id .. ".." .. change.id],
  }
end

---Answers with one page of a diff's files.
---@param request wfrun.github.Request
---@param diff wfrun.github.Diff
---@param size? integer Of a page, unless the request names one.
---@return wfrun.github.Answer
function M.page_of_files(request, diff, size)
  local listed = table.move(diff.changes, 1, math.min(#diff.changes, MAX_FILES), 1, {})
  return http.page(request, listed, function(change)
    return describe_file(diff, change)
  end, { size = size })
end

---Answers with one page of the commits that `head` has and `base` lacks, oldest first.
---@param request wfrun.github.Request
---@param base string
---@param head string
---@param size? integer Of a page, unless the request names one.
---@return wfrun.github.Answer
---@return integer total
function M.page_of_range(request, base, head, size)
  local range = base .. ".." .. head
  local total = git.count(range)
  local skipped, count, links = http.page_bounds(request, total, size)
  count = math.max(math.min(count, total - skipped), 0)
  local newer = math.max(total - skipped - count, 0)
  local commits = git.log("--date-order", "--skip=" .. newer, "--max-count=" .. count, range)
  return { status = 200, json = http.map(http.reversed(commits), M.describe), links = links }, total
end

---Answers with the changes as a diff or as patches, if the request asks for either.
---@param request wfrun.github.Request
---@param base string? Nil for a first commit.
---@param head string
---@return wfrun.github.Answer?
function M.as_text(request, base, head)
  if http.accepts(request, "diff") then
    local args = { "diff-tree", "-r", "-p", "-M", base or git.EMPTY_TREE, head }
    return { type = "application/vnd.github.diff; charset=utf-8", git = { args = args } }
  end
  if http.accepts(request, "patch") then
    local args = { "format-patch", "--stdout", "--no-signature", "--root", base and base .. ".." .. head or head }
    return { type = "application/vnd.github.patch; charset=utf-8", git = { args = args } }
  end
  return nil
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_commit(request)
  local commit = git.commit(M.resolve(request.params.ref))
  if http.accepts(request, "sha") then
    return { status = 200, type = "application/vnd.github.sha; charset=utf-8", text = commit.id }
  end
  local text = M.as_text(request, commit.parents[1], commit.id)
  if text then return text end
  local diff = M.diff(commit.parents[1] or git.EMPTY_TREE, commit.id)
  local answer = M.page_of_files(request, diff, FILES_ON_PAGE)
  local stats = { additions = diff.additions, deletions = diff.deletions, total = diff.additions + diff.deletions }
  answer.json = http.merged(M.describe(commit), { files = answer.json, stats = stats })
  return answer
end

---@param request wfrun.github.Request
---@return string[] args Those of `git log` that choose the commits.
local function commit_filter(request)
  local query, args = request.query, { "--fixed-strings", "--regexp-ignore-case" }
  for _, name in ipairs({ "since", "until" }) do
    if query[name] and not query[name]:find("^%d%d%d%d%-%d%d%-%d%d") then
      http.refuse_field(name, "invalid", ("'%s' must be a time such as 2024-01-31T12:00:00Z"):format(name))
    end
  end
  for _, name in ipairs({ "author", "committer", "since", "until" }) do
    if query[name] then args[#args + 1] = "--" .. name .. "=" .. query[name] end
  end
  args[#args + 1] = M.resolve(query.sha, 404)
  args[#args + 1] = "--"
  local path = (query.path or ""):gsub("^/", ""):gsub("/$", "")
  if path ~= "" then args[#args + 1] = http.found(git.is_path(path) and path) end
  return args
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_commits(request)
  local filter = commit_filter(request)
  local skipped, size, links = http.page_bounds(request, git.count(table.unpack(filter)))
  local commits = git.log("--skip=" .. skipped, "--max-count=" .. size, table.unpack(filter))
  return { status = 200, json = http.map(commits, M.describe), links = links }
end

---Finds one side of a comparison, which may have the repository's owner and a colon before it.
---@param side string
---@return string id
local function resolve_side(side)
  local owner, revision = side:match("^([^:]*):(.*)$")
  if owner and owner:lower() ~= run.github.repository_owner:lower() then http.refuse_unserved() end
  return http.found(side ~= "" and git.resolve(revision or side))
end

---@param ahead integer
---@param behind integer
---@return string
local function comparison_status(ahead, behind)
  if ahead > 0 and behind > 0 then return "diverged" end
  if ahead > 0 then return "ahead" end
  if behind > 0 then return "behind" end
  return "identical"
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function compare(request)
  local sides = request.params.sides
  local dots = http.found(sides:find("...", 1, true))
  local base, head = resolve_side(sides:sub(1, dots - 1)), resolve_side(sides:sub(dots + 3))
  local common = git.merge_base(base, head)
    or http.refuse(404, ("No common ancestor between %s and %s."):format(base, head))
  local text = M.as_text(request, common, head)
  if text then return text end
  local answer, ahead = M.page_of_range(request, base, head, 250)
  local behind, html_url = git.count(head .. ".." .. base), run.html_url .. "/compare/" .. http.escape(sides)
  local files -- only the first page has them
  if http.page_bounds(request, ahead) == 0 then
    local diff = M.diff(common, head)
    files = http.map(table.move(diff.changes, 1, FILES_ON_PAGE, 1, {}), function(change)
      return describe_file(diff, change)
    end)
  end
  answer.json = {
    url = request.url,
    html_url = html_url,
    permalink_url = ("%s/compare/%s...%s"):format(run.html_url, base, head),
    diff_url = html_url .. ".diff",
    patch_url = html_url .. ".patch",
    base_commit = M.describe(git.commit(base)),
    merge_base_commit = M.describe(git.commit(common)),
    status = comparison_status(ahead, behind),
    ahead_by = ahead,
    behind_by = behind,
    total_commits = ahead,
    commits = answer.json,
    files = files,
  }
  return answer
end

---@param ref wfrun.github.Ref
---@return table
local function describe_branch(ref)
  local name = ref.name:sub(#"refs/heads/" + 1)
  return {
    name = name,
    commit = { sha = ref.id, url = run.url .. "/commits/" .. ref.id },
    protected = false,
    protection = { enabled = false },
    protection_url = ("%s/branches/%s/protection"):format(run.url, http.escape(name)),
  }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_branches(request)
  return http.page(request, request.query.protected == "true" and {} or git.refs("refs/heads"), describe_branch)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_branch(request)
  local name = request.params.branch
  local ref = git.ref("refs/heads/" .. name)
  if not ref and (name .. "/"):find("/protection/", 1, true) then http.refuse_unserved() end
  if not ref then return { status = 404, message = "Branch not found" } end
  local links = { self = request.url, html = run.html_url .. "/tree/" .. http.escape(name) }
  return http.json(http.merged(describe_branch(ref), { commit = M.describe(git.commit(ref.id)), _links = links }))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_branches_at(request)
  return http.json(http.map(git.refs("--points-at=" .. M.resolve(request.params.ref), "refs/heads"), describe_branch))
end

---Lists the tags with the highest version first, as GitHub does.
---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_tags(request)
  return http.page(request, git.refs("--sort=-version:refname", "refs/tags"), function(ref)
    return {
      name = ref.name:sub(#"refs/tags/" + 1),
      node_id = http.node_id("Ref", ref.id),
      commit = { sha = ref.target, url = run.url .. "/commits/" .. ref.target },
      zipball_url = run.url .. "/zipball/" .. http.escape(ref.name),
      tarball_url = run.url .. "/tarball/" .. http.escape(ref.name),
    }
  end)
end

---Describes the repository. A push's payload has its times as numbers, and its page as its `url`.
---@return table
function M.repository()
  local repository = http.merged({ network_count = 0, subscribers_count = 0 }, run.event.repository, { url = run.url })
  for _, name in ipairs({ "created_at", "pushed_at" }) do
    if type(repository[name]) == "number" then repository[name] = http.time(repository[name] * 1000) end
  end
  return repository
end

---@return wfrun.github.Answer
local function get_repository()
  return http.json(M.repository())
end

---@type wfrun.github.Route[]
M.routes = {
  { "GET ", get_repository },
  { "GET /branches", list_branches },
  { "GET /branches/{branch*}", get_branch },
  { "GET /tags", list_tags },
  { "GET /commits", list_commits },
  { "GET /commits/{ref*}/branches-where-head", list_branches_at },
  { "GET /commits/{ref*}/check-suites", http.refuse_unserved },
  { "GET /commits/{ref*}", get_commit },
  { "GET /compare/{sides*}", compare },
}

return M
