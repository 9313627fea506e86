-- What the handlers of the API share: JSON, refusals, the fields of a request, and paging.
local core = require("wfrun.private.core")

local M = {}

---@class wfrun.github.Request
---@field method string HEAD comes as GET.
---@field path string Decoded, and below the API's address.
---@field query table<string, string>
---@field accept string
---@field body any Its JSON; an empty object if it has none.
---@field upload? { size: integer, sha256: string, content_type?: string } The body of a release's asset.
---@field has_real_token boolean
---@field is_stranger boolean It has no token, and may come from outside the job.
---@field publishes? boolean It may be sent to GitHub, even if it is a write.
---@field reason? string Why it is not sent in spite of --publish.
---@field was_sent? boolean It has been sent, and GitHub has accepted it.
---@field url string The real API's address for `path`.
---@field route wfrun.github.Route
---@field params table<string, any> What stood for the blanks of the route's path.

---An answer has a `status`, and at most one of the fields from `json` on.
---@class wfrun.github.Answer
---@field status? integer
---@field type? string The content type of `text`, `git` or `asset`.
---@field links? string The Link header.
---@field errors? table[] The details of a refusal.
---@field is_write? boolean Of a request that is forwarded.
---@field json? any
---@field text? string
---@field git? wfrun.github.GitCommand Its output is the body.
---@field asset? string The digest of a stored asset.
---@field artifact? table The label of an artifact, to which the caller is redirected.
---@field message? string Refuses the request.
---@field unserved? boolean Refuses the request as one that we do not serve.
---@field forward? boolean The real API is to answer.

---@class wfrun.github.Route
---@field [1] string The method, and the path below the repository. `{name}` is one part, and `{name*}` several.
---@field [2] fun(request: wfrun.github.Request): wfrun.github.Answer
---@field kind? string The kind of write that it makes or reads back. Under --publish, GitHub answers instead.
---@field says? string A write's description. `{name}` is a blank of the path, or a field of the body or query.
---@field is_git? boolean It makes or reads git's objects or refs.

M.null = core.null

local OBJECT = { __object = true }

---Marks a table as a JSON object, which an empty one would otherwise not be.
---@param fields? table
---@return table
function M.object(fields)
  return setmetatable(fields or {}, OBJECT)
end

---@param value any
---@return boolean
function M.is_object(value)
  return type(value) == "table" and (getmetatable(value) ~= nil or type(next(value)) == "string")
end

---Turns JSON's null into nil.
---@generic T
---@param value T
---@return T?
function M.given(value)
  if value ~= M.null then return value end
  return nil
end

---Makes an object with the fields of all the tables. The last one that has a field wins.
---@param ... table
---@return table
function M.merged(...)
  local all = M.object()
  for _, fields in ipairs({ ... }) do
    for key, value in next, fields do
      all[key] = value
    end
  end
  return all
end

