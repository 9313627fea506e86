"""--cron, --if-changed, --timeout, notifications and `wfrun cron`."""

import json
import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness import Case

FLOW = """
    unit:
      runs-on: linux
      steps:
        - uses: actions/checkout@v4
        - run: echo $GITHUB_EVENT_NAME >> $TRACE; sh test.sh
        - {if: always(), run: echo cleaned >> $TRACE}
    card:
      runs-on: gpu
      steps: [{id: train, run: 'true'}]"""


class NightCase(Case):
    def setUp(self):
        super().setUp()
        self.env.pop("XDG_CONFIG_HOME", None)
        self.yaml(FLOW, top="on: {schedule: [{cron: '17 3 * * *'}]}\n")
        self.change("true")

    def change(self, script, message="Change"):
        self.write("test.sh", script)
        self.env["MESSAGE"] = message
        self.sh('git add -A; git commit -q --allow-empty -m "$MESSAGE"')

    def settings(self, value):
        path = self.home / ".config/wfrun/config.yml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(value))

    def night(self, *args, **checks):
        return self.run_it("--cron", *args, **checks)

    def results(self):
        return [run["result"] for run in self.json("runs")][::-1]


class Nights(NightCase):
    def test_green_is_silent_from_any_folder_and_without_an_environment(self):
        run = subprocess.run([self.program, self.repo / "ci.yml", "--cron", "--env", f"TRACE={self.trace_file}", "--mount",
                              self.trace_file], cwd="/", env={"WFRUN_HOME": self.state}, capture_output=True, text=True)
        self.assertEqual((run.returncode, run.stdout, run.stderr), (0, "", ""))
        self.assertEqual(self.trace(), ["schedule", "cleaned"])
        self.assertEqual(self.results(), ["success"])

    def test_red_gives_a_digest_whose_rerun_command_works_anywhere(self):
        self.night()
        self.change("true", "Harmless")
        self.change(r"printf '\033[31m50%%\rthe last line\377\033[0m\n'; printf '%2000s\n' x; exit 3", "Break \033[2Jit")
        digest = self.night(status=1, has=["| the last line", "Break it (Test)", "Harmless", "last green night (run 1"],
                            lacks=["\033", "\r", "card", " Change ("])
        self.assertEqual(digest.splitlines()[0], "repo: ci.yml failed")
        self.assertLess(max(len(line.encode()) for line in digest.splitlines()), 998)
        words = next(line for line in digest.splitlines() if "run it again" in line).split()[4:]
        self.wfrun(*words, cwd=self.home, status=1, has=["attempt 2"])

    def test_a_job_that_no_longer_runs_is_reported_until_it_does(self):
        self.settings({"runners": {"gpu": {"kind": "card", "missing": "skip"}}})
        self.assertEqual(self.night(), "")
        self.assertEqual(self.night("--device", "card=0"), "")
        for _ in range(2):
            self.night(has=["passed, but not in full", "card was not run"])
        self.night("--device", "card=0", "--stub", "card", has=["card: the job was stubbed"])
        self.night("--device", "card=0", "--stub", "actions/checkout", status=1, has=["unit: the step"])
        self.assertEqual(self.night("--device", "card=0"), "")
        self.wfrun("runs", has=["stubbed or not run: 1, 3, 4, 5\n"])

    def test_a_secret_that_masks_the_warning_does_not_hide_the_gap(self):
        self.settings({"runners": {"gpu": {"kind": "card", "missing": "skip"}}})
        self.assertEqual(self.night("--device", "card=0"), "")
        self.night("-s", "A=not run", has=["passed, but not in full", "card was ***"])
        self.night("-s", "A=stubbed", "--device", "card=0", "--stub", "card", has=["card: the job was ***"])

    def test_a_job_with_a_lasting_stub_and_a_changing_name_is_missed_too(self):
        self.settings({"runners": {"gpu": {"kind": "card", "missing": "skip"}}})
        self.yaml("""
            card:
              name: card at ${{ github.sha }}
              runs-on: gpu
              steps: [{id: upload, run: 'false'}, {id: train, run: 'true'}]""")
        flags = ["--stub", "card/upload"]
        for _ in range(2):
            self.change("true")
            self.assertEqual(self.night(*flags, "--device", "card=0"), "")
        self.change("true")
        self.night(*flags, status=3, has=["ran no job", "Less was run", "was not run"], lacks=["\n\n\n"])
        self.night(*flags, "--device", "card=0", "--stub", "card/train", has=["was stubbed"])

    def test_nights_that_are_killed_are_told_of_by_the_next(self):
        mail = self.scratch / "mail"
        self.settings({"notify": {"command": f'echo "$WFRUN_SUBJECT" >> {mail}'}})

        def kill_one():
            self.change("echo asleep >> $TRACE; sleep 100")
            self.trace_file.write_text("")
            night = self.start("--cron")
            self.wait_for("asleep")
            night.kill()
            night.wait()
            self.change("true")

        kill_one()
        self.night(has=["repo: ci.yml was killed\n\nThe last night ended without a result"])
        self.assertEqual(mail.read_text(), "repo: ci.yml was killed\nrepo: ci.yml passes again\n")
        kill_one()
        kill_one()
        self.night(has=["The last 2 nights ended without a result"])
        self.assertEqual(self.night(), "")

    def test_the_event_is_schedule_only_where_the_workflow_has_it(self):
        for top, event in (("on: push\n", "push"), ("on: {push:, schedule: [{cron: '1 1 * * *'}]}\n", "schedule"),
                           ("on: workflow_dispatch\n", "workflow_dispatch")):
            self.yaml(FLOW, top=top)
            self.assertEqual(self.night(trace=[event, "cleaned"]), "")
        self.assertEqual([run["night"] for run in self.json("runs")], [True] * 3)
        self.function("note(ctx.github.event_name)")
        self.night(trace=["schedule"])

    def test_a_night_that_ran_nothing_or_is_incomplete_says_so(self):
        mail = self.scratch / "mail"
        self.settings({"notify": {"command": f'echo "$WFRUN_STATUS $WFRUN_SUBJECT" >> {mail}'}})
        self.yaml("a: {if: github.event_name == 'release', runs-on: linux, steps: [{run: 'true'}]}")
        self.commit()
        for _ in range(2):
            self.night("--if-changed", has=["No job ran on the event push"])
        self.yaml("a: {runs-on: linux, steps: [{run: 'true'}]}\nb: {environment: live, runs-on: linux, steps: [{run: 'true'}]}")
        self.night(status=3, has=["Next: wfrun rerun 3 --failed --environment live\n"])
        self.assertEqual(self.night("--stub", "job:b"), "")
        self.assertEqual(mail.read_text().splitlines(), ["incomplete repo: ci.yml ran no job"] * 2
                         + ["incomplete repo: ci.yml is incomplete", "recovery repo: ci.yml passes again"])

    def test_commits_are_listed_in_a_shallow_clone(self):
        self.change("true", "Edge")
        self.sh("git rev-parse HEAD > .git/shallow; git reflog expire --expire=now --all; git gc -q --prune=now")
        self.night()
        self.change("true", "Harmless")
        self.change("false", "Break")
        self.night(status=1, has=["Break (Test)", "Harmless (Test)"], lacks=["not known", "Edge"])

    def test_a_rewritten_branch_is_explained(self):
        self.change("false", "Break")
        self.change("true", "Mend")
        self.night()
        self.sh("git reset -q --hard HEAD~")
        self.night(status=1, has=["the branch was moved back"])
        self.sh("git reflog expire --expire=now --all; git update-ref -d ORIG_HEAD; git gc -q --prune=now")
        self.night(status=1, has=["not known: the repository no longer has"])

    def test_if_changed_sees_a_workflow_that_git_ignores(self):
        self.sh("git rm -q --cached ci.yml; echo ci.yml > .gitignore")
        self.change("true")
        self.night("--if-changed")
        self.night("--if-changed", trace=[])
        self.yaml(FLOW.replace("sh test.sh", "false"))
        self.night("--if-changed", status=1)

    def test_an_overlap_is_skipped_and_reported_after_a_day(self):
        self.change("sleep 100")
        first = self.start("--cron")
        self.wait_for("schedule")
        self.assertEqual(self.wfrun("ci.yml", "--cron"), "")
        lock, = self.state.glob("nights/*.lock")
        os.utime(lock, (0, time.time() - 25 * 3600))
        self.wfrun("ci.yml", "--cron", status=1, has=["blocked for more than a day"])
        self.assertEqual(self.results(), ["running", "skipped", "skipped"])
        self.interrupt(first)
        self.wfrun("show", "2", has=["was skipped", "still running"])
        self.wfrun("why", "2", has=["skipped"])
        self.wfrun("rerun", "2", status=2, has=["run 2 was skipped"])
        self.assertEqual(self.json("show")["run"], 1)

    def test_if_changed_skips_only_what_has_passed(self):
        self.night("--if-changed", trace=["schedule", "cleaned"])
        self.assertEqual(self.night("--if-changed", trace=[]), "")
        self.night("--if-changed", "--env", "MORE=1", trace=["schedule", "cleaned"])
        self.write("test.sh", "false")
        self.night("--if-changed", "--env", "MORE=1", status=1, has=["uncommitted changes"])
        self.commit()
        for _ in range(2):
            self.night("--if-changed", status=1)
        self.assertEqual(self.results(), ["success", "skipped", "success", "failure", "failure", "failure"])

    def test_if_changed_without_cron_speaks(self):
        self.run_it("--if-changed", has=["Run 1 passed"])
        self.run_it("--if-changed", has=["the commit passed in run 1"], trace=[])

    def test_a_fetched_branch_is_tested_and_a_failed_fetch_is_not_silent(self):
        self.sh("git clone -q . ../far; git remote set-url origin $PWD/../far; git fetch -q")
        flags = ["--ref", "origin/main", "--if-changed"]
        self.assertEqual(self.night(*flags), "")
        self.sh("cd ../far; echo false > test.sh; git commit -qam 'From afar'")
        self.night(*flags, status=1, has=["From afar"])
        self.sh("cd ../far; echo true > test.sh; git commit -qam Mend")
        self.assertEqual(self.night(*flags), "")
        self.assertEqual(self.sh("git status -s; git log --format=%s"), "Change\n")
        self.sh("mv ../far ../gone")
        self.night(*flags, status=3, has=["repo: ci.yml is incomplete", "may not have been tested", "stands in"])
        self.night(*flags, "-s", "A=stands", status=3, has=["may not have been tested", "*** in"])

    def test_timeout_cancels_with_cleanup(self):
        self.change("sleep 100")
        self.night("--timeout", "5s", "--job", "unit", status=1, has=["by --timeout"], trace=["schedule", "cleaned"])
        for bad in ("0", "soon", "5 days", "-1"):
            self.run_it(f"--timeout={bad}", status=2, has=["--timeout takes"])

    def test_trouble_is_never_silent(self):
        self.wfrun("-C", self.scratch / "gone", "ci.yml", "--cron", status=2, has=["gone"])
        self.wfrun("ci.yml", "--cron", cwd=self.home, status=2, has=["not in a git repository"])
        self.yaml(FLOW, top="on: {schedule: [{cron: 'daily'}]}\n")
        self.night(status=2, has=["ci.yml:1:", "needs five fields"])
        self.env["WFRUN_HOME"] = str(self.trace_file / "state")
        self.night(status=2, has=["could not be run", str(self.trace_file)])

    def test_runs_shows_the_tests_that_come_and_go(self):
        self.settings({"junit": {"unit": "r.xml"}})
        for failing in ("always sometimes", "always", "always sometimes new"):
            cases = "".join(f'<testcase name="{name}"><failure/></testcase>' for name in failing.split())
            self.change(f"echo '<testsuite>{cases}</testsuite>' > r.xml")
            self.night(status=1, has=["Failed tests"])
        self.wfrun("runs", has=["x.x  unit: sometimes"], lacks=["always", "unit: new"])


