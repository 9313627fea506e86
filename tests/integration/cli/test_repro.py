"""wfrun repro, against a loopback server."""

import os
import pty
import subprocess
import time

import github_api
from git_server import RemoteCase

TOKEN = "ghp_the-token"
FLOW = """
    on: [push, pull_request]
    jobs:
      version:
        runs-on: ubuntu-latest
        outputs: {tag: "${{ steps.it.outputs.tag }}", other: x}
        steps: [{id: it, run: 'echo version >> $TRACE; echo tag=v1 >> $GITHUB_OUTPUT'}]
      build:
        name: Build it
        needs: version
        runs-on: ubuntu-latest
        outputs: {unread: x}
        steps:
          - run: echo build ${{ needs.version.outputs.other }} >> $TRACE; mkdir -p out/bín; echo rebuilt > out/bín/app
          - {uses: actions/upload-artifact@v4, with: {name: app, path: out}}
      lint:
        runs-on: ubuntu-latest
        steps: [{run: echo lint >> $TRACE}]
      test:
        needs: [version, build]
        uses: ./.github/workflows/test.yml
        with: {tag: "${{ needs.version.outputs.tag }}"}
        secrets: inherit
      deploy:
        needs: test
        runs-on: ubuntu-latest
        steps: [{run: echo deploy >> $TRACE}]
"""
CALLED = """
    on: {workflow_call: {inputs: {tag: {type: string}}}}
    jobs:
      shard:
        runs-on: ubuntu-latest
        strategy: {matrix: {n: [1, 2, 3, 4], os: [a]}, fail-fast: false, max-parallel: 1}
        steps:
          - uses: actions/checkout@v4
          - {uses: actions/download-artifact@v4, with: {name: app}}
          - id: unit
            run: |
              echo test ${{ matrix.n }} ${{ inputs.tag }} $(cat bín/app source) ${{ secrets.KEY }} >> $TRACE
              env; grep -q fixed source
          - {if: always(), uses: actions/upload-artifact@v4, with: {name: "log-${{ matrix.n }}", path: source}}
"""


def results(*shards):
    return {"version": "success", "Build it": "success", "lint": "success",
            **{f"test / shard ({n}, a)": result for n, result in enumerate(shards, 1)}, "deploy": "skipped"}


