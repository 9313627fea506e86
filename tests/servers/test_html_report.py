"""The page that wfrun report writes, in headless Chromium. test_report_log.py and test_report_summaries.py have more."""

import json
import signal
import sys

from conditions import write_await_samples
from report_page import MARKUP, PHONE, PageCase


class Page(PageCase):
    def test_markup_anywhere_is_shown_as_text(self):
        self.write("markup", MARKUP + "\n")
        self.write("tests.xml.in",
                   '<testsuite><testcase name="&lt;img src=x&gt;"><failure message="&lt;b&gt;"/></testcase></testsuite>')
        self.lua(f"""local markup = [==[{MARKUP}]==]
            return wf.workflow({{ name = markup, jobs = {{ wf.job("a", {{ name = markup, steps = {{ wf.checkout(),
              wf.step({{ name = markup, when = "vars.V", junit = "*.xml", run = [[
                cp tests.xml.in tests.xml; echo "::warning::$(cat markup)"; echo "::error::$(cat markup)"]] }}) }} }}) }} }})""")
        self.run_it("--var", f"V={MARKUP}", status=1)
        page = self.open()
        for selector in ("h1", ".node b", "#timeline .row > a", ".excerpt", "#notes td", "option",
                         ".steps .name", ".line"):
            self.wait_for_text(selector, MARKUP)
        self.assertIn(json.dumps(MARKUP), page.texts(".condition b"))
        self.assertEqual(page.texts("#tests td")[:2], ["✕<img src=x>", "<b>"])
        self.assertEqual(page.texts("img, main script"), [])

    def test_a_held_write_is_listed_with_its_text(self):
        self.write("comment", json.dumps({"body": MARKUP + "\nSecond line"}))
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - run: 'curl -fsS -u x:${{ github.token }} $GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues/1/comments -d @comment'""")
        self.run_it()
        page = self.open()
        self.wait_for_text("#writes summary", f"comment on #1: {MARKUP}")
        self.assertIn("Second line", page.value("document.querySelector('#writes pre').textContent"))
        self.assertEqual((page.texts("#writes td")[0], page.texts("img, main script")), ("held", []))

    def test_an_incomplete_run_says_what_is_missing_and_what_completes_it(self):
        self.yaml("""
            build: {runs-on: ubuntu-latest, steps: [{run: 'true'}]}
            ship: {runs-on: ubuntu-latest, environment: live, steps: [{run: 'true'}]}""")
        self.wfrun("ci.yml", status=3)
        page = self.open()
        self.assertEqual([text.lower() for text in page.texts("h1 .badge.incomplete")], ["incomplete"])
        self.wait_for_text("header p", "ship")
        self.wait_for_text("header code", "--environment live")

    def test_the_policy_stops_other_scripts_and_images(self):
        self.steps("")
        self.run_it()
        page = self.open()
        self.assertEqual(page.value("""new Promise((resolve) => {
            document.addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
            new Image().src = "page.html?image"; })"""), "img-src")
        self.assertEqual(page.value("try { document.body.innerHTML = '<b>'; } catch (problem) { problem.name; }"), "TypeError")
        file = self.scratch / "page.html"
        file.write_text(file.read_text().replace("</body>", "<script>window.ran = 1</script></body>"))
        page.open(file.as_uri())
        self.assertIn("Content Security Policy", page.complaints()[0]["entry"]["text"])
        page.events[:] = [event for event in page.events if event.get("method") != "Log.entryAdded"]

    def test_graph_critical_path_shards_plots_and_reasons(self):
        self.write("inner.lua", """
            local wf = require("wfrun")
            return wf.workflow({ jobs = { wf.job("one", { steps = {} }), wf.job("two", { needs = "one", steps = {} }) } })""")
        self.lua("""
            return wf.workflow({ jobs = {
              wf.job("build", { steps = { wf.step({ run = "sh $TRACE.await-samples" }) } }),
              wf.job("call", { needs = "build", uses = "./inner.lua" }),
              wf.job("test", { needs = "call", shards = 2, steps = { wf.step({ run = function(ctx)
                ctx:shard({ "a", "b", "c", "d" }) end }) } }),
              wf.job("ship", { needs = "test", when = "github.ref_name == 'release'", steps = {} }) } })""")
        write_await_samples(self)
        self.run_it("--parallel", "1", "--monitor", "0.02")
        page = self.open(screen=(1400, 900))
        page.settle()
        self.assertEqual(page.value("[...document.querySelectorAll('.node')].map((node) => node.children[1].textContent"
                                    " + ' ' + node.offsetLeft / 256)"),
                         ["build 0", "call / one 1", "call / two 2", "test 3", "ship 4"])
        self.assertEqual((len(page.texts(".graph path")), len(page.texts(".graph path.critical"))), (4, 3))
        self.assertEqual([name[:10] for name in page.texts(".row.critical > a")][:3], ["build", "call / one", "call / two"])
        self.assertEqual([figure.split(" · ")[0] for figure in page.texts("#shards .figure")], ["2 items"] * 2)
        self.assertIn("build", page.texts("#resources polyline"))
        page.click(".node", "ship")
        self.wait_to_see(".details .condition div", 'github.ref_name → "main"')
        colours = []
        for scheme in ("light", "dark"):
            page.prefer(scheme)
            colours.append(page.value("['color', 'backgroundColor'].map((key) => getComputedStyle(document.body)[key])"))
        self.assertEqual([int(text[4:].split(",")[0]) > 128 for pair in colours for text in pair], [False, True, True, False])

    def test_a_run_that_was_killed(self):
        self.steps("""wf.step({ name = "Wait", run = 'echo so far; echo ready >> "$TRACE"; sleep 300' })""")
        run = self.start()
        self.wait_for("ready")
        self.wait_until(lambda: "so far" in self.wfrun("logs"), "the line is stored")
        run.send_signal(signal.SIGKILL)
        self.wait_until(lambda: self.json("show")["result"] == "interrupted", "the run is known to be over")
        page = self.open()
        self.wait_for_text(".line", "so far")
        self.assertEqual((page.texts(".badge"), page.texts(".steps .note")), (["interrupted"], ["wfrun was killed while it ran"]))

    def test_memory_does_not_grow_with_the_log(self):
        probe = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
        peaks = []
        for megabytes in (1, 60):
            self.steps(f'wf.step({{ run = "head -c {megabytes}M /dev/urandom | base64" }})')
            self.run_it("-q")
            peaks.append(int(self.sh(f"{sys.executable} -c '{probe}' {self.program} report -o ../page.html")))
            self.assertGreater((self.scratch / "page.html").stat().st_size, megabytes << 20)
        self.assertLess(peaks[1] - peaks[0], 8 << 10)


class Failures(PageCase):
    def test_every_failed_step_is_listed_and_each_line_leads_to_the_log(self):
        self.write("action/action.yml", """
            runs:
              using: composite
              steps: [{name: Inner, shell: bash, run: 'echo inside; exit 3'}]""")
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - {name: Excused, continue-on-error: true, run: exit 1}
            - {name: Excused action, continue-on-error: true, uses: ./action}
            - name: Compile
              run: |
                seq 300; echo 'src/a.c:12:3: error: too few arguments'; seq -f 'coverage %g' 300; exit 1
            - {name: Lint, if: always(), run: 'seq 200; echo the second failure; exit 2'}
            - {name: Action, if: always(), uses: ./action}""")
        self.run_it("-q", status=1)
        page = self.open()
        self.assertEqual(page.texts(".failed b"), ["a › Compile", "a › Lint", "a › Action / Inner"])
        self.assertIn("src/a.c:12:3: error: too few arguments", page.texts(".excerpt .marked"))
        self.assertNotIn("coverage 300", page.texts(".excerpt div"))
        self.wait_for_text(".line.current.error", "too few arguments")
        for text in ("the second failure", "too few arguments", "inside"):
            page.click(".excerpt div", text)
            self.wait_to_see(".line.current", text)

    def test_a_failure_comes_before_a_job_that_was_cancelled(self):
        self.lua("""return wf.workflow({ jobs = {
            wf.job("slow", { timeout_minutes = 0.005, steps = { wf.step({ run = "sleep 30" }) } }),
            wf.job("red", { steps = { wf.step({ run = "exit 1" }) } }) } })""")
        self.run_it("-q", status=1)
        self.assertEqual([name.split()[0] for name in self.open().texts(".failed b")], ["red", "slow"])

    def test_the_text_of_a_failure_can_be_selected_and_copied(self):
        self.steps('wf.step({ run = "echo one two three; exit 1" })')
        self.run_it("-q", status=1)
        page = self.open()
        page.drag(page.point(".excerpt div", "two"), page.point(".excerpt div", "three", end=True))
        page.press("Control+c")
        self.assertEqual((page.clipboard(), page.value("location.hash")), ("two three", ""))

    def test_failures_past_the_fifth_are_named_and_open_on_a_click(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              strategy: {fail-fast: false, matrix: {n: [1, 2, 3, 4, 5, 6, 7]}}
              steps: [{name: Test, run: 'echo cell-${{ matrix.n }}; exit 1'}]""")
        self.run_it("-q", status=1)
        page = self.open(screen=(1280, 1400))
        self.assertEqual(page.texts(".failed b"), [f"a ({n}) › Test" for n in range(1, 8)])
        self.assertEqual([page.sees(".excerpt div", f"cell-{n}") for n in (5, 7)], [True, False])
        page.click(".failed:nth-of-type(7) .because", "exited")
        self.wait_to_see(".excerpt div", "cell-7")

    def test_a_warning_leads_to_its_line_each_time_that_it_came(self):
        self.steps("""wf.step({ run = [[seq 200; echo ::group::Details; echo ::warning::twice; echo ::endgroup::; seq 200]] }),
            wf.step({ run = [[seq 200; echo before; echo ::warning::twice; seq 200]] }),
            wf.step({ name = "Excused", continue_on_error = true, run = "seq 200; exit 1" })""")
        self.run_it("-q")
        page = self.open()
        page.click("#notes .message a", "twice")
        self.wait_to_see(".line.current", "warning: twice")
        self.assertTrue(page.sees(".line", "--- Details"))
        page.click("#notes summary", "and 1 more")
        page.click("#notes details a")
        self.wait_to_see(".line", "before")
        self.assertTrue(page.sees(".line.current", "warning: twice"))
        page.click("#notes .message a", "Excused")
        self.wait_to_see(".line.current", "exited with status 1")

    def test_a_job_whose_failure_is_excused_is_a_warning(self):
        self.steps('wf.step({ run = "seq 200; exit 4" })', job="continue_on_error = true,")
        self.run_it("-q")
        page = self.open()
        self.assertEqual(page.texts("#failures"), [])
        page.click("#notes .message a", "continue-on-error excuses it")
        self.wait_to_see(".line.current", "exited with status 4")


class SeveralWorkflows(PageCase):
    def add(self, name, on, script="true"):
        self.write(f".github/workflows/{name}.yml", f"""
            name: {name.title()}
            on: {on}
            jobs:
              build:
                runs-on: ubuntu-latest
                steps: [{{run: touch out}}, {{uses: actions/upload-artifact@v4, with: {{name: out, path: out}}}}]
              test: {{needs: build, runs-on: ubuntu-latest, steps: [{{name: Check, run: "{script}"}}]}}""")

    def test_each_workflow_is_listed_with_its_result_or_why_it_did_not_run(self):
        self.add("ci", "push", "exit 1")
        self.add("docs", "push")
        self.add("release", "{push: {tags: ['v*']}}")
        self.write(".github/workflows/broken.yml", "on: push\njobs: {a: {runs-on: ubuntu-latest, stepz: []}}")
        self.commit()
        self.wfrun("push", status=1)
        page = self.open()
        self.assertEqual(page.texts("#workflows td:nth-child(2)"), ["✕invalid", "✕failed", "✓passed", "–left out"])
        reasons = page.texts("#workflows td:nth-child(3)")
        self.assertRegex(reasons[0] + reasons[3], "(?s)stepz.*tags")
        self.assertIn("stepz", page.texts(".failed")[0])
        self.assertEqual(page.texts(".failed b")[1], "Ci / test › Check")
        self.assertEqual(sorted(page.texts("#materials td:nth-child(2)")), ["ci/out", "docs/out"])
        rows = dict(zip(page.texts(".node b"), page.value("[...document.querySelectorAll('.node')].map((box) => box.offsetTop)")))
        self.assertEqual((rows["Ci / build"], rows["Docs / build"]), (rows["Ci / test"], rows["Docs / test"]))

    def test_a_push_that_starts_nothing(self):
        self.add("release", "{push: {tags: ['v*']}}")
        self.commit()
        self.wfrun("push")
        page = self.open()
        self.assertEqual((page.texts(".badge"), page.texts("nav a")), (["skipped"], ["Workflows"]))


class Layout(PageCase):
    def long_matrix(self, name=""):
        self.yaml(f"""
            build: {{runs-on: ubuntu-latest, steps: [{{run: 'true'}}]}}
            test:
              {name}
              needs: build
              runs-on: ubuntu-latest
              strategy:
                fail-fast: false
                matrix:
                  flags: [-DCMAKE_BUILD_TYPE=RelWithDebInfo -DENABLE_SANITIZERS=ON]
                  cc: [gcc-12, gcc-13, clang-18]
              steps: [{{name: Unit tests, run: 'test ${{{{ matrix.cc }}}} != gcc-13 || ! echo "error: it broke"'}}]""")
        self.run_it("-q", status=1)

    def assert_names_differ_on_screen(self, screen):
        page = self.open(screen=screen)
        for section in ("timeline", "resources"):
            page.click("nav a", section.title())
            for compiler in ("gcc-12", "gcc-13", "clang-18"):
                self.wait_to_see(f"#{section} .row > a", compiler)

    def test_long_matrix_names_show_where_they_differ(self):
        self.long_matrix()
        for screen in (None, PHONE):
            self.assert_names_differ_on_screen(screen)
        self.assertEqual(self.page.texts("option")[1:], ["✓ test (…, gcc-12)", "✕ test (…, gcc-13)", "✓ test (…, clang-18)"])
        self.assertIn("-DENABLE_SANITIZERS=ON, gcc-13)", self.page.texts(".details h3")[0])

    def test_a_long_name_of_the_workflow_s_own_making_is_not_cut(self):
        self.long_matrix("name: Build and test with ${{ matrix.flags }} and ${{ matrix.cc }}")
        self.assert_names_differ_on_screen(PHONE)

    def test_cells_of_one_name_are_told_apart_by_their_values(self):
        self.long_matrix("name: On ${{ github.ref_name }}")
        self.assert_names_differ_on_screen(None)

    def test_a_phone_s_first_screen_names_the_failure(self):
        self.long_matrix()
        page = self.open(screen=PHONE)
        for selector, text in ((".failed b", "gcc-13"), (".failed b", "Unit tests"), (".excerpt div", "error: it broke")):
            self.assertTrue(page.sees(selector, text), text)
        self.assertEqual(page.value("[scrollY, document.documentElement.scrollWidth]"), [0, PHONE[0]])
        page.click(".excerpt div", "it broke")
        self.wait_to_see(".line.current", "error: it broke")

    def test_short_times_are_in_milliseconds(self):
        self.steps('wf.step({ run = "true" })')
        self.run_it()
        page = self.open()
        self.assertEqual(page.value("[0, 7, 49, 999.4, 999.5, 59960, 3600000].map(duration)"),
                         ["<1ms", "7ms", "49ms", "999ms", "1.0s", "1m00s", "1h00m"])
        self.assertNotIn("0.0s", page.texts("header")[0] + page.texts("main")[0])
        ticks = page.texts(".tick")
        self.assertEqual(len(set(ticks)), max(len(ticks), 2))
