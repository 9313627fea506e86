"""The record from which podman makes a stored layer's archive again."""

import base64
import gzip
import json
import os

import oci
from image_case import ImageCase
from oci import file, folder, hardlink, symlink

NAME = "docker.io/library/app:1"


def crc64(data):
    crc = 2**64 - 1
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xD8 << 56 if crc & 1 else 0)
    return (crc ^ 2**64 - 1).to_bytes(8, "big")


class TarSplit(ImageCase):
    def load(self, *layers):
        image = oci.Image(layers)
        self.images("import", self.archive(oci.layout({"app:1": image})))
        return image

    def assemble(self, layer):
        """The layer's archive, and the names of the files that went into it."""
        parts, names = [], []
        for line in map(json.loads, gzip.decompress((layer / "tar-split.gz").read_bytes()).splitlines()):
            payload = base64.b64decode(line["payload"])
            if line["type"] == 2:
                parts.append(payload)
                continue
            names.append(os.fsdecode(base64.b64decode(line["name_raw"])))
            parts.append((layer / "root" / names[-1]).read_bytes())
            self.assertEqual((len(parts[-1]), crc64(parts[-1])), (line["size"], payload))
        self.assertEqual(json.loads((layer / "label.json").read_text())["tar_size"], sum(map(len, parts)))
        return b"".join(parts), names

    def assert_assembles(self, layers, names):
        image = self.load(*layers)
        self.assertEqual([self.assemble(layer) for layer in self.layers_of(NAME)], list(zip(image.tars, names, strict=True)))

    def test_it_refers_to_the_files_and_keeps_the_rest(self):
        long = "é/\udcff" + "n" * 200
        self.assert_assembles(
            [[folder("etc"), file("etc/gone", "1"), symlink("link", "etc"), file("./big", os.urandom(300_001)), file("empty")],
             [file("link/through", "2"), file("etc/.wh.gone", "no file has this"), hardlink("up", "big"), file(long, "3")]],
            [["etc/gone", "big"], ["etc/through", long]])

    def test_it_keeps_the_content_of_files_that_the_same_layer_replaces(self):
        self.assert_assembles(
            [[file("twice", os.urandom(100_000)), file("once", "1"), file("twice", "2"), file("was/folder", "3"),
              file("was", "4"), file("linked", "5"), hardlink("linked", "once")]],
            [["once", "twice", "was"]])

    def test_sparse_files_and_odd_ends(self):
        self.sh("""truncate -s 1M holes middle; echo x | tee full >> middle; truncate -s 3M middle
                   for format in gnu pax; do tar -Scf $format -H $format holes middle full; done""")
        plain = oci.tar([file("a", "end")])
        self.assert_assembles([(self.repo / "gnu").read_bytes(), (self.repo / "pax").read_bytes(), b"", plain[:515],
                               plain + b"more"], [["full"], ["full"], [], ["a"], ["a"]])

    def test_an_import_adds_it_to_a_layer_that_has_none_and_leaves_the_files(self):
        layers = [[file("a", "1")], [file("b", "2"), hardlink("c", "a")]]
        image = self.load(*layers)
        upper = self.layers_of(NAME)[1]
        (upper / "tar-split.gz").unlink()
        (upper / "label.json").write_text('{"size": 4096}')
        before = (upper / "root/b").stat()
        self.load(*layers)
        self.assertEqual(self.assemble(upper), (image.tars[1], ["b"]))
        self.assertEqual(((upper / "root/b").stat().st_ino, self.stored("tmp")), (before.st_ino, []))
