import os

import pytest

import backends

BACKEND = os.environ.get("BACKEND", "float64")


@pytest.mark.parametrize("scale, bias, expected", [(1, 0, 3), (2, 0, 6), (0, 5, 5), (-0.5, 0.1, -1.4)])
def test_one_layer(scale, bias, expected):
    assert backends.run(BACKEND, [(scale, bias)], [3]) == pytest.approx([expected], abs=1e-4)


def test_layers_apply_in_order():
    assert backends.run(BACKEND, [(2, 0), (1, 1)], [1, 2]) == [3, 5]


def test_a_deep_model_converges():
    assert backends.run(BACKEND, [(0.5, 1)] * 458, list(range(1000))) == pytest.approx([2] * 1000, abs=1e-4)
