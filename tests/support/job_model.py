"""GitHub's rules for jobs and steps, stated from its documentation and apart from the engine, and random graphs."""

import json
import random
from dataclasses import dataclass
from types import SimpleNamespace

# Each takes the status functions' values and the `result` that it reads. One that calls none starts with success().
CONDITIONS = {
    "": lambda s: s.success,
    "true": lambda s: s.success,
    "false": lambda s: False,
    "success()": lambda s: s.success,
    "failure()": lambda s: s.failure,
    "always()": lambda s: True,
    "cancelled()": lambda s: s.cancelled,
    "!cancelled()": lambda s: not s.cancelled,
    "!failure()": lambda s: not s.failure,
    "success() || failure()": lambda s: s.success or s.failure,
    "RESULT != 'skipped'": lambda s: s.success and s.result != "skipped",
    "always() && RESULT == 'success'": lambda s: s.result == "success",
    "!cancelled() && RESULT == 'failure'": lambda s: not s.cancelled and s.result == "failure",
}
WEIGHTS = [6, 1, 1, 1, 2, 3, 1, 2, 1, 1, 1, 1, 1]
# Every job has one step at which it waits to be let through, or to be cancelled.
GATE = 'echo waiting; read -r < "$GATES/$GITHUB_JOB.${{ strategy.job-index }}"'


@dataclass
class Step:
    condition: str
    fails_in: list[int]  # the cells
    excused: bool
    is_gate: bool = False


@dataclass
class Job:
    id: str
    needs: list["Job"]
    condition: str
    size: int
    fail_fast: bool
    max_parallel: int
    excused_in: list[int]
    steps: list[Step]


def random_graph(rng: random.Random, most_jobs: int) -> list[Job]:
    def condition(reads):
        text = rng.choices(list(CONDITIONS), WEIGHTS)[0]
        return text if reads or "RESULT" not in text else ""

    def some(size, chance):
        return [index for index in range(size) if rng.random() < chance]

    jobs = []
    for number in range(rng.randint(2, most_jobs)):
        needs, size = [jobs[index] for index in some(number, 0.35)], rng.choice([1, 1, 2, 3, 4])
        steps = [Step(condition(index > 0), some(size, 0.25), rng.random() < 0.3) for index in range(rng.randint(1, 4))]
        steps.insert(rng.randint(0, len(steps)), Step("!cancelled()", [], rng.random() < 0.3, is_gate=True))
        jobs.append(Job(f"j{number}", needs, condition(needs), size, rng.random() < 0.6, rng.randint(1, size),
                        some(size, 0.2), steps))
    return jobs


def workflow_text(jobs: list[Job]) -> str:
    """One line of JSON, which is YAML too. Later jobs come first, so that the file's order helps nothing."""
    def among(cells):
        return f"contains(fromJSON('{cells}'), strategy.job-index)"

    def condition(text, result):
        return {"if": text.replace("RESULT", result)} if text else {}

    def step_table(index, step):
        return {"id": f"s{index}", "continue-on-error": step.excused, "shell": "bash --norc {0}",
                "run": GATE if step.is_gate else f"exit ${{{{ {among(step.fails_in)} && 1 || 0 }}}}",
                **condition(step.condition, f"steps.s{index - 1}.outcome")}

    def job_table(job):
        strategy = {"matrix": {"n": list(range(job.size))}, "fail-fast": job.fail_fast, "max-parallel": job.max_parallel}
        return {"runs-on": "ubuntu-latest", "needs": [need.id for need in job.needs],
                "continue-on-error": f"${{{{ {among(job.excused_in)} }}}}", **({"strategy": strategy} if job.size > 1 else {}),
                "steps": [step_table(*pair) for pair in enumerate(job.steps)],
                **condition(job.condition, f"needs.{job.needs[0].id}.result" if job.needs else "")}

    return json.dumps({"on": "push", "jobs": {job.id: job_table(job) for job in reversed(jobs)}})


