"""The changes that make up one commit. A call that is refused leaves the others as they were."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from kdstore.errors import InputError, KdstoreError
from kdstore.index.bulk import Budget, Pile, Progress
from kdstore.index.bulk.sorting import refuse_repeats
from kdstore.index.inputs.form import Categories
from kdstore.index.inputs.intake import Batch, Intake, default_ids, joined
from kdstore.index.stored.schema import pack_categories, write_records
from kdstore.index.stored.segment import Segment, locate
from kdstore.index.stored.snapshot import Snapshot, unknown_id
from kdstore.index.values import Array, Flags, Ints, as_ids
from kdstore.index.writing.pending import Pending
from kdstore.index.writing.revision import Revision
from kdstore.index.writing.staging import Staging
from kdstore.storage import Draft, Version

Budgets: TypeAlias = Callable[[Progress | None], Budget]

_SMALL_CALL_ROWS = 4096
_PENDING_SHARE = 1 / 16


class Transaction:
    def __init__(self, draft: Draft, base: Snapshot, budgets: Budgets) -> None:
        self._draft, self._schema, self._budgets = draft, base.schema, budgets
        self._revision = Revision(draft, base)
        self._pending = Pending()
        self._budget = budgets(None)
        self._most_pending = int(self._budget.memory * _PENDING_SHARE)
        row_bytes = 8 * base.schema.dims
        self._small_rows = min(_SMALL_CALL_ROWS, self._most_pending // row_bytes)
        self._next_id = base.next_id
        self._categories: Categories | None = None
        self._changed = self._broken = False

    def add(self, points: Any, ids: Any, columns: Any, progress: Progress | None) -> Ints:
        if self._pending.size > self._most_pending:
            self._flush()
        if columns is None and (batch := self._plain_batch(points, ids)):
            return self._add_small(batch, ids is None)
        intake = Intake(points, ids, columns, self._schema.names)
        budget = self._budgets(progress) if progress else self._budget
        with self._new_categories() as categories:
            form, check = self._schema.form, self._schema.space.check
            batches = intake.batches(form, categories, check, self._next_id, budget)
            if intake.count is None or intake.count > self._small_rows:
                lent, count = intake.lend_points(form), intake.count or 0
                budget.require_disk_for(self._draft.path, count, form.point_bytes, lent is None)
                return self._add_large(batches, lent, budget)
            if not (parts := list(batches)):
                return np.empty(0, np.int64)
            return self._add_small(joined(parts, form), False)

    def delete(self, ids: Any) -> None:
        ids = as_ids(ids).ravel()
        large = len(ids) > self._small_rows
        if large or self._pending.size > self._most_pending:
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

    def _plain_batch(self, points: Any, ids: Any) -> Batch | None:
        """A few rows that need no conversion, or else None. The general path explains errors."""
        schema = self._schema
        if type(points) in (list, tuple) and len(points) <= self._small_rows:
            try:
                points = np.array(points)
            except ValueError:
                return None
        if type(points) is not np.ndarray or points.dtype != schema.dtype or not schema.numeric:
            return None
        rows = points[None] if points.ndim == 1 else points
        if rows.shape[1:] != (schema.dims,) or not 0 < len(rows) <= self._small_rows:
            return None
        if ids is None:
            ids = default_ids(self._next_id, len(rows))
        elif type(ids) in (int, list, np.ndarray) and (ids := as_ids(ids)).ndim < 2:
            ids = ids.flatten()
        else:
            return None
        if len(ids) != len(rows):
            return None
        rows = rows.copy()
        schema.space.check(rows)
        return Batch(rows, ids, {})

    def _add_small(self, batch: Batch, surely_new: bool) -> Ints:
        ids = batch.ids
        largest = ids.item(-1)
        if not surely_new:
            largest = largest if len(ids) == 1 else int(ids.max())
            _refuse_repeats(ids)
            self._refuse_live(ids)
        was_broken, self._broken = self._broken, True  # as `_writing` does, in less time
        self._pending.add(batch)
        self._next_id, self._changed = max(self._next_id, largest + 1), True
        self._broken = was_broken
        return ids.copy()

    def _add_large(self, batches: Iterator[Batch], lent: Array | None, budget: Budget) -> Ints:
        self._flush()
        with Staging(self._schema.form, budget, lent) as staging, Pile(budget) as arrived:
            for batch in batches:
                self._refuse_live(batch.ids)
                staging.append(batch)
                arrived.append({"ids": batch.ids})
            if not staging.count:
                return np.empty(0, np.int64)
            added = arrived.fields["ids"].result()
            arrived.close()
            staging.sort()
            with self._writing():
                self._next_id, self._changed = max(self._next_id, staging.largest_id + 1), True
                self._revision.add(staging)
                return added

    def _refuse_live(self, ids: Ints) -> None:
        if (ids.item() if len(ids) == 1 else ids.min()) >= self._next_id:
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
            kept = ~self._pending.deletes(segment, rows)
            live[places] |= kept
            if kept.any():
                stored.append((segment, rows[kept]))
        return live, stored

    def _flush(self) -> None:
        with self._writing():
            pending, self._pending = self._pending, Pending()
            for segment, rows in pending.deletions().items():
                self._revision.delete(segment, rows)
            if self._changed:
                self._revision.settle(pending.additions(self._schema.form), self._budget)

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
