import os
from contextlib import nullcontext

import numpy as np
import pytest

import kdstore
from tests import oracle


@pytest.fixture
def index(indexed):
    return indexed(np.arange(20.0).reshape(10, 2), columns={"n": range(10)})


def contents(index):
    ids = index.ids()
    return ids.tolist(), index.points(ids).tolist(), index.column("n", ids).tolist()


def test_one_constant_axis(indexed):
    index = indexed(np.empty((0, 2)))
    for row in range(100):
        assert index.add([2, row]).tolist() == [row]
    distances, ids = index.query([2, 41.2])
    assert (ids[0], distances[0]) == (41, pytest.approx(0.2))


def test_deleted_points_stay_deleted(indexed):
    index = indexed([[0], [1], [2]])
    index.delete([1])
    index.add(np.arange(100.0, 200).reshape(-1, 1))
    distances, ids = index.query(0.9)
    assert (ids[0], distances[0]) == (0, pytest.approx(0.9))
    index.add([[1]], ids=[1])
    for _ in range(5):
        index.delete(1)
        index.add([[1]], ids=[1])
    assert index.query([0.9], 200).ids.tolist().count(1) == 1
    assert index.query([0.9]).ids.tolist() == [1]


def test_default_ids_continue_from_the_largest_ever_used(index):
    index.add([0, 0], ids=[500])
    index.delete(index.ids())
    index.rebuild()
    assert (len(index), index.query([0, 0]).ids.tolist()) == (0, [-1])
    assert kdstore.open(index.path, "r+").add(np.eye(2)).tolist() == [501, 502]


def test_a_transaction_is_one_commit_and_reads_see_the_last(index):
    reader, before, generation = kdstore.open(index.path), contents(index), index.generation
    with index.transaction():
        index.delete([3, 4])
        index.add([[-1, -1], [-2, -2]], ids=[3, 4], columns={"n": [33, None]})
        index.delete(index.add([7, 7], columns={"n": 1}))
        assert contents(index) == before
        assert not reader.refresh() and not index.refresh()
    assert (index.generation, len(index)) == (generation + 1, 10)
    assert index.column("n", index.query([-1, -1], 2).ids).tolist() == [33, None]
    assert contents(reader) == before
    assert reader.refresh() and not reader.refresh()
    assert contents(reader) == contents(index)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("count", [1, 30_000])
def test_an_exception_undoes_a_transaction(index, error, count):
    before = contents(index), index.generation
    with pytest.raises(error), index.transaction():
        index.delete([0])
        index.add(np.ones((count, 2)))
        raise error
    assert not index.refresh()
    assert (contents(index), index.generation) == before
    assert sorted(os.listdir(index.path.parent)) == [index.path.name, f"{index.path.name}.lock"]
    assert index.add([0, 0]).tolist() == [10]
    assert kdstore.validate(index.path).ok


def late(value, count):
    """Rows of which only the last is bad."""
    return np.append(np.ones(2 * count - 1), value).reshape(count, 2)


def then(last, count):
    return [*range(100, 99 + count), last]


REFUSED = {
    "NaN": (lambda index, n: index.add(late(np.nan, n)), "has NaN"),
    "width": (lambda index, n: index.add(np.ones((n, 3))), "3 coordinates .* has 2"),
    "live id": (lambda index, n: index.add(late(1, n), ids=then(5, n)), "the id 5"),
    "repeat": (lambda index, n: index.add(late(1, n + 1), ids=then(100, n + 1)), "100 is given"),
    "negative": (lambda index, n: index.add(late(1, n), ids=then(-1, n)), "id -1"),
    "few ids": (lambda index, n: index.add(late(1, n), ids=[]), "0 values for"),
    "column": (lambda index, n: index.add(late(1, n), columns={"n": then(0.5, n)}), "not fit"),
    "stream": (lambda index, n: index.add(iter([late(1, n), late(np.inf, 1)])), "has inf"),
    "unknown": (lambda index, n: index.delete([1, *range(100, 100 + n)]), "the id 100"),
    "deleted twice": (lambda index, n: index.delete([1] * (n + 1)), "1 is given"),
    "mask": (lambda index, n: index.delete(np.ones(n, bool)), "integers"),
}


@pytest.mark.parametrize("count", [1, 50, 5000])
@pytest.mark.parametrize("case", REFUSED)
def test_a_refused_call_changes_nothing_and_spares_its_transaction(index, case, count):
    (call, message), before = REFUSED[case], contents(index)
    with pytest.raises(kdstore.InputError, match=message):
        call(index, count)
    assert not index.refresh()
    with index.transaction():
        index.add([0, 0])
        with pytest.raises(kdstore.InputError, match=message):
            call(index, count)
        index.add([0, 0])
    assert index.ids().tolist() == list(range(12))
    index.delete([10, 11])
    assert contents(index) == before


def test_a_transaction_knows_its_own_changes(index):
    with index.transaction():
        index.add([0, 0], ids=[50])
        index.delete([1])
        for ids in ([50], [60, 50]):
            with pytest.raises(ValueError, match="already has a point with the id 50"):
                index.add(np.ones((len(ids), 2)), ids=ids)
        with pytest.raises(ValueError, match="no point with the id 1"):
            index.delete([1])
        for call in (index.rebuild, index.transaction().__enter__):
            with pytest.raises(ValueError, match="cannot contain"):
                call()
    assert len(index) == 10


def test_a_refused_add_leaves_no_category_behind(indexed):
    index = indexed({"kind": ["a"]})
    with index.transaction():
        with pytest.raises(ValueError, match="already has"):
            index.add({"kind": ["b"]}, ids=[0])
        index.add({"kind": ["c"]})
    assert kdstore.open(index.path).points([0, 1]).tolist() == [["a"], ["c"]]


