# Merges the base branch, and hands the result to the caller's jobs as the artifact "source".
name: clone
on:
  workflow_call:
    outputs:
      can_skip:
        value: ${{ jobs.merge.outputs.can_skip }}

jobs:
  merge:
    runs-on:
      group: cpu
    outputs:
      can_skip: ${{ steps.bypass.outputs.can_skip }}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
      - name: Check bypass
        id: bypass
        run: |
          if [[ $(git log -1 --format=%B) == *'[skip coverage]'* ]]; then skip=true; else skip=false; fi
          echo "can_skip=$skip" >> "$GITHUB_OUTPUT"
      - name: Merge the base branch
        run: |
          git -c user.name=CI -c user.email=ci@example.com merge --no-edit "origin/$GITHUB_BASE_REF"
          tar -cf "$RUNNER_TEMP/source.tar" --exclude=.git .
      - uses: actions/upload-artifact@v4
        if: steps.bypass.outputs.can_skip != 'true'
        with:
          name: source
          path: ${{ runner.temp }}/source.tar
