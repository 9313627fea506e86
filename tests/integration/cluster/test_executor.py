"""--executor and its settings, as far as they need no cluster. tests/servers/test_slurm.py has the rest."""

from harness import Case


class Executor(Case):
    def setUp(self):
        super().setUp()
        self.steps('wf.step({ run = "echo ran >> $TRACE" })')

    def test_local_is_the_default_and_an_unknown_one_is_refused(self):
        self.run_it("--executor", "local", trace=["ran"])
        self.run_it("--executor", "pbs", status=2, trace=[], has=["takes local or slurm, not 'pbs'"])

    def test_without_slurm_nothing_runs_and_no_run_is_stored(self):
        self.env["PATH"] = str(self.home)
        self.run_it("--executor", "slurm", status=2, trace=[], has=["srun is not on the PATH"])
        (self.home / "srun").touch(0o755)
        self.env["SLURM_CONF"] = str(self.home / "missing")
        self.run_it("--executor", "slurm", status=2, has=["SLURM_CONF=", "No such file"])
        self.assertEqual(self.json("runs"), [])

    def test_bad_settings_are_named_with_their_place(self):
        for text, fault in (("cpus: 1.5", "'cpus' must be a whole number"), ("memory: 4 GB", "such as 500M"),
                            ("partiton: a", "did you mean 'partition'"), ("runners: {a: {local: 3}}", "boolean"),
                            ("args: [--task-prolog=x]", "a repository cannot set Slurm's 'args'"),
                            ("runners: {a: {args: [--epilog=x]}}", "a repository cannot set Slurm's 'args'"),
                            ("program: /bin/sh", "a repository cannot set Slurm's 'program'")):
            self.write(".wfrun.yml", f"slurm:\n  {text}\n")
            self.run_it(status=2, has=[".wfrun.yml:2:", fault])
        self.write(".wfrun.yml", "")
        self.write("../home/.config/wfrun/config.yml", "slurm: {args: [--exclusive, --licenses=a, --overcommit, -O, -Cfast]}")
        self.run_it()
        streams = [(f"args: [{option}]", f"cannot have {option}") for option in "--output=log --lab -l -inone --pty".split()]
        for text, fault in (("args: [--qos, high]", "one option with its value"), ("workspaces: scratch", "absolute path"),
                            *streams):
            self.write("../home/.config/wfrun/config.yml", f"slurm:\n  {text}\n")
            self.run_it(status=2, has=["config.yml:2:", fault])
