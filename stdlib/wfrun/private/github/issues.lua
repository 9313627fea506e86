-- The API's issues and labels. A pull request is an issue too, so pulls.lua builds on this.
--
-- The event's issue or pull request is the only one that the run knows from the start. A record of the kind
-- "issue" has what held writes have changed in one, with labels and users by name, or all of one that they made.
local core = require("wfrun.private.core")
local http = require("wfrun.private.github.http")
local run = require("wfrun.private.github.run")

local M = {}

local null, ARRAY, STRING, TEXT = http.null, http.ARRAY, http.STRING, http.TEXT

-- The most labels of an issue, and more than GitHub takes of assignees or reviewers.
local MAX_NAMES = 100

---@param number integer
---@return table? The event's issue or pull request, if it has this number.
function M.from_event(number)
  for _, key in ipairs({ "pull_request", "issue" }) do
    local object = http.given(run.event[key])
    if object and tonumber(object.number) == number then return object end
  end
  return nil
end

---Says whether the run knows all of an issue or a pull request.
---@param number integer
---@return boolean
function M.is_known(number)
  return M.from_event(number) ~= nil or run.is_made_up(number) and run.find("issue", number) ~= nil
end

---Lists the numbers of all that it knows, newest first.
---@return integer[]
function M.numbers()
  local numbers = http.map(http.reversed(run.list("issue")), function(record)
    return record.id
  end)
  local subject = http.given(run.event.pull_request) or http.given(run.event.issue)
  numbers[#numbers + 1] = subject and tonumber(subject.number)
  return numbers
end

---@param number integer
---@return boolean
function M.is_pull_request(number)
  local object = M.from_event(number) or run.find("issue", number) or {}
  return object.head ~= nil or object.pull_request ~= nil
end

---@param number integer
---@return string
function M.html_url(number)
  return ("%s/%s/%d"):format(run.html_url, M.is_pull_request(number) and "pull" or "issues", number)
end

-- Labels and users.

---Reads a list of labels or users, each of which is a name or an object with one.
---@param field string
---@param list any
---@return string[]
function M.read_names(field, list)
  if type(list) ~= "table" or http.is_object(list) or #list > MAX_NAMES then
    http.refuse_field(field, "invalid", ("'%s' must be an array of at most %d names"):format(field, MAX_NAMES))
  end
  local seen = {}
  return http.map(list, function(item)
    local name = type(item) == "table" and (item.name or item.login) or item
    if type(name) ~= "string" or name == "" then
      http.refuse_field(field, "invalid", ("each of '%s' must be a name"):format(field))
    end
    if seen[name:lower()] then return nil end
    seen[name:lower()] = true
    return name
  end)
end

---@param number integer
---@param field "labels"|"assignees"|"requested_reviewers"
---@return string[]
local function names_of(number, field)
  local changed, given = run.find("issue", number) or {}, M.from_event(number) or {}
  return changed[field] or M.read_names(field, http.given(given[field]) or {})
end

---Holds a write that adds names to one of an issue's lists, or with DELETE removes them.
---@param request wfrun.github.Request
---@param field "labels"|"assignees"|"requested_reviewers"
---@param names string[]
function M.change_names(request, field, names)
  local number, removed = request.params.number, {}
  local all = table.move(names_of(number, field), 1, MAX_NAMES, 1, {})
  for _, name in ipairs(names) do
    if request.method == "DELETE" then
      removed[name:lower()] = true
    else
      all[#all + 1] = name
    end
  end
  local kept = http.map(all, function(name)
    return not removed[name:lower()] and name
  end)
  run.update(request, number, { [field] = M.read_names(field, kept) })
end

---@param name string
---@return table? The label, if a held write has made it or the event has it.
local function find_label(name)
  local subject = http.given(run.event.pull_request) or http.given(run.event.issue) or {}
  for _, labels in ipairs({ run.list("label"), http.given(subject.labels) or {} }) do
    for _, label in ipairs(labels) do
      if type(label) == "table" and tostring(label.name):lower() == name:lower() then return label end
    end
  end
  return nil
end

---@param name string
---@return table
function M.describe_label(name)
  local label, id = find_label(name) or {}, 0
  for i = 1, #name do -- a label without a record has an id that follows from its name
    id = (id * 31 + name:byte(i)) % 2147483647
  end
  return {
    id = label.id or id,
    node_id = label.node_id or http.node_id("Label", label.id or id),
    url = run.url .. "/labels/" .. http.escape(name),
    name = label.name or name,
    color = label.color or "ededed",
    description = label.description or null,
    default = false,
    archived_at = null,
    archived_by = null,
  }
end

-- Issues.

---Gives the fields that an issue and a pull request have in common, as they are now.
---@param number integer
---@return table
function M.common_fields(number)
  local given, changed = M.from_event(number) or {}, run.find("issue", number) or {}
  local defaults = { title = "", body = null, state = "open", locked = false, closed_at = null, user = run.bot }
  local fields = {}
  for key, default in next, defaults do
    fields[key] = changed[key] or given[key] or default
  end
  fields.number = number
  fields.created_at = given.created_at or changed.created_at
  fields.updated_at = changed.updated_at or given.updated_at
  if changed.state then fields.closed_at = changed.state == "closed" and changed.updated_at or null end
  fields.labels = http.map(names_of(number, "labels"), M.describe_label)
  fields.assignees = http.map(names_of(number, "assignees"), core.api_user)
  fields.assignee = fields.assignees[1] or null
  fields.comments = #run.list("comment", { number = number })
  return fields
end

---@param number integer
---@return table
function M.describe(number)
  local url, html_url = ("%s/issues/%d"):format(run.url, number), M.html_url(number)
  local issue = {
    id = number,
    node_id = http.node_id("Issue", number),
    url = url,
    html_url = html_url,
    repository_url = run.url,
    comments_url = url .. "/comments",
    events_url = url .. "/events",
    labels_url = url .. "/labels{/name}",
    milestone = null,
    author_association = "NONE",
  }
  if M.is_pull_request(number) then
    issue.pull_request = {
      url = ("%s/pulls/%d"):format(run.url, number),
      html_url = html_url,
      diff_url = html_url .. ".diff",
      patch_url = html_url .. ".patch",
    }
  end
  local given = M.from_event(number)
  return http.merged(issue, given == run.event.issue and given or {}, M.common_fields(number))
end

---Gives the path's `{number}`. One that the run does not know is not served, since GitHub may well have it.
---@param request wfrun.github.Request
---@return integer
function M.known_number(request)
  if not M.is_known(request.params.number) then http.refuse_unserved() end
  return request.params.number
end

---Says whether an issue is in the state that a request for a list asks for.
---@param request wfrun.github.Request
---@param issue table
---@return boolean
function M.has_wanted_state(request, issue)
  local wanted = request.query.state or "open"
  return wanted == "all" or wanted == issue.state
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_issues(request)
  local numbers = http.map(M.numbers(), function(number)
    local labels = "," .. table.concat(names_of(number, "labels"), ","):lower() .. ","
    for wanted in (request.query.labels or ""):lower():gmatch("[^,]+") do
      if not labels:find("," .. wanted .. ",", 1, true) then return nil end
    end
    return M.has_wanted_state(request, M.common_fields(number)) and number
  end)
  return http.page(request, numbers, M.describe)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_issue(request)
  return http.json(M.describe(M.known_number(request)))
end

---@param request wfrun.github.Request
---@param required? string
---@return table
local function read_issue(request, required)
  local known = { title = TEXT, body = TEXT, state = { "open", "closed" }, labels = ARRAY, assignees = ARRAY }
  local fields = http.fields(request.body, known, required)
  for _, name in ipairs({ "labels", "assignees" }) do
    fields[name] = fields[name] and M.read_names(name, fields[name])
  end
  return fields
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_issue(request)
  return http.json(M.describe(run.create(request, read_issue(request, "title")).id), 201)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function update_issue(request)
  run.update(request, request.params.number, read_issue(request))
  return http.json(M.describe(request.params.number))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function change_assignees(request)
  local names = http.fields(request.body, { assignees = ARRAY }).assignees
  M.change_names(request, "assignees", M.read_names("assignees", names or {}))
  return http.json(M.describe(request.params.number), request.method == "POST" and 201 or 200)
end

---@param number integer
---@return wfrun.github.Answer
local function answer_with_labels(number)
  return http.json(http.map(names_of(number, "labels"), M.describe_label))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_labels_of(request)
  local number = request.params.number
  if not (run.find("issue", number) or {}).labels then M.known_number(request) end
  return http.page(request, names_of(number, "labels"), M.describe_label)
end

---Adds labels, or with PUT replaces them.
---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function write_labels(request)
  local body, number = request.body, request.params.number
  local names = M.read_names("labels", http.is_object(body) and (body.labels or {}) or body)
  request.params.labels = names
  if request.method == "PUT" then
    run.update(request, number, { labels = names })
  else
    M.change_names(request, "labels", names)
  end
  return answer_with_labels(number)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function remove_label(request)
  local number, name = request.params.number, request.params.name
  local is_there = not M.is_known(number)
  for _, label in ipairs(names_of(number, "labels")) do
    is_there = is_there or label:lower() == name:lower()
  end
  if not is_there then http.refuse(404, "Label does not exist") end
  M.change_names(request, "labels", { name })
  return answer_with_labels(number)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function remove_labels(request)
  run.update(request, request.params.number, { labels = {} })
  return http.NO_CONTENT
end

-- The repository's labels.

local LABEL_FIELDS = { name = STRING, new_name = STRING, color = STRING, description = STRING }

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_labels(request)
  return http.page(request, run.list("label"), function(label)
    return M.describe_label(label.name)
  end)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_label(request)
  return http.json(M.describe_label(http.found(find_label(request.params.name)).name))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_label(request)
  local fields = http.fields(request.body, LABEL_FIELDS, "name")
  if find_label(fields.name) then http.refuse_field("name", "already_exists", "there is a label of that name") end
  return http.json(M.describe_label(run.create(request, fields).name), 201)
end

---Changes a label. One that the run has not made is taken to be on GitHub.
---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function update_label(request)
  local fields, old = http.fields(request.body, LABEL_FIELDS), find_label(request.params.name) or {}
  fields.name, fields.new_name = fields.new_name or request.params.name, nil
  local label = run.find("label", old.id) and run.update(request, old.id, fields) or run.create(request, fields)
  return http.json(M.describe_label(label.name))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function delete_label(request)
  local old = find_label(request.params.name) or {}
  run.store(request, { subject = run.find("label", old.id) and old.id, deleted = true })
  return http.NO_CONTENT
end

---@type wfrun.github.Route[]
M.routes = {
  { "GET /issues", list_issues, kind = "issue" },
  { "GET /issues/{number}", get_issue, kind = "issue" },
  { "POST /issues", create_issue, kind = "issue", says = "open an issue: {title}" },
  { "PATCH /issues/{number}", update_issue, kind = "issue", says = "edit #{number}" },
  { "POST /issues/{number}/assignees", change_assignees, kind = "issue", says = "assign #{number} to {assignees}" },
  {
    "DELETE /issues/{number}/assignees",
    change_assignees,
    kind = "issue",
    says = "unassign {assignees} from #{number}",
  },
  { "GET /issues/{number}/labels", list_labels_of, kind = "issue" },
  { "POST /issues/{number}/labels", write_labels, kind = "issue", says = "label #{number} with {labels}" },
  { "PUT /issues/{number}/labels", write_labels, kind = "issue", says = "set the labels of #{number} to {labels}" },
  { "DELETE /issues/{number}/labels", remove_labels, kind = "issue", says = "remove all labels from #{number}" },
  { "DELETE /issues/{number}/labels/{name*}", remove_label, kind = "issue", says = "remove {name} from #{number}" },
  { "GET /labels", list_labels, kind = "label" },
  { "GET /labels/{name*}", get_label, kind = "label" },
  { "POST /labels", create_label, kind = "label", says = "create the label {name}" },
  { "PATCH /labels/{name*}", update_label, kind = "label", says = "edit the label {name}" },
  { "DELETE /labels/{name*}", delete_label, kind = "label", says = "delete the label {name}" },
}

return M
