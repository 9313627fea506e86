"""Which repositories a job in the sandbox or a container gets with the user's git credentials."""

import base64
import json

import boxes
from git_server import RemoteCase

PASSWORD = "s3cret-pass"
HINT = 'add `repositories: ["acme/private"]` to your own settings'
CALLED = "on: workflow_call\njobs: {j: {runs-on: linux, steps: [{run: echo private >> $TRACE}]}}"


class Credentials(RemoteCase):
    """Every repository of the server needs the password, which the user's credential helper has."""

    def setUp(self):
        super().setUp()
        self.server = self.serve(PASSWORD)
        self.with_password = self.server.url.replace("://", f"://me:{PASSWORD}@")
        self.publish("acme/private", {"file": "private\n", "called.yml": CALLED})
        self.commit_id = self.publish_action("acme/private", "private")
        self.sh(f"""git remote set-url origin {self.server.url}/example/project
                    git config --global credential.helper store; echo {self.with_password} > ~/.git-credentials""")
        self.check_out("repository: acme/private", "cat file")

    def refused(self, *words, status=1, hint=HINT):
        self.server.logins.clear()
        self.run_it(*words, status=status, trace=[], has=[hint])
        self.assertNotIn(f"me:{PASSWORD}", self.server.logins)

    def add_submodule(self, url):
        self.write(".gitmodules", f'[submodule "x"]\npath = sub\nurl = {url}')
        self.sh(f"mkdir -p sub; git update-index --add --cacheinfo 160000,{self.commit_id},sub; git add .gitmodules")

    def test_no_kind_of_credential_serves_another_repository(self):
        header = "Authorization: Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        self.write("../askpass", f"#!/bin/sh\ncase $1 in User*) echo me;; *) echo {PASSWORD};; esac")
        (self.scratch / "askpass").chmod(0o755)
        plain = dict(self.env)
        for setup, env in ((":", {}), (f"git config --global http.extraHeader '{header}'", {}),
                           (f"echo machine 127.0.0.1 login me password {PASSWORD} > ~/.netrc", {}),
                           (f"git config --global url.{self.with_password}/.insteadOf {self.server.url}/", {}),
                           (":", {"GIT_ASKPASS": str(self.scratch / "askpass")}),
                           (":", {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": header}),
                           (":", {"WFRUN_GITHUB_SERVER": self.with_password})):
            self.env = plain | env
            self.sh(setup)
            self.run_it("--isolation", "host", trace=["private"])
            self.refused()
            self.sh("rm -f ~/.gitconfig ~/.netrc")

    def test_no_way_to_name_it_does(self):
        self.add_submodule("../../acme/private")
        self.commit()
        for inputs in (f"repository: '{self.server.url}/acme/private.git'", "submodules: true",
                       "merge: main, merge-repository: acme/private", "repository: acme/private, token: wrong"):
            self.check_out(inputs, "echo reached")
            self.refused()
        self.yaml_steps("- uses: acme/private@v1")
        self.refused()
        self.yaml("call: {uses: acme/private/called.yml@v1}")
        self.refused(status=2)
        self.wfrun("fetch", "ci.yml", status=1, has=[HINT])
        self.grant("acme/private")
        self.run_it(trace=["private"])

    def test_a_container_job_is_refused_too(self):
        self.wfrun("images", "import", boxes.archive("app"))
        self.refused("-P", "ubuntu-latest=app:1", "--isolation", "host")

    def test_the_settings_grant_by_name_pattern_or_url(self):
        for granted in ("acme/private", "ACME/*", f"{self.server.url}/acme/private.git", f"{self.server.url}/acme"):
            self.grant(granted)
            self.run_it(trace=["private"])
        self.grant("acme/priv", "other/*", "http://127.0.0.1:1/acme/private", f"{self.server.url}/acme/p")
        self.refused()
        for path in ("other/x/../../acme/private", "other/%2e%2e/acme/private"):
            self.check_out(f"repository: '{self.server.url}/{path}'", "cat file")
            self.refused(hint="write the address without '..'")

    def test_the_own_repository_and_a_checked_out_submodule_need_no_grant(self):
        self.publish("example/project", {"file": "own\n"}, "git branch fresh")
        for inputs in ("ref: fresh", f"repository: '{self.server.url}/example/project.git'"):
            self.check_out(inputs, "cat file")
            self.run_it(trace=["own"])
        self.sh(f"git submodule -q add {self.server.url}/acme/private sub")
        self.check_out("repository: acme/private", "cat file")
        self.run_it(trace=["private"])

    def test_a_bundle_grants_nothing_by_naming_its_origin(self):
        self.sh(f"git remote set-url origin {self.server.url}/acme/private")
        self.yaml_steps("""
            - run: test -n "$GO"
            - {uses: actions/checkout@v4, with: {ref: v1}}
            - run: cat file""")
        self.commit()
        self.run_it(status=1)
        self.wfrun("bundle", "--output", "../run.wfrun")
        replay = ["replay", "../run.wfrun", "--env", "TRACE", "--env", "GO=1"]
        self.wfrun(*replay, has=["private"])
        self.sh(f"git remote set-url origin {self.server.url}/example/project")
        self.wfrun(*replay, status=1, has=[HINT])

    def test_what_the_user_fetched_earlier_is_not_served(self):
        for inputs in ("repository: acme/private", f"repository: acme/private, ref: '{self.commit_id}'"):
            self.check_out(inputs, "cat file")
            self.server.down = False
            self.run_it("--isolation", "host", trace=["private"])
            self.refused()
            self.refused("--offline", status=2)
            self.wfrun("fetch", "ci.yml", status=1, has=[HINT])
            self.server.down = True
            self.refused()

    def test_what_a_token_fetched_is_served_only_with_that_token(self):
        self.yaml(f"""
            a: {{runs-on: linux, steps: [{{uses: actions/checkout@v4,
                 with: {{repository: acme/private, ref: v1, token: '${{{{ secrets.KEY }}}}'}}}}]}}
            b: {{runs-on: linux, needs: a, steps: [{{uses: acme/private@v1}}]}}
            c: {{runs-on: linux, needs: a, steps: [{{uses: acme/private@{self.commit_id}}}]}}""")
        self.refused("-s", f"KEY={PASSWORD}")
        self.check_out("repository: acme/private, ref: v1, token: '${{ secrets.KEY }}'", "cat file")
        self.run_it("--offline", "-s", f"KEY={PASSWORD}", trace=["private"])
        self.refused("--offline", "-s", "KEY=wrong", status=2)
        self.assertEqual(self.stored_files_with(PASSWORD), [])

    def test_a_public_repository_is_stored_for_everyone(self):
        self.server.password = None
        self.wfrun("fetch", "ci.yml", "-s", "GITHUB_TOKEN=any")
        for isolation in ("sandbox", "host"):
            self.run_it("--offline", "--isolation", isolation, trace=["private"])

    def test_the_users_proxy_and_rewrites_still_lead_to_a_public_one(self):
        self.server.password = None
        self.use_hub("http://127.0.0.1:1")
        self.sh(f"git config --global url.{self.server.url}/.insteadOf http://127.0.0.1:1/")
        self.run_it(trace=["private"])
        self.use_hub(self.server.url)
        self.sh(f"git config --global url.ssh://127.0.0.1:1/.insteadOf {self.server.url}/")
        self.run_it(trace=["private"])
        proxy = self.serve(as_hub=False)
        proxy.faults = [403]
        self.sh(f"git config --global http.proxy {proxy.url}")
        self.run_it(status=1)
        self.assertTrue(proxy.requests[0].startswith(self.server.url), proxy.requests)

    def test_a_ref_means_one_commit_on_the_host_and_in_the_sandbox(self):
        self.server.password = None
        steps = 'wf.checkout({ repository = "acme/private" }), wf.step({ run = [[git rev-parse HEAD >> "$TRACE"]] })'
        move = json.dumps(f"git -C {self.hub}/acme/private -c user.name=A -c user.email=a@b commit -q --allow-empty -m Later")
        self.lua(f"""return wf.workflow({{ jobs = {{
            wf.job("a", {{ steps = {{ {steps}, wf.step({{ run = {move} }}) }} }}),
            wf.job("b", {{ needs = {{ "a" }}, isolation = "sandbox", steps = {{ {steps} }} }}) }} }})""")
        self.run_it(trace=[self.commit_id] * 2)
