"""Makes the repository that a test starts with. Thousands are made, so this runs git only once."""

import subprocess

# Without the second section, git starts another git after each commit.
CONFIG = """[remote "origin"]
    url = https://github.com/example/project.git
    fetch = +refs/heads/*:refs/remotes/origin/*
[maintenance]
    auto = false
"""


def create(folder):
    """Git's own template is left out: its sample hooks would be most of the files that a test makes."""
    subprocess.run(["git", "init", "-q", "-b", "main", "--template=", folder], check=True)
    for name in ("hooks", "info"):
        (folder / ".git" / name).mkdir()
    with open(folder / ".git/config", "a") as config:
        config.write(CONFIG)
