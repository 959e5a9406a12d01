"""An index as one commit left it."""

from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from kdstore.errors import InputError
from kdstore.index.inputs.sources import listing
from kdstore.index.limits import MAX_ID
from kdstore.index.stored.fetching import fetch
from kdstore.index.stored.records import damaged, whole_number
from kdstore.index.stored.schema import CATEGORIES, SCHEMA, Schema
from kdstore.index.stored.segment import Segment, locate
from kdstore.index.values import Array, DType, Ints, as_ids
from kdstore.storage import Version

NO_NEIGHBOUR = -1

_BATCH_BYTES = 32 * 2**20
_IDS_AT_ONCE = 2**20


class Rows(NamedTuple):
    """Some of the points of an index."""

    ids: Ints
    points: Array
    columns: dict[str, "np.ma.MaskedArray[Any, Any]"]


class Snapshot:
    """Immutable. What has not changed since `previous` is shared with it, caches included."""

    def __init__(self, version: Version, previous: "Snapshot | None" = None) -> None:
        self.version, self.generation = version, version.generation
        self.cache: dict[Any, Any] = {}
        """For whatever the search derives from this snapshot."""
        if previous and previous.version.file is not version.file:
            previous = None
        self.schema: Schema
        if previous and previous._shares(version, [SCHEMA, CATEGORIES]):
            self.schema = previous.schema
        else:
            self.schema = Schema.read(version)
        where = f"{version.path} is damaged: its manifest"
        self.next_id = whole_number(version.meta, "next_id", 0, MAX_ID + 1, where)
        self.next_block = whole_number(version.meta, "next_block", 0, MAX_ID, where)
        known = {frozenset(each.keys): each for each in previous.segments} if previous else {}
        segments = []
        for key, runs in _runs_by_segment(version).items():
            segment = known.get(frozenset([key, *runs]))
            if not (previous and segment and previous._shares(version, segment.keys)):
                segment = Segment(version, self.schema, key, runs)
            segments.append(segment)
        self.segments: list[Segment] = sorted(segments, key=lambda segment: -segment.live)
        self.count = sum(segment.live for segment in segments)

    def _shares(self, version: Version, keys: list[str]) -> bool:
        return all(self.version.blocks.get(key) == version.blocks.get(key) for key in keys)

    def deleted_bytes(self) -> int:
        """The share of the segments that their deleted points take."""
        return sum(each.stored_bytes * each.deletions.count // each.count for each in self.segments)

    def ids(self) -> Ints:
        ids, filled = np.empty(self.count, np.int64), 0
        for batch in self.id_batches(_IDS_AT_ONCE):
            ids[filled : filled + len(batch)] = batch
            filled += len(batch)
        return ids

    def id_batches(self, size: int) -> Iterator[Ints]:
        """The live ids in order, at most `size` at a time."""
        self.version.advise(False)
        try:
            yield from self._merged_ids(size)
        finally:
            self.version.advise(True)

    def _merged_ids(self, size: int) -> Iterator[Ints]:
        streams = [segment.live_ids(size) for segment in self.segments]
        heads = [(ids, stream) for stream in streams if (ids := next(stream, None)) is not None]
        while heads:
            # Nothing that is still to come from any segment is at or below this.
            limit = min(ids[-1] for ids, _ in heads)
            ready, waiting = [], []
            for ids, stream in heads:
                cut = ids.searchsorted(limit, "right")
                ready += [ids[:cut]] if cut else []
                if (rest := ids[cut:] if cut < len(ids) else next(stream, None)) is not None:
                    waiting.append((rest, stream))
            heads = waiting
            merged = ready[0] if len(ready) == 1 else np.sort(np.concatenate(ready), kind="stable")
            for start in range(0, len(merged), size):
                yield merged[start : start + size]

    def coded_points(self, ids: Any) -> Array:
        """The stored coordinates, with codes on the nominal axes, in the shape of `ids`."""
        ids = as_ids(ids, least=NO_NEIGHBOUR)
        points = np.empty((ids.size, self.schema.dims), self.schema.dtype)
        located = list(locate(self.segments, ids.ravel()))
        if sum(len(each.ranks) for each in located) != ids.size:
            self._refuse(ids.ravel())
        for segment, places, ranks in located:
            found = segment.tree.points_at(segment.id_map.rows_at(ranks))
            if isinstance(places, slice):
                points = found
            else:
                points[places] = found
        return points.reshape(*ids.shape, self.schema.dims)

    def points(self, ids: Any) -> Array:
        coded = self.coded_points(ids)
        return self.schema.decode_points(coded.reshape(-1, self.schema.dims)).reshape(coded.shape)

    def column(self, name: str, ids: Any) -> "np.ma.MaskedArray[Any, Any]":
        dtype = column_type(self.schema, name)
        ids = as_ids(ids, least=NO_NEIGHBOUR)
        flat = ids.ravel()
        gaps = flat == NO_NEIGHBOUR
        if (data := fetch(self.segments, name, dtype, flat, gaps)) is None:
            self._refuse(flat[flat != NO_NEIGHBOUR])
        return np.ma.MaskedArray(data.reshape(ids.shape), gaps.reshape(ids.shape))

    def batches(self) -> Iterator[Rows]:
        row_bytes = max((segment.working_bytes for segment in self.segments), default=1)
        for ids in self.id_batches(_BATCH_BYTES // row_bytes + 1):
            try:
                points = self.points(ids)
                columns = {name: self.column(name, ids) for name in self.schema.columns}
            except InputError as error:
                raise damaged(self.version.path, "it cannot find one of its own ids") from error
            yield Rows(ids, points, columns)

    def _refuse(self, ids: Ints) -> NoReturn:
        """Explain why these ids were not each found once."""
        unknown = np.ones(len(ids), bool)
        for each in locate(self.segments, ids):
            unknown[each.places] = False
        if not unknown.any():
            raise damaged(self.version.path, "an id is live in two segments")
        raise unknown_id(int(ids[unknown.argmax()]))


def unknown_id(id: int) -> InputError:
    hint = ", which stands for a missing neighbour" if id == NO_NEIGHBOUR else ""
    return InputError(f"the index has no point with the id {id}{hint}")


def column_type(schema: Schema, name: str) -> DType:
    if not isinstance(name, str) or name not in schema.columns:
        raise InputError(
            f"the index has no stored column {name!r:.60}; it has {listing(schema.columns)}"
        )
    return schema.columns[name]


def _runs_by_segment(version: Version) -> dict[str, list[str]]:
    """The key of each segment, with the keys of the blocks that delete from it."""
    blocks = {
        key: block for key, block in version.blocks.items() if key not in (SCHEMA, CATEGORIES)
    }
    runs: dict[str, list[str]] = {key: [] for key in blocks if "segment" not in blocks[key].meta}
    for key in blocks.keys() - runs.keys():
        segment = blocks[key].meta["segment"]
        if not isinstance(segment, str) or segment not in runs:
            raise damaged(version.path, f"{key!r:.60} deletes from a segment that is not there")
        runs[segment].append(key)
    return runs
