"""The pytest and ctest recipes' retries and shared devices, against the real tools."""

from xml.etree import ElementTree

from suites import Suites

FLAKY = "Flaky tests, which passed only on a retry\n"


class Pytest(Suites):
    def test_only_failed_tests_are_repeated_and_each_counts_once(self):
        self.python("test_a.py", """
            @pytest.fixture
            def untidy():
                yield
                assert attempt("teardown") > 1
            def test_good(): attempt("good")
            @pytest.mark.parametrize("word", ["<a b::c.py>"])
            def test_flaky(word, untidy): assert attempt("flaky") > 2
            def test_bad(): assert not attempt("bad")
            def test_evasive(): assert attempt("evasive") > 1; pytest.skip()""")
        self.python("test_b.py", "attempt('import')\ndef test_other(): pass")
        self.steps("wf.checkout(), pytest.step({ retries = 2 })")
        self.run_it(status=1, has=[FLAKY + "  a: test_a.test_flaky[<a b::c.py>]\n", "test_a.test_bad", "test_a.test_evasive"])
        self.assertEqual(self.attempts(), {"good": 1, "import": 1, "flaky": 3, "teardown": 3, "bad": 3, "evasive": 2})
        self.assertEqual(self.counts(), (3, 2, 0))

    def test_a_flaky_test_passes_the_step_with_workers_and_past_maxfail(self):
        self.python("test_a.py", "def test_flaky(): assert attempt('flaky') > 1\n"
                    + "".join(f"def test_{n}(): attempt({n})\n" for n in range(6)))
        for keys in ("", "workers = 2"):
            self.steps(f"wf.checkout(), pytest.step({{ retries = 1, maxfail = 1, {keys} }})")
            self.run_it(has=["7 tests passed", FLAKY + "  a: test_a.test_flaky\n"])
            self.assertEqual((self.attempts()["flaky"], len(self.attempts())), (2, 7))

    def test_a_project_may_turn_pytests_cache_off(self):
        self.write("pytest.ini", "[pytest]\naddopts = -p no:cacheprovider\n")
        self.python("test_a.py", "def test_flaky(): assert attempt('flaky') > 1")
        self.steps("wf.checkout(), pytest.step({ retries = 1 })")
        self.run_it(has=[FLAKY + "  a: test_a.test_flaky\n"])

    def test_a_crash_or_a_collection_error_is_not_repeated(self):
        flaky = "def test_flaky(): assert attempt('flaky') > 1\n"
        for more, keys in (("def test_crash(): attempt('crash') > 1 or os._exit(1)", ""),
                           ("def test_crash(): attempt('crash') > 1 or os._exit(1)", "workers = 1"),
                           ("def test_exit(): attempt('exit') > 1 or pytest.exit('no', returncode=1)", ""),
                           ("assert attempt('import') > 1", 'args = "--continue-on-collection-errors"')):
            with self.subTest(more):
                self.python("test_a.py", flaky)
                self.python("test_b.py", more)
                self.steps(f'wf.checkout(), pytest.step({{ retries = 1, {keys} }})')
                self.run_it(status=1, lacks=["retry 1", FLAKY])

    def test_a_retry_adds_to_the_coverage_of_the_first_run(self):
        self.write("lib.py", "def one():\n    return 1\ndef two():\n    return 2\n")
        self.python("test_a.py", "import lib\ndef test_one(): lib.one()\ndef test_two(): assert attempt('two') > 1; lib.two()")
        for keys in ('command = { "/usr/bin/python3", "-m", "coverage", "run", "-m", "pytest" }', 'args = "--cov=lib"'):
            self.steps(f"""wf.checkout(), pytest.step({{ retries = 1, {keys} }}),
                "/usr/bin/python3 -m coverage report --include lib.py --fail-under 100" """)
            self.run_it(has=[FLAKY])

    def test_workers_share_devices(self):
        self.python("test_a.py", """
            @pytest.mark.parametrize("n", range(8))
            def test_it(n): attempt(os.environ["WFRUN_DEVICES_CARD"] + " " + os.environ["PYTEST_XDIST_WORKER"])""")
        self.steps('wf.checkout(), pytest.step({ devices = "card", workers_per_device = 2, workers = 3 })')
        self.run_it("--device", "card=a,b", has=["8 tests passed"])
        self.assertEqual(sorted(self.attempts()), ["a gw0", "a gw2", "b gw1"])


