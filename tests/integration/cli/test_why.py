"""wfrun why, and the warning about an output that is read under a wrong name."""

import signal
import subprocess

from harness import Case

LINUX = "runs-on: ubuntu-latest"


def operands(subject):
    return {operand["text"]: operand.get("value", operand.get("hidden", "?")) for operand in subject["condition"]["operands"]}


class WhyCase(Case):
    def jobs(self, *args):
        return {job["name"]: job for job in self.json("why", *args)["jobs"]}

    def steps_of(self, job="a"):
        return {step["name"]: step for step in self.jobs()[job]["steps"]}


class Conditions(WhyCase):
    def test_every_operand_has_its_value_even_if_it_was_not_reached(self):
        self.yaml_steps("""
            - id: s
              run: echo 'list=["x","y"]' >> $GITHUB_OUTPUT
            - name: it
              if: |
                !(vars['a b'] || github.ref_name != 'it''s') &&
                contains(fromJSON(steps.s.outputs.list), 'y') && hashFiles('*') > 1
              run: exit 1""")
        self.run_it()
        step = self.steps_of()["it"]
        self.assertEqual(operands(step), {
            "!(vars['a b'] || github.ref_name != 'it''s')": False, "vars['a b'] || github.ref_name != 'it''s'": True,
            "vars['a b']": None, "github.ref_name != 'it''s'": True, "github.ref_name": "main",
            "contains(fromJSON(steps.s.outputs.list), 'y')": True, "fromJSON(steps.s.outputs.list)": ["x", "y"],
            "steps.s.outputs.list": '["x","y"]', "hashFiles('*') > 1": "?", "hashFiles('*')": "?"})
        self.assertEqual([operand.get("unreached", False) for operand in step["condition"]["operands"]],
                         [False] * 5 + [True] * 5)
        output = self.wfrun("why", has=["it: its condition is false", "(ci.yml:10)", "1 step without a condition"])
        self.assertRegex(output, r"success\(\) +->  true  \(implicit\)")
        self.assertRegex(output, r"github.ref_name +->  'main'\n")

    def test_the_implicit_success_names_the_step_that_failed(self):
        self.write("inner/action.yml", """
            runs:
              using: composite
              steps:
                - {name: breaks, run: exit 3, shell: sh}
                - {name: next, run: 'true', shell: sh}""")
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - {name: excused, uses: ./inner, continue-on-error: true}
            - {name: real, run: exit 4}
            - {name: plain, run: 'true'}
            - {name: guarded, if: github.event_name == 'push', run: 'true'}
            - {name: cleanup, if: failure(), run: 'true'}
            - {name: never, if: cancelled(), run: 'true'}""")
        self.run_it(status=1)
        steps = self.steps_of()
        self.assertEqual([(name, step.get("because")) for name, step in steps.items()][1:], [
            ("excused", "a step that it runs or waits for failed; continue-on-error excuses it"),
            ("excused / breaks", "the command exited with status 3"),
            ("excused / next", "the implicit success() is false, as the step 'excused / breaks' failed"),
            ("real", "the command exited with status 4"),
            ("plain", "the implicit success() is false, as the step 'real' failed"),
            ("guarded", "the implicit success() is false, as the step 'real' failed"),
            ("cleanup", "its condition is true"),
            ("never", "its condition is false, after the step 'real' failed")])
        self.assertEqual(operands(steps["guarded"]), {"github.event_name": "push"})
        self.assertNotIn("condition", steps["real"])

    def test_a_function_shows_what_it_read(self):
        self.lua("""
            return wf.workflow({ inputs = { level = { type = "number", default = 2 } }, jobs = {
              wf.job("a", { steps = { wf.step({ name = "it", run = "true", when = wf.always(function(ctx)
                return ctx.github.ref_name == "main" and ctx.env.UNSET end) }) } }),
              wf.job("b", { steps = {}, when = function(ctx) return ctx.inputs.level > 2 end }) } })""")
        self.run_it()
        self.assertEqual(operands(self.steps_of()["it"]),
                         {"always()": True, "ctx.github.ref_name": "main", "ctx.env.UNSET": None})
        self.assertEqual(operands(self.jobs()["b"]), {"ctx.inputs.level": 2})
        self.wfrun("why", "--job", "b", has=["its condition did not hold", "if: a function  (ci.lua:4)"], lacks=["always()"])

    def test_a_background_step_and_a_condition_that_fails_are_explained(self):
        self.yaml_steps("""
            - {name: server, id: s, if: github.ref_name == 'main', background: true, run: sleep 300}
            - cancel: s
            - {name: broken, if: fromJSON(github.ref_name), run: 'true'}""")
        self.run_it(status=1)
        steps = self.steps_of()
        self.assertEqual((steps["server"]["because"], operands(steps["server"])),
                         ("a `cancel` step stopped it", {"github.ref_name": "main"}))
        self.assertIn("fromJSON()", steps["broken"]["because"])
        self.assertEqual(operands(steps["broken"])["github.ref_name"], "main")

    def test_secrets_their_pieces_and_values_given_by_name_are_not_stored(self):
        self.write(".env", "FILED=from-the-file\nSHORT=on\n")
        self.env["PASSED"] = "from-the-shell"
        self.yaml_steps("""
            - name: it
              env: {LOGIN: '${{ secrets.LOGIN }}', COPY: 'x-${{ env.FILED }}', OTHER: 'on'}
              if: fromJSON(env.LOGIN).word && fromJSON(env.LOGIN).pin > 1 &&
                env.COPY && env.PASSED && env.SHORT && env.OTHER && env
              run: 'true'""")
        self.run_it("-s", 'LOGIN={"word": "swordfish", "pin": 90210377}', "--env", "PASSED", "--env-file", ".env")
        found = operands(self.steps_of()["it"])
        self.assertEqual([found[text] for text in ("fromJSON(env.LOGIN).word", "fromJSON(env.LOGIN).pin > 1", "env", "env.COPY",
                                                   "env.PASSED", "env.SHORT", "env.OTHER")],
                         ["secret", True, "secret", "by_name", "by_name", "by_name", "on"])
        for text in ("swordfish", "90210377", "from-the-file", "from-the-shell"):
            self.assertEqual(self.stored_files_with(text), [])

    def test_long_values_and_conditions_are_cut(self):
        many = " || ".join(f"vars.v{number}" for number in range(500))
        self.yaml_steps(f"- {{name: it, if: vars.LONG && ({many}), run: 'true'}}")
        self.run_it("--var", "LONG=" + "é" * 5000)
        found = self.steps_of()["it"]["condition"]["operands"]
        self.assertEqual((len(found), found[0]["excerpt"]), (100, '"' + "é" * 199 + "…"))


class Jobs(WhyCase):
    def test_a_skip_goes_back_to_the_job_that_failed_through_calls(self):
        self.write(".github/workflows/inner.yml", f"""
            on: {{workflow_call: {{inputs: {{deep: {{type: boolean}}}}}}}}
            jobs:
              unit:
                {LINUX}
                strategy: {{fail-fast: false, matrix: {{n: [0, 1]}}}}
                steps: [{{name: t, run: 'exit ${{{{ matrix.n }}}}'}}]
              fuzz: {{{LINUX}, if: inputs.deep, steps: [{{run: 'true'}}]}}""")
        self.yaml(f"""
            tests: {{uses: ./.github/workflows/inner.yml}}
            tidy: {{{LINUX}, needs: tests, if: always(), steps: [{{run: 'true'}}]}}
            off: {{{LINUX}, needs: tests, if: always() && false, steps: [{{run: 'true'}}]}}
            pack: {{{LINUX}, needs: tidy, steps: [{{run: 'true'}}]}}
            ship: {{{LINUX}, needs: pack, steps: [{{run: 'true'}}]}}""")
        self.run_it(status=1)
        jobs = self.jobs()
        self.assertEqual({name: job["cause"]["name"] for name, job in jobs.items() if "cause" in job},
                         dict.fromkeys(("tests", "pack", "ship"), "tests / unit (1)"))
        self.assertEqual(operands(jobs["tests / fuzz"]), {"inputs.deep": False})
        self.wfrun("why", "--job", "ship", lacks=["tidy"], has=[
            "ship: it needs pack, which was skipped", "it goes back to tests / unit (1), which failed: the step 't' failed"])
        self.assertEqual(list(self.jobs("--job", "tests/unit", "--matrix", "n=0")), ["tests / unit (0)"])

    def test_fail_fast_and_timeouts_are_named(self):
        self.lua("""
            return wf.workflow({ jobs = {
              wf.job("a", { matrix = { n = { 1, 2 } }, steps = { wf.step({ name = "it", run = [[
                if [ ${{ matrix.n }} = 1 ]; then echo ready >> "$TRACE"; sleep 300; fi
                until [ -s "$TRACE" ]; do sleep 0.02; done; exit 1]] }), wf.step({ name = "next", run = "true" }) } }),
              wf.job("slow", { timeout_minutes = 0.002, steps = { wf.step({ run = "sleep 300" }) } }) } })""")
        self.run_it("--parallel", "3", status=1)
        cause = "a (2) failed, and fail-fast is on"
        self.assertEqual([step["because"] for step in self.steps_of("a (1)").values()],
                         [cause, f"the implicit success() is false, as the job was cancelled: {cause}"])
        self.assertEqual(self.jobs()["slow"]["because"], "it timed out after 0.002 minutes")

    def sleeper(self, keys="", **options):
        self.lua(f"""
            return wf.workflow({{ {keys} jobs = {{
              wf.job("a", {{ steps = {{ wf.step({{ name = "it",
                run = 'test -s "$TRACE" || {{ echo ready >> "$TRACE"; sleep 300; }}' }}) }} }}),
              wf.job("b", {{ needs = "a", steps = {{}} }}) }} }})""")
        self.trace_file.write_text("")
        run = self.start(**options)
        self.wait_for("ready")
        return run

    def test_a_signal_or_a_closed_output_is_named(self):
        self.interrupt(self.sleeper(), signal.SIGTERM)
        self.assertEqual([job["because"] for job in self.jobs().values()], ["the run was cancelled by SIGTERM"] * 2)
        run = self.sleeper(stdout=subprocess.PIPE)
        run.stdout.close()
        run.stdout = None
        run.wait(60)
        self.wfrun("why", has=["it: the run was cancelled because its output was closed"])

    def test_a_concurrency_group_is_named(self):
        first = self.sleeper('concurrency = { group = "g", cancel_in_progress = true },')
        self.wfrun(*self.run_words())
        first.wait(60)
        self.wfrun("why", "1", has=["it: a newer member of the concurrency group 'g' took its place"])

    def test_a_run_that_goes_on_or_was_killed(self):
        run = self.sleeper()
        self.assertEqual(self.steps_of()["it"]["because"], "it is still running")
        run.kill()
        run.wait(60)
        self.wait_until(lambda: self.json("why")["result"] == "interrupted", "the run is known to be over")
        self.assertEqual(self.steps_of()["it"]["because"], "wfrun was killed while it ran")

    def test_what_a_rerun_reused_is_named_everywhere(self):
        self.lua("""
            return wf.workflow({ jobs = { wf.job("build", { steps = { wf.step({ run = "true" }) } }),
              wf.job("test", { needs = "build", steps = {
                wf.checkout(), wf.step({ name = "Set up", run = "true" }), wf.step({ id = "it", run = "cat fix" }) } }) } })""")
        self.run_it(status=1)
        self.write("fix", "")
        reused = "reused from run 1, on older source"
        self.wfrun("rerun", "--failed", "--current", "--from-step", "it", status=3,
                   has=["attempt 2, after run 1", f"  {reused}\n", f"test: Set up ({reused})", "1 result reused"])
        self.assertEqual([self.jobs()["build"]["because"], self.steps_of("test")["Set up"]["because"]], [reused] * 2)
        self.wfrun("show", "1", "--diff", "2", has=[f"success, {reused}"])
        self.wfrun("logs", "--job", "build", has=["`wfrun logs 1` has its log"])
        self.wfrun("report", has=[reused])

    def test_bad_input_says_what_to_try(self):
        self.wfrun("why", status=2, has=["no run"])
        self.steps("")
        self.run_it()
        self.wfrun("why", "--job", "b", status=2, has=["has no job 'b'; its jobs are a"])
        self.wfrun("why", "first", status=2, has=["not a run's number"])
        self.wfrun("gc", "--all")
        for command in ("why", "report"):
            self.wfrun(command, "1", status=2, has=["there is no run 1; `wfrun runs`"])


class Slips(Case):
    def warnings(self):
        return sorted(note["message"] for note in self.json("show")["notes"])

    def test_wherever_an_expression_reads_one(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              outputs: {version: '1', skip: '${{ steps.s.outputs.can_skip }}'}
              steps:
                - {id: s, run: printf '%s=1\\n' can-skip py38 digest ab >> $GITHUB_OUTPUT}
                - {if: always() && !steps.s.outputs.digets, run: 'true'}
                - run: echo ${{ steps.s.outputs.py39 }} ${{ steps.s.outputs.other }} ${{ steps.s.outputs.CAN-SKIP }}
                - run: echo ${{ steps.s.outputs.ac }} ${{ steps.none.outputs.digest }}
            b:
              needs: a
              if: needs.a.outputs.versions != 2
              runs-on: ubuntu-latest
              env: {V: '${{ needs.a.outputs.verson }}'}
              steps: [{run: 'true'}]""")
        self.run_it(has=["Warnings", "can_skip is read but was never set (did you mean 'can-skip'?)"])
        self.assertEqual([text.split(" is read")[0] for text in self.warnings()], [
            "ci.yml:13: needs.a.outputs.versions", "ci.yml:15: needs.a.outputs.verson",
            "ci.yml:5: steps.s.outputs.can_skip", "ci.yml:8: steps.s.outputs.digets"])
        self.wfrun("why", "--job", "a", has=["warning: ci.yml:5"])

    def test_a_function_that_reads_one_is_warned_once(self):
        self.steps("""wf.step({ id = "s", run = function(ctx) ctx:output("can-skip", true) end }),
            wf.step({ run = function(ctx) for _ = 1, 3 do
              note(ctx.steps.s.outputs.can_skip, ctx.steps.s.outputs[1]) end end })""")
        self.run_it(trace=["nil nil"] * 3)
        self.assertEqual(self.warnings(),
                         ["ci.lua:3: steps.s.outputs.can_skip is read but was never set (did you mean 'can-skip'?)"])
