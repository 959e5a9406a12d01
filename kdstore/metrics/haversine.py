"""The distance along a sphere, searched as the chord between unit vectors."""

import math
from typing import Any

import numpy as np

from kdstore.errors import InputError
from kdstore.metrics.axes import Axes, PlainGaps
from kdstore.metrics.lp import AxisRule
from kdstore.metrics.metric import Metric, number
from kdstore.metrics.transform import Transform
from kdstore.native import Lanes, Span, inline
from kdstore.native.lanes import (
    absolute,
    arcsine,
    bits,
    full,
    lane,
    maximum,
    numbered,
    sine,
    square_root,
    where,
)
from kdstore.tree.extent import LARGEST, SMALLEST
from kdstore.tree.layout import Array
from kdstore.tree.rule import Rule
from kdstore.tree.view import Source

EARTH_RADIUS = 6_371_008.8
_QUARTER_TURN = 2.0  # as a squared chord
_SMALL_SINE = 1 / 32


class GreatCircle(AxisRule):
    """The key is the squared chord, up to a quarter turn.

    Near the antipode a chord says little of the angle, so past a quarter turn the key is 4 over
    the squared chord to the antipode.
    """

    radius: float

    def measure(self, source: Source, query: Span) -> Lanes:
        keys = self.sum_of_squares(source, query)
        if not bits(keys > _QUARTER_TURN):
            return keys
        opposite = source.zeros() + 1e-300
        for axis in range(3):
            reach = source.reach(axis, -query[axis])
            opposite += reach * reach
        return where(keys > _QUARTER_TURN, maximum(4.0 / opposite, _QUARTER_TURN), keys)

    def key_across(self, gap: float) -> float:
        return min(gap * gap, _QUARTER_TURN)

    def distances(self, keys: Lanes) -> Lanes:
        half_chord = square_root(keys) * 0.5
        x = keys * 0.25
        series = 1 / 6 + x * (3 / 40 + x * (15 / 336 + x * (105 / 3456 + x * (945 / 42240))))
        half_angle = half_chord + half_chord * x * series
        if bits(half_chord > _SMALL_SINE):
            is_far = keys > _QUARTER_TURN
            angle = arcsine(where(is_far, 1.0 / square_root(keys), half_chord))
            angle = where(is_far, math.pi / 2 - angle, angle)
            half_angle = where(half_chord > _SMALL_SINE, angle, half_angle)
        return half_angle * (2 * self.radius)

    def key_of(self, distance: float) -> float:
        half_angle = distance / (2 * self.radius)
        if half_angle >= math.pi / 2:
            return math.inf
        is_far = half_angle > math.pi / 4
        half_chord: float = sine(math.pi / 2 - half_angle if is_far else half_angle)
        return 1 / (half_chord * half_chord) if is_far else 4 * half_chord * half_chord


@inline
def _sine_of_degrees(angles: Lanes) -> Lanes:
    """For angles within ±90, by Taylor's series."""
    angles *= math.pi / 180
    x = angles * angles
    series = 1.0 - x * (1 / 272) * (1.0 - x * (1 / 342) * (1.0 - x * (1 / 420)))
    series = 1.0 - x * (1 / 110) * (1.0 - x * (1 / 156) * (1.0 - x * (1 / 210) * series))
    series = 1.0 - x * (1 / 20) * (1.0 - x * (1 / 42) * (1.0 - x * (1 / 72) * series))
    return angles - angles * x * (1 / 6) * series


class OntoSphere(Transform):
    def apply(self, point: Span, image: Span) -> None:
        latitude, longitude = point[0], point[1]
        if absolute(longitude) > 180:
            longitude %= 360.0
            longitude -= where(longitude > 180, 360.0, 0.0)
        # Four sines at once: of each angle, folded into ±90, and of its complement.
        position = numbered(np.int64, 4)
        angles = where(position < 2, full(latitude, 4), longitude)
        folded = where(
            angles > 90.0, 180.0 - angles, where(angles < -90.0, -180.0 - angles, angles)
        )
        sines = _sine_of_degrees(where((position & 1) == 0, folded, 90.0 - absolute(angles)))
        image[0], image[1] = lane(sines, 1) * lane(sines, 3), lane(sines, 1) * lane(sines, 2)
        image[2] = lane(sines, 0) if absolute(latitude) <= 90 else np.nan


class Haversine(Metric):
    """The great-circle distance between (latitude, longitude) in degrees, in the radius's unit."""

    name = "haversine"
    takes_scale = False

    def __init__(self, radius: float = EARTH_RADIUS) -> None:
        self.radius = number(radius, "radius")
        if not SMALLEST <= self.radius <= LARGEST:
            raise InputError(f"the sphere's radius must be positive and finite, not {radius!r}")

    def parameters(self) -> dict[str, Any]:
        return {"radius": self.radius}

    def check_dims(self, dims: int) -> None:
        if dims != 2:
            raise InputError(f"haversine takes 2 coordinates, latitude and longitude, not {dims}")

    def check(self, points: Array, first_row: int = 0, what: str = "row") -> None:
        super().check(points, first_row, what)
        for row in np.flatnonzero(np.abs(points[:, 0]) > 90):
            raise InputError(
                f"{what} {first_row + row} has latitude {points[row, 0]:g}, outside -90 to 90. "
                "The order is (latitude, longitude): are they swapped?"
            )

    def rule(self, axes: Axes) -> Rule:
        return GreatCircle(PlainGaps(), self.radius)

    def transform(self, axes: Axes) -> Transform:
        return OntoSphere(2, 3, 3)
