"""The short cuts at start-up, and those that only large checkouts, floods of output and chains of jobs take."""

import zlib

from harness import Case

LOOK = """find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum
find . -name .git -prune -o -printf '%P %y %m %l\\n' | sort"""
# Each set by itself, since some lines make every file go through libgit2's filters.
ATTRIBUTES = [
    {".gitattributes": "* text=auto\n# *.txt eol=crlf\n*.bat text eol=crlf\r\n  /top.id\tident\n",
     "d1/.gitattributes": "keep.bat -text\ndeep/*/#file eol=crlf\n"},
    {"d1/.gitattributes": "deep/** eol=crlf\n"},
    {".gitattributes": "[attr]dos text eol=crlf\n*.bat dos\n"},
]


class StartUp(Case):
    def test_libgit2_does_not_read_the_root_certificates(self):
        if "libmbedx509" not in self.sh(f"ldd {self.program}"):
            self.skipTest("this libgit2 is not built on mbedTLS")
        self.yaml_steps("- run: echo output")
        opened = self.sh(f"ASAN_OPTIONS=detect_leaks=0 strace -e trace=openat {self.program} ci.yml --isolation host 2>&1")
        self.assertIn(".git/config", opened)
        self.assertNotIn("/etc/ssl/certs", opened)


class LargeCheckout(Case):
    def fill(self, count=1200):
        for n in range(count):
            self.write(f"d{n % 7}/e{n % 3}/f{n}.txt", f"file {n}\n" * (n % 50))

    def compare_with_git(self):
        self.yaml_steps(f'- uses: actions/checkout@v4\n- run: bash {self.scratch}/look >> "$TRACE"\n'
                        "- run: git diff-files --quiet && test -z \"$(git status --porcelain)\" && grep -qa TREE .git/index")
        (self.scratch / "look").write_text(LOOK)
        self.commit()
        wanted = self.sh("rm -rf ../clone; git clone -q . ../clone; cd ../clone; bash ../look").splitlines()
        self.run_it("--isolation", "host", trace=wanted)

    def test_loose_and_packed_files_modes_and_links_are_as_git_writes_them(self):
        self.fill()
        self.sh("chmod +x d3/*/*; ln -s d1 link; ln -s missing d6/e2/dangling; seq 300000 > d4/long")
        self.commit()
        self.sh("git gc -q; for file in d5/*/*; do echo more >> $file; done")
        self.compare_with_git()

    def test_conversions_are_as_gits(self):
        # libgit2 takes two locks in one order to read a macro and in the other to free it, never at the same time.
        self.env["TSAN_OPTIONS"] = self.env.get("TSAN_OPTIONS", "") + ":detect_deadlocks=0"
        self.fill()
        for name in ("run.bat", "d6/e2/run.bat", "d1/keep.bat", "d1/deep/er/#file", "deep/er/#file", "top.id", "d1/top.id",
                     "d2/plain.txt"):
            self.write(name, "$Id$\nline\n")
        for files in ATTRIBUTES:
            self.sh("find . -name .gitattributes -delete")
            for name, text in files.items():
                self.write(name, text)
            self.compare_with_git()
            self.assertIn("w/crlf", self.sh("git -C ../clone ls-files --eol"))

    def test_the_users_line_ends_convert_too(self):
        self.write(".gitattributes", "notes text\n")
        self.write("notes", "line\n")
        self.sh("git config --global core.eol crlf")
        self.compare_with_git()

    def test_a_damaged_object_fails_the_step_whichever_thread_meets_it(self):
        self.fill()
        self.yaml_steps("- uses: actions/checkout@v4")
        self.commit()
        self.run_it()
        for name in ("d0/e0/f21.txt", "d0/e2/f14.txt", "d6/e2/f20.txt"):
            blob = self.sh(f"echo {name} > {name}; git commit -qam More; git rev-parse HEAD:{name}").strip()
            path = self.repo / ".git/objects" / blob[:2] / blob[2:]
            packed = zlib.compress(zlib.decompress(path.read_bytes()), 0)
            path.unlink()
            path.write_bytes(packed.replace(b".txt", b".TXT"))
            self.run_it("--ref", "HEAD", status=1, has=[f"cannot read {name}"])
            self.sh(f"git rm -qf {name}; git commit -qm Less")

    def test_a_timeout_stops_every_thread(self):
        self.sh("blob=$(head -c 100000 /dev/zero | git hash-object -w --stdin)\n"
                "seq 20000 | sed \"s/^/100644 blob $blob\\tf/\" | git mktree > ../tree\n"
                "git branch large $(git commit-tree -m Large $(cat ../tree))")
        self.steps('wf.checkout({ ref = "large", timeout_minutes = 0.003 }),'
                   'wf.step({ when = "always()", run = "n=$(ls | wc -l); sleep 0.2; test $n = $(ls | wc -l); '
                   'test $n -lt 20000; rm -f f*; echo stopped >> $TRACE" })')
        self.commit()
        self.run_it(status=1, has=["timed out"], trace=["stopped"])


class Floods(Case):
    def test_stderr_does_not_overtake_a_mask_behind_a_flood(self):
        self.write("flood", "some output\n" * 200000 + "::add-mask::late-" + "secret\n")
        self.yaml_steps(f"- run: cat {self.repo}/flood; echo is late-$(echo secret) >&2")
        self.run_it("--isolation", "host")
        lines = self.wfrun("logs").splitlines()
        self.assertEqual(sum(line.endswith("some output") for line in lines), 200000)
        self.assertEqual([line[-6:] for line in lines if "is " in line and "echo" not in line], ["is ***"])


class Chains(Case):
    def test_each_job_starts_afresh_and_leaves_nothing(self):
        (self.scratch / "outside").mkdir()
        (self.scratch / "outside/precious").touch()
        leftovers = ["true", "echo x > file; chmod 700 .", "mkdir locked; touch locked/file; chmod 0 locked",
                     "mkdir -p $(seq 40)", "seq 500 | xargs touch",
                     f"cd ../..; rm -r project; ln -s {self.scratch}/outside project"]
        self.write("look", """
            job=$(cd ../../..; pwd)
            test ! -e "${job%/*}/$((${job##*/} - 1))"
            echo $(cd "$job"; find . -name _runner_file_commands -prune -o -printf '%p %m\\n' | sort) >> "$TRACE"
            """)
        steps = [f"bash -e {self.repo}/look; {script}" for script in 3 * leftovers + ["false"]]
        self.yaml("".join(f"j{n}:\n  runs-on: ubuntu-latest\n  needs: [{f'j{n - 1}' if n else ''}]\n  steps:\n  - run: {step}\n"
                          for n, step in enumerate(steps)))
        self.run_it("--isolation", "host", status=1, lacks=["warning"])
        self.assertEqual(self.trace(), self.trace()[:1] * len(steps))
        self.assertEqual([path.name for path in (self.state / "work/1").iterdir() if path.suffix != ".layers"], [str(len(steps))])
        self.assertTrue((self.scratch / "outside/precious").exists())
