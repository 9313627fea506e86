"""wfrun.h, through the hosts in tests/embed."""

import itertools
import subprocess
from pathlib import Path

import boxes
from harness import SANITIZER, SOAK, WFRUN, Case

HOSTS = Path(WFRUN).parent / "embed"
# A sweep takes quadratic time. It counts leaks by itself, and ThreadSanitizer adds little to it.
STRIDE = 17 if SANITIZER == "tsan" else 1


class Host(Case):
    def host(self, name, *args, under=()):
        run = subprocess.run([*under, HOSTS / name, *args], cwd=self.repo, env=self.env, stdin=subprocess.DEVNULL,
                             capture_output=True, text=True, errors="replace", timeout=1500)
        self.assertEqual(run.returncode, 0, run.stderr[-3000:])
        return run


class Contract(Host):
    def check(self, name):
        self.write("beside.lua", 'return "a module"')
        self.write("ci.lua", 'error("from the file")')
        self.commit()
        run = self.host("contract", name)
        self.assertEqual((run.stdout, run.stderr), ("", ""))
        self.assertEqual(self.job_processes(), [])
        self.assertEqual(self.stored_files_with("hunter2"), [])

    def test_text_stands_in_for_the_file(self):
        self.check("text_stands_in_for_the_file")
        self.wfrun("rerun", has=["from memory, with a module"])
        self.wfrun("bundle", "--output", "../run.bundle")
        self.wfrun("replay", "../run.bundle", "--allow", "lua", has=["from memory, with a module"])

    def test_no_memory_is_read_before_it_is_written(self):
        """The sanitizers do not check that."""
        valgrind = (boxes.program("valgrind"), "--quiet", "--error-exitcode=9")
        probe = subprocess.run([*valgrind, HOSTS / "contract"], capture_output=True, text=True)
        if probe.returncode not in (0, 9):  # as when it is older than the compiler's debugging format
            self.skipTest(f"valgrind cannot run this build: {probe.stderr[-200:]}")
        self.write("beside.lua", 'return "a module"')
        self.commit()
        for name in ("text_stands_in_for_the_file", "outputs_and_artifacts_can_be_read"):
            self.host("contract", name, under=valgrind)


if SANITIZER:  # valgrind cannot run such a build; the plain one has the test
    del Contract.test_no_memory_is_read_before_it_is_written
for case in subprocess.run([HOSTS / "contract"], capture_output=True, text=True, check=True).stdout.split():
    if not hasattr(Contract, f"test_{case}"):
        setattr(Contract, f"test_{case}", lambda self, case=case: self.check(case))


BUSY = """
local wf = require("wfrun")
local function compute(ctx)
  local words = { "a", "B" }
  table.sort(words)
  ctx:output("said", ("%s %s %s"):format(io.open("name"):read("a"), ctx:halve(2.5), table.concat(words, "<")))
  assert(ctx:eval("fromJSON('0.5') == 0.5 && format('{0}', 0.5) == '0.5'"))
end
local CLEAN = [[
  test "$(ls /proc/self/fd | grep -c '^200$')" = 0
  grep -Eq '^SigIgn:.*[08]0{7}$' /proc/self/status
  test "$KEY" != ""
  sleep 600 >/dev/null 2>&1 &
]]
local first = wf.job("first", {
  outputs = { said = "${{ steps.compute.outputs.said }}" },
  steps = { wf.checkout(), wf.step({ id = "compute", run = compute }), wf.upload({ name = "name", path = "name" }) },
})
local second = wf.job("second", {
  needs = "first",
  env = { KEY = "${{ secrets.KEY }}" },
  steps = { wf.download({ name = "name" }), wf.step({ run = CLEAN }) },
})
return wf.workflow({ outputs = { said = "${{ jobs.first.outputs.said }}" }, jobs = { first, second } })
"""


class Guest(Host):
    def test_two_engines_run_200_times_in_a_busy_host(self):
        for name in ("left", "right"):
            self.write(f"{name}/ci.lua", BUSY)
            self.sh(f"cd {name}; printf {name} > name; git init -q; git add -A; git commit -qm Start")
        self.sh("localedef -i de_DE -f UTF-8 ../de_DE.UTF-8")
        runs = 20 if SANITIZER and not SOAK else 200  # a sanitizer sees a race without its having to strike
        run = self.host("busy", str(runs), self.repo / "left", self.repo / "right", self.scratch)
        self.assertEqual((run.stdout, run.stderr), ("", ""))
        for name in ("left", "right"):
            self.state = self.repo / f"{name}.state"
            self.assertEqual(len(list(self.state.glob("runs/*"))), runs)
            self.assertEqual(self.job_processes(), [])


