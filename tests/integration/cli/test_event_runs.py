"""`wfrun push` and `wfrun pull_request`: every workflow that the event starts, as one run."""

import json
import re

from harness import PRELUDE, Case

CHECKOUT = {"uses": "actions/checkout@v4"}


def note(text):
    return {"run": f'echo "{text}" >> "$TRACE"'}


def job(*steps, **keys):
    return {"runs-on": "ubuntu-latest", "steps": list(steps)} | {key.replace("_", "-"): value for key, value in keys.items()}


def upload(name, text):
    return [{"run": f"echo {text} > file"}, {"uses": "actions/upload-artifact@v4", "with": {"name": name, "path": "file"}}]


class EventCase(Case):
    def run_words(self):
        return ["push", "--env", "TRACE", "--isolation", "host"]

    def add(self, file, on="push", jobs=None, **keys):
        """Writes a workflow. By default its one job, `test`, notes the file's stem."""
        jobs = jobs or {"test": job(note(file.split(".")[0]))}
        self.write(f".github/workflows/{file}", json.dumps({"on": on, **keys, "jobs": jobs}, indent=1))

    def ran(self, *words, trace, **checks):
        """Runs wfrun, and compares what ran, in any order."""
        self.trace_file.write_text("")
        output = self.wfrun(*words, **checks)
        self.assertEqual(sorted(self.trace()), trace, output)
        return output

    def push(self, *flags, **checks):
        return self.ran(*self.run_words(), *flags, **checks)

    def pushed(self):
        self.commit()
        self.sh("git update-ref refs/remotes/origin/main HEAD")

    def results(self):
        return {each["id"]: each["result"] for each in self.json("show")["jobs"] if not each.get("call")}


