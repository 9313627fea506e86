-- Turns the conveniences of a Lua workflow into the shapes that GitHub's YAML has.
local core = require("wfrun.private.core")

local M = {}

local WORKFLOW = {}

---@param workflow table
---@return wfrun.Workflow
function M.as_workflow(workflow)
  return setmetatable(workflow, WORKFLOW)
end

---@param value any
---@return boolean
function M.is_workflow(value)
  return getmetatable(value) == WORKFLOW
end

---@param id string
---@param job table
---@return wfrun.Job
function M.as_job(id, job)
  return setmetatable(job, { job_id = id })
end

---@param value any
---@return string?
local function id_of(value)
  local meta = type(value) == "table" and getmetatable(value)
  return type(meta) == "table" and meta.job_id or nil
end

---Lets `needs` name jobs by their values as well as by their ids.
---@param needs any
---@return any
function M.job_ids(needs)
  if type(needs) ~= "table" or id_of(needs) then return id_of(needs) or needs end
  local ids = {}
  for key, need in pairs(needs) do
    ids[key] = id_of(need) or need
  end
  return ids
end

---A table whose keys the engine reads in the order in which `add` was given them.
---@param what string For the fault about a repeated key.
---@return table
---@return fun(key: string, value: any) add
local function ordered(what)
  local order = {}
  local result = setmetatable({}, { __order = order })
  return result,
    function(key, value)
      if result[key] ~= nil then return core.fault(("%s '%s' is listed twice"):format(what, key)) end
      order[#order + 1] = key
      result[key] = value
    end
end

---@param jobs any A list of jobs.
---@return any
function M.jobs_by_id(jobs)
  if type(jobs) ~= "table" then return jobs end
  local result, add = ordered("the job")
  local expected = 1
  for index, job in pairs(id_of(jobs) and { false } or jobs) do
    if math.type(index) ~= "integer" or not id_of(job) then
      core.fault("'jobs' must be a list of jobs made by wf.job(id, { ... })")
    else
      if index ~= expected then core.fault(("jobs[%d] is nil, which leaves a hole in the list"):format(expected)) end
      expected = index + 1
      add(id_of(job) --[[@as string]], job)
    end
  end
  return result
end

---Reads a list of `{ name, value }` pairs as a table in that order. Under `on`, a name alone will do.
---@param list any
---@param key "matrix"|"on"
---@return any
function M.in_order(list, key)
  if type(list) ~= "table" or list[1] == nil then return list end
  local result, add = ordered(key == "on" and "the event" or "the matrix key")
  for index, item in pairs(list) do
    local pair = key == "on" and type(item) == "string" and { item, {} } or item
    if type(index) == "string" then
      add(index, item)
    elseif type(pair) == "table" and type(pair.name or pair[1]) == "string" and (pair.values or pair[2]) then
      add(pair.name or pair[1], pair.values or pair[2])
    else
      core.fault(("%s[%s] must be a pair: { name, %s }"):format(key, index, key == "on" and "settings" or "values"))
    end
  end
  return result
end

return M
