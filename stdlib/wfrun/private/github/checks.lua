-- The API's commit statuses and check runs.
local actions = require("wfrun.private.github.actions")
local commits = require("wfrun.private.github.commits")
local http = require("wfrun.private.github.http")
local run = require("wfrun.private.github.run")

local M = {}

local null, ARRAY, INTEGER, OBJECT, STRING, TEXT =
  http.null, http.ARRAY, http.INTEGER, http.OBJECT, http.STRING, http.TEXT

---Keeps the first of the records that have the same value in a field.
---@param records table[]
---@param field string
---@return table[]
local function first_of_each(records, field)
  local seen = {}
  return http.map(records, function(record)
    if seen[record[field]] then return nil end
    seen[record[field]] = true
    return record
  end)
end

-- Statuses.

---@param status table
---@return table
local function describe_status(status)
  return http.merged({ description = null, target_url = null }, status, {
    node_id = http.node_id("StatusContext", status.id),
    url = run.url .. "/statuses/" .. status.sha,
    avatar_url = run.bot.avatar_url,
    creator = run.bot,
  })
end

---@param id string
---@return table[] statuses Newest first.
local function statuses_of(id)
  return http.reversed(run.list("status", { sha = id }))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_status(request)
  local states = { "error", "failure", "pending", "success" }
  local known = { state = states, context = STRING, description = STRING, target_url = STRING }
  local fields = http.merged({ context = "default" }, http.fields(request.body, known, "state"))
  fields.sha, request.params.context = commits.resolve(request.params.ref), fields.context
  return http.json(describe_status(run.create(request, fields)), 201)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_statuses(request)
  return http.page(request, statuses_of(commits.resolve(request.params.ref, 404)), describe_status)
end

---@param statuses table[] The latest of each context.
---@return string
local function combined_state(statuses)
  local state = statuses[1] and "success" or "pending"
  for _, status in ipairs(statuses) do
    if status.state == "error" or status.state == "failure" then return "failure" end
    if status.state == "pending" then state = "pending" end
  end
  return state
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_combined_status(request)
  local id = commits.resolve(request.params.ref, 404)
  local statuses = first_of_each(statuses_of(id), "context")
  local answer, commit_url =
    http.page(request, statuses, describe_status, { key = "statuses" }), run.url .. "/commits/" .. id
  answer.json = http.merged(answer.json, {
    state = combined_state(statuses),
    sha = id,
    repository = commits.repository(),
    commit_url = commit_url,
    url = commit_url .. "/status",
  })
  return answer
end

-- Check runs. Each job of the run is one too.

-- GitHub takes no more in one request.
local MAX_ANNOTATIONS = 50
local CHECK_FIELDS = {
  name = STRING,
  head_sha = STRING,
  details_url = STRING,
  external_id = STRING,
  status = { "queued", "in_progress", "completed", "waiting", "requested", "pending" },
  conclusion = { "action_required", "cancelled", "failure", "neutral", "success", "skipped", "stale", "timed_out" },
  started_at = STRING,
  completed_at = STRING,
  output = OBJECT,
}
local ANNOTATION_FIELDS = {
  path = STRING,
  start_line = INTEGER,
  end_line = INTEGER,
  start_column = INTEGER,
  end_column = INTEGER,
  annotation_level = { "notice", "warning", "failure" },
  title = STRING,
  message = TEXT,
  raw_details = TEXT,
}