---Gives what `convert` gives for each item, leaving out nil and false.
---@param list any[]
---@param convert fun(item: any): any
---@return any[]
function M.map(list, convert)
  local converted = {}
  for _, item in ipairs(list) do
    converted[#converted + 1] = convert(item) or nil
  end
  return converted
end

---@param list table[]
---@param id integer
---@return table?
function M.with_id(list, id)
  for _, item in ipairs(list) do
    if item.id == id then return item end
  end
  return nil
end

---@param list any[]
---@return any[]
function M.reversed(list)
  local reversed = {}
  for i = #list, 1, -1 do
    reversed[#reversed + 1] = list[i]
  end
  return reversed
end

---@param milliseconds? number Since 1970.
---@return any time Null if there is none.
function M.time(milliseconds)
  if not milliseconds then return M.null end
  return os.date("!%Y-%m-%dT%H:%M:%SZ", math.floor(milliseconds / 1000))
end

---Percent-encodes text for a URL, but for its slashes.
---@param text string
---@return string
function M.escape(text)
  return (text:gsub("[^%w%-._~/]", function(character)
    return ("%%%02X"):format(character:byte())
  end))
end

---Makes a GraphQL id, in the form that the payloads have too. GitHub takes it for none of its own.
---@param type string GraphQL's name for it.
---@param id string|integer
---@return string
function M.node_id(type, id)
  return type .. "_wfrun" .. id
end

---Ends the handler with an error for the caller.
---@param status integer
---@param message string
---@param errors? table[]
---@return any never So that a call can follow `or`.
function M.refuse(status, message, errors)
  error({ status = status, message = message, errors = errors })
end

---Ends the handler, as for a call that has no route.
---@return any never
function M.refuse_unserved()
  error({ unserved = true })
end

---Gives the value, or ends the handler with a 404 if there is none.
---@param value any
---@return any
function M.found(value)
  return value or M.refuse(404, "Not Found")
end

---@param field string
---@param code "missing_field"|"invalid"|"already_exists"
---@param message string
---@return any never
function M.refuse_field(field, code, message)
  return M.refuse(422, "Validation Failed", { { field = field, code = code, message = message } })
end

---@param json any
---@param status? integer
---@return wfrun.github.Answer
function M.json(json, status)
  return { status = status or 200, json = json }
end

---@type wfrun.github.Answer
M.NO_CONTENT = { status = 204 }

---Says whether the request asks for one of GitHub's media types, such as "raw" or "diff".
---@param request wfrun.github.Request
---@param name string
---@return boolean
function M.accepts(request, name)
  local accept = request.accept
  return (accept:find("vnd.github." .. name, 1, true) or accept:find("vnd.github.v3." .. name, 1, true)) ~= nil
end

local MAX_TEXT = 65536

---@type table<string, fun(value: any): boolean>
local FITS = {
  ["a string"] = function(value)
    return type(value) == "string"
  end,
  ["a string of at most 65536 characters"] = function(value)
    return type(value) == "string" and (utf8.len(value) or #value) <= MAX_TEXT
  end,
  ["an integer"] = function(value)
    return math.type(value) == "integer"
  end,
  ["true or false"] = function(value)
    return type(value) == "boolean"
  end,
  ["an array"] = function(value)
    return type(value) == "table" and not M.is_object(value)
  end,
  ["an object"] = M.is_object,
  ["anything"] = function()
    return true
  end,
}

M.STRING, M.TEXT, M.INTEGER = "a string", "a string of at most 65536 characters", "an integer"
M.BOOLEAN, M.ARRAY, M.OBJECT, M.ANY = "true or false", "an array", "an object", "anything"

---@param name string
---@param value any
---@param wanted string|string[]
local function check_field(name, value, wanted)
  if type(wanted) == "string" then
    if not FITS[wanted](value) then M.refuse_field(name, "invalid", ("'%s' must be %s"):format(name, wanted)) end
    return
  end
  for _, choice in ipairs(wanted) do
    if value == choice then return end
  end
  M.refuse_field(name, "invalid", ("'%s' must be one of %s"):format(name, table.concat(wanted, ", ")))
end

---Checks an object from a request, and gives those of its fields that are known and not null.
---@param object any
---@param known table<string, string|string[]> For each field, one of the types above or a list of choices.
---@param required? string The names of those that must be there and not empty, with spaces between.
---@return table
function M.fields(object, known, required)
  if not M.is_object(object) then M.refuse(422, "Invalid request: an object was expected") end
  local fields = M.object()
  for name, wanted in pairs(known) do
    fields[name] = M.given(object[name])
    if fields[name] ~= nil then check_field(name, fields[name], wanted) end
  end
  for name in (required or ""):gmatch("%S+") do
    if (fields[name] or "") == "" then M.refuse_field(name, "missing_field", ("'%s' is missing"):format(name)) end
  end
  return fields
end

---Says whether each parameter of the query that `values` names is absent, empty or equal to its value there.
---@param request wfrun.github.Request
---@param values table<string, any>
---@return boolean
function M.matches(request, values)
  for name, value in next, values do
    local wanted = request.query[name] or ""
    if wanted ~= "" and wanted ~= value then return false end
  end
  return true
end

---@param text? string
---@param otherwise integer
---@param most integer
---@return integer
local function read_count(text, otherwise, most)
  local count = tonumber((text or ""):match("^%d+$") or "") or 0
  if count < 1 then return otherwise end
  return math.floor(math.min(count, most))
end

---@param request wfrun.github.Request
---@param page integer
---@param relation string
---@return string
local function link(request, page, relation)
  local parameters = {}
  for name, value in pairs(M.merged(request.query, { page = tostring(page) })) do
    parameters[#parameters + 1] = M.escape(name) .. "=" .. M.escape(value)
  end
  return ('<%s?%s>; rel="%s"'):format(request.url, table.concat(parameters, "&"), relation)
end

---Works out which of `total` items the request's page has.
---@param request wfrun.github.Request
---@param total integer
---@param usual_size? integer 30 by default.
---@return integer skipped
---@return integer size
---@return string? links
function M.page_bounds(request, total, usual_size)
  local size = read_count(request.query.per_page, usual_size or 30, 100)
  local page, last = read_count(request.query.page, 1, 10000000), math.max(math.ceil(total / size), 1)
  local links = {}
  if page > 1 then links[#links + 1] = link(request, page - 1, "prev") end
  if page < last then links[#links + 1] = link(request, page + 1, "next") end
  if page ~= last then links[#links + 1] = link(request, last, "last") end
  if page > 1 then links[#links + 1] = link(request, 1, "first") end
  return (page - 1) * size, size, links[1] and table.concat(links, ", ")
end

---Answers with one page of a list.
---@param request wfrun.github.Request
---@param items any[]
---@param describe fun(item: any): table
---@param options? { key?: string, size?: integer } With a `key`, the page is under it, beside `total_count`.
---@return wfrun.github.Answer
function M.page(request, items, describe, options)
  options = options or {}
  local skipped, size, links = M.page_bounds(request, #items, options.size)
  local json = M.map(table.move(items, skipped + 1, math.min(skipped + size, #items), 1, {}), describe)
  if options.key then json = { total_count = #items, [options.key] = json } end
  return { status = 200, json = json, links = links }
end

return M
