"""Random job graphs agree with the model in job_model.py. Each graph has a seed, which a failure names."""

import json
import os
import random
import signal
import subprocess
import threading
from pathlib import Path

from harness import WFRUN, Case
from job_model import Run, random_graph, run_steps, workflow_text

SCALE = int(os.environ.get("PROPERTY_SCALE", 1))


def cancels_now(rng, model):
    return not model.is_cancelled and rng.random() < 0.1


class Scheduler(Case):
    def script(self, seed):
        """Gives the commands for schedule_driver.c, each with what must come of it."""
        rng = random.Random(seed)
        jobs = random_graph(rng, 9)
        model = Run(jobs)
        command = f"run {workflow_text(jobs)}"
        while cells := model.active("running", "stopping"):
            yield command, model.take()
            if cancels_now(rng, model):
                command = "cancel"
                model.cancel()
            else:
                job, cell = rng.choice(cells)
                command = f"finish {job.id}.{cell} {model.finish(job, cell)}"
        yield command, sorted([*model.take(), f"overall {model.overall()}"])

    def test_the_scheduler_agrees_with_the_model(self):
        scripts = [list(self.script(seed)) for seed in range(1500 * SCALE)]
        run = subprocess.run([Path(WFRUN).with_name("schedule-driver")], capture_output=True, text=True, timeout=600,
                             input="".join(f"{command}\n" for script in scripts for command, _ in script))
        answers = iter(run.stdout.splitlines())
        for seed, script in enumerate(scripts):
            for count, (_, expected) in enumerate(script, 1):
                if (got := sorted(next(answers, run.stderr + ";").split(";")[:-1])) != expected:
                    self.assertEqual(got, expected, f"seed {seed}, after:\n" + "\n".join(line for line, _ in script[:count]))
        self.assertEqual(run.returncode, 0, run.stderr)


class Program(Case):
    """Lets jobs through their gates one at a time, so that the model knows the order in which they end."""

    def begin(self, jobs):
        self.write("ci.yml", workflow_text(jobs))
        folder, self.gates = self.scratch / f"gates-{self.seed}", {}
        folder.mkdir()
        for name in (f"{job.id}.{cell}" for job in jobs for cell in range(job.size)):
            os.mkfifo(folder / name)
            self.gates[name] = os.open(folder / name, os.O_RDWR)
        self.process = self.start("--json", "--isolation", "host", "--parallel", "40", "--env", f"GATES={folder}",
                                  stdout=subprocess.PIPE)
        self.names, self.ends = {}, {}

    def describe(self, event):
        """What the event says in the model's words, if anything. A cell has started once it waits at its gate."""
        kind = event["type"]
        if kind in ("job.start", "job.end"):
            self.names[event["job"]] = f"{event['id']}.{(event.get('matrix') or {}).get('n', 0)}"
        name = self.names.get(event.get("job"))
        if kind == "step.end":
            self.ends.setdefault(name, []).append((event["outcome"], event["conclusion"]))
        return (f"start {name}" if kind == "log" and "waiting" in event["text"].splitlines()
                else f"end {name} {event['result']} {event['conclusion']}" if kind == "job.end"
                else f"verdict {event['result']}" if kind == "run.end" else "cancel" if kind == "run.cancel" else None)

    def expect(self, *expected):
        missing = [line for line in expected if not line.startswith("stop ")]
        watchdog = threading.Timer(120, self.process.kill)
        watchdog.start()
        try:
            while missing:
                line = self.process.stdout.readline()
                self.assertTrue(line, f"seed {self.seed}: this never came: {missing}")
                if said := self.describe(json.loads(line)):
                    self.assertIn(said, missing, f"seed {self.seed}")
                    missing.remove(said)
        finally:
            watchdog.cancel()

    def move(self, rng, model):
        """Cancels the run or lets one cell through. Gives the cells that end, and whether each is cancelled."""
        ended = []
        if cancelling := cancels_now(rng, model):
            self.process.send_signal(signal.SIGINT)
            model.cancel()
        else:
            job, cell = rng.choice(model.active("running"))
            os.write(self.gates[f"{job.id}.{cell}"], b"\n")
            model.finish(job, cell)
            ended.append((job, cell, False))
        for job, cell in model.active("stopping"):
            model.finish(job, cell)
            ended.append((job, cell, True))
        self.expect(*model.take(), *["cancel"] * cancelling)
        return ended

    def play(self, first_seed):
        for self.seed in range(first_seed, 60 * SCALE, 2):
            rng = random.Random(self.seed)
            jobs = random_graph(rng, 6)
            model = Run(jobs)
            self.begin(jobs)
            self.expect(*model.take())
            while model.active("running"):
                for job, cell, is_cancelled in self.move(rng, model):
                    self.assertEqual(self.ends.pop(f"{job.id}.{cell}"), run_steps(job, cell, is_cancelled)[1],
                                     f"seed {self.seed}: the steps of {job.id}.{cell}")
            self.expect(f"verdict {model.verdict()}")
            self.process.communicate(timeout=120)
            for gate in self.gates.values():
                os.close(gate)
            self.assertEqual((self.process.returncode, self.ends),
                             ({"success": 0, "failure": 1, "cancelled": 130}[model.verdict()], {}), f"seed {self.seed}")

    def test_runs_of_even_seeds_agree_with_the_model(self):
        self.play(0)

    def test_runs_of_odd_seeds_agree_with_the_model(self):
        self.play(1)
