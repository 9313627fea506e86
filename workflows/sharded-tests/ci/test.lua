-- Called by accelerator.lua, which chooses the matrix.
local wf = require("wfrun")

local test = wf.job("test", {
  name = "shard ${{ matrix.shard }}",
  matrix = "${{ fromJSON(inputs.test_matrix) }}",
  fail_fast = false,
  devices = { kind = "xpu", missing = "skip" },
  timeout_minutes = "${{ inputs.timeout_minutes }}",
  steps = {
    wf.checkout(),
    wf.step({
      id = "budget",
      name = "Leave five minutes to save the results",
      run = function(ctx)
        ctx:output("minutes", ctx.inputs.timeout_minutes - 5)
      end,
    }),
    wf.step({
      id = "test",
      name = "Test",
      run = "ci/test.sh",
      env = {
        SHARD_NUMBER = "${{ matrix.shard }}",
        NUM_TEST_SHARDS = "${{ matrix.num_shards }}",
        SERIAL = "${{ inputs.serial }}",
        TEST_SEED = "${{ secrets.TEST_SEED }}",
      },
      timeout_minutes = "${{ fromJSON(steps.budget.outputs.minutes) }}",
      junit = "test-reports/junit.xml",
    }),
    wf.upload({
      step_name = "Upload the pytest cache",
      when = "failure() && steps.test.conclusion == 'failure'",
      continue_on_error = true,
      name = "pytest-cache-${{ matrix.shard }}",
      path = ".pytest_cache",
      if_no_files_found = "error",
    }),
    wf.upload({
      step_name = "Save the results",
      when = "always()",
      name = "results-${{ matrix.shard }}",
      path = "test-reports",
    }),
  },
})

return wf.workflow({
  name = "test",
  inputs = {
    test_matrix = { type = "string", required = true, description = "JSON, with shard and num_shards in each cell" },
    serial = { type = "boolean", default = true },
    timeout_minutes = { type = "number", default = 60 },
  },
  jobs = { test },
})
