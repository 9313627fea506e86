"""Cache tiers in a folder and on a server that goes wrong."""

from faulty_http import NetworkCase, Server
from object_store_suite import TierChecks


class Folder(TierChecks, NetworkCase):
    has_conditional_writes = True
    variant = "folder"

    def setUp(self):
        super().setUp()
        self.place = self.scratch / "shared"

    def entries(self, folder=None):
        return sorted(path.name.split("_-")[0] for path in (folder or self.place).rglob("*.wfrun.json"))

    def test_a_hit_is_copied_to_the_tiers_before_it_that_can_be_written(self):
        self.tiers("~/../shared")
        self.saver("k")
        self.run_it()
        frozen, near, far = (self.scratch / name for name in ("frozen", "near", "far"))
        self.tiers(f"{{ url: {frozen}, read-only: true }}", near, self.place, far)
        self.other_machine("second")
        self.restorer("k")
        self.run_it(trace=["k", "k"])
        self.assertEqual([self.entries(folder) for folder in (frozen, near, far)], [[], ["k"], []])

    def test_uncommitted_changes_read_the_tiers_but_never_write_them(self):
        self.tiers(self.place)
        self.saver("k")
        self.write("change", "")
        self.run_it("--publish", has=["not shared"])
        self.assertFalse(self.place.exists())
        self.commit()
        self.run_it()
        self.assertEqual(self.entries(), ["k"])
        self.tiers(self.scratch / "near", self.place)
        self.other_machine("second")
        self.restorer("k")
        self.write("change", "more")
        self.run_it("--offline", trace=["k", "k"])
        self.assertFalse((self.scratch / "near").exists())

    def test_a_pull_request_and_a_run_that_does_not_publish_leave_the_tiers_alone(self):
        self.tiers(self.place)
        self.saver("k")
        self.commit()
        self.run_it("--no-publish", has=["since the run does not publish"])
        self.sh("git clone -q --bare . ../origin; git remote set-url origin $PWD/../origin")
        self.sh("git push -q origin HEAD:refs/pull/7/head")
        self.other_machine("second")
        self.run_it("--ref", "refs/pull/7/head", has=["since the source is a pull request's"])
        self.assertFalse(self.place.exists())

    def test_a_key_with_the_commit_does_not_match_other_source(self):
        self.tiers(self.place)
        self.steps('wf.cache({ key = "k-${{ github.sha }}", path = "f" }), wf.step({ run = [[ls >> "$TRACE"; touch f]] })')
        self.commit()
        self.run_it(trace=[])
        self.other_machine("second")
        self.write("change", "")
        self.run_it(trace=[])

    def test_an_exact_key_in_a_tier_beats_a_local_prefix(self):
        self.tiers(self.place)
        self.saver("k")
        self.run_it()
        self.other_machine("second")
        self.saver("k-later")
        self.run_it()
        self.restorer("k")
        self.run_it(trace=["k", "k"])

    def test_repositories_are_kept_apart(self):
        self.tiers(self.place)
        self.saver("k")
        self.run_it()
        self.sh("git remote set-url origin https://github.com/another/project.git")
        self.restorer("k")
        self.run_it(trace=["nil", ""])

    def test_a_damaged_entry_is_a_miss_and_is_then_replaced(self):
        self.tiers(self.place)
        self.steps('wf.cache({ key = "k", path = "f" }), wf.step({ run = [[ls >> "$TRACE"; seq 999 > f]] })')
        self.commit()
        self.run_it()
        damages = [("*.tar.zst", lambda path: path.write_bytes(path.read_bytes()[:-9])),
                   ("*.tar.zst", lambda path: path.unlink()), ("*.json", lambda path: path.write_text('{"sha256": "../x"'))]
        for number, (pattern, damage) in enumerate(damages):
            damage(next(self.place.rglob(pattern)))
            self.other_machine(f"finder-{number}")
            self.run_it(trace=[], has=["counts as a miss"])
            self.other_machine(f"later-{number}")
            self.run_it(trace=["f"], lacks=["warning"])

    def test_a_damaged_local_entry_comes_again_from_a_tier(self):
        self.tiers(self.place)
        self.saver("k")
        self.run_it()
        next(self.state.glob("cache/*/*/*/files.tar.zst")).write_bytes(b"rubbish")
        self.restorer("k")
        self.run_it(trace=["k", "k"], has=["was dropped"])

    def test_bad_settings_name_their_place(self):
        self.steps("")
        for tier, cause in (("ftp://user:plum@host/x", "neither a folder"), ("s3://", "bucket's name"),
                            ("{ url: /x, readonly: true }", "read-only"), ("{ read-only: true }", "url"),
                            ("{ url: /x, timeout-seconds: 0 }", "timeout-seconds"), ("{ url: /x, profile: p }", "s3://")):
            self.tiers(tier)
            self.run_it(status=2, has=["config.yml:2:", cause], lacks=["plum"])


