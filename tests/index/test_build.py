import json
import os

import h5py
import numpy as np
import pytest

import kdstore
from tests import oracle

LINE = np.column_stack([np.arange(40.0), np.zeros(40)])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.h5"


def changed(points, place, value):
    points = points.copy()
    points[place] = value
    return points


@pytest.mark.parametrize("count", [1, 31, 32, 33, 513, 9000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_points_come_back_exactly_as_given(path, rng, count, dtype):
    points = rng.normal(size=(count, 3)).astype(dtype)
    index = kdstore.build(path, points)
    assert (len(index), index.dims, index.metric, index.mode) == (count, 3, "euclidean", "r")
    np.testing.assert_array_equal(index.ids(), np.arange(count), strict=True)
    np.testing.assert_array_equal(index.points(index.ids()), points, strict=True)
    oracle.assert_nearest(index.query(points[:5] + 0.1, 3), points, points[:5] + 0.1, 3)
    assert kdstore.validate(path).ok


def read_only(points, _):
    points.flags.writeable = False
    return points


def memory_map(points, folder):
    np.save(folder / "points.npy", points)
    return np.load(folder / "points.npy", mmap_mode="r")


def dataset(points, folder):
    return h5py.File(folder / "points.h5", "w").create_dataset("points", data=points)


def reused_buffer(points, _):
    buffer = np.empty((10, 3))
    for start in range(0, len(points), 10):
        buffer[:] = points[start : start + 10]
        yield buffer


LAYOUTS = {
    "Fortran": lambda points, _: np.asfortranarray(points),
    "strided": lambda points, _: np.repeat(points, 2, axis=1)[:, ::2],
    "reversed": lambda points, _: points[::-1].copy()[::-1],
    "integer": lambda points, _: points.astype(np.int64),
    "bytes": lambda points, _: points.astype(np.uint8),
    "half": lambda points, _: points.astype(np.float16),
    "big-endian": lambda points, _: points.astype(">f8"),
    "objects": lambda points, _: points.astype(object),
    "unmasked": lambda points, _: np.ma.masked_array(points),
    "lists": lambda points, _: points.tolist(),
    "tuples": lambda points, _: tuple(map(tuple, points)),
    "read-only": read_only,
    "memmap": memory_map,
    "dataset": dataset,
    "iterator": lambda points, _: iter([points[:0], points[:7], points[7:].tolist()]),
    "reused buffer": reused_buffer,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_as_a_clean_array(indexed, tmp_path_factory, rng, layout):
    points = rng.integers(0, 100, (60, 3)).astype(float)

    def given():
        return LAYOUTS[layout](points.copy(), tmp_path_factory.mktemp("given"))

    index = indexed(given())
    np.testing.assert_array_equal(index.add(given()), np.arange(60, 120))
    both = np.vstack([points, points])
    np.testing.assert_array_equal(index.points(range(120)), both, strict=True)
    if layout not in ("iterator", "reused buffer"):
        oracle.assert_nearest(index.query(given(), 4), both, points, 4)


def test_an_empty_index_answers_and_grows(indexed):
    index = indexed(np.empty((0, 2)))
    assert (len(index), index.ids().tolist(), index.points([]).shape) == (0, [], (0, 2))
    assert [part.tolist() for part in index.query([0, 0])] == [[np.inf], [-1]]
    assert index.query(np.empty((0, 2)), 3).ids.shape == (0, 3)
    index.rebuild()
    assert index.add([[1, 1]]).tolist() == [0]
    assert index.query([0, 0]).ids.tolist() == [0]
    assert kdstore.validate(index.path).ok


def test_large_ids_are_exact(indexed):
    ids = [2**53 + 1, 2**31, 2**63 - 1, 0]
    index = indexed(LINE[:4], ids=ids)
    assert index.query(LINE[:4]).ids.ravel().tolist() == ids
    assert index.ids().tolist() == sorted(ids)
    np.testing.assert_array_equal(index.points(ids), LINE[:4])
    for points in (LINE[0], LINE[:2]):
        with pytest.raises(ValueError, match="give unused ones"):
            index.add(points)
    assert index.add([9, 9], ids=5).tolist() == [5]
    assert kdstore.validate(index.path).ok


def test_ids_may_run_up_to_the_largest(indexed):
    index = indexed(LINE[:1], ids=[2**63 - 3])
    assert index.add(LINE[1:3]).tolist() == [2**63 - 2, 2**63 - 1]
    index.rebuild()
    assert index.ids().tolist() == [2**63 - 3, 2**63 - 2, 2**63 - 1]


def test_points_take_the_shape_of_the_ids(indexed):
    index = indexed(LINE)
    assert index.points(3).tolist() == [3, 0]
    assert index.points({3: "a"}.keys()).tolist() == index.points(iter([3])).tolist() == [[3, 0]]
    assert index.points([[1, 2], [2, 39]])[..., 0].tolist() == [[1, 2], [2, 39]]
    for ids, message in [([1, 40], "id 40"), ([-1], "missing neighbour"), ([1.5], "integers")]:
        with pytest.raises(ValueError, match=message):
            index.points(ids)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (changed(LINE, (0, 0), np.nan), {}, "row 0 has NaN"),
        (changed(LINE, (17, 1), -np.inf), {}, "row 17 has -inf"),
        (iter([LINE, changed(LINE, (2, 0), np.nan)]), {}, "row 42 has NaN"),
        (np.ma.masked_equal(LINE, 5), {}, "missing or NaN in row 5"),
        ([[1, 2], [3, None]], {}, "missing or NaN in row 1"),
        ([[1, 2], [1, 2, 3]], {}, "has 3 coordinates and row 0 has 2"),
        (iter([LINE, np.ones((2, 3))]), {}, "3 coordinates .* has 2"),
        (iter([LINE.astype("f4"), LINE + 0.1]), {}, "row 40 .* float32"),
        (iter([]), {}, "iterator is empty"),
        (np.arange(5.0), {}, "reshape"),
        ([LINE, LINE], {}, r"iter\("),
        (np.ones((2, 0)), {}, "no coordinates"),
        (LINE.astype(complex), {}, "complex"),
        (np.array([[2**53 + 1, 0]]), {}, "does not fit"),
        (None, {}, "not a NoneType"),
        ("points.csv", {}, "not a str"),
        (LINE[:2], {"ids": [1, 2**63 + 5]}, "9223372036854775813 in row 1"),
        (LINE[:2], {"ids": np.array([1, 2**63 + 5], "u8")}, "9223372036854775813 in row 1"),
        (LINE[:2], {"ids": [0, -1]}, "-1 in row 1"),
        (LINE[:2], {"ids": [0, 1.5]}, "integers"),
        (LINE[:2], {"ids": [True, False]}, "integers"),
        (LINE[:2], {"ids": ["a", "b"]}, "integers"),
        (LINE[:3], {"ids": [7, 1, 7]}, "7 is given more than once"),
        (LINE, {"ids": [1, 2]}, "2 values for 40 points"),
        (iter([LINE]), {"ids": range(41)}, "41 values for 40 points"),
        (LINE, {"ids": "id"}, "not a table"),
        (LINE, {"columns": {"a": [1]}}, "1 values for 40 points"),
        (LINE, {"columns": {"a": LINE}}, "one value per point"),
        (LINE, {"columns": 5}, "columns must be"),
        (LINE, {"metric": "euclid"}, "euclid"),
        (LINE, {"scale": "robust"}, "scale"),
        (LINE[:0], {"scale": "standard"}, "no points"),
        (LINE, {"split": "median"}, "split"),
        (LINE, {"memory": "lots"}, "memory"),
        (LINE, {"workers": 0}, "workers"),
        (LINE, {"progress": True}, "progress"),
        (LINE, {"attrs": {"a": 1}}, "attrs"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_file(path, points, options, message):
    with pytest.raises(kdstore.InputError, match=message):
        kdstore.build(path, points, **options)
    assert os.listdir(path.parent) == []


def test_a_build_never_harms_an_existing_index(path):
    reader = kdstore.build(path, LINE)
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="overwrite"):
        kdstore.build(path, LINE + 1)
    with pytest.raises(ValueError, match="NaN"):
        kdstore.build(path, LINE * np.nan, overwrite=True)
    assert path.read_bytes() == before

    newer = kdstore.build(path, np.ones((1, 3)), overwrite=True)
    assert reader.query([7.2, 0]).ids.tolist() == [7]
    assert newer.generation > reader.generation
    assert reader.refresh()
    assert (len(reader), reader.dims) == (1, 3)


def test_wrong_paths_and_modes(path):
    for call in (kdstore.open, kdstore.validate, lambda path: kdstore.build(path / "in", LINE)):
        with pytest.raises(FileNotFoundError):
            call(path)
    with pytest.raises(FileNotFoundError):
        kdstore.open(path, "r+")
    assert os.listdir(path.parent) == []
    kdstore.build(path, LINE)
    for options in ({"mode": "w"}, {"timeout": -1}, {"timeout": None}, {"timeout": np.nan}):
        with pytest.raises(kdstore.InputError, match=next(iter(options))):
            kdstore.open(path, **options)


def test_reading_writes_nothing(path):
    kdstore.build(path, LINE).close()
    before = os.listdir(path.parent), path.stat().st_mtime_ns
    path.chmod(0o444)
    path.parent.chmod(0o555)
    try:
        with kdstore.open(path) as index:
            assert index.query([3, 0]).ids.tolist() == [3]
            assert not index.refresh()
        assert kdstore.validate(path).ok
    finally:
        path.parent.chmod(0o755)
    assert (os.listdir(path.parent), path.stat().st_mtime_ns) == before


def test_a_closed_index_says_so_and_its_results_live_on(path):
    with kdstore.build(path, LINE, columns={"n": range(40)}) as index:
        points, numbers = index.points([1]), index.column("n", [1])
    for call in (index.ids, index.info, index.refresh, index.rebuild, lambda: index.query([0, 0])):
        with pytest.raises(ValueError, match="closed"):
            call()
    assert "closed" in repr(index)
    assert (points.tolist(), numbers.tolist()) == ([[1, 0]], [1])


def test_info_is_json(indexed):
    options = {"metric": kdstore.Minkowski(3), "scale": "minmax", "split": "cycle"}
    index = indexed(LINE, columns={"name": ["a"] * 40}, attrs={"unit": "m"}, **options)
    fresh = index.info()
    index.delete([1, 2])
    info = json.loads(json.dumps(index.info()))
    expected = {
        "points": 38,
        "dims": 2,
        "metric": "minkowski",
        "metric_parameters": {"p": 3},
        "segments": 1,
        "generation": fresh["generation"] + 1,
        "deleted": 2,
        "columns": {"name": "text"},
        "scale": "minmax",
        "split": "cycle",
        "attrs": {"unit": "m"},
    }
    assert {name: info[name] for name in expected} == expected
    assert fresh["reclaimable_bytes"] == 0 < info["reclaimable_bytes"]


def test_progress_reaches_the_end(path):
    shares = {}
    kdstore.build(path, LINE, progress=shares.__setitem__)
    assert shares == {"reading": 1, "building": 1}
