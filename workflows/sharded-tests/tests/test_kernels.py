import itertools
import os
import random

import pytest

import kernels


@pytest.fixture(params=[0, 1, 2, 3, 7, 8, 9, 31, 32, 33, 100, 257])
def values(request):
    return random.Random(os.environ.get("TEST_SEED", "")).choices(range(1, 1000), k=request.param)


def test_prefix_sums(values):
    assert kernels.prefix_sums(values) == list(itertools.accumulate(values))


def test_odd_even_sort(values):
    assert kernels.odd_even_sort(values) == sorted(values)
