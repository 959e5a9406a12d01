"""The Tanimoto distance, which is Jaccard's on 0/1 data."""

from kdstore.metrics.axes import Axes
from kdstore.metrics.metric import Metric
from kdstore.metrics.rounded import NearlyMonotone
from kdstore.metrics.transform import Scaling, Transform
from kdstore.native import Lanes, Span
from kdstore.native.lanes import where
from kdstore.tree.rule import Rule
from kdstore.tree.view import Source


class TanimotoRule(NearlyMonotone):
    """The distance is 2|x - q|² / (|x - q|² + |x|² + |q|²), which nothing cancels in.

    It rises with |x - q| and falls with |x|, so a box's nearest side and farthest corner bound it.
    On whole numbers it rounds once, so that 3 bits in 10 are within a radius of 0.3.
    """

    def measure(self, source: Source, query: Span) -> Lanes:
        apart = norms = source.zeros()
        own_norm = 0.0
        for axis in range(source.dims):
            offset, size = source.offset(axis, query[axis]), source.reach(axis, 0.0)
            apart += offset * offset
            norms += size * size
            own_norm += query[axis] * query[axis]
        return where(apart == 0.0, apart, 2.0 * apart / (apart + norms + own_norm))


class Tanimoto(Metric):
    name = "tanimoto"

    def rule(self, axes: Axes) -> Rule:
        return TanimotoRule()

    def transform(self, axes: Axes) -> Transform | None:
        if axes.scale is None:
            return None
        return Scaling(axes.dims, axes.dims, axes.dims, axes.offsets, axes.weights)
