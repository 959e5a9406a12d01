import tracemalloc

import numpy as np
import pandas as pd
import pytest

import kdstore
from kdstore.learn import voters
from tests.learn import by_hand

WEIGHTS = ["uniform", "distance"]
LABELS = {
    "text": np.array(["z", "b", "NA", "01234", "é", ""], object),
    "bool": np.array([True, False]),
    "int8": np.array([-128, 0, 127], np.int8),
    "gaps": np.array([3, 5, 9]),
    "huge": np.array([2**64 - 1, 2**64 - 2, 2**53 + 1], np.uint64),
    "whole": np.array([-1.0, 0.0, 2.0]),
    "float32": np.array([0.1, np.inf, -2.5], np.float32),
}


@pytest.fixture
def line(indexed):
    def build(x, y):
        return indexed(np.reshape(x, (-1, 1)), columns={"y": y})

    return build


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(voters, "BATCH_BYTES", 20_000)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("kind", LABELS)
def test_votes_on_a_lattice_full_of_ties(indexed, rng, small_batches, kind, weights):
    points, queries = rng.integers(12, size=(200, 2)), rng.integers(12, size=(90, 2))
    labels = rng.choice(LABELS[kind], 200)
    index = indexed(points, columns={"y": labels})
    for k in (1, 4, 11):
        predicted = kdstore.classify(index, queries, "y", k, weights=weights)
        assert predicted.dtype == labels.dtype
        assert predicted.tolist() == by_hand.classify(points, labels, queries, k, weights)

        classes, shares = kdstore.class_probabilities(index, queries, "y", k, weights=weights)
        assert (classes.dtype, classes.tolist()) == (labels.dtype, sorted(LABELS[kind].tolist()))
        tallies = by_hand.tallies(points, labels, queries, k, weights)
        votes = np.array([[tally[label] for label in classes.tolist()] for tally in tallies])
        np.testing.assert_allclose(shares, votes / votes.sum(1, keepdims=True), rtol=1e-14)
        assert ((shares == shares.max(1, keepdims=True)) == (classes == predicted[:, None])).all()
        assert shares.max() <= 1


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "haversine"])
def test_means(indexed, rng, small_batches, metric, weights):
    points, values = rng.random((300, 2)), rng.integers(1000, size=300)
    queries = np.vstack([points[:5], rng.random((60, 2))])
    index = indexed(points, columns={"y": values}, metric=metric)
    expected = by_hand.regress(points, values, queries, 7, weights, metric)
    np.testing.assert_allclose(kdstore.regress(index, queries, "y", 7, weights=weights), expected)


@pytest.mark.parametrize("labels", [["z", "b"], ["b", "z"]])
def test_a_tie_goes_to_the_nearest_member_whatever_its_name(line, labels):
    index = line([1, -2], labels)
    assert kdstore.classify(index, [0], "y", k=2) == labels[0]
    classes, shares = kdstore.class_probabilities(index, [0], "y", k=2)
    assert dict(zip(classes, shares, strict=True)) == {
        labels[0]: np.nextafter(0.5, 1),
        labels[1]: 0.5,
    }


def test_points_at_zero_distance_vote_alone(line):
    for far in (99, np.inf):
        index = line([5, 5, 6], [10, 20, far])
        assert kdstore.regress(index, [5], "y", k=3, weights="distance") == 15


def test_tiny_distances_do_not_overflow_large_values(line):
    index = line([1e-90, -3e-90], [4e300, 8e300])
    assert kdstore.regress(index, [0], "y", k=2, weights="distance") == pytest.approx(5e300)


def test_weights_from_a_function(line):
    index = line([1, 3], [10, 20])
    assert kdstore.regress(index, [0], "y", k=2, weights=lambda d: d) == 17.5
    for wrong in (np.negative, np.zeros_like, np.ravel, lambda d: d * np.inf):
        with pytest.raises(kdstore.InputError, match="weights"):
            kdstore.classify(index, [0], "y", k=2, weights=wrong)


