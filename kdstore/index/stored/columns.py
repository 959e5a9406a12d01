"""The stored columns of a segment: one value per point, in order of id.

Columns of one type lie end to end in one array, so a file has few datasets however many columns
it has. A row of `column_layout` says where each column's pieces start within the segment's part
of those arrays.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kdstore.errors import CorruptIndexError
from kdstore.index.stored.text import Entries
from kdstore.index.values import BYTES_PER_WORD, TEXT, Array, DType, Flags, Values
from kdstore.storage import ArraySpec

NUMBER_TYPES = tuple(
    map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"])
)

ALWAYS_PRESENT = -1
_ROWS_AT_ONCE = 2**20


class Layout(NamedTuple):
    values: int
    present: int
    first_entry: int = 0
    entries: int = 0
    first_byte: int = 0
    bytes: int = 0


def column_specs(types: Mapping[str, DType]) -> dict[str, ArraySpec]:
    if not types:
        return {}
    kinds = {values_array(dtype): stored_type(dtype) for dtype in types.values()}
    kinds["present"] = np.dtype(np.uint8)
    if TEXT in types.values():
        kinds |= {"text_ends": np.dtype(np.int64), "text_bytes": np.dtype(np.uint8)}
    specs = {name: ArraySpec(dtype, ()) for name, dtype in kinds.items()}
    return specs | {"column_layout": ArraySpec(np.dtype(np.int64), (len(Layout._fields),))}


def values_array(dtype: DType) -> str:
    return "text_codes" if dtype == TEXT else f"values_{dtype.name}"


def stored_type(dtype: DType) -> DType:
    return np.dtype({"O": np.uint32, "b": np.uint8}.get(dtype.kind, dtype))


class StoredColumn:
    """One column of one segment. Positions are ranks: 0 is the point with the least id."""

    def __init__(
        self, arrays: Mapping[str, Array], number: int, dtype: DType, count: int, where: str
    ) -> None:
        def piece(name: str, start: int, length: int) -> Array:
            if name not in arrays or not 0 <= start <= start + length <= len(arrays[name]):
                raise CorruptIndexError(f"{where} lies outside the array {name!r}")
            return arrays[name][start : start + length]

        layout = Layout(*piece("column_layout", number, 1)[0].tolist())
        self.dtype = dtype
        self.data = piece(values_array(dtype), layout.values, count)
        self.present = self.entries = None
        if layout.present != ALWAYS_PRESENT:
            self.present = piece("present", layout.present, count)
        if dtype == TEXT:
            ends = piece("text_ends", layout.first_entry, layout.entries)
            self.entries = Entries(
                ends, piece("text_bytes", layout.first_byte, layout.bytes), where
            )

    def fetch(self, ranks: Array) -> tuple[Array, Flags | None]:
        """The numbers, or for text the codes, and which of them are missing."""
        data = self._as_given(self.data.take(ranks, mode="clip"))
        missing = None if self.present is None else self.present.take(ranks, mode="clip") == 0
        if self.entries is not None:
            self.entries.require_known(data if missing is None else data[~missing])
        return data, missing

    def values(self, ranks: Array) -> Values:
        """The values, ready to go into another segment."""
        data, missing = self.fetch(ranks)
        if self.entries is None:
            return Values(data, missing)
        filled = slice(None) if missing is None else ~missing
        positions = np.zeros(len(data), np.int64)
        positions[filled], words = self.entries.compact(data[filled])
        return Values(positions, missing, words)

    @property
    def working_bytes(self) -> int:
        """What a value takes, on average, on its way out of the file."""
        return 16 if self.entries is None else BYTES_PER_WORD + 2 * self.entries.mean_bytes

    def matching(self, test: Callable[[Array], Flags]) -> Iterator[tuple[int, Flags]]:
        """Apply a test to the values: yields a first rank, and the outcomes from there on."""
        if self.entries is not None:
            tested = [test(np.array(words, object)) for words in self.entries.chunks()]
            by_code = np.concatenate([*tested, [False]])
        for start in range(0, len(self.data), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            data = self._as_given(self.data[rows])
            found = test(data) if self.entries is None else by_code.take(data, mode="clip")
            yield start, found if self.present is None else found & (self.present[rows] != 0)

    def verify(self) -> None:
        """Read all the text, which raises CorruptIndexError if any of it is malformed."""
        if self.entries is None:
            return
        for _ in self.entries.chunks():
            pass
        for start in range(0, len(self.data), _ROWS_AT_ONCE):
            self.fetch(np.arange(start, min(start + _ROWS_AT_ONCE, len(self.data))))

    def _as_given(self, data: Array) -> Array:
        return data != 0 if self.dtype.kind == "b" else data
