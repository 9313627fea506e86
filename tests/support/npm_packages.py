"""The packages from npm that tests use, at fixed versions. Each is installed under build/npm when it is first needed."""

import functools
import json
import subprocess
import unittest
from pathlib import Path

VERSIONS = {
    "@actions/artifact": "6.3.1",
    "@actions/cache": "6.3.0",
    "@actions/core": "3.0.1",
    "@actions/github": "9.1.1",
    "@octokit/openapi": "24.0.0",
    "@octokit/openapi-webhooks": "12.1.0",
    "gemoji": "8.1.0",
    "lefthook": "2.1.4",
}


@functools.cache
def installation(name: str, *only_file: str) -> Path:
    """Gives the folder that holds the package's `node_modules`. A job in a sandbox needs it shared."""
    tool = Path(__file__).resolve().parent.parent / "tools/npm-package"
    found = subprocess.run([tool, f"{name}@{VERSIONS[name]}", *only_file], capture_output=True, text=True)
    if found.returncode:
        raise unittest.SkipTest(found.stderr.strip())
    return Path(found.stdout.strip())


def folder(name: str) -> Path:
    """Gives the package's own folder, with its package.json."""
    return installation(name) / "node_modules" / name


def description(name: str) -> dict:
    """Reads github.com's OpenAPI description from a package that also has hundreds of megabytes of others."""
    file = "generated/api.github.com.json"
    return json.loads((installation(name, file) / "package" / file).read_text())
