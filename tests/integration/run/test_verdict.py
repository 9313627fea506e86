"""Status 0 is a promise: each way in which a run is incomplete, and the command that completes it."""

import json
import platform
import re

from conditions import write_await_samples
from harness import Case

OTHER_PROCESSOR = "ubuntu-24.04-arm" if platform.machine() == "x86_64" else "[self-hosted, linux, X64]"


def job(name, keys="", run="true", system="ubuntu-latest"):
    """A job that adds its name to the trace, and then runs `run` in a checkout."""
    return (f"{name}: {{runs-on: {system}, {keys} steps: [{{uses: actions/checkout@v4}}, "
            f"{{run: 'echo {name} >> $TRACE; {run}'}}]}}\n")


class VerdictCase(Case):
    def run_words(self):
        return [*super().run_words(), "--isolation", "host", "--parallel", "1"]

    def again(self, *args, trace, **checks):
        self.trace_file.write_text("")
        output = self.wfrun("rerun", *args, **checks)
        self.assertEqual(self.trace(), trace, output)
        return output

    def missing(self):
        return [(item["kind"], item.get("id")) for item in self.json("show").get("missing", [])]

    def follow(self, output, trace):
        """Runs the command in the last line, which must give 0."""
        self.trace_file.write_text("")
        self.sh(output.splitlines()[-1].split("Next: ")[1].replace("wfrun", self.program))
        self.assertEqual(self.trace(), trace)


class OtherSystems(VerdictCase):
    def test_a_linux_job_behind_one_is_missing_until_that_is_stubbed(self):
        self.yaml(job("lint") + job("pack", system="windows-latest") + job("test", "needs: [lint, pack],")
                  + job("last", "needs: test,"))
        output = self.run_it(status=3, trace=["lint"])
        self.assertEqual(output.splitlines()[-1],
                         "Incomplete: test did not run, as it needs pack, which is for windows-latest; last did not run, as it "
                         "needs pack, which is for windows-latest. Next: wfrun rerun 1 --failed --stub job:pack")
        self.follow(output, ["test", "last"])

    def test_the_command_stubs_all_that_the_job_needs(self):
        self.yaml(job("win", system="windows-latest") + job("mac", system="macos-14") + job("aside", system="macos-14")
                  + job("pack", "needs: [win, mac],") + job("ship", "needs: pack, environment: live,"))
        output = self.run_it(status=3, trace=[], has=["and it uses the environment 'live'"], lacks=["job:aside"])
        self.follow(output, ["pack", "ship"])

    def test_a_compilers_target_is_not_the_runners_processor(self):
        for label, is_run in (("arm-none-eabi", True), ("riscv64-gcc", True), ("ubuntu-arm32v7", False),
                              ("armv6", False), ("loongarch64", False)):
            with self.subTest(label):
                self.yaml(job("own") + job("other", system=f"[self-hosted, {label}]"))
                self.run_it(trace=["own", "other"] if is_run else ["own"])

    def test_a_job_that_would_be_skipped_anyway_is_not_missing(self):
        for keys, system, status in (("if: github.event_name == 'release',", "linux", 0),
                                     ("if: failure(),", "linux", 0),
                                     ("if: github.event_name == 'release' && needs.pack.outputs.new,", "linux", 0),
                                     ("", "macos-14", 0),
                                     ("strategy: {matrix: {os: [macos-14, windows-2022]}},", "'${{ matrix.os }}'", 0),
                                     ("strategy: {matrix: {os: [macos-14, linux]}},", "'${{ matrix.os }}'", 3),
                                     ("if: needs.pack.outputs.new == 'yes',", "linux", 3),
                                     ("if: always() && needs.pack.result == 'success',", "linux", 3)):
            with self.subTest(keys):
                self.yaml(job("lint") + job("pack", system="windows-latest") + job("test", f"needs: pack, {keys}", system=system))
                self.run_it(status=status, trace=["lint"])

    def test_a_job_that_another_need_skips_is_not_missing(self):
        self.yaml(job("lint") + job("off", "if: false,") + job("pack", system="windows-latest")
                  + job("test", "needs: [off, pack],"))
        self.run_it(trace=["lint"])

    def test_a_matrix_with_a_linux_cell_blocks_nothing(self):
        self.yaml(job("pack", "strategy: {matrix: {os: [windows-latest, linux]}},", system="'${{ matrix.os }}'")
                  + job("test", "needs: pack,"))
        self.run_it(trace=["pack", "test"])

    def test_it_is_seen_through_a_call(self):
        self.write("called.yml", "on: workflow_call\njobs:\n  " + job("pack", system="windows-latest"))
        self.yaml("call: {uses: ./called.yml}\n" + job("test", "needs: call,"))
        self.follow(self.run_it(status=3, trace=[], has=["--stub job:call/pack"]), ["test"])

    def test_another_processor_is_another_system(self):
        both = "[linux, x64, arm64-cross]"
        self.yaml(job("own") + job("other", system=OTHER_PROCESSOR) + job("cross", system=both) + job("farm", system="farm-warm"))
        self.run_it(trace=["own", "cross", "farm"], has=["other was not run", f"this machine is {platform.machine()}"])
        self.assertIn("not_run", self.json("plan", "ci.yml")["jobs"][1]["cells"][0])
        self.run_it("--job", "other", status=3, trace=[])


