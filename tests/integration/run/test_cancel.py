"""Signals, a reader that goes away, and concurrency groups between processes."""

import signal
import subprocess
import time

from conditions import is_stalled
from harness import Case

DETACH = "setsid sh -c 'sleep 300 & sleep 300' >/dev/null 2>&1 &"
CLEANUP = """wf.step({ when = "always()", run = 'echo cleanup >> "$TRACE"' })"""


class Cancel(Case):
    def sleeper(self, before="", after=CLEANUP):
        self.steps(f"""wf.step({{ run = [[{before}
            echo ready >> "$TRACE"; sleep 300]] }}), {after}""")

    def test_each_signal_cleans_up_and_leaves_no_process(self):
        self.sleeper(DETACH)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            self.trace_file.write_text("")
            run = self.start()
            self.wait_for("ready")
            self.assertTrue(self.job_processes())
            self.interrupt(run, number)
            self.assertEqual((self.trace(), self.job_processes()), (["ready", "cleanup"], []))
            self.assertEqual(self.json("show")["result"], "cancelled")

    def test_a_run_under_nohup_outlives_a_hangup(self):
        self.steps("""wf.step({ run = [[echo ready >> "$TRACE"; until grep -q sent "$TRACE"; do sleep 0.02; done]] }),
            wf.step({ run = 'echo last >> "$TRACE"' })""")
        self.as_user = lambda *words: ["nohup", *words]
        run = self.start()
        self.wait_for("ready")
        run.send_signal(signal.SIGHUP)
        self.trace_file.write_text("sent\n")
        self.assertEqual((run.wait(60), self.trace()), (0, ["sent", "last"]))

    def test_a_closed_stdout_cancels_even_a_silent_run(self):
        self.sleeper()
        run = self.start(stdout=subprocess.PIPE)
        self.wait_for("ready")
        run.stdout.close()
        run.stdout = None
        self.assertEqual((run.wait(60), self.trace()), (141, ["ready", "cleanup"]))

    def test_a_reader_that_stalls_does_not_hold_up_a_cancel(self):
        self.steps(f"""wf.step({{ run = 'echo ready >> "$TRACE"; yes' }}), {CLEANUP}""")
        run = self.start("--log-limit", "0", stdout=subprocess.PIPE)
        self.wait_for("ready")
        self.wait_until(is_stalled(self, run), "the step waits for the reader")
        self.interrupt(run, signal.SIGTERM)
        self.assertEqual(self.trace(), ["ready", "cleanup"])

    def test_a_second_interrupt_ends_a_slow_cleanup_but_not_the_next_one(self):
        slow = """wf.step({ when = "always()", run = [[trap '' INT TERM; echo slow >> "$TRACE"; sleep 300]] }), """
        self.sleeper(after=slow + CLEANUP)
        run = self.start()
        self.wait_for("ready")
        run.send_signal(signal.SIGINT)
        self.wait_for("slow")
        time.sleep(0.1)  # two that come closer together count as one key press
        self.interrupt(run)
        self.assertEqual((self.trace(), self.job_processes()), (["ready", "slow", "cleanup"], []))

    def test_after_sigkill_the_processes_end_and_the_next_run_clears_up(self):
        self.sleeper(DETACH + " : ${{ secrets.TOKEN }}")
        run = self.start("-s", "TOKEN=plum-orchard-77")
        self.wait_for("ready")
        run.kill()
        self.wait_until(lambda: not self.job_processes(), "the job's processes are gone")
        self.assertEqual(self.json("runs")[0]["result"], "interrupted")
        self.wfrun("show", has=["unfinished", "was interrupted"])
        scripts, = self.state.glob("work/**/_temp/_runner_file_commands")
        self.wait_until(lambda: not any(scripts.iterdir()), "the supervisor has removed the scripts")
        (scripts / "script_1.sh").write_text("plum-orchard-77")  # as after a power cut
        self.steps("")
        self.run_it()
        self.assertEqual(self.stored_files_with("plum-orchard-77"), [])

    def test_a_killed_supervisor_fails_the_step_and_cleanup_still_runs(self):
        self.steps(f'wf.step({{ run = "kill -KILL $PPID; exec sleep 300" }}), {CLEANUP}')
        self.run_it(status=1, has=["supervisor was killed"], trace=["cleanup"])

    def test_a_job_that_times_out_is_cancelled_and_its_cleanup_is_bounded(self):
        self.steps('wf.step({ run = "sleep 300" }), wf.step({ when = "cancelled()", run = "sleep 300" })',
                   "timeout_minutes = 0.005, cancel_timeout_minutes = 0.02,")
        self.run_it(status=1, has=["timed out after 0.005 minutes", "no time left"])

    def test_steps_get_no_stray_descriptor_or_signal_setting(self):
        self.steps("""wf.step({ run = { "sh", "-c", [[exec >> "$TRACE"; grep -E 'SigBlk' /proc/self/status
            ls /proc/self/fd | xargs; yes | head -n 1; cat]] } })""")
        self.run_it(lacks=["Broken pipe"], trace=["SigBlk:\t0000000000000000", "0 1 2 3", "y"])


class Groups(Case):
    def grouped(self, keys=""):
        self.lua(f"""
            return wf.workflow({{ concurrency = {{ group = "g", {keys} }}, jobs = {{ wf.job("a", {{ steps = {{
              wf.step({{ run = [[echo "in $N" >> "$TRACE"; until [ -e "$TRACE.$N" ]; do sleep 0.02; done]] }}),
              wf.step({{ when = "always()", run = 'echo "out $N" >> "$TRACE"' }}) }} }}) }} }})""")
        first = self.start("--env", "N=1")
        self.wait_for("in 1")
        return first

    def queue(self, number):
        (self.scratch / f"trace.{number}").touch()
        run = self.start("--env", f"N={number}", stdout=subprocess.PIPE)
        self.assertTrue(any(b"waits for the concurrency group" in line for line in run.stdout))
        return run

    def test_a_newer_run_cancels_the_one_in_progress_and_waits_for_its_cleanup(self):
        first = self.grouped("cancel_in_progress = true")
        second = self.queue(2)
        self.assertEqual((first.wait(60), second.wait(60)), (1, 0))
        self.assertEqual(self.trace(), ["in 1", "out 1", "in 2", "out 2"])

    def test_only_the_newest_pending_run_stays(self):
        first = self.grouped()
        second, third = self.queue(2), self.queue(3)
        self.assertEqual(second.wait(60), 1)
        (self.scratch / "trace.1").touch()
        self.assertEqual((first.wait(60), third.wait(60)), (0, 0))
        self.assertEqual(self.trace(), ["in 1", "out 1", "in 3", "out 3"])

    def test_a_queue_keeps_its_order_and_outlives_a_killed_holder(self):
        first = self.grouped('queue = "max"')
        second, third = self.queue(2), self.queue(3)
        first.kill()
        self.assertEqual((second.wait(60), third.wait(60)), (0, 0))
        self.assertEqual(self.trace(), ["in 1", "in 2", "out 2", "in 3", "out 3"])
