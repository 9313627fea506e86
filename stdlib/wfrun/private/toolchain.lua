-- What the built-in setup actions share: they find the versions that a job can see, and choose among them.
--
-- Before a run, the engine calls an action outside any job, with its inputs as the context `asked`. It then answers
-- true if a version is there, false if only the job can tell, and raises if none is.
local core = require("wfrun.private.core")
local inputs = require("wfrun.private.inputs")
local versions = require("wfrun.private.versions")

local M = {}

---@class wfrun.Installed
---@field path string The program.
---@field real string With its links resolved.
---@field folder string That holds the program.
---@field root? string Its folder in the tool cache.
---@field on_path boolean
---@field said string What it says of its version; outside a job, a cached one is not asked.
---@field text string
---@field version wfrun.Version

---@class wfrun.Toolchain
---@field title string
---@field key string Starts the names of its inputs.
---@field programs string Patterns for the shell, as are the next two.
---@field cache string Its folders in the tool cache.
---@field places string Where else it is installed.
---@field flag string Makes it print its version.
---@field version_in fun(said: string): string?
---@field read_file fun(name: string, text: string): string?
---@field default_file? string
---@field range fun(wanted: string, given: table<string, string>): function? Tells whether an installation fits.
---@field moving table<string, fun(found: wfrun.Installed): boolean> Names such as "latest", and what they may mean.
---@field activate fun(ctx: wfrun.Context, found: wfrun.Installed, given: table<string, string>)
---@field prefers? fun(found: wfrun.Installed, given: table<string, string>): boolean
---@field unasked? fun(ctx: wfrun.Context, given: table<string, string>) For when no version is named.
---@field inputs string The others that it honours, or that make no difference here.
---@field unhonoured string
---@field outputs string[]

