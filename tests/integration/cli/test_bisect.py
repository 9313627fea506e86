"""wfrun bisect."""

import json
import re
import signal
import subprocess

from bisect_case import BisectCase, step
from harness import ROOT

GOOD = ("--good", "v0")
YAML = "on: %s\njobs: {test: {runs-on: x, steps: [uses: actions/checkout@v4, run: '%s']}}"


class Searching(BisectCase):
    def test_the_manuals_example(self):
        (console,) = re.findall(r"^```console\n(.*?)^```", (ROOT / "docs/bisect.md").read_text(), re.S | re.M)
        self.jobs(test="report parse='n < 6'")
        self.grow(0)
        self.run_it()
        self.grow(8, first=1)
        self.run_it(status=1)
        output = self.wfrun("bisect", has=[self.sha("v6"), "by Author 6 <a6@example.com>"])

        def shape(text):
            return re.sub(r" +\d+\.\ds", "", re.sub(r"\b[0-9a-f]{8,40}\b.*|by .*", "", text))
        self.assertEqual(shape("$ wfrun bisect\n" + output), shape(console))

    def test_it_is_warm_confirms_clean_and_runs_only_the_failed_cell_with_what_that_needs(self):
        self.jobs(lint="echo lint >> $TRACE", build="echo build >> $TRACE", test=(
            'needs = "build", fail_fast = false, matrix = { cc = { "gcc", "clang" } },',
            step('echo "${{ matrix.cc }} $WORD $(test -e ../built && echo warm)" >> $TRACE; touch ../built\n'
                 "[[ ${{ matrix.cc }} = gcc || $n -lt 6 ]]")))
        self.fail_at(8, "--env", "WORD=given")
        outcome = self.assert_finds("v6", *GOOD)
        self.assertEqual(self.tried(outcome, warm=False), ["Step 6", "Step 5"])
        self.assertEqual([line for line in self.trace() if line != "build"],
                         ["clang given "] + ["clang given warm"] * 3 + ["clang given "] * 2)
        self.assertEqual([outcome[key] for key in ("job", "author", "subject")], ["test (clang)", "Author 6", "Step 6"])

    def test_it_leaves_the_checkout_the_latest_run_and_the_users_machines_caches_and_timings_alone(self):
        def stored():
            return ({path: path.read_bytes() for path in (*self.repo.rglob("*"), *self.state.glob("timings/*/*"))
                     if path.is_file()}, sorted(self.state.glob("work/*")), self.json("cache"), self.json("show")["run"])
        self.jobs(test=("", """wf.step({ run = function(ctx) ctx:shard({ "a" })
                                 ctx:cache_save({ path = "n", key = "k" .. ctx.github.sha }) end })""", step("report a='n < 3'")))
        self.grow(4)
        self.run_it("--warm", "--ref", "v1")
        self.run_it(status=1)
        self.write("n", "edited")
        before = stored()
        outcome = self.assert_finds("v3", *GOOD)
        self.assertEqual(stored(), before)
        self.assertEqual([run.get("bisect_of") for run in self.json("runs")], [2] * len(outcome["runs"]) + [None, None])
        self.assertEqual(self.bisect()["good"], self.sha("v1"))
        self.run_it("--warm", "--ref", "v1", has=["reused from run 1"])

    def test_its_runs_push_no_other_out_of_the_store_and_the_failed_run_stays_until_it_ends(self):
        self.env.pop("XDG_CONFIG_HOME", None)
        self.write("../home/.config/wfrun/config.yml", "keep-size: 1M")
        self.write(".git/info/exclude", "ci.lua")
        self.jobs(test="head -c 250000 /dev/zero | base64; (( n < 2 ))")
        self.grow(0)
        self.run_it()
        self.grow(3, first=1)
        self.run_it(status=1)
        self.assert_finds("v2")
        self.assertEqual([run["result"] for run in self.json("runs") if "bisect_of" not in run], ["failure", "success"])
        self.write("../home/.config/wfrun/config.yml", "keep-size: 1K")
        self.assert_finds("v2")

    def test_a_warm_run_that_misleads_is_overruled(self):
        self.jobs(test="test -e stale || cp n stale; (( $(cat stale) < 3 ))")
        self.fail_at(6)
        self.wfrun("bisect", *GOOD, has=["goes on with clean runs", self.sha("v3")])

    def test_a_step_that_cannot_run_twice_is_noticed(self):
        self.jobs(test="mkdir out; (( n < 3 ))")
        self.fail_at(6)
        self.wfrun("bisect", *GOOD, has=[self.sha("v3")], lacks=["goes on with clean runs"])

    def test_it_passes_over_commits_on_which_a_needed_job_fails_or_else_gives_the_candidates(self):
        self.jobs(build="(( n != 4 && n != 3 ))",
                  test=('needs = "build", when = "always()",', step("(( n < 3 || n > 4 && n < LAST ))")))
        self.fail_at(8, "--env", "LAST=7")
        self.assertEqual(self.tried(self.assert_finds("v7", *GOOD), result="untestable"), ["Step 4"])
        self.run_it("--env", "LAST=5", status=1)
        outcome = self.bisect(*GOOD, status=1)
        self.assertNotIn("commit", outcome)
        self.assertEqual(outcome["candidates"], [self.sha(tag) for tag in ("v5", "v4", "v3")])
        self.assertIn("build, which the job needs, failed", outcome["reason"])

    def test_it_passes_over_a_workflow_that_is_missing_or_invalid_or_skips_the_job(self):
        self.grow(0)
        passes, fails = YAML % ("push", "true"), YAML % ("push", "false")
        for number, text in enumerate([passes, "jobs: [", fails.replace("x,", "x, if: false,"), passes, fails], 1):
            self.write("ci.yml", text)
            self.grow(number, first=number)
        self.run_it(status=1)
        self.assert_finds("v5", *GOOD)
        self.sh("git rebase -q --onto v3 v4 -X theirs")
        self.run_it(status=1)
        self.wfrun("bisect", *GOOD, status=1,
                   has=["no such file", "ci.yml:", "the job was skipped", "3 candidates are left", "Step 2 (Author 2)"])

    def test_it_finds_a_commit_on_a_merged_branch_and_a_merge_itself(self):
        self.jobs(test='eval "$CHECK"')
        self.grow(1)
        self.sh("""git switch -qc side v0
                   for name in old a b c; do touch $name; git add -A; git commit -qm $name; git tag $name; done
                   git switch -q main; touch d; git add -A; git commit -qm d; git merge -qm Merge side; git tag merge""")
        self.grow(3, first=2)
        self.run_it("--env", "CHECK=test ! -e b", status=1)
        self.assert_finds("b", "--good", "v1")
        self.run_it("--env", "CHECK=(( n > 0 )) && test ! -e c -o ! -e d", status=1)
        self.wfrun("bisect", "--good", "v1", status=2, has=["the failure is older", self.sha("v0")[:8]])
        self.run_it("--env", "CHECK=test ! -e c -o ! -e d", status=1)
        self.assertCountEqual(self.tried(self.assert_finds("merge", "--good", "v1"), warm=False), ["Merge", "c", "d"])
        self.run_it("--env", "CHECK=(( n > 0 && n < 3 ))", status=1)
        self.assert_finds("v3", "--good", "v1")

    def test_it_reaches_into_a_called_workflow_with_its_callers_matrix(self):
        self.write("inner.yml", "on: {workflow_call: {inputs: {last: {type: number}}}}\n"
                   + (YAML % ("", "test $(cat n) -le ${{ inputs.last }}")).partition("\n")[2])
        self.yaml("""
            build: {runs-on: x, steps: [uses: actions/checkout@v4, run: test $(cat n) != 2]}
            call:
              needs: build
              strategy: {fail-fast: false, matrix: {limits: [{last: 3}, {last: 0}]}}
              uses: ./inner.yml
              with: {last: "${{ matrix.limits.last }}"}""")
        self.fail_at(5)
        self.assert_finds("v4", *GOOD, "--matrix", "limits.last=3")
        self.assert_finds("v1", *GOOD, "--matrix", "limits.last=0")

    def test_it_follows_a_submodule_through_its_commits(self):
        self.sh("""git init -q ../lib; cd ../lib
                   for v in good bad worse; do echo $v > v; git add v; git commit -qm $v; git tag $v; done""")
        self.sh("git -c protocol.file.allow=always submodule -q add $PWD/../lib lib")
        self.steps("wf.checkout({ submodules = true }), wf.step({ run = 'grep good lib/v' })")
        for number, tag in enumerate(["good", "good", "bad", "worse"]):
            self.sh(f"git -C lib checkout -q {tag}")
            self.grow(number, first=number)
        self.run_it(status=1)
        self.assert_finds("v2", *GOOD)


