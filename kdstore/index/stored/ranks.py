"""Find many ids at once among sorted ones, in a few passes of NumPy."""

import os

import numpy as np

from kdstore.index.values import Ints

ABSENT = -1

_DIRECT_SLOTS_PER_ID = 8
_FEW = 256


class RankTable:
    """Ids that lie close together index a table. Others are hashed into it.

    The ids that lose their slot to another go into a smaller table of the same kind.
    """

    def __init__(self, ascending: Ints) -> None:
        count = len(ascending)
        self._ids, self._first = ascending, int(ascending[0])
        ranks = np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)
        span = int(ascending[-1]) - self._first + 1
        self._is_direct = span <= _DIRECT_SLOTS_PER_ID * count
        if self._is_direct:
            self._slots = np.full(span + 2, ABSENT, ranks.dtype)  # the ends catch other ids
            self._slots[ascending - (self._first - 1)] = ranks
        elif count > _FEW:
            # A random factor, so that no set of ids is always slow.
            self._factor = np.uint64(int.from_bytes(os.urandom(8)) | 1)
            self._bits = count.bit_length() + 1
            self._slots = np.full(1 << self._bits, ABSENT, ranks.dtype)
            self._slots[slots := self._hash(ascending)] = ranks
            self._losers = np.flatnonzero(self._slots.take(slots) != ranks)
            self._rest = RankTable(ascending.take(self._losers)) if len(self._losers) else None

    def ranks_of(self, ids: Ints) -> Ints:
        """The position of each id among the sorted ones, or ABSENT. No id may be negative."""
        if self._is_direct:
            return self._slots.take(ids - self._first + 1, mode="clip").astype(np.int64)
        if len(self._ids) <= _FEW:
            ranks = self._ids.searchsorted(ids)
            return np.where(self._ids.take(ranks, mode="clip") == ids, ranks, ABSENT)
        ranks = self._slots.take(self._hash(ids)).astype(np.int64)
        missed = np.flatnonzero(self._ids.take(ranks, mode="clip") != ids)
        ranks[missed] = ABSENT
        if self._rest is not None:
            found = self._rest.ranks_of(ids.take(missed))
            ranks[missed] = np.where(found == ABSENT, ABSENT, self._losers.take(found))
        return ranks

    def _hash(self, ids: Ints) -> Ints:
        slots = ids.view(np.uint64) * self._factor
        slots >>= np.uint64(64 - self._bits)
        return slots.view(np.int64)
