"""The record of the library's interface, in tests/promises. As a program (`make abi`) it records what has been added.

libabigail reads a probe that is compiled from wfrun.h alone. So the record holds what a host sees and nothing of the
opaque types, whatever flags the library was built with."""

import re
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as xml
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
HEADER = ROOT / "core/include/wfrun.h"
RECORD = ROOT / "tests/promises"
FILES = ("symbols.txt", "constants.txt", "wfrun.abi")


def output(*words, **options):
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def exported(library):
    dynamic = [] if library.suffix == ".a" else ["--dynamic"]
    return sorted(re.findall(r"^\w+ \w (\S+)$", output("nm", "--defined-only", "--extern-only", *dynamic, library), re.M))


def declarations(header):
    return re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.S)


def functions(header):
    return sorted(set(re.findall(r"\b(wf_\w+)\(", declarations(header))))


def build(folder, header, source, *flags):
    (folder / "probe.c").write_text(f"#include <{header.name}>\n{source}")
    output("gcc", "-g", f"-I{header.parent}", f"-fdebug-prefix-map={folder}=.", *flags, "-o", "probe", "probe.c", cwd=folder)
    return folder / "probe"


def describe(folder, library, header=HEADER):
    """Writes the three files of a record."""
    text = declarations(header)
    (folder / "symbols.txt").write_text("".join(f"{name}\n" for name in exported(library)))
    # Neither a macro nor an anonymous enum is part of any function's type.
    names = sorted(set(re.findall(r"\bWF_[A-Z_0-9]+", text)) - {"WF_API", "WF_VERSION"})
    prints = "".join(f'printf("{name} %ld\\n", (long){name});' for name in names)
    (folder / "constants.txt").write_text(output(build(folder, header, f"#include <stdio.h>\nint main(void) {{{prints}}}")))
    types = sorted(set(re.findall(r"\} (wf_\w+);", text)))
    source = "".join(f"__typeof__({name}) *probe_{name};\n" for name in functions(header) + types)
    (folder / "wfrun.abi").write_text(output(
        "abidw", "--no-architecture", "--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--no-elf-needed",
        "--type-id-style", "hash", build(folder, header, source, "-shared", "-fPIC")))


def constants(folder):
    return {name: int(value) for name, value in map(str.split, (folder / "constants.txt").read_text().splitlines())}


def without_new_fields(old, new):
    """A struct whose version has gone up may have grown at its end. Gives the new ABI without those fields."""
    tree = xml.parse(new / "wfrun.abi")
    before = {struct.get("name"): struct for struct in xml.parse(old / "wfrun.abi").iter("class-decl")}
    for struct in tree.iter("class-decl"):
        name = struct.get("name")
        version = f"{name.upper()}_VERSION"
        if name in before and constants(new).get(version, 0) > constants(old).get(version, 0):
            for field in list(struct)[len(before[name]):]:
                struct.remove(field)
            struct.set("size-in-bits", before[name].get("size-in-bits"))
    (new / "trimmed.abi").write_text(xml.tostring(tree.getroot(), "unicode").replace('"', "'") + "\n")
    return new / "trimmed.abi"


def abidiff(*words):
    run = subprocess.run(["abidiff", *words], capture_output=True, text=True)
    return [f"abidiff {run.returncode}: {run.stdout}{run.stderr}"] if run.returncode else []


def fields(folder):
    """Each struct's fields in order, since abidiff lets a field's new name pass."""
    return {struct.get("name"): [field.get("name") for field in struct.iter("var-decl")]
            for struct in xml.parse(folder / "wfrun.abi").iter("class-decl")}


def symbols(folder):
    return set((folder / "symbols.txt").read_text().split())


def breaks(old, new):
    """What would stop a program that was written or built for the old record."""
    now, laid_out = constants(new), fields(new)
    return [*(f"{name} is no longer exported" for name in sorted(symbols(old) - symbols(new))),
            *(f"{name} was {value}, and is {now.get(name)}" for name, value in constants(old).items()
              if now.get(name) != value and not (name.endswith("_VERSION") and now.get(name, 0) > value)),
            *(f"the fields of {name} have moved or gone" for name, kept in fields(old).items()
              if laid_out.get(name, [])[:len(kept)] != kept),
            *abidiff("--no-added-syms", old / "wfrun.abi", without_new_fields(old, new))]


def additions(old, new):
    return sorted((symbols(new) - symbols(old)) | {name for name, _ in constants(new).items() - constants(old).items()})


def main():
    with tempfile.TemporaryDirectory() as scratch:
        new = Path(scratch)
        describe(new, Path(sys.argv[1]))
        if (RECORD / "wfrun.abi").exists() and (broken := breaks(RECORD, new)):
            sys.exit("\n".join([*broken, "Only additions are allowed, so nothing was recorded.",
                                "If what has changed was never released, remove tests/promises/wfrun.abi and try again."]))
        for name in FILES:
            (RECORD / name).write_text((new / name).read_text())


if __name__ == "__main__":
    main()
