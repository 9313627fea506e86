"""A run in which a stored copy stood in for an unreachable server is incomplete, until it has the server's."""

import hashlib
import re

from git_server import RemoteCase

CALLED = "on: workflow_call\njobs: {j: {runs-on: linux, steps: [{run: echo %s >> $TRACE}]}}"


class Stale(RemoteCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve()
        self.first = self.release("one")

    def release(self, word):
        self.write("../hub/files/data", word)
        self.publish("acme/tool", {"called.yml": CALLED % word})
        return self.publish_action("acme/tool", word)

    def go_stale(self, *words):
        """Runs with the server, and again without it once that has something newer. Gives the suggested command."""
        self.server.down = False
        self.run_it(*words, trace=["one"])
        self.release("two")
        self.server.down = True
        command, = re.findall(r"Next: wfrun (.*)\n\Z", self.run_it(*words, status=3, trace=["one"]))
        return command.split()

    def complete(self, command):
        self.server.down = False
        self.wfrun(*command)
        self.assertEqual(self.trace()[-1], "two")

    def missing(self):
        return [item["kind"] for item in self.json("show")["missing"]]

    def test_an_action(self):
        self.yaml_steps("- uses: acme/tool@v1")
        command = self.go_stale()
        self.assertEqual(self.missing(), ["stale_ref"])
        self.run_it("--offline", trace=["one"])
        self.server.down = False
        self.wfrun("rerun", "2", status=3, has=[f"v1 of {self.server.url}/acme/tool could not be fetched"])
        self.wfrun("rerun", "2", "--current", "--failed", status=3, has=["older source"])
        self.complete(command)

    def test_a_called_workflow(self):
        self.yaml("call: {uses: acme/tool/called.yml@main}")
        self.complete(self.go_stale())

    def test_a_run_at_a_ref_is_completed_at_that_ref(self):
        self.yaml_steps("- uses: acme/tool@v1")
        self.commit()
        self.yaml_steps("- run: exit 1")
        self.assertEqual(self.go_stale("--ref", "main"), ["rerun", "2", "--ref", "main"])
        self.wfrun("rerun", status=3, has=["Next: wfrun rerun 3 --ref main\n"])
        self.complete(["rerun", "3", "--ref", "main"])

    def fetching(self, keys="", then=""):
        self.lua(f"""return wf.workflow({{ jobs = {{ wf.job("a", {{ steps = {{
            wf.step({{ run = function(ctx) ctx:fetch({{ url = "{self.server.url}/files/data", retries = 0, {keys} }}) end }}),
            wf.step({{ name = "use", run = 'echo $(cat data) >> "$TRACE"; {then}' }}) }} }}) }} }})""")

    def test_a_download(self):
        self.fetching()
        command = self.go_stale()
        self.assertEqual((command, self.missing()), (["rerun", "2", "--failed"], ["stale_download"]))
        self.run_it("--offline", trace=["one"])
        self.complete(command)

    def test_a_download_stays_stale_in_a_kept_workspace(self):
        self.fetching(then=f"test -e {self.scratch}/fixed")
        self.run_it(status=1)
        self.server.down = True
        self.run_it(status=1)
        (self.scratch / "fixed").touch()
        self.wfrun("rerun", "--from-step", "use", status=3, has=["stored copy of a download"])

    def test_what_a_commit_or_a_checksum_names_is_never_stale(self):
        self.yaml_steps(f"- uses: acme/tool@{self.first}")
        self.fetching(f'sha256 = "{hashlib.sha256(b"one").hexdigest()}"')
        for down in (False, True):
            self.server.down = down
            for workflow in ("ci.yml", "ci.lua"):
                self.wfrun(workflow, *self.run_words()[1:], lacks=["warning"])
        self.assertEqual(self.trace(), ["one"] * 4)