class Choosing(EventCase):
    def setUp(self):
        super().setUp()
        self.add("ci.yml", ["push", "pull_request"], name="CI")
        self.add("docs.yaml", {"push": {"paths": ["docs/**"]}, "pull_request": {"paths": ["docs/**"]}})
        self.add("release.yml", {"push": {"tags": ["v*"]}})
        self.add("label.yml", {"pull_request": {"types": ["labeled"]}})
        self.write(".github/workflows/README.md", "No workflow")
        self.write(".github/workflows/old/off.yml", "GitHub does not look here")
        self.pushed()

    def test_all_that_fit_are_one_run_with_one_summary(self):
        self.write("docs/a.md", "uncommitted")
        output = self.push(trace=["ci", "docs"], has=["Run 1: 2 workflows", "CI / test", "docs / test", "2 jobs passed"],
                           lacks=["label.yml"])
        self.assertRegex(output, r"left out +release.yml +.*tags")
        self.assertEqual(self.results(), {"ci/test": "success", "docs/test": "success"})
        self.assertEqual(len(self.json("runs")), 1)

    def test_one_alone_runs_as_if_it_were_named(self):
        self.write("a.c", "")
        self.push(trace=["ci"], has=["Run 1: CI (.github/workflows/ci.yml) on push"])
        self.assertEqual(self.results(), {"test": "success"})
        self.assertEqual([each["id"] for each in self.json("plan", "push")["jobs"]], ["test"])

    def test_plan_and_why_name_the_filter(self):
        self.write("a.c", "")
        self.push(trace=["ci"])
        for words in (["plan", "push"], ["push", "-n"], ["why"]):
            output = self.wfrun(*words, has=["uncommitted work since origin/main, 1 file"])
            self.assertRegex(output, r"left out +docs.yaml +paths: .*docs/\*\*")
            self.assertRegex(output, r"left out +label.yml +its 'on' does not list push")
            left_out = {each["id"]: each.get("filtered", False) for each in self.json(*words)["workflows"] if "left_out" in each}
            self.assertEqual(left_out, {"docs": True, "release": True, "label": False})

    def test_ignore_filters_and_naming_a_file_run_them_all_the_same(self):
        self.write("a.c", "")
        self.push("--ignore-filters", trace=["ci", "docs", "release"])
        self.ran("rerun", "--current", trace=["ci", "docs", "release"])
        self.push(".github/workflows/release.yml", trace=["release"])
        self.push("-W", ".github/workflows/docs.yaml", trace=["docs"])

    def test_a_pull_request_is_opened_unless_the_payload_says_otherwise(self):
        self.sh("git checkout -qb topic; mkdir docs; touch docs/a.md")
        words = ["pull_request", *self.run_words()[1:]]
        self.ran(*words, trace=["ci", "docs"])
        self.write("../labeled.json", '{"action": "labeled"}')
        self.ran(*words, "-e", "../labeled.json", trace=["label"])

    def test_what_github_runs_beside_a_pull_request_is_named(self):
        self.sh("git checkout -qb topic")
        self.add("target.yml", "pull_request_target")
        self.ran("pull_request", *self.run_words()[1:], trace=["ci"], has=["target.yml", "pull_request_target"],
                 lacks=["release.yml"])

    def test_the_workflows_are_those_of_the_commit_under_test(self):
        self.sh("git checkout -qb topic; touch a.c; git add .; git commit -qm Topic; git checkout -q main")
        self.add("new.yml", "pull_request")
        self.sh("git add .; git commit -qm New; git update-ref refs/remotes/origin/main HEAD; git checkout -q topic")
        self.ran("pull_request", *self.run_words()[1:], trace=["ci", "new"])
        self.add("ignored.yml")
        self.write(".gitignore", "ignored.yml")
        self.push(trace=["ci"])
        self.sh("rm -r .github")
        self.push("--ref", "topic", trace=["ci"])
        self.push(trace=[], has=["no workflow would start"])
        self.push("-W", "..", status=2, trace=[], has=["there is no workflow in"])
        self.push(cwd=self.home, status=2, trace=[], has=["there is no workflow in .github/workflows"])

    def test_nothing_to_start_is_said_with_status_0(self):
        self.sh("git rm -q .github/workflows/ci.yml")
        self.push(trace=[], has=["no workflow would start on push", "docs.yaml"])
        self.push("--quiet", trace=[], has=["no workflow would start on push"])
        self.wfrun("plan", "push", has=["No workflow would start on push"])
        self.wfrun("why", has=["paths: "])
        self.assertEqual(self.json("runs")[0]["result"], "skipped")
        self.wfrun("report", "--output", "../report.html")

    def test_it_works_from_a_subfolder_and_on_another_folder(self):
        self.write("docs/a.md", "")
        self.push(cwd=self.repo / "docs", trace=["ci", "docs"])
        self.ran("rerun", trace=["ci", "docs"])
        self.sh("mkdir ../other; cp .github/workflows/{ci,release}.yml ../other; cp ../other/ci.yml ../other/more.yml")
        self.push("-W", "../other", trace=["ci", "ci"])
        self.sh("rm -r ../other")
        self.ran("rerun", trace=["ci", "ci"])

    def test_another_event_needs_one_workflow_with_that_trigger(self):
        words = self.run_words()[1:]
        self.ran("release", *words, status=2, trace=[], has=["no workflow fits"])
        self.add("a.yml", "release")
        self.ran("release", *words, trace=["a"])
        self.add("b.yml", "release")
        self.ran("release", *words, status=2, trace=[], has=["2 workflows fit"])
        self.sh("cd .github/workflows; rm a.yml b.yml docs.yaml label.yml release.yml")
        self.ran("release", *words, status=2, trace=[], has=["its 'on' does not list release"])
        self.sh("rm -r .github")
        self.write("ci/a.lua", PRELUDE + """return wf.workflow { on = "push", jobs = {
            wf.job("a", { steps = { wf.step({ run = "true" }) } }) } }""")
        self.ran("release", "--allow", "lua", *words, status=2, trace=[], has=["is the only workflow"])

    def test_lua_takes_part_if_the_user_allows_it(self):
        self.write("a.c", "")
        self.write("ci/module.lua", "return function(ctx) return ctx.github.workflow end")
        self.write("ci/ci.lua", PRELUDE + """return wf.workflow({ inputs = { who = { default = "lua" } }, jobs = {
            wf.job("test", { steps = { wf.step({ run = function(ctx) note(ctx.inputs.who) end }) } }) } })""")
        self.push(trace=["ci"], has=["ci/ci.lua", "--allow lua"], lacks=["module.lua"])
        self.write(".wfrun.yml", "allow: [lua]")
        self.push(status=2, trace=[])
        self.write(".wfrun.yml", "")
        self.write("../home/.config/wfrun/config.yml", "allow: [lua]")
        self.push(trace=["ci", "lua"])
        self.assertEqual(self.results(), {"ci.yml/test": "success", "ci.lua/test": "success"})
        self.push("--input", "who=me", trace=["ci", "me"])
        self.push("--input", "whom=me", status=2, trace=[], has=["has an input 'whom'"])

    def test_yaml_stays_in_the_sandbox_beside_lua_on_the_host(self):
        self.write("../home/private", "")
        looks = f"test -e {self.home}/private && echo sees >> $TRACE || echo blind >> $TRACE"
        self.add("ci.yml", jobs={"test": job({"run": looks})})
        self.write("ci/own.lua", PRELUDE + f"""return wf.workflow({{ jobs = {{
            wf.job("test", {{ steps = {{ wf.step({{ run = "{looks}" }}) }} }}) }} }})""")
        self.ran("push", "--allow", "lua", "--env", "TRACE", "--mount", str(self.trace_file), trace=["blind", "sees"])