class NamedJobs(VerdictCase):
    def test_one_that_does_not_run_is_missing(self):
        self.write("called.yml", "on: workflow_call\njobs:\n  " + job("inner"))
        self.yaml(job("on") + job("off", "if: false,") + job("after", "needs: off,") + job("win", system="windows-latest")
                  + "call: {if: false, uses: ./called.yml}")
        for name, reason in (("off", "its condition is false"), ("after", "it needs off"), ("win", "it needs windows-latest"),
                             ("call", "its condition is false"), ("call/inner", "its condition is false")):
            with self.subTest(name):
                self.run_it("--job", "on", "--job", name, status=3, trace=["on"],
                            has=[f"Incomplete: {name} was asked for, and did not run, as {reason}", "Next: wfrun why"])
                self.assertEqual(self.missing(), [("not_run", name)])
        self.run_it("--job", "ON", trace=["on"])
        self.run_it("--job", "win", "--stub", "job:win", trace=[])

    def test_a_failure_outweighs_it(self):
        self.yaml(job("red", run="false") + job("after", "needs: red,"))
        self.run_it("--job", "after", status=1, lacks=["Incomplete"])

    def test_devices_that_the_author_can_do_without(self):
        card = """wf.job("card", { devices = { kind = "card", missing = "skip" }, steps = { wf.step({ run = "true" }) } })"""
        self.lua(f'return wf.workflow({{ jobs = {{ {card}, wf.job("b", {{ steps = {{ wf.step({{ run = "true" }}) }} }}) }} }})')
        self.run_it(has=["card was not run"])
        self.run_it("--job", "card", status=3)
        self.lua(f"return wf.workflow({{ jobs = {{ {card} }} }})")
        self.run_it(status=3, has=["--failed --device card=ID\n"])
        self.assertEqual(self.missing(), [("devices", "card")])
        self.wfrun("rerun", "--failed", "--device", "card=0")


