"""Sixteen runs at once in one state folder, while it is collected and read."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import state_checks
from fault_case import WHOLE_TRACE, PipelineCase
from harness import SOAK

AT_ONCE = 16


class ConcurrentRuns(PipelineCase):
    def command(self, *words, **env):
        run = subprocess.run(self.as_user(self.program, *words), cwd=self.repo, env=self.env | env, timeout=900,
                             stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.assertEqual(run.returncode, 0, f"{words[0]}: {run.stdout[-1500:]}")
        return run.stdout

    def one_run(self, number):
        trace = self.scratch / f"trace-{number}"
        trace.touch()
        words = self.run_words(group=number)[1:]
        words[words.index("--isolation") + 1] = ("host", "sandbox")[number // 2 % 2]
        output = self.command(("ci.yml", "ci.lua")[number % 2], *words, "--mount", trace, "--json", TRACE=str(trace))
        events = [json.loads(line) for line in output.splitlines()]
        self.assertEqual(sorted(trace.read_text().splitlines()), WHOLE_TRACE)
        self.assertEqual([event["message"] for event in events if event["type"] in ("warning", "annotation")], [])
        return events

    def repeat(self, done, *commands, **env):
        while not done.is_set():
            for words in commands:
                self.command(*words, **env)
                self.tally[words[0]] += 1

    def take_the_devices(self):
        """Until the run that this gives is interrupted, no other can get past its first job."""
        self.write("../holder.lua", """
            local wf = require("wfrun")
            local step = wf.step({ run = 'echo held >> "$TRACE"; sleep 900' })
            return wf.workflow({ jobs = { wf.job("a", { devices = { kind = "board", count = 2 }, steps = { step } }) } })
        """)
        holder = subprocess.Popen([self.program, "../holder.lua", "--isolation", "host", "--env", "TRACE"], cwd=self.repo,
                                  env=self.env | {"WFRUN_HOME": str(self.scratch / "other-state")},
                                  stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(lambda: (holder.kill(), holder.wait()))
        self.wait_for("held")
        return holder

    def release_when_all_wait(self, holder):
        try:
            self.wait_until(lambda: len(list(self.scratch.glob("leases/*.lease"))) == AT_ONCE + 1, "all run at once")
        finally:
            self.interrupt(holder)

    def run_at_once(self, **collector_env):
        """Returns each run's events."""
        done, holder = threading.Event(), self.take_the_devices()
        with ThreadPoolExecutor(2) as beside, ThreadPoolExecutor(AT_ONCE) as runs:
            others = [beside.submit(self.repeat, done, ["gc"], **collector_env),
                      beside.submit(self.repeat, done, ["runs"], ["cache"], ["devices"], ["images"])]
            try:
                running = runs.map(self.one_run, range(AT_ONCE * (10 if SOAK else 1)))
                self.release_when_all_wait(holder)
                runs = list(running)
            finally:
                done.set()
            for other in others:
                other.result()
        if SOAK:
            name = self._testMethodName.removeprefix("test_")
            print(f"{name}: {len(runs)} runs beside {self.tally['gc']} collections", flush=True)
        self.assertGreater(self.tally["gc"], 0)
        self.assertEqual(sorted(events[-1]["run"] for events in runs), list(range(1, len(runs) + 1)))
        self.assertEqual((self.job_processes(), self.mounts_left()), ([], []))
        self.assertEqual(state_checks.holders(self.scratch / "leases") + state_checks.holders(self.state), [])
        self.assertEqual(state_checks.broken_entries(self.state), [])
        return runs

    def test_every_run_is_stored_whole(self):
        for events in self.run_at_once():
            self.assert_stored_whole(events[-1]["run"])
        self.assertEqual([entry["key"] for entry in self.json("cache")], ["deps"])
        self.assert_recovers()

    def test_a_collector_that_keeps_nothing_spares_what_is_in_use(self):
        self.run_at_once(XDG_CONFIG_HOME=str(self.scratch / "no-room"))
        self.assert_recovers()
