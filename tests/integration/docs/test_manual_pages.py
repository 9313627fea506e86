"""The references and the man pages say what --help, the types and the engine say."""

import re
import subprocess
from pathlib import Path

import boxes
import lua_reference
from harness import ROOT, WFRUN, Case

PAGES = Path(WFRUN).parent / "man"


def shown(page):
    text = subprocess.check_output([boxes.program("mandoc"), "-T", "utf8", "-O", "width=1000", page], encoding="utf-8")
    return " ".join(re.sub(".\b", "", text).split())


class ManualPages(Case):
    def test_the_reference_is_current(self):
        self.assertEqual((ROOT / "docs/commands.md").read_text(), self.wfrun("__reference"), "`make docs` writes it again")

    def test_the_lua_reference_is_current(self):
        self.assertEqual((ROOT / "docs/lua-reference.md").read_text(), lua_reference.Page().text(), "`make docs` writes it again")

    def test_the_engine_has_each_key_and_primitive_that_the_types_have(self):
        classes = {block.each("class")[0].split(":")[0]: block for block in lua_reference.blocks("stdlib/types/workflow.lua")
                   if block.each("class")}

        def keys(name):
            parents = classes[name].each("class")[0].partition(": ")[2]
            return [*(re.match(r"\w*", text)[0] for text in classes[name].each("field") if text[0] != "["),
                    *(key for parent in parents.split(", ") if parent for key in keys(parent))]

        def workflow(kind, key):
            """The smallest one in which that constructor has the key."""
            beside = {"job": "uses = './x.lua'" if key in ("uses", "with", "secrets") else "steps = {}",
                      "step": "uses = 'a/b@c'" if key == "with" else
                              "run = 'x'" * (key not in ("uses", "wait", "wait_all", "cancel", "parallel"))}
            text = f"{{ {key} = 1, {beside.get(kind, '')} }}"
            if kind not in ("workflow", "job"):
                text = f"{{ steps = {{ wf.{kind}({text}) }} }}"
            return f"wf.workflow({text})" if kind == "workflow" else f"wf.workflow({{ jobs = {{ wf.job('a', {text}) }} }})"

        kinds = ("workflow", "job", "step", "checkout", "cache", "upload", "download")
        for kind in kinds:
            for key in (*keys(f"wfrun.{kind.title()}Spec"), "misspelt"):
                self.write(f"{kind}.{key}.lua", f'local wf = require("wfrun") return {workflow(kind, key)}')
        faults = self.wfrun("check", *sorted(path.name for path in self.repo.glob("*.lua")), status=2)
        self.assertEqual(re.findall(r"^(\S+)\.lua:.*unknown key", faults, re.M), sorted(f"{kind}.misspelt" for kind in kinds))

        primitives = re.findall(r"^function ctx:(\w+)", (ROOT / "stdlib/types/context.lua").read_text(), re.M)
        self.function("".join(f"note(type(ctx.{name})) " for name in primitives))
        self.run_it(trace=["function"] * max(len(primitives), 19))

    def test_the_settings_page_has_each_setting(self):
        schema = re.search(r"wf_schema schema = (.*?);", (ROOT / "core/api/settings.c").read_text(), re.S)[1]
        table = re.search(r"^\| Key .*?\n\n", (ROOT / "docs/settings.md").read_text(), re.M | re.S)[0]
        listed = "".join(re.findall(r"^\| (`.*?) \|", table, re.M))
        self.assertEqual(sorted(re.findall(r"`(.+?)`", listed)), sorted(re.findall(r'{"([a-z-]+)",', schema)))

    def test_every_link_leads_somewhere(self):
        for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("workflows/*/*.md")):
            for path, anchor in re.findall(r"\]\((?!http)([^()# ]*)#?([^() ]*)\)", page.read_text()):
                target = page.parent / path if path else page
                self.assertTrue(target.exists(), f"{page}: {path}")
                if anchor:
                    headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                    self.assertIn(anchor, [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings], page)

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
