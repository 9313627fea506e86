-- The inputs of the built-in actions. Like any action's, they arrive as text.
local builtin_actions = require("wfrun.private.builtin_actions")
local core = require("wfrun.private.core")
local release = require("wfrun.private.release")

local M = {}

---@class wfrun.InputDefinition
---@field type? "boolean"|"number"|"lines" Text if absent.
---@field choices? string[]
---@field default? string
---@field required? boolean
---@field or_boolean? boolean Lua may give a boolean for this text.
---@field since? string The first release of the real action that has it.
---@field lenient? boolean When the step runs, any other text means "false", as in the real action.

---@param definitions table<string, wfrun.InputDefinition>
---@param outputs string[]
---@param runs table
---@return table action In the shape of an action.yml.
function M.action(definitions, outputs, runs)
  local declared = {}
  for _, name in ipairs(outputs) do
    declared[name] = {}
  end
  runs.using = "lua"
  return { inputs = definitions, outputs = declared, runs = runs }
end

---@param definitions table<string, wfrun.InputDefinition>
---@param more table<string, wfrun.InputDefinition> Gets the others too, and is returned.
---@return table<string, wfrun.InputDefinition>
function M.joined(definitions, more)
  for name, definition in pairs(definitions) do
    more[name] = definition
  end
  return more
end

---@param text string
---@param definition wfrun.InputDefinition
---@return any value
---@return string? wanted What it should have been, if it is wrong.
local function parse(text, definition)
  if definition.type == "boolean" then
    local lower = text:lower()
    return lower == "true", lower ~= "true" and lower ~= "false" and "true or false" or nil
  elseif definition.type == "number" then
    return tonumber(text), not tonumber(text) and "a number" or nil
  elseif definition.choices then
    for _, choice in ipairs(definition.choices) do
      if choice == text:lower() then return choice end
    end
    return nil, "one of " .. table.concat(definition.choices, ", ")
  end
  return text
end

---The running action's inputs, typed and with `_` for `-`. An empty one is `nil`.
---@param definitions table<string, wfrun.InputDefinition>
---@param used? wfrun.Version The real action's release, which does not read an input that came after it.
---@return table<string, any> inputs
---@return table<string, string> state
function M.read(definitions, used)
  local given, state = core.action()
  local texts, values = {}, {}
  for name, text in pairs(given) do
    texts[name:lower()] = text:match("^%s*(.*%S)")
  end
  for name, definition in pairs(definitions) do
    if texts[name:lower()] and definition.since and not release.is_at_least(used, definition.since) then
      core.warn(("this release of the action has no input '%s'"):format(name))
      texts[name:lower()] = nil
    end
    local text = texts[name:lower()] or definition.default
    if not text and definition.required then error(("the input '%s' is required"):format(name), 0) end
    if text then
      local value, wanted = parse(text, definition)
      if wanted and definition.lenient then
        value, wanted = parse("false", definition)
      end
      if wanted then error(("the input '%s' must be %s, but is '%s'"):format(name, wanted, text), 0) end
      values[name:gsub("-", "_")] = value
    end
  end
  return values, state
end

---@param value any
---@param definition wfrun.InputDefinition
---@return any text
---@return string? wanted
local function to_text(value, definition)
  if definition.type == "lines" and type(value) == "table" then
    local joined, text = pcall(table.concat, value, "\n")
    local is_list = joined and (value[1] ~= nil or next(value) == nil)
    return text, not is_list and "a string or a list of strings" or nil
  end
  if type(value) == "string" and value:find("${{", 1, true) then return value end
  if type(value) ~= "string" and type(value) ~= "number" and type(value) ~= "boolean" then
    return nil, "a " .. (definition.type == "lines" and "string or a list" or definition.type or "string")
  end
  if
    type(value) == "boolean"
    and definition.type ~= "boolean"
    and not (definition.choices or definition.or_boolean)
  then
    return nil, definition.type == "number" and "a number" or "a string"
  end
  return value, select(2, parse(tostring(value), definition))
end

---Sorts a constructor's keys into a step's own and its action's inputs.
---@param spec table
---@param uses string
---@param verb string Starts the step's name, if it is given none.
---@return wfrun.Step
function M.to_step(spec, uses, verb)
  local definitions = assert(builtin_actions.find(uses:match("[^@]*"))).inputs
  local names, keys, own = {}, core.step_keys(), { step_name = "name" }
  for _, key in ipairs(keys) do
    own[key] = key
  end
  keys[#keys + 1] = "step_name"
  for name, definition in pairs(definitions) do
    local key = name:gsub("-", "_")
    names[key], keys[#keys + 1] = name, key
    if definition.required and spec[key] == nil then
      core.fault(("wf.%s needs the key '%s'"):format(verb:lower(), key))
    end
  end

  local subject = definitions.name and (spec.name or spec.pattern) or spec.key
  local step = { uses = uses, with = {}, name = type(subject) == "string" and verb .. " " .. subject or verb }
  for key, value in pairs(spec) do
    if names[key] then
      local text, wanted = to_text(value, definitions[names[key]])
      if wanted then core.fault(("'%s' must be %s"):format(key, wanted)) end
      step.with[names[key]] = not wanted and tostring(text) or nil
    elseif own[key] then
      step[own[key]] = value
    else
      core.fault(("unknown key '%s'%s"):format(key, core.nearest(key == "if" and "when" or tostring(key), keys)))
    end
  end
  return step
end

return M
