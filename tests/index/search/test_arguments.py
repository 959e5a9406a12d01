import numpy as np
import pytest

import kdstore
from tests import oracle

ORIGIN = np.zeros(2)


@pytest.fixture
def index(indexed):
    index = indexed([[0, 0], [3, 4]])
    for k in (1, 2):  # so that the path for options seen before is open too
        index.query(ORIGIN, k)
    return index


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("k", [0, -1, 1.0, 2.5, True, "2", None, [1, 2], np.array(2.0)]),
        ("max_distance", [-1, np.nan, None, "far", [1, 2]]),
        ("eps", [-0.1, np.nan, None]),
        ("workers", [0, -2, 1.5, "2"]),
        ("method", ["brute", None]),
        ("where", [{"ids": [1]}, [1]]),
    ],
)
def test_a_bad_option_is_named(index, name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"^{name} ") as refusal:
            index.query(ORIGIN, **{name: value})
        assert isinstance(refusal.value, kdstore.KdstoreError)


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.uint64, np.array])
@pytest.mark.filterwarnings("error")
def test_k_may_be_any_integer(indexed, rng, kind):
    points = rng.random((2000, 8))
    index = indexed(points)
    expected = index.query(points, 100)
    oracle.assert_same(index.query(points, kind(100)), expected)
    oracle.assert_same(next(index.query_batches(points, kind(100))), expected)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros(3), "3 coordinates.* 2"),
        (np.zeros((2, 1)), "1 coordinates.* 2"),
        ([[0, 0], [1, 2, 3]], "row 1.* 3 coordinates.* 2"),
        (np.zeros((2, 2, 2)), r"\(2, 2, 2\)"),
        (np.array([np.nan, 0]), "row 0.*NaN"),
        (np.array([[0, 0], [0, np.inf]]), "row 1.*inf"),
        (np.ma.masked_array([[1.0, 2]], [[0, 1]]), "row 0"),
        (np.array([1j, 0]), "complex"),
        (["1", "2"], "'1'"),
        (None, "query"),
    ],
    ids=range(10),
)
def test_a_bad_query_is_explained_by_every_call(index, x, message):
    for call in (index.query, index.query_radius, index.count_radius):
        with pytest.raises(kdstore.InputError, match=message):
            call(x, 2)


@pytest.mark.parametrize("method", ["tree", "scan"])
def test_the_first_bad_row_of_a_large_batch_is_named(indexed, rng, method):
    index, queries = indexed(rng.random((20_000, 3))), rng.random((30_000, 3))
    queries[[21_000, 29_000], 1] = np.nan
    with pytest.raises(kdstore.InputError, match="row 21000 "):
        index.query(queries, 2, workers=2, method=method)


@pytest.mark.parametrize("r", [-1, np.nan, None, "near", [1], [1, 2, 3], [1, -1], [[1], [1]]])
def test_a_bad_radius(index, r):
    for call in (index.query_radius, index.count_radius):
        with pytest.raises(kdstore.InputError, match=r"^r must"):
            call([ORIGIN, ORIGIN], r)


@pytest.mark.parametrize(
    ("low", "message"),
    [([0, 2], "axis 1"), ([np.nan, 0], "axis 0"), ([0], "width"), ([ORIGIN, ORIGIN], "one box")],
)
def test_a_bad_box(index, low, message):
    with pytest.raises(kdstore.InputError, match=message):
        index.query_box(low, [1, 1])


def test_words_have_no_box(indexed):
    with pytest.raises(kdstore.InputError, match="nominal"):
        indexed({"kind": ["a"]}).query_box(["a"], ["b"])


def test_a_result_too_large_for_memory_is_refused_with_its_size(indexed):
    index = indexed(np.arange(2_000_000.0)[:, None])
    queries = np.zeros((1_000_000, 1))
    for call in (
        lambda: index.query(queries, 2_000_000),
        lambda: index.query(queries[0], 2 * 10**12),
        lambda: index.query_radius(queries, np.inf),
        lambda: index.knn_graph(1_000_000),
        lambda: index.explain(queries[0], 2 * 10**12),
    ):
        with pytest.raises(kdstore.ResultTooLargeError, match=r"2,000,000,000,000 .*32,000.0 GB"):
            call()
    assert (index.count_radius(queries, np.inf) == 2_000_000).all()


def test_an_absurd_k_is_refused_even_without_queries(index):
    with pytest.raises(kdstore.InputError):
        index.query(np.empty((0, 2)), 10**30)


@pytest.mark.parametrize(("metric", "most"), [("euclidean", 65_535), ("mahalanobis", 2048)])
def test_too_many_dimensions(indexed, metric, most):
    with pytest.raises(kdstore.InputError, match=f"{most:,}|{most}"):
        indexed(np.zeros((2, most + 1)), metric=metric)


def test_the_most_dimensions(indexed):
    points = np.zeros((40, 65_535))
    points[:, -1] = np.arange(40)[::-1]
    oracle.assert_nearest(indexed(points).query(points[:3], 2), points, points[:3], 2)
