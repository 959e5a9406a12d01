"""The build's kernels. They move row numbers, not points, so width costs them little."""

import numpy as np

from kdstore.native import Span, Struct, inline, kernel
from kdstore.native.lanes import (
    after,
    bits,
    count_bits,
    first_bit,
    full,
    gather,
    greatest,
    least,
    load,
    load_first,
    local,
    minimum,
    prefetch,
    store,
    store_chosen,
)
from kdstore.tree.layout import FAN, LEAF, LEAF_BITS, box_start
from kdstore.tree.select import STEP, close_off, select

_AXES_AT_ONCE = 4
_BLOCK_VALUES = 1 << 15  # of points that stay in the cache while every subtree reads them
_AHEAD = 48  # rows between a prefetch and its use


class Cloud(Struct):
    """Points in rows, and the rule for choosing the axis of a split."""

    points: Span
    dims: int
    cycles: int
    # An axis's variance is multiplied by its weight, then capped.
    weights: Span
    caps: Span

    def split_axis(self, order: Span, count: int, depth: int) -> int:
        if self.cycles:
            return depth % self.dims
        stride = max(count >> 6 if count < 4096 else count >> 9, 1)
        # An odd stride does not fall in step with the rows of a grid.
        axis = self.widest_axis(order, count, stride | 1)
        # A sample of equal points says nothing of the rest, but taking axes in turn is safe.
        return axis if axis >= 0 else depth % self.dims

    def widest_axis(self, order: Span, count: int, stride: int) -> int:
        best_axis, best_spread = -1, 0.0
        for first in range(0, self.dims, _AXES_AT_ONCE):
            width = self.dims - first
            origin = load_first(self.points, order[0] * self.dims + first, width, _AXES_AT_ONCE)
            total = squares = full(0.0, _AXES_AT_ONCE)
            at = samples = 0
            while at < count:
                start = order[at] * self.dims + first
                offset = load_first(self.points, start, width, _AXES_AT_ONCE) - origin
                total += offset
                squares += offset * offset
                at += stride
                samples += 1
            share = 1.0 / samples
            spread = minimum(
                (squares - total * total * share)
                * share
                * load_first(self.weights, first, width, _AXES_AT_ONCE),
                load_first(self.caps, first, width, _AXES_AT_ONCE),
            )
            widest = greatest(spread)
            if widest > best_spread:
                best_spread = widest
                best_axis = min(first + first_bit(bits(spread == widest)), self.dims - 1)
        return best_axis


@inline
def _partition(order: Span, keys: Span, count: int, split: float, ties: int, spare: Span) -> None:
    """Move the keys under the split to the front, with the first `ties` equal ones. Stable."""
    left = right = 0
    for at in range(0, count, STEP):
        values, rows = load(keys, at, STEP), load(order, at, STEP)
        to_left, equal = bits(values < split), bits(values == split)
        while equal and ties > 0:
            to_left |= equal & -equal
            equal &= equal - 1
            ties -= 1
        store_chosen(order, left, rows, to_left)
        store_chosen(spare, right, rows, to_left ^ 0xFF)
        left += count_bits(to_left)
        right = at + STEP - left
    whole = right & -STEP
    for at in range(0, whole, STEP):
        store(order, left + at, load(spare, at, STEP))
    for at in range(whole, right):
        order[left + at] = spare[at]


class Buffers(Struct):
    """Room for splitting one subtree, each with `2 * SLACK` items to spare."""

    keys: Span
    scratch: Span
    spare: Span

    def divide(self, order: Span, count: int, half: int) -> float:
        """Move the rows of the `half` least keys to the front, and return the last such key."""
        close_off(self.keys, count)
        split, ties = select(self.keys, count, half - 1, self.scratch)
        _partition(order, self.keys, count, split, ties, self.spare)
        return split


