"""Collectors of everything within a radius or a box."""

from typing import Any

import numpy as np

from kdstore.native import Lanes, Span, kernel
from kdstore.native.lanes import (
    bits,
    count_bits,
    first_bit,
    load,
    local,
    minimum,
    store,
    store_chosen,
    where,
)
from kdstore.tree.layout import FAN, LEAF
from kdstore.tree.pairs import SLACK, keys_to_distances, sort_pairs
from kdstore.tree.rule import Rule
from kdstore.tree.view import TreeView
from kdstore.tree.walk import LARGEST_KEY, ROUNDING, Collector, Home, walk


class Within(Collector):
    """Keys up to `surely` are inside the radius. From there to `reach` the distance decides."""

    surely: float
    radius: float
    used: int
    radii: Span  # one for all queries, or one each

    def begin(self, rule: Rule, row: int) -> None:
        self.radius = self.radii[minimum(row, len(self.radii) - 1)]
        self.surely = minimum(rule.key_of(self.radius * (1 - ROUNDING)), LARGEST_KEY)
        self.reach = minimum(rule.key_of(self.radius * (1 + ROUNDING)), LARGEST_KEY)
        self.used = 0

    def hits(self, rule: Rule, keys: Lanes, rows: int) -> int:
        hits: int = rows & bits(keys <= self.reach)
        doubtful = hits & bits(keys > self.surely)
        if doubtful:
            spilled = local(np.float64, LEAF)
            store(spilled, 0, keys)
            while doubtful:
                first = first_bit(doubtful) & -4
                outside = bits(rule.distances(load(spilled, first, 4)) > self.radius) << first
                hits &= ~(outside & doubtful)
                doubtful &= ~(15 << first)
        return hits


class Count(Within):
    reads_ids = 0

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        self.used += count_bits(self.hits(rule, keys, rows))

    def take_whole(
        self, tree: TreeView, rule: Rule, query: Span, level: int, node: int, slots: int
    ) -> int:
        if slots:
            farthest = rule.upper_bounds(tree, tree.level_starts[level] + node, query)
            inside = slots & bits(farthest <= self.surely)
            slots ^= inside
            while inside:
                self.used += tree.points_under(level, node * FAN + first_bit(inside))
                inside &= inside - 1
        return slots

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        ids[row] = self.used


class Listing(Within):
    """Writes query i's hits, nearest first, between offsets i and i + 1, known from a count."""

    offsets: Span
    keys: Span
    ids: Span

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        hits = self.hits(rule, keys, rows)
        # Only a damaged file can hold more hits than were counted.
        if hits and self.used <= len(self.keys) - LEAF - SLACK:
            store_chosen(self.keys, self.used, keys, hits)
            store_chosen(self.ids, self.used, load(ids, 0, LEAF), hits)
            self.used += count_bits(hits)

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        start, stop = self.offsets[row], self.offsets[row + 1]
        count = min(self.used, stop - start)
        sort_pairs(self.keys, self.ids, 0, count, 0, count)
        keys_to_distances(rule, self.keys, self.ids, count)
        for at in range(count):
            distances[start + at], ids[start + at] = self.keys[at], self.ids[at]
        for missing in range(start + count, stop):
            distances[missing], ids[missing] = np.inf, -1


class OutsideBox(Rule):
    """Key 0 inside the box whose low and high corners are the query, and 1 outside."""

    def measure(self, source: Any, query: Span) -> Lanes:
        keys = source.zeros()
        for axis in range(source.dims):
            inside = (source.high(axis) >= query[axis]) & (
                source.low(axis) <= query[source.dims + axis]
            )
            keys = where(inside, keys, 1.0)
        return keys


class Ids(Collector):
    """Counts the points of key 0, and keeps the ids of as many as there is room for."""

    used: int
    ids: Span

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        hits = rows & bits(keys == 0.0)
        if self.used <= len(self.ids) - LEAF:
            store_chosen(self.ids, self.used, load(ids, 0, LEAF), hits)
        self.used += count_bits(hits)


@kernel
def ids_in_box(trees: Span, corners: Span, ids: Span) -> int:
    """The number of points in a box, or -1 if its corners are out of order or NaN.

    `ids` receives their ids, provided that it has room for a leaf more.
    """
    dims = len(corners) >> 1
    for axis in range(dims):
        if not corners[axis] <= corners[dims + axis]:
            return -1
    found = Ids(0.5, 0, ids)
    for position in range(len(trees)):
        if trees[position].size:
            walk(trees[position], OutsideBox(), corners, found, Home(-1, corners, 0))
    return found.used
