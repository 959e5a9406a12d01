"""Accuracy and R² for every k, gathered a batch at a time."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from kdstore.errors import InputError
from kdstore.index.values import Array


class Moments(NamedTuple):
    """A mean, and the sum of squares about it, which keeps its digits under a large offset."""

    size: int = 0
    mean: Array = np.zeros(())
    squares: Array = np.zeros(())

    @classmethod
    def of(cls, values: Array) -> "Moments":
        """Along the last axis. Values that are all equal have exactly no spread."""
        gaps = values - values[..., :1]
        shift = gaps.mean(axis=-1)
        gaps -= shift[..., None]
        return cls(values.shape[-1], values[..., 0] + shift, np.vecdot(gaps, gaps))

    @classmethod
    def of_flags(cls, flags: Array) -> "Moments":
        size, hits = flags.shape[-1], np.count_nonzero(flags, axis=-1)
        return cls(size, hits / size, hits * (1 - hits / size))

    def joined(self, other: "Moments") -> "Moments":
        size, gap = self.size + other.size, other.mean - self.mean
        share = other.size / size
        between = gap * (gap * (self.size * share))
        return Moments(size, self.mean + gap * share, self.squares + other.squares + between)

    @property
    def variance(self) -> Array:
        return self.squares / self.size


class Errors(NamedTuple):
    """How wrong each k was on one fold: misses, or squared errors beside the true values."""

    losses: Moments = Moments()
    truth: Moments | None = None

    def joined(self, other: "Errors") -> "Errors":
        truth = self.truth.joined(other.truth) if self.truth and other.truth else other.truth
        return Errors(self.losses.joined(other.losses), truth)


def scores_of(folds: list[Errors], pooled: bool) -> tuple[Array, Array]:
    """The mean score over the folds, and its spread. `pooled` gives R² one scale for all."""
    scales = _scales(folds, pooled)
    scores = 1 - np.array([fold.losses.mean for fold in folds]) / scales[:, None]
    if len(folds) > 1:
        return scores.mean(axis=0), scores.std(axis=0)
    losses = folds[0].losses
    return scores[0], np.sqrt(losses.variance / losses.size) / scales[0]


def _scales(folds: list[Errors], pooled: bool) -> Array:
    """The loss that scores 0 in each fold."""
    if not (truths := [fold.truth for fold in folds if fold.truth]):
        return np.ones(len(folds))
    variances = np.array([truth.variance for truth in truths])
    if pooled or not variances.all():
        variances[:] = reduce(Moments.joined, truths).variance
    if not variances.all():
        raise InputError("R² is undefined, because all the scored points have the same value")
    return variances
