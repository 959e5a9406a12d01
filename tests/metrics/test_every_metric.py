import numpy as np
import pytest

import kdstore
from tests import oracle
from tests.tree.clouds import KINDS, cloud

METRICS = [
    "euclidean",
    "manhattan",
    "chebyshev",
    kdstore.Minkowski(3),
    kdstore.Minkowski(1.5),
    kdstore.Minkowski(400),
    kdstore.Mahalanobis([[2, 1, 0], [1, 3, -1], [0, -1, 1]]),
    "cosine",
    "correlation",
    "tanimoto",
    "hamming",
    "haversine",
    kdstore.Periodic([4, 0.3, np.inf]),
]
pytestmark = pytest.mark.parametrize("metric", METRICS, ids=lambda metric: str(metric)[:18])


def cloud_for(metric, rng, kind):
    def suited(x):
        if metric == "haversine":
            return np.column_stack([np.fmod(30 * x[:, 0], 90), 90 * x[:, 1]])
        return x[np.ptp(x, axis=1) > 0] if metric == "correlation" else x

    return map(suited, cloud(rng, kind))


@pytest.mark.parametrize("kind", KINDS)
def test_answers_match_a_linear_scan(indexed, rng, metric, kind):
    points, queries = cloud_for(metric, rng, kind)
    ids = rng.permutation(len(points))
    index = indexed(points, ids=ids, metric=metric)
    found = index.query(queries, 12)
    oracle.assert_nearest(found, points, queries, 12, ids, metric)

    last = found.distances[:, -1]
    for r in (last, 3 * last, np.median(oracle.distances(points, queries, metric), axis=1)):
        oracle.assert_counts(index.count_radius(queries, r), points, queries, r, metric)
    assert (index.count_radius(queries, last) >= 12).all()
    assert (index.count_radius(queries, np.nextafter(last, 0))[last > 0] < 12).all()
    for query, limit, *row in zip(queries, last, *found, strict=True):
        oracle.assert_same(index.query(query, 12, max_distance=limit), row)
    assert (index.query(queries, 12, eps=0.5).distances <= 1.5 * found.distances + 1e-15).all()


def test_answers_survive_updates_filters_and_a_rebuild(indexed, rng, metric):
    points, queries = cloud_for(metric, rng, "normal")
    index, live = indexed(points[:1200], metric=metric), np.flatnonzero(rng.random(1500) < 0.9)
    index.add(points[1200:])
    index.delete(np.setdiff1d(np.arange(1500), live))
    low, high = np.quantile(points, [0.2, 0.9], axis=0)
    for ids in (live[::20], live[::2], live):
        where = index.filter(ids=ids)
        found = index.query(queries, 12, where=where)
        oracle.assert_nearest(found, points[ids], queries, 12, ids, metric)
        inside = oracle.in_box(points[ids], low, high, ids)
        np.testing.assert_array_equal(index.query_box(low, high, where=where), inside)
    index.rebuild()
    reopened = kdstore.open(index.path)
    oracle.assert_same(reopened.query(queries, 12), found)
    np.testing.assert_array_equal(reopened.points(live), points[live])
    assert kdstore.validate(index.path).problems == []
