"""The distances. Each has one file, with its parameters, its transform and its rule."""

from kdstore.metrics.haversine import Haversine
from kdstore.metrics.mahalanobis import Mahalanobis
from kdstore.metrics.metric import Metric
from kdstore.metrics.minkowski import Minkowski
from kdstore.metrics.names import NAMES, resolve
from kdstore.metrics.periodic import Periodic
from kdstore.metrics.space import Space

__all__ = [
    "NAMES",
    "Haversine",
    "Mahalanobis",
    "Metric",
    "Minkowski",
    "Periodic",
    "Space",
    "resolve",
]
