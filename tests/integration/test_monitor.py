"""What steps and jobs use."""

import shlex

from harness import Case


class Monitor(Case):
    def test_a_step_has_its_peak_memory_and_processor_time(self):
        self.write("burn.py", "import time\nheld = b'x' * 100_000_000\nwhile time.process_time() < 0.2: pass\n")
        self.steps('wf.checkout(), wf.step({ run = "python3 burn.py; true" }), wf.step({ run = "true" })')
        self.run_it()
        _, big, small = self.json("show")["jobs"][0]["steps"]
        self.assertTrue(big["peak_memory"] > 100e6 > small["peak_memory"] > 0, (big, small))
        self.assertTrue(big["cpu_ms"] >= 190 > small["cpu_ms"], (big, small))

    def test_a_signal_is_named_and_memory_is_not_blamed(self):
        for script, text in (("kill -KILL $$", "was killed by SIGKILL"), ("sh -c 'kill -SEGV $$'; :", "after SIGSEGV")):
            self.steps(f"wf.step({{ run = [[{script}]] }})")
            self.run_it(status=1, has=[text, "its largest process reached"], lacks=["out of memory"])

    def test_samples_are_stored_with_the_run(self):
        asked = shlex.quote(str(self.scratch / "asked"))
        self.write("../bin/nvidia-smi", f'#!/bin/sh\necho "$3" >> {asked}\necho "37, 2048"\n')
        (self.scratch / "bin/nvidia-smi").chmod(0o755)
        self.env["PATH"] = f"{self.scratch}/bin:{self.env['PATH']}"
        self.steps(f"wf.step({{ run = [[: > {asked}; until [ $(wc -l < {asked}) -ge 5 ]; do sleep 0.02; done]] }})",
                   'devices = { kind = "cuda" },')
        self.run_it("--device", "cuda=3", "--monitor", "0.05")
        sample = self.json("show")["jobs"][0]["samples"][-3]
        self.assertEqual(sample["devices"], [{"id": "3", "busy_percent": 37, "memory": 2048 << 20}])
        self.assertTrue(sample["memory"] > 0 and sample["processes"] > 0, sample)
        self.assertTrue(any("cpu_percent" in each for each in self.json("show")["jobs"][0]["samples"]))
        self.assertIn("--id=3", (self.scratch / "asked").read_text())
        self.run_it("--monitor", "0", status=2, has=["above 0"])