class Tests(BisectCase):
    def test_the_failed_tests_decide_and_not_the_jobs_other_failures(self):
        self.jobs(test=("", step("(( n != 4 ))"), step("report other='n > 2' sought='n < 7' late='n < 8'"), step("(( n < 5 ))")))
        self.fail_at(8)
        self.assertEqual(self.assert_finds("v7", *GOOD)["tests"], ["sought"])
        self.wfrun("bisect", *GOOD, "--quiet", has=["for which --test searches: late"], lacks=["warm"])
        self.assert_finds("v8", *GOOD, "--test", "late")
        self.wfrun("bisect", *GOOD, "--test", "other", status=2, has=["--test"])

    def test_a_test_may_be_new_and_one_that_was_cut_off_has_not_passed(self):
        self.jobs(test="if (( n < 2 )); then report a=1; elif (( n == CUT )); then report a=0; else report a=1 b=0; fi")
        self.fail_at(4, "--env", "CUT=9")
        self.assert_finds("v2", *GOOD)
        self.run_it("--env", "CUT=2", status=1)
        self.assertEqual(self.bisect(*GOOD, status=1)["candidates"], [self.sha("v3"), self.sha("v2")])

    def test_a_test_is_followed_into_another_shard(self):
        self.jobs(test=("shards = 2,", step(
            "if (( n % 2 + 1 == ${{ matrix.shard }} )); then sleep 0.1; report a='n < 3'; else report b='n != 3'; fi")))
        self.fail_at(6)
        self.assert_finds("v3", *GOOD)

    def test_a_test_is_followed_into_a_cell_that_is_a_shard_by_another_name(self):
        self.jobs(test=("matrix = { part = { 1, 2 } }, fail_fast = false,", step(
            "if (( (n > 4) + 1 == ${{ matrix.part }} )); then report a='n < 3'; else report b=1; fi")))
        self.fail_at(6)
        self.assert_finds("v3", *GOOD)

    def test_warm_runs_of_a_recipe_have_only_the_failed_test_unless_that_misleads(self):
        self.write("CTestTestfile.cmake", """
            add_test(first sh -c "echo first >> $TRACE; touch ran")
            add_test(second sh -c "rm ran || test -z $AFTER || exit 0; test $(cat n) -lt 3")""")
        self.steps('wf.checkout(), require("wfrun.ctest").step({ dir = "." })')
        self.fail_at(4)
        self.assert_finds("v3", *GOOD)
        self.assertEqual(self.trace(), ["first"] * 2)
        self.run_it("--env", "AFTER=yes", status=1)
        self.assert_finds("v3", *GOOD)

    def flaky_where(self, condition):
        """The test `a` passes if the condition holds, in which $turn counts the runs. The job `b` shows it to be flaky."""
        self.jobs(test=f"echo >> $TRACE; turn=$(wc -l < $TRACE); report a='{condition}'", b=("", step(
            """echo '<testsuite><testcase name="a"><flakyFailure/></testcase></testsuite>' > r.xml""", 'junit = "r.xml",')))

    def test_a_flaky_test_that_is_broken_for_good_is_repeated_until_it_passes(self):
        self.flaky_where("n < 3 && turn % 3 == 0")
        self.fail_at(4)
        self.assert_finds("v3", *GOOD)

    def test_the_commit_that_made_a_test_flaky_is_found(self):
        self.flaky_where("n < 2 || turn % 4 == 2")
        self.fail_at(3)
        self.assert_finds("v2", *GOOD)

    def test_the_history_or_repeat_says_that_a_failure_is_flaky(self):
        self.jobs(test="echo >> $TRACE; turn=$(wc -l < $TRACE); report a='n < 2 && turn % 2 == 0'")
        self.fail_at(2)
        self.wfrun("bisect", *GOOD, "--repeat", "2", has=[self.sha("v2")])
        self.trace_file.write_text("")
        for status in (1, 0, 1, 0):
            self.wfrun(*self.run_words(), "--ref", "v0", status=status)
        self.wfrun("bisect", "1", has=["may be flaky", self.sha("v2")])


