-- Checks a recipe's options: when the workflow is loaded, and again when the step has expanded their `${{ }}`.
local core = require("wfrun.private.core")
local lists = require("wfrun.private.lists")

local M = {}

local TYPES = {
  string = "a string",
  number = "a number",
  integer = "a whole number",
  boolean = "a boolean",
  list = "a list or a string",
  table = "a table",
  ["function"] = "a function",
}
local BOOLEANS = { ["true"] = true, ["false"] = false }

---@param value any
---@return boolean
local function has_expression(value)
  return type(value) == "string" and value:find("${{", 1, true) ~= nil
end

---@param option wfrun.RecipeOption
---@return string
local function describe(option)
  return TYPES[option.type] .. (option.min and " from " .. option.min or "")
end

---@param value any
---@return any[]? flat `nil` if it has a hole, or an item that is neither text nor a number.
local function flatten(value)
  local flat, is_sound = {}, true
  lists.walk({ value }, "", function(item)
    is_sound = is_sound and (type(item) == "string" or type(item) == "number")
    flat[#flat + 1] = item
  end, function()
    is_sound = false
  end)
  return is_sound and flat or nil
end

---Gives a value in the form that the recipe's function gets, or `nil` if the option cannot have it.
---@param value any
---@param option wfrun.RecipeOption
---@return any
local function convert(value, option)
  if option.type == "list" then return (type(value) == "string" or type(value) == "table") and flatten(value) or nil end
  if option.type ~= "number" and option.type ~= "integer" then
    if type(value) ~= option.type then return nil end
    return value
  end
  if type(value) ~= "number" or value ~= value or value < (option.min or value) then return nil end
  if option.type == "integer" then return math.tointeger(value) end
  return value
end

---@param value any
---@return any
local function expand(value)
  if has_expression(value) then return core.expand(value) end
  if type(value) ~= "table" or getmetatable(value) then return value end
  local expanded = {}
  for key, inner in pairs(value) do
    expanded[key] = expand(inner)
    if expanded[key] == nil and math.type(key) then expanded[key] = false end
  end
  return expanded
end

---Outputs and variables are text, so an expression's result is read as the type that the option wants.
---@param result any
---@param option wfrun.RecipeOption
---@return any
local function coerce(result, option)
  if option.type == "string" and type(result) == "number" then return tostring(result) end
  if type(result) ~= "string" then return result end
  if option.type == "number" or option.type == "integer" then return tonumber(result) or result end
  if option.type == "boolean" and BOOLEANS[result] ~= nil then return BOOLEANS[result] end
  return result
end

---Reads a definition's `options`, and raises at a mistake in them.
---@param what string The recipe's name.
---@param declared table<string, wfrun.RecipeType|wfrun.RecipeOption>
---@return table<string, wfrun.RecipeOption>
function M.declare(what, declared)
  local options = {}
  for key, written in pairs(declared) do
    local option = type(written) == "table" and written or { type = written }
    local subject = ("%s: the option '%s'"):format(what, key)
    if type(key) ~= "string" or not TYPES[option.type] then
      error(subject .. " needs one of the types string, number, integer, boolean, list, table and function", 0)
    end
    for field in pairs(option) do
      if field ~= "type" and field ~= "default" and field ~= "required" and field ~= "min" then
        error(("%s has the unknown key '%s'"):format(subject, field), 0)
      end
    end
    if option.default ~= nil and not has_expression(option.default) and convert(option.default, option) == nil then
      error(("%s must have %s as its default"):format(subject, describe(option)), 0)
    end
    options[key] = option
  end
  return options
end

---Reports each option that is missing, or has a wrong value that needs no expanding.
---@param what string
---@param options table<string, wfrun.RecipeOption>
---@param given table<string, any>
function M.check(what, options, given)
  for key, option in pairs(options) do
    local value = given[key]
    if value == nil and option.required then
      core.fault(("%s needs the key '%s'"):format(what, key))
    elseif value ~= nil and not has_expression(value) and convert(value, option) == nil then
      core.fault(("%s: '%s' must be %s"):format(what, key, describe(option)))
    end
  end
end

---Gives the options for the running step: expanded, checked and with their defaults.
---@param what string
---@param options table<string, wfrun.RecipeOption>
---@param given table<string, any>
---@return table<string, any>
function M.resolve(what, options, given)
  local resolved = {}
  for key, option in pairs(options) do
    local value = expand(given[key])
    if value == nil and option.required then error(("%s: '%s' is required, but is null"):format(what, key), 0) end
    if value == nil then value = expand(option.default) end
    if value ~= nil then resolved[key] = convert(coerce(value, option), option) end
    if value ~= nil and resolved[key] == nil then
      error(("%s: '%s' must be %s, but is '%s'"):format(what, key, describe(option), value), 0)
    end
  end
  return resolved
end

return M
