"""What `wfrun history` finds, and which runs it compares."""

import re
import signal
from pathlib import Path

from harness import ROOT, WFRUN
from history_case import METRICS, REPORT, HistoryCase, coverage, report


class Findings(HistoryCase):
    def test_a_failure_is_new_once_and_a_mended_test_is_not_flaky(self):
        self.change({"a": "passed", "b": "failed"})
        self.assertEqual(self.findings(), {"other_failures": ["b"]})
        self.change({"a": "failed", "b": "failed", "c": "failed"})
        self.assertEqual(self.findings(), {"new_failures": ["a", "c"], "other_failures": ["b"]})
        self.wfrun("history", has=["a: last passed in run 1", "c: a new test", "b: since run 1"])
        self.change({"a": "skipped", "b": "passed"})
        self.change({"a": "failed", "b": "passed"})
        self.assertEqual(self.job()["other_failures"], [{"name": "a", "since_run": 2, "last_passed_run": 1}])
        self.change({"a": "passed", "b": "passed"})
        self.assertEqual(self.findings(), {})
        self.assertEqual(self.marks(), {"a": ".xsx.", "b": "xx...", "c": "-x---"})
        self.assertEqual(self.marks("--limit", "2"), {"a": "x.", "b": ".."})

    def test_a_test_that_fails_and_passes_on_one_source_is_flaky(self):
        self.change({"a": "passed", "b": "flaky"})
        self.change({"a": "failed", "b": "passed"})
        self.give({"a": "passed", "b": "passed"})
        self.wfrun("rerun")
        self.commit()  # of the same files
        self.again({"a": "failed", "b": "passed"})
        self.assertEqual(self.job()["flaky"], [{"name": "a", "rate": 0.5, "flakes": 2, "runs": 4, "last_run": 4},
                                               {"name": "b", "rate": 0.25, "flakes": 1, "runs": 4, "last_run": 1}])
        self.wfrun("history", has=["a: 50% (2 of 4 runs, last in run 4)", "flaky in 50% of its runs"])
        self.assertEqual([(run["run"], run["result"]) for run in self.job("--test", "a")["tests"][0]["history"]],
                         [(1, "passed"), (2, "failed"), (3, "passed"), (4, "failed")])

    def test_a_test_that_keeps_turning_on_new_commits_is_intermittent(self):
        for result in ("failed", "passed") * 2 + ("failed",):
            self.change({"a": result})
        self.assertEqual(self.findings(), {"new_failures": ["a"]})
        self.change({"a": "passed"})
        self.assertEqual(self.job()["intermittent"], [{"name": "a", "rate": 0.5, "failures": 3, "runs": 6, "last_run": 5}])

    def test_a_test_that_was_removed_loses_its_findings(self):
        self.change({"a": "passed", "slow": 0.1, "odd": "flaky"})
        self.change({"a": "passed", "slow": 4, "odd": "passed"})
        for _ in range(3):
            self.assertEqual(self.findings(), {"flaky": ["odd"], "slower": ["slow"]})
            self.change({"a": "passed"})
        self.assertEqual(self.findings(), {})

    def test_other_branches_and_uncommitted_work_stay_apart(self):
        self.change({"a": 0.1, "b": "passed", "c": "failed"}, metrics=coverage(90))
        self.sh("git checkout -qb topic")
        self.change({"a": 9, "b": "failed", "c": "failed"}, metrics=coverage(50))
        self.assertEqual(self.findings(), {"new_failures": ["b"], "other_failures": ["c"]})
        self.sh("git checkout -q main")
        self.assertEqual(self.findings(), {"other_failures": ["c"]})
        self.assertEqual(self.job("--ref", "origin/topic")["runs"][-1]["run"], 2)
        self.wfrun("history", "--ref", "none", has=["recorded on refs/heads/none"])
        self.edit()
        self.again({"a": 9, "b": "failed", "c": "passed"}, metrics=coverage(99))
        self.assertEqual(self.findings(), {"new_failures": ["b"], "slower": ["a"]})
        self.wfrun("history", has=["with uncommitted changes"])
        self.change({"a": 0.1, "b": "passed", "c": "failed"}, metrics=coverage(90))
        self.assertEqual(self.findings(), {"other_failures": ["c"]})
        self.assertEqual(self.job()["metrics"][0]["values"], [90, 90])

    def test_going_back_to_an_old_commit_is_no_news_of_its_branch(self):
        self.edit()
        self.commit()
        self.change({"a": "passed"}, "--ref", "main")
        self.again({"a": "failed"}, "--ref", "HEAD~1")
        self.sh("git checkout -q HEAD~2")
        self.again({"a": "failed"})
        self.sh("git checkout -q main")
        self.assertEqual((self.marks(), self.marks("--ref", "detached-HEAD")), ({"a": "."}, {"a": "xx"}))

    def test_other_inputs_are_another_series(self):
        self.lua(f'return wf.workflow({{ on = {{ workflow_dispatch = {{ inputs = {{ mode = {{}} }} }} }}, '
                 f'jobs = {{ wf.job("a", {{ steps = {{ {REPORT} }} }}) }} }})')
        self.change({"a": 0.1, "b": "passed"}, "--input", "mode=quick")
        self.again({"a": 9, "b": "failed"}, "--input", "mode=full")
        self.assertEqual(self.findings(), {"other_failures": ["b"]})

    def test_a_run_of_one_test_and_a_bisect_change_no_finding(self):
        self.change({"a": "passed", "b": "passed"}, metrics=coverage(90))
        self.edit()
        self.commit()
        self.change({"a": "failed", "b": "passed"}, metrics=coverage(90))
        before = self.job()
        self.again({"a": 9}, "--test", "a", metrics=coverage(10))
        self.assertEqual(self.job(), before)
        self.give({"a": "failed"})
        self.wfrun("bisect", "2", "--good", "HEAD~2", status=2, has=["fail"])
        self.assertGreater(self.json("runs")[0]["id"], 3)
        self.assertEqual(self.job(), before)

    def test_a_replayed_run_is_not_recorded(self):
        self.write("report.xml", report({"a": "failed"}))
        self.steps('wf.checkout(), wf.step({ run = "cp report.xml out.xml", junit = "out.xml" })')
        self.change({}, status=1)
        self.wfrun("bundle", "--output", "../bundle")
        self.wfrun("gc", "--all")
        self.wfrun("replay", "../bundle", "--allow", "lua", "--env", "TRACE", "--env", "GIVEN=", status=1, has=["1 failed"])
        self.assertFalse(self.database.exists())

    def test_retries_count_once_and_a_later_attempt_may_run_fewer_tests(self):
        self.write("../given/again.xml", report({"b": 0.5}))
        self.steps("""wf.step({ junit = "report.xml", retry = { attempts = 2 },
          run = [[if [ -e report.xml ]; then cp "$GIVEN/again.xml" report.xml; else cp "$GIVEN/report.xml" .; fi]] })""")
        self.again({"a": 2, "b": "failed"}, status=0)
        self.assertEqual(self.job()["tests"], [{"name": "a", "results": ".", "seconds": [2]},
                                               {"name": "b", "results": "~", "seconds": [0.5]}])

    def test_a_test_that_a_job_has_twice_counts_as_the_worse(self):
        self.write("../given/again.xml", report({"a": 1, "b": 1}))
        self.steps(f'{REPORT}, wf.step({{ when = "always()", run = [[cp "$GIVEN/again.xml" .]], junit = "again.xml" }})')
        self.again({"a": ("failed", 2), "b": ("skipped", 0)})
        self.assertEqual({test["name"]: (test["results"], test["seconds"]) for test in self.job()["tests"]},
                         {"a": ("x", [3]), "b": (".", [1])})

    def test_shards_are_one_job_and_other_cells_are_not(self):
        self.steps("""wf.step({ junit = "report.xml", run = function(ctx)
          ctx:sh(("echo '<testsuite><testcase name=\\"t%d\\"/></testsuite>' > report.xml"):format(ctx.matrix.shard))
          ctx:metric("items", ctx.matrix.shard)
        end })""", job='shards = 3, matrix = { cc = { "gcc", "clang" } },')
        self.again({})
        self.assertEqual([job["matrix"] for job in self.json("history")["jobs"]], [{"cc": "clang"}, {"cc": "gcc"}])
        job = self.job("--matrix", "cc=gcc")
        self.assertEqual(([run["passed"] for run in job["runs"]], sorted(test["name"] for test in job["tests"])),
                         ([3], ["t1", "t2", "t3"]))
        self.assertEqual([(metric["shard"], metric["values"]) for metric in job["metrics"]], [("1", [1]), ("2", [2]), ("3", [3])])

    def test_each_workflow_of_a_push_is_recorded_as_when_it_runs_alone(self):
        for name in ("one", "two"):
            self.write(f".github/workflows/{name}.yml", f"""
                on: push
                jobs: {{unit: {{runs-on: linux,
                              steps: [{{run: "echo '<testsuite><testcase name=\\"{name}\\"/></testsuite>' > r.xml"}}]}}}}""")
        self.write(".wfrun.yml", "junit: {unit: r.xml}")
        self.commit()
        self.wfrun("push")
        self.wfrun(".github/workflows/one.yml")
        self.assertEqual((self.marks(".github/workflows/one.yml", "--job", "unit"), self.marks(".github/workflows/two.yml")),
                         ({"one": ".."}, {"two": "."}))

    def test_reused_jobs_count_once_and_warm_ones_only_for_each_other(self):
        self.steps(f"wf.checkout(), 'cat source', {REPORT}")
        self.change({"a": 0.1, "b": "passed"})
        for _ in range(2):
            self.again({"a": 0.1, "b": "passed"}, "--warm")
        self.assertEqual(self.marks(), {"a": "..", "b": ".."})
        self.change({"a": 9, "b": "passed"}, "--warm")
        self.assertTrue(self.job()["runs"][-1]["warm"])
        self.assertEqual(self.findings(), {})
        self.again({"a": 0.1, "b": "failed"})
        self.assertEqual((self.findings(), self.marks()), ({"new_failures": ["b"]}, {"a": "...", "b": "..x"}))

    def test_metrics_that_lack_a_part_are_no_fall(self):
        wait = """wf.step({ run = [[if [ -e "$GIVEN/wait" ]; then echo waiting >> "$TRACE"; sleep 60; fi]] })"""
        self.lua(f"""return wf.workflow({{ jobs = {{ wf.job("test", {{ steps = {{ {REPORT}, {wait} }} }}),
          wf.job("sum", {{ needs = "test", when = "always()", steps = {{ {METRICS} }} }}) }} }})""")
        self.change({"a": "passed"}, metrics=coverage(90))
        self.change({"a": "failed"}, metrics=coverage(40))
        self.give({"a": "passed"}, coverage(30))
        self.write("../given/wait", "")
        run = self.start()
        self.wait_for("waiting")
        self.interrupt(run, signal.SIGINT)
        self.assertEqual((self.findings("--job", "sum"), self.job("--job", "sum")["metrics"][0]["values"]), ({}, [90, None]))
        self.assertEqual(self.marks("--job", "test"), {"a": ".x."})

    def test_secrets_are_masked_also_if_a_later_step_finds_them(self):
        self.steps(f"""{REPORT}, {METRICS}, 'echo "::add-mask::$(cat "$GIVEN/found")"'""")
        self.write("../given/found", "found-later")
        self.env["TOKEN"] = "given-at-once"
        self.again({"login[given-at-once]": 1, "plain": 2, "key[found-later]": 3}, "--secret", "TOKEN",
                   metrics={"of given-at-once": {"value": 1, "unit": "found-later"}})
        job = self.job()
        self.assertEqual({test["name"]: test["seconds"] for test in job["tests"]},
                         {"login[***]": [1], "plain": [2], "key[***]": [3]})
        self.assertEqual((job["metrics"][0]["name"], job["metrics"][0]["unit"]), ("of ***", "***"))
        self.assertNotRegex(self.database.read_bytes(), b"given-at-once|found-later")

    def test_tests_are_followed_through_new_orders_and_names_that_never_come_again(self):
        for run in range(6):
            passing = {f"random-{run}-{n}": 0.001 for n in range(1500)}
            self.change({"kept": run, **passing} if run % 2 else {**passing, "kept": run})
        self.assertEqual([run["seconds"] for run in self.job("--test", "kept")["tests"][0]["history"]], list(range(6)))
        self.assertEqual([run["run"] for run in self.job("--test", "random-0-7")["tests"][0]["history"]], [1])
        self.assertLess(len(self.marks()), 6000)


