name: accelerator

on:
  workflow_dispatch:
    inputs:
      serial: { type: boolean, default: true, description: Run each shard's tests in one process }

jobs:
  xpu:
    uses: ./.github/workflows/test.yml
    with:
      image: ${{ vars.TEST_IMAGE || 'sharded-tests:local' }}
      serial: ${{ inputs.serial }}
      test-matrix: |
        { include: [
          { shard: 1, num_shards: 12, group: "accelerators" },
          { shard: 2, num_shards: 12, group: "accelerators" },
          { shard: 3, num_shards: 12, group: "accelerators" },
          { shard: 4, num_shards: 12, group: "accelerators" },
          { shard: 5, num_shards: 12, group: "accelerators" },
          { shard: 6, num_shards: 12, group: "accelerators" },
          { shard: 7, num_shards: 12, group: "accelerators" },
          { shard: 8, num_shards: 12, group: "accelerators" },
          { shard: 9, num_shards: 12, group: "accelerators" },
          { shard: 10, num_shards: 12, group: "accelerators" },
          { shard: 11, num_shards: 12, group: "accelerators" },
          { shard: 12, num_shards: 12, group: "accelerators" },
        ]}
    secrets: inherit
