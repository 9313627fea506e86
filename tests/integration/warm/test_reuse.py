"""A warm run reuses a job whose inputs have not changed, and no other."""

import json

from git_server import RemoteCase
from warm_case import CHECKOUT, WarmCase, job


class Results(WarmCase):
    def test_a_reused_job_has_its_outputs_log_and_notes(self):
        self.make_project({"id": "s", "run": 'echo "said $(cat a.in)"; echo ::warning::careful; echo v=7 >> $GITHUB_OUTPUT'},
                          outputs={"V": "${{ steps.s.outputs.v }}"})
        self.warm()
        self.write("notes", "other\n")
        for _ in range(2):
            output = self.run_it("--warm", trace=[], has=["careful"], lacks=["said a"])
        self.assertRegex(output.splitlines()[-1], r"^Run 3 passed .*1 result reused; the run was warm$")
        self.wfrun("logs", "--step", "s", has=["said a"], lacks=["checked out"])
        self.wfrun("why", has=["a: reused from run 1", "it did not run, since nothing that it depends on has changed"])
        shown, = self.json("show")["jobs"]
        self.assertEqual((shown["outputs"], shown["reused_from"], len(shown["steps"])), ({"V": "7"}, 1, 3))
        self.write("a.in", "changed\n")
        self.write("b.in", "changed\n")
        self.warm()
        self.wfrun("why", has=["it ran warm, since a.in was edited, and 1 more file has changed"])

    def test_dependants_stay_reused_while_the_outputs_are_the_same(self):
        self.write("file", "7 first\n")
        self.jobs(a=job(CHECKOUT, {"id": "s", "run": "read v w < file; (echo v=$v; echo w=$w) >> $GITHUB_OUTPUT"},
                        outputs={"v": "${{ steps.s.outputs.v }}", "w": "${{ steps.s.outputs.w }}"}),
                  b=job("echo ${{ needs.a.outputs.v }} >> $TRACE", needs="a"))
        self.warm(trace=["7"])
        self.write("file", "7 second\n")
        self.warm(starts={"a": "warm", "b": "reused"})
        self.write("file", "8 third\n")
        self.warm(starts={"a": "warm", "b": "clean"}, since="needs.a.outputs.v has changed", trace=["8"])

    def test_a_result_whose_run_is_gone_is_made_again(self):
        self.make_project()
        for damage in ("rm -r runs/1", "rm runs/2/logs/1.log", ": > runs/3/events.jsonl"):
            self.warm()
            self.sh(f"cd {self.state}; {damage}")
        self.warm(starts="warm", since="its result in run 3 is gone")

    def test_what_is_never_reused(self):
        self.write(".wfrun.yml", "reuse: {settings: false, other: true}")
        self.jobs(settings=job("true"), other=job("true"), deploys=job("true", environment="prod"),
                  fails=job("false", continue_on_error=True), api=job('curl -s "$GITHUB_API_URL/rate_limit"'))
        self.warm("--environment", "prod")
        self.warm("--environment", "prod", since="the settings say that it is not to be reused",
                  starts={"settings": "warm", "other": "reused", "deploys": "warm", "fails": "clean", "api": "warm"})

    def test_what_is_never_reused_in_lua(self):
        self.lua(f"""return wf.workflow({{ jobs = {{
                       wf.job("says", {{ reuse = false, steps = {{ wf.step({{ run = "true" }}) }} }}),
                       wf.job("publishes", {{ steps = {{
                         wf.step({{ run = "touch file" }}), wf.upload({{ path = "file", to = "{self.scratch}/out" }}) }} }}),
                     }} }})""")
        self.commit()
        self.warm()
        self.warm(starts="warm", since="it publishes")
        self.wfrun("why", has=["it says reuse = false"])

    def test_a_stub_in_a_reused_job_still_counts(self):
        self.jobs(a=job({"uses": "acme/report@v1"}))
        self.warm("--stub", "acme/report")
        self.run_it("--warm", "--stub", "acme/report", "--strict", status=1, has=["reused", "something was stubbed"],
                    lacks=["matched nothing"])

    def test_shards_are_reused_by_their_own_files(self):
        for name in "abcd":
            self.write(f"tests/{name}", name)
        self.steps("""wf.checkout(), wf.step({ run = function(ctx)
                        for _, file in ipairs(ctx:shard(ctx:glob("tests/*"))) do note(io.open(file):read("a")) end
                      end })""", job="shards = 2,")
        self.warm()
        self.write("tests/c", "changed")
        starts = [event["warm"]["start"] for event in self.warm() if "warm" in event and event["type"] == "job.end"]
        self.assertEqual((sorted(starts), len(self.trace()), "changed" in self.trace()), (["reused", "warm"], 2, True))
        self.write("tests/0", "new")
        self.warm(starts="warm")
        self.assertEqual(sorted(self.trace()), ["a", "b", "changed", "d", "new"])
        self.assertFalse((self.state / "timings").exists())


