"""The built-in setup actions. Made-up installations have versions that no real one has."""

import json
import subprocess

import boxes
from git_server import RemoteCase

SAYS = {"python": "Python {}", "node": "v{}", "go": "go version go{} linux/amd64", "java": 'openjdk version "{}" Temurin'}
ARCH = {"x86_64": "x64", "aarch64": "arm64"}[subprocess.check_output(["uname", "-m"], text=True).strip()]
REAL_ACTION = """
    inputs: {node-version: {}}
    runs:
      using: composite
      steps:
        - shell: sh
          run: |
            echo installing | tee -a $TRACE
            home=$RUNNER_TOOL_CACHE/node/98.1.0/%s
            mkdir -p $home/bin; printf '#!/bin/sh\\necho v98.1.0' > $home/bin/node; chmod +x $home/bin/node
            touch $home.complete; echo $home/bin >> $GITHUB_PATH""" % ARCH


class Toolchains(RemoteCase):
    def install(self, tool, version, cached=None, complete=True, says=None):
        """On the PATH, or in the tool cache."""
        home = self.state / "tools" / cached / version / ARCH if cached else self.scratch / "installed" / tool / version
        self.write(home / "bin" / tool, f"#!/bin/sh\necho '{SAYS[tool].format(says or version)}'\n")
        (home / "bin" / tool).chmod(0o755)
        if not cached:
            self.env["PATH"] += f":{home}/bin"
        elif complete:
            home.with_suffix(".complete").touch()
        return home

    def set_up(self, tool, inputs, script, before="", ref=None):
        ref = ref or ("v5" if tool == "java" else "v6")
        self.yaml_steps(f"{before}- {{id: s, uses: actions/setup-{tool}@{ref}, with: {json.dumps(inputs)}}}\n"
                        f"- run: {json.dumps('exec >> $TRACE; ' + script)}")

    def test_the_newest_version_in_the_range_is_chosen(self):
        for version in ("90.1.2", "90.10.0", "91.0.0", "92.0.0-rc.1"):
            self.install("node", version)
        self.install("node", "90.2.7", cached="node")
        for wanted, found in (("90", "90.10.0"), ("90.1", "90.1.2"), ("v90.2.x", "90.2.7"), ("^90.1.3", "90.10.0"),
                              ("~90.1", "90.1.2"), (">=90 <90.3", "90.2.7"), ("89 || 91", "91.0.0"), (">=90", "91.0.0"),
                              ("90.1 - 90.2", "90.2.7"), ("92.0.0-rc.1", "92.0.0-rc.1")):
            self.set_up("node", {"node-version": wanted}, "node -v; echo ${{ steps.s.outputs.node-version }}")
            self.run_it(trace=[f"v{found}"] * 2)

    def test_no_other_version_is_passed_off(self):
        self.install("node", "90.10.0")
        self.install("node", "91.0.0", cached="node", complete=False)
        self.install("node", "93.0.0", cached="node", says="94.0.0")
        self.install("node", "92.0.0-rc.1")
        for wanted in ("90.1", "9", "91", "92", "93", "90.10.1", "nonsense"):
            self.set_up("node", {"node-version": wanted}, "echo ran", before="- run: 'true'\n")
            self.run_it("--offline", status=1, trace=[],
                        has=[f"no Node.js matches '{wanted}'", "90.10.0, 92.0.0-rc.1", "wfrun fetch"])

    def test_version_files(self):
        self.install("node", "90.1.0")
        self.install("go", "1.90.3")
        self.install("python", "3.90.1", cached="Python")
        self.install("java", "90.0.2")
        for tool, name, text in (("node", ".nvmrc", "v90\r\n"), ("node", "package.json", '{"engines": {"node": ">=90"}}'),
                                 ("node", ".tool-versions", "ruby 3\nnodejs 90.1.0\n"),
                                 ("go", "go.mod", "module x\n\ngo 1.90\n"),
                                 ("python", "pyproject.toml", '[project]\nrequires-python = ">=3.89, <3.91"\n'),
                                 ("python", ".python-version", "# ours\n3.90\n"), ("java", ".java-version", "temurin-90.0\n")):
            self.write(name, text)
            inputs = {} if name == ".python-version" else {f"{tool}-version-file": name}
            inputs |= {"distribution": "temurin"} if tool == "java" else {}
            self.set_up(tool, inputs, f"{tool} --version | grep -c 90", before="- uses: actions/checkout@v4\n")
            self.run_it("--offline", trace=["1"])
        self.set_up("go", {"go-version-file": "absent"}, ":")
        self.run_it(status=1, has=["absent does not exist"])

    def test_several_versions_of_java_and_its_distribution(self):
        old, new = self.install("java", "1.7.0_999"), self.install("java", "90.0.2")
        self.set_up("java", {"java-version": "90\n7", "distribution": "temurin"}, f"echo $JAVA_HOME $JAVA_HOME_90_{ARCH.upper()}")
        self.run_it(trace=[f"{old} {new}"], lacks=["stands in"])
        self.set_up("java", {"java-version": "90", "distribution": "zulu"}, ":")
        self.run_it(has=["stands in for the distribution 'zulu'"])

    def test_the_real_action_runs_only_if_nothing_matches(self):
        self.set_up("node", {"node-version": "98"}, "node -v")
        self.run_it(status=1, trace=[], has=["no Node.js matches '98'", "actions/setup-node@v6 is not available"])
        self.publish("actions/setup-node", {"action.yml": REAL_ACTION}, "git tag v6")
        self.run_it(trace=["installing", "v98.1.0"])
        self.run_it(trace=["v98.1.0"])
        self.set_up("node", {"node-version": "lts/*"}, "node -v")
        self.run_it(trace=["installing", "v98.1.0"])
        self.run_it("--offline", trace=["v98.1.0"], has=["'lts/*' is taken to be 98.1.0"])

    def test_fetch_has_the_real_action_install_what_is_missing(self):
        self.install("node", "90.1.0")
        self.yaml("""a: {runs-on: linux, strategy: {matrix: {v: [90, 98]}, max-parallel: 1}, steps: [
            {uses: actions/setup-node@v6, with: {node-version: '${{ matrix.v }}'}}, {run: node -v >> $TRACE}]}""")
        self.run_it("--offline", status=2, trace=[], has=["toolchain node 98 is not available", "90.1.0"])
        self.wfrun("fetch", "ci.yml", status=1, has=["Could not be fetched", "node 98"])
        self.publish("actions/setup-node", {"action.yml": REAL_ACTION}, "git tag v6")
        self.wfrun("fetch", "ci.yml", "--env", "TRACE", has=["installing", "node 98"])
        self.run_it("--offline", trace=["v90.1.0", "v98.1.0"])

    def test_nothing_in_the_tool_cache_runs_outside_a_job(self):
        home = self.install("node", "90.1.0", cached="node")
        (home / "bin/node").write_text(f"#!/bin/sh\ntouch {self.scratch}/ran")
        self.set_up("node", {"node-version": "90"}, ":")
        self.wfrun("fetch", "ci.yml", has=["node 90"])
        self.assertFalse((self.scratch / "ran").exists())

    def test_in_an_image_only_its_own_versions_count(self):
        self.wfrun("images", "import", boxes.archive("tiny"))
        self.install("node", "90.1.0")
        add = json.dumps("printf '#!/bin/sh\\necho v91.2.0' > /bin/node; chmod +x /bin/node")
        for wanted, checks in (("91", {"trace": ["v91.2.0"]}), ("90", {"status": 1, "has": ["installed: 91.2.0."]})):
            self.set_up("node", {"node-version": wanted}, "node", before=f"- run: {add}\n")
            self.run_it("--offline", "-P", "ubuntu-latest=tiny:1", **checks)
