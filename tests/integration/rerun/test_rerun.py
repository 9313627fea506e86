"""wfrun rerun and shell, on a YAML workflow that calls another: on the host, in the sandbox and in a container."""

import json
import re
import subprocess

import boxes

CALLER = """
    build:
      runs-on: ubuntu-latest
      outputs: {Tag: "${{ steps.it.outputs.tag }}"}
      steps:
        - {id: it, run: 'echo build >> $TRACE; echo binary > app; echo tag=built >> $GITHUB_OUTPUT'}
        - {uses: actions/upload-artifact@v4, with: {name: "app-${{ github.run_id }}", path: app}}
    apart:
      runs-on: ubuntu-latest
      steps: [{run: 'true'}]
    test:
      needs: build
      uses: ./test.yml
      with: {tag: "${{ needs.build.outputs.tag }}"}
      secrets: inherit
    report:
      if: always()
      needs: test
      runs-on: ubuntu-latest
      steps:
        - uses: actions/download-artifact@v4
        - run: echo report ${{ github.run_attempt }} $(cat log-*/log) >> $TRACE
"""
CALLED = """
    on: {workflow_call: {inputs: {tag: {type: string}}}}
    jobs:
      shard:
        runs-on: ubuntu-latest
        strategy: {matrix: {n: [1, 2]}, fail-fast: false, max-parallel: 1}
        steps:
          - uses: actions/checkout@v4
          - {uses: actions/download-artifact@v4, with: {name: "app-${{ github.run_id }}"}}
          - id: prepare
            run: |
              echo prepare ${{ matrix.n }} >> $TRACE; echo attempt${{ github.run_attempt }} > log; mkdir -p sub tools
              echo MODE=slow >> $GITHUB_ENV; echo Word=made >> $GITHUB_OUTPUT; echo $PWD/tools >> $GITHUB_PATH
              printf '#!/bin/sh\\necho tool' > tools/tool; chmod +x tools/tool; echo outside > "${MARK:-mark}"
          - {uses: actions/upload-artifact@v4, with: {name: "log-${{ matrix.n }}", path: log}}
          - name: Unit tests
            working-directory: sub
            env: {OWN: own}
            run: |
              echo test ${{ matrix.n }} $MODE $OWN ${{ steps.prepare.outputs.word }} ${{ inputs.tag }} $(tool) \\
                $(cat ../app ../source*; cd ..; cat "${MARK:-mark}") >> $TRACE
              [ ${{ matrix.n }} = 1 ] || [ -n "$FIXED" ] || grep -q fixed ../source*
"""


def shard(number, source="old"):
    return f"test {number} slow own made built tool binary {source} outside"


