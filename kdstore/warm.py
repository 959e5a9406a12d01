"""Compile ahead of use."""

import os
import tempfile

import numpy as np

from kdstore.index import build, validate
from kdstore.learn import classify, regress

_POINTS = 200_000  # enough for a build in pieces and a sorted batch


def warmup() -> None:
    """Compile the usual kernels now: Euclidean in both precisions, and haversine.

    Any other is compiled when it is first needed. All are kept on disk for later processes.
    """
    points = np.random.default_rng(0).random((_POINTS, 3))
    ids, some = 2 * np.arange(_POINTS), points[:5000]
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "warm.h5")
        for metric, given in (
            ("euclidean", points),
            ("euclidean", points.astype(np.float32)),
            ("haversine", points[:, :2]),
        ):
            build(path, given, metric=metric, memory="2MB", overwrite=True).close()
            with build(path, given, metric=metric, overwrite=True) as index:
                for k in (1, 10, 20, 50, 100):
                    index.query(given[:5000], k)
                index.query_radius(given[0], 0.0)
                index.count_radius(given[0], 0.0)
                index.query_box(given[0], given[0])
            validate(path)
        columns = {"label": (ids % 3).astype(str), "value": points[:, 0]}
        with build(path, points, ids=ids, columns=columns, overwrite=True) as index:
            index.points(ids)
            classify(index, some, "label")
            regress(index, some, "value")
