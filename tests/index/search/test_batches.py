"""The graph of neighbours, and results that come a batch at a time."""

import numpy as np
import pytest

import kdstore
from tests import oracle
from tests.tree.clouds import cloud


def joined(batches):
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


@pytest.mark.parametrize("kind", ["lattice", "duplicates"])
def test_a_graph_leaves_out_each_point_but_not_its_duplicates(indexed, rng, kind):
    points = np.round(10 * cloud(rng, kind, 400, dims=2)[0])
    ids = rng.permutation(400) * 3
    index = indexed(points[:350], ids=ids[:350])
    index.add(points[350:], ids=ids[350:])
    index.delete(ids[:20])
    live = index.ids()
    table = oracle.distances(index.points(live), index.points(live))
    np.fill_diagonal(table, np.inf)
    distances, others = np.sort(table), live[np.argsort(table, kind="stable")]
    others[:, -1] = -1
    for k in (1, 14, 15, 31, 63, 379, 380):
        oracle.assert_same(index.knn_graph(k), (distances[:, :k], others[:, :k]))


def test_a_point_alone_has_no_neighbour(indexed):
    assert indexed([[1, 2]]).knn_graph(2).ids.tolist() == [[-1, -1]]


def test_a_graph_uses_the_metric(indexed, rng):
    points = rng.normal(size=(300, 3))
    index = indexed(points, metric="cosine")
    oracle.assert_same(index.knn_graph(4), [part[:, 1:] for part in index.query(points, 5)])


def test_a_graph_in_batches_is_the_same_graph(indexed, rng):
    points = rng.random((40_000, 2))
    index = indexed(points, ids=rng.permutation(40_000))
    batches = list(index.knn_graph_batches(62))
    assert len(batches) > 1
    graph = index.knn_graph(62)
    oracle.assert_same(joined(batches), (index.ids(), *graph))
    oracle.assert_same(graph, [part[:, 1:] for part in index.query(index.points(index.ids()), 63)])


def test_an_array_on_disk_is_answered_in_batches(indexed, rng, tmp_path):
    index, queries = indexed(rng.random((100, 2))), rng.random((40_000, 2))
    np.save(tmp_path / "queries.npy", queries)
    batches = list(index.query_batches(np.load(tmp_path / "queries.npy", mmap_mode="r"), 63))
    assert len(batches) > 1
    oracle.assert_same(joined(batches), index.query(queries, 63))


def test_batches_are_read_lazily_and_answered_on_one_snapshot(indexed):
    index, asked = indexed([[0], [10]]), [[[1]], [[2], [9]], [[3], [np.nan]]]
    source = iter(asked)
    answers = index.query_batches(source)
    assert next(answers).ids.tolist() == [[0]]
    asked[1][1] = [8]
    index.delete([1])
    assert next(answers).distances.tolist() == [[2], [2]]
    with pytest.raises(kdstore.InputError, match="row 4 "):
        next(answers)
