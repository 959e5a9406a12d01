"""scikit-learn's metrics, each as one of kdstore's with a change to its input or output."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kdstore.errors import InputError
from kdstore.index.values import Array
from kdstore.metrics import Haversine, Mahalanobis, Metric, Minkowski, resolve
from kdstore.metrics.metric import number, numbers

_SYNONYMS = {
    "p": "minkowski",
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
}
_UNCHANGED = ("euclidean", "manhattan", "chebyshev", "cosine", "correlation", "hamming", "tanimoto")
_PARAMETERS = {
    **dict.fromkeys((*_UNCHANGED, "sqeuclidean", "haversine", "jaccard"), ()),
    "minkowski": ("p", "w"),
    "seuclidean": ("V",),
    "mahalanobis": ("V", "VI"),
}
_NAMED_POWERS = {1.0: "manhattan", 2.0: "euclidean", np.inf: "chebyshev"}


@dataclass(frozen=True, eq=False)
class Distance:
    metric: Metric
    name: str = ""
    """scikit-learn's name; empty where the metric is kdstore's own, in its own units."""
    parameters: dict[str, Any] = field(default_factory=dict)
    factors: Array | None = None

    def inward(self, points: Array) -> Array:
        """Points as the metric takes them."""
        if self.name == "haversine":
            # A pole in float32 is a little past the true one.
            degrees = np.degrees(points, dtype=np.float64)
            if points.dtype == np.float32:
                at_pole = np.abs(points[:, 0]) == np.float32(np.pi / 2)
                degrees[at_pole, 0] = degrees[at_pole, 0].round()
            if (beyond := np.abs(degrees[:, 0]) > 90).any():
                raise InputError(
                    "haversine takes (latitude, longitude) in radians here, but a latitude is "
                    f"{points[beyond.argmax(), 0]:g}. Are they degrees, or swapped?"
                )
            return np.asarray(degrees)
        if self.name == "jaccard":
            return np.asarray(points != 0, points.dtype)
        if self.factors is None:
            return points
        if len(self.factors) != points.shape[1]:
            raise InputError(
                f"metric_params has {len(self.factors)} values for {points.shape[1]} features"
            )
        return np.asarray(points * self.factors)

    def outward(self, distances: Array) -> Array:
        return distances**2 if self.name == "sqeuclidean" else distances


def distance_of(metric: Any, p: Any, metric_params: Any) -> Distance:
    if not isinstance(metric_params, Mapping | None):
        raise InputError(f"metric_params must be a dict, not {metric_params!r:.60}")
    given = {key: value for key, value in (metric_params or {}).items() if value is not None}
    name = _SYNONYMS.get(metric, metric) if isinstance(metric, str) else ""
    if name not in _PARAMETERS and not isinstance(metric, Metric):
        raise InputError(
            f"kdstore cannot index the metric {metric!r:.60}. Use one of "
            f"{', '.join(sorted({*_PARAMETERS, *_SYNONYMS}))}, or scikit-learn's own estimator"
        )
    for key in given.keys() - _PARAMETERS.get(name, ()):
        raise InputError(f"the metric {metric!r} has no parameter {key!r}")
    if name == "minkowski":
        return _minkowski(number(given.get("p", p), "p"), given.get("w"))
    if name == "seuclidean":
        if not (variances := _per_feature(given.get("V"), "V")).all():
            raise InputError("seuclidean needs a variance above 0 for every feature in V")
        return Distance(resolve("euclidean"), name, given, variances**-0.5)
    if name == "mahalanobis":
        cov = _inverse(numbers(given["VI"], "VI")) if "VI" in given else given.get("V")
        return Distance(Mahalanobis(cov), name, given)
    stand_ins = {"sqeuclidean": "euclidean", "jaccard": "tanimoto", "haversine": Haversine(1.0)}
    return Distance(resolve(stand_ins.get(name, name or metric)), name)  # type: ignore[arg-type]


def _minkowski(p: float, w: Any) -> Distance:
    metric = resolve(_NAMED_POWERS.get(p) or Minkowski(p))
    if w is None:
        return Distance(metric, metric.name, {} if p in _NAMED_POWERS else {"p": p})
    w = _per_feature(w, "w")
    return Distance(metric, "minkowski", {"p": p, "w": w}, np.where(w > 0, w ** (1 / p), 0.0))


def _per_feature(values: Any, name: str) -> Array:
    array = numbers(values, name)
    if array.ndim != 1 or not (np.isfinite(array) & (array >= 0)).all():
        raise InputError(f"metric_params[{name!r}] must have a number from 0 up for each feature")
    return array


def _inverse(matrix: Array) -> Array:
    try:
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError as error:
        raise InputError(f"VI must be the inverse of a covariance matrix: {error}") from error
    return np.asarray(inverse + inverse.T) / 2  # rounding leaves it a little lopsided
