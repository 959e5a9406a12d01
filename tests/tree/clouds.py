"""Points of the kinds that break kd-trees."""

import numpy as np


def _around_centres(rng, shape, width):
    centres = rng.normal(size=(12, shape[1]))
    return centres[rng.integers(0, 12, shape[0])] + width * rng.normal(size=shape)


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lattice": lambda rng, shape: rng.choice([-3.0, -2, -1, 1, 2, 3], shape),
    "duplicates": lambda rng, shape: _around_centres(rng, shape, 0),
    "tight clusters": lambda rng, shape: _around_centres(rng, shape, 1e-11),
    "far from the origin": lambda rng, shape: 5.4e6 + 0.01 * rng.random(shape),
    "all sizes": lambda rng, shape: (
        rng.normal(size=shape) * 10.0 ** rng.integers(-25, 25, (shape[0], 1))
    ),
}


def cloud(rng, kind, count=1500, dims=3):
    """Points, and queries that lie on them, among them and far outside them."""
    points, among = np.split(KINDS[kind](rng, (count + 24, dims)), [count])
    return points, np.vstack([points[rng.integers(0, count, 8)], among, 1000 * among[:4]])
