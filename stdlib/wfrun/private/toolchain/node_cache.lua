-- What setup-node caches for npm, pnpm and Yarn.
local core = require("wfrun.private.core")
local dependency_cache = require("wfrun.private.toolchain.dependency_cache")
local shell = require("wfrun.private.toolchain.shell")

local M = {}

local LOCK_FILES = {
  npm = { "package-lock.json", "npm-shrinkwrap.json", "yarn.lock" },
  pnpm = { "pnpm-lock.yaml" },
  yarn = { "yarn.lock" },
}
local FOLDER_COMMANDS = { npm = "npm config get cache", pnpm = "pnpm store path --silent" }

---The package manager that package.json names: any in v5, and only npm from v6 on.
---@param setup wfrun.Setup
---@return string?
local function implied_manager(setup)
  if not setup:since("5") or not setup:flag("package-manager-cache", true) then return nil end
  local package = core.from_json(setup:read("package.json") or "")
  if type(package) ~= "table" then return nil end
  if not setup:since("6") then
    local name = tostring(package.packageManager):match("^%^?(%a+)@")
    return LOCK_FILES[name] and name
  end
  local names = { package.packageManager }
  local listed = type(package.devEngines) == "table" and package.devEngines.packageManager
  for _, entry in ipairs(type(listed) == "table" and listed[1] and listed or { listed }) do
    names[#names + 1] = type(entry) == "table" and entry.name or nil
  end
  for _, name in ipairs(names) do
    if (tostring(name) .. "@"):find("^%^?npm@") then return "npm" end
  end
  return nil
end

---@param setup wfrun.Setup
---@return string[] paths
---@return boolean is_pruned Yarn 2 and later drop unused packages from a project's cache, so an older one may serve.
local function yarn_folders(setup)
  local patterns = setup.given["cache-dependency-path"]
  local paths, seen, is_pruned = {}, {}, true
  for _, file in ipairs(patterns and setup.ctx:glob(patterns) or { "yarn.lock" }) do
    local project = file:match("(.*)/") or "."
    local is_classic = dependency_cache.ask("yarn --version", project):find("^1%.")
    local path = dependency_cache.ask(is_classic and "yarn cache dir" or "yarn config get cacheFolder", project)
    if not seen[path] then paths[#paths + 1] = path end
    seen[path] = true
    is_pruned = is_pruned
      and not is_classic
      and not shell.test("-d", project .. "/.yarn/cache")
      and dependency_cache.ask("yarn config get enableGlobalCache", project) == "false"
  end
  return paths, is_pruned
end

---@param setup wfrun.Setup
---@param manager string
---@return string
local function hash_lock_files(setup, manager)
  local named = setup.given["cache-dependency-path"]
  local candidates = named and { named } or LOCK_FILES[manager]
  for _, patterns in ipairs(candidates) do
    local digest = dependency_cache.hash(setup.ctx, patterns)
    if digest then return digest end
  end
  error(dependency_cache.no_match(table.concat(candidates, "\n")), 0)
end

---@param setup wfrun.Setup
function M.restore(setup)
  local ctx, manager = setup.ctx, setup.given.cache or implied_manager(setup)
  if not manager then return end
  if not LOCK_FILES[manager] then
    error(("the input 'cache' must be npm, pnpm or yarn, but is '%s'"):format(manager), 0)
  end
  local prefix = ("node-cache-Linux-%s-%s"):format(ctx.runner.arch:lower(), manager)
  local cache = { key = prefix .. "-" .. hash_lock_files(setup, manager), if_absent = "fail" }
  if manager == "yarn" then
    local paths, is_pruned = yarn_folders(setup)
    cache.paths, cache.restore_key = paths, is_pruned and prefix or nil
  else
    cache.paths = { dependency_cache.ask(FOLDER_COMMANDS[manager]) }
  end
  local is_skipped = not setup.given.cache and dependency_cache.are_the_users(setup, cache.paths)
  local matched = not is_skipped and dependency_cache.restore(ctx, cache) or nil
  ctx:output("cache-hit", matched ~= nil)
  if setup:since("7") then
    ctx:output("cache-primary-key", cache.key)
    ctx:output("cache-matched-key", matched or "")
  end
end

return M
