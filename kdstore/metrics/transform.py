"""Turn points into those that the tree searches.

Kernels do it, in plain arithmetic, so that a query and a stored point that are equal have equal
images, whatever the batch, the processor or the version of NumPy.
"""

import numpy as np

from kdstore.native import Span, Struct, kernel
from kdstore.native.lanes import absolute, after
from kdstore.tree.extent import SMALLEST, first_unfit_of


class Transform(Struct):
    dims: int
    image_dims: int
    query_width: int  # a query's image may be followed by more that its rule needs

    def apply(self, point: Span, image: Span) -> None:
        """Write the point's image, with NaN in it if there is none."""
        raise NotImplementedError

    def extend(self, point: Span, image: Span) -> None:
        """Write the rest of a query."""


class Scaling(Transform):
    offsets: Span
    weights: Span

    def scale(self, point: Span, image: Span) -> None:
        for axis in range(self.dims):
            image[axis] = (point[axis] - self.offsets[axis]) * self.weights[axis]

    apply = scale


@kernel
def transform_rows(transform: Transform, points: Span, count: int, images: Span, width: int) -> int:
    for row in range(count):
        point, image = after(points, row * transform.dims), after(images, row * width)
        transform.apply(point, image)
        if width > transform.image_dims:
            transform.extend(point, image)
        for axis in range(width):
            if absolute(image[axis]) < SMALLEST:
                image[axis] = 0.0
        if first_unfit_of(point, transform.dims) >= 0:
            image[0] = np.nan
    return 0
