-- actions/setup-node.
local core = require("wfrun.private.core")
local dependency_cache = require("wfrun.private.toolchain.dependency_cache")
local node_cache = require("wfrun.private.toolchain.node_cache")
local node_prefix = require("wfrun.private.toolchain.node_prefix")
local shell = require("wfrun.private.toolchain.shell")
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
local MAX_EXTENDS = 32

---@param value any
---@param key string|integer
---@return any
local function member(value, key)
  return type(value) == "table" and value[key] or nil
end

---@param package table
---@return string?
local function from_dev_engines(package)
  local runtime = member(package.devEngines, "runtime")
  for _, entry in ipairs(member(runtime, 1) and runtime or { runtime }) do
    if tostring(member(entry, "name")):lower() == "node" and entry.version then return entry.version end
  end
  return nil
end

---@param path string
---@param relative string
---@return string
local function beside(path, relative)
  if relative:find("^/") then return relative end
  local parts = {}
  for part in (path:gsub("[^/]*$", "") .. relative):gmatch("[^/]+") do
    if part == ".." and parts[1] and parts[#parts] ~= ".." then
      parts[#parts] = nil
    elseif part ~= "." then
      parts[#parts + 1] = part
    end
  end
  return path:match("^/?") .. table.concat(parts, "/")
end

---@param setup wfrun.Setup
---@param text string
---@param path string
---@param depth integer
---@return string?
local function read_file(setup, text, path, depth)
  local package = core.from_json(text)
  if type(package) ~= "table" then
    for line in text:gmatch("[^\n]+") do
      local version = line:match("^node%s+v?(%S+)$") or line:match("^nodejs%s+v?(%S+)$") or line:match("^v?(%S+)$")
      if version then return version end
    end
    return text:match("^%s*(.*%S)")
  end
  local version = member(package.volta, "node")
    or setup:since("6.3") and from_dev_engines(package)
    or member(package.engines, "node")
  if version then return tostring(version) end
  local extends = setup:since("4.0.2") and member(package.volta, "extends")
  if not extends then return nil end
  if depth == MAX_EXTENDS then error(("volta.extends in %s goes round in a circle"):format(path), 0) end
  local other = beside(path, tostring(extends))
  local other_text = setup:read(other) or error(("%s extends %s, which does not exist"):format(path, other), 0)
  return read_file(setup, other_text, other, depth + 1)
end

---An even major version is a "current" release for its first half year, which only the program itself can tell.
---@param setup wfrun.Setup
---@param found wfrun.Installed
---@return boolean
local function is_lts(setup, found)
  if found.version.pre or found.version[1] % 2 ~= 0 then return false end
  return found.root and not setup.in_job or shell.ask('"$1" -p process.release.lts', found.path) ~= "undefined"
end

---@param setup wfrun.Setup
---@param text string
---@return wfrun.Wanted
local function want(setup, text)
  if text == "latest" or text == "current" or text == "node" then
    return {
      text = text,
      moves = true,
      fits = function(found)
        return not found.version.pre
      end,
    }
  end
  local alias = text:lower():match("^lts/(.*)")
  if alias == "*" or alias and alias:find("^%-%d+$") then
    return {
      text = text,
      moves = true,
      skips = -(math.tointeger(tonumber(alias)) or 0),
      fits = function(found)
        return is_lts(setup, found)
      end,
    }
  end
  local holds = versions.range(tostring(LTS[alias] or text))
  return {
    text = text,
    fits = function(found)
      return holds and holds(found.version)
    end,
  }
end

---@param setup wfrun.Setup
---@return wfrun.Wanted[]
local function wanted(setup)
  local version, text, path = setup:version_or_file()
  if text then
    version = read_file(setup, text, assert(path), 0)
    if not version then core.warn(("%s names no version of Node.js, so the one on the PATH is used"):format(path)) end
  end
  if not version and setup.given.architecture then core.warn("'architecture' changes nothing without a version") end
  return { version and want(setup, version) }
end

---Adds the registry to the job's .npmrc, in place of an earlier one for the same scope.
---@param setup wfrun.Setup
---@param url string
local function configure_registry(setup, url)
  local ctx, path = setup.ctx, setup.ctx.runner.temp .. "/.npmrc"
  local scope = setup.given.scope or url:find("npm.pkg.github.com", 1, true) and ctx.github.repository_owner
  local key = (scope and "@" .. scope:lower():gsub("^@", "") .. ":" or "") .. "registry"
  local lines = {}
  for _, line in ipairs(shell.lines(shell.read(path))) do
    if line:lower():sub(1, #key) ~= key then lines[#lines + 1] = line end
  end
  url = url:gsub("/?$", "/", 1)
  lines[#lines + 1] = url:gsub("^%w+:", "") .. ":_authToken=${NODE_AUTH_TOKEN}"
  lines[#lines + 1] = key .. "=" .. url
  if not setup:since("6.1") then lines[#lines + 1] = "always-auth=" .. (setup.given["always-auth"] or "false") end
  shell.write(ctx, path, table.concat(lines, "\n"))
  ctx:setenv("NPM_CONFIG_USERCONFIG", path)
  local token = os.getenv("NODE_AUTH_TOKEN")
  if not setup:since("7") and (token or "") == "" then token = "XXXXX-XXXXX-XXXXX-XXXXX" end
  if token then ctx:setenv("NODE_AUTH_TOKEN", token) end
end

---@param setup wfrun.Setup
local function finish(setup)
  setup.ctx:output("node-version", shell.ask("node --version 2>/dev/null") or "")
  if setup.given["registry-url"] then configure_registry(setup, setup.given["registry-url"]) end
  node_cache.restore(setup)
end

return toolchain.action({
  title = "Node.js",
  key = "node",
  programs = "node",
  cache = "node",
  places = '"${NVM_DIR:-$HOME/.nvm}"/versions/node/*/bin "${VOLTA_HOME:-$HOME/.volta}"/tools/image/node/*/bin '
    .. '"${FNM_DIR:-$data/fnm}"/node-versions/*/installation/bin "$mise"/node/*/bin "$asdf"/nodejs/*/bin '
    .. "/usr/local/n/versions/node/*/bin",
  flag = "--version",
  version_in = function(said)
    return said:match("v(%d[%w.-]*)")
  end,
  line_places = 1,
  latest_major = 7,
  inputs = {
    ["node-version"] = "",
    ["node-version-file"] = "2.5",
    architecture = "",
    token = "",
    ["check-latest"] = "",
    ["registry-url"] = "",
    scope = "",
    ["always-auth"] = "until 6.1",
    cache = "2.2",
    ["cache-dependency-path"] = "2.4",
    mirror = "4.4",
    ["mirror-token"] = "4.4",
    ["package-manager-cache"] = "5",
  },
  outputs = { "node-version", "cache-hit", "cache-primary-key", "cache-matched-key" },
  wanted = wanted,
  activate = node_prefix.enter,
  finish = finish,
  post = dependency_cache.save,
  post_if = "success()",
})
