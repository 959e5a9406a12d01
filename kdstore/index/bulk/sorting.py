"""Put a pile in order of id, and find ids that repeat."""

import numpy as np
from numpy.typing import NDArray

from kdstore.errors import InputError
from kdstore.index.bulk.budget import Budget
from kdstore.index.bulk.pile import Pile
from kdstore.index.bulk.scatter import MAX_PILES, Routes, scatter

_SAMPLES_PER_PILE = 64
_LEAST_ROWS = 1024  # sorted in memory whatever the budget


def sort_by_id(pile: Pile, budget: Budget) -> Pile:
    """The pile itself if its "ids" ascend. Otherwise a sorted copy, and the pile is closed."""
    if _ascends(pile):
        return pile
    ordered = Pile(budget)
    with budget.freeing_on_error():
        _sort_into(ordered, pile, len(pile))
    return ordered


def _ascends(pile: Pile) -> bool:
    last = -1
    for chunk in pile.chunks(fields=["ids"]):
        ids = chunk["ids"]
        if ids[0] <= last or not (ids[1:] > ids[:-1]).all():
            return False
        last = ids[-1]
    return True


def _sort_into(ordered: Pile, pile: Pile, total: int) -> None:
    """A sample sort: deal the rows into ranges of ids that fit in memory, then sort each."""
    budget = pile.budget
    widest = max(spool.row_bytes for spool in pile.fields.values())
    # Half, because `ordered` may come to hold memory too. A row also costs its id and its place.
    fitting = max(_LEAST_ROWS, budget.working_rows(widest + 16) // 2)
    if len(pile) > fitting:
        for piece in _deal(pile, min(MAX_PILES, 2 * len(pile) // fitting)):
            _sort_into(ordered, piece, total)
        return
    order = np.argsort(pile.fields["ids"].read(0, len(pile)))
    step = budget.chunk_rows(widest)
    for name, spool in pile.fields.items():
        rows = spool.read(0, len(order))
        for start in range(0, len(order), step):
            if name == "ids":
                refuse_repeats(rows[order[start : start + step + 1]])
            ordered.append({name: rows.take(order[start : start + step], axis=0)})
        del rows
    pile.close()
    budget.report("sorting ids", len(ordered) / total)


def _deal(pile: Pile, piles: int) -> list[Pile]:
    ids = Pile(pile.budget, {"ids": pile.fields["ids"]})
    sample = np.sort(ids.sample(piles * _SAMPLES_PER_PILE, np.random.default_rng(0))["ids"])
    refuse_repeats(sample)  # so the bounds differ, and every range is smaller than the pile
    bounds = sample[len(sample) * np.arange(1, piles) // piles]

    def route(values: NDArray[np.int64]) -> Routes:
        return np.searchsorted(bounds, values, side="right").astype(np.uint8)

    def count(start: int, stop: int) -> NDArray[np.intp]:
        return np.bincount(route(ids.read(start, stop)["ids"]), minlength=piles)

    sizes = np.zeros(piles, np.int64)
    for counts in pile.budget.sweep(len(pile), 16, count):
        sizes += counts
    pieces = scatter(pile, sizes.tolist(), lambda chunk, _: route(chunk["ids"]))
    pile.close()
    return pieces


def refuse_repeats(ascending: NDArray[np.int64]) -> None:
    repeated = ascending[1:][ascending[1:] == ascending[:-1]]
    if len(repeated):
        raise InputError(f"ids must be unique, but {repeated[0]} is given more than once")
