"""What queries return, and how large that may be."""

import contextlib
import math
import operator
import os
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from kdstore.errors import InputError, MissingExtraError, ResultTooLargeError
from kdstore.tree.layout import NO_ID, Array

_PAIR_BYTES = 16
_RECYCLED_BYTES = 32 << 20


class Neighbours(NamedTuple):
    """Nearest first, and equal distances by id. A missing neighbour is id -1 at distance inf."""

    distances: Array
    ids: Array

    @classmethod
    def empty(cls, *shape: int) -> Self:
        if math.prod(shape) * _PAIR_BYTES > _RECYCLED_BYTES:
            return cls(np.empty(shape), np.empty(shape, np.int64))
        # malloc keeps one freed block for the next call, but gives two back to the system, and
        # faulting them in again takes up to half of a query's time.
        distances, ids = np.empty((2, *shape))
        return cls(distances, ids.view(np.int64))


class Hits:
    """The points within a radius of each query: `hits[i]` is query i's, nearest first.

    They are held flat, query i's from `offsets[i]` to `offsets[i + 1]`.
    """

    def __init__(self, distances: Array, ids: Array, offsets: Array, id_limit: int) -> None:
        self.distances, self.ids, self.offsets = distances, ids, offsets
        self._id_limit = id_limit

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: int) -> Neighbours:
        if not -len(self) <= operator.index(query) < len(self):
            raise IndexError(f"there is no query {query} among {len(self):,}")
        query = operator.index(query) % len(self)
        own = slice(self.offsets[query], self.offsets[query + 1])
        return Neighbours(self.distances[own], self.ids[own])

    def __iter__(self) -> Iterator[Neighbours]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Hits: {len(self.ids):,} for {len(self):,} queries>"

    def to_sparse(self) -> Any:
        """A SciPy CSR array of distances, a row to a query and a column to an id.

        A distance of 0 is stored, as SciPy's graph routines expect of an edge.
        """
        try:
            from scipy.sparse import csr_array
        except ImportError:
            raise MissingExtraError("Hits.to_sparse", "sklearn") from None
        shape = (len(self), min(self._id_limit, NO_ID))
        if self._id_limit > NO_ID and NO_ID in self.ids:
            raise InputError(f"a sparse array has no column for the id {NO_ID}")
        return csr_array((self.distances, self.ids, self.offsets), shape=shape, copy=True)


@cache
def most_pairs() -> int:
    """The largest result: it may take half of the machine's memory, or of the container's."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as limit:
        memory = min(memory, int(limit.read()))
    return memory // 2 // _PAIR_BYTES


def check_size(pairs: int, advice: str, about: str = "") -> None:
    if pairs > most_pairs():
        raise ResultTooLargeError(
            f"the result would hold {about}{pairs:,} neighbours ({pairs * _PAIR_BYTES / 1e9:,.1f} "
            f"GB), and the limit is half of memory ({most_pairs() * _PAIR_BYTES / 1e9:,.1f} GB); "
            + advice
        )
