name: test

on:
  workflow_call:
    inputs:
      test-matrix: { type: string, required: true }
      image: { type: string, required: true }
      serial: { type: boolean, default: true }
      timeout-minutes: { type: number, default: 60 }

jobs:
  test:
    name: shard ${{ matrix.shard }}
    strategy:
      matrix: ${{ fromJSON(inputs.test-matrix) }}
      fail-fast: false
    runs-on:
      group: ${{ matrix.group }}
    timeout-minutes: ${{ inputs.timeout-minutes }}
    steps:
      - uses: actions/checkout@v4

      - id: budget
        name: Leave five minutes to save the results
        env:
          MINUTES: ${{ inputs.timeout-minutes }}
        run: echo "minutes=$((MINUTES - 5))" >> "$GITHUB_OUTPUT"

      # The tests work on a copy, so that they leave no files of root's on the runner.
      - id: test
        name: Test
        timeout-minutes: ${{ fromJSON(steps.budget.outputs.minutes) }}
        env:
          IMAGE: ${{ inputs.image }}
          SHARD_NUMBER: ${{ matrix.shard }}
          NUM_TEST_SHARDS: ${{ matrix.num_shards }}
          SERIAL: ${{ inputs.serial }}
          TEST_SEED: ${{ secrets.TEST_SEED }}
        run: |
          docker run --detach --cidfile "$RUNNER_TEMP/container" --network none \
            -e SHARD_NUMBER -e NUM_TEST_SHARDS -e SERIAL -e TEST_SEED -e ZE_AFFINITY_MASK \
            -v /usr:/usr:ro -v "$GITHUB_WORKSPACE:/source:ro" "$IMAGE" sleep infinity
          docker exec "$(cat "$RUNNER_TEMP/container")" sh -c 'cp -R /source /work && cd /work && ci/test.sh'

      - name: Copy the results out, and remove the container
        if: always()
        run: |
          container=$(cat "$RUNNER_TEMP/container") || exit 0
          for folder in test-reports .pytest_cache; do
            docker cp "$container:/work/$folder" . || echo "The tests left no $folder"
          done
          docker rm --force "$container"

      - name: Upload the pytest cache
        if: failure() && steps.test.conclusion == 'failure'
        continue-on-error: true
        uses: actions/upload-artifact@v4
        with:
          name: pytest-cache-${{ matrix.shard }}
          path: .pytest_cache
          include-hidden-files: true
          if-no-files-found: error

      - name: Save the results
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.shard }}
          path: test-reports