def test_an_iterator_cannot_change_the_index_that_reads_it(index):
    def points():
        yield np.ones((2, 2))
        index.add([5, 5])

    with pytest.raises(ValueError, match="cannot change the same index"):
        index.add(points())
    assert len(index) == 10


@pytest.mark.parametrize("count", [1, 50, 5000])
def test_a_caller_may_reuse_its_arrays_at_once(index, count):
    points, ids, numbers = np.ones((count, 2)), np.arange(count) + 100, np.arange(count)
    with index.transaction():
        added = index.add(points, ids=ids, columns={"n": numbers})
        points[:] = ids[:] = numbers[:] = 0
        assert added[-1] == 99 + count
        added[:] = 0
    assert [part[-1] for part in contents(index)] == [99 + count, [1, 1], count - 1]


def test_empty_changes_commit_nothing(index):
    generation = index.generation
    for context in (nullcontext, index.transaction):
        with context():
            assert index.add(np.empty((0, 2))).tolist() == index.add([]).tolist() == []
            assert index.add(iter([])).dtype == np.int64
            index.delete([])
    assert index.generation == generation


def test_a_reader_cannot_write(index):
    reader = kdstore.open(index.path)
    for call in (lambda: reader.add([0, 0]), lambda: reader.delete([0]), reader.rebuild):
        with pytest.raises(ValueError, match=r"'r\+'"):
            call()


def test_closing_in_a_transaction_is_an_error(index):
    with pytest.raises(ValueError, match="closed before"), index.transaction():
        index.add([0, 0])
        index.close()
    assert len(kdstore.open(index.path)) == 10


def test_float32_takes_only_what_it_can_hold(indexed):
    index = indexed(np.zeros((1, 2), np.float32))
    for points in ([0.1, 0], [[0, 0], [0.1, 0]], [2**24 + 1, 0], [1e60, 0]):
        with pytest.raises(ValueError, match=r"astype\('float32'\)"):
            index.add(points)
    index.add([0.5, 3])
    assert index.query([0.1, 0]).distances.tolist() == [0.1]


@pytest.mark.parametrize("options", [{"scale": "standard"}, {"metric": "mahalanobis"}])
def test_a_fit_is_never_repeated(indexed, rng, options):
    index = indexed(rng.random((50, 2)), **options)
    before = index.query([0.5, 0.5], 5)
    index.add(rng.random((500, 2)) * [1e3, 1] + 1e3)
    index.rebuild()
    np.testing.assert_array_equal(index.query([0.5, 0.5], 5), before)


def test_segments_stay_few_and_an_add_leaves_a_large_one_alone(indexed, rng):
    points = rng.random((80_000, 2))
    index = indexed(points[:60_000])
    largest, counts = set(), set()
    for batch in np.split(points[60_000:], 100):
        index.add(batch)
        largest.add(index._snapshot.segments[0].key)
        counts.add(index.info()["segments"])
    assert counts == {1, 2, 3} and len(largest) == 3
    oracle.assert_nearest(index.query(points[-9:], 5), points, points[-9:], 5)


def test_deletions_accumulate_until_a_segment_is_rewritten(indexed, rng):
    points, order = rng.random((20_000, 2)), rng.permutation(20_000)
    index, gone, deleted = indexed(points), 0, []
    for size in [1, 1, 30, 2, 100, 1, 300, 5, 5, 4200, 1, 1000]:
        index.delete(order[gone : (gone := gone + size)])
        live, queries = np.sort(order[gone:]), points[order[gone - 1 : gone + 1]]
        np.testing.assert_array_equal(index.ids(), live)
        oracle.assert_nearest(index.query(queries, 3), points[live], queries, 3, live)
        assert kdstore.validate(index.path).ok
        deleted.append(index.info()["deleted"])
    assert deleted[-2:] == [4646, 0]


def test_a_rebuild_is_compact_and_spares_readers(indexed, rng):
    index = indexed(rng.random((30_000, 3)))
    reader, fresh = kdstore.open(index.path), index.info()["disk_bytes"]
    first = reader.query([0.5] * 3, 9)
    for _ in range(12):
        index.delete(rng.choice(index.ids(), 1000, replace=False))
        index.add(rng.random((1000, 3)))
    last, generation = index.query([0.5] * 3, 9), index.generation
    index.rebuild()
    info = index.info()
    assert (info["segments"], info["deleted"], info["reclaimable_bytes"]) == (1, 0, 0)
    assert info["disk_bytes"] < 1.05 * fresh and info["generation"] == generation + 1
    np.testing.assert_array_equal(index.query([0.5] * 3, 9), last)
    np.testing.assert_array_equal(reader.query([0.5] * 3, 9), first)


def test_changes_beyond_the_memory_budget(indexed, rng):
    points, ids = rng.random((30_000, 2)), rng.permutation(90_000)[:30_000]
    path = indexed(points[:20_000], ids=ids[:20_000], columns={"n": ids[:20_000]}).path
    index = kdstore.open(path, "r+", memory="200kB")
    with index.transaction():
        index.delete(ids[:3000])
        for part in np.split(np.arange(20_000, 30_000), [10, 60, 110, 160, 9000]):
            index.add(points[part], ids=ids[part], columns={"n": ids[part]})
    index.rebuild()
    np.testing.assert_array_equal(index.points(ids[3000:]), points[3000:])
    assert index.column("n", index.ids()).tolist() == sorted(ids[3000:])
    assert kdstore.validate(path).ok
