"""The built-in engine, on imported images. tests/servers runs the same suite under the other engines."""

import json
import signal
from pathlib import Path

import boxes
import container_suite
import service_suite


class Builtin(container_suite.Suite, service_suite.Suite, boxes.BoxCase):
    def test_a_failed_jobs_layer_is_kept_until_gc(self):
        self.job(f"container: {self.image('tiny')}", "- run: echo kept > /etc/mark; exit 1")
        self.run_it(status=1)
        self.assertEqual([path.read_text() for path in self.state.glob("work/*/*.layers/job/*/root/etc/mark")], ["kept\n"])
        self.assertEqual(self.json("gc")["job_folders"], 1)
        self.assertEqual(list(self.state.glob("work/*")), [])

    def test_restrictions_are_named_as_not_applied(self):
        self.job(f"container: {{image: '{self.image('tiny')}', options: --cpu-shares 2}}", "- run: 'true'")
        self.run_it(has=["does not apply the option --cpu-shares=2"])

    def test_its_root_cannot_undo_the_isolation(self):
        self.job(f"container: {self.image('tiny')}", """
            - run: |
                for attempt in 'mount -t tmpfs none /tmp' 'mknod /tmp/disk b 8 0' 'chmod 666 /dev/null' 'umount /sys' \\
                    'touch /__e/file' 'true >> /proc/sys/kernel/core_pattern'; do
                  if sh -c "$attempt"; then echo "$attempt" >> "$TRACE"; fi
                done""")
        self.run_it(trace=[])

    def test_a_cdi_spec_gives_files_libraries_and_variables(self):
        (self.scratch / "cdi").mkdir()
        (self.scratch / "libvendor.so.7.1").write_text("the driver\n")
        (self.scratch / "libvendor.so.1").symlink_to("libvendor.so.7.1")
        library = {"hostPath": str(self.scratch / "libvendor.so.7.1"), "containerPath": "/vendor/libvendor.so.7.1"}
        hook = {"hookName": "createContainer", "path": "/bin/false",
                "args": ["hook", "create-symlinks", "--link", "libvendor.so.1::/vendor/alias.so"]}
        (self.scratch / "cdi/vendor.json").write_text(json.dumps({
            "cdiVersion": "0.5.0", "kind": "example.com/card", "containerEdits": {"mounts": [library], "hooks": [hook]},
            "devices": [{"name": name, "containerEdits": {
                "env": [f"CARD={name}"], "deviceNodes": [{"path": f"/dev/card-{name}", "hostPath": "/dev/zero"}]}}
                for name in ("a", "b")]}))
        self.env["WFRUN_CDI_PATH"] = str(self.scratch / "cdi")
        self.settings("devices: {card: {ids: [a, b], cdi: example.com/card}}")
        self.function(f"""
            local first <close> = ctx:devices({{ kind = "card" }})
            local box = ctx:container({{ image = "{self.image('tiny')}", devices = {{ kind = "card" }} }})
            box:sh("echo $CARD $WFRUN_DEVICES_CARD /dev/card* $LD_LIBRARY_PATH $(cat /vendor/alias.so) >> $TRACE")
            box:sh("head -c 1 /dev/card-b > /dev/null")""")
        self.run_it(trace=["b b /dev/card-b /vendor the driver"])

    def test_a_converted_container_job_keeps_its_shell(self):
        self.job(f"container: {self.image('tiny')}", "- run: echo ${BASH_VERSION:-sh} >> $TRACE")
        self.wfrun("convert", "ci.yml", "--output", "ci.lua")
        self.run_it(trace=["sh"])

    def test_the_credentials_of_a_killed_pull_go_at_once_and_their_folder_with_the_next_run(self):
        self.write("bin/docker", """
            #!/bin/sh
            case $1 in version) echo 20 ;; --config) echo "$2" >> "$TRACE"; exec sleep 300 ;; *) exit 1 ;; esac""")
        self.sh("chmod +x bin/docker")
        self.env["PATH"] = f"{self.repo}/bin:{self.env['PATH']}"
        self.job("container: {image: private, credentials: {username: me, password: word}}", "- run: 'true'")
        run = self.start("--engine", "docker")
        self.wait_until(self.trace, "the pull has started")
        login = Path(self.trace()[0])
        self.assertTrue((login / "config.json").exists())
        self.send(run, signal.SIGKILL)
        run.wait()
        self.wait_until(lambda: not (login / "config.json").exists(), "the credentials are gone")
        self.yaml_steps("- run: 'true'")
        self.run_it()
        self.assertEqual((login.exists(), list(self.state.glob("containers/*"))), (False, []))

    def test_single_quotes_are_understood_and_named(self):
        self.job(f"""container: {{image: '{self.image('tiny')}', options: "-e 'A=b c'"}}""", '- run: echo "$A" >> $TRACE')
        self.run_it(trace=["b c"], has=["GitHub does not read single quotes"])


class BuiltinAsUser(Builtin):
    variant = "user"
