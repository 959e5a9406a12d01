"""The kernels that take a batch of queries through a list of trees."""

import numpy as np

from kdstore.native import Span, inline, kernel
from kdstore.native.lanes import after, local, minimum, prefetch, where
from kdstore.tree.extent import first_unfit_of
from kdstore.tree.layout import FAN, FAN_BITS, LEAF
from kdstore.tree.rule import Rule
from kdstore.tree.view import TreeView
from kdstore.tree.walk import Collector, walk

_GROUP = 32  # queries that follow the splits side by side, to hide each other's waits
_AHEAD = 2  # queries between the prefetch of a leaf and its use
_LINE = 8  # float64 values in a cache line


@inline
def _find_homes(
    tree: TreeView, queries: Span, starts: Span, count: int, lowest_bit: int, homes: Span
) -> None:
    """Follow the splits, settling each query's leaf number from its top bit to `lowest_bit`."""
    last_leaf, last_axis, splits, axes = tree.last_leaf(), tree.dims - 1, tree.splits, tree.axes
    for at in range(count):
        homes[at] = 0
    bit = 0
    while last_leaf >> bit:
        bit += 1
    while bit > lowest_bit:
        bit -= 1
        first_slot, shift = tree.level_starts[bit >> 2] * FAN, bit & -FAN_BITS
        for at in range(count):
            right = minimum(homes[at] | 1 << bit, last_leaf)
            slot = first_slot + (right >> shift)
            beyond = queries[starts[at] + minimum(axes[slot], last_axis)] > splits[slot]
            homes[at] = where(beyond, right, homes[at])


@inline
def _prefetch_leaf(tree: TreeView, leaf: int) -> None:
    for at in range(0, minimum(tree.dims, 4) * LEAF, _LINE):
        prefetch(tree.points, leaf * tree.dims * LEAF + at)
    for at in range(0, LEAF, _LINE):
        prefetch(tree.ids, leaf * LEAF + at)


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
    Returns -1 on meeting a query that is NaN or out of range.
    """
    rows, starts, homes = local(np.int64, _GROUP), local(np.int64, _GROUP), local(np.int64, _GROUP)
    main = trees[0]
    # One query gains nothing from the splits, and on a cold file they are more pages to read.
    from_homes = rule.follows_splits and stop - start > 1 and main.size > 0
    while start < stop:
        count = minimum(stop - start, _GROUP)
        for at in range(count):
            rows[at] = order[start + at] if len(order) else start + at
            starts[at], homes[at] = rows[at] * width, -1
            if first_unfit_of(after(queries, starts[at]), width) >= 0:
                return -1
        if from_homes:
            _find_homes(main, queries, starts, count, 0, homes)
        for at in range(count):
            if start + _GROUP < len(order):
                prefetch(queries, order[start + _GROUP] * width)
            if at + _AHEAD < count:
                found.expect(rows[at + _AHEAD], distances, ids)
                if homes[at + _AHEAD] != homes[at + _AHEAD - 1]:
                    _prefetch_leaf(main, homes[at + _AHEAD])
            query, home = after(queries, starts[at]), homes[at]
            rule.begin(rows[at])
            found.begin(rule, rows[at])
            for position in range(len(trees) if main.size else 0):
                budget -= walk(trees[position], rule, query, found, home)
                home = -1
            found.finish(rule, rows[at], distances, ids)
            start += 1
            if budget <= 0:
                return start
    return start


@kernel
def find_cells(trees: Span, queries: Span, width: int, shift: int, cells: Span) -> int:
    """Give each query the number of its subtree of 2**shift leaves in the first tree."""
    starts, homes = local(np.int64, _GROUP), local(np.int64, _GROUP)
    for first in range(0, len(cells), _GROUP):
        count = minimum(len(cells) - first, _GROUP)
        for at in range(count):
            starts[at] = (first + at) * width
        _find_homes(trees[0], queries, starts, count, shift, homes)
        for at in range(count):
            cells[first + at] = homes[at] >> shift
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
