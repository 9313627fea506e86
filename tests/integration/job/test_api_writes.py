"""Writes to the API are held, listed, and seen by later reads. Each answer is also checked against GitHub's description."""

import base64
import concurrent.futures
import hashlib
import json

from api_case import ApiCase


class ApiWrites(ApiCase):
    checks_shapes = True

    def setUp(self):
        super().setUp()
        self.branch_with_changes()

    def tearDown(self):
        self.assertEqual(self.github.requests, [])

    def test_a_later_job_finds_and_updates_a_comment(self):
        with self.api("--event", "pull_request", last="b") as first:
            made = [first.post("issues/1/comments", {"body": body}) for body in ("Coverage: 1%\nmore", "Other")]
            first.end()
            api = self.client("b")
            self.assertEqual([(found["id"], found["user"]["type"]) for found in api.get("issues/1/comments")],
                             [(comment["id"], "Bot") for comment in made])
            api.call("PATCH", api.get("issues/1/comments")[0]["url"], {"body": "Coverage: 2%"})
            api.call("DELETE", f"issues/comments/{made[1]['id']}")
            self.assertEqual([found["body"] for found in api.get("issues/1/comments")], ["Coverage: 2%"])
            self.assertEqual(api.get("issues/2/comments"), [])
            api.get(f"issues/comments/{made[1]['id']}", status=404)
            self.assertEqual(api.post("issues/1/comments", {}, status=422)["errors"][0]["code"], "missing_field")
            api.post("issues/1/comments", {"body": "x" * 65537}, status=422)
        self.assertIn("Held, and not sent to GitHub\n  a: comment on #1: Coverage: 1%\n  a: comment on #1: Other\n"
                      "  b: edit a comment: Coverage: 2%\n  b: delete comment", self.output)
        self.assertEqual(self.json("show")["writes"][0]["details"]["body"], "Coverage: 1%\nmore")
        self.wfrun("show", has=["comment on #1: Other"])

    def test_reactions_reviews_and_comments_on_commits(self):
        with self.api("--event", "pull_request") as api:
            path = f"issues/comments/{api.post('issues/1/comments', {'body': 'x'})['id']}/reactions"
            reaction = api.post(path, {"content": "+1"}, status=201)
            api.post(path, {"content": "+1"}, status=200)
            self.assertEqual(api.get(path), [reaction])
            api.call("DELETE", f"{path}/{reaction['id']}")
            self.assertEqual(api.get(path), [])
            review = api.post("pulls/1/reviews", {"event": "APPROVE", "comments": [{"path": "kept", "line": 3, "body": "Why?"}]})
            self.assertEqual([found["state"] for found in api.get("pulls/1/reviews")], ["APPROVED"])
            comment, = api.get("pulls/1/comments")
            self.assertEqual(comment["pull_request_review_id"], review["id"])
            self.assertEqual(api.post("pulls/1/comments", {"body": "So", "in_reply_to": comment["id"]})["path"], "kept")
            api.post(f"commits/{api.sha}/comments", {"body": "Fast"})
            self.assertEqual([len(api.get(f"commits/{ref}/comments")) for ref in (api.sha, "main")], [1, 0])

    def test_labels_start_from_the_payloads(self):
        (self.scratch / "payload").write_text(json.dumps({"pull_request": {"labels": [{"name": "old"}]}}))
        with self.api("--event", "pull_request", "--payload", str(self.scratch / "payload")) as api:
            def names(labels):
                return [label["name"] for label in labels]
            api.get("labels/area/ci", status=404)
            api.post("labels", {"name": "area/ci", "color": "ff0000"})
            api.post("labels", {"name": "AREA/ci"}, status=422)
            self.assertEqual(names(api.post("issues/1/labels", {"labels": ["area/ci", "OLD"]})), ["old", "area/ci"])
            self.assertEqual(api.get("pulls/1")["labels"][1]["color"], "ff0000")
            self.assertEqual(names(api.call("DELETE", "issues/1/labels/old")), ["area/ci"])
            api.call("DELETE", "issues/1/labels/old", status=404)
            self.assertEqual(names(api.call("PUT", "issues/1/labels", ["a", {"name": "b"}])), ["a", "b"])
            self.assertEqual(names(api.get("issues/1/labels")), ["a", "b"])
        self.assertEqual(self.writes(), ["create the label area/ci", "label #1 with area/ci, OLD", "remove old from #1",
                                         "set the labels of #1 to a, b"])

    def test_issues_and_pull_requests(self):
        with self.api() as api:
            number = api.post("issues", {"title": "Red", "labels": ["ci"], "assignees": ["octocat"]})["number"]
            self.assertEqual([issue["assignee"]["login"] for issue in api.get("issues?labels=ci")], ["octocat"])
            api.call("PATCH", f"issues/{number}", {"state": "closed"})
            self.assertEqual((api.get("issues"), api.get(f"issues/{number}")["title"]), ([], "Red"))
            pull = api.post("pulls", {"title": "Topic", "head": "acme:topic", "base": "main"})
            self.assertEqual((pull["commits"], pull["head"]["sha"], len(api.get(pull["url"] + "/files"))), (3, api.sha, 6))
            self.assertIn("already exists", str(api.post("pulls", {"title": "T", "head": "topic", "base": "main"}, status=422)))
            api.post("pulls", {"title": "T", "head": "none", "base": "main"}, status=422)
            api.post(pull["url"] + "/requested_reviewers", {"reviewers": ["octocat"]})
            api.call("PUT", pull["url"] + "/merge")
            self.assertEqual([api.get(pull["url"])[key] for key in ("state", "merged")], ["closed", True])

    def test_statuses_checks_and_deployments(self):
        with self.api() as api:
            self.assertEqual(api.get("commits/topic/status")["state"], "pending")
            for context, state in (("lint", "failure"), ("test", "success"), ("lint", "success")):
                api.post(f"statuses/{api.sha}", {"context": context, "state": state})
            self.assertEqual([api.get("commits/topic/status")[key] for key in ("state", "total_count")], ["success", 2])
            self.assertEqual(len(api.get("commits/topic/statuses")), 3)
            api.post(f"statuses/{api.sha}", {"state": "green"}, status=422)

            note = {"path": "kept", "start_line": 1, "end_line": 1, "annotation_level": "failure", "message": "No"}
            output = {"title": "T", "summary": "S", "annotations": [note]}
            check = api.post("check-runs", {"name": "Tests", "head_sha": api.sha, "status": "in_progress", "output": output})
            check = api.call("PATCH", check["url"], {"conclusion": "failure", "output": output})
            self.assertEqual((check["status"], len(api.get(check["output"]["annotations_url"]))), ("completed", 2))
            self.assertEqual([found["name"] for found in api.get("commits/topic/check-runs")["check_runs"]], ["Tests", "a"])

            deployment = api.post("deployments", {"ref": "topic", "environment": "staging"})
            api.post(deployment["statuses_url"], {"state": "success"})
            self.assertEqual([status["environment"] for status in api.get(deployment["statuses_url"])], ["staging"])
            self.assertEqual([len(api.get(f"deployments?environment={name}")) for name in ("staging", "live")], [1, 0])
        self.assertEqual(self.writes()[2:], [f"set the status lint of {api.sha[:7]}… to success",
                                             "create the check Tests: in_progress",
                                             "update the check Tests: failure", "deploy topic to staging",
                                             "mark a deployment as success"])

    def test_a_release_gets_its_tag_when_it_is_published(self):
        data = bytes(range(256)) * 50_000
        with self.api() as api:
            api.get("releases/latest", status=404)
            release = api.post("releases", {"tag_name": "v2", "target_commitish": "topic", "draft": True,
                                            "generate_release_notes": True})
            self.assertTrue(release["body"].endswith("/compare/v1.9...v2"))
            upload_url = release["upload_url"].partition("{")[0] + "?name=my%20app.bin"
            asset = api.post(upload_url, data, content_type="application/x-app")
            api.post(upload_url, b"again", status=422)
            self.assertEqual((asset["name"], asset["digest"]), ("my.app.bin", "sha256:" + hashlib.sha256(data).hexdigest()))
            api.get("releases/tags/v2", status=404)
            api.get("git/ref/tags/v2", status=404)
            api.call("PATCH", release["url"], {"draft": False})
            self.assertEqual(api.get("git/ref/tags/v2")["object"]["sha"], api.sha)
            self.assertEqual([api.get(f"releases/{path}")["assets"] for path in ("tags/v2", "latest")], [[asset]] * 2)
            self.assertEqual(api.send("GET", asset["url"], accept="application/octet-stream").body, data)
            self.assertEqual(api.post("releases", {"tag_name": "v2"}, status=422)["errors"][0]["code"], "already_exists")
        self.assertEqual([path.read_bytes() for path in self.state.glob("runs/1/assets/*")], [data])
        self.assertEqual(self.sh("git tag -l v2"), "")

    def test_of_releases_that_are_made_at_once_with_one_tag_only_one_stands(self):
        self.write("ci.lua", (self.repo / "ci.lua").read_text().replace('needs = "a", ', ""))
        with self.api("--job", "b", "--parallel", "2") as first, concurrent.futures.ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda api: api.send("POST", "releases", {"tag_name": "v2"}, status=...),
                               [first, self.client("b")] * 4)
            self.assertEqual(sorted(answer.status for answer in answers), [201] + [422] * 7)

    def test_objects_refs_and_files_change_only_the_runs_copy(self):
        before = self.sh("git for-each-ref; git count-objects")
        with self.api() as api:
            blob = api.post("git/blobs", {"content": base64.b64encode(b"\0a\0").decode(), "encoding": "base64"})["sha"]
            tree = api.post("git/trees", {"base_tree": self.id_of("topic^{tree}"), "tree": [
                {"path": "a/b/c", "mode": "100755", "type": "blob", "sha": blob}, {"path": "kept", "mode": "100644", "sha": None},
                {"path": "dir/text", "mode": "100644", "content": "text"}]})["sha"]
            author = {"name": "Test", "email": "test@example.com", "date": "2020-01-02T03:04:05Z"}
            commit = api.post("git/commits", {"message": "Made", "tree": tree, "parents": [api.sha], "author": author})
            self.assertEqual(commit["author"], author)
            api.post("git/refs", {"ref": "refs/heads/made", "sha": api.sha})
            api.post("git/refs", {"ref": "refs/heads/made", "sha": api.sha}, status=422)
            api.call("PATCH", "git/refs/heads/made", {"sha": commit["sha"]})
            self.assertIn("fast forward", api.call("PATCH", "git/refs/heads/made", {"sha": api.sha}, status=422)["message"])
            self.assertEqual({file["filename"]: file["status"] for file in api.get("compare/topic...made")["files"]},
                             {"a/b/c": "added", "dir/text": "added", "kept": "removed"})
            self.assertEqual(api.send("GET", "contents/a/b/c?ref=made", accept="application/vnd.github.raw").body, b"\0a\0")
            tag = api.post("git/tags", {"tag": "v3", "message": "Three", "object": commit["sha"], "type": "commit"})
            api.post("git/refs", {"ref": "refs/tags/v3", "sha": tag["sha"]})
            self.assertEqual(api.get("commits/v3")["sha"], commit["sha"])

            change = {"message": "Edit", "content": "bmV3", "branch": "made"}
            api.call("PUT", "contents/a/b/c", change, status=422)
            api.call("PUT", "contents/a/b/c", change | {"sha": tree}, status=409)
            edited = api.call("PUT", "contents/a/b/c", change | {"sha": blob})
            self.assertEqual(api.get("contents/a/b/c?ref=made")["content"], "bmV3\n")
            api.call("DELETE", "contents/a/b/c", change | {"sha": edited["content"]["sha"]})
            api.get("contents/a?ref=made", status=404)
            api.call("DELETE", "git/refs/heads/made")
            api.get("branches/made", status=404)
        self.assertEqual([write["kind"] for write in self.json("show")["writes"]], ["push"] * 6)
        self.assertEqual(self.sh("git for-each-ref; git count-objects"), before)


