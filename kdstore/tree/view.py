"""A tree as the search kernels see it."""

import numpy as np

from kdstore.native import Lanes, Span, Struct
from kdstore.native.lanes import (
    absolute,
    after,
    bits,
    full,
    load,
    load_floats,
    maximum,
    minimum,
    prefetch,
    where,
)
from kdstore.tree.layout import (
    FAN,
    FAN_BITS,
    LEAF,
    LEAF_BITS,
    WHOLE_LEAF,
    Array,
    Tree,
    parent_slots,
)

_CACHED_BYTES = 3 << 20
_PREFETCHED_AXES = 8  # past which the processor sees the pattern
_FEW_AXES = 4  # with more, most leaves that are measured give no id


class TreeView(Struct):
    """The searched arrays of a tree, with some rows hidden by deletion or by a filter.

    A `node` counts within its level; a `place` counts nodes from the start of the arrays.
    """

    size: int
    dims: int
    height: int
    level_starts: Span
    points: Span
    boxes: Span
    ids: Span
    least_ids: Span
    splits: Span
    axes: Span
    given: Span
    hidden: Span  # a bit for each row; empty if none is hidden
    visible: Span  # the points that are not hidden under each slot; empty likewise
    prefetched_axes: int  # of a leaf; none if the tree stays in the cache
    first_place: int  # the nodes of the trees that are searched before this one

    def last_leaf(self) -> int:
        return (self.size - 1) >> LEAF_BITS

    def boxes_of(self, place: int) -> Span:
        return after(self.boxes, place * self.dims * 2 * FAN)

    def prefetch_leaf(self, leaf: int, with_ids: int) -> None:
        for axis in range(leaf * self.dims, leaf * self.dims + self.prefetched_axes):
            prefetch(self.points, axis * LEAF, LEAF)
        if with_ids and self.dims <= _FEW_AXES:
            prefetch(self.ids, leaf * LEAF, LEAF)

    def rows_of(self, leaf: int) -> int:
        """A bit for each row of the leaf that may be returned."""
        rows: int = WHOLE_LEAF
        if leaf == self.last_leaf():
            rows >>= -self.size & (LEAF - 1)
        if len(self.hidden):
            rows &= ~self.hidden[leaf]
        return rows

    def children_of(self, level: int, node: int) -> int:
        """A bit for each slot with such rows under it. It rests on the size, not on the bytes."""
        slots = (self.last_leaf() >> (level * FAN_BITS)) + 1 - node * FAN
        children: int = (1 << where(slots < FAN, slots, FAN)) - 1
        if len(self.visible):
            children &= bits(load(self.visible, (self.level_starts[level] + node) * FAN, FAN) > 0)
        return children

    def points_under(self, level: int, slot: int) -> int:
        span = LEAF << (level * FAN_BITS)
        points: int = min(span, self.size - slot * span)
        if len(self.visible):
            points = self.visible[self.level_starts[level] * FAN + slot]
        return points


def view_of(tree: Tree, hidden: Array | None) -> TreeView:
    arrays = tree.arrays
    embedded = "embedded" in arrays
    points = arrays["embedded" if embedded else "points"]
    return TreeView(
        size=tree.count,
        dims=points.shape[1],
        height=tree.height,
        level_starts=np.array(tree.level_starts),
        points=points,
        boxes=arrays["embedded_boxes" if embedded else "boxes"],
        ids=arrays["ids"],
        least_ids=arrays["least_ids"],
        splits=arrays["splits"],
        axes=arrays["axes"],
        given=arrays["points"],
        hidden=np.empty(0, np.uint32) if hidden is None else np.ascontiguousarray(hidden),
        visible=np.empty(0, np.int64) if hidden is None else _visible_counts(tree, hidden),
        prefetched_axes=min(points.shape[1], _PREFETCHED_AXES) * (points.nbytes > _CACHED_BYTES),
        first_place=0,
    )


def _visible_counts(tree: Tree, hidden: Array) -> Array:
    shown = ~hidden
    shown[-1] &= WHOLE_LEAF >> (-tree.count % LEAF)
    levels = [parent_slots(np.bitwise_count(shown).astype(np.int64), 0)]
    while len(levels[-1]) > 1:
        levels.append(parent_slots(levels[-1].sum(axis=1), 0))
    return np.concatenate(levels)


# A rule measures any of the three sources below with the same code. Along one axis, `gap` is the
# distance that the measure should grow with, and `reach` is the one that it should shrink with.
# So boxes give a lower bound as they are, and an upper bound with the two exchanged.


class LeafPoints(Struct):
    values: Span
    dims: int

    def zeros(self) -> Lanes:
        return full(0.0, LEAF)

    def low(self, axis: int) -> Lanes:
        return load_floats(self.values, axis * LEAF, LEAF)

    def offset(self, axis: int, origin: float) -> Lanes:
        """The gap with either sign, which is enough for a rule that squares it."""
        return self.low(axis) - origin

    def gap(self, axis: int, origin: float) -> Lanes:
        return absolute(self.offset(axis, origin))

    high = low
    reach = gap


class NearSides(Struct):
    values: Span
    dims: int

    def zeros(self) -> Lanes:
        return full(0.0, FAN)

    def low(self, axis: int) -> Lanes:
        return load_floats(self.values, axis * 2 * FAN, FAN)

    def high(self, axis: int) -> Lanes:
        return load_floats(self.values, axis * 2 * FAN + FAN, FAN)

    def offset(self, axis: int, origin: float) -> Lanes:
        return minimum(maximum(origin, self.low(axis)), self.high(axis)) - origin

    def gap(self, axis: int, origin: float) -> Lanes:
        return absolute(self.offset(axis, origin))

    def reach(self, axis: int, origin: float) -> Lanes:
        return maximum(self.high(axis) - origin, origin - self.low(axis))


class FarSides(Struct):
    near: NearSides
    dims: int

    def zeros(self) -> Lanes:
        return self.near.zeros()

    def low(self, axis: int) -> Lanes:
        return self.near.high(axis)

    def high(self, axis: int) -> Lanes:
        return self.near.low(axis)

    def gap(self, axis: int, origin: float) -> Lanes:
        return self.near.reach(axis, origin)

    def reach(self, axis: int, origin: float) -> Lanes:
        return self.near.gap(axis, origin)

    offset = gap


Source = LeafPoints | NearSides | FarSides
