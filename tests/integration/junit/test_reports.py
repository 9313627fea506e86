"""JUnit reports, also as pytest, CTest and GoogleTest write them."""

from harness import Case

PASSING = '<testsuite><testcase name="fine"/></testsuite>'
FAILING = '<testsuite><testcase name="fine"><failure message="wrong"/></testcase></testsuite>'

PASSED = '<testcase classname="q" name="drain" time="1"/>'
FAILED = '<testcase classname="q" name="drain" time="2"><failure message="late"/></testcase>'
FLAKY = '<testcase name="shaky"><flakyFailure/></testcase>'


def suite(*cases, keys=""):
    return f'<testsuite {keys}>{"".join(cases)}</testsuite>'


class Reports(Case):
    def step(self, script, keys=""):
        self.steps(f'wf.checkout(), wf.step({{ junit = "*.xml", {keys} run = [==[{script}]==] }})')

    def counted(self):
        tests = self.json("show")["jobs"][0]["steps"][1]["tests"]
        return tests["passed"], tests["failed"], tests["skipped"]

    def judge(self, *reports, then="", keys="", **checks):
        """Runs a step that writes these reports, and gives what was made of them."""
        self.sh("rm -f *.saved")
        for number, report in enumerate(reports):
            (self.repo / f"{number}.saved").write_bytes(report.encode() if isinstance(report, str) else report)
        self.step(f'for name in *.saved; do cp "$name" "$name.xml"; done; {then}', keys)
        self.run_it(**checks)
        return self.json("show")["jobs"][0]["steps"][1]["tests"]

    def test_pytest(self):
        self.write("test_it.py", """
            import pytest
            def test_fine(): pass
            def test_wrong(): assert 1 + 1 == 3, "é is off"
            def test_broken(missing): pass
            @pytest.mark.xfail
            def test_known(): assert False
            """)
        self.step("pytest -q --junitxml report.xml > /dev/null || true")
        self.run_it(status=1, has=["test_it.test_wrong: AssertionError: é is off", "test_it.test_broken: "])
        self.assertEqual(self.counted(), (1, 2, 1))
        self.step("pytest -q -k nothing --junitxml report.xml || true")
        self.run_it(status=1, has=["report.xml: it has no tests"])

    def test_ctest(self):
        self.write("CTestTestfile.cmake", """
            add_test(fine /bin/true)
            add_test(wrong /bin/false)
            add_test(unbuilt ./missing)
            add_test(skipped /bin/false)
            add_test(off /bin/false)
            set_tests_properties(skipped PROPERTIES SKIP_RETURN_CODE 1)
            set_tests_properties(off PROPERTIES DISABLED TRUE)
            """)
        self.step("ctest --output-junit report.xml > /dev/null 2>&1 || true")
        self.run_it(status=1, has=["a: wrong", "a: unbuilt: Unable to find executable"])
        self.assertEqual(self.counted(), (1, 2, 2))

    def test_googletest(self):
        self.write("it.cc", """
            #include <gtest/gtest.h>
            TEST(Sum, Fine) { EXPECT_EQ(2, 1 + 1); }
            TEST(Sum, Wrong) { EXPECT_EQ(3, 1 + 1); EXPECT_EQ(4, 1 + 1); }
            TEST(Sum, Later) { GTEST_SKIP(); }
            TEST(Sum, DISABLED_Off) { FAIL(); }
            """)
        self.step("c++ it.cc $(pkg-config --cflags --libs gtest_main); ./a.out --gtest_output=xml:r.xml > /dev/null || true")
        self.run_it(status=1, has=["Sum.Wrong: it.cc:3"])
        self.assertEqual(self.counted(), (1, 1, 2))

    def test_a_report_that_proves_nothing_fails_the_step(self):
        for text, message in (("", "it has no tests"), (PASSING[:-3], "line 1: invalid XML"), ("<html/>", "no JUnit report"),
                              ("<testsuites/>", "it has no tests"), ("<testsuite>" * 500, "nested too deeply"),
                              (PASSING.replace("<testsuite>", '<testsuite errors="1">'), "counts errors"),
                              (PASSING.replace("<testsuite>", '<testsuite failures="1">'), "counts failures"),
                              (PASSING.replace("/>", "/><error>crashed</error>"), "any test): crashed")):
            self.step(f"printf '{text}' > r.xml")
            self.run_it(status=1, has=[message])
        self.step("true")
        self.run_it(status=1, has=["no test report that matches *.xml"])
        self.write("old.xml", PASSING)
        self.step(f"echo '{PASSING}' > new.xml")
        self.run_it(status=1, has=["old.xml is stale"])
        self.step(f"printf '{PASSING}' > old.xml")
        self.run_it(has=["1 test passed"])

    def test_each_step_answers_for_its_own_reports(self):
        write = """wf.step({ junit = "*.xml", run = [[echo '%s' > %s]] }),"""
        self.steps(write % (PASSING, "a.xml") + write % (PASSING, "b.xml"))
        self.run_it(has=["2 tests passed"])
        self.steps(write % (PASSING, "a.xml") + write % (PASSING, "other"))
        self.run_it(status=1, has=["no test report"])

    def test_a_test_that_passes_on_a_retry_is_flaky(self):
        self.step(f"if [ -e r.xml ]; then echo '{PASSING}'; else echo '{FAILING}'; fi > r; mv r r.xml",
                  "retry = { attempts = 2 },")
        self.run_it(has=["passed only on a retry\n  a: fine"], lacks=["Failed tests"])

    def test_colour_codes_and_stray_bytes_do_not_spoil_a_report(self):
        noise = b"\x1b[32mok\x1b[0m \0\x07\x0c \xff\xc3 \xed\xa0\x80 \xef\xbf\xbf"
        noise += b" &#27;&#x1B;&#0;&#55357;&#xFFFE; ]]\x1b[0m>"
        for text in (noise, b"<![CDATA[" + noise + b"]]>"):
            tests = self.judge(b'<testsuite><testcase name="a"><system-out>%s</system-out></testcase></testsuite>' % text)
            self.assertEqual((tests["passed"], tests["failed"]), (1, 0))
        tests = self.judge(b"""<testsuite>
            <testcase name="\x1b[1ma\x1b[m"><failure message="&#27;[1;31mwant&#x1b;[0m 1 &#60; 2&#7;"/></testcase>
            <testcase name="b"><error>\x1b[31mcaf\xe9\x1b[0m\x1b[K \x9b \xe2\x82\xac</error></testcase></testsuite>""", status=1)
        self.assertEqual(tests["failures"], [{"name": "a", "message": "want 1 < 2␇"}, {"name": "b", "message": "café \ufffd €"}])

    def test_a_character_may_straddle_the_blocks_of_a_long_report(self):
        start, end = '<testsuite><testcase filler="%s" name="', '😀&#x1b;[0m&#233;"><failure/></testcase></testsuite>'
        reports = [start % ("x" * (65536 - len(start % "") - before)) + end for before in range(40)]
        self.assertEqual([test["name"] for test in self.judge(*reports, status=1)["failures"]], ["😀é"] * 40)

    def test_a_report_may_have_another_encoding(self):
        text = '<?xml version="1.0" encoding="%s"?>' + FAILING.replace("fine", "café")
        reports = [(text % name).encode(name) for name in ("UTF-16", "UTF-16BE", "ISO-8859-1", "windows-1252")]
        tests = self.judge(*reports, (text % "UTF-8").encode("utf-8-sig"), status=1)
        self.assertEqual([test["name"] for test in tests["failures"]], ["café"] * 5)

    def test_a_test_that_is_listed_again_after_a_rerun_is_flaky(self):
        other = '<testcase name="other"/>'
        for report in (suite(FAILED, other, PASSED, keys='failures="1"'),
                       suite(FAILED.replace("failure", "error"), PASSED, other, keys='errors="1"'),
                       f'<testsuites failures="2">{suite(FAILED, FAILED, PASSED)}{suite(other)}</testsuites>'):
            tests = self.judge(report)
            self.assertEqual((tests["passed"], tests["failed"], tests["flaky"]), (2, 0, ["q.drain"]))

    def test_a_namesake_that_passed_does_not_excuse_a_failure(self):
        for reports in ([suite(PASSED, FAILED)], [suite(PASSED, FAILED, PASSED)], [suite(FAILED), suite(PASSED)],
                        [suite(suite(FAILED), suite(PASSED))], [suite(FAILED, suite(PASSED))],
                        [suite(FAILED, PASSED.replace("/>", "><skipped/></testcase>"))],
                        [suite(FAILED, PASSED.replace('"q"', '"r"'))], [suite(FAILED, PASSED.replace("time", "line"))],
                        [suite(FAILED, PASSED.replace("time", "file"))]):
            tests = self.judge(*reports, status=1)
            self.assertEqual((tests["failures"], tests["flaky"]), ([{"name": "q.drain", "message": "late"}], []), reports)
        tests = self.judge(suite(FAILED, PASSED, FAILED), status=1)
        self.assertEqual((tests["passed"], tests["failed"], tests["flaky"]), (1, 2, []))

    def test_a_rerun_is_believed_only_of_a_tool_that_exited_with_0(self):
        for keys in ("", "ok_exit_codes = { 0, 1 },"):
            tests = self.judge(suite(FAILED, PASSED), then="exit 1", keys=keys, status=1)
            self.assertEqual((tests["passed"], tests["failed"], tests["flaky"]), (1, 1, []))

    def test_a_suite_that_counts_an_error_has_failed_whatever_else_is_flaky(self):
        for report, message in ((suite(FLAKY, keys='errors="1"'), "counts errors"),
                                (suite(FAILED, PASSED, keys='failures="1" errors="1"'), "counts errors"),
                                (suite(suite(FLAKY), keys='errors="1"'), "counts errors"),
                                (suite(suite(FLAKY.replace("Failure", "Error")), suite(keys='errors="1"')), "counts errors"),
                                (suite(FLAKY, keys='failures="2"'), "counts failures"),
                                (suite(FLAKY, "<error>crashed</error>", keys='errors="1"'), "crashed")):
            tests = self.judge(report, status=1, has=[message])
            self.assertEqual(([test["name"] for test in tests["failures"]], len(tests["flaky"])), (["(outside any test)"], 1))
        self.assertEqual(self.judge(suite(FLAKY, keys='failures="1"'))["flaky"], ["shaky"])

    def test_an_empty_report_is_fine_among_full_ones(self):
        self.assertEqual(self.judge("<testsuites/>", PASSING, suite(keys='tests="0"'))["passed"], 1)
        self.judge("<testsuites/>", suite(), status=1, has=["it has no tests"])
        self.judge(PASSING, suite(keys='errors="1"'), status=1, has=["counts errors"])
        self.assertEqual(self.judge("", PASSING, "\n", '<?xml version="1.0"?>\n')["passed"], 1)
        self.judge("", status=1, has=["it has no tests"])
        self.judge(PASSING, "<testsuites>", status=1, has=["invalid XML"])

    def test_times_are_read_in_the_tools_locale(self):
        for total, times in (("9,999.9", {"1,200.5": 1200.5, "1,200": 1200, "1,200,300": 1200300, "1'200.5": 1200.5,
                                          "0,160": 0.16, "1.200": 1.2, " 2.5 ": 2.5, "1.5E3": 1500, "soon": 0}),
                             ("9,999", {"1,200": 1.2, "12,5": 12.5, "1.200,5": 1200.5, "1\u202f200,5": 1200.5})):
            names = {f"t{total[-2:]}{number}".replace(".", ""): time for number, time in enumerate(times)}
            self.write("saved", suite(*(f'<testcase name="{name}" time="{time}"/>' for name, time in names.items()),
                                      keys=f'time="{total}"'))
            self.steps(f"""wf.checkout(), wf.step({{ junit = "r.xml", run = function(ctx)
                ctx:shard({{ {str(list(names))[1:-1]} }}) ctx:sh("cp saved r.xml") end }})""", "shards = 1,")
            self.run_it()
            learned = self.json("timings", "--job", "a")
            self.assertEqual({time: learned[name] for name, time in names.items()}, times)

    def test_messages_are_masked(self):
        self.step(f"""echo '{FAILING}' | sed "s/wrong/$(printf '%595s' | tr ' ' x)$S/" > r.xml""",
                  'env = { S = "${{ secrets.S }}" },')
        self.env["S"] = "swordfish-swordfish"
        self.run_it("-s", "S", status=1)
        self.assertNotIn("sword", self.wfrun("show", "--json"))

    def test_settings_attach_reports_to_a_yaml_job(self):
        self.write(".wfrun.yml", "junit: {a: r.xml}")
        self.yaml_steps(f"- run: echo '{FAILING}' > r.xml\n- if: failure()\n  run: echo seen >> $TRACE\n")
        self.run_it(status=1, has=["fine: wrong"], trace=["seen"])
        self.yaml_steps(f"- run: echo '{PASSING}' > r.xml\n- run: 'true'\n")
        self.run_it()
        self.yaml_steps("- run: 'true'\n")
        self.run_it(status=1, has=["no step wrote a test report"])
