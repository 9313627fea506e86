"""Keeps this shard's tests. The split needs no wfrun, so that it is the same on GitHub."""

import os

import pytest


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    shard, shards = int(os.environ.get("SHARD_NUMBER", "1")), int(os.environ.get("NUM_TEST_SHARDS", "1"))
    items[:] = items[shard - 1::shards]
