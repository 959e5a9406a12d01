"""The points that may vote, and the search among them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import inf
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kdstore.errors import InputError
from kdstore.index import Index
from kdstore.index.conditions import Between, Conditions
from kdstore.index.inputs.sources import Points
from kdstore.index.search import Filter, Neighbours, queries
from kdstore.index.search.filters import forest_of
from kdstore.index.search.forest import Forest, Member, whole_forest
from kdstore.index.stored.schema import Schema
from kdstore.index.stored.segment import locate
from kdstore.index.stored.snapshot import Snapshot
from kdstore.index.values import Array, Ints
from kdstore.learn.target import IDS_AT_ONCE, Target
from kdstore.tree.layout import LEAF

BATCH_BYTES = 64 << 20
_BYTES_PER_NEIGHBOUR = 80  # its distance, id, weight, label, and the steps between

_EVERY_POINT = Filter(Conditions(None, {}))
_narrowed: "WeakKeyDictionary[Filter, dict[tuple[str, ...], Filter]]" = WeakKeyDictionary()


def snapshot_of(index: Index) -> Snapshot:
    if not isinstance(index, Index):
        raise InputError(f"expected an index from kdstore.open, not a {type(index).__name__}")
    return index._snapshot


class Queries(NamedTuple):
    """`read(rows)` gives a slice of them as a float64 matrix, with codes on the nominal axes."""

    size: int
    read: Callable[[slice], Array]
    single: bool = False
    own_ids: Ints | None = None
    """For queries that are stored points, which are not to find themselves."""

    @classmethod
    def of(cls, x: Any, schema: Schema) -> "Queries":
        points = Points(x, "query", schema.names)
        read = partial(schema.form.encode_queries, points, schema.categories)
        if not points.count:
            read(slice(0))  # no batch will, and a wrong width is still wrong
        return cls(points.count, read, points.single)


class Voters:
    def __init__(self, forest: Forest, workers: int | None) -> None:
        self._forest, self._workers = forest, workers
        self.count = forest.count

    @classmethod
    def matching(
        cls,
        snapshot: Snapshot,
        targets: Iterable[Target],
        where: Filter | None,
        workers: int | None,
    ) -> "Voters":
        """The points that pass a filter and have a value for every target."""
        if gapped := tuple(target.name for target in targets if target.has_gaps):
            where = _labelled(_EVERY_POINT if where is None else where, gapped)
        return cls(forest_of(snapshot, where), workers)

    def batch_size(self, k: int, memory: float = inf) -> int:
        row_bytes = 32 * self._forest.space.query_width + _BYTES_PER_NEIGHBOUR * k
        return max(int(min(memory, BATCH_BYTES)) // row_bytes, 1)

    def nearest(self, points: Array, k: int, own_ids: Ints | None = None) -> Neighbours:
        """The k nearest voters, of which there must be so many besides a query's own id."""
        request = queries.nearest_request(self._forest, k)
        if own_ids is not None:
            request = request._replace(own_ids=own_ids)
        return queries.find_nearest(self._forest, request, points, self._workers)

    def batches(self, asked: Queries, k: int) -> Iterator[tuple[slice, Neighbours]]:
        """The neighbours of any number of queries, a slice at a time."""
        step, own_ids = self.batch_size(k), asked.own_ids
        for start in range(0, asked.size, step):
            rows = slice(start, min(start + step, asked.size))
            points = asked.read(rows)
            try:
                found = self.nearest(points, k, None if own_ids is None else own_ids[rows])
            except InputError:
                self._forest.space.check(points, start, "query row")  # to name the right row
                raise
            yield rows, found


def _labelled(where: Filter, columns: tuple[str, ...]) -> Filter:
    """A filter's work lasts as long as the filter does, so the same one is used again."""
    if not isinstance(where, Filter):
        return where  # for the search to refuse
    known, asked = _narrowed.setdefault(where, {}), where._conditions
    if columns not in known:
        any_value = dict.fromkeys(columns, Between(None, None))
        known[columns] = Filter(Conditions(asked.ids, {**any_value, **asked.columns}))
    return known[columns]


class _NeverTightened(Member):
    """Keeps the search from copying its boxes, which it does to prune better among hidden rows."""

    @property
    def is_loose(self) -> bool:
        return False


class Holdout:
    """Makes the voters of each fold from the stored trees, by hiding rows as a deletion does."""

    def __init__(self, target: Target, memory: int, workers: int | None) -> None:
        self._snapshot, self._workers = target.snapshot, workers
        whole = whole_forest(self._snapshot)
        boxes_fit = sum(view.boxes.nbytes for view in whole.views) <= memory
        self._member = Member.of if boxes_fit else _NeverTightened.of
        self._hidden = {
            each: np.zeros(each.tree.leaves, np.uint32) if each.hidden is None else each.hidden
            for each in self._snapshot.segments
        }
        self.everyone = Voters(whole, workers)
        if target.has_gaps:
            batches = self._snapshot.id_batches(IDS_AT_ONCE)
            self._hidden = self._hiding(ids[target.lacking(ids)] for ids in batches)
            self.everyone = self.without([])

    def without(self, batches: Iterable[Ints]) -> Voters:
        members = [
            self._member(segment.tree, hidden, segment.count - int(np.bitwise_count(hidden).sum()))
            for segment, hidden in self._hiding(batches).items()
        ]
        return Voters(Forest.of(self._snapshot, members), self._workers)

    def _hiding(self, batches: Iterable[Ints]) -> dict[Any, Array]:
        hidden = {segment: bits.copy() for segment, bits in self._hidden.items()}
        for ids in batches:
            for segment, _, ranks in locate(self._snapshot.segments, ids):
                leaves, places = np.divmod(segment.id_map.rows_at(ranks), LEAF)
                np.bitwise_or.at(hidden[segment], leaves, (1 << places).astype(np.uint32))
        return hidden
