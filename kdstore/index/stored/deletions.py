"""Which rows of a segment are deleted.

Each commit that deletes writes a run: an immutable block of sorted rows. Runs merge as they
accumulate, and into one bitmap once they would be larger than it, so a deletion costs in
proportion to its own size and a segment has few runs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kdstore.errors import CorruptIndexError
from kdstore.index.lazy import lazy
from kdstore.index.stored.records import arrays_of, require_intact, whole_number
from kdstore.index.values import Array, Flags, Ints
from kdstore.storage import Draft, Version
from kdstore.tree.layout import LEAF, leaf_count

_ROWS_PER_BITMAP_ROW = 64
_RUN_RATIO = 4


class Run(NamedTuple):
    key: str
    size: int
    data: Array
    """Sorted rows (int64), or one word per leaf with a bit for each of its rows (uint32)."""

    @property
    def is_bitmap(self) -> bool:
        return self.data.dtype == np.uint32


class Deletions:
    def __init__(self, source: Version | Draft, keys: Sequence[str], rows: int, where: str) -> None:
        self._rows, self._where = rows, where
        runs = [self._read_run(source, key) for key in keys]
        self.runs = sorted(runs, key=lambda run: (not run.is_bitmap, -run.size))
        self.count = sum(run.size for run in runs)
        if self.count > rows:
            raise CorruptIndexError(f"{where} has more deleted rows than rows")

    def _read_run(self, source: Version | Draft, key: str) -> Run:
        where = f"{self._where}, in {key!r},"
        size = whole_number(source.blocks[key].meta, "count", 1, self._rows, where)
        arrays = arrays_of(source, key)
        for name, length in (("deleted_rows", size), ("deleted_bits", leaf_count(self._rows))):
            if name in arrays and len(arrays[name]) == length:
                return Run(key, size, arrays[name])
        raise CorruptIndexError(f"{where} has deletions of the wrong length")

    @lazy
    def bitmap(self) -> Array | None:
        """One word per leaf: bit i is set if the leaf's row i is deleted."""
        if not self.runs:
            return None
        if len(self.runs) == 1 and self.runs[0].is_bitmap:
            return self.runs[0].data
        bitmap = self._union([run.data for run in self.runs])
        bitmap.flags.writeable = False
        return bitmap

    def contain(self, rows: Ints) -> Flags:
        """Which of these rows are deleted."""
        many = len(rows) * _ROWS_PER_BITMAP_ROW > self.count + leaf_count(self._rows) // 8
        if (many or "bitmap" in vars(self)) and self.bitmap is not None:
            return _bits_at(self.bitmap, rows)
        found = np.zeros(len(rows), bool)
        for run in self.runs:
            if run.is_bitmap:
                found |= _bits_at(run.data, rows)
            else:
                found |= run.data.take(run.data.searchsorted(rows), mode="clip") == rows
        return found

    def flags(self, start: int, stop: int) -> Flags:
        """Whether each of a range of rows is deleted. `start` is the first row of a leaf."""
        if self.bitmap is None:
            return np.zeros(stop - start, bool)
        words = self.bitmap[start // LEAF : leaf_count(stop)]
        return np.unpackbits(words.view(np.uint8), count=stop - start, bitorder="little").view(bool)

    def extend(self, draft: Draft, key: str, segment: str, rows: Ints) -> list[str]:
        """Write a block that also deletes these live rows. Returns the keys of all the runs."""
        kept, size = list(self.runs), len(rows)
        listed = size + sum(run.size for run in kept if not run.is_bitmap)
        to_bitmap = listed * _ROWS_PER_BITMAP_ROW > self._rows
        parts = [rows]
        while kept and (to_bitmap or not (kept[-1].is_bitmap or kept[-1].size > _RUN_RATIO * size)):
            run = kept.pop()
            require_intact(draft, run.key)
            draft.drop(run.key)
            parts.append(run.data)
            size += run.size
        name = "deleted_bits" if to_bitmap else "deleted_rows"
        data = self._union(parts) if to_bitmap else np.sort(np.concatenate(parts))
        with draft.write(key, {"segment": segment, "count": size}, {name: len(data)}) as block:
            block.append(name, data)
        return [*(run.key for run in kept), key]

    def problems(self) -> Iterator[str]:
        for run in self.runs:
            if not run.is_bitmap and (run.data[1:] <= run.data[:-1]).any():
                yield f"{self._where} has deleted rows out of order in {run.key!r}"
        if self.bitmap is not None:
            marked = int(np.bitwise_count(self.bitmap).sum(dtype=np.int64))
            if marked != self.count:
                yield f"{self._where} marks {marked} rows as deleted and counts {self.count}"
            if int(self.bitmap[-1]) >> ((self._rows - 1) % LEAF + 1):
                yield f"{self._where} deletes a row past its last"

    def _union(self, parts: Sequence[Array]) -> Array:
        bitmap = np.zeros(leaf_count(self._rows), np.uint32)
        for part in parts:
            if part.dtype == np.uint32:
                bitmap |= part
            elif part.min() < 0 or part.max() >= self._rows:
                raise CorruptIndexError(f"{self._where} deletes a row that it does not have")
            else:
                np.bitwise_or.at(bitmap, part // LEAF, _bit_of(part))
        return bitmap


def _bit_of(rows: Array) -> Array:
    bits: Array = np.uint32(1) << (rows & (LEAF - 1)).astype(np.uint32)
    return bits


def _bits_at(bitmap: Array, rows: Ints) -> Flags:
    found: Flags = bitmap.take(rows // LEAF) & _bit_of(rows) != 0
    return found