class Values(WarmCase):
    def test_a_job_that_uses_the_commit_depends_on_all_of_it(self):
        self.write("notes", "first\n")
        self.write("script", "echo $GITHUB_SHA\n")
        self.write("js/action.yml", "runs: {using: node20, main: index.js}")
        self.write("js/index.js", "require('./inner.js')")
        self.write("js/inner.js", "console.log(process.env.GITHUB_SHA)")
        self.write("plain/action.yml", "runs: {using: node20, main: index.js}")
        self.write("plain/index.js", "console.log(process.env.GITHUB_REPOSITORY)")
        using = {"git": job(CHECKOUT, "git log -1"), "context": job("true", env={"X": "${{ github.sha }}"}),
                 "variable": job("printenv GITHUB_SHA"), "file": job(CHECKOUT, "sh script"),
                 "action": job(CHECKOUT, {"uses": "./js"}),
                 "whole": job({"if": "toJSON(github) != ''", "run": "true"}), "payload": job('cat "$GITHUB_EVENT_PATH"'),
                 "steps": job(CHECKOUT | {"id": "c"}, {"if": "toJSON(steps) != ''", "run": "true"}),
                 "evaluated": job('eval "$COMMAND"', env={"COMMAND": "echo $GITHUB_SHA"}),
                 "computed": job("true", env={"X": "${{ github[format('s{0}', 'ha')] }}"}),
                 "output": job(CHECKOUT | {"id": "c"}, {"run": "true", "env": {"X": "${{ steps.c.outputs.commit }}"}})}
        others = {"listing": job(CHECKOUT, "find . > /dev/null"),
                  "name": job("echo ${{ github.event.repository.name }} $GITHUB_REF"),
                  "plain": job(CHECKOUT, {"uses": "./plain"})}
        self.jobs(**using, **others)
        self.warm()
        self.write("notes", "second\n")
        self.warm(starts=dict.fromkeys(using, "warm") | dict.fromkeys(others, "reused"))
        self.warm(starts=dict.fromkeys(using | others, "reused") | {"whole": "warm", "computed": "warm"})

    def test_a_new_tag_counts_for_a_job_that_opens_git(self):
        self.jobs(a=job({"uses": "actions/checkout@v4", "with": {"fetch-depth": 0}}, "git tag >> $TRACE"))
        self.commit()
        self.warm(trace=[])
        self.sh("git tag v1")
        self.warm(starts="warm", trace=["v1"])

    def test_the_number_of_the_run_is_never_the_same(self):
        self.jobs(a=job("echo $GITHUB_RUN_NUMBER >> $TRACE"))
        self.warm(trace=["1"])
        self.warm(starts="warm", since="it uses github.run_number", trace=["2"])

    def test_a_changed_value_starts_only_the_jobs_that_read_it_clean(self):
        self.jobs(var=job("echo ${{ vars.A }}"), secret=job("true", env={"S": "${{ secrets.S }}"}), neither=job("true"))
        reused = dict.fromkeys(["var", "secret", "neither"], "reused")
        self.warm("--secret", "S=first-secret")
        self.warm("--secret", "S=first-secret", "--var", "A=1", starts=reused | {"var": "clean"}, since="vars.A has changed")
        self.warm("--secret", "S=second-secret", "--var", "A=1", starts=reused | {"secret": "clean"})
        self.warm("--secret", "S=second-secret", "--var", "A=1", "--env", "X=1", starts="clean")
        self.assertEqual(self.stored_files_with("-secret\n") + self.stored_files_with("second-secret"), [])

    def test_the_variable_that_has_changed_is_named(self):
        self.jobs(a=job("true"))
        self.warm("--env", "A=1", "--env", "B=1")
        self.warm("--env", "A=1", "--env", "B=2", starts="clean", since="the variable B has changed")
        self.warm("--env", "B=2", starts="clean", since="the variable A has changed")
        self.warm("--env", "B=2", "--env", "C=", starts="clean", since="the variable C has changed")

    def test_a_summary_that_shows_a_new_secret_is_not_reused(self):
        self.jobs(a=job("echo made-up-$((6 * 7)) > $GITHUB_STEP_SUMMARY"))
        self.warm()
        self.assertNotIn("made-up-42", str(self.warm("--secret", "TOKEN=made-up-42", starts="warm")))

    def test_a_log_that_shows_a_new_secret_is_not_reused(self):
        self.jobs(a=job("echo hun''ter22"))
        self.warm()
        self.warm("--secret", "S=hunter22", starts="warm", since="its log holds what is now a secret")
        self.wfrun("logs", has=["***"], lacks=["hunter22"])

    def test_only_the_job_whose_definition_has_changed_starts_clean(self):
        def define(script, values):
            self.jobs(a=job(script), b=job("echo ${{ matrix.n }}", strategy={"matrix": {"n": values}}))
        define("true", [1])
        self.warm()
        define("true; true", [0, 1])
        self.warm(starts={"a": "clean", "b (0)": "clean", "b (1)": "reused"}, since="its definition has changed")


