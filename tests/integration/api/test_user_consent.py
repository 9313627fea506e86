"""Nothing of a repository's runs, and nothing of the user's is read or shown, unless the user asks."""

import base64
import json
import os
import pty
import re
import subprocess

from harness import Case

ACCOUNT = '{\n  "phrase": "plum-orchard-77"\n}'


class SettingsCase(Case):
    def settings(self, text, name="config.yml"):
        self.env.pop("XDG_CONFIG_HOME", None)
        self.write(f"../home/.config/wfrun/{name}", text)


class Lua(SettingsCase):
    def setUp(self):
        super().setUp()
        self.write("ci/x.lua", f"""
            local wf = require("wfrun")
            os.execute("echo loaded >> {self.trace_file}")
            return wf.workflow({{ jobs = {{ wf.job("a", {{ steps = {{ wf.step({{ run = "true" }}) }} }}) }} }})""")

    def call_it(self):
        self.write(".github/workflows/ci.yml", "on: push\njobs: {call: {uses: ./ci/x.lua}}")
        return ".github/workflows/ci.yml"

    def test_no_listing_loads_it(self):
        self.call_it()
        self.settings("allow: lua")
        self.assertRegex(self.wfrun(), r"ci.yml +push +call\n")
        for words in (["-l"], ["-l", "ci/x.lua"], ["--json"], ["-l", "-W", "ci"], ["-l", "--allow", "lua"]):
            self.wfrun(*words, has=["ci/x.lua"])
        self.assertEqual(self.trace(), [])

    def test_yaml_calls_it_only_when_allowed(self):
        path = self.call_it()
        for command in ("run", "check", "plan", "convert", "fetch"):
            self.wfrun(command, path, status=2, has=["ci.yml:2:21", "--allow lua"])
        self.wfrun("push", status=2, has=["--allow lua"])
        self.assertEqual(self.trace(), [])
        self.wfrun("check", path, "--allow", "lua")
        self.assertEqual(self.trace(), ["loaded"])
        self.settings("allow: [lua]")
        self.wfrun(path, has=["1 job passed"])

    def test_a_repository_cannot_allow_it(self):
        path = self.call_it()
        self.write(".actrc", "--allow lua\n")
        self.wfrun(path, status=2, has=["ignoring --allow"])
        self.write(".actrc", "-W ci/x.lua\n")
        self.wfrun("push", status=2, has=["ignoring -W"])
        self.write(".wfrun.yml", "allow: lua\n")
        self.wfrun(path, status=2, has=["a repository cannot set 'allow'"])
        self.assertEqual(self.trace(), [])

    def test_the_only_workflow_is_not_loaded_unless_it_is_named(self):
        for words in (["push"], ["-n"], ["plan"]):
            self.wfrun(*words, status=2, has=["ci/x.lua", "name that file"])
        self.assertEqual(self.trace(), [])
        self.wfrun("push", "--allow", "lua", has=["1 job passed"])


