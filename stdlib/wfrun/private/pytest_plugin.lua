-- The source of a pytest plugin, which wfrun.pytest directs through WFRUN_PYTEST_ variables:
--
--   MARKERS, WORKERS  options that on the command line would lose to the project's own, or replace them
--   LISTING           a file to write the collected tests to: for each its path and its name
--   HINT              text: only the files that it seems to name are collected
--   SELECTION         a file with the names of the only tests to run
--   PENDING           a file for the names of the tests that a retry is to run; written only if a retry is sound
--   EARLIER_REPORT    in a retry, the report into which this run's is merged
--
-- In those files each text ends with a NUL. A test's name is its node id, after any --junit-prefix.
return [[
import os
import sys
from xml.etree import ElementTree

import pytest
from _pytest.reports import CollectReport

FLAKY_TAGS = {"failure": "flakyFailure", "error": "flakyError"}
PREFIX = "WFRUN_PYTEST_"
SETTINGS = {name[len(PREFIX):]: value for name, value in os.environ.items() if name.startswith(PREFIX)}
START_FOLDER = os.getcwd()  # a test may leave another one current


def write_list(path, texts):
    with open(path, "wb") as file:
        file.writelines(os.fsencode(text) + b"\0" for text in texts)


def name_of(config, node_id):
    prefix = getattr(config.option, "junitprefix", None)
    return prefix + "/" + node_id if prefix else node_id


def is_worker(config):
    return hasattr(config, "workerinput")


def keep_coverage_data(coverage):
    running = hasattr(getattr(coverage, "Coverage", None), "current") and coverage.Coverage.current()
    if running and not running.get_option("run:parallel"):
        stored, copy = coverage.CoverageData(running.get_option("run:data_file")), coverage.CoverageData(no_disk=True)
        stored.read()
        copy.loads(stored.dumps())
        running.get_data().update(copy)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config):
    """A retry adds to the first run's coverage, which pytest-cov and `coverage run` would erase."""
    if SETTINGS.get("EARLIER_REPORT"):
        early_config.known_args_namespace.cov_append = True
        keep_coverage_data(sys.modules.get("coverage"))
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config):
    option = config.option
    markers, workers = SETTINGS["MARKERS"], SETTINGS["WORKERS"]
    option.failedfirst = not option.collectonly  # as --failed-first, which is unknown if the project has no cache
    if markers:
        option.markexpr = f"({option.markexpr}) and ({markers})" if option.markexpr else markers
    if workers and hasattr(option, "numprocesses") and not is_worker(config):
        option.numprocesses = None
        option.tx = workers.split("\n") if workers != "none" else []
        if workers == "none" or option.dist == "no":
            option.dist = "no" if workers == "none" else "load"
    yield


def pytest_configure(config):
    if SETTINGS.get("SELECTION") or SETTINGS.get("HINT"):
        config.pluginmanager.register(Selection(config))
    if SETTINGS.get("PENDING") and not is_worker(config):
        config.pluginmanager.register(Progress())


def pytest_collection_finish(session):
    config = session.config
    if config.option.collectonly:
        write_list(SETTINGS["LISTING"], (text for item in session.items
                                         for text in (os.path.relpath(str(item.fspath)), name_of(config, item.nodeid))))


def pytest_unconfigure(config):
    if SETTINGS.get("EARLIER_REPORT") and not is_worker(config) and os.path.exists(config.option.xmlpath):
        merge_reports(os.path.join(START_FOLDER, SETTINGS["EARLIER_REPORT"]), config.option.xmlpath)


class Selection:
    """Runs only some tests, and imports only their files."""

    def __init__(self, config):
        self.config, self.names, self.files = config, None, None
        if SETTINGS.get("SELECTION"):
            with open(SETTINGS["SELECTION"], "rb") as file:
                self.names = {os.fsdecode(name) for name in file.read().split(b"\0")[:-1]}
            self.files = {name.split("::")[0] for name in self.names}

    def is_wanted(self, file):
        if self.names is None:
            return file.fspath.purebasename + "." in SETTINGS["HINT"]
        return name_of(self.config, file.nodeid) in self.files

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector):
        is_file = isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package)
        if is_file and not self.is_wanted(collector):
            return CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        if self.names is not None:
            items[:] = [item for item in items if self.has(item)]

    def has(self, item):
        name = name_of(self.config, item.nodeid)
        is_grouped = item.get_closest_marker("xdist_group")  # xdist may then have added @GROUP
        return name in self.names or is_grouped and name.rpartition("@")[0] in self.names


class Progress:
    """Finds what is left to pass, unless more has gone wrong than that tests failed."""

    def __init__(self):
        self.collected, self.finished, self.failed = [], set(), set()
        self.failures, self.is_broken = 0, False

    def pytest_collection_finish(self, session):
        self.collected = [item.nodeid for item in session.items]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids):
        self.collected = ids

    def pytest_collectreport(self, report):
        self.is_broken |= report.failed

    def pytest_runtest_logreport(self, report):
        self.is_broken |= report.when not in ("setup", "call", "teardown")  # a worker has crashed
        if report.failed:
            self.failed.add(report.nodeid)
            self.failures += 1
        if report.when == "teardown":
            self.finished.add(report.nodeid)

    def pytest_sessionfinish(self, session, exitstatus):
        pending = [test for test in self.collected if test in self.failed or test not in self.finished]
        reached_maxfail = 0 < (session.config.option.maxfail or 0) <= self.failures
        is_whole = exitstatus == 1 and self.finished.issuperset(self.collected)
        has_other_failure = session.testsfailed > self.failures  # such as that of --cov-fail-under
        if self.failed and (is_whole or reached_maxfail) and not self.is_broken and not has_other_failure:
            write_list(SETTINGS["PENDING"], (name_of(session.config, test) for test in pending))


def problems_of(case):
    return [child for child in case if child.tag in FLAKY_TAGS]


def cases_by_test(report):
    """A test that fails and then has an error in its teardown is listed twice."""
    tests = {}
    for case in report.iter("testcase"):
        tests.setdefault((case.get("classname"), case.get("name")), []).append(case)
    return tests


def mark_flaky(suite, failed_cases, passed_case):
    for case in failed_cases:
        suite.remove(case)
        for problem in problems_of(case):
            problem.tag = FLAKY_TAGS[problem.tag]
            passed_case.append(problem)
    suite.append(passed_case)


def merge_reports(earlier_path, retry_path):
    """A failed test that has now passed becomes flaky. One that had not run is added. The others stay as they were."""
    report = ElementTree.parse(earlier_path)
    suite, earlier = next(report.iter("testsuite")), cases_by_test(report)
    # When xdist stops at --maxfail, it lists the tests that were running, some even without a name.
    unfinished = [case for case in earlier.get((None, None), []) if not problems_of(case)]
    for test, cases in cases_by_test(ElementTree.parse(retry_path)).items():
        failed = [case for case in earlier.get(test, []) if problems_of(case)]
        if not failed:
            suite.extend(cases)
            unfinished += earlier.get(test, [])
        elif not any(problems_of(case) or case.find("skipped") is not None for case in cases):
            mark_flaky(suite, failed, cases[-1])
    for case in unfinished:
        suite.remove(case)
    for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(count, str(len(list(suite.iter(tag)))))
    report.write(earlier_path, encoding="utf-8", xml_declaration=True)
]]