class Deployments(VerdictCase):
    def setUp(self):
        super().setUp()
        self.yaml(job("test") + job("ship", "needs: test, environment: {name: Live, url: '${{ steps.a.outputs.url }}'},")
                  + job("tell", "needs: ship, if: always(),") + job("undo", "needs: ship, if: failure(),"))

    def test_they_and_what_needs_them_are_held_back(self):
        output = self.run_it(status=3, trace=["test"])
        self.assertEqual(self.missing(), [("held", "ship"), ("held", "tell")])
        self.assertIn("--stub job:ship", output.splitlines()[-1])
        self.wfrun("plan", "ci.yml", has=["ship  needs test  held back until --environment Live"])
        self.follow(output, ["ship", "tell"])

    def test_three_ways_ask_for_one(self):
        self.run_it("--environment", "live", trace=["test", "ship", "tell"])
        self.run_it("--publish", trace=["test", "ship", "tell"])
        self.run_it("--job", "ship", trace=["test", "ship"])
        self.run_it("--job", "tell", status=3, trace=["test"])
        self.run_it("--environment", "staging", status=3, trace=["test"])
        self.run_it("--stub", "job:ship", trace=["test", "tell"])

    def test_each_cell_goes_by_its_own_name_and_an_empty_one_is_none(self):
        self.yaml(job("ship", "strategy: {matrix: {to: ['', staging, live]}}, environment: '${{ matrix.to }}',",
                      run="echo to ${{ matrix.to }} >> $TRACE") + job("tell", "needs: ship,"))
        output = self.run_it("--environment", "staging", status=3, trace=["ship", "to", "ship", "to staging"])
        self.follow(output, ["ship", "to live", "tell"])

    def test_a_name_that_is_empty_for_want_of_a_value_is_held_back(self):
        for name in ("vars.TARGET", "inputs.target", "github.event.inputs.target", "needs.test.outputs.target"):
            with self.subTest(name):
                self.yaml(job("test") + job("ship", "needs: test, environment: '${{ %s }}'," % name))
                self.follow(self.run_it(status=3, trace=["test"], has=["whose name is not set here"]), ["ship"])
        self.yaml(job("ship", """environment: "${{ github.ref_name == 'release' && 'live' || '' }}","""))
        self.run_it(trace=["ship"])

    def test_one_for_another_system_holds_back_what_needs_it(self):
        self.yaml(job("test") + job("ship", "environment: live,", system="macos-14") + job("tell", "needs: ship, if: always(),"))
        self.follow(self.run_it(status=3, trace=["test"]), ["tell"])

    def test_the_command_asks_for_every_environment_of_a_chain(self):
        self.yaml(job("try", "environment: staging,")
                  + job("ship", "needs: try, strategy: {matrix: {to: [eu, us]}}, environment: 'live-${{ matrix.to }}',"))
        self.follow(self.run_it(status=3, trace=[]), ["try", "ship", "ship"])

    def test_the_hints_of_a_failure_ask_for_it_again(self):
        self.yaml(job("ship", "environment: live,", run="test -e fixed"))
        output = self.run_it("--publish", status=1)
        self.write("fixed", "")
        self.again(*re.search(r"after a fix: +wfrun rerun (.*)", output)[1].split(), trace=["ship"])

    def test_naming_the_caller_does_not_ask_for_one_inside(self):
        self.write("called.yml", "on: workflow_call\njobs:\n  " + job("build") + "  " + job("ship", "environment: live,"))
        self.yaml("call: {uses: ./called.yml}\n" + job("tell", "needs: call,"))
        self.run_it(status=3, trace=["build"])
        self.run_it("--job", "call", status=3, trace=["build"])
        self.run_it("--job", "call/ship", trace=["ship"])

    def test_one_that_passed_is_reused_and_not_held(self):
        self.yaml(job("ship", "environment: live,") + job("tell", "needs: ship,", run='test -n "$FIXED"'))
        self.run_it("--publish", status=1, trace=["ship", "tell"])
        self.again("--failed", "--env", "FIXED=1", trace=["tell"])

    def test_a_held_job_cancels_no_other_in_its_group(self):
        self.yaml(job("ship", "environment: live, concurrency: {group: live, cancel-in-progress: true},",
                      run="until grep -q go $TRACE; do sleep 0.05; done"))
        first = self.start("--environment", "live")
        self.wait_for("ship")
        self.wfrun(*self.run_words(), status=3)
        self.trace_file.write_text("go\n")
        self.assertEqual(first.wait(60), 0)

    def test_a_bundle_does_not_carry_the_leave(self):
        self.commit()
        self.run_it("--job", "ship", "--environment", "live", trace=["test", "ship"])
        self.wfrun("bundle", "--output", "../run.wfrun")
        self.trace_file.write_text("")
        self.wfrun("replay", "../run.wfrun", "--env", "TRACE", "--isolation", "host", status=3)
        self.assertEqual(self.trace(), ["test"])

    def test_every_reader_of_the_run_is_told(self):
        end = json.loads(self.run_it("--json", status=3).splitlines()[-1])
        self.assertEqual((end["type"], end["result"], end["command"]),
                         ("run.end", "incomplete", "wfrun rerun 1 --failed --environment Live"))
        self.assertEqual([self.json(command)["missing"] for command in ("show", "why")], [end["missing"]] * 2)
        self.assertEqual(self.json("runs")[0]["result"], "incomplete")
        self.assertEqual([job.get("omitted") for job in self.json("show")["jobs"]], [None, "held", "needs", None])
        self.wfrun("show", has=["Run 1 is incomplete", end["command"]])
        self.wfrun("why", has=["It is incomplete: ship was held back"])
        self.wfrun("report", has=[end["command"]])
        self.wfrun("rerun", "--repeat", "2", status=3, has=["0 of 2 runs failed"])


