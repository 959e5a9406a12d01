import numpy as np
import pytest

from tests import oracle
from tests.tree.clouds import KINDS, cloud

KS = (1, 2, 15, 16, 31, 32, 63, 64, 300)  # on both sides of each change of collector


@pytest.mark.parametrize("kind", KINDS)
def test_any_k_matches_a_linear_scan(indexed, rng, kind):
    points, queries = cloud(rng, kind)
    ids = rng.permutation(len(points)) * 2**41
    index = indexed(points, ids=ids)
    for k in (*KS, len(points), len(points) + 1):
        oracle.assert_nearest(index.query(queries, k), points, queries, k, ids)


@pytest.mark.parametrize("count", [1, 2, 31, 32, 33, 64, 65, 511, 512, 513, 8191, 8192, 8193])
def test_sizes_around_full_leaves_and_nodes(indexed, rng, count):
    points, queries = cloud(rng, "normal", count, dims=2)
    queries[-2:] = points.min(0) - 1, points.max(0) + 1
    index = indexed(points)
    for k in (1, 10, 40, 70):
        oracle.assert_nearest(index.query(queries, k), points, queries, k)
    assert (index.query(points).ids[:, 0] == np.arange(count)).all()
    assert index.count_radius(queries[0], np.inf) == count


@pytest.mark.parametrize("split", ["variance", "cycle"])
@pytest.mark.parametrize("dims", [1, 2, 4, 5, 9, 33])
def test_any_dimension_with_either_split(indexed, rng, dims, split):
    points, queries = cloud(rng, "lattice", dims=dims)
    oracle.assert_nearest(indexed(points, split=split).query(queries, 9), points, queries, 9)


@pytest.mark.parametrize("kind", KINDS)
def test_float32_points_meet_float64_queries(indexed, rng, kind):
    points, queries = cloud(rng, kind)
    points = points.astype(np.float32)
    oracle.assert_nearest(indexed(points).query(queries, 9), points, queries, 9)


@pytest.mark.parametrize("order", [np.arange, lambda n: -np.arange(n), lambda n: np.arange(n) % 97])
def test_points_in_order_on_a_line(indexed, rng, order):
    points = order(9000)[:, None] * [1.0, 2.0, 0.0]
    queries = points[rng.integers(0, 9000, 30)] + [0, 0, 50]
    oracle.assert_nearest(indexed(points).query(queries, 10), points, queries, 10)


@pytest.mark.parametrize("k", KS)
def test_distances_that_differ_only_in_their_last_bits(indexed, rng, k):
    points = 1 + rng.permutation(2000)[:, None] * 2.0**-50
    expected = np.argsort(points[:, 0])
    found = indexed(points).query([[0], [2]], k)
    assert found.ids.tolist() == [expected[:k].tolist(), expected[::-1][:k].tolist()]


@pytest.mark.parametrize("k", KS)
def test_max_distance_is_inclusive(indexed, rng, k):
    points, queries = cloud(rng, "lattice")
    index = indexed(points)
    for limit in (0, 1, np.nextafter(2**0.5, 0), 2**0.5, 3**0.5, 1e308):
        found = index.query(queries, k, max_distance=limit)
        oracle.assert_nearest(found, points, queries, k, max_distance=limit)


@pytest.mark.parametrize("k", [1, 10, 20, 40, 100])
def test_eps_bounds_every_rank(indexed, rng, k):
    points, queries = rng.random((5000, 5)), rng.random((200, 5))
    index, table = indexed(points), oracle.distances(points, queries)
    exact = np.sort(table)[:, :k]
    for eps in (0.1, 1, 10):
        distances, ids = index.query(queries, k, eps=eps)
        assert (distances <= (1 + eps) * exact * (1 + 1e-12)).all()
        np.testing.assert_allclose(distances, np.take_along_axis(table, ids, 1), rtol=1e-12)
        assert (np.diff(distances) > 0).all()
    assert (distances > exact * (1 + 1e-9)).any(), "eps pruned nothing"


@pytest.mark.parametrize("k", [2, 16, 17, 64])
@pytest.mark.parametrize("id_step", [1, 2**33, 2**50])
def test_a_large_batch_of_whole_numbers(indexed, rng, k, id_step):
    """Such a batch packs each key and id into one float, for as long as they fit."""
    points, queries = rng.integers(0, 9, (1000, 3)), rng.integers(-2, 11, (300, 3))
    ids = rng.permutation(1000) * id_step
    index = indexed(points, ids=ids)
    oracle.assert_nearest(index.query(queries, k), points, queries, k, ids)
    oracle.assert_nearest(
        index.query(queries, k, max_distance=2), points, queries, k, ids, max_distance=2
    )
    for misfit in (0.5, 2**21):
        mixed = np.vstack([queries[:200], [misfit, 0, 0], queries[200:]])
        oracle.assert_nearest(index.query(mixed, k), points, mixed, k, ids)


def test_duplicates_come_in_order_of_id_and_are_not_all_read(indexed):
    index = indexed(np.repeat([[7.0, 7.0], [8.0, 8.0]], 300_000, axis=0))
    for k in KS:
        distances, ids = index.query([[7, 7], [7.25, 7], [9, 8]], k)
        assert (distances == [[0], [0.25], [1]]).all()
        assert (ids == np.arange(k) + np.array([[0], [0], [300_000]])).all()
    assert index.explain([7, 7], 3).leaves_scanned < 10
    assert index.explain([9, 8], 3).leaves_scanned < 10


@pytest.mark.parametrize("size", [1e-100, 1e99])
def test_the_ends_of_the_coordinate_range(indexed, size):
    step = np.spacing(size)
    distances, ids = indexed([[-size, 0], [size + step, 0], [size, 0]]).query([size, 0], 3)
    assert ids.tolist() == [2, 1, 0]
    np.testing.assert_allclose(distances, [0, step, 2 * size], rtol=1e-12)
