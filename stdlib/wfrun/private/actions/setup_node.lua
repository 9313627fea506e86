-- actions/setup-node.
local core = require("wfrun.private.core")
local toolchain = require("wfrun.private.toolchain")
local versions = require("wfrun.private.versions")

local LTS = {
  argon = 4,
  boron = 6,
  carbon = 8,
  dubnium = 10,
  erbium = 12,
  fermium = 14,
  gallium = 16,
  hydrogen = 18,
  iron = 20,
  jod = 22,
  krypton = 24,
}

---@return boolean
local function any()
  return true
end

---@param found wfrun.Installed
---@return boolean
local function is_lts(found)
  return found.version[1] % 2 == 0
end

---@param name string
---@param text string
---@return string?
local function read_file(name, text)
  if name:find("%.json$") then
    return (text:match('"volta"%s*:%s*(%b{})') or ""):match('"node"%s*:%s*"([^"]+)"')
      or (text:match('"engines"%s*:%s*(%b{})') or ""):match('"node"%s*:%s*"([^"]+)"')
  end
  if name:find("%.toml$") then return ("\n" .. text):match("\n%s*node%s*=%s*[\"']([^\"'\n]+)") end
  return name == ".tool-versions" and toolchain.tool_versions(text, "nodej?s?") or text:match("^%s*(.*%S)")
end

---@param ctx wfrun.Context
---@param given table<string, string>
local function configure_registry(ctx, given)
  local url = given["registry-url"]
  if not url then return end
  url = url:gsub("/?$", "/", 1)
  local scope = given.scope or url:find("npm.pkg.github.com", 1, true) and ctx.github.repository_owner
  local path = ctx.runner.temp .. "/.npmrc"
  local file = assert(io.open(path, "w"))
  file:write(url:gsub("^%w+:", ""), ":_authToken=${NODE_AUTH_TOKEN}\n")
  file:write(scope and "@" .. scope:lower():gsub("^@", "") .. ":" or "", "registry=", url, "\n")
  assert(file:close())
  ctx:setenv("NPM_CONFIG_USERCONFIG", path)
  -- npm refuses a file that names a variable which is not set.
  if not os.getenv("NODE_AUTH_TOKEN") then ctx:setenv("NODE_AUTH_TOKEN", "XXXXX-XXXXX-XXXXX-XXXXX") end
end

return toolchain.action({
  title = "Node.js",
  key = "node",
  programs = "node",
  cache = "node",
  places = '"$HOME"/.nvm/versions/node/*/bin "$HOME"/.volta/tools/image/node/*/bin /usr/local/n/versions/node/*/bin',
  flag = "--version",
  version_in = function(said)
    return said:match("v(%d[%w.-]*)")
  end,
  read_file = read_file,
  range = function(wanted)
    local holds = versions.range(tostring(LTS[wanted:lower():match("^lts/(.*)")] or wanted))
    return holds and function(found)
      return holds(found.version)
    end
  end,
  moving = { latest = any, current = any, node = any, ["lts/*"] = is_lts },
  activate = function(ctx, found, given)
    toolchain.expose(ctx, found, { "node", "npm", "npx", "corepack" })
    ctx:output("node-version", "v" .. found.text)
    configure_registry(ctx, given)
  end,
  unasked = function(ctx, given)
    ctx:output("node-version", (core.ask({ "/bin/sh", "-c", "node --version 2>/dev/null" }) or ""):match("%S*"))
    configure_registry(ctx, given)
  end,
  inputs = "registry-url scope always-auth package-manager-cache cache-dependency-path mirror mirror-token",
  unhonoured = "cache check-latest",
  outputs = { "node-version", "cache-hit", "cache-primary-key", "cache-matched-key" },
})
