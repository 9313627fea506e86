"""Who may call the API, what a request can reach, and what goes on to the real API."""

import json
import random
import socket
import urllib.parse

from api_case import ApiCase

TOKEN = "ghp_the-users-own"
PUBLISH = ("--publish", "--secret", f"GITHUB_TOKEN={TOKEN}")


class Access(ApiCase):
    def test_a_job_on_the_host_needs_its_token(self):
        with self.api("--secret", "PAT=another-secret") as api:
            for token in (None, "ghs_wrong", api.token[:-1]):
                api.get("", token=token, status=401)
                api.post("issues/1/comments", {"body": "No"}, token=token, status=401)
                api.graphql("{ viewer { login } }", token=token, status=401)
            api.get("/repos/acme/other", token="ghs_wrong", status=401)
            api.post("issues/1/comments", {"body": "Yes"}, token="another-secret")
        self.assertEqual(self.writes(), ["comment on #1: Yes"])
        self.assertIn("GET /api/v3/repos/acme/app was refused with 401", self.output)
        self.assertEqual(self.github.requests, [])

    def test_an_isolated_job_reads_without_a_token_but_does_not_write(self):
        (self.repo / "ci.lua").unlink()
        self.yaml_steps("""
            - run: |
                curl -fsS "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/commits/main" -H 'Accept: application/vnd.github.sha'
                curl -sS -o /dev/null -w ' %{http_code}\\n' "$GITHUB_API_URL/repos/acme/app/issues" -d '{"title": "T"}'""")
        self.commit()
        self.run_it("--offline", has=[f"{self.id_of('HEAD')} 401"])

    def test_what_is_not_served_is_refused_and_named(self):
        paths = ("stargazers", "pulls/7/files", "issues/7", "actions/runs/12345/jobs", "branches/main/protection")
        with self.api() as api:
            for path in paths:
                self.assertIn("does not serve", api.get(path, status=501)["message"])
        for path in paths:
            self.assertIn(f"GET /api/v3/repos/acme/app/{path} was refused with 501", self.output)

    def test_the_stash_is_out_of_reach(self):
        self.sh("echo private > file; git add file; git stash -q")
        commit, tree, blob = (self.id_of(name) for name in ("stash", "stash^{tree}", "stash:file"))
        with self.api() as api:
            for path in ("commits/stash", "commits/refs/stash", f"commits/{commit}", f"commits/{commit[:6]}",
                         f"git/commits/{commit}",
                         f"git/trees/{tree}", f"git/blobs/{blob}", f"contents/file?ref={commit}", f"compare/main...{commit}",
                         f"tarball/{commit}", f"commits?sha={commit}", f"commits/x-1-g{commit[:8]}", "commits/main@%7B1%7D"):
                self.assertIn(api.send("GET", path, status=...).status, (404, 422), path)
            api.post("git/refs", {"ref": "refs/heads/x", "sha": commit}, status=422)
            api.post("git/trees", {"tree": [{"path": "f", "mode": "100644", "sha": blob}]}, status=422)
            api.post("git/commits", {"message": "M", "tree": tree}, status=422)
            api.post("git/tags", {"tag": "t", "object": blob, "type": "blob"}, status=422)
            api.post("git/trees", {"tree": [{"path": "f", "mode": "160000", "sha": commit}]})
            api.get(f"commits/{commit}", status=422)

    def test_names_and_paths_stay_text(self):
        written = self.scratch / "written"
        self.commit()
        with self.api("--env", f"GITHUB_SHA=--output={written}") as api:
            api.sha = self.id_of("HEAD")
            api.get(f"commits/{self.id_of('HEAD~')}")
            api.get(f"actions/runs/{api.run}")
            for text in (f"--output={written}", "--all", ":/Change", ":(glob)*", "*", "../config", "main:ci.lua"):
                quoted = urllib.parse.quote(text, safe="")
                for path in (f"commits/{quoted}", f"contents/{quoted}", f"contents/ci.lua?ref={quoted}", f"commits?sha={quoted}",
                             f"git/trees/{quoted}", f"git/ref/{quoted}", f"tarball/{quoted}", f"branches/{quoted}"):
                    self.assertIn(api.send("GET", path, status=...).status, (400, 404, 422), path)
                self.assertEqual(api.get(f"commits?author={quoted}"), [])
            for ref in ("HEAD", "refs/../config", "refs/heads/a\0b", "refs/pull/1/head", "--stdin", "refs/heads/main/below"):
                api.post("git/refs", {"ref": ref, "sha": api.sha}, status=422)
            for path in ("../f", ".GIT/config", "/f", "a//b", "a\0b"):
                api.post("git/trees", {"tree": [{"path": path, "mode": "100644", "content": ""}]}, status=422)
        self.assertFalse(written.exists())
        self.assertEqual(self.writes(), [])

    def test_a_body_that_is_bad_cut_or_too_large_stores_nothing(self):
        with self.api() as api:
            def send_head(path, length):
                url = urllib.parse.urlsplit(api.url)
                connection = socket.create_connection((url.hostname, url.port), timeout=60)
                connection.sendall(f"POST {url.path}/repos/acme/app/{path} HTTP/1.1\r\nHost: x\r\n"
                                   f"Authorization: token {api.token}\r\nContent-Length: {length}\r\n\r\n".encode())
                return connection
            assets = f"releases/{api.post('releases', {'tag_name': 'v1'})['id']}/assets"
            self.assertIn("Problems parsing JSON", api.post("issues/1/comments", b'{"body": ', status=400)["message"])
            api.post("dispatches", {"list": [0] * 100_001}, status=400)
            for path, length in (("issues/1/comments", (8 << 20) + 1), (f"{assets}?name=large", (2 << 30) + 1)):
                with send_head(path, length) as connection:
                    self.assertIn(b" 413 ", connection.recv(100))
            with send_head(f"{assets}?name=cut", 100) as connection:
                connection.sendall(b"x" * 50)
                self.wait_until(lambda: list(self.state.glob("runs/1/.new-*")), "the upload has begun")
            self.wait_until(lambda: not list(self.state.glob("runs/1/.new-*")), "the upload is dropped")
            self.assertEqual(api.get(assets), [])
            large = {"event_type": "large", "client_payload": "x" * (7 << 20)}
            self.assertEqual([api.send("POST", "dispatches", large, status=...).status for _ in range(3)], [204, 204, 403])
        self.assertEqual(self.writes()[1:], ["create the release v1", "dispatch the event large", "dispatch the event large"])

    def test_no_request_of_the_wrong_shape_is_an_error_of_ours(self):
        chance = random.Random(1)
        with self.api("--event", "pull_request") as api:
            bodies = {
                "issues": {"title": "t", "labels": ["a"], "assignees": ["b"]}, "issues/1/labels": {"labels": ["a"]},
                "labels": {"name": "n", "color": "c"}, "pulls": {"title": "t", "head": "main", "base": "main"},
                "pulls/1/reviews": {"event": "COMMENT", "body": "b", "comments": [{"path": "p", "body": "b"}]},
                "check-runs": {"name": "n", "head_sha": api.sha, "output": {"title": "t", "annotations": [{"path": "p"}]}},
                "releases": {"tag_name": "t", "target_commitish": "main"}, "deployments": {"ref": "main", "payload": {}},
                "git/trees": {"base_tree": api.sha, "tree": [{"path": "p", "mode": "100644", "content": "c"}]},
                "git/tags": {"tag": "t", "object": api.sha, "type": "commit",
                             "tagger": {"name": "n", "email": "e", "date": "2020-01-01T00:00:00Z"}},
                "/graphql": {"query": 'query($n: Int) { repository(owner: "acme", name: "app") { issue(number: $n) { '
                                      'comments(first: $n, before: $n) { totalCount } } } }', "variables": {"n": 1}},
            }

            def damaged(value):
                if isinstance(value, (dict, list)) and value and chance.random() < 0.9:
                    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
                    copy = value.copy()
                    copy[key] = damaged(value[key])
                    return copy
                return chance.choice([None, False, True, -1, 1.5, 1e300, "", "\0", "%s ~^", [], [None], [[]], {}, {"": {}}])
            for path, body in list(bodies.items()) * 25:
                sent = damaged(body)
                answer = api.send("POST", path, sent, status=...)
                self.assertNotEqual(answer.status, 500, f"{path} {sent}: {answer.body}")


