"""A set of shards, and the Dask graphs that query it."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.delayed import delayed

from kdstore.dask import tasks
from kdstore.dask.blocks import beside, blocks_of, coordinates, with_known_rows
from kdstore.dask.catalogue import Catalogue
from kdstore.errors import InputError
from kdstore.index.search import Neighbours
from kdstore.index.search.arguments import count_of, non_negative

# One task answers a shard's queries from many blocks, so that one worker reads the shard, once.
_BLOCKS_AT_ONCE = 32
_BYTES_AT_ONCE = 256 << 20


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
        """The k nearest points: Dask arrays `(distances, ids)` of shape (m, k), in x's blocks."""
        search = _Search(self._catalogue, x)
        at_home, onward = search.nearest(k, max_distance)
        merge = delayed(tasks.merge_nearest, nout=2)
        far = search.ask(tasks.nearest, onward, k, k, max_distance)
        merged = [merge(own, *answers) for own, answers in zip(at_home, far, strict=True)]
        distances, ids = zip(*merged, strict=True)
        return Neighbours(search.array(distances, np.float64, k), search.array(ids, np.int64, k))

    def shards_touched(self, x: Any, k: int = 1, *, max_distance: float = math.inf) -> Any:
        """A Dask array of how many shards `query` would ask for each point."""
        search = _Search(self._catalogue, x)
        _, onward = search.nearest(k, max_distance)
        count = delayed(tasks.count_visits)
        counts = [count(size, *asked) for size, asked in zip(search.sizes, onward, strict=True)]
        return search.array(counts, np.int64)

    def query_radius(self, x: Any, r: Any) -> Any:
        """Every point within `r`, one number or one for each query, as a Dask data frame.

        Its columns are query (a row number of x), id and distance, sorted by query, then distance.
        """
        search = _Search(self._catalogue, x)
        answers = search.ask(tasks.within, search.in_reach(r), 1)
        merge = delayed(tasks.merge_hits)
        frames = [merge(first, *hits) for first, hits in zip(search.firsts, answers, strict=True)]
        return dd.from_delayed(frames, meta=tasks.merge_hits(0), verify_meta=False)

    def count_radius(self, x: Any, r: Any) -> Any:
        """A Dask array of how many points are within `r` of each query."""
        search = _Search(self._catalogue, x)
        answers = search.ask(tasks.count_within, search.in_reach(r), 1)
        add = delayed(tasks.add_counts)
        counts = [add(size, *parts) for size, parts in zip(search.sizes, answers, strict=True)]
        return search.array(counts, np.int64)


class _Search:
    """Builds one query's graph. Requests and answers are listed by block, then by shard."""

    def __init__(self, catalogue: Catalogue, x: Any) -> None:
        if isinstance(x, np.ndarray):
            x = da.from_array(x)
        self._queries = with_known_rows(coordinates(x, catalogue.names, "queries"))
        if (width := self._queries.shape[1]) != catalogue.dims:
            raise InputError(
                f"wrong width: {width} coordinates in the queries, and the set has {catalogue.dims}"
            )
        self._shards, self._dims = len(catalogue.shards), catalogue.dims
        self._catalogue = delayed(catalogue, traverse=False)
        self.sizes: tuple[int, ...] = self._queries.chunks[0]
        self.firsts = [0, *itertools.accumulate(self.sizes)][:-1]
        check = delayed(tasks.checked)
        self._blocks = [
            check(self._catalogue, block, first)
            for block, first in zip(blocks_of(self._queries), self.firsts, strict=True)
        ]

    def nearest(self, k: int, max_distance: float) -> tuple[list[Any], list[Sequence[Any]]]:
        """The answers from each query's own shard, and the requests that they leave to make."""
        k, max_distance = count_of(k, "k"), non_negative(max_distance, "max_distance")
        requests = self._route(tasks.to_home, self.firsts)
        answers = self.ask(tasks.nearest, requests, k, k, max_distance)
        join = delayed(tasks.join_nearest)
        at_home = [join(size, k, *own) for size, own in zip(self.sizes, answers, strict=True)]
        limits = [max_distance] * len(at_home)
        return at_home, self._route(tasks.to_others, self.firsts, at_home, limits)

    def in_reach(self, r: Any) -> list[Sequence[Any]]:
        if np.ndim(r) == 0:
            radii = [non_negative(r, "r")] * len(self.sizes)
        else:
            radii = blocks_of(beside(r, self._queries, "r"))
        return self._route(tasks.to_all_in_reach, radii)

    def ask(
        self, answer: Callable[..., Any], requests: list[Sequence[Any]], found: int, *options: Any
    ) -> list[Sequence[Any]]:
        """Have the shards answer requests, of which each row finds about `found` points."""
        answers: list[Sequence[Any]] = []
        for wave in self._waves(8 * self._dims + 16 * found):
            visit = delayed(tasks.visit, nout=len(wave))
            by_shard = [
                visit(self._catalogue, shard, answer, options, *(requests[b][shard] for b in wave))
                for shard in range(self._shards)
            ]
            answers += zip(*by_shard, strict=True)
        return answers

    def array(self, blocks: Sequence[Any], dtype: type, *row_shape: int) -> Any:
        return da.concatenate(
            [
                da.from_delayed(block, (size, *map(int, row_shape)), dtype)
                for block, size in zip(blocks, self.sizes, strict=True)
            ]
        )

    def _route(self, route: Callable[..., Any], *per_block: Sequence[Any]) -> list[Sequence[Any]]:
        task = delayed(route, nout=self._shards)
        return [
            list(task(self._catalogue, *arguments))
            for arguments in zip(self._blocks, *per_block, strict=True)
        ]

    def _waves(self, row_bytes: int) -> Iterator[range]:
        """Runs of blocks whose answers one task can hold, even if they all come from its shard."""
        start = held = 0
        for block, size in enumerate(self.sizes):
            held += size * row_bytes
            if block > start and (held > _BYTES_AT_ONCE or block - start == _BLOCKS_AT_ONCE):
                yield range(start, block)
                start, held = block, size * row_bytes
        yield range(start, len(self.sizes))
