"""setup-node's installation and .npmrc, and the Node.js that a JavaScript action runs on."""

from setup_case import CHECKOUT, SetupCase


class SetupNode(SetupCase):
    def test_global_packages_go_to_the_jobs_own_installation(self):
        self.write("tool/package.json", '{"name": "made-up", "version": "1.0.0", "bin": {"made-up": "main.js"}}')
        self.write("tool/main.js", "#!/usr/bin/env node\nconsole.log('runs')")
        self.write(self.home / ".npmrc", f"prefix={self.home}/global\n")
        self.set_up("node", {"node-version": self.sh("node -v")}, """npm install --offline -g ./tool >&2; made-up
            corepack enable
            for name in made-up pnpm; do dirname "$(command -v $name)"; done | grep -c "^$RUNNER_TOOL_CACHE/node/"
            """, before=CHECKOUT)
        for place in ("sandbox", "host"):
            self.run_it("--offline", "--isolation", place, trace=["runs", "2"])
        self.assertFalse((self.home / "global").exists())

    def test_the_npmrc_and_token_of_each_release(self):
        common = ["//npm.pkg.github.com/:_authToken=${NODE_AUTH_TOKEN}", "@big:registry=https://npm.pkg.github.com/"]
        for ref, rest in (("v4", ["always-auth=false", "XXXXX-XXXXX-XXXXX-XXXXX"]), ("v7", ["unset"])):
            self.set_up("node", {"registry-url": "https://npm.pkg.github.com", "scope": "Big"},
                        "cat $NPM_CONFIG_USERCONFIG; echo; echo ${NODE_AUTH_TOKEN-unset}", ref=ref)
            self.run_it("--offline", trace=common + rest)

    def test_volta_extends_in_a_circle(self):
        self.write("package.json", '{"volta": {"extends": "./package.json"}}')
        self.set_up("node", {"node-version-file": "package.json"}, ":", before=CHECKOUT)
        self.run_it("--offline", status=1, has=["goes round in a circle"])


class NamedNode(SetupCase):
    def stand_in(self, folder, word):
        self.program_at(folder / "bin/node", f"echo {word} >> $TRACE")

    def test_an_action_runs_on_the_major_version_that_it_names(self):
        for version in ("v90.9.0", "v90.10.0", "v900.0.0"):
            self.stand_in(self.home / ".nvm/versions/node" / version, version)
        self.stand_in(self.scratch / "later", "later")
        self.write(self.scratch / "later/include/node/node_version.h", "#define NODE_MAJOR_VERSION 92\n")
        self.env["PATH"] += f":{self.scratch}/later/bin"
        self.install("node", "94.0.0", cached="node", complete=False)
        for major in (90, 92, 94):
            self.write(f"{major}/action.yml", f"runs: {{using: node{major}, main: main.js}}")
            self.write(f"{major}/main.js", "require('fs').appendFileSync(process.env.TRACE, 'default\\n')")
        self.yaml_steps(CHECKOUT + "- uses: ./90\n- uses: ./92\n- uses: ./94")
        for place in ("sandbox", "host"):
            self.run_it("--offline", "--isolation", place, trace=["v90.10.0", "later", "default"])