class Sources(BisectCase):
    def test_a_workflow_that_git_does_not_track_is_used_on_every_commit(self):
        self.grow(4)
        self.write("limit.lua", "return 3")
        self.steps("""wf.checkout(), wf.step({ run = "test $(cat n) -lt " .. require("limit") })""")
        for ignored in ("", "*.lua"):
            self.write(".git/info/exclude", ignored)
            self.run_it(status=1)
            outcome = self.assert_finds("v3", *GOOD)
            self.wfrun("rerun", str(outcome["failed_in"]), status=1)

    def test_uncommitted_work_is_the_last_candidate(self):
        self.jobs(test="(( n < 3 ))")
        self.grow(2)
        self.run_it()
        self.write("n", "7")
        self.run_it(status=1)
        self.sh("git checkout -q n")
        self.wfrun("bisect", status=1, has=["the cause is the uncommitted work"])
        self.assertNotIn("commit", self.bisect(*GOOD, status=1))

    def test_a_job_of_a_push_is_tried_whatever_the_filters_say(self):
        self.write(".github/workflows/lint.yml", YAML % ("push", "echo lint >> $TRACE"))
        self.write(".github/workflows/ci.yml",
                   YAML % ("{push: {paths: [src]}}", 'test "$GITHUB_REF $(cat n)" \\< "refs/heads/main 3"'))
        self.grow(3)
        self.wfrun(".github/workflows/ci.yml", "--ref", "v1", "--env", "GITHUB_REF=refs/heads/main")
        self.write("src", "")
        self.grow(4, first=4)
        self.write(".github/workflows/own.yml", YAML % ("push", "test $(cat n) -lt 2"))
        self.write("src", "edited")
        self.wfrun("push", *self.run_words()[1:], status=1)
        self.assert_finds("v3", "--job", "ci/test")
        self.assert_finds("v2", "--job", "own/test", *GOOD)
        self.assertEqual(self.trace(), ["lint"])

    def test_a_pull_request_is_searched_on_both_sides_and_in_its_merge(self):
        self.write("ci.yml", YAML % ("pull_request", 'eval "$CHECK"'))
        self.grow(2)
        self.sh("git switch -qc work v0; for name in a b; do touch $name; git add -A; git commit -qm $name; git tag $name; done")
        for check, culprit in (("test ! -e a", "a"), ("test $(cat n) = 0", "v1")):
            self.run_it("--env", f"CHECK={check}", status=1)
            self.assert_finds(culprit, *GOOD)
        self.run_it("--env", "CHECK=test ! -e a -o $(cat n) = 0", status=1)
        self.assertEqual(self.bisect(*GOOD, status=1)["cause"], "merge with the pull request's base")

    def test_the_good_end_is_the_last_green_run_before_the_failure_or_else_one_on_another_line(self):
        self.jobs(lint="true", test=('matrix = { cc = { "gcc", "clang" } },', step("[[ ${{ matrix.cc }} = gcc || $n -lt 3 ]]")))
        self.grow(4)
        self.wfrun("bisect", status=2, has=["no run"])
        self.run_it(status=1)
        self.wfrun("bisect", status=2, has=["--good REV"])
        self.sh("git switch -qc side v1; git commit -q --allow-empty -m Side; git switch -q main")
        self.run_it("--ref", "side")
        self.wfrun("bisect", status=2, has=["run 2 passed"])
        self.assertEqual(self.assert_finds("v3", "1")["good"], self.sha("side"))
        for args in (["v0"], ["v1"], ["side"], ["v3", "--job", "lint"], ["v3", "--matrix", "cc=gcc"]):
            self.run_it("--ref", *args)
        self.assertEqual(self.assert_finds("v3", "1")["good"], self.sha("v1"))

    def test_a_run_in_which_only_other_jobs_failed_is_a_good_end(self):
        self.jobs(lint="(( n < 1 ))", test="(( n == 0 || n == 4 ))")
        for first, last, status in ((0, 0, 0), (1, 4, 1), (5, 5, 1)):
            self.grow(last, first)
            self.run_it(status=status)
        self.assert_finds("v5", "--job", "test")

    def test_a_shallow_clone_is_searched_as_far_as_it_goes(self):
        self.jobs(test="(( n < 4 ))")
        self.grow(5)
        self.sh("git clone -q --depth 3 file://$PWD ../shallow")
        first, self.repo = self.sha("v0"), self.scratch / "shallow"
        self.run_it(status=1)
        self.wfrun("bisect", "--good", first, status=2, has=["git fetch --unshallow"])
        self.assert_finds("HEAD~1", "--good", "HEAD~2")


