"""Collectors of the k nearest points. Each size of k has the one that suits it."""

import numpy as np

from kdstore.native import Lanes, Scratch, Span, inline
from kdstore.native.lanes import (
    bits,
    count_bits,
    first_bit,
    from_bits,
    full,
    gather,
    high_words,
    lane,
    least,
    load,
    local,
    maximum,
    merge_lanes,
    minimum,
    numbered,
    prefetch,
    reinterpret,
    shift_up,
    sort_lanes,
    store,
    store_chosen,
    where,
)
from kdstore.tree.layout import LEAF, NO_ID, Array
from kdstore.tree.pairs import SLACK, keys_to_distances, sort_pairs
from kdstore.tree.rule import Rule
from kdstore.tree.walk import LARGEST_KEY, NO_TAG, ROUNDING, Collector, key_of_tag

_WHOLE_LEAF = (1 << LEAF) - 1
_SLOTS = 256
_SLOT_BITS = _SLOTS - 1
_SMALLEST_NORMAL = 1e-300  # arithmetic below this is slow on some processors


class Nearest(Collector):
    """What the three share. (`bound`, `last_id`) is at or past the k-th pair so far."""

    bound: float
    wanted: int
    width: int  # of a row of the result
    max_distance: float
    leeway: float  # the share of the bound that boxes must beat: 1 unless eps is given
    own_ids: Span  # for each query an id to leave out; or empty

    def reset(self, rule: Rule) -> None:
        self.bound = minimum(rule.key_of(self.max_distance * (1 + ROUNDING)), LARGEST_KEY)
        self.reach = self.bound
        self.last_id = NO_ID

    def tighten(self, bound: float, last_id: int) -> None:
        self.bound, self.last_id = bound, last_id
        self.reach = bound * self.leeway

    def expect(self, row: int, distances: Span, ids: Span) -> None:
        for at in range(0, minimum(self.width + 7, 64), 8):
            prefetch(distances, row * self.width + minimum(at, self.width - 1))
            prefetch(ids, row * self.width + minimum(at, self.width - 1))

    def hits(self, keys: Lanes, ids: Span, rows: int) -> int:
        """A bit for each row that comes before the bound."""
        hits: int = rows & bits(keys <= self.bound)
        if self.last_id != NO_ID and hits:
            hits &= bits((keys < self.bound) | (load(ids, 0, LEAF) < self.last_id))
        return hits

    def write(
        self, rule: Rule, keys: Span, found: Span, count: int, row: int, distances: Span, ids: Span
    ) -> None:
        """Turn sorted pairs into a row of the result."""
        keys_to_distances(rule, keys, found, count)
        while count and keys[count - 1] > self.max_distance:
            count -= 1
        at, stop = row * self.width, (row + 1) * self.width
        copied = 0
        if len(self.own_ids):
            own = self.own_ids[row]
            while copied < count and at < stop:
                distances[at], ids[at] = keys[copied], found[copied]
                at += found[copied] != own
                copied += 1
        elif count >= 4:
            # The last step overlaps the one before, so as not to touch another row.
            for step in range(0, count, 4):
                copied = minimum(step, count - 4)
                store(distances, at + copied, load(keys, copied, 4))
                store(ids, at + copied, load(found, copied, 4))
            at += count
        else:
            for copied in range(count):
                distances[at + copied], ids[at + copied] = keys[copied], found[copied]
            at += count
        for missing in range(at, stop):
            distances[missing], ids[missing] = np.inf, -1


