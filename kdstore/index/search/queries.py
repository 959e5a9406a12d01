"""Each kind of query, from checked arguments to its result."""

import numpy as np

from kdstore.errors import InputError
from kdstore.index.search.arguments import check_method, count_of, non_negative
from kdstore.index.search.forest import Forest, are_whole
from kdstore.index.search.job import AS_GIVEN, NO_DISTANCES, Job
from kdstore.index.search.results import Neighbours, check_size, most_pairs
from kdstore.tree.box import ids_in_box
from kdstore.tree.layout import LEAF, Array
from kdstore.tree.nearest import Request
from kdstore.tree.within import Count, Listing

_INT64 = np.dtype(np.int64)
_WORTH_A_GUESS = 256  # queries
_FIRST_COUNTED = 4096
_SMALL_BOX, _LARGE_BOX = 4096, 500_000  # ids


def nearest_request(
    forest: Forest, k: int, max_distance: float = np.inf, eps: float = 0
) -> Request:
    k, max_distance = count_of(k, "k"), non_negative(max_distance, "max_distance")
    leeway = (1 + non_negative(eps, "eps")) ** -forest.space.rule.key_power
    return Request(k, forest.count, max_distance, leeway)


def find_nearest(
    forest: Forest,
    request: Request,
    queries: Array,
    workers: int | None,
    method: str = "auto",
    out: Neighbours | None = None,
) -> Neighbours:
    check_method(method)
    count, k = len(queries), request.k
    check_size(max(count, 1) * k, "ask for fewer, or use query_batches")
    out = out or Neighbours.empty(count, k)
    job = Job(forest, request.collector(), queries, *out)
    if count >= _WORTH_A_GUESS and forest.seems_whole and are_whole(queries[count // 2]):
        job.try_first(request.collector_of_whole_keys(forest.id_limit))
    job.run(0, count, k, workers, method)
    return out


def count_within(
    forest: Forest, queries: Array, radii: Array, workers: int | None, method: str
) -> Array:
    check_method(method)
    counts = np.empty(len(queries), np.int64)
    _counting(forest, queries, radii, counts).run(0, len(queries), 1, workers, method)
    return counts


def _counting(forest: Forest, queries: Array, radii: Array, counts: Array) -> Job:
    return Job(forest, Count(*_within(radii)), queries, NO_DISTANCES, counts)


def _within(radii: Array) -> tuple[float, float, float, int, Array]:
    radius, radii = (radii.item(), NO_DISTANCES) if len(radii) == 1 else (0.0, radii)
    return 0.0, 0.0, radius, 0, radii


def find_within(
    forest: Forest, queries: Array, radii: Array, workers: int | None, method: str
) -> tuple[Array, Array, Array]:
    """Distances, ids and offsets. A count comes first, so the result is allocated once."""
    check_method(method)
    offsets = np.zeros(len(queries) + 1, np.int64)
    counts = offsets[1:]
    counting = _counting(forest, queries, radii, counts)
    done = total = 0
    while done < len(queries):
        # Counting in growing steps refuses a hopeless request before most of the work.
        stop = min(max(8 * done, _FIRST_COUNTED), len(queries))
        counting.run(done, stop, 1, workers, method)
        done, total = stop, total + int(counts[done:stop].sum())
        if total > most_pairs():
            advice = "use a smaller radius or fewer queries at once, or count_radius"
            check_size(total * len(queries) // done, advice, "about " * (done < len(queries)))
    room = int(counts.max(initial=0))
    np.cumsum(counts, out=counts)
    distances, ids = Neighbours.empty(total)
    if total:
        listing = Listing(*_within(radii), 1, room, offsets, NO_DISTANCES, AS_GIVEN)
        job = Job(forest, listing, queries, distances, ids)
        job.run(0, len(queries), total // len(queries), workers, method)
    return distances, ids, offsets


def find_in_box(forest: Forest, low: Array, high: Array) -> Array:
    ids, table = np.empty(_SMALL_BOX + LEAF, _INT64), forest.table_as_given
    collect = forest.prepared.get(ids_in_box) or forest.remember(
        ids_in_box, ids_in_box.specialised, table, low, high, ids, 0
    )
    count = collect(table, low, high, ids, 0)
    if count < 0:
        axis = int(np.argmin(low <= high))
        sides = f"from {low.item(axis)} to {high.item(axis)}"
        raise InputError(f"a box needs low <= high, but axis {axis} runs {sides}")
    if count > _SMALL_BOX:
        # Room that is never touched costs nothing, and mostly spares a pass just to count.
        ids = np.empty(min(forest.count, _LARGE_BOX) + LEAF, _INT64)
        count = collect(table, low, high, ids, 1)
    if count > len(ids) - LEAF:
        check_size(count // 2, "use a smaller box")
        ids = np.empty(count + LEAF, _INT64)
        collect(table, low, high, ids, 1)
    if count > _SMALL_BOX and forest.id_limit <= 2**31:
        narrow = ids[:count].astype(np.int32)  # which sorts twice as fast
        narrow.sort()
        return narrow.astype(_INT64)
    ids.resize(count, refcheck=False)
    ids.sort()
    return ids
