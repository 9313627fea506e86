"""Reads a state folder without wfrun's help, and finds what is wrong in it."""

import contextlib
import fcntl
import hashlib
import json
import re
import zlib
from pathlib import Path

# Names that no reader takes for an entry.
DRAFT = re.compile(r"(^|/)(\.draft-|tmp_|[^/]*\.new-)")
# What gc leaves when it may keep nothing.
PERMANENT = re.compile(r"format|last-run|lock|gc\.lock|tools\.trusted|tally\.json|repositories/\w+\.(count|latest)|groups/lock|"
                       r"history/lock")


def files(state, skipped=("images",)):
    """Each file as (its name within the folder, its path)."""
    for top in state.iterdir() if state.exists() else []:
        if top.name not in skipped:
            yield from ((str(path.relative_to(state)), path) for path in [top, *top.rglob("*")]
                        if path.is_file() and not path.is_symlink())


def events(folder):
    """A run's events. Only the last line may be cut."""
    journal = folder / "events.jsonl"
    return [json.loads(line) for line in journal.read_bytes().split(b"\n")[:-1]] if journal.exists() else []


def check_file(name, path):
    """Raises if it is a part of an entry."""
    if path.name in ("label.json", "files.tar.zst"):
        label = json.loads(path.with_name("label.json").read_bytes())
        if hashlib.sha256(path.with_name("files.tar.zst").read_bytes()).hexdigest() != label["sha256"]:
            raise ValueError("the digest is wrong")
    elif path.suffix == ".json":
        json.loads(path.read_bytes())
    elif path.name == "events.jsonl":
        events(path.parent)
    elif name in ("format", "last-run") or name.startswith("repositories/"):
        int(path.read_text())
    elif re.fullmatch(r"sources/.*/[0-9a-f]{2}/[0-9a-f]{38}", name):
        if hashlib.sha1(zlib.decompress(path.read_bytes())).hexdigest() != path.parent.name + path.name:
            raise ValueError("the object is not what its name says")


def broken_entries(state):
    found = []
    for name, path in files(state, ("images", "work")):
        try:
            if not DRAFT.search(name):
                check_file(name, path)
        except (OSError, ValueError, KeyError, zlib.error) as error:
            found.append(f"{name}: {error}")
    return found


def litter(state):
    return [name for name, _ in files(state) if not PERMANENT.fullmatch(name)]


def holders(folder):
    """The files below a folder that someone has locked."""
    found = []
    for name, path in files(folder, ("images", "work")):
        with open(path) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                fcntl.flock(file, fcntl.LOCK_UN)  # a child that another test is starting may share the descriptor
            except BlockingIOError:
                found.append(name)
    return found


def mounts(folder):
    """What is mounted from or on something below a folder, in the view of any process."""
    found = set()
    for table in Path("/proc").glob("[0-9]*/mountinfo"):
        with contextlib.suppress(OSError):
            found.update(line for line in table.read_text(errors="replace").splitlines() if f"{folder}/" in line)
    return sorted(found)
