"""libcurl, libarchive, libmicrohttpd and cmark-gfm are loaded on first use."""

import re
import subprocess

from harness import WFRUN, Case


def soname(package):
    folder = subprocess.check_output(["pkg-config", "--variable=libdir", package], text=True).strip()
    headers = subprocess.check_output(["objdump", "-p", f"{folder}/{package}.so"], text=True)
    return re.search(r"SONAME +(\S+)", headers)[1]


class LoadedLibraries(Case):
    def setUp(self):
        super().setUp()
        self.write("file", "content")
        self.commit()

    def replace(self, package, with_library=False):
        """Puts a damaged file, or a library without functions, ahead of the package's own."""
        name = soname(package)
        self.write(f"../libraries/{name}", "not a library")
        if with_library:
            self.sh(f"cc -shared -x c /dev/null -o ../libraries/{name}")
        self.env["LD_LIBRARY_PATH"] = str(self.scratch / "libraries")
        return name

    def upload(self):
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - uses: actions/upload-artifact@v4
              with: {name: kept, path: file}""")

    def test_a_plain_run_needs_none(self):
        self.replace("libmicrohttpd")
        self.replace("libcurl")
        self.replace("libarchive")
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - run: cat file > "$TRACE" """)
        self.run_it(trace=["content"])

    def test_a_step_that_needs_libarchive_fails_and_names_it(self):
        name = self.replace("libarchive")
        self.upload()
        self.run_it(status=1, has=[f"cannot load {name}"])

    def test_a_step_that_needs_libcurl_fails_and_names_it(self):
        name = self.replace("libcurl")
        self.function('ctx:http({ url = "http://127.0.0.1:1/" })')
        self.run_it(status=1, has=[f"cannot load {name}"])

    def test_a_call_to_github_without_libmicrohttpd_fails_and_names_it(self):
        name = self.replace("libmicrohttpd")
        self.yaml_steps("- run: curl -sS $GITHUB_API_URL/")
        self.run_it(status=1, has=[f"a call to GitHub got no answer: cannot load {name}"])

    def test_only_the_report_of_a_run_with_summaries_needs_cmark_gfm(self):
        name = self.replace("libcmark-gfm")
        for script in ("echo", "echo '# Title' > $GITHUB_STEP_SUMMARY"):
            self.steps(f'wf.step({{ run = "{script}" }})')
            self.run_it()
        self.wfrun("report", "1", has=["</html>"])
        self.wfrun("report", "2", status=1, has=["cannot load libcmark-gfm", name], lacks=["<html"])
        del self.env["LD_LIBRARY_PATH"]
        self.wfrun("report", "2", has=["\\u003ch1>Title"])

    def test_a_library_that_lacks_a_function_is_refused(self):
        name = self.replace("libarchive", with_library=True)
        self.upload()
        self.run_it(status=1, has=[f"cannot use {name}: it is too old to have archive_"])

    def test_commands_name_it_and_take_nothing_for_damaged(self):
        self.upload()
        self.run_it()
        self.wfrun("bundle", "--output", "../bundle")
        name = self.replace("libarchive")
        self.replace("libcurl")
        for words, missing in ((["artifacts", "--output", "../out"], name), (["bundle", "--output", "../second"], name),
                               (["replay", "../bundle"], name), (["images", "import", "../bundle"], name),
                               (["repro", "http://127.0.0.1:1/example/project/actions/runs/1"], soname("libcurl"))):
            run = subprocess.run([WFRUN, *words], cwd=self.repo, env=self.env, capture_output=True, text=True)
            self.assertIn(run.returncode, (1, 2), words)
            self.assertIn(f"cannot load {missing}", run.stderr, words)
            self.assertNotIn("damaged", run.stderr, words)
        del self.env["LD_LIBRARY_PATH"]
        self.wfrun("artifacts", "--output", "../out")
        self.assertEqual((self.scratch / "out/kept/file").read_text(), "content")
