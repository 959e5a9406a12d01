"""The changes that make up one commit. A call that is refused leaves the others as they were."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from kdstore.errors import InputError, KdstoreError
from kdstore.index.bulk import Budget, Pile, Progress
from kdstore.index.bulk.sorting import refuse_repeats
from kdstore.index.inputs.form import Categories
from kdstore.index.inputs.intake import Batch, Intake
from kdstore.index.inputs.plain import plain_cells, plain_id, plain_numbers
from kdstore.index.limits import MAX_ID
from kdstore.index.stored.records import damaged
from kdstore.index.stored.schema import pack_categories, write_records
from kdstore.index.stored.segment import Segment, locate
from kdstore.index.stored.snapshot import Snapshot, unknown_id
from kdstore.index.values import Array, Flags, Ints, as_ids, cast_exactly
from kdstore.index.writing.pending import Pending, row_bytes
from kdstore.index.writing.revision import Revision
from kdstore.index.writing.staging import Staging
from kdstore.storage import Draft, Version

Budgets: TypeAlias = Callable[[Progress | None], Budget]

_SMALL_CALL_VALUES = 4096
_PENDING_SHARE = 1 / 16


class Transaction:
    def __init__(self, draft: Draft, base: Snapshot, budgets: Budgets) -> None:
        self._draft, self._schema, self._budgets = draft, base.schema, budgets
        self._revision = Revision(draft, base)
        self._pending = Pending(base.schema.form)
        self._budget = budgets(None)
        self._most_pending = int(self._budget.memory * _PENDING_SHARE)
        self._small_rows = min(
            _SMALL_CALL_VALUES // (1 + len(base.schema.columns) // 4),
            self._most_pending // row_bytes(base.schema.form),
        )
        self._next_id = base.next_id
        self._categories: Categories | None = None
        self._changed = self._broken = self._reading = False

    def add(self, points: Any, ids: Any, columns: Any, progress: Progress | None) -> Ints:
        if self._reading or self._pending.size > self._most_pending:
            self._flush()
        if (added := self._add_one(points, ids, columns)) is not None:
            return added
        intake = Intake(points, ids, columns, self._schema.names)
        budget = self._budgets(progress) if progress else self._budget
        with self._new_categories() as categories:
            form, check = self._schema.form, self._schema.space.check
            batches = intake.batches(form, categories, check, self._next_id, budget)
            if intake.count is None or intake.count > self._small_rows:
                lent, count = intake.lend_points(form), intake.count or 0
                budget.require_disk_for(self._draft.path, count, form.point_bytes, lent is None)
                return self._add_large(batches, lent, budget)
            return self._add_small(list(batches))

    def delete(self, ids: Any) -> None:
        ids = as_ids(ids).ravel()
        large = len(ids) > self._small_rows
        if large or self._reading or self._pending.size > self._most_pending:
            self._flush()
        _refuse_repeats(ids)
        waiting = self._pending.adds(ids)
        live, stored = self._find_stored(ids)
        if not (known := live | waiting).all():
            raise unknown_id(int(ids[known.argmin()]))
        self._changed |= len(ids) > 0
        with self._writing():
            self._pending.withdraw(ids[waiting])
            for segment, rows in stored:
                (self._revision if large else self._pending).delete(segment, rows)

    def rebuild(self, progress: Progress | None) -> None:
        self._changed = True
        with self._writing():
            self._revision.rebuild(self._budgets(progress))

    def commit(self) -> Version | None:
        """The new version, or None if there was nothing to write."""
        self._flush()
        if not self._changed:
            return None
        known = self._schema.categories if self._categories else {}
        if self._categories and any(len(self._categories[a]) > len(known[a]) for a in known):
            write_records(self._draft, pack_categories(self._categories))
        self._draft.meta = {"next_id": self._next_id, "next_block": self._revision.next_block}
        return self._draft.commit()

    def _add_one(self, point: Any, id: Any, columns: Any) -> Ints | None:
        """Add one plain point in a few microseconds, or return None and leave it to `Intake`."""
        schema = self._schema
        row = plain_numbers(point)
        if row is None or row.shape not in schema.one_point_shapes or not schema.numeric:
            return None
        id = self._next_id if id is None else plain_id(id)
        cells = {} if columns is None else plain_cells(columns, schema.form)
        if id is None or id > MAX_ID or cells is None:
            return None
        row = row.reshape(1, -1)
        if row.dtype != schema.dtype:
            row = cast_exactly(row, schema.dtype, "points", 0)
        schema.space.check(row)
        added = np.array([id], np.int64)
        if id < self._next_id and (
            id in self._pending.rows() or any(id in each.id_map for each in self._revision.segments)
        ):
            self._refuse_live(added)
        was_broken, self._broken = self._broken, True  # as `_writing` does, in less time
        self._pending.add(row, [id], cells)
        self._next_id, self._changed = max(self._next_id, id + 1), True
        self._broken = was_broken
        return added

    def _add_small(self, batches: list[Batch]) -> Ints:
        if not batches:
            return np.empty(0, np.int64)
        ids = np.concatenate([batch.ids for batch in batches])
        _refuse_repeats(ids)
        self._refuse_live(ids)
        with self._writing():
            for batch in batches:
                cells = {name: values.items() for name, values in batch.columns.items()}
                self._pending.add(batch.points, batch.ids.tolist(), cells)
            self._next_id, self._changed = max(self._next_id, int(ids.max()) + 1), True
        return ids

    def _add_large(self, batches: Iterator[Batch], lent: Array | None, budget: Budget) -> Ints:
        self._flush()
        with Staging(self._schema.form, budget, lent) as staging, Pile(budget) as arrived:
            try:
                self._reading = True
                for batch in batches:
                    self._refuse_live(batch.ids)
                    staging.append(batch)
                    arrived.append({"ids": batch.ids})
            finally:
                self._reading = False
            if not staging.count:
                return np.empty(0, np.int64)
            staging.sort()
            with self._writing():
                self._next_id, self._changed = max(self._next_id, staging.largest_id + 1), True
                self._revision.add(staging)
                return arrived.fields["ids"].result()

    def _refuse_live(self, ids: Ints) -> None:
        if ids.min() >= self._next_id:
            return
        if (live := self._find_stored(ids)[0] | self._pending.adds(ids)).any():
            raise InputError(
                f"the index already has a point with the id {ids[live.argmax()]}; "
                "to move it, delete it and add it again in one transaction"
            )

    def _find_stored(self, ids: Ints) -> tuple[Flags, list[tuple[Segment, Ints]]]:
        """Which ids are live in a segment, and their rows there."""
        live, stored = np.zeros(len(ids), bool), []
        for segment, places, ranks in locate(self._revision.segments, ids):
            rows = segment.id_map.rows_at(ranks)
            if (segment.tree.ids.take(rows) != ids[places]).any():
                raise damaged(self._draft.path, f"{segment.key!r} maps an id to another's row")
            kept = ~self._pending.deletes(segment, rows)
            live[places] |= kept
            if kept.any():
                stored.append((segment, rows[kept]))
        return live, stored

    def _flush(self) -> None:
        if self._reading:
            raise InputError("the iterator that `add` is reading cannot change the same index")
        with self._writing():
            pending, self._pending = self._pending, Pending(self._schema.form)
            for segment, rows in pending.deletions().items():
                self._revision.delete(segment, rows)
            if self._changed:
                self._revision.settle(pending.additions(), self._budget)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Mark a step that cannot be half done: if it fails, so does the transaction."""
        if self._broken:
            raise KdstoreError(
                "an earlier write in this transaction failed, so none of it can be committed"
            )
        self._broken = True
        yield
        self._broken = False

    @contextmanager
    def _new_categories(self) -> Iterator[Categories]:
        """The categories so far, which forget what a call that fails has added."""
        if self._categories is None:
            known = self._schema.categories
            self._categories = {axis: dict(codes) for axis, codes in known.items()}
        sizes = list(map(len, self._categories.values()))
        try:
            yield self._categories
        except BaseException:
            for codes, size in zip(self._categories.values(), sizes, strict=True):
                while len(codes) > size:
                    codes.popitem()
            raise


def _refuse_repeats(ids: Ints) -> None:
    if len(ids) > 1:
        refuse_repeats(np.sort(ids))
