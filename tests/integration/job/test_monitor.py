"""What steps and jobs use."""

import subprocess

import boxes
from harness import Case

# Goes on until the stand-in for nvidia-smi has been asked a few times.
AWAIT_SAMPLES = 'wc -l < "$TRACE" > start; until [ $(wc -l < "$TRACE") -ge $(($(cat start) + 5)) ]; do sleep 0.02; done'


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

    def with_counter(self, script):
        """Runs a script that sees a made-up count of memory kills, in $COUNTER, in place of its cgroup's."""
        if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
            self.skipTest("this machine allows no user namespace, which a made-up /sys/fs/cgroup needs")
        self.write("../made-up/memory.events", "oom 3\noom_kill 3\noom_group_kill 0\n")
        self.write("../made-up/memory/memory.oom_control", "")
        self.write("../script", f"""
            export COUNTER={self.scratch}/made-up/memory.events
            mount --bind ../made-up /sys/fs/cgroup
            mount --bind "$COUNTER" /sys/fs/cgroup/memory/memory.oom_control
            {script}""")
        return self.sh("unshare -rm bash -e ../script")

    def test_memory_is_blamed_only_for_a_sigkill_while_the_kernel_killed_for_it(self):
        scripts = {"direct": "echo oom_kill 4 > $COUNTER; kill -KILL $$",
                   "relayed": "echo oom_kill 6 > $COUNTER; sh -c 'kill -KILL $$'; :",
                   "later": "kill -KILL $$",
                   "other": "echo oom_kill 7 > $COUNTER; kill -SEGV $$"}
        self.steps("".join(f'wf.step({{ id = "{name}", when = "always()", run = [[{script}]] }}),'
                           for name, script in scripts.items()) + """
            wf.step({ id = "sh", when = "always()", run = function(ctx)
              ctx:sh("echo oom_kill 8 > $COUNTER; kill -KILL $$") end })""")
        self.assertIn("out of memory", self.with_counter('"$WFRUN" ci.lua -q --env COUNTER || true'))
        errors = {step["id"]: step["error"] for step in self.json("show")["jobs"][0]["steps"]}
        self.assertEqual([name for name, error in errors.items() if "out of memory" in error], ["direct", "relayed", "sh"])
        self.assertIn("killed 2 processes", errors["relayed"])


class Samples(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.write("../bin/nvidia-smi", f"""
            #!/bin/sh
            echo asked >> '{self.trace_file}'
            echo '2, GPU-aa11, 0, 1'; echo '3, GPU-bb22, 37, 2048'
            """)
        (self.scratch / "bin/nvidia-smi").chmod(0o755)
        self.env["PATH"] = f"{self.scratch}/bin:{self.env['PATH']}"

    def samples(self, *args):
        self.run_it("--device", "cuda=3", "--device", "chip=a,b", "--monitor", "0.05", *args)
        return self.json("show")["jobs"][0]["samples"]

    def test_they_cover_a_job_wherever_it_runs(self):
        for place in ("", 'isolation = "sandbox",', f'container = "{self.image("tiny")}",'):
            self.steps(f"wf.step({{ run = [[sleep 300 > /dev/null 2>&1 & {AWAIT_SAMPLES}]] }})",
                       place + 'devices = { kind = "cuda" },')
            samples = [each for each in self.samples() if each["processes"] >= 2 and "cpu_percent" in each]
            self.assertEqual(samples[0]["devices"], [{"kind": "cuda", "id": "3", "busy_percent": 37, "memory": 2048 << 20}])
            self.assertGreater(samples[0]["memory"], 0)
        self.run_it("--monitor", "0", status=2, has=["above 0"])

    def test_they_list_each_device_that_a_function_or_pool_holds_once(self):
        self.steps(f"""wf.step({{ run = function(ctx)
            ctx:devices({{ kind = "cuda" }})
            ctx:sh([[{AWAIT_SAMPLES}]])
            ctx:each({{ 1 }}, {{ devices = "chip" }}, function(worker) worker:sh([[{AWAIT_SAMPLES}]]) end)
            end }})""", 'devices = { kind = "cuda" },')
        held = {" ".join(f"{device['kind']}:{device['id']}" for device in each["devices"]) for each in self.samples()}
        self.assertEqual(held, {"cuda:3", "cuda:3 chip:a"})