def run_steps(job: Job, cell: int, is_cancelled: bool) -> tuple[str, list[tuple[str, str]]]:
    """The cell's result, and each step's outcome and conclusion. A cancel comes while it waits at its gate."""
    status, ends = "success", []
    for step in job.steps:
        seen = SimpleNamespace(success=status == "success", failure=status == "failure", cancelled=status == "cancelled",
                               result=ends[-1][0] if ends else None)
        outcome = ("skipped" if not CONDITIONS[step.condition](seen) else "cancelled" if step.is_gate and is_cancelled
                   else "failure" if cell in step.fails_in else "success")
        conclusion = "success" if outcome == "failure" and step.excused else outcome
        if conclusion in ("failure", "cancelled") and status != "cancelled":
            status = conclusion
        ends.append((outcome, conclusion))
    return status, ends


def worst(results) -> str:
    return max(results, key=["skipped", "success", "cancelled", "failure"].index)


class Run:
    """A run that is moved on from outside. `happened` gathers "start CELL", "stop CELL" and "end CELL RESULT CONCLUSION",
    where CELL is "JOB.INDEX". A job that is skipped has only cell 0."""

    def __init__(self, jobs: list[Job]):
        self.jobs, self.is_cancelled, self.happened = jobs, False, []
        self.cells = {}  # by job, once it is decided: "queued", "running", "stopping" or a conclusion
        self.advance()

    def active(self, *states) -> list[tuple[Job, int]]:
        return [(job, cell) for job in self.jobs for cell, state in enumerate(self.cells.get(job.id, [])) if state in states]

    def result(self, job: Job) -> str | None:
        states = self.cells.get(job.id, ["queued"])
        return None if {"queued", "running", "stopping"} & set(states) else worst(states)

    def overall(self) -> str:
        """The result of the jobs together, as a workflow that called this one would see it."""
        return worst(["cancelled" if self.is_cancelled else "skipped", *map(self.result, self.jobs)])

    def verdict(self) -> str:
        return "cancelled" if self.is_cancelled else worst(["success", self.overall()])

    def ancestors(self, job: Job) -> list[Job]:
        return [found for need in job.needs for found in (need, *self.ancestors(need))]

    def holds(self, job: Job) -> bool:
        above = {self.result(ancestor) for ancestor in self.ancestors(job)}
        return CONDITIONS[job.condition](SimpleNamespace(
            success=above <= {"success"} and not self.is_cancelled, failure="failure" in above, cancelled=self.is_cancelled,
            result=self.result(job.needs[0]) if job.needs else None))

    def enter(self, job: Job, cell: int, state: str, what: str, *details: str):
        self.cells[job.id][cell] = state
        self.happened.append(" ".join([what, f"{job.id}.{cell}", *details]))

    def advance(self):
        for job in self.jobs:
            if job.id not in self.cells and all(map(self.result, job.needs)):
                self.cells[job.id] = ["queued"] * job.size
                if not self.holds(job):
                    self.cells[job.id] = [None]
                    self.enter(job, 0, "skipped", "end", "skipped", "skipped")
            states = self.cells.get(job.id, [])
            while "queued" in states and states.count("running") + states.count("stopping") < job.max_parallel:
                self.enter(job, states.index("queued"), "running", "start")

    def stop(self, job: Job):
        for cell, state in enumerate(self.cells[job.id]):
            if state == "queued":
                self.enter(job, cell, "cancelled", "end", "cancelled", "cancelled")
            elif state == "running":
                self.enter(job, cell, "stopping", "stop")

    def finish(self, job: Job, cell: int) -> str:
        """Ends a cell as its steps say, and gives its result."""
        result, _ = run_steps(job, cell, self.cells[job.id][cell] == "stopping")
        conclusion = "success" if result == "failure" and cell in job.excused_in else result
        self.enter(job, cell, conclusion, "end", result, conclusion)
        if conclusion == "failure" and job.fail_fast:
            self.stop(job)
        self.advance()
        return result

    def cancel(self):
        self.is_cancelled = True
        for job in self.jobs:
            if job.id in self.cells and not self.holds(job):
                self.stop(job)
        self.advance()

    def take(self) -> list[str]:
        happened, self.happened = self.happened, []
        return sorted(happened)