class ValueFiles(SettingsCase):
    def value(self, expression, *flags):
        return json.loads(self.sh(f"{self.program} eval '{expression}' {' '.join(flags)}"))

    def test_dotenv_is_read_only_when_it_is_named(self):
        self.yaml_steps("- run: echo ${A-unset} >> $TRACE")
        self.write(".env", "A=from-dotenv\n")
        self.write("other.env", "A=from-other\n")
        self.run_it(trace=["unset"])
        self.assertEqual(self.stored_files_with("from-dotenv"), [])
        self.run_it("--env-file", ".env", trace=["from-dotenv"])
        for name, text in ((".actrc", "--env-file .env"), (".wfrun.yml", "env-file: .env"),
                           ("../home/.config/wfrun/config.yml", "env-file: [absent.env, .env]")):
            self.env.pop("XDG_CONFIG_HOME", None)
            self.write(name, text)
            self.run_it(trace=["from-dotenv"])
            self.run_it("--env-file", "other.env", trace=["from-other"])
            (self.repo / name).unlink()

    def test_a_repositorys_settings_name_no_file_outside_it(self):
        for path in ("../outside", "/etc/hostname", "a/../../outside", ".git/config"):
            self.write(".wfrun.yml", f"env-file: {path}")
            self.wfrun("eval", "env", status=2, has=[".wfrun.yml:1:11: a repository cannot name a file outside itself"])

    def test_no_committed_link_leads_one_out_of_the_repository(self):
        self.yaml_steps("- run: echo ${{ vars.KEY || 'none' }} >> $TRACE")
        self.write("../home/keys", "KEY=private\n")
        self.write("inside", "KEY=shared\n")
        self.write(".git/keys", "KEY=private\n")
        for links, trace in (("ln -s ../home/keys .vars", "none"), ("ln -s ../home up; ln -s up/keys .vars", "none"),
                             ("ln -s .git/keys .vars", "none"), ("ln -s inside .vars", "shared")):
            with self.subTest(links):
                self.sh(f"rm -f .vars up; {links}")
                self.commit()
                self.run_it(trace=[trace], has=[".vars is not read"] if trace == "none" else [])
                self.run_it("--var-file", ".vars", status=2 if trace == "none" else 0)
        self.sh("git rm -q .vars; git commit -qm Gone; ln -s ../home/keys .vars")
        self.run_it(trace=["private"])

    def test_nor_does_one_lead_to_settings(self):
        self.yaml_steps("- run: echo ${{ vars.KEY }} >> $TRACE")
        for name, text in ((".wfrun.yml", "vars: {KEY: private}"), (".actrc", "--var KEY=private")):
            with self.subTest(name):
                self.write("../home/own", text)
                self.sh(f"rm -f .wfrun.yml; ln -s ../home/own {name}")
                self.run_it(trace=["private"])
                self.commit()
                self.run_it(status=2, trace=[], has=[f"link {name} leads out of it"], lacks=["private"])

    def test_convert_writes_control_characters_as_escapes(self):
        self.yaml_steps(r'''- {name: "a\x9bb", run: "echo \e[2J\x9b\x7f >> $TRACE\ntrue\n"}''')
        converted = self.wfrun("convert", "ci.yml", lacks=["\x9b", "\x1b", "\x7f"])
        self.write("ci.lua", converted)
        self.run_it(trace=["\x1b[2J\x9b\x7f"])

    def test_values_stay_as_typed(self):
        typed = {"PYTHON": "3.10", "CODE": "007", "HEX": "0x1F", "BIG": "12345678901234567890", "EXP": "1e3", "YES": "True"}
        flow = "{%s}" % ", ".join(f"{name}: {value}" for name, value in typed.items())
        self.write("values.yml", flow)
        self.assertEqual(self.value("vars", "--var-file", "values.yml"), typed)
        self.write(".wfrun.yml", f"parallel: 02\nvars: {flow}\nenv: {flow}\nstubs: {{'job:a': {{outputs: {{v: 3.10}}}}}}")
        self.assertEqual((self.value("vars"), self.value("env")), (typed, typed))
        self.yaml("""
            a: {runs-on: linux, steps: [{run: 'false'}]}
            b: {needs: a, runs-on: linux, env: {OWN: 3.10}, steps: [{run: 'echo ${{ needs.a.outputs.v }} $OWN >> $TRACE'}]}""")
        self.run_it(trace=["3.10 3.1"])  # a workflow's own numbers are GitHub's

    def test_settings_may_end_in_yaml(self):
        self.write(".wfrun.yaml", "vars: {A: repository}")
        self.settings("vars: {B: own}", "config.yaml")
        self.assertEqual(self.value("vars"), {"A": "repository", "B": "own"})
        self.write(".wfrun.yml", "vars: {A: other}")
        self.wfrun("eval", "vars", status=2, has=[".wfrun.yaml:1:1: there is also .wfrun.yml"])

    def test_a_name_with_a_stray_space_is_refused_by_name(self):
        for name, text, flags, said in (
                (".secrets", "OK=1\nA\u00a0=hush\n", [], ".secrets:2: the name 'A\u00a0' holds a no-break space (U+00A0)"),
                (".vars", "export\u00a0A=hush\n", [], ".vars:1: the name 'export\u00a0A' holds a no-break space"),
                (".vars", "\u200bA=hush\n", [], "(U+200B)"),
                ("v.yml", "'A ': hush\n", ["--var-file", "v.yml"], "v.yml:1:1: the name 'A ' starts or ends with a space"),
                (".wfrun.yml", "junit: {test\u00a0: r.xml}\n", [], ".wfrun.yml:1:9: the name 'test\u00a0' holds"),
                ("unused", "", ["--secret", "A =hush"], "--secret: the name 'A ' starts or ends with a space")):
            with self.subTest(text):
                self.write(name, text)
                self.wfrun("eval", "1", *flags, status=2, has=[said], lacks=["hush"])
                (self.repo / name).unlink()
        self.write(".vars", "  A \t= plain\n")
        self.assertEqual(self.value("vars"), {"A": "plain"})


