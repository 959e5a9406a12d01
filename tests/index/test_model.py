"""Any history of changes must answer as a dict of the live points does."""

import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import kdstore
from kdstore.index.writing import merging, transaction
from tests import oracle

SEEDS = st.integers(0, 2**16)
ADDS = st.tuples(
    st.sampled_from(["default ids", "low ids", "huge ids"]),
    st.sampled_from([1, 1, 3, 20, 150]),
    SEEDS,
)
DELETES = st.tuples(st.just("delete"), st.sampled_from([1, 1, 3, 20, 150]), SEEDS)


class UndoError(Exception):
    pass


class Changes(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.held = ExitStack()
        self.path = Path(self.held.enter_context(tempfile.TemporaryDirectory())) / "index.h5"
        # Small thresholds, so that short histories reach many segments and the path for bulk.
        for module, name, value in [
            (merging, "_ALWAYS_ABSORBED", 0),
            (merging, "_RATIOS", [1]),
            (transaction, "_SMALL_CALL_VALUES", 100),
        ]:
            self.held.enter_context(patch.object(module, name, value))
        self.live, self.next_id = {}, 0

    @initialize(count=st.sampled_from([0, 5, 700]), seed=SEEDS)
    def build(self, count, seed):
        points, columns = self.invent(np.arange(count), np.random.default_rng(seed), ["n", "word"])
        columns = {"n": np.array(columns["n"], int), "word": np.array(columns["word"], object)}
        self.reader = kdstore.build(self.path, points, columns=columns)
        self.seen, self.is_b = dict(self.live), self.reader.filter(word="b")
        self.index = kdstore.open(self.path, "r+")

    def invent(self, ids, random, names):
        points = random.integers(0, 12, (len(ids), 2)).astype(float)
        values = {
            "n": random.integers(0, 99, len(ids)).tolist(),
            "word": random.choice(["a", "b", "", None], len(ids)).tolist(),
        }
        stored = [values[name] if name in names else [None] * len(ids) for name in values]
        self.live.update(zip(ids.tolist(), zip(points.tolist(), *stored, strict=True), strict=True))
        self.next_id = max(self.next_id, int(ids.max(initial=-1)) + 1)
        return points, {name: values[name] for name in names}

    @rule(step=ADDS | DELETES)
    def change(self, step):
        kind, count, seed = step
        random = np.random.default_rng(seed)
        if kind == "delete":
            # Half of the time the newest, which may still be waiting in this transaction.
            ids = (list(self.live)[::-1] if seed % 2 else random.permutation([*self.live]))[:count]
            self.index.delete(ids)
            for id in ids:
                del self.live[id]
            return
        if kind == "default ids":
            ids = np.arange(count) + self.next_id
        else:
            ids = random.permutation(3000) * (1 if kind == "low ids" else 2**40)
            ids = ids[~np.isin(ids, [*self.live])][:count]
        points, columns = self.invent(ids, random, [[], ["n"], ["n", "word"]][seed % 3])
        added = self.index.add(points, ids=None if kind == "default ids" else ids, columns=columns)
        assert added.tolist() == ids.tolist()

    @rule(steps=st.lists(ADDS | DELETES, max_size=6), fails=st.booleans())
    def transact(self, steps, fails):
        before, generation = (dict(self.live), self.next_id), self.index.generation
        with suppress(UndoError), self.index.transaction():
            for step in steps:
                self.change(step)
            if fails:
                self.live, self.next_id = before
                raise UndoError
        assert self.index.generation - generation <= (not fails)

    @rule(seed=SEEDS)
    def repeat_an_id(self, seed):
        if self.live:
            with pytest.raises(ValueError, match="already has"):
                self.index.add([0, 0], ids=[list(self.live)[seed % len(self.live)]])

    @rule()
    def rebuild(self):
        self.index.rebuild()
        assert self.index.info()["segments"] == bool(self.live)

    @rule(memory=st.sampled_from(["2GB", "100kB"]))
    def reopen(self, memory):
        self.index.close()
        self.index = kdstore.open(self.path, "r+", memory=memory)

    @rule()
    def refresh(self):
        self.check(self.reader, self.seen)
        is_behind = self.reader.generation < self.index.generation
        assert self.reader.refresh() == is_behind
        self.seen = dict(self.live)
        self.check(self.reader, self.seen)

    @invariant()
    def the_writer_agrees(self):
        self.check(self.index, self.live)

    def check(self, index, live):
        ids = sorted(live)
        points, numbers, words = ([live[id][field] for id in ids] for field in range(3))
        assert (len(index), index.ids().tolist()) == (len(ids), ids)
        assert index.points(ids).tolist() == points
        assert index.column("n", ids).tolist() == numbers
        assert index.column("word", ids).tolist() == words
        points, ids = np.reshape(points, (-1, 2)), np.array(ids, np.int64)
        queries, is_b = [[0, 0], [5, 6], [30, 3]], np.array([word == "b" for word in words], bool)
        oracle.assert_nearest(index.query(queries, 7), points, queries, 7, ids)
        found = index.query(queries, 7, where=self.is_b)
        oracle.assert_nearest(found, points[is_b], queries, 7, ids[is_b])

    def teardown(self):
        with self.held:
            if self.path.exists():
                assert kdstore.validate(self.path).problems == []


TestChanges = Changes.TestCase
TestChanges.settings = settings(
    max_examples=30,
    stateful_step_count=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
