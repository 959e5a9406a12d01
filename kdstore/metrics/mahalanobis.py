"""The Mahalanobis distance, searched as the Euclidean distance between whitened points."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kdstore.errors import InputError
from kdstore.metrics.axes import Axes, PlainGaps, check_spreads, first_moments
from kdstore.metrics.lp import SumOfSquares
from kdstore.metrics.metric import Chunks, Metric, numbers
from kdstore.metrics.transform import Transform
from kdstore.native import Lanes, Span
from kdstore.native.lanes import (
    absolute,
    after,
    bits,
    full,
    greatest,
    lane,
    load_first,
    maximum,
    where,
)
from kdstore.tree.extent import SMALLEST
from kdstore.tree.layout import LEAF, Array
from kdstore.tree.rule import Rule
from kdstore.tree.view import LeafPoints, TreeView

MAX_DIMS = 2048
_TRUSTED_SHARE = 1e-5  # of a whitened point's size; a shorter distance has lost too many digits
_LEAST_TRUSTED = SMALLEST * 1e15  # a whitened coordinate under SMALLEST becomes 0
_ROWS = 8  # of the matrix, multiplied at once
_SINGULAR = 1e-13  # least eigenvalue of the correlation matrix, over the greatest


class Whitening(Transform):
    """A query's image is followed by the query as given, and the least distance to be trusted."""

    centre: Span
    columns: Span  # of a lower triangular matrix

    def terms(self, point: Span, axis: int, row: int) -> Lanes:
        """What one axis adds to the image, from a row on."""
        column = load_first(self.columns, axis * self.dims + row, self.dims - row, _ROWS)
        return column * (point[axis] - self.centre[axis])

    def apply(self, point: Span, image: Span) -> None:
        for row in range(0, self.dims, _ROWS):
            totals, stop = full(0.0, _ROWS), min(row + _ROWS, self.dims)
            for axis in range(stop):
                totals += self.terms(point, axis, row)
            for at in range(row, stop):
                image[at] = lane(totals, at - row)

    def extend(self, point: Span, image: Span) -> None:
        sizes = full(0.0, _ROWS)
        for row in range(0, self.dims, _ROWS):
            totals = full(0.0, _ROWS)
            for axis in range(min(row + _ROWS, self.dims)):
                totals += absolute(self.terms(point, axis, row))
            sizes = maximum(sizes, totals)
        for axis in range(self.dims):
            image[self.dims + axis] = point[axis]
        image[2 * self.dims] = maximum(greatest(sizes) * _TRUSTED_SHARE, _LEAST_TRUSTED)


class Whitened(SumOfSquares):
    """Whitening rounds, so very close points are measured again from their given difference."""

    matrix: Span

    def least_trusted(self, dims: int, query: Span) -> float:
        return self.key_of(query[2 * dims])

    def of_leaf(self, tree: TreeView, leaf: int, query: Span) -> Lanes:
        dims = tree.dims
        keys = self.measure(LeafPoints(after(tree.points, leaf * dims * LEAF), dims), query)
        too_close = keys < self.least_trusted(dims, query)
        if not bits(too_close):
            return keys
        given = LeafPoints(after(tree.given, leaf * dims * LEAF), dims)
        precise = given.zeros()
        for row in range(dims):
            total = given.zeros()
            for axis in range(row + 1):
                total += given.offset(axis, query[dims + axis]) * self.matrix[row * dims + axis]
            precise += total * total
        return where(too_close, precise, keys)

    def trusted(self, bounds: Lanes, dims: int, query: Span) -> Lanes:
        return where(bounds < self.least_trusted(dims, query), 0.0, bounds)

    def upper_bounds(self, tree: TreeView, place: int, query: Span) -> Lanes:
        keys = self.of_far_sides(tree, place, query)
        return maximum(keys, 2 * self.least_trusted(tree.dims, query))


