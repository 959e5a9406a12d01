"""Rows of named fields, as many as the disk can hold."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdstore.index.bulk.budget import Budget
from kdstore.index.bulk.spool import Spool

Chunk: TypeAlias = dict[str, NDArray[Any]]


class Pile:
    """Append-only rows, in memory while the budget allows and then in temporary files.

    The first rows, even none, fix each field's type and shape. A pile that is forgotten frees its
    files; `close` does so at once.
    """

    def __init__(self, budget: Budget, fields: Mapping[str, Spool] | None = None) -> None:
        self.budget = budget
        self.fields = dict(fields or {})

    @classmethod
    def of(cls, budget: Budget, arrays: Mapping[str, NDArray[Any] | range]) -> Self:
        """A pile of arrays or memory maps that will not change meanwhile. Nothing is copied."""
        return cls(budget, {name: Spool.borrowing(budget, rows) for name, rows in arrays.items()})

    def __len__(self) -> int:
        return max(map(len, self.fields.values()), default=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def row_bytes(self) -> int:
        return sum(spool.row_bytes for spool in self.fields.values())

    def append(self, chunk: Mapping[str, NDArray[Any]]) -> None:
        """Add a copy of the rows, so the caller may fill the same arrays again."""
        for name, rows in chunk.items():
            if name not in self.fields:
                self.fields[name] = Spool(self.budget, rows.dtype, rows.shape[1:])
            self.fields[name].append(rows)

    def read(self, start: int, stop: int, fields: Iterable[str] | None = None) -> Chunk:
        names = self.fields if fields is None else fields
        return {name: self.fields[name].read(start, stop) for name in names}

    def chunks(
        self, rows: int | None = None, fields: Iterable[str] | None = None
    ) -> Iterator[Chunk]:
        """All the rows in order, so many at a time: by default, what suits the budget."""
        names = None if fields is None else tuple(fields)
        count, step = len(self), rows or self.budget.chunk_rows(self.row_bytes)
        for start in range(0, count, step):
            yield self.read(start, min(start + step, count), names)

    def sample(self, size: int, random: "np.random.Generator", phase: str | None = None) -> Chunk:
        """One row at random from each of `size` equal stretches, in order."""
        count = len(self)
        if size >= count:
            return self.read(0, count)
        edges = np.linspace(0, count, size + 1).astype(np.int64)
        chosen = random.integers(edges[:-1], edges[1:])
        sample = {
            name: np.empty((size, *spool.row_shape), spool.dtype)
            for name, spool in self.fields.items()
        }

        def pick(start: int, stop: int) -> None:
            first, last = np.searchsorted(chosen, (start, stop))
            for name, rows in self.read(start, stop).items():
                sample[name][first:last] = rows.take(chosen[first:last] - start, axis=0)

        self.budget.run(count, self.row_bytes, pick, phase)
        return sample

    def close(self) -> None:
        for spool in self.fields.values():
            spool.discard()
