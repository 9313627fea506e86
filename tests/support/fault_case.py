"""What the fault tests share: a run that uses everything, ways to disturb it, and what must hold afterwards."""

import collections
import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import random
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import boxes
import state_checks
from harness import ROOT, SOAK

HERE = Path(__file__).resolve().parent
SEED = os.environ.get("SEED", "1")
SECRET = "quince-lantern-4417"
JOBS = ["build", "test (1)", "test (2)", "report"]
WHOLE_TRACE = sorted(["made", "checked 1", "checked 2", *(f"always {job}" for job in JOBS)])
SPACE, DESCRIPTORS, TASKS, ALL_CALLS, FIRST_ONLY = 1, 2, 4, 15, 16  # as in fault_injector.c
REPORT = struct.Struct("qq240s")
accounts = itertools.count(1_000_000 + os.getpid() * 100)


@boxes.once
def fault_injector():
    library = boxes.public_folder() / "fault_injector.so"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-O1", "-shared", "-fPIC", "-o", library, HERE / "fault_injector.c"], check=True)
    return library


@dataclasses.dataclass
class Outcome:
    status: int | None
    outlived: list
    stayed: list
    output: str
    calls: int = 0
    struck_at: int = 0
    call: str = ""

    def tail(self):
        return "\n".join([line for line in self.output.splitlines() if not line.endswith(" of the log")][-12:])


