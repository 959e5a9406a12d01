"""A tree written part by part is as good as one built in memory."""

from collections import defaultdict

import numpy as np
import pytest

from kdstore.index.bulk import Budget, Pile, cuts, write_tree
from kdstore.metrics import Space, resolve
from kdstore.tree.check import problems
from kdstore.tree.layout import LEAF, Tree, array_rows, left_size
from tests.index.bulk.shapes import SHAPES


def written(folder, points, ids, memory, metric="euclidean", split="variance"):
    space = Space.fit(resolve(metric), None, (False,) * points.shape[1], lambda: [points])
    budget = Budget(memory, folder, workers=2)
    pile = Pile(budget)
    pile.append({"points": points, "ids": ids})
    pieces = defaultdict(list)
    write_tree(pile, lambda name, rows: pieces[name].append(rows.copy()), space, split, budget)
    arrays = {name: np.concatenate(rows) for name, rows in pieces.items()}
    by_id = arrays.pop("by_id")
    assert {n: len(a) for n, a in arrays.items()} == array_rows(len(ids), "embedded" in arrays)
    return Tree(len(ids), arrays), by_id


def assert_is_kd_tree(tree, by_id, points, ids):
    assert list(problems(tree)) == []
    np.testing.assert_array_equal(tree.ids[by_id], ids)
    np.testing.assert_array_equal(tree.points_at(by_id), points)
    searched = tree.arrays.get("embedded", tree.arrays["points"])
    rows = searched.transpose(0, 2, 1).reshape(-1, searched.shape[1])
    waiting = [(0, tree.count)]
    while waiting:
        start, stop = waiting.pop()
        if stop - start > 512:
            middle = start + left_size(stop - start)
            axis = tree.arrays["axes"].flat[middle // LEAF]
            split = tree.arrays["splits"].flat[middle // LEAF]
            left, right = rows[start:middle, axis], rows[middle:stop, axis]
            assert left.max() <= split <= right.min()
            if left.max() == right.min():
                tied_left = tree.ids[start:middle][left == split]
                assert tied_left.max() < tree.ids[middle:stop][right == split].min()
            waiting += [(start, middle), (middle, stop)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("count", "memory"), [(40_000, 1), (300_000, 2_000_000)])
def test_splits_are_exact(tmp_path, shape, count, memory):
    points, ids = SHAPES[shape](np.random.default_rng(1), count), np.arange(count) * 3
    assert_is_kd_tree(*written(tmp_path, points, ids, memory), points, ids)


@pytest.mark.parametrize("count", [1, 1024, 1025, 2048, 4097, 8192 + 513])
def test_sizes_around_a_power_of_two(tmp_path, count):
    points, ids = np.random.default_rng(2).random((count, 2)), np.arange(count) + 2**40
    assert_is_kd_tree(*written(tmp_path, points, ids, 1), points, ids)


@pytest.mark.parametrize("memory", [1, 10**9])
@pytest.mark.parametrize("metric", ["haversine", "mahalanobis"])
def test_transformed_points_are_split(tmp_path, metric, memory):
    points, ids = np.random.default_rng(3).uniform(-90, 90, (20_000, 2)), np.arange(20_000)
    assert_is_kd_tree(*written(tmp_path, points, ids, memory, metric), points, ids)


def test_cycling_axes_give_the_same_tree_whatever_the_budget(tmp_path):
    points, ids = np.random.default_rng(4).random((50_000, 3)), np.arange(50_000)
    small, _ = written(tmp_path, points, ids, 500_000, split="cycle")
    large, _ = written(tmp_path, points, ids, 10**9, split="cycle")
    np.testing.assert_array_equal(small.ids, large.ids)


@pytest.mark.parametrize("shape", ["uniform", "line", "mostly duplicate"])
def test_bands_that_miss_only_cost_time(tmp_path, monkeypatch, shape):
    monkeypatch.setattr(cuts, "_BAND", 0.3)
    points, ids = SHAPES[shape](np.random.default_rng(5), 60_000), np.arange(60_000)
    assert_is_kd_tree(*written(tmp_path, points, ids, 200_000), points, ids)
