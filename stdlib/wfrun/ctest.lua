-- Runs this shard's part of a CTest suite.
local recipe = require("wfrun.recipe")

local M = {}

---What `ctest.step` takes.
---@class wfrun.CtestSpec: wfrun.RecipeKeys
---@field dir? string `build` by default.
---@field filter? wfrun.Lines CTest's arguments that select tests.
---@field args? wfrun.Lines Its other arguments.
---@field workers? integer|string Tests at once. With `devices`, the most.
---@field devices? string A kind: each test is bound to one of the job's devices.
---@field workers_per_device? integer|string With `devices`: how many share each device. 1 by default.
---@field retries? integer|string How often a failed test is run again. One that then passes is flaky.

-- One run of CTest.
---@class wfrun.CtestRun
---@field dir string
---@field folder string For the recipe's own files.
---@field env table<string, string>
---@field args any[]
---@field names table<string, string> All the tests, by their numbers.

local SELECTS = { "^%-[RELI]", "^%-%-tests%-", "^%-%-exclude%-", "^%-%-label%-", "^%-%-rerun%-failed" }

---@param words any[]
---@param patterns string[]
---@return string? word The first that matches one of the patterns.
---@return integer? position
local function find_word(words, patterns)
  for position, word in ipairs(words) do
    for _, pattern in ipairs(patterns) do
      if tostring(word):find(pattern) then return word, position end
    end
  end
end

---@param options table<string, any>
local function check_options(options)
  local selects = find_word(options.args, SELECTS)
  if selects then error(("ctest: %s selects tests, so it belongs in 'filter'"):format(selects), 0) end
  if options.retries > 0 and find_word(options.args, { "^%-%-repeat" }) then
    error("ctest: 'retries' cannot be used with --repeat", 0)
  end
  if options.devices and find_word(options.args, { "^%-%-resource%-spec%-file" }) then
    error("ctest: 'devices' cannot be used with --resource-spec-file; ask for the devices in the job", 0)
  end
  if options.workers_per_device and not options.devices then error("ctest: 'workers_per_device' needs 'devices'", 0) end
end

---@param ctx wfrun.Context
---@param ctest wfrun.CtestRun
---@param filter any[]?
---@return string[] names
---@return table<string, string> by_number
local function list(ctx, ctest, filter)
  local names, by_number, is_listed = {}, {}, {}
  local command = recipe.concat({ "ctest", "-N" }, ctest.args, filter)
  local listing = ctx:sh(command, { cwd = ctest.dir, env = ctest.env, capture = true }).stdout
  for number, shown in listing:gmatch("\n +Test +#(%d+): ([^\n]*)") do
    local name = shown:gsub(" %(Disabled%)$", "")
    if not is_listed[name] then names[#names + 1] = name end
    by_number[number], is_listed[name] = name, true
  end
  return names, by_number
end

---Gives the arguments that select this cell's tests, or `nil` if it has none. They go by number, since a pattern of
---many names is too long for CTest.
---@param ctx wfrun.Context
---@param ctest wfrun.CtestRun
---@param filter any[]?
---@return string[]?
local function select_tests(ctx, ctest, filter)
  -- A filter may change how CTest numbers the tests, so the numbers come from a listing without it.
  local names
  names, ctest.names = list(ctx, ctest)
  if filter then names = list(ctx, ctest, filter) end
  if #names == 0 then error("ctest: there are no tests in " .. ctest.dir, 0) end
  local is_selected, numbers = {}, { "0,0,0" }
  for _, name in ipairs(recipe.select_tests(ctx, names)) do
    is_selected[name] = true
  end
  for number, name in pairs(ctest.names) do
    if is_selected[name] then numbers[#numbers + 1] = number end
  end
  if #numbers == 1 then return nil end
  recipe.write_file(ctest.folder .. "/selection", table.concat(numbers, ",") .. "\n")
  return { "-I", ctest.folder .. "/selection" }
end

---The file that will have the result of each attempt, if a test may pass on a later one.
---@param ctest wfrun.CtestRun
---@return string?
local function log_of_repeats(ctest)
  if not find_word(ctest.args, { "until%-pass:", "after%-timeout:" }) then return nil end
  local _, position = find_word(ctest.args, { "^%-O$", "^%-%-output%-log$" })
  if not position then
    ctest.args = recipe.concat({ "--output-log", ctest.folder .. "/log" }, ctest.args)
    return ctest.folder .. "/log"
  end
  local own = tostring(ctest.args[position + 1])
  return own:find("^/") and own or ctest.dir .. "/" .. own
end

---Has CTest spread its tests over a lease's devices.
---@param ctest wfrun.CtestRun
---@param options table<string, any>
---@param lease wfrun.Lease
local function use_devices(ctest, options, lease)
  local slots = options.workers_per_device or 1
  local args, env = require("wfrun.private.ctest_devices").bind(ctest.dir, ctest.folder, lease, slots)
  ctest.args = recipe.concat(not options.workers and { "-j", slots * #lease.ids }, args, ctest.args)
  for name, value in pairs(env) do
    ctest.env[name] = value
  end
end

---@param ctx wfrun.Context
---@param options table<string, any>
local function run(ctx, options)
  check_options(options)
  local folder = ("%s/ctest-%s"):format(ctx.runner.temp, ctx.github.action)
  local here = ctx:sh('mkdir -p "$FOLDER"; pwd -P', { env = { FOLDER = folder }, capture = true }).stdout:sub(1, -2)
  local env = recipe.relocate_cmake_build(ctx, options.dir)
  local ctest = { dir = options.dir, folder = folder, env = env, args = options.args, names = {} }
  local selection = select_tests(ctx, ctest, options.filter)
  if not selection then return end

  local report = here .. "/" .. recipe.report_path(ctx)
  ctest.args = recipe.concat(
    selection,
    options.workers and { "-j", options.workers },
    options.retries > 0 and { "--repeat", "until-pass:" .. options.retries + 1 },
    ctest.args
  )
  local log = log_of_repeats(ctest)
  local code = recipe.with_devices(ctx, options.devices, function(lease)
    if lease then use_devices(ctest, options, lease) end
    local command = recipe.concat({ "ctest", "--output-on-failure", "--output-junit", report }, ctest.args)
    -- A shell would use the devices without their lease.
    if not lease then recipe.set_repeat_command(command, { cwd = ctest.dir, env = ctest.env }) end
    return ctx:sh(command, { cwd = ctest.dir, env = ctest.env, check = false }).code
  end)
  if log then require("wfrun.private.ctest_repeats").add_to_report(report, log, ctest.names) end
  if code ~= 0 then error(("ctest exited with status %d"):format(code), 0) end
end

---Runs this shard's part of a CTest suite. Needs CTest 3.21.
---@type fun(spec?: wfrun.CtestSpec): wfrun.Step
M.step = recipe.define({
  name = "ctest.step",
  step_name = "CTest",
  junit = true,
  options = {
    dir = { type = "string", default = "build" },
    filter = "list",
    args = { type = "list", default = {} },
    workers = "number",
    devices = "string",
    workers_per_device = { type = "integer", min = 1 },
    retries = { type = "integer", min = 0, default = 0 },
  },
  run = run,
})

return M
