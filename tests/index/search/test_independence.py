"""Answers depend on the live points alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import oracle


@pytest.fixture
def grid(rng):
    """Enough tied points and queries for a batch to be reordered and shared between threads."""
    return rng.integers(0, 40, (30_000, 3)) / 4, rng.integers(0, 80, (6000, 3)) / 8


@pytest.mark.parametrize("k", [1, 10, 70])
def test_threads_batch_size_and_order_change_nothing(indexed, grid, k):
    points, queries = grid
    index = indexed(points)
    found = index.query(queries, k, workers=1)
    oracle.assert_nearest([part[::100] for part in found], points, queries[::100], k)
    for workers in (2, 7, None, -1):
        oracle.assert_same(index.query(queries, k, workers=workers), found)
    in_order = np.lexsort(queries.T)
    for rows in (5, 6, slice(1), slice(33), slice(64), slice(65), slice(1500), in_order):
        oracle.assert_same(index.query(queries[rows], k), [part[rows] for part in found])


def test_a_radius_for_each_query_follows_it_through_a_large_batch(indexed, rng, grid):
    points, queries = grid
    index, radii = indexed(points), rng.random(len(queries))
    hits = index.query_radius(queries, radii, workers=3)
    assert (index.count_radius(queries, radii, workers=3) == np.diff(hits.offsets)).all()
    few = index.query_radius(queries[::100], radii[::100], workers=1)
    oracle.assert_within(few, points, queries[::100], radii[::100])
    for row, alone in enumerate(few):
        oracle.assert_same(hits[100 * row], alone)


def test_history_changes_nothing(indexed, rng, grid):
    points, queries = grid
    ids = rng.permutation(len(points))
    index = indexed(points[ids[:25_000]], ids=ids[:25_000], split="cycle")
    for part in np.split(ids[25_000:], [4000, 4900, 4990]):
        index.add(points[part], ids=part)
    index.delete(ids[::50])
    index.add(points[ids[::50]], ids=ids[::50])
    assert index.info()["segments"] > 1
    fresh = indexed(points)
    for k in (1, 10, 20, 40, 70):
        oracle.assert_same(index.query(queries, k), fresh.query(queries, k))
    ours, theirs = index.query_radius(queries, 0.5), fresh.query_radius(queries, 0.5)
    oracle.assert_same((ours.offsets, ours.ids), (theirs.offsets, theirs.ids))


def test_a_large_batch_after_many_deletes(indexed, rng, grid):
    """Such a batch draws new boxes around the points that are left."""
    points, queries = grid
    gone = (points[:, 0] < 3) | (rng.random(len(points)) < 0.5)
    index, fresh = indexed(points), indexed(points[~gone], ids=np.flatnonzero(~gone))
    hiding = index.filter(ids=np.flatnonzero(~gone))
    oracle.assert_same(index.query(queries, 10, where=hiding), fresh.query(queries, 10))
    index.delete(np.flatnonzero(points[:, 0] < 1))
    assert index.info()["deleted"] > 2000
    fresh = indexed(index.points(index.ids()), ids=index.ids())
    oracle.assert_same(index.query(queries, 10), fresh.query(queries, 10))
    assert (index.count_radius(queries, 2) == fresh.count_radius(queries, 2)).all()


def test_threads_share_an_index_and_a_filter(indexed, grid):
    points, queries = grid
    index = indexed(points)
    where = index.filter(ids=np.arange(0, len(points), 10))
    cases = [(k, filtered) for k in (1, 10, 70) for filtered in (None, where)]
    expected = [index.query(queries[:2000], k, where=filtered) for k, filtered in cases]
    index.rebuild()

    def ask(turn):
        (k, filtered), rows = cases[turn % 6], slice(turn, 2000 if turn % 50 == 0 else turn + 20)
        found = index.query(queries[rows], k, where=filtered)
        oracle.assert_same(found, [part[rows] for part in expected[turn % 6]])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, range(600)))
