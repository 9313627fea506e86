-- wfrun's own line coverage under its quick tests: `make coverage`.
local gcov = require("workflows.coverage.ci.gcov")
local wf = require("wfrun")

return wf.workflow({
  name = "wfrun's coverage",
  inputs = { threshold = { type = "number", default = 85 } },
  jobs = {
    wf.job("coverage", {
      timeout_minutes = 30,
      steps = {
        wf.checkout(),
        wf.step({
          name = "Build",
          run = 'make -j"$(nproc)" CFLAGS=-O0 INSTRUMENT="--coverage -fprofile-update=atomic" all build/unit-tests',
        }),
        wf.step({ name = "Test", run = { "tests/tools/run-tests", "--build", "build" } }),
        wf.step({
          name = "Count lines",
          run = "gcov --stdout $(find build/objects/core build/objects/lua -name '*.o') > all.gcov",
        }),
        wf.step({
          name = "Apply the threshold",
          run = function(ctx)
            gcov.enforce(ctx, { "all.gcov" }, ctx.inputs.threshold)
          end,
        }),
        wf.upload({ name = "coverage", path = { "coverage.md", "all.gcov" }, when = "!cancelled()" }),
      },
    }),
  },
})
