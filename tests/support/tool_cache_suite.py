"""What holds for the tool cache in every kind of place."""

import os

HOME = "$RUNNER_TOOL_CACHE/gadget/1.0/x64"
# As real actions do: look for the mark, download if it is missing, and add to the PATH. The program's first line
# names its interpreter by its whole path, as those of Python's do.
INSTALL = f"""
    if [ ! -e {HOME}.complete ]; then
      echo downloading >> $TRACE; mkdir -p {HOME}/bin {HOME}/lib; ln -s /bin/sh {HOME}/bin/sh
      printf '#!%s\\necho "$(ls "${{0%%/*}}/../lib")"\\n' {HOME}/bin/sh > {HOME}/bin/gadget
      chmod +x {HOME}/bin/gadget; touch {HOME}/lib/own; ${{MARK:-touch}} {HOME}.complete
    fi
    echo {HOME}/bin >> $GITHUB_PATH; ${{END:-true}}"""
USE = "- run: gadget >> $TRACE\n"
SPOIL = f"- run: touch {HOME}/lib/added; rm {HOME}/lib/own\n"


class Suite:
    """`keys` gives those of the job that choose its place."""

    def keys(self):
        return ""

    def action(self, *scripts, inputs="{}"):
        steps = "".join(f"    - shell: sh\n      run: |{script.replace(chr(10), chr(10) + '    ')}\n" for script in scripts)
        self.write("setup/action.yml", f"inputs: {inputs}\nruns:\n  using: composite\n  steps:\n{steps}")

    def job_steps(self, text):
        lines = ("- uses: actions/checkout@v4\n" + text).splitlines()
        self.yaml(f"a:\n  runs-on: ubuntu-latest\n  {self.keys()}\n  steps:\n" + "".join(f"    {line}\n" for line in lines))
        self.trace_file.touch()
        self.trace_file.chmod(0o666)

    def provide(self, tool="gadget"):
        """Puts the toolchain in the user's own folder."""
        home = self.state / "tools" / tool / "1.0/x64"
        self.write(home / "lib/own", "")
        self.write(home / "bin/gadget", '#!/bin/sh\nls "${0%/*}/../lib"\n')
        (home / "bin/gadget").chmod(0o755)
        home.with_suffix(".complete").touch()
        for path in (self.state / "tools", *(self.state / "tools").rglob("*")):
            os.chown(path, self.uid, -1 if self.uid == os.geteuid() else self.uid)
        return home

    def test_a_download_is_kept_as_its_step_left_it(self):
        self.action(INSTALL)
        self.job_steps("- uses: ./setup\n" + USE + SPOIL + USE)
        self.run_it(trace=["downloading", "own", "added"])
        for _ in range(2):
            self.run_it(trace=["own", "added"])

    def test_the_users_toolchains_are_seen_and_not_changed(self):
        home = self.provide()
        self.action(INSTALL)
        self.job_steps("- uses: ./setup\n" + USE + SPOIL + USE)
        self.run_it(trace=["own", "added"])
        self.assertEqual(os.listdir(home / "lib"), ["own"])
