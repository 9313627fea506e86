"""What the tests of the pipelines with declared devices share."""

import shutil
import signal

from harness import ROOT

HANGING_TEST = """
    import os
    import time

    def test_hang():
        with open(os.environ["TRACE"], "a") as trace:
            print("ready", file=trace)
        time.sleep(300)
    """


class Pipeline:
    """Mixed into a case: its repository is a copy of `folder`, and `file` is the workflow."""

    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "workflows" / self.folder, self.repo, dirs_exist_ok=True)
        self.commit()

    def workflow(self):
        return self.file

    def jobs(self):
        return {job["name"]: job for job in self.json("show")["jobs"]}

    def results(self):
        return {name: job["result"] for name, job in self.jobs().items()}

    def outcomes(self, job):
        return {step["name"]: step["outcome"] for step in self.jobs()[job]["steps"]}

    def artifacts(self):
        return {artifact["name"] for artifact in self.json("show")["artifacts"]}

    def artifact(self, name):
        self.wfrun("artifacts", "--name", name, "--output", f"../{name}")
        return self.scratch / name

    def terminate_in_a_test(self, *args):
        self.write("tests/test_hang.py", HANGING_TEST)
        self.commit()
        run = self.start(*args)
        self.wait_for("ready")
        self.interrupt(run, signal.SIGTERM)

    def assert_clean(self):
        self.assertEqual(self.job_processes(), [])
        self.assertEqual([device for device in self.json("devices")["devices"] if device.get("holder")], [])
        self.assertEqual(self.sh("git status --porcelain --ignored"), "")
