"""Code for a lesser processor gives the answers of this one, which may have AVX-512."""

import numpy as np
import pytest

import kdstore
from kdstore.native.target import host
from tests import oracle

TARGETS = {"generic": "", "haswell": "+avx,+avx2,+bmi,+bmi2,+fma,+lzcnt,+popcnt"}
SCRIPT = """
    import numpy as np, kdstore
    from kdstore.native.target import host
    points = np.load("points.npy")
    index = kdstore.build("theirs.h5", points)
    np.savez("found.npz", *index.query(points[:200], 10), *index.query(points[:200], 100))
    print(host().cpu, host().has("avx512f"))
"""


@pytest.mark.parametrize("cpu", TARGETS)
def test_another_processor_builds_and_answers_alike(indexed, rng, tmp_path, run_python, cpu):
    if cpu == "haswell" and not host().has("avx2"):
        pytest.skip("this processor lacks AVX2")
    points = np.vstack([rng.normal(size=(4500, 3)), rng.integers(-2, 3, (4500, 3))])
    points = rng.permutation(points)
    np.save(tmp_path / "points.npy", points)
    assert run_python(SCRIPT, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=TARGETS[cpu]) == f"{cpu} False"

    with np.load(tmp_path / "found.npz") as saved:
        theirs = list(saved.values())
    oracle.assert_nearest(theirs[2:], points, points[:200], 100)
    for index in (indexed(points), kdstore.open(tmp_path / "theirs.h5")):
        oracle.assert_same(
            [*index.query(points[:200], 10), *index.query(points[:200], 100)], theirs
        )
    assert kdstore.validate(tmp_path / "theirs.h5").problems == []
