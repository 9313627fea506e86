"""JUnit reports, also as pytest, CTest and GoogleTest write them."""

from harness import Case

PASSING = '<testsuite><testcase name="fine"/></testsuite>'
FAILING = '<testsuite><testcase name="fine"><failure message="wrong"/></testcase></testsuite>'


class Reports(Case):
    def step(self, script, keys=""):
        self.steps(f'wf.checkout(), wf.step({{ junit = "*.xml", {keys} run = [==[{script}]==] }})')

    def counted(self):
        tests = self.json("show")["jobs"][0]["steps"][1]["tests"]
        return tests["passed"], tests["failed"], tests["skipped"]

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
        for text, message in (("", "line 1: invalid XML"), (PASSING[:-3], "invalid XML"), ("<html/>", "no JUnit report"),
                              ("<testsuites/>", "it has no tests"), ("<testsuite>" * 500, "nested too deeply"),
                              (PASSING.replace("<testsuite>", '<testsuite errors="1">'), "counts failures"),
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