class PipelineCase(boxes.BoxCase):
    """Subclasses come from `in_each_variant`."""
    language, isolation, account = "yml", "sandbox", "own"

    def setUp(self):
        super().setUp()
        self.random = random.Random(f"{SEED} {self.id().removeprefix('faults.')}")
        self.tally, self.problems = collections.Counter(), []
        self.view = self.state  # where this process sees the state folder
        self.make_project()
        self.settings("devices: { board: { ids: [a, b] } }\nrunners: { board: { kind: board } }\n")
        self.write("../no-room/wfrun/config.yml", "{ keep-size: 0, cache-size: 0 }")
        self.env["TOKEN"] = SECRET
        if self.account == "user" and self.uid == 0:
            self.become_someone()
        self.image("tiny")

    def become_someone(self):
        """An account of the test's own, since a limit on processes counts all of an account's."""
        self.become(next(accounts))
        subprocess.run(["chown", "-hR", f"{self.uid}:{self.uid}", self.scratch], check=True)

    def as_user(self, *words):
        return [*self.launcher, *map(str, words)]

    def make_project(self):
        shutil.copytree(ROOT / "tests/faults/project", self.repo, dirs_exist_ok=True)
        for name in ("kept", "changed", "deep/er/file"):
            self.write(f"src/{name}", f"{name}\n" * 300)
        (self.repo / "src/noise").write_bytes(random.Random(0).randbytes(20_000))
        self.write(".gitignore", "ignored\n")
        self.write(".git/info/exclude", "excluded\n")
        self.commit()
        self.write("ignored", SECRET)
        self.write("excluded", SECRET)
        self.write("src/changed", "not committed\n")
        self.write("src/new", "not tracked\n")
        self.sh("find src -type f | sort | xargs sha256sum > sums")
        digests = [hashlib.sha256((self.repo / name).read_bytes()).digest() for name in ("sums", "src/kept")]
        self.write("hash", hashlib.sha256(b"".join(digests)).hexdigest())

    def run_words(self, group="one"):
        return [f"ci.{self.language}", "--isolation", self.isolation, "--engine", "builtin", "--parallel", "2", "--env", "TRACE",
                "--mount", str(self.trace_file), "--secret", "TOKEN", "--var", f"GROUP={group}"]

    def watched(self, *before, stdout=subprocess.PIPE, words=None):
        """Runs the workflow under subreaper.py. `before` is a command that ends by executing its arguments."""
        self.trace_file.write_text("")
        report = self.scratch / "subreaper.json"
        command = self.as_user(*before, self.program, *(words or self.run_words()))
        run = subprocess.run([sys.executable, "-IS", HERE / "subreaper.py", report, *command], cwd=self.repo, env=self.env,
                             stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE, check=True)
        return Outcome(**json.loads(report.read_text()), output=((run.stdout or b"") + run.stderr).decode(errors="replace"))

    def with_fault(self, kinds, moment, signal=0, errno=0, lasting=False, words=None):
        report = self.scratch / "injected"
        report.write_bytes(bytes(REPORT.size))
        report.chmod(0o666)
        order = f"{kinds} {moment} {signal} {errno} {lasting:d} {report}"
        outcome = self.watched("env", f"LD_PRELOAD={fault_injector()}", f"INJECT_FAULT={order}", words=words)
        outcome.calls, outcome.struck_at, call = REPORT.unpack(report.read_bytes())
        outcome.call = call.rstrip(b"\0").decode(errors="replace")
        return outcome

    def count_calls(self, kinds):
        """In an undisturbed run, which must pass every check."""
        self.start_afresh()
        outcome = self.with_fault(kinds, 0)
        self.assert_complete(outcome)
        self.assert_clean(outcome)
        self.assertGreater(outcome.calls, 0, "the fault injector sees no calls")
        return outcome.calls

    def spread(self, total, count):
        """A seeded number from each of `count` equal parts of 1 to `total`; all of them if there are no more."""
        count = min(count, total)
        return [self.random.randint(total * part // count + 1, total * (part + 1) // count) for part in range(count)]

    def strike(self, kinds, moment, **how):
        """Runs differ by a few calls, so a moment past this one's end is moved forward until it is met."""
        while True:
            self.start_afresh()
            outcome = self.with_fault(kinds, moment, **how)
            if outcome.struck_at:
                return outcome
            self.assert_complete(outcome)
            moment = outcome.calls

    def start_afresh(self):
        for path in self.view.iterdir():
            if path.name not in ("images", "format"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    @contextlib.contextmanager
    def trial(self, label, outcome):
        """Notes a failure and goes on, so that one sweep shows all the kinds."""
        try:
            yield
        except AssertionError as error:
            self.problems.append(f"--- {label} {outcome.call}: status {outcome.status}: {str(error)[:400]}\n{outcome.tail()}")

    def conclude(self):
        if SOAK:
            counts = ", ".join(f"{name} {count}" for name, count in sorted(self.tally.items()))
            name = f"{self.variant}/{self._testMethodName.removeprefix('test_')}".lstrip("/")
            print(f"{name}: {self.tally.total()} runs: {counts}", flush=True)
        self.assertGreater(self.tally.total(), 0, "no run was disturbed")
        if self.problems:
            self.fail(f"{len(self.problems)} of {self.tally.total()} with SEED={SEED}:\n" + "\n".join(self.problems[:50]))

    def events(self, run=1):
        return state_checks.events(self.view / f"runs/{run}")

    def phase(self, outcome):
        """What the run was doing when it was struck."""
        before = [event for event in self.events() if event["time"] <= outcome.struck_at
                  and event["type"] in ("run.start", "job.start", "step.start", "step.end", "job.end")]
        if not before:
            return "start"
        last = before[-1]
        if last["type"] == "step.start":
            return last["name"].removeprefix("Post ")
        if last["type"] == "step.end":
            return "after a step"
        return "job set-up" if last["type"] == "job.start" else "end" if last.get("id") == "report" else "between jobs"

    def result(self):
        """Of the only run, as wfrun lists it; None if it has left no record."""
        results = [run["result"] for run in self.json("runs")]
        self.assertLessEqual(len(results), 1)
        return results[0] if results else None

    def assert_clean(self, outcome, killed=False):
        """No process, mount or lock remains, and every entry is whole. Only after SIGKILL may that take a moment."""
        self.assertIsNotNone(outcome.status, "it hung")
        self.assertEqual(outcome.stayed if killed else outcome.outlived, [], "processes are left")
        self.assertEqual(state_checks.mounts(self.state), [], "mounts are left")
        self.assertEqual(state_checks.holders(self.scratch / "leases") + state_checks.holders(self.view), [], "locks are held")
        self.assertEqual(state_checks.broken_entries(self.view), [])

    def assert_stored_whole(self, run):
        folder, events = self.view / f"runs/{run}", self.events(run)
        self.assertEqual(json.loads((folder / "run.json").read_text()).get("result"), "success")
        kinds = collections.Counter(event["type"] for event in events)
        wanted = {"run.start": 1, "job.start": 4, "job.end": 4, "artifact": 1, "container": 2, "summary": 1, "run.end": 1}
        self.assertEqual({kind: kinds[kind] for kind in wanted}, wanted)
        self.assertTrue(next(event for event in events if event["type"] == "job.start")["devices"]["ids"])
        self.assertEqual(len(list(folder.glob("artifacts/[!.]*/label.json"))), 1)
        self.assertIn("".join(f"line {n} of the log\n" for n in range(1, 501)), (folder / "logs/1.log").read_text())
        for event in events:
            if event["type"] == "step.start":
                self.assertIn(f"==> {event['name']}\n", (folder / f"logs/{event['job']}.log").read_text())

    def assert_complete(self, outcome):
        """It passed, and lost nothing. Only the cache entry may be missing, and then with a warning."""
        self.assertEqual(outcome.status, 0, outcome.tail())
        self.assertEqual(sorted(self.trace()), WHOLE_TRACE)
        self.assertEqual(outcome.output.count(" of the log\n"), 500)
        self.assertIn("4 jobs passed", outcome.tail())
        self.assert_stored_whole(int((self.view / "last-run").read_text()))
        if not list(self.view.glob("cache/*/*/[!.]*/label.json")):
            self.assertTrue("was not saved" in outcome.output, "the cache entry is missing")

    def assert_recovers(self):
        """The next run passes and removes the scripts, and `gc` can then remove everything else."""
        outcome = self.watched()
        self.assert_complete(outcome)
        self.assertEqual([name for name, path in state_checks.files(self.view) if SECRET.encode() in path.read_bytes()], [])
        for top in self.view.iterdir():  # what is young may still have a writer, so gc spares it
            for path in [top, *top.rglob("*")] if top.name not in ("images", "work") else []:
                os.utime(path, (0, 0), follow_symlinks=False)
        self.sh(f"XDG_CONFIG_HOME='{self.scratch}/no-room' '{self.program}' gc")
        self.assertEqual(state_checks.litter(self.view), [])


def in_each_variant(tests):
    """Turns a class of tests into one for each language, isolation and kind of account, in its module."""
    for language, isolation, account in [("yml", "sandbox", "own"), ("yml", "host", "user"),
                                         ("lua", "host", "own"), ("lua", "sandbox", "user")]:
        name = f"{tests.__name__}_{language}_{isolation}"
        keys = {"language": language, "isolation": isolation, "account": account, "variant": f"{language}-{isolation}",
                "__module__": tests.__module__}
        setattr(sys.modules[tests.__module__], name, type(name, (tests, PipelineCase), keys))
    return tests
