"""Boxes drawn around the visible points alone. The stored ones still take in deleted points."""

import numpy as np

from kdstore.native import Span, kernel
from kdstore.native.lanes import from_bits, greatest, least, load_floats, where
from kdstore.tree.layout import FAN, LEAF, box_start
from kdstore.tree.levels import parents, summarise
from kdstore.tree.view import TreeView


def refitted(view: TreeView) -> TreeView:
    """The view with a private, tighter copy of its boxes."""
    starts = view.level_starts
    boxes = view.boxes.copy()
    _refit_leaves(view, boxes)
    for below, start, stop in zip(starts, starts[1:], starts[2:], strict=False):
        boxes[start:stop] = parents("boxes", summarise("boxes", boxes[below:start]))
    return view.replaced(boxes=boxes)


@kernel
def _refit_leaves(tree: TreeView, boxes: Span) -> int:
    for leaf in range(tree.last_leaf() + 1):
        if tree.hidden[leaf]:
            shown = from_bits(tree.rows_of(leaf), LEAF)
            slot = box_start(leaf, tree.dims)
            for axis in range(tree.dims):
                values = load_floats(tree.points, (leaf * tree.dims + axis) * LEAF, LEAF)
                boxes[slot + axis * 2 * FAN] = least(where(shown, values, np.inf))
                boxes[slot + axis * 2 * FAN + FAN] = greatest(where(shown, values, -np.inf))
    return 0
