"""Collectors of everything within a radius."""

from typing import Self

import numpy as np

from kdstore.native import Lanes, Span
from kdstore.native.lanes import (
    bits,
    count_bits,
    first_bit,
    load,
    local,
    minimum,
    store,
    store_chosen,
)
from kdstore.tree.layout import FAN, LEAF
from kdstore.tree.pairs import SLACK, keys_to_distances, sort_pairs
from kdstore.tree.rule import Rule
from kdstore.tree.view import TreeView
from kdstore.tree.walk import LARGEST_KEY, ROUNDING, Collector

SPARE = LEAF + SLACK


class Within(Collector):
    """Keys up to `surely` are inside the radius. From there to `reach` the distance decides."""

    surely: float
    radius: float
    used: int
    radii: Span  # one for each query; or empty, and `radius` serves all

    def begin(self, rule: Rule, row: int) -> None:
        if len(self.radii):
            self.radius = self.radii[row]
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
    """Writes query i's hits, nearest first, from offset i.

    With `is_counted`, every offset is known already. Without, it sets the next one as it goes, and
    gives up once `room` is used up.
    """

    is_counted: int
    room: int
    offsets: Span
    keys: Span  # for one query's hits and SPARE more
    ids: Span

    def private(self) -> Self:
        size = self.room + SPARE
        return self.replaced(keys=np.empty(size), ids=np.empty(size, np.int64))

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        hits = self.hits(rule, keys, rows)
        if hits and self.used <= self.room:
            store_chosen(self.keys, self.used, keys, hits)
            store_chosen(self.ids, self.used, load(ids, 0, LEAF), hits)
            self.used += count_bits(hits)
            if self.has_given_up():
                self.reach = -1.0

    def has_given_up(self) -> bool:
        return self.used > self.room and not self.is_counted

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        start = self.offsets[row]
        if not self.is_counted:
            self.offsets[row + 1] = start + self.used
            self.room -= self.used
        # Only a damaged file can hold other hits than were counted.
        stop = self.offsets[row + 1]
        count = min(self.used, stop - start)
        sort_pairs(self.keys, self.ids, 0, count, 0, count)
        keys_to_distances(rule, self.keys, self.ids, count)
        for at in range(count):
            distances[start + at], ids[start + at] = self.keys[at], self.ids[at]
        for missing in range(start + count, stop):
            distances[missing], ids[missing] = np.inf, -1
