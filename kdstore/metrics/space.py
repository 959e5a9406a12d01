"""A metric fitted to one index."""

from typing import Any, Self

import numpy as np

from kdstore.errors import CorruptIndexError, InputError
from kdstore.metrics.axes import SCALES, Axes
from kdstore.metrics.lp import SumOfSquares
from kdstore.metrics.metric import Chunks, Metric
from kdstore.metrics.names import CLASSES
from kdstore.metrics.transform import transform_rows
from kdstore.tree.extent import first_unfit
from kdstore.tree.layout import Array

_VALUES_AT_ONCE = 1 << 20
_NOMINAL_VARIANCE = 0.25  # the most that an axis of 0s and 1s can have


class Space:
    """Everything that decides a distance: the metric, its parameters, and the axes' scales."""

    def __init__(self, metric: Metric, axes: Axes) -> None:
        self.metric, self.scale, self._axes = metric, axes.scale, axes
        self.rule = metric.rule(axes)
        self._transform = transform = metric.transform(axes)
        self.embedded_dims = None if transform is None else transform.image_dims
        self.query_width = axes.dims if transform is None else transform.query_width
        self._transform_rows: Any = None

    @staticmethod
    def check_options(metric: Metric, scale: str | None, nominal: tuple[bool, ...]) -> None:
        if scale is not None and not (isinstance(scale, str) and scale in SCALES):
            raise InputError(f"scale must be None, 'standard' or 'minmax', not {scale!r}")
        if scale is not None and not metric.takes_scale:
            raise InputError(f"a {metric.name} index cannot take a scale: its units are fixed")
        if any(nominal) and not metric.takes_nominal:
            raise InputError(
                f"{metric.name} needs numbers, but axis {nominal.index(True)} is nominal (text)"
            )
        metric.check_dims(len(nominal))

    @classmethod
    def fit(
        cls, metric: Metric, scale: str | None, nominal: tuple[bool, ...], chunks: Chunks
    ) -> Self:
        """Fit to the points that `chunks()` yields, in their order of arrival, and check them."""
        cls.check_options(metric, scale, nominal)
        axes = Axes.unscaled(nominal)
        if scale is not None:
            axes = axes.scaled(scale, chunks)
        space = cls(metric.fitted(axes, chunks), axes)
        if space._may_lack_images:
            first_row = 0
            for chunk in chunks():
                space.check(chunk, first_row)
                first_row += len(chunk)
        return space

    def pack(self) -> dict[str, Any]:
        record = {"name": self.metric.name, "parameters": self.metric.pack(), "scale": self.scale}
        if self.scale is None:
            return record
        axes = self._axes
        return record | {"offsets": axes.offsets.tolist(), "weights": axes.weights.tolist()}

    @classmethod
    def unpack(cls, record: Any, nominal: tuple[bool, ...]) -> Self:
        try:
            metric, scale = CLASSES[record["name"]].unpack(record["parameters"]), record["scale"]
            cls.check_options(metric, scale, nominal)
            axes = Axes.unscaled(nominal)
            if scale is not None:
                fitted = np.array([record["offsets"], record["weights"]], np.float64)
                offsets, weights = fitted.reshape(2, axes.dims)
                if not (np.isfinite(fitted).all() and (weights > 0).all()):
                    raise ValueError("its scale is not finite and positive")
                axes = Axes(axes.nominal, scale, offsets, weights)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise CorruptIndexError(f"the stored metric is damaged: {error}") from None
        return cls(metric, axes)

    @property
    def parameters(self) -> dict[str, Any]:
        return self.metric.parameters()

    @property
    def weights(self) -> Array | None:
        """For the build: a factor and a cap for the variance of each axis that is searched."""
        if self._transform is not None:
            return None
        axes = self._axes
        return np.stack([axes.weights**2, np.where(axes.nominal, _NOMINAL_VARIANCE, np.inf)])

    @property
    def euclidean_weights(self) -> Array | None:
        """If keys are squared Euclidean distances in the tree, the weight of each axis there."""
        if not isinstance(self.rule, SumOfSquares) or self._axes.nominal.any():
            return None
        return self._axes.weights if self.embedded_dims is None else np.ones(self.embedded_dims)

    @property
    def keeps_whole(self) -> bool:
        """Whether points of whole numbers have keys of whole numbers."""
        return bool(self.rule.keeps_whole) and self.scale is None and self._transform is None

    @property
    def _may_lack_images(self) -> bool:
        scales_images = self.scale is not None and self._transform is not None
        return scales_images or self.metric.undefined_for is not None

    def embed(self, points: Array) -> Array | None:
        """The points that the tree searches, or None if those are the given ones."""
        return None if self.embedded_dims is None else self._images(points, self.embedded_dims)

    def prepare(self, queries: Array) -> Array:
        """Queries as the rule takes them. One that `check` would refuse stays or becomes unfit."""
        return queries if self._transform is None else self._images(queries, self.query_width)

    def check(self, points: Array, first_row: int = 0, what: str = "row") -> None:
        """Refuse points that this index cannot take, naming the first."""
        self.metric.check(points, first_row, what)
        if not self._may_lack_images:
            return
        step = max(_VALUES_AT_ONCE // self.query_width, 1)
        for start in range(0, len(points), step):
            if (position := first_unfit(self.prepare(points[start : start + step]))) >= 0:
                row = first_row + start + position // self.query_width
                reason = self.metric.undefined_for or "is out of the supported range"
                raise InputError(f"{what} {row}{', once scaled,' if self.scale else ''} {reason}")

    def _images(self, points: Array, width: int) -> Array:
        assert self._transform is not None
        images = np.empty((len(points), width))
        step = max(_VALUES_AT_ONCE // self.query_width, 1)
        for start in range(0, len(points), step):
            chunk = np.ascontiguousarray(points[start : start + step], np.float64)
            arguments = self._transform, chunk, len(chunk), images[start:], width
            self._transform_rows = self._transform_rows or transform_rows.specialised(*arguments)
            self._transform_rows(*arguments)
        return images
