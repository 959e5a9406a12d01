"""The Lp distance for any p from 1."""

import math
from typing import Any

from kdstore.errors import InputError
from kdstore.metrics.axes import Axes
from kdstore.metrics.lp import Chebyshev, Euclidean, LargestGap, Manhattan
from kdstore.metrics.metric import Metric, number
from kdstore.metrics.powers import power, whole_power
from kdstore.metrics.rounded import ERROR, NearlyMonotone
from kdstore.native import Lanes, Span
from kdstore.native.lanes import maximum, where
from kdstore.tree.rule import Rule
from kdstore.tree.view import Source


class SumOfPowers(LargestGap, NearlyMonotone):
    """The key is the distance. Gaps are divided by the largest, so that no power overflows.

    Moderate gaps are left as they are, so that on a lattice the sum is exact and ties are ties.
    """

    keeps_whole = 0

    p: float
    whole_p: int  # p if it is a whole number, else 0
    moderate: float  # the range of such gaps is from 1 / moderate to this

    def measure(self, source: Source, query: Span) -> Lanes:
        largest = self.largest_gap(source, query)
        is_moderate = (largest < self.moderate) & (largest * self.moderate > 1.0)
        unit = where(is_moderate, 1.0, largest)
        inverse = 1.0 / maximum(unit, 1e-300)
        total = greatest = source.zeros()
        for axis in range(source.dims):
            gap = self.gaps.gap(source, axis, query[axis])
            share = where(gap == unit, 1.0, gap * inverse)
            term = whole_power(share, self.whole_p) if self.whole_p else power(share, self.p)
            total, greatest = total + term, maximum(greatest, term)
        # Along one axis the distance is the gap itself, which a root would round.
        return where(total == greatest, largest, unit * power(total, 1 / self.p))

    def key_across(self, gap: float) -> float:
        return gap * (1 - ERROR) if self.gaps.are_plain else 0.0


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
        if self.p.is_integer() and self.p <= 1024:
            return SumOfPowers(axes.gaps(), self.p, int(self.p), 2 ** (53 / self.p))
        return SumOfPowers(axes.gaps(), self.p, 0, 1.0)