class Forwarding(ApiCase):
    def test_only_a_real_token_that_the_caller_sent_goes_on(self):
        with self.api("--secret", f"PAT={TOKEN}") as api:
            for token in (api.token, None, TOKEN):
                self.assertEqual(api.get("/repos/acme/other/tags?q=a%20b", token=token, cookie="c"), {"from": "GitHub"})
            api.get(f"/repos/acme/other?access_token={api.token}", status=400)
            api.get("/user", status=403)
        self.assertEqual([request[1:3] for request in self.github.requests],
                         [("/api/v3/repos/acme/other/tags?q=a%20b", header) for header in (None, None, f"Bearer {TOKEN}")])

    def test_the_users_token_is_not_added(self):
        with self.api("--secret", f"GITHUB_TOKEN={TOKEN}") as api:
            api.get("/repos/acme/other", token=None)
        self.assertIsNone(self.github.requests[0][2])

    def test_links_and_redirects_lead_back_but_no_other_host_is_asked(self):
        real, data = f"{self.github.url}/api/v3", bytes(range(256)) * 100_000
        release = {"url": f"{real}/r/1", "upload_url": f"{self.github.url}/api/uploads/r/1/assets", "body": f"{real}/r/1"}
        self.github.answers = {"/api/v3/list": (200, {"Link": f'<{real}/list?page=2>; rel="next"', "Set-Cookie": "c"}, [release]),
                               "/api/v3/moved": (301, {"Location": f"{real}/list"}, {}),
                               "/api/v3/download": (302, {"Location": f"{self.github.url}/storage"}, b""),
                               "/api/v3/large": (200, {}, data), "/api/v3/missing": (404, {}, {"message": "Theirs"})}
        with self.api() as api:
            listed = api.send("GET", api.send("GET", "/moved", status=301).headers["location"])
            self.assertEqual((listed.links, listed.headers.get("set-cookie")), ({"next": f"{api.url}/list?page=2"}, None))
            self.assertEqual(listed.json, [release | {"url": f"{api.url}/r/1", "upload_url": f"{api.url}/r/1/assets"}])
            self.assertEqual(api.send("GET", "/download", status=302).headers["location"], f"{self.github.url}/storage")
            self.assertEqual(api.send("GET", "/large").body, data)
            self.assertEqual(api.get("/missing", status=404), {"message": "Theirs"})
            for path in ("/../../storage", "/%2e%2e/%2E%2E/storage", "/a%00/../../../storage", "@127.0.0.1/storage",
                         ".x/storage"):
                api.get(api.url + path, status=400)
        self.assertEqual(self.github.targets(),
                         [f"GET /api/v3/{name}" for name in ("moved", "list", "download", "large", "missing")])

    def test_the_users_proxy_is_used(self):
        self.sh("git remote set-url origin http://github.invalid/acme/app.git")
        self.env |= {"http_proxy": self.github.url, "no_proxy": ""}
        with self.api() as api:
            api.get("/repos/acme/other")
        self.assertEqual(self.github.targets(), ["GET http://github.invalid/api/v3/repos/acme/other"])

    def test_a_bundle_does_not_choose_the_server(self):
        bundle = str(self.scratch / "run.wfrun")
        with self.api():
            pass
        self.wfrun("bundle", "-o", bundle)
        with self.started("replay", bundle, "--env", "TRACE") as api:
            self.assertIn("github-server", api.get("/repos/acme/other", status=502)["message"])
        self.assertEqual(self.github.requests, [])
        self.env["WFRUN_GITHUB_SERVER"] = self.github.url
        with self.started("replay", bundle, "--env", "TRACE") as api:
            api.get("/repos/acme/other")

    def test_offline_is_the_reason(self):
        with self.api("--offline") as api:
            self.assertIn("--offline", api.get("/repos/acme/other", status=502)["message"])
        self.assertIn("the run is --offline", self.output)
        self.assertEqual(self.github.requests, [])


