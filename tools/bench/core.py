"""The life of one index: compiling, building, starting up, single calls, memory and size."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pykdtree.kdtree
import scipy.spatial

import kdstore
from tools.bench import inputs, peers
from tools.bench.harness import Bench, readable, timed

_OURS = "import kdstore; kdstore.open({path!r}).query([0.5, 0.5, 0.5], 10)"
_PICKLED = "import pickle; pickle.load(open({path!r}, 'rb')).query([0.5, 0.5, 0.5], 10)"
_BUILD = """
import numpy, kdstore
points = numpy.random.default_rng(0).random((100_000, 3))
kdstore.build({path!r}, points, overwrite=True).query(points, 10)
"""
_READER = """
import numpy, kdstore
index = kdstore.open({path!r})
for seed in range(100):
    index.query(numpy.random.default_rng(seed).random((10_000, 3)), 10)
print(next(line for line in open("/proc/self/status") if "RssAnon" in line).split()[1])
"""


def python(script: str, path: Path, **environment: str) -> str:
    command = [sys.executable, "-c", script.format(path=str(path))]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def run(bench: Bench) -> None:
    if bench.wants(name := "first compilation, build and query"):
        cold = partial(python, _BUILD, bench.folder / "new.h5", KDSTORE_CACHE_DIR=str(bench.folder))
        bench.figure(name, readable(timed(cold)[0]))
    one_point_per_call(bench)
    large(bench, 10**6 if bench.quick else 10**7)
    eight_processes(bench)


def one_point_per_call(bench: Bench) -> None:
    rows = {f"one point per call, 1M, k={k}": k for k in (1, 10)}
    if not bench.wants(*rows):
        return
    points, queries = inputs.uniform(10**6, 3), inputs.uniform(20_000, 3, seed=1)
    singles, rows_of_one = list(queries), list(queries[:, None])
    rust, napf = peers.flannrust.KDTree(points), peers.napf.KDT(points)
    scipy_tree, pykd = scipy.spatial.KDTree(points), pykdtree.kdtree.KDTree(points)

    def each(query, given, k):
        for x in given:
            found = query(x, k)
        return found

    def agree(ours, theirs):
        np.testing.assert_array_equal(ours.ids, np.ravel(theirs[1]))

    peers.limit_threads(1)
    with kdstore.build(bench.folder / "calls.h5", points) as index:
        for name, k in rows.items():
            rivals = {
                "flannrust": partial(each, rust.query, singles, k),
                "napf": partial(each, napf.knn_search, rows_of_one, k),
                "pykdtree": partial(each, pykd.query, rows_of_one, k),
                "SciPy": partial(each, scipy_tree.query, singles, k),
            }
            bench.race(name, partial(each, index.query, singles, k), rivals, agree, len(queries))


def large(bench: Bench, count: int) -> None:
    kinds = ("durable build", "new process to first answer", "private memory", "file size")
    build, start, memory, size = names = [f"{kind}, {count // 10**6}M" for kind in kinds]
    if not bench.wants(*names):
        return
    points, path = inputs.uniform(count, 3), bench.folder / "large.h5"

    def ours(workers: int | None = None) -> None:
        kdstore.build(path, points, overwrite=True, workers=workers).close()

    ours()
    for threads in (1, 2):
        peers.limit_threads(threads)
        in_memory = {"pykdtree": partial(pykdtree.kdtree.KDTree, points)}
        bench.race(f"{build}, threads={threads}", partial(ours, threads), in_memory)
    if bench.wants(start):
        pickled = bench.folder / "tree.pickle"
        pickled.write_bytes(pickle.dumps(scipy.spatial.KDTree(points)))
        rival = {"SciPy, unpickled": partial(python, _PICKLED, pickled)}
        bench.race(start, partial(python, _OURS, path), rival)
    if bench.wants(memory):
        kdstore.build(small := bench.folder / "small.h5", points[:100_000]).query(points, 10)
        least, most = (int(python(_READER, each)) / 1e3 for each in (small, path))
        bench.figure(memory, f"{most:.1f} MB, against {least:.1f} MB for 100k")
    if bench.wants(size):
        on_disk, apparent = path.stat().st_blocks * 512 / count, path.stat().st_size / count
        bench.figure(size, f"{on_disk:.1f} bytes a point on disk, {apparent:.1f} apparent")


def eight_processes(bench: Bench) -> None:
    name = "LiDAR from eight processes, k=10"
    if not bench.wants(name) or (points := inputs.lidar(bench)) is None:
        return
    batches = np.array_split(inputs.sample(points, 800_000) + 0.003, 8)
    with (
        kdstore.build(bench.folder / "lidar.h5", points) as index,
        ProcessPoolExecutor(8, get_context("spawn")) as pool,
    ):
        answers = list(pool.map(partial(index.query, k=10, workers=1), batches))
    tree = peers.scipy_tree(points)
    for batch, answer in zip(batches, answers, strict=True):
        peers.same_distances(answer, tree(batch, 10, 2))
    bench.figure(name, f"{sum(map(len, batches)):,} answers equal SciPy's")
