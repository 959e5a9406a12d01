"""Scales and nominal axes."""

import numpy as np
import pytest

import kdstore
from tests import oracle

SCALES = ["standard", "minmax"]


def table_of(codes, nominal):
    return {
        f"axis{axis}": [f"word{code:.0f}" for code in values] if is_nominal else values
        for axis, (values, is_nominal) in enumerate(zip(codes.T, nominal, strict=True))
    }


@pytest.mark.parametrize("scale", SCALES)
def test_a_scale_is_fitted_once_and_skips_constant_axes(indexed, rng, scale):
    points = [0, 5.4e6, 0.1] + rng.normal(size=(1500, 3)) * [1e4, 1e-2, 0]
    points[1000:] += [1e4, 0.01, 0.5]
    queries = points[::50] + np.array([1e-3, 1e-9, 1e-7])
    metric = oracle.weighted(2, oracle.fitted_scale(points[:1000], scale)[1])
    index = indexed(points[:1000], scale=scale)
    index.add(points[1000:])
    found = index.query(queries, 9)
    oracle.assert_nearest(found, points, queries, 9, metric=metric)
    oracle.assert_counts(index.count_radius(queries, 1.5), points, queries, 1.5, metric)
    oracle.assert_same(index.query(queries, 9, method="scan"), found)
    index.rebuild()
    oracle.assert_same(kdstore.open(index.path).query(queries, 9), found)
    box = [0, 5.4e6, 0], [np.inf, np.inf, 0.1]
    np.testing.assert_array_equal(index.query_box(*box), oracle.in_box(points, *box))


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("metric", ["cosine", "correlation", "tanimoto", "mahalanobis"])
def test_other_metrics_measure_the_scaled_points(indexed, rng, metric, scale):
    both = [3, -50, 0, 1] + rng.normal(size=(630, 4)) * [1, 100, 0.01, 5]
    offsets, spreads = oracle.fitted_scale(both[:600], scale)
    points, queries = np.split((both - offsets) / spreads, [600])
    index = indexed(both[:600], metric=metric, scale=scale)
    oracle.assert_nearest(index.query(both[600:], 5), points, queries, 5, metric=metric)


@pytest.mark.parametrize("scale", [None, "standard"])
@pytest.mark.parametrize("p", [2, 3])
def test_words_differ_by_0_or_1_beside_numbers(indexed, rng, p, scale):
    nominal = [True, False, True, False]
    codes = np.where(nominal, rng.integers(0, 6, (1540, 4)), rng.normal(size=(1540, 4)) * 3)
    codes[1200:1520:3, 0] = 6  # a word that arrives with an add
    codes[1530:, 2] = 7  # and one that only queries have
    points, queries = np.split(codes, [1500])
    index = indexed(table_of(points[:1200], nominal), metric=kdstore.Minkowski(p), scale=scale)
    index.add(table_of(points[1200:], nominal))
    spreads = oracle.fitted_scale(points[:1200], scale)[1] if scale else 1
    metric, asked = oracle.weighted(p, spreads, nominal), table_of(queries, nominal)
    found = index.query(asked, 12)
    oracle.assert_nearest(found, points, queries, 12, metric=metric)
    if p == 2:
        oracle.assert_counts(index.count_radius(asked, 2.5), points, queries, 2.5, metric)
    oracle.assert_same(index.query(dict(reversed(asked.items())), 12), found)


@pytest.mark.parametrize(
    ("metric", "of_count"), [("euclidean", np.sqrt), ("hamming", lambda n: n / 5)]
)
def test_words_alone_tie_in_order_of_id(indexed, rng, metric, of_count):
    points, queries = rng.integers(0, 4, (2000, 5)), rng.integers(0, 5, (40, 5))
    index = indexed(table_of(points, [True] * 5), metric=metric)
    table = of_count((queries[:, None] != points).sum(2))
    expected = np.sort(table)[:, :15], np.argsort(table, kind="stable")[:, :15]
    oracle.assert_same(index.query(table_of(queries, [True] * 5), 15), expected)


def test_text_that_looks_missing_or_numeric_is_a_word(indexed):
    index = indexed({"country": ["NA", "NA", "FR"], "postcode": ["1234", "01234", "01234"]})
    distances, ids = index.query({"country": "NA", "postcode": "01234"}, 3)
    assert (distances.tolist(), ids.tolist()) == ([0, 1, 1], [1, 0, 2])
