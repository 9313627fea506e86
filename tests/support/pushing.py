"""A repository with a remote, and a workflow that notes each push in the trace."""

from pathlib import Path

from harness import WFRUN, Case

ZERO = "0" * 40
WORKFLOW = """
on: {on}
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: echo $GITHUB_REF $(git rev-parse HEAD) ${{{{ github.event.before }}}} >> $TRACE; grep -q right answer
"""


class PushCase(Case):
    def setUp(self):
        super().setUp()
        self.env["PATH"] = f"{Path(WFRUN).parent}:{self.env['PATH']}"
        self.write("../home/.config/wfrun/config.yml", "isolation: host\ninherit-env: [TRACE]\n")
        self.workflow_on("push")
        self.write("answer", "right\n")
        self.commit()
        self.sh("git init -q --bare ../server.git; git config remote.origin.url $PWD/../server.git\n"
                "git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'")

    def workflow_on(self, on):
        self.write(".github/workflows/ci.yml", WORKFLOW.format(on=on))

    def sha(self, revision="HEAD"):
        return self.sh(f"git rev-parse {revision}").strip()

    def push(self, words, tested=None, stopped=False):
        """Runs `git push`, and compares what was tested: (ref, commit, before), with revisions from before the push."""
        wanted = [f"refs/{ref} {self.sha(commit)} {self.sha(before)}" for ref, commit, before in tested or []]
        self.trace_file.write_text("")
        output = self.sh(f"if git push {words} 2>&1; then echo SENT; fi")
        self.assertEqual("SENT" not in output, stopped, output)
        if tested is not None:
            self.assertEqual(self.trace(), wanted, output)
        return output
