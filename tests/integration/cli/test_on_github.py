"""wfrun in a step on GitHub. The outer runner is wfrun too, or the test reads the commands itself."""

import json
import re
import signal
import subprocess

from harness import Case

WAIT = "until grep -q {} $TRACE; do sleep 0.02; done".format


class OnGitHub(Case):
    def setUp(self):
        super().setUp()
        self.summary = self.scratch / "summary.md"

    def enter_github(self):
        self.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(self.summary), "GITHUB_WORKSPACE": str(self.repo)}

    def jobs(self, **scripts):
        self.write("ci.yml", json.dumps({"on": "push", "name": "CI", "jobs": {
            job: {"runs-on": "ubuntu-latest", "steps": [{"name": f"step {n}", "run": run, "if": "always()"}
                                                        for n, run in enumerate(runs, 1)]} for job, runs in scripts.items()}}))

    def commands(self, output):
        return re.findall(r"^::.*", output, re.M)

    def test_parallel_jobs_come_one_after_another_and_the_first_as_it_runs(self):
        self.enter_github()
        self.jobs(a=[f"echo a1; {WAIT('go')}", "echo a2; echo a >> $TRACE"], b=[f"echo b1; {WAIT('a')}; echo b2"],
                  c=["printf c1", "echo c2; echo c >> $TRACE"], d=["seq 50000; echo d >> $TRACE"])
        run = self.start("--parallel", "4", "--log-limit", "0", stdout=subprocess.PIPE)
        live = [run.stdout.readline() for _ in range(4)]
        self.assertEqual(live[1:], [b"::group::a: step 1\n", b"a | ==> step 1\n", b"a | a1\n"])
        self.wait_for("c")
        self.wait_for("d")
        with self.trace_file.open("a") as trace:
            trace.write("go\n")
        output = (b"".join(live) + run.stdout.read()).decode()
        groups = re.findall(r"^::group::(.*)\n((?:[^:].*\n)*)::endgroup::\n", output, re.M)
        self.assertEqual(len(self.commands(output)), 2 * len(groups))
        self.assertEqual({title: re.sub(rf"(?m)^{title[0]} \| (==> .*\n)?", "", text) for title, text in groups},
                         {"a: step 1": "a1\n", "a: step 2": "a2\n", "b: step 1": "b1\nb2\n", "c: step 1": "c1\n",
                          "c: step 2": "c2\n", "d: step 1": "".join(f"{n}\n" for n in range(1, 50001))})
        self.assertRegex("".join(title[0] for title, _ in groups), "^aa(b|cc|d){3}$")

    def test_a_cancel_prints_what_waits_before_any_cleanup(self):
        self.enter_github()
        self.jobs(a=["echo a began; sleep 60"], b=["echo b began; sleep 60"])
        run = self.start("--parallel", "2", stdout=subprocess.PIPE)
        self.wait_until(lambda: sum("began" in log.read_text() for log in self.state.glob("runs/1/logs/*")) == 2, "both print")
        run.send_signal(signal.SIGINT)
        lines = []
        while not lines or not lines[-1].startswith("Cancelling"):
            lines.append(run.stdout.readline().decode() or self.fail(lines))
        self.assertEqual(lines[-6:-1],
                         ["::endgroup::\n", "::group::b: step 1\n", "b | ==> step 1\n", "b | b began\n", "::endgroup::\n"])

    def test_an_outer_runner_gets_the_failure_and_none_of_the_jobs_commands(self):
        self.write("src/a.c", "")
        self.write("inner.yml", r"""
            on: push
            name: Inner
            jobs:
              lint:
                runs-on: ubuntu-latest
                strategy: {matrix: {n: [1, 2]}, fail-fast: false}
                steps:
                - run: echo '::error file=src/a.c,line=3,endLine=4,title=A%3A b%2C c::100%25%0Awrong'; exit 1
              test:
                name: "::error::a|b"
                runs-on: ubuntu-latest
                steps:
                - name: Unit
                  run: |
                    echo "own **summary** $TOKEN" >> $GITHUB_STEP_SUMMARY
                    echo ::stop-commands::resume
                    printf 'x\r ::set-output name=a::1\nsay ##[set-output name=b;]1\n::add-mask::Inner\n'
                    echo "a.c:1:1: error: $TOKEN \`\`\`"; seq 50; exit 1
                  env: {TOKEN: "${{ secrets.TOKEN }}"}
            """)
        self.yaml(f"""
            a:
              runs-on: ubuntu-latest
              steps:
              - {{uses: actions/checkout@v4, with: {{path: own}}}}
              - id: it
                run: WFRUN_HOME=$RUNNER_TEMP/state {self.program} -C own inner.yml --isolation host -s TOKEN=$(echo hunter)2
              - {{if: always(), run: "echo '${{{{ join(steps.it.outputs.*) }}}}' >> $TRACE"}}
            """)
        self.run_it("--isolation", "host", status=1, trace=[""], lacks=["hunter2"])
        run = self.json("show")
        self.assertEqual([[note.get(key) for key in ("title", "file", "line", "end_line", "message")] for note in run["notes"]],
                         [["A: b, c", "src/a.c", "3", "4", "100%\nwrong"],
                          ["::error::a|b: Unit", None, None, None,
                           "a.c:1:1: error: *** ```\nerror: the command exited with status 1"]])
        self.assertEqual(len(run["jobs"][0]["steps"][1]["groups"]), 3)
        markdown, = (summary["markdown"] for summary in run["summaries"])
        for part in ("## Inner\n", "3 jobs failed", "````text\na.c:1:1: error: *** ```\n", "| FAILED | ::error::a\\|b |",
                     "own **summary** ***"):
            self.assertIn(part, markdown)

    def test_failures_go_first_within_githubs_limits(self):
        self.enter_github()
        self.env["GITHUB_WORKSPACE"] = str(self.scratch)
        self.summary.write_text("x" * 500_000)
        noise = "for n in $(seq 10); do echo ::error file=$0,line=$n::old; echo ::warning::$0 $n; done"
        self.jobs(a=[noise.replace("$0", "one.c"), noise.replace("$0", "two.c"),
                     "head -c 600000 /dev/zero | tr '\\0' y > $GITHUB_STEP_SUMMARY",
                     "echo small > $GITHUB_STEP_SUMMARY; echo last words; exit 1"])
        commands = self.commands(self.run_it("--quiet", status=1))
        self.assertEqual(commands[:2], ["::error title=a%3A step 4::last words%0Aerror: the command exited with status 1",
                                        "::error file=repo/one.c,line=1,title=a::old"])
        self.assertEqual(sorted(re.match(r"::(\w+)", command)[1] for command in commands), ["error"] * 10 + ["warning"] * 10)
        added = self.summary.read_text()[500_000:]
        self.assertRegex(added, "(?s)last words.*small.*is left out")
        self.assertNotIn("yyy", added)

    def test_a_block_of_code_that_one_summary_leaves_open_ends_with_it(self):
        self.enter_github()
        self.yaml_steps("""
            - run: printf '~~~~c\\n~~~\\nopen' > $GITHUB_STEP_SUMMARY
            - run: printf '~~~\\nclosed\\n~~~' > $GITHUB_STEP_SUMMARY""")
        self.run_it()
        self.assertRegex(self.summary.read_text(), r"open\n~~~~\n+### a\n+~~~\nclosed\n~~~\n+$")

    def test_an_annotation_has_the_failed_tests_of_a_report(self):
        self.enter_github()
        report = '<testsuite><testcase name="t1"><failure message="expected 3"/></testcase></testsuite>'
        self.write("t.sh", f"echo '{report}' > r.xml")
        self.steps('wf.checkout(), wf.step({ junit = "r.xml", run = "sh t.sh; exit 1" })')
        self.assertRegex(self.commands(self.run_it(status=1))[-1], "^::error .*status 1%0A.*Failed test t1: expected 3$")

    def test_an_invalid_workflow_json_and_a_summary_that_cannot_be_written(self):
        self.enter_github()
        self.yaml_steps("- rum: 'true'")
        self.assertRegex(self.commands(self.run_it(status=2))[-1], "^::error file=ci.yml,line=6::.*rum")
        self.jobs(a=["echo ::warning::w; echo ::stop-commands::resume; echo '##[error]no'"])
        output = self.run_it("--json", lacks=["##["])
        self.assertIn("##[error]no\n", "".join(json.loads(line).get("text", "") for line in output.splitlines()))
        self.assertFalse(self.summary.exists())
        self.summary.mkdir()
        self.run_it(has=["the run is not in the step's summary: cannot write", "a | ## [error]no"])
