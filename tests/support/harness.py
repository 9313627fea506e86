"""A repository and a state folder for each test, and ways to run wfrun in them."""

import json
import os
import signal
import subprocess
import tempfile
import textwrap
import time
import unittest
from pathlib import Path

import empty_repository

WFRUN = os.environ["WFRUN"]
SANITIZER = next((name for name in ("asan", "tsan") if f"__{name}_init".encode() in Path(WFRUN).read_bytes()), None)
SOAK = bool(os.environ.get("SOAK"))
ROOT = Path(__file__).resolve().parent.parent.parent
PRELUDE = """local wf = require("wfrun") local function note(...) \
local file = assert(io.open(os.getenv("TRACE"), "a")) local words = table.pack(...) \
for i = 1, words.n do words[i] = tostring(words[i]) end file:write(table.concat(words, " "), "\\n") file:close() end """


class Case(unittest.TestCase):
    maxDiff = None
    program = WFRUN

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="case-")
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name).resolve()
        self.repo, self.state, self.home = (self.scratch / name for name in ("repo", "state", "home"))
        self.repo.mkdir()
        self.home.mkdir()
        self.trace_file = self.scratch / "trace"
        self.trace_file.touch()
        identity = {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER")
                    for key, value in (("NAME", "Test"), ("EMAIL", "test@example.com"))}
        self.env = os.environ | identity | {"WFRUN_HOME": str(self.state), "HOME": str(self.home),
                                            "TRACE": str(self.trace_file), "WFRUN_LEASES": str(self.scratch / "leases")}
        empty_repository.create(self.repo)

    def as_user(self, *words):
        """The command line by which the user that the test plays runs these words."""
        return list(words)

    def drop_line_counts(self):
        """For another user, who may not reach the build folder: a coverage build would complain on stderr."""
        self.env["GCOV_PREFIX"] = str(self.scratch / "counts")

    def sh(self, script, timeout=120):
        run = subprocess.run(self.as_user("bash", "-eo", "pipefail", "-c", script), cwd=self.repo, env=self.env,
                             capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=timeout)
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)
        return run.stdout

    def commit(self):
        self.sh("git add -A; git commit -q --allow-empty -m Change")

    def write(self, name, text):
        path = self.repo / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))

    def lua(self, text):
        """Writes ci.lua, with `wf` and `note` defined on its first line."""
        self.write("ci.lua", PRELUDE + textwrap.dedent(text).lstrip("\n"))

    def steps(self, steps, job=""):
        self.lua(f'return wf.workflow({{ jobs = {{ wf.job("a", {{ {job} steps = {{ {steps.strip()} }} }}) }} }})')

    def function(self, body, keys=""):
        self.steps(f"wf.step({{ {keys} run = function(ctx) {body.strip()}\nend }})")

    def yaml(self, jobs, top="on: push\n"):
        self.write("ci.yml", top + "jobs:\n" + textwrap.indent(textwrap.dedent(jobs).lstrip("\n"), "  "))

    def yaml_steps(self, steps):
        self.yaml("a:\n  runs-on: ubuntu-latest\n  steps:\n" + textwrap.indent(textwrap.dedent(steps), "    "))

    def wfrun(self, *args, status=0, cwd=None, has=(), lacks=()):
        run = subprocess.run(self.as_user(self.program, *args), cwd=cwd or self.repo, env=self.env, stdin=subprocess.DEVNULL,
                             stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=120)
        output = run.stdout.decode(errors="replace")
        self.assertEqual(run.returncode, status, output[-3000:])
        for text in has:
            self.assertIn(text, output)
        for text in lacks:
            self.assertNotIn(text, output)
        return output

    def workflow(self):
        return "ci.lua" if (self.repo / "ci.lua").exists() else "ci.yml"

    def run_words(self):
        return [self.workflow(), "--env", "TRACE", "--mount", str(self.trace_file)]

    def run_it(self, *args, trace=None, **checks):
        """Runs the workflow with an empty trace, and compares the trace if one is given."""
        self.trace_file.write_text("")
        output = self.wfrun(*self.run_words(), *args, **checks)
        if trace is not None:
            self.assertEqual(self.trace(), trace, output[-3000:])
        return output

    def json(self, *args):
        return json.loads(self.wfrun(*args, "--json"))

    def start(self, *args, stdout=subprocess.DEVNULL):
        run = subprocess.Popen(self.as_user(self.program, *self.run_words(), *args), cwd=self.repo, env=self.env,
                               stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.DEVNULL)
        self.addCleanup(lambda: (run.kill(), run.communicate()))
        return run

    def trace(self):
        return self.trace_file.read_text().splitlines()

    def wait_until(self, condition, what):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline, f"gave up waiting until {what}")
            time.sleep(0.02)

    def wait_for(self, line):
        self.wait_until(lambda: line in self.trace(), f"the trace has {line!r}")

    def interrupt(self, run, number=signal.SIGINT):
        run.send_signal(number)
        self.assertEqual(run.wait(60), 128 + number)

    def job_processes(self):
        """The ids of the processes that this test's jobs started and that are still there."""
        on_host, trace = f"GITHUB_WORKSPACE={self.state}/".encode(), f"TRACE={self.trace_file}\0".encode()
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                variables = (folder / "environ").read_bytes()
                if on_host in variables or (b"GITHUB_WORKSPACE=" in variables and trace in variables):
                    found.append(folder.name)
            except OSError:
                continue
        return found

    def stored_files_with(self, text):
        return [str(path) for path in self.state.rglob("*")
                if path.is_file() and text.encode() in path.read_bytes()]
