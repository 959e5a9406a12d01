"""Box bounds for a measure that rounding keeps from being quite monotone."""

from kdstore.native import Lanes, Span
from kdstore.native.lanes import where
from kdstore.tree.rule import Rule
from kdstore.tree.view import NearSides, TreeView

ERROR = 1e-12  # more than such a measure may be wrong by, relatively


class NearlyMonotone(Rule):
    def lower_bounds(self, tree: TreeView, place: int, query: Span) -> Lanes:
        # A box of equal points is measured just as they are, and its bound must stay exact for
        # ties to be pruned.
        sides = NearSides(tree.boxes_of(place), tree.dims)
        extent = sides.zeros()
        for axis in range(tree.dims):
            extent += sides.high(axis) - sides.low(axis)
        return self.measure(sides, query) * where(extent == 0.0, 1.0, sides.zeros() + 1 - ERROR)

    def upper_bounds(self, tree: TreeView, place: int, query: Span) -> Lanes:
        return self.of_far_sides(tree, place, query) * (1 + ERROR)
