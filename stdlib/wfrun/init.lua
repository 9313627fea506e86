-- The constructors that a workflow file is written with. They only shape tables; the engine checks the keys.
local core = require("wfrun.private.core")
local inputs = require("wfrun.private.inputs")
local shapes = require("wfrun.private.shapes")

local M = {}

---@param spec any
---@param name string The constructor's.
---@return table
local function copy(spec, name)
  local result = {}
  if type(spec) == "table" then
    for key, value in pairs(spec) do
      result[key] = value
    end
  else
    core.fault(("wf.%s takes a table, but was given %s"):format(name, spec == nil and "nothing" or "a " .. type(spec)))
  end
  return result
end

---Makes a step that runs a command, a function or an action. A string is its `run`.
---@param spec wfrun.StepSpec|string
---@return wfrun.Step
function M.step(spec)
  return shapes.as_step(type(spec) == "string" and { run = spec } or copy(spec, "step"))
end

---Makes a job, which `needs` and `jobs` take.
---@param id string
---@param spec wfrun.JobSpec
---@return wfrun.Job
function M.job(id, spec)
  if type(id) ~= "string" then
    core.fault("wf.job takes an id and then a table: wf.job('build', { ... })")
    return shapes.as_job("_", { steps = {} })
  end
  local job = copy(spec, "job")
  shapes.name_needs(job)
  job.matrix = shapes.in_order(job.matrix, "matrix")
  return shapes.as_job(id, job)
end

---Makes what the file returns.
---@param spec wfrun.WorkflowSpec
---@return wfrun.Workflow
function M.workflow(spec)
  local workflow = copy(spec, "workflow")
  workflow.jobs = shapes.jobs_by_id(workflow.jobs)
  workflow.on = shapes.in_order(workflow.on, "on")
  return shapes.as_workflow(workflow)
end

---Checks out the run's snapshot, another ref or another repository. Its outputs are `commit` and `ref`.
---@param spec? wfrun.CheckoutSpec
---@return wfrun.Step
function M.checkout(spec)
  return inputs.to_step(copy(spec or {}, "checkout"), "actions/checkout@v7", "Check out")
end

---Restores a cache now, and saves it when the job has succeeded, unless the key matched exactly. Its output
---is `cache-hit`.
---@param spec wfrun.CacheSpec
---@return wfrun.Step
function M.cache(spec)
  return inputs.to_step(copy(spec, "cache"), "wfrun/cache@v1", "Cache")
end

---Uploads an artifact. Unlike GitHub's action, it keeps modes, times, symbolic links, hidden files and empty folders.
---Its outputs are `artifact-id` and `artifact-digest`.
---@param spec wfrun.UploadSpec
---@return wfrun.Step
function M.upload(spec)
  return inputs.to_step(copy(spec, "upload"), "wfrun/upload@v1", "Upload")
end

---Downloads one artifact by name, or several by pattern: this run's, or those published at `from`. Its output is
---`download-path`.
---@param spec? wfrun.DownloadSpec
---@return wfrun.Step
function M.download(spec)
  local keys = copy(spec or {}, "download")
  local elsewhere = keys.from ~= nil or keys.token ~= nil
  return inputs.to_step(keys, elsewhere and "wfrun/download@v1" or "actions/download-artifact@v4", "Download")
end

---@param status string
---@param ask any
---@return wfrun.Condition
local function gated(status, ask)
  if ask ~= nil and type(ask) ~= "function" then
    core.fault(("wf.%s takes a function or nothing, but was given a %s"):format(status, type(ask)))
    ask = nil
  end
  return ask and { gate = status .. "()", ask = ask } or status .. "()"
end

---A condition that is asked whatever has happened.
---@param ask? wfrun.Question
---@return wfrun.Condition
function M.always(ask)
  return gated("always", ask)
end

---A condition that is asked only after a failure.
---@param ask? wfrun.Question
---@return wfrun.Condition
function M.failure(ask)
  return gated("failure", ask)
end

---A condition that is asked only after a cancel.
---@param ask? wfrun.Question
---@return wfrun.Condition
function M.cancelled(ask)
  return gated("cancelled", ask)
end

for name, constructor in pairs(M) do
  M[name] = core.located(constructor)
end

return M
