"""Build a shard set: sample the blocks, deal their rows into regions, and index each region."""

import contextlib
import glob
import math
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.delayed import delayed

from kdstore import index
from kdstore.dask.blocks import as_floats, beside, blocks_of, coordinates, with_known_rows
from kdstore.dask.catalogue import FILE_NAME, Catalogue, Shard
from kdstore.dask.regions import MAX_SHARDS, Regions, as_searched
from kdstore.dask.shards import ShardSet
from kdstore.errors import IndexExistsError, InputError, StorageError
from kdstore.index.bulk import parse_memory
from kdstore.index.bulk.sorting import refuse_repeats
from kdstore.index.inputs.sources import Column
from kdstore.index.search.arguments import count_of
from kdstore.metrics import Mahalanobis, Metric, Space, resolve
from kdstore.storage import disk
from kdstore.storage.lock import WriterLock
from kdstore.tree.layout import Array

_SHARD_BYTES = 500e6  # by default; a worker holds a shard's points while it builds it
_SAMPLE_VALUES = 1 << 20
_BUILD_FOLDERS = "build-" + "[0-9a-f]" * 32


class _Piece(NamedTuple):
    """The rows of one block that belong to one shard."""

    rows: Any
    ids: Array | None  # None if they are a column of the rows


class _Job:
    """What the tasks of one build have in common."""

    def __init__(self, points: Any, ids: Any, columns: Sequence[str], metric: Metric) -> None:
        self.id_name = ids if isinstance(ids, str) else None
        self.columns = [columns] if isinstance(columns, str) else list(columns)
        self.names: list[str] | None = None
        others = [*self.columns, *filter(None, [self.id_name])]
        if isinstance(points, dd.DataFrame):
            given = list(map(str, points.columns))
            for name in set(others) - set(given):
                raise InputError(f"the points have no column {name!r}")
            self.names = [name for name in given if name not in others]
        elif others:
            raise InputError(f"{others[0]!r} names a column, but the points are not a data frame")
        array = coordinates(points, self.names, "points")
        self.dims = int(array.shape[1])
        if not self.dims:
            raise InputError("the points have no coordinates")
        if isinstance(metric, Mahalanobis) and metric.cov is None:
            cov = da.cov(with_known_rows(array).astype(np.float64), rowvar=False)
            metric = Mahalanobis(cov.compute())
        self.metric = metric
        self.fit(np.empty((0, self.dims)))

    def fit(self, sample: Array) -> None:
        space = Space.fit(self.metric, None, (False,) * self.dims, lambda: [sample])
        self.packed_space = space.pack()

    @property
    def space(self) -> Space:
        return Space.unpack(self.packed_space, (False,) * self.dims)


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
    """Write a Dask array or data frame as shards in a folder that every worker can reach.

    `ids` is an array, or names a column as `columns` do; by default, ids are row numbers.
    `memory` is that of each shard's build. The points are computed twice.
    """
    folder, memory = os.path.abspath(path), parse_memory(memory)
    if shards is not None and count_of(shards, "shards") > MAX_SHARDS:
        raise InputError(f"a set may have at most {MAX_SHARDS} shards, not {shards}")
    job = _Job(points, ids, columns, resolve(metric))
    with _new_version(folder, overwrite) as staging, Catalogue.draft(folder, overwrite) as draft:
        if job.names is None:
            points = coordinates(points, None, "points")
        blocks = blocks_of(points)
        sizes, regions = _survey(job, blocks, shards)
        id_blocks = [None] * len(blocks)
        if ids is not None and job.id_name is None:
            id_blocks = blocks_of(beside(ids, da.empty(sum(sizes), chunks=(sizes,)), "ids"))
        count, firsts = len(regions.leaves), np.cumsum([0, *sizes]).tolist()
        shared = delayed(job, traverse=False), delayed(regions, traverse=False)
        deal = delayed(_deal, nout=count)
        dealt = [
            list(deal(*shared, block, id_block, first, size))
            for block, id_block, first, size in zip(blocks, id_blocks, firsts, sizes, strict=False)
        ]
        write = delayed(_write_shard)
        written = [
            write(shared[0], staging, shard, memory, *pieces)
            for shard, pieces in enumerate(zip(*dealt, strict=True))
        ]
        checks = [] if ids is None else _id_checks(job, blocks, id_blocks, firsts, count)
        listed = [Shard(*shard) for shard in dask.compute(written, checks)[0]]
        _keep_only(staging, listed)
        record = {
            "dims": job.dims,
            "names": job.names,
            "space": job.packed_space,
            "splits": regions.splits,
            "leaves": regions.leaves,
            "shards": listed,
        }
        catalogue = Catalogue(folder, record)
        catalogue.commit(draft)
    return ShardSet(catalogue)


@contextlib.contextmanager
def _new_version(folder: str, overwrite: bool) -> Iterator[str]:
    """A fresh folder for shards. Afterwards, only the one that the catalogue lists is left."""
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise IndexExistsError(f"{folder} exists, and is not a folder")
    if not os.path.isdir(parent := os.path.dirname(folder)):
        raise InputError(f"there is no folder {parent}")
    with WriterLock(os.path.realpath(folder), timeout=30):
        is_new = not os.path.exists(folder)
        if not overwrite and os.path.exists(os.path.join(folder, FILE_NAME)):
            raise IndexExistsError(f"{folder} holds a set. Choose another path, or overwrite it.")
        staging = os.path.join(folder, f"build-{uuid.uuid4().hex}")
        os.makedirs(staging)
        disk.sync_folder(parent)
        try:
            yield staging
        finally:
            _remove_unlisted(folder, staging)
            if is_new and not os.listdir(folder):
                os.rmdir(folder)


