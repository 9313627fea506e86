"""GitHub's YAML beyond the scenarios: events, actions, calls, stubs, check, plan and convert."""

from harness import Case

NODE = "require('fs').appendFileSync(process.env.TRACE, `%s ${process.env.STATE_word}\\n`);"


def job(steps, keys=""):
    return f"{{runs-on: ubuntu-latest, {keys} steps: [{steps}]}}"


def echo(text):
    return f"""{{run: 'echo "{text}" >> $TRACE'}}"""


class Events(Case):
    def test_a_pull_request_is_made_from_git(self):
        self.yaml("a: " + job("{uses: actions/checkout@v4}, " + echo(
            "${{ github.event.pull_request.number }} $GITHUB_REF $GITHUB_HEAD_REF $GITHUB_BASE_REF "
            "${{ github.event.pull_request.base.sha }} ${{ github.event.pull_request.head.sha }} "
            "$(git log -1 --format=%s)")), "on: pull_request\n")
        self.commit()
        self.sh("git checkout -q -b topic; git commit -q --allow-empty -m Topic")
        base, head = self.sh("git rev-parse main topic").split()
        self.run_it(trace=[f"1 refs/pull/1/merge topic main {base} {head} Merge {head} into {base}"])
        self.write("../event.json", '{"pull_request": {"number": 7, "base": {"ref": "dev"}}}')
        self.run_it("-e", "../event.json", trace=[f"7 refs/pull/7/merge topic dev {base} {head} Merge {head} into {base}"],
                    has=["no branch 'dev', so main stands in"])

    def test_the_event_is_chosen_from_the_triggers_and_inputs(self):
        self.yaml("a: " + job(echo("$GITHUB_EVENT_NAME ${{ github.event.schedule }}${{ inputs.x }}")),
                  "on: {schedule: [{cron: '0 3 * * *'}], workflow_dispatch: {inputs: {x: {required: true}}}}\n")
        self.run_it(trace=["schedule 0 3 * * *"])
        self.run_it("--input", "x=1", trace=["workflow_dispatch 1"])
        self.run_it("--event", "workflow_dispatch", status=2, has=["requires the input 'x'"])
        self.run_it("--event", "push", has=["would not run"], trace=["push "])


class Jobs(Case):
    def test_other_systems_are_named_and_never_pass_for_run(self):
        self.yaml("a: {runs-on: '${{ matrix.os }}', strategy: {matrix: {os: [ubuntu-latest, windows-2022]}}, steps: []}")
        self.run_it(has=["a (windows-2022) was not run"])
        self.run_it("--strict", status=1)
        self.run_it("--matrix", "os:windows-2022", status=2, has=["no job is for this platform"])

    def test_what_cannot_be_honoured_is_said(self):
        self.yaml("a: " + job("", "environment: prod, container: '',"), "on: push\npermissions: read-all\n")
        self.run_it("--environment", "prod", has=["'environment' is not honoured", "'permissions' is not honoured"])

    def test_a_matrix_from_an_output_can_be_bad_or_miss_the_selection(self):
        self.yaml(f"""
            a: {job("", "outputs: {m: '${{ vars.M }}'},")}
            b: {job(echo("ran"), "needs: a, strategy: {matrix: '${{ fromJSON(needs.a.outputs.m) }}'},")}""")
        for matrix, cause in (("", "is empty"), ("{n: []}", "no values"), ("{include: []}", "no cells"), ("[1]", "mapping")):
            self.run_it("--var", f"M={matrix}", status=1, has=["ci.yml:4:", cause], trace=[])
        self.run_it("--var", "M={n: [1]}", "--matrix", "n=2", status=2, has=["selects no cell"], trace=[])

    def test_background_steps_reach_the_job_when_they_are_waited_for(self):
        self.yaml_steps("""
            - {id: server, background: true, run: touch up; exec sleep 300}
            - id: slow
              background: true
              run: until [ -e go ]; do sleep 0.02; done; echo o=1 >> $GITHUB_OUTPUT; echo E=2 >> $GITHUB_ENV
            - run: until [ -e up ]; do sleep 0.02; done; echo "before ${{ steps.slow.outputs.o }}$E" >> $TRACE; touch go
            - wait: slow
            - cancel: server
            - parallel:
                - run: touch a; until [ -e b ]; do sleep 0.02; done
                - run: touch b; until [ -e a ]; do sleep 0.02; done
            - run: echo "after ${{ steps.slow.outputs.o }}$E ${{ steps.server.outcome }}" >> $TRACE""")
        self.run_it(trace=["before ", "after 12 cancelled"])
        self.yaml_steps("- {background: true, run: exit 1}")
        self.run_it(status=1)


