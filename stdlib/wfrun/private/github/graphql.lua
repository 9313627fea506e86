-- The GraphQL API: the queries by which actions find their comments and labels, and every mutation.
--
-- An object is a table of its fields, with its `__typename`. A field that takes arguments is a function of them.
local comments = require("wfrun.private.github.comments")
local core = require("wfrun.private.core")
local http = require("wfrun.private.github.http")
local issues = require("wfrun.private.github.issues")
local publish = require("wfrun.private.github.publish")
local pulls = require("wfrun.private.github.pulls")
local run = require("wfrun.private.github.run")
local syntax = require("wfrun.private.github.graphql_syntax")

local M = {}

local null = http.null

-- Fragments can multiply each other's fields.
local MAX_FIELDS, MAX_DEPTH = 200000, 100
-- The types that a fragment may be on and that an object here has, beside its own.
local INTERFACES = { Node = true, Comment = true, Actor = true, Labelable = true, Minimizable = true }

-- The objects.

---@param id any
---@param type string
---@return integer? The number in a made-up id of this type.
local function number_in(id, type)
  return math.tointeger(tonumber(tostring(id):match("^" .. type .. "_wfrun(%d+)$")))
end

---@param user table As the REST API has it.
---@return table
local function actor(user)
  local bot = user.login:match("^(.*)%[bot%]$")
  return { __typename = bot and "Bot" or "User", id = user.node_id, login = bot or user.login, url = user.html_url }
end

