"""What the benchmarks share: timing a command, made-up repositories, and printing tables."""

import os
import platform
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    wall: float  # seconds
    cpu: float


def timed(argv: list[str], cwd: Path, scratch: Path, state: str, exit_status: int = 0, **env: str) -> Cost:
    """Runs a command, with wfrun's state folder and settings in `scratch`. What it prints goes to `console` there."""
    env = os.environ | env | {"WFRUN_HOME": str(scratch / state), "XDG_CONFIG_HOME": str(scratch),
                              "WFRUN_LEASES": str(scratch / "leases")}
    with open(scratch / "console", "wb") as console:
        start = time.perf_counter()
        process = subprocess.Popen(argv, cwd=cwd, stdin=subprocess.DEVNULL, stdout=console, stderr=console, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != exit_status:
        sys.exit(f"{(scratch / 'console').read_text(errors='replace')[-2000:]}\n"
                 f"{argv[0]} exited with {process.returncode} instead of {exit_status}")
    return Cost(wall, usage.ru_utime + usage.ru_stime)


def git(repository: Path, *words: str) -> None:
    subprocess.run(["git", "-c", "user.name=Bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0", *words],
                   cwd=repository, check=True, stdout=subprocess.DEVNULL)


def make_repository(path: Path) -> None:
    path.mkdir()
    git(path, "init", "--quiet", "--initial-branch", "main")
    git(path, "remote", "add", "origin", str(path))
    git(path, "commit", "--allow-empty", "--message", "Start")


def make_sources(path: Path, count: int, mean_lines: int) -> None:
    """A packed repository of text files, twenty to a folder, with an index that git trusts."""
    make_repository(path)
    pick = random.Random(1)
    lines = [f"    int value_{pick.getrandbits(24):x} = compute({pick.getrandbits(16)}, state);\n" for _ in range(4096)]
    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=path, stdin=subprocess.PIPE, text=True) as importer:
        importer.stdin.write("commit refs/heads/main\ncommitter Bench <bench@localhost> 0 +0000\ndata 0\n"
                             "from refs/heads/main^0\n")
        for n in range(count):
            text = "".join(pick.choices(lines, k=1 + int(pick.expovariate(1 / mean_lines))))
            importer.stdin.write(f"M 644 inline src/{n // 500}/{n // 20 % 25}/file{n}.c\ndata {len(text)}\n{text}\n")
    git(path, "reset", "--quiet", "--hard")
    time.sleep(1.1)
    git(path, "status")


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.{1 if seconds < 0.1 else 0}f} ms"


def judged(target: float, figure: float) -> str:
    return f"{target:g}{'' if figure <= target else ', missed'}"


def describe_machine(folder: Path) -> str:
    models = [line.split(":")[1].strip() for line in Path("/proc/cpuinfo").read_text().splitlines()
              if line.startswith("model name")]
    disk = subprocess.run(["df", "--output=fstype", folder], stdout=subprocess.PIPE, text=True).stdout.split()[-1]
    return (f"{platform.freedesktop_os_release()['PRETTY_NAME']}, {len(os.sched_getaffinity(0))} cores of "
            f"{models[0] if models else platform.machine()}, {disk}, load {os.getloadavg()[0]:.1f}")
