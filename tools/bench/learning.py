"""Prediction and the choice of k, against scikit-learn's best algorithm at equal threads."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pandas as pd
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from threadpoolctl import threadpool_limits

import kdstore
import kdstore.sklearn
from kdstore.native.threads import worker_count
from tools.bench.harness import Bench, timed

K = 5
_REAL = ("letter", "magic", "power_plant", "diamonds", "satellite", "optdigits", "mushroom")
_REGRESSIONS = ("power_plant", "diamonds")
_GENERATED = ((10_000, 2), (10_000, 8), (10_000, 16), (100_000, 8), (500_000, 3))
_MOST_BRUTE_PAIRS = 10**9  # past this, brute force is many times slower than a tree
_MOST_QUERIES = 50_000
_THREAD_SECONDS = 0.025


class Problem(NamedTuple):
    name: str
    X: Any
    y: Any
    queries: Any
    truth: Any
    is_regression: bool

    @classmethod
    def split(cls, name: str, X: Any, y: Any, is_regression: bool) -> "Problem":
        """The last fifth is for queries."""
        cut = max(len(X) * 4 // 5, len(X) - _MOST_QUERIES)
        X = np.ascontiguousarray(X, np.float64)
        return cls(name, X[:cut], y[:cut], X[cut:], y[cut:], is_regression)

    def estimator(self, module: Any, **params: Any) -> Any:
        kind = module.KNeighborsRegressor if self.is_regression else module.KNeighborsClassifier
        return kind(K, **params)


def run(bench: Bench) -> None:
    for problem in _problems(bench):
        for threads in sorted({1, worker_count(None)}):
            with threadpool_limits(threads):
                _race_predictions(bench, problem, threads)
    _race_choice(bench)


def _problems(bench: Bench) -> Iterator[Problem]:
    for name in _REAL:
        for path in bench.find(f"{name}.csv*"):
            table = pd.read_csv(path)
            X, y = pd.get_dummies(table.iloc[:, :-1]), table.iloc[:, -1].to_numpy()
            yield Problem.split(f"{name} {X.shape[1]}-D", X, y, name in _REGRESSIONS)
    for count, dims in _GENERATED[:2] if bench.quick else _GENERATED:
        yield Problem.split(f"blobs {count:,} {dims}-D", *_blobs(count * 5 // 4, dims), False)
    X = np.random.default_rng(0).normal(size=(25_000, 16))  # the hardest for a tree
    yield Problem.split("normal 20,000 16-D", X, X.sum(axis=1), True)


def _blobs(count: int, dims: int) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    labels = random.integers(26, size=count)
    return 3 * random.normal(size=(26, dims))[labels] + random.normal(size=(count, dims)), labels


def _race_predictions(bench: Bench, problem: Problem, threads: int) -> None:
    _, X, y, queries, _, is_regression = problem
    kinds = ("function", "estimator", "fit and predict", "build and predict")
    function, estimator, fitting, building = names = [
        f"{problem.name}, {kind}, threads={threads}" for kind in kinds
    ]
    if not bench.wants(*names):
        return
    peers = _contenders(problem, threads)
    ours = problem.estimator(kdstore.sklearn, n_jobs=threads).fit(X, y)
    decide = partial(kdstore.regress if is_regression else kdstore.classify, workers=threads)
    agree = partial(_agree, _untied(problem, ours))

    def build() -> kdstore.Index:
        path = bench.folder / f"{uuid4().hex}.h5"
        return kdstore.build(path, X, columns={"y": y}, workers=threads)

    def fit_and_predict(model: Any) -> Any:
        return model.fit(X, y).predict(queries)

    predicting = {name: partial(peer.predict, queries) for name, peer in peers.items()}
    bench.race(function, partial(decide, build(), queries, "y", K), predicting, agree)
    bench.race(estimator, partial(ours.predict, queries), predicting, agree)
    refitting = {name: partial(fit_and_predict, peer) for name, peer in peers.items()}
    bench.race(fitting, partial(fit_and_predict, ours), refitting, agree)
    bench.race(building, lambda: decide(build(), queries, "y", K), refitting, agree)


def _contenders(problem: Problem, threads: int) -> dict[str, Any]:
    """scikit-learn's fitted estimators, but for those that a trial shows to be far behind."""
    # Its trees pay a fixed price for threads, so on small batches they are faster without.
    settings = {(tree, jobs) for tree in ("kd_tree", "ball_tree") for jobs in (1, threads)}
    peers = {
        f"{name}, n_jobs={jobs}": problem.estimator(neighbors, algorithm=name, n_jobs=jobs)
        for name, jobs in sorted({*settings, ("brute", threads)})
        if name != "brute" or len(problem.X) * len(problem.queries) < _MOST_BRUTE_PAIRS
    }
    trial = {
        name: timed(partial(peer.fit(problem.X, problem.y).predict, problem.queries[:500]))[0]
        for name, peer in peers.items()
    }
    behind = 3 * min(trial.values()) + _THREAD_SECONDS
    return {name: peer for name, peer in peers.items() if trial[name] < behind}


def _untied(problem: Problem, model: Any) -> Any:
    """The queries with one right answer: no tie for the k-th place, and none in the vote."""
    distances = model.kneighbors(problem.queries, K + 1)[0]
    untied = distances[:, K] > distances[:, K - 1] * (1 + 1e-6)
    if not problem.is_regression:
        shares = np.sort(model.predict_proba(problem.queries))
        untied &= shares[:, -1] > shares[:, -2] + 1e-9
    return untied


def _agree(rows: Any, ours: Any, theirs: Any) -> None:
    if ours.dtype.kind == "f":
        np.testing.assert_allclose(ours[rows], theirs[rows], rtol=1e-12)
    else:
        np.testing.assert_array_equal(ours[rows], theirs[rows])


def _race_choice(bench: Bench) -> None:
    if paths := bench.find("letter.csv*"):
        table = pd.read_csv(paths[0])
        name, X, y = "letter", table.iloc[:, :-1].to_numpy(np.float64), table.iloc[:, -1].to_numpy()
    else:
        name, (X, y) = "blobs", _blobs(20_000, 16)
    if bench.wants(row := f"{name}, accuracy of k=1 on the last 4,000"):
        index = kdstore.build(bench.folder / "first.h5", X[:-4000], columns={"y": y[:-4000]})
        bench.figure(row, f"{np.mean(kdstore.classify(index, X[-4000:], 'y', 1) == y[-4000:]):.4f}")
    threads, ks = worker_count(None), range(1, 4 if bench.quick else 21)
    if not bench.wants(row := f"{name}, select_k to {ks[-1]}, 5 folds, threads={threads}"):
        return
    index = kdstore.build(bench.folder / "whole.h5", X, columns={"y": y})
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = partial(GridSearchCV, neighbors.KNeighborsClassifier(), {"n_neighbors": ks}, cv=folds)
    # With one job, each brute-force search uses every core.
    peers = {
        f"GridSearchCV, n_jobs={jobs}": partial(search(n_jobs=jobs, refit=False).fit, X, y)
        for jobs in {1, threads}
    }

    def agree(choice: Any, grid: Any) -> None:
        # Folds differ, and so does the winner of a tied vote, which k=2 often has.
        np.testing.assert_allclose(choice.scores, grid.cv_results_["mean_test_score"], atol=0.02)

    ours = partial(kdstore.select_k, index, "y", ks)
    bench.race(row, ours, peers, agree)
