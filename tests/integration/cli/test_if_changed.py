"""--if-changed runs again when anything that the green run depended on has changed, and only then."""

import boxes
from git_server import RemoteCase


class IfChanged(RemoteCase):
    def setUp(self):
        super().setUp()
        self.env.pop("XDG_CONFIG_HOME", None)
        self.write(".git/info/exclude", ".vars\n.secrets\n.wfrun.yml\nlocal.lua\n")
        self.yaml_steps("- run: echo ran >> $TRACE")

    def assert_noticed(self, change, *flags):
        self.commit()
        self.run_it("--if-changed", *flags, lacks=["skipped"])
        self.run_it("--if-changed", *flags, trace=[], has=["was skipped"])
        change()
        self.run_it("--if-changed", *flags, lacks=["skipped"])
        self.run_it("--if-changed", *flags, trace=[], has=["was skipped"])

    def test_value_files(self):
        self.assert_noticed(lambda: self.write(".vars", "V=1\n"))
        self.assert_noticed(lambda: self.write(".vars", "V=2\n"))
        self.assert_noticed(lambda: self.write(".secrets", "S=one\n"))
        self.assert_noticed(lambda: self.write(".secrets", "S=two\n"))
        self.assert_noticed(lambda: (self.repo / ".vars").unlink())

    def test_files_and_variables_that_flags_name(self):
        self.write("../values", "V=1\n")
        self.write("../payload", "{}")
        self.env["NAMED"] = "one"
        flags = ["--env-file", "../values", "--payload", "../payload", "--var", "NAMED"]
        self.assert_noticed(lambda: self.write("../values", "V=2\n"), *flags)
        self.assert_noticed(lambda: self.write("../payload", '{"forced": true}'), *flags)
        self.assert_noticed(lambda: self.env.update(NAMED="two"), *flags)

    def test_a_pipe_is_left_for_the_run(self):
        self.yaml_steps("- run: echo $V >> $TRACE")
        self.commit()
        for value in "12":
            self.sh(f"{self.program} {' '.join(self.run_words())} --if-changed --env-file <(echo V={value})")
        self.assertEqual(self.trace(), ["1", "2"])

    def test_settings(self):
        self.assert_noticed(lambda: self.write("../home/.config/wfrun/config.yml", "vars: {V: 1}"))
        self.assert_noticed(lambda: self.write(".wfrun.yml", "env: {V: 1}"))

    def test_the_branch(self):
        self.assert_noticed(lambda: self.sh("git switch -qc release"))

    def test_inherited_variables(self):
        self.assert_noticed(lambda: self.env.update(MODE="one"), "--inherit-env")
        self.env["XDG_SESSION_ID"] = "another"
        self.run_it("--if-changed", "--inherit-env", has=["was skipped"])
        self.write("../home/.config/wfrun/config.yml", "inherit-env: [MODE]")
        self.assert_noticed(lambda: self.env.update(MODE="two"))

    def test_a_module_that_git_ignores(self):
        self.write("local.lua", 'return "true"')
        self.steps('wf.step({ run = require("local") })')
        self.assert_noticed(lambda: self.write("local.lua", 'return ":"'))

    def test_an_image(self):
        self.wfrun("images", "import", boxes.archive("tiny"), "--name", "moving:1")
        self.trace_file.chmod(0o666)
        self.assert_noticed(lambda: self.wfrun("images", "import", boxes.archive("app"), "--name", "moving:1"),
                            "-P", "ubuntu-latest=moving:1", "--engine", "builtin")

    def test_another_repository(self):
        self.publish("acme/lib", {"file": "one"})
        self.steps('wf.checkout({ repository = "acme/lib" })')
        self.assert_noticed(lambda: self.publish("acme/lib", {"file": "two"}))
