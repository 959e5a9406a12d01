"""The stored column that is learned, as of one commit."""

from collections.abc import Iterable, Iterator

import numpy as np

from kdstore.errors import InputError
from kdstore.index.stored.records import damaged
from kdstore.index.stored.segment import Found, Segment, locate
from kdstore.index.stored.snapshot import Snapshot, column_type
from kdstore.index.values import TEXT, Array, Ints
from kdstore.learn.labels import Census, Labels

IDS_AT_ONCE = 1 << 16


class Target:
    """Its methods take the ids of live, labelled points, in any shape."""

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self.snapshot, self.name = snapshot, name
        self.dtype = column_type(snapshot.schema, name)
        self.has_gaps = any(each.column(name).present is not None for each in snapshot.segments)

    def require_numbers(self) -> None:
        if self.dtype == TEXT:
            raise InputError(f"regression needs numbers, but the column {self.name!r} holds text")

    def numbers(self, ids: Ints) -> Array:
        return self._values(ids).astype(np.float64, copy=False)

    def labels(self, ids: Ints) -> Labels:
        if self.dtype != TEXT:
            return Labels.of(self._values(ids))
        # Each segment has its own codes for words, and may have several for one word.
        numbers: dict[str, int] = {}
        codes = np.empty(ids.size, np.int64)
        for segment, places, ranks in self._located(ids):
            positions, _, words = segment.column(self.name).values(ranks)
            numbering = [numbers.setdefault(word, len(numbers)) for word in words or ()]
            codes[places] = np.array(numbering, np.int64).take(positions)
        return Labels(codes.reshape(ids.shape), np.fromiter(numbers, object, len(numbers)))

    def classes(self) -> Array:
        return self.census().classes.copy()

    def census(self) -> Census:
        """The classes of all the live points. A segment is read once, however often this is."""

        def of_segment(segment: Segment) -> Census:
            if (key := ("census", self.name)) not in segment.cache:
                batches = self.labelled(segment.live_ids(IDS_AT_ONCE))
                parts = (Census.of(self.labels(ids)) for ids in batches)
                segment.cache[key] = Census.total(parts, self.dtype)
            census: Census = segment.cache[key]
            return census

        return Census.total(map(of_segment, self.snapshot.segments), self.dtype)

    def labelled(self, batches: Iterable[Ints] | None = None) -> Iterator[Ints]:
        """Those that have a label, of batches of live ids: by default, of all in order."""
        for ids in self.snapshot.id_batches(IDS_AT_ONCE) if batches is None else batches:
            yield ids[~self.lacking(ids)] if self.has_gaps else ids

    def lacking(self, ids: Ints) -> Array:
        """Which of these live points have no label."""
        return np.ma.getmaskarray(self.snapshot.column(self.name, ids))

    def _located(self, ids: Ints) -> list[Found]:
        found = list(locate(self.snapshot.segments, ids.ravel()))
        if sum(len(each.ranks) for each in found) != ids.size:
            raise damaged(self.snapshot.version.path, "it cannot find one of its own ids")
        return found

    def _values(self, ids: Ints) -> Array:
        values = np.empty(ids.size, self.dtype)
        for segment, places, ranks in self._located(ids):
            values[places] = segment.column(self.name).fetch(ranks)[0]
        return values.reshape(ids.shape)
