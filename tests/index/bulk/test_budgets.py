"""`memory=` through the public interface: the same answers, bounded memory, and nothing left."""

import errno
import os
import resource
import tracemalloc
from itertools import groupby

import h5py
import numpy as np
import pytest

import kdstore
from tests import oracle
from tests.index.bulk.shapes import SHAPES

SMALL = "300kB"
COUNT = 30_000


def in_batches(array, size=7000):
    return (array[start : start + size] for start in range(0, len(array), size))


def as_memmap(folder, name, array):
    np.save(folder / f"{name}.npy", array)
    return np.load(folder / f"{name}.npy", mmap_mode="r")


def as_dataset(folder, name, array):
    return h5py.File(folder / f"{name}.hdf", "w").create_dataset(name, data=array)


def assert_holds(index, points, ids, metric="euclidean"):
    assert kdstore.validate(index.path).problems == []
    np.testing.assert_array_equal(index.ids(), np.sort(ids))
    np.testing.assert_array_equal(index.points(ids), points)
    x = points[:: len(points) // 8]
    oracle.assert_nearest(index.query(x, 5), points, x, 5, ids, metric)


def open_spill_files(folder):
    if not os.path.isdir("/proc/self/fd"):
        pytest.skip("spill files have no names, and only Linux lists them")
    targets = (os.path.realpath(entry.path) for entry in os.scandir("/proc/self/fd"))
    return [target for target in targets if os.path.dirname(target) == str(folder)]


@pytest.mark.parametrize("shape", SHAPES)
def test_build_add_merge_and_rebuild(tmp_path, rng, shape):
    points, ids = SHAPES[shape](rng, COUNT), rng.permutation(COUNT) * 3
    first, path = COUNT // 2, tmp_path / "a.h5"
    kdstore.build(path, in_batches(points[:first]), ids=ids[:first], memory=SMALL).close()
    with kdstore.open(path, "r+", memory=SMALL) as index:
        added = index.add(in_batches(points[first:]), ids=ids[first:])
        assert index.info()["segments"] == 1
        assert_holds(index, points, ids)
        index.delete(ids[:1000])
        index.rebuild()
        assert_holds(index, points[1000:], ids[1000:])
    np.testing.assert_array_equal(added, ids[first:], strict=True)


@pytest.mark.parametrize("source", [as_memmap, as_dataset])
def test_arrays_on_disk_with_ids_and_columns(tmp_path, rng, source):
    points, ids = rng.random((COUNT, 3), np.float32), rng.permutation(COUNT) + 2**40
    given = {"points": points, "ids": ids, "size": rng.integers(99, size=COUNT, dtype=np.int16)}
    stored = {name: source(tmp_path, name, array) for name, array in given.items()}
    options = {"ids": stored["ids"], "columns": {"size": stored["size"]}, "memory": SMALL}
    index = kdstore.build(tmp_path / "a.h5", stored["points"], **options)
    assert_holds(index, points, ids)
    np.testing.assert_array_equal(index.column("size", ids), given["size"])


def test_tables_with_text(tmp_path, rng):
    ids = rng.permutation(COUNT)
    names = np.array([None if id % 7 == 0 else f"né {id}" for id in ids], object)
    kinds = rng.choice(["oak", "ash", "NA"], COUNT)
    table = {"x": rng.random(COUNT), "kind": kinds, "id": ids, "name": names}
    tables = (
        {name: values[start : start + 4000] for name, values in table.items()}
        for start in range(0, COUNT, 4000)
    )
    options = {"ids": "id", "columns": ["name"]}
    whole = kdstore.build(tmp_path / "whole.h5", table, **options)
    kdstore.build(tmp_path / "a.h5", tables, memory="1MB", **options).close()
    with kdstore.open(tmp_path / "a.h5", "r+", memory="1MB") as index:
        index.rebuild()
        assert index.column("name", ids).tolist() == names.tolist()
        x = {"x": rng.random(50), "kind": kinds[:50]}
        np.testing.assert_array_equal(index.query(x, 4), whole.query(x, 4))


@pytest.mark.parametrize(
    "options", [{"scale": "standard"}, {"scale": "minmax"}, {"metric": "mahalanobis"}], ids=str
)
def test_fits_see_every_point(tmp_path, rng, options):
    points = SHAPES["drifting"](rng, COUNT) * [1, 1e3, 1e-3] + [0, 5e6, 0]
    whole = kdstore.build(tmp_path / "whole.h5", points, **options)
    index = kdstore.build(tmp_path / "a.h5", in_batches(points), memory=SMALL, **options)
    found, expected = (each.query(points[::500] + 0.001, 5) for each in (index, whole))
    np.testing.assert_array_equal(found.ids, expected.ids)
    np.testing.assert_allclose(found.distances, expected.distances, rtol=1e-9)


def test_peak_of_allocations(tmp_path, rng):
    """The points come to twice the budget, and the ids that the add returns to a third of it."""
    ids = rng.permutation(1_300_000)

    def build_add_and_rebuild(path, count, memory):
        def points():
            return (rng.random((count // 100, 3)) for _ in range(100))

        kdstore.build(path, points(), ids=ids[:count], memory=memory).close()
        with kdstore.open(path, "r+", memory=memory) as index:
            added = index.add(points())
            index.rebuild()
            assert len(index) == 2 * len(added) == 2 * count

    build_add_and_rebuild(tmp_path / "compile.h5", 10_000, SMALL)
    tracemalloc.start()
    try:
        build_add_and_rebuild(tmp_path / "a.h5", len(ids), "32MB")
        assert tracemalloc.get_traced_memory()[1] < 32e6
    finally:
        tracemalloc.stop()


def test_more_spilled_columns_than_descriptors(tmp_path, rng):
    columns = {f"c{number}": rng.random(3000) for number in range(200)}
    points, ids = rng.random((3000, 2)), rng.permutation(3000)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        index = kdstore.build(tmp_path / "a.h5", points, ids=ids, columns=columns, memory="8MB")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(index.column("c199", ids), columns["c199"])


PHASES = ["reading", "sorting ids", "sampling", "splitting", "spilling", "building", "mapping ids"]


def test_progress(tmp_path, rng):
    calls = []
    options = {"ids": rng.permutation(COUNT), "progress": lambda *call: calls.append(call)}
    kdstore.build(tmp_path / "a.h5", rng.random((COUNT, 3)), memory=SMALL, **options)
    runs = [(phase, [share for _, share in run]) for phase, run in groupby(calls, lambda c: c[0])]
    assert [phase for phase, _ in runs] == PHASES
    for _, shares in runs:
        assert shares == sorted(shares)
        assert 0 <= shares[0] < shares[-1] == 1


@pytest.fixture
def old(tmp_path):
    """An index, a folder for spill files, and a check that both are as they were."""
    path, spill = tmp_path / "a.h5", tmp_path / "spill"
    spill.mkdir()
    kdstore.build(path, [[1.0, 2.0, 3.0]]).close()

    def assert_untouched():
        assert open_spill_files(spill) == os.listdir(spill) == []
        assert set(os.listdir(tmp_path)) <= {"a.h5", "a.h5.lock", "spill"}
        assert kdstore.validate(path).ok
        assert kdstore.open(path).ids().tolist() == [0]

    return path, spill, assert_untouched


@pytest.mark.parametrize("verb", ["build", "add"])
@pytest.mark.parametrize("phase", PHASES)
def test_ctrl_c_frees_the_spill_files_at_once(old, rng, phase, verb):
    path, spill, assert_untouched = old
    points, ids = rng.random((COUNT, 3)), rng.permutation(COUNT) + 1

    def interrupt(now, _):
        if now == phase and open_spill_files(spill):
            raise KeyboardInterrupt

    limits = {"memory": SMALL, "spill_dir": spill}
    # A notebook keeps the traceback, and with it every local variable.
    with pytest.raises(KeyboardInterrupt) as seen:
        if verb == "build":
            kdstore.build(path, points, ids=ids, overwrite=True, progress=interrupt, **limits)
        else:
            kdstore.open(path, "r+", **limits).add(points, ids=ids, progress=interrupt)
    assert_untouched()
    assert seen.traceback


def test_a_late_bad_row_and_a_repeated_id_are_named(old, rng):
    path, spill, assert_untouched = old
    points, ids = rng.random((COUNT, 3)), rng.permutation(COUNT)
    options = {"ids": ids, "memory": SMALL, "spill_dir": spill, "overwrite": True}
    ids[-1] = ids[0]
    with pytest.raises(ValueError, match=f"{ids[0]} is given more than once"):
        kdstore.build(path, in_batches(points), **options)
    points[-2, 1] = np.nan
    with pytest.raises(ValueError, match=f"row {COUNT - 2}"):
        kdstore.build(path, in_batches(points), **options)
    assert_untouched()


@pytest.mark.parametrize("writes", [0, 40, 400])
def test_a_disk_that_fills_up(old, rng, monkeypatch, writes):
    path, spill, assert_untouched = old
    pwrite, room = os.pwrite, iter(range(writes))

    def filling(descriptor, *arguments):
        if not os.fstat(descriptor).st_nlink and next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return pwrite(descriptor, *arguments)

    monkeypatch.setattr(os, "pwrite", filling)
    points = in_batches(rng.random((COUNT, 3)))
    with pytest.raises(kdstore.StorageError, match=r"No space.*spill_dir"):
        kdstore.build(path, points, memory=SMALL, spill_dir=spill, overwrite=True)
    assert_untouched()


def test_too_little_disk_is_reported_before_reading(old):
    path, _, assert_untouched = old
    huge = np.broadcast_to([1.0, 2.0, np.nan], (10**15, 3))
    with pytest.raises(kdstore.StorageError, match="bytes are needed"):
        kdstore.build(path, huge, overwrite=True)
    with pytest.raises(kdstore.StorageError, match="bytes are needed"):
        kdstore.open(path, "r+").add(huge)
    assert_untouched()