class Mahalanobis(Metric):
    """The distance under a covariance matrix, which is estimated at build if it is not given.

    With `scale`, the covariance is that of the scaled points.
    """

    name = "mahalanobis"
    undefined_for = "is too far out to be whitened"

    def __init__(self, cov: ArrayLike | None = None) -> None:
        self.cov = None if cov is None else np.atleast_2d(numbers(cov, "cov"))
        self._centre = self._matrix = np.empty(0)
        if self.cov is not None:
            if self.cov.ndim != 2 or self.cov.shape[0] != self.cov.shape[1] or not self.cov.size:
                raise InputError(f"cov must be a square matrix, not of shape {self.cov.shape}")
            self.check_dims(len(self.cov))
            self._matrix = _whitening_matrix(self.cov)

    def parameters(self) -> dict[str, Any]:
        return {"cov": None if self.cov is None else self.cov.tolist()}

    def check_dims(self, dims: int) -> None:
        if dims > MAX_DIMS:
            raise InputError(f"mahalanobis takes at most {MAX_DIMS} axes, not {dims}")
        if self.cov is not None and len(self.cov) != dims:
            raise InputError(f"cov is for {len(self.cov)} axes, but the points have {dims}")

    def fitted(self, axes: Axes, chunks: Chunks) -> Self:
        count, mean, low, high = first_moments(chunks, axes.dims)
        cov = self.cov
        if cov is None:
            if count <= axes.dims:
                raise InputError(
                    f"the covariance of {count} points on {axes.dims} axes is singular; give more "
                    "points, or pass kdstore.Mahalanobis(cov)"
                )
            centred = ((chunk - mean) * (axes.weights * (high > low)) for chunk in chunks())
            cov = np.asarray(sum(chunk.T @ chunk for chunk in centred)) / (count - 1)
        fitted = type(self)(cov)
        fitted._centre, fitted._matrix = mean, fitted._matrix * axes.weights
        return fitted

    def pack(self) -> dict[str, Any]:
        # The matrix is kept, since another machine might factor the covariance a bit differently.
        arrays = {"cov": self.cov, "centre": self._centre, "matrix": self._matrix}
        return {name: np.asarray(values, "<f8").tobytes() for name, values in arrays.items()}

    @classmethod
    def unpack(cls, record: dict[str, Any]) -> Self:
        metric = cls()
        metric._centre = np.frombuffer(record["centre"], "<f8")
        square = (len(metric._centre),) * 2
        metric.cov = np.frombuffer(record["cov"], "<f8").reshape(square)
        metric._matrix = np.frombuffer(record["matrix"], "<f8").reshape(square)
        return metric

    def rule(self, axes: Axes) -> Rule:
        return Whitened(PlainGaps(), self._matrix)

    def transform(self, axes: Axes) -> Transform:
        columns = np.ascontiguousarray(self._matrix.T)
        return Whitening(axes.dims, axes.dims, 2 * axes.dims + 1, self._centre, columns)


def _whitening_matrix(cov: Array) -> Array:
    if not np.isfinite(cov).all():
        raise InputError("the covariance must be finite")
    for axis in np.flatnonzero(np.diag(cov) == 0):
        raise InputError(f"the covariance is singular: axis {axis} is constant (has no variance)")
    for axis in np.flatnonzero(np.diag(cov) < 0):
        raise InputError(f"the covariance must be positive definite, but cov[{axis}, {axis}] < 0")
    spreads = np.sqrt(np.diag(cov))
    check_spreads(spreads)
    correlation = cov / np.outer(spreads, spreads)
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-8):
        raise InputError("the covariance must be symmetric")
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -1e-8:
        raise InputError("the covariance must be positive definite")
    if values[0] < _SINGULAR * values[-1]:
        involved = np.flatnonzero(np.abs(vectors[:, 0]) > 1e-6).tolist()
        raise InputError(
            f"the covariance is singular: axes {involved} repeat one another or are linearly "
            "dependent. Leave one of them out"
        )
    return np.ascontiguousarray(np.tril(np.linalg.inv(np.linalg.cholesky(correlation))) / spreads)
