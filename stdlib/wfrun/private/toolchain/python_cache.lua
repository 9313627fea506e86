-- What setup-python caches for pip, Pipenv and Poetry.
local core = require("wfrun.private.core")
local dependency_cache = require("wfrun.private.toolchain.dependency_cache")
local shell = require("wfrun.private.toolchain.shell")

local M = {}

local DEPENDENCY_FILES = { pip = "**/requirements.txt", pipenv = "**/Pipfile.lock", poetry = "**/poetry.lock" }

---@param ctx wfrun.Context
---@param patterns string
---@return string[] projects
---@return string[] paths
local function poetry_folders(ctx, patterns)
  local projects, paths, seen = {}, {}, {}
  for _, file in ipairs(ctx:glob(patterns)) do
    local project, config = file:match("(.*)/") or ".", {}
    for key, value in dependency_cache.ask("poetry config --list", project):gmatch("([%w.-]+) = ([^#\n]*)") do
      config[key] = core.from_json(value)
    end
    local shared = (config["virtualenvs.path"] or "{cache-dir}/virtualenvs"):gsub("{cache%-dir}", function()
      return config["cache-dir"]
    end)
    if not seen[shared] then paths[#paths + 1] = shared end
    if config["virtualenvs.in-project"] then paths[#paths + 1] = project .. "/.venv" end
    seen[shared], projects[#projects + 1] = true, project
  end
  return projects, paths
end

---@param setup wfrun.Setup
---@param version string Of Python.
function M.restore(setup, version)
  local ctx, manager = setup.ctx, setup.given.cache
  if not DEPENDENCY_FILES[manager] then
    error(("the input 'cache' must be pip, pipenv or poetry, but is '%s'"):format(manager), 0)
  end
  local patterns = setup.given["cache-dependency-path"] or DEPENDENCY_FILES[manager]
  local digest = dependency_cache.hash(ctx, patterns)
  if not digest and manager == "pip" and setup:since("4.6") then
    patterns = patterns .. "\n**/pyproject.toml"
    digest = dependency_cache.hash(ctx, patterns)
  end
  if not digest then error(dependency_cache.no_match(patterns), 0) end

  local system = shell.ask('[ -r /etc/os-release ] && . /etc/os-release && echo "$VERSION_ID-$ID"') or "linux"
  local prefix = ("setup-python-Linux-%s-%s-python-%s-%s"):format(setup.arch, system, version, manager)
  local cache, projects = { key = prefix .. "-" .. digest, if_absent = not setup:since("6") and "fail" or nil }, {}
  if manager == "pip" then
    cache.paths, cache.restore_key = { dependency_cache.ask("pip cache dir") }, prefix
  elseif manager == "pipenv" then
    cache.paths = { (os.getenv("HOME") or "") .. "/.local/share/virtualenvs" }
  else
    projects, cache.paths = poetry_folders(ctx, patterns)
  end
  ctx:output("cache-hit", dependency_cache.restore(ctx, cache) == cache.key)
  for _, project in ipairs(projects) do
    ctx:sh({ "/bin/sh", "-c", 'poetry env use "$(command -v python)"' }, { cwd = project, check = false })
  end
end

return M
