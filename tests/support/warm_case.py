"""What the tests of --warm share."""

import json
import textwrap

import boxes

# Each X.in is copied to X.out, and the trace says so.
MAKEFILE = """\
all: $(patsubst %.in,%.out,$(wildcard *.in))
%.out: %.in ; @cp $< $@; echo $@ >> "$$TRACE"
"""
CHECKOUT = {"uses": "actions/checkout@v4"}


def job(*steps, **keys):
    """A YAML job. A step that is a string is a script."""
    steps = [{"run": textwrap.dedent(step)} if isinstance(step, str) else step for step in steps]
    return {"runs-on": "ubuntu-latest", "steps": steps, **{key.replace("_", "-"): value for key, value in keys.items()}}


def uses(action, **inputs):
    return {"uses": f"actions/{action}@v4", "with": {key.replace("_", "-"): value for key, value in inputs.items()}}


class WarmCase(boxes.BoxCase):
    """Runs YAML jobs on the host, or in the variants "sandbox" and "user" in the sandbox."""

    def setUp(self):
        super().setUp()
        self.env.pop("XDG_CONFIG_HOME", None)

    def run_words(self):
        return [*super().run_words(), *([] if self.variant else ["--isolation", "host"])]

    def jobs(self, **jobs):
        self.write("ci.yml", json.dumps({"on": "push", "jobs": jobs}))

    def make_project(self, *later_steps, **keys):
        self.write("Makefile", MAKEFILE)
        self.write("a.in", "a\n")
        self.write("b.in", "b\n")
        self.write("notes", "notes\n")
        self.jobs(a=job(CHECKOUT, "make", *later_steps, **keys))

    def warm(self, *args, starts=None, since=None, trace=None, status=0):
        """Runs warm, and compares how the jobs started: `starts` is one word for all, or has one for each job's name.
        Gives the run's events."""
        output = self.run_it("--warm", "--json", *args, status=status)
        events = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        ends = {event["name"]: event["warm"] for event in events if event["type"] == "job.end" and "warm" in event}
        if trace is not None:
            self.assertEqual(self.trace(), trace, ends)
        if starts:
            wanted = dict.fromkeys(ends or [None], starts) if isinstance(starts, str) else starts
            self.assertEqual({name: warm["start"] for name, warm in ends.items()}, wanted, ends)
        if since:
            self.assertIn(since, "\n".join(warm["reason"] for warm in ends.values()))
        return events

    def machines(self):
        return sorted(path for path in self.state.glob("work/*/*") if path.name.isdigit())
