"""The rows of a new segment, on their way from a caller or from older segments into the file."""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np

from kdstore.errors import CorruptIndexError, InputError
from kdstore.index.bulk import Budget, Pile, sort_by_id, write_tree
from kdstore.index.inputs.form import Form
from kdstore.index.inputs.intake import Batch
from kdstore.index.stored.schema import Schema
from kdstore.index.stored.segment import Segment, segment_rows
from kdstore.index.values import Array, Ints
from kdstore.index.writing.columns import ColumnWriter
from kdstore.storage import Draft


class Staging:
    """Holds rows within the budget. `lent` is the points of the first batches, left in place."""

    def __init__(self, form: Form, budget: Budget, lent: Array | None = None) -> None:
        self._form, self._budget = form, budget
        self._columns = ColumnWriter(form.columns, budget)
        self._pile = Pile(budget) if lent is None else Pile.of(budget, {"points": lent})
        self._lent = 0 if lent is None else len(lent)
        self.count = 0
        self.largest_id = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pile.close()
        self._columns.close()

    def append(self, batch: Batch) -> None:
        if not (count := len(batch.ids)):
            return
        self._pile.append({"ids": batch.ids})
        if self.count >= self._lent:
            self._pile.append({"points": batch.points})
        self._columns.append(self._pile, batch.columns, count, self.count)
        self.count += count
        self.largest_id = max(self.largest_id, int(batch.ids.max()))

    def absorb(self, segment: Segment, done: int, total: int) -> None:
        """Append a segment's live rows. `done` of `total` rows were absorbed before them."""
        for ranks, ids, points in _in_id_order(segment, self._budget):
            columns = {name: segment.column(name).values(ranks) for name in self._form.columns}
            self.append(Batch(points, ids, columns))
            done += len(ids)
            self._budget.report("merging", done / total)

    def points(self) -> Iterator[Array]:
        for chunk in self._pile.chunks(fields=["points"]):
            yield chunk["points"]

    def sort(self) -> None:
        """Order the rows by id, which refuses ids that repeat."""
        self._pile = sort_by_id(self._pile, self._budget)

    def rows(self, schema: Schema) -> dict[str, int]:
        """The room that the segment needs in each array."""
        if not self.count:
            return {}
        return segment_rows(schema, self.count) | self._columns.rows(self.count)

    def write(self, draft: Draft, schema: Schema, key: str) -> None:
        """Write the sorted rows, of which there must be some."""
        pile = self._pile
        first_id = int(pile.read(0, 1, ["ids"])["ids"][0])
        meta = {"count": self.count, "first_id": first_id, "last_id": self.largest_id}
        with draft.write(key, meta, self.rows(schema)) as block:
            self._columns.write(pile, block.append)
            write_tree(pile, block.append, schema.space, schema.split, self._budget)


def _in_id_order(segment: Segment, budget: Budget) -> Iterator[tuple[Ints, Ints, Array]]:
    """The ranks, ids and points of a segment's live rows."""
    if segment.tree.arrays["points"].nbytes + segment.tree.ids.nbytes > budget.memory:
        yield from _sorted_on_disk(segment, budget)
        return

    def gather(start: int, stop: int) -> tuple[Ints, Ints, Array]:
        ranks, rows = np.arange(start, stop), segment.id_map.rows_at(slice(start, stop))
        ids = segment.id_map.ids_between(start, stop)
        if segment.deletions.count:
            live = np.flatnonzero(~segment.deletions.contain(rows))
            ranks, rows, ids = ranks[live], rows[live], ids[live]
        return ranks, ids, segment.tree.points_at(rows)

    yield from budget.sweep(segment.count, segment.working_bytes, gather)


def _sorted_on_disk(segment: Segment, budget: Budget) -> Iterator[tuple[Ints, Ints, Array]]:
    """For a segment that may not fit in the page cache, where a gather would read a page a row."""

    def read(start: int, stop: int) -> Mapping[str, Array]:
        rows = np.arange(start, stop)
        return {
            "ids": segment.tree.ids[start:stop],
            "points": segment.tree.points_at(rows),
            "deleted": segment.deletions.contain(rows),
        }

    with Pile(budget) as pile:
        for chunk in budget.sweep(segment.count, segment.working_bytes, read, "reading"):
            pile.append(chunk)
        try:
            ordered = sort_by_id(pile, budget)
        except InputError as error:
            raise CorruptIndexError(f"{segment.where} has an id twice") from error
        with ordered:
            start = 0
            for chunk in ordered.chunks(budget.chunk_rows(segment.working_bytes)):
                live = np.flatnonzero(~chunk["deleted"])
                yield live + start, chunk["ids"][live], chunk["points"][live]
                start += len(chunk["ids"])
