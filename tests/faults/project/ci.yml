# The run that the fault tests disturb. ci.lua leaves the same trace by Lua's own means.
on: push
concurrency: ${{ vars.GROUP }}
defaults: { run: { shell: sh } }
jobs:
  build:
    runs-on: board
    outputs: { sum: "${{ steps.make.outputs.sum }}" }
    steps:
      - { name: checkout, uses: actions/checkout@v4 }
      - { name: cache, uses: actions/cache@v4, with: { path: deps, key: deps } }
      - name: script
        id: make
        env: { HASH: "${{ hashFiles('sums', 'src/kept') }}" }
        run: ": ${{ secrets.TOKEN }}; . ./make.sh"
      - { name: upload, uses: actions/upload-artifact@v4, with: { name: out, path: out } }
      - { name: always, if: always(), run: 'echo "always build" >> "$TRACE"' }
  test:
    needs: build
    runs-on: board
    container: tiny:1
    strategy: { matrix: { cell: [1, 2] } }
    steps:
      - { name: download, uses: actions/download-artifact@v4, with: { pattern: o*, merge-multiple: true } }
      - name: script
        run: sh -e check.sh ${{ matrix.cell }} ${{ needs.build.outputs.sum }}
      - { name: always, if: always(), run: 'echo "always test (${{ matrix.cell }})" >> "$TRACE"' }
  report:
    needs: test
    if: always()
    runs-on: ubuntu-latest
    steps:
      - { name: cache, uses: actions/cache/restore@v4, with: { path: deps, key: deps } }
      - { name: script, run: "[ ! -e deps ] || sha256sum --quiet -c deps/sums" }
      - { name: always, if: always(), run: 'echo "always report" >> "$TRACE"' }
