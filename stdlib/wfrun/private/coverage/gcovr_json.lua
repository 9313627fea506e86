-- Reads the counts in gcovr's JSON.
local json = require("wfrun.json")
local tracefile = require("wfrun.private.coverage.tracefile")

local M = {}

---Escapes the brackets in a JSON text's strings, so that patterns can find its parts. The whole may be too large to
---decode at once.
---@param text string
---@return string
local function with_plain_strings(text)
  local function escape(character)
    return ("\\u%04x"):format(character:byte())
  end
  return (
    text:gsub('\\([\\"])', escape):gsub('"[^"]*"', function(quoted)
      return (quoted:gsub("[][{}]", escape))
    end)
  )
end

---@param object string
---@param key string
---@return fun(): string?
local function objects_in(object, key)
  return (object:match('"' .. key .. '":%s*(%b[])') or ""):gmatch("%b{}")
end

---@param file wfrun.FileCounts
---@param object string One of the `files` in gcovr's JSON.
local function add_file(file, object)
  for text in objects_in(object, "lines") do
    local line = json.decode(text)
    if not line["gcovr/noncode"] and not line["gcovr/excluded"] then
      tracefile.add_line(file, line.line_number, line.count)
      for index, branch in ipairs(line.branches or {}) do
        tracefile.add_branch(file, line.line_number, "0," .. index - 1, branch.count)
      end
    end
  end
  for text in objects_in(object, "functions") do
    local found = json.decode(text)
    local name = found.demangled_name or found.name
    if type(name) == "string" and not found["gcovr/excluded"] then
      tracefile.add_function(file, name, found.lineno, found.execution_count or 0)
    end
  end
end

---Adds up the counts. Raises if the text is cut short.
---@param text string
---@param name string For messages.
---@param file_for fun(path: string): wfrun.FileCounts? Where the counts of a source go, if anywhere.
function M.read(text, name, file_for)
  local whole = with_plain_strings(text):match("^%b{}")
  if not whole then error(name .. " cannot be read: it is cut short", 0) end
  for object in objects_in(whole, "files") do
    local file = file_for(json.decode(object:match('"file":%s*("[^"]*")')))
    if file then add_file(file, object) end
  end
end

return M
