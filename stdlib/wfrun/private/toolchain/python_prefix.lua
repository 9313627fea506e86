-- Makes an installation of Python that is the job's own: a copy of the program, links to the standard library, and no
-- package but pip. It is not a virtual environment, which `uv pip install --system` would pass over.
local shell = require("wfrun.private.toolchain.shell")

local M = {}

-- Both scripts run on Python 2.7 too. This part finds pip: the wheels that ensurepip would install, or else the files
-- of the installation's own.
local FIND_PIP = [[
import glob, os, sys, sysconfig
stdlib = os.path.dirname(os.__file__)
def matches(folder, *patterns):
    return [path for pattern in patterns for path in sorted(glob.glob(os.path.join(folder, pattern)))]
def find_pip():
    for folder in (os.path.join(stdlib, "ensurepip", "_bundled"), sysconfig.get_config_var("WHEEL_PKG_DIR")):
        if folder and matches(folder, "pip-*.whl"):
            setuptools = matches(folder, "setuptools-*.whl") if sys.version_info < (3, 12) else []
            return matches(folder, "pip-*.whl")[-1:] + setuptools[-1:]
    for folder in (os.path.join(stdlib, "site-packages"), os.path.join(sys.prefix, "lib/python3/dist-packages")):
        if matches(folder, "pip"):
            return matches(folder, "pip", "pip-*-info")
    return []
]]

-- Run by the Python that was found. A Python takes the folder above its program for its prefix if the library is there.
local LINK = [[
import os, shutil, sys, sysconfig
prefix = sys.argv[1]
stdlib = os.path.dirname(os.__file__)
libraries = os.path.dirname(stdlib)
program = os.path.realpath(sys.executable)
def link(source, folder, is_wanted):
    folder = os.path.join(prefix, folder)
    for name in os.listdir(source) if source and os.path.isdir(source) else []:
        if is_wanted(name) and not os.path.lexists(os.path.join(folder, name)):
            if not os.path.isdir(folder):
                os.makedirs(folder)
            os.symlink(os.path.join(source, name), os.path.join(folder, name))
own = ("site-packages", "dist-packages", "sitecustomize.py", "EXTERNALLY-MANAGED")
place = os.path.join(os.path.basename(libraries), os.path.basename(stdlib))
link(stdlib, place, lambda name: name not in own)
if os.path.basename(libraries) == "lib64":
    os.makedirs(os.path.join(prefix, "lib"))
link(libraries, "lib", lambda name: name.startswith(("libpython", "tcl", "tk")))
include = sysconfig.get_path("include")
link(include, os.path.join("include", os.path.basename(include)), lambda name: True)
short = "%d.%d" % sys.version_info[:2]
link(sysconfig.get_config_var("LIBPC"), "lib/pkgconfig", lambda name: name.startswith("python-" + short))
os.makedirs(os.path.join(prefix, "bin"))
name = "python" + short
shutil.copy(program, os.path.join(prefix, "bin", name))
link(os.path.dirname(program), "bin", lambda other: other.startswith("libpypy") or other == name + "-config")
major = str(sys.version_info[0])
aliases = {"python", "python" + major, os.path.basename(program)}
if "PyPy" in sys.version:
    aliases |= {"pypy", "pypy" + major}
for alias in aliases - {name}:
    os.symlink(name, os.path.join(prefix, "bin", alias))
if os.path.exists(os.path.join(prefix, "bin", name + "-config")):
    os.symlink(name + "-config", os.path.join(prefix, "bin", "python" + major + "-config"))
os.symlink("bin/" + name, os.path.join(prefix, "python"))
]]

-- Run by the new Python. Debian's installs under PREFIX/local, so links lead from there to the usual folders.
local ADD_PIP = FIND_PIP
  .. [[
import shutil, zipfile
prefix, sources = sys.argv[1], sys.argv[2:]
if os.path.realpath(sys.prefix) != os.path.realpath(prefix):
    sys.exit(1)
def make(folder):
    if not os.path.isdir(folder):
        os.makedirs(folder)
paths = sysconfig.get_paths()
if os.path.realpath(paths["data"]) != os.path.realpath(prefix):
    usual = {paths["purelib"]: os.path.join(stdlib, "site-packages")}
    for name in ("bin", "etc", "include", "share"):
        usual[os.path.join(paths["data"], name)] = os.path.join(prefix, name)
    for path, target in usual.items():
        make(target)
        make(os.path.dirname(path))
        os.symlink(target, path)
make(paths["purelib"])
make(paths["platlib"])
for source in sources:
    if source.endswith(".whl"):
        zipfile.ZipFile(source).extractall(paths["purelib"])
    elif os.path.isdir(source):
        shutil.copytree(source, os.path.join(paths["purelib"], os.path.basename(source)))
for name in ("pip", "pip%d" % sys.version_info[0], "pip%d.%d" % sys.version_info[:2]) if sources else ():
    with open(os.path.join(prefix, "bin", name), "w") as script:
        script.write('#!/bin/sh\nexec "$(dirname "$(readlink -f "$0")")/python" -c "%s" "$@"\n' % (
            "import runpy, sys; sys.path[:] = filter(None, sys.path); runpy.run_module('pip', run_name='__main__')"))
    os.chmod(script.name, 0o755)
open(os.path.join(prefix, ".ready"), "w").close()
]]

local LIST_PIP = FIND_PIP .. 'print("\\n".join(find_pip()))'

-- A Python that does not find its prefix by its own path gets a virtual environment instead.
local MAKE = [[
python=$1 prefix=$2 link=$3 add_pip=$4; shift 4
[ ! -e "$prefix/.ready" ] || exit 0
cd / && rm -rf "$prefix" || exit
"$python" -E -S -c "$link" "$prefix" >/dev/null && [ -e "$prefix/bin/python" ] &&
  "$prefix/bin/python" -E -s -c "$add_pip" "$prefix" "$@" >/dev/null 2>&1 && exit
rm -rf "$prefix"
"$python" -m venv --without-pip "$prefix" >/dev/null && [ -e "$prefix/bin/python" ] &&
  "$prefix/bin/python" -E -s -c "$add_pip" "$prefix" "$@" >/dev/null
]]

---@param found wfrun.Installed
---@return string[] paths Of the files that give it pip.
function M.pip_sources(found)
  return shell.lines(shell.ask('cd / && "$1" -E -S -c "$2" | grep ^/', found.path, LIST_PIP))
end

---@param found wfrun.Installed
---@param prefix string
---@return boolean made
function M.make(found, prefix)
  return shell.ask(MAKE, found.path, prefix, LINK, ADD_PIP, table.unpack(M.pip_sources(found))) ~= nil
end

return M
