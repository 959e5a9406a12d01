"""The trees that one search goes through."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kdstore.index.lazy import lazy
from kdstore.native import Table
from kdstore.tree.layout import FAN, Array, Tree, array_shapes
from kdstore.tree.refit import refitted
from kdstore.tree.view import TreeView, view_of

if TYPE_CHECKING:
    from kdstore.index.stored.schema import Schema
    from kdstore.index.stored.snapshot import Snapshot

_REMEMBERED = 64
_TIGHT_SHARE = 0.98
_REFITTED_BYTES = 256 << 20


class Member:
    """A tree, and the view of it that hides deleted or filtered rows."""

    def __init__(self, tree: Tree, view: TreeView, live: int) -> None:
        self.tree, self.view, self.live = tree, view, live

    @classmethod
    def of(cls, tree: Tree, hidden: Array | None, live: int) -> Self:
        return cls(tree, view_of(tree, hidden), live)

    @property
    def is_loose(self) -> bool:
        """Whether it hides so many rows that tighter boxes are worth their memory."""
        hides_many = self.live < _TIGHT_SHARE * self.tree.count
        return hides_many and self.view.boxes.nbytes <= _REFITTED_BYTES

    @lazy
    def tightened(self) -> "Member":
        return Member(self.tree, refitted(self.view), self.live)


class Forest:
    """The largest tree comes first, so that the others start with a tight bound.

    Ids are below `id_limit`. `advise(random)` hears whether reads will be scattered.
    """

    def __init__(
        self,
        schema: "Schema",
        members: Sequence[Member],
        id_limit: int,
        advise: Callable[[bool], None] = lambda random: None,
    ) -> None:
        self.schema, self.space = schema, schema.space
        self.id_limit, self.advise = id_limit, advise
        self.members = sorted((m for m in members if m.live), key=lambda member: -member.live)
        if not self.members:
            shapes = array_shapes(schema.dims, schema.dtype, self.space.embedded_dims)
            arrays = {name: np.empty((0, *shape), dtype) for name, (dtype, shape) in shapes.items()}
            self.members = [Member.of(Tree(0, arrays), None, 0)]
        self.count = sum(member.live for member in self.members)
        self.leaves = sum(member.tree.leaves for member in self.members)
        self.loose_leaves = sum(member.tree.leaves for member in self.members if member.is_loose)
        self.views: list[TreeView] = []
        self.nodes = 0
        for member in self.members:
            self.views.append(member.view.replaced(first_place=self.nodes))
            self.nodes += member.tree.level_starts[-1]
        self.slots = self.nodes * FAN
        self.table = Table(self.views)
        self.dims = self.views[0].dims
        self.point_bytes = sum(view.points.nbytes for view in self.views)
        self.prepared: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, snapshot: "Snapshot", members: Sequence[Member]) -> Self:
        return cls(snapshot.schema, members, snapshot.next_id, snapshot.version.advise)

    @lazy
    def tightened(self) -> "Forest":
        """The same points in tighter boxes, at the price of a pass over `loose_leaves`."""
        members = [member.tightened if member.is_loose else member for member in self.members]
        return Forest(self.schema, members, self.id_limit, self.advise)

    @lazy
    def table_as_given(self) -> Table:
        """The same trees, over the points before any transform."""
        views = [
            member.view.replaced(
                points=member.view.given,
                boxes=member.tree.arrays["boxes"],
                dims=self.schema.dims,
                prefetched_axes=min(member.view.prefetched_axes, self.schema.dims),
            )
            for member in self.members
        ]
        return Table(views)

    @lazy
    def bounds(self) -> tuple[Array, Array]:
        """The box around every searched point."""
        roots = np.array([view.boxes[-1] for view in self.views], np.float64)
        return roots[:, :, 0].min(axis=(0, 2)), roots[:, :, 1].max(axis=(0, 2))

    @lazy
    def seems_whole(self) -> bool:
        """Whether whole-number queries are likely to get whole-number keys."""
        return self.space.keeps_whole and are_whole(self.views[0].points[:1])

    def remember(self, key: Hashable, prepare: Callable[..., Any], *arguments: Any) -> Any:
        """Keep what a small call needs, so that the next one like it starts at once."""
        if (value := self.prepared.get(key)) is None:
            if len(self.prepared) >= _REMEMBERED:
                self.prepared.clear()
            value = self.prepared[key] = prepare(*arguments)
        return value


def are_whole(values: Array) -> bool:
    return bool((np.floor(values) == values).all())


def whole_forest(snapshot: "Snapshot") -> Forest:
    if "forest" not in snapshot.cache:
        for segment in snapshot.segments:
            if "member" not in segment.cache:
                segment.cache["member"] = Member.of(segment.tree, segment.hidden, segment.live)
        members = [segment.cache["member"] for segment in snapshot.segments]
        snapshot.cache["forest"] = Forest.of(snapshot, members)
    forest: Forest = snapshot.cache["forest"]
    return forest