class Publishing(ApiCase):
    def reasons(self):
        return [write.get("reason") for write in self.json("show")["writes"] if not write["sent"]]

    def test_a_write_needs_both_a_real_token_and_the_flag(self):
        for flags, reason in ((PUBLISH[1:], None), (("--no-publish", *PUBLISH[1:]), None),
                              (PUBLISH[:1], "it came without a real token"), (("--offline", *PUBLISH), "the run is --offline")):
            with self.api(*flags) as api:
                api.post("issues/5/comments", {"body": "Hello"})
                api.post("/repos/acme/other/issues", {"title": "Hello"})
                api.graphql("mutation { addStar(input: {}) { clientMutationId } }", status=501)
            self.assertEqual((self.reasons(), self.github.requests), ([reason] * 2, []))

    def test_writes_are_sent_and_github_answers_what_they_change(self):
        self.github.answers["/api/v3/repos/acme/app/labels"] = (403, {}, {"message": "No"})
        with self.api(*PUBLISH) as api:
            self.assertEqual(api.post("issues/5/comments", {"body": "Hello"}), {"from": "GitHub"})
            self.assertEqual(api.get("issues/5/comments"), {"from": "GitHub"})
            api.post("releases/9/assets?name=app", b"\0bytes")
            api.post("git/refs", {"ref": "refs/tags/v1", "sha": api.sha})
            self.assertEqual(api.get("tags")[0]["name"], "v1")
            api.graphql("mutation { addStar(input: {}) { clientMutationId } }", status=201)
            api.post("labels", {"name": "refused"}, status=403)
        self.assertEqual(self.github.requests[2],
                         ("POST", "/api/uploads/repos/acme/app/releases/9/assets?name=app", f"Bearer {TOKEN}", b"\0bytes"))
        self.assertEqual(len(self.github.requests), 6)
        self.assertEqual(self.writes(sent=True), ["comment on #5: Hello", "upload the release asset app",
                                                  f"create refs/tags/v1 at {api.sha[:7]}…", "run the GraphQL mutation addStar"])
        self.assertIn("Sent to GitHub\n  a: comment on #5: Hello", self.output)
        self.assertEqual(self.writes(), [])

    def test_nothing_about_uncommitted_work_is_sent(self):
        self.write("new", "work")
        with self.api(*PUBLISH) as api:
            api.post(f"statuses/{api.sha}", {"state": "success"})
            check = api.post("check-runs", {"name": "Tests", "head_sha": api.sha})
            api.call("PATCH", check["url"], {"conclusion": "success"})
            release = api.post("releases", {"tag_name": "v1", "target_commitish": api.sha[:7]})
            api.post(release["assets_url"] + "?name=app", b"bytes")
            api.call("PUT", "contents/copy", {"message": "M", "content": "d29yaw=="})
            api.post(f"actions/runs/{api.run}/cancel", {}, status=501)
            api.post("releases", {"tag_name": "v2", "draft": True})
            api.post("deployments", {"ref": "v1"})
        self.assertEqual(self.github.requests, [])
        self.assertEqual(len(list(filter(None, self.reasons()))), 9)
        self.assertIn("to success (it is about the commit of uncommitted work)", self.output)

    def test_only_a_pull_request_that_the_user_named_gets_comments(self):
        self.branch_with_changes()
        query = 'query($n: Int!) { repository(owner: "acme", name: "app") { pullRequest(number: $n) { id } } }'
        with self.api("--event", "pull_request", *PUBLISH) as api:
            comment = api.post("issues/1/comments", {"body": "Hello"})
            api.call("PATCH", comment["url"], {"body": "Again"})
            api.graphql("mutation($id: ID!) { deleteIssueComment(input: {id: $id}) { clientMutationId } }", id=comment["node_id"])
            api.graphql(query, n=1)
            api.call("PUT", "/repos/Acme/app//issues/01/lock", status=501)
            api.post("statuses/1/merge", {"state": "success"}, status=422)
            api.post("releases", {"tag_name": "v1", "target_commitish": "refs/pull/1/merge"})
            api.post(f"statuses/{api.sha}", {"state": "success"})
        self.assertEqual(self.github.requests, [])
        self.assertIn("comment on #1: Hello (the pull request is made up; --payload can name a real one)", self.output)

        (self.scratch / "payload").write_text(json.dumps({"pull_request": {"number": 1}}))
        with self.api("--event", "pull_request", "--payload", str(self.scratch / "payload"), *PUBLISH) as api:
            api.post("issues/1/comments", {"body": f"Results for {api.sha}"})
            api.graphql(query, n=1, status=201)
            self.assertEqual(len(api.get("pulls/1/files")), 6)
        self.assertEqual(self.github.targets(), ["POST /api/v3/repos/acme/app/issues/1/comments", "POST /api/graphql"])
