"""An open index: a snapshot that can move to newer commits, and the way to make them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, NoReturn, Self, TypeVar, cast

import numpy as np

from kdstore.errors import InputError
from kdstore.index.search import Searching
from kdstore.index.stored.snapshot import Rows, Snapshot
from kdstore.index.values import Array, DType, Ints, type_name
from kdstore.storage import FORMAT_VERSION, Draft, Version

if TYPE_CHECKING:
    from pathlib import Path

    from kdstore.index.bulk import Progress
    from kdstore.index.writing.transaction import Transaction

T = TypeVar("T")
Handle = TypeVar("Handle", bound="Index")


class Writing(NamedTuple):
    """What a writer was opened with."""

    timeout: float
    begin: Callable[[Draft, Snapshot], Transaction]


class _Closed:
    """Stands in for the snapshot of a closed index, so that an open one checks nothing."""

    def __getattr__(self, name: str) -> NoReturn:
        raise InputError("the index is closed")


class Index(Searching):
    """An index file, as of one commit. `kdstore.build` and `kdstore.open` return one.

    It is safe to share between threads, survives fork, and pickles as a reference to its file.
    """

    def __init__(self, version: Version, writing: Writing | None = None) -> None:
        self._path = version.path
        self._snapshot = Snapshot(version)
        self._writing = writing
        self._transactions: dict[tuple[int, int], Transaction] = {}

    @property
    def path(self) -> Path:
        from pathlib import Path

        return Path(self._path)

    @property
    def mode(self) -> str:
        return "r+" if self._writing else "r"

    @property
    def generation(self) -> int:
        """A number that rises with every commit."""
        return self._snapshot.generation

    @property
    def dims(self) -> int:
        return self._snapshot.schema.dims

    @property
    def dtype(self) -> DType:
        """The type that coordinates are stored in: float32 or float64."""
        return self._snapshot.schema.dtype

    @property
    def metric(self) -> str:
        return self._snapshot.schema.space.metric.name

    @property
    def transformed(self) -> bool:
        """Whether the tree divides transformed points, as it does for cosine or haversine."""
        return self._snapshot.schema.space.embedded_dims is not None

    @property
    def names(self) -> tuple[str, ...] | None:
        """The names of the coordinates, if the index was built from a table."""
        return self._snapshot.schema.names

    @property
    def nominal(self) -> tuple[bool, ...]:
        """For each axis, whether it holds categories."""
        return self._snapshot.schema.nominal

    @property
    def id_name(self) -> str | None:
        """The table column that gave the ids, if one did."""
        return self._snapshot.schema.form.id_name

    @property
    def columns(self) -> dict[str, DType]:
        """The type of each stored column. Text has the type object."""
        return dict(self._snapshot.schema.columns)

    @property
    def attrs(self) -> dict[str, str]:
        return dict(self._snapshot.schema.attrs)

    def __len__(self) -> int:
        return self._snapshot.count

    def __repr__(self) -> str:
        if isinstance(self._snapshot, _Closed):
            return f"<kdstore.Index {self._path!r}, closed>"
        return (
            f"<kdstore.Index {self._path!r}: {len(self):,} points, {self.dims}-D, {self.metric}, "
            f"generation {self.generation}, mode {self.mode!r}>"
        )

    def info(self) -> dict[str, Any]:
        """Facts about the index and its file, as values that JSON can hold."""
        snapshot = self._snapshot
        schema, version, space = snapshot.schema, snapshot.version, snapshot.schema.space
        deleted = sum(segment.deletions.count for segment in snapshot.segments)
        labels = schema.names or range(schema.dims)
        return {
            "points": snapshot.count,
            "dims": schema.dims,
            "metric": space.metric.name,
            "metric_parameters": space.parameters,
            "segments": len(snapshot.segments),
            "generation": snapshot.generation,
            "deleted": deleted,
            "reclaimable_bytes": version.dead_bytes + snapshot.deleted_bytes(),
            "file_bytes": version.file_bytes,
            "disk_bytes": version.disk_bytes,
            "dtype": schema.dtype.name,
            "coordinates": schema.names and list(schema.names),
            "nominal": [labels[axis] for axis in schema.form.no_categories()],
            "columns": {name: type_name(dtype) for name, dtype in schema.columns.items()},
            "scale": space.scale,
            "split": schema.split,
            "attrs": dict(schema.attrs),
            "format_version": FORMAT_VERSION,
        }

    def ids(self) -> Ints:
        """The ids of all the points, in ascending order."""
        return self._snapshot.ids()

    def points(self, ids: Any) -> Array:
        """The coordinates of these ids, exactly as given, along one more axis than `ids` has.

        With nominal axes the array holds objects: text and floats.
        """
        return self._snapshot.points(ids)

    def column(self, name: str, ids: Any) -> np.ma.MaskedArray[Any, Any]:
        """A stored column's values, in the shape of `ids`, masked where missing or the id is -1."""
        return self._snapshot.column(name, ids)

    def batches(self) -> Iterator[Rows]:
        """All the points with their ids and columns, in order of id and in bounded memory."""
        return self._snapshot.batches()

    def refresh(self) -> bool:
        """Move to the newest commit. Returns whether there was a newer one."""
        first = self._snapshot
        while (version := (current := self._snapshot).version.latest()) is not current.version:
            if self._move(current, Snapshot(version, current)):
                return True
        return current is not first

    def add(
        self, points: Any, *, ids: Any = None, columns: Any = None, progress: Progress | None = None
    ) -> Ints:
        """Add points and return their ids. Outside a transaction, this is one durable commit.

        Args:
            points: one point, or anything that `kdstore.build` takes. A table is matched by
                name, and gives any stored columns and ids that it has.
            ids: one per point, none of them in use, or the name of the table's column of them.
                By default they continue from the largest ever used.
            columns: `{name: values}` for stored columns. Those left out are missing.
            progress: called as `progress(phase, share)`.
        """
        if transaction := self._transactions.get((os.getpid(), threading.get_ident())):
            return transaction.add(points, ids, columns, progress)
        return self._commit(lambda transaction: transaction.add(points, ids, columns, progress))

    def delete(self, ids: Any) -> None:
        """Delete points, all of which must exist. Outside a transaction, this is one commit."""
        if transaction := self._transactions.get((os.getpid(), threading.get_ident())):
            return transaction.delete(ids)
        return self._commit(lambda transaction: transaction.delete(ids))

    def transaction(self) -> AbstractContextManager[Self]:
        """Make this thread's adds and deletes one commit. An exception undoes them all.

        Meanwhile other writers wait, other threads included, and reads see the last commit.
        """
        return _Change(self)

    def rebuild(self, *, progress: Progress | None = None) -> None:
        """Rewrite the index as one balanced tree in a compact file. Answers stay the same."""
        self._commit(lambda transaction: transaction.rebuild(progress))

    def close(self) -> None:
        """Let go of the file. Queries that other threads have begun still finish."""
        with _moving:
            self._snapshot = cast(Snapshot, _Closed())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._snapshot.version.path,)

    def _commit(self, work: Callable[[Transaction], T]) -> T:
        change = _Change(self)
        try:
            with change:
                return work(change.transaction)
        finally:
            change.abandon()  # Ctrl-C can strike at the very edge of a `with`

    def _adopt(self, version: Version) -> Snapshot:
        """A snapshot of a version, which becomes the index's own unless that is newer."""
        while not isinstance(current := self._snapshot, _Closed):
            if current.version is version:
                return current
            snapshot = Snapshot(version, current)
            outdated = current.generation > version.generation and version.latest() is not version
            if outdated or self._move(current, snapshot):
                return snapshot
        return Snapshot(version)

    def _move(self, expected: Snapshot, snapshot: Snapshot) -> bool:
        """Change snapshots, unless another thread got there first."""
        with _moving:
            if moved := self._snapshot is expected:
                self._snapshot = snapshot
        return moved


