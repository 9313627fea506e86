-- The actions that are built in, and so are not fetched.
local M = {}

-- By name: its module in actions/, and its key there if the module has several.
local MODULES = {
  ["actions/checkout"] = { "checkout" },
  ["actions/cache"] = { "cache", "both" },
  ["actions/cache/restore"] = { "cache", "restore" },
  ["actions/cache/save"] = { "cache", "save" },
  ["actions/upload-artifact"] = { "upload", "github" },
  ["actions/upload-artifact/merge"] = { "upload", "merge" },
  ["actions/download-artifact"] = { "download", "github" },
  ["actions/setup-python"] = { "setup_python" },
  ["actions/setup-node"] = { "setup_node" },
  ["actions/setup-go"] = { "setup_go" },
  ["actions/setup-java"] = { "setup_java" },
  ["wfrun/cache"] = { "cache", "native" },
  ["wfrun/download"] = { "download", "native" },
  ["wfrun/upload"] = { "upload", "native" },
}

---@param name string As in `uses`, without the ref.
---@return { inputs: table<string, wfrun.InputDefinition>, runs: table }? action `nil` if it is not built in.
function M.find(name)
  local entry = MODULES[name:lower()]
  if not entry then return nil end
  local module = require("wfrun.private.actions." .. entry[1])
  return entry[2] and module[entry[2]] or module
end

return M
