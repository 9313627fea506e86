-- What a recipe is written with: a step constructor with checked options, and helpers for the step's function.
local core = require("wfrun.private.core")
local language = require("wfrun.private.language")
local recipe_options = require("wfrun.private.recipe_options")

local M = {}

---@alias wfrun.RecipeType "string"|"number"|"integer"|"boolean"|"list"|"table"|"function"

---What `recipe.define` takes.
---@class wfrun.RecipeDefinition: wfrun.Keys
---@field name string What users call the constructor, for messages: `"pytest.step"`.
---@field step_name? string The step's name unless the user gives one. By default `name`.
---@field options? table<string, wfrun.RecipeType|wfrun.RecipeOption> The recipe's own keys, with their types.
---@field junit? boolean The step must write test reports, to the paths that `recipe.report_path` gives.
---@field run fun(ctx: wfrun.Context, options: table<string, any>) # Gets the options with their `${{ }}` expanded.

---One of a recipe's `options`.
---@class wfrun.RecipeOption: wfrun.Keys
---@field type wfrun.RecipeType
---@field default? any
---@field required? boolean
---@field min? number The least value of a number.

local DEFINITION = { name = "string", step_name = "string", options = "table", junit = "boolean", run = "function" }

---@param definition any
local function check_definition(definition)
  if type(definition) ~= "table" or not definition.name or not definition.run then
    error("recipe.define takes a table with 'name' and 'run'", 0)
  end
  for key, value in pairs(definition) do
    if not DEFINITION[key] then
      local hint = core.nearest(tostring(key), { "name", "step_name", "options", "junit", "run" })
      error(("recipe.define: unknown key '%s'%s"):format(key, hint), 0)
    end
    if type(value) ~= DEFINITION[key] then
      error(("recipe.define: '%s' must be a %s"):format(key, DEFINITION[key]), 0)
    end
  end
end

---The keys that a constructor takes: each is a step's own or an option.
---@param what string
---@param options table<string, wfrun.RecipeOption>
---@return string[] keys
local function keys_for(what, options)
  local keys = M.concat(core.step_keys(), { "working_directory" })
  for _, key in ipairs(keys) do
    if options[key] then error(("%s: '%s' is a key of every step, so it cannot be an option"):format(what, key), 0) end
  end
  for key in pairs(options) do
    keys[#keys + 1] = key
  end
  return keys
end

---Makes a recipe: a constructor that takes the `options` beside a step's usual keys, and gives a step that calls `run`.
---@param definition wfrun.RecipeDefinition
---@return function
function M.define(definition)
  check_definition(definition)
  local what, run, has_reports = definition.name, definition.run, definition.junit
  local options = recipe_options.declare(what, definition.options or {})
  local keys, is_known = keys_for(what, options), {}
  for _, key in ipairs(keys) do
    is_known[key] = true
  end
  return core.located(function(spec)
    local step, given = { name = definition.step_name or what }, {}
    if spec ~= nil and type(spec) ~= "table" then core.fault(what .. " takes a table") end
    for key, value in pairs(type(spec) == "table" and spec or {}) do
      if options[key] then
        given[key] = value
      elseif is_known[key] then
        step[key] = value
      else
        core.fault(("%s: unknown key '%s'%s"):format(what, key, core.nearest(tostring(key), keys)))
      end
    end
    recipe_options.check(what, options, given)
    if has_reports then step.junit = "test-reports/${{ github.action }}.*.xml" end
    function step.run(ctx)
      local resolved = recipe_options.resolve(what, options, given)
      if has_reports then
        ctx:sh('mkdir -p test-reports; rm -f test-reports/"$STEP".*.xml', { env = { STEP = ctx.github.action } })
      end
      run(ctx, resolved)
    end
    return step
  end)
end

---The path, from the step's folder, for a test report of a recipe with `junit`. Several reports each need a `label`.
---@param ctx wfrun.Context
---@param label? string|integer
---@return string
function M.report_path(ctx, label)
  return ("test-reports/%s.%s.xml"):format(ctx.github.action, label or 1)
end

---The names of `--test`, or `nil` in a run of all the tests.
---@return string[]?
function M.only_tests()
  return core.only_tests()
end

---Those of `tests` that this cell is to run: its shard's, or under `--test` those that the names mean.
---With none, the step need write no report.
---@param ctx wfrun.Context
---@param tests string[]
---@return string[]
function M.select_tests(ctx, tests)
  if M.only_tests() then return core.select_tests(tests) end
  return ctx:shard(tests)
end

---Joins lists, such as the parts of a command, and passes over those that are `false` or `nil`.
---@param ... any[]|false|nil
---@return any[]
function M.concat(...)
  local all = {}
  for index = 1, select("#", ...) do
    local list = select(index, ...) or {}
    if type(list) ~= "table" then
      error(("recipe.concat: argument %d is a %s, not a list"):format(index, type(list)), 2)
    end
    table.move(list, 1, #list, #all + 1, all)
  end
  return all
end

---Names the command that `$WFRUN_STEP` runs in a shell if this step fails.
---The files that it needs must outlast the step.
---@param command wfrun.Scalar[]
---@param options? { cwd: string?, env: table<string, string>? }
function M.set_repeat_command(command, options)
  local prefix = { "sh", "-c", 'cd -- "$0" && exec env -- "$@"', options and options.cwd or "." }
  for name, value in pairs(options and options.env or {}) do
    prefix[#prefix + 1] = name .. "=" .. value
  end
  core.set_repeat_command(M.concat(prefix, command))
end

---Calls `body` with a lease on all the devices of a kind that the job can get, and releases them however it ends.
---Without a kind, `body` gets no lease. Returns what `body` does.
---@param ctx wfrun.Context
---@param kind string?
---@param body fun(lease: wfrun.Lease?): any
---@return any
function M.with_devices(ctx, kind, body)
  if not kind then return body(nil) end
  local lease = ctx:devices({ kind = kind, count = "all" })
  -- Lua's own xpcall, so that the devices are released on a timeout too.
  local ended, result = language.xpcall(body, tostring, lease)
  lease:release()
  if not ended then error(result, 0) end
  return result
end

---Makes a CMake build that another job made work in this workspace.
---Returns variables for the commands that run its programs.
---@param ctx wfrun.Context
---@param dir string
---@return table<string, string>
function M.relocate_cmake_build(ctx, dir)
  return require("wfrun.private.relocate").cmake_build(ctx, dir)
end

---Whether the run is `--offline`.
---@return boolean
function M.is_offline()
  return core.is_offline()
end

---A file's bytes, or `nil` if there is no such file. Any other failure raises.
---@param path string
---@return string?
function M.read_file(path)
  local ENOENT, ENOTDIR = 2, 20
  local file, problem, code = io.open(path, "rb")
  if not file and (code == ENOENT or code == ENOTDIR) then return nil end
  if not file then error("cannot read " .. problem, 2) end
  local text, cause = file:read("a")
  file:close()
  if not text then error(("cannot read %s: %s"):format(path, cause), 2) end
  return text
end

---Writes a file whole, or raises.
---@param path string
---@param text string
function M.write_file(path, text)
  local file, problem = io.open(path, "wb")
  if not file then error("cannot write " .. problem, 2) end
  assert(file:write(text))
  assert(file:close())
end

-- So that a mistake in `return recipe.define(...)` has its line, which a tail call would lose.
rawset(M, "define", core.located(M.define))

return M