def _remove_unlisted(folder: str, staging: str) -> None:
    unlisted = set(glob.glob(os.path.join(glob.escape(folder), _BUILD_FOLDERS)))
    try:
        unlisted.discard(os.path.dirname(Catalogue.read(folder).path(0)))
    except FileNotFoundError:
        pass
    except CorruptIndexError:
        unlisted = {staging}  # the others may be all that is left of a damaged set
    for stale in unlisted:
        shutil.rmtree(stale, ignore_errors=True)


def _keep_only(staging: str, shards: list[Shard]) -> None:
    """Remove what retried tasks left, and make sure that the workers wrote where we look."""
    wanted = {os.path.basename(shard.file) for shard in shards}
    present = set(os.listdir(staging))
    if not wanted <= present:
        raise InputError(f"the workers do not share {os.path.dirname(staging)} with this process")
    for name in present - wanted:
        with contextlib.suppress(FileNotFoundError):
            os.remove(os.path.join(staging, name))
    disk.sync_folder(os.path.dirname(staging))


def _survey(job: _Job, blocks: list[Any], shards: int | None) -> tuple[tuple[int, ...], Regions]:
    """Check and count the rows of each block, and draw the regions from a sample."""
    wanted = max(_SAMPLE_VALUES // max(job.dims, 16), 4096)
    shared, each = delayed(job, traverse=False), max(2 * wanted // len(blocks), 64)
    tasks = [delayed(_sample)(shared, block, number, each) for number, block in enumerate(blocks)]
    sizes, rows, samples = zip(*dask.compute(*tasks), strict=True)
    total, first = sum(sizes), 0
    chosen, positions = [], []
    for size, its_rows, its_sample in zip(sizes, rows, samples, strict=True):
        # Each block counts by its size, even if that takes some of its sample twice.
        share = min(size, math.ceil(wanted * size / max(total, 1)))
        picks = np.arange(share) * len(its_rows) // max(share, 1)
        chosen.append(its_sample[picks])
        positions.append(first + its_rows[picks])
        first += size
    sample = np.concatenate(chosen)
    job.fit(sample)
    if shards is None:
        needed = math.ceil(total * (job.dims + 1) * 8 / _SHARD_BYTES)
        shards = min(max(needed, min(len(blocks), 16)), MAX_SHARDS)
    searched = as_searched(job.space, sample)
    return sizes, Regions.dividing(searched, np.concatenate(positions), shards, job.space)


def _sample(job: _Job, block: Any, number: int, size: int) -> tuple[int, Array, Array]:
    points = as_floats(block, job.names)
    job.space.check(points, what=f"block {number}, row")
    random = np.random.default_rng(number)
    rows = np.sort(random.choice(len(points), min(size, len(points)), replace=False))
    return len(points), rows, points[rows]


def _deal(job: _Job, regions: Regions, block: Any, ids: Any, first: int, size: int) -> list[_Piece]:
    if len(block) != size:
        raise InputError("the points changed between two passes over them; persist them first")
    homes = regions.homes(as_searched(job.space, as_floats(block, job.names)), first)
    ids = None if ids is None else _read_ids(ids, first)
    return [
        _Piece(
            block.take(rows, axis=0),
            None if job.id_name else rows + first if ids is None else ids[rows],
        )
        for rows in regions.rows_by_shard(homes)
    ]


def _write_shard(job: _Job, staging: str, shard: int, memory: int, *pieces: _Piece) -> Shard:
    """Each attempt writes a file of its own, so a retried or a duplicated task harms nothing."""
    name = f"{shard:04}-{uuid.uuid4().hex[:8]}.h5"
    space = job.space
    box = np.tile((np.inf, -np.inf), (space.embedded_dims or job.dims, 1))
    for piece in pieces:
        for axis, values in enumerate(as_searched(space, as_floats(piece.rows, job.names)).T):
            box[axis] = values.min(initial=box[axis, 0]), values.max(initial=box[axis, 1])
    with index.build(
        os.path.join(staging, name),
        (piece.rows for piece in pieces),
        ids=job.id_name or np.concatenate([piece.ids for piece in pieces]),
        columns=job.columns or None,
        metric=job.metric,
        memory=memory,
        workers=1,  # the threads are Dask's to give out
    ) as built:
        file = os.path.join(os.path.basename(staging), name)
        return Shard(file, len(built), built.generation, box.tolist())


def _id_checks(
    job: _Job, blocks: list[Any], id_blocks: list[Any], firsts: list[int], groups: int
) -> list[Any]:
    """Tasks that find an id given twice, whichever shards its points went to."""
    if job.id_name is not None:
        id_blocks = [block[job.id_name] for block in blocks]
    group = delayed(_group_ids, nout=groups)
    grouped = [list(group(ids, first, groups)) for ids, first in zip(id_blocks, firsts, strict=False)]
    return [delayed(_require_distinct)(*pieces) for pieces in zip(*grouped, strict=True)]


def _group_ids(block: Any, first: int, groups: int) -> list[Array]:
    ids = _read_ids(block, first)
    hashed = (ids.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) % groups
    return [ids[rows] for rows in rows_by_group(hashed.astype(np.uint16), groups)]


def _require_distinct(*pieces: Array) -> None:
    refuse_repeats(np.sort(np.concatenate(pieces)))


def _read_ids(block: Any, first: int) -> Array:
    return Column(block, "ids").read_ids(0, len(block), first)
