"""From ids to the rows of one segment.

A point's rank is its place among the segment's ids in ascending order, and `by_id` lists the
row of each rank. Where the ids have no gaps, the rank is the id less the first. Otherwise it is
found by a search through `by_id`, so the sorted ids need not be stored.
"""

from bisect import bisect_left
from collections.abc import Mapping

import numpy as np

from kdstore.errors import CorruptIndexError
from kdstore.index.stored.ranks import ABSENT, RankTable
from kdstore.index.values import Array, Ints

_FEW_IDS = 8
_RANKS_WORTH_A_SEARCH = 16
"""Listing this many ids in order costs about as much as searching for one."""
_MOST_TABLED = 2**21
"""The largest segment whose table of ranks stays in memory, at up to 16 bytes a point."""


def by_id_rows(count: int) -> dict[str, int]:
    return {"by_id": count, **({"by_id_high": count} if count > 2**32 else {})}


class IdMap:
    def __init__(
        self, arrays: Mapping[str, Array], ids: Ints, first: int, last: int, where: str
    ) -> None:
        self.first, self.last, self.count = first, last, len(ids)
        self._gaps = last - first + 1 - self.count
        self.dense = not self._gaps
        self._ids, self._where = ids, where
        self._low = arrays["by_id"]
        self._high = arrays["by_id_high"] if self.count > 2**32 else None
        self._table: RankTable | None = None

    def __contains__(self, id: int) -> bool:
        return self.first <= id <= self.last and (self.dense or self._rank_of(id) != ABSENT)

    @property
    def is_quick(self) -> bool:
        """Whether finding many ids in several calls costs no more than in one."""
        return self.dense or self.count <= _MOST_TABLED

    def rows_at(self, ranks: Array | slice) -> Ints:
        low = self._low[ranks] if isinstance(ranks, slice) else self._low.take(ranks)
        rows = low.astype(np.int64)
        if self._high is not None:
            rows |= self._high[ranks].astype(np.int64) << 32
        if len(rows) and rows.view(np.uint64).max() >= self.count:
            raise CorruptIndexError(f"{self._where} maps an id to a row that it does not have")
        return rows

    def ids_between(self, start: int, stop: int) -> Ints:
        """The ids of a range of ranks."""
        if self.dense:
            return np.arange(start, stop, dtype=np.int64) + self.first
        ids = self._ids.take(self.rows_at(slice(start, stop)))
        if len(ids) and (ids[0] < self.first or ids[-1] > self.last or (ids[1:] <= ids[:-1]).any()):
            raise CorruptIndexError(f"{self._where} lists its ids out of order")
        return ids

    def ranks_of(self, ids: Ints, least: int, most: int) -> Ints:
        """The ranks of ids that lie from `least` to `most`, within the segment's own span."""
        if self.dense:
            return ids - self.first if self.first else ids
        if len(ids) <= _FEW_IDS:
            return np.array([self._rank_of(id) for id in ids.tolist()], np.int64)
        if self._table is not None:
            return self._table.ranks_of(ids)
        start, stop = self._rank_from(least), self._rank_from(most + 1)
        if start >= stop:
            return np.full(len(ids), ABSENT)
        if stop - start > _RANKS_WORTH_A_SEARCH * len(ids):
            return self._search(ids, start, stop)
        if self.count <= min(2 * (stop - start), _MOST_TABLED):
            table = self._table = RankTable(self.ids_between(0, self.count))
            return table.ranks_of(ids)
        ranks = RankTable(self.ids_between(start, stop)).ranks_of(ids)
        return np.where(ranks == ABSENT, ABSENT, ranks + start)

    def _id_at(self, rank: int) -> int:
        row = self._low.item(rank) | (0 if self._high is None else self._high.item(rank) << 32)
        if not 0 <= row < self.count:
            raise CorruptIndexError(f"{self._where} maps an id to a row that it does not have")
        return self._ids.item(row)

    def _rank_from(self, id: int) -> int:
        """The rank of the least id that is at least this one."""
        offset = id - self.first
        low, high = max(offset - self._gaps, 0), min(offset, self.count)
        return bisect_left(range(self.count), id, low, high, key=self._id_at)

    def _rank_of(self, id: int) -> int:
        rank = self._rank_from(id)
        return rank if rank < self.count and self._id_at(rank) == id else ABSENT

    def _search(self, ids: Ints, start: int, stop: int) -> Ints:
        """Bisect for all the ids in step. An id is ahead of its rank by at most the gaps."""
        width = min(stop - start, self._gaps + 1)
        ranks = np.clip(ids - self.first - self._gaps, start, stop - width)
        while width > 1:
            half = width // 2
            ranks += half * (self._ids.take(self.rows_at(ranks + half)) <= ids)
            width -= half
        return np.where(self._ids.take(self.rows_at(ranks)) == ids, ranks, ABSENT)
