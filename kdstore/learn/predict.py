"""Predict a stored column from the nearest points that have a value in it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kdstore.errors import InputError, ResultTooLargeError
from kdstore.index import Index
from kdstore.index.search import Filter
from kdstore.index.search.arguments import count_of
from kdstore.index.search.results import most_pairs
from kdstore.index.values import Array, Ints
from kdstore.learn import votes
from kdstore.learn.target import Target
from kdstore.learn.voters import Queries, Voters, snapshot_of
from kdstore.learn.votes import Weights


def classify(
    index: Index,
    x: Any,
    column: str,
    k: int = 5,
    *,
    weights: Weights = "uniform",
    where: Filter | None = None,
    workers: int | None = None,
) -> Any:
    """The class that most of each query's k nearest points have, in the column's own type.

    A tied vote goes to the tied class with the nearest member. Points with no label are passed
    over, and if fewer than k are left, they all vote.

    Args:
        index: the training set.
        x: one point, which gives one label, or an array or table of points.
        column: the stored column that holds the labels.
        k: how many neighbours vote.
        weights: "uniform", "distance" for 1/distance, or a function from an array of distances
            to their weights. Under "distance", points that coincide with a query vote alone.
        where: a filter from `index.filter`; only the points that pass it vote.
        workers: threads; by default, the cores that this process may use.
    """
    target = Target(snapshot_of(index), column)
    asked = Queries.of(x, target.snapshot.schema)
    result = np.empty(asked.size, target.dtype)
    for rows, ids, weighed in _ballots(target, asked, k, weights, where, workers):
        labels = target.labels(ids)
        result[rows] = labels.classes.take(votes.winners(labels, weighed)[0])
    return result[0] if asked.single else result


def class_probabilities(
    index: Index,
    x: Any,
    column: str,
    k: int = 5,
    *,
    weights: Weights = "uniform",
    where: Filter | None = None,
    workers: int | None = None,
) -> tuple[Array, Array]:
    """The sorted classes of the whole index, and each one's share of each query's vote.

    In a tie the winner's share is raised by one ulp, so that the largest share is always the
    class that `classify` gives. The arguments are those of `classify`.
    """
    target = Target(snapshot_of(index), column)
    asked, classes = Queries.of(x, target.snapshot.schema), target.classes()
    result = empty_shares(asked.size, classes)
    for rows, ids, weighed in _ballots(target, asked, k, weights, where, workers):
        votes.shares(target.labels(ids).among(classes), weighed, result[rows])
    return classes, result[0] if asked.single else result


def regress(
    index: Index,
    x: Any,
    column: str,
    k: int = 5,
    *,
    weights: Weights = "uniform",
    where: Filter | None = None,
    workers: int | None = None,
) -> Any:
    """The mean value of each query's k nearest points, as float64. See `classify`."""
    target = Target(snapshot_of(index), column)
    target.require_numbers()
    asked = Queries.of(x, target.snapshot.schema)
    result = np.empty(asked.size)
    for rows, ids, weighed in _ballots(target, asked, k, weights, where, workers):
        result[rows] = votes.means(target.numbers(ids), weighed)[0]
    return result[0] if asked.single else result


def empty_shares(queries: int, classes: Array) -> Array:
    if queries * len(classes) > 2 * most_pairs():
        raise ResultTooLargeError(
            f"the shares of {len(classes):,} classes for {queries:,} queries would take over half "
            "of memory; give fewer queries at once, or ask for the predictions alone"
        )
    return np.zeros((queries, len(classes)))


def _ballots(
    target: Target,
    asked: Queries,
    k: int,
    weights: Weights,
    where: Filter | None,
    workers: int | None,
) -> Iterator[tuple[slice, Ints, Array]]:
    """For a slice of the queries at a time, the ids that vote and their weights."""
    votes.check_weights(weights)
    k, voters = count_of(k, "k"), Voters.matching(target.snapshot, [target], where, workers)
    if asked.size and not voters.count:
        among = "of the index" if where is None else "that passes the filter"
        raise InputError(f"no point {among} has a value in {target.name!r}, so none can vote")
    for rows, found in voters.batches(asked, min(k, voters.count)):
        yield rows, found.ids, votes.weigh(found.distances, weights)
