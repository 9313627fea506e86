"""Conditions inside a running wfrun that tests wait for."""

import ctypes
import os
import select
from collections.abc import Callable
from pathlib import Path
from subprocess import Popen

from harness import Case

# A workspace is below STATE/work/NAME/_work, and the link NAME.owner says RUN/JOB.
AWAIT_SAMPLES = r"""
folder=${GITHUB_WORKSPACE%/_work/*}; job=$(readlink "$folder.owner"); journal=${folder%/work/*}/runs/${job%/*}/events.jsonl
for _ in $(seq 3000); do
  count=$(grep -c "^{\"type\":\"sample\".*\"job\":${job##*/}," "$journal")
  [ "${count:?cannot read $journal}" -lt 3 ] || exit 0
  sleep 0.02
done
echo "gave up waiting until the job has samples"; exit 1
"""


def write_await_samples(case: Case) -> None:
    """Lets a step on the host wait, with `sh $TRACE.await-samples`, until --monitor has sampled its job three times."""
    Path(f"{case.trace_file}.await-samples").write_text(AWAIT_SAMPLES)


def bytes_written_while_asleep(pids: list[str]) -> list[str] | None:
    """Gives each process's count of written bytes, or None if one has a thread that does not sleep."""
    try:
        states = {stat.read_text().rpartition(")")[2].split()[0]
                  for pid in pids for stat in Path(f"/proc/{pid}/task").glob("*/stat")}
        counts = [Path(f"/proc/{pid}/io").read_text().splitlines()[1] for pid in pids]
    except OSError:  # it has just ended
        return None
    return counts if states == {"S"} else None


def is_stalled(case: Case, run: Popen) -> Callable[[], bool]:
    """Gives a condition that holds once wfrun and its steps all sleep, and have written nothing since the last look."""
    last = None

    def look() -> bool:
        nonlocal last
        before, last = last, bytes_written_while_asleep([str(run.pid), *case.job_processes()])
        return last is not None and last == before
    return look


class Opening:
    """Watches for anyone to open a file."""
    IN_OPEN = 0x20

    def __init__(self, path):
        libc = ctypes.CDLL(None, use_errno=True)
        self.fd = libc.inotify_init1(os.O_CLOEXEC)
        if libc.inotify_add_watch(self.fd, os.fsencode(path), self.IN_OPEN) < 0:
            raise OSError(ctypes.get_errno(), f"cannot watch {path}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)

    def has_happened(self):
        return bool(select.select([self.fd], [], [], 0)[0])
