import pytest

import mesh


def test_a_worker_sees_one_chip():
    assert len(mesh.chips()) == 1


@pytest.mark.parametrize("size", range(40))
def test_dot(size):
    assert mesh.dot(list(range(size)), [2] * size) == size * (size - 1)
