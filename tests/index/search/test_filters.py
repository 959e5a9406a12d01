import pickle

import numpy as np
import pytest

import kdstore
from tests import oracle
from tests.tree.clouds import cloud


def assert_only(index, where, points, ids, queries):
    for k in (1, 10, 70):
        oracle.assert_nearest(index.query(queries, k, where=where), points[ids], queries, k, ids)
    oracle.assert_within(index.query_radius(queries, 3, where=where), points[ids], queries, 3, ids)
    oracle.assert_counts(index.count_radius(queries, 7, where=where), points[ids], queries, 7)
    box = [-2, -np.inf, 1], [3, 2, np.inf]
    assert (
        index.query_box(*box, where=where).tolist()
        == oracle.in_box(points[ids], *box, ids).tolist()
    )


# Small shares get a tree of their own, and large ones hide rows of the index's.
@pytest.mark.parametrize("share", [0, 0.001, 0.02, 0.2, 0.3, 0.9, 1])
def test_a_filter_stays_right_through_every_kind_of_change(indexed, rng, share):
    points, queries = cloud(rng, "lattice", 4000)
    chosen, live = rng.random(4000) < share, np.arange(4000) < 3000
    index = indexed(points[live], columns={"chosen": chosen[live]})
    reader = kdstore.open(index.path)
    by_column, by_id = index.filter(chosen=True), index.filter(ids=np.flatnonzero(chosen))
    at_first = np.flatnonzero(chosen & live)

    def check():
        assert_only(index, by_column, points, np.flatnonzero(chosen & live), queries)
        found = index.query(queries, 10, where=by_id)
        oracle.assert_same(found, index.query(queries, 10, where=by_column))

    check()
    index.add(points[3000:], columns={"chosen": chosen[3000:]})
    live[:] = True
    check()
    for gone in (np.arange(0, 4000, 7), np.arange(1, 4000, 70)):
        index.delete(gone)
        live[gone] = False
        check()
    assert_only(reader, by_column, points[:3000], at_first, queries)
    index.add(-points[gone], ids=gone, columns={"chosen": chosen[gone]})
    points, live[gone] = np.where(np.isin(np.arange(4000), gone)[:, None], -points, points), True
    check()
    index.rebuild()
    check()


@pytest.mark.parametrize("share", [0.01, 0.5])
def test_matches_that_are_all_far_away_are_found_with_few_reads(indexed, rng, share):
    points = rng.random((50_000, 2))
    index, far = indexed(points), np.flatnonzero(points[:, 0] < share)
    where = index.filter(ids=far)
    oracle.assert_nearest(index.query([1, 0.5], 5, where=where), points[far], [1, 0.5], 5, far)
    assert index.explain([1, 0.5], 5, where=where).leaves_scanned < 50


def test_a_pickled_filter_passes_over_points_added_without_its_column(indexed):
    index = indexed([[0], [1]], columns={"area km2": [0.5, np.nan]})
    where = pickle.loads(pickle.dumps(index.filter({"area km2": slice(None)})))
    index.add([[2]])
    index.add([[3]], columns={"area km2": [4.0]})
    assert index.query([0], 3, where=where).ids.tolist() == [0, 3, -1]
