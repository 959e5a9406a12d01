"""The one traversal. A rule says how far things are, and a collector says what is wanted."""

from typing import Self

import numpy as np

from kdstore.native import Lanes, Span, Struct, inline
from kdstore.native.lanes import (
    after,
    bits,
    first_bit,
    from_bits,
    high_words,
    least,
    load,
    local,
    numbered,
    rarely,
    reinterpret,
    store,
    where,
)
from kdstore.tree.layout import FAN, FAN_BITS, LEAF, MAX_HEIGHT, NO_ID
from kdstore.tree.rule import Rule
from kdstore.tree.view import TreeView

# A tag is the top half of a key with a position in its low bits: one minimum finds both.
NO_TAG = 0x7FFFFFFF  # the top half of a NaN, so it compares false with everything
LARGEST_KEY = 1e308
ROUNDING = 1e-13  # more than a key and its distance can disagree by, relatively
_STACK = MAX_HEIGHT * FAN


class Collector(Struct):
    """Gathers one query's answer. It wants no key past `reach`."""

    tightens = 0  # whether `reach` shrinks with what is found, so that near boxes should go first
    reads_ids = 1  # whether it reads the ids of most leaves that it is offered

    reach: float

    def private(self) -> Self:
        """A copy that one thread may use while others use theirs. Not for kernels."""
        return self

    def last_id(self) -> int:
        """The largest id that is wanted at a key of exactly `reach`."""
        return NO_ID

    def begin(self, rule: Rule, row: int) -> None:
        raise NotImplementedError

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        """Take what is wanted of a leaf. `rows` has a bit for each lane that may be taken."""
        raise NotImplementedError

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        raise NotImplementedError

    def has_given_up(self) -> bool:
        """Whether this query needs another collector."""
        return False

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


class Home(Struct):
    """Where the splits lead a query. Leaf -1 means that they were not followed."""

    leaf: int
    is_first: int  # whether no other tree was searched before
    margins: Span  # for each level, the least gap to a split that was passed there
    stride: int


class _Queues(Struct):
    """For each level, the slots of its open node that are still to be entered.

    A queue is known by its head. Where the order matters, that is the tag of its nearest slot,
    worked out a step early so that no wait follows a wrong guess at a branch. Elsewhere it is a
    bit for each slot.
    """

    bounds: Span
    tags: Span
    heads: Span

    def open(
        self,
        tree: TreeView,
        rule: Rule,
        query: Span,
        found: Collector,
        level: int,
        node: int,
        slots: int,
    ) -> int:
        bounds = rule.lower_bounds(tree, tree.level_starts[level] + node, query)
        slots &= tree.children_of(level, node)
        if not found.tightens:
            slots &= bits(bounds <= found.reach)
            return found.take_whole(tree, rule, query, level, node, slots)
        store(self.bounds, level * FAN, bounds)
        tags = (high_words(bounds) & -FAN) | numbered(np.int32, FAN)
        return self.keep(level, where(from_bits(slots, FAN), tags, NO_TAG))

    def keep(self, level: int, tags: Lanes) -> int:
        store(self.tags, level * FAN, tags)
        head: int = least(tags)
        return head

    def pop(self, found: Collector, level: int, head: int) -> int:
        if not found.tightens:
            return head & (head - 1)
        tags = load(self.tags, level * FAN, FAN)
        return self.keep(level, where(tags == head, NO_TAG, tags))

    def prune_ties(self, tree: TreeView, found: Collector, level: int, node: int) -> int:
        """Among many equal points, only boxes with a low enough id need a visit."""
        bounds = load(self.bounds, level * FAN, FAN)
        least_ids = load(tree.least_ids, (tree.level_starts[level] + node) * FAN, FAN)
        beyond = (bounds > found.reach) | ((bounds == found.reach) & (least_ids > found.last_id()))
        return self.keep(level, where(beyond, NO_TAG, load(self.tags, level * FAN, FAN)))


@inline
def _is_wanted(found: Collector, head: int) -> bool:
    return key_of_tag(head & -FAN) <= found.reach if found.tightens else head != 0


@inline
def _slot_of(found: Collector, head: int) -> int:
    slot: int = head & (FAN - 1) if found.tightens else first_bit(head)
    return slot


@inline
def walk(tree: TreeView, rule: Rule, query: Span, found: Collector, home: Home) -> int:
    """Offer every leaf that may matter. Returns the nodes and leaves read.

    The search starts at the home leaf and widens, so that it comes to the upper nodes with a tight
    bound, and skips those whose splits are all out of reach. With no home it starts from the root.
    """
    queues = _Queues(
        local(np.float64, _STACK), local(np.int32, _STACK), local(np.int64, MAX_HEIGHT)
    )
    # Equal values split by id, and a query on a split goes left. So once enough copies of the
    # query itself are found, any others have higher ids.
    ends_on_copies = (
        found.tightens and home.is_first and found.reach > 0 and rule.key_across(1.0) > 0
    )
    if home.leaf >= 0:
        _visit(tree, rule, query, found, home.leaf)
    visits = 1
    for level in range(0 if home.leaf >= 0 else tree.height - 1, tree.height):
        node, slots = 0, -1
        if home.leaf >= 0:
            if ends_on_copies and found.reach == 0:
                break
            across = rule.key_across(home.margins[level * home.stride])
            if rule.trusted(across, tree.dims, query) > found.reach:
                continue
            searched = home.leaf >> (level * FAN_BITS)
            node, slots = searched >> FAN_BITS, ~(1 << (searched & (FAN - 1)))
        visits += _descend(tree, rule, query, found, level, node, slots, queues)
    return visits


@inline
def _visit(tree: TreeView, rule: Rule, query: Span, found: Collector, leaf: int) -> None:
    keys = rule.of_leaf(tree, leaf, query)
    found.offer(rule, keys, after(tree.ids, leaf * LEAF), tree.rows_of(leaf))


@inline
def _descend(
    tree: TreeView,
    rule: Rule,
    query: Span,
    found: Collector,
    top: int,
    node: int,
    slots: int,
    queues: _Queues,
) -> int:
    """Search under these slots of a node on level `top`."""
    level, visits = top, 1
    head = queues.open(tree, rule, query, found, level, node, slots)
    while True:
        if not _is_wanted(found, head):
            if level == top:
                return visits
            level, node = level + 1, node >> FAN_BITS
            head = queues.heads[level]
            continue
        slot = _slot_of(found, head)
        if found.tightens and rarely(queues.bounds[level * FAN + slot] >= found.reach):
            first_left = queues.prune_ties(tree, found, level, node)
            if first_left != head:
                head = first_left
                continue
        child, head = node * FAN + slot, queues.pop(found, level, head)
        visits += 1
        if level == 0:
            if tree.prefetched_axes:
                following = where(_is_wanted(found, head), _slot_of(found, head), slot)
                tree.prefetch_leaf(node * FAN + following, found.reads_ids)
            _visit(tree, rule, query, found, child)
        else:
            queues.heads[level] = head
            level, node = level - 1, child
            head = queues.open(tree, rule, query, found, level, node, -1)
            if level == 0 and tree.prefetched_axes and _is_wanted(found, head):
                tree.prefetch_leaf(node * FAN + _slot_of(found, head), 1)
