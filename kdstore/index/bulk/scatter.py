"""Deal a pile's rows into several piles on disk, and put per-row results back in order."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kdstore.errors import InputError
from kdstore.index.bulk.budget import Budget
from kdstore.index.bulk.pile import Chunk, Pile
from kdstore.index.bulk.spool import SpillFile, Spool

Routes: TypeAlias = NDArray[np.uint8]  # for each row, the pile that it goes to
MAX_PILES = 256
_WRITES_PER_CHUNK = 16


def scatter(
    pile: Pile,
    sizes: Sequence[int],
    route: Callable[[Chunk, int], Routes],
    *,
    stored_as: Mapping[str, DTypeLike] | None = None,
    log: Spool | None = None,
    phase: str | None = None,
) -> list[Pile]:
    """Piles of the given sizes, each with its rows in their old order. Close them first to last.

    `route` takes a chunk and its first row's position. Its answers are appended to `log`.
    """
    budget, count = pile.budget, len(pile)
    files = {
        name: SpillFile(budget, (stored_as or {}).get(name, spool.dtype), spool.row_shape)
        for name, spool in pile.fields.items()
    }
    row_bytes = sum(file.dtype.itemsize * math.prod(file.row_shape) for file in files.values())
    budget.require_disk(count * row_bytes)
    # The first pile lies last in each file, so that cutting the file short frees it.
    starts = [count - end for end in itertools.accumulate(sizes)]

    def group(start: int, stop: int) -> tuple[Routes, list[int], Chunk]:
        chunk = pile.read(start, stop)
        routes = route(chunk, start)
        order, counts = grouping(routes, len(sizes))
        grouped = {
            name: rows.astype(files[name].dtype, copy=False).take(order, axis=0)
            for name, rows in chunk.items()
        }
        return routes, [0, *itertools.accumulate(counts)], grouped

    # With many piles, one chunk's share of each is too small to be worth a write.
    affordable = budget.working_rows(4 * row_bytes) // budget.chunk_rows(pile.row_bytes)
    at_once = max(min(len(sizes) // _WRITES_PER_CHUNK, affordable), 1)
    cursors = list(starts)

    def write(waiting: list[tuple[Routes, list[int], Chunk]]) -> None:
        if log is not None:
            for routes, _, _ in waiting:
                log.append(routes)
        for target, cursor in enumerate(cursors):
            shares = [(rows, slice(*ends[target : target + 2])) for _, ends, rows in waiting]
            cursors[target] += sum(share.stop - share.start for _, share in shares)
            for name, file in files.items():
                file.write(cursor, np.concatenate([rows[name][share] for rows, share in shares]))

    with closing(budget.sweep(count, pile.row_bytes, group, phase)) as groups:
        while waiting := list(itertools.islice(groups, at_once)):
            write(waiting)
            del waiting
    if any(at != start + size for at, start, size in zip(cursors, starts, sizes, strict=True)):
        raise InputError("the input changed while it was being read")
    return [
        Pile(budget, {name: Spool.within(budget, file, at, size) for name, file in files.items()})
        for at, size in zip(starts, sizes, strict=True)
    ]


def gather(
    budget: Budget, results: Spool, sizes: Sequence[int], log: Spool, phase: str | None = None
) -> Iterator[NDArray[Any]]:
    """Undo a scatter for `results`, which holds a value for each row of each pile in turn."""
    cursors = [0, *itertools.accumulate(sizes)]

    def group(start: int, stop: int) -> tuple[NDArray[np.intp], list[int]]:
        return grouping(log.read(start, stop), len(sizes))

    for order, counts in budget.sweep(len(log), 8 + results.row_bytes, group, phase):
        pieces = []
        for source, size in enumerate(counts):
            pieces.append(results.read(cursors[source], cursors[source] + size))
            cursors[source] += size
        restored = np.empty(len(order), results.dtype)
        restored[order] = np.concatenate(pieces)
        yield restored


def grouping(routes: NDArray[Any], piles: int) -> tuple[NDArray[np.intp], list[int]]:
    """The stable order that brings each pile's rows together, and how many each pile gets."""
    return np.argsort(routes, kind="stable"), np.bincount(routes, minlength=piles).tolist()
