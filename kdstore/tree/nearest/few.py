"""The collector of up to 63 nearest points, ranked in vector registers."""

import numpy as np

from kdstore.native import Lanes, Span, inline
from kdstore.native.lanes import (
    bits,
    count_bits,
    first_bit,
    from_bits,
    full,
    gather,
    high_words,
    load,
    local,
    maximum,
    merge_lanes,
    minimum,
    numbered,
    reinterpret,
    shift_up,
    sort_lanes,
    store,
    store_chosen,
    where,
)
from kdstore.tree.layout import LEAF, NO_ID
from kdstore.tree.nearest.base import Nearest
from kdstore.tree.pairs import sort_pairs
from kdstore.tree.rule import Rule
from kdstore.tree.walk import NO_TAG, key_of_tag

SLOTS = 256
_SLOT_BITS = SLOTS - 1
_SMALLEST_NORMAL = 1e-300  # arithmetic below this is slow on some processors


class Few(Nearest):
    """k below `lanes`: candidates go into slots, and only their 32-bit tags are kept sorted.

    Tags whose keys agree in the top bits form a class, whose true order is not known. `settle`
    finds it, at the end, or earlier if the slots run out or the k-th class outgrows the lanes.
    """

    lanes = 16

    used: int
    sorted_count: int  # how many pairs `settle` left in best_keys, or -1 if that is out of date
    ranking: Span
    keys: Span
    ids: Span
    best_keys: Span
    best_ids: Span

    def begin(self, rule: Rule, row: int) -> None:
        self.reset(rule)
        self.used = self.sorted_count = 0
        store(self.ranking, 0, full(NO_TAG, self.lanes))

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        hits = self.hits(keys, ids, rows)
        if not hits:
            return
        if count_bits(hits) > 8:
            ranking = self.add_leaf(keys, ids, hits)
        else:
            ranking = self.add_each(keys, ids, hits)
        store(self.ranking, 0, ranking)
        self.sorted_count = -1
        last_class = self.ranking[self.wanted - 1] | _SLOT_BITS
        bound = maximum(_SMALLEST_NORMAL, key_of_tag(last_class + 1))
        if (last_class != NO_TAG) & (bound < self.bound):
            self.tighten(bound, NO_ID)
        if self.used > SLOTS - LEAF or self.has_overflowed():
            self.compact()

    def add_leaf(self, keys: Lanes, ids: Span, hits: int) -> Lanes:
        used, present = self.used, from_bits(hits, LEAF)
        tags = _tags(keys, numbered(np.int32, LEAF) + used, present)
        store(self.keys, used, where(present, keys, np.inf))
        store(self.ids, used, load(ids, 0, LEAF))
        self.used += LEAF
        ranking = sort_lanes(tags, self.lanes)
        return merge_lanes(load(self.ranking, 0, self.lanes), ranking) if used else ranking

    def add_each(self, keys: Lanes, ids: Span, hits: int) -> Lanes:
        leaf_keys = local(np.float64, LEAF)
        store(leaf_keys, 0, keys)
        ranking = load(self.ranking, 0, self.lanes)
        while hits:
            row, slot = first_bit(hits), self.used
            key = leaf_keys[row]
            tag = (reinterpret(key, np.int64) >> 32 & ~_SLOT_BITS) | slot
            self.keys[slot], self.ids[slot] = key, ids[row]
            ranking = minimum(ranking, maximum(shift_up(ranking, 0), tag))
            self.used += 1
            hits &= hits - 1
        return ranking

    def last_tag(self) -> int:
        """The largest tag that may be among the k nearest."""
        tag: int = minimum(self.ranking[self.wanted - 1] | _SLOT_BITS, NO_TAG - 1)
        return tag

    def has_overflowed(self) -> bool:
        overflowed: bool = self.ranking[self.lanes - 1] <= self.last_tag()
        return overflowed

    def settle(self) -> None:
        """Put the k nearest pairs so far, in exact order, in best_keys and best_ids."""
        keys, ids, last_tag = self.best_keys, self.best_ids, self.last_tag()
        if self.has_overflowed():
            count = 0
            for at in range(0, self.used, 16):
                held = load(self.keys, at, 16)
                chosen = bits(high_words(held) <= last_tag) & (
                    (1 << minimum(self.used - at, 16)) - 1
                )
                store_chosen(keys, count, held, chosen)
                store_chosen(ids, count, load(self.ids, at, 16), chosen)
                count += count_bits(chosen)
            sort_pairs(keys, ids, 0, count, 0, self.wanted)
        else:
            ranking, slots = load(self.ranking, 0, self.lanes), local(np.int32, self.lanes)
            count = count_bits(bits(ranking <= last_tag))
            store(slots, 0, ranking & _SLOT_BITS)
            for at in range(0, count, 4):
                store(keys, at, gather(self.keys, slots, at, 4))
                store(ids, at, gather(self.ids, slots, at, 4))
            classes = ranking | _SLOT_BITS
            # A bit for each pair that is in the class of the one before.
            follows = bits((classes == shift_up(classes, 0)) & (ranking <= last_tag))
            while follows:
                start = first_bit(follows) - 1
                follows += follows & -follows
                stop = first_bit(follows)
                follows &= follows - 1
                sort_pairs(keys, ids, start, stop, start, stop)
        self.sorted_count = minimum(count, self.wanted)

    def compact(self) -> None:
        """Keep the k nearest alone. That frees slots, and makes the bound exact."""
        self.settle()
        count = self.used = self.sorted_count
        keys, slots = load(self.best_keys, 0, self.lanes), numbered(np.int32, self.lanes)
        tags = _tags(keys, slots, slots < count)
        store(self.ranking, 0, tags)
        store(self.keys, 0, keys)
        store(self.ids, 0, load(self.best_ids, 0, self.lanes))
        if count == self.wanted:
            self.tighten(self.best_keys[count - 1], self.best_ids[count - 1])

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        if self.sorted_count < 0:
            self.settle()
        self.write(rule, self.best_keys, self.best_ids, self.sorted_count, row, distances, ids)


@inline
def _tags(keys: Lanes, slots: Lanes, present: Lanes) -> Lanes:
    return where(present, (high_words(keys) & ~_SLOT_BITS) | slots, NO_TAG)


class Few32(Few):
    lanes = 32


class Few64(Few):
    lanes = 64
