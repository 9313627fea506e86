"""`wfrun logs` for some steps, and what a wrong name of a job or step is answered with."""

import json
import subprocess

from harness import Case


class Logs(Case):
    def setUp(self):
        super().setUp()
        self.write("both/action.yml", """
            runs:
              using: composite
              steps: [{run: echo inner good, shell: sh}, {name: Bad, run: echo inner bad; false, shell: sh}]""")
        self.yaml("""
            good:
              runs-on: ubuntu-latest
              steps: [{name: Build, run: echo built}, {run: echo excused; false, continue-on-error: true}]
            test:
              runs-on: ubuntu-latest
              needs: good
              strategy: {matrix: {n: [1, 2]}, fail-fast: false}
              steps:
              - uses: actions/checkout@v4
              - {uses: ./both, name: Both, if: matrix.n == 2}
              - {id: unit, name: Unit tests, run: 'echo unit ${{ matrix.n }}; exit $((${{ matrix.n }} - 1))', if: always()}
              - {name: Never, run: echo never, if: false}
              - {run: echo cleaned, if: always()}
            """)
        self.run_it("--parallel", "1", status=1)

    def test_failed_gives_each_failed_step_whole(self):
        verdict = "error: the command exited with status 1\n"
        self.assertEqual(self.wfrun("logs", "--failed"), f"==> Both / Bad\ninner bad\n{verdict}==> Unit tests\nunit 2\n{verdict}")
        self.assertEqual(self.wfrun("logs", "--failed", "--step", "unit"), f"==> Unit tests\nunit 2\n{verdict}")
        self.assertEqual(self.wfrun("logs", "--failed", "--job", "good"), "wfrun: nothing of that has failed in run 1\n")

    def test_a_job_that_failed_outside_its_steps_is_given_whole(self):
        self.yaml("a: {runs-on: ubuntu-latest, steps: [{run: echo fine}], outputs: {x: \"${{ fromJSON('{') }}\"}}")
        self.run_it(status=1)
        self.assertRegex(self.wfrun("logs", "--failed"), "^==> Run echo fine\nfine\nerror: ")

    def test_a_step_is_named_by_id_name_or_number(self):
        for name in ("unit", "UNIT TESTS", "3"):
            self.assertEqual(self.wfrun("logs", "--step", name, "--matrix", "n=1"), "==> Unit tests\nunit 1\n")
        self.wfrun("logs", "--step", "unit", has=["test (1) | unit 1\n", "test (2) | unit 2\n"], lacks=["cleaned"])
        self.wfrun("logs", "--step", "both", has=["==> Both\n==> Both / Run", "inner good", "inner bad"], lacks=["unit"])
        self.assertEqual(self.wfrun("logs", "--step", "never"), "wfrun: the step 'Never' was not run\n")
        pieces = [json.loads(line) for line in self.wfrun("logs", "--step", "build", "--json").splitlines()]
        self.assertEqual([(piece["id"], piece["step"], piece["text"]) for piece in pieces],
                         [("good", 1, "==> Build\n"), ("good", 1, "built\n")])

    def test_following_a_step_ends_with_it(self):
        self.yaml_steps("""
            - run: echo before
            - {id: it, run: 'echo first; echo started >> $TRACE; until grep -q go $TRACE; do sleep 0.02; done; echo second'}
            - run: echo after""")
        run = self.start()
        self.wait_for("started")
        with subprocess.Popen([self.program, "logs", "--follow", "--job", "a", "--step", "it"], cwd=self.repo, env=self.env,
                              stdout=subprocess.PIPE, text=True) as logs:
            lines = [logs.stdout.readline(), logs.stdout.readline()]
            self.trace_file.write_text("go\n")
            self.assertEqual(lines[1:] + logs.stdout.readlines(), ["first\n", "second\n"])
        self.assertEqual(run.wait(60), 0)

    def test_a_wrong_name_lists_the_right_ones(self):
        jobs = "no job 'tset' (did you mean 'test'?); its jobs are good, test"
        for command in ("logs", "why", "shell", "rerun", "ci.yml"):
            self.wfrun(command, "--job", "good", "--job", "tset", status=2, has=[jobs])
        self.sh("mkdir -p .github/workflows; cp ci.yml .github/workflows/a.yml; cp ci.yml .github/workflows/b.yml")
        self.wfrun("--job", "tset", status=2, has=["their jobs are good, test"])
        self.wfrun("logs", "--job", "test", "--matrix", "n=3", status=2, has=["it has 'test (1)', 'test (2)'"])
        self.wfrun("logs", "--job", "test", "--step", "lint", status=2, lacks=["Build"],
                   has=["the steps are 1 'Run actions/checkout@v4', 2 'Both', 3 'Unit tests' (unit), 4 'Never'"])
        self.wfrun("rerun", "--from-step", "lint", status=2,
                   has=["their steps are 1 (actions/checkout@v4), 'Both', 'unit', 'Never', 5 (echo cleaned)"])
