"""The arrays that make up a tree.

The tree has no pointers. Leaf j holds rows 32j to 32j+31, and every leaf but the last is full.
Four levels of binary splits form one node of 16 slots, so that one vector operation measures 16
boxes. Slot s of level 0 is leaf s; slot s of a higher level is node s of the level below.

    level 1   [ 0  1  2 ... 15 ]                        the root is the last node
                |  '------------------.
    level 0   [ 0  1  2 ... 15 ]   [ 16 17 ... 31 ]     levels are stored bottom first,
                |                                       so a build writes them as it goes
    leaf 0    x0..x31  y0..y31  z0..z31                 axis by axis, for the same reason

Each slot has the tight box and the least id of its points, and the split (an axis and a value)
between it and the slot before. Equal values split by id, and ids ascend within a leaf.

Some metrics search transformed points. Then `embedded` and `embedded_boxes` hold those, and the
splits refer to them; `points` and `boxes` always hold the points as given.
"""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kdstore.native import inline

Array: TypeAlias = NDArray[Any]

LEAF_BITS, FAN_BITS = 5, 4
LEAF, FAN = 1 << LEAF_BITS, 1 << FAN_BITS
WHOLE_LEAF = (1 << LEAF) - 1  # a bit for each row
MAX_DIMS = 65_535
MAX_HEIGHT = 15  # enough levels for 2**63 points
NO_ID = 2**63 - 1

LEAF_ARRAYS = ("points", "embedded", "ids")


def leaf_count(count: int) -> int:
    return -(-count // LEAF)


def left_size(count: int) -> int:
    """The points in the left half of a subtree: the largest power of two below `count`."""
    return 1 << ((count - 1).bit_length() - 1)


@inline
def box_start(leaf: int, dims: int) -> int:
    """Where a leaf's low side on axis 0 is, in the flat boxes."""
    return (leaf >> FAN_BITS) * dims * 2 * FAN + (leaf & (FAN - 1))


def level_sizes(count: int) -> list[int]:
    """The number of nodes on each level, bottom first."""
    sizes = [-(-leaf_count(count) // FAN)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // FAN))
    return sizes


def array_shapes(
    dims: int, dtype: DTypeLike, embedded_dims: int | None
) -> dict[str, tuple[np.dtype[Any], tuple[int, ...]]]:
    """The type of each array, and the shape of one leaf or node in it."""
    given, double = np.dtype(dtype), np.dtype(np.float64)
    shapes: dict[str, tuple[np.dtype[Any], tuple[int, ...]]] = {
        "points": (given, (dims, LEAF)),
        "ids": (np.dtype(np.int64), (LEAF,)),
        "boxes": (given, (dims, 2, FAN)),
        "splits": (given if embedded_dims is None else double, (FAN,)),
        "axes": (np.dtype(np.uint16), (FAN,)),
        "least_ids": (np.dtype(np.int64), (FAN,)),
    }
    if embedded_dims is not None:
        shapes["embedded"] = (double, (embedded_dims, LEAF))
        shapes["embedded_boxes"] = (double, (embedded_dims, 2, FAN))
    return shapes


def array_rows(count: int, embedded: bool) -> dict[str, int]:
    leaves, nodes = leaf_count(count), sum(level_sizes(count))
    names = array_shapes(1, np.float64, 1 if embedded else None)
    return {name: leaves if name in LEAF_ARRAYS else nodes for name in names}


class Tree:
    """The arrays of one tree, which must have the shapes and lengths given above."""

    def __init__(self, count: int, arrays: Mapping[str, Array]) -> None:
        self.count = count
        self.arrays = arrays
        self.ids = arrays["ids"].reshape(-1)[:count]
        self.leaves = leaf_count(count)
        self.level_starts = [0, *accumulate(level_sizes(count))]
        self.height = len(self.level_starts) - 1

    def level(self, name: str, level: int) -> Array:
        """One level's nodes in a node array."""
        return self.arrays[name][self.level_starts[level] : self.level_starts[level + 1]]

    def points_at(self, rows: Array) -> Array:
        """The points as given, one to a row."""
        points = self.arrays["points"]
        dims = points.shape[1]
        first = (rows >> LEAF_BITS).astype(np.int64) * (dims * LEAF) + (rows & (LEAF - 1))
        if dims > len(first):
            return np.asarray(points.take(first[:, None] + np.arange(dims) * LEAF))
        result = np.empty((len(first), dims), points.dtype)
        for axis in range(dims):
            result[:, axis] = points.reshape(-1)[axis * LEAF :].take(first)
        return result

    def bounds(self, name: str, first_leaf: int, leaves: int) -> tuple[Array, Array]:
        """The tight box of the subtree that starts at a leaf and has so many leaves."""
        level = min((leaves.bit_length() - 1) // FAN_BITS, self.height - 1)
        shift = level * FAN_BITS
        node, first = divmod(first_leaf >> shift, FAN)
        slots = self.level(name, level)[node, :, :, first : first + ((leaves - 1) >> shift) + 1]
        return slots[:, 0].min(axis=1), slots[:, 1].max(axis=1)


def parent_slots(values: Array, padding: float) -> Array:
    """Nodes with one slot for each of `values`, the last node filled up with `padding`."""
    spare = np.full((-len(values) % FAN, *values.shape[1:]), padding, values.dtype)
    nodes = np.concatenate([values, spare]).reshape(-1, FAN, *values.shape[1:])
    return np.ascontiguousarray(np.moveaxis(nodes, 1, -1))
