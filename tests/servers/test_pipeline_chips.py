"""workflows/chip-nightly, as a user would meet it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.etree import ElementTree

from device_pipelines import Pipeline
from harness import Case


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


class ChipNightly(Pipeline, Case):
    folder, file = "chip-nightly", "ci/nightly.lua"

    def setUp(self):
        super().setUp()
        self.hook = HTTPServer(("127.0.0.1", 0), Webhook)
        self.hook.texts, self.hook.status = [], 200
        threading.Thread(target=self.hook.serve_forever, daemon=True).start()
        self.addCleanup(self.hook.server_close)
        self.addCleanup(self.hook.shutdown)
        self.env["no_proxy"] = "127.0.0.1"
        self.secret = ("--secret", f"NOTIFY_URL=http://127.0.0.1:{self.hook.server_port}/hidden-path")

    def assert_night(self, four, eight, told):
        self.assertEqual(self.results(), {"guard": "success", "4 chips": four, "8 chips": eight, "notify": "success"})
        commit = self.sh("git rev-parse HEAD").strip()
        self.assertEqual(self.hook.texts, [f"nightly of example/project at {commit}: {result}" for result in told])
        self.assert_clean()

    def counts(self, chips, key):
        """A figure from the report of each pass."""
        reports = sorted(self.artifact(f"reports-{chips}").glob("*.xml"))
        return [int(ElementTree.parse(report).find("testsuite").get(key)) for report in reports]

    def test_each_chip_has_a_worker_and_then_all_work_together(self):
        self.wfrun("check", self.file)
        self.write("tests/conftest.py", """
            import os

            def pytest_runtest_call(item):
                with open(os.environ["TRACE"], "a") as trace:
                    print(os.environ["TPU_VISIBLE_CHIPS"], file=trace)
            """)
        self.commit()
        self.run_it("--device", "tpu=0,1,2,3,4,5,6,7", *self.secret)
        self.assertEqual(self.json("show")["event"], "schedule")
        self.assertEqual(set(self.trace()), {*"01234567", "0,1,2,3", "0,1,2,3,4,5,6,7"})
        self.assertEqual([index for index, chips in enumerate(self.trace()) if "," in chips], [41, 42, 84, 85])
        self.assertEqual((self.counts(4, "tests"), self.counts(8, "tests")), ([41, 2], [41, 2]))
        self.assertEqual(self.stored_files_with("hidden-path"), [])
        self.assert_night("success", "success", ["success"])

    def test_eight_chips_are_skipped_on_four_and_a_refused_notification_changes_nothing(self):
        self.hook.status = 403
        self.run_it(*self.secret, has=["403"], lacks=["hidden-path"])
        self.assertEqual(self.artifacts(), {"reports-4"})
        self.assert_night("success", "skipped", ["success"])

    def test_too_few_chips_for_any_job_and_no_webhook(self):
        self.run_it("--device", "tpu=0", "--strict", status=1, has=["nobody is told"])
        self.assertEqual(self.artifacts(), set())
        self.assert_night("skipped", "skipped", [])

    def test_failures_stop_at_maxfail_and_are_told(self):
        self.sh("sed -i 's/a \\* b for/a * b + 1 for/' mesh.py")
        self.commit()
        self.run_it("--input", "maxfail=2", *self.secret, status=1, has=["test_dot", "stopping after 2 failures"])
        [failures] = self.counts(4, "failures")
        self.assertIn(failures, range(2, 39))  # the workers finish what they were given
        self.assert_night("failure", "skipped", ["failure"])

    def test_a_pull_request_is_refused(self):
        self.sh("""sed -i 's/"workflow_dispatch"/&, "pull_request"/' ci/nightly.lua""")
        self.commit()
        self.run_it("--event", "pull_request", *self.secret, status=1, has=["pull requests may not run on the chips"])
        results = self.results()
        self.assertEqual((results.pop("guard"), set(results.values())), ("failure", {"skipped"}))
        self.assertEqual((self.artifacts(), self.hook.texts), (set(), []))
        self.assert_clean()

    def test_sigterm_frees_the_chips_and_is_told(self):
        self.terminate_in_a_test(*self.secret)
        self.assertEqual(self.artifacts(), set())
        self.assert_night("cancelled", "skipped", ["cancelled"])
