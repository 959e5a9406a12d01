import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor

import kdstore
from kdstore.index.bulk import Budget
from kdstore.learn import folds, task_of
from kdstore.learn.target import Target
from kdstore.learn.voters import snapshot_of
from tests.learn import by_hand

KS = [7, 1, 2, 12]


@pytest.fixture
def noisy(indexed, rng):
    points = rng.random((400, 2))
    values = points.sum(1) + rng.normal(0, 0.2, 400)
    return indexed(points, columns={"value": values, "kind": values > 1}), points, values


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_leave_one_out_among_duplicates(indexed, rng, weights):
    points = np.vstack([np.zeros((20, 2)), rng.integers(6, size=(60, 2))])
    labels, values = rng.integers(3, size=80), rng.random(80)
    index = indexed(points, columns={"label": labels, "value": values})

    def predicted(rule, y, k):
        others = ~np.eye(80, dtype=bool)
        return [rule(points[o], y[o], points[~o], k, weights)[0] for o in others]

    choice = kdstore.select_k(index, "label", KS, folds="loo", weights=weights)
    hits = np.array([predicted(by_hand.classify, labels, k) == labels for k in KS])
    assert (choice.ks.tolist(), choice.task) == (KS, "classification")
    np.testing.assert_allclose(choice.scores, hits.mean(1))
    np.testing.assert_allclose(choice.spreads, hits.std(1) / 80**0.5)
    assert choice.best_k == min(np.array(KS)[hits.sum(1) == hits.sum(1).max()])

    expected = [r2_score(values, predicted(by_hand.regress, values, k)) for k in KS]
    for each_alone in ("loo", 80):
        choice = kdstore.select_k(index, "value", KS, folds=each_alone, weights=weights)
        np.testing.assert_allclose(choice.scores, expected)


@pytest.mark.parametrize(
    "splitter", [KFold(4), ShuffleSplit(3, train_size=0.5, random_state=0), TimeSeriesSplit(3)]
)
def test_scores_equal_a_grid_search(noisy, splitter):
    index, points, values = noisy
    grid = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": KS}, cv=splitter).fit(points, values)
    for given in (splitter, splitter.split(points), list(splitter.split(points))):
        choice = kdstore.select_k(index, "value", KS, folds=given, memory="200KB")
        np.testing.assert_allclose(choice.scores, grid.cv_results_["mean_test_score"])
        np.testing.assert_allclose(choice.spreads, grid.cv_results_["std_test_score"])
        assert choice.best_k == grid.best_params_["n_neighbors"]


def test_folds_that_are_regions_of_a_changed_index_with_missing_labels(indexed, rng):
    points, ids = rng.random((3000, 2)), 7 * np.arange(3000)
    labels = rng.choice(np.array(["a", "b", "c", None]), 3000, p=[0.05, 0.05, 0.05, 0.85])
    index = indexed(points[:2900], ids=ids[:2900], columns={"y": labels[:2900]})
    index.add(points[2900:], ids=ids[2900:], columns={"y": labels[2900:]})
    index.delete(ids[:200])
    points, labels = points[200:], labels[200:]
    strips, labelled = (3 * points[:, 0]).astype(int), labels.astype(bool)

    def accuracy(strip, k):
        train, test = labelled & (strips != strip), labelled & (strips == strip)
        votes = by_hand.classify(points[train], labels[train], points[test], k, "uniform")
        return np.mean(votes == labels[test])

    expected = np.array([[accuracy(strip, k) for strip in range(3)] for k in KS])
    choice = kdstore.select_k(index, "y", KS, folds=strips)
    np.testing.assert_allclose(choice.scores, expected.mean(1))
    np.testing.assert_allclose(choice.spreads, expected.std(1))


