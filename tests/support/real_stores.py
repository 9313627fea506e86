"""A real nginx with WebDAV and a real MinIO, on loopback. Each starts once and lasts as long as this process."""

import atexit
import functools
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.request
from pathlib import Path

USER, PASSWORD = "tester", "plum-orchard-77"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  client_max_body_size 0;
  server {{
    listen 127.0.0.1:{port};
    root files;
    dav_methods PUT DELETE MKCOL;
    location /auto/ {{ create_full_put_path on; }}
    location /private/ {{ auth_basic private; auth_basic_user_file users; }}
  }}
}}
"""


def _once(start):
    lock, cached = threading.Lock(), functools.cache(start)

    def shared():
        with lock:
            return cached()
    return shared


def _place():
    folder = Path(tempfile.mkdtemp(prefix="store-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return folder, free.getsockname()[1]


def _serve(argv, folder, probe, env=None):
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)
    atexit.register(lambda: (server.kill(), server.wait()))
    direct, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + 120
    while True:
        try:
            return direct.open(probe, timeout=60).close()
        except OSError:
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.05)


@_once
def nginx():
    """Gives its URL and the folder that it serves. Only below /auto does a PUT make folders; /private needs a password."""
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    if not program:
        raise unittest.SkipTest("nginx is not installed")
    folder, port = _place()
    (folder / "files/private").mkdir(parents=True)
    (folder / "files/ready").touch()
    (folder / "users").write_text(f"{USER}:{{PLAIN}}{PASSWORD}\n")
    (folder / "nginx.conf").write_text(NGINX.format(port=port))
    url = f"http://127.0.0.1:{port}"
    _serve([program, "-e", "stderr", "-p", folder, "-c", "nginx.conf"], folder, f"{url}/ready")
    return url, folder / "files"


@_once
def minio():
    """Gives the variables with which a client reaches it."""
    found = subprocess.run([Path(__file__).resolve().parent.parent / "tools/minio"], capture_output=True, text=True)
    if found.returncode:
        raise unittest.SkipTest(found.stderr.strip())
    folder, port = _place()
    url = f"http://127.0.0.1:{port}"
    env = {"HOME": str(folder), "MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off",
           "MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
    _serve([found.stdout.strip(), "server", "--quiet", "--address", f"127.0.0.1:{port}", "--certs-dir", folder / "certs",
            folder / "data"], folder, f"{url}/minio/health/cluster", env)
    return {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": PASSWORD}


def s3(path, *flags, service="s3"):
    """A request to MinIO by curl, as a client that is not wfrun. Gives the body."""
    payload = ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"] if service == "s3" else []
    return subprocess.run(["curl", "-q", "-fsS", "--noproxy", "*", "--aws-sigv4", f"aws:amz:us-east-1:{service}", "-u",
                           f"{USER}:{PASSWORD}", *payload, *flags, f"{minio()['AWS_ENDPOINT_URL']}/{path}"],
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout
