"""Arrange a subtree whose points are in memory: its top level by level, then piece by piece."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kdstore.native import threads
from kdstore.tree.arrange import (
    Buffers,
    Cloud,
    arrange,
    axis_of_sample,
    copy_rows,
    divide,
    fill_leaves,
    read_level,
)
from kdstore.tree.layout import (
    FAN,
    LEAF,
    Array,
    leaf_count,
    left_size,
    parent_slots,
)
from kdstore.tree.levels import PADDING
from kdstore.tree.select import SLACK

_SHARE_BITS = 23  # of the most keys that one task reads, so that Ctrl-C is soon heard
_SPARE = 2 * SLACK


class _Subtree(NamedTuple):
    start: int
    size: int
    depth: int


class Part:
    """A subtree whose points are in memory."""

    def __init__(self, cloud: Cloud, ids: Array, boundary: tuple[int, float] | None) -> None:
        self.cloud, self.ids = cloud, ids
        leaves = leaf_count(len(ids))
        self.order = np.arange(leaves * LEAF, dtype=np.int32)
        self.splits = np.full(leaves, np.inf, cloud.points.dtype)
        self.axes = np.zeros(leaves, np.uint16)
        if boundary is not None:
            self.axes[0], self.splits[0] = boundary

    def pieces(self, depth: int, largest: int, workers: int) -> list[_Subtree]:
        """Make the top splits, a level at a time, and return what is under them."""
        count = len(self.ids)
        subtrees = [_Subtree(0, count, depth)]
        buffers = _buffers(count + _SPARE * (count // largest + 1) if count > largest else 0)
        while large := sorted(subtree for subtree in subtrees if subtree.size > largest):
            self._split_level(large, buffers, workers)
            subtrees = [subtree for subtree in subtrees if subtree.size <= largest]
            for start, size, depth in large:
                half = left_size(size)
                subtrees.append(_Subtree(start, half, depth + 1))
                subtrees.append(_Subtree(start + half, size - half, depth + 1))
        return sorted(subtrees)

    def _split_level(self, subtrees: list[_Subtree], buffers: Buffers, workers: int) -> None:
        cloud, order = self.cloud, self.order
        starts, sizes, _ = np.array(subtrees).T
        axes = np.array(
            [axis_of_sample(cloud, order[a : a + n], depth) for a, n, depth in subtrees]
        )
        self.axes[[(start + left_size(size)) // LEAF for start, size, _ in subtrees]] = axes
        shares = max(workers, int(sizes.sum()) >> _SHARE_BITS)

        def read(share: int) -> None:
            cursors, stops = (starts + sizes * at // shares for at in (share, share + 1))
            read_level(cloud, order, cursors, stops, axes, buffers.keys, _SPARE)

        def split(number: int, start: int, size: int, depth: int) -> None:
            own = Buffers(*(each[start + number * _SPARE :][: size + _SPARE] for each in buffers))
            half = left_size(size)
            divide(order[start:], size, half, own, self.splits[(start + half) // LEAF :])

        threads.run([partial(read, share) for share in range(shares)], workers)
        threads.run([partial(split, at, *each) for at, each in enumerate(subtrees)], workers)

    def finish(self, piece: _Subtree, sources: dict[tuple[str, str], Array]) -> dict[str, Array]:
        """The leaves and bottom nodes of one piece."""
        first, leaves = piece.start // LEAF, leaf_count(piece.size)
        order = self.order[piece.start : piece.start + leaves * LEAF]
        cloud, rows = self.cloud, order
        if piece.size < len(self.ids):
            # Side by side, the piece's points stay in the cache.
            sources = {
                names: _rows_of(each, order[: piece.size]) for names, each in sources.items()
            }
            *_, searched = sources.values()
            cloud, rows = cloud.replaced(points=searched), np.arange(len(order), dtype=np.int32)
        splits, axes = self.splits[first:][:leaves], self.axes[first:][:leaves]
        arrange(cloud, rows, piece.size, piece.depth, splits, axes, _buffers(piece.size))
        # The last leaf is filled up with copies of a point, which leave its box as it is.
        rows[piece.size :] = rows[piece.size - 1]
        if rows is not order:
            order[:] = order.take(rows)
        if self.ids[-1] - self.ids[0] == len(self.ids) - 1:
            ids = np.add(order, self.ids[0], dtype=np.int64)
        else:
            ids = self.ids.take(order)
        ids[piece.size :] = -1
        arrays = {"ids": ids.reshape(leaves, LEAF)}
        for name, values in {
            "splits": splits,
            "axes": axes,
            "least_ids": ids[::LEAF],
        }.items():
            arrays[name] = parent_slots(values, PADDING[name])
        for (name, boxes_name), points in sources.items():
            dims = points.shape[1]
            arrays[name] = np.empty((leaves, dims, LEAF), points.dtype)
            boxes = arrays[boxes_name] = np.empty((-(-leaves // FAN), dims, 2, FAN), points.dtype)
            boxes[-1, :, 0], boxes[-1, :, 1] = np.inf, -np.inf
            fill_leaves(points, dims, rows, arrays[name], boxes)
        return arrays


def _buffers(count: int) -> Buffers:
    room = count + _SPARE
    return Buffers(np.empty(room), np.empty(room), np.empty(room, np.int32))


def _rows_of(points: Array, rows: Array) -> Array:
    chosen = np.empty((len(rows), points.shape[1]), points.dtype)
    copy_rows(points, points.shape[1], rows, chosen)
    return chosen
