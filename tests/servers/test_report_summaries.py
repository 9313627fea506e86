"""Step summaries in the report's page."""

import json

import npm_packages
from report_page import MARKUP, PageCase


class Summaries(PageCase):
    def show(self, *summaries):
        for number, text in enumerate(summaries):
            self.write(f"{number}.md", text)
        self.steps(", ".join(f'wf.step({{ run = "cat {self.repo}/{number}.md > $GITHUB_STEP_SUMMARY" }})'
                             for number in range(len(summaries))))
        self.run_it()
        return self.open()

    def assert_texts(self, wanted):
        found = {selector: [" ".join(text.split()) for text in self.page.texts(f".markdown {selector}")] for selector in wanted}
        self.assertEqual(found, wanted)

    def each(self, selector, expression):
        return self.page.value(f"[...document.querySelectorAll('.markdown {selector}')].map((node) => {expression})")

    def test_github_s_markdown(self):
        page = self.show("""
            Sizes :rocket:
            --------------
            <!-- a comment
            of two lines -->
            > [!WARNING]
            > It grew &mdash; by &#x32;&nbsp;% <!-- or so -->

            > [!NOTE] no alert

            | Target | Size |
            | --- | --: |
            | `a\\|b :x:` | **12** MB :x: at 12:30:+1: :no_such_code: |

            - [x] one_two_three
              1. *inner* ~~gone~~
            - [ ] www.example.com, [site][ref] and a note[^1]

            ```diff
            + <b>**as it is**
            ```
            [ref]: https://example.com/a
            [^1]: The note.
            """, "```\nA fence that one step leaves open", "# ends with that step\nfirst\nsecond")
        self.assert_texts({
            "h2": ["Sizes 🚀"], "h1": ["ends with that step"], ".alert-warning p": ["Warning", "It grew — by 2 %"],
            "blockquote:not(.alert)": ["[!NOTE] no alert"], "td": ["a|b :x:", "12 MB ❌ at 12:30👍 :no_such_code:"],
            "ul > li > ol em": ["inner"], "del": ["gone"], "pre .added": ["+ <b>**as it is**"],
            "h1 + p:has(br)": ["first second"], "a[href^=http]": ["www.example.com", "site"]})
        self.assertNotIn("comment", page.texts("#summaries")[0])
        self.assertEqual(self.each("input", "[node.checked, node.disabled]"), [[True, True], [False, True]])
        self.assertEqual(self.each("td", "getComputedStyle(node).textAlign"), ["left", "right"])
        page.click(".markdown sup a")
        self.assertIn("The note.", page.texts(":target")[0])

    def test_what_the_toolkit_s_summary_writes(self):
        core = npm_packages.folder("@actions/core")
        self.write("summary.mjs", f"""
            import {{ summary }} from "{core}/lib/core.js";
            await summary.addHeading("Results :tada:", 2).addCodeBlock("a &amp;&amp; b", "js").addList(["one", "two"], true)
              .addTable([[{{ data: "File", header: true, colspan: "2" }}], [{{ data: "a.js", rowspan: "2" }}, "<b>ok</b>"]])
              .addDetails("More", "inside").addImage("http://127.0.0.1:9/a.png", "chart", {{ width: "32" }})
              .addSeparator().addBreak().addQuote("said", "https://example.com/q")
              .addLink("site", "https://example.com/a").write();""")
        self.steps(f'wf.step({{ run = "node {self.repo}/summary.mjs" }})')
        self.run_it()
        page = self.open()
        self.assert_texts({"h2": ["Results 🎉"], "pre code": ["a && b"], "ol li": ["one", "two"], "th[colspan='2']": ["File"],
                           "td[rowspan='2']": ["a.js"], "td b": ["ok"], "hr": [""], "blockquote": ["said"], "img": [],
                           "a[href]": ["chart", "site"]})
        page.click(".markdown summary", "More")
        self.assertEqual(self.each("details", "node.open"), [True])

    def test_nothing_in_a_summary_runs_loads_or_passes_for_the_page(self):
        page = self.show(MARKUP, """
            [a](javascript:window.ran=1) <a href=" JaVaScript:window.ran=1">b</a> [c](data:text/html,x) [d](page.html?d)
            [![e](http://127.0.0.1:9/e.png)](https://example.com/e) <a href="#jobs" ping="page.html?ping" target=x>f</a>
            <details open ontoggle="window.ran=1"><summary class="log" id="jobs" onclick="window.ran=1">g</summary></details>
            <iframe src="page.html?frame"></iframe><style>body { display: none }</style>
            <link rel=stylesheet href="page.html?link"><meta http-equiv=refresh content="0;page.html?meta">
            <video src="page.html?video" poster="page.html?poster"></video><object data="page.html?object"></object>
            <picture><source srcset="page.html?source"></picture><input type=image src="page.html?input" autofocus>
            <table background="page.html?table"><tr><td>h</table><svg onload="window.ran=1"><image href="page.html?svg"/></svg>
            <form action="page.html?form"><input name=localName><input name=childNodes><button>i</button></form>
            <div id=run name=jobs>j</div>
            """)
        self.assertEqual(set(self.each("*", "node.localName")), set("a br details div p span summary table tbody td tr".split()))
        self.assertEqual({name for names in self.each("*", "node.getAttributeNames()") for name in names},
                         {"class", "href", "id", "open", "rel", "title"})
        self.assertEqual(self.each("[href]", "node.getAttribute(`href`)"), ["https://example.com/e", "#markdown-2-jobs"])
        self.assertEqual((self.each("[id]", "node.id"), set(self.each("[class]", "node.className"))),
                         (["markdown-2-jobs", "markdown-2-run"], {"image"}))
        self.wait_for_text(".markdown", '<iframe src="page.html?frame">')
        # Chromium reports the handlers that it meets while it parses, though those elements never enter the page.
        page.events[:] = [event for event in page.events if "inline event handler" not in str(event)]
        for text in "abcdg":
            page.click(".markdown:last-child :is(a, summary)", text)

    def test_a_summary_that_would_take_minutes_or_gigabytes_is_shown_as_written(self):
        wide_table = "|a" * 20000 + "\n" + "|-" * 20000 + "\n" + "a\n" * 20000
        page = self.show(wide_table, "![[]()" * 170000, "<div>" * 200000, ">" * 20000, "**after** them")
        self.assertEqual(page.texts(".markdown"), [])
        page.click("#summaries summary", "show")
        self.wait_for_text(".markdown strong", "after")
        self.assertEqual(len(page.texts("#summaries .markdown")), 5)
        self.assertLess(page.value("document.querySelectorAll('*').length"), 200000)

    def test_each_emoji_is_the_one_that_github_has_for_its_code(self):
        listed = self.sh(f"""node -e 'import("{npm_packages.folder("gemoji")}/index.js")
            .then(({{ nameToEmoji }}) => console.log(JSON.stringify(nameToEmoji)))'""")
        theirs, ours = json.loads(listed), dict(self.show("none").value("[...EMOJI]"))
        self.assertGreater(len(ours), 500)
        self.assertEqual(ours, {code: theirs.get(code) for code in ours})
