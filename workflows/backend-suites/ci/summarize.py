"""Prints one line of Markdown for a backend's JSON report."""

import json
import sys
from collections import Counter
from pathlib import Path

backend, report = sys.argv[1:]
counts = Counter(test["outcome"] for test in json.loads(Path(report).read_text())["tests"])
print(f"**{backend}**: " + ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
