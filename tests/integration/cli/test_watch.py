"""`wfrun watch` without a terminal: what starts a run, what cancels one, and in which order its jobs start."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from harness import SANITIZER
from watching import WatchCase

CHECKOUT = "uses: actions/checkout@v4"


def workflow(name, on="push"):
    return f"name: {name}\non: {on}\njobs: {{{name.lower()}: {{runs-on: x, steps: [run: 'true']}}}}\n"


class Watching(WatchCase):
    def setUp(self):
        super().setUp()
        self.steps('wf.checkout(), wf.step({ run = "echo saw $(cat file)" })')
        self.write("file", "one")
        self.write(".gitignore", "build/\n*.o\n")
        self.commit()

    def begin(self, *args):
        self.watch(*args)
        return self.next_run(lacks=["Changed"])


class Saves(Watching):
    def test_it_runs_warm_at_once_and_at_each_save(self):
        self.assertIn("saw one", self.begin())
        self.change("echo two > file", "file", has=["saw two", "Run 2 passed"])
        self.change("echo three > file.new; mv file.new file", "file", has=["saw three"])
        self.change("chmod +x file", "file")
        self.change("rm file", "file")
        self.interrupt(self.process)
        last = self.json("show")
        self.assertEqual((last["warm"], "--no-publish" in last["flags"]), (True, True))

    def test_an_ordinary_user_with_a_sandbox(self):
        if os.geteuid() == 0:
            self.become(54321)
        self.write(".github/workflows/ci.yml", f"on: push\njobs: {{a: {{runs-on: x, steps: [{CHECKOUT}, run: cat file]}}}}")
        self.assertIn("| one", self.begin("-C", "."))
        self.sh("mkdir -m 0 closed")
        self.change("echo two > file", "file", has=["| two", "Run 2 passed"])
        self.change("chmod 755 closed; echo x > closed/new", "closed/new")
        self.change("echo y > closed/new", "closed/new")
        self.interrupt(self.process)
        self.assert_nothing_left()

    def test_a_burst_gives_one_run(self):
        self.begin()
        moments = [time.monotonic()]
        for number in range(30):
            self.write("file", f"save {number}")
            moments.append(time.monotonic())
            time.sleep(0.01)
        pauses = sum(later - earlier > 0.05 for earlier, later in zip(moments, moments[1:]))  # of a busy machine
        self.assertLessEqual(self.read_until("saw save 29").count("Changed: file"), 1 + pauses)

    def test_what_changes_nothing_starts_nothing(self):
        self.write("build/old", "")
        self.begin()
        self.assert_starts_nothing("""touch file; cp file copy; mv copy file; echo x > gone; rm gone; mkdir empty
            echo x > build/old; mkdir build/new; echo x > a.o; git status; git gc -q
            echo x > .file.swp; echo x > file~; ln -s me .#file""")
        self.assert_starts_nothing("touch file")
        self.change("echo two > file", "file", has=["Run 2 passed"])

    def test_a_tracked_file_counts_whatever_its_name_and_folder(self):
        self.sh("mkdir -p build/deep build/later; touch build/deep/kept kept.o notes~; git add -f .; git commit -qm Add")
        self.begin()
        for name in ("build/deep/kept", "kept.o", "notes~"):
            self.change(f"echo new > {name}", name)
        self.change("git update-index --split-index; touch build/later/added; git add -f build/later/added", "build/later/added")
        self.change("echo new > build/later/added", "build/later/added")

    def test_new_and_renamed_folders(self):
        self.begin()
        self.change("mkdir -p a/b/c; echo 1 > a/b/c/f", "a/b/c/f")
        self.change("mv a z", "a/b/c/f, z/b/c/f")
        self.change("echo 2 > z/b/c/f", "z/b/c/f")
        self.change("mv z build", "z/b/c/f")
        self.change("mv build back", "back/b/c/f")
        self.change("rm -r back; mkdir -p back/b/c; echo 3 > back/b/c/f", "back/b/c/f")
        self.change("echo 4 > back/b/c/f", "back/b/c/f")

    def watches(self):
        return sum(path.read_text().count("inotify wd:") for path in Path(f"/proc/{self.process.pid}/fdinfo").iterdir())

    def test_changes_to_the_ignore_rules(self):
        self.sh("mkdir -p build/{1..20}; touch build/1/f")
        self.begin()
        self.change("echo two > file", "file")
        few = self.watches()
        self.change("echo '*.o' > .gitignore", ".gitignore, build/1/f")
        self.assertEqual(self.watches(), few + 21)
        self.change("echo new > build/1/f", "build/1/f")
        self.change("echo '*' > build/.gitignore", "build/1/f")
        self.assertEqual(self.watches(), few + 1)
        self.change("rm build/.gitignore", "build/1/f")
        self.change("mkdir -p .git/info; echo build > .git/info/exclude", "build/1/f")
        self.change("rm .git/info/exclude", "build/1/f")
        self.change("mkdir -p ~/.config/git; echo f > ~/.config/git/ignore", "build/1/f")

    def test_commits_and_branches(self):
        self.begin()
        self.change("git switch -qc topic/one", "HEAD")
        self.change("echo two > file", "file")
        self.change("git commit -qam Two", "HEAD")
        self.change("git update-ref refs/heads/topic/one HEAD~", "HEAD")
        self.change("git checkout -qf main", "HEAD, file", has=["saw one"])

    def test_a_slow_checkout_gives_one_run(self):
        self.sh("""git switch -qc other; for f in a b file; do echo other > $f; done; git add .; git commit -qm Other
            git switch -q main; mkdir -p .git/info; echo 'b filter=slow' > .git/info/attributes
            git config filter.slow.smudge 'sleep 0.5; cat'""")
        self.begin()
        self.sh("git switch -q other")
        self.assertRegex(self.next_run(), r"\A\.\nChanged: (HEAD, a, b and 1 more|a, b, file)\n")  # git moves HEAD last

    def test_it_goes_on_once_a_stale_lock_is_removed(self):
        self.begin()
        self.change("touch -d '-1 minute' .git/index.lock; echo two > file", has=["git has been changing"])
        self.change("rm .git/index.lock", has=["saw two"])

    def test_a_linked_worktree(self):
        self.sh("git worktree add -q ../linked")
        self.begin("-C", "../linked", "ci.lua")
        self.change("echo two > ../linked/file", "file", has=["saw two"])
        self.change("git -C ../linked commit -qam Two", "HEAD")

    def test_submodules(self):
        self.sh("""git init -q ../inner; (cd ../inner; echo out > .gitignore; touch f; git add .; git commit -qm One)
            git -c protocol.file.allow=always submodule -q add $PWD/../inner sub; git commit -qm Add""")
        self.begin()
        self.change("echo x > sub/out; echo x > sub/f; echo x > sub/a.o", "sub/a.o, sub/f")
        self.change("git -C sub commit -qam Two", "sub")
        self.change("git submodule -q deinit -f sub")
        self.change("git submodule -q update --init")
        self.change("echo y > sub/f", "sub/f")

    def test_a_folder_without_git(self):
        self.sh("rm -rf .git")
        self.begin()
        self.change("echo x > a.o", "a.o")

    def test_its_own_state_and_output_in_the_checkout_start_nothing(self):
        self.env["WFRUN_HOME"] = str(self.repo / "var/state")
        self.output_file = self.repo / "watch.log"
        self.begin()
        self.change("echo two > file", "file")
        self.assert_starts_nothing("touch file")

    def test_a_full_queue_loses_nothing(self):
        self.begin()
        most = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
        with self.one_burst(), open(self.repo / "a.o", "wb", 0) as one, open(self.repo / "b.o", "wb", 0) as other:
            for _ in range(most // 2 + 1):  # in turns, or the kernel would merge the events
                one.write(b"x")
                other.write(b"x")
            self.write("unseen/f", "1")
        self.next_run("unseen/f")
        self.change("echo 2 > unseen/f", "unseen/f")

    def test_it_rests_while_idle_and_does_not_grow(self):
        self.begin()
        process = Path(f"/proc/{self.process.pid}")

        def switches():
            return [re.findall(r"ctxt_switches:\s+(\d+)", path.read_text()) for path in process.glob("task/*/status")]

        def rests():
            before = switches()
            time.sleep(0.3)
            return switches() == before or SANITIZER == "tsan"  # which has a thread of its own

        def size_after(runs):
            for _ in range(runs):
                self.change("mkdir -p d$RANDOM/e; date +%N > file; rm -r d[0-9]*", "file")
            self.wait_until(rests, "no thread wakes up")
            memory = int(re.search(r"RssAnon:\s+(\d+)", (process / "status").read_text())[1])
            return (len(os.listdir(process / "fd")), len(switches()), self.watches()), memory

        counts, memory = size_after(2)
        later_counts, later_memory = size_after(4)
        self.assertEqual(later_counts, counts)
        if not SANITIZER:
            self.assertLess(later_memory, memory + 2048)


class OtherInputs(Watching):
    def test_value_files_that_are_ignored_or_outside(self):
        self.steps('wf.step({ run = "echo saw $A ${{ vars.B }}" })')
        self.sh("echo .vars >> .gitignore; echo A=1 > ../real.env; ln -s real.env ../link.env")
        self.assertIn("saw 1", self.begin("ci.lua", "--env-file", "../link.env"))
        self.change("echo A=2 > ../new; mv ../new ../real.env", f"{self.scratch}/link.env", has=["saw 2"])
        self.change("echo B=b > .vars", ".vars", has=["saw 2 b"])
        self.assert_starts_nothing("touch .vars ../real.env ../unrelated")
        self.change("rm ../real.env", has=["link.env"], lacks=["Run "])
        self.change("echo A=3 > ../real.env", has=["saw 3 b"])

    def test_a_workflow_and_its_modules_outside(self):
        self.write("../outside/ci.lua", """local wf = require("wfrun")
            return wf.workflow({ jobs = { wf.job("a", { steps = { wf.step({ run = require("command") }) } }) } })""")
        self.assertIn("'command'", self.begin("../outside/ci.lua"))
        self.change("""echo 'return "echo first"' > ../outside/command.lua""", has=["| first"])
        self.change("""echo 'return "echo second"' > ../outside/command.lua""", has=["| second"])
        self.change("""sed -i 's/"a"/"renamed"/' ../outside/ci.lua""", f"{self.scratch}/outside/ci.lua", has=["renamed"])

    def test_an_ignored_folder_of_workflows(self):
        self.write("build/flows/a.yml", workflow("A"))
        self.begin("push", "-W", "build/flows")
        with self.one_burst():
            self.write("build/flows/b.yml", workflow("B"))
        self.next_run("build/flows/", has=["A / a", "B / b"])

    def test_a_folder_of_an_action(self):
        self.write("../action/action.yml", "runs: {using: composite, steps: [{shell: sh, run: cat $GITHUB_ACTION_PATH/d/text}]}")
        self.write("../action/d/text", "first")
        self.steps('wf.step({ uses = "me/action@v1" })')
        self.assertIn("| first", self.begin("ci.lua", "--action", "me/action@v1=../action"))
        self.change("echo second > ../action/d/text", f"{self.scratch}/action/", has=["| second"])

    def test_settings(self):
        self.steps('wf.step({ run = "echo saw $A" })')
        self.begin()
        self.change("mkdir -p ~/.config/wfrun; echo 'env: {A: mine}' > ~/.config/wfrun/config.yml", has=["saw mine"])
        self.change("echo 'env: [' > .wfrun.yml", has=[".wfrun.yml:"], lacks=["Run "])
        self.change("echo 'env: {A: ours}' > .wfrun.yml", has=["saw ours"])

    def test_a_broken_workflow_shows_its_error_and_the_watch_goes_on(self):
        self.begin()
        self.change("cp ci.lua ../good; echo 'return {{' > ci.lua", "ci.lua", has=["ci.lua:2:", "not a valid workflow"])
        self.assert_starts_nothing("touch ci.lua")
        self.change("rm ci.lua", "ci.lua", has=["ci.lua: no such file"])
        self.assert_starts_nothing("true")
        self.change("cp ../good ci.lua", "ci.lua", has=["Run 2 passed"])

    def test_a_save_ends_a_workflow_that_never_loads(self):
        self.sh("cp ci.lua ../good")
        self.lua('note("loading") while true do end')
        self.watch()
        self.wait_for("loading")
        self.change("cp ../good ci.lua", "ci.lua", has=["Run 1 passed"], lacks=["wfrun:"])


class Cancelling(Watching):
    def setUp(self):
        super().setUp()
        self.env["GATE"] = str(self.scratch / "gate")
        self.steps("""wf.checkout(),
            wf.step({ run = 'echo "work $(cat file)" >> $TRACE; grep -q last file || sleep 600' }),
            wf.step({ when = "always()", run = [[
              echo "cleaning $(cat file)" >> $TRACE; until test -e $GATE; do sleep 0.02; done; echo clean >> $TRACE]] })""")
        self.watch(*self.run_words(), "--env", "GATE")
        self.addCleanup(Path(self.env["GATE"]).touch)
        self.wait_for("work one")

    def test_a_change_cancels_and_the_next_run_waits_for_the_cleanup(self):
        self.save("touch file; echo x > gone; rm gone")
        time.sleep(0.4)  # in which the run must go on
        self.assertEqual(self.trace(), ["work one"])
        self.sh("echo two > file")
        self.wait_for("cleaning one")
        self.save("echo last > file")
        time.sleep(0.3)  # in which no run may start
        self.assertEqual(self.trace(), ["work one", "cleaning one"])
        self.change("touch $GATE", "file", has=["cancelled by a change to file", "Run 1 was cancelled", "Run 2 passed"])
        self.assertEqual(self.trace(), ["work one", "cleaning one", "clean", "work last", "cleaning last", "clean"])

    def test_a_cancelled_run_is_repeated_if_the_change_is_undone(self):
        self.sh("echo two > file")
        self.wait_for("cleaning one")
        self.sh("git checkout -q file; touch $GATE")
        self.wait_until(lambda: self.trace().count("work one") == 2, "it runs again")

    def test_ctrl_c_cleans_up_and_starts_no_further_run(self):
        self.process.send_signal(signal.SIGINT)
        self.wait_for("cleaning one")
        self.sh("echo last > file; touch $GATE")
        self.assertEqual(self.process.wait(60), 130)
        self.assertEqual(self.trace(), ["work one", "cleaning one", "clean"])
        self.assertEqual(self.job_processes(), [])


class Order(Watching):
    def setUp(self):
        super().setUp()
        self.lua("""
            local function job(id, keys)
              local name = id .. (keys.matrix and "${{ matrix.n }}" or "")
              keys.steps = { wf.checkout(),
                wf.step({ run = "! grep -x hold file || sleep 600; ! grep -x " .. name .. " file" }) }
              return wf.job(id, keys)
            end
            local base = job("base", {})
            return wf.workflow({ jobs = { job("first", {}), base,
              job("test", { needs = base, matrix = { n = { 1, 2 } }, fail_fast = false }) } })""")
        self.write("file", "test2")

    def started(self):
        """The names of the next run's jobs, in the order in which they start."""
        output = self.read_until('"type":"run.end"')
        events = [json.loads(line) for line in output.splitlines() if '"type":"job.start"' in line]
        return [event["name"] for event in events]

    def test_what_failed_goes_first_until_it_has_passed(self):
        self.watch("ci.lua", "--json", "--parallel", "1")
        self.assertEqual(self.started(), ["first", "base", "test (1)", "test (2)"])
        self.save("echo hold > file")
        self.read_until('"text":"hold\\n"')
        self.save("echo base > file")
        self.assertEqual(self.started(), [])  # the rest of the cancelled run
        self.assertEqual(self.started(), ["base", "first"])
        self.save("echo none > file")
        self.assertEqual(self.started(), ["base", "test (2)", "first", "test (1)"])
        self.save("echo still none > file")
        self.assertEqual(self.started(), ["first", "base", "test (1)", "test (2)"])
        self.interrupt(self.process)
        for line in self.output_file.read_text().splitlines():
            self.assertIn("type", json.loads(line))

    def test_the_first_run_starts_with_what_failed_before_the_watch(self):
        self.wfrun("ci.lua", status=1)
        self.watch("ci.lua", "--json", "--parallel", "1")
        self.assertEqual(self.started(), ["base", "test (2)", "first", "test (1)"])


class Choosing(Watching):
    def test_without_an_argument_it_takes_the_only_workflow_or_else_push(self):
        self.write(".github/workflows/manual.yml", workflow("Manual", "workflow_dispatch"))
        self.assertIn("on workflow_dispatch", self.begin("-C", "."))
        self.interrupt(self.process)
        self.write(".github/workflows/ci.yml", workflow("CI"))
        self.write(".github/workflows/docs.yml", workflow("Docs", "{push: {paths: [docs/**]}}"))
        self.sh("git add -A; git commit -qm Add; git update-ref refs/remotes/origin/main HEAD")
        self.assertRegex(self.begin("--quiet"), r"ok +ci .*\n +left out +docs.yml")
        self.change("mkdir docs; touch docs/page", "docs/page", has=["CI / ci", "Docs / docs"], lacks=["Manual"])

    def test_pull_request(self):
        self.write(".github/workflows/ci.yml", workflow("CI", "pull_request"))
        self.sh("""git add -A; git commit -qm Add; git branch topic; touch theirs; git add .; git commit -qm Theirs
            git update-ref refs/remotes/origin/main HEAD; git switch -q topic; touch ours""")
        self.assertIn("testing the merge", self.begin("pull_request"))
        self.assert_starts_nothing("touch file")
        self.change("echo two > file", "file", has=["Run 2 passed"])

    def test_what_no_save_can_mend_is_refused(self):
        self.sh("mkfifo ../pipe")
        for words, message in {
            "ci.lua --ref HEAD": "watch does not take --ref: it runs your working tree",
            "ci.lua --publish": "watch does not take --publish: each save would be published",
            "ci.lua --cron": "watch does not take --cron", "ci.lua --if-changed": "watch does not take --if-changed",
            "ci.lua --break a": "watch does not take --break", "ci.lua --failed": "watch does not take --failed",
            "ci.lua --shell-on-failure": "cancel the job under your shell", "ci.lua -n": "watch does not take --dryrun",
            "ci.lua --isolation x": "--isolation takes host or sandbox", "ci.lua --timeout x": "--timeout takes a time",
            "ci.lua --secret-file ../pipe": "../pipe is a pipe", "typo.yml": "typo.yml: no such file", "": "no workflow fits",
        }.items():
            self.wfrun("watch", *words.split(), status=2, has=[message])

    def test_help_and_completion(self):
        self.wfrun("watch", "--help", has=["wfrun watch [FLAGS] [FILE|EVENT]", "--job"], lacks=["--ref", "--break"])
        self.assertEqual(self.wfrun("__complete", "watch", "pu"), "files\npush\t\npull_request\t\n")
        self.assertEqual(self.wfrun("__complete", "watch", "ci.lua", "--job", ""), "nothing\na\t\n")


class Ending(Watching):
    def limit(self, name, most):
        """Lowers one of inotify's limits, in a user namespace of the watch's own."""
        self.launcher = ["unshare", "--map-root-user", "sh", "-c", f'echo {most} > /proc/sys/user/{name} && exec "$@"', "sh"]
        if subprocess.run([*self.launcher, "true"], capture_output=True).returncode:
            self.skipTest("the limit cannot be set in a user namespace")

    def test_running_out_of_watches(self):
        self.limit("max_inotify_watches", 40)
        self.begin()
        self.sh("mkdir -p many/{1..40}")
        self.assertEqual(self.process.wait(60), 2)
        self.assertRegex(self.unread(), r"cannot watch .*/many/\d+/?: .*no inotify watches left.*fs.inotify.max_user_watches")
        self.wfrun("watch", "ci.lua", status=2, has=["fs.inotify.max_user_watches"], lacks=["Run "])

    def test_running_out_of_instances(self):
        self.limit("max_inotify_instances", 0)
        self.wfrun("watch", "ci.lua", status=2, has=["fs.inotify.max_user_instances"])

    def test_the_checkout_is_moved_away(self):
        self.begin()
        self.repo.rename(self.scratch / "moved")
        self.assertEqual(self.process.wait(60), 2)
        self.assertIn(f"{self.repo} has been moved or removed", self.unread())

    def test_its_reader_goes_while_it_is_idle(self):
        self.spawn([self.program, "watch", "ci.lua"], stdout=subprocess.PIPE, text=True)
        with self.process.stdout as lines:
            self.assertTrue(any("Waiting" in line for line in lines))
        self.assertEqual(self.process.wait(60), 128 + signal.SIGPIPE)
