"""One small change of each kind, made through the public interface, and what it should leave."""

import os
import shutil

import numpy as np

import kdstore

POINTS = np.random.default_rng(0).random((9000, 2))
FIRST = 2200  # Enough that a small add does not merge with them.


def build(path, count=FIRST, **options):
    return kdstore.build(path, POINTS[:count], workers=1, **options)


def add(index, count):
    start = int(index.ids()[-1]) + 1
    index.add(POINTS[start : start + count])


def move(index):
    with index.transaction():
        index.delete([3, 4])
        index.add(POINTS[FIRST + 10 : FIRST + 12])


def amending(change):
    def run(path):
        with kdstore.open(path, "r+", timeout=0) as index:
            change(index)

    return run


START = range(FIRST + 10)
# For each kind: how to make it, the ids that it leaves, the segments, and if the file is new.
CHANGES = {
    "create": (lambda path: build(path, 100), range(100), 1, True),
    "overwrite": (lambda path: build(path, 100, overwrite=True), range(100), 1, True),
    "add": (amending(lambda index: add(index, 5)), range(FIRST + 15), 2, False),
    "delete": (amending(lambda index: index.delete([0, 1])), START[2:], 2, False),
    "transaction": (amending(move), sorted({*range(FIRST + 12)} - {3, 4}), 2, False),
    "merge": (amending(lambda index: index.delete(range(1500))), START[1500:], 1, False),
    "growth": (amending(lambda index: add(index, 6000)), range(FIRST + 6010), 1, True),
    "rebuild": (amending(kdstore.Index.rebuild), START, 1, True),
}


class Change:
    """A change, the path that it works on, and the states before and after it."""

    def __init__(self, kind, folder):
        self._make, ids, self.segments, self.makes_new_file = CHANGES[kind]
        self.path, self._start = folder / "live" / "index.h5", folder / "start.h5"
        self.before, self.after = None, (1, list(ids))
        if kind != "create":
            build(self._start)
            amending(lambda index: add(index, 10))(self._start)
            self.before, self.after = (2, list(START)), (3, list(ids))
        self.reset()

    def reset(self):
        shutil.rmtree(self.path.parent, ignore_errors=True)
        self.path.parent.mkdir()
        if self.before:
            shutil.copy(self._start, self.path)

    def run(self):
        self._make(self.path)

    def assert_usable(self):
        """The next writer is not held up, commits, and leaves a sound file and nothing else."""
        if not self.path.exists():
            build(self.path, 100)
        generation, ids = state(self.path)
        amending(lambda index: index.delete(ids[-1]))(self.path)
        assert state(self.path) == (generation + 1, ids[:-1])
        assert kdstore.validate(self.path).problems == []
        assert sorted(os.listdir(self.path.parent)) == ["index.h5", "index.h5.lock"]


def state(path):
    """The generation and ids at a path, or None, after a check of every stored point."""
    if not path.exists():
        return None
    with kdstore.open(path) as index:
        ids = index.ids()
        assert np.array_equal(index.points(ids), POINTS[ids])
        return index.generation, ids.tolist()
