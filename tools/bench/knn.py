"""Batch k-NN under the Euclidean distance: the headline figure."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import kdstore
from tools.bench import inputs, peers
from tools.bench.harness import Bench

QUERIES = 100_000

Workload = tuple[np.ndarray, np.ndarray] | None  # points and queries, if their file is there


def workloads(bench: Bench) -> Iterator[tuple[str, Callable[[], Workload]]]:
    def uniform(count: int, dims: int) -> Workload:
        queries = QUERIES if dims < 8 else QUERIES // 10
        return inputs.uniform(count, dims), inputs.uniform(queries, dims, seed=1)

    def lidar(shuffled: bool) -> Workload:
        if (points := inputs.lidar(bench)) is None:
            return None
        return points, inputs.sample(points, QUERIES) if shuffled else points[:QUERIES]

    def cities() -> Workload:
        degrees = inputs.cities(bench)
        return None if degrees is None else inputs.held_out(inputs.unit_vectors(degrees), QUERIES)

    def table(name: str) -> Workload:
        points = inputs.features(bench, name)
        return None if points is None else inputs.held_out(points, QUERIES)

    sizes = {"10k": 10**4, "1M": 10**6} | ({} if bench.quick else {"10M": 10**7})
    for dims in (2, 3, 8):
        for size, count in sizes.items():
            yield f"uniform {dims}-D {size}", partial(uniform, count, dims)
    yield "LiDAR shuffled", partial(lidar, True)
    yield "LiDAR in scan order", partial(lidar, False)
    yield "cities", cities
    yield "pixels", partial(table, "coffee_rgb")
    yield "letter", partial(table, "letter")
    yield "magic", partial(table, "magic")


def run(bench: Bench) -> None:
    for name, load in workloads(bench):
        rows = {f"{name}, k={k}, threads={n}": (k, n) for n in (1, 2) for k in (1, 10, 50)}
        if not bench.wants(*rows) or not (workload := load()):
            continue
        points, queries = workload
        searches = peers.euclidean(points)
        with kdstore.build(bench.folder / "knn.h5", points, overwrite=True) as index:
            for row, (k, threads) in rows.items():
                peers.race_nearest(bench, row, index, searches, queries, k, threads)
