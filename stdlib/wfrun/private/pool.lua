-- ctx:devices and ctx:each.
local core = require("wfrun.private.core")
local language = require("wfrun.private.language")

local M = {}

local MAX_NAMED = 10
local KEYS = { "workers", "devices", "workers_per_device", "max_failures" }

---@param request { kind: string, count?: integer|"all" }
---@return wfrun.Lease
function M.devices(request)
  local granted = core.lease(request)
  local function release()
    core.release(granted.serial)
  end
  return setmetatable(
    { kind = granted.kind, ids = granted.ids, env = granted.env, device_env = granted.parts },
    { __index = { release = release }, __close = release }
  )
end

---@param items any
---@param options any
---@param body any
---@return string? problem
local function check(items, options, body)
  if type(items) ~= "table" or type(options) ~= "table" or type(body) ~= "function" then
    return "it takes a list, a table of options and a function"
  end
  local count = 0
  for _ in pairs(items) do
    count = count + 1
  end
  if count ~= #items then return "the items must be a list without holes" end
  for key, value in pairs(options) do
    if key == "workers" or key == "workers_per_device" or key == "max_failures" then
      if type(value) ~= "number" or value < 1 or not math.tointeger(value) then
        return ("'%s' must be a whole number from 1"):format(key)
      end
    elseif key ~= "devices" then
      return ("unknown key '%s'%s"):format(key, core.nearest(tostring(key), KEYS))
    elseif type(value) ~= "string" then
      return "'devices' must be the name of a kind"
    end
  end
  if options.workers_per_device and not options.devices then return "'workers_per_device' needs 'devices'" end
end

---@param item any
---@return string?
local function name_of(item)
  return (type(item) == "string" or type(item) == "number") and tostring(item) or nil
end

---The items' indexes: those with a timing first, longest first, and then the others as given.
---@param items any[]
---@return integer[]
local function longest_first(items)
  local timings, order, seconds, seen = core.timings(), {}, {}, {}
  for index = 1, #items do
    local name = name_of(items[index])
    if name then
      seen[name] = (seen[name] or 0) + 1
      if seen[name] == 2 then core.warn(("ctx:each: the item '%s' is listed more than once"):format(name)) end
    end
    order[index], seconds[index] = index, timings[name_of(items[index]) or false] or -1
  end
  table.sort(order, function(a, b)
    return seconds[a] > seconds[b] or seconds[a] == seconds[b] and a < b
  end)
  return order
end

---@param failures string[]
---@param total integer
---@param left integer
---@return string
local function describe(failures, total, left)
  local head = ("%d of %d items failed%s"):format(
    #failures,
    total,
    left > 0 and (", and %d were not run"):format(left) or ""
  )
  return head .. ":\n  " .. table.concat(failures, "\n  ", 1, math.min(#failures, MAX_NAMED))
end

---@param ctx wfrun.Context
---@param kind string?
---@param device string?
---@param leases wfrun.Lease[] Gets those that the worker takes.
---@return wfrun.Worker
local function new_worker(ctx, kind, device, leases)
  return setmetatable({}, {
    __name = "wfrun.Context",
    __index = function(_, key)
      if key == "device" then return device end
      if key ~= "devices" then return ctx[key] end
      return function(_, request)
        if kind and request.kind == kind then error("the worker is bound to a device of that kind already", 2) end
        leases[#leases + 1] = M.devices(request)
        return leases[#leases]
      end
    end,
    __newindex = ctx,
  })
end

---@param ctx wfrun.Context
---@param items any[]
---@param options wfrun.PoolOptions
---@param body fun(worker: wfrun.Worker, item: any): any
---@return any[]
function M.each(ctx, items, options, body)
  local problem = check(items, options, body)
  if problem then error("ctx:each: " .. problem, 0) end
  if #items == 0 then return {} end
  local order, taken, results, failures = longest_first(items), 0, {}, {}
  local count = math.min(options.workers or options.devices and #items or core.parallel(), #items)
  local granted = options.devices and core.lease({ kind = options.devices }, count)
  if granted then count = math.min(count, #granted.ids * (options.workers_per_device or 1)) end

  local function work(number)
    local device = granted and (number - 1) % #granted.ids + 1
    local leases, env = {}, granted and granted.parts[device]
    local worker = new_worker(ctx, options.devices, granted and granted.ids[device], leases)
    while taken < #order and #failures < (options.max_failures or math.huge) do
      taken = taken + 1
      local index = order[taken]
      local name = name_of(items[index])
      local began = core.begin_item(name or index, env)
      local passed, result = pcall(body, worker, items[index])
      while #leases > 0 do
        table.remove(leases):release()
      end
      if passed then
        results[index] = result
      else
        failures[#failures + 1] = ("%s: %s"):format(name or index, tostring(result))
      end
      core.end_item(began, name, not passed and tostring(result) or nil)
      env = nil -- it stays bound
    end
  end

  -- Lua's own xpcall, so that the devices are released on a timeout too.
  local ended, cause = language.xpcall(core.run_workers, tostring, count, work)
  if granted then core.release(granted.serial) end
  if not ended then error(cause, 0) end
  if #failures > 0 then error(describe(failures, #items, #items - taken), 0) end
  return results
end

return M
