"""--test, in a rerun and in a plain run."""

import json
import shutil

from suites import Suites

PIPELINE = """
local build = wf.job("build", { steps = { "echo build >> $TRACE; echo x > made", wf.upload({ path = "made" }) } })
local test = wf.job("test", { needs = build, shards = 2, fail_fast = false, steps = {
  wf.checkout(), wf.download({ name = "artifact" }), "echo shard $SHARD_NUMBER >> $TRACE", %s } })
local report = wf.job("report", { needs = test, when = "always()", steps = { "echo report >> $TRACE" } })
return wf.workflow({ jobs = { report, wf.job("lint", { steps = { "echo lint >> $TRACE" } }) } })
"""
# A recipe of a user's. It runs the tests in $TESTS, of which those in $BAD fail.
OWN_RECIPE = """
local recipe = require("wfrun.recipe")
local own = recipe.define({ name = "own", junit = true, run = function(ctx)
  local all, cases = {}, {}
  for name in (os.getenv("TESTS") or "m.a m.b m.c m.d"):gmatch("%S+") do all[#all + 1] = name end
  for _, name in ipairs(recipe.select_tests(ctx, all)) do
    note(name)
    local result = name == os.getenv("BAD") and "<failure/>" or name == os.getenv("SKIP") and "<skipped/>" or ""
    cases[#cases + 1] = ('<testcase name="%s" time="1">%s</testcase>'):format(name, result)
  end
  if cases[1] then recipe.write_file(recipe.report_path(ctx), "<testsuite>" .. table.concat(cases) .. "</testsuite>") end
end })
"""


class OnlyTests(Suites):
    def rerun(self, *args, trace=None, **checks):
        self.trace_file.write_text("")
        output = self.wfrun("rerun", *args, **checks)
        if trace is not None:
            self.assertEqual(sorted(self.trace()), sorted(trace), output)


class Tools(OnlyTests):
    def test_pytest(self):
        self.python("t/test_a.py", "attempt('import a')\ndef test_same(): attempt('a')")
        self.python("t/test_b.py", """
            def test_same(): attempt('b')
            class TestIt:
                @pytest.mark.parametrize("n", ["1.5", "x y"])
                def test_bad(self, n): attempt(n); assert n != "1.5" """)
        self.lua(PIPELINE % "pytest.step()")
        self.run_it(status=1, has=["t.test_b.TestIt.test_bad[1.5]"])
        self.rerun("--test", "t.test_b.TestIt.test_bad[1.5]", status=1, trace=["shard 2", "1.5"], has=["limited by --test"])
        self.rerun("--test", "test_bad", status=1, trace=["shard 2", "import a", "1.5", "x y"])
        self.rerun("--test", "t/test_b.py::TestIt::test_bad[x y]", "--matrix", "shard=1", trace=["shard 1", "x y"])
        self.rerun("--test", "test_same", "--matrix", "shard=1", status=1,
                   has=["could mean several tests: t/test_a.py::test_same, t/test_b.py::test_same"])
        self.rerun("--test", "t/test_b.py::test_sam", "--matrix", "shard=1", status=2, has=["matches no test"])

    def test_pytest_names_a_file_that_cannot_be_collected(self):
        self.python("test_a.py", "assert os.environ.get('OK')\ndef test_it(): attempt('it')")
        self.steps("wf.checkout(), pytest.step()")
        self.run_it("--test", "test_a.test_it", status=1, has=["Failed tests\n  a: test_a: collection failure"])
        self.rerun("--test", "test_a", "--env", "OK=1", trace=["it"])

    def test_pytest_with_a_prefix_and_xdists_groups(self):
        self.python("test_a.py", "@pytest.mark.xdist_group('g')\ndef test_it(): pass\ndef test_other(): assert False")
        self.steps('wf.checkout(), pytest.step({ workers = 1, args = { "--dist", "loadgroup", "--junit-prefix", "p" } })')
        self.run_it("--test", "p.test_a.test_it@g", "--test", "test_a.py::test_it", has=["1 test passed"])

    def test_ctest_with_its_fixture_and_repeat(self):
        self.cmake({"setup": "true", "unit": "test $n -gt 1", "unit.more": "true", "z": "true"}, """
            set_tests_properties(setup PROPERTIES FIXTURES_SETUP f)
            set_tests_properties(unit PROPERTIES FIXTURES_REQUIRED f)""")
        self.lua(PIPELINE % '"cmake -B build", ctest.step()')
        self.run_it(status=1)
        self.rerun("--test", "unit", "--repeat", "3", status=1, trace=["shard 2", "setup", "unit"] * 3,
                   has=["1 of 3 runs failed"])


