"""The page of `wfrun history --output`, in Chromium."""

from history_case import HistoryCase, coverage
from report_page import MARKUP, PHONE, PageCase


class Page(HistoryCase, PageCase):
    def open(self, *args, screen=None):
        self.wfrun("history", *args, "--output", str(self.file))
        return self.open_in_fresh_browser(self.file.as_uri(), screen)

    def record_nights(self):
        others = {f"suite.test_{n}": 0.01 for n in range(120)}
        for night, (seconds, covered) in enumerate([(0.1, 90), (0.1, 90), (1.5, 91), (4, 84.5)], 1):
            self.change({"slow": seconds, "shaky": "flaky" if night == 2 else "passed",
                         f"a.{MARKUP}": "failed" if night == 4 else "passed", **others},
                        metrics=coverage(covered) | {MARKUP: {"value": -5e8, "unit": "<b>"}})

    def heights(self, caption):
        """How high each dot of a plot is on the screen."""
        return self.page.on("figure", caption,
                            '(node) => [...node.querySelectorAll("circle")].map((dot) => -dot.getBoundingClientRect().y)')

    def test_it_shows_the_findings_and_plots_them(self):
        self.record_nights()
        page = self.open()
        self.assertEqual(page.texts(".figures div"), ["1new failure", "1flaky test", "1slower test", "1worse metric", "123tests"])
        self.assertTrue(page.sees(".new_failures td", "a.</script>"))
        self.assertEqual(page.texts(".new_failures td"), [f"a.{MARKUP}", "", "in run 3"])
        self.assertEqual(page.texts(".flaky td"), ["shaky", "", "25% (1 of 4 runs, last in run 2)"])
        self.assertEqual(page.value('document.querySelector(".flaky .strip").ariaLabel'), "passed, flaky, passed, passed")
        first, second, third, fourth = self.heights("slow")
        self.assertAlmostEqual((third - second) / (fourth - first), 1.4 / 3.9, places=1)
        first, _, third, fourth = self.heights("coverage: 84.5%, worse than 90% since run 4")
        self.assertTrue(fourth < first < third)
        self.assertIn(f"{MARKUP}: -500,000,000 <b>", page.texts("figcaption"))
        self.assertRegex(page.on("figure", "coverage", '(node) => node.querySelectorAll("title")[2].textContent'),
                         "^91% in run 3 ")

    def test_any_test_can_be_found_and_plotted_also_on_a_phone(self):
        self.record_nights()
        page = self.open(screen=PHONE)
        self.assertEqual(page.value("document.documentElement.scrollWidth"), PHONE[0])
        self.assertEqual(len(page.texts(".tests td button")), 50)
        page.click(".tests button", "Show more of 123 tests")
        self.assertEqual(len(page.texts(".tests td button")), 123)
        page.type("input", "t_117")
        self.assertEqual(page.texts(".tests td"), ["suite.test_117", "", "10ms"])
        page.click(".tests button", "suite.test_117")
        self.assertEqual(len(self.heights("Its times")), 4)

    def test_it_has_a_page_for_nothing_for_one_run_and_for_one_test(self):
        self.assertTrue(self.open().sees("header", "No tests or metrics"))
        self.again({"a": "skipped", "b": 0}, metrics=coverage(0))
        self.assertEqual(len(self.open().texts("figure")), 3)
        self.assertNotIn("NaN", self.page.value('document.querySelector("main").innerHTML'))
        self.assertEqual(self.open("--test", "b").texts(".tests td button"), ["b"])
