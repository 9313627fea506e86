"""The snapshot's tree, against the one that git makes by reading every file."""

import hashlib
import json
import os
import random
import shutil
import time

from conditions import Opening
from harness import Case, SOAK

LONG_AGO = 1_500_000_000
SETTLING = 3.1  # seconds until wfrun trusts that a further change would give a file another time
# A new index with the tracked paths and no file's status, and objects apart from the user's.
GITS_TREE = """export GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects GIT_OBJECT_DIRECTORY=$PWD/../objects
    mkdir -p ../objects; git ls-files -z --stage > ../listing
    export GIT_INDEX_FILE=$PWD/../index; rm -f ../index
    git update-index -z --index-info < ../listing; git add -A; git write-tree"""


class ScanCase(Case):
    def setUp(self):
        super().setUp()
        self.steps('wf.step({ run = function() end })')
        self.index = self.repo / ".git/index"

    def snapshot(self, *flags):
        self.run_it(*flags)
        run = (self.state / "last-run").read_text().strip()
        return json.loads((self.state / "runs" / run / "run.json").read_text())["snapshot"]

    def in_store(self, snapshot, words):
        return self.sh(f"GIT_OBJECT_DIRECTORY={snapshot['objects']} git {words}")

    def content(self, name):
        snapshot = self.snapshot()
        return self.in_store(snapshot, f"cat-file blob {snapshot['tree']}:{name}")

    def assert_like_git(self):
        """The tree is git's, and the snapshot's own object folder has all of it."""
        snapshot = self.snapshot()
        tree = self.sh(GITS_TREE).strip()
        if snapshot["tree"] != tree:
            self.assertEqual(self.in_store(snapshot, f"ls-tree -r {snapshot['tree']}"),
                             self.sh(f"GIT_ALTERNATE_OBJECT_DIRECTORIES=../objects git ls-tree -r {tree}"))
        self.assertEqual(snapshot["tree"], tree)
        self.in_store(snapshot, f"rev-list --objects {snapshot.get('tip') or snapshot['commit']}")

    def write_old(self, name, text):
        """Writes a file in place, with the same old time as always."""
        self.write(name, text)
        os.utime(self.repo / name, (LONG_AGO, LONG_AGO))

    def set_index_time(self, nanoseconds):
        os.utime(self.index, ns=(nanoseconds, nanoseconds))

    def age_index(self):
        """Leaves no file racy, as if git had written the index a while after them."""
        self.set_index_time(time.time_ns() + 10 ** 10)


class Random(ScanCase):
    # Names that sort around a folder's slash, and ones that the ignore rules and attributes match.
    NAMES = ["a", "a.b", "a-b", "a0", "b", "c.o", "d.txt", "é x", "long" * 40]
    TEXTS = ["", "one\n", "two\n", "one\r\ntwo\r\n", "\0\r\n"]
    GIT = ["add -A", "add -u", "add -N .", "commit -qam More", "status", "reset -q", "reset -q --hard", "write-tree",
           "gc -q --prune=now", "stash -qu", "checkout -qB other", "checkout -qf main", "rm -rqf --cached a",
           "update-index --index-version 4", "update-index --index-version 2", "update-index --split-index",
           "update-index --no-split-index"]

    def make_way(self, chance):
        """Picks a path, and removes whatever is there or in the place of its folders."""
        path = self.repo
        for name in chance.choices(self.NAMES, k=chance.randint(1, 3)):
            if path.is_symlink() or path.is_file():
                path.unlink()
            path.mkdir(exist_ok=True)
            path /= name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        return path

    def edit(self, chance):
        files = [path for name in self.NAMES for path in [self.repo / name, *sorted(self.repo.glob(f"{name}/**/*"))]
                 if path.is_file() and path.resolve() == path]
        file = chance.choice(files) if files else None
        kind = chance.choice("new new new link remove move rewrite rewrite mode rules git git".split()) if file else "new"
        if kind == "new":
            self.make_way(chance).write_bytes(chance.choice(self.TEXTS).encode())
        elif kind == "link":
            self.make_way(chance).symlink_to("missing")
        elif kind == "remove":
            file.unlink()
        elif kind == "move":
            moved = file.rename(self.scratch / "moved")
            moved.rename(self.make_way(chance))
        elif kind == "rewrite":
            status = file.stat()
            file.write_bytes(file.read_bytes().swapcase())
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        elif kind == "mode":
            file.chmod(file.stat().st_mode ^ 0o100)
        elif kind == "rules":
            (file.parent / ".gitignore").write_text(chance.choice(["", "*.o", "a/", "/b\n!c.o"]))
        else:
            kind = chance.choice(self.GIT)
            self.sh(f"git {kind} || :")
        return kind

    def check_seed(self, seed, rounds):
        chance = random.Random(seed)
        self.write(".gitattributes", "*.txt text\n")
        self.commit()
        done = []
        for _ in range(rounds):
            done += [self.edit(chance) for _ in range(chance.randint(1, 5))]
            self.sh("git checkout -q main -- ci.lua")
            with self.subTest(seed=seed, edits=done[-10:]):
                self.assert_like_git()

    def test_edits_give_the_tree_that_git_gives(self):
        self.check_seed(int(os.environ.get("SEED", 1)), 400 if SOAK else 25)


