-- Runs this shard's part of a pytest suite.
local recipe = require("wfrun.recipe")

local M = {}

---What `pytest.step` takes.
---@class wfrun.PytestSpec: wfrun.RecipeKeys
---@field files? wfrun.Lines Globs. By default pytest's own choice.
---@field command? wfrun.Lines `pytest` by default.
---@field args? wfrun.Lines Options only.
---@field markers? string Narrows `-m`.
---@field workers? integer|string Through xdist. With `devices`, the most.
---@field devices? string A kind: each xdist worker is bound to one of the job's devices.
---@field workers_per_device? integer|string With `devices`: how many share each device. 1 by default.
---@field retries? integer|string How often a failed test is run again. One that then passes is flaky.
---@field multi_device? string A marker: those tests run afterwards on all the devices.
---@field serial? boolean|string One process, with all the devices.
---@field maxfail? integer|string As pytest's option.

-- One run of pytest.
---@class wfrun.PytestPass
---@field words? any[]
---@field markers? string
---@field workers? string xdist's specifications, a line each, or "none".
---@field env? table<string, string>

-- `settings` are for the plugin, whose source describes them.
---@alias wfrun.PytestRunner fun(pass: wfrun.PytestPass, words: any[], settings: table<string, string>): integer

-- What one step runs.
---@class wfrun.PytestSuite
---@field ctx wfrun.Context
---@field options table<string, any>
---@field folder string For the plugin, its files and the cache.
---@field pytest wfrun.PytestRunner
---@field files string[] To name to pytest.
---@field selection? string The file that lists the only tests to run.

local TESTS_FAILED, INTERRUPTED, NO_TESTS = 1, 2, 5

