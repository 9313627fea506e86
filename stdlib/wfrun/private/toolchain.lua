-- What the built-in setup actions share: they choose among the versions that a job can see, or hand over to the real
-- action. In toolchain/:
--
--   setup.lua             one use of an action: its inputs and its place
--   release.lua           which release of the real action a step means
--   search.lua            the versions that are installed
--   shell.lua, toml.lua   files as the job sees them, and reading TOML
--   dependency_cache.lua  the input `cache`; python_cache.lua, node_cache.lua and java_cache.lua say what is cached
--   python_prefix.lua     a Python of the job's own, and node_prefix.lua a Node.js
--   python_builds.lua     downloads a missing Python
--   maven.lua             settings.xml and toolchains.xml
--
-- Before a run, the engine calls an action outside any job, with the contexts `asked` (its inputs) and `pin`. It then
-- answers true if a version is there, false if only the job can tell, and raises if none is.
local Setup = require("wfrun.private.toolchain.setup")
local core = require("wfrun.private.core")
local inputs = require("wfrun.private.inputs")
local matchers = require("wfrun.private.toolchain.matchers")
local search = require("wfrun.private.toolchain.search")

local M = {}

---@class wfrun.Wanted
---@field text string
---@field fits fun(found: wfrun.Installed): boolean?
---@field prefers? fun(found: wfrun.Installed): boolean If none that fits is preferred, the newest stands in.
---@field moves? boolean Only a server knows what it means today, as with "latest".
---@field skips? integer How many of the newest release lines it passes over.

---@class wfrun.Toolchain
---@field title string
---@field key string Starts the names of its inputs.
---@field programs string Patterns for the shell, as are the next two.
---@field cache string Its folders in the tool cache.
---@field places string Where else it is installed; $data, $mise and $asdf are set.
---@field flag string Makes it print its version.
---@field version_in fun(said: string): string?
---@field line_places integer How many of a version's numbers name its release line.
---@field latest_major integer Of the releases of the real action that this one follows.
---@field inputs table<string, string> Each with the releases that have it: "", "FIRST" or "FIRST until GONE".
---@field real_inputs? string Those that only the real action obeys.
---@field has_strict_flags? boolean A flag must be true or false.
---@field outputs string[]
---@field wanted fun(setup: wfrun.Setup): wfrun.Wanted[]
---@field obtain? fun(setup: wfrun.Setup, wanted: wfrun.Wanted, best: wfrun.Installed?): wfrun.Installed?
---@field activate fun(setup: wfrun.Setup, found: wfrun.Installed, wanted: wfrun.Wanted)
---@field finish fun(setup: wfrun.Setup, last: wfrun.Installed?) Does what follows the choice of versions.
---@field real_overrides? fun(setup: wfrun.Setup): table<string, string>? Inputs that the real action gets instead.
---@field post fun(ctx: wfrun.Context)
---@field post_if string

