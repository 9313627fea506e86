"""What must hold of every kind of place. A test class adds NetworkCase, `place` (its address) and `objects()`."""

import subprocess

from harness import WFRUN

SHOW = """note(ctx:sh("cat out/f 2>/dev/null || true", { capture = true }).stdout:match("[^\\n]*"))"""


class TierChecks:
    has_conditional_writes = False  # the place can refuse to replace an object

    def saver(self, *keys):
        self.function("".join(f"""ctx:sh({{ "sh", "-c", 'mkdir -p out; echo "$0" > out/f; sleep 0.02', "{key}" }})
                                  ctx:cache_save({{ path = "out", key = "{key}" }})""" for key in keys))
        self.commit()

    def restorer(self, key, restore_keys=""):
        self.function(f'note(ctx:cache_restore({{ path = "out", key = "{key}", restore_keys = "{restore_keys}" }})) {SHOW}')
        self.commit()

    def test_two_state_folders_share_a_cache(self):
        self.tiers(self.place)
        self.saver("cc-b/../é 1", "cc-a", "other")
        self.run_it(has=["copied it to the cache tier"], lacks=["warning"])
        self.other_machine("second")
        self.restorer("cc-b/../é 1", "cc-")
        self.run_it(trace=["cc-b/../é 1"] * 2, has=["found it in the cache tier"], lacks=["warning"])
        self.restorer("cc-new", "cc-")
        self.run_it(trace=["cc-a"] * 2)
        self.restorer("dd-new", "dd-")
        self.run_it(trace=["nil", ""], lacks=["warning"])
        self.write("../home/.config/wfrun/config.yml", "")
        self.restorer("cc-a")
        self.run_it(trace=["cc-a"] * 2)

    def test_sixteen_processes_see_whole_entries(self):
        self.tiers(self.place)
        self.function("""
            local entry = { path = "out", key = "k" }
            local function check() ctx:sh("cd out; sha256sum --quiet -c sums") note("whole") end
            if ctx:cache_restore(entry) then check() end
            ctx:sh("mkdir -p out; cd out; for f in a b; do head -c 300000 /dev/urandom > $f; done; sha256sum a b > sums")
            ctx:cache_save(entry)
            ctx:sh("rm -r out")
            note(ctx:cache_restore(entry))
            check()""")
        self.commit()
        runs = [subprocess.Popen([WFRUN, "ci.lua", "--env", "TRACE"], cwd=self.repo, stdout=subprocess.PIPE, text=True,
                                 stderr=subprocess.STDOUT, env=self.env | {"WFRUN_HOME": f"{self.state}-{n % 8}"})
                for n in range(16)]
        for run in runs:
            output = run.communicate(timeout=240)[0]
            self.assertEqual(run.returncode, 0, output)
            self.assertNotIn("damaged", output)
        self.assertEqual(self.trace().count("k"), 16)
        if not self.has_conditional_writes:
            # Of two processes that share one local entry, the loser of a race may remove the content that the other's
            # label then names. The next run takes that for a miss, and mends it.
            next_run = subprocess.run([WFRUN, "ci.lua", "--env", "TRACE"], cwd=self.repo, capture_output=True, text=True,
                                      env=self.env | {"WFRUN_HOME": f"{self.state}-next"})
            self.assertEqual(next_run.returncode, 0, next_run.stdout + next_run.stderr)
        self.run_it(trace=["whole", "k", "whole"], has=["found it in the cache tier"])


class UploadChecks:
    def uploader(self, script, *uploads):
        self.steps(f"wf.step({{ run = [[{script}]] }}),"
                   + "".join(f'wf.upload({{ to = "{self.place}", {keys} }}),' for keys in uploads))
        self.commit()

    def downloader(self, keys, script):
        self.steps(f'wf.download({{ from = "{self.place}/", {keys} }}), wf.step({{ run = [[({script}) >> "$TRACE"]] }})')
        self.commit()

    def test_an_artifact_comes_back_whole_on_another_machine(self):
        self.uploader("mkdir -p out/empty; echo x > out/.tool; chmod 751 out/.tool; ln -s .tool out/link",
                      'name = "a b+é&=%41#", path = "out"')
        self.run_it(has=["published to"])
        self.other_machine("second")
        self.downloader('name = "a b+é&=%41#", path = "in"', "cd in; stat -c %a .tool; readlink link; cat link; ls")
        self.run_it(trace=["751", ".tool", "x", "empty", "link"])
        self.downloader('name = "absent"', "true")
        self.run_it(status=1, has=["has no artifact named 'absent'"])

    def test_a_later_upload_replaces_an_artifact(self):
        for text in ("one", "two"):
            self.uploader(f"echo {text} > f", 'name = "a", path = "f"')
            self.run_it()
            self.downloader('name = "a"', "cat f")
            self.run_it(trace=[text])
        self.assertEqual(len([name for name in self.objects() if name.endswith(".tar.zst")]), 1)

    def test_a_pattern_finds_what_parallel_jobs_uploaded(self):
        self.steps(f"""wf.step({{ run = "touch f$SHARD_NUMBER" }}),
            wf.upload({{ name = "log-${{{{ matrix.shard }}}}", path = "f*", to = "{self.place}" }})""", "shards = 6,")
        self.commit()
        self.run_it("--parallel", "6")
        self.downloader('pattern = "log-[2-6]"', "echo */*")
        self.run_it(trace=[" ".join(f"log-{n}/f{n}" for n in range(2, 7))])
        self.downloader('pattern = "none-*"', "true")
        self.run_it(status=1, has=["no artifact in"])

    def test_one_file_can_be_published_as_it_is(self):
        self.uploader("mkdir dist; echo 'echo ran' > dist/tool.sh; chmod +x dist/tool.sh", 'path = "dist", archive = false')
        self.run_it()
        self.assertIn("tool.sh", self.objects())
        self.downloader('name = "tool.sh", path = "bin"', "bin/tool.sh")
        self.run_it(trace=["ran"])

    def test_a_reproduction_leaves_what_was_published_alone(self):
        self.steps(f"""wf.step({{ run = "echo $TEXT > f" }}), wf.upload({{ name = "a", path = "f", to = "{self.place}" }}),
            wf.download({{ name = "a", path = "named", from = "{self.place}" }}),
            wf.download({{ pattern = "*", path = "all", from = "{self.place}/" }}),
            wf.step({{ run = 'cat named/f all/a/f >> "$TRACE"' }})""")
        self.commit()
        self.run_it("--env", "TEXT=ci", trace=["ci"] * 2, lacks=["kept local"])
        published = self.objects()
        for flag in ("--no-publish", "--offline", "--quiet"):
            if flag == "--quiet":
                self.write("change", "")
            self.run_it("--env", "TEXT=mine", flag, trace=["mine"] * 2, has=["kept local instead of going to"])
            self.assertEqual(self.objects(), published)
        self.assertIs(self.json("show")["artifacts"][0]["published"], False)
        self.run_it("--env", "TEXT=mine", "--publish", trace=["mine"] * 2)
        self.assertNotEqual(self.objects(), published)
