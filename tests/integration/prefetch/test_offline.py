"""wfrun fetch, and runs with --offline."""

import json
import subprocess

from git_server import RemoteCase
from harness import WFRUN

CALLED = "on: workflow_call\njobs: {j: {runs-on: linux, steps: [{uses: acme/deep@v1}]}}"


class Offline(RemoteCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve()
        for name in ("tool", "deep", "nested"):
            self.publish_action(f"acme/{name}", name)
        self.publish("acme/far", {"w.yml": CALLED}, "git tag v1")
        self.publish("acme/inner", {"file": "inner\n"})
        self.publish("acme/lib", {"file": "lib\n"},
                     "git -c protocol.file.allow=always submodule -q add ../inner; git commit -qm Inner\n"
                     "git branch x; git branch y")

    def fetched(self, *args):
        run = subprocess.run([WFRUN, "fetch", self.workflow(), "--json", *args], cwd=self.repo, env=self.env, capture_output=True)
        return sorted((need["state"], need["kind"], need["name"]) for need in json.loads(run.stdout))

    def test_all_that_is_missing_is_listed_at_once_and_fetch_gets_it(self):
        self.write("local/action.yml", "runs: {using: composite, steps: [{uses: acme/nested@v1}]}")
        self.yaml("""
            call: {uses: acme/far/w.yml@v1}
            a:
              needs: call
              runs-on: linux
              strategy: {matrix: {ref: [x, y]}, max-parallel: 1}
              steps:
                - uses: actions/checkout@v4
                - uses: acme/tool@v1
                - uses: ./local
                - {uses: actions/checkout@v4, with: {repository: acme/lib, ref: '${{ matrix.ref }}', submodules: true}}
                - run: cat inner/file >> $TRACE""")
        self.run_it("--offline", "--var", "A=b c", status=2, trace=[], has=[
            "ci.yml:3:16: error: the workflow acme/far/w.yml@v1 is not", "the action acme/tool@v1", "local/action.yml:1:",
            "the repository acme/lib@x", "the repository acme/lib@y", "5 things are missing",
            "wfrun fetch ci.yml --env TRACE --var 'A=b c'\n"])
        self.assertEqual(self.server.requests, [])
        self.assertEqual([need[0] for need in self.fetched()], ["ready"] * 6)
        self.server.down = True
        self.server.requests.clear()
        self.run_it("--offline", trace=["deep"] + ["tool", "nested", "inner"] * 2, lacks=["cannot be reached"])
        self.assertEqual(self.server.requests, [])

    def test_what_will_not_run_is_not_missed(self):
        self.yaml("""
            windows: {runs-on: windows-latest, steps: [{uses: acme/tool@v1}]}
            release: {if: github.event_name == 'release', runs-on: linux, steps: [{uses: acme/tool@v1}]}
            after: {needs: release, uses: acme/far/w.yml@v1}
            a:
              runs-on: linux
              steps:
                - {uses: acme/nested@v1, if: vars.NESTED}
                - uses: acme/absent@v1
                - run: echo ran >> $TRACE""")
        self.run_it("--offline", "--stub", "acme/absent", trace=["ran"], lacks=["matched nothing"])
        self.run_it("--offline", "--stub", "acme/absent", "--var", "NESTED=1", status=2, has=["1 thing is missing"])
        self.assertEqual([need for need in self.fetched() if need[0] != "ready"], [("missing", "action", "acme/absent@v1")])
        self.assertEqual(self.fetched("-j", "a", "--stub", "acme/absent"), [("ready", "action", "acme/nested@v1")])

    def test_fetch_says_what_it_cannot_know(self):
        self.steps("""wf.step({ id = "s", run = function(ctx) ctx:output("ref", "y") end }),
            wf.checkout({ repository = "acme/lib", ref = "${{ steps.s.outputs.ref }}" }),
            wf.step({ run = function(ctx) note(ctx:checkout({ repository = "acme/inner" }) ~= nil) end })""")
        self.wfrun("fetch", "ci.lua",
                   has=["Cannot be known before running:", "its 'ref' is chosen during the run", "functions of a"])
        self.run_it("--offline", status=1, has=["acme/inner: no copy is stored", "wfrun fetch"], lacks=["acme/lib: no copy"])
        self.run_it(trace=["true"])
        self.run_it("--offline", trace=["true"])

    def test_more_history_than_is_stored_is_missing(self):
        self.check_out("repository: acme/lib", ":")
        self.run_it()
        self.check_out("repository: acme/lib, fetch-depth: 0", "git rev-list --count HEAD")
        self.run_it("--offline", status=2, has=["with that much history"])
        self.wfrun("fetch", "ci.yml")
        self.run_it("--offline", trace=["2"])