class InvalidFiles(EventCase):
    def setUp(self):
        super().setUp()
        self.add("a.yml")
        self.write(".github/workflows/broken.yml", "on: schedule\njobs: [\n")

    def test_the_others_run_and_the_run_fails(self):
        self.push(status=1, trace=["a"], has=["1 job passed, 1 job failed"])
        self.assertEqual(self.results(), {"a/test": "success", "broken": "failure"})
        self.wfrun("show", has=[".github/workflows/broken.yml:"])
        self.wfrun("plan", "push", status=2, has=["a/test", "broken.yml (invalid)"])
        self.ran("rerun", "--failed", status=1, trace=[])
        self.add("broken.yml")
        self.ran("rerun", "--current", trace=["a", "broken"])

    def test_the_hints_are_for_a_job_that_has_a_log(self):
        self.add("z.yml", jobs={"test": job({"run": "false"})})
        self.push(status=1, trace=["a"], has=["wfrun logs 1 --job z/test"])

    def test_alone_it_is_status_2(self):
        self.add("a.yml", "release")
        self.push(status=2, trace=[], has=["broken.yml is not a valid workflow"])

    def test_job_passes_it_over_only_if_the_job_cannot_be_in_it(self):
        self.push("--job", "a/test", trace=["a"])
        self.push("--job", "test", status=1, trace=["a"])

    def test_a_broken_call_fails_each_workflow_that_makes_it(self):
        self.sh("mv .github/workflows/broken.yml .")
        for name in ("b.yml", "c.yml"):
            self.add(name, jobs={"call": {"uses": "./broken.yml"}})
        self.add("d.yml", "release", jobs={"call": {"uses": "./missing.yml"}})
        self.push(status=1, trace=["a"])
        self.assertEqual(self.results(), {"a/test": "success", "b": "failure", "c": "failure"})

    def test_a_call_that_is_not_to_be_had_fails_only_its_job(self):
        self.env["WFRUN_GITHUB_SERVER"] = str(self.scratch / "no-server")
        self.add("broken.yml", jobs={"call": {"uses": "acme/gone/.github/workflows/x.yml@v1"}})
        self.push(status=1, trace=["a"])
        self.assertEqual(self.results(), {"a/test": "success", "broken/call": "failure"})

    def test_one_that_github_refuses_makes_the_run_incomplete(self):
        self.add("broken.yml", {"schedule": [{"cron": "61 * * * *"}]})
        self.push(status=3, trace=["a"], has=["GitHub would not start", "broken.yml"])
        self.wfrun("plan", "push", has=["warning: GitHub refuses"])