class Http(TierChecks, NetworkCase):
    variant = "http"

    def setUp(self):
        super().setUp()
        self.server = Server(self)
        self.place = f"{{ url: '{self.server.url}/cache', timeout-seconds: 60 }}"

    def test_a_tier_that_hangs_costs_one_request_and_one_warning(self):
        self.tiers(f"{{ url: '{self.server.url}', timeout-seconds: 1 }}", self.scratch / "shared")
        self.server.fail("", *["hang"] * 9)
        self.steps("""wf.cache({ key = "a", restore_keys = "b", path = "f" }), wf.cache({ key = "c", path = "f" }),
                      wf.step({ run = "touch f" })""")
        self.commit()
        self.run_it(has=["is skipped for the rest of this run", "stalled"])
        self.wait_until(lambda: self.server.requests, "the request is noted")
        self.assertEqual((len(self.server.requests), len(self.json("show")["notes"])), (1, 1))
        self.assertEqual(len(list((self.scratch / "shared").rglob("*.wfrun.json"))), 2)

    def test_every_failure_is_a_miss_with_a_warning(self):
        self.tiers(self.place)
        self.saver("k")
        self.run_it()
        self.restorer("k")
        for number, (where, fault) in enumerate((("json", 403), ("json", 429), ("zst", 500), ("zst", "cut"))):
            self.other_machine(f"state-{number}")
            self.server.fail(f"GET {where}", fault)
            self.run_it(trace=["nil", ""], has=["warning: the cache tier"])
            self.assertEqual(list(self.state.glob("cache/*/*/*")), [])
        self.run_it(trace=["k", "k"])

    def test_a_tier_that_refuses_writes_is_still_read(self):
        self.tiers(self.place)
        self.saver("k")
        self.run_it()
        self.other_machine("second")
        self.server.fail("PUT", 403)
        self.function("""ctx:sh("touch out") ctx:cache_save({ path = "out", key = "new" }) ctx:sh("rm out")
                         note(ctx:cache_restore({ path = "out", key = "k" }))""")
        self.commit()
        self.run_it(trace=["k"], has=["is not written to", "403"])

    def test_a_damaged_entry_gives_way_on_a_server_without_delete(self):
        self.tiers(self.place)
        self.server.deletes = False
        self.steps('wf.cache({ key = "k", path = "f" }), wf.step({ run = [[ls >> "$TRACE"; seq 999 > f]] })')
        self.commit()
        self.run_it()
        self.server.files[next(name for name in self.server.files if name.endswith(".zst"))] = b"rubbish"
        self.other_machine("second")
        self.run_it(trace=[], has=["is damaged"])
        self.other_machine("third")
        self.run_it(trace=["f"])

    def test_offline_it_is_not_asked_and_its_token_is_never_kept(self):
        self.tiers(f"{{ url: '{self.server.url}', token-env: CACHE_TOKEN, timeout-seconds: 60 }}")
        self.env["CACHE_TOKEN"] = "plum-orchard-77"
        self.saver("k")
        self.run_it("--offline", lacks=["warning"])
        self.assertEqual(self.server.requests, [])
        self.run_it(lacks=["plum"])
        self.assertEqual({request.headers["Authorization"] for request in self.server.requests}, {"Bearer plum-orchard-77"})
        self.assertEqual(self.stored_files_with("plum-orchard-77"), [])
