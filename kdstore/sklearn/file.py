"""A training set in an index file."""

import json
import os
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from kdstore.errors import CorruptIndexError, IndexExistsError, InputError
from kdstore.index import Index, build, open_index
from kdstore.index.values import Array
from kdstore.learn.labels import Labels
from kdstore.learn.target import Target
from kdstore.learn.voters import Queries, Voters, snapshot_of
from kdstore.sklearn.distances import Distance, distance_of
from kdstore.sklearn.training import Output, Training

_NOTE = "sklearn"  # the attr in which a fit describes itself


class InFile:
    """It pickles as a reference to the file, and refuses to load one that has been fitted anew."""

    def __init__(self, index: Index, columns: Sequence[str]) -> None:
        self.index, self._columns, self._note = index, list(columns), index.attrs.get(_NOTE)
        self._writer: Index | None = None

    @classmethod
    def fitted(
        cls,
        path: Any,
        distance: Distance,
        points: Array,
        names: Sequence[str],
        outputs: list[Output],
        is_2d: bool,
        refit: bool,
        workers: int | None,
    ) -> Self:
        """Write the file. `refit` lets it replace an earlier fit's, but never any other."""
        stem = "target"
        while any(name.startswith(stem) for name in names):
            stem = "_" + stem
        columns = [f"{stem}_{number}" if is_2d else stem for number in range(len(outputs))]
        note = {
            "fit": uuid.uuid4().hex,
            "metric": distance.name,
            "metric_params": {
                key: np.asarray(v).tolist() for key, v in distance.parameters.items()
            },
            "target": columns if is_2d or not columns else stem,
        }
        write = partial(
            build,
            path,
            dict(zip(names, points.T, strict=True)) if len(names) else points,
            columns=_by_name(columns, outputs),
            metric=distance.metric,
            workers=workers,
            attrs={_NOTE: json.dumps(note)} | ({"target": columns[0]} if columns else {}),
        )
        overwrite = _may_replace(path, refit)
        try:
            return cls(write(overwrite=overwrite), columns)
        except IndexExistsError:  # In a parallel grid search, another fit may get there first.
            return cls(write(overwrite=_may_replace(path, refit)), columns)

    def add(self, points: Any, outputs: list[Output], workers: int | None) -> None:
        if self._writer is None:
            self._writer = (
                self.index if self.index.mode == "r+" else open_index(self.index.path, "r+")
            )
        with self._writer.transaction():
            self._require_same_fit(self._writer)
            self._writer.add(points, columns=_by_name(self._columns, outputs))
        self.index.refresh()

    def current(self, workers: int | None) -> Training:
        snapshot = snapshot_of(self.index)
        self._require_same_fit(self.index)
        targets = [Target(snapshot, name) for name in self._columns]

        def own_points() -> Queries:
            ids = snapshot.ids()

            def read(rows: slice) -> Array:
                return np.ascontiguousarray(snapshot.coded_points(ids[rows]), np.float64)

            return Queries(len(ids), read, own_ids=ids)

        voters = Voters.matching(snapshot, targets, None, workers)
        return Training(voters, targets, snapshot.next_id, snapshot.schema, own_points)

    def _require_same_fit(self, index: Index) -> None:
        if index.attrs.get(_NOTE) != self._note:
            raise InputError(
                f"{index.path} no longer holds this estimator's training set: it was replaced. "
                "Fit again, or wrap the new file with from_index"
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_writer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._require_same_fit(self.index)


def described(index: Index) -> tuple[Distance, str | list[str] | None]:
    """The distance that a file was built with, and the column or columns that it names as y."""
    metric = snapshot_of(index).schema.space.metric
    if _NOTE not in index.attrs:
        return Distance(metric), index.attrs.get("target")
    try:
        note = json.loads(index.attrs[_NOTE])
        return distance_of(note["metric"] or metric, None, note["metric_params"]), note["target"]
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"the attr {_NOTE!r} of {index.path} is not a fit's: {error}") from error


def _by_name(columns: list[str], outputs: list[Output]) -> dict[str, Array]:
    values = (each.classes[each.codes] if isinstance(each, Labels) else each for each in outputs)
    return dict(zip(columns, values, strict=True))


def _may_replace(path: Any, refit: bool) -> bool:
    if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
        return False
    try:
        is_free = not os.path.getsize(path) or (refit and _NOTE in open_index(path).attrs)
    except CorruptIndexError:
        is_free = False
    if not is_free:
        raise IndexExistsError(
            f"{os.fspath(path)} exists, and only fit replaces a file, if an earlier fit wrote it. "
            "Wrap it with from_index, remove it, or choose another path"
        )
    return True
