-- The writes that are held without a record, so that no later read sees them.
local core = require("wfrun.private.core")
local http = require("wfrun.private.github.http")
local run = require("wfrun.private.github.run")

local M = {}

---Holds the request, and gives it an id.
---@param request wfrun.github.Request
---@return integer id
local function hold(request)
  local id = run.next_id()
  local details = { id = id, method = request.method, path = request.path, body = request.body }
  if request.upload then
    core.api_keep_upload()
    details = http.merged(details, request.upload, { name = request.query.name })
  end
  run.store(request, { subject = id, details = details })
  return id
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function dispatch(request)
  hold(request)
  return http.NO_CONTENT
end

---Answers in the way that most of GitHub's API does: with the fields that were sent, an id and an address.
---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function write(request)
  local id = hold(request)
  if request.method == "DELETE" or request.path:find("/dispatches$") then return http.NO_CONTENT end
  local now, makes = http.time(os.time() * 1000), request.method == "POST"
  local url = makes and ("%s/%d"):format(request.url, id) or request.url
  local made = {
    id = id,
    node_id = http.node_id("Node", id),
    url = url,
    html_url = run.github.server_url .. url:sub(#run.github.api_url + 1):gsub("^/repos/", "/"),
    created_at = now,
    updated_at = now,
    name = request.query.name,
  }
  local collection = request.path:match("[^/]*$")
  if collection == "issues" or collection == "pulls" then made.number = id end
  if collection == "releases" then
    made.upload_url, made.assets = url .. "/assets{?name,label}", {}
  end
  local json = http.merged(made, http.is_object(request.body) and request.body or {})
  return http.json(json, makes and 201 or 200)
end

---The route of a write to another repository, of a kind that is served for the run's own.
---@type wfrun.github.Route
M.ELSEWHERE = { "", write, kind = "other", says = "{method} {path}" }

---The route of any other write. GitHub may well refuse it, so it gets no success here, but it can be published.
---@type wfrun.github.Route
M.UNKNOWN = http.merged(M.ELSEWHERE, { [2] = http.refuse_unserved })

---@type wfrun.github.Route[]
M.routes = {
  { "POST /dispatches", dispatch, kind = "dispatch", says = "dispatch the event {event_type}" },
  { "POST /actions/workflows/{workflow}/dispatches", dispatch, kind = "dispatch", says = "start {workflow} on {ref}" },
}

return M
