-- The changes to Lua's own functions: a stable `pairs`, and protected calls that pass a cancellation on.
local core = require("wfrun.private.core")

local checkpoint, raw_next, metatable_of = core.checkpoint, next, debug.getmetatable

local M = {}

---The original, for the runtime.
M.xpcall = xpcall

local RANKS = { number = 1, string = 2, boolean = 3 }

---@param a any
---@param b any
---@return boolean
local function precedes(a, b)
  local rank, other = RANKS[type(a)] or 4, RANKS[type(b)] or 4
  if rank ~= other then return rank < other end
  return rank <= 2 and a < b or rank == 3 and b and not a
end

---Lua's own order differs from one state to the next, and every job loads the workflow in a new one.
---@param subject table
---@return function
---@return any
---@return any
local function sorted_pairs(subject)
  local meta = metatable_of(subject)
  local custom = meta and rawget(meta, "__pairs")
  if custom then return custom(subject) end
  if type(subject) ~= "table" then
    error(("bad argument #1 to 'pairs' (table expected, got %s)"):format(type(subject)), 2)
  end
  local keys, position = {}, 0
  for key in raw_next, subject do
    keys[#keys + 1] = key
  end
  table.sort(keys, precedes)
  return function()
    while position < #keys do
      position = position + 1
      local value = rawget(subject, keys[position])
      if value ~= nil then return keys[position], value end
    end
    return nil
  end,
    subject,
    nil
end

---@param catcher function
---@return function
local function passing_on(catcher)
  return function(...)
    return checkpoint(catcher(...))
  end
end

function M.install()
  rawset(_G, "pairs", sorted_pairs)
  rawset(_G, "next", function(subject, key)
    local meta = metatable_of(subject)
    local target = meta and rawget(meta, "__target")
    if target and key == nil then local _ = #subject end -- which counts as reading all of a view
    return raw_next(target or subject, key)
  end)
  rawset(_G, "pcall", passing_on(pcall))
  rawset(_G, "load", passing_on(load))
  rawset(_G, "xpcall", function(body, handler, ...)
    -- Hooks are off inside a handler that a hook's error has called, so it must not run then.
    local function guarded(problem)
      if core.is_stopping() then return problem end
      return handler(problem)
    end
    return checkpoint(M.xpcall(body, guarded, ...))
  end)
  rawset(coroutine, "resume", passing_on(coroutine.resume))
  rawset(coroutine, "close", passing_on(coroutine.close))
  rawset(debug, "sethook", function()
    error("debug.sethook is not available: timeouts depend on wfrun's own hook", 2)
  end)
  rawset(debug, "debug", nil)
end

return M
