"""Cache tiers, uploads and ccache against nginx and MinIO."""

import html
import re
import uuid

import real_stores
from faulty_http import NetworkCase
from object_store_suite import TierChecks, UploadChecks


class Nginx(NetworkCase):
    variant = "nginx"

    def setUp(self):
        super().setUp()
        self.url, files = real_stores.nginx()
        path = f"private/{uuid.uuid4().hex}/deep"
        self.folder = files / path
        self.place = self.url.replace("//", f"//{real_stores.USER}:{real_stores.PASSWORD}@") + f"/{path}"

    def objects(self):
        return sorted(path.name for path in self.folder.iterdir())


class Minio(NetworkCase):
    variant = "minio"

    def setUp(self):
        super().setUp()
        self.env |= real_stores.minio()
        self.bucket = uuid.uuid4().hex
        real_stores.s3(self.bucket, "-X", "PUT")
        self.place = f"s3://{self.bucket}/a b+c"

    def objects(self):
        keys = re.findall("<Key>(.*?)</Key>", real_stores.s3(f"{self.bucket}?list-type=2"))
        return sorted(html.unescape(key).removeprefix("a b+c/") for key in keys)


class Patient:
    def tiers(self, *tiers):
        super().tiers(*(f"{{ url: '{tier}', timeout-seconds: 100 }}" for tier in tiers))


class NginxTier(TierChecks, Patient, Nginx):
    def test_a_wrong_password_is_a_warning_that_does_not_show_it(self):
        self.tiers(self.place.replace(real_stores.PASSWORD, "wrong-plum"))
        self.saver("k")
        self.run_it(has=["HTTP 401", "is skipped"], lacks=["plum"])
        self.assertEqual(self.stored_files_with("plum"), [])

    def test_ccache_shares_its_results_but_not_offline(self):
        self.write("it.c", "int main(void) { return 0; }\n")
        remote = f"{self.url}/auto/{uuid.uuid4().hex}|connect-timeout=60000|operation-timeout=60000"
        self.steps(f"""wf.checkout(), require("wfrun.ccache").step({{ remote = "{remote}" }}),
                       wf.step({{ run = "gcc -c it.c; gcc it.o; ./a.out" }})""")
        self.run_it(has=["ccache: 0 of 1 hits"])
        self.other_machine("second")
        self.run_it(has=["ccache: 1 of 1 hits (100%), with the remote tier"])
        self.other_machine("third")
        self.run_it("--offline", has=["ccache: 0 of 1 hits"])


class NginxUploads(UploadChecks, Nginx):
    def test_a_published_file_can_be_fetched_by_its_url(self):
        self.function(f"""ctx:sh("seq 500000 > list.txt")
            ctx:upload({{ path = "list.txt", archive = false, to = "{self.place}" }})
            ctx:fetch({{ url = "{self.place}/list.txt", path = "copy" }})
            ctx:sh("cmp list.txt copy")""")
        self.run_it("--publish", lacks=[real_stores.PASSWORD, "trying again"])


class MinioTier(TierChecks, Patient, Minio):
    has_conditional_writes = True

    def test_a_missing_bucket_is_a_warning(self):
        self.tiers("s3://no-such-bucket")
        self.saver("k")
        self.run_it(has=["NoSuchBucket", "is skipped"])


class MinioUploads(UploadChecks, Minio):
    def test_a_large_file_goes_in_parts(self):
        self.uploader('head -c 40M /dev/urandom > big; sha256sum big >> "$TRACE"', 'path = "big", archive = false')
        self.run_it()
        self.assertRegex(real_stores.s3(f"{self.bucket}/a%20b%2Bc/big", "--head"), r'(?i)etag: "\w+-3"')
        self.other_machine("second")
        self.downloader('name = "big"', "sha256sum big")
        self.run_it(trace=self.trace())

    def test_a_folder_from_another_client_is_listed_over_several_pages(self):
        real_stores.s3(f"{self.bucket}/a%20b%2Bc/tree/[1-1100]", "-X", "PUT", "--parallel", "--no-progress-meter")
        self.downloader('name = "tree"', "ls | wc -l")
        self.run_it(trace=["1100"])

    def test_a_wrong_key_or_bucket_fails_the_step(self):
        self.uploader("touch f", 'path = "f"')
        self.run_it("--env", "AWS_SECRET_ACCESS_KEY=wrong", status=1, has=["HTTP 403, SignatureDoesNotMatch"])
        self.place = "s3://no-such-bucket"
        self.uploader("touch f", 'path = "f"')
        self.run_it(status=1, has=["NoSuchBucket"], lacks=[real_stores.PASSWORD])
        self.assertEqual(self.stored_files_with(real_stores.PASSWORD), [])

    def test_temporary_credentials_work_from_a_profile(self):
        answer = real_stores.s3("", "-d", "Action=AssumeRole&Version=2011-06-15", service="sts")
        key, secret, token = (re.search(f"<{name}>(.*?)<", answer)[1]
                              for name in ("AccessKeyId", "SecretAccessKey", "SessionToken"))
        self.write("../home/.aws/credentials", f"[default]\naws_access_key_id={key}\naws_secret_access_key={secret}\n"
                   f"aws_session_token={token}\n")
        del self.env["AWS_ACCESS_KEY_ID"]
        self.uploader("touch f", 'path = "f", archive = false')
        self.run_it()
        self.assertIn("f", self.objects())
