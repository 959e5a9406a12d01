"""What a metric provides."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from kdstore.errors import InputError
from kdstore.metrics.axes import Axes
from kdstore.metrics.transform import Transform
from kdstore.tree.extent import LARGEST, SMALLEST, first_unfit
from kdstore.tree.layout import Array
from kdstore.tree.rule import Rule

Chunks: TypeAlias = Callable[[], Iterable[Array]]


class Metric:
    """A distance and its parameters. A subclass gives a `name` and a `rule`."""

    name: ClassVar[str]
    takes_nominal: ClassVar[bool] = False
    takes_scale: ClassVar[bool] = True
    # Why a point may have no place under this metric, if one may not.
    undefined_for: ClassVar[str | None] = None

    def rule(self, axes: Axes) -> Rule:
        raise NotImplementedError

    def transform(self, axes: Axes) -> Transform | None:
        """What turns points into those that the tree searches, unless they are used as given."""
        return None

    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments, as plain numbers and lists."""
        return {}

    def check_dims(self, dims: int) -> None:
        """Refuse points of a width that does not suit the parameters."""

    def fitted(self, axes: Axes, chunks: Chunks) -> Self:
        """This metric with whatever it estimates from the points."""
        return self

    def pack(self) -> dict[str, Any]:
        """What the file keeps, for `unpack`."""
        return self.parameters()

    @classmethod
    def unpack(cls, record: dict[str, Any]) -> Self:
        return cls(**record)

    def check(self, points: Array, first_row: int = 0, what: str = "row") -> None:
        """Refuse points that no index of this metric can take, naming the first."""
        position = first_unfit(np.ascontiguousarray(points))
        if position < 0:
            return
        row, axis = divmod(position, points.shape[1])
        value = float(points[row, axis])
        found = f"{what} {first_row + row} has {'NaN' if np.isnan(value) else value} on axis {axis}"
        if not np.isfinite(value):
            raise InputError(f"{found}; coordinates must be finite")
        raise InputError(
            f"{found}; the supported range is 0, or {SMALLEST:g} to {LARGEST:g} in size. "
            "Rescale the data, or round tiny values to 0"
        )

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.parameters().items())
        return f"{type(self).__name__}({arguments})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))


def numbers(values: Any, name: str) -> Array:
    """A parameter as a float64 array of its own."""
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numeric: {error}") from None


def number(value: Any, name: str) -> float:
    if (array := numbers(value, name)).ndim:
        raise InputError(f"{name} must be one number, not {value!r}")
    return float(array)
