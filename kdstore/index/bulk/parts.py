"""Write the tree of a pile of points: in one part if it fits in memory, or else part by part."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdstore.index.bulk.budget import Budget
from kdstore.index.bulk.cuts import Boundary, Cuts
from kdstore.index.bulk.outbox import Append, Outbox
from kdstore.index.bulk.pile import Pile
from kdstore.index.bulk.scatter import gather, scatter
from kdstore.index.bulk.spool import Spool
from kdstore.tree.arrange import invert
from kdstore.tree.build import InMemory, TreeWriter, choose_axis, part_bytes_per_point

if TYPE_CHECKING:
    from kdstore.metrics import Space

RowSink: TypeAlias = Callable[[NDArray[Any]], object]  # takes the rows of points, in id order

_LEAST_PART = 1024  # built in memory whatever the budget
_CACHED_PART_BYTES = 16 << 20  # a split reads its part at random, so a larger one is slower
_MOST_PARTS = 128  # that one round is sure to reach
_LOW_ROWS = 2**32


def write_tree(pile: Pile, append: Append, space: "Space", split: str, budget: Budget) -> None:
    """Append the arrays of a tree, and "by_id", which gives the row of each point in id order.

    The pile has the fields "points" and "ids", and is sorted by id. Its "points" are used up, to
    free their room early; its other fields are left as they are.
    """
    count = len(pile)
    outbox = Outbox(append, budget, count)

    def append_rows(rows: NDArray[Any]) -> None:
        append("by_id", rows.astype(np.uint32, copy=False))
        if count > _LOW_ROWS:
            append("by_id_high", (rows // _LOW_ROWS).astype(np.uint32))

    tree = TreeWriter(
        count,
        outbox.put,
        split=split,
        weights=space.weights,
        workers=budget.workers,
        shelf=InMemory if budget.can_hold(count * pile.row_bytes) else partial(Pile, budget),
    )
    own = Pile(budget, {name: pile.fields[name] for name in ("points", "ids")})
    with budget.freeing_on_error():
        _PartWriter(tree, outbox, space, split, budget, count).write(own, 0, None, append_rows)
        tree.finish()


class _PartWriter:
    def __init__(
        self,
        tree: TreeWriter,
        outbox: Outbox,
        space: "Space",
        split: str,
        budget: Budget,
        count: int,
    ) -> None:
        self._tree, self._space, self._split, self._budget = tree, space, split, budget
        self._outbox, self._written = outbox, 0
        self._row_type = np.uint64 if count > _LOW_ROWS else np.uint32

    def write(self, pile: Pile, depth: int, boundary: Boundary, sink: RowSink) -> None:
        """Write the subtree of these points, whose root is at this depth."""
        if len(pile) <= self._fitting(pile if depth == 0 else None, pile.fields["points"]):
            self._write_whole(pile, depth, boundary, sink)
        else:
            self._write_in_parts(pile, depth, boundary, sink)

    def _fitting(self, at_hand: Pile | None, points: Spool) -> int:
        """The most points to build at once. Those at hand in memory cost nothing to read."""
        embedded_dims = self._space.embedded_dims
        cost = points.row_bytes + 8 + 8 * (embedded_dims or 0)
        cost += part_bytes_per_point(points.row_shape[0], points.dtype, embedded_dims)
        if at_hand is not None:
            cost -= sum(spool.row_bytes for spool in at_hand.fields.values() if spool.in_memory)
        return max(_LEAST_PART, min(self._budget.working_rows(cost), 2**30))

    def _write_whole(self, pile: Pile, depth: int, boundary: Boundary, sink: RowSink) -> None:
        count = len(pile)
        part = pile.read(0, count)
        if self._space.embedded_dims and "embedded" not in part:
            part["embedded"] = self._embed_whole(part["points"], self._space.embedded_dims)
        part["ids"] = part["ids"].astype(np.int64, copy=False)
        order = self._tree.add_part(
            part["points"], part["ids"], part.get("embedded"), depth=depth, boundary=boundary
        )
        del part
        pile.fields["points"].discard()
        rows = np.empty(count, self._row_type)

        def map_rows(start: int, stop: int) -> None:
            invert(order[start:stop], self._written + start, rows)

        self._budget.run(count, 16, map_rows)
        sink(rows)
        self._written += count

    def _embed_whole(self, points: NDArray[Any], dims: int) -> NDArray[np.float64]:
        embedded = np.empty((len(points), dims))

        def embed(start: int, stop: int) -> None:
            embedded[start:stop] = self._space.embed(points[start:stop])

        self._budget.run(len(points), 8 * dims, embed)
        return embedded

    def _write_in_parts(self, pile: Pile, depth: int, boundary: Boundary, sink: RowSink) -> None:
        budget, count, points = self._budget, len(pile), pile.fields["points"]
        top = depth == 0
        small_ids = pile.fields["ids"].read(count - 1, count)[0] < 2**32
        if top:
            embedded_dims = self._space.embedded_dims or 0
            # Embedded points are on disk twice while they are dealt out.
            budget.require_disk(count * (points.row_bytes + 16 * embedded_dims + 9))
            if embedded_dims:
                pile.fields["embedded"] = self._embed_all(points, embedded_dims)
        searched = "embedded" if "embedded" in pile.fields else "points"

        def axis_for(sample: NDArray[Any], level: int) -> int:
            return choose_axis(sample, depth + level, self._split, self._space.weights)

        # A third of what fits leaves room for the leaves of two parts on their way to the file.
        small = max(self._fitting(None, points) // 3, _LEAST_PART)
        quickest = _CACHED_PART_BYTES // pile.fields[searched].row_bytes
        fitting = min(small, max(quickest, count // _MOST_PARTS, _LEAST_PART))
        cuts = Cuts(pile.fields[searched], budget, fitting, axis_for, "splitting" if top else None)
        sizes = [part.size for part in cuts.parts]
        routes, rows = Spool(budget, np.uint8), Spool(budget, self._row_type)
        routes.spill()
        rows.spill()
        piles = scatter(
            pile,
            sizes,
            lambda chunk, first: cuts.route(chunk[searched], first),
            stored_as={"ids": np.uint32} if small_ids else None,
            log=routes,
            phase="spilling" if top else None,
        )
        for name, spool in pile.fields.items():
            if name != "ids" or not top:
                spool.discard()
        for part, its_pile in zip(cuts.parts, piles, strict=True):
            arguments = its_pile, depth + part.level, part.boundary or boundary, rows.append
            with its_pile:
                if part.size <= small and budget.workers > 1:
                    self._outbox.overlap(partial(self._write_whole, *arguments))
                else:
                    self._outbox.flush()
                    self.write(*arguments)
        self._outbox.flush()
        for chunk in gather(budget, rows, sizes, routes, "mapping ids" if top else None):
            sink(chunk)

    def _embed_all(self, points: Spool, dims: int) -> Spool:
        """Embed each point once, so that every pass sees the very same numbers."""
        embedded = Spool(self._budget, np.float64, (dims,))
        embedded.spill()

        def embed(start: int, stop: int) -> Any:
            return self._space.embed(points.read(start, stop))

        for chunk in self._budget.sweep(len(points), 8 * dims, embed, "transforming"):
            embedded.append(chunk)
        return embedded
