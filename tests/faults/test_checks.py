"""The checks that the other tests rest on can fail."""

from fault_case import Outcome, PipelineCase


class Checks(PipelineCase):
    def test_a_process_that_hides_is_found(self):
        self.env["LINGER_SECONDS"] = "0"
        outcome = self.watched("sh", "-c", "setsid env -i sleep 600 > /dev/null 2>&1 &", words=["--version"])
        self.assertRaisesRegex(AssertionError, "processes are left", self.assert_clean, outcome, killed=True)

    def assert_found_while_it_runs(self, job, complaint):
        self.isolation, ended = "host", Outcome(0, [], [], "")
        self.yaml(f"""a: {{ {job}, steps: [{{ run: 'echo began >> "$TRACE"; sleep 600' }}] }}""")
        run = self.start()
        self.wait_for("began")
        self.assertRaisesRegex(AssertionError, complaint, self.assert_clean, ended)
        self.interrupt(run)
        self.assert_clean(ended)

    def test_a_mount_in_another_namespace_is_found(self):
        self.assert_found_while_it_runs("runs-on: ubuntu-latest, container: 'tiny:1'", "mounts are left")

    def test_a_held_lease_is_found(self):
        self.assert_found_while_it_runs("runs-on: board", r"(?s)\.lease.*locks are held")

    def test_each_cut_file_is_found(self):
        outcome = self.watched()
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
