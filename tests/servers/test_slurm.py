"""--executor slurm. Each test has a cluster to itself."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import boxes
import npm_packages
import scenarios
from slurm_cluster import Cluster
from git_server import RemoteCase
from harness import ROOT

SLURM = ("--executor", "slurm")
HANGS = """wf.step({ run = 'echo ready $SLURMD_NODENAME >> $TRACE; echo ready >> $TRACE; sleep 300' }),
           wf.step({ when = "always()", run = 'echo "${{ job.status }}" >> $TRACE' })"""
WAITS = """wf.step({ run = 'echo ready >> $TRACE; until [ -e $TRACE.go ]; do sleep 0.05; done' })"""


def children(pid, name):
    """The folders in /proc of the children that run this program."""
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            folders = [Path("/proc", child) for child in (task / "children").read_text().split()]
            found += [folder for folder in folders if (folder / "comm").read_text() == f"{name}\n"]
    return found


def is_alive(folder):
    with contextlib.suppress(OSError):
        return bool((folder / "cmdline").read_bytes())
    return False


class ClusterCase(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.console = self.scratch / "console"
        self.env = {name: value for name, value in self.env.items() if not name.startswith("SLURM")}

    def start_cluster(self, *args, **keys):
        self.cluster = Cluster(*args, **keys)
        self.addCleanup(self.cluster.end)
        self.launcher = [*self.cluster.enter, *self.launcher]
        self.env |= self.cluster.env

    def start_one_node(self):
        """For tests that name the node: Slurm passes over one on which a job has only just ended."""
        self.start_cluster()
        self.cluster.run("scontrol", "update", "nodename=n2", "state=drain", "reason=spare")

    def slurm(self, value):
        self.settings(json.dumps({"slurm": value}))

    def submit(self, *args, **checks):
        output = self.run_it(*SLURM, *args, **checks)
        self.assert_empty()
        return output

    def begin(self, *args, until="ready"):
        self.trace_file.write_text("")
        with self.console.open("w") as stdout:
            run = self.start(*SLURM, *args, stdout=stdout)
        if until:
            self.wait_for(until)
        return run

    def finish(self, run, status, *texts):
        self.assertEqual(run.wait(120), status, self.console.read_text())
        for text in texts:
            self.assertIn(text, self.console.read_text())

    def wait_to_see(self, text):
        self.wait_until(lambda: text in self.console.read_text(), f"the console shows {text!r}")

    def go(self):
        Path(f"{self.trace_file}.go").touch()

    def jobs(self):
        return {job["name"]: job for job in self.json("show")["jobs"]}

    def only_job(self):
        (job,) = self.cluster.queue("%i")
        return job

    def assert_empty(self):
        self.assertEqual([job for job in self.cluster.queue() if "COMPLETING" not in job], [])
        self.wait_until(lambda: not self.cluster.queue(), "the queue is empty")
        self.assertEqual(self.job_processes(), [])


class Running(ClusterCase):
    def test_the_twelve_shards_spread_and_give_what_they_give_locally(self):
        def outcome():
            shown = self.json("show")
            folder = self.scratch / f"artifacts-{shown['run']}"
            self.wfrun("artifacts", "--output", folder)
            tests = {path.parent.name: sorted(test.get("name") for test in ElementTree.parse(path).iter("testcase"))
                     for path in folder.glob("*/junit.xml")}
            self.assertEqual(len({artifact["id"] for artifact in shown["artifacts"]}), 12)
            return tests, {job["name"]: [(step["name"], step["outcome"]) for step in job["steps"]] for job in shown["jobs"]}

        self.start_cluster()
        shutil.copytree(ROOT / "workflows/sharded-tests", self.repo, dirs_exist_ok=True)
        self.commit()
        self.wfrun("ci/accelerator.lua", *SLURM)
        self.assert_empty()
        shards = [job for job in self.jobs().values() if "node" in job]
        self.assertEqual((len(shards), {job["node"] for job in shards}), (12, {"n1", "n2"}))
        self.assertEqual({job["devices"]["ids"][0] for job in shards}, {"0", "1"})
        there = outcome()
        self.wfrun("ci/accelerator.lua")
        self.assertEqual(outcome(), there)

    def test_a_job_has_the_runs_values_and_slurms_variables_without_seeing_the_repository(self):
        self.write("words.lua", "return { word = 'module' }")
        self.write("data", "tracked")
        self.lua("""local words = require("words")
            return wf.workflow({ jobs = {
              wf.job("a", { outputs = { x = "${{ steps.s.outputs.x }}" }, steps = { wf.checkout(),
                wf.step({ id = "s", run = function(ctx) ctx:output("x", words.word) end }),
                wf.step({ run = 'echo $(cat data) $SLURMD_NODENAME $SLURM_JOB_ID $SLURM_JOB_NAME "[$PRIVATE]" >> $TRACE' }) } }),
              wf.job("b", { needs = "a", steps = {
                wf.step({ run = 'echo ${{ NEEDS.A.outputs.X }} ${{ vars.v }} $k $K >> $TRACE' }) } }),
            } })""")
        self.commit()
        self.start_cluster(hidden=[self.repo, self.home])
        self.env["PRIVATE"] = "mine"
        self.submit("--var", "V=given", "--env", "k=small", "--env", "K=large", has=["a runs on n1, as Slurm job 1"],
                    trace=["tracked n1 1 a []", "module given small large"])
        self.assertEqual([self.jobs()["a"][key] for key in ("executor", "node", "executor_id")], ["slurm", "n1", "1"])

    def test_yaml_runs_in_the_sandbox_and_in_a_container(self):
        self.start_one_node()
        self.yaml(f"""
            a:
              runs-on: linux
              steps:
                - run: touch $HOME/left; echo x=sandbox >> $GITHUB_ENV; ls $(dirname $GITHUB_ENV)/../.. | wc -l >> $TRACE
                - run: echo $x $SLURMD_NODENAME >> $TRACE
            b:
              needs: a
              runs-on: linux
              container: {self.image("tiny")}
              steps:
                - run: echo x=$(cat /etc/release) >> $GITHUB_ENV
                - run: echo $x $SLURMD_NODENAME >> $TRACE; test -d /__w/_temp""")
        self.submit(trace=["1", "sandbox n1", "tiny n1"])
        self.assertFalse((self.home / "left").exists())

    def test_the_workflows_of_a_push_keep_their_names_and_artifacts(self):
        self.start_one_node()
        for name, on in (("a", "push"), ("b", "push"), ("tags", "{push: {tags: [v1]}}")):
            self.write(f".github/workflows/{name}.yml", f"""
                name: Of {name}
                on: {on}
                jobs:
                  test:
                    runs-on: linux
                    steps:
                      - run: echo $GITHUB_WORKFLOW $SLURMD_NODENAME | tee file >> $TRACE
                      - {{uses: actions/upload-artifact@v4, with: {{name: dist, path: file}}}}""")
        self.wfrun("push", *self.run_words()[1:], *SLURM, "--parallel", "1")
        self.assertEqual(self.trace(), ["Of a n1", "Of b n1"])
        self.assertEqual([each["workflow"] for each in self.json("artifacts")], ["a", "b"])

    def test_jobs_on_nodes_share_the_runs_origin(self):
        self.yaml("""
            a:
              runs-on: linux
              steps:
                - uses: actions/checkout@v4
                - run: git push -q origin HEAD:refs/tags/$SLURMD_NODENAME
            b:
              needs: a
              runs-on: linux
              steps:
                - uses: actions/checkout@v4
                - run: git fetch -q --tags origin; git tag >> $TRACE""")
        self.commit()
        self.start_cluster(hidden=[self.repo, self.home])
        self.submit(trace=["n1"], has=["to refs/tags/n1"])

    def test_jobs_on_nodes_see_the_writes_that_were_held(self):
        step = """
                - run: |
                    call() { curl -fsS -H "Authorization: token ${{ github.token }}" "$@"; }
                    url=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/comments
                    call $url -d "{\\"body\\": \\"$GITHUB_JOB\\"}"
                    call $url | grep -o '"body":"[ab]"' >> $TRACE"""
        self.yaml(f"""
            a:
              runs-on: linux
              steps: {step}
            b:
              needs: a
              runs-on: linux
              steps: {step}""")
        self.commit()
        self.start_cluster(hidden=[self.repo, self.home])
        self.submit(trace=[f'"body":"{job}"' for job in "aab"], has=["b: comment on"])

    def test_jobs_on_nodes_have_the_cache_and_artifact_services(self):
        scenario = ROOT / "tests/scenarios/services"
        for name in ("action-reaches-the-cache-service", "action-lists-the-runs-artifacts"):
            for path, text in scenarios.load(scenario / f"{name}.txt")[1].items():
                self.write(path, text)
        self.write("send/action.yml", "{name: send, runs: {using: node20, main: main.mjs}}")
        self.write("send/main.mjs", f"""import artifact from '{npm_packages.folder("@actions/artifact")}/lib/artifact.js';
                                        await artifact.uploadArtifact('sent', ['ci.yml'], '.');""")
        self.yaml("""
            a: {runs-on: linux, steps: [uses: actions/checkout@v4, uses: ./remember, uses: ./send]}
            b: {runs-on: linux, needs: a, steps: [uses: actions/checkout@v4, uses: ./remember, uses: ./list]}""")
        self.commit()
        self.start_cluster(hidden=[self.repo, self.home])
        self.submit("--share", str(npm_packages.installation("@actions/artifact")),
                    trace=["saved true", "restored objects", "sent"], has=["sent (1 file"])

    def test_output_arrives_live_and_whole(self):
        self.start_cluster(f"TaskProlog={self.scratch}/prolog")
        (self.scratch / "prolog").write_text("#!/bin/sh\necho print Welcome to the cluster\n")
        (self.scratch / "prolog").chmod(0o755)
        self.steps(r"""wf.step({ run = [[printf 'ea''rly\n']] }), """ + WAITS + r""",
                   wf.step({ run = [[seq 300000; printf 'a\0b\033wfrun\377\n'; head -c 3000000 /dev/zero | tr '\0' x]] })""")
        run = self.begin("--json")
        self.wait_to_see(r'"early\n"')
        self.assertIn("\nearly\n", self.wfrun("logs"))
        self.go()
        self.finish(run, 0)
        events = [json.loads(line) for line in self.console.read_text().splitlines()]
        expected = "".join(f"{n}\n" for n in range(1, 300001)) + "a\0b\033wfrun\ufffd\n" + "x" * 3000000 + "\n"
        arrived = "".join(event["text"] for event in events if event["type"] == "log" and event["step"] == 3)
        self.assertTrue(arrived == expected, arrived[-200:])

    def test_secrets_are_on_no_command_line_in_no_environment_and_in_no_shared_file(self):
        self.start_cluster()
        self.env["TOKEN"] = "hush-" + self.scratch.name
        self.steps("""wf.step({ run = [[echo "::add-mask::$(echo derived-value | rev)"; echo derived-value | rev]] }),
            wf.step({ run = [[echo "COPY=${{ secrets.TOKEN }}" >> $GITHUB_ENV; echo is ${{ secrets.TOKEN }}
              echo $0 > $TRACE.script; echo ready >> $TRACE; until [ -e $TRACE.go ]; do sleep 0.05; done; exit 1]] })""")
        run = self.begin("--secret", "TOKEN")
        token, script = self.env["TOKEN"].encode(), Path(Path(f"{self.trace_file}.script").read_text().strip())
        self.assertIn(token, script.read_bytes())
        holders = set()
        for path in [*Path("/proc").glob("[0-9]*/cmdline"), *Path("/proc").glob("[0-9]*/environ"),
                     *self.cluster.folder.rglob("*")]:
            try:
                holders |= {str(path)} if path.is_file() and token in path.read_bytes() else set()
            except OSError:
                continue
        self.assertEqual(holders, {f"/proc/{run.pid}/environ"})
        self.assertEqual(self.stored_files_with(self.env["TOKEN"]), [])
        self.go()
        self.finish(run, 1, "| is ***")
        for secret in (self.env["TOKEN"], "eulav-devired"):
            self.assertNotIn(secret, self.console.read_text())
            self.assertEqual(self.stored_files_with(secret), [])
        self.assertFalse(script.parent.exists())

    def test_shards_share_their_timings_and_must_agree(self):
        self.start_cluster()
        self.lua("""return wf.workflow({ jobs = { wf.job("a", { shards = 2, fail_fast = false, steps = {
            wf.step({ run = function(ctx) local items = { "a", "b", "c", os.getenv("ODD") and "shard" .. ctx.matrix.shard }
            ctx:each(ctx:shard(items), { workers = 1 }, function(worker, item) worker:sh({ "sleep", "0.01" }) end)
            end }) } }) } })""")
        self.submit(has=["0 timed"])
        self.submit(has=["3 timed"], lacks=["0 timed"])
        self.submit("--env", "ODD=1", status=1, has=["the shards were given different items"])

    def test_the_submitter_keeps_the_history_of_jobs_on_nodes(self):
        self.start_cluster()
        self.steps("""wf.step({ junit = "report.xml", run = function(ctx)
            ctx:sh(("echo '<testsuite><testcase name=\\"t%d\\" time=\\"2\\"/></testsuite>' > report.xml")
              :format(ctx.matrix.shard))
            ctx:metric("size", (ctx:base_metric("size") or 0) + ctx.matrix.shard)
            end })""", "shards = 2,")
        self.commit()
        self.submit()
        self.submit()
        [job] = self.json("history")["jobs"]
        self.assertEqual({test["name"]: test["seconds"] for test in job["tests"]}, {"t1": [2, 2], "t2": [2, 2]})
        self.assertEqual([metric["values"] for metric in job["metrics"]], [[1, 2], [2, 4]])

    def test_a_named_test_runs_in_one_shard(self):
        self.start_cluster()
        self.write("CMakeLists.txt", "project(it NONE)\nenable_testing()\nadd_test(one true)\nadd_test(two false)\n")
        self.steps('wf.checkout(), "cmake -B build", require("wfrun.ctest").step()', "shards = 2,")
        self.assertEqual(self.submit("--test", "one", has=["another shard runs"]).count("1 test passed"), 1)

    def test_a_stub_on_a_node_counts_for_strict(self):
        self.start_cluster()
        self.steps('wf.step({ id = "deploy", run = "exit 1" })')
        self.submit("--stub", "deploy", "--strict", status=1, has=["something was stubbed"], lacks=["matched nothing"])

    def test_a_workflow_that_loads_otherwise_on_the_node_does_not_pass_unnoticed(self):
        self.start_cluster()
        mark = self.cluster.disk / "mark"
        mark.touch()
        self.steps(f'wf.step({{ run = "true" }}), io.open("{mark}") and wf.step({{ run = "exit 1" }}) or nil')
        self.submit(status=1, has=["other steps when it is loaded there"])
        self.steps(f'wf.step({{ run = io.open("{mark}") and "exit 1" or "true" }})')
        self.submit(has=["another text"])

    def test_the_stored_run_can_be_read_and_repeated_there_or_here(self):
        self.start_one_node()
        self.lua("""return wf.workflow({ jobs = {
            wf.job("build", { steps = { wf.step({ run = "echo made > app; echo build >> $TRACE" }),
              wf.upload({ name = "app", path = "app" }) } }),
            wf.job("test", { needs = "build", steps = { wf.download({ name = "app" }),
              wf.step({ run = 'echo $(cat app) ${SLURMD_NODENAME:-here} | tee -a $TRACE; [ -e $TRACE.go ]' }) } }) } })""")
        self.submit(status=1, trace=["build", "made n1"])
        self.wfrun("logs", "--job", "test", has=["made n1"])
        self.wfrun("why", has=["test", "exited with status 1"])
        self.wfrun("report", "--output", "../page.html")
        self.assertIn("made n1", (self.scratch / "page.html").read_text())
        self.wfrun("shell", "--", "cat", "app", has=["made"])
        self.wfrun("rerun", "--failed", "--executor", "local", status=1)
        self.go()
        self.wfrun("rerun", "1", "--failed")
        self.assertEqual(self.trace(), ["build", "made n1", "made here", "made n1"])

    def test_a_night_is_silent_when_green_and_has_a_digest_when_red(self):
        self.start_one_node()
        self.steps('wf.step({ run = "echo on $SLURMD_NODENAME; [ ! -e $TRACE.go ]" })')
        self.commit()
        self.assertEqual(self.submit("--cron"), "")
        self.go()
        self.submit("--cron", status=1, has=["on n1", "--failed"])
        self.wfrun("cron", "ci.lua", *SLURM, "--schedule", "0 3 * * *", has=["--executor slurm", "SLURM_CONF="])

    def test_a_workspace_on_the_nodes_disk_can_be_opened_gone_on_in_and_collected(self):
        self.start_cluster()
        self.slurm({"workspaces": str(self.cluster.disk), "runners": {"far": {"constraint": "cpuonly"}}})
        self.yaml("""
            a:
              runs-on: far
              steps:
                - run: echo built > app; echo layered > $HOME/tool; echo $PWD >> $TRACE
                - {id: test, run: 'cat app $HOME/tool >> $TRACE; exit $STATUS'}""")
        self.submit("--env", "STATUS=1", status=1)
        self.assertEqual(self.trace()[0], "/home/runner/work/project/project")
        workspace = self.jobs()["a"]["workspace"]
        self.assertTrue(workspace.startswith(str(self.cluster.disk)) and not Path(workspace).exists())
        self.assertEqual(self.cluster.on_node("n2", f"cat {workspace}/app"), "built\n")
        self.wfrun("shell", "--", "sh", "-c", "cat app ~/tool; echo changed > app; exit 7", status=7,
                   has=["on n2", "built\n", "layered\n"])
        self.wfrun("rerun", "--from-step", "test", "--executor", "local", status=2, has=["own disk of the node n2"])
        self.slurm({"workspaces": str(self.cluster.disk)})
        self.wfrun("rerun", "--from-step", "test", status=1)
        self.wfrun("rerun", "--from-step", "test", "--env", "STATUS=0", status=3, has=["passed on edits"])
        self.assertEqual(self.trace()[1:], ["built", "layered"] + ["changed", "layered"] * 2)
        find = f"find {self.cluster.disk} -name app"
        self.assertEqual(self.cluster.on_node("n2", find), "")
        self.slurm({"workspaces": str(self.cluster.disk), "args": ["--nodelist=n1"]})
        self.submit("--env", "STATUS=1", status=1)
        self.assertNotEqual(self.cluster.on_node("n1", find), "")
        self.wfrun("gc")
        self.submit("--env", "STATUS=0")
        self.assertEqual(self.cluster.on_node("n1", find), "")

    def test_a_host_job_has_the_same_path_in_every_run_on_a_node(self):
        self.start_cluster()
        self.yaml("""
            a:
              runs-on: far
              steps:
                - run: echo $PWD > made-at; pwd -P >> $TRACE
                - {id: test, run: 'cat made-at >> $TRACE; test $(cat made-at) = $(pwd -P); exit $STATUS'}""")
        for workspaces in ({}, {"workspaces": str(self.cluster.disk)}):
            self.slurm({**workspaces, "runners": {"far": {"constraint": "cpuonly"}}})
            self.submit("--isolation", "host", "--env", "STATUS=1", status=1)
            path, failed = self.trace()[0], str(self.json("runs")[0]["id"])
            self.submit("--isolation", "host", "--env", "STATUS=0")
            self.wfrun("shell", failed, "--", "pwd", "-P", has=[f"{path}\n"])
            self.wfrun("rerun", failed, "--from-step", "test", "--env", "STATUS=0")
            self.assertEqual(self.trace(), [path] * 3)


class Elsewhere(ClusterCase, RemoteCase):
    def test_remote_workflows_actions_and_caches_keep_their_commits_across_nodes(self):
        self.start_cluster()
        action = "runs: {using: composite, steps: [{shell: bash, run: 'echo %s >> $TRACE'}]}"
        first = self.publish("acme/tool", {"action.yml": action % "one"})
        self.publish("acme/flows", {".github/workflows/w.yml": """on: workflow_call
