-- The API's deployments and their statuses.
local commits = require("wfrun.private.github.commits")
local http = require("wfrun.private.github.http")
local run = require("wfrun.private.github.run")

local M = {}

local ANY, BOOLEAN, STRING = http.ANY, http.BOOLEAN, http.STRING

---@param id integer
---@return string
local function url_of(id)
  return ("%s/deployments/%d"):format(run.url, id)
end

---@param deployment table
---@return table
local function describe(deployment)
  return http.merged({ description = http.null, payload = http.object() }, deployment, {
    node_id = http.node_id("Deployment", deployment.id),
    url = url_of(deployment.id),
    statuses_url = url_of(deployment.id) .. "/statuses",
    repository_url = run.url,
    creator = run.bot,
  })
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create(request)
  local known = {
    ref = STRING,
    task = STRING,
    environment = STRING,
    description = STRING,
    payload = ANY,
    transient_environment = BOOLEAN,
    production_environment = BOOLEAN,
  }
  local fields = http.merged({ task = "deploy", environment = "production" }, http.fields(request.body, known, "ref"))
  fields.sha, request.params.environment = commits.resolve(fields.ref), fields.environment
  return http.json(describe(run.create(request, fields)), 201)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list(request)
  local deployments = http.map(http.reversed(run.list("deployment")), function(deployment)
    return http.matches(request, deployment) and deployment
  end)
  return http.page(request, deployments, describe)
end

---@param status table
---@return table
local function describe_status(status)
  local described = http.merged({ description = "", target_url = status.log_url or "" }, status, {
    node_id = http.node_id("DeploymentStatus", status.id),
    url = ("%s/statuses/%d"):format(url_of(status.deployment), status.id),
    deployment_url = url_of(status.deployment),
    repository_url = run.url,
    creator = run.bot,
  })
  described.deployment = nil
  return described
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_status(request)
  local known = {
    state = { "error", "failure", "inactive", "in_progress", "queued", "pending", "success" },
    description = STRING,
    environment = STRING,
    environment_url = STRING,
    log_url = STRING,
    target_url = STRING,
  }
  local deployment = run.find("deployment", request.params.id) or {}
  local place = { deployment = request.params.id, environment = deployment.environment }
  return http.json(describe_status(run.create(request, place, http.fields(request.body, known, "state"))), 201)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_statuses(request)
  local statuses = run.list("deployment_status", { deployment = request.params.id })
  return http.page(request, http.reversed(statuses), describe_status)
end

---@type wfrun.github.Route[]
M.routes = {
  { "GET /deployments", list, kind = "deployment" },
  { "GET /deployments/{id}", run.getter(describe), kind = "deployment" },
  { "POST /deployments", create, kind = "deployment", says = "deploy {ref} to {environment}" },
  { "DELETE /deployments/{id}", run.delete, kind = "deployment", says = "delete deployment {id}" },
  { "GET /deployments/{id}/statuses", list_statuses, kind = "deployment_status" },
  {
    "POST /deployments/{id}/statuses",
    create_status,
    kind = "deployment_status",
    says = "mark a deployment as {state}",
  },
}

return M
