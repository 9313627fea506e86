-- Runs this shard's part of a pytest suite.
local recipe = require("wfrun.recipe")

local M = {}

---What `pytest.step` takes.
---@class wfrun.PytestSpec: wfrun.RecipeKeys
---@field files? wfrun.Lines Globs. By default pytest's own choice.
---@field command? wfrun.Lines `pytest` by default.
---@field args? wfrun.Lines Options only.
---@field markers? string Narrows `-m`.
---@field workers? integer|string Through xdist.
---@field devices? string A kind: one lasting xdist worker for each device.
---@field multi_device? string A marker: those tests run afterwards on all the devices.
---@field serial? boolean|string One process, with all the devices.
---@field maxfail? integer|string As pytest's option.

-- One run of pytest.
---@class wfrun.PytestPass
---@field words? any[]
---@field markers? string
---@field workers? string xdist's specifications, a line each, or "none".
---@field env? table<string, string>

---@alias wfrun.PytestRunner fun(pass: wfrun.PytestPass, words: any[]): integer

local NO_TESTS = 5

---xdist starts a crashed worker again from its specification, so the new one has the same device.
---@param parts table<string, string>[]
---@param most? integer
---@return string
local function worker_for_each(parts, most)
  local specs = {}
  for index = 1, math.min(most or #parts, #parts) do
    specs[index] = "popen"
    for name, value in pairs(parts[index]) do
      if (value .. "/"):find("//", 1, true) or value:find("\n") then
        error(("xdist cannot pass %s=%s to a worker"):format(name, value), 0)
      end
      specs[index] = ("%s//env:%s=%s"):format(specs[index], name, value)
    end
  end
  return table.concat(specs, "\n")
end

---@param options table<string, any>
---@param lease table?
---@return wfrun.PytestPass[]
local function passes_for(options, lease)
  local env, multi = lease and lease.env, options.multi_device
  if options.serial then return { { workers = "none", env = env } } end
  if not lease then return { { words = options.workers and { "-n", options.workers } } } end
  -- The option makes pytest complain if xdist is missing.
  local spread =
    { words = { "--tx", "popen" }, workers = worker_for_each(lease.device_env, options.workers), env = env }
  spread.markers = multi and ("not (%s)"):format(multi)
  return { spread, multi and { workers = "none", markers = multi, env = env } }
end

---@param ctx wfrun.Context
---@param options table<string, any>
---@param folder string For the plugin, the cache and the listing.
---@return wfrun.PytestRunner
local function make_runner(ctx, options, folder)
  ctx:sh({ "mkdir", "-p", folder .. "/plugin" })
  recipe.write_file(folder .. "/plugin/wfrun_pytest.py", require("wfrun.private.pytest_plugin"))
  local own, path = { "-p", "wfrun_pytest", "-o", "cache_dir=" .. folder .. "/cache" }, os.getenv("PYTHONPATH") or ""
  return function(pass, words)
    local env = {
      PYTHONPATH = (path ~= "" and path .. ":" or "") .. folder .. "/plugin",
      WFRUN_PYTEST_LISTING = folder .. "/listing",
      WFRUN_PYTEST_WORKERS = pass.workers or "",
      WFRUN_PYTEST_MARKERS = options.markers and pass.markers and ("(%s) and (%s)"):format(
        options.markers,
        pass.markers
      ) or options.markers or pass.markers or "",
    }
    for name, value in pairs(pass.env or {}) do
      env[name] = value
    end
    local command = recipe.concat(options.command or { "pytest" }, own, options.args, pass.words, words)
    -- A shell would use the devices without their lease.
    if not options.devices then recipe.set_repeat_command(command, { env = env }) end
    return ctx:sh(command, { env = env, check = false }).code
  end
end

---@param files string[]
---@return string[]
local function as_arguments(files)
  for index, file in ipairs(files) do
    files[index] = file:gsub("^[-@]", "./%0")
  end
  return files
end

---The files to name to pytest, of which none means its own choice; nil if this shard has nothing to run.
---@param ctx wfrun.Context
---@param patterns string[]?
---@param pytest wfrun.PytestRunner
---@param folder string
---@return string[]?
local function choose_files(ctx, patterns, pytest, folder)
  local named = patterns and as_arguments(ctx:glob(patterns)) or {}
  for _, pattern in ipairs(patterns or {}) do
    if #named == 0 or not pattern:find("^!") and #ctx:glob(pattern) == 0 then
      error("pytest: no file matches " .. pattern, 0)
    end
  end
  if not ctx.matrix.num_shards then return named end
  local code = pytest({ workers = "none", words = { "--collect-only", "-qq" } }, named)
  if code ~= 0 then error(code == NO_TESTS and "pytest found no tests" or "pytest could not collect the tests", 0) end
  local all = {}
  for file in assert(recipe.read_file(folder .. "/listing")):gmatch("[^\0]+") do
    all[#all + 1] = file
  end
  local files = ctx:shard(all)
  return #files > 0 and as_arguments(files) or nil
end

---Returns pytest's first status that is a failure.
---@param ctx wfrun.Context
---@param pytest wfrun.PytestRunner
---@param options table<string, any>
---@param files string[]
---@param lease table?
---@return integer?
local function run_passes(ctx, pytest, options, files, lease)
  local failure, any_ran
  for number, pass in ipairs(passes_for(options, lease)) do
    local report = recipe.report_path(ctx, number)
    local words = { "--failed-first", "--junitxml", report }
    local code = pytest(pass, recipe.concat(words, options.maxfail and { "--maxfail", options.maxfail }, files))
    if code == NO_TESTS then
      os.remove(report)
    else
      failure, any_ran = failure or code ~= 0 and code or nil, true
    end
    if failure and options.maxfail then break end
  end
  if not any_ran then error("pytest found no tests", 0) end
  return failure
end

---@param ctx wfrun.Context
---@param options table<string, any>
local function run(ctx, options)
  local folder = ("%s/pytest-%s"):format(ctx.runner.temp, ctx.github.action)
  local pytest, cache = make_runner(ctx, options, folder), folder .. "/cache"
  local files = choose_files(ctx, options.files, pytest, folder)
  if not files then return end

  local prefix = ("pytest-%s-%s-%s-"):format(ctx.github.job, ctx.github.action, ctx.strategy["job-index"] or 0)
  local key = prefix .. ctx.github.run_id
  ctx:cache_restore({ path = cache, key = key, restore_keys = prefix })
  local had_failures = (recipe.read_file(cache .. "/v/cache/lastfailed") or "{}") ~= "{}"
  local failure = recipe.with_devices(ctx, options.devices, function(lease)
    return run_passes(ctx, pytest, options, files, lease)
  end)
  if (failure or had_failures) and #ctx:glob(cache) > 0 then ctx:cache_save({ path = cache, key = key }) end
  if failure then error(("pytest exited with status %d"):format(failure), 0) end
end

---Runs this shard's part of a pytest suite.
---@type fun(spec?: wfrun.PytestSpec): wfrun.Step
M.step = recipe.define({
  name = "pytest.step",
  step_name = "pytest",
  junit = true,
  options = {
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
  run = run,
})

return M
