"""Completion: what wfrun answers, and what a Tab then does in each real shell."""

import os
import pty
import select
import subprocess
import termios
from pathlib import Path

import boxes
from harness import ROOT, WFRUN, Case

SCRIPTS = ROOT / "core/package"


class WithWorkflows(Case):
    def setUp(self):
        super().setUp()
        self.write(".github/workflows/main.yml", """
            on: push
            jobs:
              build: {name: 'Build: all', runs-on: ubuntu-latest, steps: [{run: 'true'}]}
              nested: {uses: ./.github/workflows/called.yml}
              $(touch evil): {}""")
        self.write(".github/workflows/called.yml", "on: workflow_call\njobs: {inner: {}, loop: {uses: acme/x/y.yml@v1}}")
        self.lua("""
            note("loaded")
            local function job(id) return wf.job(id, { steps = { wf.step({ run = "true" }) } }) end
            -- wf.job("comment", {})
            local lint = wf.job('lint', { steps = { wf.step({ run = "true" }) } })
            return wf.workflow({ jobs = { lint, job("made-" .. 1) } })""")
        self.write("my dir/file.txt", "")


class Answers(WithWorkflows):
    def offered(self, line):
        adds, *lines = self.wfrun("__complete", *line.split(" ")).splitlines()
        return " ".join([adds, *(line.split("\t")[0] for line in lines)])

    def test_commands_flags_and_their_values(self):
        for line, wanted in {
                "rep": "files repro replay report", "help che": "files check", "logs --fo": "nothing --follow", "ci.lua --isol":
                "nothing --isolation", "ci.lua --isolation ": "nothing host sandbox", "plan --format=m": "nothing mermaid",
                "ci.lua --event pull_request_t": "nothing pull_request_target", "-C ": "folders", "ci.lua -e ": "files",
                "images ": "nothing pull import rm", "images import ": "files", "doctor ": "nothing", "replay ": "files",
                "--env plan --nonsense che": "files check", "shell -- -": "files", "ci.lua --nonsense=": "nothing"}.items():
            with self.subTest(line):
                self.assertEqual(self.offered(line), wanted)

    def test_jobs_come_from_the_named_workflow_or_from_all(self):
        yaml = "nothing build nested nested/inner nested/loop"
        self.assertEqual(self.offered(".github/workflows/main.yml -j "), yaml)
        self.assertEqual(self.offered("plan -C .github push -W workflows/main.yml --job="), yaml)
        self.assertEqual(self.offered("-j i"), "nothing inner")

    def test_lua_is_never_run_and_computed_ids_come_from_the_last_run(self):
        self.assertEqual((self.offered("ci.lua -j "), self.trace(), self.state.exists()), ("nothing lint", [], False))
        self.run_it()
        for line in ("ci.lua -j ", "logs --job ", "rerun 1 -j "):
            self.assertEqual(sorted(self.offered(line).split()), ["lint", "made-1", "nothing"])
        self.assertEqual([self.offered("show "), self.offered("show 1 --diff ")], ["nothing 1"] * 2)

    def test_trouble_is_silent(self):
        self.sh("mkfifo pipe.yml; echo '{' > bad.yml; echo 'jobs: {a: {uses: ./self.yml}, b: {uses: ./self.yml}}' > self.yml")
        for line in ("pipe.yml -j ", "bad.yml -j ", "missing.lua -j ", "-C missing -j ", "logs 7 -j ", "self.yml -j x"):
            self.assertEqual(self.offered(line), "nothing")


class Shells(WithWorkflows):
    """Types each line with a Tab at its end. Then `echo` is put in front of it, which shows the words."""
    LINES = {
        "wfrun artif": "artifacts", "wfrun ci.lua --isol": "ci.lua --isolation", "wfrun plan ci.l": "plan ci.lua",
        "wfrun ci.lua -j li": "ci.lua -j lint", "wfrun ci.lua --job=": "ci.lua --job=lint",
        "wfrun --env A=b:c 'ci.lua' --job=l": "--env A=b:c ci.lua --job=lint",
        "wfrun .github/workflows/main.yml -j nested/i": ".github/workflows/main.yml -j nested/inner",
        "wfrun -j bu": "-j build", "wfrun ci.lua --env-file=my\tfi": "ci.lua --env-file=my dir/file.txt",
        "wfrun ~/../repo/ci.lua --mount m": "HOME/../repo/ci.lua --mount my dir"}

    def type_into(self, shell, setup):
        master, terminal = pty.openpty()
        env = self.env | {"PATH": f"{Path(WFRUN).parent}:{self.env['PATH']}", "TERM": "xterm", "INPUTRC": "/dev/null"}
        child = subprocess.Popen(["setsid", "--ctty", "--wait", boxes.program(shell[0]), *shell[1:]], cwd=self.repo, env=env,
                                 stdin=terminal, stdout=terminal, stderr=terminal)
        self.addCleanup(lambda: (child.kill(), child.wait(), os.close(master), os.close(terminal)))

        def enter(keys):
            # Keys that came before the line editor has the terminal would be edited by the kernel.
            wait(lambda: not termios.tcgetattr(terminal)[3] & termios.ICANON, "the shell reads keys")
            count = len(self.trace())
            os.write(master, keys.encode() + b" >> $TRACE\n")
            wait(lambda: len(self.trace()) > count, f"the shell has run {keys!r}")

        def wait(condition, what):
            self.wait_until(lambda: (select.select([master], [], [], 0)[0] and os.read(master, 65536), condition())[1], what)

        enter(f"{setup}; echo set")
        for line in self.LINES:
            enter(f"{line}\t\x01echo \x05")
        self.assertEqual([line.replace(str(self.home), "HOME").rstrip("/") for line in self.trace()[1:]],
                         [f"wfrun {words}" for words in self.LINES.values()])

    def test_bash(self):
        self.type_into(["bash", "--norc", "-i"], f". '{SCRIPTS}/wfrun.bash'")

    def test_zsh(self):
        self.sh(f"mkdir ~/functions; cp '{SCRIPTS}/wfrun.zsh' ~/functions/_wfrun")
        self.type_into(["zsh", "-f", "-i"], "bindkey -e; fpath=(~/functions $fpath); autoload compinit; compinit -u -D")

    def test_fish(self):
        script = f"source '{SCRIPTS}/wfrun.fish'; for line in $argv; echo (complete -C $line | cut -f1); end"
        lines = {"wfrun artif": "artifacts", "wfrun ci.lua --isol": "--isolation", "wfrun plan ci.l": "ci.lua",
                 "wfrun 'ci.lua' -j ": "lint", "wfrun ci.lua --job=": "--job=lint", "wfrun -j nested/i": "nested/inner",
                 "wfrun ci.lua --env-file=my": "--env-file=my dir/", "wfrun ~/../repo/ci.lua --mount c": ""}
        run = subprocess.run([boxes.program("fish"), "--no-config", "-c", script, *lines], cwd=self.repo, capture_output=True,
                             env=self.env | {"PATH": f"{Path(WFRUN).parent}:{self.env['PATH']}"}, text=True, timeout=120)
        self.assertEqual((run.stdout.splitlines(), run.stderr), (list(lines.values()), ""))
