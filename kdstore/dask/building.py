"""Build a shard set: sample the blocks, deal their rows into regions, and index each region."""

import math
import os
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np

from kdstore.dask import build_tasks
from kdstore.dask.blocks import beside, blocks_of, coordinates, with_known_rows
from kdstore.dask.build_tasks import Plan
from kdstore.dask.catalogue import Catalogue
from kdstore.dask.folder import keep_only, staging_folder
from kdstore.dask.graph import Graph
from kdstore.dask.regions import MAX_SHARDS, Regions, as_searched
from kdstore.dask.shards import ShardSet
from kdstore.errors import InputError
from kdstore.index.bulk import parse_memory
from kdstore.index.search.arguments import count_of
from kdstore.metrics import Mahalanobis, Metric, Space, resolve
from kdstore.tree.layout import Array

_SHARD_BYTES = 500e6  # by default; a worker holds a shard's points while it builds it
_USUAL_SHARDS = 16
_SAMPLE_VALUES = 1 << 20
_SAMPLES_PER_SHARD = 256


def build(
    path: str | os.PathLike[str],
    points: Any,
    *,
    shards: int | None = None,
    ids: Any = None,
    columns: Sequence[str] = (),
    metric: str | Metric = "euclidean",
    memory: str | int = "2GB",
    overwrite: bool = False,
) -> ShardSet:
    """Write spatially disjoint indexes into a folder. The set appears whole or not at all.

    Args:
        path: the folder, which this process and every worker must reach by the same name.
        points: a 2-D Dask array or a Dask data frame of numbers. It is computed more than once.
        shards: how many; by default, enough to keep each under about 500 MB.
        ids: unique integers, or the name of the frame's column of them. By default, row numbers.
        columns: names of the frame's columns to store in the shards. They are not coordinates.
        metric: as for `kdstore.build`.
        memory: how much each shard's build may use, besides the shard's points.
        overwrite: replace a set that is in the folder.
    """
    folder, memory, distance = os.path.abspath(path), parse_memory(memory), resolve(metric)
    if shards is not None and count_of(shards, "shards") > MAX_SHARDS:
        raise InputError(f"a set may have at most {MAX_SHARDS} shards, not {shards}")
    id_name = ids if isinstance(ids, str) else None
    stored = [columns] if isinstance(columns, str) else list(columns)
    names = _coordinate_names(points, stored if id_name is None else [*stored, id_name])
    array = coordinates(points, names, "points")
    if not (dims := int(array.shape[1])):
        raise InputError("the points have no coordinates")
    blocks = blocks_of(array if names is None else points)
    estimating = isinstance(distance, Mahalanobis) and distance.cov is None
    # Until there is a sample, the space only checks points.
    unfitted = _fit(Mahalanobis(np.eye(dims)) if estimating else distance, np.empty((0, dims)))
    plan = Plan(dims, names, id_name, stored, unfitted.pack(), memory)

    with staging_folder(folder, overwrite) as staging:
        sizes, sample, positions = _survey(plan, blocks, array.chunks[0], shards)
        if estimating:
            distance = _estimated(with_known_rows(array))
        space = _fit(distance, sample)
        plan = plan._replace(packed_space=space.pack())
        if shards is None:
            needed = math.ceil(sum(sizes) * (dims + 1) * 8 / _SHARD_BYTES)
            shards = min(max(needed, min(len(blocks), _USUAL_SHARDS)), MAX_SHARDS)
        regions = Regions.dividing(as_searched(space, sample), positions, shards, space)
        listed = _write_shards(plan, regions, blocks, sizes, ids, staging)
        keep_only(staging, [shard.file for shard in listed])
        catalogue = Catalogue.of(folder, dims, names, space, regions, listed)
        catalogue.commit()
    return ShardSet(catalogue)


def _coordinate_names(points: Any, others: list[str]) -> list[str] | None:
    if not isinstance(points, dd.DataFrame):
        if others:
            raise InputError(f"{others[0]!r} names a column, but the points are not a data frame")
        return None
    given = list(map(str, points.columns))
    for name in others:
        if name not in given:
            raise InputError(f"the points have no column {name!r}")
    return [name for name in given if name not in others]


def _fit(metric: Metric, sample: Array) -> Space:
    return Space.fit(metric, None, (False,) * sample.shape[1], lambda: [sample] * bool(len(sample)))


def _estimated(array: Any) -> Mahalanobis:
    if array.shape[0] <= array.shape[1]:
        return Mahalanobis()  # whose fit says that there are too few points
    return Mahalanobis(da.cov(array.astype(np.float64), rowvar=False).compute())


def _survey(
    plan: Plan, blocks: list[Any], known_sizes: Sequence[float], shards: int | None
) -> tuple[tuple[int, ...], Array, Array]:
    """Check and count the rows of each block. Returns the counts, a sample, and its row numbers."""
    wanted = max(_SAMPLE_VALUES // max(plan.dims, 16), _SAMPLES_PER_SHARD * (shards or 16))
    graph, each = Graph(), max(2 * wanted // len(blocks), 64)
    firsts = np.cumsum([0, *known_sizes]).tolist()  # NaN after a block of unknown size
    shared = graph.share(plan)
    tasks = [
        graph.call(build_tasks.survey, shared, block, number, firsts[number], each)
        for number, block in enumerate(blocks)
    ]
    sizes, rows, samples = zip(*dask.compute(graph.finish(tasks))[0], strict=True)
    total, first = max(sum(sizes), 1), 0
    chosen, positions = [], []
    for size, its_rows, its_sample in zip(sizes, rows, samples, strict=True):
        # Each block counts by its size, even if that takes some of its sample twice.
        share = min(size, math.ceil(wanted * size / total))
        picks = np.arange(share) * len(its_rows) // max(share, 1)
        chosen.append(its_sample[picks])
        positions.append(first + its_rows[picks])
        first += size
    return sizes, np.concatenate(chosen), np.concatenate(positions)


def _write_shards(
    plan: Plan, regions: Regions, blocks: list[Any], sizes: tuple[int, ...], ids: Any, staging: str
) -> list[Any]:
    count, firsts = len(regions.leaves), np.cumsum([0, *sizes[:-1]]).tolist()
    id_blocks = [None] * len(blocks)
    if ids is not None and plan.id_name is None:
        id_blocks = blocks_of(beside(ids, sizes, "ids"))
    graph = Graph()
    shared = graph.share(plan), graph.share(regions)
    dealt = [
        graph.items(graph.call(build_tasks.deal, *shared, *each), count)
        for each in zip(blocks, id_blocks, firsts, sizes, strict=True)
    ]
    written = [
        graph.call(build_tasks.write_shard, shared[0], staging, shard, *pieces)
        for shard, pieces in enumerate(zip(*dealt, strict=True))
    ]
    return list(dask.compute(graph.finish(written))[0])
