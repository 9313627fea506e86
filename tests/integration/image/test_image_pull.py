"""Pulling images from a registry that misbehaves. tests/servers has the real one."""

import json
import random
import signal
import threading

import oci
from faulty_registry import Registry, basic
from image_case import ImageCase
from oci import file

NOISE = random.Random(1).randbytes(100_000).hex()
IMAGE = oci.Image([[file("base")], [file("noise", NOISE)]])
LAST = IMAGE.layers[1]


class Pulls(ImageCase):
    def setUp(self):
        super().setUp()
        self.registry = Registry(self)
        self.name = self.registry.publish(IMAGE)

    def assert_pulls(self, **checks):
        self.images("pull", self.name, **checks)
        self.assertEqual(self.view(self.name), {"base": "644 ", "noise": "644 " + NOISE})
        self.assertEqual(self.stored("tmp"), [])

    def assert_refused(self, *has, name=None, lacks=()):
        self.images("pull", name or self.name, status=1, has=[f"cannot pull {name or self.name}", *has], lacks=lacks)
        self.assert_empty()

    def configure(self, settings, path=".docker/config.json"):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(json.dumps(settings))

    def helper(self, name, script):
        path = self.home / f"docker-credential-{name}"
        self.sh(f"cat > {path} <<'END'\n#!/bin/sh\n[ \"$1 $(cat)\" = 'get {self.registry.host}' ] || exit 9\n{script}\nEND\n"
                f"chmod +x {path}")
        self.env["PATH"] += f":{self.home}"

    def stall(self):
        """Makes the last layer stop half way, and returns events for "it has" and "go on"."""
        reached, release = threading.Event(), threading.Event()
        self.addCleanup(release.set)
        self.registry.faults[LAST] = [lambda request: (request.serve(cut=5000), reached.set(), release.wait(120))]
        return reached, release

    def test_only_missing_layers_are_fetched_and_a_moved_tag_frees_the_old_ones(self):
        self.assert_pulls(has=["2 of 2 layers", f"Pulled {self.name}"])
        self.assertEqual(self.listed()[self.name]["digest"], IMAGE.digest)
        self.assert_pulls(lacks=["layers"])
        self.registry.publish(oci.Image([[file("base")], [file("new")]]))
        self.images("pull", self.name, has=["1 of 2 layers"])
        self.assertEqual(self.view(self.name), {"base": "644 ", "new": "644 "})
        self.assertEqual([len(self.registry.asked(digest)) for digest in (IMAGE.id, *IMAGE.layers)], [1, 1, 1])
        self.assertEqual((len(self.stored("layers")), len(self.stored("configs"))), (2, 1))

    def test_a_digest_that_is_stored_needs_no_connection(self):
        self.assert_pulls()
        self.registry.requests.clear()
        self.images("pull", f"{self.registry.host}/app@{IMAGE.digest}")
        self.images("pull", "--offline", self.name + "0", status=1, has=[f"`wfrun images pull {self.name}0`"])
        self.assertEqual(self.registry.requests, [])

    def test_an_index_is_searched_for_the_platform(self):
        foreign = oci.Image([[file("foreign")]], architecture="mips")
        self.registry.publish(oci.Index([foreign]))
        self.assert_refused(f"no image for linux/{oci.ARCHITECTURE}, only for linux/mips")
        self.registry.publish(oci.Index([foreign, IMAGE]))
        self.assert_pulls()
        self.images("pull", self.name, "--platform", "linux/mips")
        self.assertCountEqual([record["id"] for record in json.loads(self.images("--json"))], [IMAGE.id, foreign.id])
        single = self.registry.publish(foreign, "2")
        self.images("pull", single, "--platform", "linux/arm/v6", status=1, has=["no image for linux/arm/v6"])
        self.images("pull", single, has=["warning", "an image for linux/mips"])

    def test_a_missing_image_or_layer(self):
        self.assert_refused("404", "manifest unknown", name=self.name + "0")
        del self.registry.blobs[LAST]
        self.assert_refused("layer 2 of 2", "404")

    def test_every_digest_is_checked(self):
        index = oci.Index([IMAGE])
        self.registry.publish(index)
        for digest, what in ((index.digest, "its manifest"), (IMAGE.digest, "its manifest"), (IMAGE.id, "its configuration"),
                             (LAST, "layer 2 of 2: the download")):
            self.registry.blobs = index.blobs | {digest: index.blobs[digest][:-1] + b" "}
            self.assert_refused(f"{what} has the wrong digest: expected {digest}")
        self.registry.blobs[LAST] += b"more"
        self.assert_refused("longer than its manifest says")
        self.registry.faults["manifests"] = [lambda request: request.answer(200, IMAGE.blobs[IMAGE.digest])]
        self.assert_refused("wrong digest", name=f"{self.registry.host}/app@{index.digest}")

    def test_what_is_no_image_is_named(self):
        for manifest, message in ((b"<html>", "not JSON"), ({"fsLayers": []}, "schema 1"),
                                  ({"config": {"mediaType": "application/vnd.cncf.helm"}}, "not a container image"),
                                  ({"config": {"digest": "sha256:../x"}}, "'sha256:../x' for a SHA-256 digest")):
            self.registry.faults["manifests"] = [lambda request: request.answer(200, manifest)]
            self.assert_refused(message)

    def test_429_is_retried_and_then_reported(self):
        self.registry.faults["manifests"] = [lambda request: request.refuse(429, "pull limit reached", Retry_After=86400)]
        self.assert_refused("429", "pull limit reached")
        self.registry.faults[LAST] = [lambda request: request.refuse(429, "slow down", Retry_After=1)]
        self.assert_pulls(has=["trying again in 1.0 s"])

    def test_a_cut_download_is_resumed_even_with_a_new_token(self):
        self.registry.token = "first"
        self.registry.faults[LAST] = [lambda request: (setattr(self.registry, "token", "second"), request.serve(cut=5000))]
        self.assert_pulls()
        self.assertEqual([headers["Range"] for headers in self.registry.asked(LAST)], [None, "bytes=5000-", "bytes=5000-"])

    def test_a_cut_download_starts_again_if_it_cannot_resume(self):
        self.registry.faults[LAST] = [lambda request: request.serve(cut=5000),
                                      lambda request: request.answer(200, IMAGE.blobs[LAST])]
        self.assert_pulls()

    def test_a_download_that_is_always_cut_stores_nothing(self):
        self.registry.faults[LAST] = [lambda request: request.serve(cut=10)] * 9
        self.assert_refused("layer 2 of 2")

    def test_credentials_do_not_follow_a_redirect(self):
        elsewhere = Registry(self)
        elsewhere.publish(IMAGE)
        self.registry.login = "me:secret"
        self.configure({"auths": {self.registry.host: {"auth": basic("me:secret")[6:]}}})
        self.registry.faults["blobs"] = [lambda asked: asked.answer(307, Location=f"http://{elsewhere.host}{asked.path}")] * 9
        elsewhere.token = "wanted"
        self.assert_refused("401")
        elsewhere.token = None
        self.assert_pulls()
        self.assertEqual([headers["Authorization"] for _, headers in elsewhere.requests], [None] * 4)

    def test_an_identity_token_does_not_follow_a_redirect(self):
        tokens, elsewhere, bodies = Registry(self), Registry(self), []
        self.registry.token, self.registry.realm = "token", f"http://{tokens.host}/login"
        self.configure({"auths": {self.registry.host: {"identitytoken": "secret"}}})
        tokens.faults["login"] = [lambda request: request.answer(307, Location=f"http://{elsewhere.host}/login")]
        elsewhere.faults["login"] = [lambda request: (bodies.append(request.body), request.refuse(401, "who?"))]
        self.assert_refused("401")
        self.assertEqual(bodies, [""])

    def test_a_registry_on_loopback_is_not_reached_through_a_proxy(self):
        proxy = Registry(self)
        self.env |= {"http_proxy": f"http://{proxy.host}", "no_proxy": "", "NO_PROXY": ""}
        self.assert_pulls()
        self.assertEqual(proxy.requests, [])

    def test_logins_come_from_dockers_and_podmans_files(self):
        self.registry.login, self.registry.token = "me:se:cret", "token"
        self.assert_refused("401", "incorrect username or password", f"docker login {self.registry.host}")
        self.configure({"auths": {self.registry.host + "/other": {"auth": basic("me:se:cret")[6:]},
                                  self.registry.host: {"auth": basic("me:wrong")[6:]}}}, ".config/containers/auth.json")
        self.assert_refused("401", "containers/auth.json", lacks=["me:wrong"])
        self.configure({"auths": {f"https://{self.registry.host}/v1/": {"auth": basic("me:se:cret")[6:]}}}, "moved/config.json")
        self.env["DOCKER_CONFIG"] = str(self.home / "moved")
        self.assert_pulls()
        self.assertEqual(len(self.registry.asked("/token")), 3)

    def test_logins_come_from_helpers(self):
        self.registry.login, self.registry.token = "me:secret", "token"
        self.helper("empty", "echo credentials not found in native keychain; exit 1")
        self.helper("plain", """echo '{"Username": "me", "Secret": "secret"}'""")
        self.helper("identity", """echo '{"Username": "<token>", "Secret": "me:secret"}'""")
        self.configure({"credsStore": "empty"})
        self.assert_refused("401", lacks=["warning"])
        for settings in ({"credsStore": "plain"}, {"credsStore": "empty", "credHelpers": {self.registry.host: "identity"}}):
            self.configure(settings)
            self.assert_pulls()

    def test_a_broken_helper_does_not_stop_a_public_pull(self):
        self.registry.token = "token"
        self.configure({"credsStore": "absent"})
        self.assert_pulls(has=["warning", "docker-credential-absent"])

    def test_a_token_server_that_is_not_on_loopback_needs_tls(self):
        self.registry.token, self.registry.realm = "token", "http://tokens.invalid/token"
        self.env["http_proxy"] = f"http://{self.registry.host}"  # so that nothing is looked up if this fails
        self.assert_refused("without TLS")

    def test_concurrent_pulls_fetch_each_layer_once_and_gc_spares_them(self):
        reached, release = self.stall()
        first = self.spawn("images", "pull", self.name)
        self.assertTrue(reached.wait(60))
        others = [self.spawn("images", "pull", self.name) for _ in range(3)]
        for other in others:
            self.assertIn("Waiting for another", other.stdout.readline())
        self.wfrun("gc", "--all")
        self.assertEqual(self.listed(), {})
        release.set()
        for run in (first, *others):
            self.finish(run)
        self.assertEqual([len(self.registry.asked(digest)) for digest in IMAGE.layers], [1, 2])
        self.assert_pulls(lacks=["layers"])

    def test_a_pull_that_is_interrupted_or_killed_shows_nothing_and_is_cleared(self):
        for number, status, leftovers in ((signal.SIGINT, 130, 0), (signal.SIGKILL, -9, 1)):
            reached, _ = self.stall()
            run = self.spawn("images", "pull", self.name)
            self.assertTrue(reached.wait(60))
            self.wait_until(lambda: self.stored("layers"), "the first layer is stored")
            run.send_signal(number)
            self.finish(run, status)
            self.assertEqual((self.listed(), len(self.stored("tmp"))), ({}, leftovers))
        self.assert_pulls(has=["1 of 2 layers"])
