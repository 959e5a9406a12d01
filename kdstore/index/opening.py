"""The two ways to get an index. What writes is imported late, so that a reader starts sooner."""

import os
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

from kdstore.errors import IndexExistsError, IndexNotFoundError, InputError
from kdstore.index.handle import Index, Writing
from kdstore.metrics import Metric, resolve
from kdstore.storage import Version, lock
from kdstore.storage.version import absolute

if TYPE_CHECKING:
    from kdstore.index.bulk import Progress

PathLike: TypeAlias = str | os.PathLike[str]


def build(
    path: PathLike,
    points: Any,
    *,
    ids: Any = None,
    columns: Any = None,
    metric: str | Metric = "euclidean",
    scale: str | None = None,
    split: str = "variance",
    memory: int | str = "2GB",
    overwrite: bool = False,
    workers: int | None = None,
    progress: "Progress | None" = None,
    attrs: Mapping[str, str] | None = None,
    spill_dir: PathLike | None = None,
) -> Index:
    """Write an index file, and return it open for reading. It appears whole or not at all.

    Args:
        path: the file to write.
        points: a 2-D array-like, a table (a data frame or a dict of columns), or an iterator of
            either. Text columns are nominal coordinates.
        ids: unique integers from 0 to 2**63 - 1, or the name of the table's column of them.
            By default 0, 1, 2...
        columns: `{name: values}` to store with the points, or names of the table's columns.
        metric: a name such as "cosine", or an object such as `kdstore.Minkowski(3)`.
        scale: "standard" or "minmax", fitted now and applied to every later point and query.
        split: "variance" for the axis that varies most, or "cycle" for the axes in turn.
        memory: how much the build may use, such as "512MB". The rest goes to spill files.
        overwrite: replace an existing file. Its readers keep their snapshots.
        workers: threads; by default, the cores that this process may use.
        progress: called as `progress(phase, share)`, where the share is None if it is unknown.
        attrs: notes to keep in the file, as text by name.
        spill_dir: the folder for spill files; by default, that of the index.
    """
    from kdstore.index.bulk import Budget, parse_memory
    from kdstore.index.inputs.intake import Intake
    from kdstore.index.writing.building import write_index

    path = absolute(path)
    budget = Budget(parse_memory(memory), spill_folder(path, spill_dir), workers, progress)
    distance = resolve(metric)
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function of a phase and a share, not {progress!r}")
    # Storage decides these at the end; asking now spares reading a long input for nothing.
    if not overwrite and os.path.exists(path):
        raise IndexExistsError(f"{path} exists. Choose another path, or give overwrite=True.")
    if not os.path.isdir(folder := os.path.dirname(path)):
        raise IndexNotFoundError(f"There is no folder {folder}")
    intake = Intake(points, ids, columns)
    return Index(
        write_index(
            path,
            intake,
            metric=distance,
            scale=scale,
            split=split,
            attrs=attrs,
            overwrite=overwrite,
            budget=budget,
        )
    )


def open_index(
    path: PathLike,
    mode: str = "r",
    *,
    timeout: float = 30,
    memory: int | str = "2GB",
    spill_dir: PathLike | None = None,
) -> Index:
    """Open an index at its newest commit. This costs the same at any size, and takes no lock.

    Args:
        path: the index file.
        mode: "r" to read, or "r+" to add, delete and rebuild as well.
        timeout: the seconds that a change waits for another writer before a `TimeoutError`.
        memory: how much a change may use.
        spill_dir: the folder for its spill files; by default, that of the index.
    """
    if not isinstance(mode, str) or mode not in ("r", "r+"):
        raise InputError(f"mode must be 'r' or 'r+', not {mode!r}; kdstore.build makes a new index")
    if not isinstance(timeout, Real) or not timeout >= 0:
        raise InputError(f"timeout must be a number of seconds, 0 or more, not {timeout!r}")
    version = Version.open(path)
    if mode == "r":
        return Index(version)
    from kdstore.index.bulk import Budget, parse_memory
    from kdstore.index.writing.transaction import Transaction

    lock.prepare()
    budgets = partial(Budget, parse_memory(memory), spill_folder(version.path, spill_dir), None)
    return Index(version, Writing(float(timeout), partial(Transaction, budgets=budgets)))


def spill_folder(path: str, spill_dir: PathLike | None) -> str:
    if spill_dir is None:
        return os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder := absolute(spill_dir)):
        raise IndexNotFoundError(f"There is no folder {folder} for spill files")
    return folder
