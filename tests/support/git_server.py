"""Repositories to fetch, and a loopback server for them: git's own smart HTTP, Git LFS's batch API, and faults."""

import base64
import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import Case


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=(), cut=False):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:len(body) // 2] if cut else body)

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        return b"".join(pieces)

    def answer(self):
        server, body = self.server, self.body()
        login = base64.b64decode((self.headers["Authorization"] or "Basic ")[6:]).decode()
        is_pack = b"command=fetch" in body or b"want " in body
        server.requests.append("pack" if is_pack else self.path)
        server.logins.add(login)
        fault = server.faults.pop(0) if server.faults and (is_pack or server.faults[0] != "cut") else None
        if fault == "stall":
            server.closing.wait()
        elif isinstance(fault, int):
            self.reply(fault)
        elif server.moved_to:
            self.reply(302, headers=[("Location", server.moved_to + self.path)])
        elif server.password and login.partition(":")[2] != server.password:
            self.ask_for_password()
        elif "/info/lfs/" in self.path:
            self.serve_lfs(body)
        elif self.path.startswith("/files/") or server.dumb:
            path = server.root / self.path[1:].partition("?")[0]
            self.reply(*((200, path.read_bytes()) if path.is_file() else (404,)))
        else:
            self.serve_git(body, fault == "cut")

    do_GET = do_POST = answer

    def ask_for_password(self):
        self.reply(401, headers=[("WWW-Authenticate", 'Basic realm="git"')])

    def serve_git(self, body, cut):
        path, _, query = self.path.partition("?")
        env = self.server.env | {
            "GIT_PROJECT_ROOT": str(self.server.root), "GIT_HTTP_EXPORT_ALL": "1", "REQUEST_METHOD": self.command,
            "PATH_INFO": path.replace(".git/", "/"), "QUERY_STRING": query, "CONTENT_LENGTH": str(len(body)),
            "CONTENT_TYPE": self.headers["Content-Type"] or "", "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
            "GIT_PROTOCOL": "" if self.server.old_protocol else self.headers["Git-Protocol"] or ""}
        head, _, content = subprocess.run(["git", "http-backend"], input=body, env=env,
                                          capture_output=True).stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(int(headers.pop("Status", "200").split()[0]), content, headers.items(), cut)

    def serve_lfs(self, body):
        repository, _, name = self.path.partition("/info/lfs/objects/")
        store = self.server.root / repository[1:].removesuffix(".git") / ".git/lfs/objects"
        if name != "batch":
            return self.reply(200, (store / name[:2] / name[2:4] / name).read_bytes())
        objects = [item | {"actions": {"download": {"href": f"{self.server.url}{repository}/info/lfs/objects/{item['oid']}"}}}
                   for item in json.loads(body)["objects"]]
        self.reply(200, json.dumps({"objects": objects}).encode(), [("Content-Type", "application/vnd.git-lfs+json")])


class Server(ThreadingHTTPServer):
    """`faults` are used up in order: a status, "stall", or "cut", which waits for a request for a pack."""

    def __init__(self, root, env, password=None, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.env, self.password, self.url = root, dict(env), password, f"http://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket, self.url = context.wrap_socket(self.socket, server_side=True), self.url.replace("http", "https")
        self.requests, self.logins, self.faults, self.closing = [], set(), [], threading.Event()
        self.moved_to, self.dumb, self.old_protocol, self.down = None, False, False, False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def verify_request(self, *_):
        """While it is down it hangs up, but keeps its port from other tests."""
        self.requests += ["connection"] * self.down
        return not self.down

    def handle_error(self, *_):
        pass

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class RemoteCase(Case):
    """OWNER/REPO is a folder under `self.hub`, and so is the repository's own origin, example/project."""

    def setUp(self):
        super().setUp()
        self.hub = self.scratch / "hub"
        self.use_hub(f"file://{self.hub}")
        self.env = {name: value for name, value in self.env.items() if not name.lower().endswith("_proxy")}

    def use_hub(self, url):
        self.env["WFRUN_GITHUB_SERVER"] = url

    def grant(self, *repositories):
        """Names repositories in the user's own settings."""
        self.env.pop("XDG_CONFIG_HOME", None)
        self.write(self.home / ".config/wfrun/config.yml", f"repositories: {json.dumps(repositories)}")

    def serve(self, password=None, as_hub=True, certificate=None):
        server = Server(self.hub, self.env, password, certificate)
        self.addCleanup(server.stop)
        if as_hub:
            self.use_hub(server.url)
        return server

    def publish(self, name, files, then=":"):
        """Commits files to a repository of the hub, runs a script there, and gives the commit."""
        for path, text in files.items():
            self.write(f"../hub/{name}/{path}", text)
        return self.sh(f"""mkdir -p {self.hub}/{name}; cd {self.hub}/{name}; [ -e .git ] || git init -q -b main
                           git add -A; git commit -q --allow-empty -m Change; git rev-parse HEAD; ({then}) >&2""").strip()

    def publish_action(self, name, word, then="git tag -f v1"):
        manifest = f"runs: {{using: composite, steps: [{{shell: sh, run: echo {word} >> $TRACE}}]}}"
        return self.publish(name, {"action.yml": manifest}, then)

    def check_out(self, inputs, script):
        self.yaml_steps(f"- {{uses: actions/checkout@v4, with: {{{inputs}}}}}\n- run: {json.dumps('exec >> $TRACE; ' + script)}")

    def mirror(self, name):
        folder, = (path for path in (self.state / "git").glob(f"{name}-*") if path.suffix != ".damaged")
        return folder
