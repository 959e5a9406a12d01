"""Turn query files into batches of points, and answers into tables."""

from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kdstore.cli import options
from kdstore.cli.console import progress_bar
from kdstore.index.bulk import parse_memory
from kdstore.io.arrays import Column, Table
from kdstore.io.matching import Match, axis_names

if TYPE_CHECKING:
    from kdstore.index import Index

Tables = Generator[Table, None, None]

_MOST_ROWS = 500_000
_BYTES_PER_CELL = 512  # as a value and as text, in several tables at once


class Queries(NamedTuple):
    """A batch of query points, with their numbers in the whole input and their other columns."""

    numbers: Column
    points: Table
    others: Table

    def part(self, rows: slice) -> "Queries":
        return Queries(self.numbers[rows], _rows(self.points, rows), _rows(self.others, rows))


def rows_per_table(memory: str, columns: int) -> int:
    return min(_MOST_ROWS, parse_memory(memory) // (_BYTES_PER_CELL * columns) + 1)


def answer_file(
    match: Match,
    answer: Callable[[Queries], Tables],
    size: int,
    others: Sequence[str],
    target: str | None = None,
) -> Tables:
    """Answer the queries of a file, at most `size` at a time."""
    done, reader = 0, match.reader
    with progress_bar(options.writes_a_file()) as progress:
        for points, rest in match.queries(others, target):
            count = len(points[match.axes[0]])
            queries = Queries(np.arange(done, done + count), points, rest)
            for start in range(0, count or 1, size):
                with reader.naming_lines(done + start):
                    yield from answer(queries.part(slice(start, start + size)))
            done += count
            if progress:
                progress("querying", done / reader.rows if reader.rows else None)


def nearest_rows(distances: Column, ids: Column) -> tuple[Column, Table]:
    """The query of each neighbour found, and its rank, id and distance."""
    found = np.flatnonzero(ids >= 0)
    owner, place = np.divmod(found, ids.shape[1])
    return owner, {"rank": place + 1, "id": ids.take(found), "distance": distances.take(found)}


def radius_rows(hits: Any) -> tuple[Column, Table]:
    owner = np.repeat(np.arange(len(hits.offsets) - 1), np.diff(hits.offsets))
    rank = np.arange(1, len(owner) + 1) - hits.offsets[owner]
    return owner, {"rank": rank, "id": hits.ids, "distance": hits.distances}


def stored_values(index: "Index", ids: Column, names: Sequence[str]) -> Table:
    """The named stored columns and coordinates of some points."""
    axes = coordinates(index, index.points(ids)) if set(names) - set(index.columns) else {}
    return {name: axes[name] if name in axes else index.column(name, ids) for name in names}


def coordinates(index: "Index", points: Column) -> Table:
    return {
        name: values.astype(np.float64) if values.dtype == object and not nominal else values
        for name, values, nominal in zip(axis_names(index), points.T, index.nominal, strict=True)
    }


def joined(table: Table, more: Table, prefix: str) -> Table:
    """Both tables side by side; a name of the second that clashes gets the prefix."""
    table = dict(table)
    for name, column in more.items():
        free = name
        while free in table or (free != name and free in more):
            free = prefix + free
        table[free] = column
    return table


def _rows(table: Table, rows: slice) -> Table:
    return {name: column[rows] for name, column in table.items()}
