import numpy as np
import pytest

from tests import oracle
from tests.tree.clouds import KINDS, cloud


def assert_scan_equals_tree(index, queries, **options):
    scanned = index.query(queries, 9, method="scan", **options)
    oracle.assert_same(scanned, index.query(queries, 9, method="tree", **options))
    return scanned


# One metric for each way of bounding a leaf: by products, on whitened points, and by measuring.
@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis", "manhattan"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_scan_gives_the_answers_of_the_tree(indexed, rng, kind, metric):
    points, queries = cloud(rng, kind, dims=5)
    assert_scan_equals_tree(indexed(points, metric=metric), queries)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 200])
def test_any_number_of_wide_queries(indexed, rng, count):
    points, queries = rng.random((700, 300)), rng.random((count, 300))
    oracle.assert_nearest(assert_scan_equals_tree(indexed(points), queries), points, queries, 9)


@pytest.mark.parametrize("size", [1e-90, 1, 1e90])
def test_sizes_that_float32_cannot_hold(indexed, rng, size):
    points = size * (1 + rng.random((600, 8)))
    queries = np.vstack([points[:4] * 1.01, np.zeros(8), np.full(8, -1e100)])
    oracle.assert_nearest(assert_scan_equals_tree(indexed(points), queries), points, queries, 9)


def test_the_scan_honours_adds_deletes_filters_and_bounds(indexed, rng):
    points, queries = cloud(rng, "lattice", 3000, dims=8)
    index, live = indexed(points[:2800]), np.arange(300, 3000)
    index.add(points[2800:])
    index.delete(np.arange(300))
    for ids in (live, live[::2], live[::50], live[:0]):
        found = assert_scan_equals_tree(index, queries, where=index.filter(ids=ids), max_distance=6)
        oracle.assert_nearest(found, points[ids], queries, 9, ids, max_distance=6)
    counts = index.count_radius(queries, 6, method="scan")
    oracle.assert_counts(counts, points[live], queries, 6)


def test_a_cluster_narrower_than_the_rounding_of_whitened_points(indexed, rng):
    cluster = 3 + 1e-14 * rng.normal(size=(400, 8))
    index = indexed(np.vstack([cluster, rng.normal(size=(2000, 8))]), metric="mahalanobis")
    assert_scan_equals_tree(index, cluster, where=index.filter(ids=np.arange(400)))


def test_the_method_follows_pruning_and_not_dimension(indexed, rng):
    filled = rng.random((20_000, 48))
    flat = rng.random((20_000, 2)) @ rng.random((2, 48))
    for points, method in [(filled, "scan"), (flat, "tree")]:
        index, queries = indexed(points[100:]), points[:100]
        assert index.explain(queries[0], 5).method == method
        oracle.assert_nearest(index.query(queries, 5), points[100:], queries, 5)
