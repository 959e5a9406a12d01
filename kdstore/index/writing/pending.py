"""Small changes that wait in memory, so that each call costs little and writes nothing."""

from collections import defaultdict
from itertools import repeat
from sys import getsizeof
from typing import Any

import numpy as np

from kdstore.index.inputs.form import Form
from kdstore.index.inputs.intake import Batch
from kdstore.index.stored.segment import Segment
from kdstore.index.values import Array, Flags, Ints, Values

_BYTES_PER_ID = 120


class Pending:
    def __init__(self, form: Form) -> None:
        self.size = 0
        """An estimate in bytes."""
        self._form, self._row_bytes = form, row_bytes(form)
        self._points = bytearray()
        self._ids: list[int] = []
        self._cells: defaultdict[str, list[Any]] = defaultdict(list)
        self._rows: dict[int, int] = {}
        self._listed = 0
        self._deleted: defaultdict[Segment, set[int]] = defaultdict(set)

    def add(self, points: Array, ids: list[int], cells: dict[str, list[Any]]) -> None:
        """Keep a copy of checked rows, whose ids are not live."""
        for name, items in cells.items():
            self._column(name).extend(items)
            self.size += sum(map(getsizeof, items))
        self._points += points.tobytes()
        self._ids += ids
        self.size += self._row_bytes * len(ids)

    def rows(self) -> dict[int, int]:
        """The row of each id that is still to be added. Most transactions never ask."""
        if (start := self._listed) < (stop := len(self._ids)):
            self._rows.update(zip(self._ids[start:], range(start, stop), strict=True))
            self._listed = stop
        return self._rows

    def adds(self, ids: Ints) -> Flags:
        """Which of these ids wait to be added."""
        return _members(ids, self.rows())

    def deletes(self, segment: Segment, rows: Ints) -> Flags:
        """Which of a segment's rows wait to be deleted."""
        return _members(rows, self._deleted.get(segment, set()))

    def withdraw(self, ids: Ints) -> None:
        rows = self.rows()
        for id in ids.tolist():
            del rows[id]

    def delete(self, segment: Segment, rows: Ints) -> None:
        self._deleted[segment].update(rows.tolist())
        self.size += _BYTES_PER_ID * len(rows)

    def additions(self) -> Batch | None:
        form, ids = self._form, np.array(self._ids, np.int64)
        points = np.frombuffer(self._points, form.dtype).reshape(-1, form.dims)
        cells = {name: self._column(name) for name in self._cells}
        if len(self._rows) < self._listed:  # some were withdrawn
            kept = list(self.rows().values())
            points, ids = points[kept], ids[kept]
            cells = {name: [items[row] for row in kept] for name, items in cells.items()}
        columns = {name: Values.of(items, form.columns[name]) for name, items in cells.items()}
        return Batch(points, ids, columns) if len(ids) else None

    def deletions(self) -> dict[Segment, Ints]:
        return {segment: np.fromiter(rows, np.int64) for segment, rows in self._deleted.items()}

    def _column(self, name: str) -> list[Any]:
        """A column's values so far, with None for the rows that left it out."""
        items = self._cells[name]
        items.extend(repeat(None, len(self._ids) - len(items)))
        return items


def row_bytes(form: Form) -> int:
    """What a waiting row takes, besides its stored values."""
    return _BYTES_PER_ID + 8 * (form.dims + len(form.columns))


def _members(values: Array, known: set[int] | dict[int, int]) -> Flags:
    if not known:
        return np.zeros(len(values), bool)
    return np.fromiter(map(known.__contains__, values.tolist()), bool, len(values))