class OtherWrites(ApiCase):
    def test_a_write_that_is_not_served_gets_no_success(self):
        with self.api() as api:
            for path in ("issues//comments", "issues/undefined/comments", "isues/1/comments", "merges", "/repos/a/b/hooks"):
                api.post(path, {"body": "Hello"}, status=501)
            api.call("DELETE", "/orgs/acme/packages/npm/app", status=501)
        self.assertIn("POST /api/v3/repos/acme/app/issues/undefined/comments was refused with 501", self.output)
        self.assertEqual((self.writes(), self.github.requests), ([], []))

    def test_dispatches_and_writes_to_other_repositories_are_held_too(self):
        with self.api() as api:
            api.post("dispatches", {"event_type": "built", "client_payload": {"none": None, "empty": {}}}, status=204)
            api.post("actions/workflows/deploy.yml/dispatches", {"ref": "main"}, status=204)
            release = api.post("/repos/acme/other/releases", {"tag_name": "v1"}, status=201)
            api.post(release["upload_url"].partition("{")[0] + "?name=app", b"\0bytes", status=201)
            api.call("DELETE", "/repos/acme/other/issues/comments/7", status=204)
        self.assertEqual(self.writes(), ["dispatch the event built", "start deploy.yml on main",
                                         "POST /repos/acme/other/releases",
                                         f"POST /repos/acme/other/releases/{release['id']}/assets",
                                         "DELETE /repos/acme/other/issues/comments/7"])
        self.assertEqual(self.json("show")["writes"][0]["details"]["body"]["client_payload"], {"none": None, "empty": {}})
        self.assertEqual(self.github.requests, [])

    def test_the_payloads_addresses_lead_to_the_run(self):
        self.jobs("""wf.step({ run = [[curl -fsS -u x:${{ github.token }} ${{ github.event.pull_request.comments_url }} \\
                                         -d '{"body": "Hello"}']] }),""")
        with self.api("--event", "pull_request", "--secret", "GITHUB_TOKEN=a-real-token"):
            pass
        self.assertEqual((self.writes(), self.github.requests), (["comment on #1: Hello"], []))

    def test_what_is_stored_is_masked(self):
        with self.api("--secret", "KEY=hush-hush-hush") as api:
            api.post("issues/1/comments", {"body": "x" * 275 + "hush-hush-hush and more"})
            api.post("dispatches", {"event_type": "e", "client_payload": {"hush-hush-hush": ["hush-hush-hush"]}})
        self.assertEqual(self.stored_files_with("hush-h"), [])
        self.assertNotIn("hush-h", self.output)

    def test_a_rerun_and_a_bundle_keep_the_writes_of_a_job_that_is_reused(self):
        def check_rerun(*words):
            with self.started(*words, job="b") as api:
                asset, = api.get("releases/tags/v1")["assets"]
                self.assertEqual(api.send("GET", asset["url"], accept="application/octet-stream").body, b"bytes")
                self.assertGreater(api.post("issues/1/comments", {"body": "Done"})["id"], asset["id"])
            self.assertEqual(self.writes()[1:], ["create the release v1", "upload the release asset app", "comment on #1: Done"])

        with self.api(last="b", status=1) as api:
            api.post(api.post("releases", {"tag_name": "v1"})["assets_url"] + "?name=app", b"bytes")
            api.end()
            self.client("b").post("issues/1/comments", {"body": "Of the attempt that failed"})
            self.client("b").end(fails=True)
        bundle = str(self.scratch / "run.wfrun")
        self.wfrun("bundle", "-o", bundle)
        check_rerun("rerun", "--failed")
        self.env["WFRUN_HOME"] = str(self.scratch / "other-state")
        check_rerun("replay", bundle, "--failed", "--env", "TRACE")


