"""The segments of the next commit, and the writes that change them."""

from collections.abc import Callable, Sequence

from kdstore.errors import InputError
from kdstore.index.bulk import Budget
from kdstore.index.inputs.intake import Batch
from kdstore.index.stored.records import damaged, require_intact
from kdstore.index.stored.segment import Segment, segment_key
from kdstore.index.stored.snapshot import Snapshot
from kdstore.index.values import Ints
from kdstore.index.writing.merging import to_rewrite
from kdstore.index.writing.staging import Staging
from kdstore.storage import Draft


class Revision:
    """After any error from one of these methods, the draft must not be committed."""

    def __init__(self, draft: Draft, base: Snapshot) -> None:
        self._draft, self._schema = draft, base.schema
        self.segments = list(base.segments)
        self.next_block = base.next_block

    def delete(self, segment: Segment, rows: Ints) -> None:
        """Delete distinct live rows."""
        if len(rows) == segment.live:
            self._drop(segment)
            return
        key = self._unused("deletions {}".format)
        runs = segment.deletions.extend(self._draft, key, segment.key, rows)
        changed = Segment(self._draft, self._schema, segment.key, runs)
        self.segments[self.segments.index(segment)] = changed

    def settle(self, batch: Batch | None, budget: Budget) -> None:
        """Add a batch, if there is one, and merge whatever is due."""
        merged = to_rewrite(self.segments, len(batch.ids) if batch else 0)
        if batch or merged:
            self._rewrite(merged, batch, budget)

    def add(self, staging: Staging) -> None:
        """Add sorted rows, and merge whatever is due."""
        self._absorb(staging, to_rewrite(self.segments, staging.count))
        self._write(staging)

    def rebuild(self, budget: Budget) -> None:
        self._draft.start_new_file()
        self._rewrite(list(self.segments), None, budget)

    def _rewrite(self, segments: Sequence[Segment], batch: Batch | None, budget: Budget) -> None:
        with Staging(self._schema.form, budget) as staging:
            # Older rows first: their ids are usually the smaller, which saves a sort.
            self._absorb(staging, segments)
            if batch:
                staging.append(batch)
            self._write(staging)

    def _absorb(self, staging: Staging, segments: Sequence[Segment]) -> None:
        done, total = 0, sum(segment.live for segment in segments)
        for segment in sorted(segments, key=lambda segment: segment.id_map.first):
            for key in segment.keys:
                require_intact(self._draft, key)  # or damage would get a fresh checksum
            staging.absorb(segment, done, total)
            done += segment.live
            self._drop(segment)

    def _write(self, staging: Staging) -> None:
        if not staging.count:
            return
        try:
            staging.sort()
        except InputError as error:
            raise damaged(self._draft.path, "an id is live twice") from error
        key = self._unused(segment_key)
        staging.write(self._draft, self._schema, key)
        self.segments.append(Segment(self._draft, self._schema, key))

    def _drop(self, segment: Segment) -> None:
        for key in segment.keys:
            self._draft.drop(key)
        self.segments.remove(segment)

    def _unused(self, key_of: Callable[[int], str]) -> str:
        key = key_of(self.next_block)
        if key in self._draft.blocks:
            raise damaged(self._draft.path, f"its manifest has {key!r} before its time")
        self.next_block += 1
        return key