class One(Nearest):
    """k = 1: the bound is the answer."""

    best_id: int

    def begin(self, rule: Rule, row: int) -> None:
        self.reset(rule)
        self.best_id = -1

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        if rows != _WHOLE_LEAF:
            keys = where(from_bits(rows, LEAF), keys, np.inf)
        key = least(keys)
        # Ids ascend within a leaf, so the first of equal keys is the right one.
        its_id = ids[first_bit(bits(keys == key)) & (LEAF - 1)]
        better = (key < self.bound) | ((key == self.bound) & (its_id <= self.last_id))
        self.bound = where(better, key, self.bound)
        self.reach = where(better, key * self.leeway, self.reach)
        self.last_id = where(better, its_id, self.last_id)
        self.best_id = where(better, its_id, self.best_id)

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        distance = lane(rule.distances(full(self.bound, 1)), 0)
        if self.best_id >= 0 and distance <= self.max_distance:
            distances[row], ids[row] = distance, self.best_id
        else:
            distances[row], ids[row] = np.inf, -1


class Few(Nearest):
    """k below `lanes`: candidates go into slots, and only their 32-bit tags are kept sorted.

    Tags whose keys agree in the top bits form a class, whose true order is not known. `settle`
    finds it, at the end, or earlier if the slots run out or the k-th class outgrows the lanes.
    """

    lanes = 16

    used: int
    sorted_count: int  # how many pairs `settle` left in best_keys, or -1 if that is out of date
    ranking: Span
    tags: Span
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
        if self.used > _SLOTS - LEAF or self.has_overflowed():
            self.compact()

    def add_leaf(self, keys: Lanes, ids: Span, hits: int) -> Lanes:
        used = self.used
        tags = _tags(keys, numbered(np.int32, LEAF) + used, from_bits(hits, LEAF))
        store(self.tags, used, tags)
        store(self.keys, used, keys)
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
            self.tags[slot], self.keys[slot], self.ids[slot] = tag, key, ids[row]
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
            for slot in range(self.used):
                keys[count], ids[count] = self.keys[slot], self.ids[slot]
                count += self.tags[slot] <= last_tag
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
        store(self.tags, 0, tags)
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


class Many(Nearest):
    """Any k: candidates pile up, and are cut back to k whenever their room is full."""

    used: int
    room: int
    keys: Span
    ids: Span

    def begin(self, rule: Rule, row: int) -> None:
        self.reset(rule)
        self.used, self.room = 0, self.wanted

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        hits = self.hits(keys, ids, rows)
        if not hits:
            return
        store_chosen(self.keys, self.used, keys, hits)
        store_chosen(self.ids, self.used, load(ids, 0, LEAF), hits)
        self.used += count_bits(hits)
        if self.used >= self.room:
            last = self.wanted - 1
            sort_pairs(self.keys, self.ids, 0, self.used, last, last + 1)
            self.tighten(self.keys[last], self.ids[last])
            self.used, self.room = self.wanted, len(self.keys) - LEAF - SLACK

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        sort_pairs(self.keys, self.ids, 0, self.used, 0, self.wanted)
        self.write(rule, self.keys, self.ids, min(self.used, self.wanted), row, distances, ids)


def nearest(
    k: int, points: int, max_distance: float, leeway: float, own_ids: Array | None
) -> Nearest:
    """The collector of k out of so many points. One that `is_shareable` serves any thread."""
    wanted = k if own_ids is None else k + 1
    own_ids = np.empty(0, np.int64) if own_ids is None else own_ids

    def common(wanted: int) -> tuple[float, int, float, int, int, float, float, Array]:
        return 0.0, 0, 0.0, wanted, k, max_distance, leeway, own_ids

    if wanted == 1:
        return One(*common(1), -1)
    wanted = min(wanted, max(points, 1))
    for few in (Few, Few32, Few64):
        if wanted < few.lanes:
            ranking, tags = Scratch(np.int32, few.lanes), Scratch(np.int32, _SLOTS)
            keys, ids = Scratch(np.float64, _SLOTS + SLACK), Scratch(np.int64, _SLOTS + SLACK)
            return few(*common(wanted), 0, 0, ranking, tags, keys, ids, keys, ids)
    room = wanted + wanted // 2 + LEAF + SLACK
    return Many(*common(wanted), 0, 0, np.empty(room), np.empty(room, np.int64))


def is_shareable(collector: Collector) -> bool:
    return not isinstance(collector, Many)
