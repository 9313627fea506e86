-- The API's view of the run: its workflow, jobs and artifacts, and the repository's caches.
local commits = require("wfrun.private.github.commits")
local core = require("wfrun.private.core")
local git = require("wfrun.private.github.git")
local http = require("wfrun.private.github.http")
local run = require("wfrun.private.github.run")

local M = {}

local null, github = http.null, run.github

M.RUN_ID = math.tointeger(tonumber(github.run_id)) or 0

-- The run's workflow is the only one.
local WORKFLOW_ID = 1
local DAY_MS = 24 * 3600 * 1000

local run_url = ("%s/actions/runs/%d"):format(run.url, M.RUN_ID)
local run_html_url = ("%s/actions/runs/%d"):format(run.html_url, M.RUN_ID)
local workflow_url = ("%s/actions/workflows/%d"):format(run.url, WORKFLOW_ID)
local pull = http.given(run.event.pull_request)
-- GitHub files a pull request's run under its head, and not under the merge that it tests.
local head_sha = pull and pull.head.sha or github.sha
local head_branch = pull and pull.head.ref or github.ref_name

---Lists the event's pull request, if there is one, as runs and check runs do.
---@return table[]
function M.pull_requests()
  if not pull then return {} end
  local repository = { id = run.event.repository.id, name = run.event.repository.name, url = run.url }
  local head = { ref = pull.head.ref, sha = pull.head.sha, repo = repository }
  local base = { ref = pull.base.ref, sha = pull.base.sha, repo = repository }
  return { { id = pull.id, number = pull.number, url = pull.url, head = head, base = base } }
end