class Notifications(NightCase):
    def webhook(self, status):
        posts = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        server = HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.env["no_proxy"] = "127.0.0.1"
        return f"http://127.0.0.1:{server.server_port}/hook", posts

    def test_failure_and_recovery_are_sent(self):
        url, posts = self.webhook(200)
        mail = self.scratch / "mail"
        self.settings({"notify": {"webhook": url, "command": f'(echo "$WFRUN_STATUS $WFRUN_RUN $WFRUN_SUBJECT"; cat) >> {mail}'}})
        self.night()
        self.change("echo hush-hush-1; false", '"}, $(touch x) \\')
        digest = self.night("-s", "TOKEN=hush-hush-1", status=1, has=['"}, $(touch x) \\'], lacks=["hush"])
        self.change("true")
        self.assertEqual(self.night() + self.night(), "")
        self.assertEqual([(post["status"], post["run"]) for post in posts], [("failure", 2), ("recovery", 3)])
        self.assertEqual(posts[0]["text"], digest)
        self.assertIn(f"failure 2 repo: ci.yml failed\n{digest}recovery 3 repo: ci.yml passes again\n", mail.read_text())

    def test_one_that_fails_is_reported_and_changes_nothing(self):
        self.settings({"notify": {"webhook": self.webhook(403)[0], "command": "echo no mail today; exit 7"}})
        self.change("false")
        self.night(status=1)
        self.change("true")
        self.night(has=["webhook failed", "403", "status 7: no mail today"], lacks=["/hook"])

    def test_a_repository_cannot_set_one(self):
        self.write(".wfrun.yml", "notify: {command: 'true'}")
        self.night(status=2, has=["a repository cannot set 'notify'"])


