"""The kernels that take a batch of queries through a list of trees."""

import numpy as np

from kdstore.native import Span, kernel, outlined
from kdstore.native.lanes import absolute, after, full, load, local, minimum, prefetch, store, where
from kdstore.tree.extent import first_unfit_of
from kdstore.tree.layout import FAN, FAN_BITS, MAX_HEIGHT
from kdstore.tree.rule import Rule
from kdstore.tree.view import TreeView
from kdstore.tree.walk import Collector, Home, walk

UNFIT, GAVE_UP = -1, -2

_GROUP = 32  # queries that follow the splits side by side, to hide each other's waits
_MARGINS = _GROUP * MAX_HEIGHT
_HOMED_TREES = 4  # the largest ones; a search of any other starts from its root
_ALL_HOMES, _ALL_MARGINS = _HOMED_TREES * _GROUP, _HOMED_TREES * _MARGINS
_AHEAD = 2  # queries between the prefetch of a leaf and its use


@outlined
def _find_homes(
    tree: TreeView,
    queries: Span,
    starts: Span,
    count: int,
    lowest_bit: int,
    homes: Span,
    margins: Span,
) -> None:
    """Follow the splits, settling each query's leaf number from its top bit to `lowest_bit`.

    `homes` gets the slot on the level of that bit, which for bit 0 is the leaf.
    For each level, `margins` gets each query's least gap to a split that it passed there.
    """
    last_leaf, last_axis = tree.last_leaf(), tree.dims - 1
    offsets = local(np.float64, _GROUP)
    store(offsets, 0, full(0.0, _GROUP))
    store(homes, 0, full(0, _GROUP))
    for level in range(tree.height):
        store(margins, level * _GROUP, full(np.inf, _GROUP))
    bit = 0
    while last_leaf >> bit:
        bit += 1
    while bit > lowest_bit:
        bit -= 1
        level, shift = bit >> 2, bit & -FAN_BITS
        first_slot, step = tree.level_starts[level] * FAN, 1 << (bit - shift)
        splits, axes = after(tree.splits, first_slot), after(tree.axes, first_slot)
        for at in range(count):
            right = homes[at] + step
            offset = queries[starts[at] + minimum(axes[right], last_axis)] - splits[right]
            offsets[at] = offset
            homes[at] = where(offset > 0.0, right, homes[at])
        slots = minimum(load(homes, 0, _GROUP), last_leaf >> shift)
        store(homes, 0, slots << FAN_BITS if bit == shift and bit > lowest_bit else slots)
        gaps = absolute(load(offsets, 0, _GROUP))
        store(margins, level * _GROUP, minimum(gaps, load(margins, level * _GROUP, _GROUP)))


@kernel
def search(
    trees: Span,
    rule: Rule,
    found: Collector,
    queries: Span,
    width: int,
    order: Span,
    distances: Span,
    ids: Span,
    start: int,
    stop: int,
    budget: int,
) -> int:
    """Answer queries order[start:stop], or start:stop if `order` is empty.

    Stops early once `budget` nodes and leaves have been read, and returns where it stopped.
    Returns UNFIT for a query that is NaN or out of range, and GAVE_UP - i if the collector gives up
    at position i.
    """
    rows, starts = local(np.int64, _GROUP), local(np.int64, _GROUP)
    homes, margins = local(np.int64, _ALL_HOMES), local(np.float64, _ALL_MARGINS)
    main = trees[0]
    tree_count = len(trees) if main.size else 0
    # One query gains nothing from the splits, and on a cold file they are more pages to read.
    homed = minimum(tree_count, _HOMED_TREES) if rule.follows_splits and stop - start > 1 else 0
    while start < stop:
        count = minimum(stop - start, _GROUP)
        for at in range(count):
            rows[at] = order[start + at] if len(order) else start + at
            starts[at] = rows[at] * width
            if first_unfit_of(after(queries, starts[at]), width) >= 0:
                return UNFIT
        for tree in range(homed):
            its_homes, its_margins = after(homes, tree * _GROUP), after(margins, tree * _MARGINS)
            _find_homes(trees[tree], queries, starts, count, 0, its_homes, its_margins)
        for at in range(count):
            if start + _GROUP < len(order):
                prefetch(queries, order[start + _GROUP] * width, 1)
                prefetch(queries, order[start + _GROUP] * width + width - 1, 1)
            if at + _AHEAD < count:
                if len(order):
                    found.expect(rows[at + _AHEAD], distances, ids)
                if homed and main.prefetched_axes:
                    main.prefetch_leaf(homes[at + _AHEAD], found.reads_ids)
            query = after(queries, starts[at])
            rule.begin(rows[at])
            found.begin(rule, rows[at])
            for tree in range(tree_count):
                home = Home(-1, int(tree == 0), margins, _GROUP)
                if tree < homed:
                    home.leaf = homes[tree * _GROUP + at]
                    home.margins = after(margins, tree * _MARGINS + at)
                budget -= walk(trees[tree], rule, query, found, home)
            if found.has_given_up():
                return GAVE_UP - start
            found.finish(rule, rows[at], distances, ids)
            start += 1
            if budget <= 0:
                return start
    return start


@kernel
def find_cells(trees: Span, queries: Span, width: int, shift: int, cells: Span) -> int:
    """Give each query the number of its subtree of 2**shift leaves in the first tree."""
    starts, homes = local(np.int64, _GROUP), local(np.int64, _GROUP)
    margins = local(np.float64, _MARGINS)
    for first in range(0, len(cells), _GROUP):
        count = minimum(len(cells) - first, _GROUP)
        for at in range(count):
            starts[at] = (first + at) * width
        _find_homes(trees[0], queries, starts, count, shift, homes, margins)
        for at in range(count):
            cells[first + at] = homes[at] >> (shift & (FAN_BITS - 1))
    return 0


@kernel
def order_by_cell(cells: Span, first_row: int, places: Span, order: Span) -> int:
    """A counting sort of the rows from `first_row` on. `places` starts as zeros."""
    for at in range(len(cells)):
        places[cells[at] + 1] += 1
    for cell in range(1, len(places)):
        places[cell] += places[cell - 1]
    for at in range(len(cells)):
        order[places[cells[at]]] = first_row + at
        places[cells[at]] += 1
    return 0
