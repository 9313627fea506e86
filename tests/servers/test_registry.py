"""The image store against docker-registry, and against the archives that skopeo and umoci write."""

import oci
import real_registry
from image_case import ImageCase
from oci import file, folder, hardlink, symlink

LAYERS = [[folder("etc"), file("etc/gone"), file("etc/kept", "k", 0o600), folder("usr"), folder("usr/lib"),
           symlink("lib", "usr/lib"), folder("var"), file("var/old"), folder("tmp", 0o1777)],
          [file("etc/.wh.gone"), file("lib/new", "n", 0o755), hardlink("again", "lib/new"), file("var/.wh..wh..opq"),
           file("tmp/x")]]
SHOWN = {"etc": "d755", "etc/kept": "600 k", "usr": "d755", "usr/lib": "d755", "usr/lib/new": "755 n", "lib": "-> usr/lib",
         "again": "755 n", "var": "d755", "tmp": "d1777", "tmp/x": "644 "}
# "me:secret", hashed with bcrypt.
HTPASSWD = "me:$2b$04$WA0bGKhIASbxSLvzsivpHecAWHVBgzY62Eov7iS5kHzODlcu0ySf."


class RealRegistry(ImageCase):
    def setUp(self):
        super().setUp()
        self.source = self.scratch / "source.tar"
        oci.write_archive(self.source, LAYERS)

    def assert_arrives(self, name, *command):
        self.images(*command)
        self.assertEqual(self.view(name), SHOWN)
        self.images("rm", name)
        self.assert_empty()

    def test_each_manifest_type_by_tag_and_by_digest(self):
        for kind in ("oci", "v2s2"):
            name = real_registry.push(self.source, f"types{self.variant}:{kind}", "--format", kind)
            self.assert_arrives(name, "pull", name)
            digest = oci.digest(real_registry.skopeo("inspect", "--raw", "--tls-verify=false", f"docker://{name}").encode())
            pinned = name.removesuffix(f":{kind}") + "@" + digest
            self.assert_arrives(pinned, "pull", pinned)
        self.images("pull", name + "0", status=1, has=["404", "manifest unknown"])

    def test_zstd_layers(self):
        own = real_registry.start()  # a shared one would offer its gzip copies of these layers
        name = real_registry.push(self.source, "zstd:1", "--dest-compress-format", "zstd", to=own)
        self.assertIn("tar+zstd", real_registry.skopeo("inspect", "--raw", "--tls-verify=false", f"docker://{name}"))
        self.assert_arrives(name, "pull", name)

    def test_each_index_type(self):
        index = oci.Index([oci.Image([[file("foreign")]], architecture="mips"), oci.Image(LAYERS)])
        source = self.archive(oci.layout({None: index}))
        for kind in ("oci", "v2s2"):
            name = real_registry.push(source, f"index{self.variant}:{kind}", "--all", "--format", kind)
            self.assert_arrives(name, "pull", name)

    def test_tls_and_a_password(self):
        real_registry.need("openssl")
        self.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test "
                "-addext subjectAltName=IP:127.0.0.1")
        self.write("users", HTPASSWD)
        host = real_registry.start({"htpasswd": {"realm": "test", "path": str(self.repo / "users")}},
                                   {"certificate": str(self.repo / "cert"), "key": str(self.repo / "key")})
        name = real_registry.push(self.source, "private:1", "--dest-creds", "me:secret", to=host)
        self.images("pull", name, status=1, has=["certificate"])
        self.env["CURL_CA_BUNDLE"] = str(self.repo / "cert")
        self.images("pull", name, status=1, has=["401", "docker login"])
        login = self.home / ".docker/config.json"
        real_registry.skopeo("login", "--tls-verify=false", "--authfile", login, "-u", "me", "-p", "secret", host)
        self.sh(f"chmod -R a+rX {self.home}")
        self.assert_arrives(name, "pull", name)

    def test_archives_that_skopeo_writes(self):
        for kind in ("docker-archive", "oci-archive"):
            path = self.scratch / kind
            real_registry.skopeo("copy", "--quiet", f"oci-archive:{self.source}", f"{kind}:{path}:example.test/app:1")
            self.sh(f"zstd -q {path}; chmod a+r {path}*")
            self.assert_arrives("example.test/app:1", "import", path)
            self.assert_arrives("example.test/app:1", "import", f"{path}.zst")

    def test_a_layout_that_umoci_writes_shows_what_umoci_unpacks(self):
        real_registry.need("umoci")
        self.sh("""mkdir -p files/d files/e; echo a > files/d/a; echo b > files/b; echo c > files/e/c; ln -s d files/l
                   umoci init --layout oci; umoci new --image oci:1; umoci insert --rootless --image oci:1 files /
                   umoci unpack --rootless --image oci:1 work; rm -r work/rootfs/d; ln work/rootfs/b work/rootfs/h
                   umoci repack --image oci:1 work; umoci insert --rootless --opaque --image oci:1 files/d /e
                   umoci unpack --rootless --image oci:1 expected; tar -C oci -cf image.tar .; chmod a+rx expected""")
        self.images("import", self.repo / "image.tar", "--name", "example.test/app:1")
        shown = self.view("example.test/app:1")
        self.assertEqual((shown, sorted(shown)), (self.tree(self.repo / "expected/rootfs"), ["b", "e", "e/a", "h", "l"]))


class RealRegistryOfAUser(RealRegistry):
    variant = "user"