---Makes a field that gives pages of a list. A cursor is an item's position.
---@param items any[]
---@param describe fun(item: any): table
---@return fun(arguments: table): table
local function connection(items, describe)
  return function(arguments)
    local function count(name)
      return math.tointeger(tonumber(http.given(arguments[name]) or ""))
    end
    local first, last = math.max((count("after") or 0) + 1, 1), math.min((count("before") or #items + 1) - 1, #items)
    last = math.min(last, first + math.min(count("first") or #items, #items) - 1)
    first = math.max(first, last - math.min(count("last") or #items, #items) + 1)
    local nodes, edges = {}, {}
    for i = first, last do
      nodes[#nodes + 1] = describe(items[i])
      edges[#edges + 1] = { node = nodes[#nodes], cursor = tostring(i) }
    end
    local page = { hasNextPage = last < #items, hasPreviousPage = first > 1, startCursor = null, endCursor = null }
    if edges[1] then
      page.startCursor, page.endCursor = edges[1].cursor, edges[#edges].cursor
    end
    return { nodes = nodes, edges = edges, pageInfo = page, totalCount = #items }
  end
end

---@param record table
---@return table
local function comment(record)
  local described = comments.describe(record)
  return {
    __typename = "IssueComment",
    id = described.node_id,
    databaseId = record.id,
    url = described.html_url,
    body = record.body,
    author = actor(run.bot),
    viewerDidAuthor = true,
    isMinimized = record.minimized == true,
    createdAt = record.created_at,
    updatedAt = record.updated_at,
  }
end

---@param described table As the REST API has it.
---@return table
local function label(described)
  return http.merged(described, { __typename = "Label", id = described.node_id })
end

---@param arguments table
---@return table
local function issue_or_pull_request(arguments)
  local number = math.tointeger(tonumber(http.given(arguments.number) or ""))
    or syntax.fail("Argument 'number' must be an integer")
  local object = {
    __typename = issues.is_pull_request(number) and "PullRequest" or "Issue",
    id = http.node_id("Issue", number),
    number = number,
    url = issues.html_url(number),
    comments = connection(run.list("comment", { number = number }), comment),
  }
  if not issues.is_known(number) then return object end
  local known = pulls.is_known(number) and pulls.describe(number) or issues.describe(number)
  local head, base = known.head or {}, known.base or {}
  return http.merged(object, {
    title = known.title,
    body = http.given(known.body) or "",
    state = known.merged and "MERGED" or known.state:upper(),
    author = actor(known.user),
    labels = connection(known.labels, label),
    createdAt = known.created_at,
    updatedAt = known.updated_at,
    isDraft = known.draft,
    merged = known.merged,
    headRefName = head.ref,
    headRefOid = head.sha,
    baseRefName = base.ref,
    baseRefOid = base.sha,
  })
end

---@param arguments table
---@return boolean
local function is_own_repository(arguments)
  return (tostring(arguments.owner) .. "/" .. tostring(arguments.name)):lower() == run.github.repository:lower()
end

---@param arguments table
---@return table
local function repository(arguments)
  if not is_own_repository(arguments) then http.refuse_unserved() end
  local given = run.event.repository
  return {
    __typename = "Repository",
    id = given.node_id,
    name = given.name,
    nameWithOwner = run.github.repository,
    owner = actor(given.owner),
    url = run.html_url,
    defaultBranchRef = { name = given.default_branch },
    issue = issue_or_pull_request,
    pullRequest = issue_or_pull_request,
    issueOrPullRequest = issue_or_pull_request,
  }
end

local QUERY = {
  __typename = "Query",
  repository = repository,
  viewer = http.merged(actor(run.bot), { login = run.bot.login }),
}

-- The mutations.

---Makes the request for a route of the REST API.
---@param request wfrun.github.Request
---@param route wfrun.github.Route
---@param params table
---@param body? any
---@return wfrun.github.Request
local function as_rest(request, route, params, body)
  return http.merged(request, { route = route, params = params, body = http.object({ body = body }) })
end

---@param id any
---@return table record
local function find_comment(id)
  return run.find("comment", number_in(id, "IssueComment"))
    or syntax.fail(("Could not resolve to a node with the global id of '%s'"):format(id), "NOT_FOUND")
end

local MINIMIZE = { "", http.refuse_unserved, kind = "comment", says = "hide comment {id}" }
local ANY = { "", http.refuse_unserved, kind = "graphql", says = "run the GraphQL mutation {name}" }

---Those that later reads see. One that gives nil is held as any other is.
---@type table<string, fun(request: wfrun.github.Request, input: table): table?>
local MUTATIONS = {
  addComment = function(request, input)
    local subject = http.given(run.event.pull_request) or http.given(run.event.issue) or {}
    local number = input.subjectId == subject.node_id and subject.number or number_in(input.subjectId, "Issue")
    if not number then return nil end
    local made = comments.CREATE[2](as_rest(request, comments.CREATE, { number = number }, input.body)).json
    return { commentEdge = { node = comment(find_comment(made.node_id)) } }
  end,
  updateIssueComment = function(request, input)
    if not number_in(input.id, "IssueComment") then return nil end
    comments.UPDATE[2](as_rest(request, comments.UPDATE, { id = find_comment(input.id).id }, input.body))
    return { issueComment = comment(find_comment(input.id)) }
  end,
  deleteIssueComment = function(request, input)
    if not number_in(input.id, "IssueComment") then return nil end
    comments.DELETE[2](as_rest(request, comments.DELETE, { id = find_comment(input.id).id }))
    return {}
  end,
  minimizeComment = function(request, input)
    if not number_in(input.subjectId, "IssueComment") then return nil end
    local id = find_comment(input.subjectId).id
    return { minimizedComment = comment(run.update(as_rest(request, MINIMIZE, { id = id }), id, { minimized = true })) }
  end,
}

---Holds a mutation, or lists it as sent.
---@param request wfrun.github.Request
---@param field wfrun.github.Selection
---@return table result
local function mutate(request, field)
  local input = http.is_object(field.arguments.input) and field.arguments.input or {}
  if not request.was_sent and not MUTATIONS[field.name] then http.refuse_unserved() end
  local result = not request.was_sent and MUTATIONS[field.name](request, input)
  if not result then
    run.store(
      as_rest(request, ANY, { name = field.name }),
      { details = { name = field.name, arguments = field.arguments } }
    )
  end
  return http.merged(result or {}, { clientMutationId = input.clientMutationId })
end

-- Running an operation.

---@class wfrun.github.Execution
---@field fragments table<string, wfrun.github.Selection>
---@field visited integer
---@field is_lenient? boolean A field that an object lacks is null, or an object of nulls, and not a refusal.

---Lists the fields among some selections, with those of the fragments that fit the type.
---@param execution wfrun.github.Execution
---@param selections wfrun.github.Selection[]
---@param type string? Nil lets all fragments fit.
---@param depth integer
---@param fields? wfrun.github.Selection[]
---@return wfrun.github.Selection[]
local function fields_of(execution, selections, type, depth, fields)
  fields = fields or {}
  execution.visited = execution.visited + #selections
  if execution.visited > MAX_FIELDS or depth > MAX_DEPTH then syntax.fail("the query selects too many fields") end
  for _, selection in ipairs(selections) do
    local fragment = selection
    if selection.spread then
      fragment = execution.fragments[selection.spread] or syntax.fail("no fragment is named " .. selection.spread)
    end
    if selection.name then
      fields[#fields + 1] = selection
    elseif not type or not fragment.type or fragment.type == type or INTERFACES[fragment.type] then
      fields_of(execution, fragment.selections or {}, type, depth + 1, fields)
    end
  end
  return fields
end

---Gives what some selections pick from a value.
---@param execution wfrun.github.Execution
---@param value any
---@param selections wfrun.github.Selection[]?
---@param depth integer
---@return any
local function select_from(execution, value, selections, depth)
  if type(value) ~= "table" then return value end
  if not selections then syntax.fail("a field that is an object must have selections") end
  if not http.is_object(value) then
    return http.map(value, function(item)
      return select_from(execution, item, selections, depth)
    end)
  end
  local picked = http.object()
  for _, field in ipairs(fields_of(execution, assert(selections), value.__typename, depth)) do
    local inner = value[field.name]
    if type(inner) == "function" then inner = inner(field.arguments) end
    if inner == nil and not execution.is_lenient then http.refuse_unserved() end
    if inner == nil then inner = field.selections and http.object() or null end
    inner = select_from(execution, inner, field.selections, depth + 1)
    local earlier = picked[field.alias]
    picked[field.alias] = http.is_object(earlier) and http.is_object(inner) and http.merged(earlier, inner) or inner
  end
  return picked
end

---@param value any An argument.
---@return boolean
local function holds_made_up_id(value)
  if type(value) == "string" then return value:find("^%a+_wfrun%x+$") ~= nil end
  for _, inner in next, type(value) == "table" and value or {} do
    if holds_made_up_id(inner) then return true end
  end
  return false
end

---Says why an operation is not sent under --publish; nil if it is.
---@param execution wfrun.github.Execution
---@param selections wfrun.github.Selection[]
---@param depth integer
---@return string? reason
local function why_held(execution, selections, depth)
  for _, field in ipairs(fields_of(execution, selections, nil, depth)) do
    if holds_made_up_id(field.arguments) then return "it is about something that is made up or was held" end
    if field.name == "createCommitOnBranch" and run.facts.uncommitted[1] then return publish.UNCOMMITTED end
    local reason = publish.why_number_is_local(tonumber(http.given(field.arguments.number) or ""))
      or publish.why_value_is_local(field.arguments)
      or why_held(execution, field.selections or {}, depth + 1)
    if reason then return reason end
  end
  return nil
end

---Says whether a query is about the run's repository, or only about who asks with a placeholder.
---@param request wfrun.github.Request
---@param fields wfrun.github.Selection[]
---@return boolean
local function is_about_the_run(request, fields)
  for _, field in ipairs(fields) do
    if field.name == "repository" and is_own_repository(field.arguments) then return true end
    if holds_made_up_id(field.arguments) then return true end
  end
  return #fields == 1 and fields[1].name == "viewer" and not request.has_real_token
end

---@param operations wfrun.github.Operation[]
---@param name string?
---@return wfrun.github.Operation
local function choose_operation(operations, name)
  local chosen = http.map(operations, function(operation)
    return (not name or name == "" or operation.name == name) and operation
  end)
  if #chosen ~= 1 then syntax.fail("operationName must name one of the query's operations") end
  return chosen[1]
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
function M.answer(request)
  if request.method ~= "POST" then http.refuse_unserved() end
  local body =
    http.fields(request.body, { query = http.STRING, variables = http.ANY, operationName = http.STRING }, "query")
  local variables = type(body.variables) == "string" and core.from_json(body.variables) or body.variables
  local operations, fragments = syntax.parse(body.query, http.is_object(variables) and variables or {})
  local operation, execution = choose_operation(operations, body.operationName), { fragments = fragments, visited = 0 }
  local fields, is_mutation = fields_of(execution, operation.selections, nil, 0), operation.kind == "mutation"
  if not is_mutation and operation.kind ~= "query" then http.refuse_unserved() end

  if request.publishes and not request.was_sent then
    request.reason = why_held(execution, fields, 0)
    if not request.reason then return { forward = true, is_write = is_mutation } end
  end
  if not is_mutation then
    if not is_about_the_run(request, fields) then return { forward = true } end
    return http.json({ data = select_from(execution, QUERY, fields, 0) })
  end
  local data = http.object()
  execution.is_lenient = true
  for _, field in ipairs(fields) do
    data[field.alias] = select_from(execution, mutate(request, field), field.selections or {}, 1)
  end
  return http.json({ data = data })
end

return M
