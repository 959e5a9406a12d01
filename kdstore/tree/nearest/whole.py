"""The collector for whole-number keys, as of pixels, counts and categories, where ties abound."""

import numpy as np

from kdstore.native import Lanes, Span, inline
from kdstore.native.lanes import (
    bits,
    count_bits,
    first_bit,
    floor,
    from_bits,
    full,
    load,
    local,
    maximum,
    merge_lanes,
    minimum,
    rarely,
    reinterpret,
    shift_up,
    sort_lanes,
    store,
    where,
)
from kdstore.tree.layout import LEAF
from kdstore.tree.nearest.base import Nearest
from kdstore.tree.rule import Rule


class Whole(Nearest):
    """k up to `lanes`. A pair is one float: `origin` plus the key, with the id as its fraction.

    Those floats order as the pairs do, so a tie costs nothing. Any other key makes it give up.
    """

    lanes = 16

    origin: float  # a power of two, from which the fraction has just room for every id
    is_empty: int
    ranking: Span
    best_keys: Span
    best_ids: Span

    def begin(self, rule: Rule, row: int) -> None:
        self.reset(rule)
        self.is_empty = 1
        store(self.ranking, 0, full(np.inf, self.lanes))

    def has_given_up(self) -> bool:
        return self.bound < 0

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        hits = rows & bits(keys <= self.bound)
        if not hits:
            return
        if rarely(hits & bits(keys > floor(minimum(keys, self.origin - 1))) != 0):
            self.bound = self.reach = -1.0
            return
        pairs = reinterpret(keys + self.origin, np.int64) | load(ids, 0, LEAF)
        ranking = self.add(reinterpret(pairs, np.float64), hits)
        store(self.ranking, 0, ranking)
        last = self.ranking[self.wanted - 1]
        if last < np.inf:
            self.tighten(floor(last) - self.origin, _id_of(last))

    def add(self, pairs: Lanes, hits: int) -> Lanes:
        hits &= bits(pairs < self.ranking[self.wanted - 1])
        ranking = load(self.ranking, 0, self.lanes)
        if count_bits(hits) > 12:
            added = sort_lanes(where(from_bits(hits, LEAF), pairs, np.inf), self.lanes)
            ranking = added if self.is_empty else merge_lanes(ranking, added)
        else:
            spilled = local(np.float64, LEAF)
            store(spilled, 0, pairs)
            while hits:
                ranking = minimum(
                    ranking, maximum(shift_up(ranking, 0.0), spilled[first_bit(hits)])
                )
                hits &= hits - 1
        self.is_empty = 0
        return ranking

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        ranking = load(self.ranking, 0, self.lanes)
        store(self.best_keys, 0, floor(ranking) - self.origin)
        store(self.best_ids, 0, _id_of(ranking))
        count = minimum(count_bits(bits(ranking < np.inf)), self.wanted)
        self.write(rule, self.best_keys, self.best_ids, count, row, distances, ids)


@inline
def _id_of(pairs: Lanes) -> Lanes:
    return reinterpret(pairs, np.int64) - reinterpret(floor(pairs), np.int64)


class Whole32(Whole):
    lanes = 32


class Whole64(Whole):
    lanes = 64
