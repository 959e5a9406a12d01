"""Damage small indexes, checksums recomputed too, and use them under caps on memory and time.

KDSTORE_CHECK_BOUNDS=1 python -m tools.fuzz [--cases 10000] [--first 0] [--only SAMPLE]

Each call must answer or raise one of kdstore's errors, and a file that validates must never be
found damaged, or miss a neighbour, later. A case's number is its seed: `--first N` repeats it.
"""

import faulthandler
import os
import pickle
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import click
import numpy as np

import kdstore
from tests.formats.samples import SAMPLES, WORDS, scatter
from tools import damage

SECONDS = 10
ATTEMPTS = 4  # Damage that names another metric first has its kernels to compile.
MORE_MEMORY = 1 << 30
OUTCOMES = {10: "harmless", 11: "refused on opening", 12: "reported by validate"}
HARMLESS, REFUSED, REPORTED = OUTCOMES


def search_both_ways(index, x, k, valid):
    tree, scan = (index.query(x, k, method=method) for method in ("tree", "scan"))
    agree = np.allclose(tree.distances, scan.distances, rtol=1e-9, atol=1e-6, equal_nan=True)
    assert agree or not valid, "it validates, and its tree misses neighbours"
    return tree


def calls(index, valid):
    """Everything that reads the file, with arguments that suit what it claims to be."""
    x = scatter(70, index.dims)
    if any(index.nominal):
        columns = zip(index.names or range(index.dims), index.nominal, x.T, strict=True)
        x = {name: WORDS[v.astype(int) % 5] if nominal else v for name, nominal, v in columns}
    everywhere = np.full(index.dims, np.inf)
    yield lambda: [index.info()[key] for key in ("points", "metric_parameters", "columns")]
    yield index.ids
    yield lambda: index.points(index.ids())
    yield lambda: [(rows.points, rows.columns) for rows in index.batches()]
    for k in (1, 10, 200):
        yield lambda k=k: search_both_ways(index, x, k, valid)
    yield lambda: index.query_radius(x, 20).ids
    yield lambda: index.count_radius(x, np.inf)
    yield lambda: index.knn_graph(2)
    yield lambda: index.query(x, 3, where=index.filter(ids=index.ids()[::9]))
    yield lambda: index.query(x, 3, where=index.filter(ids=index.ids()[3:]))
    for name, dtype in list(index.columns.items())[-4:]:
        wanted = {name: "NA" if dtype.kind == "O" else True if dtype.kind == "b" else slice(0, 50)}
        yield lambda name=name: index.column(name, index.query(x, 3).ids)
        yield lambda wanted=wanted: index.query(x, 3, where=index.filter(wanted))
    if not any(index.nominal):
        yield lambda: index.query_box(-everywhere, everywhere)
        yield lambda: index.query_box(x[0] - 30, x[0] + 30)
        yield lambda: index.explain(x[0], 3).leaves_scanned
        yield lambda: len(index.cells(4))
    yield lambda: index.delete(index.ids()[:2])
    yield lambda: index.add(x)
    yield index.rebuild
    yield lambda: index.query(x, 3)


def use(path):
    """Whether the file validates, and each call's answer or error. None if it does not open."""
    valid = kdstore.validate(path).ok
    try:
        index = kdstore.open(path, "r+")
    except kdstore.CorruptIndexError:
        assert not valid, "it validates, and does not open"
        return None
    answers = []
    for call in calls(index, valid):
        try:
            answers.append(pickle.dumps(call()))
        except kdstore.CorruptIndexError as error:
            assert not valid, f"it validates, and then: {error}"
            answers.append(error)
        except kdstore.InputError as error:  # The arguments may come from damaged ids or names.
            answers.append(error)
    return valid, answers


def judge(path, way, expected):
    if (outcome := use(path)) is None:
        return REFUSED
    valid, answers = outcome
    if way is damage.accident:
        assert not valid or answers == expected, "it validates, and answers otherwise"
        if kdstore.validate(path).ok:
            assert answers[-1] == expected[-1], "the damage got a fresh checksum"
    return HARMLESS if valid else REPORTED


def under_caps(work):
    """The exit code of `work` in a process of its own, or minus the signal that ended it."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        faulthandler.enable(sys.__stderr__)
        faulthandler.register(signal.SIGALRM, sys.__stderr__, chain=True)
        signal.alarm(SECONDS)
        if sys.platform == "linux":
            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + MORE_MEMORY,) * 2)
        warnings.simplefilter("ignore", RuntimeWarning)
        os._exit(work())
    except BaseException:
        traceback.print_exc(-4)
    finally:
        os._exit(1)


def run(folder, cases, names=tuple(SAMPLES)):
    """Count the outcomes. Each finding counts under its own description."""
    seen, expected, path = Counter(), {}, folder / "case" / "index.h5"

    def fresh_copy(name):
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir()
        return shutil.copy(folder / name, path)

    for case in cases:
        for _ in range(ATTEMPTS):
            rng = random.Random(case)
            name, way = rng.choice(names), rng.choice(damage.WAYS)
            if name not in expected:  # This also compiles the kernels, outside the cap on time.
                SAMPLES[name].write(folder / name)
                _, expected[name] = use(fresh_copy(name))
            done = way(fresh_copy(name), rng)
            code = under_caps(partial(judge, path, way, expected[name]))
            if code != -signal.SIGALRM:
                break
        if not (outcome := OUTCOMES.get(code)):
            outcome = f"FINDING in case {case}: {name}, {way.__name__}, {done}: exit code {code}"
            print(outcome, file=sys.stderr)
        seen[outcome] += 1
    return seen


@click.command(help=__doc__)
@click.option("--cases", default=10_000)
@click.option("--first", default=0)
@click.option("--only", multiple=True, type=click.Choice(list(SAMPLES)))
def main(cases, first, only):
    with tempfile.TemporaryDirectory() as folder:
        seen = run(Path(folder), range(first, first + cases), only or tuple(SAMPLES))
    for outcome, count in seen.most_common():
        print(f"{count:>9,} {outcome}")
    sys.exit(not seen.keys() <= {*OUTCOMES.values()})


if __name__ == "__main__":
    main()
