"""--shell-on-failure, --break and wfrun shell, through a real terminal."""

import re
import signal

import boxes
import terminal
from container_suite import server

PROMPT = "wfrun project"
STEPS = """
    - run: echo MODE=slow >> $GITHUB_ENV; touch made
    - {id: unit, env: {OWN: own}, run: 'echo unit >> $TRACE; test -e fixed'}
    - run: echo next >> $TRACE
    - {if: always(), run: 'rm made; echo cleanup >> $TRACE'}
"""


class Terminal(boxes.BoxCase, terminal.Terminal):
    def stop_at_the_failure(self, *flags):
        self.yaml_steps(STEPS)
        self.open(*self.run_words(), "--shell-on-failure", *flags)
        self.expect("failed in")

    def test_the_shell_comes_before_cleanup_and_a_retry_goes_on(self):
        self.stop_at_the_failure()
        self.expect(PROMPT, "echo $MODE-$OWN-$(ls)-$(stty size); $WFRUN_STEP; echo status=$?; exit\n")
        self.expect("slow-own-made-31 101")
        self.expect("status=1")
        self.expect("[r]etry", "r\n")
        self.expect(PROMPT, "touch fixed; exit\n")
        self.expect("[r]etry", "what\n")
        self.expect("[r]etry", "r\n")
        self.expect("retried by hand")
        self.ends(3, ["unit"] * 4 + ["next", "cleanup"])
        self.assertEqual(re.findall(r"^# diff --git a/(\S+)", self.sh("cat $WFRUN_HOME/runs/1/edits/1.patch"), re.M), ["fixed"])

    def test_going_on_leaves_the_step_failed(self):
        self.stop_at_the_failure("--isolation", "host")
        self.expect(PROMPT, "touch fixed; exit\n")
        self.expect("[r]etry", "c\n")
        self.ends(1, ["unit", "cleanup"])

    def test_abort_cleans_up_and_starts_no_further_job(self):
        self.yaml_steps(STEPS)
        self.write("ci.yml", (self.repo / "ci.yml").read_text() +
                   "  b: {if: failure(), needs: a, runs-on: linux, steps: [{run: echo b >> $TRACE}]}\n")
        self.open(*self.run_words(), "--shell-on-failure")
        self.expect(PROMPT, "\x04")
        self.expect("[r]etry", "a\n")
        self.ends(1, ["unit", "cleanup"])

    def test_ctrl_c_belongs_to_the_shell_and_at_the_question_cancels(self):
        self.stop_at_the_failure()
        self.expect(PROMPT, "sh -c 'echo asleep-$((6 * 7)); exec sleep 300'\n")
        self.expect("asleep-42", "\x03")
        self.expect(PROMPT, "echo status=$?; exit\n")
        self.expect("status=130")
        self.expect("[r]etry", "\x03")
        self.ends(130, ["unit", "cleanup"])

    def test_a_signal_ends_the_shell_and_restores_the_terminal(self):
        self.stop_at_the_failure()
        self.expect(PROMPT)
        self.send(self.process, signal.SIGTERM)
        self.ends(143, ["unit", "cleanup"])

    def test_a_signal_ends_the_stop_of_an_always_job_and_no_later_job_stops(self):
        self.yaml("""
            a: {if: always(), runs-on: linux, steps: [{run: 'false'}, {if: always(), run: echo cleanup >> $TRACE}]}
            b: {if: always(), needs: a, runs-on: linux, steps: [{run: 'echo b >> $TRACE; false'}]}""")
        self.open(*self.run_words(), "--shell-on-failure")
        self.expect(PROMPT)
        self.send(self.process, signal.SIGTERM)
        self.ends(143, ["cleanup", "b"])

    def test_break_stops_before_the_step_and_the_jobs_time_stands_still(self):
        self.steps("""wf.step({ name = "Unit tests", env = { OWN = "own" }, run = "test -e fixed; echo unit >> $TRACE" })""",
                   "timeout_minutes = 0.05,")
        self.open(*self.run_words(), "--break", "Unit tests")
        self.expect("has stopped before 'Unit tests'")
        self.expect(PROMPT, "sleep 3.5; echo $OWN >> $TRACE; exit\n")
        self.expect("[c]ontinue", "s\n")
        self.expect(PROMPT, "touch fixed; exit\n")
        self.expect("[c]ontinue", "c\n")
        self.ends(3, ["own", "unit"])

    def test_a_composite_steps_time_stands_still_at_a_failure_inside_it(self):
        self.write("act/action.yml", """
            runs:
              using: composite
              steps: [{shell: sh, run: test -e fixed}, {shell: sh, run: echo next >> $TRACE}]""")
        self.steps('wf.checkout(), wf.step({ uses = "./act", timeout_minutes = 0.08 })')
        self.open(*self.run_words(), "--shell-on-failure")
        self.expect(PROMPT, "sleep 5; touch fixed; exit\n")
        self.expect("[r]etry", "r\n")
        self.ends(3, ["next"])

    def test_an_unknown_break_is_an_error(self):
        self.yaml_steps(STEPS)
        self.open(*self.run_words(), "--break", "nothing")
        self.expect("no job has such a step")
        self.ends(2, [])

    def test_jobs_that_fail_together_take_turns(self):
        self.steps('wf.step({ run = "false" })', "shards = 2, fail_fast = false,")
        self.open(*self.run_words(), "--shell-on-failure")
        for _ in range(2):
            self.expect(PROMPT, "echo shard >> $TRACE; exit\n")
            self.expect("[r]etry", "c\n")
        self.ends(1, ["shard", "shard"])

    def test_services_are_up_in_a_container_at_the_failure_and_in_a_later_shell(self):
        tiny = self.image("tiny")
        self.yaml(f"a:\n  runs-on: linux\n  container: {tiny}\n  services:\n    web: {server(tiny, 'up', 80, '-p 80')}\n"
                  "  steps: [{run: 'echo kept > /etc/mark; false'}]")
        typed = "echo $(wget -qO- web) $(cat /etc/mark) $(tty) >> $TRACE; exit 3\n"
        self.open(*self.run_words(), "--shell-on-failure")
        self.expect(PROMPT, typed)
        self.expect("[r]etry", "c\n")
        self.ends(1, ["up kept /dev/pts/0"])
        self.open("shell")
        self.expect("$WFRUN_STEP")
        self.expect(PROMPT, typed)
        self.ends(3, ["up kept /dev/pts/0"] * 2)


class TerminalAsUser(Terminal):
    variant = "user"