-- A version manager's shims choose a version by the current folder, so its installations are taken instead. Jobs can
-- write to the tool cache, so nothing in it runs outside a job.
local SEARCH = [=[
programs=$1 flag=$2 cache=$3 cached=$4 arch=$5 native=$6 in_job=$7 places=$8 seen=
cd / || exit
look() {
  for file in $(cd "$2" 2>/dev/null && echo $programs); do
    file=$2/$file
    [ -f "$file" ] && [ -x "$file" ] || continue
    real=$(readlink -f "$file" 2>/dev/null) || real=$file
    case $seen in *"|$real|"*) continue ;; esac
    seen="$seen|$real|" said=
    case $in_job$real in
      "$cache"/*) ;;
      *) [ -z "$in_job" ] && [ "$1" = cache ] || said=$(GOTOOLCHAIN=local "$file" "$flag" 2>&1) || continue ;;
    esac
    set -f; printf '%s\t%s\t%s\t%s\n' "$1" "$file" "$real" "$(echo $said)"; set +f
  done
}
set -f; set -- $cached; set +f
for name; do
  for mark in "$cache"/$name/*/"$arch".complete "$cache"/$name/*/"$arch"-freethreaded.complete; do
    look cache "${mark%.complete}/bin"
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

local ARCHITECTURES = { amd64 = "x64", x86_64 = "x64", aarch64 = "arm64", ia32 = "x86" }

---@param tool wfrun.Toolchain
---@param given table<string, string>
---@param in_job boolean
---@return wfrun.Installed[]
local function search(tool, given, in_job)
  local runner = assert(core.context("runner"))
  local own = runner.arch:lower()
  local arch = (given.architecture or own):lower()
  arch = ARCHITECTURES[arch] or arch
  local listing = core.ask({
    "/bin/sh",
    "-c",
    SEARCH,
    "sh",
    tool.programs,
    tool.flag,
    runner.tool_cache,
    tool.cache,
    arch,
    arch == own and "yes" or "",
    in_job and "yes" or "",
    tool.places,
  })
  local all = {}
  for kind, path, real, said in (listing or ""):gmatch("(%a+)\t([^\t]*)\t([^\t]*)\t([^\n]*)") do
    local root = kind == "cache" and path:match("(.*)/bin/") or nil
    local text = said == "" and root and root:match("([^/]*)/[^/]*$"):gsub("%-%d+$", "") or tool.version_in(said)
    local version = text and versions.parse(text)
    all[#all + 1] = version
      and {
        path = path,
        real = real,
        folder = path:match("(.*)/"),
        root = root,
        on_path = kind == "path",
        said = said,
        text = text,
        version = version,
      }
  end
  return all
end

---The newest that fits; of equal ones, the first.
---@param all wfrun.Installed[]
---@param fits fun(found: wfrun.Installed): boolean
---@return wfrun.Installed?
local function newest(all, fits)
  local best
  for _, found in ipairs(all) do
    if fits(found) and (not best or versions.is_newer(found.version, best.version)) then best = found end
  end
  return best
end

---Only a server knows what "latest" is now. Offline, it is the newest that the real action has left in the tool cache.
---@param tool wfrun.Toolchain
---@param all wfrun.Installed[]
---@param wanted string
---@param given table<string, string>
---@return wfrun.Installed?
local function choose(tool, all, wanted, given)
  local moving = tool.moving[wanted:lower()]
  if moving then
    return core.is_offline()
        and newest(all, function(found)
          return found.root ~= nil and not found.version.pre and moving(found)
        end)
      or nil
  end
  local fits = tool.range(wanted, given)
  return fits
    and (
      tool.prefers
        and newest(all, function(found)
          return fits(found) and tool.prefers(found, given)
        end)
      or newest(all, fits)
    )
end

---@param path string
---@param in_job boolean
---@return string?
local function read(path, in_job)
  if not in_job then return not (path:find("^/") or path:find("..", 1, true)) and core.read_source(path) or nil end
  local file = io.open(path)
  local text = file and file:read("a")
  if file then file:close() end
  return text
end

---@param tool wfrun.Toolchain
---@param given table<string, string>
---@param in_job boolean
---@return string[]? wanted `nil` if the file that would say cannot be read.
local function wanted_versions(tool, given, in_job)
  ---@type string?, string?
  local text, named = given[tool.key .. "-version"], given[tool.key .. "-version-file"]
  local path = named or tool.default_file
  if not text and path then
    local content = read(path, in_job)
    if not content and named then return nil end
    text = content and tool.read_file(path:match("[^/]*$"), (content:gsub("\r", "")))
    if not text and named and in_job then error(("%s names no version of %s"):format(path, tool.title), 0) end
  end
  local wanted = {}
  for line in (text or ""):gmatch("[^\n]+") do
    wanted[#wanted + 1] = line:match("^%s*([^#]*[^#%s])")
  end
  return wanted
end

---@param all wfrun.Installed[]
---@return string
local function describe(all)
  local sorted, names = { table.unpack(all) }, {}
  table.sort(sorted, function(a, b)
    return versions.is_newer(b.version, a.version)
  end)
  for _, found in ipairs(sorted) do
    if names[#names] ~= found.text then names[#names + 1] = found.text end
  end
  return #names > 0 and "installed: " .. table.concat(names, ", ") or "none is installed"
end

---@param tool wfrun.Toolchain
---@param ctx wfrun.Context
---@return boolean?
local function set_up(tool, ctx)
  local asked, given = core.context("asked"), {}
  for name, text in pairs(asked or core.action()) do
    given[name:lower()] = text:match("^%s*(.*%S)")
  end
  local wanted = wanted_versions(tool, given, not asked)
  if not wanted then
    if asked then return false end
    error(("the version file %s does not exist"):format(given[tool.key .. "-version-file"]), 0)
  end
  local all, chosen = wanted[1] and search(tool, given, not asked) or {}, {}
  for i, version in ipairs(wanted) do
    chosen[i] = choose(tool, all, version, given)
    local lack = not chosen[i] and ("no %s matches '%s'; %s"):format(tool.title, version, describe(all))
    if lack and (asked or core.is_offline()) then
      error(lack .. (asked and "" or ". With a network, `wfrun fetch` or a run gets it"), 0)
    elseif lack then
      print(lack .. ". The real action runs instead")
      return core.use_real_action()
    end
  end
  if asked then return true end
  for name in tool.unhonoured:gmatch("%S+") do
    if given[name] and given[name] ~= "false" then
      core.warn(("'%s' is not honoured by the built-in action"):format(name))
    end
  end
  for i, found in ipairs(chosen) do
    if tool.moving[wanted[i]:lower()] then
      core.warn(("offline, '%s' is taken to be %s"):format(wanted[i], found.text))
    end
    print(("using %s %s at %s"):format(tool.title, found.text, found.path))
    tool.activate(ctx, found, given)
  end
  if not chosen[1] and tool.unasked then tool.unasked(ctx, given) end
  ctx:output("cache-hit", "false")
  return true
end

---A new folder in the job's temporary one.
---@param ctx wfrun.Context
---@param name string
---@return string
function M.new_folder(ctx, name)
  return (
    ctx
      :sh({ "mktemp", "-d", ("%s/%s-XXXXXX"):format(ctx.runner.temp, name) }, { capture = true }).stdout
      :gsub("\n$", "")
  )
end

---Puts these programs of an installation first on the PATH. A folder that is on it already, such as /usr/bin, would
---hide other toolchains if it moved up, so links stand in for it.
---@param ctx wfrun.Context
---@param found wfrun.Installed
---@param names string[]
function M.expose(ctx, found, names)
  local folder = found.on_path and M.new_folder(ctx, names[1]) or found.folder
  if found.on_path then
    local script = 'from=$1 to=$2; shift 2; for name; do [ ! -x "$from/$name" ] || ln -s "$from/$name" "$to/"; done'
    ctx:sh({ "/bin/sh", "-ec", script, "sh", found.folder, folder, table.unpack(names) })
  end
  core.add_path(folder)
end

---The version of one tool in the text of asdf's .tool-versions.
---@param text string
---@param name string A pattern.
---@return string?
function M.tool_versions(text, name)
  return ("\n" .. text):match("\n" .. name .. "[ \t]+(%S+)")
end

---@param tool wfrun.Toolchain
---@return table action
function M.action(tool)
  local definitions = {}
  local common = (" %s-version %s-version-file architecture token "):format(tool.key, tool.key)
  for name in (tool.inputs .. common .. tool.unhonoured):gmatch("%S+") do
    definitions[name] = {}
  end
  return inputs.action(definitions, tool.outputs, {
    main = function(ctx)
      return set_up(tool, ctx)
    end,
  })
end

return M
