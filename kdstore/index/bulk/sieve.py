"""Send points down the top levels of a tree.

Points are ordered by their key: the value on the split's axis, then the position in the pile.
Nodes are numbered as in a heap: the root is 1, and the children of n are 2n and 2n + 1.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdstore.native import Span, kernel

Key: TypeAlias = tuple[float, int]

_BLOCK = 256  # rows that stay in the cache through all the levels
_LEAST: Key = (-math.inf, 0)
_GREATEST: Key = (math.inf, 0)


class Band(NamedTuple):
    """Keys below `low` go left, keys from `high` on go right, and the others stop here."""

    axis: int
    low: Key
    high: Key


class Sieve:
    """The top of a tree, laid out for the kernel. Points stop at nodes that have no band."""

    def __init__(self, bands: dict[int, Band]) -> None:
        self._levels = max(bands, default=0).bit_length()
        self.nodes = 2 << self._levels
        self._axes = np.zeros(self.nodes, np.int64)
        self._values = np.tile((_LEAST[0], _GREATEST[0]), (self.nodes, 1))
        self._positions = np.zeros((self.nodes, 2), np.int64)
        for node, (axis, low, high) in bands.items():
            self._axes[node] = axis
            self._values[node], self._positions[node] = zip(low, high, strict=True)

    def stops(self, points: NDArray[Any], positions: NDArray[np.int64]) -> NDArray[np.uint16]:
        stops = np.ones(len(points), np.uint16)
        bands = self._axes, self._values, self._positions
        _descend(points, points.shape[1], positions, *bands, self._levels, stops)
        return stops


@kernel
def _descend(
    points: Span,
    dims: int,
    positions: Span,
    axes: Span,
    band_values: Span,
    band_positions: Span,
    levels: int,
    stops: Span,
) -> int:
    # A level at a time, so that the processor overlaps many points. Most take the first branch.
    for first in range(0, len(stops), _BLOCK):
        for _ in range(levels):
            for row in range(first, min(first + _BLOCK, len(stops))):
                node = stops[row]
                value = points[row * dims + axes[node]]
                low, high = band_values[2 * node], band_values[2 * node + 1]
                if (value > low) == (value > high) and value != low:
                    stops[row] = 2 * node + (value > high)
                elif value == high and positions[row] >= band_positions[2 * node + 1]:
                    stops[row] = 2 * node + 1
                elif value == low and positions[row] < band_positions[2 * node]:
                    stops[row] = 2 * node
    return 0


def keys_at(values: NDArray[Any], positions: NDArray[Any], ranks: tuple[int, ...]) -> list[Key]:
    """The keys of these ranks. Positions ascend."""
    ordered = np.partition(values, np.clip(ranks, 0, len(values) - 1))
    keys = []
    for rank in ranks:
        if 0 <= rank < len(values):
            value = ordered[rank]
            row = np.flatnonzero(values == value)[rank - np.count_nonzero(values < value)]
            keys.append((float(value), int(positions[row])))
        else:
            keys.append(_LEAST if rank < 0 else _GREATEST)
    return keys


def sides(values: NDArray[Any], positions: NDArray[Any], split: Key) -> list[NDArray[np.intp]]:
    """The rows that go left of a split, and those that go right."""
    left = (values < split[0]) | ((values == split[0]) & (positions < split[1]))
    return [np.flatnonzero(left), np.flatnonzero(~left)]
