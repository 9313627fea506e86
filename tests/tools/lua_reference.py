"""Prints docs/lua-reference.md, which it makes from the LuaLS annotations. What has no description is private."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
# By section: its files, each with what a user calls its `M`.
SECTIONS = {
    "Constructors": {"stdlib/wfrun/init.lua": "wf", "stdlib/types/workflow.lua": ""},
    "Inside a function": {"stdlib/types/context.lua": ""},
    "Recipes": {f"stdlib/wfrun/{name}.lua": name for name in ("pytest", "ctest", "ccache", "coverage")},
    "Writing a recipe": {"stdlib/wfrun/recipe.lua": "recipe"},
    "JSON": {"stdlib/wfrun/json.lua": "json"},
    "In a stock Lua": {"lua/module/module.lua": ""},
}
HEAD = """# Lua reference

<!-- `make docs` writes this page from the annotations in stdlib and lua/module. -->

[Lua workflows](lua.md) has the rules. A `?` marks what is optional. Unless it says otherwise here, a key of a constructor
means what GitHub's does. The constructors come from `require("wfrun")`, a [recipe](testing.md#recipes), `recipe` and
`json` from `require("wfrun.NAME")`, and the last section is the [module](lua-module.md)."""


@dataclass
class Block:
    """A run of `---` lines, and the line of code after it."""
    text: str = ""
    tags: list[tuple[str, str]] = field(default_factory=list)
    code: str = ""

    def each(self, tag: str) -> list[str]:
        return [rest for name, rest in self.tags if name == tag]


def blocks(path: str) -> Iterator[Block]:
    for comment, code in re.findall(r"((?:^---.*\n)+)(.*)", (ROOT / path).read_text(), re.M):
        text = "\n".join(re.findall(r"^---(?!@)(.*)", comment, re.M))
        yield Block(re.sub(r"(?<!\n)\n(?!\n)", " ", text), re.findall(r"^---@(\w+) ?(.*)", comment, re.M), code)


def split_type(text: str) -> tuple[str, str]:
    """A type ends at `#`, or at a space outside brackets that follows no colon."""
    depth = 0
    for at, letter in enumerate(text):
        depth += (letter in "([{<") - (letter in ")]}>")
        if letter == " " and not depth and text[at - 1] != ":":
            return text[:at], text[at:].strip(" #")
    return text, ""


def table(heads: str, rows: list[tuple[str, ...]]) -> list[str]:
    lines = [" | ".join(cell.replace("|", "\\|").removesuffix(".") for cell in row) for row in rows]
    rule = " | ".join("---" for _ in heads.split("|"))
    return ["\n".join(re.sub(" +", " ", f"| {line} |") for line in (heads, rule, *lines))] if rows else []


class Page:
    def __init__(self) -> None:
        self.sections = {title: [(block, owner) for path, owner in files.items() for block in blocks(path)]
                         for title, files in SECTIONS.items()}
        every = [block for found in self.sections.values() for block, _ in found]
        self.public = {block.each("class")[0].split(":")[0] for block in every if self.is_class(block)}

    @staticmethod
    def is_class(block: Block) -> bool:
        return bool(block.text and block.each("class"))

    def typed(self, text: str) -> str:
        """The type as code, which links to the first class in it."""
        name = next((name for name in re.findall(r"wfrun\.\w+", text) if name in self.public), None)
        code = f"`{text.replace('wfrun.', '')}`"
        return f"[{code}](#{name.removeprefix('wfrun.').lower()})" if name else code

    def function(self, block: Block, owner: str) -> tuple[str, ...] | None:
        name = re.match(r"function (\w+[.:]\w+)|(M\.\w+) =", block.code)
        if not name or not block.text:
            return None
        params, results = [text.split(" ", 1) for text in block.each("param")], block.each("return")
        for signature in block.each("type"):
            found = re.fullmatch(r"fun\((\S+): (\S+)\): (\S+)", signature)
            if not found:  # a constant
                return f"`{name[2].replace('M', owner, 1)}`", block.text, "", ""
            params, results = [[found[1], found[2]]], [found[3]]
        call = re.sub(r"^M\b", owner, name[1] or name[2]) + f"({', '.join(name for name, _ in params)})"
        takes, gives = (", ".join(self.typed(split_type(text)[0]) for text in texts)
                        for texts in ([text for _, text in params], results))
        return f"`{call}`", block.text, takes, gives

    def describe(self, block: Block) -> list[str]:
        name, _, parents = block.each("class")[0].partition(": ")
        links = " and ".join(self.typed(parent) for parent in parents.split(", ") if parent in self.public)
        rows = []
        for key, rest in (text.split(" ", 1) for text in block.each("field") if not text.startswith("[")):
            kind, meaning = split_type(rest)
            rows.append((f"`{key}`", self.typed(kind), meaning))
        return [f"### {name.removeprefix('wfrun.')}", block.text + f" It also has the keys of {links}." * bool(links),
                *table("Key | Type | Meaning", rows)]

    def section(self, found: list[tuple[Block, str]]) -> list[str]:
        """A module's functions come first, and a class's methods after its keys."""
        parts: list[tuple[list[str], list[tuple[str, ...]]]] = [([], [])]
        for block, owner in found:
            if self.is_class(block):
                parts.append((self.describe(block), []))
            elif row := self.function(block, owner):
                parts[0 if owner else -1][1].append(row)
        return [text for texts, rows in parts for text in (*texts, *table("Function | Does | Takes | Gives", rows))]

    def aliases(self) -> list[str]:
        pairs = [text.split(" ", 1) for found in self.sections.values() for block, owner in found if not owner
                 for text in block.each("alias")]
        rows = [(self.typed(name), self.typed(split_type(rest)[0]), split_type(rest)[1]) for name, rest in pairs]
        return ["## Other types", *table("Name | Type | Meaning", rows)]

    def text(self) -> str:
        body = [text for title, found in self.sections.items() for text in (f"## {title}", *self.section(found))]
        return "\n\n".join([HEAD, *body, *self.aliases()]) + "\n"


if __name__ == "__main__":
    print(Page().text(), end="")
