"""What the workers do for a build. Any of these tasks may run twice."""

import math
import os
import uuid
from typing import Any, NamedTuple, Self

import numpy as np

from kdstore.dask.blocks import as_floats
from kdstore.dask.catalogue import Shard
from kdstore.dask.regions import Regions, as_searched, rows_by_group
from kdstore.errors import InputError
from kdstore.index.bulk import Budget
from kdstore.index.bulk.sorting import refuse_repeats
from kdstore.index.inputs.intake import Intake
from kdstore.index.inputs.sources import Column
from kdstore.index.values import cast_exactly
from kdstore.index.writing.building import write_index
from kdstore.metrics import Mahalanobis, Metric, Space
from kdstore.tree.layout import Array

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)

Piece = tuple[Any, Array, Array]
"""What a block gives a shard: rows, their ids, and the ids that this shard checks for repeats."""


class Plan(NamedTuple):
    """What the tasks of one build have in common."""

    dims: int
    names: list[str] | None
    id_name: str | None
    columns: list[str]
    packed_space: dict[str, Any]
    memory: int

    @property
    def space(self) -> Space:
        return Space.unpack(self.packed_space, (False,) * self.dims)

    @property
    def metric(self) -> Metric:
        metric = self.space.metric
        return _Whitened.unpack(metric.pack()) if isinstance(metric, Mahalanobis) else metric


class _Whitened(Mahalanobis):
    """Keeps the set's centre, so that equal points in different shards round alike, and tie."""

    def fitted(self, *_: Any) -> Self:
        return self


def survey(plan: Plan, block: Any, number: int, first: float, size: int) -> tuple[Any, ...]:
    """Check a block. Returns its length, some of its row numbers, and their points."""
    points = as_floats(block, plan.names)
    row, what = (0, f"partition {number}, row") if math.isnan(first) else (int(first), "row")
    plan.space.check(points, row, what)
    if plan.names is None:
        cast_exactly(np.asarray(block), points.dtype, "points", row)
    for name in plan.names or ():
        values = block.rename(columns=str)[name].to_numpy()
        cast_exactly(values, points.dtype, f"column {name!r} in partition {number}", 0)
    random = np.random.default_rng(number)
    rows = np.sort(random.choice(len(points), min(size, len(points)), replace=False))
    return len(points), rows, points[rows]


def deal(plan: Plan, regions: Regions, block: Any, ids: Any, first: int, size: int) -> list[Piece]:
    if len(block) != size:
        raise InputError("the points changed between two passes over them; persist them first")
    shards, points = len(regions.leaves), as_floats(block, plan.names)
    homes = regions.homes(as_searched(plan.space, points), np.arange(first, first + size))
    groups = rows_by_group(homes, shards)
    if plan.names is None:
        block = points
    else:
        block = block.rename(columns=str).reset_index(drop=True)
        ids = ids if plan.id_name is None else block[plan.id_name]
    if ids is None:
        return [(block.take(rows, axis=0), rows + first, rows[:0].copy()) for rows in groups]
    ids = Column(ids, "ids").read_ids(0, size, first)
    # Ids are dealt by a hash too, so that one task sees all the copies of an id.
    hashes = (ids.view(np.uint64) * _GOLDEN_RATIO >> np.uint64(32)) % np.uint64(shards)
    return [
        (block.take(rows, axis=0), ids[rows], ids[checked])
        for rows, checked in zip(
            groups, rows_by_group(hashes.astype(np.uint16), shards), strict=True
        )
    ]


def write_shard(plan: Plan, staging: str, number: int, *pieces: Piece) -> Shard:
    """Each attempt writes a file of its own, so a retried or a duplicated task harms nothing."""
    blocks, ids, checked = zip(*pieces, strict=True)
    refuse_repeats(np.sort(np.concatenate(checked)))
    name, space = f"{number:04}-{uuid.uuid4().hex[:8]}.h5", plan.space
    # The first block fixes the types of the columns, which an empty one may not show.
    filled = [block for block in blocks if len(block)]
    box = np.tile((np.inf, -np.inf), (space.embedded_dims or plan.dims, 1))
    for block in filled:
        for axis, values in enumerate(as_searched(space, as_floats(block, plan.names)).T):
            box[axis] = values.min(initial=box[axis, 0]), values.max(initial=box[axis, 1])
    intake = Intake(
        iter(filled or blocks[:1]), plan.id_name or np.concatenate(ids), plan.columns or None
    )
    version = write_index(
        os.path.join(staging, name),
        intake,
        metric=plan.metric,
        scale=None,
        split="variance",
        attrs=None,
        overwrite=False,
        budget=Budget(plan.memory, staging, workers=1),  # the threads are Dask's to give out
    )
    file = os.path.join(os.path.basename(staging), name)
    return Shard(file, sum(map(len, filled)), version.generation, box.tolist())