class Scheduling(NightCase):
    def line(self, *args):
        return self.wfrun("cron", "ci.yml", *args, has=["UTC"]).splitlines()[-1]

    def test_the_line_runs_in_a_bare_shell(self):
        odd = "100% it's a\\\\b $HOME"
        self.change('printf "%s\\n" "$ODD" >> $TRACE')
        line = self.line("--env", f"ODD={odd}", "--env", f"TRACE={self.trace_file}", "--mount", self.trace_file)
        self.assertTrue(line.startswith("17 3 * * * "), line)
        self.assertNotRegex(line, r"[^\\]%|\\\\")
        subprocess.run(["/bin/sh", "-c", line.split(" ", 5)[5]], cwd="/", env={"HOME": self.home}, check=True)
        self.assertEqual(self.trace(), ["schedule", odd, "cleaned"])
        self.assertEqual(self.results(), ["success"])

    def test_fields_are_spelled_for_every_cron(self):
        self.assertEqual(self.line("--schedule", "20/15 */6 1-3 JAN,mar FRI-SUN").split()[:5],
                         ["20,35,50", "*/6", "1-3", "1,3", "0,5,6"])

    def test_what_cannot_work_is_refused(self):
        for flags, cause in ((["--schedule", "61 * * * *"], "'61' as a schedule's minute"), (["--schedule", "* *"], "five"),
                             (["--schedule", "0 0 30 2 *"], "never comes"), (["--schedule", "5-1 * * * *"], "minute"),
                             (["--schedule", "*/ * * * *"], "minute"), (["-s", "A=b"], "--secret-file"),
                             (["--env", "TRACE"], "will not have your TRACE"), (["--env", "A=b\nc"], "line break"),
                             (["--timeout", "x"], "--timeout takes")):
            self.wfrun("cron", "ci.yml", *flags, status=2, has=[cause], lacks=["--cron"])
        self.yaml(FLOW)
        self.wfrun("cron", "ci.yml", status=2, has=["has no schedule"])