@kernel
def read_level(
    cloud: Cloud, order: Span, cursors: Span, stops: Span, axes: Span, keys: Span, gap: int
) -> int:
    """Read the keys of order[cursors[i]:stops[i]] for every subtree i, and put them i gaps later.

    Rows ascend in each subtree, so by taking turns they share one pass over the points.
    """
    dims, last, limit, unfinished = cloud.dims, len(order) - 1, 0, True
    while unfinished:
        limit, unfinished = limit + _BLOCK_VALUES // dims + 64 * len(axes), False
        for subtree in range(len(axes)):
            points, its_keys = after(cloud.points, axes[subtree]), after(keys, subtree * gap)
            at, stop = cursors[subtree], stops[subtree]
            while at < stop and order[at] < limit:
                prefetch(points, order[minimum(at + _AHEAD, last)] * dims, 1)
                its_keys[at] = points[order[at] * dims]
                at += 1
            cursors[subtree] = at
            unfinished |= at < stop
    return 0


@kernel
def divide(order: Span, count: int, half: int, buffers: Buffers, split: Span) -> int:
    """Split one subtree whose keys have been read."""
    split[0] = buffers.divide(order, count, half)
    return 0


@kernel
def arrange(
    cloud: Cloud, order: Span, count: int, depth: int, splits: Span, axes: Span, buffers: Buffers
) -> int:
    """Split a subtree's rows down to leaves.

    `order` is padded to whole leaves. Each split is recorded at the leaf to its right.
    """
    waiting = local(np.int64, 3 * 64)
    start = pending = 0
    while True:
        while count > LEAF:
            half = LEAF
            while 2 * half < count:
                half *= 2
            rows = after(order, start)
            axis = cloud.split_axis(rows, count, depth)
            points, dims, keys = after(cloud.points, axis), cloud.dims, buffers.keys
            for at in range(count):
                keys[at] = points[rows[at] * dims]
            splits[(start + half) >> LEAF_BITS] = buffers.divide(rows, count, half)
            axes[(start + half) >> LEAF_BITS] = axis
            depth += 1
            waiting[pending], waiting[pending + 1] = start + half, count - half
            waiting[pending + 2] = depth
            pending += 3
            count = half
        if pending == 0:
            return 0
        pending -= 3
        start, count, depth = waiting[pending], waiting[pending + 1], waiting[pending + 2]


@kernel
def invert(order: Span, first: int, positions: Span) -> int:
    """positions[order[i]] = first + i"""
    last = len(order) - 1
    for at in range(len(order)):
        prefetch(positions, order[minimum(at + _AHEAD, last)], 1)
        positions[order[at]] = first + at
    return 0


@kernel
def axis_of_sample(cloud: Cloud, order: Span, depth: int) -> int:
    return cloud.split_axis(order, len(order), depth)


@kernel
def copy_rows(points: Span, dims: int, rows: Span, chosen: Span) -> int:
    last = len(rows) - 1
    for at in range(len(rows)):
        ahead = rows[minimum(at + _AHEAD, last)] * dims
        prefetch(points, ahead, 1)
        prefetch(points, ahead + dims - 1, 1)
        for axis in range(dims):
            chosen[at * dims + axis] = points[rows[at] * dims + axis]
    return 0


@kernel
def fill_leaves(points: Span, dims: int, order: Span, leaves: Span, boxes: Span) -> int:
    """Copy the points into leaves, and put each leaf's box in its slot."""
    starts = local(np.int64, LEAF)
    for leaf in range(len(order) >> LEAF_BITS):
        for row in range(LEAF):
            starts[row] = order[leaf * LEAF + row] * dims
        slot = box_start(leaf, dims)
        for axis in range(dims):
            values = gather(after(points, axis), starts, 0, LEAF)
            store(leaves, (leaf * dims + axis) * LEAF, values)
            boxes[slot + axis * 2 * FAN] = least(values)
            boxes[slot + axis * 2 * FAN + FAN] = greatest(values)
    return 0
