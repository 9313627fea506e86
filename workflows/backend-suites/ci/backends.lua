local wf = require("wfrun")

local steps = {
  wf.checkout(),
  wf.step({
    name = "Test",
    run = "ci/test-backend.sh",
    env = {
      BACKEND = "${{ matrix.backend }}",
      WORKERS = "${{ inputs.workers }}",
      ARENA_KIB = "${{ inputs.arena_kib }}",
    },
    timeout_minutes = 30,
    -- The report decides, whatever the script's status. A missing report fails the step too.
    junit = "reports/junit.xml",
  }),
  wf.upload({ name = "report-${{ matrix.backend }}", path = "reports/results.json", when = "!cancelled()" }),
  wf.step({ name = "Clean up", when = "always()", run = "rm -rf scratch" }),
}

local cpu = wf.job("cpu", {
  matrix = { backend = { "float64", "float32", "fixed" } },
  fail_fast = false,
  steps = steps,
})

local accelerator = wf.job("accelerator", {
  matrix = { backend = { "npu" } },
  devices = { kind = "npu", missing = "skip" },
  fail_fast = false,
  steps = steps,
})

return wf.workflow({
  name = "backend suites",
  inputs = {
    workers = { type = "number", default = 8, description = "pytest's processes for each backend" },
    arena_kib = { type = "number", default = 2048, description = "The NPU's memory" },
  },
  jobs = { cpu, accelerator },
})
