"""Answer queries from a set's files: each from its own shard, then from those within its bound.

An answer is a tuple of arrays with equal lengths. The first has the queries' rows, in order.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from kdstore.dask.catalogue import Catalogue
from kdstore.dask.regions import as_searched, rows_by_group, rows_in_reach
from kdstore.index.search.results import check_size
from kdstore.tree.layout import Array

Arrays: TypeAlias = tuple[Array, ...]

_OPEN_SHARDS = 32


class Searcher:
    """Serves one task. Its searches use one thread, because the threads are Dask's to give out."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self.space = catalogue, catalogue.space
        self._open = lru_cache(_OPEN_SHARDS)(catalogue.open)

    def homes(self, rows: Array, queries: Array) -> Array:
        return self._catalogue.regions.homes(as_searched(self.space, queries), rows)

    def nearest(self, rows: Array, queries: Array, k: int, max_distance: float) -> Arrays:
        """Distances, ids, and the number of shards that were asked."""
        check_size(len(rows) * k, "ask for fewer")
        distances, ids = np.empty((len(rows), k)), np.empty((len(rows), k), np.int64)
        homes, asked = self.homes(rows, queries), np.ones(len(rows), np.int64)

        def ask(shard: int, own: Array) -> Arrays:
            x = queries.take(own, axis=0)
            return self._open(shard).query(x, k, max_distance=max_distance, workers=1)

        for shard, own in enumerate(rows_by_group(homes, len(self._catalogue.shards))):
            if len(own):
                distances[own], ids[own] = ask(shard, own)
        for shard, reached in self._in_reach(queries, np.minimum(distances[:, -1], max_distance)):
            if len(own := reached[homes[reached] != shard]):
                distances[own], ids[own] = _best((distances[own], ids[own]), ask(shard, own))
                asked[own] += 1
        return rows, distances, ids, asked

    def count_within(self, rows: Array, queries: Array, radii: Array) -> Arrays:
        counts = np.zeros(len(rows), np.int64)
        for shard, own in self._in_reach(queries, radii):
            counts[own] += self._open(shard).count_radius(queries[own], radii[own], workers=1)
        return rows, counts

    def within(self, rows: Array, queries: Array, radii: Array) -> Arrays:
        """One entry for each hit: its query's row, its id and its distance."""
        found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        shards_hit = np.zeros(len(rows), np.int64)
        for shard, own in self._in_reach(queries, radii):
            hits = self._open(shard).query_radius(queries[own], radii[own], workers=1)
            counts = np.diff(hits.offsets)
            found.append((np.repeat(own, counts), hits.ids, hits.distances))
            shards_hit[own] += counts > 0
        places, ids, distances = joined(*found)
        # Each shard's hits are in order already, so only queries with hits in several need sorting.
        mixed = np.flatnonzero(shards_hit[places] > 1)
        order = mixed[np.lexsort((ids[mixed], distances[mixed], places[mixed]))]
        ids[mixed], distances[mixed] = ids[order], distances[order]
        return rows[places], ids, distances

    def _in_reach(self, queries: Array, bounds: Array) -> Iterator[tuple[int, Array]]:
        reached = rows_in_reach(self.space, self._catalogue.boxes, queries, bounds)
        for number, (shard, rows) in enumerate(zip(self._catalogue.shards, reached, strict=True)):
            if shard.size and len(rows):
                yield number, rows


def joined(*answers: Arrays) -> Arrays:
    """One answer from several, in order of row. Entries of one row keep their order."""
    columns = [np.concatenate(pieces) for pieces in zip(*answers, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return tuple(column.take(order, axis=0) for column in columns)


def _best(ours: Arrays, theirs: Arrays) -> Arrays:
    """Of two lists of k neighbours for each query, the nearest k."""
    distances, ids = map(np.hstack, zip(ours, theirs, strict=True))
    best = np.lexsort((ids, distances))[:, : ours[0].shape[1]]
    return np.take_along_axis(distances, best, axis=1), np.take_along_axis(ids, best, axis=1)