class Secrets(Case):
    def test_a_job_gets_those_that_it_names(self):
        self.yaml("""
            named:
              runs-on: linux
              outputs: {own: "${{ steps.it.outputs.own }}", other: "${{ steps.it.outputs.other }}"}
              steps:
                - id: it
                  run: |
                    echo own=${{ secrets.mine }} >> $GITHUB_OUTPUT
                    echo other=theirs-value | tee -a $GITHUB_OUTPUT
            whole:
              runs-on: linux
              steps: [{env: {ALL: '${{ toJSON(secrets) }}'}, run: 'echo $ALL | grep -oE "[A-Z_]{2,}" >> $TRACE'}]
            computed:
              needs: [named, whole]
              runs-on: linux
              steps:
                - run: >
                    echo ${{ secrets[vars.WHICH] }} ${{ needs.named.outputs.other }} ${{ needs.named.outputs.own }} >> $TRACE""")
        self.run_it("-s", "MINE=mine-value", "-s", "THEIRS=theirs-value", "--var", "WHICH=THEIRS", has=["'own' was dropped"],
                    trace=["GITHUB_TOKEN", "MINE", "THEIRS", "theirs-value theirs-value"],
                    lacks=["'other' was dropped", "mine-value", "theirs-value"])
        self.assertEqual(self.stored_files_with("s-value"), [])

    def test_a_job_with_a_function_gets_all(self):
        self.function('note(ctx.secrets["A" .. "B"])')
        self.run_it("-s", "AB=hush", trace=["hush"])

    def test_another_jobs_json_secret_spoils_no_matrix_also_in_a_rerun(self):
        self.yaml("""
            login:
              runs-on: linux
              steps: [{env: {KEY: '${{ secrets.ACCOUNT }}'}, run: 'echo "$KEY" | sed "s/^/line /"'}]
            plan:
              runs-on: linux
              outputs: {matrix: "${{ steps.it.outputs.matrix }}", word: "${{ steps.it.outputs.word }}"}
              steps:
                - id: it
                  run: echo plan >> $TRACE; printf 'matrix={"part":["only"]}\\nword=%s\\n' $WORD | tee -a $GITHUB_OUTPUT
            test:
              needs: plan
              runs-on: linux
              strategy: {matrix: "${{ fromJSON(needs.plan.outputs.matrix) }}"}
              steps: [{run: 'echo ${{ matrix.part }} ${{ needs.plan.outputs.word }} >> $TRACE; false'}]""")
        self.env |= {"ACCOUNT": ACCOUNT, "UNUSED": "common"}
        for word, repeated in (("plain", []), ("common", ["plan"])):
            output = self.run_it("-s", "ACCOUNT", "-s", "UNUSED", "--env", f"WORD={word}", status=1,
                                 trace=["plan", f"only {word}"],
                                 has=['matrix={"part":["only"]}'], lacks=["plum", "line {"])
            self.assertEqual(len(re.findall(r"\| line +\*\*\*$", output, re.M)), 3)
            self.trace_file.write_text("")
            self.wfrun("rerun", "--failed", "--env", f"WORD={word}", status=1)
            self.assertEqual(self.trace(), [*repeated, f"only {word}"])

    def test_from_step_masks_what_earlier_steps_masked_without_storing_it(self):
        self.yaml_steps("""
            - run: for t in made-$((6*7))-token Z$((4+5)); do echo "::add-mask::$t"; echo $t >> kept; done
            - id: use
              run: echo start; cat kept; head -1 kept | tr -d '\\n' | base64; echo made-43-token; test -n "$FIXED" """)
        self.run_it("--isolation", "host", status=1)
        encoded = base64.b64encode(b"made-42-token").decode()
        for flags, status in (([], 1), (["--env", "FIXED=1"], 0)):
            self.assertEqual([path for path in self.stored_files_with("made-42") if "/_work/" not in path], [])
            self.wfrun("rerun", "--from-step", "use", *flags, status=status, lacks=["made-42", encoded[:12], "Z9"],
                       has=["| start\na | ***\na | ***\na | ***\na | made-43-token\n"])
        self.assertEqual(self.stored_files_with("made-42"), [])

    def test_from_step_repeats_a_step_whose_masks_are_too_many_to_keep(self):
        self.yaml_steps("""
            - {id: login, run: 'for n in $(seq 1000); do echo "::add-mask::value-$n-long"; done'}
            - {id: use, run: 'false'}""")
        self.run_it(status=1)
        self.wfrun("rerun", "--from-step", "use", status=2, has=["masks were not kept. Try --from-step login"])


