-- actions/setup-python.
local core = require("wfrun.private.core")
local dependency_cache = require("wfrun.private.toolchain.dependency_cache")
local python_builds = require("wfrun.private.toolchain.python_builds")
local python_cache = require("wfrun.private.toolchain.python_cache")
local python_prefix = require("wfrun.private.toolchain.python_prefix")
local shell = require("wfrun.private.toolchain.shell")
local toml = require("wfrun.private.toolchain.toml")
local toolchain = require("wfrun.private.toolchain")
local versions = require("wfrun.private.versions")

---@class wfrun.WantedPython: wfrun.Wanted
---@field flavour string
---@field holds? fun(version: wfrun.Version): boolean

local FOLDERS = { cpython = "Python", freethreaded = "Python", pypy = "PyPy", graalpy = "GraalPy" }

---@param found wfrun.Installed
---@return "cpython"|"freethreaded"|"pypy"|"graalpy"
local function flavour_of(found)
  local about = (found.said .. " " .. (found.root or ""):match("[^/]*/?[^/]*/?[^/]*$")):lower()
  local other = about:match("pypy") or about:match("graalpy")
  if other then return other end
  if about:find("freethreaded") then return "freethreaded" end
  local may_be = not found.root and not versions.is_newer({ 3, 12, math.maxinteger }, found.version)
  return may_be and (shell.ask('"$1" -VV', found.path) or ""):find("free%-threading") and "freethreaded" or "cpython"
end

---@param found wfrun.Installed
---@return string? version PyPy's own, as against that of its Python.
local function pypy_version(found)
  local text = found.root and shell.read(found.root .. "/PYPY_VERSION")
  return text and text:match("%S+") or found.said:match("PyPy (%d[%w.-]*)")
end

---@param value any
---@param ... string
---@return string?
local function string_at(value, ...)
  for _, key in ipairs({ ... }) do
    value = type(value) == "table" and value[key] or nil
  end
  return type(value) == "string" and value or nil
end

---@param text string
---@param path string
---@return table
local function parse_toml(text, path)
  local is_valid, document = pcall(toml.parse, text)
  return is_valid and document or error(("%s: %s"):format(path, document), 0)
end

---The real action reads the constraint as a range of npm's, and drops what means nothing there.
---@param document table
---@return string?
local function from_pyproject(document)
  local constraint = string_at(document, "tool", "poetry", "dependencies", "python")
  if document.project then constraint = string_at(document, "project", "requires-python") end
  local range = constraint and constraint:gsub("!=%s*[^%s,]*", ""):gsub(",", " "):match("^%s*(.*%S)")
  return range and versions.range(range) and range
end

