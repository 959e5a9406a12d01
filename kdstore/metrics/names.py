"""The metrics by name. A new metric is one file, and one entry here."""

from kdstore.errors import InputError
from kdstore.metrics.angular import Correlation, Cosine
from kdstore.metrics.hamming import Hamming
from kdstore.metrics.haversine import Haversine
from kdstore.metrics.lp import Chebyshev, Euclidean, Manhattan
from kdstore.metrics.mahalanobis import Mahalanobis
from kdstore.metrics.metric import Metric
from kdstore.metrics.minkowski import Minkowski
from kdstore.metrics.periodic import Periodic
from kdstore.metrics.tanimoto import Tanimoto

_PLAIN = (
    Euclidean,
    Manhattan,
    Chebyshev,
    Mahalanobis,
    Cosine,
    Correlation,
    Tanimoto,
    Hamming,
    Haversine,
)
CLASSES: dict[str, type[Metric]] = {cls.name: cls for cls in (*_PLAIN, Minkowski, Periodic)}
NAMES = tuple(cls.name for cls in _PLAIN)  # those that need no parameter


def resolve(metric: str | Metric) -> Metric:
    if isinstance(metric, Metric) and type(metric) in CLASSES.values():
        return metric
    if isinstance(metric, str) and metric.lower() in NAMES:
        return CLASSES[metric.lower()]()
    raise InputError(
        f"unknown metric {metric!r}; use one of {', '.join(NAMES)}, "
        "or kdstore.Minkowski(p) or kdstore.Periodic(box)"
    )
