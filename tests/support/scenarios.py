"""Runs one black-box scenario against a wfrun binary. The format is in tests/scenarios/README.md."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import empty_repository

try:
    import tomllib
except ModuleNotFoundError:  # before Python 3.11
    import tomli as tomllib

WORKFLOW = ".github/workflows/ci.yml"
SECTION = re.compile(r"^-- (.+) --\n", re.MULTILINE)
GIT = ["git", "-c", "user.name=Scenario", "-c", "user.email=scenario@example.com"]
FOR_SANDBOX = ("services", "steps", "jobs", "cancel", "reuse", "builtins", "reports")
FLAGS = {"inputs": "--input", "secrets": "--secret", "vars": "--var", "env": "--env", "matrix": "--matrix"}


def load(path: Path) -> tuple[dict, dict[str, str]]:
    header, *rest = SECTION.split(path.read_text())
    return tomllib.loads(header), dict(zip(rest[::2], rest[1::2]))


def make_repo(repo: Path, case: dict, files: dict[str, str]) -> None:
    for name, text in files.items():
        if name != "trace":
            file = repo / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            if text.startswith("#!"):
                file.chmod(0o755)
    empty_repository.create(repo)
    for args in (["add", "-A"], ["commit", "-q", "-m", "First commit"]):
        subprocess.run(GIT + args, cwd=repo, check=True)
    if "setup" in case:
        identity = {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER")
                    for key, value in (("NAME", "Scenario"), ("EMAIL", "scenario@example.com"))}
        subprocess.run(["bash", "-ec", case["setup"]], cwd=repo, check=True, env=os.environ | identity)


def command_line(wfrun: str, case: dict, scratch: Path) -> list[str]:
    argv = [wfrun, "run", case.get("workflow", WORKFLOW)]
    argv += ["--event", case.get("event", "push"), "--env", f"TRACE={scratch / 'trace'}"]
    argv += ["--parallel", "8", "--isolation", case["isolation"], *case.get("args", [])]
    if case["isolation"] == "sandbox":
        argv += ["--mount", str(scratch)]
    for table, flag in FLAGS.items():
        for key, value in case.get(table, {}).items():
            argv += [flag, f"{key}={value}"]
    if "job" in case:
        argv += ["--job", case["job"]]
    if "payload" in case:
        (scratch / "event.json").write_text(json.dumps(case["payload"]))
        argv += ["--payload", str(scratch / "event.json")]
    return argv


def execute(argv: list[str], case: dict, scratch: Path) -> int | None:
    """Returns the exit status, or None when the run outlives the scenario's limit."""
    deadline = time.monotonic() + case.get("max_seconds", 30)
    waiting_for = case.get("interrupt_after")
    with open(scratch / "log", "ab") as log:
        run = subprocess.Popen(argv, cwd=scratch / "repo", stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                               env=os.environ | {"WFRUN_HOME": str(scratch / "home"),
                                                 "WFRUN_LEASES": str(scratch / "leases")}, start_new_session=True)
    while run.poll() is None:
        if time.monotonic() > deadline:
            os.killpg(run.pid, signal.SIGKILL)
            run.wait()
            return None
        if waiting_for and waiting_for in (scratch / "trace").read_text().splitlines():
            run.send_signal(signal.Signals["SIG" + case.get("signal", "INT")])
            waiting_for = None
        time.sleep(0.01)
    return run.returncode


def judge(path: Path, wfrun: str, scratch: Path, as_lua: bool, isolation: str = "host") -> str | None:
    """Returns what went wrong, or None. With `as_lua`, the workflow is converted first."""
    case, files = load(path)
    case.setdefault("isolation", isolation)
    make_repo(scratch / "repo", case, files)
    (scratch / "trace").touch()
    if as_lua:
        lua = str(scratch / "converted.lua")
        convert = subprocess.run([wfrun, "convert", case.get("workflow", WORKFLOW), "--output", lua],
                                 cwd=scratch / "repo", capture_output=True, text=True)
        if convert.returncode:
            return f"convert failed: {convert.stderr}"
        case["workflow"] = lua
    for _ in range(case.get("runs", 1)):
        status = execute(command_line(wfrun, case, scratch), case, scratch)
        if status is None:
            return f"still running after {case.get('max_seconds', 30)} s"

    got = (scratch / "trace").read_text(errors="replace").splitlines()
    want = files["trace"].splitlines()
    if case.get("any_order"):
        got, want = sorted(got), sorted(want)
    if got != want:
        return f"trace is {got}, expected {want}"
    if status != case.get("exit", 0):
        return f"exit status {status}, expected {case.get('exit', 0)}"
    log = (scratch / "log").read_text(errors="replace")
    for text in case.get("log_has", []):
        if text not in log:
            return f"the output lacks {text!r}"
    for text in case.get("log_lacks", []):
        if text in log:
            return f"the output shows {text!r}"
    if "after" in case:
        names = {"TRACE": str(scratch / "trace"), "WFRUN": wfrun, "WFRUN_HOME": str(scratch / "home"),
                 "WFRUN_LEASES": str(scratch / "leases")}
        check = subprocess.run(["timeout", "60", "bash", "-exo", "pipefail", "-c", case["after"]], text=True,
                               cwd=scratch / "repo", env=os.environ | names, stdin=subprocess.DEVNULL,
                               capture_output=True, errors="replace")
        if check.returncode:
            return f"the check afterwards failed at: {' | '.join(check.stderr.splitlines()[-4:])}"
    return None
