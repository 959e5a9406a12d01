"""Find the points in a box."""

from typing import Any

from kdstore.native import Lanes, Span, kernel
from kdstore.native.lanes import bits, count_bits, first_bit, load, store_chosen, where
from kdstore.tree.layout import FAN, LEAF
from kdstore.tree.rule import Rule
from kdstore.tree.view import TreeView
from kdstore.tree.walk import Collector, Home, walk


class _Outside(Rule):
    """Key 0 in the box from the query up to `high`, and 1 outside it."""

    high: Span

    def measure(self, source: Any, query: Span) -> Lanes:
        keys = source.zeros()
        for axis in range(source.dims):
            inside = (source.high(axis) >= query[axis]) & (source.low(axis) <= self.high[axis])
            keys = where(inside, keys, 1.0)
        return keys


class _Ids(Collector):
    """Counts the points of key 0, and keeps the ids of as many as there is room for."""

    used: int
    ids: Span
    counts_all: int  # or else it stops soon after the room runs out

    def has_room(self) -> bool:
        return self.used <= len(self.ids) - LEAF

    def keep(self, ids: Lanes, rows: int) -> None:
        if self.has_room():
            store_chosen(self.ids, self.used, ids, rows)
        self.used += count_bits(rows)

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        self.keep(load(ids, 0, LEAF), rows & bits(keys == 0.0))

    def take_whole(
        self, tree: TreeView, rule: Rule, query: Span, level: int, node: int, slots: int
    ) -> int:
        if not (self.has_room() or self.counts_all):
            return 0
        if not slots or (level and self.has_room()):
            return slots
        farthest = rule.upper_bounds(tree, tree.level_starts[level] + node, query)
        inside: int = slots & bits(farthest == 0.0)
        slots ^= inside
        while inside:
            slot = node * FAN + first_bit(inside)
            if self.has_room():
                self.keep(load(tree.ids, slot * LEAF, LEAF), tree.rows_of(slot))
            else:
                self.used += tree.points_under(level, slot)
            inside &= inside - 1
        return slots


@kernel
def ids_in_box(trees: Span, low: Span, high: Span, ids: Span, counts_all: int) -> int:
    """The number of points in a box, or -1 if its corners are out of order or NaN.

    `ids` receives their ids, provided that it has room for a leaf more. If not, the number is too
    low unless `counts_all` is set.
    """
    for axis in range(len(low)):
        if not low[axis] <= high[axis]:
            return -1
    found = _Ids(0.5, 0, ids, counts_all)
    for position in range(len(trees)):
        if trees[position].size:
            walk(trees[position], _Outside(high), low, found, Home(-1, 0, low, 0))
    return found.used