class Command(HistoryCase):
    def test_what_is_unknown_is_said(self):
        self.wfrun("history", has=["No tests or metrics have been recorded yet"])
        self.assertEqual(self.json("history", "ci.lua"), {"jobs": []})
        self.assertFalse(self.state.exists())
        self.again({"suite.one": 1, "other.one": 2, "suite.-two\nlines": 3})
        self.wfrun("history", "typo.lua", status=2, has=["these have: a in ci.lua"])
        self.wfrun("history", "--job", "b", status=2, has=["no such job"])
        self.wfrun("history", "--test", "one", "--test", "ne", status=2, has=["no test 'ne'"], lacks=["RUN"])
        self.wfrun("history", "--json", "--output", "x", status=2)
        self.assertEqual(list(self.marks("--test", "one")), ["suite.one", "other.one"])
        self.assertRegex(self.wfrun("history", "--test=-two\nlines"),
                         r"suite.-two lines\nRUN +RESULT.*\n1 +passed +3.0s .* main\n$")

    def test_another_repository_has_its_own_and_a_clone_of_the_same_has_this_one(self):
        self.sh("git remote set-url origin https://example.com/a/b; cp -r . ../clone; cp -r . ../other")
        self.sh("git -C ../other remote rm origin")
        self.again({"a": 1})
        self.assertEqual((self.json("-C", "../other", "history"), self.marks("-C", "../clone")), ({"jobs": []}, {"a": "."}))


