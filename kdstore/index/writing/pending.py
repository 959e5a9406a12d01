"""Small changes that wait in memory, so that each call costs little and writes nothing."""

from collections import defaultdict

import numpy as np

from kdstore.index.inputs.form import Form
from kdstore.index.inputs.intake import Batch, joined
from kdstore.index.stored.segment import Segment
from kdstore.index.values import Array, Flags, Ints

_BYTES_PER_BATCH = 500
_BYTES_PER_ID = 120


class Pending:
    def __init__(self) -> None:
        self.size = 0
        """An estimate in bytes."""
        self._batches: list[Batch] = []
        self._rows = 0
        self._added: dict[int, int] = {}
        """The row, counting through all the batches, of each id that is still to be added."""
        self._deleted: defaultdict[Segment, set[int]] = defaultdict(set)

    def add(self, batch: Batch) -> None:
        """Keep a batch that nothing else refers to, and whose ids are not live."""
        row, count = self._rows, len(batch.ids)
        self._batches.append(batch)
        if count == 1:
            self._added[batch.ids.item()] = row
        else:
            self._added.update(zip(batch.ids.tolist(), range(row, row + count), strict=True))
        self._rows += count
        self.size += _BYTES_PER_BATCH + _BYTES_PER_ID * count + batch.points.nbytes
        for values in batch.columns.values():
            self.size += _BYTES_PER_BATCH + values.working_bytes

    def adds(self, ids: Ints) -> Flags:
        """Which of these ids wait to be added."""
        return _members(ids, self._added)

    def deletes(self, segment: Segment, rows: Ints) -> Flags:
        """Which of a segment's rows wait to be deleted."""
        return _members(rows, self._deleted.get(segment, set()))

    def withdraw(self, ids: Ints) -> None:
        for id in ids.tolist():
            del self._added[id]

    def delete(self, segment: Segment, rows: Ints) -> None:
        self._deleted[segment].update(rows.tolist())
        self.size += _BYTES_PER_ID * len(rows)

    def additions(self, form: Form) -> Batch | None:
        if not self._added:
            return None
        batch = joined(self._batches, form)
        if len(self._added) == self._rows:
            return batch
        return batch.take(np.fromiter(self._added.values(), np.int64))

    def deletions(self) -> dict[Segment, Ints]:
        return {segment: np.fromiter(rows, np.int64) for segment, rows in self._deleted.items()}


def _members(values: Array, known: set[int] | dict[int, int]) -> Flags:
    if not known:
        return np.zeros(len(values), bool)
    return np.fromiter(map(known.__contains__, values.tolist()), bool, len(values))
