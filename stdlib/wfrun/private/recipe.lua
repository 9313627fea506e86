-- What the recipes share: a step's own keys beside checked options that may hold `${{ }}`.
local core = require("wfrun.private.core")

local M = {}

local KINDS = { list = "a list or a string", number = "a number", boolean = "a boolean", string = "a string" }

---@param value any
---@param kind string
---@return boolean
local function fits(value, kind)
  return type(value) == kind or kind == "list" and (type(value) == "table" or type(value) == "string")
end

---@param value any
---@return any
local function expand(value)
  if type(value) == "table" then
    local list = {}
    for index, item in ipairs(value) do
      list[index] = expand(item)
    end
    return list
  end
  if type(value) ~= "string" or not value:find("${{", 1, true) then return value end
  return core.expand(value)
end

---@param what string
---@param given table<string, any>
---@param kinds table<string, string>
---@return table<string, any>
local function options_for(what, given, kinds)
  local options = {}
  for key, written in pairs(given) do
    local value = expand(written)
    if value ~= nil and not fits(value, kinds[key]) then
      error(("%s: '%s' must be %s, but is '%s'"):format(what, key, KINDS[kinds[key]], value), 0)
    end
    options[key] = kinds[key] == "list" and type(value) == "string" and { value } or value
  end
  return options
end

---Makes a constructor of a step that calls `run`. With `reports`, the step must write JUnit reports whose paths
---start with `options.report`.
---@param recipe { what: string, name: string, kinds: table<string, string>, reports?: boolean }
---@param run fun(ctx: wfrun.Context, options: table<string, any>)
---@return function
function M.define(recipe, run)
  return core.located(function(spec)
    local step, given, keys, is_step_key = { name = recipe.name }, {}, core.step_keys(), {}
    keys[#keys + 1] = "working_directory"
    for _, key in ipairs(keys) do
      is_step_key[key] = true
    end
    for key in pairs(recipe.kinds) do
      keys[#keys + 1] = key
    end
    if spec ~= nil and type(spec) ~= "table" then core.fault(recipe.what .. " takes a table") end
    for key, value in pairs(type(spec) == "table" and spec or {}) do
      local kind = recipe.kinds[key]
      if is_step_key[key] then
        step[key] = value
      elseif not kind then
        core.fault(("%s: unknown key '%s'%s"):format(recipe.what, key, core.nearest(tostring(key), keys)))
      elseif fits(value, kind) or type(value) == "string" and value:find("${{", 1, true) then
        given[key] = value
      else
        core.fault(("%s: '%s' must be %s"):format(recipe.what, key, KINDS[kind]))
      end
    end
    if recipe.reports then step.junit = "test-reports/${{ github.action }}.*.xml" end
    function step.run(ctx)
      local options = options_for(recipe.what, given, recipe.kinds)
      if recipe.reports then
        options.report = "test-reports/" .. ctx.github.action
        ctx:sh('mkdir -p test-reports; rm -f "$REPORT".*.xml', { env = { REPORT = options.report } })
      end
      run(ctx, options)
    end
    return step
  end)
end

---Joins argument lists, of which some may be false or nil.
---@param ... any[]|false|nil
---@return any[]
function M.words(...)
  local all = {}
  for index = 1, select("#", ...) do
    local list = select(index, ...) or {}
    table.move(list, 1, #list, #all + 1, all)
  end
  return all
end

---Makes a command the one that `$WFRUN_STEP` runs if this step fails. The files that it names must outlast the step.
---@param words any[]
---@param options? { cwd: string?, env: table<string, string>? }
function M.repeat_with(words, options)
  local command = { "sh", "-c", 'cd -- "$0" && exec env -- "$@"', options and options.cwd or "." }
  for name, value in pairs(options and options.env or {}) do
    command[#command + 1] = name .. "=" .. value
  end
  core.set_repeat_command(M.words(command, words))
end

---@param path string
---@return string?
function M.read(path)
  local file = io.open(path, "rb")
  if not file then return nil end
  local text = file:read("a")
  file:close()
  return text
end

---@param path string
---@param text string
function M.write(path, text)
  local file = assert(io.open(path, "wb"))
  assert(file:write(text))
  assert(file:close())
end

return M