class Refusals(BisectCase):
    def test_a_good_end_that_fails_or_is_not_before_the_bad_one_is_an_error(self):
        self.jobs(test="(( n == 1 ))")
        self.fail_at(3, "--ref", "v2")
        self.sh("git switch -q --orphan other; git commit -q --allow-empty -m Other; git switch -q main")
        for good, error in (("v0", "the good end fails too"), ("v2", "the very commit"), ("v3", "comes after"),
                            ("other", "shares no history"), ("nothing", "no branch, tag or commit 'nothing'")):
            self.wfrun("bisect", "--json", "--good", good, status=2, has=[error], lacks=["{"])

    def test_a_failure_that_does_not_come_again_blames_no_commit(self):
        self.jobs(test="test ! -e $TRACE.down")
        self.grow(2)
        self.run_it()
        self.sh("touch $TRACE.down")
        self.run_it(status=1)
        self.wfrun("bisect", status=2, has=["run 1 passed on the same source"])
        self.sh("rm $TRACE.down")
        self.wfrun("bisect", *GOOD, status=2, has=["does not fail again"])

    def test_a_failure_that_proves_flaky_blames_no_commit(self):
        self.jobs(test="echo >> $TRACE; [[ $(wc -l < $TRACE) != [$FAILING] ]]")
        self.fail_at(2, "--env", "FAILING=1")
        self.wfrun("bisect", *GOOD, "--env", "FAILING=25", status=2, has=["the failure is flaky: on " + self.sha("v2")[:8]])

    def test_its_runs_neither_deploy_nor_publish(self):
        self.jobs(deploy=('environment = "live",', step("echo deployed >> $TRACE; false")),
                  upload=("", f'wf.upload({{ name = "n", path = "n", to = "{self.scratch}/published" }})', step("(( n < 2 ))")))
        self.fail_at(2, "--environment", "live", "--publish")
        self.sh("rm -r ../published")
        self.wfrun("bisect", *GOOD, "--job", "deploy", status=2, has=["cannot be tested", "environment 'live'"])
        self.assert_finds("v2", *GOOD, "--job", "upload")
        self.assertEqual((self.trace(), (self.scratch / "published").exists()), ([], False))

    def test_its_runs_cancel_no_other_through_a_concurrency_group(self):
        self.jobs(test=('concurrency = { group = "g", cancel_in_progress = true },', step(
            'if [ -n "$WAIT" ]; then echo waiting >> $TRACE; until [ -e $TRACE.go ]; do sleep 0.05; done; else (( n < 2 )); fi')))
        self.fail_at(2)
        other = self.start("--env", "WAIT=1")
        self.wait_for("waiting")
        self.assert_finds("v2", "1", *GOOD)
        self.sh("touch $TRACE.go")
        self.assertEqual(other.wait(60), 0)

    def test_a_signal_or_the_timeout_leaves_the_candidates_and_no_folder(self):
        self.jobs(test="if (( n == 3 )); then echo waiting >> $TRACE; sleep 60; fi; (( n < 3 ))")
        self.fail_at(4)
        search = subprocess.Popen([self.program, "bisect", "--json", *GOOD], cwd=self.repo, env=self.env, stdout=subprocess.PIPE)
        self.addCleanup(lambda: (search.kill(), search.communicate()))
        self.wait_for("waiting")
        self.interrupt(search, signal.SIGINT)
        self.assertEqual(json.load(search.stdout)["candidates"], [self.sha("v4"), self.sha("v3")])
        self.wfrun("bisect", "--good", "v2", "--timeout", "1s", status=1, has=["its time ran out", "2 candidates"])
        self.assertEqual(([path.name for path in self.state.glob("work/*")], self.job_processes()), (["1"], []))

    def test_the_timeout_ends_a_workflow_that_never_loads(self):
        self.jobs(test="true")
        self.grow(0)
        self.write("ci.lua", "while true do end")
        self.grow(1, first=1)
        self.jobs(test="false")
        self.grow(2, first=2)
        self.run_it(status=1)
        self.wfrun("bisect", *GOOD, "--timeout", "0.5s", status=1, has=["its time ran out", "2 candidates"])

    def test_a_job_that_times_out_fails_and_a_run_that_does_is_passed_over(self):
        hangs = step("(( n < 2 )) || sleep 60")
        self.jobs(test=("timeout_minutes = 0.02,", hangs))
        self.fail_at(2)
        self.assert_finds("v2", "--good", "v1")
        self.sh("git reset -q --hard v1")
        self.jobs(test=("", hangs))
        self.grow(3, first=3)
        self.jobs(test="false")
        self.grow(4, first=4)
        self.run_it("--timeout", "2s", status=1)
        self.assertIn("reached its --timeout", self.bisect("--good", "v1", status=1)["reason"])