class Refused(VerdictCase):
    def test_what_github_would_not_start_runs_and_is_incomplete(self):
        for top, cause in (("on: {push: {branches: [main], branches-ignore: [x]}}\n", "ci.yml:1:31: GitHub does not allow"),
                           ("on: {schedule: [{cron: '61 * * * *'}]}\n", "GitHub refuses")):
            self.yaml(job("a"), top)
            output = self.run_it(status=3, trace=["a"])
            self.assertIn(cause, output.splitlines()[-1])
        self.yaml(job("a"), "on: {schedule: [{cron: '1 * * * *'}]}\n")
        self.follow(output, ["a"])

    def test_a_call_that_asks_for_more_permissions(self):
        self.write("called.yml", "on: workflow_call\njobs:\n  " + job("a", "permissions: {contents: write},"))
        self.yaml("call: {permissions: {contents: read}, uses: ./called.yml}")
        self.run_it(status=3, trace=["a"])
        self.assertEqual(self.missing(), [("refused", None)])

    def test_a_matrix_past_256_cells_counts_only_in_yaml(self):
        numbers = json.dumps(list(range(257)))
        self.yaml(job("a", "strategy: {matrix: {n: '${{ fromJSON(vars.N) }}'}},"))
        self.run_it("--var", f"N={numbers}", "--matrix", "n=1", status=3, trace=["a"], has=["has 257 cells"])
        self.steps('wf.step({ run = "true" })', "matrix = { n = { %s } }," % numbers[1:-1])
        self.run_it("--matrix", "n=1")


