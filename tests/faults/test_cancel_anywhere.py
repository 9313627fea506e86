"""SIGINT, SIGTERM, SIGHUP and a closed stdout at seeded moments."""

import bisect
import itertools
import signal

from fault_case import ALL_CALLS, WHOLE_TRACE, in_each_variant
from harness import SOAK


@in_each_variant
class Cancel:
    def test_cancel(self):
        ways = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE]
        self.random.shuffle(ways)
        for moment, number in zip(self.spread(self.count_calls(ALL_CALLS), 50 if SOAK else 6), itertools.cycle(ways)):
            self.cancel_at(moment, number)
        self.conclude()
        if SOAK:
            self.assertEqual(self.tally.total(), 50)

    def test_cancel_as_the_record_appears(self):
        def leaves_a_record(moment):
            self.strike(ALL_CALLS, moment, signal=signal.SIGKILL.value)
            return (self.view / "runs/1/run.json").exists()

        first = bisect.bisect_left(range(self.count_calls(ALL_CALLS)), True, lo=1, key=leaves_a_record)
        for moment in (first - 1, first):
            self.cancel_at(moment, signal.SIGINT)
        self.conclude()

    def cancel_at(self, moment, number):
        outcome = self.strike(ALL_CALLS, moment, signal=number.value)
        self.tally[self.phase(outcome)] += 1
        with self.trial(f"{number.name} at call {moment}", outcome):
            self.assert_clean(outcome)
            self.assert_cleanup_ran_once()
            self.assert_ended_by(number, outcome)
            self.assert_recovers()

    def assert_cleanup_ran_once(self):
        started = [f"always {event['name']}" for event in self.events() if event["type"] == "job.start"]
        self.assertEqual(sorted(line for line in self.trace() if line.startswith("always")), sorted(started))
        if started:
            self.assertIn("always report", started)
        self.assertEqual([path.name for path in self.view.glob("work/*/*")], [], "a job's folder is left")

    def assert_ended_by(self, number, outcome):
        result = self.result()
        if result is None:
            self.assertIn(outcome.status, (128 + number, -number))
            self.assertEqual(self.trace(), [])
            return
        self.assertEqual(self.events()[-1]["type"], "run.end")
        if result == "success":  # it came when nothing was left to cancel
            self.assertEqual(sorted(self.trace()), WHOLE_TRACE)
        else:
            self.assertEqual(result, "cancelled")
        if outcome.status != 0 or result != "success" or self.phase(outcome) != "end":
            self.assertEqual(outcome.status, 128 + number)
