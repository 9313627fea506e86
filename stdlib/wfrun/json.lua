-- Reads and writes JSON, in a step or at a workflow's top level.
local core = require("wfrun.private.core")

local M = {}

local OBJECT = { __object = true }

---What `json.encode` takes.
---@class wfrun.JsonOptions: wfrun.Keys
---@field indent? boolean Writes one member on each line.

---JSON's `null`. Unlike `nil` it keeps its key or its place in a list, and is true in a condition.
---@type lightuserdata
M.null = core.null

---Reads JSON. Whole numbers become integers. Bad JSON raises, with its line and column, after `name` if given.
---@param text string
---@param name? string
---@return any
function M.decode(text, name)
  if type(text) ~= "string" then error(("json.decode takes a string, but was given %s"):format(type(text)), 2) end
  local value, problem = core.json_decode(text)
  if problem then error(("%s: %s"):format(name or "json.decode", problem), 2) end
  return value
end

---Writes JSON, with sorted keys. An empty table becomes `[]`. What JSON cannot hold, such as NaN or a function, raises.
---@param value any
---@param options? wfrun.JsonOptions
---@return string
function M.encode(value, options)
  if options ~= nil and type(options) ~= "table" then error("json.encode: the options must be a table", 2) end
  for key in pairs(options or {}) do
    if key ~= "indent" then
      error(("json.encode: unknown key '%s'%s"):format(key, core.nearest(tostring(key), { "indent" })), 2)
    end
  end
  local text, problem = core.json_encode(value, options and options.indent)
  if not text then error("json.encode: " .. problem, 2) end
  return text
end

---Marks a table as an object, so that it becomes `{}` when it is empty. Those from `json.decode` are marked.
---@param members? table
---@return table
function M.object(members)
  return setmetatable(members or {}, OBJECT)
end

return M
