"""The query methods of an `Index`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from kdstore.errors import InputError
from kdstore.index.conditions import parse_conditions
from kdstore.index.search import inspection, queries
from kdstore.index.search.arguments import count_of, radii_of
from kdstore.index.search.filters import Filter, forest_of
from kdstore.index.search.forest import Forest, whole_forest
from kdstore.index.search.results import Hits, Neighbours, check_size
from kdstore.index.search.shortcuts import FEW_NEIGHBOURS, FEW_QUERIES, counting, listing, nearest
from kdstore.tree.layout import Array

if TYPE_CHECKING:
    from kdstore.index.stored.snapshot import Snapshot

_BATCH_VALUES = 1 << 22  # coordinates and neighbours in a streamed batch
_LARGEST_FLOAT = 1e308


class Searching:
    """Every method takes one snapshot at its start, so a refresh elsewhere cannot disturb it.

    `x` is one point, an array with a point in each row, or a table. `workers=None` uses every
    core when the batch is large enough to gain. `method` may force the "tree" or the "scan".
    """

    _snapshot: "Snapshot"

    def query(
        self,
        x: Any,
        k: int = 1,
        *,
        max_distance: float = inf,
        eps: float = 0,
        where: Filter | None = None,
        workers: int | None = None,
        method: str = "auto",
    ) -> Neighbours:
        """The k nearest points: `(distances, ids)`, of shape (m, k), or (k,) for one point.

        With `eps`, the j-th distance is at most 1 + eps times the true one.
        """
        snapshot = self._snapshot
        forest = (where is None and snapshot.cache.get("forest")) or forest_of(snapshot, where)
        try:
            shortcut: Callable[[Any], Neighbours | None] | None = forest.prepared[
                k, max_distance, eps, workers, method
            ]
        except (KeyError, TypeError):
            shortcut = None
        if shortcut and type(k) is int and (found := shortcut(x)):
            return found
        points, single = snapshot.schema.encode_queries(x)
        request = queries.nearest_request(forest, k, max_distance, eps)
        found = queries.find_nearest(forest, request, points, workers, method)
        if len(points) <= FEW_QUERIES and request.k <= FEW_NEIGHBOURS and method != "scan":
            options = (request.k, request.max_distance, float(eps), workers, method)
            forest.remember(options, nearest, forest, request.collector(), request.k)
        return Neighbours(found.distances[0], found.ids[0]) if single else found

    def query_batches(
        self,
        batches: Iterable[Any],
        k: int = 1,
        *,
        max_distance: float = inf,
        eps: float = 0,
        where: Filter | None = None,
        workers: int | None = None,
        method: str = "auto",
    ) -> Iterator[Neighbours]:
        """`query` for each of any number of batches, all on one snapshot.

        Given one array (a memmap or an HDF5 dataset too), it is read a batch at a time.
        """
        snapshot = self._snapshot
        forest = forest_of(snapshot, where)
        request = queries.nearest_request(forest, k, max_distance, eps)
        if hasattr(batches, "dtype") and len(getattr(batches, "shape", ())) == 2:
            array: Any = batches
            step = _batch_size(forest, request.k)
            batches = (array[start : start + step] for start in range(0, len(array), step))
        elif isinstance(batches, Mapping) or hasattr(batches, "columns"):
            batches = [batches]
        elif not isinstance(batches, Iterable):
            raise InputError(f"batches must be an array or an iterable, not {batches!r:.60}")
        encoded = (snapshot.schema.encode_queries(batch)[0] for batch in batches)

        def answers() -> Iterator[Neighbours]:
            first_row = 0
            for points in encoded:
                forest.space.check(points, first_row, "query row")
                yield queries.find_nearest(forest, request, points, workers, method)
                first_row += len(points)

        return answers()

    def query_radius(
        self,
        x: Any,
        r: Any,
        *,
        where: Filter | None = None,
        workers: int | None = None,
        method: str = "auto",
    ) -> Hits:
        """Every point within `r`, inclusive. `r` is one number, or one for each query."""
        snapshot = self._snapshot
        forest = forest_of(snapshot, where)
        if _is_usual(r, workers, method):
            shortcut = forest.prepared.get(listing) or forest.remember(listing, listing, forest)
            hits: Hits | None = shortcut(x, r)
            if hits is not None:
                return hits
        points, _ = snapshot.schema.encode_queries(x)
        found = queries.find_within(forest, points, radii_of(r, len(points)), workers, method)
        return Hits(*found, forest.id_limit)

    def count_radius(
        self,
        x: Any,
        r: Any,
        *,
        where: Filter | None = None,
        workers: int | None = None,
        method: str = "auto",
    ) -> Any:
        """How many points are within `r`: an int64 array, or one number for one point."""
        snapshot = self._snapshot
        forest = forest_of(snapshot, where)
        if _is_usual(r, workers, method):
            shortcut = forest.prepared.get(counting) or forest.remember(counting, counting, forest)
            if (counts := shortcut(x, r)) is not None:
                return counts
        points, single = snapshot.schema.encode_queries(x)
        counts = queries.count_within(forest, points, radii_of(r, len(points)), workers, method)
        return counts[0] if single else counts

    def query_box(self, low: Any, high: Any, *, where: Filter | None = None) -> Array:
        """The sorted ids in a closed box, in the input's units. Its sides may be infinite."""
        snapshot = self._snapshot
        schema = snapshot.schema
        if not schema.numeric:
            raise InputError("a box needs numeric axes, and this index has nominal ones")
        low, high = schema.encode_queries(low, "low")[0], schema.encode_queries(high, "high")[0]
        if len(low) != 1 or len(high) != 1:
            raise InputError("query_box takes one box: low and high are one point each")
        forest = forest_of(snapshot, where)
        return queries.find_in_box(forest, low, high)

    def knn_graph(self, k: int, *, workers: int | None = None) -> Neighbours:
        """Each point's k nearest others, with rows in the order of `ids()`."""
        snapshot, k = self._snapshot, count_of(k, "k")
        check_size(max(snapshot.count, 1) * k, "use knn_graph_batches")
        graph, start = Neighbours.empty(snapshot.count, k), 0
        for own_ids in snapshot.id_batches(4 * _batch_size(whole_forest(snapshot), 1)):
            rows = slice(start, start + len(own_ids))
            _find_others(
                snapshot, own_ids, Neighbours(graph.distances[rows], graph.ids[rows]), workers
            )
            start = rows.stop
        return graph

    def knn_graph_batches(
        self, k: int, *, workers: int | None = None
    ) -> Iterator[tuple[Array, Array, Array]]:
        """`knn_graph` in bounded memory: `(own_ids, distances, ids)` for a run of ids at a time."""
        snapshot, k = self._snapshot, count_of(k, "k")
        check_size(k, "ask for fewer")

        def batch(own_ids: Array) -> tuple[Array, Array, Array]:
            found = Neighbours.empty(len(own_ids), k)
            _find_others(snapshot, own_ids, found, workers)
            return own_ids, *found

        return map(batch, snapshot.id_batches(_batch_size(whole_forest(snapshot), k)))

    def filter(
        self, conditions: Mapping[str, Any] | None = None, /, *, ids: Any = None, **columns: Any
    ) -> Filter:
        """A filter for `where=`, on ids or on stored columns. All its conditions must hold.

        A condition is a value, a list of values, or a slice for a closed range. A missing value
        never matches. Give a dict for column names that are not Python names.
        """
        snapshot = self._snapshot
        if not isinstance(conditions, Mapping | None):
            raise InputError("give conditions by name, as in filter(ids=[1, 2]), or as a dict")
        made = Filter(parse_conditions(snapshot.schema, ids, {**(conditions or {}), **columns}))
        made.forest(snapshot)
        return made

    def explain(
        self, x: Any, k: int = 1, *, where: Filter | None = None, method: str = "auto"
    ) -> inspection.Explanation:
        """Run one query by the method that a batch of such queries gets, and say what it read."""
        snapshot = self._snapshot
        points, _ = snapshot.schema.encode_queries(x)
        if len(points) != 1:
            raise InputError(f"explain takes one point, not {len(points)}")
        return inspection.explain(forest_of(snapshot, where), points, count_of(k, "k"), method)

    def cells(self, depth: int) -> list[inspection.Cell]:
        """The top of each segment's binary tree, parents first. Counts include deleted points."""
        depth = count_of(depth, "depth", least=0)
        trees = enumerate(segment.tree for segment in self._snapshot.segments)
        return [cell for number, tree in trees for cell in inspection.cells(tree, number, depth)]


def _is_usual(r: Any, workers: Any, method: Any) -> bool:
    """Whether the options of a radius query are plainly right."""
    is_radius = isinstance(r, (float, int)) and 0 <= r <= _LARGEST_FLOAT
    return is_radius and (workers is None or workers == 1) and method == "auto"


def _batch_size(forest: Forest, k: int) -> int:
    return max(_BATCH_VALUES // (forest.space.query_width + 2 * k), 1)


def _find_others(snapshot: "Snapshot", ids: Array, found: Neighbours, workers: int | None) -> None:
    forest, k = whole_forest(snapshot), found.ids.shape[1]
    points = np.ascontiguousarray(snapshot.coded_points(ids), np.float64)
    request = queries.nearest_request(forest, k)._replace(own_ids=np.ascontiguousarray(ids))
    queries.find_nearest(forest, request, points, workers, out=found)
