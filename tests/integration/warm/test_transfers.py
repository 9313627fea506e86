"""Artifacts and caches in warm runs."""

from faulty_http import Server
from warm_case import CHECKOUT, MAKEFILE, WarmCase, job, uses


class Artifacts(WarmCase):
    def setUp(self):
        super().setUp()
        self.write("Makefile", MAKEFILE)
        self.write("names", "a b\n")
        self.write("text", "first\n")
        self.jobs(pack=job(CHECKOUT, """mkdir $RUNNER_TEMP/out; cp Makefile $RUNNER_TEMP/out
                                        for name in $(cat names); do seq 50000 > $RUNNER_TEMP/out/$name.in; done
                                        head -n 1 text >> $RUNNER_TEMP/out/a.in; touch -d 2001-01-01 $RUNNER_TEMP/out/a.in""",
                           uses("upload-artifact", name="inputs", path="${{ runner.temp }}/out")),
                  use=job(uses("download-artifact", name="inputs"),
                          "make; echo *.out $(wc -l < a.out) $(tail -n 1 a.out) >> $TRACE", needs="pack"))
        self.warm(trace=["a.out", "b.out", "a.out b.out 50001 first"])

    def test_the_same_files_leave_a_dependant_reused(self):
        self.write("text", "first\nand a line that is dropped\n")
        self.warm(starts={"pack": "warm", "use": "reused"})

    def test_a_download_rewrites_only_what_differs(self):
        self.write("text", "second\n")
        self.warm(starts="warm", since="the artifact 'inputs' has changed", trace=["a.out", "a.out b.out 50001 second"])

    def test_a_file_that_an_artifact_has_lost_starts_clean(self):
        self.write("names", "a\n")
        self.warm(starts={"pack": "warm", "use": "clean"}, since="no longer has b.in", trace=["a.out", "a.out 50001 first"])

    def test_a_reused_artifact_serves_a_job_that_runs(self):
        self.settings("reuse: {use: false}")
        self.warm(starts={"pack": "reused", "use": "warm"}, trace=["a.out b.out 50001 first"])

    def test_a_damaged_artifact_is_made_again(self):
        self.sh(f"echo damage >> $(ls {self.state}/runs/1/artifacts/*/files.tar.zst)")
        self.warm(starts={"pack": "warm", "use": "reused"}, since="the artifact 'inputs' is damaged")


class Downloads(WarmCase):
    def test_a_folder_that_an_artifact_has_lost_does_not_start_clean(self):
        self.lua("""local pack = wf.job("pack", { steps = { wf.checkout(),
                      wf.step({ run = "rm -rf out; mkdir -p out/$(cat folder); touch out/file" }),
                      wf.upload({ name = "out", path = "out" }) } })
                    return wf.workflow({ jobs = { pack,
                      wf.job("use", { needs = pack, steps = { wf.download({ name = "out" }) } }) } })""")
        for name, start in [("first", "clean"), ("second", "warm")]:
            self.write("folder", name)
            self.warm(starts=start)

    def test_a_link_that_an_artifact_has_changed_starts_clean(self):
        self.lua("""local pack = wf.job("pack", { steps = { wf.checkout(),
                      wf.step({ run = "mkdir -p out; touch out/a out/b; ln -sf $(cat target) out/link" }),
                      wf.upload({ name = "out", path = "out" }) } })
                    return wf.workflow({ jobs = { pack,
                      wf.job("use", { needs = pack, steps = { wf.download({ name = "out" }) } }) } })""")
        self.write("target", "a")
        self.warm()
        self.write("target", "./b")
        self.warm(starts={"pack": "warm", "use": "clean"}, since="the link link in the artifact 'out' has changed")

    def test_a_single_file_keeps_its_time_while_it_is_the_same(self):
        self.write("Makefile", MAKEFILE)
        self.write("a.in", "a\n")
        server = Server(self, {"/b": b"b" * 100_000})
        self.lua(f"""local pack = wf.job("pack", {{ steps = {{ wf.checkout(),
                       wf.upload({{ path = "a.in", archive = false }}) }} }})
                     return wf.workflow({{ jobs = {{ pack, wf.job("use", {{ needs = pack, reuse = false, steps = {{
                       wf.checkout(), wf.download({{ name = "a.in", path = "got" }}),
                       wf.step({{ run = function(ctx) ctx:fetch({{ url = "{server.url}/b", path = "got/b.in" }}) end }}),
                       wf.step({{ run = "make -C got -f ../Makefile" }}) }} }}) }} }})""")
        self.warm(trace=["a.out", "b.out"])
        self.warm(trace=[])
        server.files["/b"] = b"b" * 99_999 + b"c"
        self.warm(trace=["b.out"])
        self.write("a.in", "c\n")
        self.warm(trace=["a.out"])


