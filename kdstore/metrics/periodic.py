"""The Euclidean distance in a box whose opposite sides meet."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kdstore.errors import InputError
from kdstore.metrics.axes import Axes
from kdstore.metrics.metric import Metric, numbers
from kdstore.metrics.transform import Transform
from kdstore.native import Lanes, Span
from kdstore.native.lanes import minimum, square_root
from kdstore.tree.extent import LARGEST, SMALLEST
from kdstore.tree.rule import Rule
from kdstore.tree.view import Source


class ShorterWayRound(Rule):
    key_power = 2

    periods: Span

    def measure(self, source: Source, query: Span) -> Lanes:
        keys = source.zeros()
        for axis in range(source.dims):
            around = self.periods[axis] - source.reach(axis, query[axis])
            gap = minimum(source.gap(axis, query[axis]), around)
            keys += gap * gap
        return keys

    def distances(self, keys: Lanes) -> Lanes:
        return square_root(keys)

    def key_of(self, distance: float) -> float:
        return distance * distance


class Wrapping(Transform):
    periods: Span

    def apply(self, point: Span, image: Span) -> None:
        for axis in range(self.dims):
            value, period = point[axis], self.periods[axis]
            image[axis] = value if 0 <= value < period or period == np.inf else value % period


class Periodic(Metric):
    """Euclidean with a period for each axis (inf for none), or one period for all."""

    name = "periodic"
    takes_scale = False

    def __init__(self, box: ArrayLike) -> None:
        self.box = numbers(box, "box")
        is_period = (self.box >= SMALLEST) & (self.box <= LARGEST) | (self.box == np.inf)
        if self.box.ndim > 1 or not is_period.all():
            raise InputError(f"box must hold a positive period, or inf, for each axis, not {box!r}")

    def parameters(self) -> dict[str, Any]:
        return {"box": self.box.tolist()}

    def check_dims(self, dims: int) -> None:
        if self.box.ndim and len(self.box) != dims:
            raise InputError(f"box has {len(self.box)} periods, but the points have {dims} axes")

    def rule(self, axes: Axes) -> Rule:
        return ShorterWayRound(np.full(axes.dims, self.box))

    def transform(self, axes: Axes) -> Transform:
        return Wrapping(axes.dims, axes.dims, axes.dims, np.full(axes.dims, self.box))
