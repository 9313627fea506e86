"""A workflow that takes something from every kind of server, and then runs without them."""

import re
import subprocess

import engine_host
import boxes
import real_registry
from git_server import RemoteCase
from harness import WFRUN

CALLED = """
    on: {workflow_call: {inputs: {image: {type: string}}}}
    jobs:
      boxed:
        runs-on: linux
        container: ${{ inputs.image }}
        steps:
          - {uses: actions/checkout@v4, with: {repository: acme/lib}}
          - run: cat /etc/release file >> $TRACE
      sandboxed:
        needs: boxed
        runs-on: linux
        steps: [{uses: acme/greet@v1}]"""


class Train(RemoteCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve()
        self.registry = real_registry.start()
        self.image = real_registry.push(boxes.archive("tiny"), "train:1", to=self.registry)
        self.publish("acme/greet", {"action.yml": "runs: {using: node20, main: main.js}",
                                    "main.js": "require('fs').appendFileSync(process.env.TRACE, 'node\\n')"}, "git tag v1")
        self.publish("acme/flows", {".github/workflows/w.yml": CALLED}, "git tag v1")
        self.publish("acme/lib", {"file": "lib\n"})
        self.write("../hub/files/data", "download\n")
        self.lua(f"""return wf.workflow({{ jobs = {{
            wf.job("call", {{ uses = "acme/flows/.github/workflows/w.yml@v1", with = {{ image = "{self.image}" }} }}),
            wf.job("get", {{ needs = "call", steps = {{ wf.step({{ run = function(ctx)
                ctx:fetch({{ url = "{self.server.url}/files/data", path = "data" }}) note(io.open("data"):read())
            end }}) }} }}) }} }})""")
        self.wanted = ["tiny", "lib", "node", "download"]

    def stop_servers(self):
        self.server.stop()
        real_registry.stop(self.registry)

    def connections(self, *flags):
        """Runs the workflow, and gives the network addresses that any of its processes tried to reach."""
        log = self.scratch / "calls"
        self.trace_file.write_text("")
        run = subprocess.run([boxes.program("strace"), "-f", "-qq", "-o", log, "-e", "trace=connect,sendto,sendmmsg",
                              WFRUN, *self.run_words(), *flags], cwd=self.repo, capture_output=True, text=True,
                             env=self.env | {"ASAN_OPTIONS": "detect_leaks=0"}, timeout=300)
        self.assertEqual((run.returncode, self.trace()), (0, self.wanted), run.stdout + run.stderr)
        return re.findall(r"sa_family=AF_INET[^}]*", log.read_text())

    def test_after_one_run_it_passes_offline_and_tries_no_connection(self):
        self.assertNotEqual(self.connections(), [])
        self.stop_servers()
        self.assertEqual(self.connections("--offline"), [])

    def test_fetch_gets_all_but_what_a_function_downloads(self):
        self.run_it("--offline", status=2, has=["the workflow acme/flows/.github/workflows/w.yml@v1", "wfrun fetch ci.lua"])
        self.wfrun("fetch", "ci.lua", has=[self.image, "acme/greet@v1", "acme/lib", "the functions of get"])
        self.stop_servers()
        self.run_it("--offline", status=1, trace=self.wanted[:-1], has=["/files/data"])
        self.wfrun("images", "rm", self.image)
        self.run_it("--offline", status=2, trace=[], has=[f"the image {self.image} is not available"])

    def test_images_of_labels_services_and_actions_are_needed_too(self):
        self.write("act/action.yml", "runs: {using: docker, image: 'docker://%s/action:1'}" % self.registry)
        self.write("ci.lua", f"""local wf = require("wfrun") return wf.workflow({{ jobs = {{ wf.job("a", {{ runs_on = "big",
            services = {{ db = {{ image = "{self.registry}/service:1" }} }},
            steps = {{ wf.step({{ uses = "$/act" }}), wf.step({{ uses = "docker://{self.registry}/step:1" }}) }} }}) }} }})""")
        self.run_it("--offline", "-P", f"big={self.image}", status=2,
                    has=["4 things are missing", "action:1", "service:1", "step:1", f"--platform big={self.image}"])


class Podman(engine_host.EngineCase, RemoteCase):
    variant = engine = "podman"

    def test_fetch_has_the_engine_pull_and_offline_asks_for_no_more(self):
        image = f"{engine_host.REGISTRY}/train{''.join(filter(str.isalnum, self.scratch.name))}:1"
        pushed = self.host.run("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false",
                               f"oci-archive:{boxes.archive('git')}", f"docker://{image}")
        self.assertEqual(pushed.returncode, 0, pushed.stderr)
        self.trace_file.chmod(0o666)
        self.publish_action("acme/tool", "tool")
        self.yaml(f"""
            a:
              runs-on: linux
              container: {image}
              steps:
                - uses: acme/tool@v1
                - {{uses: actions/checkout@v4, with: {{repository: acme/tool}}}}
                - run: git log --format=%s >> $TRACE; ! wget -T 5 -qO- {engine_host.OUTSIDE}:8000""")
        flags = ("--engine", "podman")
        self.run_it("--offline", *flags, status=2, has=[f"the image {image} is not available", "--engine podman"])
        self.assertNotEqual(self.host.run("podman", "image", "exists", image).returncode, 0)
        self.wfrun("fetch", "ci.yml", *flags, has=[image])
        self.assertEqual(self.host.run("podman", "image", "exists", image).returncode, 0)
        self.sh(f"rm -rf {self.hub}")
        self.run_it("--offline", *flags, trace=["tool", "Change"], has=["engine: podman"])
        self.assert_nothing_left()
