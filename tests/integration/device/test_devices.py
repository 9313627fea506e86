"""Device leases, within a run and between processes."""

import random
import os
import signal
from pathlib import Path

import boxes
from harness import Case

# Fails if a device is in use, and leaves its mark for a moment.
USE = """for id in ${WFRUN_DEVICES_CHIP//,/ }; do mkdir "$TRACE.$id"; done; sleep 0.01
for id in ${WFRUN_DEVICES_CHIP//,/ }; do rmdir "$TRACE.$id"; done; echo "$WFRUN_DEVICES_CHIP" >> "$TRACE" """
HOLD = 'echo "$NAME $WFRUN_DEVICES_CHIP" >> "$TRACE"; until [ -e "$TRACE.$NAME" ]; do sleep 0.02; done'
TWO = ("--device", "chip=a,b")


class Devices(Case):
    def job(self, script, count="1", keys=""):
        self.steps(f"wf.step({{ run = [[{script}]] }})", f'devices = {{ kind = "chip", count = {count} }}, {keys}')

    def wait_for_queue(self, length):
        self.wait_until(lambda: len(self.json("devices")["waiting"]) == length, f"{length} requests wait")

    def test_no_device_is_held_twice_among_several_processes(self):
        self.job(USE, '"${{ matrix.want }}"', 'shards = 3, matrix = { want = "${{ fromJSON(vars.WANT) }}" },')
        pick = random.Random(5)
        wants = [pick.sample([1, 2, 3, "all"], 3) for _ in range(4)]
        runs = [self.start("--parallel", "4", "--var", f"WANT={want}", "--device",
                           "chip=" + ",".join(pick.sample("abcde", 4))) for want in wants]
        self.assertEqual([run.wait(120) for run in runs], [0] * 4)
        self.assertEqual(sorted(line.count(",") + 1 for line in self.trace()),
                         sorted(4 if count == "all" else count for want in wants for count in want * 3))

    def test_requests_are_served_in_order_and_end_with_a_killed_holder(self):
        self.job(HOLD, '"${{ vars.WANT }}"')
        first = self.start(*TWO, "--env", "NAME=first", "--var", "WANT=1")
        self.wait_for("first a")
        self.start(*TWO, "--env", "NAME=big", "--var", "WANT=all")
        self.wait_for_queue(1)
        leaver = self.start(*TWO, "--env", "NAME=leaver", "--var", "WANT=1")
        self.wait_for_queue(2)
        self.start(*TWO, "--env", "NAME=small", "--var", "WANT=1")
        self.wait_for_queue(3)
        self.wfrun("devices", *TWO, has=[f"a in run 1 (process {first.pid})", "free", "waits for 2"])
        self.interrupt(leaver)
        first.kill()
        self.wait_for("big a,b")
        (self.scratch / "trace.big").touch()
        self.wait_for("small a")
        self.assertEqual(self.trace(), ["first a", "big a,b", "small a"])

    def test_a_waiting_job_takes_no_slot(self):
        self.lua(f"""return wf.workflow({{ jobs = {{
            wf.job("a", {{ shards = 2, env = {{ NAME = "go" }}, devices = {{ kind = "chip", count = "all" }},
              steps = {{ wf.step({{ run = [[{HOLD}]] }}) }} }}),
            wf.job("b", {{ steps = {{ wf.step({{ run = 'touch "$TRACE.go"' }}) }} }}) }} }})""")
        self.run_it(*TWO, "--parallel", "2", trace=["go a,b"] * 2, has=["waits for 2 of the chip devices"])

    def test_a_function_divides_the_jobs_lease(self):
        self.steps("""wf.step({ run = function(ctx)
            local one, two = ctx:devices({ kind = "chip" }), ctx:devices({ kind = "chip", count = 1 })
            note(one.ids[1], two.env.WFRUN_DEVICES_CHIP)
            note(select(2, pcall(ctx.devices, ctx, { kind = "chip" })):match("leave only 0"))
            note(select(2, pcall(ctx.devices, ctx, { kind = "chip", count = 3 })):match("the job has 2"))
            one:release()
            do local _ <close> = two end
            note(#ctx:devices({ kind = "chip", count = "all" }).ids)
            end })""", 'devices = { kind = "chip", count = 2 },')
        self.run_it("--device", "chip=a,b,c", trace=["a b", "leave only 0", "the job has 2", "2"])
        self.assertEqual(list((self.scratch / "leases").iterdir()), [])

    def test_a_holder_never_waits_for_more(self):
        self.function("""local function take(from) return from:devices({ kind = "chip" }).ids[1] end
            note(take(ctx))
            ctx:sh('until [ -e "$TRACE.go" ]; do sleep 0.02; done')
            note(take(ctx))
            note(select(2, pcall(take, ctx)):match("cannot wait for more"))
            note(select(2, pcall(ctx.each, ctx, { 1 }, {}, function(worker)
              worker:devices({ kind = "chip", count = 2 }) end)):match("leave only 1"))""")
        greedy = self.start("--device", "chip=a,b,c")
        self.wait_for("a")
        self.job(HOLD, '"all"')
        self.start("--device", "chip=c", "--env", "NAME=other")
        self.wait_for("other c")
        self.start(*TWO, "--env", "NAME=big")
        self.wait_for_queue(1)
        (self.scratch / "trace.go").touch()
        self.assertEqual(greedy.wait(60), 0)
        self.wait_for("big a,b")
        self.assertEqual(self.trace(), ["a", "other c", "b", "cannot wait for more", "leave only 1", "big a,b"])

    def test_a_retry_starts_without_the_failed_attempts_leases(self):
        self.function('note(ctx:devices({ kind = "chip" }).ids[1]) error("again")', "retry = { attempts = 2 },")
        self.run_it("--device", "chip=a", status=1, trace=["a", "a"])

    def test_a_wfrun_in_a_step_divides_it_too(self):
        self.job(USE, keys="shards = 4,")
        (self.repo / "ci.lua").rename(self.scratch / "inner.lua")
        self.job(f'"$WFRUN_BIN" {self.scratch}/inner.lua --env TRACE --parallel 4', "2")
        self.run_it("--device", "chip=a,b,c")
        self.assertEqual(len(self.trace()), 4)
        self.assertLessEqual(set(self.trace()), {"a", "b"})

    def test_settings_declare_devices_and_map_runners(self):
        self.write(".wfrun.yml", """
            devices:
              board: {ids: [ttyS1, ttyS2], env: {PORT: "/dev/{id}", BAUD: 9600}}
              cuda: {ids: [0, 1, 2]}
            runners:
              lab: {kind: board, count: all}
              gpu: {kind: cuda}
            """)
        self.yaml("""
            a: {runs-on: {group: lab}, steps: [run: echo $PORT $BAUD >> $TRACE]}
            b:
              needs: a
              runs-on: [self-hosted, GPU]
              env: {CUDA_VISIBLE_DEVICES: "0,1"}
              steps: [run: echo $CUDA_VISIBLE_DEVICES >> $TRACE]
            """)
        self.env["CUDA_VISIBLE_DEVICES"] = "2"
        self.run_it(trace=["/dev/ttyS1,/dev/ttyS2 9600", "2"])

    def nvidia_smi(self, script):
        self.write("../bin/nvidia-smi", f"#!/bin/sh\n{script}\n")
        (self.scratch / "bin/nvidia-smi").chmod(0o755)
        self.env["PATH"] = f"{self.scratch}/bin:{self.env['PATH']}"
        self.env.pop("CUDA_VISIBLE_DEVICES", None)

    def test_the_listing_names_what_was_discovered(self):
        self.nvidia_smi("echo '0, GPU-aa11, NVIDIA L4'")
        self.assertRegex(self.wfrun("devices", *TWO), r"cuda +GPU-aa11 +NVIDIA L4 +free")
        listed = [(each["id"], each["name"]) for each in self.json("devices", *TWO)["devices"]]
        self.assertEqual(listed[:3], [("a", None), ("b", None), ("GPU-aa11", "NVIDIA L4")])

    def test_a_broken_tool_spoils_only_its_own_kind(self):
        self.nvidia_smi("echo 'Driver/library version mismatch'; exit 18")
        self.steps(f"wf.step({{ run = [[{HOLD}]] }})", 'devices = { kind = "cuda" }, env = { WFRUN_DEVICES_CHIP = "held" },')
        self.run_it(status=1, has=["cannot list the NVIDIA GPUs", "version mismatch"])
        self.start("--device", "cuda=GPU-aa11", "--env", "NAME=gpu")
        self.wait_for("gpu held")
        self.assertRegex(self.wfrun("devices", *TWO, has=["version mismatch"]), r"chip +b +free\ncuda +GPU-aa11 +a in run 2")
        self.assertEqual([error["kind"] for error in self.json("devices")["errors"]], ["cuda"])

    def test_an_empty_mask_means_what_it_does_to_the_vendor(self):
        self.env |= {"CUDA_VISIBLE_DEVICES": "", "ZE_AFFINITY_MASK": "", "TPU_VISIBLE_CHIPS": "", "ROCR_VISIBLE_DEVICES": ""}
        listed = self.json("devices", *(f"--device={kind}=0" for kind in ("cuda", "rocm", "xpu", "tpu")))
        self.assertEqual([device["kind"] for device in listed["devices"]], ["xpu", "tpu"])

    def test_bad_requests(self):
        self.job("true")
        for flag, cause in (("chip", "KIND=ID,ID"), ("chip=a,a", "listed twice"), ("Chip!=a", "lower-case")):
            self.run_it("--device", flag, status=2, has=[cause])
        self.run_it(status=1, has=["it needs 1 chip device, but this machine has 0"])
        self.job("true", "0")
        self.run_it(*TWO, status=1, has=["whole number from 1"])
        self.job("true", '"many"')
        self.run_it(*TWO, status=2, has=["ci.lua:1", "'count'"])
        self.job("true", '3, missing = "skip"')
        self.run_it(*TWO, status=3, has=["a was not run: it needs 3"])
        self.run_it(*TWO, "--strict", status=1)


