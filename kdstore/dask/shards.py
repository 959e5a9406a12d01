"""A set of shards, and the Dask graphs that query it.

In a set that a worker can cache, one task answers a block of queries. A larger set is divided into
districts of neighbouring shards. Blocks send their queries to the districts, where one task takes
those of many blocks, so that one worker reads the district, once.
"""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed

from kdstore.dask import query_tasks
from kdstore.dask.blocks import (
    beside,
    blocks_of,
    coordinates,
    in_blocks_of_at_most,
    with_known_rows,
)
from kdstore.dask.catalogue import Catalogue
from kdstore.dask.graph import Graph
from kdstore.dask.query_tasks import DENSE, Question
from kdstore.dask.search import Searcher, joined
from kdstore.errors import InputError
from kdstore.index.search import Neighbours
from kdstore.index.search.arguments import count_of, non_negative

_DISTRICT_BYTES = 2e9
_MOST_DISTRICTS = 256
_TASK_BYTES = 256 << 20  # of the requests and answers in one task
_BLOCK_ROWS = 250_000  # for queries that do not come in blocks
_USUAL_HITS = 32


def open_shards(path: str | os.PathLike[str]) -> "ShardSet":
    """Open the set in a folder. Only its catalogue is read."""
    return ShardSet(Catalogue.read(os.path.abspath(path)))


class ShardSet:
    """Queries take a Dask array or data frame and are lazy. Answers are those of one index."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.path, self.dims = catalogue.folder, catalogue.dims
        self.metric = catalogue.space.metric.name
        self.paths = [catalogue.path(shard) for shard in range(len(catalogue.shards))]

    def __len__(self) -> int:
        return sum(shard.size for shard in self._catalogue.shards)

    def __repr__(self) -> str:
        return f"<ShardSet {self.path!r}: {len(self):,} points in {len(self.paths)} shards>"

    def query(self, x: Any, k: int = 1, *, max_distance: float = math.inf) -> Neighbours:
        """The k nearest points: Dask arrays `(distances, ids)` of shape (m, k)."""
        answers = self._nearest(x, k, max_distance)
        return Neighbours(_array(answers, 1, np.float64, k), _array(answers, 2, np.int64, k))

    def shards_touched(self, x: Any, k: int = 1, *, max_distance: float = math.inf) -> Any:
        """A Dask array of how many shards `query` asks for each point."""
        return _array(self._nearest(x, k, max_distance), 3, np.int64)

    def query_radius(self, x: Any, r: Any) -> Any:
        """Every point within `r`, one number or one for each query, as a Dask data frame.

        Its columns are query (a row number of x), id and distance, sorted by query, then distance.
        """
        answers = self._ask(x, Searcher.within, _USUAL_HITS, [r])
        frames = [delayed(query_tasks.as_frame)(hits) for _, hits in answers]
        empty = query_tasks.as_frame((np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)))
        return dd.from_delayed(frames, meta=empty, verify_meta=False)

    def count_radius(self, x: Any, r: Any) -> Any:
        """A Dask array of how many points are within `r` of each query."""
        return _array(self._ask(x, Searcher.count_within, 1, [r]), 1, np.int64)

    def _nearest(self, x: Any, k: int, max_distance: float) -> list[tuple[int, Any]]:
        k, max_distance = count_of(k, "k"), non_negative(max_distance, "max_distance")
        return self._ask(x, partial(Searcher.nearest, k=k, max_distance=max_distance), k, [])

    def _ask(self, x: Any, question: Question, found: int, rs: list[Any]) -> list[tuple[int, Any]]:
        """Each block's size and delayed answer. A query finds about `found` points."""
        row_bytes = 8 * self.dims + 16 * found
        queries = in_blocks_of_at_most(self._as_array(x), max(_TASK_BYTES // 2 // row_bytes, 1))
        sizes = queries.chunks[0]
        firsts = itertools.accumulate(sizes[:-1], initial=0)
        blocks = zip(blocks_of(queries), firsts, *(_radii(r, sizes) for r in rs), strict=True)
        graph = Graph()
        shared = graph.share(self._catalogue), question
        districts = math.ceil(len(self) * (8 * self.dims + 12) / _DISTRICT_BYTES)
        districts = min(districts, len(self.paths), _MOST_DISTRICTS)
        if districts <= DENSE:
            answers = [graph.call(query_tasks.answer_block, *shared, *block) for block in blocks]
            return list(zip(sizes, graph.finish(answers), strict=True))
        routed = [
            graph.items(graph.call(query_tasks.route, *shared, districts, *block), 1 + districts)
            for block in blocks
        ]
        answers = []
        for wave in _waves(sizes, _TASK_BYTES * districts // DENSE // row_bytes):
            own, *requests = zip(*routed[wave], strict=True)
            by_district = [
                graph.items(graph.call(query_tasks.answer, *shared, *each), len(own))
                for each in requests
            ]
            answers += [graph.call(joined, *each) for each in zip(own, *by_district, strict=True)]
        return list(zip(sizes, graph.finish(answers), strict=True))

    def _as_array(self, x: Any) -> Any:
        if isinstance(x, np.ndarray | list):
            x = da.from_array(np.atleast_2d(x), chunks=(_BLOCK_ROWS, -1))
        elif isinstance(x, pd.DataFrame):
            x = dd.from_pandas(x, chunksize=_BLOCK_ROWS, sort=False)
        queries = coordinates(x, self._catalogue.names, "queries")
        if (width := queries.shape[1]) != self.dims:
            raise InputError(
                f"wrong width: {width} coordinates in the queries, and the set has {self.dims}"
            )
        return with_known_rows(queries)


def _radii(r: Any, sizes: tuple[int, ...]) -> list[Any]:
    if np.ndim(r) == 0:
        return [non_negative(r, "r")] * len(sizes)
    return blocks_of(beside(r, sizes, "r"))


def _waves(sizes: Sequence[int], most_rows: int) -> Iterator[slice]:
    """Runs of blocks with at most so many rows, unless one block has more."""
    start = rows = 0
    for block, size in enumerate(sizes):
        rows += size
        if block > start and rows > most_rows:
            yield slice(start, block)
            start, rows = block, size
    yield slice(start, len(sizes))


def _array(answers: list[tuple[int, Any]], field: int, dtype: type, *row_shape: int) -> Any:
    shape = tuple(map(int, row_shape))
    blocks = [da.from_delayed(answer[field], (size, *shape), dtype) for size, answer in answers]
    return da.concatenate(blocks)
