"""What the API says about the repository and the run. Each answer is also checked against GitHub's description."""

import base64
import io
import tarfile
import zipfile

from api_case import ApiCase

CHANGES = {"binary": "added", "dir/link": "added", "dir/né w": "renamed", "gone": "removed", "kept": "modified",
           "outside": "added"}


def media(name):
    return {"accept": f"application/vnd.github.{name}"}


def statuses(files):
    return {file["filename"]: file["status"] for file in files}


def subjects(commits):
    return [commit["commit"]["message"].partition("\n")[0] for commit in commits]


class ApiReads(ApiCase):
    checks_shapes = True

    def setUp(self):
        super().setUp()
        self.branch_with_changes()

    def test_the_repository_with_its_branches_and_tags(self):
        with self.api() as api:
            self.assertEqual(api.get("")["default_branch"], "main")
            self.assertEqual(api.get("/repos/ACME/App/")["url"], api.url + "/repos/acme/app")
            self.assertEqual(api.get(f"/repositories/{api.get('')['id']}")["full_name"], "acme/app")
            self.assertEqual([branch["name"] for branch in api.get("branches")], ["main", "topic"])
            self.assertEqual(api.get("branches/topic")["commit"]["sha"], api.sha)
            self.assertEqual([branch["name"] for branch in api.get(f"commits/{api.sha}/branches-where-head")], ["topic"])
            self.assertEqual(api.get("branches/none", status=404)["message"], "Branch not found")
            self.assertEqual([(tag["name"], tag["commit"]["sha"]) for tag in api.get("tags")],
                             [("v1.10", self.id_of("main")), ("v1.9", self.id_of("v1.9"))])
        self.assertEqual(self.github.requests, [])

    def test_commits_come_in_pages(self):
        with self.api() as api:
            first = api.send("GET", "commits?sha=topic&per_page=2")
            self.assertEqual((subjects(first.json), set(first.links)), (["Third", "Second"], {"next", "last"}))
            second = api.send("GET", first.links["next"])
            self.assertEqual((subjects(second.json), set(second.links)), (["First", "Change"], {"prev", "next", "last", "first"}))
            self.assertEqual(set(api.send("GET", second.links["last"]).links), {"prev", "first"})
            self.assertEqual(api.get("commits?page=99999999999999999999"), [])
            self.assertEqual(subjects(api.get("commits"))[0], "Main")
            self.assertEqual(subjects(api.get("commits?sha=topic&path=kept")), ["First", "Change"])
            self.assertEqual(api.get("commits?author=nobody") + api.get("commits?until=2001-01-01T00:00:00Z"), [])

    def test_a_commit_in_each_media_type(self):
        with self.api() as api:
            commit = api.get(f"commits/{self.id_of('HEAD~2')[:8]}")
            self.assertEqual(commit["stats"], {"additions": 1, "deletions": 0, "total": 1})
            self.assertEqual(commit["files"][0]["patch"], "@@ -1,2 +1,3 @@\n one\n two\n+three")
            self.assertEqual(api.get("commits/heads/topic")["commit"]["message"], "Third\n\nBody")
            self.assertEqual(statuses(api.get("commits/v1.9~1")["files"]), {"ci.lua": "added"})
            self.assertEqual(api.send("GET", "commits/v1.10", **media("sha")).body.decode(), self.id_of("main"))
            self.assertEqual(api.send("GET", "commits/topic~2", **media("v3.diff")).body.decode(),
                             self.sh("git diff HEAD~3 HEAD~2"))
            self.assertIn(b"Subject: [PATCH] First", api.send("GET", "commits/topic~2", **media("patch")).body)
            self.assertIn("No commit found", api.get("commits/none", status=422)["message"])

    def test_a_comparison_starts_at_the_merge_base(self):
        with self.api() as api:
            compared = api.get("compare/main...acme:topic")
            self.assertEqual([compared[key] for key in ("status", "ahead_by", "behind_by")], ["diverged", 3, 1])
            self.assertEqual(compared["merge_base_commit"]["sha"], self.id_of("v1.9"))
            self.assertEqual((subjects(compared["commits"]), statuses(compared["files"])),
                             (["First", "Second", "Third"], CHANGES))
            self.assertEqual(subjects(api.get("compare/main...topic?per_page=2&page=2")["commits"]), ["Third"])
            self.assertEqual([api.get(f"compare/{sides}")["status"] for sides in ("v1.9...main", "main...v1.9", "main...main")],
                             ["ahead", "behind", "identical"])
            api.get("compare/main...none", status=404)

    def test_contents(self):
        self.write("README.md", "Read me")
        (self.repo / "large").write_bytes(b"x" * (2 << 20))
        with self.api() as api:
            def content(path):
                return base64.b64decode(api.get(f"{path}?ref={api.sha}")["content"])
            self.assertEqual([content("contents/binary"), content("contents/dir/link"), content("readme")],
                             [b"\0\1\377", b"one\ntwo\nthree\n", b"Read me"])
            self.assertEqual(base64.b64decode(api.get("contents/kept")["content"]), b"one\ntwo\n")
            self.assertEqual(api.get("contents/outside?ref=topic")["target"], "/etc/passwd")
            listed = api.get("contents/dir?ref=topic")
            self.assertEqual([(entry["path"], entry["type"]) for entry in listed],
                             [("dir/link", "symlink"), ("dir/né w", "file")])
            self.assertEqual(api.get(listed[1]["url"])["name"], "né w")
            self.assertIn("on-main", [entry["name"] for entry in api.get("contents/")])
            self.assertEqual(api.get("contents/large?ref=topic")["encoding"], "none")
            self.assertEqual(len(api.send("GET", "contents/large?ref=topic", **media("raw+json")).body), 2 << 20)
            api.get("contents/binary", status=404)
            with tarfile.open(fileobj=io.BytesIO(api.send("GET", "tarball/topic").body)) as archive:
                self.assertIn(f"acme-app-{api.sha[:7]}/large", archive.getnames())

    def test_objects_and_refs(self):
        with self.api() as api:
            tree = api.get(api.get(f"git/commits/{api.sha}")["tree"]["url"] + "?recursive=1")["tree"]
            self.assertEqual([entry["path"] for entry in tree],
                             ["binary", "ci.lua", "dir", "dir/link", "dir/né w", "kept", "outside"])
            self.assertEqual(base64.b64decode(api.get(tree[0]["url"])["content"]), b"\0\1\377")
            self.assertEqual(len(api.get("git/trees/topic:dir")["tree"]), 2)
            self.assertEqual(api.send("GET", f"git/blobs/{self.id_of('v1.9:gone')}", **media("raw")).body, b"gone\n")
            tag = api.get(api.get("git/ref/tags/v1.10")["object"]["url"])
            self.assertEqual((tag["tag"], tag["message"], tag["object"]["sha"]), ("v1.10", "Ten\n", self.id_of("main")))
            for path in ("git/matching-refs/tags/v1", "git/refs/tags"):
                self.assertEqual([ref["ref"] for ref in api.get(path)], ["refs/tags/v1.10", "refs/tags/v1.9"])
            self.assertEqual(api.get("git/refs/heads/topic")["object"]["sha"], api.sha)
            api.get("git/ref/tags/v1", status=404)

    def test_the_pull_request_has_the_uncommitted_work(self):
        self.write("uncommitted", "new\n")
        with self.api("--event", "pull_request") as api:
            pull = api.get("pulls/1")
            self.assertEqual((pull["head"]["ref"], pull["base"]["ref"], pull["changed_files"]), ("topic", "main", 7))
            files = api.get("pulls/1/files")
            self.assertEqual(statuses(files), CHANGES | {"uncommitted": "added"})
            self.assertEqual([file.get("previous_filename") for file in api.get("pulls/1/files?per_page=1&page=3")], ["old name"])
            self.assertEqual(subjects(api.get("pulls/1/commits")), ["First", "Second", "Third", "Third"])
            self.assertIn(b"+++ b/uncommitted", api.send("GET", "pulls/1", **media("diff")).body)
            for path, numbers in (("pulls", [1]), ("pulls?head=acme:topic", [1]), ("pulls?state=closed", []), ("issues", [1]),
                                  ("commits/topic~1/pulls", [1]), (f"commits/{api.sha}/pulls", [1]), ("commits/main/pulls", [])):
                self.assertEqual([found["number"] for found in api.get(path)], numbers, path)
            self.assertIn("pull_request", api.get("issues/1"))
            self.assertEqual(api.get("issues/1/comments") + api.get("pulls/1/reviews"), [])

    def test_the_run_with_its_jobs_artifacts_and_caches(self):
        self.jobs('wf.checkout(), wf.upload({ name = "files", path = "kept" }),'
                  'wf.step({ run = function(ctx) ctx:cache_save({ key = "one", path = "kept" }) end }),')
        with self.api(last="b") as first:
            first.end()
            api = self.client("b")
            run = api.get(f"actions/runs/{api.run}")
            self.assertEqual([run[key] for key in ("name", "status", "head_sha", "path")],
                             ["CI", "in_progress", api.sha, "ci.lua"])
            self.assertEqual(api.get(run["workflow_url"])["name"], "CI")
            self.assertEqual([api.get(f"actions/workflows/ci.lua/runs?{query}")["total_count"]
                              for query in ("", "status=success")], [1, 0])
            jobs = api.get(run["jobs_url"])["jobs"]
            self.assertEqual([(job["name"], job["status"], job["conclusion"], len(job["steps"])) for job in jobs],
                             [("a", "completed", "success", 4), ("b", "in_progress", None, 1)])
            self.assertEqual([api.get(jobs[0][key])["name"] for key in ("url", "check_run_url")], ["a", "a"])

            artifact, = api.get(run["artifacts_url"])["artifacts"]
            address = api.send("GET", artifact["archive_download_url"], status=302).headers["location"]
            self.assertEqual(zipfile.ZipFile(io.BytesIO(api.send("GET", address, token=None).body)).namelist(), ["kept"])
            api.call("DELETE", artifact["url"])
            api.get(artifact["url"], status=404)

            self.assertEqual([cache["key"] for cache in api.get("actions/caches?key=o")["actions_caches"]], ["one"])
            api.call("DELETE", "actions/caches?key=one")
            self.assertEqual(api.get("actions/caches")["total_count"], 0)
