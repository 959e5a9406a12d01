"""The one traversal. A rule says how far things are, and a collector says what is wanted."""

import numpy as np

from kdstore.native import Lanes, Span, Struct, inline
from kdstore.native.lanes import (
    after,
    bits,
    from_bits,
    high_words,
    least,
    load,
    local,
    numbered,
    reinterpret,
    store,
    where,
)
from kdstore.tree.layout import FAN, FAN_BITS, LEAF, MAX_HEIGHT
from kdstore.tree.rule import Rule
from kdstore.tree.view import TreeView

# A tag is the top half of a key with a position in its low bits: one minimum finds both.
NO_TAG = 0x7FFFFFFF  # the top half of a NaN, so it compares false with everything
LARGEST_KEY = 1e308
ROUNDING = 1e-13  # more than a key and its distance can disagree by, relatively
_STACK = MAX_HEIGHT * FAN


class Collector(Struct):
    """Gathers one query's answer. It wants nothing past (`reach`, `last_id`) in key and id."""

    reach: float
    last_id: int

    def begin(self, rule: Rule, row: int) -> None:
        raise NotImplementedError

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        """Take what is wanted of a leaf. `rows` has a bit for each lane that may be taken."""
        raise NotImplementedError

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        raise NotImplementedError

    def expect(self, row: int, distances: Span, ids: Span) -> None:
        """A chance to prefetch where a later query's answer will go."""

    def take_whole(
        self, tree: TreeView, rule: Rule, query: Span, level: int, node: int, slots: int
    ) -> int:
        """Deal with any of a node's slots outright, and return those still to be entered."""
        return slots


@inline
def key_of_tag(tag: int) -> float:
    key: float = reinterpret(tag << 32, np.float64)
    return key


@inline
def walk(tree: TreeView, rule: Rule, query: Span, found: Collector, home: int) -> int:
    """Offer every leaf that may matter, nearest first. Returns the nodes and leaves read.

    Given a `home` leaf, the search starts there and widens, so that the upper nodes are measured
    with a tight bound. Given -1, it starts from the root.
    """
    gaps = local(np.float64, _STACK)
    tags = local(np.int32, _STACK)
    first_level, node, searched = tree.height - 1, 0, 0
    if home >= 0:
        _visit(tree, rule, query, found, home)
        first_level, node, searched = 0, home >> FAN_BITS, 1 << (home & (FAN - 1))
    visits = 1
    for level in range(first_level, tree.height):
        visits += 1
        if _open(tree, rule, query, found, level, node, ~searched, gaps, tags):
            visits += _descend(tree, rule, query, found, level, node, gaps, tags)
        node, searched = node >> FAN_BITS, 1 << (node & (FAN - 1))
    return visits


@inline
def _visit(tree: TreeView, rule: Rule, query: Span, found: Collector, leaf: int) -> None:
    keys = rule.of_leaf(tree, leaf, query)
    found.offer(rule, keys, after(tree.ids, leaf * LEAF), tree.rows_of(leaf))


@inline
def _open(
    tree: TreeView,
    rule: Rule,
    query: Span,
    found: Collector,
    level: int,
    node: int,
    slots: int,
    gaps: Span,
    tags: Span,
) -> bool:
    """Measure a node's slots, and queue those within reach. False if there is none."""
    bounds = rule.lower_bounds(tree, tree.level_starts[level] + node, query)
    slots &= bits(bounds <= found.reach) & tree.children_of(level, node)
    slots = found.take_whole(tree, rule, query, level, node, slots)
    if not slots:
        return False
    store(gaps, level * FAN, bounds)
    queued = (high_words(bounds) & -FAN) | numbered(np.int32, FAN)
    store(tags, level * FAN, where(from_bits(slots, FAN), queued, NO_TAG))
    return True


@inline
def _descend(
    tree: TreeView,
    rule: Rule,
    query: Span,
    found: Collector,
    top: int,
    node: int,
    gaps: Span,
    tags: Span,
) -> int:
    """Search under the queued slots of a node on level `top`."""
    level, visits = top, 0
    while True:
        queued = load(tags, level * FAN, FAN)
        tag = least(queued)
        if not key_of_tag(tag & -FAN) <= found.reach:
            if level == top:
                return visits
            level, node = level + 1, node >> FAN_BITS
            continue
        store(tags, level * FAN, where(queued == tag, NO_TAG, queued))
        slot = tag & (FAN - 1)
        if gaps[level * FAN + slot] >= found.reach:
            # Among many equal points, only boxes with a low enough id need a visit.
            bounds = load(gaps, level * FAN, FAN)
            least_ids = load(tree.least_ids, (tree.level_starts[level] + node) * FAN, FAN)
            beyond = (bounds > found.reach) | (
                (bounds == found.reach) & (least_ids > found.last_id)
            )
            if bits(beyond) >> slot & 1:
                store(tags, level * FAN, where(beyond, NO_TAG, queued))
                continue
        visits += 1
        child = node * FAN + slot
        if level == 0:
            _visit(tree, rule, query, found, child)
        elif _open(tree, rule, query, found, level - 1, child, -1, gaps, tags):
            level, node = level - 1, child
