import os
import threading
import time
from functools import partial

import pytest

from kdstore.native import threads


def test_tasks_run_side_by_side_and_may_start_more():
    meeting, arrivals = threading.Barrier(6, timeout=60), []
    inner = [lambda: arrivals.append(meeting.wait())] * 2
    threads.run([partial(threads.run, inner, 2)] * 3, 3)
    assert sorted(arrivals) == list(range(6))


def test_an_error_stops_the_other_tasks_before_it_is_raised():
    meeting, events = threading.Barrier(2, timeout=60), []

    def fail():
        meeting.wait()
        raise KeyError

    def work_until_abandoned():
        meeting.wait()
        deadline = time.monotonic() + 60
        while not threads.is_abandoned() and time.monotonic() < deadline:
            time.sleep(0.001)
        events.append(threads.is_abandoned())

    with pytest.raises(KeyError):
        threads.run([work_until_abandoned, fail, partial(events.append, "started late")], 2)
    assert events == [True]


def test_results_come_in_order_though_later_tasks_finish_first():
    second_is_done = threading.Event()
    tasks = [lambda: second_is_done.wait(60), second_is_done.set, *[int] * 5]
    assert list(threads.in_order(tasks, 2)) == [True, None, 0, 0, 0, 0, 0]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_is_the_cores_that_this_process_may_use():
    allowed = os.sched_getaffinity(0)
    assert threads.worker_count(None) == len(allowed)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert threads.worker_count(None) == 1
    finally:
        os.sched_setaffinity(0, allowed)
