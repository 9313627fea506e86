"""The sandbox, and `wfrun doctor`."""

import hashlib
import json
import os
import re
import signal
import socket
from pathlib import Path

import boxes

CONNECT = """
    - shell: python
      run: |
        import os, socket
        for address in os.environ["ADDRESSES"].split():
            family, name = (socket.AF_INET, ("127.0.0.1", int(address))) if address.isdigit() else (socket.AF_UNIX, address)
            reached = socket.socket(family).connect_ex(name.replace("@", "\\0") if family == socket.AF_UNIX else name) == 0
            print(reached, file=open(os.environ["TRACE"], "a"))
"""


class Sandbox(boxes.BoxCase):
    def listen(self, address):
        server = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
        self.addCleanup(server.close)
        server.bind(address)
        server.listen()
        return server.getsockname()

    def inside(self, setup):
        """Runs wfrun in namespaces of the test's own, after `setup`."""
        flags = ["--mount"] if os.geteuid() == 0 else ["--mount", "--map-root-user"]
        self.launcher = ["unshare", *flags, "sh", "-ec", setup + '; exec "$@"', "sh", *self.launcher]

    def test_it_is_the_default_for_yaml_and_shows_none_of_the_users_files(self):
        (self.home / "precious").write_text("mine\n")
        self.yaml_steps(f"""
            - run: ls -A ~ >> $TRACE; for path in {self.home}/precious {self.repo} {self.state}; do test ! -e $path; done
            - run: cd; rm -rf * .[^.]* {self.repo} {self.home} || true""")
        self.run_it(trace=["work"])
        self.assertEqual([(self.home / "precious").exists(), (self.repo / "ci.yml").exists()], [True, True])
        self.assert_nothing_left()

    def test_steps_run_as_a_hosted_runners_user(self):
        self.yaml_steps("""
            - run: |
                echo $(id) $USER $(getent passwd runner | cut -d: -f6) $(umask) $XDG_CONFIG_HOME $DEBIAN_FRONTEND >> $TRACE
                [[ $ImageVersion =~ ^[0-9]{8}[.] ]]; touch file; ln file $RUNNER_TEMP/; ln file ~""")
        self.use_umask("077")
        self.run_it(trace=["uid=1001(runner) gid=1001(runner) groups=1001(runner) runner /home/runner 0022 "
                           "/home/runner/.config noninteractive"])

    def test_image_os_is_no_newer_than_the_label_or_this_machine(self):
        self.yaml("""
            a:
              strategy: {matrix: {os: [ubuntu-20.04, ubuntu-latest, self-hosted]}, max-parallel: 1}
              runs-on: ${{ matrix.os }}
              steps: [{run: 'echo "${ImageOS-none}" >> $TRACE'}]""")
        glibc = int(os.confstr("CS_GNU_LIBC_VERSION").split(".")[1])
        self.run_it(trace=["ubuntu20", "ubuntu24" if glibc >= 39 else "ubuntu22" if glibc >= 35 else "ubuntu20", "none"])

    def test_the_summary_names_a_workspace_that_the_user_can_open(self):
        self.yaml_steps("- run: echo kept > mark; exit 1")
        workspace = re.search(r"workspace: (\S+)", self.run_it(status=1))[1]
        self.assertEqual(Path(workspace, "mark").read_text(), "kept\n")

    def test_a_job_that_the_first_release_kept_has_its_paths_and_changes(self):
        self.yaml_steps("""
            - run: echo $PWD > where
            - run: test $(cat where) = $PWD; echo $(cat ~/mark /tmp/mark $SYSTEM) >> $TRACE; test -n "$OK"
            """)
        self.run_it("--isolation", "host", status=1)
        [state] = self.state.glob("work/*/*.layers/state.json")
        kept = json.loads(state.read_text())
        self.assertFalse(kept.pop("hosted_paths"))
        state.write_text(json.dumps(kept | {"isolation": "sandbox"}))
        if self.uid == 0:
            changes = {"/": [f"{self.home}/mark", "tmp/mark", "usr/share/mark", "usr/local/mark"]}
        else:
            changes = {str(self.home): ["mark"], "/tmp": ["mark"]}
        for target, files in changes.items():
            root = state.parent / "job" / hashlib.sha256(target.encode()).hexdigest()[:32] / "root"
            self.sh("; ".join(f"mkdir -p $(dirname {root}/{file}); echo old > {root}/{file}" for file in files))
        self.trace_file.write_text("")
        system = "/usr/share/mark /usr/local/mark" if self.uid == 0 else ""
        self.wfrun("rerun", "--from-step", "2", "--isolation", "sandbox", "--env", "OK=1", "--env", f"SYSTEM={system}")
        self.assertEqual(self.trace(), ["old old old old" if self.uid == 0 else "old old"])

    def test_a_plain_step_writes_only_where_a_hosted_runners_can(self):
        name = self.scratch.name
        self.yaml_steps(f"""
            - run: |
                for folder in / /usr /usr/bin /etc /var /opt /usr/local/bin /tmp /var/tmp; do
                  if touch $folder/{name}.new; then echo $folder >> $TRACE; fi
                done""")
        self.run_it(trace=["/opt", "/usr/local/bin", "/tmp", "/var/tmp"])
        self.assertEqual([folder for folder in self.trace() if os.path.exists(f"{folder}/{name}.new")], [])

    def test_lua_jobs_stay_on_the_host_unless_yaml_calls_them(self):
        self.steps('wf.step({ run = "touch $HOME/$MARK" })')
        self.write("ci.yml", "on: push\njobs: {a: {uses: ./ci.lua}}")
        self.wfrun("ci.yml", "--env", "MARK=called", "--allow", "lua")
        self.wfrun("ci.lua", "--env", "MARK=asked", "--isolation", "sandbox")
        self.wfrun("ci.lua", "--env", "MARK=direct")
        self.wfrun("ci.yml", "--env", "MARK=host", "--allow", "lua", "--isolation", "host")
        self.assertEqual(sorted(path.name for path in self.home.iterdir()), ["direct", "host"])

    def test_a_mount_is_writable_and_must_exist(self):
        (self.home / "a, b:c").mkdir()
        self.yaml_steps("- run: touch ~/'a, b:c/made' ~/lost")
        self.run_it("--mount", str(self.home / "a, b:c"))
        self.assertEqual([path.name for path in self.home.rglob("*")], ["a, b:c", "made"])
        self.run_it("--mount", "nowhere", status=2, has=["--mount nowhere: there is no such folder"])

    def test_a_jobs_link_does_not_lead_wfrun_out(self):
        (self.home / "file").write_text("mine")
        self.yaml_steps(f"""
            - run: mkdir -p {self.home}; for n in 2 3; do ln -s {self.home}/file "$(dirname $GITHUB_ENV)/script_$n.sh"; done
            - run: ln -s {self.home} out
            - {{uses: actions/checkout@v4, with: {{path: out}}}}""")
        self.run_it(status=1, has=["outside the workspace"])
        self.assertEqual([(path.name, path.read_text()) for path in self.home.iterdir()], [("file", "mine")])

    def test_sockets_and_the_loopback_are_out_of_reach(self):
        outside = boxes.public_folder() / self.scratch.name
        outside.mkdir()
        self.env["PATH"] += f":{outside}"
        addresses = [self.listen(str(self.home / "agent")), self.listen(str(outside / "daemon")),
                     self.listen(("127.0.0.1", 0))[1]]
        os.chmod(outside / "daemon", 0o777)
        self.yaml_steps(CONNECT)
        flag = f"--env=ADDRESSES={' '.join(map(str, addresses))}"
        self.run_it(flag, "--isolation", "host", trace=["True", "True", "True"])
        self.run_it(flag, trace=["False", "False", "False"])
        self.run_it(flag, f"--host-port={addresses[2]}", trace=["False", "False", "True"])

    def test_abstract_sockets_are_out_of_reach(self):
        self.listen(f"\0{self.scratch.name}")
        self.yaml_steps(CONNECT)
        self.run_it(f"--env=ADDRESSES=@{self.scratch.name}", trace=["False"])

    def test_allow_docker_opens_only_the_engines_socket(self):
        self.env["DOCKER_HOST"] = "unix://" + self.listen(str(self.home / "engine"))
        self.yaml_steps(CONNECT + '    - run: echo "${DOCKER_HOST:+set}" >> $TRACE')
        flag = f"--env=ADDRESSES={self.home}/engine {self.listen(str(self.home / 'agent'))}"
        self.run_it(flag, trace=["False", "False", ""])
        self.run_it(flag, "--allow", "docker", trace=["True", "False", "set"])

    def test_under_allow_docker_the_engine_finds_the_workspace_at_its_path(self):
        self.yaml_steps("- run: echo $PWD >> $TRACE; touch made ~/made; sleep 300")
        self.start("--allow", "docker")
        self.wait_until(lambda: self.trace() and Path(self.trace()[0], "made").exists(), "the file is at that path")

    def test_a_share_with_mounts_inside_is_overlaid_piece_by_piece(self):
        for folder in ("plain", "deep/mounted"):
            (self.home / folder).mkdir(parents=True)
        (self.home / "file").write_text("old\n")
        (self.home / "link").symlink_to("plain")
        self.inside(f"mount -t tmpfs none {self.home}/deep/mounted; echo inner > {self.home}/deep/mounted/file")
        self.yaml_steps(f"""
            - run: |
                cd {self.home}; echo new >> file; touch new link/new deep/new deep/mounted/new
                cat file deep/mounted/file >> $TRACE""")
        self.run_it("--share", str(self.home), trace=["old", "new", "inner"])
        self.assertEqual([list(self.home.rglob("new")), (self.home / "file").read_text()], [[], "old\n"])

    def test_a_state_folder_that_cannot_hold_a_layer_is_no_obstacle(self):
        for name in ("state", "lower", "upper", "work"):
            (self.scratch / name).mkdir()
        self.inside(f"cd {self.scratch}; "
                    "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr none state; cd repo")
        self.yaml_steps("- run: touch /opt/mark && echo wrote >> $TRACE")
        self.run_it(trace=["wrote"], has=["stay in memory"])

    def test_without_namespaces_a_job_stops_and_doctor_says_why(self):
        self.yaml_steps("- run: echo ran >> $TRACE")
        self.assertEqual([check["ok"] for check in self.json("doctor")[:2]], [True, True])
        self.launcher += ["unshare", "--map-root-user", "sh", "-ec",
                          'echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --bounding-set=-sys_admin "$@"', "sh"]
        self.run_it(status=1, trace=[], has=["cannot have a sandbox", "--isolation host", "user.max_user_namespaces"])
        self.wfrun("doctor", status=1, has=["gap     namespaces", "sudo sysctl -w user.max_user_namespaces"])
        self.run_it("--isolation", "host", trace=["ran"])

    def test_a_failed_jobs_layer_is_kept_and_the_user_can_remove_it(self):
        self.yaml_steps("- run: echo kept > /opt/mark; exit 1")
        self.run_it(status=1)
        self.assertEqual([path.read_text() for path in self.state.glob("work/*/*.layers/job/*/root/**/mark")], ["kept\n"])
        self.sh(f"rm -r {self.state}/work/*")

    def test_nothing_outlives_a_killed_wfrun(self):
        self.yaml_steps("- run: setsid sleep 300 > /dev/null 2>&1 & echo started >> $TRACE; sleep 300")
        run = self.start()
        self.wait_for("started")
        self.assertNotEqual(self.mounts_left(), [])
        self.send(run, signal.SIGKILL)
        self.wait_until(lambda: not self.job_processes() and not self.mounts_left(), "the job's processes and mounts are gone")

    def test_io_keeps_to_the_jobs_folder_and_its_mounts(self):
        (self.home / "file").write_text("mine")
        self.function("""
            local home = os.getenv("HOME")
            note(io.open("../beside", "w") ~= nil, io.open(home .. "/file") == nil, os.remove(home .. "/file") == nil)""")
        self.run_it("--isolation", "sandbox", trace=["true true true"])

    def test_an_upload_to_a_folder_needs_that_folder_mounted(self):
        self.function("""
            ctx:sh("touch file")
            ctx:upload({ name = "build", path = "file", to = os.getenv("HOME") .. "/out" })""")
        (self.home / "out").mkdir()
        self.run_it("--isolation", "sandbox", "--publish", status=1, has=["--mount lets it"])
        self.run_it("--isolation", "sandbox", "--publish", "--mount", str(self.home / "out"))
        self.assertNotEqual(list(self.home.glob("out/build*")), [])

    def test_device_files_come_with_a_lease(self):
        self.settings("devices: {log: {ids: [kmsg], files: ['/dev/{id}']}}")
        self.function("""
            ctx:sh("test ! -e /dev/kmsg")
            local lease = ctx:devices({ kind = "log" })
            ctx:sh("test -c /dev/kmsg")""")
        self.run_it("--isolation", "sandbox")
        self.steps('wf.step({ run = "test -c /dev/kmsg" })', 'devices = { kind = "port" }, isolation = "sandbox",')
        self.run_it("--device", "port=/dev/kmsg")
        self.run_it("--device", "port=/dev/no-such-port", status=1, has=["/dev/no-such-port does not exist"])

    def test_a_repository_cannot_name_device_files(self):
        self.yaml_steps("- run: 'true'")
        for kind in ("{ids: [a], files: [/dev/zero]}", "{ids: [/dev/zero]}", "{ids: [a], cdi: example.com/card}"):
            self.write(".wfrun.yml", f"devices: {{disk: {kind}}}")
            self.run_it(status=2, has=["a repository cannot name device files"])


class SandboxAsUser(Sandbox):
    variant = "user"
