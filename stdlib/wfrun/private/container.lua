-- ctx:container and its box.
local core = require("wfrun.private.core")

local M = {}

---@param options wfrun.ContainerOptions
---@return wfrun.Box
function M.start(options)
  if type(options) ~= "table" then error("ctx:container takes a table of options", 0) end
  local given, devices = {}, options.devices
  for key, value in pairs(options) do
    given[key] = value
  end
  local lease, taken
  if type(devices) == "table" and devices.kind then
    taken = not devices.ids and require("wfrun.private.pool").devices(devices --[[@as any]]) or nil
    lease, given.devices = taken or devices, nil
  end

  local started, number =
    pcall(core.start_container, given, lease and { kind = lease.kind, ids = lease.ids, env = lease.env })
  if not started then
    if taken then taken:release() end
    error(number, 0)
  end

  local box, methods = {}, {}
  function methods.sh(self, command, how)
    if self ~= box then error("call it with a colon, as box:sh(...)", 2) end
    return (core.container_sh(command, how, number))
  end
  function methods.close()
    core.stop_container(number)
    if taken then taken:release() end
  end
  return setmetatable(box, { __name = "wfrun.Box", __index = methods, __close = methods.close })
end

return M