---A check run's record has each request's annotations under a key of their own, so no write repeats earlier ones.
---@param check table
---@return table[] annotations
---@return string key The one for the next request's.
local function annotations_of(check)
  local all, batch = {}, 1
  while check["annotations_" .. batch] do
    table.move(check["annotations_" .. batch], 1, #check["annotations_" .. batch], #all + 1, all)
    batch = batch + 1
  end
  return all, "annotations_" .. batch
end

---@param check table A record, or a job.
---@return table
local function describe_check(check)
  local url, html_url = ("%s/check-runs/%d"):format(run.url, check.id), ("%s/runs/%d"):format(run.html_url, check.id)
  local is_completed = check.status == "completed"
  return {
    id = check.id,
    node_id = http.node_id("CheckRun", check.id),
    url = url,
    html_url = html_url,
    details_url = check.details_url or html_url,
    name = check.name,
    head_sha = check.head_sha,
    external_id = check.external_id or "",
    status = check.status or "queued",
    conclusion = is_completed and check.conclusion or null,
    started_at = check.started_at or check.created_at,
    completed_at = is_completed and (check.completed_at or check.updated_at) or null,
    output = {
      title = check.title or null,
      summary = check.summary or null,
      text = check.text or null,
      annotations_count = #annotations_of(check),
      annotations_url = url .. "/annotations",
    },
    check_suite = { id = actions.RUN_ID },
    app = null,
    pull_requests = actions.pull_requests(),
  }
end

---@param request wfrun.github.Request
---@param check table What the check run is so far.
---@param required? string
---@return table fields
local function read_check(request, check, required)
  local fields = http.fields(request.body, CHECK_FIELDS, required)
  local known = { title = STRING, summary = TEXT, text = TEXT, annotations = ARRAY }
  fields = http.merged(fields, http.fields(fields.output or http.object(), known))
  if #(fields.annotations or {}) > MAX_ANNOTATIONS then
    http.refuse_field("annotations", "invalid", ("a request may have at most %d annotations"):format(MAX_ANNOTATIONS))
  end
  local _, key = annotations_of(check)
  fields[key] = fields.annotations
    and http.map(fields.annotations, function(annotation)
      return http.fields(annotation, ANNOTATION_FIELDS, "path start_line end_line annotation_level")
    end)
  fields.output, fields.annotations = nil, nil
  if fields.conclusion then fields.status = "completed" end
  request.params.name = fields.name or check.name
  request.params.conclusion = fields.conclusion or check.conclusion or fields.status or check.status or "queued"
  return fields
end

---Lists the run's jobs, with what held writes have changed in them, and then the check runs that were made.
---@return table[]
local function all_checks()
  local checks = http.map(actions.jobs(), function(job)
    return http.merged(job, run.find("check_run", job.id) or {})
  end)
  for _, check in ipairs(run.list("check_run")) do
    if check.id then checks[#checks + 1] = check end
  end
  return checks
end

---@param request wfrun.github.Request
---@return table check
local function find_check(request)
  return http.found(http.with_id(all_checks(), request.params.id))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_check(request)
  local fields = read_check(request, {}, "name head_sha")
  fields.head_sha = commits.resolve(fields.head_sha)
  return http.json(describe_check(run.create(request, fields)), 201)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function update_check(request)
  local check = find_check(request)
  run.update(request, check.id, read_check(request, check))
  return http.json(describe_check(find_check(request)))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_check(request)
  return http.json(describe_check(find_check(request)))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_checks(request)
  local id = commits.resolve(request.params.ref)
  local checks = http.map(http.reversed(all_checks()), function(check)
    return check.head_sha == id and http.matches(request, { check_name = check.name, status = check.status }) and check
  end)
  if request.query.filter ~= "all" then checks = first_of_each(checks, "name") end
  return http.page(request, checks, describe_check, { key = "check_runs" })
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_annotations(request)
  local check = find_check(request)
  return http.page(request, annotations_of(check), function(annotation)
    local absent = { start_column = null, end_column = null, title = null, message = null, raw_details = null }
    local blob_href = ("%s/blob/%s/%s"):format(run.html_url, check.head_sha, http.escape(annotation.path))
    return http.merged(absent, annotation, { blob_href = blob_href })
  end)
end

---@type wfrun.github.Route[]
M.routes = {
  { "GET /statuses/{ref*}", list_statuses, kind = "status" },
  { "GET /commits/{ref*}/statuses", list_statuses, kind = "status" },
  { "GET /commits/{ref*}/status", get_combined_status, kind = "status" },
  { "POST /statuses/{ref*}", create_status, kind = "status", says = "set the status {context} of {ref} to {state}" },

  { "GET /commits/{ref*}/check-runs", list_checks, kind = "check_run" },
  { "GET /check-runs/{id}", get_check, kind = "check_run" },
  { "GET /check-runs/{id}/annotations", list_annotations, kind = "check_run" },
  { "POST /check-runs", create_check, kind = "check_run", says = "create the check {name}: {conclusion}" },
  { "PATCH /check-runs/{id}", update_check, kind = "check_run", says = "update the check {name}: {conclusion}" },
}

return M