---@param ranked wfrun.Installed[]
---@param skips integer
---@param places integer
---@return wfrun.Installed?
local function after_lines(ranked, skips, places)
  local previous
  for _, found in ipairs(ranked) do
    local line = table.concat(found.version, ".", 1, math.min(places, #found.version))
    if previous and line ~= previous then skips = skips - 1 end
    if skips == 0 then return found end
    previous = line
  end
  return nil
end

---@param setup wfrun.Setup
---@param all wfrun.Installed[]
---@param wanted wfrun.Wanted
---@return wfrun.Installed?
local function choose(setup, all, wanted)
  local ranked = search.ranked(all, wanted.fits)
  if wanted.skips then return after_lines(ranked, wanted.skips, setup.tool.line_places) end
  for _, found in ipairs(ranked) do
    if not wanted.prefers or wanted.prefers(found) then return found end
  end
  return ranked[1]
end

---@param setup wfrun.Setup
---@param wanted wfrun.Wanted
---@return boolean
local function needs_server(setup, wanted)
  return wanted.moves or setup:flag("check-latest", false)
end

---@param setup wfrun.Setup
---@param all wfrun.Installed[]
---@param wanted wfrun.Wanted
---@return string
local function describe_lack(setup, all, wanted)
  return ("no %s matches '%s'; %s"):format(setup.tool.title, wanted.text, search.describe(all))
end

---@param setup wfrun.Setup
---@return boolean
local function answer_before_run(setup)
  local is_known, list = pcall(setup.tool.wanted, setup)
  if not is_known then return false end
  local all = list[1] and search.all(setup) or {}
  for _, wanted in ipairs(list) do
    if not choose(setup, all, wanted) then error(describe_lack(setup, all, wanted), 0) end
    if not core.is_offline() and needs_server(setup, wanted) then
      error(("only a server knows the latest '%s'"):format(wanted.text), 0)
    end
  end
  return true
end

---@param setup wfrun.Setup
---@param reason string
local function hand_over(setup, reason)
  local tool = setup.tool
  print(reason .. ". The real action runs instead")
  core.use_real_action(tool.real_overrides and tool.real_overrides(setup))
end

---@return boolean
local function has_real_action()
  return not core.is_offline() and core.fetch_real_action()
end

---@param setup wfrun.Setup
---@return string? reason Why only the real action does all that the step asks.
local function beyond_builtin(setup)
  local major = setup.release and setup.release[1]
  if major and (major < 2 or major > setup.tool.latest_major) then
    return ("the built-in action follows v2 to v%d, not v%d"):format(setup.tool.latest_major, major)
  end
  for name in (setup.tool.real_inputs or ""):gmatch("%S+") do
    if setup.given[name] then return ("the built-in action does not obey '%s'"):format(name) end
  end
  return nil
end

---@param setup wfrun.Setup
---@param all wfrun.Installed[]
---@param wanted wfrun.Wanted
---@return wfrun.Installed? found
---@return string? reason Why the real action must run, if none is found.
local function resolve(setup, all, wanted)
  local found = choose(setup, all, wanted)
  local obtained = setup.tool.obtain and setup.tool.obtain(setup, wanted, found)
  if obtained then return obtained end
  if not found and core.is_offline() then
    error(describe_lack(setup, all, wanted) .. ". With a network, `wfrun fetch` or a run gets it", 0)
  end
  if not found then return nil, describe_lack(setup, all, wanted) end
  if needs_server(setup, wanted) then
    if has_real_action() then return nil, ("only a server knows the latest '%s'"):format(wanted.text) end
    core.warn(("without a server to ask, '%s' is taken to be %s"):format(wanted.text, found.text))
  end
  return found
end

---@param setup wfrun.Setup
local function add_matchers(setup)
  local list = {}
  for _, matcher in ipairs(matchers[setup.tool.key]) do
    if not matcher.since or setup:since(matcher.since) then list[#list + 1] = matcher end
  end
  core.add_matchers(list)
end

---@param setup wfrun.Setup
local function set_up(setup)
  local tool, beyond = setup.tool, beyond_builtin(setup)
  if beyond and has_real_action() then return hand_over(setup, beyond) end
  if beyond then core.warn(beyond .. ", and the real one is not to be had") end
  local list, chosen = tool.wanted(setup), {}
  local all = list[1] and search.all(setup) or {}
  for i, wanted in ipairs(list) do
    local found, reason = resolve(setup, all, wanted)
    if reason then return hand_over(setup, reason) end
    chosen[i] = found
  end
  for i, found in ipairs(chosen) do
    print(("using %s %s at %s"):format(tool.title, found.text, found.path))
    tool.activate(setup, found, list[i])
  end
  tool.finish(setup, chosen[#chosen])
  add_matchers(setup)
end

---@param tool wfrun.Toolchain
---@return table action
function M.action(tool)
  local definitions = {}
  for name in pairs(tool.inputs) do
    definitions[name] = {}
  end
  for name in (tool.real_inputs or ""):gmatch("%S+") do
    definitions[name] = {}
  end
  return inputs.action(definitions, tool.outputs, {
    main = function(ctx)
      local setup = Setup.new(tool, ctx)
      if not setup.in_job then return answer_before_run(setup) end
      set_up(setup)
    end,
    post = tool.post,
    post_if = tool.post_if,
  })
end

return M
