"""The cosine and correlation distances: half the squared distance between unit vectors."""

from kdstore.metrics.axes import Axes, PlainGaps
from kdstore.metrics.lp import SumOfSquares
from kdstore.metrics.metric import Metric
from kdstore.metrics.transform import Scaling, Transform
from kdstore.native import Lanes, Span
from kdstore.native.lanes import minimum, square_root
from kdstore.tree.rule import Rule


class HalfSquare(SumOfSquares):
    key_power = 1

    def distances(self, keys: Lanes) -> Lanes:
        return minimum(keys * 0.5, 2.0)

    def key_of(self, distance: float) -> float:
        # Rounding can put opposite vectors a little more than 2 apart.
        return 2 * distance if distance < 2 else 5.0


class Normalising(Scaling):
    centres: int

    def apply(self, point: Span, image: Span) -> None:
        self.scale(point, image)
        if self.centres:
            # Taking off the first value first leaves a constant row exactly zero.
            first, total = image[0], 0.0
            for axis in range(self.dims):
                image[axis] -= first
                total += image[axis]
            for axis in range(self.dims):
                image[axis] -= total / self.dims
        squares = 0.0
        for axis in range(self.dims):
            squares += image[axis] * image[axis]
        length = square_root(squares)
        for axis in range(self.dims):
            image[axis] /= length


class Cosine(Metric):
    name = "cosine"
    undefined_for = "is a zero vector, which has no direction"

    def rule(self, axes: Axes) -> Rule:
        return HalfSquare(PlainGaps())

    def transform(self, axes: Axes) -> Transform:
        dims, centres = axes.dims, isinstance(self, Correlation)
        return Normalising(dims, dims, dims, axes.offsets, axes.weights, centres)


class Correlation(Cosine):
    name = "correlation"
    undefined_for = "is constant, so its correlation is undefined"
