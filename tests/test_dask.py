"""A set of shards answers as one index does."""

import os
import signal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import kdstore
import kdstore.dask
from tests import oracle


@pytest.fixture
def local():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    with client.as_current():
        yield client


@pytest.fixture(params=["by block", "by district"])
def routing(request, monkeypatch):
    if request.param == "by district":
        monkeypatch.setattr(kdstore.dask.shards, "_DISTRICT_BYTES", 1)
        monkeypatch.setattr(kdstore.dask.shards, "_TASK_BYTES", 12_000)


def chunked(array, rows=700):
    return da.from_array(array, chunks=(rows, *array.shape[1:]))


def assert_same_answers(shards, index, x, k, r, lazy=None):
    lazy = chunked(x, 90) if lazy is None else lazy
    distances, ids, counts = dask.compute(*shards.query(lazy, k), shards.count_radius(lazy, r))
    hits = shards.query_radius(lazy, r).compute()
    expected, within = index.query(x, k), index.query_radius(x, r)
    np.testing.assert_array_equal(ids, expected.ids)
    np.testing.assert_allclose(distances, expected.distances, rtol=1e-9)
    np.testing.assert_array_equal(counts, np.diff(within.offsets))
    np.testing.assert_array_equal(hits["query"], np.repeat(np.arange(len(x)), counts))
    np.testing.assert_array_equal(hits["id"], within.ids)
    np.testing.assert_allclose(hits["distance"], within.distances, rtol=1e-9)


def files_in(folder):
    return sorted(str(path) for path in Path(folder).rglob("*.h5*") if path.suffix != ".lock")


@pytest.mark.parametrize(
    ("metric", "r"),
    [
        ("euclidean", 9.0),
        ("haversine", 9e5),
        ("mahalanobis", 0.2),
        (kdstore.Periodic([50, np.inf]), 5.0),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_metrics(tmp_path, local, routing, rng, indexed, metric, r):
    points, x = rng.uniform(-90, 90, (3000, 2)), rng.uniform(-90, 90, (200, 2))
    points[::3] = x[0] + 1  # ties that span shards
    x[100:] = x[100] + rng.random((100, 2)) / 100  # a block that is dense in one district
    x = x.clip(-90, 90)
    shards = kdstore.dask.build(tmp_path / "set", chunked(points), shards=7, metric=metric)
    assert (len(shards), len(shards.paths), shards.dims) == (3000, 7, 2)
    assert_same_answers(shards, indexed(points, metric=metric), x, 5, r)


@pytest.mark.parametrize("count", [0, 1, 5, 2000])
def test_lattices_and_sets_smaller_than_k(tmp_path, local, routing, rng, indexed, count):
    points, x = rng.integers(4, size=(count, 2)), rng.integers(-1, 5, (100, 2))
    ids = rng.permutation(count) + 2**53
    kdstore.dask.build(tmp_path / "set", chunked(points), ids=ids, shards=17)
    shards = kdstore.dask.open(tmp_path / "set")
    assert_same_answers(shards, indexed(points, ids=ids), x, 8, rng.integers(3, size=100))
    found = dask.compute(*shards.query(x, 3, max_distance=1))
    oracle.assert_nearest(found, points, x, 3, ids, max_distance=1)


def test_shards_are_balanced_disjoint_indexes(tmp_path, local, rng):
    points = np.sort(rng.random((64_000, 3), np.float32) ** 4, axis=0)
    points[:, 1] = rng.permutation(points[:, 1])
    shards = kdstore.dask.build(tmp_path / "set", chunked(points, 9000), shards=16)
    boxes = []
    for path in shards.paths:
        with kdstore.open(path) as shard:
            own = shard.points(shard.ids())
            np.testing.assert_array_equal(own, points[shard.ids()], strict=True)
        assert 3600 < len(own) < 4400
        assert all(((own.min(0) >= high) | (own.max(0) <= low)).any() for low, high in boxes)
        boxes.append((own.min(0), own.max(0)))
    assert 1 < shards.shards_touched(points[::50], 3).compute().mean() < 1.5


def test_frames_match_by_name(tmp_path, local, rng, indexed):
    frame = pd.DataFrame({"x": rng.random(900), "key": rng.permutation(900), 7: rng.random(900)})
    frame["kind"] = rng.choice(["oak", "NA"], 900)
    lazy = dd.from_pandas(frame, npartitions=6)
    lazy, frame = (
        lazy.map_partitions(lambda part: part[part.index >= 200]),
        frame[200:],
    )  # one partition is empty
    options = {"ids": "key", "columns": ["kind"]}
    shards = kdstore.dask.build(tmp_path / "set", lazy, **options)
    x = frame[[7, "kind", "x"]][:50]
    assert_same_answers(shards, indexed(frame, **options), x, 4, 0.1, dd.from_pandas(x, 3))
    with kdstore.open(shards.paths[0]) as shard:
        expected = frame.set_index("key")["kind"][shard.ids()]
        assert shard.column("kind", shard.ids()).tolist() == expected.tolist()


def test_no_queries(tmp_path, local, rng):
    shards = kdstore.dask.build(tmp_path / "set", chunked(rng.random((2000, 2))))
    assert shards.query(np.empty((0, 2)), 3).ids.compute().shape == (0, 3)
    assert shards.query_radius(np.empty((0, 2)), 1).compute().shape == (0, 3)


GOOD = np.random.default_rng(0).random((2000, 2))
WITH_NAN = np.where(np.arange(2000)[:, None] == 1500, np.nan, GOOD)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (chunked(WITH_NAN), {}, "row 1500"),
        (chunked(WITH_NAN), {"metric": "mahalanobis"}, "row 1500"),
        (dd.from_pandas(pd.DataFrame(WITH_NAN), 2), {}, "partition 1, row 500"),
        (chunked(GOOD), {"ids": np.r_[np.arange(1999), 77]}, "77 is given more than once"),
        (chunked(GOOD), {"ids": np.arange(5)}, "one value for each of 2000"),
        (chunked(GOOD), {"ids": "key"}, "not a data frame"),
        (chunked(GOOD), {"shards": 5000}, "at most 4096"),
        (chunked(GOOD[:2]), {"metric": "mahalanobis"}, "singular"),
        (dd.from_pandas(pd.DataFrame({"a": ["x"]}), 1), {}, "must be numbers"),
        (chunked(np.array([[0], [2**60 + 1]]), 1), {}, "row 1 .*does not fit"),
        (GOOD, {}, "Dask array"),
    ],
)
def test_a_refused_build_leaves_what_was_there(tmp_path, local, points, options, message):
    with pytest.raises(kdstore.InputError, match=message):
        kdstore.dask.build(tmp_path / "new", points, **options)
    assert not (tmp_path / "new").exists()
    kdstore.dask.build(tmp_path / "old", chunked(GOOD[:9]))
    before = files_in(tmp_path)
    with pytest.raises(kdstore.InputError, match=message):
        kdstore.dask.build(tmp_path / "old", points, overwrite=True, **options)
    assert (files_in(tmp_path), len(kdstore.dask.open(tmp_path / "old"))) == (before, 9)