class Rules(OnlyTests):
    def setUp(self):
        super().setUp()
        self.lua(OWN_RECIPE + PIPELINE % "own()")

    def test_a_test_that_passed_runs_once(self):
        self.run_it("--env", "BAD=m.a", status=1)
        self.rerun("--test", "m.d", trace=["shard 2", "m.d"])
        self.rerun("--test", "d", "--test", "m.c", has=["2 tests passed", "not selected by --test"])
        self.assertEqual(sorted(self.trace()), ["m.c", "m.d", "shard 1", "shard 2"])
        shutil.rmtree(self.state / "runs/1/tests")
        self.rerun("--test", "m.b", trace=["shard 1", "shard 2", "m.b"])

    def test_it_is_found_on_newer_source_that_splits_otherwise(self):
        self.run_it("--env", "BAD=m.b", status=1)
        self.write("new", "")
        self.rerun("--current", "--test", "m.b", "--env", "BAD=", "--env", "TESTS=m.0 m.a m.b", trace=["build", "shard 2", "m.b"])
        self.rerun("--test", "m.b", trace=["shard 2", "m.b"], lacks=["so this repeats"])

    def test_a_name_that_runs_nothing_is_an_error(self):
        self.run_it("--env", "SKIP=m.a")
        self.rerun("--test", "m.b", "--test", "m.x", "--repeat", "2", status=2, has=["--test m.x matches no test"])
        self.assertEqual(self.trace().count("m.b"), 1)
        self.rerun("--test", "m.a", status=2, has=["that test was skipped"])
        self.rerun("--test", "", status=2)
        self.run_it("--job", "lint", "--test", "m.a", status=2, has=["needs a job with test reports"], trace=[])

    def test_it_never_stands_in_for_the_whole(self):
        self.run_it("--env", "BAD=m.a", status=1)
        self.rerun("--test", "m.b")
        self.rerun("--failed", status=1, trace=["shard 1", "m.a", "m.c", "report"], has=["so this repeats run 1"])
        self.run_it("--test", "m.b")
        self.assertNotIn("report", self.trace())
        self.assertEqual(list(self.state.glob("timings/*/*")), [])

    def test_warm_results_stand_only_for_as_much_as_ran(self):
        self.run_it("--warm", "--test", "m.b")
        self.run_it("--warm", "--test", "m.b")
        self.assertEqual(set(self.trace()), {"m.b", "shard 1", "shard 2"})
        self.run_it("--warm")
        self.assertLessEqual({"m.a", "m.b", "m.c", "m.d"}, set(self.trace()))
        self.run_it("--warm", "--test", "m.c")
        self.assertEqual(set(self.trace()), {"m.c", "shard 1", "shard 2"})

    def test_a_night_of_one_test_does_not_excuse_a_whole_one(self):
        self.commit()
        self.run_it("--cron", "--if-changed", "--test", "m.b")
        self.run_it("--cron", "--if-changed")
        self.assertIn("m.a", self.trace())

    def test_a_yaml_job_gets_the_names_and_is_judged_by_its_reports(self):
        (self.repo / "ci.lua").unlink()
        self.yaml_steps("""- run: |
            echo "$WFRUN_TESTS" >> $TRACE
            echo '<testsuite><testcase classname="m" name="a"/><testcase classname="m" name="b"/></testsuite>' > r.xml""")
        self.run_it("--test", "m.a", status=2, has=["needs a job with test reports"])
        self.write(".wfrun.yml", "junit: {a: r.xml}")
        events = map(json.loads, self.run_it("--test", "m.a", "--test", "x", "--json", status=2, trace=["m.a", "x"]).splitlines())
        (tests,) = (event["tests"] for event in events if "tests" in event)
        self.assertEqual(tests["named"], [{"name": "m.a", "result": "passed"}])
        self.sh("mkdir -p .github/workflows; mv ci.yml .github/workflows")
        self.wfrun("push", "--test", "b", "--env", "TRACE", "--mount", str(self.trace_file), has=["2 tests passed"])
