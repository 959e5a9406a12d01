"""The trees that one search goes through."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from kdstore.native import Table
from kdstore.tree.layout import FAN, Array, Tree, array_shapes
from kdstore.tree.view import TreeView, view_of

if TYPE_CHECKING:
    from kdstore.index.stored.snapshot import Snapshot

_REMEMBERED = 64


class Member(NamedTuple):
    """A tree, and the view of it that hides deleted or filtered rows."""

    tree: Tree
    view: TreeView
    live: int

    @classmethod
    def of(cls, tree: Tree, hidden: Array | None, live: int) -> Self:
        return cls(tree, view_of(tree, hidden), live)


class Forest:
    """The largest tree comes first, so that the others start with a tight bound."""

    def __init__(self, snapshot: "Snapshot", members: Sequence[Member]) -> None:
        schema = snapshot.schema
        self.space, self.version = schema.space, snapshot.version
        self.members = sorted((m for m in members if m.live), key=lambda member: -member.live)
        if not self.members:
            shapes = array_shapes(schema.dims, schema.dtype, self.space.embedded_dims)
            arrays = {name: np.empty((0, *shape), dtype) for name, (dtype, shape) in shapes.items()}
            self.members = [Member.of(Tree(0, arrays), None, 0)]
        self.count = sum(member.live for member in self.members)
        self.leaves = sum(member.tree.leaves for member in self.members)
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

    @cached_property
    def table_as_given(self) -> Table:
        """The same trees, over the points before any transform."""
        return Table(
            [
                view.replaced(
                    points=view.given, boxes=tree.arrays["boxes"], dims=view.given.shape[1]
                )
                for tree, view, _ in self.members
            ]
        )

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The box around every searched point."""
        roots = np.array([view.boxes[-1] for view in self.views], np.float64)
        return roots[:, :, 0].min(axis=(0, 2)), roots[:, :, 1].max(axis=(0, 2))

    def remember(self, key: Hashable, prepare: Callable[[], Any]) -> Any:
        """Keep what a small call needs, so that the next one like it starts at once."""
        if (value := self.prepared.get(key)) is None:
            if len(self.prepared) >= _REMEMBERED:
                self.prepared.clear()
            value = self.prepared[key] = prepare()
        return value


def whole_forest(snapshot: "Snapshot") -> Forest:
    if "forest" not in snapshot.cache:
        for segment in snapshot.segments:
            if "member" not in segment.cache:
                segment.cache["member"] = Member.of(segment.tree, segment.hidden, segment.live)
        members = [segment.cache["member"] for segment in snapshot.segments]
        snapshot.cache["forest"] = Forest(snapshot, members)
    forest: Forest = snapshot.cache["forest"]
    return forest