def test_refused_queries(tmp_path, local):
    shards = kdstore.dask.build(tmp_path / "set", chunked(GOOD))
    with pytest.raises(kdstore.InputError, match="query row 1500"):
        shards.query(chunked(WITH_NAN)).ids.compute()
    with pytest.raises(kdstore.InputError, match=r"3 coordinates.* has 2"):
        shards.query(np.ones((4, 3)))
    with pytest.raises(kdstore.InputError, match="r must be 0 or more"):
        shards.count_radius(GOOD, -1)


def test_replacing_a_set(tmp_path, local):
    with pytest.raises(FileNotFoundError):
        kdstore.dask.open(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    kdstore.dask.build(tmp_path, chunked(GOOD))
    with pytest.raises(FileExistsError):
        kdstore.dask.build(tmp_path, chunked(GOOD))
    shards = kdstore.dask.build(tmp_path, chunked(GOOD[:50]), overwrite=True)
    assert files_in(tmp_path) == sorted([*shards.paths, str(tmp_path / "shards.h5")])
    assert (len(kdstore.dask.open(tmp_path)), (tmp_path / "notes.txt").read_text()) == (50, "mine")


def test_a_changed_shard_is_refused(tmp_path, local):
    shards = kdstore.dask.build(tmp_path / "set", chunked(GOOD))
    with kdstore.open(shards.paths[1], "r+") as shard:
        shard.add([[9.0, 9.0]])
    with pytest.raises(kdstore.CorruptIndexError, match="changed after its set was built"):
        shards.query(GOOD).ids.compute()


class KillOnce(WorkerPlugin):
    """Kills the first worker that gets as far as syncing a shard, which is then half written."""

    def __init__(self, marker):
        self.marker = marker

    def setup(self, worker):
        from kdstore.storage import disk

        sync = disk.sync

        def dying(*arguments, **options):
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return sync(*arguments, **options)
            return os.kill(os.getpid(), signal.SIGKILL)

        disk.sync = dying


def test_a_worker_killed_in_a_build_changes_nothing(tmp_path, cluster, rng, indexed, monkeypatch):
    points, x = rng.random((200_000, 3)), rng.random((300, 3))
    pids = set(cluster.run(os.getpid).values())
    cluster.register_plugin(KillOnce(tmp_path / "killed"))
    shards = kdstore.dask.build(tmp_path / "set", chunked(points, 30_000), shards=6)
    assert (tmp_path / "killed").exists()
    assert not pids <= set(cluster.run(os.getpid).values())
    assert files_in(tmp_path / "set") == sorted([*shards.paths, f"{tmp_path}/set/shards.h5"])
    assert all(kdstore.validate(path).ok for path in shards.paths)
    assert_same_answers(shards, index := indexed(points), x, 10, 0.03)
    monkeypatch.setattr(kdstore.dask.shards, "_DISTRICT_BYTES", 1)
    assert_same_answers(shards, index, x, 10, 0.03)


def test_an_error_on_a_worker_reaches_the_caller(tmp_path, cluster):
    frame = pd.DataFrame({"x": GOOD[:, 0], "y": GOOD[:, 1], "id": np.r_[np.arange(1999), 77]})
    with pytest.raises(kdstore.InputError, match="77 is given more than once"):
        kdstore.dask.build(tmp_path / "set", dd.from_pandas(frame, 4), ids="id")
    assert not (tmp_path / "set").exists()