class Secrets(EventCase):
    def test_the_file_is_read_only_if_named_and_never_checked_out(self):
        self.add("a.yml", jobs={"test": job(CHECKOUT, note("[$(echo ${{ secrets.KEY }} | rev)] $(ls -A | grep secrets)"))})
        self.write(".secrets", "KEY=made-up\n")
        self.write("../other", "KEY=other-key\n")
        self.push(trace=["[] "])
        self.ran("rerun", trace=["[] "])
        self.push("--secret-file", "../other", trace=["[yek-rehto] "])
        self.push("--secret-file", ".secrets", trace=["[pu-edam] "])
        self.push(".github/workflows/a.yml", trace=["[pu-edam] "])
        self.write(".actrc", "--secret-file .secrets\n")
        self.push(trace=["[pu-edam] "])

    def test_a_folder_of_that_name_is_source(self):
        self.add("a.yml", jobs={"test": job(CHECKOUT, note("$(ls .secrets)"))})
        self.write(".secrets/key.gpg", "")
        self.commit()
        self.push(trace=["key.gpg"])

    def test_no_link_brings_one_of_the_users_files_in(self):
        self.add("a.yml")
        self.write(".gitignore", ".secrets")
        self.write(".secrets", "KEY=made-up")
        self.write("../home/workflows/hosts.yml", "made-up")
        self.add("calls.yml", jobs={"call": {"uses": "./called.yml"}})
        self.sh("""ln -s .secrets called.yml; cd .github/workflows
                   ln -s ../../.secrets b.yml; ln -s ~/workflows/hosts.yml c.yml; ln -s a.yml inside.yml""")
        self.commit()
        for flags in ([], ["--ref", "HEAD"]):
            self.push(*flags, status=1, trace=["a", "a"], has=["3 jobs failed", "not part of the source"], lacks=["made-up"])
        for script in ("rm -r .github/workflows; ln -s ~/workflows .github", "rm -r .github; ln -s ~ .github"):
            self.sh(script)
            self.push(status=2, trace=[], has=["not part of the source"], lacks=["made-up"])
        self.assertEqual(self.stored_files_with("made-up"), [])


