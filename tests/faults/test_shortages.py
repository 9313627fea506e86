"""Too little disk, too few descriptors and processes, and nowhere to print: a clear error, or a run that lost nothing."""

import errno
import json
import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

from harness import Case, SOAK
from conditions import is_stalled
from fault_case import DESCRIPTORS, FIRST_ONLY, SPACE, TASKS, WHOLE_TRACE, in_each_variant

PAGE = 4096
NO_SPACE = "No space left on device|I/O error"  # the second is what dash says of it
NO_DESCRIPTOR = "Too many open files|ran out of memory or file descriptors"
NO_TASK = "Resource temporarily unavailable|Cannot fork"


@in_each_variant
class Starve:
    def judge(self, label, outcome, cause, relieve=lambda: None):
        self.tally["passed" if outcome.status == 0 else "refused" if outcome.status == 2 else "failed"] += 1
        with self.trial(label, outcome):
            try:
                self.assert_clean(outcome)
                if outcome.status == 0:
                    self.assert_complete(outcome)
                else:
                    self.assertIn(outcome.status, (1, 2))
                    self.assertTrue(re.search(cause, outcome.output), "the cause is not named")
                    self.assertNotIn(self.result(), ("success", "running"))
            finally:
                relieve()
            self.assert_recovers()

    def points(self, total):
        """The long form takes them all, or a quarter in the variants that differ mainly in their account."""
        return self.spread(total, 2 if not SOAK else total if self.account == "own" else max(total // 4, 20))

    def sweep_calls(self, kinds, number, cause):
        """The calls that need the thing fail in turn: alone, and with all that follow."""
        total = self.count_calls(kinds | FIRST_ONLY)
        for lasting, moments in ((False, self.points(total)), (True, self.spread(total, 20 if SOAK else 1))):
            for moment in moments:
                outcome = self.strike(kinds | FIRST_ONLY, moment, errno=number, lasting=lasting)
                self.judge(f"{'from' if lasting else 'only'} call {moment}", outcome, cause)
        self.conclude()

    def sweep_limit(self, attempt, cause, least, most, relieve=lambda: None):
        """Tries limits from `least` up to the lowest that is enough, which is at most `most`."""
        def starve(limit):
            self.start_afresh()
            outcome = attempt(limit)
            self.judge(f"limit {limit}", outcome, cause, relieve)
            return outcome.status

        low = least
        self.assertEqual(starve(most), 0, self.problems)
        while most - low > (1 if SOAK else max((most - least) // 2, 1)):
            middle = (low + most) // 2
            low, most = (low, middle) if starve(middle) == 0 else (middle, most)
        for limit in self.points(most - least):
            starve(least + limit - 1)
        self.conclude()
        self.assertLess(self.tally["passed"], self.tally.total(), "no limit was too low")

    def test_a_write_fails(self):
        self.sweep_calls(SPACE, errno.ENOSPC, NO_SPACE)

    def test_the_disk_fills_as_the_end_is_stored(self):
        """The last calls write the journal's end and the record, and then nothing can be corrected."""
        last = self.count_calls(SPACE | FIRST_ONLY)
        for moment in (last + 10, last - 1, last - 2):  # one past the end is moved to the very last
            outcome = self.strike(SPACE | FIRST_ONLY, moment, errno=errno.ENOSPC, lasting=True)
            ends = [event["result"] for event in self.events() if event["type"] == "run.end"]
            self.assertEqual(ends == ["success"], outcome.status == 0, ends)
            self.judge(f"from call {moment}", outcome, NO_SPACE)
        self.conclude()

    def test_a_descriptor_is_refused(self):
        self.sweep_calls(DESCRIPTORS, errno.EMFILE, NO_DESCRIPTOR)

    def test_a_thread_or_process_is_refused(self):
        self.sweep_calls(TASKS, errno.EAGAIN, NO_TASK)

    def test_few_descriptors(self):
        self.sweep_limit(lambda limit: self.watched("prlimit", f"--nofile={limit}"), NO_DESCRIPTOR, 4, 128)

    def test_few_processes(self):
        """Unlike the fault injector, this reaches the supervisors and the steps."""
        self.need_root()
        if self.uid == 0:  # to whom no limit applies
            shutil.rmtree(self.state)
            self.become_someone()
            self.image("tiny")
        self.sweep_limit(lambda limit: self.watched("prlimit", f"--nproc={limit}"), NO_TASK, 1, 48)

    def need_root(self):
        if os.geteuid() != 0:
            self.skipTest("it needs root")

    def use_small_disk(self):
        """Moves the state folder to a tmpfs, in a mount namespace that only this test's commands enter."""
        self.need_root()
        kept = self.state.rename(self.scratch / "kept")
        self.state.mkdir()
        holder = subprocess.Popen(["unshare", "-m", "sh", "-ec", 'mount -t tmpfs none "$0"; cp -a "$1/." "$0"; echo; exec cat',
                                   self.state, kept], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.addCleanup(holder.communicate)
        self.assertEqual(holder.stdout.readline(), b"\n")
        shutil.rmtree(kept)
        self.enter = ["nsenter", f"--target={holder.pid}", "--mount", f"--wdns={self.repo}"]
        self.launcher = [*self.enter, *self.launcher]
        self.view = Path(f"/proc/{holder.pid}/root{self.state}")
        self.make_room()

    def remount(self, options):
        subprocess.run([*self.enter, "mount", "-o", f"remount,{options}", self.state], check=True)

    def make_room(self):
        self.remount("rw,size=1g,nr_inodes=100000")

    def test_a_disk_without_space(self):
        def attempt(pages):
            disk = os.statvfs(self.view)
            self.remount(f"size={(disk.f_blocks - disk.f_bfree) * disk.f_frsize + pages * PAGE}")
            return self.watched()
        self.use_small_disk()
        self.sweep_limit(attempt, NO_SPACE, 0, 256, self.make_room)

    def test_a_disk_without_inodes(self):
        def attempt(inodes):
            disk = os.statvfs(self.view)
            self.remount(f"nr_inodes={disk.f_files - disk.f_ffree + inodes + 1}")
            return self.watched()
        self.use_small_disk()
        self.sweep_limit(attempt, NO_SPACE, 0, 512, self.make_room)

    def test_a_read_only_state_folder(self):
        self.use_small_disk()
        for _ in ("new", "used"):
            self.remount("ro")
            outcome = self.watched()
            self.assertEqual((outcome.status, self.trace(), outcome.outlived), (2, [], []), outcome.tail())
            self.assertRegex(outcome.output, f"{self.state}.*Read-only file system")
            self.make_room()
            self.assert_complete(self.watched())
        self.remount("ro")
        self.wfrun("logs", has=["line 500 of the log"])
        self.assertEqual([run["result"] for run in self.json("runs")], ["success"] * 2)

    def test_a_full_stdout(self):
        with open("/dev/full", "w") as full:
            outcome = self.watched(stdout=full)
        self.assertEqual((outcome.status, sorted(self.trace())), (1, WHOLE_TRACE))
        self.assertIn("cannot write the output: No space left on device", outcome.output)
        self.assert_clean(outcome)
        self.assert_stored_whole(1)

    def test_a_stdout_that_stalls(self):
        """Nothing is read until the jobs have done their work, and then every line comes."""
        for blocking in (True, False):
            self.start_afresh()
            self.trace_file.write_text("")
            reader, writer = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
            filler = os.write(writer, b"\n" * (1 << 20))
            os.set_blocking(reader, True)
            os.set_blocking(writer, blocking)
            outcomes = []
            run = threading.Thread(target=lambda: (outcomes.append(self.watched(stdout=writer)), os.close(writer)))
            run.start()
            with open(reader, "rb") as pipe:
                self.wait_for("always report")
                self.assertEqual(outcomes, [], "it did not wait")
                printed = pipe.read()[filler:]
            run.join()
            outcomes[0].output = printed.decode()
            self.assert_complete(outcomes[0])
            self.assert_clean(outcomes[0])


class Stall(Case):
    def test_a_step_waits_for_a_reader_that_stalls_and_loses_no_line(self):
        self.steps("""wf.step({ run = 'echo began >> "$TRACE"; seq 4000000; echo ended >> "$TRACE"' })""")
        run = self.start("--json", stdout=subprocess.PIPE)
        self.wait_for("began")
        self.wait_until(is_stalled(self, run), "the step waits for the reader, or has ended")
        self.assertEqual(self.trace(), ["began"])
        printed = "".join(event["text"] for event in map(json.loads, run.stdout) if event["type"] == "log")
        self.assertEqual((run.wait(60), self.trace()), (0, ["began", "ended"]))
        lines = "".join(f"{number}\n" for number in range(1, 4000001))
        self.assertTrue(lines in printed and lines in (self.state / "runs/1/logs/1.log").read_text())
