"""What a run shows: plain, on a terminal, and as JSON."""

import json
import os
import pty

from harness import Case


class Console(Case):
    def on_terminal(self, **env):
        reader, writer = pty.openpty()
        self.env |= {"TERM": "xterm"} | env
        run = self.start(stdout=writer)
        os.close(writer)
        screen = b""
        try:
            while chunk := os.read(reader, 65536):
                screen += chunk
                if b"running" in screen:
                    (self.scratch / "trace.seen").touch()
        except OSError:  # the other end has closed
            pass
        os.close(reader)
        self.assertEqual(run.wait(60), 0)
        return screen.decode()

    def test_a_terminal_gets_live_status_and_only_harmless_escapes(self):
        self.steps(r"""wf.step({ name = "Wait", run = [[printf '\033[31mred\033[2J\033]0;title\007\n10%%\r99%%\n'
            until [ -e "$TRACE.seen" ]; do sleep 0.02; done]] })""")
        screen = self.on_terminal()
        self.assertRegex(screen, r"running +\d+\.\ds  a: ")
        self.assertIn("\033[31mred\033[0m", screen)
        for text in ("\033[2J", "title", "10%"):
            self.assertNotIn(text, screen)
        self.assertNotRegex(self.on_terminal(NO_COLOR="1"), "\033\\[[0-9;]*m")

    def test_the_summarys_commands_work_as_printed(self):
        self.steps("""wf.step({ run = [[echo "cell ${{ matrix.os }}" | tee -a "$TRACE"
            test '${{ matrix.os }}' != 'two words']] })""", 'matrix = { os = { "one", "two words" } }, fail_fast = false,')
        output = self.run_it("-q", status=1, has=["| cell two words"], lacks=["cell one", "\033"])
        logs, why, shell, *reruns = (line.split(": ", 1)[1].replace("wfrun", '"$WFRUN"') for line in output.splitlines()[-5:])
        self.assertIn("cell two words", self.sh(logs))
        self.assertIn("exited with status 1", self.sh(why))
        self.assertIn("/_work/project/project\n", self.sh(f"{shell} -- pwd"))
        for again, cells in zip(reruns, (["cell two words"], ["cell one", "cell two words"])):
            self.trace_file.write_text("")
            self.sh(f"! {again}")
            self.assertEqual(sorted(self.trace()), cells)

    def test_past_the_limit_only_a_steps_end_is_shown(self):
        self.steps('wf.step({ run = "seq 1000" }), wf.step({ run = "echo next" })')
        self.run_it("--log-limit", "10", has=["| 10\n", "790 lines not shown", "| 801\n", "| 1000\n", "| next"],
                    lacks=["| 11\n", "| 800\n"])

    def test_one_huge_line_is_stored_whole_and_masked(self):
        self.steps("""wf.step({ run = [[yes "${{ secrets.S }} " | head -n 2000000 | tr -d '\\n' || :]] })""")
        self.assertLess(len(self.run_it("-s", "S=hush-hush", "--log-limit", "5")), 1_000_000)
        self.assertTrue(self.wfrun("logs").endswith("\n" + "*** " * 2_000_000 + "\n"))

    def test_json_is_the_stream_of_events(self):
        self.steps("""wf.step({ id = "s", run = [[printf 'odd \\377\\n::warning file=f::careful\\n']] })""")
        events = [json.loads(line) for line in self.run_it("--json").splitlines()]
        self.assertEqual([event["type"] for event in events if event["type"] != "log"],
                         ["run.start", "job.start", "step.start", "annotation", "step.end", "job.end", "run.end"])
        self.assertEqual("".join(event.get("text", "") for event in events), "odd \ufffd\nwarning: f: careful\n")
        stored = [json.loads(line) for line in (self.state / "runs/1/events.jsonl").read_text().splitlines()]
        self.assertEqual(stored, [event for event in events if event["type"] != "log"])

    def test_a_secret_that_is_a_common_word_does_not_change_the_verdict(self):
        self.steps("")
        self.run_it("-s", "A=success", "-s", "B=job.end", has=["1 job passed"])

    def test_a_quiet_pass_has_no_routine_warnings(self):
        self.write(".actrc", "--container-architecture linux/amd64")
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              permissions: {contents: read}
              strategy: {matrix: {n: [1, 2]}}
              steps:
              - uses: acme/tool@v1
              - {run: exit 1, continue-on-error: true}
              - run: test -z "$RED"
            b: {runs-on: ubuntu-latest, steps: [{run: 'true'}]}
            """)
        flags = ["--stub", "acme/*", "--stub", "other/*", "--event", "release", "--env", "GITHUB_WORKSPACE=1",
                 "--job", "a", "--matrix", "n=1"]
        routine = ["'permissions' is not honoured", "was stubbed", "matched nothing", "does not list", "--env cannot set",
                   "not selected by --job", "--matrix left out"]
        self.run_it(*flags, has=[*routine, ".actrc"])
        self.run_it(*flags, "--quiet", has=["continue-on-error excuses"], lacks=[*routine, ".actrc"])
        self.wfrun("show", has=routine)
        self.run_it(*flags, "--quiet", "--env", "RED=1", status=1, has=routine[:2])

    def test_an_error_passes_on_no_escape(self):
        self.wfrun("\033]0;title\a.yml", status=2, has=["?]0;title?.yml: no such file"])

    def test_bad_usage_is_status_2_with_a_hint(self):
        self.steps("")
        for args, hint in ((["--jbo", "a"], "--job"), (["rnus"], "'runs'"), (["runs", "--job", "a"], "does not take"),
                           (["ci.lua", "-j", "b"], "no job 'b'"), (["ci.lua", "--parallel", "0"], "from 1"),
                           (["ci.lua", "-s", "UNSET"], "no such variable"), (["ci.lua", "-j"], "needs a value"),
                           (["none.lua"], "no such file"), (["ci.lua", "--event", "psuh"], "'push'"),
                           (["ci.lua", "--matrix", "os=x"], "selects no cell"), (["-C", "none", "runs"], "enter")):
            self.wfrun(*args, status=2, has=[hint])
        self.wfrun("logs", "--help", has=["--follow"], lacks=["--secret"])

    def test_eval_reads_the_repository_and_hides_secrets(self):
        self.assertEqual(self.json("eval", "github.repository"), "example/project")
        self.assertEqual(self.json("eval", "-s", "A=hush", "--var", "V=1", "${{ secrets.A }} ${{ vars.V }}"), "*** 1")
