"""The recipes, against the real tools."""

import csv

from harness import Case

NOTE = """
import os, time, pytest
def note(text):
    with open(os.environ["TRACE"], "a") as file:
        print(text, file=file)
"""


class Recipes(Case):
    def use(self, module, steps, job=""):
        self.steps(f"wf.checkout(), {steps}".replace(f"{module}.", f'require("wfrun.{module}").'), job)

    def test_pytest_gives_each_chip_one_worker_and_then_runs_on_all(self):
        self.write("test_chips.py", NOTE + """
@pytest.mark.parametrize("n", range(24))
def test_single(n):
    chip = os.environ["TPU_VISIBLE_CHIPS"]
    os.mkdir(os.environ["TRACE"] + chip)
    time.sleep(0.02)
    os.rmdir(os.environ["TRACE"] + chip)
    note(f"{chip} {os.getpid()}")
@pytest.mark.multi
def test_multi():
    note(os.environ["TPU_VISIBLE_CHIPS"])
""")
        self.write("pytest.ini", "[pytest]\naddopts = -n 2 -m 'not slow'\n")
        self.write("test_slow.py", "import pytest\n@pytest.mark.slow\ndef test_slow(): assert False\n")
        self.use("pytest", """pytest.step({ devices = "tpu", multi_device = "multi", serial = "${{ vars.S == 'y' }}" })""",
                 'devices = { kind = "tpu", count = "all" },')
        self.run_it("--device", "tpu=0,1,2,3", has=["25 tests passed"])
        workers = [line.split() for line in sorted(set(self.trace()[:-1]))]
        self.assertEqual(([chip for chip, _ in workers], len({pid for _, pid in workers})), (list("0123"), 4))
        self.assertEqual(self.trace()[-1], "0,1,2,3")
        self.run_it("--device", "tpu=0,1,2,3", "--var", "S=y", has=["25 tests passed"])
        self.assertEqual({line.split()[0] for line in self.trace()}, {"0,1,2,3"})

    def test_pytest_is_sharded_by_file_and_learns_their_times(self):
        for name in "ab":
            self.write(f"t/test_{name}.py", NOTE + f"class TestIt:\n    def test_it(self): note('{name}')\n")
        self.write("pytest.ini", "[pytest]\npython_files = test_a.py test_c.py check_*.py\n")
        self.sh("mv t/test_b.py t/check_b.py")
        self.write("t/test_c.py", "import pytest\n@pytest.mark.slow\ndef test_slow(): assert False\n")
        self.use("pytest", 'pytest.step({ markers = "not slow" })', "shards = 3,")
        self.run_it("--parallel", "1", trace=["b", "a"], has=["no items"])
        self.assertEqual(sorted(self.json("timings", "--job", "a")), ["t/check_b.py", "t/test_a.py"])

    def test_pytest_tries_the_last_failure_first(self):
        self.write("test_it.py", NOTE + "".join(
            f"def test_{n}(): note({n}); assert os.environ.get('BAD') != '{n}'\n" for n in (1, 2, 3)))
        self.use("pytest", "pytest.step({ maxfail = 1 })")
        self.run_it("--env", "BAD=2", status=1, trace=["1", "2"], has=["test_it.test_2: AssertionError"])
        self.run_it(trace=["2", "1", "3"])
        self.run_it(trace=["1", "2", "3"])

    def test_pytest_without_tests_fails(self):
        self.use("pytest", "pytest.step()")
        self.write("test_it.py", "")
        self.run_it(status=1, has=["found no tests"])
        self.use("pytest", 'pytest.step({ files = { "test_it.py", "typo.py" } })')
        self.run_it(status=1, has=["no file matches typo.py"])
        self.use("pytest", 'pytest.step({ maxfails = 1, workers = "two" })')
        self.run_it(status=2, has=["ci.lua:1", "did you mean 'maxfail'", "'workers' must be a number"])

    def test_ctest(self):
        self.write("CMakeLists.txt", """
            cmake_minimum_required(VERSION 3.21)
            project(it NONE)
            enable_testing()
            foreach(name other "unit a+b" unit.c unit.d)
              add_test(NAME ${name} COMMAND sh -c "echo '${name}' >> $TRACE; test '${name}' != \\"$BAD\\"")
            endforeach()
            """)
        self.use("ctest", 'wf.step({ run = "cmake -B build" }), ctest.step({ filter = { "-E", "other" } })', "shards = 4,")
        self.run_it("--parallel", "1", "--env", "BAD=unit.d", status=1, has=["Failed tests\n  a (3/4): unit.d"])
        self.run_it("--parallel", "1", trace=["unit a+b", "unit.c", "unit.d"], has=["no items"])
        self.assertEqual(sorted(self.json("timings", "--job", "a")), ["unit a+b", "unit.c", "unit.d"])

        self.use("ctest", 'ctest.step({ args = { "-L", "unit" } })')
        self.run_it(status=1, has=["belongs in 'filter'"])

    def repeat_step(self, before="", **checks):
        return self.wfrun("shell", "--env", "TRACE", "--mount", str(self.trace_file), "--",
                          "sh", "-c", f"{before}\n$WFRUN_STEP", **checks)

    def test_a_shell_repeats_the_command_of_pytest_and_ctest_on_the_same_shard(self):
        for name in "ab":
            self.write(f"test_{name}.py", NOTE + f"def test_it(): note('{name}'); assert os.path.exists('fixed')")
        self.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.21)\nproject(it NONE)\nenable_testing()\n" + "".join(
            f'add_test(NAME {name} COMMAND sh -c "echo {name} >> $TRACE; test -e ../fixed")\n' for name in "ab"))
        for module, steps, place in (("pytest", "pytest.step()", "host"), ("pytest", "pytest.step()", "sandbox"),
                                     ("ctest", 'wf.step({ run = "cmake -B build" }), ctest.step()', "sandbox")):
            self.use(module, steps, "shards = 2,")
            self.run_it("--matrix", "shard=2", "--isolation", place, status=1, trace=["b"])
            self.repeat_step(status=1 if module == "pytest" else 8)
            self.repeat_step("touch fixed")
            self.assertEqual(self.trace(), ["b"] * 3)

    def test_a_shell_judges_coverage_again_and_refuses_other_functions(self):
        self.write("it.c", "int main(int count, char **words) {\nif (count)\nreturn 0;\nreturn 1;\n}\n")
        self.use("coverage",
                 'wf.step({ run = "gcc --coverage it.c; ./a.out" }), coverage.collect(), coverage.report({ threshold = 76 })')
        self.run_it(status=1)
        self.repeat_step(status=1, has=["3 of 4 lines ran; the threshold is 76%"])
        self.repeat_step("""sed -i 's/,0$/,1/' "$RUNNER_TEMP"/counts/*.info""", has=["4 of 4 lines ran"])
        self.function('error("no")')
        self.run_it(status=1)
        self.repeat_step(status=2, has=["has no command that a shell can repeat"])

    def test_ctest_runs_a_build_that_another_job_made(self):
        self.write("it.c", "int main(void) { return 0; }\n")
        self.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.21)\nproject(it C)\nenable_testing()\nadd_subdirectory(t)")
        self.write("t/CMakeLists.txt", """
            add_executable(it ../it.c)
            add_test(NAME program COMMAND it)
            add_test(NAME source COMMAND cat ${CMAKE_SOURCE_DIR}/it.c)
            """)
        self.lua("""return wf.workflow({ jobs = {
            wf.job("build", { steps = { wf.checkout(), wf.step({ run = "cmake -B build; cmake --build build" }),
              wf.upload({ name = "build", path = "build" }) } }),
            wf.job("test", { needs = "build", shards = 2, steps = { wf.checkout(),
              wf.download({ name = "build", path = "build" }), require("wfrun.ctest").step() } }) } })""")
        self.assertEqual(self.run_it("-q").count("1 item; 1 test passed"), 2)

    def test_ccache_hits_across_workspaces_and_from_the_remote_tier(self):
        self.write("it.c", "int main(void) { return 0; }\n")
        self.use("ccache", f"""ccache.step({{ dir = "{self.scratch}/${{{{ vars.L }}}}", remote = "file:{self.scratch}/far" }}),
            wf.step({{ run = 'gcc -g -c "$PWD/it.c"; gcc it.o; ./a.out' }})""")
        self.run_it("--var", "L=one", has=["a: notice: ccache: 0 of 1 hits (0%)\n"])
        self.run_it("--var", "L=one", has=["ccache: 1 of 1 hits (100%)\n"])
        self.run_it("--var", "L=two", has=["ccache: 1 of 1 hits (100%), with the remote tier"])

    def test_coverage_merges_shards_and_needs_them_all(self):
        self.write("it.c", "int main(int count, char **words) {\nif (*words[1] == '1')\nreturn 0;\nreturn count - 2;\n}\n")
        self.lua("""local coverage = require("wfrun.coverage")
            return wf.workflow({ jobs = {
              wf.job("test", { shards = 2, steps = { wf.checkout(),
                wf.step({ run = "gcc $FLAG it.c; ./a.out $SHARD_NUMBER" }),
                coverage.collect({ when = "matrix.shard != vars.SKIP" }) } }),
              wf.job("all", { needs = "test", steps = { coverage.report({ threshold = 100 }) } }) } })""")
        self.run_it("--env", "FLAG=--coverage", has=["| All | 4 | 100.0% |"])
        self.run_it("--env", "FLAG=--coverage", "--var", "SKIP=2", status=1, has=["cell 2 of 2 are missing"])
        self.run_it(status=1, has=["counted no lines"])


