import copy
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import methodcaller

import numpy as np
import pytest

import kdstore
from tests.storage.blocks import in_child


@pytest.fixture
def index(indexed):
    return indexed(np.arange(20.0).reshape(10, 2))


def test_a_pickle_is_a_reference_that_opens_read_only_at_the_newest_commit(
    tmp_path, monkeypatch, rng
):
    monkeypatch.chdir(tmp_path)
    kdstore.build("index.h5", rng.random((5000, 2)))
    index = kdstore.open("index.h5", "r+")
    saved = pickle.dumps(index)
    monkeypatch.chdir("/")
    index.add([9, 9])
    assert len(saved) < 500
    for loaded in (pickle.loads(saved), copy.deepcopy(index)):
        assert (loaded.mode, loaded.generation) == ("r", index.generation)
        assert loaded.query([9, 9]).ids.tolist() == [5000]


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_other_processes_answer(indexed, rng, method):
    index = indexed(rng.random((20_000, 2)), columns={"n": np.arange(20_000)})
    queries, where = rng.random((20_000, 2)), index.filter(n=slice(100, None))
    query = methodcaller("query", queries, 3, where=where, workers=2)
    expected = query(index)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        np.testing.assert_array_equal(pool.submit(query, index).result(60), expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_and_writes_but_is_outside_its_parents_transaction(index):
    impatient = kdstore.open(index.path, "r+", timeout=0)

    def shut_out():
        assert impatient.query([0, 0]).ids.tolist() == [0]
        with pytest.raises(TimeoutError):
            impatient.add([5, 5])

    with impatient.transaction():
        impatient.add([1, 1])
        assert in_child(shut_out) == 0
    assert in_child(lambda: index.add([2, 2])) == 0
    assert index.refresh()
    assert index.points([10, 11]).tolist() == [[1, 1], [2, 2]]


def test_a_second_writer_waits_for_its_time_out_and_refreshes_first(index):
    second = kdstore.open(index.path, "r+", timeout=0.02)
    with index.transaction():
        index.add([1, 1])
        for call in (lambda: second.add([2, 2]), lambda: second.delete(0), second.rebuild):
            with pytest.raises(TimeoutError, match=r"time-out of 0\.02 s"):
                call()
        assert second.query([0, 0]).ids.tolist() == [0]
    assert second.add([2, 2]).tolist() == [11]
    index.delete([11])
    assert index.ids().tolist() == list(range(11))


def test_another_thread_is_outside_a_transaction(index):
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(ZeroDivisionError), index.transaction():
            index.add([1, 1])
            waiting = pool.submit(index.add, [2, 2])
            with pytest.raises(TimeoutError):
                waiting.result(0.05)
            raise ZeroDivisionError
        assert index.points(waiting.result()).tolist() == [[2, 2]]
    assert len(index) == 11


def test_threads_that_share_an_index_see_whole_commits_in_order(indexed):
    index, done = indexed(np.empty((0, 2))), threading.Event()

    def write(number):
        for step in range(15):
            with index.transaction():
                ids = [*index.add([number, step]), *index.add([number, step])]
            assert index.points(ids).tolist() == [[number, step]] * 2
            if step % 5 == number:
                index.rebuild()

    def read():
        last = 0
        while not done.wait(0.001):
            index.refresh()
            count = np.count_nonzero(index.query([0, 0], 100).ids >= 0)
            assert count % 2 == 0 and count >= last
            last = count

    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            list(pool.map(write, range(3)))
        finally:
            done.set()
        for reader in readers:
            reader.result()
    assert index.ids().tolist() == list(range(90))


@pytest.mark.parametrize("phase", ["reading", "merging", "building"])
def test_ctrl_c_leaves_everything_as_it_was(index, rng, phase):
    def interrupt(now, _):
        if now == phase:
            signal.raise_signal(signal.SIGINT)

    index.add([0, 0])
    points, files = rng.random((30_000, 2)), sorted(os.listdir(index.path.parent))
    calls = {
        "add": lambda: index.add(points, progress=interrupt),
        "build": lambda: kdstore.build(index.path, points, overwrite=True, progress=interrupt),
        "rebuild": lambda: index.rebuild(progress=interrupt),
    }
    calls.pop({"reading": "rebuild", "merging": "build"}.get(phase), None)
    for call in calls.values():
        with pytest.raises(KeyboardInterrupt):
            call()
        assert not index.refresh()
        assert sorted(os.listdir(index.path.parent)) == files
    assert kdstore.open(index.path, "r+", timeout=0).add([0, 0]).tolist() == [11]
    assert kdstore.validate(index.path).ok
