"""Stored text: each value is the code of an entry, and the entries are UTF-8 bytes end to end.

    text_codes   2 0 0 1 2        one per point
    text_ends    2 4 7            one per entry, counted from the column's first byte
    text_bytes   FRBEUSA

Equal values share an entry as far as a bounded pool remembers them, so a column of few distinct
values is fetched and filtered as integers, and one of many still takes bounded memory to write.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from kdstore.errors import CorruptIndexError
from kdstore.index.lazy import lazy
from kdstore.index.values import BYTES_PER_WORD, Array

_CACHED_BYTES = 32 * 2**20
_BYTES_AT_ONCE = 4 * 2**20


class Entries:
    """The entries of one column of a stored segment."""

    def __init__(self, ends: Array, data: Array, where: str) -> None:
        self._ends, self._data, self._where = ends, data, where

    def __len__(self) -> int:
        return len(self._ends)

    @property
    def mean_bytes(self) -> int:
        return len(self._data) // max(len(self), 1)

    def compact(self, codes: Array) -> tuple[Array, list[str]]:
        """The words that `codes` use, and the position of each code's word among them."""
        if len(self) > 16 * len(codes):
            used, positions = np.unique(codes, return_inverse=True)
        else:
            is_used = np.zeros(len(self), bool)
            is_used[codes] = True
            used, positions = np.flatnonzero(is_used), (np.cumsum(is_used) - 1).take(codes)
        return positions, self._decode(used)

    @property
    def is_small(self) -> bool:
        return len(self._data) + BYTES_PER_WORD // 2 * len(self) <= _CACHED_BYTES

    def objects(self, codes: Array) -> Array:
        """The word of each code, in an array of objects."""
        if self.is_small and ("words" in vars(self) or len(self) <= 4 * len(codes)):
            return self.words.take(codes)
        positions, words = self.compact(codes)
        return np.array(words, object).take(positions)

    def chunks(self) -> Iterator[list[str]]:
        """All the words, in order."""
        step = _BYTES_AT_ONCE // (self.mean_bytes + BYTES_PER_WORD) + 1
        for start in range(0, len(self), step):
            yield self._decode(np.arange(start, min(start + step, len(self))))

    def require_known(self, codes: Array) -> None:
        if len(codes) and codes.max() >= len(self):
            raise CorruptIndexError(f"{self._where} has a code with no text")

    @lazy
    def words(self) -> Array:
        return np.array(self._decode(np.arange(len(self))), object)

    def _spans(self, codes: Array) -> tuple[Array, Array]:
        codes = codes.astype(np.int64, copy=False)
        return np.where(codes > 0, self._ends[codes - 1], 0), self._ends[codes]

    def _decode(self, codes: Array) -> list[str]:
        """The words of ascending codes."""
        starts, ends = self._spans(codes)
        bounds = np.concatenate([[0], np.column_stack([starts, ends]).ravel(), [len(self._data)]])
        if (bounds[1:] < bounds[:-1]).any():
            raise CorruptIndexError(f"{self._where} has text whose bounds are out of order")
        view = self._data.data
        try:
            if len(codes) and codes[-1] - codes[0] == len(codes) - 1:
                run = view[starts[0] : ends[-1]].tobytes()
                cuts = [0, *(ends - starts[0]).tolist()]
                return [run[start:end].decode() for start, end in pairwise(cuts)]
            spans = zip(starts.tolist(), ends.tolist(), strict=True)
            return [str(view[start:end], "utf-8") for start, end in spans]
        except UnicodeDecodeError:
            raise CorruptIndexError(f"{self._where} has text that is not UTF-8") from None


class Words:
    """Turns codes that count through several segments' entries into objects, and -1 into None."""

    def __init__(self, parts: Sequence[Entries], lookups: int) -> None:
        self._parts = parts
        *self.first_codes, self._total = accumulate(map(len, parts), initial=0)
        self._table = None
        if self._total <= lookups and all(part.is_small for part in parts):
            self._table = np.concatenate([*(part.words for part in parts), [None]])

    def put(self, codes: Array, out: Array) -> None:
        """`out` starts as None."""
        if codes.max() >= self._total:
            self._parts[0].require_known(codes)
        if self._table is not None:
            self._table.take(codes, out=out, mode="wrap")
            return
        for part, first in zip(self._parts, self.first_codes, strict=True):
            if len(places := np.flatnonzero((codes >= first) & (codes < first + len(part)))):
                out[places] = part.objects(codes.take(places) - first)