class OlderSource(VerdictCase):
    def setUp(self):
        super().setUp()
        self.write("source", "bad\n")
        self.yaml(job("lint", run="! grep -q ugly source") + """
build:
  runs-on: linux
  steps:
    - uses: actions/checkout@v4
    - run: echo build >> $TRACE; cp source app; ! grep -q broken source
    - {uses: actions/upload-artifact@v4, with: {name: app, path: app}}
test:
  runs-on: linux
  needs: build
  strategy: {matrix: {n: [1, 2]}, fail-fast: false}
  steps:
    - {uses: actions/download-artifact@v4, with: {name: app}}
    - {id: unit, run: 'echo test ${{ matrix.n }} $(cat app) >> $TRACE; [ ${{ matrix.n }} = 1 ] || grep -q "good$ALSO" app'}
""")
        self.first = self.run_it(status=1, trace=["lint", "build", "test 1 bad", "test 2 bad"])

    def test_failed_current_tests_the_fix_and_names_what_is_older(self):
        self.write("source", "good\n")
        output = self.again("--failed", "--current", status=3, trace=["build", "test 2 good"],
                            has=["the results of lint, test (1) rest on older source"])
        self.follow(output, ["lint", "test 1 good"])

    def test_the_completing_command_finds_what_the_fix_broke(self):
        self.write("source", "good but ugly\n")
        self.again("--failed", "--current", status=3, trace=["build", "test 2 good but ugly"])
        self.again("--failed", status=1, trace=["lint", "test 1 good but ugly"])

    def test_a_named_job_gets_its_needs_from_the_new_source(self):
        self.write("source", "good but broken\n")
        self.again("--job", "test", "--current", status=1, trace=["build"])
        self.write("source", "good\n")
        self.again("1", "--job", "test", "--current", trace=["build", "test 2 good", "test 1 good"])

    def test_the_hint_runs_everything_with_the_failed_job_first(self):
        self.write("source", "good\n")
        words = re.search(r"after a fix: +wfrun rerun (.*)", self.first)[1].split()
        self.again(*words, trace=["build", "test 2 good", "lint", "test 1 good"])

    def test_unchanged_source_is_not_older(self):
        self.again("--failed", "--current", "--env", r"ALSO=\|bad", trace=["test 2 bad"])

    def test_from_step_keeps_the_needs_and_says_so(self):
        self.write("source", "good\n")
        output = self.again("--from-step", "unit", "--current", "--env", r"ALSO=\|bad", status=3, trace=["test 2 bad"])
        self.follow(output, ["lint", "build", "test 1 good", "test 2 good"])

    def test_a_job_that_passed_on_edits_publishes_nothing_until_they_are_committed(self):
        place = self.scratch / "place"
        self.steps(f"""wf.checkout(), wf.step({{ id = "unit", run = "grep good source" }}),
                       wf.upload({{ name = "out", path = "source", to = "{place}" }})""")
        self.commit()
        self.run_it(status=1)
        self.wfrun("shell", "--", "sh", "-c", "echo good > source")
        output = self.again("--from-step", "unit", status=3, trace=[], has=["kept local"])
        self.assertFalse(place.exists())
        self.again("--failed", status=1, trace=[])
        self.follow(output, [])
        self.commit()
        self.run_it(has=["published to"])

    def test_an_ignored_workflow_is_source_too(self):
        self.write(".git/info/exclude", "ci.yml\n")
        self.yaml(job("a") + job("b", run="false"))
        self.run_it(status=1)
        self.yaml(job("a", run="false") + job("b"))
        self.again("--failed", "--current", status=3, trace=["b"])

    def test_an_action_folder_is_source_too(self):
        action = "runs: {using: composite, steps: [{shell: bash, run: 'echo %s >> $TRACE'}]}"
        self.write("../action/action.yml", action % "old")
        self.yaml("a: {runs-on: linux, steps: [{uses: some/action@v1}]}\n" + job("b", run='test -n "$FIXED"'))
        self.run_it("--action", "some/action=../action", status=1, trace=["old", "b"])
        self.again("2", "--failed", "--env", "FIXED=1", trace=["b"])
        self.write("../action/action.yml", action % "new")
        self.follow(self.again("2", "--failed", "--env", "FIXED=1", status=3, trace=["b"]), ["new"])

    def test_a_failed_cell_that_the_fix_removes(self):
        for values in ("[1, 2]", "[1]"):
            self.yaml(job("a", "strategy: {matrix: {n: %s}, fail-fast: false}," % values, run="test ${{ matrix.n }} = 1"))
            if values == "[1, 2]":
                self.run_it(status=1)
        self.follow(self.wfrun("rerun", "--failed", "--current", status=3), ["a"])

    def test_a_job_that_follows_gets_none_of_the_older_results(self):
        self.yaml(job("pack") + job("test", run="grep -q good source") + job("ship", "needs: [pack, test],") + job("docs")
                  + job("off", "needs: docs, if: false,"))
        self.run_it(status=1)
        self.write("source", "good\n")
        self.again("--failed", "--current", status=3, trace=["test", "pack", "ship"], has=["the result of docs rests"])

    def test_a_failed_job_that_is_now_skipped_has_not_passed(self):
        self.yaml(job("a", "if: vars.OFF != 1,", run="false"))
        self.run_it(status=1)
        self.again("--failed", "--var", "OFF=1", status=3, trace=[], has=["a failed before, and did not run now"])


