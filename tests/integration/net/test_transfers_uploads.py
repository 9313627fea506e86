"""Uploads to a folder, and to HTTP and S3 servers that go wrong."""

from urllib.parse import parse_qsl

from faulty_http import NetworkCase, Server
from object_store_suite import UploadChecks


class Folder(UploadChecks, NetworkCase):
    variant = "folder"

    def setUp(self):
        super().setUp()
        self.place = self.scratch / "store/deep"

    def objects(self):
        return sorted(path.name for path in self.place.iterdir())

    def test_names_and_addresses_are_checked(self):
        for call, cause in ((f'upload({{ name = "../x", path = "f", to = "{self.place}" }})', "is not valid"),
                            (f'upload({{ name = "x.wfrun.json", path = "f", to = "{self.place}" }})', "is not valid"),
                            (f'download({{ name = "../x", from = "{self.place}" }})', "is not valid"),
                            ('upload({ path = "f", to = "gs://bucket" })', "neither a folder"),
                            ('upload({ path = "f", to = "s3://bucket/../other" })', "'..'"),
                            ('upload({ path = "f", to = "f/below" })', "Not a directory")):
            self.function(f'ctx:sh("touch f") ctx:{call}')
            self.run_it("--publish", status=1, has=[cause])
        self.assertFalse(self.place.parent.exists())

    def test_a_damaged_artifact_gives_an_error_and_no_files(self):
        self.uploader("seq 99999 > f", 'name = "a", path = "f"')
        self.run_it()
        archive = next(self.place.glob("*.tar.zst"))
        archive.write_bytes(archive.read_bytes()[:-1])
        self.function(f'note(pcall(ctx.download, ctx, {{ name = "a", from = "{self.place}" }})) note(#ctx:glob("*"))')
        self.run_it()
        self.assertRegex("\n".join(self.trace()), r"^false .*is damaged.*\n0$")

    def test_one_name_may_go_to_two_places_and_is_an_artifact_of_the_run_too(self):
        self.function(f"""ctx:sh("touch f")
            for _, to in ipairs({{ "{self.place}", "file://{self.place}2" }}) do
              note(ctx:upload({{ path = "f", to = to }}).published)
            end
            ctx:download({{ name = "artifact", path = "in" }}) note(ctx:glob("in/*")[1])""")
        self.run_it("--publish", trace=["true", "true", "in/f"])
        self.assertEqual(len(self.json("artifacts")), 2)

    def test_a_rerun_that_publishes_still_gets_what_a_reused_job_kept_local(self):
        self.lua(f"""return wf.workflow({{ jobs = {{
            wf.job("build", {{ steps = {{ wf.step({{ run = "echo $TEXT > f" }}),
                wf.upload({{ name = "a", path = "f", to = "{self.place}" }}) }} }}),
            wf.job("test", {{ needs = "build", steps = {{ wf.download({{ name = "a", from = "{self.place}" }}),
                wf.step({{ run = 'cat f >> "$TRACE"; false' }}) }} }}) }} }})""")
        self.commit()
        self.run_it("--env", "TEXT=ci", status=1, trace=["ci"])
        self.write("change", "")
        self.run_it("--env", "TEXT=mine", status=1, trace=["mine"])
        self.commit()
        self.wfrun("rerun", "--failed", "--current", status=1, has=["from this run's local copy"])
        self.assertEqual(self.trace(), ["mine"] * 2)


class Http(UploadChecks, NetworkCase):
    variant = "http"

    def setUp(self):
        super().setUp()
        self.server = Server(self)
        self.place = self.server.url.replace("//", "//user:plum-orchard-77@") + "/builds"

    def objects(self):
        return sorted(name.removeprefix("/builds/") for name in self.server.files)

    def test_an_upload_is_retried_and_one_that_fails_fails_its_step(self):
        self.uploader("touch f", 'name = "a", path = "f"')
        self.server.fail("PUT", 403)
        self.run_it(status=1, has=["'a' was not published", "HTTP 403"], lacks=["plum"])
        self.assertEqual((self.objects(), self.json("artifacts")), ([], []))
        self.server.fail("PUT", 500, 503)
        self.run_it(has=["trying again", "published to"], lacks=["plum"])
        self.assertEqual([path for path in self.stored_files_with("plum-orchard-77") if "/sources/" not in path], [])
        self.run_it("--offline", "--publish", status=1, has=["--offline"])

    def test_a_server_that_only_takes_uploads_will_do(self):
        self.uploader("touch f", 'path = "f", archive = false')
        self.server.fail("GET", *[405] * 9)
        self.run_it(has=["published to"])
        self.assertEqual(self.objects(), ["f", "f.wfrun.json"])

    def test_a_cut_download_resumes_and_is_then_there_without_the_server(self):
        self.uploader("seq 99999 > f", 'name = "a", path = "f"')
        self.run_it()
        self.downloader('pattern = "a*"', "wc -l < a/f")
        self.run_it("--offline", status=1, has=["is not stored"])
        self.server.fail("GET zst", "cut")
        self.run_it(trace=["99999"])
        self.assertIsNotNone(self.server.requests[-1].headers["Range"])
        self.server.requests.clear()
        self.run_it("--offline", trace=["99999"], lacks=["warning"])
        self.assertEqual(self.server.requests, [])
        self.downloader('name = "a"', "wc -l < f")
        self.server.fail("GET", 403)
        self.run_it(status=1, has=["HTTP 403"])
        self.server.stop()
        self.assertRegex(self.run_it(trace=["99999"], status=3), r"warning: using the stored copy of .*/a, fetched \d+ \w+ ago")


