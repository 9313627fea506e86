"""workflows/backend-suites, as a user would meet it."""

import json
from pathlib import Path

from device_pipelines import Pipeline
from harness import Case

CPU = ("float64", "float32", "fixed")
CPU_PASSED = {f"cpu ({backend})": "success" for backend in CPU}
NPU = "accelerator (npu)"
FEW_WORKERS = ("--input", "workers=1")


class BackendSuites(Pipeline, Case):
    folder, file = "backend-suites", "ci/backends.lua"

    def report(self, backend):
        return json.loads((self.artifact(f"report-{backend}") / "results.json").read_text())["tests"]

    def test_every_backend_passes_with_many_workers(self):
        self.wfrun("check", self.file)
        self.assertRegex(self.run_it(), "gw7 |8 workers")
        self.assertEqual(self.results(), CPU_PASSED | {NPU: "success"})
        for backend in (*CPU, "npu"):
            self.assertEqual([test["outcome"] for test in self.report(backend)], ["passed"] * 6)
        self.wfrun("show", has=["**npu**: 6 passed"])
        self.assert_clean()

    def test_a_noisy_failure_is_red_and_stored_whole_though_the_script_exits_0(self):
        console = self.run_it(*FEW_WORKERS, "--input", "arena_kib=1024", status=1, has=["test_a_deep_model_converges"])
        self.assertLess(console.count("\n"), 1000)
        self.assertEqual(self.wfrun("logs", "--job", "accelerator").count(": muladd 0.5 1\n"), 458000)
        self.assertEqual(self.results(), CPU_PASSED | {NPU: "failure"})
        job = self.jobs()[NPU]
        step = next(step for step in job["steps"] if step["name"] == "Test")
        self.assertEqual((step["outcome"], step.get("exit_code", 0), step["tests"]["failed"]), ("failure", 0, 1))
        self.assertEqual([test["output"].count("\n") for test in self.report("npu") if test["outcome"] == "failed"], [458000])
        self.assertEqual([(Path(job["workspace"]) / name).exists() for name in ("reports", "scratch")], [True, False])
        self.assert_clean()

    def test_the_accelerator_is_skipped_where_there_is_none(self):
        self.sh("git rm -q .wfrun.yml")
        self.commit()
        self.run_it(*FEW_WORKERS)
        self.assertEqual(self.results(), CPU_PASSED | {NPU: "skipped"})
        self.assertEqual(self.artifacts(), {f"report-{backend}" for backend in CPU})
        self.assert_clean()

    def test_sigterm_cancels_and_cleans_up(self):
        self.terminate_in_a_test(*FEW_WORKERS, "--job", "accelerator")
        self.assertEqual(self.results(), {NPU: "cancelled"})
        outcomes = self.outcomes(NPU)
        self.assertEqual((outcomes["Test"], outcomes["Clean up"]), ("cancelled", "success"))
        self.assertEqual(self.artifacts(), set())
        self.assert_clean()
