"""The shapes of queries and results, and inputs that break other kd-trees."""

import os

import numpy as np
import pytest

import kdstore
from tests import oracle

LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "read-only": lambda x: np.frombuffer(x.tobytes()).reshape(x.shape),
    "unaligned": lambda x: np.frombuffer(b" " + x.tobytes(), offset=1).reshape(x.shape),
    "big-endian": lambda x: x.astype(">f8"),
    "float32": lambda x: x.astype(np.float32),
    "integer": lambda x: x.astype(np.uint8),
    "lists": np.ndarray.tolist,
}


def lists(result):
    return tuple(part.tolist() for part in result)


@pytest.mark.parametrize("k", [1, 3])
def test_shapes_follow_the_query(indexed, k):
    index = indexed([[0, 0], [3, 4]])
    # Twice, because options that were seen before take a shorter path.
    for shape in 2 * [(2,), (1, 2), (5, 2), (0, 2), (100, 2)]:
        found = index.query(np.zeros(shape), k)
        assert isinstance(found, kdstore.Neighbours)
        assert found.distances.shape == found.ids.shape == (*shape[:-1], k)
        assert (found.distances.dtype, found.ids.dtype) == (np.float64, np.int64)
        assert np.shape(index.count_radius(np.zeros(shape), 1)) == shape[:-1]


def test_a_result_is_not_overwritten_by_the_next(indexed):
    index = indexed([[0.0], [1], [2]])
    results = [index.query(np.array([x]), 2) for x in (0.0, 1.0, 2.0)]
    assert [found.ids[0] for found in results] == [0, 1, 2]


def test_missing_neighbours(indexed):
    found = indexed([[0, 0], [3, 4]]).query([0, 0], 4)
    assert lists(found) == ([0, 5, np.inf, np.inf], [0, 1, -1, -1])


def test_an_index_that_is_empty_then_filled_then_emptied(indexed):
    index = indexed(np.empty((0, 2)))
    for new_id in (0, 1):
        assert lists(index.query([1, 1])) == ([np.inf], [-1])
        assert lists(index.query_radius([1, 1], np.inf)[0]) == ([], [])
        assert index.count_radius([1, 1], np.inf) == 0
        assert index.query_box([0, 0], [2, 2]).tolist() == []
        assert index.knn_graph(3).ids.shape == (0, 3)
        assert index.explain([1, 1], 2).leaves_scanned == 0
        index.add([[1, 1]])
        assert lists(index.query([1, 1])) == ([0], [new_id])
        index.delete([new_id])


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_array_layouts(indexed, rng, layout):
    points, queries = rng.integers(0, 200, (2, 60, 3)).astype(np.float64)
    index = indexed(layout(points))
    for _ in range(2):
        oracle.assert_nearest(index.query(layout(queries), 5), points, queries, 5)
        oracle.assert_nearest(index.query(layout(queries)[7], 5), points, queries[7], 5)


def test_a_point_on_the_boundary_is_inside(indexed):
    index = indexed([[3, 4], [9, 9]])
    assert lists(index.query([0, 0], 2, max_distance=5)) == ([5, np.inf], [0, -1])
    assert lists(index.query_radius([0, 0], 5)[0]) == ([5], [0])


def test_a_distance_reused_as_a_radius(indexed):
    index = indexed([[1, 1, 1], [9, 9, 9]])
    (r,), _ = index.query([0, 0, 0])
    assert index.query_radius([0, 0, 0], r).ids.tolist() == [0]
    assert index.query([0, 0, 0], max_distance=r).ids.tolist() == [0]


def test_survey_coordinates_keep_their_centimetres(indexed):
    index = indexed([[500_000, 5_400_000.05, 0], [500_000, 5_400_000.20, 0]])
    assert lists(index.query([500_000, 5_400_000.19, 0])) == ([pytest.approx(0.01)], [1])


@pytest.mark.parametrize("k", [1, 4, 100])
def test_the_largest_ids_are_exact_and_break_ties(indexed, k):
    ids = [2**31, 2**53 + 1, 2**63 - 2, 2**63 - 1]
    index = indexed([[0], [0], [1], [0]] + [[9]] * 99, ids=[*ids, *range(99)])
    assert index.query([0], k).ids[:3].tolist() == [ids[0], ids[1], ids[3]][:k]
    index.delete(ids[:2])
    assert index.query([0], k).ids[0] == ids[3]
    assert index.query([0.5], k).ids[:2].tolist() == ids[2:][:k]


def test_hits_are_flat_and_indexable(indexed):
    hits = indexed([[0], [1], [5]], ids=[4, 2, 0]).query_radius([[1], [9], [5]], [1, 1, 0])
    assert lists([hits.offsets, hits.ids, hits.distances]) == ([0, 2, 2, 3], [2, 4, 0], [0, 1, 0])
    assert [found.ids.tolist() for found in hits] == [[2, 4], [], [0]]
    assert len(hits) == 3 and lists(hits[-1]) == ([0], [0])
    with pytest.raises(IndexError):
        hits[3]
    sparse = hits.to_sparse()
    assert sparse.toarray().tolist() == [[0, 0, 0, 0, 1], [0] * 5, [0] * 5]
    assert sparse.nnz == 3


def test_searching_writes_nothing(tmp_path):
    def state():
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in tmp_path.iterdir()}

    kdstore.build(tmp_path / "index.h5", [[0], [1]]).close()
    before = state()
    os.chmod(tmp_path, 0o500)
    try:
        with kdstore.open(tmp_path / "index.h5") as index:
            assert index.query([0], 2, where=index.filter(ids=[1])).ids.tolist() == [1, -1]
    finally:
        os.chmod(tmp_path, 0o700)
    assert state() == before