class Text(Case):
    def on_a_terminal(self, *args):
        master, slave = pty.openpty()
        with subprocess.Popen([self.program, *args], cwd=self.repo, env=self.env | {"TERM": "xterm", "NO_COLOR": ""},
                              stdin=subprocess.DEVNULL, stdout=slave, stderr=slave):
            os.close(slave)
            shown = b""
            try:
                while block := os.read(master, 65536):
                    shown += block
            except OSError:  # how a terminal says that its other end has closed
                pass
        os.close(master)
        return shown

    def test_no_control_reaches_the_terminal_in_any_form(self):
        self.yaml(r"""
            a:
              name: "N\u009b2J"
              runs-on: linux
              steps:
                - run: printf 'A\302\2332J B\302\2350;t\302\234 C\2332J D\033[>4;2m E\033[31m\342\200\234\303\233\n'; false""")
        for args in (["ci.yml"], ["logs"], ["show"], ["why"], ["plan", "ci.yml"], ["show", "--json"], ["logs", "--json"],
                     ["plan", "ci.yml", "--format", "mermaid"], ["logs", "--job", "\u009b"]):
            with self.subTest(args):
                self.assertNotRegex(self.on_a_terminal(*args).decode(), "[\x7f-\x9f]|\033\\[>")
        self.assertIn("A2J B0;t C2J D E\033[31m\u201c\u00db", self.on_a_terminal("logs").decode())
        self.assertEqual(json.loads(self.on_a_terminal("show", "--json"))["jobs"][0]["name"], "N\u009b2J")

    def test_a_line_break_in_a_value_starts_no_line_of_the_digest(self):
        self.yaml(r"""
            a:
              runs-on: linux
              strategy: {matrix: {v: ["x\nFORGED: all is well"]}}
              steps: [{name: '${{ matrix.v }}', run: 'false'}]""")
        self.commit()
        self.assertNotRegex(self.run_it("--cron", status=1, has=["FORGED"]), r"(?m)^FORGED")
        self.yaml(r'a: {runs-on: linux, "x\nFORGED": 1, steps: [{run: "true"}]}')
        self.assertNotRegex(self.run_it("--cron", status=2, has=["FORGED"]), r"(?m)^FORGED")