class Flows(boxes.BoxCase):
    def place(self):
        return ["--isolation", "host"]

    def setUp(self):
        super().setUp()
        self.yaml(CALLER)
        self.write("test.yml", CALLED)
        self.write("source", "old\n")
        self.commit()
        self.trace_file.chmod(0o666)
        self.run_it(*self.place(), status=1,
                    trace=["build", "prepare 1", shard(1), "prepare 2", shard(2), "report 1 attempt1 attempt1"])

    def again(self, *args, trace, **checks):
        self.trace_file.write_text("")
        output = self.wfrun("rerun", *args, **checks)
        self.assertEqual(self.trace(), trace, output)
        return output

    def first_run(self):
        return {path: path.read_bytes() for path in (self.state / "runs/1").rglob("*") if path.is_file()}

    def test_failed_runs_only_that_cell_and_what_follows_on_the_stored_source(self):
        before = self.first_run()
        self.sh("echo new > source; echo broken > test.yml; git commit -qam Later; git gc -q --prune=now")
        self.again("--failed", status=1, trace=["prepare 2", shard(2), "report 2 attempt1 attempt2"])
        self.again("--failed", "--env", "FIXED=1", trace=["prepare 2", shard(2), "report 3 attempt1 attempt3"])
        reused = {job["name"]: job.get("reused_from") for job in self.json("show")["jobs"] if not job.get("call")}
        self.assertEqual(reused, {"build": 1, "apart": 1, "test / shard (1)": 1, "test / shard (2)": None, "report": None})
        self.assertEqual(self.first_run(), before)
        self.again("--failed", status=2, trace=[], has=["run 3 has no failed job"])

    def test_from_step_goes_on_in_the_workspace_and_takes_the_changes(self):
        before = self.first_run()
        self.again("--from-step", "Unit tests", status=1, trace=[shard(2), "report 2 attempt1 attempt1"])
        self.again("1", "--from-step", "5", status=2, trace=[], has=["run 2 has taken its workspace over"])
        self.sh("git rm -q source; echo fixed > source.new")
        self.again("--from-step", "5", "--current", trace=[shard(2, "fixed"), "report 3 attempt1 attempt1"],
                   status=3, has=["applied 2 changed files"], lacks=["edits"])
        jobs = {job["name"]: job for job in self.json("show")["jobs"]}
        self.assertTrue(jobs["build"]["older_source"])
        self.assertEqual([(step.get("reused_from"), step.get("older_source")) for step in jobs["test / shard (2)"]["steps"]],
                         [(1, True)] * 4 + [(None, None)])
        self.assertEqual(self.first_run(), before)
        self.assertEqual(list(self.state.glob("work/*/*")), [])

    def test_edits_from_a_shell_are_kept_as_a_patch(self):
        self.wfrun("shell", "--", "sh", "-c", "cd ..; echo fixed > source; echo new > added; rm ci.yml; chmod +x test.yml")
        output = self.again("--from-step", "5", status=3, trace=[shard(2, "fixed"), "report 2 attempt1 attempt1"],
                            has=["test / shard (2) passed on edits"])
        self.assertEqual(list(self.state.glob("work/*/*")), [])
        apply, _ = output.splitlines()[-1].split("Next: ")[1].split(" && ")
        self.sh(apply)
        self.assertLessEqual({" D ci.yml", " M source", " M test.yml", "?? added"}, set(self.sh("git status -s").splitlines()))
        self.assertEqual((self.repo / "source").read_text(), "fixed\n")

    def test_looking_around_in_a_shell_is_no_edit(self):
        self.wfrun("shell", "--", "cat", "../source", "../app")
        self.again("--from-step", "5", "--env", "FIXED=1", trace=[shard(2), "report 2 attempt1 attempt1"])

    def test_shell_has_the_steps_folder_variables_and_script(self):
        self.trace_file.write_text("")
        script = "echo $(cat) $MODE $OWN ${PWD##*/} $(tool); touch by-hand"
        said = self.sh(f"echo typed | {self.program} shell -- sh -c '{script}'")
        self.assertEqual(said, "typed slow own sub tool\n")
        self.wfrun("shell", "1", "--job", "test/shard", "--matrix", "n=2", "--", "sh", "-c", "test -e by-hand && $WFRUN_STEP",
                   status=1)
        self.wfrun("shell", "--", "sh", "-c", "exit 7", status=7)
        self.assertEqual(self.trace(), [shard(2)])
        self.assertEqual(len(self.json("runs")), 1)
        self.assertEqual(list(self.state.glob("work/*/*/*work/_temp/_runner_file_commands")), [])
        self.assert_nothing_left()


class Sandboxed(Flows):
    variant = "user"

    def place(self):
        return ["--env", "MARK=/tmp/mark"]


class InContainer(Flows):
    variant = "container"

    def place(self):
        return ["--env", "MARK=/home/app/mark", "-P", f"ubuntu-latest={self.image('app')}"]


