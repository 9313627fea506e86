"""A snapshot beside a git command that is at work in the same working tree."""

import subprocess
from pathlib import Path

import boxes
from conditions import Opening

# A filter that says that it has been reached, and holds its caller there until the test lets it go on.
GATE = 'echo {0} >> "{1}"; until [ -e "{1}.{0}" ]; do sleep 0.02; done; cat'


class InFlux(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.look("a m z")
        self.make_branches(".")

    def look(self, files):
        self.steps(f"""wf.checkout({{ submodules = true }}),
            wf.step({{ run = 'echo seen $(cat {files}) $(git status --porcelain --ignore-submodules=dirty)' }})""")

    def make_branches(self, folder):
        """`main` has A in each of three files, and `other` has B."""
        self.sh(f"""cd {folder}; echo 'm filter=gate' > .gitattributes
                    for f in a m z; do echo A > $f; done; git add -A; git commit -qm A
                    git checkout -qb other; for f in a m z; do echo B > $f; done; git commit -qam B; git checkout -q main""")

    def begin(self, *words, cwd=None):
        process = subprocess.Popen(self.as_user(*words), cwd=cwd or self.repo, env=self.env, stdin=subprocess.DEVNULL,
                                   stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.addCleanup(lambda: (process.kill(), process.wait(), process.stdout.close()))
        return process

    def release(self, gate):
        Path(f"{self.trace_file}.{gate}").touch()

    def assert_waits_for(self, command, git_in=".", wfrun_in="."):
        """Stops git between its files, and lets it go on once wfrun has looked at the lock."""
        self.addCleanup(self.release, "smudge")
        gate = GATE.format("smudge", self.trace_file)
        git = self.begin("git", "-C", git_in, "-c", f"filter.gate.smudge={gate}", *command.split())
        self.wait_for("smudge")
        lock = self.sh(f"git -C {git_in} rev-parse --absolute-git-dir").strip() + "/index.lock"
        with Opening(lock) as opening:
            run = self.begin(self.program, "-C", wfrun_in, "ci.lua")
            self.wait_until(lambda: opening.has_happened() or run.poll() is not None, "wfrun has looked at the lock")
        self.release("smudge")
        self.assertEqual(git.wait(60), 0)
        self.assertIn("| seen B B B", run.communicate(timeout=60)[0])

    def test_it_waits_for_a_checkout(self):
        self.assert_waits_for("checkout -q other")

    def test_it_waits_for_a_reset(self):
        self.assert_waits_for("reset -q --hard other")

    def test_it_waits_for_a_merge(self):
        self.assert_waits_for("merge -q other")

    def test_it_waits_for_a_rebase(self):
        self.assert_waits_for("rebase -q other")

    def test_it_waits_for_a_stash(self):
        self.sh("git checkout -q other; for f in a m z; do echo C > $f; done")
        self.assert_waits_for("stash -q")

    def test_it_waits_in_a_linked_worktree(self):
        self.sh("git worktree add -q ../tree -b topic")
        self.assert_waits_for("checkout -q other", "../tree", "../tree")

    def test_it_waits_for_a_submodule(self):
        self.sh("git init -q -b main ../inner")
        self.make_branches("../inner")
        self.look("inner/{a,m,z}")
        self.sh("git -c protocol.file.allow=always submodule -q add $PWD/../inner inner; git commit -qam Inner")
        self.assert_waits_for("checkout -q other", "inner")

    def test_a_checkout_that_begins_and_ends_during_the_scan_has_it_repeated(self):
        self.addCleanup(self.release, "clean")
        self.sh(f"git config filter.gate.clean '{GATE.format('clean', self.trace_file)}'; touch -d tomorrow m")
        run = self.begin(self.program, "ci.lua")
        self.wait_for("clean")
        self.sh("git config --unset filter.gate.clean; git checkout -q other")
        self.release("clean")
        self.assertIn("| seen B B B\n", run.communicate(timeout=60)[0])

    def test_a_head_that_moves_after_the_snapshot_does_not_change_the_run(self):
        """A merge moves HEAD only after it has given up the lock. Here, loading the workflow does."""
        self.look("a; echo $GITHUB_SHA")
        move = f'assert(os.execute("git -C {self.repo} update-ref HEAD other"))\n'
        self.write("ci.lua", move + (self.repo / "ci.lua").read_text())
        self.sh("git add -f ci.lua; git commit -qm Workflow")
        before = self.sh("git rev-parse HEAD").strip()
        self.wfrun("ci.lua", has=[f"| seen A {before}"])
        self.assertEqual(self.sh("git rev-parse HEAD"), self.sh("git rev-parse other"))

    def test_a_stale_lock_is_named_and_does_not_concern_a_commit(self):
        self.sh("touch -d '1 minute ago' .git/index.lock")
        self.wfrun("ci.lua", status=2, has=[f"if none is running, remove {self.repo}/.git/index.lock"])
        self.wfrun("ci.lua", "--ref", "other", has=["| seen B B B"])

    def test_it_runs_in_a_pre_commit_hook_and_beside_the_editor(self):
        self.write(".git/hooks/pre-commit", f"#!/bin/sh\n'{self.program}' ci.lua >&2")
        self.write("../editor", f"#!/bin/sh\nenv -u GIT_INDEX_FILE '{self.program}' ci.lua >&2 && echo Change > \"$1\"")
        self.sh("chmod +x .git/hooks/pre-commit ../editor")
        for number, words in enumerate(("git add a; git commit", "git commit -a", "git commit a", "git commit -i a")):
            with self.subTest(words):
                output = self.sh(f"export GIT_EDITOR=../editor; echo {number} > a; {words} 2>&1")
                self.assertEqual(output.count(f"| seen {number} A A\n"), 2, output)


class InFluxAsUser(InFlux):
    variant = "user"
