"""Inputs that unbalance a tree whose top is drawn from a sample or from the first rows."""

import numpy as np

SHAPES = {
    "uniform": lambda random, n: random.random((n, 3)),
    "sorted": lambda random, n: np.sort(random.random((n, 3)), axis=0),
    "line": lambda random, n: random.random((n, 1)) * [1, 2, -3],
    "drifting": lambda random, n: random.normal(size=(n, 3)).cumsum(axis=0),
    "clustered": lambda random, n: (
        random.normal(size=(n, 3)) * 1e-6 + random.random((5, 3))[random.integers(5, size=n)]
    ),
    "mostly duplicate": lambda random, n: random.random((n, 3)) * (random.random((n, 1)) < 0.05),
    "identical": lambda random, n: np.ones((n, 3)),
    "float32 lattice": lambda random, n: random.integers(-3, 4, (n, 3)).astype(np.float32),
}
