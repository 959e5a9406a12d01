"""The linear scan, for data that boxes cannot prune.

A block of queries passes over every leaf once, and notes a lower bound for the leaf's nearest
point. The usual traversal then runs on those bounds in place of the boxes'. They are nearly
exact, so it measures few leaves, and its answers are the tree's own.
"""

import numpy as np

from kdstore.native import Lanes, Span, Struct, inline, kernel
from kdstore.native.lanes import (
    after,
    convert,
    full,
    least,
    load,
    load_floats,
    maximum,
    minimum,
    multiply_add,
    store,
)
from kdstore.tree.layout import FAN, LEAF, Array
from kdstore.tree.rule import Rule, Wrapper
from kdstore.tree.view import TreeView

_TOGETHER = 6  # queries per pass over a leaf, each with two registers of sums
_FLOAT32_ERROR = 2.0**-24
_UNDERFLOW = 1e-30
_FARTHEST = 1e15  # a query is pulled in to this, which keeps its square in float32


class Scanned(Wrapper):
    """Takes its lower bounds from a table with a row for each query and a column for each slot."""

    follows_splits = 0

    table: Span
    columns: int
    first_row: int
    row_start: int

    def begin(self, row: int) -> None:
        self.row_start = (row - self.first_row) * self.columns

    def lower_bounds(self, tree: TreeView, place: int, query: Span) -> Lanes:
        bounds = load(self.table, self.row_start + (tree.first_place + place) * FAN, FAN)
        return self.inner.trusted(bounds, tree.dims, query)


class Measuring(Struct):
    """Bounds a leaf by measuring it, which suits any rule."""

    rule: Rule
    queries: Span
    width: int
    size: int

    def bound_leaf(self, tree: TreeView, leaf: int, table: Span, columns: int) -> None:
        for row in range(self.size):
            keys = self.rule.of_leaf(tree, leaf, after(self.queries, row * self.width))
            table[row * columns] = least(keys)


class Multiplying(Struct):
    """Bounds squared distances as |x|² + |q|² - 2x·q in float32, less the most it can be wrong by.

    Coordinates are first moved by `origin` and multiplied by `factors`, to lie within ±1.
    """

    lanes = LEAF // 2

    origin: Span
    factors: Span
    unit: float  # the key of a squared distance of 1 after that
    trusted: float  # the share of the squared norms that rounding cannot have made up
    queries: Span
    norms: Span
    size: int
    points: Span  # room for one leaf and its norms

    def bound_leaf(self, tree: TreeView, leaf: int, table: Span, columns: int) -> None:
        dims, points = tree.dims, self.points
        norms = convert(full(0.0, LEAF), np.float32)
        for axis in range(dims):
            values = load_floats(tree.points, (leaf * dims + axis) * LEAF, LEAF)
            narrow = convert((values - self.origin[axis]) * self.factors[axis], np.float32)
            store(points, axis * LEAF, narrow)
            norms = multiply_add(narrow, narrow, norms)
        store(points, dims * LEAF, norms * self.trusted)
        for row in range(0, self.size, _TOGETHER):
            for first in range(0, LEAF, self.lanes):
                self.bound_rows(after(points, first), dims, row, first, table, columns)

    def bound_rows(
        self, points: Span, dims: int, row: int, again: int, table: Span, columns: int
    ) -> None:
        queries = after(self.queries, row * dims)
        a = b = c = d = e = f = load(points, dims * LEAF, self.lanes)
        for axis in range(dims):
            values, at = load(points, axis * LEAF, self.lanes), axis * _TOGETHER
            a = multiply_add(values, queries[at], a)
            b = multiply_add(values, queries[at + 1], b)
            c = multiply_add(values, queries[at + 2], c)
            d = multiply_add(values, queries[at + 3], d)
            e = multiply_add(values, queries[at + 4], e)
            f = multiply_add(values, queries[at + 5], f)
        self.note(a, row, again, table, columns)
        self.note(b, row + 1, again, table, columns)
        self.note(c, row + 2, again, table, columns)
        self.note(d, row + 3, again, table, columns)
        self.note(e, row + 4, again, table, columns)
        self.note(f, row + 5, again, table, columns)

    def note(self, sums: Lanes, row: int, again: int, table: Span, columns: int) -> None:
        key = maximum(least(sums) + self.norms[row], 0.0) * self.unit
        table[row * columns] = minimum(key, table[row * columns]) if again else key


class WideMultiplying(Multiplying):
    lanes = LEAF


def table_rows(queries: int) -> int:
    return -(-queries // _TOGETHER) * _TOGETHER


def multiplying(queries: Array, low: Array, high: Array, weights: Array) -> Multiplying:
    """Set up for points within a box, under the Euclidean distance with these axis weights."""
    from kdstore.native.target import host

    count, dims = len(queries), len(weights)
    origin = (low + high) / 2
    radius = float(np.max((high - low) / 2 * weights)) or 1.0
    moved = np.zeros((table_rows(count), dims), np.float32)
    moved[:count] = ((queries[:, :dims] - origin) * (weights / radius)).clip(-_FARTHEST, _FARTHEST)
    trusted = 1 - (4 * dims + 16) * _FLOAT32_ERROR
    norms = np.einsum("ij,ij->i", moved, moved, dtype=np.float64) * trusted - _UNDERFLOW
    interleaved = np.ascontiguousarray((-2 * moved).reshape(-1, _TOGETHER, dims).swapaxes(1, 2))
    room = np.empty((dims + 2) * LEAF, np.float32)
    room = room[-room.ctypes.data % 64 // 4 :]
    kind = WideMultiplying if host().has("avx512f") else Multiplying
    return kind(origin, weights / radius, radius * radius, trusted, interleaved, norms, count, room)


@kernel
def bound_leaves(
    tree: TreeView,
    method: Measuring | Multiplying,
    start: int,
    stop: int,
    table: Span,
    columns: int,
) -> int:
    for leaf in range(start, stop):
        method.bound_leaf(tree, leaf, after(table, tree.first_place * FAN + leaf), columns)
    return 0


@kernel
def bound_nodes(tree: TreeView, rows: int, table: Span, columns: int) -> int:
    """Give each slot above the leaves the least bound under it."""
    for row in range(rows):
        bounds = after(table, row * columns + tree.first_place * FAN)
        filled = tree.last_leaf() + 1
        for level in range(tree.height):
            start, stop = tree.level_starts[level], tree.level_starts[level + 1]
            _pad(bounds, start * FAN + filled, stop * FAN)
            filled = stop - start
            for node in range(filled if level + 1 < tree.height else 0):
                bounds[stop * FAN + node] = least(load(bounds, (start + node) * FAN, FAN))
    return 0


@inline
def _pad(bounds: Span, start: int, stop: int) -> None:
    for slot in range(start, stop):
        bounds[slot] = np.inf
