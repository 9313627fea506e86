"""A test that opens the page of `wfrun report` in Chromium, and checks that it ran nothing foreign and asked for nothing."""

import tempfile
import unittest

import browser
from harness import Case

MARKUP = """</script><img src=x onerror="window.ran=1"><script>window.ran=1</script><!--{{run}}"""
PHONE = (375, 667, True)


class PageCase(Case):
    def setUp(self):
        if not browser.PROGRAM:
            raise unittest.SkipTest("chromium is not installed")
        super().setUp()
        self.file = self.scratch / "page.html"

    def open(self, *args, screen=None):
        self.wfrun("report", *args, "--output", str(self.file))
        return self.open_in_fresh_browser(self.file.as_uri(), screen)

    def open_in_fresh_browser(self, address, screen=None):
        self.page = browser.Browser(tempfile.mkdtemp(dir=self.scratch))
        self.addCleanup(self.page.close)
        if screen:
            self.page.resize(*screen)
        self.page.open(address)
        self.addCleanup(self.assert_quiet, self.page)
        return self.page

    def assert_quiet(self, page):
        self.assertIsNone(page.value("window.ran"))
        self.assertEqual((page.requests(), page.complaints()), ([self.file.as_uri()], []))

    def wait_for_text(self, selector, text):
        self.wait_until(lambda: any(text in found for found in self.page.texts(selector)), f"{selector} has {text!r}")

    def wait_to_see(self, selector, text):
        self.wait_until(lambda: self.page.sees(selector, text), f"{selector} shows {text!r} on the screen")
