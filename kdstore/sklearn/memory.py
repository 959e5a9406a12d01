"""A training set with no file: the same trees, held in memory."""

from typing import Any

import numpy as np

from kdstore.index.inputs.form import Form
from kdstore.index.search.forest import Forest, Member
from kdstore.index.stored.schema import Schema
from kdstore.index.values import Array, Ints
from kdstore.learn.labels import Labels
from kdstore.learn.voters import Queries, Voters
from kdstore.metrics import Metric, Space
from kdstore.native.threads import worker_count
from kdstore.sklearn.training import Output, Training
from kdstore.tree.build import tree_in_memory

_SIZE_RATIO = 4  # between one tree and the next, so that there are few and each is seldom rebuilt


class HeldOutput:
    """Numbers, or positions in sorted classes."""

    def __init__(self) -> None:
        self._values: Array = np.empty(0)
        self._classes: Array = np.empty(0)

    def write(self, start: int, output: Output) -> None:
        """Set the values from this id on."""
        if isinstance(output, Labels):
            known = self._classes if start else output.classes[:0]
            self._classes = np.union1d(known, output.classes)
            if len(self._classes) > len(known):
                held = self._values[:start].astype(np.int64)
                self._values = Labels(held, known).among(self._classes).codes
            output = output.among(self._classes).codes
        stop = start + len(output)
        if stop > len(self._values) or not self._values.flags.writeable:
            room = np.zeros(max(len(output), start // 2), output.dtype)
            self._values = np.concatenate([self._values[:start], room])
        self._values[start:stop] = output

    def classes(self) -> Array:
        return self._classes

    def labels(self, ids: Ints) -> Labels:
        return Labels(self._values.take(ids), self._classes)

    def numbers(self, ids: Ints) -> Array:
        return self._values.take(ids)


class InMemory:
    """Ids are row numbers. It pickles as its points, and builds its tree again when loaded."""

    def __init__(self, metric: Metric, points: Array, outputs: list[Output], workers: int | None):
        points = np.ascontiguousarray(points, np.float64)
        metric.check(points)
        self._start(Space.fit(metric, None, (False,) * points.shape[1], lambda: [points]), points)
        self._outputs = [HeldOutput() for _ in outputs]
        self._take(points, outputs, workers)

    def _start(self, space: Space, points: Array) -> None:
        form = Form(points.dtype, None, (False,) * points.shape[1], {}, None)
        self._schema = Schema(form, space, "variance", {})
        self._members: list[Member] = []
        self._count = 0

    def add(self, points: Array, outputs: list[Output], workers: int | None) -> None:
        points = np.ascontiguousarray(points, np.float64)
        self._schema.space.check(points)
        self._take(points, outputs, workers)

    def _take(self, points: Array, outputs: list[Output], workers: int | None) -> None:
        for held, output in zip(self._outputs, outputs, strict=True):
            held.write(self._count, output)
        self._plant(points, workers)  # last, so that an interrupted add has added nothing

    def _plant(self, points: Array, workers: int | None) -> None:
        """Make one tree of new points and of the latest trees, as far as those are small."""
        space, kept, count = self._schema.space, list(self._members), self._count + len(points)
        while kept and kept[-1].live <= _SIZE_RATIO * len(points):
            points = np.concatenate([_points_of(kept.pop()), points])
        ids = np.arange(count - len(points), count)
        tree = tree_in_memory(
            points, ids, space.embed(points), space.weights, worker_count(workers)
        )
        members = [*kept, Member.of(tree, None, len(ids))]
        self._forest = Forest(self._schema, members, count)
        self._members, self._count = members, count

    def current(self, workers: int | None) -> Training:
        voters = Voters(self._forest, workers)
        return Training(voters, self._outputs, self._count, self._schema, self._own_points)

    def _own_points(self) -> Queries:
        return Queries(self._count, self._points().__getitem__, own_ids=np.arange(self._count))

    def _points(self) -> Array:
        return np.concatenate([_points_of(member) for member in self._members])

    def __getstate__(self) -> tuple[Any, ...]:
        return self._schema.space.pack(), self._points(), self._outputs

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        space, points, self._outputs = state
        points = np.asarray(points, np.float64)
        self._start(Space.unpack(space, (False,) * points.shape[1]), points)
        self._plant(points, None)


def _points_of(member: Member) -> Array:
    """In order of id."""
    tree = member.tree
    rows = np.empty(tree.count, np.int64)
    rows[tree.ids - tree.ids.min()] = np.arange(tree.count)
    return tree.points_at(rows)
