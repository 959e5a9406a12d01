"""What the three estimators share: fitting, wrapping a file, and finding neighbours."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from kdstore.errors import InputError
from kdstore.index import Index, open_index
from kdstore.index.search import Neighbours
from kdstore.index.search.arguments import count_of
from kdstore.index.search.results import check_size
from kdstore.index.values import Array
from kdstore.learn.voters import Queries
from kdstore.sklearn.distances import Distance, distance_of
from kdstore.sklearn.file import InFile, described
from kdstore.sklearn.memory import InMemory
from kdstore.sklearn.training import Output, Training

_ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")


class NeighboursBase(BaseEstimator):  # type: ignore[misc]
    n_neighbors: int
    algorithm: str
    leaf_size: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    path: str | os.PathLike[str] | None

    _store: InMemory | InFile
    _distance: Distance

    @classmethod
    def from_index(
        cls,
        index: Index | str | os.PathLike[str],
        target: str | Sequence[str] | None = None,
        **params: Any,
    ) -> Self:
        """A fitted estimator that searches an index file, under the file's own metric.

        `partial_fit` adds to that file. `fit` starts afresh, and leaves it alone.

        Args:
            index: a path, or an open index, which the estimator then follows through its changes.
            target: the stored column to predict, or several. By default, the one that the file
                names: that of the fit which wrote it, or of `kdstore build --target`.
            params: any of the constructor's, apart from those that choose the metric.
        """
        for name in params.keys() & {"metric", "p", "metric_params"}:
            raise InputError(f"an index has its own metric, so from_index takes no {name}")
        index = index if isinstance(index, Index) else open_index(index)
        distance, named = described(index)
        metric, metric_params = distance.name or distance.metric, distance.parameters or None
        self = cls(metric=metric, metric_params=metric_params, **params)
        self._check_params()
        columns = self._wrapped_columns(index, named if target is None else target)
        self._store, self._distance = InFile(index, columns), distance
        self.n_features_in_ = index.dims
        if index.names:
            self.feature_names_in_ = np.array(index.names, object)
        return self

    def _wrapped_columns(self, index: Index, target: str | Sequence[str] | None) -> list[str]:
        return []

    def _check_params(self) -> None:
        if self.n_neighbors is not None:
            count_of(self.n_neighbors, "n_neighbors")
        count_of(self.leaf_size, "leaf_size")
        if not isinstance(self.algorithm, str) or self.algorithm not in _ALGORITHMS:
            raise InputError(f"algorithm must be one of {_ALGORITHMS}, not {self.algorithm!r}")

    def _begin(self, X: Any, resume: bool) -> Any:
        """The points of a fit or, with `resume`, those to be added to what is fitted."""
        self._check_params()
        if not resume and self.__sklearn_is_fitted__():
            del self._store
        if is_new := not self.__sklearn_is_fitted__():
            self._distance = distance_of(self.metric, self.p, self.metric_params)
        points = self._validated(X, reset=is_new)
        return points if self._is_nominal() else self._distance.inward(_dense(points))

    def _keep(self, points: Any, outputs: list[Output], resume: bool) -> None:
        workers = self._workers()
        if self.__sklearn_is_fitted__():
            self._store.add(points, outputs, workers)
        elif self.path is None:
            self._store = InMemory(self._distance.metric, points, outputs, workers)
        else:
            names, is_2d = (
                getattr(self, "feature_names_in_", ()),
                getattr(self, "outputs_2d_", False),
            )
            self._store = InFile.fitted(
                self.path, self._distance, points, names, outputs, is_2d, not resume, workers
            )

    def _is_nominal(self) -> bool:
        """Whether this wraps an index with text among its coordinates, which it reads itself."""
        store = getattr(self, "_store", None)
        return isinstance(store, InFile) and any(store.index.nominal)

    def _validated(self, X: Any, reset: bool = False) -> Any:
        if self._is_nominal():
            return X
        types = [np.float64, np.float32]
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=types)

    def _workers(self) -> int | None:
        if self.n_jobs is not None:
            return int(effective_n_jobs(self.n_jobs))
        # joblib sets this in its worker processes, so that together they fit the machine.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return (int(limit) or None) if limit.isdecimal() else None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_store")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _training(self) -> Training:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._store.current(self._workers())

    @property
    def n_samples_fit_(self) -> int:
        return self._training().voters.count

    @property
    def effective_metric_(self) -> str:
        return self._distance.name or self._distance.metric.name

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        return dict(self._distance.parameters)

    def _search(
        self, training: Training, X: Any, k: int | None = None
    ) -> tuple[int, int, Iterator[tuple[slice, Neighbours]]]:
        """The number of queries, k, and the neighbours of a slice of the queries at a time."""
        k = count_of(self.n_neighbors if k is None else k, "n_neighbors")
        asked = training.own_points() if X is None else self._queries(training, self._validated(X))
        if k > (count := training.voters.count) - (X is None):
            raise InputError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {count}, n_samples = {asked.size}"
            )
        batches = (
            (rows, Neighbours(self._distance.outward(distances), ids))
            for rows, (distances, ids) in training.voters.batches(asked, k)
        )
        return asked.size, k, batches

    def _queries(self, training: Training, X: Any) -> Queries:
        if not training.schema.numeric:
            return Queries.of(X, training.schema)

        def read(rows: slice) -> Array:
            points = self._distance.inward(_dense(X[rows])).astype(np.float64, copy=False)
            return training.schema.encode_queries(points)[0]

        return Queries(X.shape[0], read)

    def _neighbours(self, training: Training, X: Any, k: int | None) -> Neighbours:
        count, k, batches = self._search(training, X, k)
        check_size(count * k, "ask for fewer")
        found = Neighbours(np.empty((count, k)), np.empty((count, k), np.int64))
        for rows, batch in batches:
            if len(batch.ids) == count:
                return batch
            found.distances[rows], found.ids[rows] = batch
        return found

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Distances and row numbers (in a wrapped index, ids) of the nearest training points.

        Without X, those of each training point, which is not its own neighbour.
        """
        distances, ids = self._neighbours(self._training(), X, n_neighbors)
        return (distances, ids) if return_distance else ids

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of ones or of distances, with a column for each id."""
        check_mode(mode)
        training = self._training()
        distances, ids = self._neighbours(training, X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(ids.size)
        parts = values, ids.ravel(), np.arange(0, ids.size + 1, ids.shape[1])
        graph = sparse.csr_matrix(parts, shape=(len(ids), training.id_limit))
        return (
            sparse.csr_array(graph) if get_config().get("sparse_interface") == "sparray" else graph
        )


def check_mode(mode: str) -> None:
    if not isinstance(mode, str) or mode not in ("connectivity", "distance"):
        raise InputError(f"mode must be 'connectivity' or 'distance', not {mode!r}")


def _dense(X: Any) -> Any:
    if not sparse.issparse(X):
        return X
    check_size(X.shape[0] * X.shape[1], "sparse input is made dense, so reduce its dimensions")
    return X.toarray()
