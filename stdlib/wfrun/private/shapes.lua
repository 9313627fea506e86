-- Turns the conveniences of a Lua workflow into the shapes that GitHub's YAML has.
local core = require("wfrun.private.core")
local lists = require("wfrun.private.lists")

local M = {}

local WORKFLOW, STEP = {}, {}

---@type table<table, wfrun.Job[]> For each job, those that its `needs` holds by value.
local needed_jobs = setmetatable({}, { __mode = "k" })

---Keeps a step without keys from being taken for a list.
---@param step table
---@return wfrun.Step
function M.as_step(step)
  return setmetatable(step, STEP)
end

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

---@param value any
---@return boolean
local function is_list(value)
  return lists.is_list(value) and getmetatable(value) ~= STEP and not id_of(value)
end

---Turns a job's `needs` into ids, and remembers the jobs that it holds by value.
---@param job wfrun.Job|table
function M.name_needs(job)
  local needs, ids = job.needs, {}
  needed_jobs[job] = {}
  local function add(need)
    if id_of(need) then table.insert(needed_jobs[job], need) end
    ids[#ids + 1] = id_of(need) or need
  end
  if is_list(needs) then
    lists.walk(needs, "needs", add, core.fault, is_list)
    job.needs = ids
  else
    add(needs or nil)
    job.needs = ids[1]
  end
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

---@param jobs any
---@return wfrun.Job[]
local function listed_jobs(jobs)
  local listed = {}
  local function add(job)
    if not id_of(job) then return core.fault("'jobs' must be a list of jobs made by wf.job(id, { ... })") end
    listed[#listed + 1] = job
  end
  if is_list(jobs) then
    lists.walk(jobs, "jobs", add, core.fault, is_list)
  else
    add(false)
  end
  return listed
end

---The listed jobs keep their order. One that only a `needs` holds comes before the first that needs it.
---@param jobs any A list of jobs.
---@return any
function M.jobs_by_id(jobs)
  if type(jobs) ~= "table" then return jobs end
  local result, add = ordered("the job")
  local listed, is_listed, unlisted = listed_jobs(jobs), {}, {}
  for _, job in ipairs(listed) do
    is_listed[id_of(job)] = true
  end
  local function add_with_needs(job)
    for _, need in ipairs(needed_jobs[job] or {}) do
      local id = id_of(need) --[[@as string]]
      if unlisted[id] and unlisted[id] ~= need then
        core.fault(("two different jobs in 'needs' have the id '%s'"):format(id))
      elseif not is_listed[id] and not unlisted[id] then
        unlisted[id] = need
        add_with_needs(need)
      end
    end
    add(id_of(job) --[[@as string]], job)
  end
  for _, job in ipairs(listed) do
    add_with_needs(job)
  end
  return result
end

---Makes `holder[key]` a flat list of steps. A list with a hole or a cycle stays, so that the engine reports it with
---the position of its holder.
---@param holder table
---@param key "steps"|"parallel"
---@param seen table<table, true> The steps that are done.
local function flatten(holder, key, seen)
  if not is_list(holder[key]) then return end
  local steps, is_sound = {}, true
  lists.walk(holder[key], key, function(step)
    steps[#steps + 1] = type(step) == "string" and { run = step } or step
    if type(step) == "table" and not seen[step] then
      seen[step] = true
      flatten(step, "parallel", seen)
    end
  end, function()
    is_sound = false
  end, is_list)
  if is_sound then holder[key] = steps end
end

---Flattens each job's steps. This comes last, since a file may add to a list after it has made the job.
---@param workflow wfrun.Workflow|table
---@return wfrun.Workflow
function M.flatten_steps(workflow)
  local seen = {}
  for _, job in next, type(workflow.jobs) == "table" and workflow.jobs or {} do
    if type(job) == "table" then flatten(job, "steps", seen) end
  end
  return workflow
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
