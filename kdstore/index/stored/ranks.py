"""Find many ids at once among sorted ones."""

import numpy as np

from kdstore.index.lazy import lazy
from kdstore.index.values import Array, Ints
from kdstore.native import Span, kernel
from kdstore.native.lanes import bits, first_bit, load, maximum, minimum, prefetch, where

ABSENT = -1

_WORTH_A_KERNEL = 4096
_AHEAD = 24
_LANES = 4


class RankTable:
    """Cuts the span of the ids into equal buckets, about one for each, and bisects only those."""

    def __init__(self, ascending: Ints) -> None:
        self._ids = ascending
        self._shift = (int(ascending[-1] - ascending[0]) // (2 * len(ascending))).bit_length()

    def ranks_of(self, ids: Ints) -> Ints:
        """The position of each id among the sorted ones, or ABSENT."""
        if len(ids) < _WORTH_A_KERNEL or len(self._ids) < _LANES:
            ranks = self._ids.searchsorted(ids)
            return np.where(self._ids.take(ranks, mode="clip") == ids, ranks, ABSENT)
        ranks = np.empty(len(ids), np.int64)
        _find_ranks(self._ids, self._starts, self._shift, np.require(ids, None, ["C", "A"]), ranks)
        return ranks

    @lazy
    def _starts(self) -> Array:
        """The rank at which each bucket starts, and the count."""
        sizes = np.bincount((self._ids - self._ids[0]) >> self._shift)
        starts = np.zeros(len(sizes) + 1, np.int32 if len(self._ids) < 2**31 else np.int64)
        np.cumsum(sizes, out=starts[1:], dtype=starts.dtype)
        return starts


@kernel
def _find_ranks(known: Span, starts: Span, shift: int, ids: Span, ranks: Span) -> int:
    """`ranks` first holds each id's bucket, so that its memory can be fetched ahead."""
    count, first, last_bucket = len(ids), known[0], len(starts) - 2
    for at in range(count):
        ranks[at] = minimum((maximum(ids[at], first) - first) >> shift, last_bucket)
    for at in range(count):
        prefetch(starts, ranks[minimum(at + 2 * _AHEAD, count - 1)], 1)
        soon = starts[ranks[minimum(at + _AHEAD, count - 1)]]
        prefetch(known, soon, 1)
        prefetch(known, soon + _LANES - 1, 1)
        id, rank = ids[at], starts[ranks[at]]
        width = starts[ranks[at] + 1] - rank
        while width > _LANES:
            half = width >> 1
            rank += where(known[rank + half] <= id, half, 0)
            width -= half
        rank = minimum(rank, len(known) - _LANES)
        equal = bits(load(known, rank, _LANES) == id)
        ranks[at] = where(equal != 0, rank + first_bit(equal), ABSENT)
    return 0
