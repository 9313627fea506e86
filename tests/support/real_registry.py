"""A real docker-registry on loopback."""

import atexit
import json
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path

_lock = threading.Lock()
_shared = []
_running = {}


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            raise unittest.SkipTest(f"{program} is not installed")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start(auth=None, tls=None):
    """Starts a registry that lasts as long as this process, and returns its "127.0.0.1:PORT"."""
    need("docker-registry")
    folder = Path(tempfile.mkdtemp(prefix="registry-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    settings = {"version": "0.1", "log": {"level": "error", "accesslog": {"disabled": True}},
                "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
                "http": {"addr": f"127.0.0.1:{port}"} | ({"tls": tls} if tls else {})} | ({"auth": auth} if auth else {})
    (folder / "registry.yml").write_text(json.dumps(settings))
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(["docker-registry", "serve", folder / "registry.yml"], stdin=subprocess.DEVNULL,
                                  stdout=log, stderr=log)
    atexit.register(lambda: (server.kill(), server.wait()))
    deadline = time.monotonic() + 60
    while not _listens(port):
        assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
        time.sleep(0.02)
    _running[f"127.0.0.1:{port}"] = server
    return f"127.0.0.1:{port}"


def stop(where):
    """Ends a registry that `start` gave."""
    _running[where].kill()
    _running[where].wait()


def address():
    """The open registry that all tests share."""
    with _lock:
        if not _shared:
            _shared.append(start())
        return _shared[0]


def skopeo(*args):
    need("skopeo")
    run = subprocess.run(["skopeo", "--insecure-policy", *map(str, args)], stdin=subprocess.DEVNULL,
                         capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    return run.stdout


def push(archive, name, *flags, to=None):
    """Pushes an OCI archive as "repository:tag", with more flags for `skopeo copy`. Returns its reference."""
    reference = f"{to or address()}/{name}"
    skopeo("copy", "--quiet", "--dest-tls-verify=false", *flags, f"oci-archive:{archive}", f"docker://{reference}")
    return reference
