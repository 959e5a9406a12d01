"""Build a tree part by part, handing over each array in order as it is made."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kdstore.native import threads
from kdstore.tree.arrange import Cloud, arrange, axis_of_sample, fill_leaves
from kdstore.tree.layout import FAN, LEAF, NO_ID, Array, Tree, leaf_count, left_size, parent_slots
from kdstore.tree.select import SLACK

_NODE_POINTS = LEAF * FAN
_PIECE_BYTES = 4 << 20  # of points that one task finishes, which should stay in the cache
_THREADED_POINTS = 8192
_PADDING = {"splits": np.inf, "axes": 0, "least_ids": NO_ID}


class _Subtree(NamedTuple):
    start: int
    size: int
    depth: int


class _Part:
    """A subtree whose points are in memory."""

    def __init__(self, cloud: Cloud, ids: Array, boundary: tuple[int, float] | None) -> None:
        self.cloud, self.ids = cloud, ids
        leaves = leaf_count(len(ids))
        self.order = np.arange(leaves * LEAF, dtype=np.int32)
        self.splits = np.full(leaves, np.inf, cloud.points.dtype)
        self.axes = np.zeros(leaves, np.uint16)
        if boundary is not None:
            self.axes[0], self.splits[0] = boundary

    def split(self, subtree: _Subtree, smallest: int) -> None:
        start, size, depth = subtree
        room, leaf = size + 2 * SLACK, start // LEAF
        buffers = np.empty(room), np.empty(room), np.empty(room, np.int32)
        rows, splits, axes = self.order[start:], self.splits[leaf:], self.axes[leaf:]
        arrange(self.cloud, rows, size, depth, smallest, splits, axes, *buffers)

    def pieces(self, depth: int, largest: int, workers: int) -> list[_Subtree]:
        """Make the top splits, a level at a time, and return what is under them."""
        subtrees = [_Subtree(0, len(self.ids), depth)]
        while large := [subtree for subtree in subtrees if subtree.size > largest]:
            threads.run([partial(self.split, top, left_size(top.size)) for top in large], workers)
            subtrees = [subtree for subtree in subtrees if subtree.size <= largest]
            for start, size, depth in large:
                half = left_size(size)
                subtrees.append(_Subtree(start, half, depth + 1))
                subtrees.append(_Subtree(start + half, size - half, depth + 1))
        return sorted(subtrees)

    def finish(self, piece: _Subtree, sources: dict[tuple[str, str], Array]) -> dict[str, Array]:
        """The leaves and bottom nodes of one piece."""
        self.split(piece, LEAF)
        first, leaves = piece.start // LEAF, leaf_count(piece.size)
        order = self.order[piece.start : piece.start + leaves * LEAF]
        # The last leaf is filled up with copies of a point, which leave its box as it is.
        order[piece.size :] = order[piece.size - 1]
        if self.ids[-1] - self.ids[0] == len(self.ids) - 1:
            ids = np.add(order, self.ids[0], dtype=np.int64)
        else:
            ids = self.ids.take(order)
        ids[piece.size :] = -1
        arrays = {"ids": ids.reshape(leaves, LEAF)}
        for name, values in {
            "splits": self.splits[first : first + leaves],
            "axes": self.axes[first : first + leaves],
            "least_ids": ids[::LEAF],
        }.items():
            arrays[name] = parent_slots(values, _PADDING[name])
        for (name, boxes_name), points in sources.items():
            dims = points.shape[1]
            arrays[name] = np.empty((leaves, dims, LEAF), points.dtype)
            boxes = arrays[boxes_name] = np.empty((-(-leaves // FAN), dims, 2, FAN), points.dtype)
            boxes[-1, :, 0], boxes[-1, :, 1] = np.inf, -np.inf
            fill_leaves(points, dims, order, arrays[name], boxes)
        return arrays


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
    ) -> None:
        self._append, self._split, self._weights = append, split, weights
        self._workers = workers if count >= _THREADED_POINTS else 1
        self._is_one_node = count <= _NODE_POINTS
        self._summaries: dict[str, list[Array]] = defaultdict(list)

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
        part = _Part(_cloud(searched, self._split, self._weights), ids, boundary)
        largest = min(_PIECE_BYTES // searched[0].nbytes, -(-len(ids) // self._workers))
        pieces = part.pieces(
            depth, max(left_size(max(largest, 1) + 1), _NODE_POINTS), self._workers
        )
        tasks = [partial(part.finish, piece, sources) for piece in pieces]
        for arrays in threads.in_order(tasks, min(self._workers, len(tasks))):
            self._emit(arrays)
        return part.order[: len(ids)]

    def finish(self) -> None:
        """Append the levels above the bottom one."""
        while self._summaries and not self._is_one_node:
            summaries, self._summaries = self._summaries, defaultdict(list)
            level = {name: parents(name, np.concatenate(summaries[name])) for name in summaries}
            self._is_one_node = len(level["axes"]) == 1
            self._emit(level)

    def _emit(self, arrays: dict[str, Array]) -> None:
        for name, values in arrays.items():
            self._append(name, values)
            if name in _PADDING or name.endswith("boxes"):
                self._summaries[name].append(summarise(name, values))


def summarise(name: str, nodes: Array) -> Array:
    """For each node, what its slot in the level above holds."""
    if name == "least_ids":
        return np.asarray(nodes.min(axis=1))
    if name in _PADDING:
        return nodes[:, 0].copy()
    return np.stack([nodes[:, :, 0].min(axis=2), nodes[:, :, 1].max(axis=2)], axis=2)


def parents(name: str, summaries: Array) -> Array:
    """The nodes whose slots hold these summaries."""
    if name in _PADDING:
        return parent_slots(summaries, _PADDING[name])
    sides = parent_slots(summaries[:, :, 0], np.inf), parent_slots(summaries[:, :, 1], -np.inf)
    return np.stack(sides, axis=2)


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
