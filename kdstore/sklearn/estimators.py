"""The three estimators."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from kdstore.errors import InputError
from kdstore.index import Index
from kdstore.index.inputs.sources import Points, listing
from kdstore.index.search.arguments import count_of
from kdstore.index.values import Array, Ints
from kdstore.learn import votes
from kdstore.learn.labels import Labels
from kdstore.learn.predict import empty_shares
from kdstore.learn.target import Target
from kdstore.learn.voters import snapshot_of
from kdstore.sklearn.base import NeighboursBase, check_mode
from kdstore.sklearn.training import Training


class _Predictor(MultiOutputMixin, NeighboursBase):  # type: ignore[misc]
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: votes.Weights | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.p, self.metric, self.metric_params = p, metric, metric_params
        self.n_jobs, self.path = n_jobs, path

    def _check_params(self) -> None:
        super()._check_params()
        self._weights()

    def _weights(self) -> votes.Weights:
        weights = "uniform" if self.weights is None else self.weights
        votes.check_weights(weights)
        return weights

    def _wrapped_columns(self, index: Index, target: str | Sequence[str] | None) -> list[str]:
        if target is None or not len(target):
            raise InputError(f"name the target among the stored columns: {listing(index.columns)}")
        self.outputs_2d_ = not isinstance(target, str)
        columns = [target] if isinstance(target, str) else list(target)
        for name in columns:
            stored = Target(snapshot_of(index), name)
            if isinstance(self, RegressorMixin):
                stored.require_numbers()
        return columns

    def _columns_of(self, y: Any, points: Any, dtype: Any) -> Array:
        """y with a row for each output."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=self)
        check_consistent_length(range(Points(points, "points").count), y)
        columns: Array = y.reshape(len(y), -1).T
        if not self.__sklearn_is_fitted__():
            self.outputs_2d_ = y.ndim == 2
        elif len(columns) != (expected := len(self._training().outputs)):
            raise InputError(f"y has {len(columns)} outputs, and the fitted y has {expected}")
        return columns

    def _ballots(
        self, training: Training, X: Any
    ) -> tuple[int, Iterator[tuple[slice, Ints, Array]]]:
        """The number of queries and, a slice at a time, the ids that vote and their weights."""
        weights = self._weights()
        count, _, batches = self._search(training, X)
        return count, ((rows, ids, votes.weigh(far, weights)) for rows, (far, ids) in batches)


