"""Other repositories, toolchains, caches and transfers for jobs that are isolated and are not root."""

import boxes
import faulty_http
from git_server import RemoteCase
from integration.job.test_toolchains import REAL_ACTION


class Sandbox(boxes.BoxCase, RemoteCase, faulty_http.NetworkCase):
    variant = "user"

    def setUp(self):
        super().setUp()
        self.server = self.serve()
        self.server.env |= {"GIT_CONFIG_GLOBAL": str(self.scratch / "any-owner")}
        self.write("../any-owner", "[safe]\ndirectory = *\n")
        self.trace_file.chmod(0o666)
        self.where = self.place()

    def place(self):
        return ["--isolation", "sandbox"]

    def run_words(self):
        return super().run_words() + self.where

    def test_git_works_in_another_repository_and_its_submodule(self):
        self.publish("acme/inner", {"file": "inner\n"})
        self.publish("acme/lib", {}, "git -c protocol.file.allow=always submodule -q add ../inner; git commit -qm Inner")
        self.publish_action("acme/tool", "tool")
        self.yaml_steps("""
            - run: mkdir lib; touch lib/left
            - uses: acme/tool@v1
            - {uses: actions/checkout@v4, with: {repository: acme/lib, path: lib, fetch-depth: 0, submodules: true}}
            - run: |
                exec >> $TRACE; cd lib; git status --porcelain; git log --format=%s; git -C inner show HEAD:file
                git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m Mine; git log -1 --format=%s
            - {uses: actions/checkout@v4, with: {repository: acme/inner, path: lib}}
            - run: cd lib; git ls-files >> $TRACE""")
        wanted = ["tool", "Inner", "Change", "inner", "Mine", "file"]
        self.use_umask("022")
        self.run_it(trace=wanted)
        self.run_it("--offline", trace=wanted)

    def test_a_cache_goes_through_a_tier_and_belongs_to_the_job(self):
        self.tiers(self.scratch / "tier")
        self.yaml_steps("""
            - {uses: actions/cache@v4, with: {key: k, path: "~/.cache/tool\\nout"}}
            - run: |
                umask 077; mkdir -p ~/.cache/tool out
                for file in ~/.cache/tool/file out/file; do echo x >> $file; wc -l < $file >> $TRACE; done
                touch ~/.cache/other out/other""")
        self.commit()
        self.run_it(trace=["1", "1"], has=["copied it to the cache tier"], lacks=["warning"])
        self.sh(f"rm -r {self.state}/cache")
        self.run_it(trace=["2", "2"], has=["found it in the cache tier"], lacks=["warning"])
        self.assertFalse((self.home / ".cache/tool").exists())

    def test_uploads_downloads_and_fetched_files_belong_to_the_job(self):
        files = faulty_http.Server(self, {"/tool": b"echo fetched"})
        shared = self.scratch / "shared"
        shared.mkdir()
        shared.chmod(0o777)
        self.steps("".join(f"""
            wf.step({{ run = "umask 077; mkdir -p out; echo built > out/file" }}),
            wf.upload({{ name = "a", path = "out", to = "{place}" }}),
            wf.download({{ name = "a", path = "in/deep", from = "{place}" }}),
            wf.step({{ run = 'cat in/deep/file >> "$TRACE"; rm -r in' }}),""" for place in (files.url + "/up", shared)) + f"""
            wf.step({{ run = function(ctx) ctx:fetch({{ url = "{files.url}/tool", path = "~/bin/", executable = true }}) end }}),
            wf.step({{ run = '~/bin/tool >> "$TRACE"; rm -r ~/bin' }})""")
        self.commit()
        self.use_umask("077")
        self.run_it("--mount", shared, trace=["built", "built", "fetched"])
        self.assertTrue((shared / "a.wfrun.json").exists())
        self.run_it(status=1, trace=["built"], has=["--mount lets it"])

    def test_a_toolchain_that_the_real_action_installs_serves_later_runs(self):
        self.publish("actions/setup-node", {"action.yml": REAL_ACTION}, "git tag v6")
        self.yaml_steps("- {uses: actions/setup-node@v6, with: {node-version: 98}}\n- run: node -v >> $TRACE")
        self.wfrun("fetch", "ci.yml", *(self.where if "-P" in self.where else []), has=["node 98"])
        self.run_it("--offline", trace=["v98.1.0"])


class Container(Sandbox):
    variant = "container"

    def place(self):
        image = self.image("git")
        return ["-P", f"ubuntu-latest={image}"]

    def steps(self, steps, job=""):
        super().steps(steps, 'runs_on = "ubuntu-latest",')


class UsersContainer(Container):
    variant = "users-container"

    def place(self):
        if self.uid == 0:
            self.become(boxes.STRANGER)
        return super().place()
