"""Runs the examples of the README and the manual. Local folders and servers stand in for the hosts that they name."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import boxes
import faulty_http
import oci
from git_server import RemoteCase
from harness import ROOT, WFRUN

PAGES = {path.stem.lower().replace("-", "_"): path for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
# test_lua_module.py runs the one, and tests/servers/test_install.py the programs under docs/examples.
# tests/servers/test_hook_managers.py runs those of the hook, and integration/cli/test_watch_screen.py that of the watch.
# Those of bisect, coverage and history are run beside the other tests of their subjects.
ELSEWHERE = {"bisect", "coverage", "docker", "lua_module", "history", "hook", "watch"}
# These need GitHub's API, a cluster or a terminal, which have tests of their own. Only their words are checked here.
NOT_RUN = re.compile(r"wfrun repro |wfrun shell|wfrun watch|--executor slurm")


def fenced(page):
    return re.findall(r"^```\w+\n(.*?)^```", PAGES[page].read_text(), re.S | re.M)


class Example(RemoteCase, boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.env["PATH"] = f"{Path(WFRUN).parent}:{self.env['PATH']}"
        self.commit()

    def save(self, example):
        """Writes it to the file that its first line names."""
        self.write(example.split()[1], example)


class Fenced(Example):
    def play(self, console):
        """Times may differ, and `...` stands for any lines."""
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", console, re.M):
            output = subprocess.run(["bash", "-c", command], cwd=self.repo, env=self.env, text=True, timeout=120,
                                    stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
            pattern = re.escape(re.sub(r" +\d+\.\ds", " TIME", shown)).replace(re.escape("...\n"), r"(.*\n)*")
            self.assertRegex(re.sub(r" +\d+\.\ds", " TIME", output), rf"\A{pattern}\Z")

    def jobs(self, example):
        before, _, job = example.partition("wf.job(")
        self.lua(f"{before} return wf.workflow({{ jobs = {{ wf.job({job} }} }})")

    def test_every_page_with_examples_has_a_test(self):
        self.assertEqual({page for page in PAGES if fenced(page) and not hasattr(self, f"test_{page}")}, ELSEWHERE)

    def test_readme(self):
        console, workflow = fenced("readme")
        passes = "{runs-on: linux, steps: [run: 'true']}"
        builds = "{runs-on: linux, steps: [uses: actions/checkout@v4, {name: Build, run: LC_ALL=C gcc -c parse.c}]}"
        self.write(".github/workflows/ci.yml", f"name: CI\non: push\njobs: {{lint: {passes}, test: {builds}}}")
        self.write(".github/workflows/style.yml", f"name: Style\non: push\njobs: {{format: {passes}}}")
        self.write(".github/workflows/docs.yml", f"on: {{push: {{paths: [docs/**]}}}}\njobs: {{build: {passes}}}")
        self.commit()
        self.sh("git update-ref refs/remotes/origin/main HEAD")
        self.write("parse.c", "int parse(void)\n{\n    return depth;\n}\n")
        self.play(console)
        self.save(workflow)
        self.wfrun("ci/test.lua", status=1, has=["2 jobs passed, 1 job failed"])
        self.wfrun("logs", has=["cleaning up after\tsuccess", "cleaning up after\tfailure"])

    def test_start(self):
        workflow, console = fenced("start")
        self.save(workflow)
        self.play(console)

    def test_push(self):
        *workflows, console = fenced("push")[:4]
        for workflow in workflows:
            self.save(workflow)
        self.commit()
        self.sh("git update-ref refs/remotes/origin/main HEAD")
        self.play(console)

    def test_warm(self):
        workflow, console = fenced("warm")
        self.save(workflow)
        self.write("install.sh", "true\n")
        self.write("parse.c", "int main(void) { return 0; }\n")
        self.write("Makefile", "check: parse ; ./parse\n")
        self.play(console)

    def test_base(self):
        (workflow,) = fenced("base")
        self.save(workflow)
        self.write("notes", "TODO: old\n")
        self.commit()
        self.sh("echo done >> notes")
        self.wfrun("ci/todo.lua")
        self.sh("echo TODO: new >> notes")
        self.wfrun("ci/todo.lua", status=1, has=["notes has a new TODO"])

    def test_cli(self):
        workflow, console = fenced("cli")
        self.save(workflow)
        self.play(console)

    def test_lua(self):
        workflow, job, json_code, recipe = fenced("lua")
        self.save(workflow)
        output = self.wfrun("ci/sums.lua")
        self.assertEqual((output.count("  ci/sums.lua\n"), output.count("| nothing to do\n")), (1, 1), output)

        self.write("Makefile", "all: ; echo all >> $$TRACE\ncheck: ; echo check >> $$TRACE\n")
        self.jobs(job)
        self.run_it(trace=["all", "check"])

        self.write("sizes.json", '{"text": 1, "data": 2}')
        self.function(f"ctx:checkout() {json_code}")
        self.run_it(has=['"total": 3\n'])

        self.save(recipe)
        self.write("tests/a&b.sh", "true")
        self.write("tests/c.sh", "false")
        self.steps('wf.checkout(), require("ci.scripts")({ files = "tests/*.sh" })', "shards = 3, fail_fast = false,")
        self.run_it(status=1, has=["2 jobs passed", ": tests/c.sh"])
        self.wfrun("rerun", "--test", "tests/a&b.sh", has=["1 test passed"])

    def test_settings(self):
        for example in (examples := fenced("settings")):
            self.save(example)
        self.assertEqual(len(examples), 2)
        self.assertEqual(json.loads(self.sh("wfrun eval env")),
                         {"NAME": "value", "TEXT": "escapes \n and\nseveral lines", "RAW": "as it stands"})
        self.assertEqual(self.sh("wfrun eval vars.CHANNEL"), '"nightly"\n')

    def test_github(self):
        (stubs,) = fenced("github")
        self.write(".wfrun.yml", stubs)
        self.yaml("""
            version: {runs-on: x, outputs: {tag: x}, steps: [run: exit 1]}
            a:
              runs-on: x
              needs: version
              steps:
                - {id: s, uses: ./.github/actions/check-bypass}
                - run: echo ${{ steps.s.outputs.can-skip }} ${{ needs.version.outputs.tag }} >> $TRACE""")
        self.run_it()
        self.assertRegex(self.trace()[0], r"^false \d{4}-\d\d-\d\d$")

    def test_cluster(self):
        (settings,) = fenced("cluster")
        self.settings(settings)
        self.steps('wf.step({ run = "echo ran >> $TRACE" })')
        self.run_it(trace=["ran"])

    def test_api(self):
        workflow, console = fenced("api")
        self.save(workflow)
        self.commit()
        self.sh("git checkout -qb topic; echo new > new.txt")
        self.play(console)

    def test_stand_in(self):
        self.save(fenced("stand_in")[0])
        self.run_it("--offline", has=["to refs/tags/nightly"])
        self.assertEqual(self.sh("git tag"), "")

    def test_sandbox(self):
        self.yaml("a:\n" + textwrap.indent(fenced("sandbox")[0] + "runs-on: ubuntu-latest", "  "))
        self.run_it(has=["| runner works in /home/runner/work/project/project\n"])
        for name in ("datasets", "results"):
            (self.home / name).mkdir()
        (self.home / ".npmrc").write_text("fund=false\n")
        self.settings(fenced("sandbox")[1])
        self.yaml_steps("- run: ls ~/datasets/ && cp ~/.npmrc ~/results/copy")
        self.run_it()
        self.assertEqual((self.home / "results/copy").read_text(), "fund=false\n")

    def test_lasting_caches(self):
        (example,) = fenced("lasting_caches")
        self.settings(example)
        (self.home / "src").mkdir()
        (self.home / "src/app").symlink_to(self.repo)
        self.yaml_steps("- run: echo 'int it;' > it.c; cc -c it.c")
        self.run_it()
        self.run_it(has=["| lasting caches: ccache\n"])

    def test_containers(self):
        job, _, function = fenced("containers")
        tools = [oci.file("bin/make", "#!/bin/sh\ncat /data/word", 0o755),
                 oci.file("bin/redis-cli", "#!/bin/sh\necho PONG", 0o755)]
        for name in ("node:20", "redis:latest", "gcc:13"):
            oci.write_archive(self.scratch / "image.tar", [boxes.base_layer(), tools],
                              {"Env": ["PATH=/bin"], "Cmd": ["sleep", "600"]}, name)
            self.wfrun("images", "import", self.scratch / "image.tar")
        self.yaml("a:\n" + textwrap.indent(job + "runs-on: x\nsteps: [run: echo $A >> $TRACE]", "  "))
        self.run_it("--offline", trace=["b"])
        self.function(f'ctx:sh("mkdir data; echo made > data/word") {function}')
        self.run_it("--offline", has=["| made\n"])

    def test_network(self):
        (services,) = fenced("network")
        serve = "echo $POSTGRES_PASSWORD > /tmp/index.html; exec httpd -f -p 5432 -h /tmp"
        oci.write_archive(self.scratch / "image.tar", [boxes.base_layer(), [oci.file("bin/pg_isready", "#!/bin/sh", 0o755)]],
                          {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", serve]}, "postgres:latest")
        self.wfrun("images", "import", self.scratch / "image.tar")
        script = "for port in 5432 ${{ job.services.users.ports[5432] }}; do busybox wget -qO- localhost:$port; done >> $TRACE"
        self.yaml("a:\n" + textwrap.indent(f"{services}runs-on: x\nsteps:\n- run: {script}", "  "))
        self.run_it("--offline", trace=["a", "b"])

    def test_images(self):
        """tests/servers/test_registry.py pulls from a real registry."""
        (script,) = fenced("images")
        shutil.copy(boxes.archive("tiny"), self.repo / "tools.tar")
        self.sh("""docker() { cat tools.tar; }
                   wfrun() { if [ "$2" = pull ]; then shift 2; for name; do wfrun images import tools.tar --name $name; done
                             else command wfrun "$@"; fi; }\n""" + script)
        self.assertEqual([image["name"].rpartition("/")[2] for image in self.json("images")], ["tiny:1", "tools:3", "tools:3"])

    def test_matchers(self):
        matcher, steps = fenced("matchers")
        self.write(".github/gcc.json", matcher)
        self.write("main.c", "int main(void) { int unused; }")
        self.yaml_steps(steps)
        self.run_it(has=["a: warning: main.c:1: unused variable"])

    def test_on_github(self):
        steps, = fenced("on_github")
        self.write("ci/coverage.lua", '''local wf = require("wfrun")
            return wf.workflow({ jobs = { wf.job("a", { steps = { wf.step({ run = "echo ::notice::inside" }) } }) } })''')
        self.yaml_steps(steps)
        self.run_it("--isolation", "host", "--env", f"PATH={os.path.dirname(self.program)}:{os.environ['PATH']}", "--env",
                    f"WFRUN_HOME={self.scratch}/inner", "--secret", "CODECOV_TOKEN=hunter2", has=["a: notice: inside"])

    def test_nightly(self):
        (settings,) = fenced("nightly")
        server = faulty_http.Server(self)
        self.settings(settings.replace("https://chat.example.com", server.url).replace("mail -s", "printf '%s\\n' > ~/mail"))
        self.steps('wf.step({ run = "exit 1" })')
        self.wfrun("ci.lua", "--cron", status=1)
        posted = json.loads(server.files["/hooks/abc"])
        self.assertEqual(posted["status"], "failure")
        self.assertEqual((self.home / "mail").read_text(), f"{posted['subject']}\nme@example.com\n")

    def test_remote(self):
        steps, settings = fenced("remote")
        self.settings(settings)
        self.publish("acme/lib", {"word": "library\n"}, "git tag v2")
        self.sh(f"git clone -q . {self.hub}/upstream-org/app")
        self.publish("upstream-org/app", {"word": "merged\n"}, "git branch develop")
        self.steps(steps.replace("}),\n", "}), wf.step({ run = 'cat $(find . -name word | sort | tail -1) >> $TRACE' }),"))
        self.run_it(trace=["library", "merged"])

    def test_testing(self):
        report, job, settings, pool, recipe, retries, devices = fenced("testing")
        self.jobs(job)
        self.run_it("--device", "tpu=0,1", has=["| 0,1\n"])

        self.settings(settings)
        self.steps('wf.step({ run = "echo $PORT >> $TRACE" })', job='devices = { kind = "board", count = 2 },')
        self.run_it(trace=["/dev/ttyUSB0,/dev/ttyUSB1"])

        self.write("tests/test_one.py", "import os\nprint(os.getenv('WFRUN_DEVICES_CUDA'))\ndef test_it(): pass\n")
        self.steps(f"wf.checkout(), {report}")
        self.run_it(has=["1 test passed"])

        self.write("it.c", "int main(void) { return 0; }\n")
        self.write("CMakeLists.txt", "project(it C)\nenable_testing()\nadd_executable(it it.c)\nadd_test(it it)\n")
        self.jobs(retries)
        self.run_it(has=["1 test passed"])
        self.steps(f'wf.checkout(), "cmake -B build && cmake --build build", require("wfrun.ctest").{devices[6:]}')
        self.run_it("--device", "cuda=7", has=["1 test passed"])

        self.function(f"ctx:checkout() {pool} note(results[1]:match('%d'))")
        self.run_it("--device", "cuda=7", trace=["7"])

        self.jobs(recipe)
        self.run_it(has=["1 passed"])

    def test_toolchains(self):
        (step,) = fenced("toolchains")
        version = self.sh("python3 -c 'import sys; print(*sys.version_info[:2], sep=chr(46))'").strip()
        self.write("requirements.txt", "")
        self.yaml_steps("- uses: actions/checkout@v4\n" + step.replace("3.12", version)
                        + "- run: python -V | cut -d. -f-2 >> $TRACE")
        self.run_it("--offline", trace=[f"Python {version}"])

    def test_transfers(self):
        tiers, steps, fetch, request = fenced("transfers")
        server = faulty_http.Server(self, {"/sdk-4.2.tar.gz": b"sdk"})

        def here(example):
            """tests/servers/test_stores.py has a real S3."""
            example = re.sub(r"https://[a-z.]*example\.com", server.url, example)
            return re.sub("/mnt/|s3://", f"{self.scratch}/", example).replace(", profile: ci", "")

        self.settings(here(tiers))
        self.env["CACHE_TOKEN"] = "cache-token"
        self.steps("""wf.cache({ path = "build", key = "k" }),
                      wf.step({ run = "mkdir build dist; touch build/x dist/app-1.2.whl" }),""" + here(steps))
        self.commit()
        self.run_it("--secret", "FILES=files-token")
        self.assertIn("/nightly/app-1.2.whl", server.files)
        self.assertEqual([len(list(self.scratch.glob(f"{place}/**/*.wfrun.json"))) for place in ("builds", "shared")], [1, 1])

        server.fail("POST /api/builds", (201, b'{"id": 7}', {"Content-Type": "application/json"}))
        self.function(here(fetch).replace("9f86d081…", hashlib.sha256(b"sdk").hexdigest()) + here(request)
                      + "note(io.open('deps/sdk-4.2.tar.gz'):read('a'))")
        self.run_it(trace=["sdk"], has=["201\tapplication/json\t7"])


class Commands(Example):
    def run_page(self, commands):
        """Each command follows a failed run, whose cause is then mended."""
        self.yaml("""
            test:
              runs-on: x
              strategy: {matrix: {os: [debian, fedora]}}
              steps: [{id: unit, run: test -e ~/flags/mended}]
            build: {runs-on: x, steps: [{id: check-bypass, uses: aws-actions/x@v1, if: false}]}
            io: {runs-on: x, steps: [run: cp ~/flags/report.xml .]}
            deploy: {runs-on: x, steps: [run: echo]}""", top="on: {push: , pull_request: , schedule: [cron: 0 3 * * *]}\n")
        (self.home / "flags").mkdir()
        self.write(self.home / "flags/report.xml",
                   '<testsuite><testcase classname="tests.test_io" name="test_read"/></testsuite>')
        self.settings("{share: [~/flags], junit: {io: report.xml}}")
        self.publish_action("aws-actions/x", "unused")
        self.write("Makefile", "main:\ntest: main ; ./main\n")
        self.write("main.c", "int main(void) { return 0; }\n")
        self.write("ci/test.lua", """local wf = require("wfrun")
            local step = wf.step({ run = function(ctx) ctx:each(ctx:shard({ "item" }), {}, function() end) end })
            return wf.workflow({ jobs = { wf.job("test", { shards = 2, steps = { step } }) } })""")
        self.sh("mkdir -p .github/workflows; cp ci.yml .github/workflows; git add -A; git commit -qm Add")
        self.sh(f"git clone -q --bare . {self.hub}/origin; git remote set-url origin {self.hub}/origin")
        self.wfrun("ci/test.lua")
        for command in commands:
            if NOT_RUN.search(command):
                self.assertIn("Usage", self.sh(f"{command} --help"))
            else:
                self.sh(f"rm -f ~/flags/mended; wfrun ci.yml || touch ~/flags/mended\nset -x; TOKEN=a-token {command}")


for name, path in (*PAGES.items(), ("man_page", ROOT / "core/package/wfrun.md")):
    lines = re.findall(r"^    (wfrun [^A-Z].*?)(?: +#.*)?$", path.read_text(), re.M)
    if lines:
        setattr(Commands, f"test_commands_of_{name}", lambda self, lines=lines: self.run_page(lines))
