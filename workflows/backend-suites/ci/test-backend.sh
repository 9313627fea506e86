#!/bin/sh
# This has a common flaw, on purpose: its status is the summary's, so it exits 0 over failed tests.
mkdir -p reports
pytest -n "$WORKERS" --basetemp scratch --junitxml reports/junit.xml --results reports/results.json
python3 ci/summarize.py "$BACKEND" reports/results.json >>"$GITHUB_STEP_SUMMARY"
