"""The built-in artifact actions by release, merging, retention, and what steps declare in GITHUB_ARTIFACTS."""

import hashlib
import json

from harness import Case

DAY = 86_400_000
UPLOAD_4_3_6 = "834a144ee995460fba8ed112a2fc961b36a5ec5a"
LIST = """- run: find got -type f | sort >> "$TRACE"\n"""


class ArtifactCase(Case):
    def run_words(self):
        return [*super().run_words(), "--isolation", "host", "--offline"]


class Releases(ArtifactCase):
    def test_hidden_files_and_outputs_follow_the_release(self):
        refs = {"v3.1.3": "1 false", "v3": "0 false", UPLOAD_4_3_6: "1 false", "v4.4.0": "0 false",
                "v4": "0 true", "f" * 40: "0 true", "f" * 40 + " # v4.1.0": "1 false"}
        self.yaml_steps("- run: touch .hidden shown\n" + "".join(f"""
- id: u{number}
  uses: actions/upload-artifact@{ref}
  with: {{name: a{number}, path: .}}
- {{uses: actions/download-artifact@v4, with: {{name: a{number}, path: ../{number}}}}}
- run: echo $(ls -A ../{number} | grep -c hidden) ${{{{ !!steps.u{number}.outputs.artifact-digest }}}} >> $TRACE
""" for number, ref in enumerate(refs)))
        self.run_it(trace=list(refs.values()))

    def test_uploads_with_one_name_add_up_before_release_4(self):
        self.yaml("""
            parts:
              runs-on: ubuntu-latest
              strategy: {matrix: {file: [a, b]}}
              steps: [run: "touch ${{ matrix.file }}", {uses: actions/upload-artifact@v3, with: {name: all, path: "*"}}]
            whole:
              needs: parts
              runs-on: ubuntu-latest
              steps:
                - {uses: actions/download-artifact@v3, with: {name: all, path: got/named}}
                - {uses: actions/download-artifact@v3, with: {path: got}}
                """ + LIST)
        self.run_it(trace=["got/all/a", "got/all/b", "got/named/a", "got/named/b"])

    def test_an_input_that_came_after_the_release_is_ignored(self):
        self.yaml_steps("""
- run: touch f
- {uses: actions/upload-artifact@v6, with: {name: a, path: f, archive: false}}
- {uses: actions/download-artifact@v4.0.0, with: {path: got, merge-multiple: true}}
""" + LIST)
        self.run_it(trace=["got/a/f"], has=["has no input 'archive'", "has no input 'merge-multiple'"])

    def test_only_release_8_downloads_what_is_no_zip_archive_or_leaves_one_packed(self):
        self.yaml_steps("""
- run: touch f
- {uses: actions/upload-artifact@v7, with: {path: f, archive: false}}
- {uses: actions/upload-artifact@v7, with: {path: f, name: packed}}
- {uses: actions/download-artifact@v8, with: {path: got, skip-decompress: true}}
- run: python3 -m zipfile -e got/packed/packed.zip got/inside
""" + LIST + "- {uses: actions/download-artifact@v7, with: {name: f}}")
        self.run_it(status=1, trace=["got/f/f", "got/inside/f", "got/packed/packed.zip"], has=["is no zip archive"])


class Merge(ArtifactCase):
    def merging(self, inputs):
        self.yaml(f"""
            parts:
              runs-on: ubuntu-latest
              strategy: {{matrix: {{name: [a, b]}}}}
              steps: [run: touch f, {{uses: actions/upload-artifact@v4, with: {{name: "${{{{ matrix.name }}}}", path: f}}}}]
            merge:
              needs: parts
              runs-on: ubuntu-latest
              steps:
                - {{uses: actions/upload-artifact/merge@v4, with: {{{inputs}}}}}
                - run: '! ls -d "$RUNNER_TEMP"/merge*'
            use:
              needs: merge
              runs-on: ubuntu-latest
              steps:
                - {{uses: actions/download-artifact@v4, with: {{path: got}}}}
                - run: find got -type f | sort >> "$TRACE"; false
            """)

    def test_deleted_parts_stay_deleted_in_a_rerun_and_come_back_for_the_job_that_merges(self):
        self.merging("separate-directories: true, delete-merged: true")
        merged = ["got/merged-artifacts/a/f", "got/merged-artifacts/b/f"]
        self.run_it(status=1, trace=merged)
        self.assertEqual([one["name"] for one in self.json("show")["artifacts"]], ["merged-artifacts"])
        self.wfrun("rerun", "--failed", status=1)
        self.wfrun("rerun", "--job", "merge", has=["deleted 'a'"])
        self.assertEqual(self.trace(), merged * 2)

    def test_it_fails_if_nothing_matches(self):
        self.merging("pattern: c*")
        self.run_it(status=1, trace=[], has=["no artifact matches 'c*'"])


