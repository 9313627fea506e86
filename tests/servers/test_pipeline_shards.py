"""workflows/sharded-tests: the Lua workflow and its YAML twin must meet the same expectations."""

import json
import signal
from xml.etree import ElementTree

import engine_host
from device_pipelines import Pipeline
from harness import Case

SHARDS = range(1, 13)
RESULTS = {f"results-{shard}" for shard in SHARDS}
FIRST = "xpu / shard 1"
ONLY_FIRST = ("--matrix", "shard=1")


class Shards(Pipeline):
    folder = "sharded-tests"

    def assert_results(self, caller, shards):
        self.assertEqual(self.results(), {"xpu": caller} | {f"xpu / shard {n}": result for n, result in zip(SHARDS, shards)})

    def add_first_test(self, body):
        """Its name puts it into the first shard."""
        self.write("tests/test_a.py", f"import os, time\n\ndef test_a(capsys):\n    {body}\n")
        self.commit()

    def test_twelve_shards_run_each_test_once(self):
        self.wfrun("check", self.file)
        self.run_it("--monitor", "0.1", has=["Shard 12 of 12", "on device 0", "on device 1"], lacks=["gw0 [", "2 workers"])
        self.assert_results("success", ["success"] * 12)
        self.assertEqual(self.artifacts(), RESULTS)
        self.wfrun("artifacts", "--output", "../all")
        names = [test.get("name") for path in self.scratch.glob("all/*/junit.xml")
                 for test in ElementTree.parse(path).iter("testcase")]
        self.assertEqual((len(names), len(set(names))), (24, 24))
        self.assertIn("xpu", [device["kind"] for sample in self.jobs()[FIRST]["samples"] for device in sample.get("devices", [])])
        self.assert_clean()

    def test_only_the_failed_shard_uploads_its_cache(self):
        self.add_first_test("assert False")
        self.run_it(status=1)
        self.assert_results("failure", ["failure"] + ["success"] * 11)
        self.assertEqual(self.artifacts(), RESULTS | {"pytest-cache-1"})
        failed = self.artifact("pytest-cache-1") / "v/cache/lastfailed"
        self.assertEqual(json.loads(failed.read_text()), {"tests/test_a.py::test_a": True})
        self.assert_clean()

    def test_the_upload_of_the_cache_may_fail(self):
        self.write("conftest.py", "import missing_driver\n")
        self.commit()
        self.run_it(*ONLY_FIRST, status=1, has=["missing_driver"])
        steps = {step["name"]: (step["outcome"], step["conclusion"]) for step in self.jobs()[FIRST]["steps"]}
        self.assertEqual(steps["Upload the pytest cache"], ("failure", "success"))
        self.assertEqual(steps["Save the results"], ("success", "success"))
        self.assert_clean()

    def test_secrets_are_inherited_and_serial_mode_can_be_left(self):
        self.add_first_test('assert os.environ["TEST_SEED"] == "held-out" and os.environ["PYTEST_XDIST_WORKER_COUNT"] == "2"')
        self.run_it(*ONLY_FIRST, "--secret", "TEST_SEED=held-out", "--input", "serial=false", has=["3 passed"])

    def test_without_a_device_every_shard_is_skipped(self):
        self.sh("sed -i '/^devices:/,+1d' .wfrun.yml")
        self.commit()
        self.env["ZE_AFFINITY_MASK"] = "99"  # hides any that this machine has
        self.run_it("--strict", status=1)
        self.assert_results("skipped", ["skipped"] * 12)
        self.assertEqual(self.artifacts(), set())
        self.assert_clean()

    def test_sigterm_cancels_every_shard_and_still_saves_results(self):
        self.add_first_test('with capsys.disabled(): print("now", "hanging", flush=True); time.sleep(300)')
        console = self.scratch / "console"
        with console.open("w") as stdout:
            run = self.start("--device", "xpu=0", stdout=stdout)
        self.wait_until(lambda: "now hanging" in console.read_text(), "the first shard hangs")
        self.interrupt(run, signal.SIGTERM)
        self.assert_results("cancelled", ["cancelled"] * 12)
        outcomes = self.outcomes(FIRST)
        self.assertEqual([outcomes[name] for name in ("Test", "Upload the pytest cache", "Save the results")],
                         ["cancelled", "skipped", "success"])
        self.assertLessEqual(self.artifacts(), {"results-1"})
        self.assert_clean()


class Lua(Shards, Case):
    variant, file = "lua", "ci/accelerator.lua"

    def test_the_test_steps_timeout_comes_from_the_step_before(self):
        self.add_first_test("time.sleep(300)")
        self.run_it(*ONLY_FIRST, "--input", "timeout_minutes=5.02", status=1, has=["timed out"])
        outcomes = self.outcomes(FIRST)
        self.assertEqual((outcomes["Test"], outcomes["Save the results"]), ("failure", "success"))
        self.assert_clean()


class Twin(Shards, engine_host.EngineCase):
    variant = engine = "docker"
    file = ".github/workflows/accelerator.yml"

    def setUp(self):
        super().setUp()
        self.tag = f"shards:{self.scratch.name}"
        self.sh(f"ci/build-image.sh {self.tag}")

    def run_words(self):
        return [self.file, "--allow", "docker", "--var", f"TEST_IMAGE={self.tag}"]

    def assert_clean(self):
        self.assertNotIn(self.tag, self.sh("docker ps --all --format '{{.Image}}'").split())
        super().assert_clean()
