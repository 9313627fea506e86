-- Tests a snapshot of the working tree, with the pytest on your PATH: wfrun ci/pytest.lua
local pytest = require("wfrun.pytest")
local wf = require("wfrun")

local test = wf.job("test", {
  -- shards = 4, -- splits the test files by their times
  steps = {
    wf.checkout(),
    -- The tests import the snapshot's code, not an installed copy.
    pytest.step({ env = { PYTHONPATH = "${{ github.workspace }}" } }),
  },
})

return wf.workflow({ name = "pytest", jobs = { test } })
