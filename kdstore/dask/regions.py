"""The geometry of a shard set: which shard a point belongs to, and which ones a bound reaches."""

from collections.abc import Iterator, Sequence

import numpy as np

from kdstore.index.bulk.scatter import grouping
from kdstore.index.bulk.sieve import Band, Sieve, keys_at, sides
from kdstore.metrics import Space
from kdstore.native import Span, kernel
from kdstore.native.lanes import after, bits
from kdstore.tree.build import choose_axis
from kdstore.tree.layout import FAN, Array, Tree, array_shapes
from kdstore.tree.levels import parents
from kdstore.tree.rule import Rule
from kdstore.tree.view import TreeView, view_of

MAX_SHARDS = 4096
_SLACK = 1 + 1e-6  # a needless visit costs little, and a missed one is a wrong answer


class Regions:
    """Splits that give each shard a region. They are in the space that the metric searches.

    A split is (node, axis, value, position), and `leaves` has the node of each shard.
    """

    def __init__(
        self, splits: Sequence[tuple[int, int, float, int]], leaves: Sequence[int]
    ) -> None:
        self.splits, self.leaves = splits, leaves
        bands = {node: Band(axis, (value, at), (value, at)) for node, axis, value, at in splits}
        self._sieve = Sieve(bands)
        self._shard_at = np.zeros(self._sieve.nodes, np.uint16)
        self._shard_at[list(leaves)] = range(len(leaves))

    @classmethod
    def dividing(cls, sample: Array, positions: Array, shards: int, space: Space) -> "Regions":
        """Regions with equal shares of the sample. Equal points are divided by position."""
        splits, leaves = [], []
        waiting = [(1, shards, sample, positions)]
        while waiting:
            node, count, points, positions = waiting.pop()
            if count == 1 or len(points) < 2:
                leaves.append(node)
                continue
            axis = choose_axis(points, node.bit_length() - 1, "variance", space.weights)
            half = count // 2
            (split,) = keys_at(points[:, axis], positions, (len(points) * half // count,))
            splits.append((node, axis, *split))
            left, right = sides(points[:, axis], positions, split)
            waiting.append((2 * node + 1, count - half, points[right], positions[right]))
            waiting.append((2 * node, half, points[left], positions[left]))
        return cls(splits, leaves)

    def homes(self, searched: Array, positions: Array) -> Array:
        """The shard of each point, given its position in its collection."""
        return self._shard_at.take(self._sieve.stops(searched, positions))


def rows_by_group(groups: Array, count: int) -> list[Array]:
    order, sizes = grouping(groups, count)
    return np.split(order, np.cumsum(sizes[:-1], dtype=np.intp))


def as_searched(space: Space, points: Array) -> Array:
    embedded = space.embed(points)
    return points if embedded is None else embedded


def rows_in_reach(space: Space, boxes: Array, queries: Array, bounds: Array) -> Iterator[Array]:
    """For each box of shape (axes, low and high), the queries that are within their bound of it."""
    shapes = array_shapes(boxes.shape[1], np.float64, None)
    arrays = {name: np.empty((0, *shape), dtype) for name, (dtype, shape) in shapes.items()}
    arrays["boxes"] = parents("boxes", boxes)
    tree, images = view_of(Tree(0, arrays), None), space.prepare(queries)
    reached = np.empty(len(queries), np.uint16)
    for node, first in enumerate(range(0, len(boxes), FAN)):
        _mark_reached(space.rule, tree, node, images, space.query_width, bounds, reached)
        rows = np.flatnonzero(reached)
        slots = reached[rows]
        for slot in range(min(FAN, len(boxes) - first)):
            yield rows[slots & (1 << slot) != 0]


@kernel
def _mark_reached(
    rule: Rule, tree: TreeView, node: int, queries: Span, width: int, bounds: Span, reached: Span
) -> int:
    """Give each query a bit for each of the node's boxes that is within its bound."""
    for row in range(len(bounds)):
        keys = rule.lower_bounds(tree, node, after(queries, row * width))
        beyond = bits(keys > rule.key_of(bounds[row] * _SLACK))
        reached[row] = ~beyond if bounds[row] < np.inf else -1
    return 0
