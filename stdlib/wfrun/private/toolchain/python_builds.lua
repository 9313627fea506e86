-- Downloads CPython into the tool cache from python-build-standalone, whose builds run wherever there is glibc.
local core = require("wfrun.private.core")
local shell = require("wfrun.private.toolchain.shell")
local versions = require("wfrun.private.versions")

local M = {}

-- A line of JSON for each release: its `version`, such as 3.13.1+20250115, and `artifacts` with `url` and `sha256`.
local INDEX = "https://raw.githubusercontent.com/astral-sh/versions/main/v1/python-build-standalone.ndjson"
local RELEASES = "https://github.com/astral-sh/python-build-standalone/releases/download"
local PROCESSORS = { x64 = "x86_64", arm64 = "aarch64" }

---@class wfrun.PythonBuild
---@field text string
---@field version wfrun.Version
---@field date integer
---@field url string
---@field sha256 string

-- The builds were made with clang for the prefix /install. This goes at the end of their record of that.
local RELOCATE = [[

import os as _os, re as _re
_prefix = _os.path.dirname(_os.path.dirname(_os.path.dirname(_os.path.abspath(__file__))))
for _key, _value in list(build_time_vars.items()):
    if isinstance(_value, str):
        _value = _re.sub(r"(?<![^\s=])(-[IL])?/install(?![^\s/])", lambda at: (at.group(1) or "") + _prefix, _value)
        if _key in ("CC", "CXX", "AR", "LDSHARED", "BLDSHARED", "LDCXXSHARED", "LINKCC"):
            _value = _re.sub(r"^\S*clang\+\+", "c++", _value)
            _value = _re.sub(r"^\S*llvm-ar", "ar", _re.sub(r"^\S*clang", "cc", _value))
        build_time_vars[_key] = _value
]]

local UNPACK = [[
archive=$1 home=$2 relocate=$3
rm -rf "$home" "$home.complete"; mkdir -p "$home"
tar -xzf "$archive" -C "$home" --strip-components 1 --no-same-owner
rm "$archive"
cd "$home"
[ -e bin/python ] || ln -s python3 bin/python
ln -s bin/python python
for file in lib/python3*/_sysconfigdata_*.py; do [ ! -f "$file" ] || printf %s "$relocate" >>"$file"; done
for file in lib/pkgconfig/*.pc; do
  [ -L "$file" ] || [ ! -f "$file" ] || sed -i 's|^prefix=/install$|prefix=${pcfiledir}/../..|' "$file"
done
bin/python --version >/dev/null
: >"$home.complete"
]]

---@param setup wfrun.Setup
---@return boolean
function M.run_here(setup)
  local has_glibc = "getconf GNU_LIBC_VERSION 2>/dev/null || ldd --version 2>&1 | grep -Ei 'glibc|gnu libc'"
  return setup.is_native and PROCESSORS[setup.arch] ~= nil and shell.ask(has_glibc) ~= nil
end

---@param line string
---@param platform string
---@return { url: string, sha256: string }?
local function artifact_in(line, platform)
  local release = core.from_json(line)
  local artifacts = type(release) == "table" and type(release.artifacts) == "table" and release.artifacts or {}
  for _, flavour in ipairs({ "install_only_stripped", "install_only" }) do
    local ending = ("-%s-%s.tar.gz"):format(platform, flavour)
    for _, artifact in ipairs(artifacts) do
      if tostring(artifact.url):sub(-#ending) == ending and type(artifact.sha256) == "string" then return artifact end
    end
  end
  return nil
end

---@param a { version: wfrun.Version, date: integer }
---@param b { version: wfrun.Version, date: integer }
---@return boolean
local function is_later(a, b)
  return versions.is_newer(a.version, b.version) or not versions.is_newer(b.version, a.version) and a.date > b.date
end

---Raises if the index is not to be had.
---@param setup wfrun.Setup
---@param holds fun(version: wfrun.Version): boolean
---@param is_freethreaded boolean
---@return wfrun.PythonBuild? newest
function M.find(setup, holds, is_freethreaded)
  local ctx, best = setup.ctx, nil
  local platform = PROCESSORS[setup.arch] .. "-unknown-linux-gnu" .. (is_freethreaded and "-freethreaded" or "")
  local index =
    core.fetch_as_user({ url = core.user_env("WFRUN_PYTHON_INDEX") or INDEX, path = ctx.runner.temp .. "/" }).path
  for line in io.lines(index) do
    local text, date = line:match('"version"%s*:%s*"(%d+%.%d+%.%d+%w*)%+(%d+)"')
    local build = text and { text = text, version = versions.parse(text), date = tonumber(date) }
    if build and build.version and holds(build.version) and (not best or is_later(build, best)) then
      local artifact = artifact_in(line, platform)
      if artifact then
        build.url, build.sha256, best = artifact.url, artifact.sha256, build
      end
    end
  end
  os.remove(index)
  return best
end

---@param url string
---@return string
local function mirrored(url)
  local mirror = core.user_env("UV_PYTHON_INSTALL_MIRROR")
  if not mirror or url:sub(1, #RELEASES) ~= RELEASES then return url end
  return mirror:gsub("/+$", "") .. url:sub(#RELEASES + 1)
end

---@param setup wfrun.Setup
---@param build wfrun.PythonBuild
---@param arch string The folder's name, such as x64-freethreaded.
---@return wfrun.Installed
function M.install(setup, build, arch)
  local ctx = setup.ctx
  local cached_as = build.text:gsub("%a+", { a = "-alpha.", b = "-beta.", rc = "-rc." })
  local root = ("%s/Python/%s/%s"):format(setup.tool_cache, cached_as, arch)
  local archive =
    core.fetch_as_user({ url = mirrored(build.url), sha256 = build.sha256, path = ctx.runner.temp .. "/" }).path
  if ctx:sh({ "/bin/sh", "-ec", UNPACK, "sh", archive, root, RELOCATE }, { check = false }).code ~= 0 then
    error(("Python %s could not be unpacked and started in %s. That needs tar and gzip"):format(build.text, root), 0)
  end
  local path = root .. "/bin/python"
  return {
    path = path,
    real = path,
    folder = root .. "/bin",
    root = root,
    cached_as = cached_as,
    on_path = false,
    said = "",
    text = build.text,
    version = build.version,
  }
end

return M
