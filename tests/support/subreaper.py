"""subreaper.py REPORT COMMAND...: runs a command as the subreaper of all that it starts, so that no process can hide.

REPORT gets its status (minus the signal, or null if it hung), the processes that outlived it, and those that stayed.
"""

import ctypes
import json
import os
import signal
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
PF_EXITING = 4
RUN_SECONDS = 240
LINGER_SECONDS = int(os.environ.get("LINGER_SECONDS", "60"))


def is_alive(pid):
    """An empty command line does not tell: a process also has none in the middle of exec."""
    with open(f"/proc/{pid}/stat") as stat:
        flags = int(stat.read().rpartition(")")[2].split()[6])
    return not flags & PF_EXITING


def children():
    """The command line of each living child, by its id."""
    found = {}
    with open(f"/proc/self/task/{os.getpid()}/children") as listing:
        for pid in listing.read().split():
            with open(f"/proc/{pid}/cmdline") as words:
                found[int(pid)] = words.read().replace("\0", " ")
    return {pid: words for pid, words in found.items() if is_alive(pid)}


def reap(seconds, awaited=None):
    """Waits for one child, or for them all. Returns that child's status, or None."""
    deadline = time.monotonic() + seconds
    try:
        while (left := deadline - time.monotonic()) > 0:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == awaited:
                return os.waitstatus_to_exitcode(status)
            if not pid:
                signal.sigtimedwait([signal.SIGCHLD], left)
    except ChildProcessError:
        pass
    return None


def main(report, *command):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    pid = os.posix_spawnp(command[0], command, os.environ, setsigmask=[],
                          setsigdef=[signal.SIGINT, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ])
    status = reap(RUN_SECONDS, pid)
    outlived = children()
    reap(0 if status is None else LINGER_SECONDS)
    stayed = children()
    while left := children():
        for child in left:
            os.kill(child, signal.SIGKILL)
        reap(0.1)
    with open(report, "w") as file:
        json.dump({"status": status, "outlived": list(outlived.values()), "stayed": list(stayed.values())}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
