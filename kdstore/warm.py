"""Compile ahead of use."""

import os
import tempfile

import numpy as np

from kdstore.index import build


def warmup() -> None:
    """Compile the usual kernels now: Euclidean in both precisions, and haversine.

    Any other is compiled when it is first needed. All are kept on disk for later processes.
    """
    points = np.random.default_rng(0).random((40_000, 2))
    with tempfile.TemporaryDirectory() as folder:
        for metric, dtype in [("euclidean", "f8"), ("euclidean", "f4"), ("haversine", "f8")]:
            path = os.path.join(folder, f"{metric}-{dtype}.h5")
            with build(path, points.astype(dtype), metric=metric) as index:
                index.query(points, k=1)
                for k in (10, 20, 50, 100):
                    index.query(points[0], k=k)
                index.query_radius(points[0], 0.0)
                index.query_box(points[0], points[0])
