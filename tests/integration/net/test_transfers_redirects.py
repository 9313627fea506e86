"""Servers that redirect: to where the files really are, or to a sign-in page."""

from faulty_http import NetworkCase, Server, digest

PAGE = 200, b"\n<!DOCTYPE html><title>Sign in</title>", {}
SIGN_IN_ANSWERS = (PAGE, (200, b"Sign in", {"Content-Type": "text/html; charset=utf-8"}),
                   (200, b'{"error": "sign in"}', {}), (200, b"", {}))


class Redirects(NetworkCase):
    def setUp(self):
        super().setUp()
        self.server = Server(self)
        self.place = f"{self.server.url}/builds"

    def demand_sign_in(self, status, answer=PAGE, where="/login"):
        self.server.front = lambda request: answer if request.path == where else (status, b"", {"Location": where})

    def upload(self, place=None, **checks):
        self.function(f'ctx:sh("seq 9999 > f") ctx:upload({{ path = "f", archive = false, to = "{place or self.place}" }})')
        self.run_it("--publish", **checks)

    def test_an_upload_that_ends_at_a_sign_in_page_has_failed(self):
        for status in (301, 302, 303, 307, 308):
            for answer in SIGN_IN_ANSWERS:
                self.demand_sign_in(status, answer)
                self.upload(status=1, has=["'f' was not published", f"{self.server.url}/login; is that a sign-in page?"])
        self.demand_sign_in(307, where="/login/")
        self.upload(status=1, has=["sign-in page"])
        self.assertEqual((self.server.files, self.json("artifacts")), ({}, []))

    def test_an_earlier_upload_does_not_pass_for_the_new_one(self):
        self.server.files["/builds/f"] = b"1\n2\n"
        self.server.fail("PUT /builds/f", (303, b"", {"Location": "/builds/f"}))
        self.upload(status=1, has=["cannot be read back"])

    def test_a_page_in_place_of_the_answer_is_no_better(self):
        self.server.front = lambda request: PAGE
        self.upload(status=1, has=["sign-in page"])
        self.env |= {"AWS_ENDPOINT_URL": self.server.url, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "plum-orchard"}
        self.upload("s3://bucket/builds", status=1, has=["sign-in page"])
        self.demand_sign_in(307)
        self.upload("s3://bucket/builds", status=1, has=["HTTP 307"])

    def test_an_upload_follows_a_place_that_has_moved(self):
        for status in (301, 302, 307, 308):
            moved = Server(self)
            self.server.front = lambda request: (status, b"", {"Location": f"{moved.url}/new{request.path}"})
            self.upload(has=["published to"])
            self.assertEqual(moved.files["/new/builds/f"].split()[-1], b"9999")
            self.assertNotIn(("GET", "/new/builds/f"), [(request.method, request.path) for request in moved.requests])

    def test_a_doubtful_answer_will_do_if_the_file_is_there(self):
        def store_and_show_a_page(request):
            if request.method == "PUT":
                self.server.files[request.path] = request.body
                return 303, b"", {"Location": "/thanks"}
            return PAGE if request.path == "/thanks" else None
        self.server.front = store_and_show_a_page
        self.upload(has=["published to"])
        self.assertEqual(self.server.files["/builds/f"].split()[-1], b"9999")

    def test_a_server_that_only_takes_uploads_may_hand_them_on(self):
        blobs = Server(self)
        blobs.front = lambda request: (200, b"", {})
        self.server.front = lambda request: (307, b"", {"Location": f"{blobs.url}/7"}) if request.method == "PUT" else (403,)
        self.upload(has=["published to"])
        self.assertEqual(blobs.requests[0].body.split()[-1], b"9999")

    def test_a_cache_tier_behind_a_sign_in_page_is_not_said_to_have_the_entry(self):
        self.tiers(self.place)
        self.function('ctx:sh("touch f") note(ctx:cache_save({ path = "f", key = "k" }))')
        self.commit()
        self.demand_sign_in(302)
        self.run_it(trace=["true"], has=["warning", "sign-in page"], lacks=["copied it"])

    def test_a_sign_in_page_is_not_taken_for_a_download(self):
        self.demand_sign_in(302)
        for call in (f'fetch("{self.place}/sdk.tar")', f'download({{ name = "sdk.tar", from = "{self.place}" }})'):
            self.function(f'note(pcall(function() ctx:{call} end)) note(#ctx:glob("*"))')
            self.run_it()
            self.assertRegex("\n".join(self.trace()), r"^false .*/login, which answered with a web page.*\n0$")

    def test_a_page_can_still_be_fetched(self):
        self.demand_sign_in(302)
        for keys in (f'url = "{self.place}/a", sha256 = "{digest(PAGE[1])}"', f'url = "{self.place}/login"',
                     f'url = "{self.place}/a", headers = {{ Accept = "text/html" }}'):
            self.function(f"note(ctx:fetch({{ {keys} }}).sha256)")
            self.run_it(trace=[digest(PAGE[1])])

    def test_ctx_http_raises_if_a_write_ends_at_a_page(self):
        self.function(f"""note(ctx:http("{self.place}").status,
                 ctx:http({{ url = "{self.place}", body = "", check = false }}).status)
            note(ctx:http({{ url = "{self.place}", body = "" }}).json.id)""")
        self.demand_sign_in(302)
        self.run_it(status=1, trace=["200 200"], has=["sign-in page"])
        self.demand_sign_in(303, (200, b'{"id": 7}', {"Content-Type": "application/json"}), "/builds/7")
        self.run_it(trace=["200 200", "7"])

    def test_a_webhook_that_never_got_the_news_is_reported(self):
        self.write("../home/.config/wfrun/config.yml", f"notify: {{webhook: '{self.server.url}/plum'}}")
        self.steps('wf.step({ run = "false" })')
        self.commit()
        for status, answer in ((302, (200, b"ok", {})), (307, PAGE)):
            self.demand_sign_in(status, answer)
            self.run_it("--cron", status=1, has=["webhook failed", "redirected"], lacks=["plum"])
        self.demand_sign_in(308, (200, b"ok", {}), "/new-hook")
        self.run_it("--cron", status=1, lacks=["webhook failed"])
        self.assertIn(b'"status":"failure"', self.server.requests[-1].body)
