from itertools import count

import numpy as np
import pytest

import kdstore

pytest.register_assert_rewrite("tests.oracle")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def indexed(tmp_path):
    """Builds an index in a new file, and opens it for writing."""
    numbers = count()

    def build(points, **options):
        path = tmp_path / f"index-{next(numbers)}.h5"
        kdstore.build(path, points, **options).close()
        return kdstore.open(path, "r+")

    return build
