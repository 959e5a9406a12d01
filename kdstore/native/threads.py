"""Run kernels on several threads, in a way that survives fork and Ctrl-C."""

import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from kdstore.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

T = TypeVar("T")

MAX_WORKERS = 1024

_this_thread = threading.local()


def worker_count(workers: int | None) -> int:
    """The number of threads asked for. None and -1 mean every core this process may use."""
    if workers is None or workers == -1:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if not hasattr(workers, "__index__") or workers < 1:
        raise InputError(f"workers must be a positive integer, -1 or None, not {workers!r}")
    return min(operator.index(workers), MAX_WORKERS)


def run(tasks: Iterable[Callable[[], object]], workers: int) -> None:
    """Run every task, this thread among the workers. After an error no further task starts."""
    waiting = deque(tasks)
    failed: list[bool] = []

    def work() -> None:
        outer = getattr(_this_thread, "failed", None)
        _this_thread.failed = failed
        try:
            while not failed:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                task()
        except BaseException:
            failed.append(True)
            raise
        finally:
            _this_thread.failed = outer

    helpers = [_submit(work) for _ in range(min(workers, len(waiting)) - 1)]
    try:
        work()
        _settle(helpers)
    finally:
        failed.append(True)
        _settle(helpers)


def is_abandoned() -> bool:
    """Whether the task that `run` gave this thread may as well stop, because another failed."""
    return bool(getattr(_this_thread, "failed", None))


def in_order(tasks: Iterable[Callable[[], T]], workers: int) -> Iterator[T]:
    """The tasks' results in turn, while other threads work on the next few."""
    if workers == 1:
        yield from (task() for task in tasks)
        return
    running: deque[Future[T]] = deque()
    try:
        for task in tasks:
            running.append(_submit(task))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        _settle(running)


def _submit(task: Callable[[], T]) -> "Future[T]":
    from concurrent.futures import Future

    if threading.main_thread().is_alive():
        return _pool().submit(task)
    # The pool closes when the main thread ends, though other threads may go on querying.
    done: Future[T] = Future()
    done.set_result(task())
    return done


def _settle(futures: Iterable["Future[T]"]) -> None:
    for future in [future for future in futures if not future.cancel()]:
        future.result()


@cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MAX_WORKERS, thread_name_prefix="kdstore")


os.register_at_fork(after_in_child=_pool.cache_clear)