class KeptApart(EventCase):
    def test_each_has_its_own_contexts(self):
        for name in "ab":
            self.add(f"{name}.yml", name="CI", env={"OWN": name}, jobs={
                "test": job(note("$OWN $GITHUB_WORKFLOW ${GITHUB_WORKFLOW_REF##*workflows/} $GITHUB_JOB"),
                            {"run": f"echo $GITHUB_RUN_ID $GITHUB_SHA >> {self.scratch}/ids"})})
        self.push(trace=["a CI a.yml@refs/heads/main test", "b CI b.yml@refs/heads/main test"], has=["CI (a) / test"])
        self.wfrun("rerun")
        self.wfrun(*self.run_words())
        ids, commits = zip(*(line.split() for line in (self.scratch / "ids").read_text().splitlines()))
        self.assertEqual(set(ids[:2]), set(ids[2:4]))
        self.assertEqual((len(set(ids)), len(set(commits))), (4, 1))

    def test_groups_by_name_or_run_do_not_meet_and_equal_ones_do(self):
        for group, trace in (("${{ github.workflow }}", ["a", "b"]), ("${{ github.head_ref || github.run_id }}", ["a", "b"]),
                             ("same", ["b"])):
            for name in "ab":
                self.add(f"{name}.yml", concurrency={"group": group, "cancel-in-progress": True})
            self.push(trace=trace, status=0 if len(trace) == 2 else 1)
        self.ran("rerun", "--failed", trace=["a"])

    def test_a_cancel_counts_the_jobs_and_not_their_workflows(self):
        for name in "ab":
            self.add(f"{name}.yml", jobs={"test": job(note(name), {"run": "sleep 60"})})
        run = self.start("--parallel", "2")
        self.wait_until(lambda: len(self.trace()) == 2, "both run")
        self.interrupt(run)
        self.wfrun("show", has=["2 jobs cancelled"])

    def test_a_failure_cancels_nothing_in_another_and_parallel_counts_over_all(self):
        alone = {"run": f"mkdir {self.scratch}/busy; sleep 0.1; rmdir {self.scratch}/busy"}
        self.add("a.yml", jobs={"test": job(alone, {"run": "false"})})
        self.add("b.yml", jobs={"one": job(alone), "two": job(alone, note("b"), needs="one")})
        self.push("--parallel", "1", status=1, trace=["b"])

    def test_each_has_its_own_artifacts(self):
        for name in "ab":
            self.add(f"{name}.yml", jobs={
                "build": job(*upload("dist", name), *upload(f"only-{name}", name)),
                "test": job({"uses": "actions/download-artifact@v4"}, note("$(echo *) $(cat dist/file)"),
                            {"run": f"test -e {self.scratch}/mended"}, needs="build")})
        seen = ["dist only-a a", "dist only-b b"]
        self.push(status=1, trace=seen)
        self.wfrun("bundle", "--output", "../run.bundle")
        (self.scratch / "mended").touch()
        self.ran("rerun", "--failed", trace=seen, has=["2 results reused"])
        self.ran("replay", "../run.bundle", "--failed", *self.run_words()[1:], trace=seen, has=["2 results reused"])
        self.assertEqual(len(self.json("show")["artifacts"]), 4)
        self.wfrun("artifacts", "--name", "dist", "--output", "../both")
        self.wfrun("artifacts", "--name", "b/dist", "--output", "../b")
        self.wfrun("artifacts", "--name", "only-a", "--output", "../a")
        self.assertEqual(self.sh("cat ../both/{a,b}/dist/file ../{b,a}/file").split(), ["a", "b", "b", "a"])

    def test_the_api_shows_each_its_own_run(self):
        script = """
            const run = `${process.env.GITHUB_API_URL}/repos/${{ github.repository }}/actions/runs/${{ github.run_id }}`;
            const headers = {authorization: "Bearer ${{ github.token }}"};
            const get = async part => (await fetch(run + part, {headers})).json();
            const names = async part => (await get("/" + part))[part].map(each => each.name);
            Promise.all([get(""), names("jobs"), names("artifacts")]).then(([{path}, jobs, artifacts]) =>
                require("fs").appendFileSync(process.env.TRACE, `${path} ${jobs} ${artifacts}\\n`));"""
        for name in "ab":
            steps = [*upload(name, name), {"run": script, "shell": "node {0}"}]
            self.add(f"{name}.yml", name="CI / Linux", jobs={f"job-{name}": job(*steps)})
        self.push("--parallel", "1", trace=[".github/workflows/a.yml job-a a", ".github/workflows/b.yml job-b b"])

    def test_settings_and_paths_are_as_when_it_runs_alone(self):
        self.add("a.yml", jobs={"test": job(note("$PWD")), "slow": job(note("slow"))})
        self.add("slow.yml", jobs={"test": job({"id": "extra", **note("extra")}, note("kept"))})
        self.write(".wfrun.yml", "stubs: {'job:slow': {}, 'step:test/extra': {}}")
        self.wfrun(*self.run_words(), ".github/workflows/a.yml")
        alone = self.trace()
        self.push(trace=[*alone, "kept"])
        self.push("--stub", "job:a/*", trace=["kept"])
        self.sh("rm .github/workflows/slow.yml")
        self.push("--stub", "job:a/test", trace=[])


