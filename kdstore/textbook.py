"""The classical kd-tree in plain Python, for reading: one point in every node.

>>> tree = build([(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)])
>>> tree.point
(7.0, 2.0)
>>> search(tree, (2, 4.5)).neighbours
[Neighbour(distance=1.5, id=0, point=(2.0, 3.0))]

docs/textbook.md goes from here to the tree that kdstore stores.
"""

import bisect
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import pvariance
from typing import Literal, NamedTuple

from kdstore.errors import InputError

Point = tuple[float, ...]


@dataclass(frozen=True)
class Node:
    """A point, and the plane through it that parts its left subtree from its right."""

    point: Point
    id: int
    axis: int
    left: "Node | None"
    right: "Node | None"

    def walk(self, depth: int = 0, side: str = "root") -> Iterator[tuple[int, str, "Node"]]:
        """Yield the depth, side and node of the whole subtree, parents first."""
        yield depth, side, self
        for name, child in (("left", self.left), ("right", self.right)):
            if child:
                yield from child.walk(depth + 1, name)


class Neighbour(NamedTuple):
    distance: float
    id: int
    point: Point


class Step(NamedTuple):
    """One move of a search.

    `distance` is to the node's point for "keep" and "reject", and to its plane otherwise.
    `radius` is the distance to the k-th best point so far.
    """

    action: Literal["left", "right", "keep", "reject", "cross", "prune"]
    node: Node
    distance: float
    radius: float


@dataclass
class Search:
    query: Point
    k: int
    neighbours: list[Neighbour] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    @property
    def radius(self) -> float:
        return self.neighbours[-1].distance if len(self.neighbours) == self.k else math.inf


def build(points: Iterable[Iterable[float]], split: str = "cycle") -> Node:
    """Build a balanced tree, taking the axes in turn ("cycle") or by greatest "variance"."""
    if split not in ("cycle", "variance"):
        raise InputError(f"split must be 'cycle' or 'variance', not {split!r}")
    rows = [tuple(map(float, point)) for point in points]
    for id, point in enumerate(rows):
        _check(point, len(rows[0]), f"row {id}")

    def subtree(ids: list[int], depth: int) -> Node | None:
        if not ids:
            return None
        axes = range(len(rows[0]))
        if split == "cycle":
            axis = depth % len(axes)
        else:
            axis = max(axes, key=lambda axis: pvariance(rows[id][axis] for id in ids))
        ids = sorted(ids, key=lambda id: (rows[id][axis], id))
        median = len(ids) // 2  # the upper one, where there are two
        left, right = subtree(ids[:median], depth + 1), subtree(ids[median + 1 :], depth + 1)
        return Node(rows[ids[median]], ids[median], axis, left, right)

    if not (root := subtree(list(range(len(rows))), 0)):
        raise InputError("a textbook tree needs at least one point")
    return root


def search(root: Node, query: Iterable[float], k: int = 1) -> Search:
    """Find the k nearest points by descent and backtracking, and record each step."""
    if k < 1:
        raise InputError(f"k must be at least 1, not {k}")
    found = Search(tuple(map(float, query)), k)
    _check(found.query, len(root.point), "the query")
    _visit(root, found)
    return found


def _visit(node: Node, found: Search) -> None:
    # Descend on the query's side of the plane.
    offset = found.query[node.axis] - node.point[node.axis]
    near, far = (node.left, node.right) if offset < 0 else (node.right, node.left)
    if near:
        found.steps.append(Step("left" if offset < 0 else "right", node, abs(offset), found.radius))
        _visit(near, found)

    # On the way back, the node's own point is a candidate.
    candidate = Neighbour(math.dist(found.query, node.point), node.id, node.point)
    bisect.insort(found.neighbours, candidate)
    del found.neighbours[found.k :]
    kept = candidate in found.neighbours
    found.steps.append(Step("keep" if kept else "reject", node, candidate.distance, found.radius))

    # The far side can hold something nearer only if the circle reaches the plane.
    if far:
        reaches = abs(offset) <= found.radius
        found.steps.append(Step("cross" if reaches else "prune", node, abs(offset), found.radius))
        if reaches:
            _visit(far, found)


def _check(point: Point, dims: int, what: str) -> None:
    if len(point) != dims or not point:
        raise InputError(f"{what} has {len(point)} coordinates; expected {dims or 'at least 1'}")
    if not all(map(math.isfinite, point)):
        raise InputError(f"{what} holds NaN or infinity")
