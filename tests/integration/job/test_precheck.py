"""The early warnings: what is sure to go wrong in a job."""

import json
import os
import shutil

from harness import Case


class Precheck(Case):
    def early(self, *words, status=0, file=None):
        """Gives the early warnings of a run."""
        output = self.wfrun(file or "ci.yml", "--isolation", "host", "--json", *words, status=status)
        events = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        return [event["message"] for event in events if event.get("early")]

    def test_missing_values_are_named_once_before_the_job_starts(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              strategy: {matrix: {n: [1, 2, 3]}}
              env: {A: "${{ secrets.NPM_TOKEN }}", B: "${{ secrets.GITHUB_TOKEN }} ${{ secrets.given }}"}
              steps:
                - run: echo started ${{ format('{0}', secrets.OTHER) }} ${{ vars.REGOIN }}
                - {if: matrix.n == 3, run: "echo ${{ secrets.LAST }}"}""")
        words = ["--secret", "GIVEN=made-up", "--var", "REGION=north", "--parallel", "1"]
        self.assertEqual(self.early(*words), [
            "a: the secrets NPM_TOKEN, OTHER will be empty. Add --secret NPM_TOKEN --secret OTHER",
            "a: the var REGOIN (did you mean 'REGION'?) will be empty. Add --var REGOIN=VALUE",
            "a: the secret LAST will be empty. Add --secret LAST"])
        output = self.run_it(*words)
        self.assertLess(output.index("NPM_TOKEN, OTHER will be empty"), output.index("==>"))

    def test_the_operand_or_key_that_is_sure_to_be_used_counts(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              strategy: {matrix: {name: [C]}}
              steps:
                - run: echo ${{ secrets.FIRST || secrets.A }} ${{ github.event_name == 'push' && secrets.B }}
                - run: echo ${{ secrets[matrix.name] }} ${{ secrets.GIVEN || secrets.D }} ${{ github.token || secrets.E }}
                - run: echo ${{ env.X || secrets.F }} ${{ (secrets.G || secrets.H) != '' }} ${{ secrets[env.Y] }}""")
        self.assertEqual(self.early("--secret", "GIVEN=made-up"),
                         ["a: the secrets A, B, C will be empty. Add --secret A --secret B --secret C"])

    def test_what_may_be_missing_or_may_not_run_is_not_named(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              env: {KEY: "${{ secrets.A }}", HAS: "${{ secrets.B != '' }}"}
              steps:
                - run: echo ${{ secrets.B }} ${{ secrets.C || 'x' }} ${{ false && secrets.D }} ${{ vars.E }}
                - {if: env.KEY != '', run: "echo ${{ secrets.F }}"}
                - {if: vars.E, run: echo}
                - {if: failure(), run: "echo ${{ secrets.G }}"}
                - {if: "github.ref == 'refs/heads/other'", run: "echo ${{ secrets.H }}"}
                - {if: "hashFiles('x') != ''", shell: pwsh, run: "echo ${{ secrets.I }}"}
                - {id: stubbed, run: "echo ${{ secrets.J }}"}
            skipped: {if: false, runs-on: ubuntu-latest, steps: [run: "echo ${{ secrets.K }}"]}
            foreign: {runs-on: windows-latest, steps: [run: "echo ${{ secrets.L }}"]}
            whole: {runs-on: ubuntu-latest, steps: [run: "echo ${{ secrets.M }}"]}""")
        self.assertEqual(self.early("--stub", "stubbed", "--stub", "job:whole"), [])

    def test_a_called_job_names_the_secret_that_its_caller_passes(self):
        self.write(".github/workflows/called.yml", """
            on: {workflow_call: {secrets: {token: {}, optional: {}}}}
            jobs: {b: {runs-on: ubuntu-latest, steps: [run: "echo ${{ secrets.token }} ${{ secrets.optional }}"]}}""")
        self.write(".github/workflows/one.yml", """
            on: push
            jobs: {a: {uses: ./.github/workflows/called.yml, secrets: {token: "${{ secrets.NPM }}"}}}""")
        self.write(".github/workflows/two.yml", "on: push\njobs: {a: {uses: ./.github/workflows/called.yml, secrets: inherit}}")
        self.write(".secrets", "NPM=made-up\ntoken=made-up\n")
        unread = ", or --secret-file .secrets, which this run does not read unasked"
        self.assertEqual(sorted(self.early(file="push")), [
            "one/a/b: the secret NPM will be empty. Add --secret NPM" + unread,
            "two/a/b: the secrets token, optional will be empty. Add --secret token --secret optional" + unread])
        self.assertEqual(self.early("--secret-file", ".secrets", file="push"),
                         ["two/a/b: the secret optional will be empty. Add --secret optional"])

    def test_a_missing_shell_or_node_is_named_unless_a_step_may_install_it(self):
        (self.scratch / "bin").mkdir()
        for name in ("bash", "git"):
            os.symlink(shutil.which(name), self.scratch / "bin" / name)
        self.env["PATH"] = str(self.scratch / "bin")
        self.write("../action/action.yml", "runs: {using: node20, main: main.js}")
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              steps: [run: 'true', {shell: pwsh, run: x}, {shell: pwsh, run: y}, uses: some/action@v1]
            b:
              runs-on: ubuntu-latest
              steps: [run: echo install PowerShell, {shell: pwsh, run: x}]""")
        self.assertEqual(self.early("--action", "some/action@v1=../action", status=1), [
            "a: the step at ci.yml:5:26 needs PowerShell, and the job's PATH has no pwsh. Install it, or add --stub",
            "a: the step at ci.yml:5:72 needs Node.js, and the job's PATH has no node. Install it, or add --stub"])
