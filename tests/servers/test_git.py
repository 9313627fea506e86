"""git over smart HTTP with a password, over TLS and over SSH, and Git LFS."""

import getpass
import os
import shutil
import socket
import subprocess

from git_server import RemoteCase

PASSWORD = "s3cret-pass"


class Http(RemoteCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve(PASSWORD)
        self.publish("acme/lib", {"file": "private\n"})
        self.publish_action("acme/tool", "tool")
        self.check_out("repository: acme/lib", "cat file")

    def test_a_token_opens_the_repository_and_is_left_nowhere(self):
        self.sh("git config --global credential.helper store")
        self.run_it(status=1, has=["needs other credentials"])
        self.run_it("-s", "GITHUB_TOKEN=wrong", status=1, has=["needs other credentials"])
        self.yaml_steps("- uses: acme/tool@v1\n- {uses: actions/checkout@v4, with: {repository: acme/lib}}\n"
                        "- run: cat file >> $TRACE; exit 1")
        log = self.scratch / "commands"
        self.write("../bin/git", f'#!/bin/sh\necho "$@" >> {log}\nexec {shutil.which("git")} "$@"')
        (self.scratch / "bin/git").chmod(0o755)
        self.env |= {"GITHUB_TOKEN": PASSWORD, "GIT_TRACE_CURL": "1", "PATH": f"{self.scratch}/bin:{self.env['PATH']}"}
        self.run_it("-s", "GITHUB_TOKEN", status=1, trace=["tool", "private"], lacks=[PASSWORD])
        self.assertEqual(self.stored_files_with(PASSWORD), [])
        self.assertIn("fetch", log.read_text())
        self.assertNotIn(PASSWORD, log.read_text())
        self.assertFalse((self.home / ".git-credentials").exists())

    def test_a_steps_token_serves_its_submodules_and_its_base(self):
        self.publish("acme/top", {}, "git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm Submodule")
        self.check_out("repository: acme/top, submodules: true, merge: main, token: '${{ secrets.KEY }}'", "cat lib/file")
        self.run_it("-s", f"KEY={PASSWORD}", trace=["private"])

    def test_the_users_helper_serves_also_when_the_token_is_refused(self):
        self.grant("acme/lib")
        self.sh("git config --global credential.helper store")
        (self.home / ".git-credentials").write_text(self.server.url.replace("://", f"://me:{PASSWORD}@") + "\n")
        self.run_it(trace=["private"])
        self.run_it("-s", "GITHUB_TOKEN=wrong", trace=["private"])

    def test_a_password_in_a_url_is_used_and_dropped(self):
        url = self.server.url.replace("://", "://me:${{ secrets.KEY }}@")
        self.check_out(f"repository: '{url}/acme/lib'", "git remote get-url origin; exit 1")
        self.run_it("-s", f"KEY={PASSWORD}", status=1, trace=[f"{self.server.url}/acme/lib"])
        self.assertEqual(self.stored_files_with(PASSWORD), [])

    def test_a_password_in_a_url_serves_the_submodules_too(self):
        self.publish("acme/top", {}, "git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm Submodule")
        url = self.server.url.replace("://", "://me:${{ secrets.KEY }}@")
        self.check_out(f"repository: '{url}/acme/top', submodules: true", "cat lib/file")
        self.run_it("-s", f"KEY={PASSWORD}", trace=["private"])

    def test_a_refused_token_in_the_users_own_urls_is_not_shown(self):
        url = self.server.url.replace("://", "://old-t0ken@")
        self.sh(f"git remote set-url origin {url}/acme/lib")
        self.check_out("ref: absent", ":")
        self.commit()
        self.run_it(status=1, has=["needs other credentials"], lacks=["old-t0ken"])
        self.sh(f"git config --global url.{url}/.insteadOf {self.server.url}/")
        self.check_out("repository: acme/tool", ":")
        self.run_it(status=1, has=["needs other credentials"], lacks=["old-t0ken"])
        self.assertEqual(self.stored_files_with("old-t0ken"), [])

    def test_a_password_in_the_servers_or_the_origins_url_is_used_and_left_nowhere(self):
        url = self.server.url.replace("://", f"://me:{PASSWORD}@")
        self.use_hub(url)
        self.grant("acme/tool")
        self.sh(f"git pull -q {url}/acme/lib; git remote set-url origin {url}/acme/lib")
        self.yaml_steps("- uses: acme/tool@v1\n- {uses: actions/checkout@v4, with: {merge: main}}\n"
                        "- run: cat file >> $TRACE; env; cat .git/config $GITHUB_EVENT_PATH; exit 1")
        self.run_it(status=1, trace=["tool", "private"], lacks=[PASSWORD, "stands in"])
        self.assertEqual(self.stored_files_with(PASSWORD), [])

    def test_a_token_goes_to_no_other_server(self):
        other = self.serve("another", as_hub=False)
        self.publish("acme/top", {".gitmodules": f'[submodule "x"]\npath = x\nurl = {other.url}/acme/lib'},
                     "git update-index --add --cacheinfo 160000,$(git -C ../lib rev-parse HEAD),x; git commit -qm Submodule")
        self.sh(f"git remote set-url origin {self.server.url}/acme/own; git remote add upstream {other.url}/acme/lib")
        self.commit()
        for inputs in (f"repository: acme/lib, github-server-url: '{other.url}'",
                       "repository: acme/top, submodules: true, token: '${{ github.token }}'",
                       f"repository: acme/top, merge: main, merge-repository: '{other.url}/acme/lib', "
                       "token: '${{ github.token }}'",
                       "merge: upstream/main, token: '${{ github.token }}'", "repository: acme/lib"):
            self.server.moved_to = other.url if inputs == "repository: acme/lib" else None
            other.logins.clear()
            self.check_out(inputs, ":")
            self.run_it("-s", f"GITHUB_TOKEN={PASSWORD}", status=1, has=["needs other credentials"])
            self.assertEqual(other.logins, {""})


class LargeFiles(RemoteCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve(PASSWORD)
        self.publish("acme/data", {"a/one.bin": "one\n", "b/two.bin": "two\n"},
                     "git lfs install --local; git lfs track '*.bin'; git add -A; git add --renormalize .; git commit -qm Large")
        self.token = ("-s", f"GITHUB_TOKEN={PASSWORD}")

    def downloads(self):
        return sum("/info/lfs/objects/" in path and "batch" not in path for path in self.server.requests)

    def test_only_what_is_checked_out_is_fetched_and_only_once(self):
        self.check_out("repository: acme/data", "head -c 7 a/one.bin")
        self.run_it(*self.token, trace=["version"])
        self.check_out("repository: acme/data, lfs: true, sparse-checkout: a", "cat */*.bin; git status --porcelain")
        self.run_it("--offline", *self.token, status=2, has=["1 of its files in Git LFS"])
        self.run_it(*self.token, trace=["one"])
        self.assertEqual(len(list(self.mirror("data").glob("lfs/objects/*/*/*"))), 1)
        self.check_out("repository: acme/data, lfs: true", "cat */*.bin")
        self.wfrun("fetch", "ci.yml", *self.token)
        before = self.downloads()
        self.run_it(*self.token, trace=["one", "two"])
        self.run_it("--offline", *self.token, trace=["one", "two"])
        self.run_it("--offline", "--isolation", "host", trace=["one", "two"])
        self.assertEqual((self.downloads(), self.stored_files_with(PASSWORD)), (before, []))

    def test_the_users_helper_serves_no_endpoint_that_is_not_granted(self):
        self.sh(f"""git lfs install --local --skip-smudge; git pull -q ../hub/acme/data main; rm -rf .git/lfs
                    git remote set-url origin {self.server.url}/acme/app; git config --global credential.helper store
                    git config -f .lfsconfig lfs.url {self.server.url}/acme/data.git/info/lfs""")
        (self.home / ".git-credentials").write_text(self.server.url.replace("://", f"://me:{PASSWORD}@") + "\n")
        self.check_out("lfs: true", "cat a/one.bin")
        self.commit()
        self.run_it("--isolation", "host", trace=["one"])
        self.run_it(status=1, trace=[], has=['repositories: ["acme/data"]'])
        self.grant("acme/data")
        self.run_it(trace=["one"])

    def test_from_a_folder(self):
        self.use_hub(f"file://{self.hub}")
        self.check_out("repository: acme/data, lfs: true", "cat */*.bin")
        self.run_it(trace=["one", "two"])

    def test_a_damaged_object_is_never_served(self):
        self.check_out("repository: acme/data, lfs: true", "cat */*.bin")
        self.run_it(*self.token)
        self.sh(f"for file in {self.mirror('data')}/lfs/objects/*/*/*; do echo bad > $file; done")
        self.run_it(*self.token, trace=["one", "two"], has=["is damaged, and was removed"])
        self.sh(f"rm -r {self.mirror('data')}/lfs")
        self.sh("for file in ../hub/acme/data/.git/lfs/objects/*/*/*; do echo bad > $file; done")
        self.run_it(*self.token, status=1, trace=[], has=["Git LFS of"])

    def test_the_own_repositorys_files_come_from_it_or_else_from_its_remote(self):
        self.sh(f"""git lfs install --local --skip-smudge; git pull -q ../hub/acme/data main; rm -rf .git/lfs
                    git remote set-url origin {self.server.url}/acme/data; echo mine > mine.bin""")
        self.check_out("lfs: true", "cat a/one.bin mine.bin")
        self.commit()
        self.run_it(*self.token, trace=["one", "mine"])


class Tls(RemoteCase):
    def test_the_certificate_is_verified_against_the_users_authority(self):
        self.sh("""cd ..; key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
            openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca
            openssl req -x509 $key -subj /CN=server -CA ca -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 \\
              -addext basicConstraints=CA:FALSE -keyout key -out cert; cat key cert > both""")
        server = self.serve(PASSWORD, certificate=self.scratch / "both")
        self.publish_action("acme/tool", "tool")
        self.publish("acme/data", {"one.bin": "one\n"},
                     "git lfs install --local; git lfs track '*.bin'; git add -A; git add --renormalize .; git commit -qm Large")
        self.yaml_steps("- uses: acme/tool@v1\n- {uses: actions/checkout@v4, with: {repository: acme/data, lfs: true}}\n"
                        "- run: cat one.bin >> $TRACE")
        self.run_it("-s", f"GITHUB_TOKEN={PASSWORD}", status=1, trace=[], has=["certificate"])
        self.assertEqual(server.logins, set())
        self.sh(f"git config --global http.sslCAInfo {self.scratch}/ca")
        self.run_it("-s", f"GITHUB_TOKEN={PASSWORD}", trace=["tool", "one"], lacks=["warning"])


class Ssh(RemoteCase):
    def setUp(self):
        super().setUp()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        keys = self.keys = self.scratch / "keys"
        self.sh(f"mkdir {keys}; for name in host user other; do ssh-keygen -q -t ed25519 -N '' -f {keys}/$name; done")
        self.write(keys / "sshd", f"""
            ListenAddress 127.0.0.1:{port}
            HostKey {keys}/host
            AuthorizedKeysFile {keys}/user.pub
            PidFile none
            StrictModes no
            UsePAM no""")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        sshd = subprocess.Popen([shutil.which("sshd", path="/usr/sbin:/usr/bin"), "-D", "-f", keys / "sshd", "-E", keys / "log"])
        self.addCleanup(lambda: (sshd.terminate(), sshd.wait()))
        self.wait_until(lambda: (keys / "log").exists() and "listening" in (keys / "log").read_text(), "sshd listens")
        self.known = f"[127.0.0.1]:{port} {(keys / 'host.pub').read_text().strip()}"
        self.url = f"ssh://{getpass.getuser()}@127.0.0.1:{port}{self.hub}"
        self.env.pop("SSH_AUTH_SOCK", None)
        self.publish("acme/lib", {"file": "over ssh\n"})

    def configure(self, key, hosts):
        (self.keys / "known").write_text(hosts + "\n")
        self.sh(f"git config --global core.sshCommand 'ssh -F none -i {self.keys}/{key} -o IdentitiesOnly=yes "
                f"-o UserKnownHostsFile={self.keys}/known'")

    def test_the_users_key_serves_and_nothing_is_asked(self):
        self.use_hub(self.url)
        self.grant("acme/*")
        self.publish_action("acme/tool", "tool")
        self.yaml_steps("- uses: acme/tool@v1\n- {uses: actions/checkout@v4, with: {repository: acme/lib}}\n"
                        "- run: cat file >> $TRACE")
        self.configure("user", "")
        self.run_it(status=1, has=["Host key verification failed"])
        self.configure("other", self.known)
        self.run_it(status=1, has=["Permission denied"])
        self.configure("user", self.known)
        self.run_it(trace=["tool", "over ssh"])

    def test_a_host_that_only_the_step_vouches_for_gets_no_agent(self):
        self.grant(self.url)
        self.write(self.keys / "config", "ForwardAgent yes\n")
        self.write(self.keys / "ssh", f"ssh -F {self.keys}/config -G \"$@\" > {self.keys}/settings; exit 255")
        self.env |= {"GIT_SSH_COMMAND": f"sh {self.keys}/ssh", "GIT_SSH_VARIANT": "ssh"}
        self.check_out(f"repository: '{self.url}/acme/lib', ssh-known-hosts: '{self.known}'", ":")
        self.run_it(status=1)
        self.assertIn("forwardagent no", (self.keys / "settings").read_text())

    def test_the_users_key_and_agent_serve_no_repository_that_is_not_granted(self):
        agent = subprocess.Popen(["ssh-agent", "-D", "-a", self.keys / "agent"], stdout=subprocess.DEVNULL)
        self.addCleanup(lambda: (agent.terminate(), agent.wait()))
        self.wait_until((self.keys / "agent").exists, "the agent listens")
        self.env |= {"SSH_AUTH_SOCK": str(self.keys / "agent"), "KEY": (self.keys / "other").read_text(),
                     "GIT_SSH_COMMAND": f"ssh -F none -i {self.keys}/user"}
        self.sh(f"ssh-add -q {self.keys}/user")
        inputs = f"repository: '{self.url}/acme/lib', ssh-strict: false"
        self.check_out(inputs, "cat file")
        self.run_it("--isolation", "host", trace=["over ssh"])
        self.run_it(status=1, has=["it needs a key", f'repositories: ["{self.url}/acme/lib"]'])
        self.check_out(inputs + ", ssh-key: '${{ secrets.KEY }}'", "cat file")
        self.run_it("-s", "KEY", status=1, has=["Permission denied", "repositories: ["])

    def test_a_key_and_known_hosts_from_the_step(self):
        key = (self.keys / "user").read_text()
        self.env |= {"KEY": key, "GIT_SSH_COMMAND": "ssh -F none"}
        inputs = f"repository: '{self.url}/acme/lib', ssh-key: '${{{{ secrets.KEY }}}}'"
        self.check_out(inputs, "cat file")
        self.run_it("-s", "KEY", status=1, has=["Host key verification failed"])
        for more in (f"ssh-known-hosts: '{self.known}'", "ssh-strict: false"):
            self.check_out(f"{inputs}, {more}", "cat file")
            self.run_it("-s", "KEY", trace=["over ssh"])
        self.assertEqual(self.stored_files_with(key.splitlines()[2]), [])
