"""One immutable tree with its ids and columns, and the deletions that it has so far."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from kdstore.errors import CorruptIndexError
from kdstore.index.lazy import lazy
from kdstore.index.limits import MAX_ID
from kdstore.index.stored.columns import StoredColumn
from kdstore.index.stored.deletions import Deletions
from kdstore.index.stored.idmap import IdMap, by_id_rows
from kdstore.index.stored.ranks import ABSENT
from kdstore.index.stored.records import arrays_of, whole_number
from kdstore.index.stored.schema import Schema
from kdstore.index.values import Array, Flags, Ints
from kdstore.storage import Draft, Version
from kdstore.tree.layout import Tree, array_rows

_RANKS_PER_LOOKUP = 128
_RANKS_AT_ONCE = 2**17


class Found(NamedTuple):
    """The ids, among some that were sought, that are live in a segment."""

    segment: "Segment"
    places: Ints | slice
    """Where they are among those sought."""
    ranks: Ints


def segment_key(number: int) -> str:
    return f"segment {number}"


def segment_rows(schema: Schema, count: int) -> dict[str, int]:
    """The rows that a segment takes in each array, its columns apart."""
    return array_rows(count, schema.space.embedded_dims is not None) | by_id_rows(count)


class Segment:
    def __init__(
        self, source: Version | Draft, schema: Schema, key: str, runs: Sequence[str] = ()
    ) -> None:
        self.key = key
        self.where = where = f"{source.path} is damaged: {key!r:.60}"
        meta = source.blocks[key].meta
        self.count = count = whole_number(meta, "count", 1, MAX_ID, where)
        first = whole_number(meta, "first_id", 0, MAX_ID, where)
        last = whole_number(meta, "last_id", first + count - 1, MAX_ID, where)
        self._arrays = arrays = arrays_of(source, key)
        for name, rows in segment_rows(schema, count).items():
            if name not in arrays or len(arrays[name]) != rows:
                raise CorruptIndexError(f"{where} lacks the {rows} rows of {name!r} that it needs")
        self._dims, self._types = schema.dims, schema.columns
        self._columns: dict[str, StoredColumn] = {}
        self.tree = Tree(count, arrays)
        self.id_map = IdMap(arrays, self.tree.ids, first, last, where)
        self.deletions = Deletions(source, runs, count, where)
        self.live = count - self.deletions.count
        self.cache: dict[Any, Any] = {}
        """For whatever the search derives from this segment."""

    @property
    def keys(self) -> list[str]:
        """Its own block and those of its deletions."""
        return [self.key, *(run.key for run in self.deletions.runs)]

    @property
    def hidden(self) -> Array | None:
        """One word per leaf, where bit i is set if the leaf's row i is deleted."""
        return self.deletions.bitmap

    @property
    def working_bytes(self) -> int:
        """What a row takes, on average, on its way out of the file."""
        columns = sum(self.column(name).working_bytes for name in self._types)
        return 8 * self._dims + 32 + columns

    @property
    def stored_bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    def column(self, name: str) -> StoredColumn:
        if name not in self._columns:
            number, where = list(self._types).index(name), f"{self.where}, in column {name!r},"
            dtype = self._types[name]
            self._columns[name] = StoredColumn(self._arrays, number, dtype, self.count, where)
        return self._columns[name]

    def live_at(self, ranks: Ints) -> Flags:
        """Which of these ranks are not deleted."""
        if (live := self.live_ranks_for(len(ranks))) is not None:
            return live.take(ranks, mode="clip")
        return ~self.deletions.contain(self.id_map.rows_at(ranks))

    def live_ranks_for(self, lookups: int) -> Flags | None:
        """A flag for each rank that is not deleted, unless so few look-ups would not pay for it."""
        pays = "_live_ranks" in vars(self) or lookups * _RANKS_PER_LOOKUP > self.count
        return self._live_ranks if pays else None

    @lazy
    def _live_ranks(self) -> Flags:
        live, is_live = np.empty(self.count, bool), ~self.deletions.flags(0, self.count)
        for start in range(0, self.count, _RANKS_AT_ONCE):
            ranks = slice(start, start + _RANKS_AT_ONCE)
            is_live.take(self.id_map.rows_at(ranks), out=live[ranks], mode="clip")
        return live

    def live_ids(self, size: int) -> Iterator[Ints]:
        """The live ids in order, at most `size` and at least one at a time."""
        previous, total = -1, 0
        for start in range(0, self.count, size):
            stop = min(start + size, self.count)
            ids = self.id_map.ids_between(start, stop)
            if ids[0] <= previous:
                raise CorruptIndexError(f"{self.where} lists its ids out of order")
            previous = int(ids[-1])
            if self.deletions.count:
                ids = ids[~self.deletions.contain(self.id_map.rows_at(slice(start, stop)))]
            total += len(ids)
            if total > self.live or (stop == self.count and total < self.live):
                raise CorruptIndexError(f"{self.where} miscounts its deleted rows")
            if len(ids):
                yield ids


def locate(segments: Sequence[Segment], ids: Ints) -> Iterator[Found]:
    """Find each of a flat array of ids in the segment where it is live, if there is one."""
    if not len(ids):
        return
    least, most = (ids.item(),) * 2 if len(ids) == 1 else (int(ids.min()), int(ids.max()))
    for segment in segments:
        id_map = segment.id_map
        low, high = max(least, id_map.first), min(most, id_map.last)
        if low > high:
            continue
        places: Ints | slice = slice(None)
        if (low, high) != (least, most):
            places = np.flatnonzero((ids >= low) & (ids <= high))
        ranks = id_map.ranks_of(ids if isinstance(places, slice) else ids.take(places), low, high)
        if not id_map.dense:
            places, ranks = _keep(places, ranks, ranks != ABSENT)
        if segment.deletions.count:
            places, ranks = _keep(places, ranks, segment.live_at(ranks))
        if len(ranks):
            yield Found(segment, places, ranks)


def _keep(places: Ints | slice, ranks: Ints, wanted: Array) -> tuple[Ints | slice, Ints]:
    if wanted.all():
        return places, ranks
    kept = np.flatnonzero(wanted)
    return kept if isinstance(places, slice) else places.take(kept), ranks.take(kept)
