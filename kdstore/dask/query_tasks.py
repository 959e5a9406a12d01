"""What the workers do for a query. A request is a tuple of arrays: rows, points, and any radii."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kdstore.dask.blocks import as_floats
from kdstore.dask.catalogue import Catalogue
from kdstore.dask.regions import rows_by_group
from kdstore.dask.search import Arrays, Searcher
from kdstore.index.search.arguments import radii_of

Question: TypeAlias = Callable[..., Arrays]  # a method of Searcher

DENSE = 4
"""A block that has this many times its fair share of queries in a district reads it well alone."""


def request(catalogue: Catalogue, block: Any, first: int, r: Any = None) -> Arrays:
    queries = as_floats(block).astype(np.float64, copy=False)
    catalogue.space.check(queries, first, "query row")
    rows = np.arange(first, first + len(queries))
    if r is None:
        return rows, queries
    return rows, queries, np.broadcast_to(radii_of(r, len(rows)), len(rows)).copy()


def answer(catalogue: Catalogue, question: Question, *requests: Arrays) -> list[Arrays]:
    searcher = Searcher(catalogue)
    return [question(searcher, *each) for each in requests]


def answer_block(catalogue: Catalogue, question: Question, *block: Any) -> Arrays:
    return question(Searcher(catalogue), *request(catalogue, *block))


def route(catalogue: Catalogue, question: Question, districts: int, *block: Any) -> list[Arrays]:
    """The answer to a block's queries in districts where it is dense, then a request for each."""
    searcher, whole = Searcher(catalogue), request(catalogue, *block)
    homes = searcher.homes(*whole[:2]).astype(np.int64) * districts // len(catalogue.shards)
    is_dense = np.bincount(homes, minlength=districts) * districts > DENSE * len(homes)
    targets = np.where(is_dense[homes], 0, homes + 1).astype(np.uint16)
    own, *others = (
        tuple(array.take(rows, axis=0) for array in whole)
        for rows in rows_by_group(targets, districts + 1)
    )
    return [question(searcher, *own), *others]


def as_frame(hits: Arrays) -> Any:
    return pd.DataFrame(dict(zip(("query", "id", "distance"), hits, strict=True)), copy=False)