class Edits(VerdictCase):
    def fail_in(self, steps, keys="", more="", *flags):
        """Runs a job whose step `unit` fails until its workspace has the file `fixed`."""
        self.write(".gitignore", "build\n")
        self.write("code", "one {\ntwo\n}\n")
        self.yaml(f"a: {{runs-on: linux, {keys} steps: [{steps} {{id: unit, run: 'find . -name fixed | grep .'}}]}}\n{more}")
        self.commit()
        self.run_it(*flags, status=1)

    def edit(self, script, *which):
        self.wfrun("shell", *which, "--", "sh", "-c", script)

    def go_on(self, *flags, **checks):
        return self.again("--from-step", "unit", *flags, status=3, trace=[], **checks)

    def patch(self):
        return (self.state / "runs/2/edits/1.patch").read_text()

    def test_edits_that_the_current_source_replaces_are_saved(self):
        self.fail_in("{uses: actions/checkout@v4},")
        self.edit("echo in the shell >> code")
        self.sh("echo at the desk >> code; touch fixed")
        saved = self.state / "runs/2/edits/1.before.patch"
        self.go_on("--current", has=[str(saved)])
        self.sh(f"git checkout -q code && git apply {saved}")
        self.assertEqual((self.repo / "code").read_text(), "one {\ntwo\n}\nin the shell\n")

    def test_what_git_cannot_apply_is_named(self):
        for script, why in (("mkdir -p build/deep; touch build/deep/fixed", "git ignores it: build/deep/fixed"),
                            ("head -c 2000000 /dev/zero > fixed", "it is new, and over 1 MiB: fixed")):
            with self.subTest(why):
                self.sh("rm -rf $WFRUN_HOME")
                self.fail_in("{uses: actions/checkout@v4}, {run: mkdir build; touch build/made},")
                self.edit(script)
                self.go_on(has=["1.patch", "Next: wfrun rerun 2 --current"])
                self.assertEqual(self.patch(), f"# Edited, but not applied by this patch, as {why}\n")

    def test_a_file_outside_the_checkouts_is_not_applied(self):
        self.fail_in("{uses: actions/checkout@v4, with: {path: source}},")
        self.edit("echo by hand > fixed; echo three >> source/code")
        self.follow_to_failure(self.go_on())
        self.assertEqual(self.sh("git status -s"), " M code\n")
        self.assertIn("# +by hand\n", self.patch())

    def follow_to_failure(self, output):
        self.sh("! (%s)" % output.splitlines()[-1].split("Next: ")[1].replace("wfrun", self.program))

    def test_no_secret_is_stored_and_no_star_is_applied(self):
        secret = ("-s", 'KEY={\n"given-secret"\n}')
        self.fail_in("{uses: actions/checkout@v4}, {run: 'echo ::add-mask::found-$((6*7))', env: {K: '${{ secrets.KEY }}'}},",
                     "", "", *secret)
        self.edit(r"""touch fixed; echo '{' >> code; echo use found-42 > text; printf '\0"given-secret"' > binary""")
        self.follow(self.go_on(*secret).rstrip() + " -s KEY=other", [])
        self.assertEqual(self.sh("git status -s"), " M code\n?? fixed\n")
        self.assertEqual((self.repo / "code").read_text(), "one {\ntwo\n}\n{\n")
        self.assertIn("# +use ***\n", self.patch())
        self.assertIn("as it holds a secret: binary\n", self.patch())
        self.assertNotIn("GIT binary patch", self.patch())
        self.assertEqual(self.stored_files_with("found-42\n"), [])

    def test_each_cells_edits_are_applied_once(self):
        self.fail_in("{uses: actions/checkout@v4},", "strategy: {matrix: {n: [1, 2, 3]}, fail-fast: false},")
        for number, folder in ((1, "x"), (2, "y"), (3, "x")):
            self.edit(f"mkdir {folder}; echo > {folder}/fixed", "--matrix", f"n={number}")
        self.follow(self.go_on(), [])
        self.assertEqual(self.sh("git status -s"), "?? x/\n?? y/\n")

    def test_nothing_behind_them_deploys(self):
        self.write("called.yml", "on: workflow_call\njobs:\n  " + job("ship", "environment: live,"))
        self.fail_in("{uses: actions/checkout@v4},", "", "b: {needs: a, runs-on: linux, steps: [{run: 'true'}]}\n"
                     "call: {needs: b, uses: ./called.yml}", "--environment", "live")
        self.edit("echo > fixed")
        self.follow(self.go_on(has=["as it would deploy edits or older source"]), ["ship"])