class InSandbox(boxes.BoxCase):
    def test_a_wfrun_in_a_step_divides_the_jobs_lease(self):
        self.steps(f"wf.step({{ run = [[{USE}]] }})", 'devices = { kind = "chip" }, shards = 4,')
        (self.repo / "ci.lua").rename(self.repo / "inner.lua")
        self.write(".wfrun.yml", "runners: {ubuntu-latest: {kind: chip, count: 2}}")
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - run: TRACE=$RUNNER_TEMP/trace "$WFRUN_BIN" inner.lua --env TRACE --parallel 4
            - run: cat "$RUNNER_TEMP/trace" >> "$TRACE"
            """)
        self.run_it("--device", "chip=a,b,c")
        self.assertEqual(len(self.trace()), 4)
        self.assertLessEqual(set(self.trace()), {"a", "b"})

    def test_a_killed_holders_lease_lasts_until_its_processes_are_gone(self):
        lock = f"flock -n {self.trace_file}"
        for isolation in ("host", "sandbox"):
            self.trace_file.write_text("")
            self.steps(f"""wf.step({{ run = [[setsid {lock} sh -c 'echo held >> "$TRACE"; sleep 300' & wait]] }})""",
                       'devices = { kind = "chip" },')
            holder = self.start("--device", "chip=a", "--isolation", isolation)
            self.wait_for("held")
            self.steps(f'wf.step({{ run = [[{lock} true]] }})', 'devices = { kind = "chip" },')
            heir = self.start("--device", "chip=a")
            self.wait_until(lambda: self.json("devices")["waiting"], "the second run waits")
            self.send(holder, signal.SIGKILL)
            self.assertEqual(heir.wait(60), 0)

    def test_a_killed_holders_lease_lasts_until_its_containers_are_gone(self):
        image = self.image("tiny")
        for keys, devices in (('devices = { kind = "chip" },', "nil"), ("", 'ctx:devices({ kind = "chip" })')):
            self.trace_file.write_text("")
            self.steps(f"""wf.step({{ run = function(ctx)
                ctx:container({{ image = "{image}", devices = {devices} }}):sh('echo held >> "$TRACE"; exec sleep 300')
                end }})""", keys)
            holder = self.start("--device", "chip=a", "--isolation", "host")
            self.wait_for("held")
            sleeper, = self.job_processes()
            supervisor = os.pidfd_open(int(Path(f"/proc/{sleeper}/stat").read_text().split()[3]))
            self.addCleanup(os.close, supervisor)
            signal.pidfd_send_signal(supervisor, signal.SIGSTOP)  # as if it were slow to end the container
            try:
                self.send(holder, signal.SIGKILL)
                holder.wait()
                for _ in range(10):
                    self.wfrun("devices", "--device", "chip=a", lacks=["free"])
            finally:
                signal.pidfd_send_signal(supervisor, signal.SIGCONT)
            self.wait_until(lambda: "free" in self.wfrun("devices", "--device", "chip=a"), "the device is free")
            self.assertEqual(self.job_processes(), [])


class InSandboxAsUser(InSandbox):
    variant = "user"
