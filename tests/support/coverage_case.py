"""What the tests of the coverage recipe share."""

import xml.etree.ElementTree

from harness import Case

SIGN = "int sign(int n) {\nif (n < 0)\nreturn -1;\nif (n == 0)\nreturn 0;\nreturn 1;\n}\n"
MAIN = "int sign(int);\nint main(int count, char **words) {\nreturn sign(count - 2) > 1;\n}\n"


class CoverageCase(Case):
    def pipeline(self, test, collect="", report="html = false", job=""):
        """`test` is a script, or with a bracket at its end the Lua of steps."""
        steps = test if test.endswith(")") else f"[==[{test}]==]"
        self.lua(f"""local coverage, pytest = require("wfrun.coverage"), require("wfrun.pytest")
            local test = wf.job("test", {{ {job} steps = {{ wf.checkout(), {steps}, coverage.collect({{ {collect} }}) }} }})
            return wf.workflow({{ jobs = {{ wf.job("report", {{ needs = test, steps = {{ coverage.report({{ {report} }}),
              wf.upload({{ name = "report", path = "coverage-report", when = "always()" }}) }} }}) }} }})""")

    def branch_off(self):
        self.commit()
        self.sh("git checkout -qb topic")

    def reports(self):
        """The folder of the last run's."""
        self.sh("rm -rf ../report")
        self.wfrun("artifacts", "--name", "report", "--output", "../report")
        return self.scratch / "report"

    def check_totals(self, lines, ran):
        """Each format must give them. lcov reads its own."""
        folder = self.reports()
        self.assertIn(f"| All | {lines} | {100 * ran / lines:.1f}% |", (folder / "coverage.md").read_text())
        self.assertIn(f"({ran} of {lines} line", self.sh("lcov --summary ../report/lcov.info 2>&1"))
        cobertura = xml.etree.ElementTree.parse(folder / "cobertura.xml").getroot()
        self.assertEqual((cobertura.get("lines-valid"), cobertura.get("lines-covered")), (str(lines), str(ran)))
        self.assertEqual([source.text for source in cobertura.iter("source")], ["."])
        return folder

    def pages(self, folder):
        return "".join(page.read_text() for page in (folder / "html").glob("*.html"))
