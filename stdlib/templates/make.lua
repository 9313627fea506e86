-- Builds and tests a snapshot of the working tree: wfrun ci/make.lua
local wf = require("wfrun")

local build = wf.job("build", {
  steps = {
    wf.checkout(),
    wf.step({ name = "Build", run = "make" }),
    wf.step({ name = "Test", run = "make test" }),
  },
})

return wf.workflow({ name = "make", jobs = { build } })
