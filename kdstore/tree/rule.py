"""What the search needs to know of a distance."""

from kdstore.native import Lanes, Span, Struct
from kdstore.native.lanes import after
from kdstore.tree.layout import FAN, LEAF
from kdstore.tree.view import FarSides, LeafPoints, NearSides, Source, TreeView


class Rule(Struct):
    """Measures points and boxes in keys: non-negative numbers that rise with the distance.

    A subclass writes `measure`. If each of its steps is monotone, as floating-point arithmetic
    is, then the key of a box never exceeds that of a point in it, not even by rounding.
    """

    key_power = 1  # a key grows at least as fast as this power of the distance
    keeps_whole = 0  # whether whole-number gaps give whole-number keys
    follows_splits = 1  # whether a search may start from the leaf that the splits lead to

    def measure(self, source: Source, query: Span) -> Lanes:
        raise NotImplementedError

    def distances(self, keys: Lanes) -> Lanes:
        return keys

    def key_of(self, distance: float) -> float:
        """The inverse of `distances`, up to rounding."""
        return distance

    def key_across(self, gap: float) -> float:
        """At most the key of any point that is this far away along one axis."""
        return 0.0

    def trusted(self, bounds: Lanes, dims: int, query: Span) -> Lanes:
        """Lower bounds worked out from the searched points, less any that are too rough to use."""
        return bounds

    def begin(self, row: int) -> None:
        """Called before each query."""

    def of_leaf(self, tree: TreeView, leaf: int, query: Span) -> Lanes:
        points = LeafPoints(after(tree.points, leaf * tree.dims * LEAF), tree.dims)
        return self.measure(points, query)

    def lower_bounds(self, tree: TreeView, place: int, query: Span) -> Lanes:
        sides = NearSides(tree.boxes_of(place), tree.dims)
        return self.trusted(self.measure(sides, query), tree.dims, query)

    def of_far_sides(self, tree: TreeView, place: int, query: Span) -> Lanes:
        sides = NearSides(tree.boxes_of(place), tree.dims)
        return self.measure(FarSides(sides, tree.dims), query)

    upper_bounds = of_far_sides


class Wrapper(Rule):
    """A rule that passes everything on to another, for subclasses to change one thing."""

    inner: Rule

    def distances(self, keys: Lanes) -> Lanes:
        return self.inner.distances(keys)

    def key_of(self, distance: float) -> float:
        return self.inner.key_of(distance)

    def begin(self, row: int) -> None:
        self.inner.begin(row)

    def of_leaf(self, tree: TreeView, leaf: int, query: Span) -> Lanes:
        return self.inner.of_leaf(tree, leaf, query)

    def lower_bounds(self, tree: TreeView, place: int, query: Span) -> Lanes:
        return self.inner.lower_bounds(tree, place, query)

    def upper_bounds(self, tree: TreeView, place: int, query: Span) -> Lanes:
        return self.inner.upper_bounds(tree, place, query)


class Traced(Wrapper):
    """Marks every node and leaf that is measured, for `explain`."""

    nodes: Span
    leaves: Span  # by their slots

    def of_leaf(self, tree: TreeView, leaf: int, query: Span) -> Lanes:
        self.leaves[tree.first_place * FAN + leaf] = 1
        return self.inner.of_leaf(tree, leaf, query)

    def lower_bounds(self, tree: TreeView, place: int, query: Span) -> Lanes:
        self.nodes[tree.first_place + place] = 1
        return self.inner.lower_bounds(tree, place, query)