class Bucket(Server):
    """Only what the real server of tests/servers cannot be made to do: short pages, and failures."""

    def answer(self, request):
        query = dict(parse_qsl(request.query, keep_blank_values=True))
        if "uploads" in query:
            return 200, b"<InitiateMultipartUploadResult><UploadId>a+b</UploadId></InitiateMultipartUploadResult>", {}
        if "uploadId" in query:
            return 200, b"", {"ETag": '"part"'}
        if "list-type" not in query:
            return super().answer(request)
        keys = sorted(key for key in (name.split("/", 2)[2] for name in self.files)
                      if key.startswith(query["prefix"]) and f"+/{key}" > query.get("continuation-token", ""))
        page = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys[:2])
        if keys[2:]:
            page += f"<IsTruncated>true</IsTruncated><NextContinuationToken>+/{keys[1]}</NextContinuationToken>"
        return 200, f"<ListBucketResult>{page}</ListBucketResult>".encode(), {}


class S3(NetworkCase):
    def setUp(self):
        super().setUp()
        self.server = Bucket(self, {f"/bucket/p/tree/sub/{n}": b"" for n in range(5)} | {"/bucket/p/file": b""})
        self.env |= {"AWS_ENDPOINT_URL": self.server.url, "AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "plum-77"}

    def signer(self, *args):
        self.run_it(*args, lacks=["plum"])
        headers = self.server.requests[-1].headers
        key, _, region = headers["Authorization"].split("Credential=")[1].split("/")[:3]
        return key, region, headers["x-amz-security-token"]

    def test_listings_are_followed_and_cannot_lead_outside(self):
        self.function('ctx:download({ name = "tree", from = "s3://bucket/p" }) note(#ctx:glob("sub/*"))')
        self.run_it(trace=["5"])
        self.server.files["/bucket/p/tree/../../escape"] = b""
        self.run_it(status=1, has=["points outside"])

    def test_credentials_come_from_the_step_the_variables_or_a_profile(self):
        self.function('ctx:download({ name = "file", from = "s3://bucket/p" })')
        self.write("../home/.aws/credentials", "[default]\naws_access_key_id = filed\naws_secret_access_key = plum-1\n"
                   "[ci]\naws_access_key_id=ci\naws_secret_access_key=plum-2\naws_session_token=plum-3=\n")
        self.write("../home/.aws/config", f"# note\n[profile ci]\nregion = eu-west-1\ns3 =\n  endpoint_url = {self.server.url}\n")
        self.env |= {"AWS_SESSION_TOKEN": "plum-4", "AWS_REGION": "ap-east-1"}
        self.assertEqual(self.signer(), ("key", "ap-east-1", "plum-4"))
        self.assertEqual(self.signer("--env", "AWS_ACCESS_KEY_ID=step"), ("step", "ap-east-1", None))
        for name in ("AWS_ACCESS_KEY_ID", "AWS_REGION"):
            del self.env[name]
        self.assertEqual(self.signer(), ("filed", "us-east-1", None))
        self.env |= {"AWS_ENDPOINT_URL_S3": self.server.url, "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
        self.assertEqual(self.signer("--env", "AWS_PROFILE=ci"), ("ci", "eu-west-1", "plum-3="))
        self.assertEqual(self.stored_files_with("plum-"), [])
        self.run_it("--env", "AWS_PROFILE=absent", status=1, has=["no AWS profile 'absent'"])
        (self.home / ".aws/credentials").unlink()
        self.run_it(status=1, has=["no AWS credentials"])

    def test_a_tiers_profile_brings_its_own_endpoint(self):
        self.write("../home/.aws/config", "[profile cache]\naws_access_key_id = tier\naws_secret_access_key = plum\n"
                   f"endpoint_url = {self.server.url}\n")
        self.env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:1"
        self.tiers("{ url: 's3://bucket', profile: cache, timeout-seconds: 60 }")
        self.function('ctx:cache_restore({ path = "f", key = "k" })')
        self.assertEqual(self.signer(), ("tier", "us-east-1", None))

    def test_yaml_does_not_get_the_users_credentials(self):
        self.write("../home/.aws/credentials", "[default]\naws_access_key_id = filed\naws_secret_access_key = plum\n")
        self.yaml_steps("- {uses: wfrun/download@v1, with: {name: file, from: 's3://bucket/p'}}")
        self.run_it("--env", "AWS_ENDPOINT_URL", status=1, has=["no AWS credentials"])

    def test_a_bucket_in_another_region_is_found(self):
        self.function('ctx:download({ name = "file", from = "s3://bucket/p" })')
        self.server.fail("GET", (301, b"", {"x-amz-bucket-region": "eu-north-1"}))
        self.assertEqual(self.signer(), ("key", "eu-north-1", None))

    def test_a_multipart_upload_that_fails_or_is_cancelled_is_aborted(self):
        self.function('ctx:sh("head -c 17M /dev/urandom > f") ctx:upload({ path = "f", to = "s3://bucket/new" })')
        self.commit()

        def last_request():
            return [(request.method, request.query) for request in self.server.requests if request.method != "PUT"][-1]

        self.server.fail("POST uploadId", (200, b"  <Error><Code>InternalError</Code><Message>Sorry</Message></Error>"))
        self.run_it(status=1, has=["InternalError: Sorry"])
        self.assertEqual(last_request(), ("DELETE", "uploadId=a%2Bb"))
        self.server.fail("partNumber=2", "hang")
        run = self.start()
        self.wait_until(lambda: not self.server.faults, "the part is on its way")
        self.interrupt(run)
        self.assertEqual(last_request(), ("DELETE", "uploadId=a%2Bb"))
        self.assertEqual([name for name in self.server.files if "/new/" in name], [])
