"""The command line, as whole processes, against the scripts that it replaces."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import kdstore
import kdstore.io
from tools.bench import inputs
from tools.bench.harness import Bench

READ_TABLE = "import pandas as pd; points = pd.read_{format}({path!r}).to_numpy()\n"
READ_TILES = """\
import laspy, numpy as np
points = np.concatenate([laspy.read(path).xyz for path in {paths!r}])
"""
PICKLE_TREE = """\
import pickle
from scipy.spatial import cKDTree
with open("tree.pickle", "wb") as file:
    pickle.dump(cKDTree(points), file, protocol=5)
"""
QUERY_TREE = """\
import pickle, numpy as np
with open("tree.pickle", "rb") as file:
    distances, ids = pickle.load(file).query(points, k=5, workers=-1)
query, place = np.divmod(np.arange(ids.size), 5)
result = {"query": query, "rank": place + 1, "id": ids.ravel(), "distance": distances.ravel()}
pd.DataFrame(result).to_csv("theirs.csv", index=False)
"""
ONE_KERNEL = "import numba\n@numba.njit(cache=True)\ndef double(x):\n    return 2 * x\ndouble(1)\n"


def run(bench: Bench) -> None:
    for count in (100_000, 1_000_000 if bench.quick else 10_000_000):
        for format in ("csv", "parquet"):
            if bench.wants(name := f"build, {count:,} rows of {format}"):
                path = save(bench, f"points.{format}", inputs.uniform(count, 3))
                race_builds(bench, name, [path], READ_TABLE.format(format=format, path=path))
    if tiles := list(map(str, bench.find("bcts_*.laz"))):
        race_builds(bench, "build, four LAZ tiles", tiles, READ_TILES.format(paths=tiles))
    for count in (10_000, 100_000 if bench.quick else 1_000_000):
        race_queries(bench, count)
    race_starts(bench)


def race_builds(bench: Bench, name: str, paths: list[str], reading: str) -> None:
    def agree(*_: object) -> None:
        tree, index = pd.read_pickle(bench.folder / "tree.pickle"), kdstore.open(index_path)
        assert len(index) == tree.n
        asked = tree.data[:: tree.n // 1000]
        np.testing.assert_allclose(index.query(asked, 3)[0], tree.query(asked, 3)[0], atol=1e-8)

    index_path = bench.folder / "a.h5"
    ours = tool(bench, "build", str(index_path), *paths, "--overwrite")
    peers = {"read, SciPy, pickle": script(bench, reading + PICKLE_TREE)}
    bench.race(name, ours, peers, agree)
    if "LAZ" in name:
        bench.race(f"{name}, against reading", ours, {"laspy alone": script(bench, reading)})


def race_queries(bench: Bench, count: int) -> None:
    def agree(*_: object) -> None:
        ours, theirs = (pd.read_csv(bench.folder / f"{who}.csv") for who in ("ours", "theirs"))
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9)

    if not bench.wants(name := f"query, {count:,} rows of csv, k=5, 1,000,000 points"):
        return
    stored = save(bench, "points.parquet", inputs.uniform(1_000_000, 3))
    tool(bench, "build", "a.h5", stored, "--overwrite")()
    script(bench, READ_TABLE.format(format="parquet", path=stored) + PICKLE_TREE)()
    asked = save(bench, "queries.csv", inputs.uniform(count, 3, seed=1))
    ours = tool(bench, "query", "a.h5", asked, "-k", "5", "-o", "ours.csv")
    theirs = script(bench, READ_TABLE.format(format="csv", path=asked) + QUERY_TREE)
    bench.race(name, ours, {"pandas, unpickled SciPy": theirs}, agree)


def race_starts(bench: Bench) -> None:
    kdstore.build(bench.folder / "a.h5", inputs.uniform(1_000_000, 3), overwrite=True).close()
    imports = {"import h5py, click": script(bench, "import h5py, click")}
    one_point = tool(bench, "query", "a.h5", "--point", "0.5,0.5,0.5")
    bench.race("start, query --point", one_point, {"one Numba kernel": script(bench, ONE_KERNEL)})
    bench.race("start, --help", tool(bench, "--help"), imports)
    bench.race("start, info", tool(bench, "info", "a.h5"), imports)


def save(bench: Bench, name: str, points: np.ndarray) -> str:
    tables = (dict(zip("xyz", part.T, strict=True)) for part in np.array_split(points, 10))
    kdstore.io.write(tables, bench.folder / name)
    return name


def tool(bench: Bench, *arguments: str) -> partial:
    return process(bench, str(Path(sys.executable).with_name("kdstore")), *arguments)


def script(bench: Bench, source: str) -> partial:
    path = bench.folder / f"script{abs(hash(source))}.py"
    path.write_text(source)
    return process(bench, sys.executable, str(path))


def process(bench: Bench, *command: str) -> partial:
    """Every process may cache its bytecode, as an installed package has."""
    environment = {"PYTHONPYCACHEPREFIX": str(bench.folder / "bytecode"), **os.environ}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    place = {"cwd": bench.folder, "env": environment}
    return partial(subprocess.run, command, check=True, capture_output=True, **place)
