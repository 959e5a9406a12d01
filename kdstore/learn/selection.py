"""Choose k by cross-validation. Each point is searched once, at the largest k."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np

from kdstore.errors import InputError
from kdstore.index import Index
from kdstore.index.bulk import Budget, parse_memory
from kdstore.index.opening import spill_folder
from kdstore.index.search.arguments import count_of
from kdstore.index.values import Array, Ints
from kdstore.learn import votes
from kdstore.learn.folds import Sampler, dealt, given, regrouped
from kdstore.learn.labels import Labels
from kdstore.learn.scoring import Errors, scores_of
from kdstore.learn.target import Target
from kdstore.learn.voters import Holdout, Voters, snapshot_of
from kdstore.learn.votes import Weights

CLASSIFICATION, REGRESSION = TASKS = ("classification", "regression")

_FEW_CLASSES, _MOST_CLASSES = 20, 1000
_POINTS_PER_CLASS = 4
_SHARES = 8  # of the memory: one for a batch, one for tighter boxes, two for the folds, and slack


@dataclass(frozen=True, eq=False)
class Choice:
    """The result of `select_k`, with a score and a spread for each of `ks`.

    A score is the mean over the folds of the accuracy, or of R². A spread is the standard
    deviation over the folds or, for leave-one-out, the standard error of the score.
    """

    best_k: int
    ks: Ints
    scores: Array
    spreads: Array
    task: str


def select_k(
    index: Index,
    column: str,
    ks: Iterable[int] = range(1, 21),
    *,
    folds: Any = 5,
    weights: Weights = "uniform",
    task: str | None = None,
    seed: int | None = 0,
    sample: int | None = None,
    memory: int | str = "2GB",
    spill_dir: str | os.PathLike[str] | None = None,
    workers: int | None = None,
) -> Choice:
    """Score each k by cross-validation. Of those with the best score, the least is chosen.

    A point never votes for itself, though its duplicates do. Points with no label take no part.

    Args:
        index: the training set.
        column: the stored column to predict.
        ks: the values of k to try.
        folds: a number of shuffled folds, which are stratified for classes; "loo" for
            leave-one-out; a fold for each point of `index.ids()`; (train, test) pairs of
            positions in `index.ids()`; or a scikit-learn splitter.
        weights: as for `classify`.
        task: "classification" or "regression"; by default, what `task_of` says.
        seed: of the shuffle and the sample.
        sample: score only this many points, at random. All the others still vote.
        memory: how much it may use, besides a byte a point and about 100 a class.
        spill_dir: the folder for folds that do not fit; by default, that of the index.
        workers: threads; by default, the cores that this process may use.
    """
    target = Target(snapshot_of(index), column)
    votes.check_weights(weights)
    task = _task_of(target) if task is None else task
    if not isinstance(task, str) or task not in TASKS:
        raise InputError(f"task must be 'classification' or 'regression', not {task!r}")
    if task == REGRESSION:
        target.require_numbers()
    folder = spill_folder(target.snapshot.version.path, spill_dir)
    budget = Budget(parse_memory(memory), folder, workers)
    random = np.random.default_rng(None if seed is None else count_of(seed, "seed", least=0))
    share = budget.memory // _SHARES
    holdout = Holdout(target, share, workers)
    if (total := holdout.everyone.count) < 2:
        raise InputError(f"cross-validation needs 2 points with a value in {column!r}, not {total}")
    wanted = total if sample is None else count_of(sample, "sample")
    tried = _checked(ks, total)
    ascending, places = np.unique(tried, return_inverse=True)
    trial = _Trial(target, task, ascending, weights, share)
    sampler = Sampler(wanted, total, random.spawn(1)[0])

    if isinstance(folds, str) and folds == "loo":
        errors = [trial.run(holdout.everyone, map(sampler, target.labelled()), leave_out=True)]
    else:
        if not isinstance(folds, Integral):
            plan = given(target, folds, task == CLASSIFICATION)
        elif (folds := count_of(folds, "folds", least=2)) <= total:
            plan = dealt(target, folds, task == CLASSIFICATION, random, budget)
        else:
            raise InputError(f"{total:,} labelled points are too few for {folds:,} folds")
        errors = [
            trial.run(holdout.without(fold.hidden), map(sampler, fold.scored)) for fold in plan
        ]
    if not (errors := [each for each in errors if each.size]):
        raise InputError("the folds leave no labelled point to score")
    scores, spreads = scores_of(errors, pooled=wanted < total)
    best = int(ascending[scores.argmax()])
    return Choice(best, tried, scores[places], spreads[places], task)


def task_of(index: Index, column: str) -> str:
    """Whether a stored column calls for "classification" or "regression".

    Text and booleans are classes, and floats are not. Integers are classes if they have at most
    20 distinct values, or at most 1,000 with four points to each on average.
    """
    return _task_of(Target(snapshot_of(index), column))


def _task_of(target: Target) -> str:
    if target.dtype.kind not in "iu":
        return REGRESSION if target.dtype.kind == "f" else CLASSIFICATION
    seen, count = np.empty(0, target.dtype), 0
    for ids in target.labelled():
        seen, count = np.union1d(seen, target.labels(ids).classes), count + len(ids)
        if len(seen) > _MOST_CLASSES:
            return REGRESSION
    few = len(seen) <= max(_FEW_CLASSES, count // _POINTS_PER_CLASS)
    return CLASSIFICATION if few else REGRESSION


def _checked(ks: Iterable[int], total: int) -> Ints:
    def each() -> Iterator[int]:
        for k in ks:
            _require_voters(k := count_of(k, "k"), total - 1)
            yield k

    if not np.iterable(ks) or not len(checked := np.fromiter(each(), np.int64)):
        raise InputError(f"ks must hold the values of k to try, such as range(1, 21), not {ks!r}")
    return checked


def _require_voters(k: int, voters: int) -> None:
    if k > voters:
        raise InputError(f"k={k} is more than the {voters:,} points that a fold leaves to vote")


@dataclass
class _Trial:
    """Predicts points of the index from some of the others, with every k at once."""

    target: Target
    task: str
    ks: Ints
    weights: Weights
    memory: int

    def run(self, voters: Voters, scored: Iterable[Ints], leave_out: bool = False) -> Errors:
        _require_voters(k := int(self.ks[-1]), voters.count - leave_out)
        batches = regrouped(scored, voters.batch_size(k, self.memory))
        errors = (self._errors(voters, ids, leave_out) for ids in batches)
        return reduce(Errors.joined, errors, Errors())

    def _errors(self, voters: Voters, ids: Ints, leave_out: bool) -> Errors:
        target = self.target
        points = np.ascontiguousarray(target.snapshot.coded_points(ids), np.float64)
        found = voters.nearest(points, int(self.ks[-1]), ids if leave_out else None)
        weights = votes.weigh(found.distances, self.weights)
        if self.task == CLASSIFICATION:
            codes, classes = target.labels(np.concatenate([ids, found.ids.ravel()]))
            labels = Labels(codes[len(ids) :].reshape(found.ids.shape), classes)
            return Errors.of_classes(votes.winners(labels, weights, self.ks), codes[: len(ids)])
        means = votes.means(target.numbers(found.ids), weights, self.ks)
        return Errors.of_values(means, target.numbers(ids))