class Scan(ScanCase):
    def test_a_tree_for_several_threads_at_once(self):
        for number in range(2400):
            self.write(f"{number % 7}/{number % 40}/{number}", "")
        self.write(".gitignore", "*.o\n")
        self.commit()
        self.age_index()
        self.sh("""for folder in */*; do echo $folder > $folder/new; touch $folder/new.o; done
                   echo '!*.o' > 3/.gitignore; rm -r 1/1 2/2/2; echo edited > 4/4/4; chmod +x 5/5/5""")
        self.assert_like_git()

    def test_an_edit_that_keeps_size_and_time_is_seen(self):
        self.write_old("file", "0")
        self.commit()
        for number, setting in enumerate(("status", "config core.trustctime false", "config core.checkStat minimal",
                                          "update-index --assume-unchanged file", "config core.ignoreStat true"), 1):
            with self.subTest(setting):
                self.sh(f"git {setting}")
                self.assertEqual(self.content("file"), str(number - 1))
                self.write_old("file", str(number))
                self.age_index()
                self.assertEqual(self.content("file"), str(number))
                self.sh("git status")

    def record_status_with_other_content(self, content):
        """Leaves the index as it is if the file had that content when it was added, and changed in the same tick."""
        self.sh("git add -A")
        now, before = (bytes.fromhex(self.sh(script)) for script in
                       ("git hash-object file", f"printf {content} | git hash-object -w --stdin"))
        body = self.index.read_bytes()[:-20].replace(now, before)
        self.index.write_bytes(body + hashlib.sha1(body).digest())

    def test_an_edit_in_the_tick_in_which_git_wrote_the_index_is_seen(self):
        for write in (self.write, self.write_old):
            with self.subTest(write.__name__):
                self.index.unlink(missing_ok=True)
                write("file", "new")
                self.record_status_with_other_content("old")
                self.set_index_time((self.repo / "file").stat().st_ctime_ns)
                self.assertEqual(self.content("file"), "new")
                self.age_index()
                self.assertEqual(self.content("file"), "old", "a file that the index vouches for was read")

    def test_a_file_that_was_emptied_in_that_tick_is_seen_later(self):
        """Git marks such an entry with a size of 0."""
        self.write("file", "")
        self.record_status_with_other_content("old")
        self.age_index()
        self.assertEqual(self.content("file"), "")

    def test_a_switch_of_branches_is_seen(self):
        for branch in ("main", "next"):
            self.sh(f"git checkout -qB {branch}")
            self.write("in/file", branch)
            self.write(f"only/{branch}", "")
            self.commit()
        for branch in ("main", "next", "main"):
            self.sh(f"git checkout -q {branch}; touch -d @{LONG_AGO} in/file; git status")
            snapshot = self.snapshot()
            self.assertEqual([snapshot["commit"], snapshot["tree"]], self.sh("git rev-parse HEAD HEAD^{tree}").split())
            self.assertEqual((snapshot["ref"], snapshot["dirty"]), (f"refs/heads/{branch}", False))

    def test_a_folder_without_changes_keeps_a_tree_that_git_would_no_longer_write(self):
        self.write("odd/file", "")
        self.commit()
        self.sh("""odd=$( (git ls-tree HEAD:odd; printf '040000 tree %s\\tempty\\n' $(git mktree < /dev/null)) | git mktree)
                   root=$(git ls-tree HEAD | sed "s/$(git rev-parse HEAD:odd)/$odd/" | git mktree)
                   git reset -q --hard $(git commit-tree -m Odd $root)""")
        self.assertFalse(self.snapshot()["dirty"])

    def test_a_new_file_displaces_what_a_sparse_checkout_left_out(self):
        for name in ("file", "folder/file", "stays/file"):
            self.write(name, name)
        self.commit()
        self.sh("""git update-index --skip-worktree file folder/file stays/file; rm -r file folder stays
                   mkdir file; touch file/new folder""")
        snapshot = self.snapshot()
        self.assertEqual(self.in_store(snapshot, f"ls-tree -r --name-only {snapshot['tree']}").split(),
                         ["ci.lua", "file/new", "folder", "stays/file"])

    def test_line_ends_follow_what_only_the_index_has(self):
        self.write("had_crlf", "one\r\n")
        self.commit()
        self.write(".gitattributes", "* text=auto\n")
        self.write("in/.gitattributes", "*.raw -text\n")
        self.sh(r"""git add .gitattributes in; git commit -qm Attributes; rm in/.gitattributes
                    for name in had_crlf new in/new.raw; do printf 'two\r\n' > $name; done""")
        snapshot = self.snapshot()
        self.assertEqual([self.in_store(snapshot, f"cat-file -s {snapshot['tree']}:{name}").strip()
                          for name in ("had_crlf", "new", "in/new.raw")], ["5", "4", "5"])

    def test_each_version_of_the_index_is_read_without_git(self):
        for name in ("a/" + "long" * 50, "b/c", "b/d"):
            self.write(name, name)
        self.commit()
        for words in ("update-index --index-version 2", "add -N new", "update-index --index-version 4"):
            self.sh(f"touch new; git {words}")
            tree, path, self.env["PATH"] = self.sh(GITS_TREE).strip(), self.env["PATH"], "/nowhere"
            self.assertEqual(self.snapshot()["tree"], tree)
            self.env["PATH"] = path

    def test_an_index_that_is_cut_short_is_refused(self):
        self.write("in/file", "")
        self.commit()
        whole = self.index.read_bytes()
        for length in (0, 11, 40, 100, 150, len(whole) - 1):
            with self.subTest(length):
                self.index.write_bytes(whole[:length])
                self.run_it(status=2, has=[".git/index is damaged"])

    def test_a_path_that_git_refuses_is_named(self):
        self.write("git~1/config", "")
        self.run_it(status=2, has=["cannot record git~1/config"])

    def test_only_the_folders_of_objects_that_changed_are_gone_over_again(self):
        self.write("file", "committed")
        self.commit()
        self.sh("git commit -q --allow-empty -m Unneeded; git reset -q HEAD~")
        unneeded = self.sh("git rev-parse ORIG_HEAD").strip()
        time.sleep(SETTLING)
        link = os.path.join(self.snapshot()["objects"], unneeded[:2], unneeded[2:])
        os.unlink(link)
        self.write("file", "edited")
        self.assert_like_git()
        self.assertFalse(os.path.exists(link))

        staged = next(text for text in map(str, range(10 ** 6))
                      if hashlib.sha1(f"blob {len(text)}\0{text}".encode()).hexdigest()[:2] == unneeded[:2])
        self.write("file", staged)
        self.sh("git add file")
        self.assert_like_git()
        self.assertTrue(os.path.exists(link))

    def test_untracked_files_are_read_again_only_if_they_or_their_conversion_changed(self):
        self.write("in/.gitignore", ".gitattributes\n")
        self.commit()
        for number in range(30):
            self.write_old(f"in/{number}", f"{number}\r\n")
        self.write("in/keys", "KEY=value\n")
        time.sleep(SETTLING)
        self.assert_like_git()
        with Opening(self.repo / "in/0") as opening:
            self.write_old("in/1", "!\r\n")
            self.sh("rm in/2; chmod +x in/3; git add in/4; touch in/new")
            self.assertEqual(self.content("in/1"), "!\n")
            self.assertFalse(opening.has_happened())
        self.assert_like_git()

        for change, undo in (("git config core.autocrlf input", "git config --unset core.autocrlf"),
                             ("echo '0 text' > in/.gitattributes", "echo '0 -text' > in/.gitattributes"),
                             ("echo '5 text' > .git/info/attributes", "rm .git/info/attributes"),
                             ("mkdir -p ~/.config/git; echo '5 text' > ~/.config/git/attributes", "rm -r ~/.config"),
                             ("echo '5 text' > ~/mine; git config core.attributesFile '~/mine'", ": > ~/mine"),
                             ("truncate -s 99 ../state/sources/*/untracked/*", ":")):
            for script in (change, undo):
                with self.subTest(script):
                    self.sh(script)
                    self.assert_like_git()
        self.assertEqual(self.snapshot("--secret-file", "in/keys")["left_out"], ["in/keys"])
