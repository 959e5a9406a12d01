"""Find many ids at once among sorted ones."""

import numpy as np

from kdstore.index.lazy import lazy
from kdstore.index.values import Array, Ints
from kdstore.native import Span, kernel
from kdstore.native.lanes import bits, first_bit, load, maximum, minimum, prefetch, where

ABSENT = -1

_WORTH_A_KERNEL = 4096
_AHEAD = 48
_LANES = 4


class RankTable:
    """Cuts the span of the ids into equal buckets, about one for each, and bisects only those."""

    def __init__(self, ascending: Ints) -> None:
        self._ids = ascending
        self._shift = (int(ascending[-1] - ascending[0]) // len(ascending)).bit_length()

    def ranks_of(self, ids: Ints) -> Ints:
        """The position of each id among the sorted ones, or ABSENT."""
        if len(ids) < _WORTH_A_KERNEL or len(self._ids) < _LANES:
            ranks = self._ids.searchsorted(ids)
            return np.where(self._ids.take(ranks, mode="clip") == ids, ranks, ABSENT)
        ids, starts = np.require(ids, None, ["C", "A"]), self._starts
        ranks = np.empty(len(ids), np.int64)
        _find_ranks(self._ids, starts, self._shift, ids, np.empty(len(ids), starts.dtype), ranks)
        return ranks

    @lazy
    def _starts(self) -> Array:
        """The rank at which each bucket starts, and the count."""
        sizes = np.bincount((self._ids - self._ids[0]) >> self._shift)
        starts = np.zeros(len(sizes) + 1, np.int32 if len(self._ids) < 2**31 else np.int64)
        np.cumsum(sizes, out=starts[1:], dtype=starts.dtype)
        return starts


@kernel
def _find_ranks(known: Span, starts: Span, shift: int, ids: Span, widths: Span, ranks: Span) -> int:
    """Each pass has one read at random, which is known early enough to be fetched ahead."""
    last, first, last_bucket = len(ids) - 1, known[0], len(starts) - 2
    for at in range(last + 1):
        soon = (maximum(ids[minimum(at + _AHEAD, last)], first) - first) >> shift
        prefetch(starts, minimum(soon, last_bucket), 1)
        bucket = minimum((maximum(ids[at], first) - first) >> shift, last_bucket)
        ranks[at], widths[at] = starts[bucket], starts[bucket + 1] - starts[bucket]
    for at in range(last + 1):
        soon = ranks[minimum(at + _AHEAD, last)]
        prefetch(known, soon, 1)
        prefetch(known, soon + _LANES - 1, 1)
        id, rank, width = ids[at], ranks[at], widths[at]
        while width > _LANES:
            half = width >> 1
            rank += where(known[rank + half] <= id, half, 0)
            width -= half
        rank = minimum(rank, len(known) - _LANES)
        equal = bits(load(known, rank, _LANES) == id)
        ranks[at] = where(equal != 0, rank + first_bit(equal), ABSENT)
    return 0
