local json, wf = require("wfrun.json"), require("wfrun")

local SHARDS, cells = 12, {}
for shard = 1, SHARDS do
  cells[shard] = { shard = shard, num_shards = SHARDS }
end

local xpu = wf.job("xpu", {
  uses = "./ci/test.lua",
  with = {
    test_matrix = json.encode({ include = cells }),
    serial = "${{ inputs.serial }}",
    timeout_minutes = "${{ inputs.timeout_minutes }}",
  },
  secrets = "inherit",
})

return wf.workflow({
  name = "accelerator",
  inputs = {
    serial = { type = "boolean", default = true, description = "Run each shard's tests in one process" },
    timeout_minutes = { type = "number", default = 60, description = "For each shard" },
  },
  jobs = { xpu },
})
