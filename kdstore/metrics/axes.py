"""How each axis counts: its scale, and whether it is nominal."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np

from kdstore.errors import InputError
from kdstore.native import Lanes, Span, Struct
from kdstore.native.lanes import minimum
from kdstore.tree.layout import Array
from kdstore.tree.view import Source

SCALES = ("standard", "minmax")
# With a spread in this range, the square of a scaled difference neither overflows nor vanishes.
NARROWEST, WIDEST = 1e-30, 1e30


class PlainGaps(Struct):
    are_plain = 1

    def offset(self, source: Source, axis: int, origin: float) -> Lanes:
        return source.offset(axis, origin)

    def gap(self, source: Source, axis: int, origin: float) -> Lanes:
        return source.gap(axis, origin)


class WeightedGaps(Struct):
    """Scales differences, not points, so small ones keep their precision.

    A nominal axis holds whole-number codes, so a cap of 1 makes its difference 0 or 1.
    """

    are_plain = 0

    weights: Span
    caps: Span

    def gap(self, source: Source, axis: int, origin: float) -> Lanes:
        return minimum(source.gap(axis, origin) * self.weights[axis], self.caps[axis])

    offset = gap


class Axes(NamedTuple):
    """A coordinate x counts as (x - offset) * weight."""

    nominal: Array
    scale: str | None
    offsets: Array
    weights: Array

    @classmethod
    def unscaled(cls, nominal: tuple[bool, ...]) -> Self:
        return cls(np.array(nominal, bool), None, np.zeros(len(nominal)), np.ones(len(nominal)))

    @property
    def dims(self) -> int:
        return len(self.nominal)

    def gaps(self) -> PlainGaps | WeightedGaps:
        if self.scale is None and not self.nominal.any():
            return PlainGaps()
        return WeightedGaps(self.weights, np.where(self.nominal, 1.0, np.inf))

    def scaled(self, scale: str, chunks: Callable[[], Iterable[Array]]) -> Self:
        """These axes with a scale fitted to the points."""
        count, mean, low, high = first_moments(chunks, self.dims)
        if not count:
            raise InputError(f"scale={scale!r} cannot be fitted on no points")
        offsets, spreads = low, high - low
        if scale == "standard":
            squares = sum(np.einsum("ij,ij->j", *[chunk - mean] * 2) for chunk in chunks())
            offsets, spreads = mean, np.sqrt(squares / count)
        is_scaled = (high > low) & ~self.nominal
        spreads = np.where(is_scaled, spreads, 1.0)
        check_spreads(spreads)
        return self._replace(scale=scale, offsets=offsets * is_scaled, weights=1 / spreads)


def first_moments(
    chunks: Callable[[], Iterable[Array]], dims: int
) -> tuple[int, Array, Array, Array]:
    """The number of points, and their mean, least and greatest value on each axis."""
    count, total, origin = 0, np.zeros(dims), np.zeros(dims)
    low, high = np.full(dims, np.inf), np.full(dims, -np.inf)
    for chunk in filter(len, chunks()):
        # Axis by axis in memory, NumPy sums pairwise and several times faster.
        columns = np.array(chunk.T, np.float64, order="C")
        origin = origin if count else columns[:, 0].copy()
        low, high = np.minimum(low, columns.min(axis=1)), np.maximum(high, columns.max(axis=1))
        columns -= origin[:, None]
        count, total = count + len(chunk), total + columns.sum(axis=1)
    return count, origin + total / max(count, 1), low, high


def check_spreads(spreads: Array) -> None:
    for axis in np.flatnonzero(~((spreads >= NARROWEST) & (spreads <= WIDEST))):
        raise InputError(
            f"axis {axis} has a spread of {spreads[axis]:g}; the supported range for scaling or "
            f"whitening is {NARROWEST:g} to {WIDEST:g}"
        )