class Choices(boxes.BoxCase):
    def failing(self, before, after=""):
        self.steps(f'{before} wf.step({{ id = "unit", run = "echo unit $KEPT >> $TRACE; test -n \\"$FIXED\\"" }}), {after}')

    def test_a_named_job_runs_again_on_what_it_needs(self):
        self.yaml(CALLER)
        self.write("test.yml", CALLED)
        self.write("source", "fixed\n")
        self.run_it()
        self.trace_file.write_text("")
        self.wfrun("rerun", "--job", "test/shard", "--matrix", "n=1")
        self.assertEqual(self.trace(), ["prepare 1", shard(1, "fixed")])
        self.trace_file.write_text("")
        self.wfrun("rerun", "1", cwd=self.scratch)
        self.assertEqual([line.split()[0] for line in self.trace()], ["build", "prepare", "test", "prepare", "test", "report"])
        self.assertEqual(self.trace()[-1], "report 3 attempt3 attempt3")

    def test_a_repeated_job_finds_the_artifact_that_it_overwrote(self):
        self.write("add.yml", """
            on: {workflow_call: {inputs: {word: {type: string}}}}
            jobs:
              add:
                runs-on: linux
                steps:
                  - {uses: actions/download-artifact@v4, with: {merge-multiple: true}}
                  - run: echo ${{ inputs.word }} >> f; echo $(cat f) >> $TRACE
                  - {uses: actions/upload-artifact@v4, with: {name: x, path: f, overwrite: true}}
                  - run: test ${{ inputs.word }} != c""")
        self.yaml("""
            a: {uses: ./add.yml, with: {word: a}}
            b: {needs: a, uses: ./add.yml, with: {word: b}}
            c: {needs: b, uses: ./add.yml, with: {word: c}}""")
        self.run_it(status=1)
        self.wfrun("rerun", "--failed", status=1)
        self.wfrun("rerun", "--job", "b")
        self.assertEqual(self.trace(), ["a", "a b", "a b c", "a b c", "a b"])

    def test_a_flaky_job_is_hunted(self):
        self.steps('wf.step({ run = "echo x >> $TRACE; [ $(($(wc -l < $TRACE) % 3)) != 0 ]" })')
        self.run_it()
        self.wfrun("rerun", "--until-failure", status=1, has=["1 of 2 runs failed (50%)"])
        self.wfrun("rerun", "--repeat", "2", has=["0 of 2 runs failed"])
        self.wfrun("rerun", "--repeat", "4", "--quiet", status=1, has=["2 of 4 runs failed (50%)"])
        self.assertEqual(len(self.trace()), 9)

    def test_a_failed_job_that_now_lacks_its_devices_does_not_pass(self):
        self.steps('wf.step({ run = "false" })', 'devices = { kind = "card", missing = "skip" },')
        settings = self.home / ".config/wfrun/config.yml"
        settings.parent.mkdir(parents=True)
        settings.write_text("devices: {card: {ids: [0]}}")
        self.env.pop("XDG_CONFIG_HOME", None)
        self.run_it(status=1)
        settings.unlink()
        self.wfrun("rerun", "--failed", status=3, has=["a failed before, and did not run now", "--device card=ID"])
        self.wfrun("rerun", "1", "--failed", "--device", "card=0", status=1)

    def test_a_run_that_is_collected_between_turns_is_not_passed_off_as_reused(self):
        self.yaml("""
            a: {runs-on: linux, steps: [{run: touch f}, {uses: actions/upload-artifact@v4, with: {path: f}}]}
            b: {runs-on: linux, needs: a, steps: [{run: 'rm -r "${GONE?}" || true'}]}""")
        self.run_it("--isolation", "host", status=1)
        self.wfrun("rerun", "--failed", "--repeat", "2", "--env", f"GONE={self.state / 'runs' / '1'}", status=1,
                   has=["run 1 was collected"])

    def test_shards_keep_their_split_although_timings_were_learned_since(self):
        self.steps("""wf.step({ run = function(ctx)
            local mine = ctx:shard({ "a", "b", "c", "d" })
            ctx:each(mine, {}, function(worker, item) worker:sh({ "sleep", item == "a" and "0.5" or "0" }) end)
            note(ctx.matrix.shard, table.concat(mine))
            end })""", "shards = 2, max_parallel = 1,")
        self.run_it()
        first = self.trace()
        self.run_it()
        self.assertNotEqual(self.trace(), first)
        self.trace_file.write_text("")
        self.wfrun("rerun", "1")
        self.assertEqual(self.trace(), first)

    def test_secrets_are_stored_by_reference_and_asked_for_again(self):
        self.failing('wf.step({ run = "echo KEPT=a-${{ secrets.KEY }}-b >> $GITHUB_ENV" }),')
        self.run_it("-s", "KEY=hunter2", status=1)
        self.assertEqual(self.stored_files_with("hunter2"), [])
        self.wfrun("rerun", "--from-step", "unit", status=2, has=["--secret KEY=VALUE"])
        self.wfrun("shell", "--", "sh", "-c", "echo [$KEPT]", has=["[]", "'KEPT' is left out: it needs the value of KEY"])
        self.wfrun("shell", "-s", "KEY=second", "--", "printenv", "KEPT", has=["a-second-b"])
        self.env["KEY"] = "third"
        self.wfrun("rerun", "--from-step", "unit", "--env", "FIXED=1")
        self.assertEqual(self.trace(), ["unit a-hunter2-b", "unit a-third-b"])

    def test_a_variable_from_the_environment_is_read_again(self):
        self.failing('wf.step({ run = "echo COPY=of-$KEPT >> $GITHUB_ENV" }),')
        self.env["KEPT"] = "first-value"
        self.run_it("--env", "KEPT", status=1)
        self.assertEqual(self.stored_files_with("first-value"), [])
        self.env["KEPT"] = "second"
        self.wfrun("shell", "--", "printenv", "KEPT", "COPY", has=["second\nof-second"])
        del self.env["KEPT"]
        self.wfrun("rerun", "--from-step", "unit", "--env", "KEPT=outright", "--env", "FIXED=1")

    def test_values_from_files_stay_out_of_the_inputs_of_a_call_and_of_a_kept_job(self):
        self.write("called.yml", """
            on: {workflow_call: {inputs: {url: {type: string}, pin: {type: string}}}}
            jobs:
              a:
                runs-on: linux
                env: {BOTH: "${{ inputs.url }} ${{ inputs.pin }}"}
                steps: [{run: 'echo COPY=$HOST >> $GITHUB_ENV'}, {run: 'false'}]""")
        self.yaml("call: {uses: ./called.yml, with: {url: 'to-${{ vars.HOST }}', pin: '${{ vars.PIN }}'}}")
        self.write(".vars", "HOST=private-one\nPIN=q7q7\n")
        self.write(".env", "HOST=private-two\n")
        self.run_it("--env-file", ".env", status=1)
        self.assertEqual(self.stored_files_with("private-") + self.stored_files_with("q7q7"), [])
        self.wfrun("shell", "--", "printenv", "BOTH", "COPY", has=["to-private-one q7q7\nprivate-two"])

    def test_a_masked_value_names_the_step_to_repeat(self):
        self.failing("""wf.step({ run = "true" }), wf.step({ id = "login",
            run = 'token=$(echo dG9rZW4tMQ== | base64 -d); echo "::add-mask::$token"; echo KEPT=$token >> $GITHUB_ENV' }),
            wf.step({ run = "true" }),""")
        self.run_it(status=1)
        self.assertEqual(self.stored_files_with("token-1"), [])
        self.wfrun("rerun", "--from-step", "unit", status=2, has=["'KEPT' was masked", "--from-step login"])
        self.wfrun("rerun", "--from-step", "login", "--env", "FIXED=1")

    def test_from_step_refuses_to_pass_over_what_ended_with_the_job(self):
        for body, left in (("ctx:defer(print)", "a deferred function"), ('ctx:devices({ kind = "x" })', "a device lease"),
                           (f'ctx:container({{ image = "{self.image("tiny")}" }})', "a container")):
            self.failing(f'wf.step({{ id = "open", run = function(ctx) {body} end }}),')
            self.run_it("--device", "x=1", status=1)
            self.wfrun("rerun", "--from-step", "unit", status=2, has=[f"left {left}", "--from-step open"])
        self.failing("""wf.step({ run = function(ctx) ctx:devices({ kind = "x" }):release() end }),""")
        self.run_it("--device", "x=1", status=1)
        self.wfrun("rerun", "--from-step", "unit", "--env", "FIXED=1")

    def test_the_next_run_removes_the_scripts_of_a_killed_rerun(self):
        self.steps("""wf.step({ id = "unit", run = [[: ${{ secrets.TOKEN }}
            [ "$GITHUB_RUN_ATTEMPT" = 2 ] && echo again >> "$TRACE" && sleep 300]] })""")
        self.run_it("-s", "TOKEN=plum-orchard-77", status=1)
        rerun = subprocess.Popen([self.program, "rerun", "--from-step", "unit", "-s", "TOKEN=plum-orchard-77"],
                                 cwd=self.repo, env=self.env, stdout=subprocess.DEVNULL)
        self.addCleanup(lambda: (rerun.kill(), rerun.wait()))
        self.wait_for("again")
        self.steps("")
        self.run_it()
        self.assertEqual(len(self.stored_files_with("plum-orchard-77")), 1)
        rerun.kill()
        rerun.wait()
        self.run_it()
        self.assertEqual(self.stored_files_with("plum-orchard-77"), [])

    def test_from_step_never_passes_over_the_failure(self):
        self.failing("", 'wf.step({ id = "later", run = "true" }), wf.step({ name = "Wipe", when = "always()", run = "true" })')
        self.run_it(status=1)
        self.wfrun("rerun", "--from-step", "later", status=2, has=["pass over the failure", "--from-step unit"])
        self.wfrun("rerun", "--from-step", "uni", status=2, has=["no job that failed in run 1 has a step 'uni'", "'unit'"])
        for command in (["shell", "--", "true"], ["rerun", "--from-step", "unit", "--env", "FIXED=1"]):
            self.wfrun(*command, has=["ran after the failure", "'Wipe'", "--shell-on-failure"], lacks=["'later'"])

    def test_shell_opens_at_the_failed_step_inside_an_action(self):
        self.write("action/action.yml", """
            inputs: {word: {}}
            runs: {using: composite, steps: [{shell: bash, env: {INNER: "${{ inputs.word }}"}, run: exit 1}]}""")
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - {uses: ./action, with: {word: excused}, continue-on-error: true}
            - {uses: ./action, with: {word: meant}}""")
        self.run_it(status=1)
        self.assertEqual(self.wfrun("shell", "--", "printenv", "INNER"), "meant\n")

    def test_shell_holds_the_jobs_devices_and_its_workspace(self):
        self.steps('wf.step({ run = "false" })', 'devices = { kind = "x" },')
        self.run_it("--device", "x=7", status=1)
        script = 'echo $WFRUN_DEVICES_X; "$WFRUN_BIN" gc --json; "$WFRUN_BIN" shell 1 -- true 2>&1'
        said = self.wfrun("shell", "--", "sh", "-c", script, status=2)
        self.assertRegex(said, r"^7\n")
        self.assertEqual(json.loads(re.search(r"\{.*\}", said, re.S)[0])["job_folders"], 0)
        self.assertIn("in use by another shell or run", said)

    def test_shards_of_other_items_are_never_mixed_with_reused_ones(self):
        def shards(items):
            self.steps(f"""wf.step({{ run = function(ctx)
                for _, item in ipairs(ctx:shard({{ {items} }})) do note(item) end
                assert(ctx.env.FIXED or ctx.matrix.shard ~= tonumber(ctx.env.BAD))
                end }})""", "shards = 2, max_parallel = 1, fail_fast = false,")

        for bad in "12":  # the repeated shard comes before the reused one, or after it
            shards('"b", "c", "d"')
            self.run_it("--env", f"BAD={bad}", status=1)
            first = str(self.json("show")["run"])
            shards('"b", "c", "d" --[[ mended ]]')
            self.wfrun("rerun", "--failed", "--current", "--env", "FIXED=1", status=3)
            shards('"a", "b", "c", "d"')
            self.wfrun("rerun", first, "--failed", "--current", "--env", "FIXED=1", status=1, has=["the items have changed"])
            self.trace_file.write_text("")
            self.wfrun("rerun", "--current")
            self.assertEqual(sorted(self.trace()), list("abcd"))

    def test_calls_of_one_workflow_may_split_different_items(self):
        self.write("called.lua", """
            local wf = require("wfrun")
            return wf.workflow({ on = { workflow_call = { inputs = { suite = { type = "string" } } } }, jobs = {
              wf.job("a", { shards = 2, steps = {
                wf.step({ run = function(ctx) ctx:shard({ ctx.inputs.suite }) end }) } }) } })""")
        self.yaml("call: {strategy: {matrix: {suite: [x, y]}}, uses: ./called.lua, with: {suite: '${{ matrix.suite }}'}}")
        self.run_it("--allow", "lua")

    def test_from_step_never_passes_over_a_failure_that_showed_later(self):
        self.write("action/action.yml", "runs: {using: node20, main: main.js, post: post.js}")
        self.write("action/main.js", "")
        self.write("action/post.js", "process.exit(1)")
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - {id: early, uses: ./action}
            - {id: last, run: 'true'}""")
        self.run_it(status=1)
        self.wfrun("rerun", "--from-step", "last", status=2, has=["pass over the failure", "--from-step early"])
        self.yaml_steps("""
            - {id: early, background: true, run: 'false'}
            - {wait: early, continue-on-error: true}
            - {id: last, run: 'true'}""")
        self.run_it(status=1)
        self.wfrun("rerun", "--from-step", "last", status=2, has=["pass over the failure", "--from-step early"])

    def test_from_step_notices_that_an_earlier_step_was_edited(self):
        def steps(first, last):
            self.steps(f"""wf.step({{ run = "{first}", env = {{ A = "1", B = "2", C = "3", D = "4" }} }}),
                           wf.step({{ id = "unit", run = "{last}" }})""")

        steps("true", "false")
        self.run_it(status=1)
        steps("false", "true")
        self.wfrun("rerun", "--from-step", "unit", "--current", status=2, has=["have changed. Try --from-step 1"])
        steps("true", "true")
        self.wfrun("rerun", "--from-step", "unit", "--current", status=3)

    def test_strict_still_counts_a_stub_whose_result_is_reused(self):
        self.yaml_steps("""
            - uses: acme/deploy@v1
            - {id: unit, run: 'test -n "$FIXED"'}""")
        self.run_it("--strict", "--stub", "acme/deploy", status=1)
        for flags in (["--from-step", "unit", "--env", "FIXED=1"], ["--failed"]):
            self.wfrun("rerun", *flags, status=1, has=["--strict: something was stubbed"])

    def test_strict_counts_a_reused_stub_whose_warning_a_secret_masks(self):
        self.yaml("""
            deploy:
              runs-on: ubuntu-latest
              steps: [run: 'echo ::add-mask::stubbed', uses: acme/deploy@v1]
            unit:
              runs-on: ubuntu-latest
              steps: [run: 'test -n "$FIXED"']""")
        self.run_it("--strict", "--stub", "acme/deploy", status=1, has=["was ***"])
        self.wfrun("rerun", "--failed", "--env", "FIXED=1", status=1, has=["--strict: something was stubbed"])

    def test_what_is_not_there_is_explained(self):
        self.wfrun("rerun", status=2, has=["there has been no run"])
        self.yaml("""
            good: {runs-on: linux, steps: [{run: 'true'}]}
            bad: {runs-on: linux, steps: [{run: 'false'}]}
            never: {needs: bad, runs-on: linux, steps: [{run: 'true'}]}""")
        self.run_it(status=1)
        for job, why in (("good", "good passed"), ("never", "never did not run"), ("nobody", "its jobs are good,")):
            self.wfrun("shell", "--job", job, status=2, has=[why])
        for flag in (["--shell-on-failure"], ["--break", "1"]):
            self.wfrun("rerun", *flag, status=2, has=["needs a terminal"])
        self.wfrun("gc")
        for command in (["shell"], ["rerun", "--from-step", "1"]):
            self.wfrun(*command, status=2, has=["its workspace is gone", "wfrun rerun 1 --failed"])
        self.wfrun("gc", "--all")
        self.wfrun("rerun", "1", status=2, has=["there is no run 1"])

    def test_an_input_from_the_environment_is_not_stored(self):
        self.yaml("a: {runs-on: linux, steps: [{env: {IT: '${{ github.event.inputs.WHO }}'}, run: 'echo $IT >> $TRACE'}]}",
                  "on: {workflow_dispatch: {inputs: {WHO: {required: true}}}}\n")
        self.env["WHO"] = "private-one"
        self.run_it("--input", "WHO")
        self.assertEqual(self.stored_files_with("private-"), [])
        self.env["WHO"] = "private-two"
        self.wfrun("rerun")
        self.assertEqual(self.trace(), ["private-one", "private-two"])