class Repro(RemoteCase):
    def setUp(self):
        super().setUp()
        self.env = {name: value for name, value in self.env.items() if not name.startswith(("GH_", "GITHUB_"))}
        self.blobs = github_api.Server(self.hub, self.env)
        self.api = github_api.Server(self.hub, self.env, TOKEN, self.blobs)
        for server in (self.api, self.blobs):
            self.addCleanup(server.stop)
        self.use_gh("exit 1")
        self.env |= {"GITHUB_SERVER_URL": self.api.url, "GH_TOKEN": TOKEN, "PATH": f"{self.scratch}/bin:{self.env['PATH']}"}
        self.publish("acme/app", {".github/workflows/ci.yml": FLOW, ".github/workflows/test.yml": CALLED, "source": "base"})
        self.sh(f"git pull -q {self.hub}/acme/app; git remote set-url origin {self.api.url}/acme/app")
        self.api.run["head_sha"] = self.publish("acme/app", {"source": "old"})
        self.api.add_attempt(results("success", "failure", "cancelled", "success"))
        self.api.add_artifact("app", {"bín/app": "binary\n"}, 3)
        self.api.add_artifact("log-1", {"log": "one"}, 7)
        self.api.add_artifact("log-2", {"log": "two"}, 9)

    def use_gh(self, script):
        self.write("../bin/gh", f"#!/bin/sh\n{script}\n")
        (self.scratch / "bin/gh").chmod(0o755)

    def words(self, url=""):
        return ["repro", self.api.run_url + url, *self.run_words()[1:]]

    def repro(self, *args, url="", trace=None, status=1, **checks):
        self.trace_file.write_text("")
        output = self.wfrun(*self.words(url), *args, status=status, **checks)
        if trace is not None:
            self.assertEqual(self.trace(), trace, output[-3000:])
        return output

    def refused(self, *texts, args=(), url=""):
        self.repro(*args, url=url, status=2, has=texts, lacks=[TOKEN], trace=[])
        self.assertEqual([*self.state.glob("runs/*"), *self.state.glob("sources/github-*")], [])

    def test_from_the_url_to_the_fix(self):
        self.write(".secrets", "KEY=key\n")
        output = self.repro("--inherit-env", trace=["version", "test 2 v1 binary old key"], lacks=[TOKEN],
                            has=["the step 'Unit' failed on GitHub", "for its outputs, which test reads", "payload is made"])
        self.assertLess(output.index("taken to be from build"), output.index("GITHUB_RUN_ID=9876543210"))
        self.assertIn("GITHUB_REF=refs/heads/topic", output)
        self.assertEqual((self.blobs.tokens, self.stored_files_with(TOKEN)), ({None}, []))
        self.assertNotIn("/blob/3", self.blobs.files)
        self.assertIn("--no-publish", self.json("show")["flags"])
        self.wfrun("why", has=["Build it: reused"])
        self.wfrun("show", "1", has=["test / shard (2, a)"])
        self.wfrun("shell", "--", "sh", "-c", "cat bín/app; env", has=["binary"], lacks=[TOKEN])
        self.trace_file.write_text("")
        self.wfrun("rerun", "--failed", status=1)
        self.write("source", "fixed")
        self.wfrun("rerun", "--from-step", "unit", "--current", status=3)
        self.assertEqual(self.trace(), ["test 2 v1 binary old key", "test 2 v1 binary fixed key"])
        self.wfrun("rerun", "--current")
        self.assertLessEqual({"lint", "deploy", "test 3 v1 rebuilt fixed key"}, set(self.trace()))

    def test_outputs_from_a_flag_and_no_clone(self):
        self.repo = self.scratch / "elsewhere"
        self.write(".secrets", "KEY=key\n")
        self.repro("--job-output", "version.tag=given", trace=["test 2 given binary old"],
                   has=["version.other is empty", "not in a clone"])
        self.wfrun("shell", "--", "git", "rev-parse", "HEAD", has=[self.api.run["head_sha"]])
        self.wfrun("bundle", "--output", "run.wfrun")
        self.wfrun("replay", "run.wfrun", "--failed", *self.run_words()[1:], status=1)
        self.assertEqual(self.trace(), ["test 2 given binary old"] * 2)
        self.repro("--job-output", "version.tga=x", status=2, has=["did you mean 'tag'"])

    def test_attempts_and_jobs(self):
        self.api.add_attempt(results("failure", "success", "failure", "success"))
        given = ["--job-output", "version.tag=v"]
        self.repro(*given, trace=["test 1 v binary old", "test 3 v binary old"], has=["attempt 2"])
        self.repro(*given, url="/attempts/1", trace=["test 2 v binary old"])
        self.repro(*given, url="/job/205?pr=3#step:1:2", trace=["test 3 v binary old"])
        self.repro(*given, url="/job/104", trace=["test 2 v binary old"])
        self.repro(url="/job/200", status=2, has=["that job has not failed"])

    def test_the_plan_alone_and_a_run_without_failures(self):
        self.repro("--plan", status=0, trace=[], has=["test / shard (2, a)"])
        self.assertEqual((self.json("runs"), self.blobs.files), ([], {}))
        self.api.add_attempt(results(*["success"] * 4))
        self.refused("no job has failed")

    def test_a_job_that_does_not_run_here_is_no_pass(self):
        flow = FLOW.replace("lint:", "lint:\n        if: github.event.forced")
        self.api.run["head_sha"] = self.publish("acme/app", {".github/workflows/ci.yml": flow})
        self.api.add_attempt({"lint": "failure"})
        self.repro(status=3, has=["lint failed before, and did not run now, as its condition is false"])
        self.api.add_attempt({"lint": "failure", "version": "failure"})
        self.repro(status=3, trace=["version"], has=["lint failed before"], lacks=["version failed before"])
        self.api.add_attempt({"renamed": "failure", "version": "failure"})
        self.repro(status=3, trace=["version"], has=["renamed failed before, but no job of the workflow has that name"])
        self.repro("--job", "version", status=0, trace=["version"])

    def test_a_failed_deployment_is_not_repeated_unasked(self):
        self.api.run["head_sha"] = self.publish("acme/app", {".github/workflows/ci.yml": """
            on: push
            jobs:
              ship: {runs-on: linux, environment: live, steps: [{run: 'echo shipped >> $TRACE'}]}"""})
        self.api.add_attempt({"ship": "failure"})
        self.repro(status=3, trace=[], has=["--environment live"])
        self.wfrun("rerun", "--failed", status=3)
        self.assertEqual(self.trace(), [])
        self.repro("--job", "ship", status=0, trace=["shipped"])

    def test_another_cell_does_not_stand_for_the_failed_one(self):
        self.repro("--matrix", "n=1", status=3, has=["test / shard (2, a) failed before, and did not run now"])
        self.api.run["head_sha"] = self.publish("acme/app", {".github/workflows/ci.yml": """
            on: push
            jobs:
              a:
                runs-on: ${{ matrix.os }}
                strategy: {matrix: {os: [linux, windows]}}
                steps: [{run: 'echo ${{ matrix.os }} >> $TRACE'}]"""})
        self.api.add_attempt({"a (linux)": "success", "a (windows)": "failure"})
        self.repro("--with-job", "a", status=3, trace=["linux"], has=["a (windows) failed before, and did not run now"])

    def test_names_that_are_cut_or_odd(self):
        long = "x" * 100
        self.api.run["head_sha"] = self.publish("acme/app", {".github/workflows/ci.yml": f"""
            on: push
            jobs:
              a:
                name: '[é*] %s \\ / ?'
                strategy: {{matrix: {{n: [1{long}, 2{long}]}}}}
                uses: ./.github/workflows/test.yml
                with: {{n: '${{{{ matrix.n }}}}'}}""", ".github/workflows/test.yml": """
            on: {workflow_call: {inputs: {n: {type: string}}}}
            jobs: {b: {runs-on: linux, steps: [{run: 'echo ${{ inputs.n }} >> $TRACE'}]}}"""})
        self.api.add_attempt({"[é*] %s \\ / ? (1xxx... / b": "success", "[é*] %s \\ / ? (2xxx... / b": "failure"})
        self.repro(status=0, trace=[f"2{long}"])

    def test_a_clone_token_in_an_answer_is_not_kept(self):
        self.api.run["repository"]["temp_clone_token"] = "clone-token"
        self.repro()
        self.assertEqual(self.stored_files_with("clone-token"), [])

    def test_a_called_workflow_is_taken_at_the_commit_that_it_had(self):
        called = "on: workflow_call\njobs: {x: {runs-on: linux, steps: [{run: echo %s >> $TRACE}]}}"
        then = self.publish("acme/flows", {"f.yml": called % "then"})
        self.publish("acme/flows", {"f.yml": called % "now"})
        self.api.run |= {"referenced_workflows": [{"path": "acme/flows/f.yml@main", "sha": then, "ref": "refs/heads/main"}],
                         "head_sha": self.publish("acme/app", {
                             ".github/workflows/ci.yml": "on: push\njobs: {a: {uses: acme/flows/f.yml@main}}"})}
        self.api.add_attempt({"a / x": "failure"})
        self.repro(status=0, trace=["then"])

    def test_bad_artifacts(self):
        artifact = self.api.artifacts[0]
        artifact[1] = github_api.zipped({"other": ""})
        self.refused("does not match its digest")
        del artifact[0]["digest"]
        for content, message in [(artifact[1][:-30], "damaged"), (github_api.zipped({"../x": ""}), "points outside"),
                                 (None, "has expired")]:
            artifact[1] = content
            self.refused(message, "--with-job build")
        artifact[0]["expired"] = True
        self.refused("the artifact app, which test/shard downloads, has expired", "--with-job build")
        self.repro("--with-job", "build", trace=["version", "build x", "test 2 v1 rebuilt old"])

    def test_an_artifact_that_may_be_the_failed_jobs_gives_way(self):
        self.api.artifacts[2][0]["created_at"] = github_api.moment(7)
        self.repro(has=["log-2 ("], lacks=["already has an artifact"])
        self.wfrun("artifacts", "--name", "log-2", "--output", "out")
        self.assertEqual([path.name for path in (self.repo / "out").rglob("*") if path.is_file()], ["source"])

    def test_the_token_goes_only_to_its_server(self):
        del self.env["GITHUB_SERVER_URL"]
        self.refused("404", "GITHUB_SERVER_URL=")
        self.assertEqual(self.api.tokens, {None})
        self.env["GITHUB_SERVER_URL"] = self.api.url
        self.api.pages_at = self.blobs.url
        self.refused("another server")
        self.assertEqual(self.blobs.tokens, set())

    def test_where_the_token_comes_from(self):
        self.env["GH_TOKEN"] = "stale"
        self.refused("401", "renew it")
        del self.env["GH_TOKEN"]
        self.refused("404", "set GH_TOKEN or GITHUB_TOKEN")
        self.use_gh(f'[ "$*" = "auth token --hostname 127.0.0.1:{self.api.server_port}" ] && echo {TOKEN}')
        self.repro("--plan", status=0)
        self.use_gh("exit 1")
        self.env["GITHUB_TOKEN"] = TOKEN
        self.repro("--plan", status=0)

    def test_refusals(self):
        self.refused("404", "check the URL", url="/attempts/7")
        self.refused("not the URL of a run", url="/nonsense/1")
        self.api.refusal = 403, "API rate limit exceeded", {
            "x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 86400}
        self.refused("rate limit", "minutes")
        self.api.refusal = 429, "Slow down", {"retry-after": 120}
        self.refused("try again in 2 minutes")
        self.api.refusal = None
        self.api.run["path"] = "../ci.yml"
        self.refused("not of a workflow file")
        self.api.run |= {"path": ".github/workflows/ci.yml", "head_sha": "1" * 40}
        self.refused("cannot be fetched")

    def come_from_a_fork(self):
        self.api.run |= {"event": "pull_request",
                         "head_repository": {"full_name": "stranger/app", "owner": {"login": "stranger"}}}
        self.api.others["pulls"] = [{"number": 7, "base": {"ref": "main"}, "head": {"ref": "topic"}}]

    def test_a_fork_needs_consent_and_stays_guarded(self):
        self.come_from_a_fork()
        self.write(".secrets", "KEY=key\n")
        self.refused("stranger/app", "--yes", "the pull request's head")
        self.sh(f"""cd {self.hub}/acme/app; git checkout -q --detach HEAD~; echo merged > new; git add new; git commit -qm Base
                    git merge -q --no-edit main; git update-ref refs/pull/7/merge HEAD""")
        self.repro("--yes", trace=["version", "test 2 v1 binary old"],
                   has=["GITHUB_REF=refs/pull/7/merge", "GITHUB_HEAD_REF=topic"])
        self.wfrun("shell", "--", "cat", "new", has=["merged"])
        self.wfrun("rerun", "--failed", "--current", status=1)
        self.assertEqual(self.trace()[2:], ["version", "build x", "test 2 v1 rebuilt base"])

    def test_a_forks_lua_is_refused(self):
        self.come_from_a_fork()
        self.api.run["head_sha"] = self.publish("acme/app", {
            ".github/workflows/ci.yml": "on: pull_request\njobs: {a: {uses: ./ci.lua}}",
            "ci.lua": 'local wf = require("wfrun") return wf.workflow({ jobs = { wf.job("x", { steps = {'
                      'wf.step({ run = "echo lua >> $TRACE" }) } }) } })'})
        self.api.add_attempt({"a / x": "failure"})
        self.refused("--allow lua", args=["--yes"])
        self.repro("--yes", "--allow", "lua", status=0, trace=["lua"])

    def test_a_terminal_is_asked_about_a_fork(self):
        self.come_from_a_fork()
        for answer, status, trace in [(b"n\n", 2, []), (b"y\n", 1, ["version", "test 2 v1 binary old"])]:
            ours, theirs = pty.openpty()
            self.addCleanup(os.close, ours)
            run = subprocess.Popen([self.program, *self.words(), "--quiet"], cwd=self.repo, env=self.env,
                                   stdin=theirs, stdout=theirs, stderr=theirs)
            os.close(theirs)
            shown = b""
            while b"[y/n]" not in shown:
                shown += os.read(ours, 4096)
            os.write(ours, answer)
            try:
                while os.read(ours, 4096):
                    pass
            except OSError:  # the other side has closed
                pass
            self.assertEqual((run.wait(60), self.trace()), (status, trace))
