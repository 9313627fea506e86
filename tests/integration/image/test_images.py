"""The image store: unpacking layers, importing archives, and removing images."""

import json
import lzma
import os
import stat
import subprocess
import tarfile

import oci
from image_case import ImageCase
from oci import file, folder, hardlink, symlink

NAME = "docker.io/library/app:1"


class Layers(ImageCase):
    def load(self, *layers, **checks):
        self.images("import", self.archive(oci.layout({"app:1": oci.Image(layers)})), **checks)

    def assert_shows(self, layers, expected):
        self.load(*layers)
        self.assertEqual(self.view(NAME), expected)

    def test_modes_times_and_links_are_kept_even_where_they_shut_out_the_owner(self):
        self.assert_shows(
            [[folder("./", 0o700), folder("ro", 0o555), folder("ro/shut", 0), file("ro/shut/secret", "s", 0),
              file("./su", "x", 0o4755), hardlink("ro/again", "./su"), symlink("/abs", "/etc/hosts"), symlink("up", "../../x"),
              folder("tmp", 0o1777), file("a/é/\udcff " + "n" * 150, "deep"), oci.entry("pipe", tarfile.FIFOTYPE, 0o640)]],
            {"ro": "d555", "ro/shut": "d0", "ro/shut/secret": "0 s", "su": "4755 x", "ro/again": "4755 x", "pipe": "p640",
             "abs": "-> /etc/hosts", "up": "-> ../../x", "tmp": "d1777", "a": "d755", "a/é": "d755",
             "a/é/\udcff " + "n" * 150: "644 deep"})
        root = self.layers_of(NAME)[0] / "root"
        self.assertEqual({(root / name).lstat().st_mtime for name in ("ro", "su", "abs")}, {oci.MTIME})
        self.assertTrue((root / "su").samefile(root / "ro/again"))
        self.assertEqual(stat.S_IMODE(self.store.stat().st_mode), 0o700)
        self.images("rm", "app:1")
        self.assert_empty()

    def test_owners_are_listed_and_not_applied(self):
        self.load([folder("home", 0o750, owner=(7, 8)), file("was", owner=(1, 1)), file("was"),
                   file("g", "", 0o2755, owner=(0, 5))],
                  [file("home/new"), hardlink("h", "g")])
        lower, upper = self.layers_of(NAME)
        self.assertCountEqual((lower / "owners").read_text().split("\0"), ["7 8 750 home", "0 5 2755 g", ""])
        self.assertCountEqual((upper / "owners").read_text().split("\0"), ["7 8 750 home", "0 5 2755 h", ""])
        self.assertEqual((lower / "root/home").stat().st_uid, self.store.stat().st_uid)

    def test_whiteouts_hide_only_what_lower_layers_have(self):
        self.assert_shows(
            [[file("gone"), file("dir/a"), file("first/old"), file("last/old"), file("last/sub/old"), file("last/x"),
              file("remade/old"), file("both", "old")],
             [file(".wh.gone"), file(".wh.dir"), file("first/.wh..wh..opq"), file("first/new"), file("last/sub/new"),
              file("last/.wh.x"), file("last/.wh..wh..opq"), file(".wh.remade"), file("remade/new"), file("both", "new"),
              file(".wh.both"), file("fresh/.wh.never"), folder("fresh"), file(".wh..wh.aufs")],
             [file("dir/b")]],
            {"first": "d755", "first/new": "644 ", "last": "d755", "last/sub": "d755", "last/sub/new": "644 ", "remade": "d755",
             "remade/new": "644 ", "both": "644 new", "fresh": "d755", "dir": "d755", "dir/b": "644 "})

    def test_an_opaque_root_hides_everything_below(self):
        self.assert_shows([[file("a"), file("d/old")], [file("d/new"), file(".wh..wh..opq")]], {"d": "d755", "d/new": "644 "})

    def test_a_name_may_change_its_kind(self):
        self.assert_shows(
            [[file("a/x"), file("b"), symlink("c", "a"), file("d/old")],
             [file("a", "file"), folder("b"), folder("c"), file("c/y"), file("d"), folder("d"), file("e/x"), symlink("e", "a")]],
            {"a": "644 file", "b": "d755", "c": "d755", "c/y": "644 ", "d": "d755", "e": "-> a"})

    def test_entries_go_through_links_and_into_folders_of_stored_layers(self):
        base = [file("usr/lib/old"), symlink("lib", "usr/lib"), folder("run"), symlink("usr/run", "/run"), file("usr/run/own"),
                folder("tmp", 0o1777), file("shut", "s", 0), file("usr/tool", "t", 0o755)]
        self.load(base)
        self.assert_shows(
            [base, [file("lib/new"), file("lib/.wh.old"), file("usr/run/pid"), file("tmp/x"), hardlink("t", "usr/tool"),
                    hardlink("s", "shut")]],
            {"usr": "d755", "usr/lib": "d755", "usr/lib/new": "644 ", "lib": "-> usr/lib", "run": "d755", "usr/run": "-> /run",
             "run/own": "644 ", "run/pid": "644 ", "tmp": "d1777", "tmp/x": "644 ", "shut": "0 s", "s": "0 s",
             "usr/tool": "755 t", "t": "755 t"})

    def test_devices_and_the_overlays_own_attributes_are_dropped(self):
        marks = {"user.overlay.opaque": "y", "trusted.overlay.opaque": "y", "user.note": "kept"}
        self.assert_shows(
            [[file("d/old")],
             [folder("d", xattrs=marks), file("f", mode=0o444, xattrs=marks), hardlink("f2", "f"),
              oci.entry("null", tarfile.CHRTYPE, 0o666, devmajor=1, devminor=3), hardlink("null2", "null")]],
            {"d": "d755", "d/old": "644 ", "f": "444 ", "f2": "444 "})
        self.assertEqual([os.listxattr(self.layers_of(NAME)[1] / "root" / name) for name in "df"], [["user.note"]] * 2)

    def test_empty_repeated_and_unpadded_layers(self):
        self.assert_shows([b"", [], [file("a", "1")], [file("a", "2")], [file("a", "1")], oci.tar([file("b", "end")])[:515]],
                          {"a": "644 1", "b": "644 end"})

    def test_a_sparse_file_keeps_its_length(self):
        self.sh("printf start > s; truncate -s 1M s; printf middle >> s; truncate -s 3M s; tar -Scf layer s")
        self.load((self.repo / "layer").read_bytes())
        self.assertEqual((self.layers_of(NAME)[0] / "root/s").read_bytes(), (self.repo / "s").read_bytes())

    def test_no_entry_escapes(self):
        outside = self.scratch / "outside"
        outside.mkdir(0o777)
        outside.chmod(0o777)
        (outside / "victim").write_text("safe")
        for layers, message in (
                ([[file("../../../../../../outside/x")]], "has '..'"),
                ([[file("a/../b")]], "has '..'"),
                ([[symlink("l", str(outside)), file("l/x")]], "goes through the link 'l'"),
                ([[symlink("l", "../../../../../../outside")], [file("l/x")]], "layer 2 of 2: the path 'l/x' goes through"),
                ([[symlink("l", str(outside))], [file("l/.wh.victim")]], "goes through the link"),
                ([[symlink("l", "l"), file("l/x")]], "goes through the link"),
                ([[file("f"), file("f/x")]], "goes through the file 'f'"),
                ([[hardlink("h", str(outside / "victim"))]], "the hard link 'h' points to"),
                ([[hardlink("h", "../../../../../../outside/victim")]], "has '..'"),
                ([[folder("d"), hardlink("h", "d")]], "no file in it"),
                ([[file("d/.wh...")]], "points outside"),
                ([[symlink(".", str(outside))]], "its root is not a folder"),
                ([b"no tar" * 200], "not a whole tar archive"),
                ([oci.tar([file("cut", "x" * 5000)])[:2048]], "not a whole tar archive")):
            with self.subTest(message):
                self.load(*layers, status=1, has=[message])
                self.assert_empty()
        self.assert_shows([[symlink("l", str(outside / "victim")), hardlink("h", "l"), file("l", "mine"), file("h", "too")]],
                          {"l": "644 mine", "h": "644 too"})
        self.assertEqual({path.name: path.read_text() for path in outside.iterdir()}, {"victim": "safe"})


