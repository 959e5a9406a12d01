"""Build a tree part by part, handing over each array in order as it is made."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from kdstore.native import threads
from kdstore.tree.arrange import (
    Cloud,
    axis_of_sample,
)
from kdstore.tree.layout import (
    FAN,
    LEAF,
    LEAF_ARRAYS,
    Array,
    Tree,
    left_size,
    level_sizes,
)
from kdstore.tree.levels import parents, summarise
from kdstore.tree.part import Part

_NODE_POINTS = LEAF * FAN
_PIECE_BYTES = 4 << 20  # of points that one task finishes, which should stay in the cache
_THREADED_BYTES = 1 << 20
_SUMMARIES_AT_ONCE = 64 * FAN


class Shelf(Protocol):
    """Where the summaries of one level's nodes wait until the level above is written."""

    def append(self, chunk: dict[str, Array], /) -> None: ...

    def chunks(self, rows: int, /) -> Iterator[dict[str, Array]]: ...


class InMemory(list[dict[str, Array]]):
    def chunks(self, _: int) -> Iterator[dict[str, Array]]:
        yield {name: np.concatenate([chunk[name] for chunk in self]) for name in self[0]}


class TreeWriter:
    """Takes a tree's subtrees from left to right, and appends to its arrays.

    The parts are cut by `left_size`, hold 512 points or more (but for the last) and are each
    sorted by id. `weights` is None, or a row of factors and a row of caps for the axes' variances.
    """

    def __init__(
        self,
        count: int,
        append: Callable[[str, Array], None],
        *,
        split: str,
        weights: Array | None,
        workers: int,
        shelf: Callable[[], Shelf] = InMemory,
    ) -> None:
        self._append, self._split, self._weights = append, split, weights
        self._workers = workers
        self._upper_levels = len(level_sizes(count)) - 1
        self._shelf, self._summaries = shelf, shelf()

    def add_part(
        self,
        points: Array,
        ids: Array,
        embedded: Array | None,
        *,
        depth: int = 0,
        boundary: tuple[int, float] | None = None,
    ) -> Array:
        """Build one subtree, and return the position in the input of each of its rows.

        `depth` is that of its root, and `boundary` the axis and value of the split to its left.
        """
        if not len(ids):
            return np.empty(0, np.int32)
        sources = {("points", "boxes"): np.require(points, requirements=["C", "A"])}
        if embedded is not None:
            sources["embedded", "embedded_boxes"] = np.require(embedded, requirements=["C", "A"])
        *_, searched = sources.values()
        part = Part(_cloud(searched, self._split, self._weights), ids, boundary)
        workers = self._workers if searched.nbytes >= _THREADED_BYTES else 1
        largest = min(_PIECE_BYTES // searched[0].nbytes, -(-len(ids) // workers))
        pieces = part.pieces(depth, max(left_size(max(largest, 1) + 1), _NODE_POINTS), workers)
        tasks = [partial(part.finish, piece, sources) for piece in pieces]
        for arrays in threads.in_order(tasks, min(workers, len(tasks))):
            self._emit(arrays)
        return part.order[: len(ids)]

    def finish(self) -> None:
        """Append the levels above the bottom one."""
        for _ in range(self._upper_levels):
            below, self._summaries = self._summaries, self._shelf()
            for chunk in below.chunks(_SUMMARIES_AT_ONCE):
                self._emit({name: parents(name, values) for name, values in chunk.items()})

    def _emit(self, arrays: dict[str, Array]) -> None:
        for name, values in arrays.items():
            self._append(name, values)
        nodes = (name for name in arrays if name not in LEAF_ARRAYS)
        self._summaries.append({name: summarise(name, arrays[name]) for name in nodes})


def tree_in_memory(
    points: Array, ids: Array, embedded: Array | None, weights: Array | None, workers: int
) -> Tree:
    """A tree of one or more points, which are sorted by id."""
    pieces: dict[str, list[Array]] = defaultdict(list)
    writer = TreeWriter(
        len(ids),
        lambda name, values: pieces[name].append(values),
        split="variance",
        weights=weights,
        workers=workers,
    )
    writer.add_part(points, ids, embedded)
    writer.finish()
    return Tree(len(ids), {name: _aligned(values) for name, values in pieces.items()})


def _aligned(pieces: list[Array]) -> Array:
    """The pieces joined at the start of a cache line, so that no vector straddles two."""
    size = sum(piece.nbytes for piece in pieces)
    raw = np.empty(size + 64, np.uint8)
    room = raw[-raw.ctypes.data % 64 :][:size].view(pieces[0].dtype)
    return np.concatenate(pieces, out=room.reshape(-1, *pieces[0].shape[1:]))


def part_bytes_per_point(dims: int, dtype: DTypeLike, embedded_dims: int | None) -> int:
    """The working memory of `add_part`: the order, the keys, two buffers, and node summaries."""
    boxes = 2 * (dims * np.dtype(dtype).itemsize + 8 * (embedded_dims or 0))
    return 4 + 8 + 8 + 4 + 1 + boxes // _NODE_POINTS


def choose_axis(sample: Array, depth: int, split: str, weights: Array | None) -> int:
    """The axis that a subtree of points like these is split on."""
    cloud = _cloud(np.ascontiguousarray(sample), split, weights)
    return axis_of_sample(cloud, np.arange(len(sample), dtype=np.int32), depth)


def _cloud(points: Array, split: str, weights: Array | None) -> Cloud:
    dims = points.shape[1]
    factors, caps = (np.ones(dims), np.full(dims, np.inf)) if weights is None else weights
    return Cloud(points, dims, split == "cycle", factors, caps)
