"""The share of axes that differ."""

from kdstore.metrics.axes import Axes
from kdstore.metrics.metric import Metric
from kdstore.native import Lanes, Span
from kdstore.native.lanes import where
from kdstore.tree.rule import Rule
from kdstore.tree.view import Source


class DifferingAxes(Rule):
    """The key is their number. A box differs on each axis whose range excludes the query."""

    keeps_whole = 1

    dims: float

    def measure(self, source: Source, query: Span) -> Lanes:
        keys = source.zeros()
        for axis in range(source.dims):
            keys += where(source.offset(axis, query[axis]) == 0.0, source.zeros(), 1.0)
        return keys

    def distances(self, keys: Lanes) -> Lanes:
        return keys / self.dims

    def key_of(self, distance: float) -> float:
        return distance * self.dims


class Hamming(Metric):
    name = "hamming"
    takes_nominal = True

    def rule(self, axes: Axes) -> Rule:
        return DifferingAxes(float(axes.dims))
