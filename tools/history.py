"""An endless history of commits in which each generation's contents follow from its number.

So a writer can go on from any commit, and a reader can check any answer, with no word between them.
"""

import multiprocessing
import time
from functools import lru_cache

import numpy as np

import kdstore
from tests import oracle

DIMS = 3
MOST_ADDED = 6000
LONGEST_LIFE = 40  # steps
REBUILD_EVERY = 53  # generations

processes = multiprocessing.get_context("fork")


def step_of(generation):
    """A rebuild makes a generation, and is no step."""
    return generation - generation // REBUILD_EVERY


@lru_cache(2 * LONGEST_LIFE)
def batch(step):
    """The ids that a step adds, their points, and the step that deletes each."""
    rng = np.random.default_rng(step)
    count = rng.choice([1, 30, 500, MOST_ADDED], p=[0.3, 0.4, 0.27, 0.03])
    ids = step * MOST_ADDED + np.arange(count)
    return ids, rng.random((count, DIMS)), step + rng.integers(1, LONGEST_LIFE + 1, count)


def recent(step):
    batches = map(batch, range(max(step - LONGEST_LIFE, 1), step + 1))
    return [np.concatenate(part) for part in zip(*batches, strict=True)]


def contents(generation):
    ids, points, ends = recent(step := step_of(generation))
    return ids[ends > step], points[ends > step]


def labels(ids):
    return [f"label {id % 7}" for id in ids.tolist()]


def begin(path):
    """Build generation 1, and load what the processes that are forked later would each load."""
    ids, points = contents(1)
    kdstore.build(path, points, ids=ids, columns={"label": labels(ids)})
    with kdstore.open(path, "r+") as index:
        for _ in range(3):
            advance(index)
        check_everything(index)


def advance(index):
    """Make the next commit."""
    generation = index.generation + 1
    if generation % REBUILD_EVERY == 0:
        index.rebuild()
        return
    step = step_of(generation)
    (ids, _, ends), (new_ids, points, _) = recent(step), batch(step)
    with index.transaction():
        index.delete(ids[ends == step])
        index.add(points, ids=new_ids, columns={"label": labels(new_ids)})


def check_answers(index, rng):
    ids, points = contents(index.generation)
    queries = rng.random((2, DIMS))
    found = index.query(queries, k=5)
    oracle.assert_nearest(found, points, queries, 5, ids)
    neighbours = found.ids[found.ids >= 0]
    assert index.column("label", neighbours).tolist() == labels(neighbours)
    assert len(index) == len(ids)


def check_everything(index):
    ids, points = contents(index.generation)
    assert np.array_equal(index.ids(), ids)
    assert np.array_equal(index.points(ids), points)
    assert kdstore.validate(index.path).problems == []
    check_answers(index, np.random.default_rng(index.generation))


class Crew:
    """Readers that check every answer until the `with` block ends, and writers on request."""

    def __init__(self, path, readers, pause):
        self.path, self._pause = path, pause
        begin(path)
        self.acknowledged = processes.RawValue("q", kdstore.open(path).generation)
        self.checks = processes.RawArray("q", readers)
        self._stop = processes.RawValue("b")
        self.readers = [self._start(self._read, number) for number in range(readers)]

    def start_writer(self, pause=0):
        return self._start(self._write, pause)

    def require_readers(self):
        assert all(reader.is_alive() for reader in self.readers), "a reader failed"

    def _start(self, work, argument):
        process = processes.Process(target=work, args=(argument,), daemon=True)
        process.start()
        return process

    def _write(self, pause):
        with kdstore.open(self.path, "r+", timeout=0) as index:
            while not self._stop.value:
                advance(index)
                self.acknowledged.value = index.generation
                time.sleep(pause)

    def _read(self, number):
        rng = np.random.default_rng(number)
        index = kdstore.open(self.path)
        while not self._stop.value:
            least, move = max(self.acknowledged.value, index.generation), rng.random()
            if move < 0.1:
                index = kdstore.open(self.path)
            elif move < 0.7:
                index.refresh()
            else:
                least = index.generation  # An old snapshot must stay right, too.
            assert index.generation >= least
            check_answers(index, rng)
            self.checks[number] += 1
            time.sleep(self._pause)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stop.value = True
        for reader in self.readers:
            reader.join()
        assert all(reader.exitcode == 0 for reader in self.readers), "a reader failed"
