-- Runs this shard's part of a pytest suite.
local core = require("wfrun.private.core")
local recipe = require("wfrun.private.recipe")

local M = {}

---@class wfrun.PytestSpec: wfrun.RecipeKeys
---@field files? wfrun.Lines
---@field command? wfrun.Lines
---@field args? wfrun.Lines
---@field markers? string
---@field workers? integer|string
---@field devices? string
---@field multi_device? string
---@field serial? boolean|string
---@field maxfail? integer|string

local NO_TESTS = 5

---xdist starts a crashed worker again from its specification, so the new one has the same device.
---@param parts table<string, string>[]
---@return string[]
local function worker_for_each(parts)
  local words = { "--dist", "load" }
  for _, env in ipairs(parts) do
    local spec = "popen"
    for name, value in pairs(env) do
      if (value .. "/"):find("//", 1, true) then
        error(("xdist cannot pass %s=%s to a worker"):format(name, value), 0)
      end
      spec = ("%s//env:%s=%s"):format(spec, name, value)
    end
    words = recipe.words(words, { "--tx", spec })
  end
  return words
end

---The runs of pytest, each as its own arguments and its markers.
---@param options table<string, any>
---@param lease table?
---@return { words: any[], markers: string? }[]
local function passes_for(options, lease)
  local function narrowed(markers)
    return options.markers and ("(%s) and (%s)"):format(options.markers, markers) or markers
  end
  if options.serial or not (lease or options.workers) then return { { words = {}, markers = options.markers } } end
  if not lease then return { { words = { "-n", options.workers }, markers = options.markers } } end
  local spread =
    worker_for_each(table.move(lease.parts, 1, math.min(options.workers or #lease.parts, #lease.parts), 1, {}))
  if not options.multi_device then return { { words = spread, markers = options.markers } } end
  return {
    { words = spread, markers = narrowed(("not (%s)"):format(options.multi_device)) },
    { words = {}, markers = narrowed(options.multi_device) },
  }
end

---Returns pytest's first status that is a failure.
---@param ctx wfrun.Context
---@param options table<string, any>
---@param command any[]
---@param lease table?
---@return integer?
local function run_passes(ctx, options, command, lease)
  local failure
  for number, pass in ipairs(passes_for(options, lease)) do
    local report = ("%s.%d.xml"):format(options.report, number)
    local words = recipe.words(command, pass.words, pass.markers and { "-m", pass.markers }, { "--junitxml", report })
    local code = ctx:sh(words, { env = lease and lease.env, check = false }).code
    if code == NO_TESTS then
      os.remove(report) -- the step still fails if no pass leaves one
    elseif code ~= 0 then
      failure = failure or code
    end
    if failure and options.maxfail then break end
  end
  return failure
end

---@param ctx wfrun.Context
---@param options table<string, any>
local function run(ctx, options)
  local patterns = options.files or { "**/test_*.py", "**/*_test.py", "!**/.*/**", "!**/site-packages/**" }
  local all = ctx:glob(patterns)
  if #all == 0 then error("pytest: no file matches " .. table.concat(patterns, ", "), 0) end
  local files = ctx:shard(all)
  if #files == 0 then return end
  for index, file in ipairs(files) do
    files[index] = file:gsub("^[-@]", "./%0")
  end

  local cache = ("%s/pytest-%s"):format(ctx.runner.temp, ctx.github.action)
  local prefix = ("pytest-%s-%s-%s-"):format(ctx.github.job, ctx.github.action, ctx.strategy["job-index"] or 0)
  local key = prefix .. ctx.github.run_id
  ctx:cache_restore({ path = cache, key = key, restore_keys = prefix })
  local had_failures = (recipe.read(cache .. "/v/cache/lastfailed") or "{}") ~= "{}"
  local command = recipe.words(
    options.command or { "pytest" },
    { "-o", "cache_dir=" .. cache, "--failed-first" },
    options.maxfail and { "--maxfail", options.maxfail },
    options.args,
    files
  )
  local lease = options.devices and core.lease({ kind = options.devices, count = "all" })
  local ran, failure = pcall(run_passes, ctx, options, command, lease)
  if lease then core.release(lease.serial) end
  if not ran then error(failure, 0) end
  if (failure or had_failures) and #ctx:glob(cache) > 0 then ctx:cache_save({ path = cache, key = key }) end
  if failure then error(("pytest exited with status %d"):format(failure), 0) end
end

---@type fun(spec?: wfrun.PytestSpec): wfrun.Step
M.step = recipe.define({
  what = "pytest.step",
  name = "pytest",
  reports = true,
  kinds = {
    files = "list",
    command = "list",
    args = "list",
    markers = "string",
    workers = "number",
    devices = "string",
    multi_device = "string",
    serial = "boolean",
    maxfail = "number",
  },
}, run)

return M
