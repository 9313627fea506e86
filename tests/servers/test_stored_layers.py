"""The stored layers under a job's own Docker engine, which shares them with the built-in one."""


import boxes
import oci
from job_docker import DockerCase
from oci import file, folder, hardlink

LAYERS = [[file("su", "1", 0o4755), file("group", "2", 0o2755, owner=(1001, 5)), file("shut", "3", 0),
           file("far", "4", owner=(2**31, 5))],
          [file("etc/.wh.gone"), folder("old"), file("old/.wh..wh..opq"), file("old/new", "one"), file("old/new", "two"),
           hardlink("again", "shut")]]
LOOK = "stat -c %n=%u:%g:%a / /su /group /shut /again /home/app; cat /again; ls /old /etc/gone 2>/dev/null | xargs"
SEEN = "/=0:0:755 /su=0:0:4755 /group=1001:5:2755 /shut=0:0:0 /again=0:0:0 /home/app=1000:1001:700 3/old: new"
RUN = "docker run --rm --network none"


class LayersCase(DockerCase):
    def setUp(self):
        super().setUp()
        self.use_umask("077")
        self.app = self.load("app:1", *LAYERS)
        self.yaml(f"""
            box:
              runs-on: ubuntu-latest
              container: app:1
              steps:
                - run: echo $({LOOK}) >> "$TRACE"
                - run: while [ "$WAIT" ] && ! grep -q go "$TRACE"; do sleep 0.05; done; echo $({LOOK}) >> "$TRACE"
            engine:
              runs-on: ubuntu-latest
              steps:
                - run: seen=$({RUN} app:1 sh -c '{LOOK}'); echo $seen >> "$TRACE"
            """)

    def load(self, name, *layers):
        path = self.scratch / "app.tar"
        image = oci.write_archive(path, [boxes.base_layer(), *layers], {"Env": ["PATH=/bin"]}, name)
        self.wfrun("images", "import", path)
        return image

    def copies(self, name):
        """The stored files of that name."""
        return sorted(self.state.glob(f"images/layers/*/*/{name}"))

    def inodes(self, name):
        return [path.stat().st_ino for path in self.copies(name)]


class Owners(LayersCase):
    def test_layers_change_owners_in_place_for_each_engine_and_reader(self):
        stored = self.inodes("su")
        self.run_it("--job", "engine", trace=[SEEN])
        self.run_it("--job", "box", trace=[SEEN] * 2)

        tree = self.copies("su")[0].parent  # as a kill leaves it
        (tree / "su").chmod(0o755)
        tree.rename(tree.with_name("changing"))
        self.run_it("--job", "engine", trace=[SEEN])

        self.load("more:1", *LAYERS, [hardlink("linked", "su")])
        self.assertEqual([path.read_text() for path in self.copies("linked")], ["1"])
        self.assertEqual(self.inodes("su"), stored)
        self.wfrun("gc", "--all")
        self.assertEqual(list(self.state.glob("images/layers/*")), [])

    def test_a_layer_that_both_engines_use_is_copied_until_the_next_collection(self):
        box = self.start("--job", "box", "--env", "WAIT=1")
        self.wait_for(SEEN)
        self.run_it("--job", "engine", trace=[SEEN])
        used, _ = self.copies("su")
        self.wfrun("gc")
        self.assertEqual(self.copies("su"), [used])
        self.trace_file.write_text("go\n")
        self.assertEqual((box.wait(120), self.trace()), (0, ["go", SEEN]))


class OwnersAsRoot(Owners):
    variant = "root"


class Archives(LayersCase):
    def test_an_image_is_saved_as_it_came_and_one_without_tar_splits_runs(self):
        self.load("old:1", [file("from-before", "old")])
        (self.copies("from-before")[0].parents[1] / "tar-split.gz").unlink()
        self.script(f"""
            note $({RUN} old:1 cat /from-before)
            note $({RUN} app:1 stat -c %u:%g /far)
            note $(docker inspect --format '{{{{.Id}}}}' app:1)
            docker save app:1 | tar -x
            for layer in $(grep -o '[0-9a-f]*[.]tar' manifest.json); do note sha256:$(sha256sum < $layer | cut -c-64); done
            """)
        self.run_it(trace=["old", "0:0", self.app.id, *map(oci.digest, self.app.tars)])


class ArchivesWithOneId(Archives):
    variant = "one-id"