class KNeighborsClassifier(ClassifierMixin, _Predictor):  # type: ignore[misc]
    """scikit-learn's classifier, but a tied vote goes to the class with the nearest member.

    `algorithm` and `leaf_size` have no effect, and `n_jobs=None` uses every core. With a `path`,
    the training set is kept in an index file there.
    """

    _declared: Sequence[Array] = ()
    """Each output's classes as the caller gave them, in type, and with any that has no member."""

    def fit(self, X: Any, y: Any) -> Self:
        return self._learn(X, y, None, resume=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add training points. `classes` may name classes that are yet to come."""
        return self._learn(X, y, classes, resume=True)

    def _learn(self, X: Any, y: Any, coming: Any, resume: bool) -> Self:
        points, is_new = self._begin(X, resume), not self.__sklearn_is_fitted__()
        outputs = [_labels_of(column) for column in self._columns_of(y, points, None)]
        if is_new and self.outputs_2d_ and len(outputs) == 1:
            column_or_1d(y, warn=True)
            self.outputs_2d_ = False
        declared = [np.sort(labels.classes) for labels in outputs]
        if not is_new:
            declared = list(map(_united, self._classes(self._training()), declared))
        if coming is not None:
            if len(coming := list(coming) if self.outputs_2d_ else [coming]) != len(outputs):
                raise InputError(f"classes must hold a list for each of {len(outputs)} outputs")
            more = (_labels_of(np.ravel(each)).classes for each in coming)
            declared = list(map(_united, declared, more))
        self._keep(points, [*outputs], resume)
        self._declared = declared
        return self

    def _classes(self, training: Training) -> list[Array]:
        stored = [output.classes() for output in training.outputs]
        return list(map(_united, self._declared, stored)) if self._declared else stored

    @property
    def classes_(self) -> Any:
        classes = self._classes(self._training())
        return classes if self.outputs_2d_ else classes[0]

    def predict(self, X: Any) -> Array:
        """Each query's class. With X=None, each training point's, from the others."""
        training = self._training()
        count, ballots = self._ballots(training, X)
        classes = self._classes(training)
        result = np.empty((count, len(classes)), np.result_type(*{c.dtype for c in classes}))
        for rows, ids, weights in ballots:
            for number, output in enumerate(training.outputs):
                labels = output.labels(ids)
                result[rows, number] = labels.classes.take(votes.winners(labels, weights)[0])
        return result if self.outputs_2d_ else result[:, 0]

    def predict_proba(self, X: Any) -> Any:
        """The share of each of `classes_`. In a tie, the winner's is larger by one ulp."""
        training = self._training()
        count, ballots = self._ballots(training, X)
        classes = self._classes(training)
        shares = [empty_shares(count, each) for each in classes]
        for rows, ids, weights in ballots:
            for output, own_classes, out in zip(training.outputs, classes, shares, strict=True):
                votes.shares(output.labels(ids).among(own_classes), weights, out[rows])
        return shares if self.outputs_2d_ else shares[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _labels_of(column: Array) -> Labels:
    labels = Labels.of(column)
    if column.dtype == object and not all(isinstance(each, str) for each in labels.classes):
        kind = "unknown (Python objects, of which some are missing or are not text)"
    elif column.dtype.kind == "f" and (labels.classes % 1).any():
        kind = "continuous"
    else:
        return labels
    raise InputError(f"Unknown label type: {kind}. A classifier needs discrete classes")


def _united(known: Array, more: Array) -> Array:
    """Sorted classes with some more, and in their own type if none is new."""
    if (known.dtype.kind in "OU") != (more.dtype.kind in "OU"):
        raise InputError(f"the labels mix text and numbers: {known[:3]} and {more[:3]}")
    if len(known) and (known.take(known.searchsorted(more), mode="clip") == more).all():
        return known
    return np.union1d(known, more)


class KNeighborsRegressor(RegressorMixin, _Predictor):  # type: ignore[misc]
    """scikit-learn's regressor. See `KNeighborsClassifier` for the parameters that differ."""

    def fit(self, X: Any, y: Any) -> Self:
        return self._learn(X, y, resume=False)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add training points."""
        return self._learn(X, y, resume=True)

    def _learn(self, X: Any, y: Any, resume: bool) -> Self:
        points = self._begin(X, resume)
        self._keep(points, list(self._columns_of(y, points, np.float64)), resume)
        return self

    def predict(self, X: Any) -> Array:
        """Each query's value. With X=None, each training point's, from the others."""
        training = self._training()
        count, ballots = self._ballots(training, X)
        result = np.empty((count, len(training.outputs)))
        for rows, ids, weights in ballots:
            for number, output in enumerate(training.outputs):
                result[rows, number] = votes.means(output.numbers(ids), weights)[0]
        return result if self.outputs_2d_ else result[:, 0]


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighboursBase):  # type: ignore[misc]
    """scikit-learn's transformer to a sparse graph, for estimators with metric="precomputed".

    See `KNeighborsClassifier` for the parameters that differ.
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> None:
        self.mode, self.n_neighbors = mode, n_neighbors
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.path = n_jobs, path

    def _check_params(self) -> None:
        super()._check_params()
        check_mode(self.mode)

    def fit(self, X: Any, y: Any = None) -> Self:
        self._keep(self._begin(X, resume=False), [], resume=False)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add training points, and so columns to the graph."""
        self._keep(self._begin(X, resume=True), [], resume=True)
        return self

    def transform(self, X: Any) -> Any:
        """The graph. With distances it has a neighbour more, as a training point finds itself."""
        k = count_of(self.n_neighbors, "n_neighbors") + (self.mode == "distance")
        return self.kneighbors_graph(X, k, self.mode)

    @property
    def _n_features_out(self) -> int:
        return self._training().id_limit