class NamingJobs(EventCase):
    def setUp(self):
        super().setUp()
        self.add("a.yml", jobs={"build": job(note("a-build")), "test": job(note("a-test"), needs="build")})
        self.add("b.yml", name="B / C", jobs={"test": job(note("b-test")), "lint": job(note("b-lint"))})
        self.add("tag.yml", {"push": {"tags": ["*"]}}, jobs={"ship": job(note("ship"))})

    def test_a_name_means_a_job_of_each_workflow_or_of_one_or_a_workflow(self):
        self.push("--job", "test", trace=["a-build", "a-test", "b-test"])
        self.push("--job", "B/test", trace=["b-test"])
        self.push("--job", "b", "--job", "build", trace=["a-build", "b-lint", "b-test"])
        self.push("--job", "b", trace=["b-lint", "b-test"])
        self.ran("rerun", "--current", trace=["b-lint", "b-test"])
        self.push("--job", "lint", trace=["b-lint"], has=["a.yml", "--job names none of its jobs"])
        for name in ("lint", "b/lint", "b"):
            self.wfrun("logs", "--job", name, has=["b-lint"])
        self.assertEqual(self.results(), {"lint": "success"})
        self.ran("rerun", "--job", "b/lint", trace=["b-lint"])
        self.ran("rerun", "--job", "a/test", trace=["a-build", "a-test"])

    def test_a_wrong_name_lists_the_right_ones_or_names_the_filter(self):
        self.push("--job", "tset", status=2, trace=[], has=["a/build, a/test, b/test, b/lint"])
        self.push("--job", "ship", status=2, trace=[], has=["tag.yml, which is left out", "--ignore-filters"])
        self.push("--job", "ship", "--ignore-filters", trace=["ship"])

    def test_a_hook_lets_a_push_through_that_does_not_start_its_job(self):
        self.commit()
        self.sh("git init -q --bare ../server; git remote set-url origin ../server")
        self.wfrun("hook", "--install", "--job", "ship", "--isolation", "host", "--env", "TRACE")
        self.sh("git push -q origin main; git push -q origin $(git commit-tree -m Empty $(git mktree)):refs/heads/pages")
        self.sh("git tag v1; git push -q origin v1")
        self.assertEqual(self.trace(), ["ship"])
        self.wfrun("hook", "--install", "--job", "shipp")
        self.assertIn("has a job 'shipp'", self.sh("! git push origin main:other 2>&1"))

    def test_stored_runs_take_the_same_names(self):
        self.add("test.yml", jobs={"other": job(note("other"))})
        output = self.push("--quiet", trace=["a-build", "a-test", "b-lint", "b-test", "other"])
        self.assertEqual(re.findall(r"^  ok +(\w+)", output, re.M), ["a", "a", "B", "B", "test"])
        self.wfrun("why", "--job", "tag", status=2, has=["tag.yml was left out (tags: "])
        for name, ids in (("test", ["a/test", "b/test"]), ("b/test", ["b/test"]), ("B / C / lint", ["b/lint"])):
            self.assertEqual(sorted(each["id"] for each in self.json("why", "--job", name)["jobs"]), ids)
        self.wfrun("logs", "--job", "lint", has=["b-lint"], lacks=["b-test"])
        self.ran("rerun", "--job", "test", trace=["a-test", "b-test"], has=["1 result reused"])

    def test_a_name_asks_for_a_deployment_only_if_it_means_one_job(self):
        for name in "ab":
            self.add(f"{name}.yml", jobs={"deploy": job(note(name), environment="live")})
        self.push(status=3, trace=[], has=["Next: wfrun rerun 1 --failed --environment live"])
        self.push("--job", "deploy", status=3, trace=[])
        self.push("--job", "a", status=3, trace=[])
        self.push("--job", "a/deploy", trace=["a"])
        self.wfrun("bundle", "--output", "../run.bundle")
        self.ran("replay", "../run.bundle", *self.run_words()[1:], status=3, trace=[])
        self.push("--job", "a/deploy", "--job", "b/deploy", trace=["a", "b"])


