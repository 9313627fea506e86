"""What the built-in setup actions share: choosing a version and a release, and handing over to the real action."""

import json

import boxes
from setup_case import ARCH, CHECKOUT, SetupCase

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


class Toolchains(SetupCase):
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

    def test_names_that_only_a_server_knows_take_what_is_installed_without_one(self):
        for version in ("90.1.0", "90.2.0", "92.0.0", "93.0.0"):
            self.install("node", version)
        self.install("node", "94.0.0", script='[ "$1" != -p ] || exec echo undefined')  # not yet an LTS
        for version in ("1.90.1", "1.90.2", "1.91.0"):
            self.install("go", version, cached="go")
        for tool, wanted, found in (("node", "lts/*", "92.0.0"), ("node", "lts/-1", "90.2.0"), ("node", "latest", "94.0.0"),
                                    ("go", "oldstable", "1.90.2")):
            self.set_up(tool, {f"{tool}-version": wanted}, ":")
            self.run_it("--offline", has=[f"'{wanted}' is taken to be {found}"])
        self.set_up("node", {"node-version": "90", "check-latest": True}, "node -v")
        self.run_it(trace=["v90.2.0"], has=["'90' is taken to be 90.2.0"])
        self.publish("actions/setup-node", {"action.yml": REAL_ACTION}, "git tag v6")
        self.run_it(trace=["installing", "v98.1.0"])

    def go_versions(self):
        """Only from v6 on is the toolchain line read."""
        self.install("go", "1.90.0", cached="go")
        self.install("go", "1.91.0", cached="go")
        self.write("go.mod", "go 1.90\ntoolchain go1.91.0\n")

    def go_step(self, ref, indent=""):
        return (f"{indent}- uses: actions/setup-go@{ref}\n{indent}  with: {{go-version-file: go.mod, cache: false}}\n"
                f"{indent}- {{shell: sh, run: go version | cut -d' ' -f3 >> $TRACE}}\n")

    def test_a_pinned_commit_behaves_as_its_comment_says(self):
        self.go_versions()
        pinned = "a1" * 20
        for ref, found in (("v5", "go1.90.0"), ("v6.0.0", "go1.91.0"), ("main", "go1.91.0"), (f"{pinned} # v5.5.0", "go1.90.0"),
                           (f"{pinned} # tag=v6.1.0", "go1.91.0"), (f"{pinned} # ratchet:actions/setup-go@v5", "go1.90.0")):
            self.yaml_steps(CHECKOUT + self.go_step(ref))
            self.run_it("--offline", trace=[found], lacks=["warning"])
        self.yaml_steps(CHECKOUT + self.go_step(pinned))
        self.run_it("--offline", trace=["go1.91.0"], has=["the release of this commit is not known"])
        self.write("inner/action.yml", "runs:\n  using: composite\n  steps:\n" + self.go_step(f"{pinned} # v5.5.0", "  "))
        self.yaml_steps(CHECKOUT + "- uses: ./inner")
        self.run_it("--offline", trace=["go1.90.0"], lacks=["warning"])

    def test_the_stored_action_beats_the_comment(self):
        self.go_versions()
        pinned = self.publish("actions/setup-go", {"action.yml": REAL_ACTION, "package.json": '{"version": "5.0.0"}'})
        self.yaml_steps(CHECKOUT + self.go_step(pinned))
        self.run_it(trace=["go1.90.0"], lacks=["warning"])
        self.yaml_steps(CHECKOUT + self.go_step(f"{pinned} # v6.0.0"))
        self.run_it("--offline", trace=["go1.90.0"])

    def test_an_input_that_the_release_lacks_is_not_obeyed(self):
        self.install("python", "3.90.1", cached="Python")
        self.set_up("python", {"python-version": "3.90", "freethreaded": True}, "python -V", ref="v5.4.0")
        self.run_it("--offline", trace=["Python 3.90.1"], has=["this release of the action has no input 'freethreaded'"])

    def test_a_later_release_is_left_to_the_real_action_if_that_is_to_be_had(self):
        self.install("node", "90.1.0")
        self.set_up("node", {"node-version": "90"}, "node -v", ref="v99")
        self.run_it(trace=["v90.1.0"], has=["not v99, and the real one is not to be had"])
        self.publish("actions/setup-node", {"action.yml": REAL_ACTION}, "git tag v99")
        self.run_it(trace=["installing", "v98.1.0"])

    def test_go_from_the_path_can_be_set_up_twice(self):
        self.install("go", "1.90.0")
        self.set_up("go", {"go-version": "1.90"}, "go version",
                    before="- {uses: actions/setup-go@v6, with: {go-version: '1.90'}}\n")
        self.run_it("--offline", trace=["go version go1.90.0 linux/amd64"])

    def test_in_an_image_only_its_own_versions_count(self):
        self.wfrun("images", "import", boxes.archive("tiny"))
        self.install("node", "90.1.0")
        add = json.dumps("printf '#!/bin/sh\\necho v91.2.0' > /bin/node; chmod +x /bin/node")
        for wanted, checks in (("91", {"trace": ["v91.2.0"]}), ("90", {"status": 1, "has": ["installed: 91.2.0."]})):
            self.set_up("node", {"node-version": wanted}, "node", before=f"- run: {add}\n")
            self.run_it("--offline", "-P", "ubuntu-latest=tiny:1", **checks)
