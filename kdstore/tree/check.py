"""Check that a tree's nodes say the truth about its points."""

from collections.abc import Iterator

import numpy as np

from kdstore.native import Span, kernel
from kdstore.native.lanes import bits, load
from kdstore.tree.extent import LARGEST
from kdstore.tree.layout import FAN, FAN_BITS, LEAF, Array, Tree, box_start
from kdstore.tree.levels import parents, summarise

_BYTES_AT_ONCE = 32 << 20


def problems(tree: Tree) -> Iterator[str]:
    """The first fault of each kind."""
    if not tree.count:
        return
    for name, boxes in (("points", "boxes"), ("embedded", "embedded_boxes")):
        if name in tree.arrays:
            yield from _leaf_boxes(tree.arrays[name], tree.arrays[boxes], boxes)
            yield from _upper_levels(tree, boxes)
            yield from _root_box(tree, boxes)
    yield from _splits(tree, "embedded_boxes" if "embedded" in tree.arrays else "boxes")
    yield from _leaf_ids(tree)
    yield from _upper_levels(tree, "least_ids")


@kernel
def _first_stray_leaf(points: Span, boxes: Span, dims: int, leaves: int) -> int:
    for leaf in range(leaves):
        slot = box_start(leaf, dims)
        for axis in range(dims):
            values = load(points, (leaf * dims + axis) * LEAF, LEAF)
            low, high = boxes[slot + axis * 2 * FAN], boxes[slot + axis * 2 * FAN + FAN]
            if bits((values >= low) & (values <= high)) != (1 << LEAF) - 1:
                return leaf
    return -1


def _leaf_boxes(points: Array, boxes: Array, name: str) -> Iterator[str]:
    step = FAN * max(_BYTES_AT_ONCE // (FAN * points[0].nbytes), 1)
    for first in range(0, len(points), step):
        leaves = points[first : first + step]
        stray = _first_stray_leaf(leaves, boxes[first // FAN :], points.shape[1], len(leaves))
        if stray >= 0:
            yield f"leaf {first + stray} has a point outside its box in '{name}'"
            return


@kernel
def _first_stray_split(boxes: Span, splits: Span, axes: Span, dims: int, slots: int) -> int:
    """The first slot of a level whose split does not lie between the boxes that it divides."""
    for slot in range(slots):
        node, place = slot >> FAN_BITS, slot & (FAN - 1)
        side = place & -place
        if side and axes[slot] >= dims:
            return slot
        lows = (node * dims + axes[slot]) * 2 * FAN
        for left in range(place - side, place):
            if not boxes[lows + FAN + left] <= splits[slot] <= boxes[lows + left + side]:
                return slot
    for slot in range(slots, len(splits)):
        if splits[slot] != np.inf:
            return slot
    return -1


def _splits(tree: Tree, name: str) -> Iterator[str]:
    for level in range(tree.height):
        boxes, splits, axes = (tree.level(each, level) for each in (name, "splits", "axes"))
        slots = ((tree.leaves - 1) >> level * FAN_BITS) + 1
        if (slot := _first_stray_split(boxes, splits, axes, boxes.shape[1], slots)) >= 0:
            yield f"the split before slot {slot} of level {level} does not divide its boxes"
            return


def _root_box(tree: Tree, name: str) -> Iterator[str]:
    lows, highs = tree.arrays[name][-1].astype(np.float64).swapaxes(0, 1)
    if not (lows.min() >= -LARGEST and highs.max() <= LARGEST):
        yield f"a box in '{name}' is beyond the supported range"


def _leaf_ids(tree: Tree) -> Iterator[str]:
    least_ids, step = tree.arrays["least_ids"].reshape(-1), _BYTES_AT_ONCE // 8
    for first in range(0, tree.count, step):
        ids = tree.ids[first : first + step]
        wrong = np.empty(len(ids), bool)
        np.less_equal(ids[1:], ids[:-1], out=wrong[1:])
        firsts = ids[::LEAF]
        wrong[::LEAF] = (firsts != least_ids[first // LEAF :][: len(firsts)]) | (firsts < 0)
        if wrong.any():
            leaf = (first + int(wrong.argmax())) // LEAF
            yield f"the ids of leaf {leaf} do not ascend from its entry in 'least_ids'"
            return


def _upper_levels(tree: Tree, name: str) -> Iterator[str]:
    for level in range(1, tree.height):
        children, stored = tree.level(name, level - 1), tree.level(name, level)
        step = max(_BYTES_AT_ONCE // (FAN * children[0].nbytes), 1)
        for first in range(0, len(stored), step):
            expected = parents(name, summarise(name, children[first * FAN : (first + step) * FAN]))
            wrong = (expected != stored[first : first + step]).reshape(len(expected), -1)
            if wrong.any():
                node = first + int(wrong.any(axis=1).argmax())
                yield f"node {node} of level {level} does not match its children in '{name}'"
                return