def test_changes_filters_and_missing_labels(indexed, rng):
    points, queries = rng.random((9000, 2)), rng.random((40, 2))
    labels, sides = rng.choice(np.array(["a", "b", None]), 9000), rng.integers(2, size=9000)
    labels[:10], labels[-50:] = "gone", "new"
    ids, columns = 3 * np.arange(9000), pd.DataFrame({"y": labels, "side": sides})
    index = indexed(points[:8900], ids=ids[:8900], columns=columns[:8900])
    where = index.filter(side=1)
    assert kdstore.class_probabilities(index, queries, "y", where=where)[0][-1] == "gone"
    index.add(points[8900:], ids=ids[8900:], columns=columns[8900:])
    index.delete(ids[:10])
    assert index.info()["segments"] == 2

    voting = columns["y"].notna().to_numpy() & (ids >= 30)
    for chosen, rows in [(None, voting), (where, voting & (sides == 1))]:
        expected = by_hand.classify(points[rows], labels[rows], queries, 6, "uniform")
        assert kdstore.classify(index, queries, "y", 6, where=chosen).tolist() == expected
        classes, shares = kdstore.class_probabilities(index, queries, "y", 6, where=chosen)
        assert classes.tolist() == ["a", "b", "new"]
        assert classes[shares.argmax(1)].tolist() == expected


def test_one_call_sees_one_commit(line, small_batches):
    index = line(np.arange(10), ["old"] * 10)

    def weights_that_change_the_index(distances):
        with index.transaction():
            index.delete(index.ids())
            index.add(np.arange(10)[:, None], columns={"y": ["new"] * 10})
        return np.ones_like(distances)

    found = kdstore.classify(index, np.zeros((100, 1)), "y", weights=weights_that_change_the_index)
    assert set(found) == {"old"}
    assert kdstore.classify(index, [0], "y") == "new"


def test_mixed_features_are_matched_by_name(indexed):
    table = {"colour": ["red", "blue", "red"], "size": [0.0, 0.5, 3.0], "y": [1, 2, 3]}
    queries = pd.DataFrame({"size": [0.5, 0.4, 2.0], "colour": ["red", "unseen", "blue"]})
    assert kdstore.classify(indexed(table, columns="y"), queries, "y", 1).tolist() == [1, 2, 3]


def test_fewer_points_than_k_all_vote(line):
    index = line([0, 1, 2], [1.0, np.nan, 4.0])
    assert kdstore.regress(index, [0], "y", k=10**12) == 2.5
    assert kdstore.regress(index, [0], "y", where=index.filter(y=slice(2, None))) == 4


def test_no_queries(line):
    index, nothing = line([0, 1], ["a", "b"]), np.empty((0, 1))
    assert kdstore.classify(index, nothing, "y").shape == (0,)
    assert kdstore.class_probabilities(index, nothing, "y")[1].shape == (0, 2)


def test_memory_is_bounded_for_many_queries_and_classes(line, monkeypatch):
    monkeypatch.setattr(voters, "BATCH_BYTES", 1 << 20)
    x = np.arange(100_000)
    index = line(x, x)
    kdstore.classify(index, x[:5000, None], "y", 10)
    tracemalloc.start()
    predicted = kdstore.classify(index, x[:, None], "y", 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (predicted == x).all()
    assert peak < predicted.nbytes + (1 << 20)
    with pytest.raises(kdstore.ResultTooLargeError, match="100,000 classes"):
        kdstore.class_probabilities(index, np.broadcast_to(0.0, (10**9, 1)), "y")


def test_bad_input(line, small_batches):
    index = line([0, 1], ["a", "b"])
    queries = np.zeros((1000, 1))
    queries[900] = np.nan
    for arguments, message in [
        ({"column": "z"}, "no stored column 'z'; it has 'y'"),
        ({"k": 0}, "k must be"),
        ({"weights": "inverse"}, "weights must be"),
        ({"where": {"y": "a"}}, "index.filter"),
        ({"where": index.filter(y="c")}, "passes the filter"),
        ({"x": [[0, 1]]}, "wrong width"),
        ({"x": queries}, "row 900"),
        ({"x": {"x": queries[:, 0]}}, "row 900"),
        ({"x": np.empty((0, 2))}, "wrong width"),
        ({"index": index.path}, "kdstore.open"),
        ({"index": line([0], [np.nan])}, "none can vote"),
    ]:
        with pytest.raises(kdstore.InputError, match=message):
            kdstore.classify(**{"index": index, "x": [0], "column": "y", **arguments})
    with pytest.raises(kdstore.InputError, match="holds text"):
        kdstore.regress(index, [0], "y")
