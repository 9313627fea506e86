"""The page that wfrun report writes, in headless Chromium."""

import json
import signal
import sys
import unittest

import browser
from conditions import write_await_samples
from harness import Case

MARKUP = """</script><img src=x onerror="window.ran=1"><script>window.ran=1</script><!--{{run}}"""


class Page(Case):
    def setUp(self):
        if not browser.PROGRAM:
            raise unittest.SkipTest("chromium is not installed")
        super().setUp()

    def open(self, *args):
        file = self.scratch / "page.html"
        self.wfrun("report", *args, "--output", str(file))
        self.page = browser.Browser(self.scratch / "profile")
        self.addCleanup(self.page.close)
        self.page.open(file.as_uri())
        self.addCleanup(self.assert_quiet, file.as_uri())
        return self.page

    def assert_quiet(self, address):
        self.assertIsNone(self.page.value("window.ran"))
        self.assertEqual((self.page.requests(), self.page.complaints()), ([address], []))

    def wait_for_text(self, selector, text):
        self.wait_until(lambda: any(text in found for found in self.page.texts(selector)), f"{selector} shows {text!r}")

    def test_markup_anywhere_is_shown_as_text(self):
        self.write("markup", MARKUP + "\n")
        self.write("tests.xml.in",
                   '<testsuite><testcase name="&lt;img src=x&gt;"><failure message="&lt;b&gt;"/></testcase></testsuite>')
        self.lua(f"""local markup = [==[{MARKUP}]==]
            return wf.workflow({{ name = markup, jobs = {{ wf.job("a", {{ name = markup, steps = {{ wf.checkout(),
              wf.step({{ name = markup, when = "vars.V", junit = "*.xml", run = [[
                cp tests.xml.in tests.xml; echo "::warning::$(cat markup)"
                tee -a $GITHUB_STEP_SUMMARY < markup]] }}) }} }}) }} }})""")
        self.run_it("--var", f"V={MARKUP}", status=1)
        page = self.open()
        for selector in ("h1", ".node b", "#timeline .row > a", "#failures pre", "#notes td", ".markdown", "option",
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

    def test_summaries_are_markdown_without_anything_active(self):
        self.write("summary.md", """
            ## Sizes
            | Target | Size |
            | --- | --: |
            | `a\\|b` | **12** MB |

            - one_two_three
              1. *inner*

            [site](https://example.com/a) [bad](javascript:window.ran=1) ![picture](http://127.0.0.1:9/p.png)
            <details open ontoggle="window.ran=1"><summary>More</summary>

            ```
            <b>**as it is**
            ```
            </details>
            <iframe src="page.html?frame"></iframe>
            """)
        self.write("awkward.md", "\n\n".join(text * 30000 for text in ("[", "*a ", ">", "- ", "<b>", "`", "| -", "_ _a")))
        self.steps('wf.checkout(), wf.step({ run = "cat summary.md awkward.md > $GITHUB_STEP_SUMMARY" })')
        self.run_it()
        page = self.open()
        for selector, wanted in (("h2", ["Sizes"]), ("td strong", ["12"]), ("ul > li > ol em", ["inner"]),
                                 ("a", ["site", "picture"]), ("details > summary", ["More"]),
                                 ("details > pre", ["<b>**as it is**"]), ("img, iframe, [ontoggle]", [])):
            self.assertEqual(page.texts(f".markdown :is({selector})"), wanted)
        self.wait_for_text(".markdown li", "one_two_three")
        self.wait_for_text(".markdown p", '<iframe src="page.html?frame">')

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
        page = self.open()
        self.assertEqual(page.value("[...document.querySelectorAll('.node')].map((node) => node.children[1].textContent"
                                    " + ' ' + node.offsetLeft / BOX.across)"),
                         ["build 0", "call / one 1", "call / two 2", "test 3", "ship 4"])
        self.assertEqual((len(page.texts(".graph path")), len(page.texts(".graph path.critical"))), (4, 3))
        self.assertEqual([name[:10] for name in page.texts(".row.critical > a")][:3], ["build", "call / one", "call / two"])
        self.assertEqual([figure.split(" · ")[0] for figure in page.texts("#shards .figure")], ["2 items"] * 2)
        self.assertIn("build", page.texts("#resources polyline"))
        page.click(".node", "ship")
        self.assertEqual(page.texts(".details .condition div")[-1], 'github.ref_name → "main"')
        colours = []
        for scheme in ("light", "dark"):
            page.prefer(scheme)
            colours.append(page.value("['color', 'backgroundColor'].map((key) => getComputedStyle(document.body)[key])"))
        self.assertEqual([int(text[4:].split(",")[0]) > 128 for pair in colours for text in pair], [False, True, True, False])

    def test_a_log_of_458000_lines_is_whole_and_only_what_is_in_view_is_drawn(self):
        self.steps("""wf.step({ name = "First", run = "seq -f 'Line %.0f of a long log, which goes on for a while' 458000" }),
            wf.step({ name = "Second", run = "echo the end; exit 1" })""")
        self.run_it("-q", status=1)
        page = self.open()
        self.wait_for_text(".status", "458,004 lines")
        self.assertEqual(page.texts(".line.current"), ["error: the command exited with status 1"])
        page.type(".tools input", "line 30000")
        self.wait_for_text(".status", "1 of 11 matching lines")
        page.press("Enter", shift=True)
        self.wait_for_text(".line.current", "Line 300009 of")
        self.assertEqual(page.texts(".current mark"), ["Line 30000"])
        page.click(".steps button", "First")
        self.wait_for_text(".line.current.heading", "==> First")
        page.value("document.querySelector('.log').scrollTop = 18 * 200000")
        self.wait_for_text(".line", "Line 200001 of")
        self.assertLess(page.value("document.querySelectorAll('*').length"), 1000)

    def test_the_end_of_a_log_taller_than_a_page_can_be_is_in_reach(self):
        self.steps('wf.step({ name = "Count", run = "seq 2500000" })')
        self.run_it("-q")
        page = self.open()
        self.wait_for_text(".status", "2,500,001 lines")
        page.value("document.querySelector('.log').scrollTop = 1e9")
        self.wait_for_text(".line", "2500000")
        self.assertLess(abs(page.value("logView.port.getBoundingClientRect().bottom"
                                       " - logView.rows.lastChild.getBoundingClientRect().bottom")), 20)

    def test_colours_progress_bars_odd_bytes_and_long_lines(self):
        self.steps(r"""wf.step({ run = [[printf '\033[31mred\033[0m\033]0;title\007\n10%%\r99%%\nodd \377\n'
            printf 'é%.0s' $(seq 3000); echo]] }), wf.step({ name = "Next", run = "true" })""")
        self.run_it()
        page = self.open()
        self.wait_for_text(".status", "6 lines")
        lines = page.texts(".line")
        self.assertEqual((lines[1:4], "".join(lines[4:-1])), (["red", "99%", "odd \ufffd"], "é" * 3000))
        self.assertEqual((page.texts(".line .ansi1"), page.texts(".line.heading")[1]), (["red"], "==> Next"))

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