---Refuses a request about another run or workflow, which GitHub may well have.
---@param request wfrun.github.Request
local function check_subject(request)
  local id, workflow = request.params.run, request.params.workflow
  if id and id ~= github.run_id then http.refuse_unserved() end
  if
    workflow
    and workflow ~= tostring(WORKFLOW_ID)
    and ("/" .. run.start.file):sub(-#workflow - 1) ~= "/" .. workflow
  then
    http.refuse_unserved()
  end
end

-- The run and its workflow.

---@return table
local function describe_run()
  local commit, repository = git.commit(git.resolve(head_sha) or run.facts.sha), commits.repository()
  local started = http.time(run.start.time)
  return {
    id = M.RUN_ID,
    node_id = http.node_id("WorkflowRun", M.RUN_ID),
    name = github.workflow,
    display_title = run.start.name or pull and pull.title or commit.message:match("[^\n]*"),
    path = run.start.file,
    event = github.event_name,
    status = "in_progress",
    conclusion = null,
    run_number = tonumber(github.run_number),
    run_attempt = tonumber(github.run_attempt),
    workflow_id = WORKFLOW_ID,
    check_suite_id = M.RUN_ID,
    head_branch = head_branch,
    head_sha = head_sha,
    head_commit = {
      id = commit.id,
      tree_id = commit.tree,
      message = commit.message,
      timestamp = commit.committer.date,
      author = { name = commit.author.name, email = commit.author.email },
      committer = { name = commit.committer.name, email = commit.committer.email },
    },
    pull_requests = M.pull_requests(),
    actor = run.event.sender,
    triggering_actor = run.event.sender,
    repository = repository,
    head_repository = repository,
    created_at = started,
    updated_at = started,
    run_started_at = started,
    url = run_url,
    html_url = run_html_url,
    jobs_url = run_url .. "/jobs",
    logs_url = run_url .. "/logs",
    artifacts_url = run_url .. "/artifacts",
    cancel_url = run_url .. "/cancel",
    rerun_url = run_url .. "/rerun",
    check_suite_url = ("%s/check-suites/%d"):format(run.url, M.RUN_ID),
    workflow_url = workflow_url,
  }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_run(request)
  check_subject(request)
  return http.json(describe_run())
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_runs(request)
  check_subject(request)
  local values = {
    status = "in_progress",
    branch = head_branch,
    head_sha = head_sha,
    event = github.event_name,
    actor = github.actor,
  }
  return http.page(request, http.matches(request, values) and { true } or {}, describe_run, { key = "workflow_runs" })
end

---@return table
local function describe_workflow()
  local started = http.time(run.start.time)
  return {
    id = WORKFLOW_ID,
    node_id = http.node_id("Workflow", WORKFLOW_ID),
    name = github.workflow,
    path = run.start.file,
    state = "active",
    url = workflow_url,
    html_url = ("%s/blob/%s/%s"):format(run.html_url, github.sha, http.escape(run.start.file)),
    badge_url = ("%s/workflows/%s/badge.svg"):format(run.html_url, http.escape(github.workflow)),
    created_at = started,
    updated_at = started,
  }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_workflow(request)
  check_subject(request)
  return http.json(describe_workflow())
end

-- Jobs.

---Gives the fields that a job and a step have in common.
---@param events table
---@return table
local function describe_progress(events)
  return {
    name = events.name,
    status = events.ended and "completed" or "in_progress",
    conclusion = events.conclusion or events.result or null,
    started_at = http.time(events.started or events.ended),
    completed_at = http.time(events.ended),
  }
end

---A job's id is its number. No held write makes an id that low.
---@param job table
---@return table
local function describe_job(job)
  local steps = {}
  for _, step in pairs(job.steps) do
    if not step.depth then steps[#steps + 1] = http.merged(describe_progress(step), { number = #steps + 1 }) end
  end
  return http.merged(describe_progress(job), {
    id = job.job,
    node_id = http.node_id("CheckRun", job.job),
    url = ("%s/actions/jobs/%d"):format(run.url, job.job),
    html_url = ("%s/job/%d"):format(run_html_url, job.job),
    check_run_url = ("%s/check-runs/%d"):format(run.url, job.job),
    run_id = M.RUN_ID,
    run_url = run_url,
    run_attempt = tonumber(github.run_attempt),
    workflow_name = github.workflow,
    head_branch = head_branch,
    head_sha = head_sha,
    created_at = http.time(job.started or job.ended),
    steps = steps,
    labels = {},
    runner_id = null,
    runner_name = job.node or null,
    runner_group_id = null,
    runner_group_name = null,
  })
end

---Describes the jobs that have begun or ended. A call of a workflow stands for its jobs, and is left out.
---@param workflow? string In a run of several workflows, the id of the only one that counts.
---@return table[]
function M.jobs(workflow)
  local jobs = {}
  for _, job in pairs(run.jobs) do
    if not job.call and (not workflow or job.workflow == workflow) then jobs[#jobs + 1] = describe_job(job) end
  end
  return jobs
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_jobs(request)
  check_subject(request)
  return http.page(request, M.jobs(run.facts.workflow), http.object, { key = "jobs" })
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_job(request)
  return http.json(http.found(http.with_id(M.jobs(), request.params.id)))
end

-- Artifacts and caches. They are wfrun's own, so deleting one is not held.

---@param label table
---@return table
local function describe_artifact(label)
  local url = ("%s/actions/artifacts/%d"):format(run.url, label.id)
  local days = label.retention_days or tonumber(github.retention_days) or 90
  local repository_id = run.event.repository.id
  return {
    id = label.id,
    node_id = http.node_id("Artifact", label.id),
    name = label.name,
    size_in_bytes = label.size,
    digest = label.digest and "sha256:" .. label.digest or null,
    url = url,
    archive_download_url = url .. "/zip",
    expired = false,
    created_at = http.time(label.created),
    updated_at = http.time(label.created),
    expires_at = http.time(label.created + days * DAY_MS),
    workflow_run = {
      id = M.RUN_ID,
      repository_id = repository_id,
      head_repository_id = repository_id,
      head_branch = head_branch,
      head_sha = head_sha,
    },
  }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_artifacts(request)
  check_subject(request)
  local labels = http.map(http.reversed(core.api_artifacts()), function(label)
    return http.matches(request, { name = label.name }) and label
  end)
  return http.page(request, labels, describe_artifact, { key = "artifacts" })
end

---@param request wfrun.github.Request
---@return table label
local function find_artifact(request)
  return http.found(http.with_id(core.api_artifacts(), request.params.id))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_artifact(request)
  return http.json(describe_artifact(find_artifact(request)))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function download_artifact(request)
  return { artifact = find_artifact(request) }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function delete_artifact(request)
  core.api_delete_artifact(find_artifact(request))
  return http.NO_CONTENT
end

---@param label table
---@return table
local function describe_cache(label)
  return {
    id = label.id,
    ref = label.ref,
    key = label.key,
    version = label.version,
    size_in_bytes = label.size,
    created_at = http.time(label.created),
    last_accessed_at = http.time(label.used),
  }
end

---@param request wfrun.github.Request
---@param has_key fun(key: string): boolean
---@return table[] labels
local function caches_with(request, has_key)
  local ref = request.query.ref or ""
  return http.map(core.api_caches(), function(label)
    return (ref == "" or label.ref == ref or label.ref == "refs/heads/" .. ref) and has_key(label.key) and label
  end)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_caches(request)
  local start = request.query.key or ""
  local labels = caches_with(request, function(key)
    return key:sub(1, #start) == start
  end)
  return http.page(request, labels, describe_cache, { key = "actions_caches" })
end

---Removes an entry. That fails if the job's cache-mode forbids it.
---@param label table
local function remove_cache(label)
  local succeeded, problem = pcall(core.api_delete_cache, label)
  if not succeeded then http.refuse(403, tostring(problem)) end
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function delete_caches(request)
  local wanted = http.fields(request.query, { key = http.STRING }, "key").key
  local labels = caches_with(request, function(key)
    return key == wanted
  end)
  http.found(labels[1])
  for _, label in ipairs(labels) do
    remove_cache(label)
  end
  return http.json({ total_count = #labels, actions_caches = http.map(labels, describe_cache) })
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function delete_cache(request)
  remove_cache(http.found(http.with_id(core.api_caches(), request.params.id)))
  return http.NO_CONTENT
end

---@type wfrun.github.Route[]
M.routes = {
  { "GET /actions/runs", list_runs },
  { "GET /actions/runs/{run}", get_run },
  { "GET /actions/runs/{run}/attempts/{attempt}", get_run },
  { "GET /actions/workflows/{workflow}", get_workflow },
  { "GET /actions/workflows/{workflow}/runs", list_runs },
  { "GET /actions/runs/{run}/jobs", list_jobs },
  { "GET /actions/runs/{run}/attempts/{attempt}/jobs", list_jobs },
  { "GET /actions/jobs/{id}", get_job },
  { "GET /actions/artifacts", list_artifacts },
  { "GET /actions/runs/{run}/artifacts", list_artifacts },
  { "GET /actions/artifacts/{id}", get_artifact },
  { "GET /actions/artifacts/{id}/zip", download_artifact },
  { "DELETE /actions/artifacts/{id}", delete_artifact },
  { "GET /actions/caches", list_caches },
  { "DELETE /actions/caches", delete_caches },
  { "DELETE /actions/caches/{id}", delete_cache },
}

return M