class GraphQl(ApiCase):
    COMMENTS = """query($number: Int!, $after: String, $size: Int = 2) {  # as sticky comments do
        viewer { login }
        repository(owner: "acme", name: "app") { pull: pullRequest(number: $number) { title
          comments(first: $size, after: $after) { nodes { ...Text author { login } } pageInfo { endCursor hasNextPage } } } } }
        fragment Text on IssueComment { id body isMinimized ... on Issue { title } url @skip(if: true) }"""

    def test_comments_are_shared_with_the_rest_api(self):
        with self.api("--event", "pull_request") as api:
            def page(after=None):
                return api.graphql(self.COMMENTS, number=1, after=after)["data"]["repository"]["pull"]["comments"]
            ids = [api.post("issues/1/comments", {"body": body})["node_id"] for body in "abc"]
            self.assertEqual(page()["nodes"][0],
                             {"id": ids[0], "body": "a", "isMinimized": False, "author": {"login": "github-actions"}})
            self.assertEqual([node["body"] for node in page(page()["pageInfo"]["endCursor"])["nodes"]], ["c"])
            changed = api.graphql("""mutation($a: ID!, $b: ID!, $c: ID!, $pull: ID!) {
                updateIssueComment(input: {id: $a, body: "\\u00e9\\"\\n"}) { issueComment { body } }
                deleteIssueComment(input: {id: $b}) { clientMutationId }
                minimizeComment(input: {subjectId: $c, classifier: OUTDATED}) { minimizedComment { isMinimized } }
                addComment(input: {subjectId: $pull, body: \"""d "e" f\"""}) { commentEdge { node { body } } } }""",
                                  pull=api.get("pulls/1")["node_id"], **dict(zip("abc", ids)))["data"]
            self.assertEqual(changed["minimizeComment"], {"minimizedComment": {"isMinimized": True}})
            self.assertEqual([comment["body"] for comment in api.get("issues/1/comments")], ['é"\n', "c", 'd "e" f'])

    def test_other_mutations_and_queries_are_refused(self):
        with self.api() as api:
            api.graphql('mutation { addStar(input: {starrableId: "R_x"}) { starrable { id } } }', status=501)
            api.graphql('{ repository(owner: "acme", name: "app") { stargazerCount } }', status=501)
            for query in ("{ viewer", '{ a(b: "c', "{ ...A } fragment A on Query { ...A ...A }", "{ a" * 100,
                          "query A { a } query B { b }"):
                self.assertEqual(list(api.graphql(query)), ["errors"])
            self.assertEqual(self.github.requests, [])
            api.graphql('{ repository(owner: "acme", name: "other") { id } }', status=201)
        self.assertEqual(self.github.targets(), ["POST /api/graphql"])
        self.assertEqual(self.writes(), [])
        self.assertIn("POST /api/graphql was refused with 501", self.output)
