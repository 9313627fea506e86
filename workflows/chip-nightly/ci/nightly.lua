local pytest = require("wfrun.pytest")
local wf = require("wfrun")

-- It stops a trigger that was added by mistake. It cannot stop a pull request whose own copy of this file is run.
---@param ctx wfrun.Context
local function refuse_pull_requests(ctx)
  if ctx.github.event_name:find("^pull_request") or ctx.github.ref:find("^refs/pull/") then
    error("pull requests may not run on the chips", 0)
  end
end

local guard = wf.job("guard", { steps = { wf.step({ name = "Refuse pull requests", run = refuse_pull_requests }) } })

local test = wf.job("test", {
  name = "${{ matrix.chips }} chips",
  needs = guard,
  matrix = { chips = { 4, 8 } },
  fail_fast = false,
  devices = { kind = "tpu", count = "${{ matrix.chips }}", missing = "skip" },
  timeout_minutes = 120,
  steps = {
    wf.checkout(),
    -- One worker for each chip, then the marked tests in one process that has all the chips.
    pytest.step({ name = "Test", devices = "tpu", multi_device = "multichip", maxfail = "${{ inputs.maxfail }}" }),
    wf.upload({ name = "reports-${{ matrix.chips }}", path = "test-reports", when = "!cancelled()" }),
  },
})

---@param ctx wfrun.Context
local function post_result(ctx)
  local url, result = ctx.secrets.NOTIFY_URL or "", ctx.needs.test.result
  if url == "" then return print("There is no secret NOTIFY_URL, so nobody is told.") end
  local text = ("%s of %s at %s: %s"):format(ctx.github.workflow, ctx.github.repository, ctx.github.sha, result)
  ctx:http({ url = url, json = { text = text } })
end

local notify = wf.job("notify", {
  needs = { guard, test },
  when = "always() && needs.guard.result != 'failure'",
  steps = { wf.step({ name = "Post the result", run = post_result, timeout_minutes = 1, continue_on_error = true }) },
})

return wf.workflow({
  name = "nightly",
  on = { { "schedule", { { cron = "17 3 * * *" } } }, "workflow_dispatch" },
  inputs = { maxfail = { type = "number", default = 20, description = "Stop after this many failed tests" } },
  jobs = { notify },
})