---xdist starts a crashed worker again from its specification, so the new one has the same device.
---@param lease wfrun.Lease
---@param options table<string, any>
---@return string
local function device_workers(lease, options)
  local specs, devices = {}, lease.device_env
  for index = 1, math.min(options.workers or math.huge, #devices * (options.workers_per_device or 1)) do
    specs[index] = "popen"
    for name, value in pairs(devices[(index - 1) % #devices + 1]) do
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
  local spread = { words = { "--tx", "popen" }, workers = device_workers(lease, options), env = env }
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
  return function(pass, words, settings)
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
    for name, value in pairs(settings) do
      env["WFRUN_PYTEST_" .. name] = value
    end
    local command = recipe.concat(options.command or { "pytest" }, own, options.args, pass.words, words)
    -- A shell would use the devices without their lease.
    if not options.devices and not settings.EARLIER_REPORT then recipe.set_repeat_command(command, { env = env }) end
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

---The files that `patterns` match. None means pytest's own choice.
---@param ctx wfrun.Context
---@param patterns string[]?
---@return string[]
local function find_files(ctx, patterns)
  local files = patterns and as_arguments(ctx:glob(patterns)) or {}
  for _, pattern in ipairs(patterns or {}) do
    if #files == 0 or not pattern:find("^!") and #ctx:glob(pattern) == 0 then
      error("pytest: no file matches " .. pattern, 0)
    end
  end
  return files
end

---Collects the tests. The report is kept only if that fails, to name the files at fault.
---@param suite wfrun.PytestSuite
---@param hint? string Leaves out the files that it does not seem to name.
---@return string[] files Sorted.
---@return string[] tests
local function collect(suite, hint)
  local report = recipe.report_path(suite.ctx, 0)
  local pass = { workers = "none", words = { "--collect-only", "-qq", "--junitxml", report } }
  local code = suite.pytest(pass, suite.files, { HINT = hint or "" })
  if code ~= 0 and code ~= NO_TESTS then error("pytest could not collect the tests", 0) end
  os.remove(report)
  if code == NO_TESTS and not hint then error("pytest found no tests", 0) end
  local files, tests, is_listed = {}, {}, {}
  for file, test in assert(recipe.read_file(suite.folder .. "/listing")):gmatch("([^\0]+)\0([^\0]+)\0") do
    if not is_listed[file] then files[#files + 1] = file end
    tests[#tests + 1], is_listed[file] = test, true
  end
  table.sort(files)
  return files, tests
end

---@param name string
---@param files string[]
---@return boolean
local function names_a_file(name, files)
  for _, file in ipairs(files) do
    if name:find(file:match("([^/]*%.)[^/.]*$") or file, 1, true) then return true end
  end
  return false
end

---The tests that the names of `--test` may mean. If each has a file in it, no other file is imported.
---@param suite wfrun.PytestSuite
---@param names string[]
---@return string[]
local function candidates_for(suite, names)
  local files, tests
  for _, name in ipairs(names) do
    if not files and name:find(".", 1, true) then
      files, tests = collect(suite, table.concat(names, "\n"))
    end
    if not names_a_file(name, files or {}) then return (select(2, collect(suite))) end
  end
  return tests
end

---Narrows a suite to this cell's part, and returns whether that has anything to run.
---@param suite wfrun.PytestSuite
---@return boolean
local function narrow(suite)
  local names = recipe.only_tests()
  if names then
    local tests = recipe.select_tests(suite.ctx, candidates_for(suite, names))
    suite.selection = suite.folder .. "/selection"
    recipe.write_file(suite.selection, table.concat(tests, "\0") .. "\0")
    return #tests > 0
  end
  if not suite.ctx.matrix.num_shards then return true end
  suite.files = as_arguments(suite.ctx:shard((collect(suite))))
  return #suite.files > 0
end

---Runs a pass, and then up to `retries` times what is left to pass of it. Returns the last status.
---@param suite wfrun.PytestSuite
---@param pass wfrun.PytestPass
---@param report string
---@return integer
local function run_with_retries(suite, pass, report)
  local options, pending = suite.options, suite.folder .. "/pending"
  local function attempt(own_report, settings)
    os.remove(pending)
    settings.PENDING = options.retries > 0 and pending or nil
    local words = { "--junitxml", own_report }
    return suite.pytest(
      pass,
      recipe.concat(words, options.maxfail and { "--maxfail", options.maxfail }, suite.files),
      settings
    )
  end
  local code = attempt(report, { SELECTION = suite.selection })
  for retry = 1, options.retries do
    local tests = (code == TESTS_FAILED or code == INTERRUPTED) and recipe.read_file(pending)
    if not tests then break end
    print(("pytest: retry %d of %d, for the tests that have not passed"):format(retry, options.retries))
    local selection, own_report = suite.folder .. "/retry", suite.folder .. "/retry.xml"
    recipe.write_file(selection, tests)
    os.remove(own_report)
    code = attempt(own_report, { SELECTION = selection, EARLIER_REPORT = report })
    if code == NO_TESTS then error("pytest did not find the failed tests again; their ids must not vary", 0) end
  end
  return code
end

---Returns pytest's first status that is a failure.
---@param suite wfrun.PytestSuite
---@param lease wfrun.Lease?
---@return integer?
local function run_passes(suite, lease)
  local failure, any_ran
  for number, pass in ipairs(passes_for(suite.options, lease)) do
    local report = recipe.report_path(suite.ctx, number)
    local code = run_with_retries(suite, pass, report)
    if code == NO_TESTS then
      os.remove(report)
    else
      failure, any_ran = failure or code ~= 0 and code or nil, true
    end
    if failure and suite.options.maxfail then break end
  end
  if not any_ran then error("pytest found no tests", 0) end
  return failure
end

---@param ctx wfrun.Context
---@param options table<string, any>
local function run(ctx, options)
  if options.workers_per_device and not options.devices then
    error("pytest: 'workers_per_device' needs 'devices'", 0)
  end
  local folder = ("%s/pytest-%s"):format(ctx.runner.temp, ctx.github.action)
  ---@type wfrun.PytestSuite
  local suite = {
    ctx = ctx,
    options = options,
    folder = folder,
    pytest = make_runner(ctx, options, folder),
    files = find_files(ctx, options.files),
  }
  if not narrow(suite) then return end

  local prefix = ("pytest-%s-%s-%s-"):format(ctx.github.job, ctx.github.action, ctx.strategy["job-index"] or 0)
  local cache, key = folder .. "/cache", prefix .. ctx.github.run_id
  ctx:cache_restore({ path = cache, key = key, restore_keys = prefix })
  local had_failures = (recipe.read_file(cache .. "/v/cache/lastfailed") or "{}") ~= "{}"
  local failure = recipe.with_devices(ctx, options.devices, function(lease)
    return run_passes(suite, lease)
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
    workers_per_device = { type = "integer", min = 1 },
    retries = { type = "integer", min = 0, default = 0 },
    multi_device = "string",
    serial = "boolean",
    maxfail = "number",
  },
  run = run,
})

return M
