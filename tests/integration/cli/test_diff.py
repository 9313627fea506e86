"""wfrun show A --diff B, and wfrun report as a command. tests/servers opens the page."""

import os
import pty
import subprocess

import boxes
from git_server import RemoteCase
from harness import Case


def sides(pairs):
    return {pair["name"]: (pair["a"], pair["b"]) for pair in pairs}


class Diff(Case):
    def test_source_inputs_environment_results_and_times(self):
        self.lua("""
            return wf.workflow({ inputs = { code = { type = "number", default = 0 }, same = { default = "x" } }, jobs = {
              wf.job("a", { outputs = { code = "${{ inputs.code }}" }, steps = {
                wf.step({ name = "twice", run = "true" }), wf.step({ name = "twice", run = "exit ${{ inputs.code }}" }) } }),
              wf.job("b", { steps = {} }) } })""")
        self.commit()
        first = self.sh("git rev-parse HEAD").strip()
        self.run_it("--env", "MODE=fast", "-s", "KEY=first-secret")
        self.commit()
        self.write("new", "uncommitted")
        self.env["PASSED"] = "from-the-shell"
        self.run_it("--input", "code=3", "--env", "MODE=safe", "--env", "PASSED", "--strict", "-j", "a", status=1)
        found = self.json("show", "1", "--diff", "2")
        source = sides(found["source"])
        self.assertEqual(source["commit"], (first, self.sh("git rev-parse HEAD").strip()))
        self.assertEqual([bool(side) for side in source["uncommitted changes"]], [False, True])
        self.assertEqual(sides(found["inputs"]), {"code": ("0", "3"), "same": ("x", "x")})
        self.assertEqual(sides(found["environment"]), {
            "--secret KEY": ("(given)", None), "--env TRACE": ("(from the environment)",) * 2, "--env MODE": ("fast", "safe"),
            "--env PASSED": (None, "(from the environment)")})
        self.assertEqual([sides(found["options"])[flag] for flag in ("--strict", "--job")], [(None, "yes"), (None, "a")])
        self.assertEqual(sides(found["outputs"]), {"a: code": ("0", "3")})
        self.assertEqual({name: [side["result"] for side in pair] for name, pair in sides(found["jobs"][0]["steps"]).items()},
                         {"twice": ["success", "success"], "twice #2": ["success", "failure"]})
        output = self.wfrun("show", "1", "--diff", "latest", lacks=["first-secret", "from-the-shell"])
        for line in (rf"\* commit +{first[:12]} +\w{{12}}\n", r"\n  same +x +x\n", r"\* a +success +\S+s +failure +\S+s",
                     r"\*   twice #2 +success", r"\* b +success +\S+s +-\n"):
            self.assertRegex(output, line)
        self.assertNotIn("*", self.wfrun("show", "--diff", "2"))

    def test_inputs_from_a_file_are_named_only(self):
        self.lua('return wf.workflow({ inputs = { word = {} }, jobs = { wf.job("a", { steps = {} }) } })')
        self.write("../inputs", "word=from-the-file\n")
        self.run_it("--input-file", "../inputs")
        self.wfrun("show", "--diff", "1", has=["word", "../inputs"], lacks=["from-the-file"])

    def test_a_missing_run_is_an_error(self):
        self.steps("")
        self.run_it()
        self.wfrun("show", "1", "--diff", "7", status=2, has=["there is no run 7"])
        self.wfrun("show", "1", "--diff", "main", status=2, has=["'main' is not a run's number"])


class Remotes(RemoteCase):
    def test_a_ref_that_has_moved(self):
        commits = []
        for text in ("one", "two"):
            commits.append(self.publish("acme/lib", {"file": text}))
            self.check_out("repository: acme/lib, ref: main", ":")
            self.run_it()
        self.assertEqual(list(sides(self.json("show", "1", "--diff", "2")["remotes"]).values()), [tuple(commits)])


class Images(boxes.BoxCase):
    def test_an_image_that_only_one_run_used(self):
        for keys in ("", f"container: {self.image('tiny')},"):
            self.yaml(f"a: {{runs-on: ubuntu-latest, {keys} steps: [{{run: 'true'}}]}}")
            self.run_it()
        self.assertRegex(self.wfrun("show", "1", "--diff", "2"), r"Images\n\* \S*tiny:1 +- +[0-9a-f]{12} \(builtin\)\n")


class Report(Case):
    def test_where_the_page_goes(self):
        self.steps('wf.step({ run = "echo needle-$((6 * 7)) ${{ secrets.S }}" })')
        self.run_it("-s", "S=hush-hush")
        page = self.wfrun("report", has=["<!DOCTYPE html>", "needle-42 ***"], lacks=["hush-hush"])
        self.write("../page.html", "an older one")
        self.wfrun("report", "1", "--output", "../page.html")
        self.assertEqual((self.scratch / "page.html").read_text(), page)
        reader, writer = pty.openpty()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        subprocess.run([self.program, "report"], cwd=self.repo, env=self.env, stdout=writer, check=True)
        with open(os.read(reader, 4096).strip(), encoding="utf-8") as stored:
            self.assertEqual(stored.read(), page)

    def test_a_page_that_cannot_be_whole_is_an_error(self):
        self.steps('wf.step({ run = "seq 100000" })')
        self.run_it("-q")
        self.wfrun("report", "-o", "/dev/full", status=1, has=["No space left"])
        self.wfrun("report", "-o", "none/page.html", status=2, has=["cannot write", "none/page.html"])
        (self.state / "runs/1/logs/1.log").unlink()
        self.wfrun("report", "-o", "page.html", status=2, has=["logs/1.log"])
        self.assertEqual(list(self.repo.glob("page*")), [])
