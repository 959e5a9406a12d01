"""What is particular to each metric."""

from itertools import product

import numpy as np
import pytest

import kdstore
from tests import oracle


@pytest.mark.parametrize("size", [1, 1e-4, 1e-90, 1e90])
def test_a_large_p_neither_overflows_nor_vanishes(indexed, size):
    index = indexed(size * np.array([[30, 0], [20, 20], [10, 0]]), metric=kdstore.Minkowski(400))
    distances, ids = index.query([0, 0], 3)
    assert ids.tolist() == [2, 1, 0]
    np.testing.assert_allclose(distances / size, [10, 20.0346874, 30], rtol=1e-8)


@pytest.mark.parametrize(("p", "name"), [(1, "manhattan"), (2, "euclidean"), (np.inf, "chebyshev")])
def test_minkowski_includes_the_named_metrics(indexed, rng, p, name):
    points = rng.random((100, 3))
    found = indexed(points, metric=kdstore.Minkowski(p)).query(points, 5)
    oracle.assert_same(found, indexed(points, metric=name).query(points, 5))


def test_minkowski_ties_on_a_lattice_come_in_order_of_id(indexed, rng):
    lattice = np.array(list(product(range(-4, 5), repeat=4)))
    points, queries = rng.permutation(lattice)[:300], lattice[::20]
    index = indexed(points, metric=kdstore.Minkowski(3))
    cubes = (np.abs(queries[:, None] - points) ** 3).sum(2)
    assert (index.query(queries, 15).ids == np.argsort(cubes, kind="stable")[:, :15]).all()
    assert (index.count_radius(queries, 3) == (cubes <= 27).sum(1)).all()


@pytest.mark.parametrize("dims", [1, 3, 8, 9, 20])
def test_the_covariance_is_estimated_once(indexed, rng, dims):
    mixed = rng.normal(size=(900, dims)) @ rng.normal(size=(dims, dims))
    points = 1e6 + mixed * 10.0 ** rng.integers(-2, 3, dims)
    index, cov = indexed(points[:500], metric="mahalanobis"), np.cov(points[:500].T)
    index.add(points[500:])
    index.rebuild()
    np.testing.assert_allclose(index.info()["metric_parameters"]["cov"], np.atleast_2d(cov))
    queries = points[::30]
    oracle.assert_nearest(
        index.query(queries, 5), points, queries, 5, metric=kdstore.Mahalanobis(cov)
    )


def test_a_tiny_whitened_distance_is_not_zero(indexed):
    index = indexed([[2e-100], [-2e-100], [0]], metric=kdstore.Mahalanobis([[1e6]]))
    distances, ids = index.query([1e-100], 3)
    np.testing.assert_allclose(distances, [1e-103, 1e-103, 3e-103], rtol=1e-12)
    assert ids.tolist() == [0, 2, 1]


def test_cosine_runs_from_0_to_2_whatever_the_lengths(indexed):
    index = indexed([[-3e90, -4e90], [4, -3], [3e-90, 4e-90]], metric="cosine")
    distances, ids = index.query([3, 4], 3)
    assert ids.tolist() == [2, 1, 0]
    np.testing.assert_allclose(distances, [0, 1, 2], atol=1e-15)
    assert index.count_radius([3, 4], 2) == 3


def test_tanimoto_on_bits_is_jaccard_to_the_last_digit(indexed, rng):
    bits = rng.random((1000, 14)) < 0.6
    index, queries = indexed(bits, metric="tanimoto"), bits[:50]
    jaccard = (queries[:, None] ^ bits).sum(2) / (queries[:, None] | bits).sum(2)
    nearest = np.argsort(jaccard, kind="stable")[:, :15]
    oracle.assert_same(index.query(queries, 15), (np.sort(jaccard)[:, :15], nearest))
    for r in (0.1, 0.2, 0.3, 0.4, 0.6, 1):
        assert (index.count_radius(queries, r) == (jaccard <= r).sum(1)).all()


def test_tanimoto_between_zero_vectors_is_zero(indexed):
    distances, ids = indexed([[1, 0], [0, 0]], metric="tanimoto").query([0, 0], 2)
    assert (distances.tolist(), ids.tolist()) == ([0, 1], [1, 0])


def test_the_antimeridian_is_no_edge(indexed):
    distances, ids = indexed([[0, -179.9], [0, 179.0]], metric="haversine").query([0, 179.9], 2)
    assert ids.tolist() == [0, 1]
    assert round(distances[0]) == 22_239


def test_one_place_under_several_names(indexed):
    index = indexed([[90, 5], [90, -70], [10, 180], [10, -180], [10, 900]], metric="haversine")
    distances, ids = index.query([[90, 123], [10, -540]], 3)
    assert ids[0, :2].tolist() == [0, 1] and ids[1].tolist() == [2, 3, 4]
    assert not distances[0, :2].any() and not distances[1].any()


@pytest.mark.parametrize("metric", ["haversine", kdstore.Haversine(1)], ids=str)
def test_places_near_the_antipode_keep_their_precision(indexed, rng, metric):
    points = [-48, -170] + rng.normal(size=(500, 2)) * 10.0 ** rng.integers(-9, -2, (500, 1))
    points[0] = -48, -170
    index, queries = indexed(points, metric=metric), [[48, 10], [-48, -170], [42, -170]]
    half_turn = np.pi * index.info()["metric_parameters"]["radius"]
    assert index.count_radius(queries, half_turn).tolist() == [500] * 3
    oracle.assert_nearest(index.query(queries, 15), points, queries, 15, metric=metric)
    closest = np.argsort(oracle.distances(points, queries[1], metric)[0])[:15]
    found = index.query(queries[0], 15, where=index.filter(ids=closest))
    expected = oracle.distances(points[found.ids], queries[0], metric)[0]
    np.testing.assert_allclose(found.distances, expected, rtol=1e-14)


def test_a_periodic_axis_wraps_points_and_queries(indexed):
    points = [[9, 0], [-18, 0], [10, 30], [5, 0]]
    index = indexed(points, metric=kdstore.Periodic([10, np.inf]))
    distances, ids = index.query([20, 0], 4)
    assert (distances.tolist(), ids.tolist()) == ([1, 2, 5, 30], [0, 1, 3, 2])
    assert index.points([0, 1, 2, 3]).tolist() == points
    assert indexed(points, metric=kdstore.Periodic(10)).query([20, 0], 2).ids.tolist() == [2, 0]


def test_float32_points_are_transformed_in_float64(indexed, rng):
    points = ([48, 2] + 1e-3 * rng.random((500, 2))).astype(np.float32)
    index, queries = indexed(points, metric="haversine"), points[:20] + np.float64(1e-7)
    assert index.dtype == np.float32
    oracle.assert_nearest(index.query(queries, 5), points, queries, 5, metric="haversine")
