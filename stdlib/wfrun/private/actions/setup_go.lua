-- actions/setup-go.
local core = require("wfrun.private.core")
local dependency_cache = require("wfrun.private.toolchain.dependency_cache")
local shell = require("wfrun.private.toolchain.shell")
local toolchain = require("wfrun.private.toolchain")
local versions = require("wfrun.private.versions")

local ALIAS_SKIPS = { stable = 0, oldstable = 1 }

---@param setup wfrun.Setup
---@param text string
---@param path string
---@return string?
local function read_file(setup, text, path)
  local name, lines = path:match("[^/]*$"), "\n" .. text
  if name == ".tool-versions" and setup:since("6.1") then return lines:match("\ngolang%s+([^\n#]*[^%s#])") end
  if name ~= "go.mod" and name ~= "go.work" then return text:match("^%s*(.*%S)") end
  local obeys_toolchain = setup:since("6") and os.getenv("GOTOOLCHAIN") ~= "local"
  return obeys_toolchain and lines:match("\ntoolchain go(1%.%d[%drc.]*)") or lines:match("\ngo (%d[%d.]*)")
end

---Builds from another server may differ from Go's own, so the real action keeps them in a folder named after it.
---@param setup wfrun.Setup
---@return string?
local function custom_folder(setup)
  local url = setup.given["go-download-base-url"] or setup:since("6.4") and os.getenv("GO_DOWNLOAD_BASE_URL")
  if not url or url == "" then return nil end
  return "go-" .. (shell.ask('printf %s "$1" | sha256sum', (url:gsub("/+$", ""))) or ""):sub(1, 8)
end

---@param setup wfrun.Setup
---@return wfrun.Wanted[]
local function wanted(setup)
  local version, text, path = setup:version_or_file()
  if text then version = read_file(setup, text, assert(path)) end
  if not version then return {} end
  setup.only_cached = custom_folder(setup)
  local skips = ALIAS_SKIPS[version]
  local holds = versions.range(skips and "x" or version)
  local request = {
    text = version,
    moves = skips ~= nil,
    skips = skips,
    fits = function(found)
      return holds and holds(found.version)
    end,
  }
  return { request }
end

---A folder that is on the PATH already, such as /usr/bin, would hide other toolchains if it moved up, so links stand in
---for it.
---@param setup wfrun.Setup
---@param found wfrun.Installed
local function activate(setup, found)
  local folder = found.folder
  if found.on_path then
    folder = setup:private_folder("go", found.text) .. "/bin"
    local script = 'mkdir -p "$2"; ln -sf "$1" "$2/go"; [ ! -x "${1%/*}/gofmt" ] || ln -sf "${1%/*}/gofmt" "$2/"'
    setup.ctx:sh({ "/bin/sh", "-ec", script, "sh", found.real, folder })
  end
  core.add_path(folder)
  if os.getenv("GOROOT") or versions.is_newer({ 1, 9 }, found.version) then
    setup.ctx:setenv("GOROOT", found.real:match("(.*)/[^/]*/"))
  end
end

---@param setup wfrun.Setup
---@param version string
local function restore_cache(setup, version)
  local ctx, paths = setup.ctx, {}
  for _, name in ipairs({ "GOMODCACHE", "GOCACHE" }) do
    paths[#paths + 1] = (shell.ask('go env "$1"', name) or ""):match("^/.*")
  end
  if not paths[1] then error("`go env` names no folder to cache", 0) end
  local patterns = setup.given["cache-dependency-path"] or setup:since("6.3") and "go.mod" or "go.sum"
  local digest = dependency_cache.hash(ctx, patterns) or error(dependency_cache.no_match(patterns), 0)
  local system = ("%s-%s"):format(ctx.runner.arch:lower(), os.getenv("ImageOS") or "undefined")
  local cache = { paths = paths, key = ("setup-go-Linux-%s-go-%s-%s"):format(system, version, digest) }
  local is_skipped = not setup.given.cache and dependency_cache.are_the_users(setup, paths)
  ctx:output("cache-hit", not is_skipped and dependency_cache.restore(ctx, cache) ~= nil)
end

---@param setup wfrun.Setup
---@param last wfrun.Installed?
local function finish(setup, last)
  local ctx = setup.ctx
  if setup:since("6") then ctx:setenv("GOTOOLCHAIN", "local") end
  local version = (shell.ask("go version 2>/dev/null") or ""):match("^go version go(%S+)") or last and last.text
  if not version then error("no version of Go is named, and none is on the PATH. Set 'go-version'", 0) end
  ctx:output("go-version", version)
  local workspace = (last or setup:since("4")) and (shell.ask("go env GOPATH") or ""):match("^/[^:]*")
  if workspace then
    shell.ask('mkdir -p "$1/bin"', workspace)
    core.add_path(workspace .. "/bin")
  end
  if not setup:flag("cache", setup:since("4")) then return end
  if not setup:since("4") then return restore_cache(setup, version) end
  local is_restored, problem = pcall(restore_cache, setup, version)
  if not is_restored then core.warn(tostring(problem)) end
end

return toolchain.action({
  title = "Go",
  key = "go",
  programs = "go",
  cache = "go",
  places = '/usr/local/go/bin /usr/lib/go-*/bin "$HOME"/sdk/go*/bin "$mise"/go/*/bin "$asdf"/golang/*/go/bin',
  flag = "version",
  version_in = function(said)
    return said:match("go(%d[%w.]*)")
  end,
  line_places = 2,
  latest_major = 7,
  has_strict_flags = true,
  inputs = {
    ["go-version"] = "",
    ["go-version-file"] = "3.1",
    architecture = "3.3",
    token = "",
    ["check-latest"] = "",
    cache = "3.2",
    ["cache-dependency-path"] = "3.2",
    ["go-download-base-url"] = "6.4",
  },
  real_inputs = "stable",
  outputs = { "go-version", "cache-hit" },
  wanted = wanted,
  activate = activate,
  finish = finish,
  post = dependency_cache.save,
  post_if = "success()",
})
