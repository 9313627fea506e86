-- Finds the versions of a tool that a job can see.
local core = require("wfrun.private.core")
local versions = require("wfrun.private.versions")

local M = {}

---@class wfrun.Installed
---@field path string The program.
---@field real string With its links resolved.
---@field folder string That holds the program.
---@field root? string Its folder in the tool cache.
---@field cached_as? string The version that names that folder.
---@field on_path boolean
---@field said string What it says of its version; outside a job, a cached one is not asked.
---@field text string
---@field version wfrun.Version

-- A version manager's shims choose a version by the current folder, so its installations are taken instead. Jobs can
-- write to the tool cache, so nothing in it runs outside a job.
local SEARCH = [=[
programs=$1 flag=$2 cache=$3 cached=$4 arch=$5 native=$6 in_job=$7 places=$8 seen=
data=${XDG_DATA_HOME:-$HOME/.local/share}
mise=${MISE_DATA_DIR:-$data/mise}/installs asdf=${ASDF_DATA_DIR:-$HOME/.asdf}/installs
cd / || exit
look() {
  [ -d "$2" ] || return 0
  for file in $(cd "$2" 2>/dev/null && echo $programs); do
    file=$2/$file
    [ -f "$file" ] && [ -x "$file" ] || continue
    real=$(readlink -f "$file" 2>/dev/null) || real=$file
    case $seen in *"|$real|"*) continue ;; esac
    seen="$seen|$real|" said=
    case $in_job$real in
      "$cache"/*) ;;
      *) [ -z "$in_job" ] && [ "$1" = cache ] || said=$(ask "$1" "$file") || continue ;;
    esac
    set -f; printf '%s\t%s\t%s\t%s\n' "$1" "$file" "$real" "$(echo $said)"; set +f
  done
}
ask() {
  [ "$1" != cache ] || export LD_LIBRARY_PATH="${2%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  GOTOOLCHAIN=local "$2" "$flag" 2>&1
}
set -f; set -- $cached; set +f
for name; do
  for mark in "$cache"/$name/*/"$arch".complete "$cache"/$name/*/"$arch"-freethreaded.complete; do
    [ ! -e "$mark" ] || look cache "${mark%.complete}/bin"
  done
done
[ -n "$native" ] || exit 0
rest=$PATH:
while [ -n "$rest" ]; do
  folder=${rest%%:*} rest=${rest#*:}
  case $folder in
    */shims) for bin in "${folder%/*}"/versions/*/bin "${folder%/*}"/installs/*/*/bin; do look other "$bin"; done ;;
    /*) look path "$folder" ;;
  esac
done
eval "set -- $places"
for folder; do look other "$folder"; done
]=]

---@param setup wfrun.Setup
---@return wfrun.Installed[]
function M.all(setup)
  local tool = setup.tool
  local listing = core.ask({
    "/bin/sh",
    "-c",
    SEARCH,
    "sh",
    tool.programs,
    tool.flag,
    setup.tool_cache,
    setup.only_cached or tool.cache,
    setup.arch,
    setup.is_native and not setup.only_cached and "yes" or "",
    setup.in_job and "yes" or "",
    tool.places,
  })
  local all = {}
  for kind, path, real, said in (listing or ""):gmatch("(%a+)\t([^\t]*)\t([^\t]*)\t([^\n]*)") do
    local root = kind == "cache" and path:match("(.*)/bin/") or nil
    local cached_as = root and root:match("([^/]*)/[^/]*$")
    local text = tool.version_in(said) or cached_as and cached_as:gsub("%-[%d.]+$", "")
    local version = text and versions.parse(text)
    all[#all + 1] = version
      and {
        path = path,
        real = real,
        folder = path:match("(.*)/"),
        root = root,
        cached_as = cached_as,
        on_path = kind == "path",
        said = said,
        text = text,
        version = version,
      }
  end
  return all
end

---Those that fit, newest first; equal ones stay in their order.
---@param all wfrun.Installed[]
---@param fits fun(found: wfrun.Installed): boolean?
---@return wfrun.Installed[]
function M.ranked(all, fits)
  local ranked = {}
  for _, found in ipairs(all) do
    if fits(found) then
      local place = #ranked + 1
      while place > 1 and versions.is_newer(found.version, ranked[place - 1].version) do
        place = place - 1
      end
      table.insert(ranked, place, found)
    end
  end
  return ranked
end

---@param all wfrun.Installed[]
---@return string
function M.describe(all)
  local names = {}
  for _, found in
    ipairs(M.ranked(all, function()
      return true
    end))
  do
    if names[1] ~= found.text then table.insert(names, 1, found.text) end
  end
  return #names > 0 and "installed: " .. table.concat(names, ", ") or "none is installed"
end

return M
