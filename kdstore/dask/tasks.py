"""What the workers do for a query: route its points, ask the shards, and merge their answers.

Requests and answers are tuples of arrays, whose size Dask knows and which it sends without a
copy. The first array has the rows, within their block, of the queries concerned.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kdstore.dask.blocks import as_floats
from kdstore.dask.catalogue import Catalogue
from kdstore.dask.regions import as_searched, rows_by_group, rows_in_reach
from kdstore.index import Index
from kdstore.index.search.arguments import radii_of
from kdstore.tree.layout import Array

Message: TypeAlias = tuple[Array, ...]


def checked(catalogue: Catalogue, block: Any, first: int) -> Array:
    queries = as_floats(block).astype(np.float64, copy=False)
    catalogue.space.check(queries, first, "query row")
    return queries


def to_home(catalogue: Catalogue, queries: Array, first: int) -> list[Message]:
    homes = catalogue.regions.homes(as_searched(catalogue.space, queries), first)
    groups = rows_by_group(homes, len(catalogue.shards))
    return [(rows, queries.take(rows, axis=0)) for rows in groups]


def to_others(
    catalogue: Catalogue, queries: Array, first: int, at_home: Message, max_distance: float
) -> list[Message]:
    """Requests to the other shards that are no farther than the last neighbour so far."""
    space = catalogue.space
    homes = catalogue.regions.homes(as_searched(space, queries), first)
    bounds = np.minimum(at_home[0][:, -1], max_distance)
    reached = rows_in_reach(space, catalogue.boxes, queries, bounds)
    others = [rows[homes[rows] != shard] for shard, rows in enumerate(reached)]
    return [(rows, queries[rows]) for rows in others]


def to_all_in_reach(catalogue: Catalogue, queries: Array, r: Any) -> list[Message]:
    radii = np.broadcast_to(radii_of(r, len(queries)), len(queries)).copy()
    reached = rows_in_reach(catalogue.space, catalogue.boxes, queries, radii)
    return [(rows, queries.take(rows, axis=0), radii[rows]) for rows in reached]


def visit(
    catalogue: Catalogue,
    shard: int,
    answer: Callable[..., Message],
    options: tuple[Any, ...],
    *requests: Message,
) -> list[Message | None]:
    """One shard's answers. A shard that nobody asks is not opened."""
    if not any(len(rows) for rows, *_ in requests):
        return [None] * len(requests)
    with catalogue.open(shard) as index:
        return [answer(index, *request, *options) for request in requests]


def nearest(index: Index, rows: Array, queries: Array, k: int, max_distance: float) -> Message:
    return rows, *index.query(queries, k, max_distance=max_distance, workers=1)


def within(index: Index, rows: Array, queries: Array, radii: Array) -> Message:
    hits = index.query_radius(queries, radii, workers=1)
    return np.repeat(rows, np.diff(hits.offsets)), hits.distances, hits.ids


def count_within(index: Index, rows: Array, queries: Array, radii: Array) -> Message:
    return rows, index.count_radius(queries, radii, workers=1)


def join_nearest(size: int, k: int, *answers: Message | None) -> Message:
    """The distances and ids of a block, each of whose rows one shard answered."""
    distances, ids = np.empty((size, k)), np.empty((size, k), np.int64)
    for rows, its_distances, its_ids in filter(None, answers):
        distances[rows], ids[rows] = its_distances, its_ids
    return distances, ids


def merge_nearest(at_home: Message, *answers: Message | None) -> Message:
    distances, ids = at_home[0].copy(), at_home[1].copy()  # a retry may need them as they were
    for rows, its_distances, its_ids in filter(None, answers):
        both_distances = np.hstack([distances[rows], its_distances])
        both_ids = np.hstack([ids[rows], its_ids])
        best = np.lexsort((both_ids, both_distances))[:, : ids.shape[1]]
        distances[rows] = np.take_along_axis(both_distances, best, axis=1)
        ids[rows] = np.take_along_axis(both_ids, best, axis=1)
    return distances, ids


def merge_hits(first: int, *answers: Message | None) -> Any:
    nothing = np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64)
    rows, distances, ids = map(np.concatenate, zip(nothing, *filter(None, answers), strict=True))
    order = np.argsort(rows, kind="stable")
    # Each shard's hits are in order already, so only queries with hits in several need sorting.
    shards = np.zeros(rows.max(initial=0) + 1, np.int64)
    for its_rows, _, _ in filter(None, answers):
        shards[its_rows] += 1
    places = np.flatnonzero(shards[rows[order]] > 1)
    mixed = order[places]
    order[places] = mixed[np.lexsort((ids[mixed], distances[mixed], rows[mixed]))]
    columns = {"query": rows[order] + first, "id": ids[order], "distance": distances[order]}
    return pd.DataFrame(columns, copy=False)


def add_counts(size: int, *answers: Message | None) -> Array:
    counts = np.zeros(size, np.int64)
    for rows, its_counts in filter(None, answers):
        counts[rows] += its_counts
    return counts


def count_visits(size: int, *onward: Message) -> Array:
    return 1 + np.bincount(np.concatenate([rows for rows, _ in onward]), minlength=size)
