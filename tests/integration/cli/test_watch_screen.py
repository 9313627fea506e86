"""`wfrun watch` on a terminal: what its screen shows, and that it gives the terminal back."""

import re
import signal

from harness import ROOT
from watching import WAITING, ScreenCase


class Screen(ScreenCase):
    def setUp(self):
        super().setUp()
        self.write("check.sh", "true")
        self.lua("""
            local check = wf.job("check", { steps = { wf.checkout(), wf.step({ name = "Check", run = "sh check.sh" }),
              wf.step({ name = "Clean up", when = "cancelled()", run = "sh clean.sh" }) } })
            return wf.workflow({ jobs = { check, wf.job("after", { needs = check, steps = { wf.step({ run = "true" }) } }) } })
            """)
        self.commit()

    def test_it_follows_the_runs_and_leaves_the_last_summary(self):
        self.write("check.sh", "sleep 600")
        self.write("clean.sh", f"until test -e {self.scratch}/gate; do sleep 0.02; done")
        self.watch_on_screen("ci.lua")
        self.wait_for_screen("""Watching ci.lua
  running    check    0.0s  Check
  waiting    after

Run 1 is running
Ctrl-C cancels and exits. Whole log: wfrun logs 1""")
        self.assertFalse(self.terminal.echoes())
        with self.one_burst():
            self.write("check.sh", r"printf 'a.c:3:1: error: \033]0;title\007\033[2Jno such thing\n'; exit 1")
        self.wait_for_screen("stopping   check    0.0s  Clean up", "Run 1 is being cancelled")
        self.sh("touch ../gate")
        shown = self.wait_for_screen(WAITING, "Watching ci.lua; changed: check.sh\n  FAILED     check    0.0s  the step 'Check'",
                                     "\n  skipped    after", "\ncheck: Check\n  | a.c:3:1: error: no such thing\n",
                                     "\nRun 2 failed after 0.0s: 1 job failed, 1 job skipped")
        self.assertNotIn("Clean up\n", shown)
        self.assertEqual(self.terminal.normal, "")
        self.terminal.type("\x03")
        self.assertEqual(self.process.wait(60), 130)
        self.assert_restored()
        self.assertRegex(self.terminal.normal, r"(?s)error: no such thing.*Run 2 failed.*wfrun why 2")

    def test_the_example_of_the_manual(self):
        def job(*commands, needs="[]"):
            steps = "".join(f", {{name: Build, run: {command}}}" for command in commands)
            return f"{{runs-on: x, needs: {needs}, steps: [uses: actions/checkout@v4{steps}]}}"
        self.yaml(f"docs: {job()}\ntest: {job('LC_ALL=C gcc -c parse.c')}\npack: {job(needs='test')}")
        self.write("parse.c", "int parse(void)\n{\n    return 0;\n}\n")
        self.watch_on_screen("ci.yml")
        self.wait_for_screen("Run 1 passed", WAITING)
        self.save("sed -i s/0/depth/ parse.c")
        example = re.search(r"```text\n(.*?)\n```", (ROOT / "docs/watch.md").read_text(), re.S)[1]
        self.wait_for_screen(*re.sub(r"\d+\.\ds", "0.0s", example).split("...\n"))

    def test_a_warm_failure_is_shown_while_the_job_is_tried_from_clean(self):
        self.write("check.sh", "touch built")
        self.watch_on_screen("ci.lua")
        self.wait_for_screen("Run 1 passed", WAITING)
        with self.one_burst():
            self.write("check.sh", f"""test -e built && echo error: stale && exit 1
                until test -e {self.scratch}/gate; do sleep 0.02; done""")
        self.wait_for_screen("running    check    0.0s  again from clean: Check", "check: Check\n  | error: stale")
        self.sh("touch ../gate")
        self.assertNotIn("stale", self.wait_for_screen("Run 2 passed", WAITING))

    def test_a_broken_workflow(self):
        self.sh("cp ci.lua ../good; echo 'return {{' > ci.lua")
        self.watch_on_screen("ci.lua")
        self.wait_for_screen("Watching ci.lua\nci.lua:2:1: error:", "not a valid workflow\n\nNothing was run\n" + WAITING)
        self.save("cp ../good ci.lua")
        self.assertNotIn("error", self.wait_for_screen("Run 1 passed", WAITING))

    def test_it_fits_any_window_and_keeps_the_failure_in_view(self):
        self.write("check.sh", "for i in $(seq 40); do echo a.c:$i:1: error: 長い長い長い長い長い長い長い長い長い長い end; done; exit 1")
        self.lua("""return wf.workflow({ jobs = { wf.job("cell", { matrix = { n = { 1, 2, 3, 4, 5, 6, 7, 8 } }, fail_fast = false,
            steps = { wf.checkout(), wf.step({ name = "Check", run = "test ${{ matrix.n }} != 7 || sh check.sh" }) } }) } })""")
        self.watch_on_screen("ci.lua", rows=50)
        self.wait_for_screen(WAITING, "cell (1)", "cell (8)")
        for rows, columns, texts in ((14, 40, ["FAILED     cell (7)", "  and 6 more", "a.c:1:1: error: 長い", "end\n", "  ...\n",
                                               "was warm"]),
                                     (6, 25, ["FAILED     cell (7)", "Run 1 failed"]), (2, 12, ["Run 1 failed\nWaiting for"]),
                                     (1, 1, ["R"]), (50, 100, ["cell (1)", "cell (8)", WAITING])):
            self.terminal.resize(rows, columns)
            self.wait_for_screen(*texts)

    def test_the_terminal_is_restored_after_a_sudden_exit(self):
        self.lua('note("loading") while true do end')
        self.watch_on_screen(*self.run_words())
        self.wait_for("loading")
        self.wait_for_screen("Starting")
        self.interrupt(self.process, signal.SIGTERM)
        self.assert_restored()

    def test_ctrl_z_gives_the_terminal_back_until_fg(self):
        self.open_terminal("bash", "-mc", '"$0" watch ci.lua; bg; echo away; read; fg', self.program)
        self.wait_for_screen("Run 1 passed", WAITING)
        self.terminal.type("\x1a")
        self.wait_until(lambda: self.terminal.read() and "away" in self.terminal.normal, "the shell is back")
        self.sh("echo exit 1 > ../new; mv ../new check.sh")
        self.wait_until(lambda: [run["result"] for run in self.json("runs")].count("failure"), "it has run in the background")
        self.assert_restored()
        self.terminal.type("\n")
        self.wait_for_screen("Run 2 failed", WAITING)
        self.terminal.type("\x03")
        self.process.wait(60)
        self.assert_restored()

    def test_quiet_prints_lines_on_a_terminal_too(self):
        self.watch_on_screen("ci.lua", "--quiet")
        self.wait_until(lambda: self.terminal.read() and WAITING in self.terminal.normal, "it is idle")
        self.assertIn("Run 1 passed", self.terminal.normal)
        self.assert_restored()
