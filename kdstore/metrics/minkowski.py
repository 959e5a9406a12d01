"""The Lp distance for any p from 1."""

import math
from typing import Any

from kdstore.errors import InputError
from kdstore.metrics.axes import Axes
from kdstore.metrics.lp import Chebyshev, Euclidean, LargestGap, Manhattan
from kdstore.metrics.metric import Metric, number
from kdstore.metrics.powers import power, whole_power
from kdstore.native import Lanes, Span
from kdstore.native.lanes import after, maximum, where
from kdstore.tree.layout import FAN
from kdstore.tree.rule import Rule
from kdstore.tree.view import FarSides, NearSides, Source, TreeView

_POWER_ERROR = 1e-12


class SumOfPowers(LargestGap):
    """The key is the distance. Gaps are divided by the largest, so that no power overflows."""

    p: float
    whole_p: int  # p if it is a whole number, else 0

    def measure(self, source: Source, query: Span) -> Lanes:
        largest = self.largest_gap(source, query)
        inverse, total = 1.0 / maximum(largest, 1e-300), source.zeros()
        for axis in range(source.dims):
            gap = self.gaps.gap(source, axis, query[axis])
            share = where(gap == largest, 1.0, gap * inverse)
            total += whole_power(share, self.whole_p) if self.whole_p else power(share, self.p)
        return largest * power(total, 1 / self.p)

    def lower_bounds(self, tree: TreeView, place: int, query: Span) -> Lanes:
        # These powers are not quite monotone. A box of equal points is measured just as they are,
        # though, and its bound must stay exact for ties to be pruned.
        sides = NearSides(after(tree.boxes, place * tree.dims * 2 * FAN), tree.dims)
        extent = sides.zeros()
        for axis in range(tree.dims):
            extent += sides.high(axis) - sides.low(axis)
        return self.measure(sides, query) * where(
            extent == 0.0, 1.0, sides.zeros() + 1 - _POWER_ERROR
        )

    def upper_bounds(self, tree: TreeView, place: int, query: Span) -> Lanes:
        sides = NearSides(after(tree.boxes, place * tree.dims * 2 * FAN), tree.dims)
        return self.measure(FarSides(sides, tree.dims), query) * (1 + _POWER_ERROR)


class Minkowski(Metric):
    """The p-th root of the sum of the p-th powers of the differences, for p from 1 to inf."""

    name = "minkowski"
    takes_nominal = True

    def __init__(self, p: float) -> None:
        self.p = number(p, "p")
        if not self.p >= 1:
            raise InputError(f"p must be 1 or more, not {p!r}")

    def parameters(self) -> dict[str, Any]:
        return {"p": self.p}

    def rule(self, axes: Axes) -> Rule:
        if named := {1: Manhattan, 2: Euclidean, math.inf: Chebyshev}.get(self.p):
            return named().rule(axes)
        is_small_whole = self.p.is_integer() and self.p <= 1024
        return SumOfPowers(axes.gaps(), self.p, int(self.p) if is_small_whole else 0)