class Ctest(Suites):
    def test_retries_and_ctests_own_repeats_report_flaky_tests(self):
        self.cmake({"good": "true", "fl <a&ky>": "test $n -gt 1", "bad": "false", "evasive": "exit $((n > 1 ? 77 : 1))",
                    "nested": "echo '1/1 Test #1: other ...***Failed    0.00 sec'"},
                   "set_tests_properties(evasive PROPERTIES SKIP_RETURN_CODE 77)")
        for keys in ("retries = 1", 'args = { "--repeat", "until-pass:2", "-V" }',
                     'args = { "--repeat", "until-pass:2", "-O", "own.log" }'):
            with self.subTest(keys):
                self.steps(f'wf.checkout(), "cmake -B build", ctest.step({{ {keys} }})')
                self.run_it(status=1, has=[FLAKY + "  a: fl <a&ky>\n\n", "  a: bad", "  a: evasive"])
                self.assertEqual(self.attempts(), {"good": 1, "nested": 1, "fl <a&ky>": 2, "bad": 2, "evasive": 2})
                self.assertEqual(self.counts(), (3, 2, 0))

    def test_a_flaky_test_passes_the_step_and_is_in_the_report(self):
        self.cmake({"good": "true", "flaky": "test $n -gt 2"})
        self.steps('wf.checkout(), "cmake -B build", ctest.step({ retries = 2 }), wf.upload({ path = "test-reports" })')
        self.run_it(has=["2 items; 2 tests passed", FLAKY + "  a: flaky\n"])
        self.wfrun("artifacts", "--name", "artifact", "--output", "../out")
        (report,) = (self.scratch / "out").glob("*.xml")
        self.assertEqual([case.get("name") for case in ElementTree.parse(report).findall("testcase[flakyFailure]")], ["flaky"])

    def test_a_steps_retry_counts_items_once(self):
        self.cmake({"good": "true", "flaky": "test $n -gt 1"})
        self.steps('wf.checkout(), "cmake -B build", ctest.step({ retry = { attempts = 2 } })')
        self.run_it(has=["2 items; 2 tests passed", FLAKY + "  a: flaky\n"])

    def test_tests_share_devices(self):
        # The first four can end only together, and each takes one of its device's two seats.
        seated = """d=$WFRUN_DEVICES_CARD; for s in 1 2 none; do mkdir $d$s 2>/dev/null && break; done; test $s != none || exit
            touch was-$d$s; until test $(ls was-* | wc -l) = 4; do sleep 0.02; done; rmdir $d$s"""
        self.cmake({f"t{n}": seated for n in range(8)} | {"flaky": "test $n -gt 1"}, """
            add_test(NAME words COMMAND sh -c "test \\"$#:$1:$2\\" = '2::a;b'" sh "" "a;b")
            add_test(NAME missing COMMAND no-such-program)
            set_tests_properties(missing PROPERTIES WILL_FAIL ON)""")
        self.steps("""wf.checkout(), "cmake -B build",
            ctest.step({ devices = "card", workers_per_device = 2, retries = 1, args = { "--timeout", 30 } })""")
        self.run_it("--device", "card=a,b", status=1, has=["cannot run no-such-program", FLAKY + "  a: flaky\n"])
        self.assertEqual(self.counts(), (10, 1, 0))

    def test_options_that_conflict_are_refused(self):
        for keys, cause in (('retries = 1, args = { "--repeat", "until-fail:2" }', "cannot be used with --repeat"),
                            ("workers_per_device = 2", "needs 'devices'"),
                            ('devices = "card", args = { "--resource-spec-file", "x" }', "--resource-spec-file")):
            self.steps(f"ctest.step({{ {keys} }})")
            self.run_it(status=1, has=[cause])
        self.steps("ctest.step({ retries = -1 })")
        self.run_it(status=2, has=["'retries' must be a whole number from 0"])


class Pool(Suites):
    def test_workers_share_devices(self):
        self.function("""ctx:each({ 1, 2, 3, 4, 5 }, { devices = "card", workers_per_device = 2 }, function(worker)
              worker:sh("echo $WFRUN_DEVICES_CARD >> $TRACE; until [ $(wc -l < $TRACE) -ge 4 ]; do sleep 0.02; done")
            end)""")
        self.run_it("--device", "card=a,b")
        self.assertEqual(sorted(self.trace()[:4]), list("aabb"))
        self.function("ctx:each({ 1 }, { workers_per_device = 2 }, print)")
        self.run_it(status=1, has=["'workers_per_device' needs 'devices'"])
