-- Sends the compilers of a job's later steps through ccache.
local recipe = require("wfrun.recipe")

local M = {}

---What `ccache.step` takes.
---@class wfrun.CcacheSpec: wfrun.RecipeKeys
---@field dir? string By default in `RUNNER_TOOL_CACHE`.
---@field max_size? string `5G` by default.
---@field remote? string ccache's `remote_storage`, which needs 4.7.
---@field compilers? wfrun.Lines The names to stand in for on `PATH`.

local LINK = [[
ccache=$(command -v ccache) || { echo "ccache is not on the PATH" >&2; exit 1; }
mkdir -p "$LINKS"
while read -r name; do
  if command -v -- "$name" > /dev/null; then ln -sf "$ccache" "$LINKS/$name"; fi
done]]

---The cache's own counters are shared with other jobs, so this job's come from its log.
---@param log string
---@return string
local function hit_rate(log)
  local counts = {}
  for line in log:gmatch("[^\n]+") do
    counts[line] = (counts[line] or 0) + 1
  end
  local hits = (counts.direct_cache_hit or 0) + (counts.preprocessed_cache_hit or 0)
  local total = hits + (counts.cache_miss or 0)
  if total == 0 then return "ccache: nothing went through the cache" end
  local remote = counts.remote_storage_hit or counts.secondary_storage_hit
  return ("ccache: %d of %d hits (%.0f%%)%s"):format(
    hits,
    total,
    100 * hits / total,
    remote and ", with the remote tier" or ""
  )
end

---Offline, only the folders among ccache's remote stores are left.
---@param remote string?
---@return string?
local function reachable(remote)
  if not remote or not recipe.is_offline() then return remote end
  local folders = {}
  for store in remote:gmatch("%S+") do
    folders[#folders + 1] = store:match("^file:.*")
  end
  return table.concat(folders, " ")
end

---@param ctx wfrun.Context
---@param options table<string, any>
local function run(ctx, options)
  local links, log = ctx.runner.temp .. "/ccache-bin", ctx.runner.temp .. "/ccache-stats"
  local compilers = options.compilers or { "cc", "c++", "gcc", "g++", "clang", "clang++" }
  ctx:sh(LINK, { env = { LINKS = links }, stdin = table.concat(compilers, "\n") .. "\n" })
  -- Each job has another workspace, which must not count as a difference.
  for name, value in pairs({
    PATH = links .. ":" .. os.getenv("PATH"),
    CCACHE_DIR = options.dir or ctx.runner.tool_cache .. "/ccache",
    CCACHE_MAXSIZE = options.max_size or "5G",
    CCACHE_REMOTE_STORAGE = reachable(options.remote),
    CCACHE_BASEDIR = ctx.github.workspace,
    CCACHE_NOHASHDIR = "true",
    CCACHE_STATSLOG = log,
  }) do
    ctx:setenv(name, value)
  end
  ctx:defer(function()
    print("::notice::" .. hit_rate(recipe.read_file(log) or ""):gsub("%%", "%%25"))
  end)
end

---Has the job's later steps compile through ccache. The summary gives the hit rate.
---@type fun(spec?: wfrun.CcacheSpec): wfrun.Step
M.step = recipe.define({
  name = "ccache.step",
  step_name = "Set up ccache",
  options = { dir = "string", max_size = "string", remote = "string", compilers = "list" },
  run = run,
})

return M
