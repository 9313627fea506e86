"""What `artifacts --output` does with the files that are there already."""

import boxes


class Extract(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.steps("""wf.step({ run = "mkdir -p out/sub; for f in a sub/b z; do echo built > out/$f; done" }),
            wf.upload({ name = "first", path = "out" }), wf.upload({ name = "second", path = "out" })""")
        self.run_it()

    def prepare(self, script):
        self.sh(f"rm -rf ../got; mkdir -p ../got/elsewhere; cd ../got; {script}")

    def contents(self):
        return self.sh("cd ../got; find . -printf '%p %y %m %T@\\n' | sort; find . -type f | sort | xargs -r cat")

    def assert_refused(self, *flags, has):
        before = self.contents()
        self.wfrun("artifacts", "--output", "../got", *flags, status=2, has=["nothing was extracted", *has])
        self.assertEqual(self.contents(), before)

    def test_one_file_in_the_way_stops_all_artifacts_until_it_is_forced(self):
        self.prepare("mkdir second; echo edited > second/z; echo other > second/mine")
        self.assert_refused(has=["got/second/z exists; --force"])
        self.wfrun("artifacts", "--output", "../got", "--force")
        self.assertEqual(self.sh("cd ../got; cat first/a second/{z,mine}").split(), ["built", "built", "other"])
        self.assert_refused(has=["and 5 other files exist"])

    def test_files_go_beside_others_and_folders_keep_their_modes(self):
        self.prepare("mkdir -m 700 sub; echo other > sub/mine")
        self.wfrun("artifacts", "--name", "first", "--output", "../got")
        self.assertEqual(self.sh("cd ../got; cat sub/{b,mine}; stat -c %a sub").split(), ["built", "other", "700"])

    def test_a_link_is_replaced_only_by_force_and_never_written_through(self):
        self.prepare("echo mine > elsewhere/file; ln -s elsewhere/file a; ln -s elsewhere/absent z")
        self.assert_refused("--name", "first", has=["and 1 other file exist"])
        self.wfrun("artifacts", "--name", "first", "--output", "../got", "--force")
        self.assertEqual(self.sh("cd ../got; cat a z elsewhere/*").split(), ["built", "built", "mine"])

    def test_not_even_force_trades_a_folder_for_a_file(self):
        for script, said in (("mkdir -p second/z", "second/z is a folder"), ("touch second", "second is a file or link"),
                             ("ln -s elsewhere second", "second is a file or link"),
                             ("mkdir second; ln -s ../elsewhere second/sub", "second/sub is a file or link")):
            with self.subTest(script):
                self.prepare(script)
                self.assert_refused("--force", has=[said])


class ExtractAsUser(Extract):
    variant = "user"