---@param setup wfrun.Setup
---@param text string
---@param path string
---@return string[]
local function read_file(setup, text, path)
  if path:find("%.toml$") and setup:since("4.7") then return { from_pyproject(parse_toml(text, path)) } end
  if path:find(".tool-versions", 1, true) and setup:since("5.5") then
    return { ("\n" .. text .. "\n"):match("\n%s*python[ \t]*v?[ \t]*(%S+)[ \t]*\n") }
  end
  if path:find("Pipfile") and setup:since("6") then
    local requires = parse_toml(text, path).requires
    return { string_at(requires, "python_full_version") or string_at(requires, "python_version") }
  end
  if not setup:since("6") then return { text:match("^%s*(.*%S)") } end
  local list = {}
  for _, line in ipairs(shell.lines(text)) do
    list[#list + 1] = not line:find("^#") and line:match("[^/]*") or nil
  end
  return list
end

---@param text string Such as pypy3.10 or pypy-3.10-v7.3.x.
---@return fun(found: wfrun.Installed): boolean?
local function pypy_range(text)
  local python, own = text:match("^pypy%-?(%d+%.%d+)%-?(.*)$")
  if not python then error(("'%s' must be of the form pypy3.10 or pypy3.10-v7.3.x"):format(text), 0) end
  local holds, holds_own = assert(versions.range(python)), versions.range(own == "" and "x" or own)
  return function(found)
    if flavour_of(found) ~= "pypy" or not holds(found.version) then return false end
    local version = own ~= "" and versions.parse(pypy_version(found) or "")
    return own == "" or own == pypy_version(found) or holds_own and version and holds_own(version)
  end
end

---@param setup wfrun.Setup
---@param text string
---@return wfrun.WantedPython
local function want(setup, text)
  if text:find("^pypy") then return { text = text, flavour = "pypy", fits = pypy_range(text) } end
  local range, flavour = text:match("^graalpy%-?(.*)"), "graalpy"
  local is_early = setup:flag("allow-prereleases", false) and text:find("^%d+%.%d+t?$") ~= nil
  if not range then
    local development = text:match("^(%d+%.%d+t?)%-dev$")
    local threaded = setup:since("5.5") and (development or text):match("^([%d.]+)t$")
    flavour = (threaded or setup:flag("freethreaded", false)) and "freethreaded" or "cpython"
    range, is_early = threaded or development or text, is_early or development ~= nil
  end
  local holds = versions.range(range, is_early)
  return {
    text = text,
    flavour = flavour,
    holds = holds,
    fits = function(found)
      return holds and holds(found.version) and flavour_of(found) == flavour
    end,
    prefers = function(found)
      return found.root ~= nil or python_prefix.pip_sources(found)[1] ~= nil
    end,
  }
end

---@param setup wfrun.Setup
---@return wfrun.Wanted[]
local function wanted(setup)
  local version, text, path = setup:version_or_file()
  if not version and not text and setup:since("4") then
    text, path = setup:read(".python-version"), ".python-version"
  end
  local list = text and read_file(setup, text, assert(path)) or shell.lines(version)
  if not list[1] and not setup:since("4") then list = { "3.x" } end
  local elsewhere = setup.in_job and (os.getenv("AGENT_TOOLSDIRECTORY") or ""):match("^%s*(.*%S)")
  setup.tool_cache = elsewhere or setup.tool_cache
  local all = {}
  for i, line in ipairs(list) do
    all[i] = want(setup, line)
  end
  return all
end

---@param setup wfrun.Setup
---@param flavour string
---@return string
local function arch_folder(setup, flavour)
  return flavour == "freethreaded" and setup.arch .. "-freethreaded" or setup.arch
end

---Downloads a build if no Python fits, if the best has no pip, or if the latest is asked for.
---@param setup wfrun.Setup
---@param request wfrun.WantedPython
---@param best wfrun.Installed?
---@return wfrun.Installed?
local function obtain(setup, request, best)
  if FOLDERS[request.flavour] ~= "Python" or not request.holds or core.is_offline() then return nil end
  local is_whole = best and request.prefers(best)
  if is_whole and not setup:flag("check-latest", false) or not python_builds.run_here(setup) then return nil end
  local is_listed, build = pcall(python_builds.find, setup, request.holds, request.flavour == "freethreaded")
  if not is_listed then print(("the standalone builds of Python are not to be had: %s"):format(build)) end
  if not is_listed or not build then return nil end
  if best and is_whole and not versions.is_newer(build.version, best.version) then return best end
  return python_builds.install(setup, build, arch_folder(setup, request.flavour))
end

---@param setup wfrun.Setup
---@param found wfrun.Installed
---@return string
local function version_output(setup, found)
  local flavour, version = flavour_of(found), found.cached_as or found.text
  if flavour == "freethreaded" then return version .. "t" end
  if flavour == "graalpy" then return "graalpy" .. version end
  if flavour ~= "pypy" then return version end
  return "pypy" .. (setup:since("6") and version .. "-" or "") .. (pypy_version(found) or "")
end

---@param setup wfrun.Setup
---@param found wfrun.Installed
---@return string home An installation that the job may change.
local function home_of(setup, found)
  if found.root then
    core.use_toolchain(found.root)
    return found.root
  end
  local flavour = flavour_of(found)
  local prefix = setup:private_folder(FOLDERS[flavour], found.text, arch_folder(setup, flavour))
  if python_prefix.make(found, prefix) then return prefix end
  local links = 'mkdir -p "$2/bin" && ln -sf "$1" "$2/bin/python" && ln -sf "$1" "$2/bin/python$3"'
  core.warn(("%s can neither be copied nor make a virtual environment, so it is used as it is"):format(found.path))
  setup.ctx:sh({ "/bin/sh", "-c", links, "sh", found.real, prefix, found.version[1] })
  return prefix
end

---@param setup wfrun.Setup
---@param found wfrun.Installed
---@param home string
local function update_environment(setup, found, home)
  local ctx = setup.ctx
  for _, name in ipairs({ "pythonLocation", "Python_ROOT_DIR", "Python2_ROOT_DIR", "Python3_ROOT_DIR" }) do
    ctx:setenv(name, home)
  end
  if FOLDERS[flavour_of(found)] == "Python" then
    local libraries = os.getenv("LD_LIBRARY_PATH") or ""
    if not (":" .. libraries .. ":"):find(":" .. home .. "/lib:", 1, true) then
      ctx:setenv("LD_LIBRARY_PATH", home .. "/lib" .. (libraries ~= "" and ":" .. libraries or ""))
    end
    ctx:setenv("PKG_CONFIG_PATH", home .. "/lib/pkgconfig")
    core.add_path(home)
  else
    ctx:setenv("PKG_CONFIG_PATH", home .. "/bin/lib/pkgconfig")
  end
  if setup:has_users_home() and not os.getenv("PYTHONUSERBASE") then
    ctx:setenv("PYTHONUSERBASE", ctx.runner.temp .. "/_toolchains/user")
    core.add_path(ctx.runner.temp .. "/_toolchains/user/bin")
  end
  -- Debian's Python names this link to `bin` as the folder for scripts, and pip warns if it is not on the PATH.
  if not found.root and shell.test("-L", home .. "/local/bin") then core.add_path(home .. "/local/bin") end
  core.add_path(home .. "/bin")
end

---@param ctx wfrun.Context
---@param python string
---@param arguments string[]
local function pip_install(ctx, python, arguments)
  ctx:sh({ python, "-m", "pip", "install", "--disable-pip-version-check", table.unpack(arguments) })
end

---@param setup wfrun.Setup
---@param found wfrun.Installed
local function activate(setup, found)
  local pip_version = setup.given["pip-version"]
  if pip_version and not (pip_version .. "."):gsub("%d+%.", "", 3):find("^$") then
    error(("the input 'pip-version' must be of the form 25, 25.1 or 25.1.1, but is '%s'"):format(pip_version), 0)
  end
  local home = home_of(setup, found)
  if setup:flag("update-environment", true) then update_environment(setup, found, home) end
  setup.ctx:output("python-path", home .. "/bin/python")
  setup.ctx:output("python-version", version_output(setup, found))
  if not found.root and not shell.test("-e", home .. "/bin/pip") then
    core.warn(("%s has no pip. Install the system's python3-venv, or run with a network"):format(found.path))
  end
  if pip_version and FOLDERS[flavour_of(found)] == "Python" then
    pip_install(setup.ctx, home .. "/bin/python", { "--upgrade", "--no-warn-script-location", "pip==" .. pip_version })
  end
end

---@param setup wfrun.Setup
---@param last wfrun.Installed?
local function finish(setup, last)
  if not last then return core.warn("no version of Python is named, so the one on the PATH is used") end
  if setup.given.cache then python_cache.restore(setup, version_output(setup, last)) end
  if setup.given["pip-install"] then
    local words = {}
    for word in setup.given["pip-install"]:gmatch("%S+") do
      words[#words + 1] = word
    end
    pip_install(setup.ctx, "python", words)
  end
end

return toolchain.action({
  title = "Python",
  key = "python",
  programs = "python python[23] python[23].[0-9] python3.[0-9][0-9] python3.[0-9][0-9]t pypy3 graalpy",
  cache = "Python PyPy GraalPy",
  places = '"${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin "${UV_PYTHON_INSTALL_DIR:-$data/uv/python}"/*/bin '
    .. '"$mise"/python/*/bin "$asdf"/python/*/bin /opt/python/*/bin',
  flag = "--version",
  version_in = function(said)
    return said:match("^GraalPy.- (%d[%d.]*)%)") or said:match("Python (%d[%w.]*)")
  end,
  line_places = 2,
  latest_major = 7,
  has_strict_flags = true,
  inputs = {
    ["python-version"] = "",
    ["python-version-file"] = "4",
    architecture = "",
    token = "",
    cache = "2.3",
    ["cache-dependency-path"] = "2.3",
    ["update-environment"] = "4.1",
    ["check-latest"] = "4.2",
    ["allow-prereleases"] = "4.6",
    freethreaded = "5.5",
    ["pip-version"] = "6",
    ["pip-install"] = "6.1 until 7",
  },
  outputs = { "python-version", "python-path", "cache-hit" },
  wanted = wanted,
  obtain = obtain,
  activate = activate,
  finish = finish,
  post = dependency_cache.save,
  post_if = "success()",
})
