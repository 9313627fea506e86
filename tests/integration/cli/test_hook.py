"""`wfrun hook`, called by a real `git push`."""

import os

from pushing import ZERO, PushCase


class Pushes(PushCase):
    def setUp(self):
        super().setUp()
        self.sh("git push -q origin main; wfrun hook --install")

    def test_each_ref_is_tested_under_the_remotes_name_with_its_true_before(self):
        self.sh("git tag first; git commit -q --allow-empty -m 'A b'; git tag -am Release v1; git commit -q --allow-empty -m C"
                "; echo wrong > answer")
        self.push("origin main ':/A b':refs/heads/other v1",
                  [("heads/main", "HEAD", "first"), ("heads/other", "HEAD~", ZERO), ("tags/v1", "HEAD~", ZERO)])
        self.sh("git update-ref refs/remotes/origin/main first")  # which is not what the server has
        self.push("-f origin HEAD~:main", [("heads/main", "HEAD~", "HEAD")])
        self.sh("git tag -f v1 first")
        self.push("-f origin v1", [("tags/v1", "first", self.sh("git -C ../server.git rev-parse v1").strip())])

    def test_what_starts_nothing_on_github_is_passed_over(self):
        self.sh("git push -q --no-verify origin main:old; git notes add -m Note; git tag file HEAD:answer")
        self.push("origin main :old refs/notes/commits file", [])
        self.sh("for n in 1 2 3 4; do git tag v$n; done")
        self.assertIn("not testing the 4 tags", self.push("origin v1 v2 v3 v4", []))

    def test_a_red_ref_stops_the_push_and_the_further_tests(self):
        self.sh("git branch good; echo wrong > answer; git commit -qam Break; echo right > answer")
        output = self.push("origin main good", [("heads/main", "HEAD", "good")], stopped=True)
        self.assertIn("git push --no-verify", output)
        self.assertEqual(self.sh("git -C ../server.git for-each-ref --format='%(objectname)'").strip(), self.sha("good"))

    def test_a_rerun_of_the_mended_files_is_the_same_push(self):
        self.sh("git checkout -qb topic; echo wrong > answer; git commit -qam Break")
        self.push("origin topic:main", stopped=True)
        self.sh("echo right > answer; git commit -qam Mend")
        self.wfrun("rerun", status=1)
        self.wfrun("rerun", "--current")
        self.assertEqual(self.trace()[-1], f"refs/heads/main {self.sha()} {self.sha('main')}")

    def test_broken_settings_stop_the_push_and_say_how_to_go_on(self):
        self.commit()
        self.write(".wfrun.yml", "[")
        self.assertIn("git push --no-verify", self.push("origin main", [], stopped=True))

    def test_an_invalid_workflow_stops_the_push(self):
        self.sh("echo 'on: [' > .github/workflows/ci.yml; git commit -qam Break; git checkout -q HEAD~ -- .github")
        self.push("origin main", [], stopped=True)

    def test_what_cannot_be_tested_here_goes_through_with_a_note(self):
        for job, note in [("runs-on: ubuntu-latest, environment: live", "the run is incomplete"),
                          ("runs-on: windows-latest", "goes on untested")]:
            self.write(".github/workflows/ci.yml", f"on: push\njobs: {{a: {{{job}, steps: [run: exit 1]}}}}")
            self.commit()
            self.assertIn(note, self.push("origin main"))
        self.workflow_on("{push: {branches: ['[']}}")
        self.commit()
        self.assertIn("GitHub will refuse", self.push("origin main"))

    def test_a_force_push_over_a_commit_that_is_not_here_is_tested(self):
        self.sh("git clone -q -b main ../server.git ../other; cd ../other; git commit -q --allow-empty -m Theirs; git push -q")
        self.commit()
        self.push("-f origin main", [("heads/main", "HEAD", self.sh("git -C ../other rev-parse HEAD").strip())])

    def test_a_linked_worktree_shares_the_hook_and_its_steps_leave_the_repository_alone(self):
        self.write(".github/workflows/ci.yml", """
            on: push
            jobs:
              a:
                runs-on: ubuntu-latest
                steps: [uses: actions/checkout@v4, run: 'git tag made; echo $GITHUB_REF $(cat answer) >> $TRACE']""")
        self.commit()
        self.sh("""git worktree add -q -b side ../side; cd ../side; echo side > answer; git commit -qam Side
                   wfrun hook --install --inherit-env; mkdir below; cd below; git push -q origin side""")
        self.assertEqual((self.trace(), self.sh("git tag")), (["refs/heads/side side"], ""))

    def test_another_remote_gives_the_repositorys_name(self):
        self.write(".github/workflows/ci.yml",
                   "on: push\njobs: {a: {runs-on: ubuntu-latest, steps: [run: echo $GITHUB_REPOSITORY >> $TRACE]}}")
        self.commit()
        self.sh("""git init -q --bare ../fork.git; git remote add fork https://example.invalid/me/fork.git
                   git config url.$PWD/../fork.git.insteadOf https://example.invalid/me/fork.git""")
        self.push("fork main")
        self.assertEqual(self.trace(), ["me/fork"])

    def test_wrong_input_and_use_are_explained(self):
        self.wfrun("hook", status=2, has=["wfrun hook --install", "wfrun push"])
        self.wfrun("hook", "--install", "--uninstall", status=2, has=["only one of"])
        self.wfrun("hook", "--install", "--publish", status=2, has=["does not take --publish"])
        self.assertIn("line 2 of the input", self.sh("! printf '\\nmain\\n' | wfrun hook origin 2>&1"))


