"""Restrict a search to the points that meet some conditions."""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from kdstore.errors import InputError
from kdstore.index.search.forest import Forest, Member, whole_forest
from kdstore.native.threads import worker_count
from kdstore.tree.build import tree_in_memory
from kdstore.tree.layout import LEAF

if TYPE_CHECKING:
    from kdstore.index.conditions import Conditions
    from kdstore.index.stored.segment import Segment
    from kdstore.index.stored.snapshot import Snapshot

# Boxes drawn around all the points prune badly for a few of them, so those get their own tree.
_OWN_TREE_SHARE = 0.25
_OWN_TREE_BYTES = 256 << 20


class Filter:
    """What `Index.filter` returns. It is applied anew to each generation that it meets."""

    def __init__(self, conditions: "Conditions") -> None:
        self._conditions = conditions

    def __repr__(self) -> str:
        return f"<Filter {self._conditions!r}>"

    def forest(self, snapshot: "Snapshot") -> Forest:
        forests = _by_filter(snapshot.cache)
        if (forest := forests.get(self)) is None:
            members = [self._member(snapshot, segment) for segment in snapshot.segments]
            forest = forests[self] = Forest.of(snapshot, members)
        assert isinstance(forest, Forest)
        return forest

    def _member(self, snapshot: "Snapshot", segment: "Segment") -> Member:
        members = _by_filter(segment.cache)
        if self not in members:
            members[self] = self._matches(snapshot, segment)
        member: Member = members[self]
        return member

    def _matches(self, snapshot: "Snapshot", segment: "Segment") -> Member:
        tree, space = segment.tree, snapshot.schema.space
        matching = self._conditions.matching_rows(snapshot, segment)
        count = int(np.count_nonzero(matching))
        size = count * 8 * (snapshot.schema.dims + (space.embedded_dims or 0) + 1)
        if 0 < count <= _OWN_TREE_SHARE * tree.count and size <= _OWN_TREE_BYTES:
            rows = np.flatnonzero(matching)
            rows = rows[np.argsort(tree.ids[rows])]
            points, ids = tree.points_at(rows), tree.ids[rows]
            own = tree_in_memory(
                points, ids, space.embed(points), space.weights, worker_count(None)
            )
            return Member.of(own, None, count)
        shown = np.zeros(tree.leaves * LEAF // 8, np.uint8)
        shown[: -(-tree.count // 8)] = np.packbits(matching, bitorder="little")
        return Member.of(tree, ~shown.view("<u4"), count)


def _by_filter(cache: dict[str, Any]) -> "WeakKeyDictionary[Filter, Any]":
    """What is kept for a filter goes when either the filter or its holder does."""
    kept: WeakKeyDictionary[Filter, Any] | None = cache.get("filtered")
    return cache.setdefault("filtered", WeakKeyDictionary()) if kept is None else kept


def forest_of(snapshot: "Snapshot", where: Filter | None) -> Forest:
    if where is None:
        return snapshot.cache.get("forest") or whole_forest(snapshot)
    if not isinstance(where, Filter):
        raise InputError(f"where takes the result of index.filter(...), not {type(where).__name__}")
    return where.forest(snapshot)
