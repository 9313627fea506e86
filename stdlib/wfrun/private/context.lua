-- The `ctx` that a function gets. It always speaks of the step that is running.
local core = require("wfrun.private.core")

local M = {}

local CONTEXTS =
  { "github", "env", "inputs", "matrix", "needs", "steps", "secrets", "vars", "job", "runner", "strategy" }

---As in expressions, only `env` tells cases apart.
---@param values table
---@param key any
---@param path string
---@return any
local function member(values, key, path)
  if values[key] ~= nil or type(key) ~= "string" or path == "ctx.env" then return values[key] end
  for name, inner in next, values do
    if type(name) == "string" and name:lower() == key:lower() then return inner end
  end
end

---A read-only view.
---@param value any
---@param path string
---@param recorded boolean Whether `wfrun why` is to show what is read.
---@param is_input boolean Whether a warm run is to learn what is read.
---@return any
local function view(value, path, recorded, is_input)
  if type(value) ~= "table" then return value end
  for key, inner in next, value do
    value[key] = view(inner, path .. "." .. key, recorded, is_input)
  end
  local in_contexts = path:sub(#"ctx." + 1)
  return setmetatable({}, {
    __target = value,
    __path = in_contexts,
    __index = function(_, key)
      local found = member(value, key, path)
      if type(found) == "table" then
        -- No context has this key, so only the table's being there counts.
        if is_input then core.note_input(in_contexts .. "." .. key .. ".?") end
        return found
      end
      if recorded or found == nil and path:find("%.outputs$") then core.did_read(in_contexts, tostring(key), found) end
      if is_input then core.note_input(in_contexts .. "." .. tostring(key)) end
      return found
    end,
    __newindex = function()
      error(path .. " is read-only", 2)
    end,
    __len = function()
      if is_input then core.note_input(in_contexts) end
      return #value
    end,
    __pairs = function()
      if is_input then core.note_input(in_contexts) end
      return pairs(value)
    end,
  })
end

---@type table<string, any>
local views = {}
---@type { run: function, cwd: string, env: table<string, string> }[]
local deferred = {}

---@type table<string, function>
local methods = {}
for name, method in next, core.methods do
  methods[name] = method
end
for name, method in next, core.host_methods do
  methods[name] = method
end

---@param self wfrun.Context
---@param run fun(ctx: wfrun.Context)
function methods.defer(self, run)
  if type(run) ~= "function" then
    error(type(self) == "function" and "call it with a colon, as ctx:defer(...)" or "ctx:defer takes a function", 2)
  end
  local cwd, env = core.defer()
  deferred[#deferred + 1] = { run = run, cwd = cwd, env = env }
end

---@param self wfrun.Context
---@param request { kind: string, count?: integer|"all" }
---@return wfrun.Lease
function methods.devices(self, request)
  if request == nil and not getmetatable(self) then error("call it with a colon, as ctx:devices(...)", 2) end
  return require("wfrun.private.pool").devices(request)
end

---@param self wfrun.Context
---@param options wfrun.ContainerOptions
---@return wfrun.Box
function methods.container(self, options)
  if options == nil and not getmetatable(self) then error("call it with a colon, as ctx:container(...)", 2) end
  return require("wfrun.private.container").start(options)
end

---@param self wfrun.Context
---@return any[]
function methods.each(self, ...)
  return require("wfrun.private.pool").each(self, ...)
end

---@type wfrun.Context
M.ctx = setmetatable({}, {
  __name = "wfrun.Context",
  __index = function(_, key)
    if methods[key] then return methods[key] end
    local names = {}
    for _, name in ipairs(CONTEXTS) do
      if name == key then
        -- `env` is read anew each time, since ctx:setenv changes it.
        if key == "env" or not views[key] then
          local values, recorded, is_input = core.context(key)
          views[key] = view(values or {}, "ctx." .. key, recorded, is_input)
        end
        return views[key]
      end
      names[#names + 1] = name
    end
    for name in next, methods do
      names[#names + 1] = name
    end
    error(("ctx has no '%s'%s"):format(tostring(key), core.nearest(tostring(key), names)), 2)
  end,
  __newindex = function()
    error("ctx is read-only", 2)
  end,
})

---Forgets the last step's contexts.
function M.begin_step()
  views = {}
end

---Takes the latest deferred function, and gives the running step that function's directory and variables.
---@return function
function M.take_deferred()
  local latest = table.remove(deferred)
  core.resume(latest.cwd, latest.env)
  return latest.run
end

return M