class AfterAFailure(EventCase):
    def setUp(self):
        super().setUp()
        self.add("a.yml", name="First", jobs={"test": job(CHECKOUT, note("a"), {"id": "check", "run": "test -e mended"})})
        self.add("docs.yml", {"push": {"paths": ["docs/**"]}})
        self.pushed()

    def test_the_summarys_commands_work(self):
        self.write("docs/a.md", "")
        self.push(status=1, trace=["a", "docs"], has=["wfrun shell 1 --job a/test", "wfrun logs 1 "])
        self.wfrun("shell", "--job", "a/test", "--", "printenv", "GITHUB_WORKFLOW", has=["First"])
        self.wfrun("shell", "--job", "First / test", "--", "ls", "docs", has=["a.md"])
        self.wfrun("report", "--output", "../report.html")
        self.ran("rerun", "--failed", status=1, trace=["a"], has=["1 result reused"])
        self.write("mended", "")
        self.ran("rerun", "--current", "--from-step", "check", status=3, trace=[])
        self.ran("rerun", "--current", trace=["a", "docs"])

    def test_a_rerun_keeps_the_choice_and_current_makes_it_anew(self):
        self.write("docs/a.md", "")
        self.push(status=1, trace=["a", "docs"])
        self.sh("git add .; git commit -qm Docs; git update-ref refs/remotes/origin/main HEAD; touch mended")
        self.ran("rerun", status=1, trace=["a", "docs"])
        self.ran("rerun", "--current", "--failed", trace=["a"])

    def test_no_filter_leaves_out_a_workflow_that_failed(self):
        self.add("a.yml")
        self.add("docs.yml", {"push": {"paths": ["docs/**"]}}, jobs={"test": job(note("docs"), {"run": "false"})})
        self.write("docs/a.md", "")
        self.push(status=1, trace=["a", "docs"])
        self.pushed()
        self.write("a.c", "")
        self.ran("rerun", "--current", status=1, trace=["a", "docs"])
        self.wfrun("rerun", "--ignore-filters", status=2, has=["add --current"])

    def test_a_fix_that_starts_another_workflow_runs_that_too(self):
        self.write("a.c", "")
        self.push(status=1, trace=["a"])
        self.sh("mkdir docs; touch docs/a.md mended")
        self.ran("rerun", "--current", "--failed", trace=["a", "docs"])

    def test_a_bundle_replays_without_the_repository(self):
        self.write("docs/a.md", "")
        self.add("untracked.yml")
        self.push(status=1, trace=["a", "docs", "untracked"])
        self.wfrun("bundle", "--output", "../run.bundle")
        self.env["WFRUN_HOME"] = str(self.scratch / "elsewhere")
        self.ran("replay", "../run.bundle", *self.run_words()[1:], cwd=self.home, status=1, trace=["a", "docs", "untracked"])

    def test_a_night_is_quiet_when_green_and_skipped_when_unchanged(self):
        self.write("docs/a.md", "")
        self.write(".secrets", "KEY=made-up")
        self.write(".gitignore", ".secrets")
        self.commit()
        self.push("--cron", status=1, trace=["a", "docs"], has=["First / test"])
        self.write("mended", "")
        self.commit()
        self.assertEqual(self.push("--cron", "--if-changed", trace=["a", "docs"]), "")
        self.push("--cron", "--if-changed", trace=[])
        self.sh("""echo more > docs/a.md; git commit -qam Docs; git commit -q --allow-empty -m 'Other [skip ci]'
                   git update-ref refs/remotes/origin/main HEAD""")
        self.push("--cron", trace=["a", "docs"])
        self.wfrun("why", has=["2 commits since the last green night"])
        self.push("--cron", trace=["a"])
        self.wfrun("cron", "push", "--schedule", "17 3 * * *", has=[" push --cron"])

    def test_fetch_and_offline_cover_them_all(self):
        self.write("docs/a.md", "")
        self.add("docs.yml", jobs={"test": job({"uses": "acme/gone@v1"})})
        output = self.push("--offline", status=2, trace=[], has=["acme/gone@v1"])
        self.env["WFRUN_GITHUB_SERVER"] = str(self.scratch / "no-server")
        self.wfrun(*output.splitlines()[-1].split()[1:], status=1, has=["Could not be fetched", "acme/gone@v1"])
