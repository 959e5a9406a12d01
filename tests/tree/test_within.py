import numpy as np
import pytest

from tests import oracle
from tests.tree.clouds import KINDS, cloud


@pytest.mark.parametrize("kind", KINDS)
def test_radius_and_count_match_a_linear_scan(indexed, rng, kind):
    points, queries = cloud(rng, kind, 9000)
    ids = rng.permutation(len(points)) * 2**41
    index = indexed(points, ids=ids)
    ranks = rng.choice([0, 1, 20, 1000, 8999], len(queries))
    each = np.sort(oracle.distances(points, queries))[np.arange(len(queries)), ranks]
    for r in (0, 2, each, np.inf):
        hits, counts = index.query_radius(queries, r), index.count_radius(queries, r)
        oracle.assert_within(hits, points, queries, r, ids)
        np.testing.assert_array_equal(counts, np.diff(hits.offsets), strict=True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_returned_distance_is_exactly_where_its_neighbour_enters(indexed, rng, kind):
    points, queries = cloud(rng, kind)
    index = indexed(points)
    distances, ids = index.query(queries[8:] * 1.001, 12)
    reaching = index.query_radius(queries[8:] * 1.001, distances[:, -1])
    short = index.query_radius(queries[8:] * 1.001, np.nextafter(distances[:, -1], 0))
    for row, neighbours in enumerate(ids):
        assert np.isin(neighbours, reaching[row].ids).all()
        assert neighbours[-1] not in short[row].ids


@pytest.mark.parametrize("queries", [1, 3])
def test_small_radius_results_of_every_size_are_whole(indexed, queries):
    index, x = indexed(np.arange(300.0)[:, None]), np.zeros((queries, 1))
    results = [index.query_radius(x, r) for r in range(300)]
    for r, hits in enumerate(results):
        assert hits.ids.tolist() == hits.distances.tolist() == list(range(r + 1)) * queries
        assert np.diff(hits.offsets).tolist() == index.count_radius(x, r).tolist()


def test_counts_of_whole_subtrees_leave_out_deleted_points(indexed, rng):
    points, queries = cloud(rng, "lattice", 9001)
    index, gone = indexed(points), rng.random(9001) < 0.1
    index.delete(np.flatnonzero(gone))
    for r in (1, 5, np.inf):
        oracle.assert_counts(index.count_radius(queries, r), points[~gone], queries, r)


@pytest.mark.parametrize("kind", KINDS)
def test_a_box_is_closed_and_its_sides_may_be_infinite(indexed, rng, kind):
    points, _ = cloud(rng, kind, 9000)
    ids = rng.permutation(len(points)) * 2**41
    index = indexed(points, ids=ids)
    corners = np.sort(points[rng.integers(0, len(points), (30, 2))], axis=1)
    corners = np.where(rng.random(corners.shape) < 0.3, [[-np.inf], [np.inf]], corners)
    for low, high in [*corners, (points[0], points[0]), ([-np.inf] * 3, [np.inf] * 3)]:
        expected = oracle.in_box(points, low, high, ids)
        np.testing.assert_array_equal(index.query_box(low, high), expected, strict=True)


def test_boxes_of_every_size_are_whole(indexed):
    index = indexed(np.arange(5000.0)[:, None])
    for size in (*range(1, 70), *range(2000, 2120), *range(4060, 4140)):
        assert index.query_box([0], [size - 1]).tolist() == list(range(size))


def test_a_box_of_most_of_a_large_index(indexed):
    index = indexed(np.arange(600_000.0)[:, None])
    index.delete([7, 550_000])
    expected = np.setdiff1d(np.arange(5, 590_001), [7, 550_000])
    np.testing.assert_array_equal(index.query_box([5], [590_000]), expected, strict=True)


def test_a_box_is_not_rounded_to_float32(indexed):
    stored = float(np.float32(0.1))
    index = indexed(np.array([[stored]], np.float32))
    assert index.query_box([0], [0.1]).tolist() == []
    assert index.query_box([stored], [stored]).tolist() == [0]
