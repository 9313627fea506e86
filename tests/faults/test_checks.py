"""The checks that the other tests rest on can fail."""

import fcntl

from pipeline import PipelineCase


class Checks(PipelineCase):
    def test_a_process_that_hides_is_found(self):
        self.env["LINGER_SECONDS"] = "0"
        outcome = self.watched("sh", "-c", "setsid env -i sleep 600 > /dev/null 2>&1 &", words=["--version"])
        self.assertRaisesRegex(AssertionError, "processes are left", self.assert_clean, outcome, killed=True)

    def test_a_held_lease_and_each_cut_file_are_found(self):
        outcome = self.watched()
        with open(self.scratch / "leases/held.lease", "w") as lease:
            fcntl.flock(lease, fcntl.LOCK_EX)
            self.assertRaisesRegex(AssertionError, "locks are held", self.assert_clean, outcome)
            fcntl.flock(lease, fcntl.LOCK_UN)  # a child that another test is starting may share the descriptor
        for pattern, check in (("cache/*/*/*/files.tar.zst", self.assert_clean), ("runs/1/run.json", self.assert_clean),
                               ("runs/1/artifacts/*/label.json", self.assert_clean), ("sources/*/??/*", self.assert_clean),
                               ("runs/1/events.jsonl", self.assert_complete), ("runs/1/logs/1.log", self.assert_complete)):
            path = next(self.state.glob(pattern))
            whole = path.read_bytes()
            path.chmod(0o600)
            path.write_bytes(whole[:len(whole) // 2])
            self.assertRaises(AssertionError, check, outcome)
            path.write_bytes(whole)
            check(outcome)
