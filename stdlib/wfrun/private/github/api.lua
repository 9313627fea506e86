-- Answers a job's calls to GitHub's API. docs/api.md has the rules, and core/job/github/api.h the C side.
--
--   api.lua             finds a request's route, and decides whether the run or GitHub answers
--   publish.lua         what is not sent even under --publish
--   http.lua            the types of a request, an answer and a route, and what all handlers use
--   run.lua             the run's facts, jobs and held writes
--   git.lua             the run's copy of the repository
--   graphql.lua         the queries and mutations that are served; graphql_syntax.lua parses them
--   the other files     the routes of one subject each
local actions = require("wfrun.private.github.actions")
local checks = require("wfrun.private.github.checks")
local comments = require("wfrun.private.github.comments")
local commits = require("wfrun.private.github.commits")
local contents = require("wfrun.private.github.contents")
local deployments = require("wfrun.private.github.deployments")
local graphql = require("wfrun.private.github.graphql")
local http = require("wfrun.private.github.http")
local issues = require("wfrun.private.github.issues")
local objects = require("wfrun.private.github.objects")
local other_writes = require("wfrun.private.github.other_writes")
local publish = require("wfrun.private.github.publish")
local pulls = require("wfrun.private.github.pulls")
local releases = require("wfrun.private.github.releases")
local run = require("wfrun.private.github.run")

local M = {}

-- The first route that fits wins. Those of `commits` come last, since a ref may have slashes.
local SUBJECTS =
  { actions, checks, comments, contents, deployments, issues, objects, other_writes, pulls, releases, commits }
local NUMBERS = { id = true, number = true }
local READS_BY_POST = { ["POST /markdown"] = true, ["POST /markdown/raw"] = true }

---@type { route: wfrun.github.Route, pattern: string, names: string[] }[]
local matchers = {}
for _, subject in ipairs(SUBJECTS) do
  for _, route in ipairs(subject.routes) do
    local names = {}
    local pattern = route[1]:gsub("%-", "%%-"):gsub("{(%a+)(%*?)}", function(name, several)
      names[#names + 1] = name
      if NUMBERS[name] then return "(%d+)" end
      return several == "" and "([^/]+)" or "(.+)"
    end)
    matchers[#matchers + 1] = { route = route, pattern = "^" .. pattern .. "$", names = names }
  end
end

---Sets the request's route and parameters, if a route fits.
---@param request wfrun.github.Request
---@param path string Below the repository.
local function find_route(request, path)
  for _, matcher in ipairs(matchers) do
    local found = { (request.method .. " " .. path):match(matcher.pattern) }
    if found[1] then
      request.route, request.params = matcher.route, {}
      for i, name in ipairs(matcher.names) do
        request.params[name] = NUMBERS[name] and http.found(#found[i] < 16 and tonumber(found[i])) or found[i]
      end
      return
    end
  end
end

---Gives what a path has after the run's repository; nil if it is about something else.
---@param path string
---@return string?
local function below_repository(path)
  local name, rest = path:match("^/repos/([^/]+/[^/]+)(.*)$")
  if name then return name:lower() == run.github.repository:lower() and rest or nil end
  local id, rest_of_id = path:match("^/repositories/(%d+)(.*)$")
  return id and tonumber(id) == run.event.repository.id and rest_of_id or nil
end

---Calls a handler, and gives its answer or its refusal. Any other error is ours, and goes on to C.
---@param handler fun(request: wfrun.github.Request): wfrun.github.Answer
---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function handle(handler, request)
  local succeeded, answer = pcall(handler, request)
  if not succeeded and type(answer) ~= "table" then error(answer, 0) end
  return answer
end

---Answers a read about something else than the run's repository.
---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function read_elsewhere(request)
  -- Actions tell by this answer that their token is a job's, and not a person's.
  if request.path == "/user" and not request.has_real_token then
    return http.json({ message = "Resource not accessible by integration", status = "403" }, 403)
  end
  return { forward = true }
end

---Lists a write that GitHub has accepted. A ref changes in the run's copy too, if that has its commit.
---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_as_sent(request)
  if request.route.kind == "push" then
    if pcall(request.route[2], request) then return http.NO_CONTENT end
    request.route = http.merged(request.route, { kind = "other" }) -- there is no push for a rerun to repeat
  end
  local details = { method = request.method, path = request.path }
  if not request.route.is_git then details.body = request.body end
  run.store(request, { details = details })
  return http.NO_CONTENT
end

---Answers from the run. Under --publish, GitHub is asked for what the run cannot know: what is not served, and the
---objects and refs that writes have made there.
---@param request wfrun.github.Request
---@param may_send boolean
---@return wfrun.github.Answer
local function answer_here(request, may_send)
  local route = request.route
  local answer = handle(route and route[2] or http.refuse_unserved, request)
  local is_unknown = answer.unserved or answer.status == 404 and route.is_git
  return may_send and is_unknown and { forward = true } or answer
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function answer_rest(request)
  local path = below_repository(request.path)
  local is_read = request.method == "GET" or READS_BY_POST[request.method .. " " .. request.path]
  if is_read and not path then return read_elsewhere(request) end
  if request.is_stranger then http.refuse(401, "Requires authentication: send github.token") end
  if path then find_route(request, path) end
  if not is_read and not request.route then
    find_route(request, not path and request.path:match("^/repos/[^/]+/[^/]+(.*)$") or "")
    request.route = request.route and other_writes.ELSEWHERE or other_writes.UNKNOWN
    request.params = { method = request.method, path = request.path }
  end
  if request.was_sent then return list_as_sent(request) end
  if request.publishes then request.reason = publish.why_held(request, path) end
  local may_send = request.publishes == true and not request.reason
  if may_send and request.route and request.route.kind then
    return { forward = true, is_write = request.route.says ~= nil }
  end
  return answer_here(request, may_send)
end

---@param request wfrun.github.Request As C describes it, without the fields from `url` on.
---@return wfrun.github.Answer
function M.answer(request)
  run.catch_up()
  request.path = request.path:gsub("/+", "/"):gsub("/$", "")
  request.url = run.github.api_url .. http.escape(request.path)
  if request.body == nil or request.body == http.null then request.body = http.object() end
  return handle(request.path == "/graphql" and graphql.answer or answer_rest, request)
end

return M
