"""Adds --results FILE: every test's outcome, with what it printed, as JSON."""

import json
from pathlib import Path

import pytest
from _pytest.terminal import TerminalReporter


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--results", type=Path, help="write the tests' outcomes and output to this JSON file")


def pytest_terminal_summary(terminalreporter: TerminalReporter, config: pytest.Config) -> None:
    path = config.getoption("results")
    if path and not hasattr(config, "workerinput"):
        tests = [{"name": report.nodeid, "outcome": outcome, "output": report.capstdout}
                 for outcome in ("passed", "skipped", "failed", "error") for report in terminalreporter.stats.get(outcome, [])]
        path.write_text(json.dumps({"tests": tests}, indent=1))