class Choosing(VerdictCase):
    def test_every_command_reads_matrix_values_alike(self):
        self.write("called.yml", "on: workflow_call\njobs:\n  " + job("inner", run="false"))
        self.yaml("""
            a:
              runs-on: linux
              name: cell ${{ strategy.job-index }}
              strategy:
                fail-fast: false
                matrix: {py: [3.10, 3.9], on: [{os: Debian}, {os: fedora}]}
              steps: [{run: 'echo index ${{ strategy.job-index }} | tee index; false'}]
            call:
              strategy: {matrix: {suite: [x, y]}, fail-fast: false}
              uses: ./called.yml""")
        self.run_it(status=1)
        for pairs, wanted in ((["py=3.10"], [0, 1]), (["PY=3.1", "on.os=debian"], [0]), (["py:3.9", "On.OS=Fedora"], [3]),
                              (["py=3.9", "py=3.10", "on.os=fedora"], [1, 3])):
            flags = ["--job", "a", *(word for pair in pairs for word in ("--matrix", pair))]
            names = [f"cell {index}" for index in wanted]
            with self.subTest(pairs):
                self.assertEqual([cell["name"] for cell in self.json("plan", "ci.yml", *flags)["jobs"][0]["cells"]], names)
                self.assertEqual([cell["name"] for cell in self.json("why", "1", *flags)["jobs"]], names)
                self.assertEqual(re.findall(r"index (\d)$", self.wfrun("logs", "1", *flags), re.M), list(map(str, wanted)))
                self.wfrun("shell", "1", *flags, "--", "cat", "index", has=[f"index {wanted[0]}"])
                self.assertEqual(re.findall(r"\| index (\d)", self.wfrun("rerun", "1", *flags, status=1))[:len(wanted)],
                                 list(map(str, wanted)))
        self.assertEqual(sorted(cell["name"] for cell in self.json("why", "1", "--matrix", "suite=y")["jobs"]),
                         ["call (y)", "call (y) / inner"])
        self.wfrun("logs", "1", "--matrix", "py=2", status=2, has=["no job of run 1 matches"])

    def test_a_rerun_remembers_how_the_run_was_limited(self):
        write_await_samples(self)
        self.yaml(job("a", "strategy: {matrix: {n: [1, 2]}},", run="sh $TRACE.await-samples; echo done >> $TRACE"))
        self.run_it("--monitor", "0.05", "--timeout", "1h", "--log-limit", "7")
        self.again(trace=["a", "done", "a", "done"])
        shown = self.json("show")
        self.assertTrue(all(cell.get("samples") for cell in shown["jobs"]))
        self.assertIn("--timeout 1h --log-limit 7", " ".join(shown["flags"]))
        self.wfrun("rerun", "--parallel", "2")
        self.assertIn("--parallel 2", " ".join(self.json("show")["flags"]))