class Functions(WarmCase):
    def define(self, top, body):
        self.lua(f"""{top}
                     return wf.workflow({{ jobs = {{
                       wf.job("a", {{ steps = {{ wf.step({{ run = function(ctx) {body} end }}) }} }}),
                       wf.job("b", {{ steps = {{ wf.step({{ run = function(ctx) ctx:output("x", 1) end }}) }} }}),
                     }} }})""")

    def test_all_that_a_function_is_made_of_counts(self):
        for top, body in [("", "note(%s)"), ("local n = %s", "note(n)"), ("local n <const> = %s", "note(n)"),
                          ("local t = { deep = { %s } }; t.self = t", "note(t.deep[1])"), ("N = %s", "note(N)"),
                          ("local function f() return %s end", "note(f())"), ("function wf.f() return %s end", "note(wf.f())"),
                          ("local t = setmetatable({}, { __index = { n = %s } })", "note(t.n)"),
                          ("local f = ({ math.min, math.max })[%s]", "note(f(1, 2))")]:
            with self.subTest(top or body):
                for number in "12":
                    self.define(top.replace("%s", number), body.replace("%s", number))
                    self.warm(trace=[number])
                self.warm(starts="reused")

    def test_another_jobs_function_does_not_count(self):
        self.define("", "note(1)")
        self.warm()
        self.define("", "note(2)")
        self.warm(starts={"a": "clean", "b": "reused"})

    def test_modules_count_wherever_they_are_loaded(self):
        for top in ("", 'require("numbers")'):
            self.define(top, 'note(require("numbers").n)')
            for number in "12":
                self.write("numbers.lua", f"return {{ n = {number} }}")
                self.warm(trace=[number])
            self.warm(starts="reused")

    def test_what_a_function_reads_of_its_contexts_counts(self):
        bodies = {"field": "local _ = ctx.github.sha", "loop": "for _ in pairs(ctx.github.event) do end",
                  "eval": "ctx:eval('github.sha')",
                  "whole": "ctx:setenv('X', ctx.github.event)", "variable": "os.getenv('GITHUB_SHA')",
                  "checkout": "ctx:checkout()", "next": "next(ctx.github.event)",
                  "input": "ctx:sh({ 'sh' }, { stdin = 'echo $GITHUB_SHA' })",
                  "arguments": "ctx:sh({ 'printenv', 'GITHUB_SHA' })", "name": "local _ = ctx.github.event.repository.name"}
        jobs = (f'wf.job("{name}", {{ steps = {{ wf.step({{ run = function(ctx) {body} end }}) }} }})'
                for name, body in bodies.items())
        self.lua(f"return wf.workflow({{ jobs = {{ {', '.join(jobs)} }} }})")
        self.write("notes", "first\n")
        self.warm()
        self.write("notes", "second\n")
        self.warm(starts=dict.fromkeys(bodies, "warm") | {"name": "reused"})


