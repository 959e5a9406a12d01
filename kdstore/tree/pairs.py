"""Order (key, id) pairs that are held in two spans, each with `SLACK` items to spare."""

import numpy as np

from kdstore.native import Span, inline, outlined
from kdstore.native.lanes import (
    bits,
    convert,
    full,
    lane,
    load,
    local,
    reinterpret,
    shift_up,
    store,
    where,
)
from kdstore.tree.rule import Rule
from kdstore.tree.select import scattered

SLACK = 32
_FEW = 16


@inline
def _sort_few(keys: Span, ids: Span, start: int, count: int) -> None:
    """Count the pairs that precede each pair, and put it there. No branch depends on the data."""
    old_keys, old_ids = local(np.float64, _FEW), local(np.int64, _FEW)
    places = local(np.int64, _FEW)
    key_lanes, id_lanes = load(keys, start, _FEW), load(ids, start, _FEW)
    store(old_keys, 0, key_lanes)
    store(old_ids, 0, id_lanes)
    # Non-negative floats order as their bits do, and a lower id counts as one bit less.
    key_bits, before = reinterpret(key_lanes, np.int64), full(0, _FEW)
    for at in range(start, start + count):
        other = reinterpret(keys[at], np.int64) + convert(id_lanes > ids[at], np.int64)
        before -= convert(other < key_bits, np.int64)
    store(places, 0, before)
    for at in range(count):
        place = start + places[at]
        keys[place], ids[place] = old_keys[at], old_ids[at]


@inline
def _swap(keys: Span, ids: Span, first: int, second: int) -> None:
    keys[first], keys[second] = keys[second], keys[first]
    ids[first], ids[second] = ids[second], ids[first]


@inline
def _partition(keys: Span, ids: Span, start: int, stop: int) -> int:
    """Put a pivot in its final place, with the lesser pairs before it."""
    count, last = stop - start, stop - 1
    first, second = start + scattered(stop, count), start + (count >> 1)
    third = start + scattered(start + 3 * stop, count)
    rising = keys[first] < keys[second]
    middle = where(rising == (keys[first] < keys[third]), third, first)
    _swap(keys, ids, where(rising == (keys[second] < keys[third]), second, middle), last)
    pivot, pivot_id = reinterpret(keys[last], np.int64), ids[last]
    place = start
    for at in range(start, last):
        precedes = reinterpret(keys[at], np.int64) - (ids[at] < pivot_id) < pivot
        _swap(keys, ids, at, place)
        place += precedes
    _swap(keys, ids, place, last)
    return place


@outlined
def sort_pairs(keys: Span, ids: Span, start: int, stop: int, first: int, last: int) -> None:
    """Reorder start:stop so that first:last holds what it would after a full sort."""
    waiting = local(np.int64, 128)
    pending = 0
    while True:
        if start < last and stop > first and stop - start > 1:
            if stop - start > _FEW:
                # The larger side waits, so that at most log2(count) sides ever do.
                pivot = _partition(keys, ids, start, stop)
                if pivot - start < stop - pivot:
                    waiting[pending], waiting[pending + 1] = pivot + 1, stop
                    stop = pivot
                else:
                    waiting[pending], waiting[pending + 1] = start, pivot
                    start = pivot + 1
                pending += 2
                continue
            _sort_few(keys, ids, start, stop - start)
        if pending == 0:
            return
        pending -= 2
        start, stop = waiting[pending], waiting[pending + 1]


@inline
def keys_to_distances(rule: Rule, keys: Span, ids: Span, count: int) -> None:
    """Convert sorted pairs in place. Distinct keys may give one distance, and then ids decide."""
    disorder = 0
    previous, previous_id = -1.0, 0
    for at in range(0, count, 4):
        distances, id_lanes = rule.distances(load(keys, at, 4)), load(ids, at, 4)
        store(keys, at, distances)
        tied = bits(distances <= shift_up(distances, previous))
        if tied:
            swapped = (distances < shift_up(distances, previous)) | (
                id_lanes < shift_up(id_lanes, previous_id)
            )
            disorder |= tied & bits(swapped) & ((1 << min(count - at, 4)) - 1)
        previous, previous_id = lane(distances, 3), lane(id_lanes, 3)
    if disorder:
        sort_pairs(keys, ids, 0, count, 0, count)