class DownloadedBuild(Case):
    """One job builds a CMake project with a shared library, and the shards of another run its tests."""

    compiler, gcov = "gcc", "gcov"
    after_both_tests, after_the_first = "| All | 10 | 70.0% |", "| All | 10 | 60.0% |"

    def setUp(self):
        super().setUp()
        self.write("CMakeLists.txt", """
            cmake_minimum_required(VERSION 3.21)
            project(it C)
            enable_testing()
            add_subdirectory(lib)
            add_executable(7th main.c)
            target_link_libraries(7th sign)
            add_test(NAME none COMMAND 7th)
            add_test(NAME one COMMAND 7th 1)
            """)
        self.write("lib/CMakeLists.txt", "add_library(sign SHARED sign.c unused.c)")
        self.write("lib/sign.c", "int sign(int n) {\nif (n < 0)\nreturn -1;\nif (n == 0)\nreturn 0;\nreturn 1;\n}\n")
        self.write("lib/unused.c", "int unused(void) {\nreturn 1;\n}\n")
        self.write("main.c", "int sign(int);\nint main(int count, char **words) {\nreturn sign(count - 1) != count - 1;\n}\n")

    def pipeline(self, test="ctest.step()", job=""):
        self.lua(f"""local ctest, coverage = require("wfrun.ctest"), require("wfrun.coverage")
            return wf.workflow({{ jobs = {{
              wf.job("build", {{ {job} steps = {{ wf.checkout(),
                wf.step({{ run = "CC={self.compiler} cmake -B build -DCMAKE_C_FLAGS=--coverage; cmake --build build" }}),
                wf.upload({{ name = "build", path = "build" }}) }} }}),
              -- These take the short numbers, so that the later workspaces' paths are longer than the build's.
              wf.job("others", {{ needs = "build", shards = 8, steps = {{ wf.step({{ run = "true" }}) }} }}),
              wf.job("test", {{ {job} needs = "others", shards = 3, steps = {{ wf.checkout(),
                wf.download({{ name = "build", path = "build" }}), {test},
                coverage.collect({{ args = {{ "--gcov-executable", "{self.gcov}" }} }}) }} }}),
              wf.job("report", {{ needs = "test", steps = {{ coverage.report() }} }}) }} }})""")

    def by_hand(self):
        """The table's rows, from gcovr on a build that is tested where it was made."""
        table = self.sh(f"""mkdir ../by-hand; cp -r CMakeLists.txt main.c lib ../by-hand; cd ../by-hand
            {{ CC={self.compiler} cmake -B build -DCMAKE_C_FLAGS=--coverage; cmake --build build; ctest --test-dir build; }} >&2
            rm -r build/CMakeFiles/[0-9]*.*.*[0-9]; gcovr --csv --gcov-executable '{self.gcov}'""")
        files = {name: (int(lines), int(ran)) for name, lines, ran, *_ in list(csv.reader(table.splitlines()))[1:]}
        self.assertEqual(sorted(files), ["lib/sign.c", "lib/unused.c", "main.c"])
        files["All"] = tuple(map(sum, zip(*files.values())))
        return [f"| {name} | {lines} | {100 * ran / lines:.1f}% |" for name, (lines, ran) in files.items()]

    def test_the_figure_is_that_of_gcovr_run_by_hand(self):
        rows = self.by_hand()
        self.assertEqual(rows[-1], self.after_both_tests)
        for job in ("", 'isolation = "sandbox",'):
            self.pipeline(job=job)
            self.run_it(has=rows, lacks=["| build/"])

    def test_a_later_step_counts_too(self):
        self.pipeline('ctest.step({ filter = { "-R", "none" } }), wf.step({ run = "build/7th 1" })')
        self.run_it(has=[self.after_both_tests])

    def test_a_second_attempt_counts_too(self):
        self.sh("""sed -i 's|COMMAND 7th 1)|COMMAND sh -c "mkdir tried \\&\\& exit 1; ./7th 1")|' CMakeLists.txt""")
        self.pipeline("ctest.step({ retry = { attempts = 2 } })")
        self.run_it(has=["attempt 1 of 2 failed", self.after_both_tests])

    def test_other_test_runners_need_prepare(self):
        run = 'wf.step({ run = "LD_LIBRARY_PATH=build/lib build/7th" })'
        self.pipeline(f"coverage.prepare(), {run}")
        self.run_it(has=[self.after_the_first])
        self.pipeline(run)
        self.run_it(status=1, has=["no line was counted as run"])

    def test_the_projects_own_exclusions_stand(self):
        self.write("gcovr.cfg", "exclude = lib/unused.c\n")
        self.pipeline()
        self.run_it(has=["| lib/sign.c |"], lacks=["| lib/unused.c |", "| build/"])

    def test_damaged_notes_are_named(self):
        self.pipeline('ctest.step(), wf.step({ run = "truncate -s -3 build/lib/CMakeFiles/sign.dir/sign.c.gcno" })')
        self.run_it(status=1, has=["sign.c.gcno cannot be read"])
