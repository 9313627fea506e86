-- actions/setup-python.
local core = require("wfrun.private.core")
local toolchain = require("wfrun.private.toolchain")
local versions = require("wfrun.private.versions")

-- A virtual environment gives the job `python` and `pip`, and keeps what it installs out of the user's Python. pip
-- comes from that Python, or is installed when it is first used.
local ISOLATE = [[
python=$1 home=$2
"$python" -m venv --without-pip --system-site-packages "$home" >/dev/null 2>&1 || :
mkdir -p "$home/bin"
for name in python "python$3" "python$3.$4"; do [ -e "$home/bin/$name" ] || ln -s "$python" "$home/bin/$name"; done
for name in pip "pip$3" "pip$3.$4"; do
  printf '%s\n' '#!/bin/sh' 'python=${0%/*}/python' \
    '"$python" -c "import pip" 2>/dev/null || "$python" -m ensurepip >/dev/null' \
    'exec "$python" -m pip "$@"' >"$home/bin/$name"
  chmod +x "$home/bin/$name"
done
]]

---@param found wfrun.Installed
---@return string
local function flavour_of(found)
  local about = (found.said .. " " .. (found.root or ""):match("[^/]*/?[^/]*/?[^/]*$")):lower()
  return about:match("pypy")
    or about:match("graalpy")
    or (about:find("freethreaded") or found.real:find("%dt$")) and "t"
    or ""
end

---@param wanted string
---@param given table<string, string>
---@return (fun(found: wfrun.Installed): boolean)?
local function range(wanted, given)
  local text, early = wanted:gsub("%-dev$", "")
  local flavour = text:match("^pypy") or (text:find("%dt$") or given.freethreaded == "true") and "t" or ""
  local holds =
    versions.range(text:gsub("^pypy%-?", ""):gsub("(%d)t$", "%1"), early > 0 or given["allow-prereleases"] == "true")
  return holds and function(found)
    return flavour_of(found) == flavour and holds(found.version)
  end
end

---@param name string
---@param text string
---@return string?
local function read_file(name, text)
  if name == ".tool-versions" then return toolchain.tool_versions(text, "python") end
  if not name:find("%.toml$") and name ~= "Pipfile" then return (text:gsub("/envs/[^\n]*", "")) end
  for _, key in ipairs({ "requires%-python", "python_full_version", "python_version", "python" }) do
    local value = ("\n" .. text):match("\n%s*" .. key .. "%s*=%s*[\"']([^\"'\n]+)")
    if value then return value end
  end
  return nil
end

---@param ctx wfrun.Context
---@param found wfrun.Installed
---@return string home
local function home_of(ctx, found)
  local above = found.folder:match("(.*)/")
  if found.root then return found.root end
  -- A virtual environment on the PATH holds packages that the job expects.
  if found.on_path and core.ask({ "/bin/sh", "-c", '[ -f "$0" ]', above .. "/pyvenv.cfg" }) then return above end
  local home = toolchain.new_folder(ctx, "python")
  ctx:sh({ "/bin/sh", "-ec", ISOLATE, "sh", found.path, home, found.version[1], found.version[2] or 0 })
  return home
end

---@param ctx wfrun.Context
---@param found wfrun.Installed
---@param given table<string, string>
local function activate(ctx, found, given)
  local home = home_of(ctx, found)
  ctx:output("python-version", found.text)
  ctx:output("python-path", found.root and found.path or home .. "/bin/python")
  if given["update-environment"] == "false" then return end
  for _, name in ipairs({ "pythonLocation", "Python_ROOT_DIR", "Python2_ROOT_DIR", "Python3_ROOT_DIR" }) do
    ctx:setenv(name, home)
  end
  if found.root then
    local libraries = os.getenv("LD_LIBRARY_PATH") or ""
    ctx:setenv("LD_LIBRARY_PATH", home .. "/lib" .. (libraries ~= "" and ":" .. libraries or ""))
    ctx:setenv("PKG_CONFIG_PATH", home .. "/lib/pkgconfig")
    core.add_path(home)
  end
  core.add_path(home .. "/bin")
end

return toolchain.action({
  title = "Python",
  key = "python",
  programs = "python python[23] python[23].[0-9] python3.[0-9][0-9] python3.[0-9][0-9]t pypy3",
  cache = "Python PyPy",
  places = '"$HOME"/.pyenv/versions/*/bin "$HOME"/.local/share/uv/python/*/bin /opt/python/*/bin',
  flag = "--version",
  version_in = function(said)
    return said:match("Python (%d[%w.]*)")
  end,
  read_file = read_file,
  default_file = ".python-version",
  range = range,
  moving = {},
  activate = activate,
  unasked = function()
    core.warn("no version of Python is named, so the one on the PATH is used")
  end,
  inputs = "update-environment allow-prereleases freethreaded cache-dependency-path",
  unhonoured = "cache check-latest pip-version pip-install",
  outputs = { "python-version", "python-path", "cache-hit" },
})