class Nights(BisectCase):
    def night(self, *args, **checks):
        return self.wfrun(*self.run_words(), "--cron", "--bisect", *args, **checks)

    def test_the_digest_names_each_commit_and_its_author_and_no_later_night_searches_for_it_again(self):
        self.jobs(test="echo $n ${{ github.event_name }} ${{ secrets.KEY }} $WFRUN_LAST_GREEN >> $TRACE;"
                       "report a='n < 2' b='n < 4' c='n < 6'")
        self.grow(0)
        self.assertEqual(self.night("--secret", "KEY=hush"), "")
        self.grow(4, first=1)
        self.trace_file.write_text("")
        self.night("--secret", "KEY=hush", status=1, has=[
            f"broke the test a of the job test is\n  {self.sha('v2')} Step 2\n  by Author 2 <a2@example.com>\n",
            f"broke the test b of the job test is\n  {self.sha('v4')} Step 4\n"])
        self.assertEqual({line[2:] for line in self.trace()}, {f"schedule hush {self.sha('v0')}"})
        self.assertEqual(self.json("show")["run"], 2)
        self.grow(5, first=5)
        self.trace_file.write_text("")
        self.night(status=1, has=[self.sha("v2"), self.sha("v4"), "found on the night of run 2"])
        self.assertEqual(len(self.trace()), 1)
        self.grow(6, first=6)
        self.night(status=1, has=[self.sha("v2"), f"the test c of the job test is\n  {self.sha('v6')}"])

    def test_a_failure_that_was_mended_and_has_come_back_has_its_new_commit(self):
        self.jobs(test="report a='n == 0 || n == 4' b='n < 4'")
        self.grow(0)
        self.night()
        for first, last, broken in ((1, 3, "v1"), (4, 4, "v4"), (5, 5, "v5")):
            self.grow(last, first)
            digest = self.night(status=1, has=[self.sha(broken)])
        self.assertNotIn(self.sha("v1"), digest)

    def test_a_failure_that_is_older_than_the_night_before_is_searched_since_the_last_green_one(self):
        self.jobs(test="(( n < 1 ))")
        self.grow(0)
        self.night()
        self.grow(2, first=1)
        self.run_it("--cron", status=1)
        self.grow(3, first=3)
        self.night(status=1, has=[self.sha("v1")])

    def test_cells_that_break_together_share_a_search_and_one_that_breaks_later_has_its_own(self):
        self.jobs(test=('fail_fast = false, matrix = { bad = { "n == 1 || n == 2", "n > 0", "n > 1" } },',
                        step("! (( ${{ matrix.bad }} ))", 'name = "Check",')))
        self.grow(0)
        self.night()

        def blamed(number):
            self.grow(number, first=number)
            return re.findall(r"broke the job test \((.*)\) is\n  \w+ Step (\d)", self.night(status=1))
        self.assertEqual(blamed(1), [("n == 1 || n == 2", "1")])
        self.assertEqual(blamed(2), [("n == 1 || n == 2", "1"), ("n > 1", "2")])
        self.assertEqual(blamed(3), [("n > 0", "1"), ("n > 1", "2")])

    def test_a_night_that_reached_its_timeout_has_the_commit_that_hangs(self):
        self.jobs(test="(( n < 2 )) || sleep 60")
        self.grow(0)
        self.night()
        self.grow(2, first=1)
        self.night("--timeout", "2s", status=1, has=[f"{self.sha('v2')} Step 2"])

    def test_a_fetched_branch_is_searched_although_the_repository_lacks_its_commits(self):
        self.jobs(test="(( n < 3 ))")
        self.grow(0)
        self.sh("git clone -q . ../server; git config remote.origin.url $PWD/../server; git fetch -q")
        own, server = self.repo, self.scratch / "server"
        for first, last, status in ((1, 1, 0), (2, 4, 1)):
            self.repo = server
            self.grow(last, first)
            digest = self.night("--ref", "origin/main", cwd=own, status=status)
        self.assertIn(f"{self.sha('v3')} Step 3", digest)

    def test_a_search_that_fails_hangs_or_is_killed_costs_neither_the_digest_nor_the_status(self):
        digest = ["ci.lua failed", "wfrun rerun"]
        self.jobs(test="test ! -e $TRACE.down; (( n < 2 ))")
        self.grow(0)
        self.sh("touch $TRACE.down")
        self.night(status=1, has=[*digest, "Bisect found no commit for the job test: no stored run"])
        self.sh("rm $TRACE.down")
        self.night()
        workflow = (self.repo / "ci.lua").read_text()
        self.write("ci.lua", 'local wf = require("wfrun") local file = io.open(os.getenv("TRACE"), "a") file:write("loading\\n") '
                   "file:close() while true do end")
        self.grow(1, first=1)
        self.write("ci.lua", workflow)
        self.grow(2, first=2)
        self.night("--bisect-timeout", "0.5s", status=1, has=[*digest, "its time ran out", "2 candidates", "Step 1 (Author 1)"])
        self.trace_file.write_text("")
        night = self.start("--cron", "--bisect", stdout=subprocess.PIPE)
        self.wait_for("loading")
        self.sh(f"kill -KILL $(cat /proc/{night.pid}/task/{night.pid}/children)")
        self.assertEqual(night.wait(60), 1)
        self.assertRegex(night.stdout.read().decode(), r"(?s)ci.lua failed.*it was interrupted")

    def test_the_flags_go_only_with_cron_which_passes_them_on(self):
        self.jobs(test="true")
        self.grow(0)
        self.run_it("--bisect", status=2, has=["goes with --cron"])
        self.run_it("--cron", "--bisect-timeout", "1h", status=2, has=["goes with --bisect"])
        line = ["cron", "ci.lua", "--schedule", "17 3 * * *", "--bisect", "--bisect-timeout"]
        self.wfrun(*line, "2h", has=["--cron --bisect --bisect-timeout 2h"])
        self.wfrun(*line, "soon", status=2, has=["--bisect-timeout takes a time"])
