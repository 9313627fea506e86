"""Histories of numbered commits, in which the tests of `wfrun bisect` search."""

import json

from harness import Case

# `report NAME=CONDITION...` writes a test report, and fails if one of the conditions on $n does.
REPORT = r"""report() {
  local failed=0
  echo '<testsuite>' > report.xml
  for test; do
    if (( ${test#*=} )); then body=; else body='<failure/>' failed=1; fi
    echo "<testcase name='${test%%=*}'>$body</testcase>" >> report.xml
  done
  echo '</testsuite>' >> report.xml
  return $failed
}
"""


def step(script, keys=""):
    """A Lua step whose script has the commit's number as $n."""
    reports = "report " in script
    return ('wf.step({ %s %s shell = "bash", run = [==[n=$(cat n)\n%s%s]==] })'
            % (keys, 'name = "Test", junit = "report.xml",' if reports else "", REPORT if reports else "", script))


class BisectCase(Case):
    def jobs(self, **jobs):
        """Writes ci.lua. A job is a script, or its keys and then its steps."""
        bodies = {name: ("", step(job)) if isinstance(job, str) else job for name, job in jobs.items()}
        self.lua("return wf.workflow({ jobs = { %s } })" % ", ".join(
            'wf.job("%s", { %s steps = { wf.checkout(), %s } })' % (name, keys, ", ".join(steps))
            for name, (keys, *steps) in bodies.items()))

    def grow(self, last, first=0):
        """Makes commits with these numbers, each in the file n, by an author of its own, and tagged as vN.
        That file changes its size too, or each warm run would wait for the next second."""
        self.sh(f"""for n in $(seq {first} {last}); do (echo $n; head -c $n /dev/zero | tr "\\0" "\\n") > n; git add -A
                    git commit -qm "Step $n" --author "Author $n <a$n@example.com>"; git tag v$n; done""")

    def sha(self, revision):
        return self.sh(f"git rev-parse {revision}").strip()

    def fail_at(self, last, *args):
        self.grow(last)
        self.run_it(*args, status=1)
        self.trace_file.write_text("")

    def bisect(self, *args, status=0):
        return json.loads(self.wfrun("bisect", "--json", *args, status=status))

    def assert_finds(self, revision, *args):
        outcome = self.bisect(*args)
        self.assertEqual(outcome["commit"], self.sha(revision), outcome)
        return outcome

    def tried(self, outcome, **keys):
        """The subjects of the commits whose runs have these keys, in their order."""
        subjects = dict(line.split(" ", 1) for line in self.sh("git log --all --format='%H %s'").splitlines())
        return [subjects.get(run["commit"]) for run in outcome["runs"] if keys.items() <= run.items()]