class LayersOfAUser(Layers):
    variant = "user"


def docker_save(*named):
    """The old layout, in which a repeated layer is a link."""
    entries, manifest, seen = [], [], {}
    for names, image in named:
        paths = [f"{len(manifest)}{number}/layer.tar" for number in range(len(image.tars))]
        for path, data in zip(paths, image.tars):
            entries.append(symlink(path, "../" + seen[data]) if data in seen else file(path, data))
            seen.setdefault(data, path)
        entries.append(file(image.id[7:] + ".json", image.blobs[image.id]))
        manifest.append({"Config": image.id[7:] + ".json", "RepoTags": names, "Layers": paths})
    return entries + [file("manifest.json", json.dumps(manifest))]


class Archives(ImageCase):
    base = oci.Image([[file("base")]])
    child = oci.Image([[file("base")], [file("child")]])

    def test_images_share_layers_until_the_last_is_removed(self):
        self.images(has=["No image is stored"])
        self.assertFalse(self.state.exists())
        self.images("import", self.archive(docker_save((["app:1", "quay.example/a/b:2"], self.base), (["child"], self.child))),
                    has=[f"Imported {NAME}"])
        self.assertEqual({name: record["id"] for name, record in self.listed().items()},
                         {NAME: self.base.id, "quay.example/a/b:2": self.base.id,
                          "docker.io/library/child:latest": self.child.id})
        self.images(has=[self.child.id[7:19], "linux/" + oci.ARCHITECTURE])
        self.assertEqual(len(self.stored("layers")), 2)
        self.images("rm", self.base.id[7:19], has=[f"Removed {NAME}", "Removed quay.example/a/b:2"])
        self.assertEqual(self.view("docker.io/library/child:latest"), {"base": "644 ", "child": "644 "})
        self.images("rm", "absent", "child", status=1, has=["no image 'absent' is stored", "Removed"])
        self.assert_empty()

    def test_the_new_docker_layout_compressed_or_from_a_pipe(self):
        manifest = [{"Config": "blobs/sha256/" + self.base.id[7:], "RepoTags": ["app:1"],
                     "Layers": ["blobs/sha256/" + self.base.layers[0][7:]]}]
        for compress in (oci.squeeze, lzma.compress):
            path = self.archive(oci.layout({"1": self.base}) + [file("./manifest.json", json.dumps(manifest))], compress)
            with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
                self.finish(self.spawn("images", "import", "-", stdin=cat.stdout))
            self.assertEqual(self.view(NAME), {"base": "644 "})
            self.images("rm", NAME)

    def test_names_can_be_given_and_move(self):
        self.images("import", self.archive(oci.layout({"latest": self.base})), has=[f"Imported {self.base.id}", "--name"])
        self.images("rm", self.base.id)
        self.images("import", self.archive(oci.layout({"other:2": self.child})), "--name", "app:1")
        imported = json.loads(self.images("import", self.archive(oci.layout({None: self.base})), "--name", "app:1", "--json"))
        self.assertEqual([(record["name"], record["id"], record["digest"]) for record in imported],
                         [(NAME, self.base.id, self.base.digest)])
        self.assertEqual((list(self.listed()), len(self.stored("layers"))), ([NAME], 1))

    def test_an_index_gives_this_machines_image(self):
        foreign = oci.Image([[file("foreign")]], architecture="mips")
        self.images("import", self.archive(oci.layout({"app:1": oci.Index([foreign])})), has=["an image for linux/mips"])
        self.images("import", self.archive(oci.layout({"app:1": oci.Index([foreign, self.base])})), lacks=["warning"])
        self.assertEqual(self.view(NAME), {"base": "644 "})

    def test_a_bad_archive_stores_nothing(self):
        whole = oci.layout({"app:1": self.child})
        last = "blobs/sha256/" + self.child.layers[1][7:]
        without = [entry for entry in whole if entry[0].name != last]
        lying = oci.Image([[file("a")]], diff_ids=[oci.digest(b"")])
        for entries, flags, message in (
                (without, [], f"the archive lacks {last}"),
                (without + [file(last, "changed")], [], f"{last} has the wrong digest"),
                (oci.layout({"good:1": self.base, "app:1": lying}), [], "its uncompressed content has the wrong digest"),
                (oci.layout({"a:1": oci.Image([[]], diff_ids=["sha256:../../x"])}), [], "for a SHA-256 digest"),
                (oci.layout({"a:1": oci.Image([[], []], diff_ids=[lying.id])}), [], "lists 2 layers, but its configuration 1"),
                (oci.layout({"a:1": self.base, "b:1": self.child}), ["--name", "x"], "holds several images"),
                (whole, ["--name", "Big"], "'Big' is not an image's name"),
                (oci.layout({}), [], "holds no image"),
                ([file("manifest.json", "[")], [], "manifest.json"),
                ([file("bin/sh")], [], "not a `docker save` or OCI archive")):
            with self.subTest(message):
                self.images("import", self.archive(entries), *flags, status=1, has=[message])
                self.assert_empty()
        self.images("import", self.archive(whole, lambda data: oci.squeeze(data)[:-100]), status=1, has=["not a whole tar"])
        self.images("import", "absent.tar", status=1, has=["absent.tar: No such file"])
        self.assert_empty()

    def test_usage(self):
        for words in (["pull"], ["frob", "x"], ["--name", "x"], ["import", "a", "b", "--name", "x"], ["ls", "x"]):
            self.images(*words, status=2, has=["usage: wfrun images"])

    def test_a_newer_store_is_left_alone(self):
        self.images("import", self.archive(oci.layout({"app:1": self.base})))
        (self.store / "format").write_text("2\n")
        self.images("rm", "app:1", status=1, has=["from a newer wfrun"])
        self.assertEqual(len(self.stored("layers")), 1)

    def test_gc_takes_named_images_only_with_all(self):
        self.images("import", self.archive(oci.layout({"app:1": self.base})))
        (self.store / "tmp/abc/left").mkdir(parents=True)
        self.assertEqual(self.json("gc")["images"], 0)
        self.assertEqual((self.stored("tmp"), list(self.listed())), ([], [NAME]))
        self.assertEqual(self.json("gc", "--all")["images"], 1)
        self.assert_empty()
