"""SIGKILL at seeded moments."""

import signal

import state_checks
from fault_case import ALL_CALLS, SECRET, in_each_variant
from harness import SOAK

PHASES = {"start", "job set-up", "checkout", "cache", "script", "upload", "download", "after a step", "end"}


@in_each_variant
class Kill:
    def test_sigkill(self):
        for moment in self.spread(self.count_calls(ALL_CALLS), 125 if SOAK else 6):
            outcome = self.strike(ALL_CALLS, moment, signal=signal.SIGKILL)
            self.tally[self.phase(outcome)] += 1
            with self.trial(f"call {moment}", outcome):
                self.assertEqual(outcome.status, -signal.SIGKILL)
                self.assert_clean(outcome, killed=True)
                self.assertEqual([name for name, path in state_checks.files(self.view)
                                  if SECRET.encode() in path.read_bytes()], [])
                self.assert_shown_as_interrupted()
                self.assert_recovers()
        self.conclude()
        if SOAK:
            self.assertEqual(self.tally.total(), 125)
            self.assertEqual(PHASES - set(self.tally), set())

    def assert_shown_as_interrupted(self):
        result, kinds = self.result(), [event["type"] for event in self.events()]
        if result is None:
            self.assertNotIn("job.start", kinds)
        elif result == "success":
            self.assertEqual(kinds.count("job.end"), 4)
            self.assertEqual(self.json("show", "1")["result"], "success")
        else:
            self.assertEqual(result, "interrupted")
            self.wfrun("show", "1", has=["interrupted"])
