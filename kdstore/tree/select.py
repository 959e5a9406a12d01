"""Find the value of a given rank among float64 keys, without sorting them."""

import numpy as np

from kdstore.native import Span, inline, outlined
from kdstore.native.lanes import (
    after,
    bits,
    convert,
    count_bits,
    full,
    greatest,
    load,
    square_root,
    store,
    store_chosen,
    where,
)

STEP = 8  # keys per vector step
SLACK = 16  # items that a buffer needs past its last key
_FEW = 16
_MANY = 2048


@inline
def scattered(seed: int, count: int) -> int:
    """A position below `count` that looks random, so that no order of input is a bad case."""
    # 31 bits at a time, because a signed overflow is undefined in a kernel.
    share = (seed & 0x7FFFFFFF) * 0x4F1BBCDD & 0x7FFFFFFF
    return (share * count) >> 31


@inline
def close_off(keys: Span, count: int) -> None:
    """Follow the keys with NaN, which every comparison ignores."""
    store(keys, count, full(np.nan, SLACK))


@outlined
def _quickselect(keys: Span, count: int, rank: int, scratch: Span) -> tuple[float, int]:
    while count > _FEW:
        first = keys[scattered(count + rank, count)]
        second, third = keys[count >> 1], keys[scattered(count * 3 + 1, count)]
        lesser, greater = where(first < second, first, second), where(first < second, second, first)
        pivot = where(third < lesser, lesser, where(third > greater, greater, third))
        below = above = 0
        for at in range(0, count, STEP):
            values = load(keys, at, STEP)
            below += count_bits(bits(values < pivot))
            above += count_bits(bits(values > pivot))
        if below <= rank < count - above:
            return pivot, rank - below + 1
        sign = where(rank < below, 1.0, -1.0)
        rank -= where(rank < below, 0, count - above)
        kept = 0
        for at in range(0, count, STEP):
            values = load(keys, at, STEP)
            chosen = bits(values * sign < pivot * sign)
            store_chosen(scratch, kept, values, chosen)
            kept += count_bits(chosen)
        close_off(scratch, kept)
        keys, count = scratch, kept
    values, lower = load(keys, 0, _FEW), full(0, _FEW)
    for at in range(count):
        lower -= convert(values > keys[at], np.int64)
    value = greatest(where((lower <= rank) & (values == values), values, -np.inf))
    return value, rank - count_bits(bits(values < value)) + 1


@inline
def select(keys: Span, count: int, rank: int, scratch: Span) -> tuple[float, int]:
    """The key of that rank, and how many copies of it have that rank or a lower one.

    The keys must be closed off. They are left as they are.
    """
    if count >= _MANY:
        # A sample brackets the answer, so that one pass discards most keys.
        size = min(count >> 4, 16384)
        for at in range(size):
            scratch[count - size + at] = keys[scattered(at + 1, count)]
        close_off(scratch, count)
        sample = after(scratch, count - size)
        middle, margin = int(rank / count * size), int(1.5 * square_root(float(size)))
        low, _ = _quickselect(sample, size, max(middle - margin, 0), scratch)
        high, _ = _quickselect(sample, size, min(middle + margin, size - 1), scratch)
        below = kept = 0
        for at in range(0, count, STEP):
            values = load(keys, at, STEP)
            too_low = bits(values < low)
            chosen = bits(values <= high) & ~too_low
            store_chosen(scratch, kept, values, chosen)
            below += count_bits(too_low)
            kept += count_bits(chosen)
        if below <= rank < below + kept:
            close_off(scratch, kept)
            keys, count, rank = scratch, kept, rank - below
    return _quickselect(keys, count, rank, scratch)
