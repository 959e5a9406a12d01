"""Accuracy and R² for every k, gathered a batch at a time."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from kdstore.errors import InputError
from kdstore.index.values import Array


class Moments(NamedTuple):
    """A mean, and the sum of squares about it, which keeps its digits under a large offset."""

    size: int
    mean: float
    squares: float

    @classmethod
    def of(cls, values: Array) -> "Moments":
        gaps = values - values[0]  # so that equal values have exactly no spread
        shift = gaps.mean()
        return cls(len(values), values[0] + shift, np.square(gaps - shift).sum())

    def joined(self, other: "Moments") -> "Moments":
        size, gap = self.size + other.size, other.mean - self.mean
        share = other.size / size
        between = gap * gap * self.size * share
        return Moments(size, self.mean + gap * share, self.squares + other.squares + between)

    @property
    def variance(self) -> float:
        return self.squares / self.size


class Errors(NamedTuple):
    """How wrong each k was on some points. A loss is a miss, or a squared error."""

    size: int = 0
    losses: Array = np.zeros(())
    squared_losses: Array = np.zeros(())
    truth: Moments | None = None

    @classmethod
    def of_classes(cls, predicted: Array, truth: Array) -> "Errors":
        misses = np.count_nonzero(predicted != truth, axis=1)
        return cls(len(truth), misses, misses)

    @classmethod
    def of_values(cls, predicted: Array, truth: Array) -> "Errors":
        with np.errstate(all="ignore"):
            losses = np.square(predicted - truth)
            squares = np.einsum("ij,ij->i", losses, losses)
            return cls(len(truth), losses.sum(axis=1), squares, Moments.of(truth))

    def joined(self, other: "Errors") -> "Errors":
        return Errors(
            self.size + other.size,
            self.losses + other.losses,
            self.squared_losses + other.squared_losses,
            self.truth.joined(other.truth) if self.truth and other.truth else other.truth,
        )


def scores_of(folds: list[Errors], pooled: bool) -> tuple[Array, Array]:
    """The mean score over the folds, and its spread. `pooled` gives R² one scale for all."""
    losses = np.array([fold.losses for fold in folds])
    if not np.isfinite(losses).all():
        raise InputError(
            "R² is undefined: the column has infinite or huge values, or `weights` gave no weight "
            "to a point's nearest neighbours"
        )
    worthless = (_scales(folds, pooled) * [fold.size for fold in folds])[:, None]
    by_fold = (worthless - losses) / worthless
    scores, spreads = by_fold.mean(axis=0), by_fold.std(axis=0)
    if len(folds) == 1:
        size, total, squares, _ = folds[0]
        spreads = np.sqrt(np.maximum(squares - total * (total / size), 0)) / worthless[0]
    # Equal accuracies may differ in the last digit, when their misses fall in different folds.
    scores[scores >= scores.max() - 1e-15] = scores.max()
    return scores, spreads


def _scales(folds: list[Errors], pooled: bool) -> Array:
    """The mean loss that scores 0 in each fold."""
    if not (truths := [fold.truth for fold in folds if fold.truth]):
        return np.ones(len(folds))
    variances = np.array([truth.variance for truth in truths])
    if pooled or not variances.all():
        variances[:] = reduce(Moments.joined, truths).variance
    if not variances.all():
        raise InputError("R² is undefined, because all the scored points have the same value")
    return variances
