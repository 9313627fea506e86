import pytest

import mesh

pytestmark = pytest.mark.multichip


def test_every_chip_gets_an_equal_part():
    assert {len(part) for part in mesh.scatter(list(range(16)))} in ({4}, {2})


def test_every_chip_ends_with_the_total():
    parts = [sum(part) for part in mesh.scatter(list(range(100)))]
    assert mesh.all_reduce(parts) == [4950] * len(mesh.chips())