jobs:
  first:
    runs-on: linux
    steps:
      - uses: acme/tool@main
      - {uses: actions/cache@v4, with: {path: kept, key: k}}
      - run: echo cached > kept; echo ready >> $TRACE; until [ -e $TRACE.go ]; do sleep 0.05; done
  second:
    needs: first
    runs-on: linux
    steps:
      - uses: acme/tool@main
      - {uses: actions/cache@v4, with: {path: kept, key: k}}
      - run: cat kept >> $TRACE"""})
        self.yaml("call: {uses: acme/flows/.github/workflows/w.yml@main}")
        run = self.begin("--isolation", "host")
        self.publish("acme/tool", {"action.yml": action % "two"})
        self.go()
        self.finish(run, 0)
        self.assertEqual(self.trace(), ["one", "ready", "one", "cached"])
        self.assertEqual([remote["commit"] for remote in self.json("show")["remotes"] if "tool" in remote["url"]], [first])

    def test_a_node_needs_no_network_for_what_was_fetched_before(self):
        self.start_cluster(hidden=[self.home])
        self.publish_action("acme/tool", "fetched")
        self.yaml_steps("- uses: acme/tool@v1")
        self.wfrun("fetch", "ci.yml")
        shutil.rmtree(self.hub)
        self.submit("--offline", trace=["fetched"])

    def test_a_hosts_workflow_from_memory_runs_there_but_its_own_actions_do_not(self):
        self.start_cluster()
        host = shlex.join([str(Path(self.program).parent / "embed/on_cluster")])
        self.assertIn("name no `program`", self.sh(host))
        said = self.sh(f"{host} {self.program}")
        self.assertIn("on n1 with 6 letters", said)
        self.assertIn("acme/notify is part of the program that started the run", said)
        self.assertIn("run.end failure", said)


class AsUser(ClusterCase):
    variant = "user"

    def test_a_user_without_root_runs_a_sandboxed_job(self):
        self.start_cluster()
        self.yaml_steps("- run: echo x=$(id -u) >> $GITHUB_ENV\n- run: echo $x $PWD $SLURMD_NODENAME >> $TRACE")
        self.submit(trace=["1001 /home/runner/work/project/project n1"])


class Requests(ClusterCase):
    def test_devices_become_gres_and_the_lease_is_what_slurm_granted(self):
        self.start_one_node()
        self.env["CUDA_VISIBLE_DEVICES"] = "7"
        self.lua(f"""local tell = wf.step({{ run = 'echo $GITHUB_JOB $SLURMD_NODENAME "[$CUDA_VISIBLE_DEVICES]" >> $TRACE' }})
            return wf.workflow({{ jobs = {{
              wf.job("one", {{ matrix = {{ n = {{ 1, 2 }} }}, devices = {{ kind = "cuda" }}, steps = {{ tell, {WAITS} }} }}),
              wf.job("all", {{ needs = "one", devices = {{ kind = "cuda", count = "all" }}, steps = {{ tell,
                wf.step({{ run = function(ctx) note(ctx:devices({{ kind = "cuda" }}).env.CUDA_VISIBLE_DEVICES) end }}) }} }}),
              wf.job("none", {{ needs = "all", steps = {{ tell,
                wf.step({{ run = function(ctx) note((pcall(ctx.devices, ctx, {{ kind = "cuda" }}))) end }}) }} }}) }} }})""")
        run = self.begin("--device", "cuda=7")
        self.wait_until(lambda: self.trace().count("ready") == 2, "both cells run")
        self.assertEqual([gres.replace("/", ":") for gres in self.cluster.queue("%b")], ["gres:gpu:1"] * 2)
        self.go()
        self.finish(run, 0)
        self.assertEqual(sorted(self.trace()[:4]), ["one n1 [0]", "one n1 [1]", "ready", "ready"])
        self.assertEqual(self.trace()[4:], ["all n1 [0,1]", "0", "none n1 []", "false"])
        self.assertEqual(self.jobs()["all"]["devices"], {"kind": "cuda", "ids": ["0", "1"]})
        self.assert_empty()

    def test_a_shell_gets_the_failed_jobs_devices(self):
        self.start_cluster()
        self.steps('wf.step({ env = { T = "${{ secrets.T }}" }, run = "exit 1" })', job='devices = { kind = "a100", count = 2 },')
        self.submit("-s", "T=hidden-word", status=1)
        self.wfrun("shell", "-s", "T=hidden-word", "--", "sh", "-c", "echo $WFRUN_DEVICES_A100 $T", has=["0,1 hidden-word"])
        self.assert_empty()

    def test_devices_that_slurm_lacks_are_skipped_or_leased_on_the_node(self):
        self.start_one_node()
        self.steps('wf.step({ run = "echo $WFRUN_DEVICES_TPU >> $TRACE" })', job='devices = { kind = "tpu", missing = "skip" },')
        self.submit(status=3, trace=[], has=["a was not run", "the GRES tpu"])
        self.submit("--strict", status=1)
        self.slurm({"gres": {"tpu": "none"}})
        self.submit("--device", "tpu=5", trace=["5"])
        self.submit("--strict", status=1, has=["a was not run", "on the node n1"])

    def test_settings_and_the_timeout_shape_the_request(self):
        self.start_cluster()
        self.slurm({"account": "team", "memory": "100M", "args": ["--nice=5"], "runners": {
            "big": {"partition": "short", "constraint": "cpuonly", "cpus": 3, "args": ["--tmp=0"]}, "tiny": {"local": True}}})
        self.write(".wfrun.yml", "slurm: {runners: {big: {memory: 300M}}}")
        self.lua(f"""return wf.workflow({{ jobs = {{
            wf.job("a", {{ runs_on = {{ group = "big" }}, timeout_minutes = 2, steps = {{ {WAITS} }} }}),
            wf.job("b", {{ runs_on = {{ "linux", "tiny" }}, needs = "a",
              steps = {{ wf.step({{ run = 'echo "[$SLURM_JOB_ID]" >> $TRACE' }}) }} }}),
            }} }})""")
        run = self.begin()
        self.assertEqual(self.cluster.queue("%P %N %C %m %a %l %y"), ["short n2 3 300M team 8:00 5"])
        self.go()
        self.finish(run, 0)
        self.assertEqual(self.trace(), ["ready", "[]"])

    def test_parallel_bounds_the_queue_and_the_console_says_why_a_job_waits(self):
        self.start_cluster()
        self.slurm({"cpus": 4})
        self.steps(WAITS, job="shards = 8,")
        run = self.begin("--parallel", "3")
        self.wait_to_see("is pending in Slurm, as job 3: Resources")
        self.assertEqual(sorted(self.cluster.queue("%T")), ["PENDING", "RUNNING", "RUNNING"])
        self.go()
        self.finish(run, 0)
        self.assertEqual(self.trace(), ["ready"] * 8)

    def test_a_failure_cancels_hundreds_of_cells_with_few_calls_and_few_descriptors(self):
        self.start_cluster()
        self.launcher += ["prlimit", "--nofile=220"]
        self.steps("""wf.step({ run = 'echo ready >> $TRACE; until [ -e $TRACE.go ]; do sleep 0.05; done; exit 1' })""",
                   job="shards = 256, fail_fast = true,")
        began = time.monotonic()
        run = self.begin("--parallel", "256")
        self.wait_until(lambda: self.console.read_text().count("is pending") >= 12, "the rest of the queue waits")
        self.go()
        self.finish(run, 1, "at most 20 jobs are queued")
        calls = self.cluster.calls()
        self.assertEqual(calls["REQUEST_RESOURCE_ALLOCATION"], 20)
        self.assertLessEqual(calls["REQUEST_JOB_INFO"], 10 + time.monotonic() - began)
        self.assert_empty()

    def test_inside_an_allocation_jobs_are_its_steps(self):
        self.start_cluster()
        self.steps("""wf.step({ run = [[echo $SLURM_JOB_ID $CUDA_VISIBLE_DEVICES >> $TRACE
                   until [ $(wc -l < $TRACE) -ge 2 ]; do sleep 0.05; done]] })""", job='shards = 3, devices = { kind = "cuda" },')
        enter = self.launcher
        for number, command in enumerate((["salloc", "-N1", "-n3"], ["srun", "-c3"]), 1):
            self.launcher = [*enter, *command, "--gres=gpu:2"]
            self.submit(has=[f"as Slurm job {number}."])
            self.assertEqual((len(self.trace()), set(self.trace())), (3, {f"{number} 0", f"{number} 1"}))

    def test_inside_an_allocation_a_constraint_picks_among_its_nodes_or_fails(self):
        self.start_cluster()
        self.steps('wf.step({ run = "echo $SLURMD_NODENAME >> $TRACE" })')
        self.launcher += ["salloc", "-N2"]
        for constraint in ("cpuonly", "fast|cpuonly"):
            self.slurm({"constraint": constraint})
            self.submit(trace=["n2"])
        for constraint, fault in (("fast", "no node of"), ("cpuonly&fast", "no node of"), ("[a|b]", "joined by & or |")):
            self.slurm({"constraint": constraint})
            self.submit(status=1, trace=[], has=[fault, f"the constraint '{constraint}'"])

    def test_what_slurm_refuses_or_can_never_start_fails_with_its_reason(self):
        self.start_cluster()
        self.slurm({"runners": {"wrong": {"partition": "nowhere"}, "huge": {"cpus": 64}, "short": {"partition": "short"}}})
        self.lua("""local steps = { wf.step({ run = "echo ran >> $TRACE" }) }
            return wf.workflow({ jobs = { wf.job("wrong", { runs_on = "wrong", steps = steps }),
              wf.job("huge", { runs_on = "huge", steps = steps }),
              wf.job("long", { runs_on = "short", timeout_minutes = 60, steps = steps }),
              wf.job("many", { devices = { kind = "cuda", count = 3 }, steps = steps }) } })""")
        self.submit(status=1, trace=[])
        for name, reason in (("wrong", "Invalid partition name"), ("huge", "PartitionConfig.*--cpus-per-task=64"),
                             ("long", "Partition.*--partition=short --time=66"),
                             ("many", "Requested node configuration is not available, for --gres=gpu:3")):
            self.assertEqual(self.jobs()[name]["result"], "failure")
            self.assertRegex(self.jobs()[name]["reason"], reason)

    def test_a_node_must_see_the_state_folder_and_have_the_same_wfrun(self):
        self.state.mkdir()
        self.start_cluster(hidden=[self.state])
        self.steps('wf.step({ run = "echo ran >> $TRACE" })')
        self.submit(status=1, trace=[], has=[f"does not see the state folder {self.state}"])
        other = self.scratch / "other"
        self.slurm({"program": str(other)})
        self.submit(status=1, has=[f"the node cannot run {other}", "No such file"])
        other.write_bytes(Path(self.program).read_bytes().replace(b" (protocol ", b" (PROTOCOL "))
        other.chmod(0o755)
        self.submit(status=1, has=[f"{other} on the node is wfrun", "but this one is"])
        other.write_text("#!/bin/sh\necho fine\n")
        self.submit(status=1, has=["Slurm did not start it: fine"])


class Endings(ClusterCase):
    def assert_ended(self, result, *texts):
        job = self.jobs()["a"]
        self.assertEqual(job["result"], result, job)
        for text in texts:
            self.assertIn(text, job["reason"])
        self.assert_empty()

    def hang(self, *args, **keys):
        self.start_cluster(*args, **keys)
        self.steps(HANGS)
        return self.begin()

    def begin_with_one_pending(self):
        self.start_cluster()
        self.slurm({"constraint": "cpuonly", "cpus": 4})
        self.steps(HANGS, job="shards = 2,")
        run = self.begin()
        self.wait_to_see("is pending")
        return run

    def test_ctrl_c_lets_cleanup_finish_and_withdraws_what_is_pending(self):
        self.interrupt(self.begin_with_one_pending())
        self.assertEqual(self.trace(), ["ready n2", "ready", "cancelled"])
        self.assertEqual([job["result"] for job in self.jobs().values()], ["cancelled"] * 2)
        self.assert_empty()

    def test_a_second_ctrl_c_hurries_the_node(self):
        self.start_cluster()
        self.steps('wf.step({ when = "always()", run = "echo ready >> $TRACE; sleep 300" })')
        run = self.begin()
        run.send_signal(signal.SIGINT)
        self.wait_to_see("Cancelling")
        run.send_signal(signal.SIGQUIT)
        self.finish(run, 130)
        self.assertIn("cpu_ms", self.jobs()["a"]["steps"][0])  # so the node has ended the step
        self.assert_ended("cancelled")

    def test_when_wfrun_is_killed_its_jobs_clean_up_and_leave_the_queue(self):
        run = self.begin_with_one_pending()
        (pending,) = self.cluster.run("squeue", "-h", "-t", "pending", "-o", "%i").split()
        self.cluster.run("scontrol", "hold", pending)
        run.kill()
        self.wait_until(lambda: not self.cluster.queue(), "the queue is empty")
        self.assertEqual(self.trace(), ["ready n2", "ready", "cancelled"])
        self.assertEqual(self.json("show")["result"], "interrupted")
        self.assert_empty()

    def test_when_wfrun_is_killed_during_a_submission_the_job_leaves_the_queue(self):
        self.start_cluster("MessageTimeout=60")
        self.slurm({"args": ["--hold"], "runners": {"here": {"local": True}}})
        self.lua(f"""return wf.workflow({{ jobs = {{ wf.job("a", {{ runs_on = "here", steps = {{ {WAITS} }} }}),
            wf.job("b", {{ needs = "a", steps = {{ wf.step({{ run = "true" }}) }} }}) }} }})""")
        run = self.begin()
        self.cluster.signal_controller(signal.SIGSTOP)
        self.go()
        self.wait_until(lambda: any(self.cluster.is_calling(srun.name) for srun in children(run.pid, "srun")), "srun submits")
        left = children(run.pid, "srun") + children(run.pid, "sh")
        run.kill()
        run.wait()
        self.cluster.signal_controller(signal.SIGCONT)
        self.wait_until(lambda: not any(map(is_alive, left)), "srun and the sentry have ended")
        self.assertEqual(self.cluster.run("squeue", "-h", "-t", "all", "-o", "%j %T"), "b CANCELLED\n")

    def test_when_wfrun_is_killed_while_it_starts_many_sruns_none_stays(self):
        self.start_cluster()
        self.slurm({"args": ["--hold"]})
        self.steps(HANGS, job="shards = 24,")
        for _ in range(4):
            run = self.begin(until=None)
            while len(os.listdir(f"/proc/{run.pid}/task")) < 12:
                self.assertIsNone(run.poll())
            run.kill()
            run.wait()
        self.wait_until(lambda: not self.cluster.clients("srun"), "every srun has ended")
        self.assert_empty()

    def test_cleanup_may_take_long_after_wfrun_is_killed(self):
        self.start_cluster()
        self.steps("""wf.step({ run = "echo ready >> $TRACE; sleep 300" }),
                      wf.step({ when = "always()", run = "seq 500000; sleep 4; echo cleaned >> $TRACE" })""")
        self.begin().kill()
        self.wait_until(lambda: not self.cluster.queue(), "the queue is empty")
        self.assertEqual(self.trace(), ["ready", "cleaned"])

    def test_scancel_from_outside_is_never_a_success(self):
        self.start_cluster()
        self.steps("""wf.step({ run = 'trap "exit 0" TERM INT; echo ready >> $TRACE; sleep 300 & wait' }),
                      wf.step({ when = "always()", run = 'echo cleanup >> $TRACE' })""")
        run = self.begin()
        self.cluster.run("scancel", self.only_job())
        self.finish(run, 1)
        self.assertEqual(self.trace(), ["ready", "cleanup"])
        self.assert_ended("cancelled", "scancel", "Slurm job 1 on n1")

    def test_scancel_of_a_pending_job(self):
        self.start_cluster()
        self.slurm({"args": ["--begin=now+1hour"]})
        self.steps(HANGS)
        run = self.begin(until=None)
        self.wait_to_see("BeginTime")
        self.cluster.run("scancel", self.only_job())
        self.finish(run, 1)
        self.assert_ended("cancelled", "scancel")

    def test_a_node_that_slurm_finds_dead_fails_its_job(self):
        run = self.hang()
        self.cluster.kill_node("n1")
        self.cluster.run("scontrol", "update", "nodename=n1", "state=down", "reason=dead")
        self.finish(run, 1)
        self.assert_ended("failure", "NODE_FAIL", "on n1")
        self.assertEqual([step["outcome"] for step in self.jobs()["a"]["steps"]], ["failure"])
        self.wfrun("why", has=["NODE_FAIL"])
        self.wfrun("report", "--output", "../page.html")
        self.steps('wf.step({ run = "echo $SLURMD_NODENAME >> $TRACE" })')
        self.wfrun("rerun", "--failed", "--current")
        self.assertEqual(self.trace()[-1], "n2")

    def test_a_node_that_dies_unnoticed_fails_its_job(self):
        self.slurm({"silence-seconds": 10})
        run = self.hang()
        self.cluster.kill_node("n1")
        self.finish(run, 1)
        self.assertEqual([job for job in self.cluster.queue() if "COMPLETING" not in job], [])
        self.cluster.run("scontrol", "update", "nodename=n1", "state=down", "reason=dead")
        self.assert_ended("failure", "the node was lost")

    def test_wfrun_killed_on_the_node_fails_its_job(self):
        run = self.hang()
        self.cluster.on_node("n1", "kill -KILL $(ps -C wfrun -o pid=)")
        self.finish(run, 1)
        self.assert_ended("failure", "Killed")

    def test_srun_killed_here_fails_its_job(self):
        run = self.hang()
        (srun,) = children(run.pid, "srun")
        os.kill(int(srun.name), signal.SIGKILL)
        self.finish(run, 1)
        self.assert_ended("failure", "its srun was killed on this machine, by SIGKILL")

    def test_a_suspended_job_is_waited_for(self):
        self.start_cluster()
        self.slurm({"silence-seconds": 10})
        self.steps(WAITS)
        run = self.begin()
        self.cluster.run("scontrol", "suspend", self.only_job())
        self.wait_to_see("a is suspended")
        self.assertRaises(subprocess.TimeoutExpired, run.wait, 10)
        self.cluster.run("scontrol", "resume", self.only_job())
        self.go()
        self.finish(run, 0)

    def test_preemption_is_a_failure(self):
        run = self.hang("PreemptType=preempt/partition_prio\nPreemptMode=CANCEL")
        self.cluster.run("srun", "-p", "short", "-w", "n1", "-c", "4", "true")
        self.finish(run, 1)
        self.assert_ended("failure", "preempted")

    def test_slurms_time_limit_is_a_failure(self):
        run = self.hang()
        self.cluster.run("scontrol", "update", f"job={self.only_job()}", "EndTime=now+1")
        self.finish(run, 1)
        self.assert_ended("failure", "time limit")

    def test_a_kill_for_memory_is_a_failure(self):
        self.start_cluster("JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherParams=OverMemoryKill\n"
                           "JobAcctGatherFrequency=task=1")
        self.slurm({"memory": "150M"})
        self.steps("""wf.step({ run = [[python3 -c 'import time; held = b"x" * 200000000; time.sleep(300)']] })""")
        self.run_it(*SLURM, status=1)
        self.assert_ended("failure", "out of memory")

    def test_a_controller_that_is_briefly_away_is_waited_for(self):
        self.start_cluster("MessageTimeout=4")
        self.lua(f"""return wf.workflow({{ jobs = {{ wf.job("a", {{ steps = {{ {WAITS} }} }}),
            wf.job("b", {{ needs = "a", steps = {{ wf.step({{ run = "echo second >> $TRACE" }}) }} }}) }} }})""")
        run = self.begin()
        self.cluster.stop_controller()
        self.go()
        self.wait_to_see("b waits for Slurm")
        self.cluster.start_controller()
        self.finish(run, 0)
        self.assertEqual(self.trace(), ["ready", "second"])
        self.assert_empty()

    def test_a_pending_job_that_the_controller_forgets_fails(self):
        self.start_cluster()
        self.slurm({"args": ["--hold"]})
        self.steps(HANGS)
        run = self.begin(until=None)
        self.wait_to_see("JobHeld")
        self.cluster.stop_controller()
        self.cluster.start_controller("-c")
        self.finish(run, 1)
        self.assert_ended("failure", "Slurm has lost it from its queue (Slurm job 1)")

    def test_a_controller_that_stays_away_ends_the_run(self):
        self.start_cluster("MessageTimeout=4")
        self.slurm({"patience-seconds": 1})
        self.lua(f"""return wf.workflow({{ jobs = {{ wf.job("a", {{ steps = {{ {WAITS} }} }}),
            wf.job("b", {{ needs = "a", steps = {{ wf.step({{ run = "true" }}) }} }}) }} }})""")
        run = self.begin()
        self.cluster.stop_controller()
        self.go()
        self.finish(run, 1, "Unable to contact slurm controller", "may be left in Slurm's queue")
        self.run_it(*SLURM, status=2, has=["Slurm cannot be used", "Unable to contact slurm controller"])


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(toml, value)) + "]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


class Scenarios(ClusterCase):
    def play(self, path):
        """With longer to run, and with the check afterwards where the steps' process ids have their meaning."""
        self.start_cluster(apart=False)
        case, files = scenarios.load(path)
        case |= {"max_seconds": 120, "args": [*case.get("args", []), *SLURM]}
        if "after" in case:
            case["after"] = shlex.join([*self.cluster.inside, "bash", "-exo", "pipefail", "-c", 'cd "$OLDPWD"\n' + case["after"]])
            case["after"] = f'OLDPWD="$PWD" WFRUN={self.program} {case["after"]}'
        stage, copy, wrapper = self.scratch / "stage", self.scratch / "scenario.txt", self.scratch / "wfrun"
        copy.write_text("".join(f"{key} = {toml(value)}\n" for key, value in case.items())
                        + "".join(f"-- {name} --\n{text}" for name, text in files.items()))
        command = shlex.join([*self.launcher, self.program])
        wrapper.write_text(f'#!/bin/sh\nSLURM_CONF={self.env["SLURM_CONF"]} exec {command} "$@"\n')
        wrapper.chmod(0o755)
        problem = scenarios.judge(copy, str(wrapper), stage, False)
        log = (stage / "log").read_text()
        self.assertIsNone(problem, log[-3000:])
        self.assertTrue("as Slurm job" in log or case.get("exit") == 2, log[-3000:])
        self.assert_empty()


for group in ("jobs", "cancel", "steps", "builtins", "reuse", "lua", "sandbox"):
    for scenario in sorted(ROOT.glob(f"tests/scenarios/{group}/*.txt")):
        setattr(Scenarios, f"test_scenario_{group}_{scenario.stem}", lambda self, path=scenario: self.play(path))
