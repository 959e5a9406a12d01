"""Sizes, batches and shapes of data that nothing was tuned to, on one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import kdstore
from tools.bench import inputs, peers
from tools.bench.harness import Bench

_POINTS, _QUERIES = 300_000, 20_000


def clouds(random: np.random.Generator) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    count = _POINTS + _QUERIES
    u, v = random.random((2, count))
    centres = random.normal(size=(200, 4))[random.integers(0, 200, count)]
    for name, points in {
        "line": u[:, None] * [1.0, 2.0, -0.5],
        "surface": np.stack([u, v, np.sin(6 * u) * np.cos(5 * v) / 4], axis=1),
        "clusters": centres + random.normal(size=(count, 4)) * random.random((count, 1)) / 20,
        "heavy tails": random.standard_cauchy((count, 3)),
        "float32": random.normal(size=(count, 3)).astype(np.float32),
        "1-D": u[:, None],
    }.items():
        yield name, points[:_POINTS], points[_POINTS:]
    grid = np.indices((67, 67, 67)).reshape(3, -1).T.copy() * 0.1
    yield "grid", grid, random.random((_QUERIES, 3)) * 6.6
    yield "grid, own points", grid, inputs.sample(grid, _QUERIES)
    yield "far outside", random.random((_POINTS, 3)), random.normal(size=(_QUERIES, 3)) * 30


def run(bench: Bench) -> None:
    for name, points, queries in clouds(np.random.default_rng(77)):
        rows = {f"{name}, k={k}": k for k in (1, 20)}
        if bench.wants(*rows):
            searches = peers.euclidean(points)
            rounding = {"rtol": 1e-4, "atol": 1e-6} if points.dtype == np.float32 else {}
            agree = partial(peers.same_distances, **rounding)
            with kdstore.build(bench.folder / "shape.h5", points, overwrite=True) as index:
                for row, k in rows.items():
                    peers.race_nearest(bench, row, index, searches, queries, k, 1, agree)
    for count in (100, 10_000, 2_000_000):
        sizes(bench, count)


def sizes(bench: Bench, count: int) -> None:
    calls = [(1, 5), (10, 5), (100, 5), (1000, 5), (10**6, 5), (1, 100), (1000, 100), (1000, 1000)]
    rows = {f"{count:,} points, batches of {m:,}, k={k}": (m, k) for m, k in calls if k <= count}
    if not bench.wants(*rows):
        return
    random = np.random.default_rng(78)
    points = random.normal(size=(count, 3))
    searches = peers.euclidean(points)
    del searches["scikit-learn"]  # its cost per call would take most of the run

    def each(search, batches, *arguments, **options):
        for batch in batches:
            found = search(batch, *arguments, **options)
        return found

    peers.limit_threads(1)
    with kdstore.build(bench.folder / "size.h5", points, overwrite=True) as index:
        for row, (size, k) in rows.items():
            batches = list(random.normal(size=(max(20_000 // (size * k), 1), size, 3)))
            rivals = {
                name: partial(each, search, batches, k, 1) for name, search in searches.items()
            }
            ours = partial(each, index.query, batches, k, workers=1)
            bench.race(row, ours, rivals, peers.same_distances, len(batches) * size)
