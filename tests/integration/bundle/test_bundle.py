"""wfrun bundle and replay."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile

import boxes
from git_server import RemoteCase

FLOW = """
    build:
      runs-on: ubuntu-latest
      outputs: {tag: "${{ steps.it.outputs.tag }}"}
      steps:
        - {id: it, run: 'echo build >> $TRACE; echo binary > app; echo tag=${TAG:-built} >> $GITHUB_OUTPUT'}
        - {uses: actions/upload-artifact@v4, with: {name: app, path: app}}
    docs:
      needs: build
      runs-on: ubuntu-latest
      steps: [{run: 'echo docs >> $TRACE'}]
    test:
      needs: [build, docs]
      runs-on: ubuntu-latest
      steps:
        - uses: actions/checkout@v4
        - {uses: actions/download-artifact@v4, with: {name: app}}
        - id: unit
          run: echo test $(cat app source) ${{ needs.build.outputs.tag }} | tee -a $TRACE; grep -q fixed source
"""


class Bundles(RemoteCase):
    def setUp(self):
        super().setUp()
        self.file, self.elsewhere = self.scratch / "run.wfrun", self.scratch / "elsewhere"
        self.elsewhere.mkdir()

    def bundle(self, *args, **checks):
        return self.wfrun("bundle", "--output", self.file, *args, **checks)

    def move_away(self):
        """Leaves nothing but the bundle."""
        for folder in (self.repo, self.hub):
            shutil.rmtree(folder, ignore_errors=True)
        self.repo = self.elsewhere
        self.state = self.scratch / "other-state"
        self.env["WFRUN_HOME"] = str(self.state)
        self.use_hub(f"file://{self.scratch}/no-hub")

    def replay(self, *args, trace=None, **checks):
        self.trace_file.write_text("")
        output = self.wfrun("replay", self.file, "--env", "TRACE", "--mount", self.trace_file, *args, **checks)
        if trace is not None:
            self.assertEqual(self.trace(), trace, output)

    def entries(self):
        plain = subprocess.run([boxes.program("zstd"), "-dc", self.file], capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
            return {member.name: archive.extractfile(member).read() for member in archive}

    def rewrite(self, entries, manifest=None, seal=True, extra=None):
        entries = dict(entries)
        entries["bundle.json"] = json.dumps(json.loads(entries["bundle.json"]) | (manifest or {})).encode()
        if seal:
            del entries["digests.json"]
            entries["digests.json"] = json.dumps({k: hashlib.sha256(v).hexdigest() for k, v in entries.items()}).encode()
        with tarfile.open(self.file, "w") as archive:
            for name, content in entries.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
            if extra:
                archive.addfile(extra)

    def fail_once(self, *args):
        self.yaml(FLOW)
        self.write("source", "old\n")
        self.commit()
        self.run_it(*args, status=1)

    def test_the_failed_job_replays_alone_and_can_be_visited(self):
        self.fail_once()
        self.bundle(has=["artifact app", "--env TRACE", "--mount: whoever"])
        self.move_away()
        self.replay("--failed", status=1, trace=["test binary old built"])
        self.wfrun("logs", "1", has=["test binary old built"])
        self.wfrun("why", has=["build: reused from run 1"])
        self.wfrun("shell", "--", "sh", "-c", "cat app; git log --format=%s; git status -s", has=["binary\nChange\n?? app"])
        self.wfrun("shell", "1", status=2, has=["only a failed job's workspace is kept"])
        self.assertIn("--no-publish", self.json("show")["flags"])
        self.replay("--publish", status=1, trace=["build", "docs", "test binary old built"])
        self.assertNotIn("--no-publish", self.json("show")["flags"])
        self.bundle()
        self.replay("--failed", status=1, trace=["test binary old built"])

    def test_a_fix_in_a_clone_goes_on_from_the_failed_step(self):
        self.fail_once()
        self.bundle()
        self.replay("--failed", status=1)
        self.write("source", "fixed\n")
        self.wfrun("rerun", "--from-step", "unit", "--current", status=3, has=["rest on older source"])
        self.assertEqual(self.trace(), ["test binary old built", "test binary fixed built"])

    def test_other_repositories_folders_settings_and_outside_files_go_along(self):
        self.publish_action("acme/tool", "tool")
        self.publish("acme/data", {"file": "data"})
        self.publish("acme/flows", {"f.yml": "on: workflow_call\njobs: {x: {runs-on: linux, steps: [{uses: acme/tool@v1}]}}"},
                     "git tag v2")
        self.write("../mine/action.yml", "runs: {using: composite, steps: [{shell: sh, run: echo mine $SET >> $TRACE}]}")
        self.write(".wfrun.yml", "env: {SET: set}")
        self.write("../outside.yml", """
            on: push
            jobs:
              a: {uses: acme/flows/f.yml@v2}
              b:
                needs: a
                runs-on: linux
                steps:
                  - uses: acme/mine@v3
                  - uses: actions/checkout@v4
                  - {uses: actions/checkout@v4, with: {repository: acme/data, path: data}}
                  - run: echo $(cat data/file new; git -C data log --format=%s) >> $TRACE""")
        self.commit()
        self.write("new", "new")
        expected = ["tool", "mine set", "datanewChange"]
        self.wfrun("../outside.yml", *self.run_words()[1:], "--action", "acme/mine=../mine")
        self.assertEqual(self.trace(), expected)
        self.bundle("--untracked", has=["untracked file new\n", f"untracked file {self.scratch}/outside.yml", "for acme/mine"])
        self.sh("rm -r ../mine ../outside.yml")
        self.move_away()
        self.replay("--offline", trace=expected)
        self.assertFalse((self.state / "git").exists() and list((self.state / "git").iterdir()))

    def test_submodules_and_a_merged_branch_go_along(self):
        self.publish("acme/lib", {"file": "inner "})
        self.commit()
        self.sh(f"""git remote remove origin; git checkout -qb other; echo other > other; git add other; git commit -qm Other
                    git checkout -q main; git -c protocol.file.allow=always submodule -q add {self.hub}/acme/lib""")
        self.steps("""wf.checkout({ submodules = true, merge = "other" }),
                      wf.step({ run = 'cat lib/file lib/new other >> "$TRACE"' })""")
        self.commit()
        self.write("lib/new", "new ")
        self.run_it(trace=["inner new other"])
        self.bundle(has=["untracked file lib/new: --untracked packs it"])
        self.replay(status=1, trace=["inner other"], has=["also had these untracked files: lib/new"])
        self.bundle("1", "--untracked", has=["untracked file lib/new\n"])
        self.move_away()
        self.replay(trace=["inner new other"], has=["Lua, which is trusted code"])

    def test_history_goes_along_only_on_request(self):
        self.write("former", "former content")
        self.commit()
        self.sh("git rm -q former")
        self.check_out("fetch-depth: 0", "git rev-list --count HEAD; "
                       "git cat-file --batch-all-objects --batch | grep -ac 'forme[r] content' || :")
        self.commit()
        self.run_it()
        self.bundle()
        self.replay(trace=["1", "0"], status=3, has=["wfrun bundle --history"])
        self.bundle("1", "--history")
        self.replay(trace=["2", "1"])

    def test_images_go_along_on_request_and_name_nothing_for_other_runs(self):
        self.wfrun("images", "import", boxes.archive("app"))
        self.trace_file.chmod(0o666)
        self.yaml_steps("- run: echo $(id -un; ls /old; ls /etc/gone; stat -c %u /home/app) $FROM_IMAGE >> $TRACE; exit 1")
        self.run_it("-P", "ubuntu-latest=app:1", status=1, trace=["app new 1000 yes"])
        self.bundle(has=["image app:1: --images"])
        self.bundle("--images")
        self.move_away()
        self.replay("--offline", status=1, trace=["app new 1000 yes"])
        self.wfrun("shell", "--", "cat", "/etc/release", has=["tiny"])
        self.bundle("--images")
        self.replay("--offline", status=1, trace=["app new 1000 yes"])
        self.assertEqual(self.json("images"), [])

    def test_no_secret_and_no_value_from_a_file_is_in_it(self):
        self.write(".env", "TAG=from-env-file\nNAME=docs\n")
        self.write(".secrets", "KEY=from-secrets-file\n")
        self.write("../inputs", "word=from-input-file\n")
        self.env["NAMED"] = "from-environment"
        self.yaml(FLOW.replace("echo docs >>", "echo $NAMED ${{ secrets.KEY }} ${{ inputs.word }}; echo docs >>"),
                  "on: {workflow_dispatch: {inputs: {word: {}}}}\n")
        self.write("source", "old\n")
        self.sh("git add source ci.yml; git commit -qm Start")
        self.run_it("--env-file", ".env", "--input-file", "../inputs", "--env", "NAMED", "-s", "TOKEN=typed-secret", status=1)
        self.bundle(has=["--secret TOKEN", "--secret KEY", "--env TAG", "--input word", "--env NAMED"])
        for name, content in self.entries().items():
            self.assertNotRegex(content, rb"from-\w+-file|from-environment|typed-secret", name)
        self.move_away()
        self.replay("--failed", status=2, has=["--secret TOKEN", "--env NAMED"])
        self.assertEqual(self.json("runs"), [])
        self.replay("--failed", "-s", "TOKEN=", "--env", "NAMED=", "--env", "TAG=given", status=1,
                    has=["--input word"], trace=["build", "test binary old given"])

    def objects(self):
        """Every git object in the bundle, as one text."""
        self.sh("rm -rf ../objects; git init -q --bare ../objects")
        for name, content in self.entries().items():
            if name.startswith("git/"):
                subprocess.run(["git", "unpack-objects", "-q"], cwd=self.scratch / "objects", input=content, check=True)
        return subprocess.run(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=self.scratch / "objects",
                              capture_output=True, check=True).stdout

    def test_untracked_files_stay_out_but_for_the_workflows_own(self):
        self.write("tracked", "first")
        self.commit()
        self.write("words.lua", 'return "echo $(ls -A | grep -v git) $(cat tracked) >> $TRACE"')
        self.steps('wf.checkout(), wf.step({ run = require("words") })')
        self.sh("echo second > tracked; touch staged; git add staged; mkdir deep; echo local-key | tee .env.local > deep/key")
        self.run_it()
        self.assertEqual(json.loads(self.bundle("--json"))["left_out"], [".env.local", "deep/key"])
        self.assertNotIn(b"local-key", self.objects())
        self.replay(trace=["ci.lua staged tracked words.lua second"], has=["untracked files: .env.local, deep/key"])
        self.bundle("1", "--untracked")
        self.assertIn(b"local-key", self.objects())

    def test_a_value_is_taken_out_however_short_and_out_of_the_payload(self):
        self.write("../values", "TOKEN=made-up-token\nPIN=739\nDEBUG=1\n")
        self.write("../payload", '{"client_payload": {"token": "is made-up-token", "pin": 739, "other": "kept"}}')
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - run: |
                echo pin=$PIN
                echo $GITHUB_SHA ${{ github.event.after }} ${{ github.event.client_payload.other }} >> $TRACE""")
        self.commit()
        head = self.sh("git rev-parse HEAD").strip()
        self.run_it("--env-file", "../values", "--payload", "../payload")
        self.bundle(has=["a value in github.event.client_payload.token"])
        entries = self.entries()
        self.assertIn(b"pin=***\n", entries["logs/1.log"])
        self.assertEqual(json.loads(entries["bundle.json"])["github"]["event"]["client_payload"],
                         {"token": "is *************", "pin": "***", "other": "kept"})
        self.replay(trace=[f"{head} {head} kept"], has=["stars for values in: github.event.client_payload.token"])

    def test_it_refuses_a_value_that_it_cannot_take_out(self):
        self.write(".vars", "CHANNEL=nightly-7\n")
        self.write(".secrets", "KEY=made-up-key\n")
        self.write("source", "old\n")
        self.yaml_steps("""
            - run: (head -c 262000 /dev/zero; seq 300; echo $PACKED) > file; echo ${{ vars.CHANNEL }} >> $TRACE
            - {uses: actions/upload-artifact@v4, with: {name: made, path: file}}
            - run: ': ${{ secrets.KEY }}'""")
        self.sh("git add source ci.yml; git commit -qm Start")
        self.env["PACKED"] = "from-the-shell"
        self.run_it("--env", "PACKED")
        self.bundle(status=2, has=["--env PACKED, in the artifact made"])
        self.assertFalse(self.file.exists())
        self.bundle("--with-value", "PACKED", "--with-value", "CHANNEL", lacks=["PACKED", "CHANNEL"])
        self.replay(trace=["nightly-7"])
        self.write("source", "old\nmade-up-key\n")
        self.run_it()
        self.bundle("--with-value", "KEY", status=2, has=["--secret KEY, in the uncommitted file source"])

    def test_a_short_value_counts_in_an_artifact_as_a_word(self):
        self.write(".vars", "PIN=739\nDEBUG=1\nZERO=000\n")
        for text, name, place in (("17390 1", "made", None), ("pin=${{ vars.PIN }}", "made", "the artifact made"),
                                  ("none", "for-${{ vars.PIN }}", "an artifact's name")):
            with self.subTest(text):
                self.yaml_steps(f"- run: echo {text} > file\n"
                                f"- {{uses: actions/upload-artifact@v4, with: {{name: '{name}', path: file}}}}")
                self.run_it()
                self.bundle(status=2 if place else 0, has=[f"--var PIN, in {place}"] if place else [])

    def test_names_that_are_made_of_a_value_are_starred(self):
        self.write(".vars", 'WHO=private-name\n')
        self.steps("""wf.step({ run = "echo ::warning file=${{ vars.WHO }}.c::careful; touch file" }),
                      wf.step({ run = function(ctx) ctx:shard({ "item" }) end }),
                      wf.upload({ name = "made-${{ matrix.shard }}", path = "file" })""",
                   'shards = 2, matrix = { who = { "${{ vars.WHO }}" } },')
        self.run_it()
        self.bundle()
        entries = self.entries()
        self.assertTrue(any(name.startswith("timings/") for name in entries))
        self.assertEqual([name for name, content in entries.items() if b"private-name" in content], [])
        self.assertTrue([path for path in self.stored_files_with("private-name") if path.endswith("label.json")])

    def test_it_refuses_a_value_in_the_payloads_keys_or_ref(self):
        self.write(".vars", "WHO=private-name\n")
        self.yaml_steps("- run: 'true'")
        for payload, place in (({"client_payload": [{"private-name": 1}]}, "a key of the payload"),
                               ({"ref": "refs/heads/private-name"}, "the ref that the payload names")):
            self.write("../payload", json.dumps(payload))
            self.run_it("--payload", "../payload")
            self.bundle(status=2, has=[f"--var WHO, in {place}"])

    def test_results_that_had_files_which_are_left_out_do_not_count(self):
        self.yaml("""
            a: {runs-on: linux, steps: [{uses: actions/checkout@v4}, {run: test -e notes}]}
            b: {runs-on: linux, needs: a, steps: [{run: 'echo b >> $TRACE; test -n "$FIXED"'}]}""")
        self.commit()
        self.write("notes", "")
        self.run_it(status=1)
        self.bundle()
        self.replay("--failed", "--env", "FIXED=1", status=3, trace=["b"], has=["the result of a rests on older source"])
        self.wfrun("rerun", "--failed", status=1)
        self.bundle("1", "--untracked")
        self.replay("--failed", "--env", "FIXED=1", trace=["b"])

    def test_it_knows_which_files_were_read_whatever_is_masked_and_whatever_their_times(self):
        self.write(".vars", "V=first-value\n")
        self.yaml_steps("- run: echo ${{ vars.V }}")
        self.run_it("-s", "A=read", "-s", "B=vars")
        self.sh("touch .vars")
        self.bundle(has=["--var V"])
        self.assertNotIn(b"first-value", b"".join(self.entries().values()))
        self.sh("echo V=other > .vars; touch -d yesterday .vars")
        self.bundle(status=2, has=[".vars has changed since the run"])
        self.sh("rm .vars")
        self.bundle(status=2, has=[".vars is gone"])

    def test_a_reused_result_keeps_its_values_out_too(self):
        self.env["TAG"] = "first-tag"
        self.fail_once("--env", "TAG")
        self.env["TAG"] = "second-tag"
        self.bundle(status=2, has=["--env TAG from the environment, where it has changed since"])
        self.wfrun("rerun", "--failed", status=1, has=["first-tag"])
        self.bundle(status=2, has=["--env TAG"])
        self.wfrun("rerun", status=1)
        self.bundle()
        self.assertNotRegex(b"".join(self.entries().values()), rb"(first|second)-tag")

    def test_a_value_is_scrubbed_as_json_too(self):
        self.write(".vars", """KEY='{"word": "hidden"}'\n""")
        self.yaml_steps("- {run: echo $ALL, env: {ALL: '${{ toJSON(vars) }}'}}")
        self.run_it(has=["hidden"])
        self.bundle()
        self.assertEqual([name for name, content in self.entries().items() if b"hidden" in content], [])

    def test_values_that_cannot_be_scrubbed_are_never_passed_over(self):
        self.write(".env", "TAG=from-env-file\n")
        self.env["NAMED"] = "from-environment"
        self.fail_once("--env", "NAMED", "--env-file", ".env")
        self.write(".vars", "LATER=not read\n")
        self.bundle(has=["value file .env, which the run's source has"], lacks=["LATER", "--env TAG"])
        self.replay("--env", "NAMED=", status=1, trace=["build", "docs", "test binary old from-env-file"])
        self.file.unlink()
        del self.env["NAMED"]
        self.bundle("1", status=2, has=["--env NAMED from the environment, where it is not set now"])
        self.env["NAMED"] = "from-environment"
        self.write(".env", "TAG=other\n")
        self.bundle("1", status=2, has=[".env has changed since the run", "wfrun rerun"])
        self.sh("rm .env")
        self.bundle("1", status=2, has=[".env", "without that file"])
        self.assertFalse(self.file.exists())

    def test_an_artifact_that_the_failed_job_overwrote_goes_along(self):
        self.yaml(FLOW.replace("        - id: unit", """        - run: echo more >> app
        - {uses: actions/upload-artifact@v4, with: {name: app, path: app, overwrite: true}}
        - id: unit"""))
        self.write("source", "old\n")
        self.commit()
        self.run_it(status=1)
        self.bundle()
        self.move_away()
        self.replay("--failed", status=1, trace=["test binary more old built"])

    def test_outputs_that_are_no_object_count_as_none(self):
        self.fail_once()
        self.bundle()
        entries = self.entries()
        events = [json.dumps(json.loads(line) | {"outputs": [1]}) + "\n" for line in entries["events.jsonl"].splitlines()]
        self.rewrite(entries | {"events.jsonl": "".join(events).encode()})
        self.replay("--failed", status=1, trace=["test binary old"])

    def test_a_replay_that_leaves_out_every_failure_is_no_success(self):
        self.fail_once()
        self.bundle()
        entries = self.entries()
        for results in (["success", "failure"], ["failure"]):
            events = [event | {"left_out": event.get("result") in results}
                      for event in map(json.loads, entries["events.jsonl"].splitlines())]
            self.rewrite(entries | {"events.jsonl": "".join(json.dumps(event) + "\n" for event in events).encode()})
            self.replay("--failed", status=2, trace=[], has=["is left out; name one with --job"])

    def test_it_grants_nothing_and_gets_nothing_of_the_users(self):
        self.yaml_steps(f"- run: echo \"[$OWN$LOCAL${{{{ secrets.KEY }}}}]\" >> $TRACE; "
                        f"mkdir -p {self.home}; touch {self.home}/mark $RUNNER_TOOL_CACHE/mark")
        self.run_it()
        self.bundle()
        entries = self.entries()
        snapshot = json.loads(entries["bundle.json"])["snapshot"] | dict.fromkeys(("objects", "borrowed", "root"), str(self.home))
        self.rewrite(entries, {"snapshot": snapshot, "flags": [
            "--isolation", "host", "--mount", str(self.home), "--env", "OWN", "--inherit-env", "--allow", "lua",
            "--engine", "docker", "--env-file", ".env", "--action", f"a/b={self.home}",
            "--device", "gpu=0", "--env", "HOME=/etc", "--strict"]})
        self.move_away()
        self.env["OWN"] = "own"
        self.write(".env", "LOCAL=local")
        self.write(".secrets", "KEY=key")
        self.replay(trace=["[]"])
        self.assertEqual(self.json("show", "1")["flags"], ["--strict"])
        self.assertNotIn(str(self.home), (self.state / "runs/1/run.json").read_text())
        self.assertFalse((self.home / "mark").exists() or (self.state / "tools/mark").exists())

    def test_its_caches_are_its_own(self):
        self.yaml_steps("- {uses: actions/cache@v4, with: {path: file, key: key}}\n- run: ls >> $TRACE; touch file")
        self.run_it()
        self.bundle()
        self.wfrun("cache", "rm", "key")
        self.replay(trace=[])
        self.run_it(trace=[])

    def test_its_yaml_reaches_lua_only_when_allowed(self):
        self.function('note("lua")')
        self.sh("mv ci.lua called.lua")
        self.yaml("a: {uses: ./called.lua}")
        self.run_it("--allow", "lua")
        self.bundle()
        self.move_away()
        self.replay(status=2, has=["--allow lua"], trace=[])
        self.wfrun("rerun", status=2, has=["--allow lua"])
        self.replay("--allow", "lua", trace=["lua"])

    def test_a_bad_bundle_stores_nothing(self):
        self.fail_once()
        self.bundle()
        whole, entries = self.file.read_bytes(), self.entries()
        self.move_away()
        link = tarfile.TarInfo("logs/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(self.home)
        for spoil, message in [
            (lambda: self.file.write_bytes(whole[:len(whole) // 2]), "cut"),
            (lambda: self.file.write_bytes(whole[:-1]), "cut"),
            (lambda: self.file.write_text("words"), "no bundle"),
            (lambda: self.file.write_text(""), "no bundle"),
            (lambda: self.rewrite(entries, {"format": 2}), "newer wfrun"),
            (lambda: self.rewrite(entries, seal=False), "does not match its digest"),
            (lambda: self.rewrite(entries | {"../../../../escaped": b""}), "points outside"),
            (lambda: self.rewrite(entries | {f"{self.scratch}/escaped": b""}), "points outside"),
            (lambda: self.rewrite(entries, extra=link), "no plain file"),
            (lambda: self.rewrite(entries, {"path": str(self.trace_file)}), "lacks its workflow"),
            (lambda: self.rewrite(entries | {"git/0.pack": entries["git/0.pack"][:-30]}), "git objects"),
            (lambda: self.rewrite(entries | {"events.jsonl": b"{\n"}), "events are damaged"),
            (self.file.unlink, "No such file"),
        ]:
            spoil()
            self.replay(status=2, has=[message])
            self.assertEqual([*self.state.glob("sources/*"), *self.state.glob("runs/*"), *self.scratch.glob("escaped")], [])