class Installing(PushCase):
    FIRST = [("heads/main", "HEAD", ZERO)]

    def script(self, path, text):
        self.write(path, text)
        (self.repo / path).chmod(0o755)

    def test_the_hook_that_was_there_gets_the_same_name_neighbours_arguments_and_input(self):
        self.script("../tools/dispatch", """
            #!/usr/bin/env python3
            import os, sys
            folder, name = os.path.split(sys.argv[0])
            with open(f"{folder}/seen", "w") as seen:
                print(name, open(f"{folder}/neighbour").read(), os.path.exists(f"{folder}/../HEAD"), os.getcwd(),
                      os.readlink(sys.argv[0]), os.path.realpath(sys.argv[0]), sys.argv[1:], repr(sys.stdin.read()), file=seen)
            sys.exit(os.path.exists("refuse"))""")
        self.write(".git/hooks/neighbour", "next door")
        hook, seen = self.repo / ".git/hooks/pre-push", self.repo / ".git/hooks/seen"
        hook.symlink_to("../../../tools/dispatch")
        self.push("--dry-run origin main", [])
        alone = seen.read_text()
        seen.unlink()
        self.wfrun("hook", "--install", has=["pre-push.before-wfrun, and runs first"])
        self.wfrun("hook", "--install", "--quiet", has=["Updated"])
        self.push("--dry-run origin main", self.FIRST)
        self.assertEqual(seen.read_text(), alone)
        self.write("refuse", "")
        self.push("origin main", [], stopped=True)
        self.wfrun("hook", "--uninstall", has=["put back"])
        self.wfrun("hook", "--uninstall", has=["nothing was changed"])
        self.assertEqual(os.readlink(hook), "../../../tools/dispatch")
        self.assertEqual(self.sh("ls -d .git/hooks*; ls .git/hooks | grep -v sample").split(),
                         [".git/hooks", "neighbour", "pre-push", "seen"])

    def test_a_plain_hook_runs_before_every_push(self):
        self.script(".git/hooks/pre-push", "#!/bin/sh\necho theirs ran\n")
        self.wfrun("hook", "--install")
        for _ in range(2):
            self.assertIn("theirs ran", self.push("--dry-run origin main", self.FIRST))

    def test_a_hook_that_was_off_stays_off(self):
        self.write(".git/hooks/pre-push", "#!/bin/sh\nexit 1\n")
        self.wfrun("hook", "--install", lacks=["runs first"])
        self.push("origin main", self.FIRST)

    def test_it_follows_the_repositorys_hooks_path(self):
        self.sh("git config core.hooksPath 'my hooks'; mkdir below; cd below; wfrun hook --install")
        self.push("origin main", self.FIRST)
        self.wfrun("hook", "--uninstall")
        self.assertEqual(os.listdir(self.repo / "my hooks"), [])

    def test_it_changes_nothing_that_is_shared_or_would_be_lost(self):
        self.script("hooks/pre-push", "#!/bin/sh\n")
        self.commit()
        for setup, cause in [
                ("git config --global core.hooksPath '~/hooks'", "all your repositories"),
                ("git config core.hooksPath hooks", "git tracks hooks/pre-push"),
                ("git config core.hooksPath .git/a; wfrun hook --install; echo true >> .git/a/pre-push", "was edited"),
                ("git config core.hooksPath .git/b; mkdir .git/b; echo 1 > .git/b/pre-push; wfrun hook --install\n"
                 "echo 2 > .git/b/pre-push", "still holds an older one")]:
            listing = "find .. -name 'pre-push*' -exec cksum {} +"
            self.sh(setup)
            before = self.sh(listing)
            self.wfrun("hook", "--install", status=2, has=[cause])
            self.assertEqual(self.sh(listing), before)

    def test_it_keeps_its_flags_but_no_secret(self):
        self.write(".github/workflows/ci.yml", """
            on: push
            jobs:
              a: {runs-on: ubuntu-latest, steps: [run: 'echo "$WORD $OTHER" >> $TRACE']}
              b: {runs-on: ubuntu-latest, steps: [run: exit 1]}""")
        self.write("below/values", "OTHER=file\n")
        self.commit()
        self.wfrun("hook", "--install", "--secret", "A=b", status=2, has=["--secret-file"])
        self.wfrun("hook", "--install", "-j", "a", "--env", "WORD=it's $(x)", "--env-file", "values", cwd=self.repo / "below")
        self.push("origin main")
        self.assertEqual(self.trace(), ["it's $(x) file"])