class Starved(Host):
    def starve(self, call, how, file):
        self.write(".wfrun.yml", "vars: {OS: linux}\nstubs: {x/y: {outputs: {}}}\n")
        self.write(".env", "A=b\n")
        self.write("called.yml", """
            on: {workflow_call: {inputs: {n: {type: number, default: 1}}}}
            jobs:
              inner: {runs-on: x, steps: [run: 'echo ${{ inputs.n }} ${{ steps.none.outputs.x }}']}
            """)
        self.yaml("""
            build:
              runs-on: &os ${{ vars.OS }}
              name: build ${{ matrix.n }} with ${{ toJSON(matrix.more) }}
              strategy:
                matrix: {n: '${{ fromJSON(''[1, 2]'') }}', include: [{n: 2, more: {a: b}}], exclude: [n: 1]}
              steps:
                - if: success() && !contains(github.ref, 'x')
                  run: echo ${{ secrets.KEY }}
            call: {needs: build, uses: ./called.yml, with: {n: 2}}
            other: {runs-on: *os, steps: [run: x]}
            """)
        self.write("ci.lua", """
            local wf = require("wfrun")
            local job = wf.job("a", { shards = 2, steps = { wf.checkout(), wf.step({ run = function() end }) } })
            return wf.workflow({ inputs = { quick = { type = "boolean", default = true } }, jobs = { job } })
            """)
        # Nearly all of a Lua workflow's allocations are Lua's own, which fail alike, and "for-good" starts on the same
        # paths as "once". The plain build tries each.
        is_thinned = SANITIZER and not SOAK and (file == "ci.lua" or how == "for-good")
        self.sweep(call, how, file, max(STRIDE, 7) if is_thinned else STRIDE)

    def test_a_run_that_lacks_memory_fails_or_is_whole(self):
        self.yaml("""
            a:
              runs-on: x
              strategy: {matrix: {n: [1]}}
              outputs: {o: "${{ steps.s.outputs.o }}"}
              steps:
                - run: echo B=b >> $GITHUB_ENV; echo ${{ secrets.KEY }}; echo ::warning::x
                - {id: s, if: env.B == 'b', run: 'echo o=$B-${{ matrix.n }} >> $GITHUB_OUTPUT'}
            b:
              runs-on: x
              needs: a
              outputs: {o: "${{ needs.a.outputs.o }} ${{ steps.s.outcome }}"}
              steps: [{id: s, run: exit 1, continue-on-error: true}]
            """, top='on: {push: , workflow_call: {outputs: {o: {value: "${{ jobs.b.outputs.o }}"}}}}\n')
        # Each stored run costs the next one two allocations, so a sweep with a stride below 3 never ends.
        for how in ("once", "for-good"):
            self.sweep("run", how, "ci.yml", 47 if SANITIZER else 3 if SOAK else 13)
        self.assertEqual((self.json("show", "1")["outputs"], self.job_processes()), ({"o": "b-1 failure"}, []))

    def sweep(self, call, how, file, stride):
        self.commit()
        self.env["USER"] = "someone"  # or the C library looks it up, and keeps what it has found
        self.env["GLIBC_TUNABLES"] = "glibc.pthread.stack_cache_size=0"  # likewise for what ended threads had
        self.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # behind our malloc, it takes the loader's blocks for leaks
        self.assertRegex(self.host("starved", call, how, file, str(stride)).stdout, r"^\d{4,} allocations, \d{2,} errors$")


for call, how, file in itertools.product(("check", "plan"), ("once", "for-good"), ("ci.yml", "ci.lua")):
    if (call, file) != ("check", "ci.lua"):  # it would add only the lint, which YAML shares
        setattr(Starved, f"test_each_allocation_of_{call}_fails_{how}_for_{file[3:]}",
                lambda self, case=(call, how, file): self.starve(*case))