class Ids(WarmCase):
    def test_an_artifacts_id_in_an_output_stays_true(self):
        def uploads(name, **keys):
            return job(CHECKOUT, uses("upload-artifact", name=name, path=name) | {"id": "up"}, **keys)
        self.write("first", "1\n")
        self.write("second", "2\n")
        later = {"second": uploads("second", needs="first", outputs={"id": "${{ steps.up.outputs.artifact-id }}"}),
                 "use": job(uses("download-artifact", artifact_ids="${{ needs.second.outputs.id }}"),
                            "find . -type f -printf '%f\\n' >> $TRACE", needs="second")}
        self.jobs(first=job("true"), **later)
        self.warm(trace=["second"])
        self.jobs(first=uploads("first"), **later)
        self.warm(trace=["second"], since="the id of its artifact is taken")
        self.assertEqual(sorted(artifact["id"] for artifact in self.json("show")["artifacts"]), [1, 2])


class Caches(WarmCase):
    def test_a_restored_product_is_older_than_its_changed_source(self):
        self.make_project()
        self.jobs(a=job(CHECKOUT, uses("cache", path="*.out", key="fixed"), "make; cat b.out >> $TRACE"))
        self.warm(trace=["a.out", "b.out", "b"])
        for text in ("second", "the third"):
            self.write("b.in", text + "\n")
            self.warm(starts="warm", trace=["b.out", text])

    def test_another_entry_over_the_machines_files_starts_clean(self):
        self.write("Makefile", "product: deps/lib ; cp deps/lib product\n")
        self.jobs(a=job(CHECKOUT, uses("cache", path="deps", key="${{ hashFiles('lock') }}") | {"id": "cache"},
                        {"if": "!steps.cache.outputs.cache-hit", "run": "mkdir -p deps; cp lock deps/lib"},
                        "make; cat product >> $TRACE"))
        for text, since in [("first", "no earlier"), ("second", "no cache matches"), ("first", "cannot be restored")]:
            self.write("lock", text + "\n")
            self.warm(starts="clean", since=since)
            self.assertEqual(self.trace()[-1], text)

    def test_a_miss_of_a_key_with_the_commit_goes_on_warm(self):
        self.make_project(uses("cache", path="*.out", key="build-${{ github.sha }}"))
        self.warm()
        self.write("b.in", "second\n")
        self.warm(starts="warm", trace=["b.out"])

    def test_a_plain_run_does_not_get_a_warm_runs_entry(self):
        self.jobs(a=job(uses("cache", path="made", key="k"), "cat made >> $TRACE || echo $GITHUB_RUN_NUMBER > made"))
        self.warm(trace=[])
        self.run_it(trace=[])
        self.commit()
        self.run_it(trace=[])
        self.run_it(trace=["3"])

    def test_a_cache_can_carry_files_from_a_needed_job(self):
        self.jobs(a=job(CHECKOUT, uses("cache/save", path="file", key="file-${{ hashFiles('file') }}")),
                  b=job(uses("cache/restore", path="file", key="file-"), "cat file >> $TRACE", needs="a"))
        for text in ("first", "second"):
            self.write("file", text + "\n")
            self.warm(trace=[text])
        self.warm(starts="reused")
        self.wfrun("cache", "rm", "file-*")
        self.warm(trace=["second"])
