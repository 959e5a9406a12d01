"""Show what a search does, and how a tree divides space."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kdstore.index.search.arguments import check_method
from kdstore.index.search.forest import Forest
from kdstore.index.search.job import AS_GIVEN, Job, scan_threshold
from kdstore.index.search.queries import nearest_request
from kdstore.index.search.results import check_size
from kdstore.tree.layout import FAN, LEAF, Array, Tree, leaf_count, left_size
from kdstore.tree.rule import Traced


@dataclass(frozen=True)
class Explanation:
    """What one query read. A node holds 16 boxes; a pruned one was measured and never entered."""

    method: str
    nodes_visited: int
    nodes_pruned: int
    leaves_scanned: int
    leaves_total: int
    bytes_touched: int
    bytes_total: int  # what a linear scan reads
    distances: Array = field(repr=False)
    ids: Array = field(repr=False)
    leaf_boxes: Array = field(repr=False)  # (leaves_scanned, low and high, dims)


class Cell(NamedTuple):
    """A subtree and its tight box. `axis` and `split` say how it divides; None on a leaf."""

    segment: int
    depth: int
    count: int  # type: ignore[assignment]
    low: Array
    high: Array
    axis: int | None
    split: float | None


def explain(forest: Forest, query: Array, k: int, method: str) -> Explanation:
    check_method(method)
    collector = nearest_request(forest, k).collector()
    check_size(k, "ask for fewer")
    distances, ids = np.empty(k), np.empty(k, np.int64)
    job = Job(forest, collector, query, distances, ids)
    nodes, leaves = np.zeros(forest.nodes, bool), np.zeros(forest.slots, bool)
    job.search(Traced(forest.space.rule, nodes, leaves), AS_GIVEN, 0, 1, 1)
    if method == "auto":
        method = "scan" if nodes.sum() + leaves.sum() > scan_threshold(forest, k) else "tree"
    if method == "scan" and forest.count:
        job.search(job.scanned(forest.space.rule, 0, 1), AS_GIVEN, 0, 1, 1)
        nodes[:], leaves[:] = False, True
    boxes, measured, entered = [], 0, 0
    for member, view in zip(forest.members, forest.views, strict=True):
        tree = member.tree
        scanned = np.flatnonzero(leaves[view.first_place * FAN :][: tree.leaves])
        boxes.append(tree.arrays["boxes"][scanned // FAN, :, :, scanned % FAN].swapaxes(1, 2))
        visited = np.flatnonzero(nodes[view.first_place :][: tree.level_starts[-1]])
        measured += int(np.isfinite(view.boxes[visited, 0, 0]).sum())
        entered += len(visited) - 1 + len(scanned) if len(visited) else 0
    leaf_boxes = np.concatenate(boxes).astype(np.float64)
    axis_bytes = forest.dims * forest.views[0].points.itemsize
    leaf_bytes, node_bytes = LEAF * (axis_bytes + 8), 2 * FAN * axis_bytes
    return Explanation(
        method=method,
        nodes_visited=int(nodes.sum()),
        nodes_pruned=measured - entered,
        leaves_scanned=len(leaf_boxes),
        leaves_total=forest.leaves,
        bytes_touched=len(leaf_boxes) * leaf_bytes + int(nodes.sum()) * node_bytes,
        bytes_total=forest.leaves * leaf_bytes,
        distances=distances,
        ids=ids,
        leaf_boxes=leaf_boxes,
    )


def cells(tree: Tree, segment: int, deepest: int) -> Iterator[Cell]:
    """The binary tree down to a depth, parents before children."""
    waiting = [(0, tree.count, 0)]
    while waiting:
        first_leaf, count, depth = waiting.pop()
        axis = split = None
        if count > LEAF:
            half = left_size(count)
            right = first_leaf + half // LEAF
            axis = int(tree.arrays["axes"].flat[right])
            split = float(tree.arrays["splits"].flat[right])
            if depth < deepest:
                waiting += [(right, count - half, depth + 1), (first_leaf, half, depth + 1)]
        low, high = tree.bounds("boxes", first_leaf, leaf_count(count))
        yield Cell(segment, depth, count, low, high, axis, split)
