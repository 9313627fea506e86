# The twin of ci/coverage.lua, for self-hosted runners with Docker. The vars and the runner groups are in .wfrun.yml.
name: coverage
on: pull_request

concurrency:
  group: coverage-${{ github.ref }}
  cancel-in-progress: true

env:
  IMAGE: ${{ vars.IMAGE }}
  SHARED: ${{ vars.SHARED }}
  MAX_BUILD_KB: ${{ vars.MAX_BUILD_KB }}
  COVERAGE_GOAL: ${{ vars.COVERAGE_GOAL }}

defaults:
  run:
    shell: bash

jobs:
  clone:
    uses: ./.github/workflows/clone.yml

  build:
    needs: clone
    if: needs.clone.outputs.can_skip != 'true'
    runs-on:
      group: cpu
    steps:
      - &source
        uses: actions/download-artifact@v4
        with:
          name: source
      - &start
        name: Start the container
        run: |
          tar -xf source.tar
          mkdir -p "$RUNNER_TOOL_CACHE/ccache" "$SHARED/ccache"
          name=coverage-$GITHUB_JOB-$(date +%s%N)
          echo "BOX=$name" >> "$GITHUB_ENV"
          docker run -d -t --name "$name" --network none -w /work -v "$GITHUB_WORKSPACE:/work" \
            -v "$RUNNER_TOOL_CACHE/ccache:/ccache/near" -v "$SHARED/ccache:/ccache/far" \
            -e CCACHE_DIR=/ccache/near -e CCACHE_REMOTE_STORAGE=file:/ccache/far -e CCACHE_STATSLOG=/tmp/stats \
            ${GPUS:+--gpus "$GPUS"} "$IMAGE"
      - name: Build
        run: |
          docker exec "$BOX" bash -c '
            make CC="ccache gcc"
            status=$?
            ccache --show-log-stats
            exit $status'
      - name: Check the size
        run: docker exec "$BOX" ci/check-size "$MAX_BUILD_KB"
      - name: Pack the build
        run: tar -cf build.tar build
      - uses: actions/upload-artifact@v4
        with:
          name: build
          path: build.tar
      - &teardown
        name: Remove the container
        if: always() && env.BOX
        run: |
          trap 'docker rm -f "$BOX"' EXIT
          docker exec "$BOX" make clean

  test:
    needs: build
    runs-on:
      group: cpu
    outputs:
      unit_status: ${{ env.UNIT_STATUS }}
    steps:
      - *source
      - &fetch-build
        uses: actions/download-artifact@v4
        with:
          name: build
      - &unpack-build
        name: Unpack the build
        run: tar -xf build.tar
      - *start
      - name: Unit tests
        id: unit
        run: |
          status=0
          docker exec "$BOX" ci/unit-tests "$COVERAGE_GOAL" || status=$?
          echo "UNIT_STATUS=$status" >> "$GITHUB_ENV"
          [ "$status" = 9 ] || exit "$status"
      - name: Warn of low coverage
        if: env.UNIT_STATUS == 9
        run: echo "::warning::The tests cover less than $COVERAGE_GOAL% of the lines"
      - uses: actions/upload-artifact@v4
        with:
          name: coverage
          path: build/coverage.txt
          if-no-files-found: error
      - name: Precision tests
        if: (success() || failure()) && steps.unit.conclusion != 'skipped'
        run: docker exec "$BOX" build/precision_test
      - *teardown

  one-card:
    needs: build
    runs-on:
      group: one-card
    env: &cards
      GPUS: all
    steps: &card-steps
      - *source
      - *fetch-build
      - *unpack-build
      - *start
      - name: Card tests
        run: docker exec "$BOX" build/card_test
      - *teardown

  all-cards:
    needs: build
    runs-on:
      group: all-cards
    env: *cards
    steps: *card-steps
