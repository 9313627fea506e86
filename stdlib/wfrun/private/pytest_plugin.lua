-- The source of a pytest plugin. On the command line, these options would lose to the project's own, or replace them.
return [[
import os
import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config):
    option = config.option
    markers, workers = os.environ["WFRUN_PYTEST_MARKERS"], os.environ["WFRUN_PYTEST_WORKERS"]
    if markers:
        option.markexpr = f"({option.markexpr}) and ({markers})" if option.markexpr else markers
    if workers and hasattr(option, "numprocesses") and not hasattr(config, "workerinput"):
        option.numprocesses = None
        option.tx = workers.split("\n") if workers != "none" else []
        if workers == "none" or option.dist == "no":
            option.dist = "no" if workers == "none" else "load"
    yield


def pytest_collection_finish(session):
    if session.config.option.collectonly:
        with open(os.environ["WFRUN_PYTEST_LISTING"], "wb") as listing:
            for path in sorted({os.path.relpath(str(item.fspath)) for item in session.items}):
                listing.write(os.fsencode(path) + b"\0")
]]
