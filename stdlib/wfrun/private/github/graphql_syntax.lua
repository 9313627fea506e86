-- Parses a GraphQL document, with the variables of its request put in.
local core = require("wfrun.private.core")
local http = require("wfrun.private.github.http")

local M = {}

---A field, or with no `name` a fragment.
---@class wfrun.github.Selection
---@field name? string
---@field alias? string
---@field arguments table<string, any>
---@field spread? string The name of the fragment that it stands for.
---@field type? string The type that a fragment is on.
---@field selections? wfrun.github.Selection[]

---@class wfrun.github.Operation
---@field kind string
---@field name? string
---@field selections wfrun.github.Selection[]

---@class wfrun.github.Parser
---@field text string
---@field at integer
---@field depth integer
---@field variables table<string, any>

local MAX_TEXT, MAX_DEPTH = 1024 * 1024, 50
local CONSTANTS = { ["true"] = true, ["false"] = false, null = http.null }

---Ends the handler with an error in GraphQL's form, which has the status 200.
---@param message string
---@param type? string
---@return any never So that a call can follow `or`.
function M.fail(message, type)
  error(http.json({ errors = { { message = message, type = type } } }))
end

---@param parser wfrun.github.Parser
local function skip_blanks(parser)
  repeat
    local start = parser.at
    parser.at = parser.text:match("^[%s,]*()", start)
    parser.at = parser.text:match("^#[^\r\n]*()", parser.at) or parser.at
  until parser.at == start
end

---Takes the next token if it fits the pattern.
---@param parser wfrun.github.Parser
---@param pattern string
---@return string?
local function take(parser, pattern)
  skip_blanks(parser)
  local token = parser.text:match("^" .. pattern, parser.at)
  if token then parser.at = parser.at + #token end
  return token
end

---@param parser wfrun.github.Parser
---@param wanted string
---@return any never
local function fail_here(parser, wanted)
  return M.fail(("Parse error at byte %d of the query: %s was expected"):format(parser.at, wanted))
end

---@param parser wfrun.github.Parser
---@param symbol string
local function expect(parser, symbol)
  if not take(parser, "%" .. symbol) then fail_here(parser, "'" .. symbol .. "'") end
end

---@param parser wfrun.github.Parser
---@return string?
local function take_name(parser)
  return take(parser, "[%a_][%w_]*")
end

---@param parser wfrun.github.Parser
---@return string
local function expect_name(parser)
  return take_name(parser) or fail_here(parser, "a name")
end

---Calls `read_item` until the symbol that closes a list.
---@param parser wfrun.github.Parser
---@param closer string
---@param read_item fun()
local function read_until(parser, closer, read_item)
  parser.depth = parser.depth + 1
  if parser.depth > MAX_DEPTH then M.fail(("the query is nested deeper than %d levels"):format(MAX_DEPTH)) end
  while not take(parser, "%" .. closer) do
    read_item()
  end
  parser.depth = parser.depth - 1
end

---Reads a string after its first quote. Its escapes are JSON's.
---@param parser wfrun.github.Parser
---@return string
local function read_string(parser)
  local text, start = parser.text, parser.at
  local is_block = text:sub(start, start + 1) == '""'
  local quote, at = is_block and '"""' or '"', is_block and start + 2 or start
  while text:sub(at, at + #quote - 1) ~= quote do
    at = text:find('["\\]', at + (text:sub(at, at) == "\\" and 2 or 1)) or fail_here(parser, "the string's end")
  end
  parser.at = at + #quote
  if is_block then return (text:sub(start + 2, at - 1):gsub('\\"""', '"""')) end
  return core.from_json(text:sub(start - 1, at)) or fail_here(parser, "a valid string")
end

local read_pairs

---@param parser wfrun.github.Parser
---@return any
local function read_value(parser)
  if take(parser, "%$") then return parser.variables[expect_name(parser)] end
  if take(parser, '"') then return read_string(parser) end
  if take(parser, "{") then return read_pairs(parser, "}") end
  if take(parser, "%[") then
    local list = {}
    read_until(parser, "]", function()
      list[#list + 1] = read_value(parser)
    end)
    return list
  end
  local number = take(parser, "%-?%d[%d.eE+-]*")
  if number then return tonumber(number) or fail_here(parser, "a number") end
  local name = take_name(parser) or fail_here(parser, "a value")
  if CONSTANTS[name] ~= nil then return CONSTANTS[name] end
  return name
end

---@param parser wfrun.github.Parser
---@param closer string
---@return table<string, any>
function read_pairs(parser, closer)
  local values = http.object()
  read_until(parser, closer, function()
    local name = expect_name(parser)
    expect(parser, ":")
    values[name] = read_value(parser)
  end)
  return values
end

---@param parser wfrun.github.Parser
---@return table<string, any>
local function read_arguments(parser)
  return take(parser, "%(") and read_pairs(parser, ")") or http.object()
end

---@param parser wfrun.github.Parser
---@return boolean is_included Whether @skip and @include leave it in.
local function read_directives(parser)
  local is_included = true
  while take(parser, "@") do
    local name = expect_name(parser)
    local condition = read_arguments(parser)["if"] == true
    if name == "skip" and condition or name == "include" and not condition then is_included = false end
  end
  return is_included
end

---Reads a selection, but for its directives and its own selections.
---@param parser wfrun.github.Parser
---@return wfrun.github.Selection
local function read_selection(parser)
  if take(parser, "%.%.%.") then
    local name = take_name(parser)
    if name == "on" then return { type = expect_name(parser), arguments = {} } end
    return { spread = name, arguments = {} }
  end
  local alias = expect_name(parser)
  local name = take(parser, ":") and expect_name(parser) or alias
  return { name = name, alias = alias, arguments = read_arguments(parser) }
end

---Reads selections after their opening brace.
---@param parser wfrun.github.Parser
---@return wfrun.github.Selection[]
local function read_selections(parser)
  local selections = {}
  read_until(parser, "}", function()
    local selection = read_selection(parser)
    local is_included = read_directives(parser)
    if take(parser, "{") then selection.selections = read_selections(parser) end
    if is_included then selections[#selections + 1] = selection end
  end)
  return selections
end

---Reads an operation's variables, and gives those that the request lacks their defaults.
---@param parser wfrun.github.Parser
local function read_variables(parser)
  read_until(parser, ")", function()
    expect(parser, "$")
    local name = expect_name(parser)
    expect(parser, ":")
    take(parser, "[%[%s]*")
    expect_name(parser)
    take(parser, "[%]!%s]*")
    if not take(parser, "=") then return end
    local default = read_value(parser)
    if parser.variables[name] == nil then parser.variables[name] = default end
  end)
end

---@param text string
---@param variables table<string, any>
---@return wfrun.github.Operation[] operations
---@return table<string, wfrun.github.Selection> fragments
function M.parse(text, variables)
  if #text > MAX_TEXT then M.fail("the query is larger than the limit of 1 MiB") end
  local parser = { text = text, at = 1, depth = 0, variables = http.merged(variables) }
  local operations, fragments = {}, {}
  repeat
    local kind = take_name(parser)
    local definition = { kind = kind or "query", name = kind and take_name(parser) }
    if kind == "fragment" then
      if take_name(parser) ~= "on" then fail_here(parser, "'on'") end
      definition.type = expect_name(parser)
      fragments[definition.name] = definition
    else
      if take(parser, "%(") then read_variables(parser) end
      operations[#operations + 1] = definition
    end
    read_directives(parser)
    expect(parser, "{")
    definition.selections = read_selections(parser)
  until take(parser, "$")
  return operations, fragments
end

return M
