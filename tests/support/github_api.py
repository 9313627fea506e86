"""The part of GitHub's REST API that concerns one run, after its published description, beside git over HTTP."""

import hashlib
import io
import json
import re
import zipfile
from urllib.parse import parse_qs, urlsplit

import git_server

PAGE = 2  # a server may give fewer than per_page asks for
RUN = 9876543210


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def moment(minute):
    return f"2026-01-01T10:{minute:02}:00Z"


class Handler(git_server.Handler):
    def send_json(self, value, status=200, headers=()):
        self.reply(status, json.dumps(value).encode(), [("Content-Type", "application/json"), *headers])

    def send_page(self, key, items):
        url = urlsplit(self.path)
        page, last = int(parse_qs(url.query).get("page", [1])[0]), max(1, -(-len(items) // PAGE))
        relations = {"prev": page - 1, "next": page + 1, "last": last}
        links = [f'<{self.server.pages_at}{url.path}?page={number}>; rel="{name}"'
                 for name, number in relations.items() if 0 < number <= last]
        self.send_json({"total_count": len(items), key: items[(page - 1) * PAGE:page * PAGE]},
                       headers=[("Link", ", ".join(links))])

    def send_artifact(self, number):
        artifact, content = self.server.artifacts[number - 1]
        if not self.headers["Authorization"]:
            return self.send_json({"message": "Requires authentication"}, 401)
        if artifact["expired"] or content is None:
            return self.send_json({"message": "Artifact has expired"}, 410)
        self.server.blobs.files[f"/blob/{number}"] = content
        self.reply(302, headers=[("Location", f"{self.server.blobs.url}/blob/{number}?sig=signed")])

    def serve_api(self, path):
        api = self.server
        attempt = int((re.search(r"/attempts/(\d+)", path) or [0, len(api.attempts)])[1])
        jobs = {f"actions/jobs/{job['id']}": job for attempt in api.attempts for job in attempt}
        if re.fullmatch(rf"actions/runs/{RUN}(/attempts/\d+)?", path) and attempt <= len(api.attempts):
            return self.send_json(api.run | {"run_attempt": attempt})
        if re.fullmatch(rf"actions/runs/{RUN}(/attempts/\d+)?/jobs", path):
            return self.send_page("jobs", api.attempts[attempt - 1])
        if path == f"actions/runs/{RUN}/artifacts":
            return self.send_page("artifacts", [artifact for artifact, _ in api.artifacts])
        if found := re.fullmatch(r"actions/artifacts/(\d+)/zip", path):
            return self.send_artifact(int(found[1]))
        if path in (known := jobs | api.others):
            return self.send_json(known[path])
        self.send_json({"message": "Not Found"}, 404)

    def do_GET(self):
        api, path, given = self.server, urlsplit(self.path).path, self.headers["Authorization"]
        if not path.startswith(("/api/v3/", "/blob/")):
            return self.answer()
        api.tokens.add(given)
        if path in api.files:
            self.reply(200, api.files[path])
        elif api.refusal:
            self.send_json({"message": api.refusal[1]}, api.refusal[0], api.refusal[2].items())
        elif given and given != f"Bearer {api.password}":
            self.send_json({"message": "Bad credentials"}, 401)
        elif not given and api.password:
            self.send_json({"message": "Not Found"}, 404)
        else:
            self.serve_api(path.removeprefix("/api/v3/repos/acme/app/"))


class Server(git_server.Server):
    """The repository acme/app, which is private if there is a token. Downloads come from `blobs`, another such server."""

    def __init__(self, root, env, token=None, blobs=None):
        super().__init__(root, env, token)
        self.RequestHandlerClass, self.blobs, self.pages_at = Handler, blobs, self.url
        self.tokens, self.files, self.others, self.refusal, self.attempts, self.artifacts = set(), {}, {}, None, [], []
        repository = {"id": 1, "name": "app", "full_name": "acme/app", "owner": {"login": "acme"}, "fork": False}
        self.run = {"id": RUN, "name": "CI", "display_title": "Change", "path": ".github/workflows/ci.yml", "event": "push",
                    "status": "completed", "conclusion": "failure", "head_branch": "topic", "run_number": 41,
                    "actor": {"login": "octo", "id": 5}, "repository": repository, "head_repository": repository,
                    "pull_requests": [], "referenced_workflows": []}
        self.run_url = f"{self.url}/acme/app/actions/runs/{RUN}"

    def add_attempt(self, jobs):
        """`jobs` maps names to conclusions. The job at index N runs from minute 2N to 2N + 1."""
        number = len(self.attempts) + 1
        self.attempts.append([
            {"id": 100 * number + index, "run_id": RUN, "run_attempt": number, "name": name, "status": "completed",
             "conclusion": conclusion, "started_at": moment(2 * index), "completed_at": moment(2 * index + 1),
             "steps": [{"name": "Unit", "number": 1, "status": "completed", "conclusion": conclusion}]}
            for index, (name, conclusion) in enumerate(jobs.items())])

    def add_artifact(self, name, files, minute):
        content = zipped(files)
        self.artifacts.append([{"id": len(self.artifacts) + 1, "name": name, "size_in_bytes": len(content), "expired": False,
                                "digest": f"sha256:{hashlib.sha256(content).hexdigest()}",
                                "created_at": moment(minute)}, content])