class Manual(HistoryCase):
    def setUp(self):
        super().setUp()
        self.console, self.size_check = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs/history.md").read_text(), re.S | re.M)

    def workflow(self):
        return "ci/test.lua"

    def test_the_first_example(self):
        self.write("ci/test.lua", (self.repo / "ci.lua").read_text().replace('wf.job("a"', 'wf.job("test"'))
        for night, (seconds, covered) in enumerate([(0.1, 90), (0.1, 90), (0.1, 91), (1.5, 91), (4, 84.5)], 1):
            self.change({"parse.large": seconds, "net.retry": ("flaky" if night == 2 else "passed", 0.3),
                         "parse.empty": "failed" if night == 5 else "passed", "parse.small": "passed"}, metrics=coverage(covered))
        command, shown = self.console.split("\n", 1)
        self.env["PATH"] = f"{Path(WFRUN).parent}:{self.env['PATH']}"
        self.assertEqual(*(re.sub(r"of [-\d]+ [:\d]+, at \w+", "", text) for text in (self.sh(command[2:]), shown)))

    def test_the_check_of_a_size(self):
        self.write("ci/size.lua", self.size_check)
        self.write("app.c", "int main(void) { return 0; }")
        self.commit()
        self.wfrun("ci/size.lua")
        self.sh("git checkout -qb topic; echo 'char table[100000] = {1};' >> app.c")
        for _ in range(2):
            self.wfrun("ci/size.lua", status=1, has=["app has grown by over 5%"])