class Reuse(Case):
    def test_a_remote_action_runs_pre_main_and_post_with_its_state(self):
        self.write("../tool/sub/action.yml", "runs: {using: node24, pre: pre.js, main: main.js, post: post.js}")
        self.write("../tool/action.yml", "runs: {using: composite, steps: [{uses: $/sub}]}")
        for stage in ("pre", "main", "post"):
            self.write(f"../tool/sub/{stage}.js", NODE % stage + f"console.log('::save-state name=word::{stage}')")
        self.yaml("a: " + job(f"{echo('first')}, {{uses: acme/tool@v1}}, {echo('last')}"))
        self.run_it(status=1, has=["acme/tool: {outputs: {}}", "--action acme/tool@v1=DIR"])
        self.run_it("--action", "acme/tool@v1=../tool",
                    trace=["pre undefined", "first", "main pre", "last", "post main"])

    def test_an_action_of_the_own_repository_needs_no_checkout(self):
        self.write("act/action.yml", "runs: {using: composite, steps: [{shell: sh, run: 'echo own$(ls) >> $TRACE'}]}")
        self.steps('wf.step({ uses = "$/act" })')
        self.run_it(trace=["own"])
        self.write("act/action.yml", "runs: {using: composite, steps: [{uses: $/act}]}")
        self.run_it(status=1, has=["limit of 10"])

    def test_lua_and_yaml_call_each_other_with_secrets(self):
        self.write("leaf.lua", """
            local wf = require("wfrun")
            return wf.workflow({ inputs = { n = { type = "number" } }, outputs = { o = "${{ jobs.j.outputs.o }}" },
              jobs = { wf.job("j", { outputs = { o = "${{ steps.s.outputs.o }}" }, steps = { wf.step({ id = "s",
                run = function(ctx) ctx:output("o", ctx.inputs.n + #ctx.secrets.KEY + #(ctx.secrets.OTHER or "")) end
              }) } }) } })""")
        self.yaml("leaf: {uses: ./leaf.lua, with: {n: 40}, secrets: {KEY: '${{ secrets.A }}'}}\nspare: " + job(""),
                  "on: {workflow_call: {outputs: {o: {value: '${{ jobs.leaf.outputs.o }}'}}}}\n")
        self.lua("""return wf.workflow({ jobs = { wf.job("call", { uses = "./ci.yml", secrets = "inherit" }),
            wf.job("use", { needs = "call", steps = {
              wf.step({ run = function(ctx) note(ctx.needs.call.outputs.o) end }) } }) } })""")
        self.run_it("--allow", "lua", "-s", "A=xy", "-s", "OTHER=unpassed", trace=["42"])
        self.run_it("--allow", "lua", "-s", "A=xy", "-j", "call/leaf", has=["not selected by --job: call/spare"], trace=[])

    def test_lua_from_another_repository_is_not_loaded_unasked(self):
        self.write("../far/w.lua", 'io.open(os.getenv("TRACE"), "a"):write("loaded\\n"):close()')
        self.yaml("a: {uses: acme/far/w.lua@v1}")
        self.run_it("--action", "acme/far@v1=../far", status=2, has=["--allow lua"], trace=[])
        self.run_it("--action", "acme/far@v1=../far", "--allow", "lua", status=2, trace=["loaded"])

    def test_stubs_stand_in_and_are_named(self):
        self.write(".wfrun.yml", """
            stubs:
              aws-actions/*: {outputs: {account: 7}}
              job:remote: {run: 'echo tag=made >> $GITHUB_OUTPUT'}""")
        self.yaml(f"""
            remote: {{uses: acme/far/.github/workflows/w.yml@v1}}
            a: {job("{id: aws, uses: aws-actions/login@v4}, {name: Deploy, run: exit 1}, " +
                    echo("${{ steps.aws.outputs.account }} ${{ needs.remote.outputs.tag }}"), "needs: remote,")}""")
        self.run_it("--stub", "a/deploy", "--stub", "typo", trace=["7 made"],
                    has=["'Deploy' was stubbed", "login@v4' was stubbed", "job was stubbed", "typo matched nothing"])
        self.run_it("--stub", "Deploy", "--strict", status=1, has=["--strict"])


