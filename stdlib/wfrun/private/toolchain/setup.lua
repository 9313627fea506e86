-- One use of a setup action: its inputs, the release that it means, and its place.
local core = require("wfrun.private.core")
local release = require("wfrun.private.release")
local shell = require("wfrun.private.toolchain.shell")

---@class wfrun.Setup
---@field tool wfrun.Toolchain
---@field ctx wfrun.Context
---@field given table<string, string> The inputs that are not empty, trimmed and by their names in lower case.
---@field release? wfrun.Version Of the real action; `nil` for the latest.
---@field in_job boolean
---@field tool_cache string
---@field arch string As the tool cache spells it.
---@field is_native boolean That is this machine's.
---@field only_cached? string If set, only this folder of the tool cache counts.
local Setup = {}
Setup.__index = Setup

local ARCHITECTURES = { amd64 = "x64", x86_64 = "x64", aarch64 = "arm64", ia32 = "x86" }

---@param setup wfrun.Setup
---@return wfrun.Version?
local function find_release(setup)
  local pin = core.context("pin") or core.action_pin()
  local known = release.of(pin)
  if known or not setup.in_job or not release.is_commit(pin.ref) then return known end
  known = not core.is_offline() and core.fetch_real_action() and release.of(core.action_pin()) or nil
  if not known then
    core.warn("the release of this commit is not known, so the latest is assumed. Name it in a comment: # v5.5.0")
  end
  return known
end

---The real action does not read an input that came after its release or went before it.
---@param setup wfrun.Setup
local function drop_foreign_inputs(setup)
  for name, releases in pairs(setup.tool.inputs) do
    local first, gone = releases:match("^(%S*)%s*until%s*(%S*)$")
    first = first or releases
    if setup.given[name:lower()] and (first ~= "" and not setup:since(first) or gone and setup:since(gone)) then
      core.warn(("this release of the action has no input '%s'"):format(name))
      setup.given[name:lower()] = nil
    end
  end
end

---@param tool wfrun.Toolchain
---@param ctx wfrun.Context
---@return wfrun.Setup
function Setup.new(tool, ctx)
  local asked, runner = core.context("asked"), assert(core.context("runner"))
  local self = setmetatable({ tool = tool, ctx = ctx, given = {}, in_job = not asked }, Setup)
  for name, text in pairs(asked or core.action()) do
    self.given[name:lower()] = text:match("^%s*(.*%S)")
  end
  self.release = find_release(self)
  drop_foreign_inputs(self)
  local arch = (self.given.architecture or runner.arch):lower()
  self.tool_cache, self.arch = runner.tool_cache, ARCHITECTURES[arch] or arch
  self.is_native = self.arch == runner.arch:lower()
  return self
end

---@param first string A release of the real action, such as "6.3".
---@return boolean
function Setup:since(first)
  return release.is_at_least(self.release, first)
end

---@param name string
---@param default boolean
---@return boolean
function Setup:flag(name, default)
  local text = self.given[name]
  if not text then return default end
  if self.tool.has_strict_flags and text:lower() ~= "true" and text:lower() ~= "false" then
    error(("the input '%s' must be true or false, but is '%s'"):format(name, text), 0)
  end
  return text:lower() == "true"
end

---Reads a file of the workspace, or before the run one of the source.
---@param path string
---@return string?
function Setup:read(path)
  local text
  if self.in_job then
    text = shell.read(path)
  elseif not path:find("^/") and not path:find("..", 1, true) then
    text = core.read_source(path)
  end
  return text and (text:gsub("\r\n", "\n"))
end

---Gives the input KEY-version, or else the text and path of the file that KEY-version-file names.
---@return string? version
---@return string? text
---@return string? path
function Setup:version_or_file()
  local key = self.tool.key .. "-version"
  local version, path = self.given[key], self.given[key .. "-file"]
  if version and path then
    core.warn(("both '%s' and '%s-file' are given, and the file is not read"):format(key, key))
  end
  if version or not path then return version end
  return nil, self:read(path) or error(("the version file %s does not exist"):format(path), 0), path
end

---Names a folder that ends with the job, and has the same path in each run. If it can, this is where the real action
---would have the version; without a mark, it is not kept.
---@param name string
---@param version string
---@param arch? string
---@return string
function Setup:private_folder(name, version, arch)
  local relative = ("/%s/%s/%s"):format(name, version, arch or self.arch)
  local is_free = '[ -w "$1" ] && [ ! -e "$1$2.complete" ] && mkdir -p "$1${2%/*}" 2>/dev/null'
  if shell.ask(is_free, self.tool_cache, relative) then return self.tool_cache .. relative end
  return self.ctx.runner.temp .. "/_toolchains" .. relative
end

---Says whether the job's home is the user's own, whose files outlast the job.
---@return boolean
function Setup.has_users_home()
  return not core.is_isolated() and os.getenv("HOME") == core.user_env("HOME")
end

return Setup
