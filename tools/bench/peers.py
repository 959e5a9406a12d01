"""The other kd-trees behind one interface, each with its default settings.

A search is timed as the peer returns it. Squared distances are left squared until the check.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import flannrust
import napf
import numpy as np
import pykdtree.kdtree
import pynanoflann
import scipy.spatial
import sklearn.neighbors
from threadpoolctl import ThreadpoolController

from tools.bench.harness import Bench, timed

_OPENMP = ThreadpoolController()
_FINALISTS = 3


class Found(NamedTuple):
    distances: np.ndarray
    squared: bool = False


Search = Callable[[np.ndarray, int, int], Found]  # of queries, k and threads


def limit_threads(count: int) -> None:
    """For the peers that take their number of threads from OpenMP or BLAS."""
    _OPENMP.limit(limits=count)


def scipy_tree(points: np.ndarray, p: float = 2, **options: Any) -> Search:
    tree = scipy.spatial.KDTree(points, **options)
    return lambda x, k, threads: Found(tree.query(x, k, p=p, workers=threads)[0])


def sklearn_search(points: np.ndarray, algorithm: str = "kd_tree", **options: Any) -> Search:
    model = sklearn.neighbors.NearestNeighbors(algorithm=algorithm, **options).fit(points)

    def search(x: np.ndarray, k: int, threads: int) -> Found:
        model.n_jobs = threads
        return Found(model.kneighbors(np.atleast_2d(x), k)[0])

    return search


def pykdtree_tree(points: np.ndarray) -> Search:
    tree = pykdtree.kdtree.KDTree(points)
    return lambda x, k, threads: Found(tree.query(x, k)[0])


def napf_tree(points: np.ndarray, p: int = 2) -> Search:
    tree = napf.KDT(points, metric=p)
    return lambda x, k, threads: Found(tree.knn_search(x, k, threads)[0], p == 2)


def pynanoflann_tree(points: np.ndarray, p: int = 2) -> Search:
    tree = pynanoflann.KDTree(metric=f"l{p}")
    tree.fit(points)
    return lambda x, k, threads: Found(tree.kneighbors(x, k, threads)[0])


def flannrust_tree(points: np.ndarray, p: int = 2) -> Search:
    tree = flannrust.KDTree(points, metric=f"l{p}")
    return lambda x, k, threads: Found(tree.query(x, k, workers=threads)[0], p == 2)


def euclidean(points: np.ndarray) -> dict[str, Search]:
    makers = {
        "SciPy": scipy_tree,
        "scikit-learn": sklearn_search,
        "pykdtree": pykdtree_tree,
        "napf": napf_tree,
        "pynanoflann": pynanoflann_tree,
        "flannrust": flannrust_tree,
    }
    if points.shape[1] > 127:
        del makers["pykdtree"]
    return {name: make(points) for name, make in makers.items()}


def same_distances(ours: Any, theirs: Found, rtol: float = 1e-9, atol: float = 1e-12) -> None:
    distances = np.sqrt(theirs.distances) if theirs.squared else theirs.distances
    np.testing.assert_allclose(ours[0].ravel(), np.ravel(distances), rtol=rtol, atol=atol)


def race_nearest(
    bench: Bench,
    name: str,
    index: Any,
    searches: dict[str, Search],
    queries: np.ndarray,
    k: int,
    threads: int,
    agree: Callable[[Any, Found], None] = same_distances,
) -> None:
    """One batch of queries, against the peers that were fastest on a tenth of it."""
    if not bench.wants(name):
        return
    limit_threads(threads)
    trial = queries[: len(queries) // 10 + 1]
    finalists = sorted(
        searches, key=lambda peer: timed(partial(searches[peer], trial, k, threads))[0]
    )
    peers = {peer: partial(searches[peer], queries, k, threads) for peer in finalists[:_FINALISTS]}
    bench.race(name, partial(index.query, queries, k, workers=threads), peers, agree, len(queries))
