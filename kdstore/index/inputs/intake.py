"""Read the arguments of `build` and `add` as checked batches of bounded size."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from kdstore.errors import InputError
from kdstore.index import limits
from kdstore.index.bulk import Budget
from kdstore.index.inputs.form import Categories, Form, infer_form
from kdstore.index.inputs.sources import Column, Points, as_table, listing
from kdstore.index.values import BYTES_PER_WORD, TEXT, Array, Ints, Values

_CHUNK_BYTES = 8 << 20
_LEAST_CHUNK_ROWS = 4096  # or a wide table would cost more in calls than in values
_CHUNKS_PER_BUDGET = 32


class Batch(NamedTuple):
    """Rows in their stored types. A column that is left out is missing throughout."""

    points: Array
    ids: Ints
    columns: dict[str, Values]


def default_ids(next_id: int, count: int) -> Ints:
    if next_id + count > limits.MAX_ID + 1:
        raise InputError("the ids have reached 2**63 - 1; give unused ones in ids=")
    return np.arange(next_id, next_id + count, dtype=np.int64)


class Intake:
    """The points, ids and columns of one call."""

    def __init__(
        self, points: Any, ids: Any, columns: Any, names: Sequence[str] | None = None
    ) -> None:
        self._streamed = isinstance(points, Iterator)
        given = points if self._streamed else iter([points])
        self._pieces = (Points(piece, "points", names) for piece in given)
        self._first = next(self._pieces, None)
        self.count = None if self._streamed or self._first is None else self._first.count
        """How many points there are, where that is known in advance."""
        self._id_name = ids if isinstance(ids, str) else None
        self._ids = None if ids is None or isinstance(ids, str) else Column(ids, "ids")
        self._named, self._columns = _split_columns(columns)
        self._others = {*self._named, *([] if self._id_name is None else [self._id_name])}
        self._beside = [*self._columns.values(), *([self._ids] if self._ids else [])]
        if self.count is not None:
            self._require_lengths(self.count, finished=True)

    def infer_form(self) -> Form:
        if self._first is None:
            raise InputError("the iterator is empty; for an empty index give shape (0, dims)")
        stored = {name: self._first.column(name) for name in self._named} | self._columns
        return infer_form(self._first, stored, self._id_name, self._others)

    def batches(
        self,
        form: Form,
        categories: Categories,
        check: Callable[[Array, int], None],
        next_id: int,
        budget: Budget,
    ) -> Iterator[Batch]:
        """Yield all the rows, once, maybe as views of the caller's arrays."""
        for name in [*self._named, *self._columns]:
            if name not in form.columns:
                raise InputError(
                    f"the index has no stored column {name!r}; it has {listing(form.columns)}. "
                    "Columns are fixed when an index is built"
                )
        row = 0
        for points, start, stop in self._ranges(form, budget.memory):
            count = stop - start
            if points.table and not start:
                self._refuse_misspelt(points.table, form)
            self._require_lengths(row + count, finished=False)
            coordinates = form.read(points, start, stop, row, self._others)
            coded = form.encode_points(coordinates, categories, row)
            check(coded, row)
            ids = self._read_ids(form, points, start, stop, row)
            if ids is None:
                ids = default_ids(next_id, count)
                next_id += count
            elif count and self._streamed:
                next_id = max(next_id, int(ids.max()) + 1)
            batch = Batch(coded, ids, self._read_columns(form, points, start, stop, row))
            if count:
                yield batch
            row += count
            budget.report("reading", row / self.count if self.count else None)
        self._require_lengths(row, finished=True)

    def lend_points(self, form: Form) -> Array | None:
        """The caller's own array, if it needs no conversion and so no copy."""
        matrix: Any = None if self._streamed or self._first is None else self._first.matrix
        if type(matrix) in (np.ndarray, np.memmap) and matrix.dtype == form.dtype:
            return np.asarray(matrix)
        return None

    def _ranges(self, form: Form, memory: int) -> Iterator[tuple[Points, int, int]]:
        words = sum(form.nominal) + sum(dtype == TEXT for dtype in form.columns.values())
        row_bytes = 8 * (form.dims + 1 + len(form.columns)) + BYTES_PER_WORD * words
        step = max(_CHUNK_BYTES // row_bytes, _LEAST_CHUNK_ROWS)
        step = max(min(step, memory // _CHUNKS_PER_BUDGET // row_bytes), 1)
        points, self._first = self._first, None
        while points is not None:
            for start in range(0, max(points.count, 1), step):
                yield points, start, min(start + step, points.count)
            points = next(self._pieces, None)

    def _read_ids(self, form: Form, points: Points, start: int, stop: int, row: int) -> Ints | None:
        if self._ids is not None:
            return self._ids.read_ids(row, row + stop - start, row)
        name = self._id_name
        if name is None and form.id_name in (points.table or ()):
            name = form.id_name
        return None if name is None else points.column(name).read_ids(start, stop, row)

    def _read_columns(
        self, form: Form, points: Points, start: int, stop: int, row: int
    ) -> dict[str, Values]:
        columns = {}
        for name, dtype in form.columns.items():
            if name in self._columns:
                values = self._columns[name].read(row, row + stop - start, row)
            elif name in self._named or name in (points.table or ()):
                values = points.column(name).read(start, stop, row)
            else:
                continue
            if start < stop:
                columns[name] = values.cast(dtype, f"column {name!r}", row)
                limits.require_storable(
                    values.words or [], limits.MAX_TEXT_LENGTH, f"column {name!r}"
                )
        return columns

    def _refuse_misspelt(self, table: Collection[str], form: Form) -> None:
        """Other columns are passed over, but one that is meant for the index must not be lost."""
        optional = {*form.columns, *([form.id_name] if form.id_name and not self._ids else [])}
        absent = {name.strip().casefold(): name for name in optional - {*table, *self._columns}}
        for name in {*table} - optional - self._others - {*(form.names or ())}:
            if meant := absent.get(name.strip().casefold()):
                raise InputError(f"the table has {name!r} where the index has {meant!r}; rename it")

    def _require_lengths(self, rows: int, finished: bool) -> None:
        for column in self._beside:
            if column.count < rows or (finished and column.count > rows):
                points = f"{rows}" if finished else f"at least {rows}"
                raise InputError(f"{column.label} has {column.count} values for {points} points")


def _split_columns(columns: Any) -> tuple[list[str], dict[str, Column]]:
    """The `columns` argument as names of table columns, or as values by name."""
    if columns is None:
        return [], {}
    if (table := as_table(columns)) is not None:
        return [], table
    names = [columns] if isinstance(columns, str) else columns
    names = list(names) if hasattr(names, "__iter__") else [names]
    if not all(isinstance(name, str) for name in names):
        raise InputError("columns must be a dict of values, or a list of a table's column names")
    return list(dict.fromkeys(names)), {}
