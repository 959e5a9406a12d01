"""What a search does to its process: signals, memory and children."""

import multiprocessing
import sys

import numpy as np
import pytest

from tests import oracle


def test_ctrl_c_stops_a_call_that_would_take_an_hour(indexed, rng, run_python):
    # From the centre of a sphere no box can be pruned.
    sphere = rng.normal(size=(1_000_000, 3))
    index = indexed(sphere / np.linalg.norm(sphere, axis=1, keepdims=True))
    script = """
        import os, signal, sys, threading
        import numpy as np, kdstore
        signal.signal(signal.SIGINT, signal.default_int_handler)
        index, centres = kdstore.open(sys.argv[1]), np.zeros((4_000_000, 3))
        for call in (
            lambda x: index.query(x, 2, workers=1, method="tree"),
            lambda x: index.query(x, 2, workers=2, method="tree"),
            lambda x: index.query(x, 2, workers=2, method="scan"),
            lambda x: index.count_radius(x, 1.0, workers=2),
        ):
            call(centres[:8])
            try:
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                call(centres)
            except KeyboardInterrupt:
                print(index.query(index.points([7])[0], 2).ids[0])
    """
    assert run_python(script, index.path).split() == ["7"] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_reader_copies_nothing_into_private_memory(indexed, rng, run_python):
    small, large = indexed(rng.random((20_000, 3))), indexed(rng.random((2_000_000, 3)))
    script = """
        import re, sys
        import numpy as np, kdstore
        queries = np.random.default_rng(0).random((20_000, 3))
        for path in sys.argv[1:]:
            index = kdstore.open(path)
            index.points(index.query(queries, 2).ids)
            index.count_radius(queries, 0.01)
            print(re.search(r"RssAnon:\\s*(\\d+) kB", open("/proc/self/status").read())[1])
    """
    before, after = map(int, run_python(script, small.path, large.path).split())
    assert after - before < 5000


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_after_a_threaded_query_answers(indexed, rng):
    index, queries = indexed(rng.random((20_000, 3))), rng.random((20_000, 3))
    expected = index.query(queries, 5, workers=2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: oracle.assert_same(index.query(queries, 5, workers=2), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_queries_go_on_while_the_interpreter_exits(indexed, rng, run_python):
    script = """
        import atexit, sys, threading
        import kdstore
        index = kdstore.open(sys.argv[1])
        def ask():
            found = index.query(index.points(index.ids()), 2, workers=2)
            print((found.ids[:, 0] == index.ids()).all())
        ask()
        threading.Thread(target=lambda: (threading.main_thread().join(), ask())).start()
        atexit.register(ask)
    """
    assert run_python(script, indexed(rng.random((20_000, 3))).path).split() == ["True"] * 3
