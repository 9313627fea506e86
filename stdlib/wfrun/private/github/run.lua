-- The run as the API knows it: its constant facts, and its jobs and held writes so far.
--
-- A record is what the held writes with one `kind` and `subject` add up to, such as a comment after its edits.
-- The journal has the writes of the other jobs. This job's own count at once, since on a cluster's node they
-- take a while to get there.
local core = require("wfrun.private.core")
local http = require("wfrun.private.github.http")

---@class wfrun.github.Facts
---@field github table The run's `github` context, with the real API's addresses.
---@field sha string The commit under test. `github.sha` may be any text, since a repository's files can set it.
---@field job integer This job's number.
---@field workflow? string The id of this job's workflow, in a run of several.
---@field is_pull_request_named boolean The user gave its number.
---@field uncommitted string[] The commits that hold uncommitted work.
---@field local_merge? string A pull request's merge commit, if wfrun made it.

local facts = core.api_facts()
local github = facts.github

local M = {
  facts = facts,
  github = github,
  event = github.event,
  ---The repository's address in the API, and on the web.
  url = github.api_url .. "/repos/" .. github.repository,
  html_url = github.server_url .. "/" .. github.repository,
  ---Who the held writes are by.
  bot = core.api_user("github-actions[bot]"),
  ---The `run.start` event.
  start = {},
  ---The events of each job that has begun or ended, merged, with `started`, `ended` and `steps`.
  ---@type table<integer, table>
  jobs = {},
}

-- An id ends in the number of the job that made it, so jobs on different machines never make the same one.
local JOBS = 10000
local MAX_HELD_BYTES = 16 * 1024 * 1024

---@type table<string, table<integer, table>>
local records = {}
---@type table<integer, true>
local made_up = {}
local highest_id, held_bytes = 0, 0

---@param write table A `github.write` event.
---@return table? record
local function apply(write)
  local subject = write.subject
  if write.sent or math.type(subject) ~= "integer" then return nil end
  records[write.kind] = records[write.kind] or {}
  local of_kind, details = records[write.kind], write.details or {}
  if details.id == subject then
    made_up[subject] = true
    highest_id = math.max(highest_id, subject)
  end
  if write.deleted then
    of_kind[subject] = nil
  else
    local time = http.time(write.time)
    of_kind[subject] = http.merged(of_kind[subject] or { created_at = time }, details, { updated_at = time })
  end
  return of_kind[subject]
end

---@param event table
local function add_progress(event)
  local job = M.jobs[event.job] or { steps = {} }
  local moment = event.type:find("start$") and { started = event.time } or { ended = event.time }
  if event.step then
    job.steps[event.step] = http.merged(job.steps[event.step] or {}, event, moment)
  else
    M.jobs[event.job] = http.merged(job, event, moment)
  end
end

---Reads what has happened in the run since the last call.
function M.catch_up()
  for _, event in ipairs(core.api_events()) do
    if event.type == "run.start" then
      M.start = event
    elseif event.type ~= "github.write" then
      add_progress(event)
    elseif event.job ~= facts.job then
      apply(event)
    end
  end
end

---@param kind string
---@param id integer?
---@return table? record
function M.find(kind, id)
  return (records[kind] or {})[id]
end

---Lists the records of a kind, oldest first.
---@param kind string
---@param where? table<string, any> The values that their fields must have.
---@return table[]
function M.list(kind, where)
  local list = {}
  for _, record in pairs(records[kind] or {}) do
    local fits = true
    for key, value in next, where or {} do
      fits = fits and record[key] == value
    end
    if fits then list[#list + 1] = record end
  end
  return list
end

---Says whether an id or a number is that of something which a held write has made.
---@param id number?
---@return boolean
function M.is_made_up(id)
  return made_up[id] == true
end

---Gives the id for the next thing that this job makes.
---@return integer
function M.next_id()
  return (math.floor(highest_id / JOBS) + 1) * JOBS + facts.job % JOBS
end

---Shows a value in a description: the first line of a text, a commit's id cut short, or a list with commas.
---@param value any
---@return string
local function shown(value)
  if type(value) == "table" then return value[1] and table.concat(http.map(value, shown), ", ") or "none" end
  local text = tostring(value):match("%S[^\r\n]*") or ""
  return #text == 40 and not text:find("%X") and text:sub(1, 7) .. "…" or text
end

---Fills the blanks of the route's description.
---@param request wfrun.github.Request
---@return string
local function describe(request)
  local body = http.is_object(request.body) and request.body or {}
  local text = request.route.says:gsub("{([%w_]+)}", function(name)
    return shown(request.params[name] or http.given(body[name]) or request.query[name] or "")
  end)
  return (text:gsub(": $", ""):gsub("  +", " "))
end

---@param value any
---@return integer bytes About as many as its JSON has.
local function size_of(value)
  if type(value) ~= "table" then return #tostring(value) + 3 end
  local size = 2
  for key, inner in next, value do
    size = size + size_of(key) + size_of(inner)
  end
  return size
end

---Stores the request as a write, which the summary lists.
---@param request wfrun.github.Request
---@param write { subject?: integer, details?: table, deleted?: boolean }
---@return table record What the subject is now, if there is one.
function M.store(request, write)
  write = http.merged(write, {
    kind = request.route.kind,
    description = describe(request),
    sent = request.was_sent,
    reason = request.reason,
  })
  local size = size_of(write)
  if held_bytes + size > MAX_HELD_BYTES and not request.was_sent then
    http.refuse(403, "the job's held writes would be larger than the limit of 16 MiB")
  end
  held_bytes = held_bytes + size
  core.api_store_write(write)
  write.time = os.time() * 1000
  return apply(write) or {}
end

---Holds a write that makes a record.
---@param request wfrun.github.Request
---@param ... table Its fields.
---@return table record
function M.create(request, ...)
  local id = M.next_id()
  return M.store(request, { subject = id, details = http.merged(http.merged(...), { id = id }) })
end

---Holds a write that changes fields of a record.
---@param request wfrun.github.Request
---@param subject integer
---@param fields table
---@return table record
function M.update(request, subject, fields)
  return M.store(request, { subject = subject, details = http.object(fields) })
end

---Gives the record of the route's kind that the path's `{id}` names, or ends the handler with a 404.
---@param request wfrun.github.Request
---@return table record
function M.record_for(request)
  return http.found(M.find(request.route.kind, request.params.id))
end

---The handler that deletes that record.
---@param request wfrun.github.Request
---@return wfrun.github.Answer
function M.delete(request)
  M.store(request, { subject = M.record_for(request).id, deleted = true })
  return http.NO_CONTENT
end

---Makes the handler that answers with that record.
---@param describe_record fun(record: table): table
---@return fun(request: wfrun.github.Request): wfrun.github.Answer
function M.getter(describe_record)
  return function(request)
    return http.json(describe_record(M.record_for(request)))
  end
end

---Makes the handler that changes that record.
---@param describe_record fun(record: table): table
---@param known table<string, string|string[]> The fields that may change, as for http.fields.
---@return fun(request: wfrun.github.Request): wfrun.github.Answer
function M.updater(describe_record, known)
  return function(request)
    local id = M.record_for(request).id
    return http.json(describe_record(M.update(request, id, http.fields(request.body, known))))
  end
end

return M