class Retention(ArtifactCase):
    def names_after(self, days):
        """Makes run 1 older by some days, and lists its artifacts after another run."""
        for name, key in (("runs/1/run.json", "started"), ("tally.json", "collected")):
            value = json.loads((self.state / name).read_text())
            (self.state / name).write_text(json.dumps(value | {key: value[key] - days * DAY}))
        self.run_it()
        if (self.state / "runs/1").exists():
            return [artifact["name"] for artifact in self.json("artifacts", "1")]

    def upload(self):
        self.yaml_steps("- run: head -c 99999 /dev/urandom > f\n" + "".join(
            f"- {{uses: actions/upload-artifact@v4, with: {{name: {name}, path: f, retention-days: {days}}}}}\n"
            for name, days in (("short", 1), ("usual", 0), ("long", 60), ("longest", 400))))
        self.run_it()
        self.yaml_steps("- run: 'true'")

    def test_an_artifact_lasts_as_long_as_it_asks_up_to_90_days(self):
        self.upload()
        self.assertEqual(self.names_after(2), ["usual", "long", "longest"])
        self.assertLess(json.loads((self.state / "runs/1/run.json").read_text())["size"], 400_000)
        self.assertEqual(self.names_after(29), ["long", "longest"])
        self.assertEqual(self.names_after(30), ["longest"])
        self.assertIsNone(self.names_after(30))

    def test_keep_size_still_binds(self):
        self.upload()
        self.write("../home/.config/wfrun/config.yml", "keep-size: 100K")
        self.assertIsNone(self.names_after(2))


class Subjects(ArtifactCase):
    def test_later_steps_read_what_was_declared(self):
        self.yaml_steps(f"""
            - run: cat "$GITHUB_ARTIFACTS_LIST" >> "$TRACE"; echo changed >> "$GITHUB_ARTIFACTS_LIST"
            - run: |
                cat "$GITHUB_ARTIFACTS_LIST" >> "$TRACE"; mkdir dist; echo > dist/app
                printf '# note\\n\\nimage@sha256:{"A" * 64}\\ndist/app\\nfile://dist/app\\n' >> "$GITHUB_ARTIFACTS"
            - run: (echo; cat "$GITHUB_ARTIFACTS_LIST") >> "$TRACE"
            """)
        self.run_it()
        self.assertEqual(self.trace()[0], '{"version":1,"subjects":[]}' * 2)
        self.assertEqual(json.loads(self.trace()[1])["subjects"], [
            {"name": "app", "digest": "sha256:" + hashlib.sha256(b"\n").hexdigest(), "kind": "file"},
            {"name": "image", "digest": "sha256:" + "a" * 64, "kind": "oci"}])

    def test_a_wrong_line_fails_its_step(self):
        causes = {"absent": "No such file", ".": "no regular file", "a=b": "no '='", "https://a": "file:// or oci://",
                  "oci://image:1": "needs its digest", f"f@sha256:{'0' * 64}": "another digest"}
        self.yaml_steps("".join(f"""- {{if: always(), run: 'touch f; printf "f\\n{line}" > $GITHUB_ARTIFACTS'}}\n"""
                                for line in causes))
        self.run_it(status=1, has=["GITHUB_ARTIFACTS: line 2: ", *causes.values()])
