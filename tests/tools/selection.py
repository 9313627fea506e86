"""Chooses and orders the tests of one run of run-tests."""

import sys
from fnmatch import fnmatchcase
from pathlib import Path

# These take longest, so they start first and the short tests fill the time beside them.
LONG = ("servers/install/", "servers/cron/", "servers/slurm/a_controller_", "servers/slurm/slurms_time_limit",
        "faults/concurrent_runs/", "integration/api/embedding/", "integration/docs/examples/containers", "/signals-escalate",
        "integration/schedule/properties/", "integration/container/packages/", "integration/warm/equals_clean/")


def by_rules(names: list[str], rules: Path) -> set[str]:
    """Applies a file of rules in turn: `- PATTERN` leaves tests out, and `+ PATTERN` takes them back."""
    chosen = set(names)
    for number, line in enumerate(rules.read_text().splitlines(), 1):
        if not line or line.startswith("#"):
            continue
        sign, _, pattern = line.partition(" ")
        matches = {name for name in names if fnmatchcase(name, pattern)}
        if sign not in ("+", "-") or not matches:
            sys.exit(f"{rules}:{number}: expected + or - and a pattern that matches a test")
        chosen = chosen | matches if sign == "+" else chosen - matches
    return chosen


def is_long(name: str) -> bool:
    return any(words in name for words in LONG)
