"""A server on the loopback with one package, `gadget`, for each of Go, cargo, npm and pip. Its code gives the word "stock"."""

import base64
import gzip
import hashlib
import http.server
import io
import json
import threading
import zipfile

import oci


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return out.getvalue()


def tarred(files):
    return gzip.compress(oci.tar([oci.file(name, text) for name, text in files.items()]))


def go_files(url):
    module = "module example.com/gadget\n"
    source = zipped({"example.com/gadget@v1.0.0/go.mod": module,
                     "example.com/gadget@v1.0.0/gadget.go": 'package gadget\nconst Word = "stock"\n'})
    return {f"/go/example.com/gadget/@v/v1.0.0.{kind}": body
            for kind, body in (("info", '{"Version": "v1.0.0"}'), ("mod", module), ("zip", source))}


def cargo_files(url):
    crate = tarred({"gadget-1.0.0/Cargo.toml": '[package]\nname = "gadget"\nversion = "1.0.0"\n',
                    "gadget-1.0.0/src/lib.rs": 'pub const WORD: &str = "stock";\n'})
    entry = {"name": "gadget", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    return {"/cargo/config.json": json.dumps({"dl": url + "/cargo/{crate}.crate"}), "/cargo/ga/dg/gadget": json.dumps(entry),
            "/cargo/gadget.crate": crate}


def npm_files(url):
    package = {"name": "gadget", "version": "1.0.0"}
    tarball = tarred({"package/package.json": json.dumps(package), "package/index.js": 'console.log("stock")'})
    digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    dist = {"tarball": url + "/npm/gadget.tgz", "integrity": "sha512-" + digest}
    return {"/npm/gadget.tgz": tarball, "/npm/gadget": json.dumps(
        {"name": "gadget", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package | {"dist": dist}}})}


def pip_files(url):
    name, details = "gadget-1.0-py3-none-any.whl", "gadget-1.0.dist-info"
    wheel = zipped({"gadget.py": 'print("stock")', f"{details}/RECORD": "",
                    f"{details}/METADATA": "Metadata-Version: 2.1\nName: gadget\nVersion: 1.0\n",
                    f"{details}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"})
    return {f"/pip/{name}": wheel, "/pip/gadget/": f'<a href="../{name}#sha256={hashlib.sha256(wheel).hexdigest()}">{name}</a>'}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.files.get(self.path)
        if body is None:
            return self.send_error(404)
        self.send_response(200)
        if isinstance(body, bytes):
            self.server.downloads += 1
            self.send_header("Cache-Control", "max-age=31536000, immutable")
        else:
            body = body.encode()
            self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/json")
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    """`downloads` counts the packages that it has sent, and not the indexes."""

    def __init__(self, case):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = go_files(self.url) | cargo_files(self.url) | npm_files(self.url) | pip_files(self.url)
        self.downloads = 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        case.addCleanup(self.server_close)
        case.addCleanup(self.shutdown)