class Reading(Case):
    def test_check_warns_of_likely_slips(self):
        self.write("bypass/action.yml", "outputs: {can-skip: {value: x}}\nruns: {using: composite, steps: []}")
        self.yaml("""
            a:
              runs-on: x
              strategy: {matrix: {os: [a], include: [{extra: 1}]}}
              outputs: {can-skip: '${{ steps.b.outputs.can_skip }}'}
              steps:
                - {id: b, uses: ./bypass}
                - if: ${{ matrix.extra }} == 1
                  run: echo ${{ matrix.so }} ${{ inputs.dry_run }} ${{ github.event.issue.title }}
                - run: echo ${{ contains(github.event.issue.body, 'x') }} ${{ steps.later.outcome }}
            b: {runs-on: x, needs: a, if: needs.a.outputs.canskip, steps: []}""",
                  "on: {workflow_dispatch: {inputs: {dry-run: {}}}}\n")
        lines = self.wfrun("check", "ci.yml", status=1).splitlines()
        wanted = ["6:25: warning: the action ./bypass declares no output 'can_skip' (did you mean 'can-skip'?)",
                  "9:13: warning: this condition is always true", "github.event.issue.title is someone else's",
                  "the matrix has no key 'so'", "(did you mean 'dry-run'?)", "no earlier step has the id 'later'",
                  "the job 'a' declares no output 'canskip' (did you mean 'can-skip'?)"]
        self.assertEqual(len(lines), len(wanted), lines)
        for line, text in zip(lines, wanted):
            self.assertIn(text, line)

    def test_input_past_a_limit_is_refused_by_name(self):
        bomb = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
        axes = ", ".join(f"k{n}: [1, 2, 3, 4]" for n in range(40))
        for text, limit in ((bomb, "1,000,000"), ("[" * 1_000_000, "100 levels"), ("#" * 5_000_000, "4 MiB"),
                            (f"on: push\njobs: {{a: {job('', f'strategy: {{matrix: {{{axes}}}}},')}}}", "4,096"),
                            ("on: workflow_call\njobs: {a: {uses: ./ci.yml}}", "calls itself"),
                            ("on: push\n\tjobs:", "a tab"), ("on: push\n---\nb: 1", "second YAML document")):
            self.write("ci.yml", text)
            self.run_it(status=2, has=["ci.yml:", limit])
        for n in range(11):
            self.write(f"{n}.yml", f"on: workflow_call\njobs: {{a: {f'{{uses: ./{n + 1}.yml}}' if n < 10 else job('')}}}")
        self.wfrun("check", "1.yml")
        self.wfrun("check", "0.yml", status=2, has=["limit of 10"])

    def test_files_mean_the_same_however_they_were_saved(self):
        self.yaml_steps("- run: |\n    echo \"é $A ${{ vars.V }} $S\" \\\n      ${{ secrets.K }} >> $TRACE\n")
        texts = {"ci.yml": (self.repo / "ci.yml").read_text(), ".env": "A='ü'\n", ".secrets": "export K=hüsh\n",
                 ".actrc": "--var V=ß\n", ".wfrun.yml": "env-file: .env\nenv:\n  S: ñ\n"}
        for encoding, end in (("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "  \n\n")):
            for name, text in texts.items():
                saved = text + end if name == "ci.yml" and " " in end else text.replace("\n", end)
                (self.repo / name).write_bytes(saved.encode(encoding))
            self.run_it(has=["read .actrc", "from .env", "from .secrets"], trace=["é ü ß ñ hüsh"])
        (self.repo / ".env").write_bytes("# values\rA=ü\r".encode())
        self.run_it(trace=["é ü ß ñ hüsh"])
        (self.repo / "ci.yml").write_text(texts["ci.yml"].replace("on: push", "on:\u00a0push"))
        self.run_it(status=2, has=["ci.yml:1:4: ", "no-break space"])
        (self.repo / "ci.yml").write_bytes(texts["ci.yml"].encode("latin-1"))
        self.run_it(status=2, has=["ci.yml:7:", "save the file as UTF-8"])

    def test_plan_shows_cells_and_needs_and_runs_nothing(self):
        self.yaml(f"""
            end: {job(echo("ran"), '''strategy: {matrix: {n: [1, '"2"']}},''')}
            b: {job("", "needs: end, strategy: {matrix: '${{ fromJSON(needs.end.outputs.m) }}'},")}""")
        self.wfrun("plan", "ci.yml", has=["|  |- end (1)\n", "`- b  needs end\n", "known only during the run"])
        self.wfrun("plan", "ci.yml", "--format", "mermaid", has=['j1c2["end (#34;2#34;)"]', "j1 --> j2"])
        self.assertEqual([(entry["id"], entry["cells"] and len(entry["cells"]))
                          for entry in self.json("plan", "ci.yml")["jobs"]], [("end", 2), ("b", None)])
        self.assertEqual((self.trace(), self.state.exists()), ([], False))

    def test_convert_keeps_the_meaning_of_awkward_values(self):
        self.yaml("""
            end:
              runs-on: x
              strategy: {matrix: {z: [null, {}], a: ["${{ '${{ x }}' }}"]}}
              timeout-minutes: 1.9
              env: {TEXT: "a]]\\nb]"}
              steps:
                - uses: actions/checkout@v4
                  with: {fetch-depth: 0}
                - env: {M: '${{ toJSON(matrix) }}'}
                  run: false | echo $GITHUB_WORKFLOW $M $TEXT >> $TRACE""", "on: {schedule: [{cron: '1 1 * * *'}], fork:}\n")
        self.run_it("--parallel", "1")
        wanted = self.trace()
        lua = self.wfrun("convert", "ci.yml", has=['local end_job = wf.job("end"', "wf.checkout({ fetch_depth = 0 })",
                                                   "timeout_minutes = 1,", 'isolation = "sandbox"'])
        self.write("ci.lua", lua)
        self.run_it("--parallel", "1", "--isolation", "host", has=["on schedule"], trace=wanted)
        self.wfrun("convert", "ci.yml", "-o", "ci.lua", status=2, has=["exists already"])
        (self.repo / "link.lua").symlink_to("elsewhere")
        self.wfrun("convert", "ci.yml", "-o", "link.lua", status=2, has=["link.lua exists already"])
        self.assertFalse((self.repo / "elsewhere").exists())


class Habits(Case):
    def setUp(self):
        super().setUp()
        for name, event in (("one", "push"), ("two", "push"), ("pr", "pull_request")):
            self.write(f".github/workflows/{name}.yml", f"on: {event}\njobs: {{{name}: {job(echo(name + ' $X'))}}}")

    def test_the_workflow_is_found_by_event_job_or_flag(self):
        for args in (["pull_request"], ["-j", "two"], ["push", "-W", ".github/workflows/one.yml"], ["-n", "-j", "one"]):
            self.wfrun(*args, "--env", "TRACE", "--mount", str(self.trace_file), "-P", "ubuntu-latest=-self-hosted")
        self.assertEqual(self.trace(), ["pr ", "two ", "one "])
        self.wfrun("run", status=2, has=["3 workflows fit"])
        self.wfrun(has=["one.yml", "pull_request"])
        self.wfrun("-l", "push", has=["two.yml"], lacks=["pr.yml"])

    def test_a_repository_cannot_reach_for_the_users_things(self):
        self.env["X"] = "private"
        self.write("../outside", "X=private")
        self.write(".env", "X\n")
        self.write(".actrc", "--env X\n--env-file ../outside\n--inherit-env\n--container-architecture linux/amd64\n")
        self.wfrun("-j", "one", "--env", "TRACE", "--mount", str(self.trace_file),
                   has=["cannot pass on your environment", "outside itself", "ignoring --inherit-env"])
        self.assertEqual(self.trace(), ["one "])
        for text in ("inherit-env: [X]", "isolation: host"):
            self.write(".wfrun.yml", text)
            self.wfrun("-j", "one", status=2, has=[".wfrun.yml:1:1: a repository cannot set"])

    def test_flags_beat_the_repositorys_settings_which_beat_the_users(self):
        self.write("../home/.config/wfrun/config.yml", "env: {X: user}\ninherit-env: [TRACE]")
        words = ("-j", "one", "--mount", str(self.trace_file))
        self.wfrun(*words)
        self.write(".wfrun.yml", "env: {X: repository}")
        self.wfrun(*words)
        self.write(".actrc", '# mine\n--env X="two words" -P a=b\n')
        self.wfrun(*words)
        self.wfrun(*words, "--env=X=flag")
        self.assertEqual(self.trace(), ["one user", "one repository", "one two words", "one flag"])
