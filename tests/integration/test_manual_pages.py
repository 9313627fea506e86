"""The reference of the commands and the man pages say what --help says."""

import re
import subprocess
from pathlib import Path

import boxes
from harness import ROOT, WFRUN, Case

PAGES = Path(WFRUN).parent / "man"


def shown(page):
    text = subprocess.check_output([boxes.program("mandoc"), "-T", "utf8", "-O", "width=1000", page], encoding="utf-8")
    return " ".join(re.sub(".\b", "", text).split())


class ManualPages(Case):
    def test_the_reference_is_current(self):
        self.assertEqual((ROOT / "docs/commands.md").read_text(), self.wfrun("__reference"), "`make docs` writes it again")

    def test_the_man_page_has_every_line_of_every_help(self):
        page, overview = shown(PAGES / "wfrun.1").lower(), self.wfrun("--help")
        commands = re.findall(r"^  ([a-z]+) ", overview, re.M)
        self.assertIn("rerun", commands)
        lines = {line for text in (overview, *(self.wfrun(name, "--help") for name in commands))
                 for line in re.findall(r"^  +(\S.*)", text, re.M)}
        self.assertEqual([line for line in lines if " ".join(line.replace("`", "").lower().split()) not in page], [])

    def test_every_page_is_well_formed_and_keeps_all_words(self):
        pages = list(PAGES.glob("*.[137]"))
        self.assertGreater(len(pages), 3)
        lint = subprocess.run([boxes.program("mandoc"), "-T", "lint", "-W", "warning", *pages], capture_output=True, text=True)
        self.assertEqual([line for line in (lint.stdout + lint.stderr).splitlines() if "missing date" not in line], [])
        for source in (ROOT / "docs").glob("*.md"):
            if (page := PAGES / f"wfrun-{source.stem}.7").exists():
                # A link's target, a fence's language, a picture, a comment and a table's heading are left out.
                text = re.sub(r"!\[.*|\]\([^() ]+\)|```\w+|<!--.*-->|\|.*\n\| *:?---.*", " ", source.read_text())
                words = [set(re.findall(r"[a-z]+", each.lower())) for each in (text, shown(page))]
                self.assertEqual(words[0] - words[1], set(), page)
