"""The decision rules. A row holds one query's neighbours, nearest first.

Each rule decides for several k in one pass along the row: `ks` ascend, and end at its width.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from kdstore.errors import InputError
from kdstore.index.values import Array, Ints
from kdstore.learn.labels import Labels
from kdstore.native import Span, kernel
from kdstore.native.lanes import reinterpret, where

Weights: TypeAlias = str | Callable[[Array], Any]

_EMPTY = np.empty(0)


def check_weights(weights: Weights) -> None:
    if not callable(weights) and not (isinstance(weights, str) and weights in _NAMED):
        raise InputError(
            f"weights must be 'uniform', 'distance' or a function of distances, not {weights!r}"
        )


def weigh(distances: Array, weights: Weights) -> Array:
    """Each neighbour's weight, or an empty array if all count alike."""
    if isinstance(weights, str):
        return _NAMED[weights](distances)
    given = np.ascontiguousarray(weights(distances), np.float64)
    if given.shape != distances.shape:
        raise InputError(f"weights gave shape {given.shape} for distances of {distances.shape}")
    if not (np.isfinite(given) & (given >= 0)).all() or not given.any(axis=1).all():
        raise InputError("weights must give finite numbers from 0 up, and not all 0 for any query")
    return given


def _inverse(distances: Array) -> Array:
    """1/distance. If a query coincides with some points, only those count."""
    # A power of two near the least distance rules out overflow, and changes no rounding.
    unit = np.ldexp(1.0, np.frexp(distances[:, :1])[1] - 1)
    with np.errstate(divide="ignore", over="ignore"):
        weights: Array = unit / distances
    coinciding = np.flatnonzero(distances[:, 0] == 0)
    weights[coinciding] = distances[coinciding] == 0
    return weights


_NAMED: dict[str, Callable[[Array], Array]] = {"uniform": lambda _: _EMPTY, "distance": _inverse}


def winners(labels: Labels, weights: Array, ks: Ints | None = None) -> Ints:
    """The code of the winning class: a row for each k, and a column for each query."""
    return _vote(labels, weights, ks, _EMPTY)


def shares(labels: Labels, weights: Array, out: Array) -> None:
    """Write each class's share in `out`, which is zeros. The largest is always the winner's."""
    _vote(labels, weights, None, out)


def _vote(labels: Labels, weights: Array, ks: Ints | None, out: Array) -> Ints:
    (count, width), classes = labels.codes.shape, len(labels.classes)
    ks = np.array([width]) if ks is None else ks
    won, tally = np.empty((len(ks), count), np.int64), np.zeros(classes)
    _elect(labels.codes, weights, ks, count, tally, np.empty(classes, np.int64), won, out)
    return won


def means(values: Array, weights: Array, ks: Ints | None = None) -> Array:
    """The weighted mean: a row for each k, and a column for each query."""
    ks = np.array([values.shape[1]]) if ks is None else ks
    result = np.empty((len(ks), len(values)))
    _average(values, weights, ks, len(values), result)
    return result


@kernel
def _elect(
    codes: Span,
    weights: Span,
    ks: Span,
    count: int,
    tally: Span,
    nearest: Span,
    won: Span,
    shares: Span,
) -> int:
    """A tied vote goes to the class with the nearest member. `tally` starts and ends as zeros."""
    width = ks[len(ks) - 1]
    for query in range(count):
        start = query * width
        for at in range(start + width - 1, start - 1, -1):
            nearest[codes[at]] = at
        leader, lead, total, step = start, 0.0, 0.0, 0
        for at in range(start, start + width):
            code, weight = codes[at], weights[at] if len(weights) else 1.0
            votes = tally[code] + weight
            tally[code] = votes
            total += weight
            ahead = (votes > lead) | ((votes == lead) & (nearest[code] < leader))
            leader = where(ahead, nearest[code], leader)
            lead = where(ahead, votes, lead)
            if at - start + 1 == ks[step]:
                won[step * count + query] = codes[leader]
                step += 1
        if len(shares):
            row, best, tied = query * len(tally), lead / total, False
            for at in range(start, start + width):
                share = tally[codes[at]] / total
                shares[row + codes[at]] = share
                tied |= (share == best) & (codes[at] != codes[leader])
            if tied:
                shares[row + codes[leader]] = reinterpret(
                    reinterpret(best, np.int64) + 1, np.float64
                )
        for at in range(start, start + width):
            tally[codes[at]] = 0.0
    return 0


@kernel
def _average(values: Span, weights: Span, ks: Span, count: int, result: Span) -> int:
    width = ks[len(ks) - 1]
    for query in range(count):
        start, weighted, total, step = query * width, 0.0, 0.0, 0
        for at in range(start, start + width):
            weight = weights[at] if len(weights) else 1.0
            if weight > 0:  # or an infinite value that has no weight would give NaN
                weighted += weight * values[at]
                total += weight
            if at - start + 1 == ks[step]:
                result[step * count + query] = weighted / total if total > 0 else np.nan
                step += 1
    return 0
