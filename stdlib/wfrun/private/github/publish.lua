-- What stays in the run even under --publish: whatever is about something that GitHub does not have, or has
-- something else under the name of.
local git = require("wfrun.private.github.git")
local http = require("wfrun.private.github.http")
local run = require("wfrun.private.github.run")

local M = {}

local facts = run.facts

M.UNCOMMITTED = "there are uncommitted changes"
local WORK_COMMIT, HELD = "it is about the commit of uncommitted work", "it is about something that was held"

---Says whether a word is a commit's id, or at least as much of its start as GitHub shows.
---@param word string
---@param id string?
---@return boolean
local function names(word, id)
  return id ~= nil and #word >= 7 and id:sub(1, #word) == word:lower()
end

---@param word string
---@return string? reason
local function why_commit_is_local(word)
  for _, id in ipairs(facts.uncommitted) do
    if names(word, id) then return WORK_COMMIT end
  end
  if names(word, facts.local_merge) then return "it is about a merge commit that GitHub does not have" end
  return nil
end

---Says why a request about the issue or pull request with this number is not sent; nil if it may be.
---@param number number?
---@return string? reason
function M.why_number_is_local(number)
  local pull = http.given(run.event.pull_request)
  if number and pull and not facts.is_pull_request_named and tonumber(pull.number) == number then
    return "the pull request is made up; --payload can name a real one"
  end
  if run.is_made_up(number) then return HELD end
  return nil
end

---Looks through the values of a request for the id of a commit that GitHub does not have. Text that only
---mentions one, as a comment may, does not count.
---@param value any
---@return string? reason
function M.why_value_is_local(value)
  if type(value) == "string" then return why_commit_is_local(value) end
  for _, inner in next, type(value) == "table" and value or {} do
    local reason = M.why_value_is_local(inner)
    if reason then return reason end
  end
  return nil
end

---Says whether a write names a branch or a tag that has uncommitted work in the run's copy. GitHub would take that
---name for another commit, and so release or deploy what was not tested.
---@param body any
---@return boolean
local function names_uncommitted_ref(body)
  if not facts.uncommitted[1] or not http.is_object(body) then return false end
  local name = body.tag_name or body.ref or body.head
  if type(name) ~= "string" then return false end
  local id = git.resolve(name:match("^[^:]*:(.*)") or name)
  if body.tag_name and not id then id = git.resolve(tostring(http.given(body.target_commitish) or "")) end
  for _, work in ipairs(id and facts.uncommitted or {}) do
    if git.merge_base(assert(id), work) == work then return true end
  end
  return false
end

---@param path string Below this run's repository.
---@return string? reason
local function why_path_is_local(path)
  local number = path:match("^/issues/(%d+)") or path:match("^/pulls/(%d+)")
  local check = tonumber(path:match("^/check%-runs/(%d+)") or path:match("^/actions/jobs/(%d+)"))
  if path:match("^/actions/runs/([^/]+)") == run.github.run_id or run.jobs[check] then return "it is about this run" end
  return M.why_number_is_local(tonumber(number))
end

---Says why a request is not sent although it came with a real token under --publish; nil if it is sent.
---@param request wfrun.github.Request
---@param path string? The part of its path below the repository, if that is the run's.
---@return string? reason
function M.why_held(request, path)
  -- The files that these carry may be the uncommitted ones, in whichever repository they are to land.
  local writes_files = request.path:find("^/repos/[^/]+/[^/]+/git/")
    or request.path:find("^/repos/[^/]+/[^/]+/contents/")
  if writes_files and request.method ~= "GET" and facts.uncommitted[1] then return M.UNCOMMITTED end
  for part in request.path:gmatch("[^/]+") do
    if run.is_made_up(tonumber(part)) then return HELD end
    local reason = why_commit_is_local(part)
    if reason then return reason end
  end
  local target = http.is_object(request.body) and (request.body.target_commitish or request.body.ref)
  local number = path and (path:match("/(%d+)/merge$") or type(target) == "string" and target:match("(%d+)/merge$"))
  if path and names_uncommitted_ref(request.body) then return WORK_COMMIT end
  return M.why_number_is_local(tonumber(number or ""))
    or path and why_path_is_local(path)
    or M.why_value_is_local(request.body)
end

return M
