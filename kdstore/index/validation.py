"""Check everything in a file that an answer depends on."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kdstore.errors import CorruptIndexError, InputError
from kdstore.index.stored.schema import Schema
from kdstore.index.stored.segment import Segment, locate
from kdstore.index.stored.snapshot import Snapshot
from kdstore.native import threads
from kdstore.storage import Version
from kdstore.tree.layout import Tree

if TYPE_CHECKING:
    from kdstore.index.bulk import Progress

_BYTES_AT_ONCE = 4 << 20

Check = Callable[[], Iterator[str]]


class Report(NamedTuple):
    """What `validate` found."""

    problems: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def validate(path: str | os.PathLike[str], progress: "Progress | None" = None) -> Report:
    """Check the structure, checksums, ids, columns and geometry of an index, in bounded memory.

    A damaged or foreign file gives a report that says where, and no exception.
    """
    try:
        version = Version.open(path)
        version.advise(False)
        checks: list[Check] = [version.problems]
        try:
            checks += _checks(Snapshot(version))
        except CorruptIndexError as error:
            return Report([*version.problems(), str(error)])
    except CorruptIndexError as error:
        return Report([str(error)])
    problems = []
    tasks = [partial(_run, check) for check in checks]
    for done, found in enumerate(threads.in_order(tasks, threads.worker_count(None)), 1):
        problems += found
        if progress:
            progress("checking", done / len(tasks))
    return Report(list(dict.fromkeys(problems)))


def _run(check: Check) -> list[str]:
    problems = []
    try:
        for problem in check():
            problems.append(problem)
    except CorruptIndexError as error:
        problems.append(str(error))
    return problems


def _checks(snapshot: Snapshot) -> Iterator[Check]:
    schema = snapshot.schema
    schema.categories  # noqa: B018 - decoding them checks them
    for place, segment in enumerate(snapshot.segments):
        yield partial(_geometry, segment)
        yield segment.deletions.problems
        yield partial(_columns, segment, schema)
        step = _BYTES_AT_ONCE // (8 * schema.dims) + 1
        for start in range(0, segment.count, step):
            stop = min(start + step, segment.count)
            yield partial(_id_order, segment, start, stop)
            yield partial(_points, segment, schema, start, stop)
        yield partial(_id_span, segment, snapshot.next_id)
        yield partial(_shared_ids, segment, snapshot.segments[:place])


def _geometry(segment: Segment) -> Iterator[str]:
    from kdstore.tree.check import problems

    for problem in problems(segment.tree):
        yield f"{segment.where}: {problem}"


def _columns(segment: Segment, schema: Schema) -> Iterator[str]:
    for name in schema.columns:
        segment.column(name).verify()
    yield from ()


def _id_order(segment: Segment, start: int, stop: int) -> Iterator[str]:
    """If the ids that `by_id` leads to ascend, it has every row once and no id repeats."""
    ids = segment.tree.ids.take(segment.id_map.rows_at(slice(max(start - 1, 0), stop)))
    if (ids[1:] <= ids[:-1]).any():
        yield f"{segment.where} lists its ids out of order"


def _id_span(segment: Segment, next_id: int) -> Iterator[str]:
    id_map = segment.id_map
    ends = segment.tree.ids.take(id_map.rows_at(np.array([0, segment.count - 1])))
    if ends.tolist() != [id_map.first, id_map.last] or id_map.last >= next_id:
        yield f"{segment.where} has other ids than the manifest says"


def _shared_ids(segment: Segment, larger: list[Segment]) -> Iterator[str]:
    for ids in segment.live_ids(_BYTES_AT_ONCE // 8) if larger else ():
        for other, places, _ in locate(larger, ids):
            yield f"{segment.where} has the id {ids[places][0]}, which is live in {other.key!r} too"
            return


def _points(segment: Segment, schema: Schema, start: int, stop: int) -> Iterator[str]:
    """Check what boxes cannot show: categories, and the transformed copy of each point."""
    embedded = segment.tree.arrays.get("embedded")
    if schema.numeric and embedded is None:
        return
    rows = np.arange(start, stop)
    points = segment.tree.points_at(rows)
    for axis in schema.categories:
        schema.codes_on(axis, points)
    if embedded is None:
        return
    try:
        schema.space.check(points, start)
    except InputError as error:
        yield f"{segment.where} has a point that its metric refuses: {error}"
        return
    stored = Tree(segment.count, {**segment.tree.arrays, "points": embedded}).points_at(rows)
    # Another machine's maths library may round the transform differently.
    expected = np.asarray(schema.space.embed(points))
    with np.errstate(all="ignore"):
        close = np.abs(stored - expected) <= 1e-9 * np.abs(expected).max(axis=1, keepdims=True)
    if not close.all():
        yield f"{segment.where} has a row in 'embedded' that is not its point's"
