"""The Euclidean, Manhattan and Chebyshev distances."""

from kdstore.metrics.axes import Axes, PlainGaps, WeightedGaps
from kdstore.metrics.metric import Metric
from kdstore.native import Lanes, Span
from kdstore.native.lanes import maximum, square_root
from kdstore.tree.rule import Rule
from kdstore.tree.view import Source


class AxisRule(Rule):
    keeps_whole = 1

    gaps: PlainGaps | WeightedGaps

    def sum_of_squares(self, source: Source, query: Span) -> Lanes:
        offset = self.gaps.offset(source, 0, query[0])
        keys = offset * offset
        for axis in range(1, source.dims):
            offset = self.gaps.offset(source, axis, query[axis])
            keys += offset * offset
        return keys


class SumOfSquares(AxisRule):
    """The key is the squared distance. A scan can bound any rule of this class by products."""

    key_power = 2

    measure = AxisRule.sum_of_squares

    def key_across(self, gap: float) -> float:
        return gap * gap if self.gaps.are_plain else 0.0

    def distances(self, keys: Lanes) -> Lanes:
        return square_root(keys)

    def key_of(self, distance: float) -> float:
        return distance * distance


class _Linear(AxisRule):
    def key_across(self, gap: float) -> float:
        return gap if self.gaps.are_plain else 0.0


class SumOfGaps(_Linear):
    def measure(self, source: Source, query: Span) -> Lanes:
        keys = source.zeros()
        for axis in range(source.dims):
            keys += self.gaps.gap(source, axis, query[axis])
        return keys


class LargestGap(_Linear):
    def largest_gap(self, source: Source, query: Span) -> Lanes:
        keys = source.zeros()
        for axis in range(source.dims):
            keys = maximum(keys, self.gaps.gap(source, axis, query[axis]))
        return keys

    measure = largest_gap


class Euclidean(Metric):
    name = "euclidean"
    takes_nominal = True

    def rule(self, axes: Axes) -> Rule:
        return SumOfSquares(axes.gaps())


class Manhattan(Metric):
    name = "manhattan"
    takes_nominal = True

    def rule(self, axes: Axes) -> Rule:
        return SumOfGaps(axes.gaps())


class Chebyshev(Metric):
    name = "chebyshev"
    takes_nominal = True

    def rule(self, axes: Axes) -> Rule:
        return LargestGap(axes.gaps())
