-- actions/setup-go.
local core = require("wfrun.private.core")
local toolchain = require("wfrun.private.toolchain")
local versions = require("wfrun.private.versions")

---@param name string
---@param text string
---@return string?
local function read_file(name, text)
  if name == ".tool-versions" then return toolchain.tool_versions(text, "golang") end
  if name ~= "go.mod" and name ~= "go.work" then return text:match("%S+") end
  return ("\n" .. text):match("\ntoolchain go(%d[%w.]*)") or ("\n" .. text):match("\ngo (%d[%w.]*)")
end

---@param ctx wfrun.Context
---@param found wfrun.Installed
local function activate(ctx, found)
  local workspace = (os.getenv("GOPATH") or ""):match("[^:]+") or os.getenv("HOME") and os.getenv("HOME") .. "/go"
  if workspace then core.add_path(workspace .. "/bin") end
  toolchain.expose(ctx, found, { "go", "gofmt" })
  if os.getenv("GOROOT") then ctx:setenv("GOROOT", found.real:match("(.*)/[^/]*/")) end
  -- Otherwise go.mod can make it download and run another version. The real action allowed that before v6.
  if not ctx.github.action_ref:find("^v[1-5]%f[%D]") then ctx:setenv("GOTOOLCHAIN", "local") end
  ctx:output("go-version", found.text)
end

return toolchain.action({
  title = "Go",
  key = "go",
  programs = "go",
  cache = "go",
  places = '/usr/local/go/bin /usr/lib/go-*/bin "$HOME"/sdk/go*/bin',
  flag = "version",
  version_in = function(said)
    return said:match("go(%d[%w.]*)")
  end,
  read_file = read_file,
  range = function(wanted)
    local holds = versions.range(wanted)
    return holds and function(found)
      return holds(found.version)
    end
  end,
  moving = {
    stable = function()
      return true
    end,
  },
  activate = activate,
  inputs = "cache-dependency-path go-download-base-url",
  unhonoured = "cache check-latest",
  outputs = { "go-version", "cache-hit" },
})
