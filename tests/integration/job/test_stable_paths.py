"""A job on the host has the same path in every run."""

import signal
import subprocess
from pathlib import Path

from harness import Case

NOTE = '- run: test "$PWD" = "$(pwd -P)"; echo "$PWD" >> $TRACE'
# Fails or waits as the files beside the trace say, and leaves a script that works only where it was made.
STEPS = """
    - run: echo "echo \\$(cat $PWD/data)" > tool; echo "run $GITHUB_RUN_ID" > data; echo "$PWD" >> $TRACE
    - id: second
      run: |
        if rm $TRACE.hold 2>/dev/null; then echo held >> $TRACE; until [ -e $TRACE.go ]; do sleep 0.02; done; fi
        sh tool >> $TRACE; test ! -e $TRACE.fail"""


class StablePaths(Case):
    def run_words(self):
        return [*super().run_words(), "--isolation", "host"]

    def flag(self, name):
        path = Path(f"{self.trace_file}.{name}")
        path.touch()
        return path

    def traced(self, *args, **checks):
        self.trace_file.write_text("")
        self.wfrun(*args, **checks)
        return self.trace()

    def start_held(self, *args):
        self.flag("hold")
        self.trace_file.write_text("")
        run = self.start(*args)
        self.wait_until(lambda: "held" in self.trace(), "the job waits")
        return run

    def keep_one(self):
        self.yaml_steps(STEPS)
        failing = self.flag("fail")
        self.run_it(status=1)
        failing.unlink()
        return self.trace()[0]

    def test_each_cell_has_its_own_whatever_else_runs(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              strategy: {matrix: {n: [1, 2, 3]}}
              steps: [{run: 'test "$PWD" = "$(pwd -P)"; echo "${{ matrix.n }} $PWD" >> $TRACE'}]""")
        self.run_it("--parallel", "3")
        first = sorted(self.trace())
        self.assertEqual(len({line[2:] for line in first}), 3)
        self.run_it("--matrix", "n=3", trace=first[2:])
        self.assertEqual(list(self.state.glob("work/*")), [])

    def test_the_calls_of_a_matrix_have_their_own(self):
        self.write("called.yml", f"on: workflow_call\njobs:\n  b:\n    runs-on: ubuntu-latest\n    steps:\n      {NOTE}")
        self.yaml("a: {uses: ./called.yml, strategy: {matrix: {n: [1, 2]}}}")
        self.run_it("--parallel", "1")
        first = self.trace()
        self.assertEqual(len(set(first)), 2)
        self.run_it("--parallel", "1", trace=first)

    def test_a_chain_of_jobs_has_one_and_each_finds_it_empty(self):
        step = '[{run: \'echo "$GITHUB_JOB $PWD$(ls)" >> $TRACE; touch left\'}]'
        self.yaml("\n".join(f"{name}: {{runs-on: ubuntu-latest, needs: [{needs}], steps: {step}}}"
                            for name, needs in (("b", "a"), ("c", "b"), ("d", "a"))) +
                  f"\na: {{runs-on: ubuntu-latest, steps: {step}}}")
        self.run_it(lacks=["another path"])
        paths = dict(line.split() for line in self.trace())
        self.assertEqual([paths[name] == paths["a"] for name in "bcd"], [True, True, False])

    def test_a_second_run_at_once_has_another_and_says_so(self):
        self.yaml_steps(STEPS)
        first = self.start_held()
        usual = self.trace()[0]
        self.wfrun("gc")
        self.run_it(has=["another path than usual", "in use by a job of run 1"])
        self.assertNotEqual(self.trace()[0], usual)
        self.flag("go")
        self.assertEqual((first.wait(120), self.trace()[1:]), (0, ["run 2", "run 1"]))

    def test_a_kept_job_leaves_the_path_to_the_next_and_opens_at_it_again(self):
        usual = self.keep_one()
        self.run_it(trace=[usual, "run 2"])
        kept = Path(self.json("show", "1")["jobs"][0]["workspace"])
        self.assertEqual((kept / "data").read_text(), "run 1\n")
        self.assertEqual(self.traced("shell", "1", "--", "sh", "-c", f"(pwd -P; sh tool; cat {kept}/data) >> $TRACE"),
                         [usual, "run 1", "run 1"])
        self.assertEqual(self.traced("rerun", "1", "--from-step", "second"), ["run 1"])
        self.assertEqual(list(self.state.glob("work/*/*")), [])

    def test_a_kept_job_does_not_open_while_another_has_its_path(self):
        self.keep_one()
        other = self.start_held()
        self.wfrun("shell", "1", "--", "true", status=2, has=["in use by a job of run 2; try again"])
        self.wfrun("rerun", "1", "--from-step", "second", status=1, has=["in use by a job of run 2; try again"])
        self.flag("go")
        self.assertEqual((other.wait(120), self.trace()[-1]), (0, "run 2"))
        self.assertEqual(self.traced("rerun", "3", "--from-step", "second"), ["run 1"])

    def test_a_killed_run_gives_it_up(self):
        self.yaml_steps(STEPS)
        killed = self.start_held()
        usual = self.trace()[0]
        killed.send_signal(signal.SIGKILL)
        killed.wait()
        self.run_it(trace=[usual, "run 2"])
        self.assertEqual([path.read_text() for path in self.state.glob("work/1/**/data")], ["run 1\n"])
        self.wfrun("gc")
        self.assertEqual(list(self.state.glob("work/*")), [])

    def test_a_killed_shell_loses_nothing(self):
        usual = self.keep_one()
        self.trace_file.write_text("")
        shell = subprocess.Popen([self.program, "shell", "1", "--", "sh", "-c", "echo in >> $TRACE; sleep 300"], cwd=self.repo,
                                 env=self.env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(shell.kill)
        self.wait_until(self.trace, "the shell is open")
        self.wfrun("shell", "1", "--", "true", status=2, has=["in use by another shell"])
        shell.send_signal(signal.SIGKILL)
        shell.wait()
        self.assertEqual(self.traced("shell", "1", "--", "sh", "-c", "(pwd -P; sh tool) >> $TRACE"), [usual, "run 1"])

    def test_what_a_stray_process_has_put_there_is_not_seen(self):
        self.yaml_steps('- run: echo "$PWD$(ls)" >> $TRACE')
        self.run_it()
        usual = self.trace()
        self.write(f"{usual[0]}/stray", "")
        self.run_it(trace=usual)