class OtherRepositories(RemoteCase, WarmCase):
    def test_an_action_that_has_moved_starts_clean(self):
        self.publish_action("acme/tool", "first", then="git branch -f edge")
        self.jobs(a=job({"uses": "acme/tool@edge"}))
        self.warm(trace=["first"])
        self.warm(starts="reused")
        self.publish_action("acme/tool", "second", then="git branch -f edge")
        self.wfrun("fetch", "ci.yml")
        self.warm(starts="clean", since="the action acme/tool@edge has changed", trace=["second"])

    def test_an_action_in_a_folder_or_the_workspace_counts(self):
        self.jobs(folder=job({"uses": "acme/tool@v1"}), local=job(CHECKOUT, {"uses": "./tool"}), own=job({"uses": "$/tool"}))
        for word in ("first", "second"):
            manifest = f"runs: {{using: composite, steps: [{{shell: sh, run: echo {word} >> $TRACE}}]}}"
            self.write("tool/action.yml", manifest)
            self.write("../tool/action.yml", manifest)
            self.warm("--action", "acme/tool@v1=../tool", starts="clean", trace=[word] * 3)
            self.warm("--action", "acme/tool@v1=../tool", starts="reused")

    def test_a_checkout_of_another_repository_is_reused_only_at_a_commit(self):
        commit = self.publish("acme/data", {"file": "first"})
        self.jobs(**{name: job({"uses": "actions/checkout@v4", "with": {"repository": "acme/data", "ref": ref}})
                     for name, ref in [("fixed", commit), ("moving", "main")]})
        self.warm()
        self.warm(starts={"fixed": "reused", "moving": "warm"}, since="a ref that may have moved")


class Reruns(WarmCase):
    def setUp(self):
        super().setUp()
        for name in ("build", "docs", "test"):
            self.write(name, "bad\n")
        self.jobs(**{name: job(CHECKOUT, f"echo {name} >> $TRACE; cat {name}") for name in ("build", "docs")},
                  test=job(CHECKOUT, "echo test >> $TRACE; grep good test", needs="build"))
        self.output = self.run_it("--warm", status=1)
        self.trace_file.write_text("")

    def test_a_job_that_is_proven_unchanged_completes_a_rerun(self):
        self.assertEqual(self.output.splitlines()[-1].split(":")[1].split(), "wfrun rerun 1 --current --warm".split())
        self.write("test", "good\n")
        self.wfrun("rerun", "--failed", "--current", "--warm", has=["2 results reused"], lacks=["older source"])
        self.assertEqual(self.trace(), ["test"])

    def test_a_job_that_the_change_reaches_does_not(self):
        self.write("test", "good\n")
        self.write("docs", "other\n")
        output = self.wfrun("rerun", "--failed", "--current", "--warm", status=3,
                            has=["the result of docs rests on older source"])
        self.assertTrue(output.endswith("wfrun rerun 2 --failed --warm\n"), output)
        self.wfrun("rerun", "--failed", "--warm")
        self.assertEqual(self.trace(), ["test", "docs"])

    def test_a_plain_rerun_takes_nothing_from_a_warm_run(self):
        self.wfrun("rerun", "--from-step", "2", status=2, has=["run 1 was warm, so going on in its workspace needs --warm"])
        self.wfrun("rerun", "--failed", status=1, has=["none of its results is kept"], lacks=["reused"])
        self.assertEqual(sorted(self.trace()), ["build", "docs", "test"])
        self.assertNotIn("warm", json.loads((self.state / "runs/2/run.json").read_text()))

    def test_repeating_runs_the_job_each_time(self):
        self.wfrun("rerun", "--job", "docs", "--warm", "--repeat", "2")
        self.assertEqual(self.trace().count("docs"), 2)

    def test_a_night_is_never_warm(self):
        self.run_it("--warm", "--cron", status=2, has=["leave out --warm"])
        self.wfrun("cron", "ci.yml", "--schedule", "@daily", "--warm", status=2, has=["leave out --warm"])
