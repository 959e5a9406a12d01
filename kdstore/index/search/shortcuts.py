"""Calls of a few points, which are mostly Python: do once what does not depend on the points.

A shortcut takes the points as the user gave them. It returns None for a call that is large, slow
or wrong in any way, and the general path then answers it or names the fault.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from kdstore.index.search.forest import Forest
from kdstore.index.search.job import AS_GIVEN, NO_DISTANCES, visit_work
from kdstore.index.search.results import Hits, Neighbours
from kdstore.native import Scratch, Table
from kdstore.tree.batch import search
from kdstore.tree.layout import Array
from kdstore.tree.rule import Rule
from kdstore.tree.walk import Collector
from kdstore.tree.within import SPARE, Count, Listing

FEW_QUERIES = 128
FEW_NEIGHBOURS = 4096

_MOST_WORK = 120_000  # past which threads or a scan may pay
_FEW_HITS = 127  # NumPy keeps spare arrays up to this size
_KEYS, _IDS = Scratch(np.float64, _FEW_HITS + SPARE), Scratch(np.int64, _FEW_HITS + SPARE)
_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)
_array, _empty, _zeros, _new_tuple = np.ndarray, np.empty, np.zeros, tuple.__new__


def _is_large(x: Any) -> bool:
    """Whether these are many points, as far as that shows without converting them."""
    if type(x) is _array:
        return x.ndim == 2 and len(x) > FEW_QUERIES
    if isinstance(x, dict):
        x = next(iter(x.values()), ())
    try:
        return len(x) > FEW_QUERIES and not isinstance(x, str)
    except TypeError:
        return False


class _Setup(NamedTuple):
    """Nothing here leads back to the forest that keeps it, so a closed file goes at once."""

    code: Callable[..., int]
    table: Table
    rule: Rule
    width: int
    budget: int
    encode: Callable[[Any], tuple[Array, int, bool]]  # to the rule's queries, how many, and if one

    @classmethod
    def of(cls, forest: Forest, collector: Collector) -> Self:
        space, encode_queries = forest.space, forest.schema.encode_queries
        table, rule, width = forest.table, space.rule, space.query_width
        no_queries = (NO_DISTANCES, width, AS_GIVEN, NO_DISTANCES, AS_GIVEN, 0, 0, 0)
        code = search.specialised(table, rule, collector, *no_queries)
        is_plain = space.embedded_dims is None

        def encode(x: Any) -> tuple[Array, int, bool]:
            if _is_large(x):
                return x, FEW_QUERIES + 1, False
            points, single = encode_queries(x)
            count = len(points)
            return (
                points if is_plain or count > FEW_QUERIES else space.prepare(points),
                count,
                single,
            )

        return cls(code, table, rule, width, _MOST_WORK // visit_work(forest), encode)


def nearest(forest: Forest, collector: Collector, k: int) -> Callable[[Any], Neighbours | None]:
    code, table, rule, width, budget, encode = _Setup.of(forest, private := collector.private())
    shared = private is collector and collector
    is_plain = forest.space.embedded_dims is None and forest.schema.numeric
    shapes: dict[Any, Any] = {(width,): k, (1, width): (1, k)} if is_plain else {}

    def shortcut(x: Any) -> Neighbours | None:
        count = 1
        shape = type(x) is _array and x.dtype is _FLOAT64 and shapes.get(x.shape)
        if not shape or x.strides[-1] != 8:
            x, count, single = encode(x)
            if count > FEW_QUERIES:
                return None
            shape = k if single else (count, k)
        distances, ids, found = _empty(shape), _empty(shape, _INT64), shared or collector.private()
        done = code(table, rule, found, x, width, AS_GIVEN, distances, ids, 0, count, budget)
        return _new_tuple(Neighbours, (distances, ids)) if done == count else None

    return shortcut


def counting(forest: Forest) -> Callable[[Any, float], Any]:
    def collector(r: float) -> Count:
        return _new_tuple(Count, (0.0, 0.0, r, 0, NO_DISTANCES))

    code, table, rule, width, budget, encode = _Setup.of(forest, collector(0.0))

    def shortcut(x: Any, r: float) -> Any:
        x, count, single = encode(x)
        if count > FEW_QUERIES:
            return None
        counts = _empty(count, _INT64)
        done = code(
            table, rule, collector(r), x, width, AS_GIVEN, NO_DISTANCES, counts, 0, count, budget
        )
        return None if done != count else counts[0] if single else counts

    return shortcut


def listing(forest: Forest) -> Callable[[Any, float], Hits | None]:
    def collector(r: float, offsets: Array) -> Listing:
        fields = (0.0, 0.0, r, 0, NO_DISTANCES, 0, _FEW_HITS, offsets, _KEYS, _IDS)
        return _new_tuple(Listing, fields)

    code, table, rule, width, budget, encode = _Setup.of(forest, collector(0.0, AS_GIVEN))
    id_limit = forest.id_limit

    def shortcut(x: Any, r: float) -> Hits | None:
        x, count, _ = encode(x)
        if count > FEW_QUERIES:
            return None
        distances, ids = _empty(_FEW_HITS), _empty(_FEW_HITS, _INT64)
        found = collector(r, offsets := _zeros(count + 1, _INT64))
        if code(table, rule, found, x, width, AS_GIVEN, distances, ids, 0, count, budget) != count:
            return None
        hits = slice(offsets.item(count))
        return Hits(distances[hits], ids[hits], offsets, id_limit)

    return shortcut
