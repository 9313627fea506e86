"""The coverage sample, as a user would meet it."""

import shutil

from harness import ROOT, Case


class Sample(Case):
    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "workflows/coverage", self.repo, dirs_exist_ok=True)
        self.commit()

    def workflow(self):
        return "ci/coverage.lua"

    def results(self):
        return {job["name"]: job["result"] for job in self.json("show")["jobs"]}

    def test_it_passes_and_then_takes_the_build_from_the_cache(self):
        self.run_it(has=["| All | 51 |", "| gcc -std"])
        self.run_it("--input", "threshold=100", status=1, has=["below the threshold of 100%", "Restored caches"],
                    lacks=["| gcc -std"])
        self.assertEqual(self.sh("git status --porcelain"), "")

    def test_a_change_is_judged_by_its_own_lines(self):
        self.sh("git checkout -qb topic; sed -i 's/^    default:/    case 0x21:\\n        return order != 0;\\n&/' src/order.c")
        self.run_it(status=1, has=["| src/order.c | 2 | 0.0% | 40-41 |", "changed-line coverage is 0.00%"])

    def test_the_bypass_skips_the_rest(self):
        self.run_it("--input", "docs_only=true")
        self.assertEqual(self.results(), {"build": "success", "test": "skipped", "coverage": "skipped"})

    def test_a_broken_test_is_red_with_its_lines_logs_and_cleanup(self):
        self.sh("sed -i 's/== 20/== 21/' tests/parse_test.c")
        self.run_it("-q", status=1, has=["tests/parse_test.c:6: check failed: v.parts[1] == 21", "--matrix shard=1"])
        self.wfrun("artifacts", "--name", "logs-1", "--output", "../logs")
        self.assertIn("check failed", (self.scratch / "logs/parse_test.log").read_text())
        failed = next(job for job in self.json("show")["jobs"] if job["result"] == "failure")
        self.assertEqual(self.sh(f"ls '{failed['workspace']}'").split(), ["Makefile", "README.md", "ci", "src", "tests"])
        self.assertEqual(self.sh("git status --porcelain"), " M tests/parse_test.c\n")

    def test_an_interrupt_in_the_middle_cleans_up(self):
        self.write("tests/a_test.c", """
            #include <stdlib.h>
            int main(void) { return system("echo ready >> $TRACE; sleep 300"); }""")
        run = self.start()
        self.wait_for("ready")
        self.interrupt(run)
        self.assertEqual(self.job_processes(), [])
        self.wfrun("logs", "--job", "test", "--matrix", "shard=1", has=["cancelled", "rm -rf build logs"])
        self.assertEqual(self.sh("git status --porcelain"), "?? tests/a_test.c\n")
