"""Lay out the stored columns of a new segment."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np

from kdstore.index import limits
from kdstore.index.bulk import Budget, Pile
from kdstore.index.stored.columns import ALWAYS_PRESENT, Layout, stored_type, values_array
from kdstore.index.values import BYTES_PER_WORD, TEXT, Array, DType, Values


class TextPool:
    """Collects the entries of one column of a new segment."""

    def __init__(self, budget: Budget, memory: int) -> None:
        self.ends, self.bytes = Pile(budget), Pile(budget)
        self._codes: dict[str, int] = {}
        self._room = self._memory = memory

    def encode(self, values: Values) -> Array:
        """The codes of the values. Words that the pool does not remember become entries."""
        if not (words := values.words):
            return np.zeros(len(values.data), np.uint32)
        if self._room < 0:
            self._codes, self._room = {}, self._memory
        codes, known = self._codes, len(self._codes)
        forgotten = len(self.ends) - known
        places = [codes.setdefault(word, len(codes)) for word in words]
        if new := list(islice(reversed(codes), len(codes) - known))[::-1]:
            total = forgotten + len(codes)
            limits.require_at_most(limits.MAX_TEXT_ENTRIES, total, "distinct values in a column")
            encoded = list(map(str.encode, new))
            sizes = np.fromiter(map(len, encoded), np.int64, len(new))
            self.ends.append({"text_ends": np.cumsum(sizes) + len(self.bytes)})
            self.bytes.append({"text_bytes": np.frombuffer(b"".join(encoded), np.uint8)})
            self._room -= int(sizes.sum()) + BYTES_PER_WORD * len(new)
        return (np.array(places, np.uint32) + np.uint32(forgotten)).take(values.data)


class ColumnWriter:
    """Turns values into fixed-width fields of a pile, and the sorted pile into stored arrays."""

    def __init__(self, types: Mapping[str, DType], budget: Budget) -> None:
        self._types = types
        self._gapped: set[str] = set()
        texts = [name for name, dtype in types.items() if dtype == TEXT]
        self._pools = {name: TextPool(budget, budget.memory // 16 // len(texts)) for name in texts}

    def append(self, pile: Pile, columns: Mapping[str, Values], count: int, before: int) -> None:
        """Add `count` rows to the `before` that the pile has."""
        for name, dtype in self._types.items():
            values = columns.get(name) or Values.absent(count, dtype)
            data = self._pools[name].encode(values) if dtype == TEXT else values.data
            pile.append({f"values of {name}": np.ascontiguousarray(data, stored_type(dtype))})
            if name not in self._gapped and values.missing is not None and values.missing.any():
                self._gapped.add(name)
                for start in range(0, before, step := pile.budget.chunk_rows(1)):
                    earlier = np.ones(min(step, before - start), np.uint8)
                    pile.append({f"presence of {name}": earlier})
            if name in self._gapped:
                pile.append({f"presence of {name}": (~values.gaps).view(np.uint8)})

    def rows(self, count: int) -> dict[str, int]:
        """How many rows each array takes for `count` points."""
        return self._plan(count)[1]

    def write(self, pile: Pile, append: Callable[[str, Array], None]) -> None:
        def copy(source: Pile, field: str, array: str) -> None:
            for chunk in source.chunks(source.budget.chunk_rows(8), [field]):
                append(array, chunk[field])

        if self._types:
            append("column_layout", np.array(self._plan(len(pile))[0], np.int64))
        for name, dtype in self._types.items():
            copy(pile, f"values of {name}", values_array(dtype))
            if name in self._gapped:
                copy(pile, f"presence of {name}", "present")
            if pool := self._pools.get(name):
                copy(pool.ends, "text_ends", "text_ends")
                copy(pool.bytes, "text_bytes", "text_bytes")

    def close(self) -> None:
        for pool in self._pools.values():
            pool.ends.close()
            pool.bytes.close()

    def _plan(self, count: int) -> tuple[list[Layout], dict[str, int]]:
        rows: Counter[str] = Counter()

        def claim(array: str, length: int) -> tuple[int, int]:
            rows[array] += length
            return rows[array] - length, length

        layouts = []
        for name, dtype in self._types.items():
            claim("column_layout", 1)
            values, _ = claim(values_array(dtype), count)
            present = claim("present", count)[0] if name in self._gapped else ALWAYS_PRESENT
            text: tuple[int, ...] = ()
            if pool := self._pools.get(name):
                text = claim("text_ends", len(pool.ends)) + claim("text_bytes", len(pool.bytes))
            layouts.append(Layout(values, present, *text))
        return layouts, dict(rows)
