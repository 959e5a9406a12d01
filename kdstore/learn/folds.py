"""Divide the labelled points for cross-validation, as streams of ids."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kdstore.errors import InputError
from kdstore.index.bulk import Budget, Pile
from kdstore.index.values import Array, Ints
from kdstore.learn.labels import Labels
from kdstore.learn.target import IDS_AT_ONCE, Target

_FORMS = "a number, 'loo', a fold for each point, (train, test) pairs, or a scikit-learn splitter"


class Fold(NamedTuple):
    """The points that may not vote, and those among them that are scored."""

    hidden: Iterable[Ints]
    scored: Iterable[Ints]


def dealt(
    target: Target, folds: int, stratified: bool, random: np.random.Generator, budget: Budget
) -> Iterator[Fold]:
    """Shuffle each block of ids, and deal it out like cards: if stratified, a class at a time.

    The turn carries on from block to block, so folds differ by at most one point in each class.
    """
    census = target.census() if stratified else None
    turns = np.cumsum(census.counts) - census.counts if census else np.zeros(1, np.int64)
    edges = []
    with Pile(budget) as pile:
        for ids in regrouped(target.labelled(), IDS_AT_ONCE):
            ids = random.permutation(ids)
            codes = target.labels(ids).among(census.classes).codes if census else np.zeros_like(ids)
            order, sizes = _grouping(codes, len(turns))
            firsts = turns - (np.cumsum(sizes) - sizes)
            turns += sizes
            by_fold, sizes = _grouping((firsts[codes[order]] + np.arange(len(ids))) % folds, folds)
            edges.append(len(pile) + np.append(0, np.cumsum(sizes)))
            pile.append({"ids": ids[order[by_fold]]})

        def members(fold: int) -> Iterator[Ints]:
            return (pile.read(int(edge[fold]), int(edge[fold + 1]))["ids"] for edge in edges)

        for fold in range(folds):
            yield Fold(members(fold), members(fold))


def _grouping(codes: Ints, groups: int) -> tuple[Ints, Ints]:
    """The order that brings each group together, and the groups' sizes."""
    narrow = codes.astype(np.min_scalar_type(groups))  # NumPy sorts small types in linear time
    return np.argsort(narrow, kind="stable"), np.bincount(codes, minlength=groups)


def given(target: Target, folds: Any, stratified: bool) -> Iterator[Fold]:
    """The caller's folds, whose positions are those of `index.ids()`."""
    ids = target.snapshot.ids()
    if isinstance(folds, str | bytes) or not (hasattr(folds, "split") or np.iterable(folds)):
        raise InputError(f"folds must be {_FORMS}, not {folds!r}")
    if hasattr(folds, "split"):
        ids = ids[~target.lacking(ids)]
        values = target.labels(ids).codes if stratified else target.numbers(ids)
        return _from_pairs(target, ids, folds.split(np.zeros((len(ids), 1)), values))
    if isinstance(folds, Iterator) or isinstance(next(iter(folds), None), tuple | list):
        return _from_pairs(target, ids, folds)
    names = np.asarray(folds)
    if names.shape != ids.shape or np.ma.is_masked(folds) or (names != names).any():
        raise InputError(f"folds must name one fold for each of the {len(ids):,} points")
    codes, distinct = Labels.of(names)
    order, sizes = _grouping(codes, len(distinct))
    groups = np.split(ids[order], np.cumsum(sizes)[:-1])
    return (Fold([group], target.labelled([group])) for group in groups)


def _from_pairs(target: Target, ids: Ints, pairs: Iterable[Any]) -> Iterator[Fold]:
    for number, pair in enumerate(pairs):
        hidden = np.ones(len(ids), bool)
        try:
            train, test = map(np.asarray, pair)
            hidden[train] = False
            scored = ids[test].ravel()
        except (TypeError, ValueError, IndexError) as error:
            raise InputError(
                f"fold {number} is not a (train, test) pair of positions in index.ids(): {error}"
            ) from error
        if not hidden[test].all():
            raise InputError(f"fold {number} has a point in both its training and its test set")
        yield Fold([ids[hidden]], target.labelled([scored]))


class Sampler:
    """Keeps `wanted` of every `total` ids that pass through it, each with the same chance."""

    def __init__(self, wanted: int, total: int, random: np.random.Generator) -> None:
        self._wanted, self._total, self._random = wanted, total, random
        self._owed = int(random.integers(total))

    def __call__(self, ids: Ints) -> Ints:
        if self._wanted >= self._total:
            return ids
        size, self._owed = divmod(self._owed + len(ids) * self._wanted, self._total)
        return self._random.choice(ids, size, replace=False)


def regrouped(batches: Iterable[Array], size: int) -> Iterator[Array]:
    """The same items in batches of this size, and then the rest."""
    held, count = [], 0
    for batch in batches:
        held.append(batch)
        count += len(batch)
        if count >= size:
            joined, whole = np.concatenate(held), count - count % size
            yield from joined[:whole].reshape(-1, size)
            held, count = [joined[whole:]], count - whole
    if count:
        yield np.concatenate(held)
