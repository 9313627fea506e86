"""A workflow that reports whatever tests and metrics its test chooses, for the tests of the history."""

import json
from xml.sax.saxutils import quoteattr

from harness import Case

DETAILS = {"passed": "", "failed": "<failure/>", "flaky": "<flakyFailure/>", "skipped": "<skipped/>"}
REPORT = 'wf.step({ run = [[cp "$GIVEN/report.xml" .]], junit = "report.xml" })'
METRICS = """wf.step({ when = "always()", run = function(ctx)
  for name, metric in pairs(require("wfrun.json").decode(ctx:sh([[cat "$GIVEN/metrics.json"]], { capture = true }).stdout)) do
    ctx:metric(name, metric.value, { unit = metric.unit, better = metric.better })
  end
end })"""


def report(tests):
    """Takes name -> a result, the seconds of a pass, or both. What stands before a name's first dot is its class."""
    cases = []
    for name, outcome in tests.items():
        result, seconds = outcome if isinstance(outcome, tuple) else (outcome, 0.1) if outcome in DETAILS else ("passed", outcome)
        group, _, own = name.partition(".") if "." in name else ("", "", name)
        cases.append(f'<testcase classname={quoteattr(group)} name={quoteattr(own)} time="{seconds:.3f}">'
                     f'{DETAILS[result]}</testcase>')
    return f"<testsuite>{''.join(cases)}</testsuite>"


def coverage(value):
    return {"coverage": {"value": value, "unit": "%", "better": "higher"}}


class HistoryCase(Case):
    def setUp(self):
        super().setUp()
        self.env.pop("XDG_CONFIG_HOME", None)
        self.given = self.scratch / "given"
        self.database = self.state / "history/history.sqlite"
        self.changes = 0
        self.give({"a": "passed"})
        self.steps(f"{REPORT}, {METRICS}")
        self.commit()

    def run_words(self):
        return [*super().run_words(), "--env", f"GIVEN={self.given}"]

    def give(self, tests, metrics=None):
        """Sets what the next runs report. It is outside the repository, so their source stays the same."""
        self.write("../given/report.xml", report(tests))
        self.write("../given/metrics.json", json.dumps(metrics or {}))

    def edit(self):
        self.changes += 1
        self.write("source", str(self.changes))

    def again(self, tests, *args, metrics=None, **checks):
        """Runs the source as it is, with these results."""
        self.give(tests, metrics)
        has_failed = any("failed" in (outcome if isinstance(outcome, tuple) else [outcome]) for outcome in tests.values())
        return self.run_it(*args, **{"status": int(has_failed), **checks})

    def change(self, tests, *args, **keys):
        """Runs a new commit."""
        self.edit()
        self.commit()
        return self.again(tests, *args, **keys)

    def settings(self, value):
        self.write("../home/.config/wfrun/config.yml", json.dumps(value))

    def job(self, *args):
        [job] = self.json("history", *args)["jobs"]
        return job

    def findings(self, *args):
        """The names in each list of findings that has any."""
        job = self.job(*args)
        lists = {key: job[key] for key in ("new_failures", "other_failures", "flaky", "intermittent", "slower")}
        lists["worse"] = [metric for metric in job["metrics"] if "worse" in metric]
        return {key: [item["name"] for item in items] for key, items in lists.items() if items}

    def marks(self, *args):
        return {test["name"]: test["results"] for test in self.job(*args)["tests"]}
