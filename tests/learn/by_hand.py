"""The k-NN method as its definition reads, on the oracle's distances."""

from collections import defaultdict

import numpy as np

from tests import oracle


def ballots(points, values, queries, k, weights, metric="euclidean"):
    """Each query's (value, weight) pairs, nearest first."""
    for distances in oracle.distances(points, queries, metric):
        nearest = np.argsort(distances, kind="stable")[:k]
        near = distances[nearest]
        if weights == "uniform":
            weighed = np.ones(len(near))
        else:
            weighed = 1.0 * (near == 0) if near[0] == 0 else 1 / near
        yield list(zip(values[nearest].tolist(), weighed, strict=True))


def tallies(*arguments):
    for ballot in ballots(*arguments):
        tally = defaultdict(float)
        for label, weight in ballot:
            tally[label] += weight
        yield tally


def classify(*arguments):
    # Of equal keys, max takes the first: the class with the nearest member.
    return [max(tally, key=tally.get) for tally in tallies(*arguments)]


def regress(*arguments):
    pairs = (np.transpose(ballot) for ballot in ballots(*arguments))
    return np.array([np.average(values, weights=weights) for values, weights in pairs])