class _Change(Generic[Handle]):
    """Holds the writer's lock, and this thread's transaction, for the length of a `with` block."""

    transaction: Transaction

    def __init__(self, index: Handle) -> None:
        self._index = index
        self._draft: Draft | None = None

    def __enter__(self) -> Handle:
        index, self._owner = self._index, (os.getpid(), threading.get_ident())
        version = index._snapshot.version
        if index._writing is None:
            raise InputError("the index is open for reading; open it with mode 'r+' to change it")
        if self._owner in index._transactions:
            raise InputError("a transaction cannot contain a rebuild or another transaction")
        try:
            self._draft = draft = Draft.amend(version, timeout=index._writing.timeout)
            self.transaction = index._writing.begin(draft, index._adopt(draft.base))
            index._transactions[self._owner] = self.transaction
            return index
        except BaseException:
            self.abandon()
            raise

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if kind is None and self._draft is not None:
                with self._draft:
                    if isinstance(self._index._snapshot, _Closed):
                        raise InputError("the index was closed before its changes were committed")
                    if committed := self.transaction.commit():
                        self._index._adopt(committed)
        finally:
            self.abandon()

    def abandon(self) -> None:
        if self._draft is not None:
            self._index._transactions.pop(self._owner, None)
            self._draft.close()
            self._draft = None


def _reopen(path: str) -> Index:
    return Index(Version.open(path))


def _renew_lock() -> None:
    global _moving
    _moving = threading.Lock()


_moving = threading.Lock()
os.register_at_fork(after_in_child=_renew_lock)