def test_dealt_folds_are_stratified_across_blocks(indexed, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(folds, "IDS_AT_ONCE", 64)
    labels = rng.permutation(np.repeat([0, 1, 2, 3], [301, 97, 5, 3]))
    target = Target(snapshot_of(indexed(rng.random((406, 1)), columns={"y": labels})), "y")
    plan = folds.dealt(target, 5, True, rng, Budget(10**6, tmp_path))
    members = [np.concatenate(list(fold.scored)) for fold in plan]
    assert sorted(np.concatenate(members)) == list(range(406))
    counts = np.array([np.bincount(labels[ids], minlength=4) for ids in members])
    assert np.ptp(counts, axis=0).max() == np.ptp(counts.sum(1)) == 1


def test_the_seed_alone_decides_the_folds(noisy):
    def scores(**options):
        return kdstore.select_k(noisy[0], "kind", **options).scores

    np.testing.assert_array_equal(scores(), scores(memory="10KB", workers=1))
    assert (scores() != scores(seed=1)).any()


@pytest.mark.parametrize("plan", [5, "loo"])
def test_a_sample_is_scored_while_all_vote(indexed, rng, plan):
    points = rng.random((20_000, 2))
    index = indexed(points, columns={"y": (points * 20).astype(int).sum(1) % 2})
    whole, sampled = (kdstore.select_k(index, "y", [1], folds=plan, sample=n) for n in (None, 500))
    assert sampled.scores[0] != whole.scores[0] > 0.9
    assert sampled.scores[0] == pytest.approx(whole.scores[0], abs=0.04)
    assert sampled.scores[0] * 500 == pytest.approx(round(sampled.scores[0] * 500))


def test_r_squared_under_a_large_offset(indexed, noisy):
    _, points, values = noisy
    values = (values * 1000).round()
    index = indexed(points, columns={"near": values, "far": values + 1e12})
    near, far = (kdstore.select_k(index, name, memory="100KB") for name in ("near", "far"))
    np.testing.assert_allclose(far.scores, near.scores, rtol=1e-6)


def test_memory_is_honoured(indexed, rng, tmp_path):
    count, memory = 1_200_000, 8_000_000
    index = indexed(rng.random((count, 1)), columns={"y": rng.integers(5, size=count)})
    kdstore.select_k(index, "y", [3], sample=10_000)
    files = set(tmp_path.iterdir())
    tracemalloc.start()
    choice = kdstore.select_k(index, "y", [1, 3], memory=memory)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < memory
    assert choice.scores == pytest.approx(0.2, abs=0.01)
    assert set(tmp_path.iterdir()) == files


def test_the_task_follows_the_column_unless_given(indexed):
    rows = np.arange(200)
    classes = {"text": rows.astype(str), "flag": rows > 5, "codes": rows % 40}
    numbers = {"float": rows % 2 * 1.0, "price": rows // 2}
    index = indexed(rows[:, None], columns=classes | numbers)
    assert {task_of(index, name) for name in classes} == {"classification"}
    assert {task_of(index, name) for name in numbers} == {"regression"}
    assert kdstore.select_k(index, "float", [1], folds="loo").scores == pytest.approx(-3)
    assert kdstore.select_k(index, "float", [1], folds="loo", task="classification").scores == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"column": "z"}, "no stored column"),
        ({"column": "text", "task": "regression"}, "holds text"),
        ({"column": "constant"}, "same value"),
        ({"column": "infinite"}, "infinite"),
        ({"column": "empty"}, "needs 2 points"),
        ({"task": "ranking"}, "task must be"),
        ({"ks": [9]}, "k=9 is more than the 8 points"),
        ({"ks": range(1, 10**15), "folds": "loo"}, "k=10 is more than the 9 points"),
        ({"ks": []}, "ks must hold"),
        ({"ks": 5}, "ks must hold"),
        ({"ks": [0]}, "k must be"),
        ({"folds": 1}, "at least 2"),
        ({"folds": 11}, "too few for 11 folds"),
        ({"folds": "all"}, "folds must be"),
        ({"folds": [0, 1]}, "each of the 10 points"),
        ({"folds": [([0, 1], [1])]}, "both"),
        ({"folds": [([0, 1], [10])]}, "positions"),
        ({"folds": iter([])}, "no labelled point"),
        ({"sample": 0}, "sample must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input(indexed, arguments, message):
    y = np.arange(10.0)
    columns = {"y": y, "text": y.astype(str), "constant": y * 0 + 0.1}
    index = indexed(y[:, None], columns=columns | {"infinite": y + np.inf, "empty": y * np.nan})
    with pytest.raises(kdstore.InputError, match=message):
        kdstore.select_k(index, **{"column": "y", "ks": [1], **arguments})
