"""A signed apt repository with one package, `gadget`, and a server for it on loopback."""

import atexit
import base64
import email.utils
import functools
import hashlib
import http.server
import lzma
import subprocess
import threading
import time

import boxes

INDEX = "main/binary-all/Packages"
CONTROL = "Package: gadget\nVersion: {}\nArchitecture: all\nMaintainer: none <none@example.com>\nDescription: a gadget\n"


@boxes.once
def gpg_home():
    home = boxes.public_folder() / "gnupg"
    home.mkdir(mode=0o700)
    atexit.register(subprocess.run, ["gpgconf", "--homedir", home, "--kill", "gpg-agent"])
    return home


def gpg(*words, text=None):
    return subprocess.run([boxes.program("gpg"), "--homedir", gpg_home(), "--batch", "--passphrase=", *words], input=text,
                          capture_output=True, check=True).stdout


@boxes.once
def public_key(name):
    gpg("--quick-generate-key", f"{name}@example.com", "ed25519", "sign", "never")
    return gpg("--export", "--armor", f"{name}@example.com").decode()


def signed(text, name, how):
    public_key(name)
    return gpg("--local-user", f"{name}@example.com", "--armor", how, text=text)


def package(folder, version):
    (folder / "DEBIAN").mkdir(parents=True, exist_ok=True)
    (folder / "DEBIAN").chmod(0o755)
    (folder / "usr/share").mkdir(parents=True, exist_ok=True)
    (folder / "usr/share/wfrun-gadget").write_text(f"gadget {version}\n")
    control = CONTROL.format(version)
    (folder / "DEBIAN/control").write_text(control)
    subprocess.run([boxes.program("dpkg-deb"), "--root-owner-group", "-b", folder], capture_output=True, check=True)
    return control, folder.with_suffix(".deb").read_bytes()


class Handler(http.server.BaseHTTPRequestHandler):
    def __init__(self, repository, *args):
        self.repository = repository
        super().__init__(*args)

    def do_GET(self):
        repository = self.repository
        repository.asked.append(self.path.rpartition("/")[2])
        body = repository.files.get(self.path[1:])
        status = 404 if body is None else 200
        if repository.login and self.headers["Authorization"] != "Basic " + base64.b64encode(repository.login.encode()).decode():
            status = 401
        body = body if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Repository:
    def __init__(self, folder):
        self.folder, self.files, self.asked, self.login = folder, {}, [], None
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, self))
        self.port = self.server.server_address[1]
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def publish(self, version, key="archive", detached=False):
        """Replaces the content. A higher version has a later date. Without a key nothing is signed."""
        control, deb = package(self.folder / "gadget", version)
        digest = hashlib.sha256(deb).hexdigest()
        index = f"{control}Filename: pool/gadget_{version}.deb\nSize: {len(deb)}\nSHA256: {digest}\n".encode()
        indexes = {INDEX: index, INDEX + ".xz": lzma.compress(index)}
        date = email.utils.formatdate(time.time() - 3600 + 60 * version, usegmt=True)
        sums = "".join(f" {hashlib.sha256(data).hexdigest()} {len(data)} {name}\n" for name, data in indexes.items())
        release = f"Suite: test\nDate: {date}\nArchitectures: all\nComponents: main\nSHA256:\n{sums}".encode()
        if key and not detached:
            indexes["InRelease"] = signed(release, key, "--clearsign")
        else:
            indexes["Release"] = release
        if key and detached:
            indexes["Release.gpg"] = signed(release, key, "--detach-sign")
        self.files = {f"dists/test/{name}": data for name, data in indexes.items()} | {f"pool/gadget_{version}.deb": deb}

    def write_lists(self, folder):
        """Writes what a machine that is up to date with the repository has in /var/lib/apt/lists."""
        folder.mkdir(exist_ok=True)
        for name in ("InRelease", INDEX):
            path = f"dists/test/{name}"
            (folder / f"127.0.0.1:{self.port}/{path}".replace("/", "_")).write_bytes(self.files[path])
