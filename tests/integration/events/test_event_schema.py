"""docs/events.schema.json is true of real events, and agrees with the source and with docs/events.md.

A new event or key needs an entry in the schema (for a type, under both allOf and $defs), its place in the table of
docs/events.md, and something below that makes wfrun emit it."""

import json
import re
import subprocess
import sys

import boxes
from conditions import write_await_samples
from git_server import RemoteCase
from harness import ROOT

SCHEMA_FILE = ROOT / "docs/events.schema.json"
SCHEMA = json.loads(SCHEMA_FILE.read_text())
KEYS = {rule["if"]["properties"]["type"]["const"]: SCHEMA["$defs"][rule["then"]["$ref"].split("/")[-1]]["properties"]
        for rule in SCHEMA["allOf"]}
# Prints each line of its input that does not fit the schema.
VALIDATOR = """
import json, sys, jsonschema
schema = json.loads(sys.stdin.readline())
jsonschema.Draft202012Validator.check_schema(schema)
validator = jsonschema.Draft202012Validator(schema)
for event in map(json.loads, sys.stdin):
    for error in validator.iter_errors(event):
        print(event.get("type"), "/".join(map(str, error.path)), error.message[:200])
"""

EVERYTHING = """
    local cells = wf.job("cells", { shards = 2, devices = { kind = "chip", count = 1 }, outputs = { n = "1" }, steps = {
      wf.step({ id = "split", run = function(ctx)
        ctx:each(ctx:shard({ "a", "b", "c" }), {}, function() end)
        ctx:summary("# Hello")
        ctx:metric("size", 3, { unit = "B", better = "lower" })
        ctx:base_metric("size")
      end }),
      wf.step({ run = "echo '::warning title=T,file=f,line=1,col=2::careful'; sh $TRACE.await-samples" }),
    } })
    local files = wf.job("files", { needs = "cells", when = "needs.cells.outputs.n == '1'", steps = {
      wf.checkout({ repository = "acme/lib", ref = "v1" }),
      wf.cache({ path = "file", key = "key" }),
      wf.upload({ name = "file", path = "file" }),
      wf.step({ uses = "actions/upload-artifact/merge@v4", with = { ["delete-merged"] = true } }),
      wf.upload({ name = "sent", path = "file", to = os.getenv("TRACE") .. ".place" }),
      wf.step({ run = function(ctx)
        local url = ("%s/repos/%s/issues/1/comments"):format(ctx.github.api_url, ctx.github.repository)
        ctx:sh({ "curl", "-fsS", url, "-H", "Authorization: token " .. ctx.github.token, "-d", '{"body": "Hello"}' })
      end }),
      wf.step({ uses = "acme/tool@v1", when = function(ctx) return ctx.github.sha end }),
      wf.step({ run = "true", when = "env.HIDDEN == 'x' && false" }),
      wf.step({ run = function(ctx) ctx:container({ image = "tiny:1" }):sh("true") end }),
    } })
    local red = wf.job("red", { needs = "files", steps = {
      wf.checkout(),
      wf.step({ run = "true" }),
      wf.step({ id = "bad", run = "cp report.txt report.xml; echo no; exit 3", junit = "report.xml", retry = { attempts = 2 } }),
    } })
    return wf.workflow({ run_name = "All", jobs = {
      cells, files, red, wf.job("after", { needs = "red", steps = { wf.step({ run = "true" }) } }),
      wf.job("call", { uses = "./called.yml" }),
    } })
"""


@boxes.once
def python_with_validator():
    for python in (sys.executable, "/usr/bin/python3"):
        if subprocess.run([python, "-c", "from jsonschema import Draft202012Validator"], capture_output=True).returncode == 0:
            return python
    raise AssertionError("python3-jsonschema is not installed")


def closed(schema):
    """Readers must accept keys that they do not know, but wfrun must not emit one that the schema lacks."""
    copy = json.loads(json.dumps(schema))
    copy["properties"]["type"] = {"enum": list(KEYS)}
    for name, part in copy["$defs"].items():
        if "properties" in part:
            part["additionalProperties"] = False
            part["properties"] |= {"type": {}, "time": {}} if name in KEYS else {}
    return copy


def complaints(schema, events):
    text = "".join(json.dumps(value) + "\n" for value in (schema, *events))
    run = subprocess.run([python_with_validator(), "-c", VALIDATOR], input=text, capture_output=True, text=True)
    return sorted(set((run.stdout + run.stderr).splitlines()))


class EventSchema(RemoteCase):
    def events(self, *args):
        run = subprocess.run([self.program, *args, "--json"], cwd=self.repo, env=self.env, capture_output=True, text=True)
        self.assertTrue(run.stdout, run.stderr)
        return [json.loads(line) for line in run.stdout.splitlines()]

    def of_whole_runs(self):
        self.publish("acme/lib", {"file": "one\n"}, "git tag -a v1 -m One")
        self.wfrun("images", "import", boxes.archive("tiny"))
        self.lua(EVERYTHING)
        write_await_samples(self)
        self.write("report.txt", '<testsuite><testcase name="t"><failure message="m"/></testcase></testsuite>')
        self.write("called.yml", """
            on: workflow_call
            jobs:
              inner: {runs-on: ubuntu-latest, steps: [{run: 'true'}]}
              mac: {runs-on: macos-latest, steps: [{run: 'true'}]}""")
        self.write(".env", "HIDDEN=value")
        self.commit()
        words = [*self.run_words(), "--device", "chip=0", "--monitor", "0.05", "--stub", "acme/tool*", "--engine", "builtin",
                 "--env-file", ".env"]
        return [*self.events(*words), *self.events(*words, "--job", "cells", "--matrix", "shard=1"), *self.events(*words),
                *self.events("rerun", "--failed", "--current"), *self.events("rerun", "--from-step", "bad"),
                *self.events(*words, "--test", "t")]

    def of_other_endings(self):
        self.steps('wf.step({ run = "sleep 60" })')
        events = self.events("ci.lua", "--timeout", "0.2s")
        self.steps('wf.step({ run = "true" })')
        self.commit()
        events += self.events("ci.lua", "--if-changed") + self.events("ci.lua", "--if-changed")
        self.steps('wf.step({ run = "true" })', 'environment = "live",')
        events += self.events("ci.lua")
        self.steps('wf.step({ rum = "true" })')
        return events + self.events("ci.lua")

    def of_warm_runs(self):
        self.steps('wf.checkout(), wf.step({ run = "cat file; mkdir once" })')
        self.write("file", "first")
        events = self.events("ci.lua", "--warm") + self.events("ci.lua", "--warm")
        self.write("file", "second")
        return events + self.events("ci.lua", "--warm")

    def of_several_workflows(self):
        upload = "{uses: actions/upload-artifact@v4, with: {path: /etc/passwd}}"
        for name, on in (("a", "push"), ("b", "push"), ("tags", "{push: {tags: [v1]}}"), ("broken", "psuh")):
            self.write(f".github/workflows/{name}.yml", f"on: {on}\njobs: {{{name}: {{runs-on: linux, steps: [{upload}]}}}}")
        return self.events("push", "--isolation", "host") + self.events("push", "--isolation", "host", "--job", "a")

    def test_real_events_of_every_type_are_valid(self):
        events = self.of_whole_runs() + self.of_other_endings() + self.of_warm_runs() + self.of_several_workflows()
        self.assertEqual(complaints(closed(SCHEMA), events), [], f"{SCHEMA_FILE} must describe these")
        self.assertEqual({event["type"] for event in events}, set(KEYS), "make this test emit every type")
        self.assertEqual(SCHEMA["$id"], f"urn:wfrun:events:{next(event['schema'] for event in events if 'schema' in event)}")

    def test_it_refuses_wrong_events_and_accepts_later_ones(self):
        log = {"type": "log", "time": 1, "job": 1, "step": 1, "text": "x"}
        self.assertEqual(complaints(SCHEMA, [log, log | {"later": 1}, {"type": "later", "time": 1}]), [])
        self.assertEqual(len(complaints(SCHEMA, [log | {"job": "1"}, {"type": "notice", "time": 1}, log | {"time": None}])), 3)

    def test_it_has_every_type_that_the_source_names(self):
        source = "".join(path.read_text() for folder in ("core", "lua") for path in (ROOT / folder).rglob("*.c"))
        named = set(re.findall(r'\b(?:wf|wf_job|step|cell)_event\([^()"]*"([a-z.]+)"', source))
        self.assertIn("step.end", named)
        self.assertEqual(named - set(KEYS), set(), f"add these to {SCHEMA_FILE}")

    def test_the_manual_lists_the_same_types_and_keys(self):
        main, conditions = (ROOT / "docs/events.md").read_text().split("## Conditions")
        rows = dict(re.findall(r"^\| `([a-z.]+)` \| (.*) \|$", main, re.M))
        self.assertEqual(set(rows), set(KEYS))
        for name, row in rows.items():
            with self.subTest(name):
                listed = set(re.findall(r"`([a-z_0-9]+)`", re.sub(r"\([^()]*\)", "", re.sub(r"\]\([^()]*\)", "", row))))
                self.assertEqual(listed, set(KEYS[name]), "docs/events.md (first) and the schema (second) differ")
        for name in ("condition", "operand"):
            self.assertEqual({key for key in SCHEMA["$defs"][name]["properties"] if f"`{key}`" not in conditions}, set())
