"""Take a batch of queries through a forest: by tree or by scan, in a good order, on threads.

The first few queries run as they come. What they cost decides how the rest are run.
"""

from functools import partial
from typing import NoReturn

import numpy as np

from kdstore.errors import InputError
from kdstore.index.search.forest import Forest
from kdstore.native import threads
from kdstore.tree import scan
from kdstore.tree.batch import GAVE_UP, UNFIT, find_cells, order_by_cell, search
from kdstore.tree.extent import first_unfit
from kdstore.tree.layout import Array
from kdstore.tree.rule import Rule
from kdstore.tree.walk import Collector

AS_GIVEN, NO_DISTANCES = np.empty(0, np.int64), np.empty(0)

# Work is counted in nodes and leaves read, times their width. A unit takes a few nanoseconds.
_TRIAL_WORK = 12_000
_THREAD_WORK = 25_000  # the least that is worth waking a thread for
_PIECE_WORK = 8_000_000  # the most between two chances to stop

_SORTED_AT_ONCE = 1 << 22
_WORTH_SORTING = 1024  # queries
_CACHED_BYTES = 1 << 18  # a tree this small stays in the cache in any order
_READ_AHEAD_BYTES = 1 << 19

_REFIT_VISITS = 4  # to each leaf, from which a batch repays tighter boxes

_SCAN_DIMS = 6
_SCAN_TRIALS = 6
_SCAN_QUERIES = 192
_SCAN_TABLE_BYTES = 32 << 20


def visit_work(forest: Forest) -> int:
    return forest.dims + 3


def refuse(forest: Forest, queries: Array) -> NoReturn:
    """Say which query a kernel found unfit."""
    forest.space.check(queries, what="query row")
    raise InputError("the queries changed while they were being read")


def scan_threshold(forest: Forest, wanted: int) -> float:
    """The nodes and leaves per query from which a scan is the faster way."""
    if forest.dims < _SCAN_DIMS:
        return np.inf
    share = 0.8 if forest.space.euclidean_weights is None else 0.25
    return share * forest.leaves + 2 * wanted + 16


class Job:
    def __init__(
        self,
        forest: Forest,
        collector: Collector,
        queries: Array,
        distances: Array,
        ids: Array,
    ) -> None:
        self._forest, self._collector, self._given = forest, collector, queries
        self._queries = forest.space.prepare(queries)
        self._distances, self._ids = distances, ids
        self._visit_work = visit_work(forest)
        self._first_choice: Collector | None = None

    def try_first(self, collector: Collector | None) -> None:
        """Use a faster collector until it gives up on a query."""
        self._first_choice = collector

    def run(self, start: int, stop: int, wanted: int, workers: int | None, method: str) -> None:
        """Answer these queries, each of which finds about `wanted` points."""
        forest, threads_asked = self._forest, threads.worker_count(workers)
        visits = float(forest.leaves)
        if method != "scan" or not forest.count:
            budget = _TRIAL_WORK // self._visit_work
            done = self.search(forest.space.rule, AS_GIVEN, start, stop, budget)
            if done == stop:
                return
            start, visits = done, max(budget, 1) / (done - start)
            threshold = scan_threshold(forest, wanted)
            if method == "auto" and min(threshold, budget) <= visits and threshold < np.inf:
                trials = min(start + _SCAN_TRIALS, stop)
                budget = int(threshold * _SCAN_TRIALS)
                start = self.search(forest.space.rule, AS_GIVEN, start, trials, budget)
                method = "scan" if start < trials and stop - start >= _SCAN_TRIALS else "tree"
        work = (stop - start) * visits * self._visit_work
        workers = max(min(threads_asked, int(work / _THREAD_WORK)), 1)
        is_dense = (stop - start) * _READ_AHEAD_BYTES > 4 * forest.point_bytes
        forest.advise(not is_dense and method != "scan")
        try:
            if method == "scan":
                self._scan(start, stop, workers)
                return
            if 0 < _REFIT_VISITS * forest.loose_leaves < (stop - start) * visits:
                self._forest = forest.tightened
            for first in range(start, stop, _SORTED_AT_ONCE):
                self._walk(first, min(first + _SORTED_AT_ONCE, stop), visits, workers)
        finally:
            self._forest = forest
            forest.advise(True)

    def search(self, rule: Rule, order: Array, start: int, stop: int, budget: int) -> int:
        queries, first_choice = self._queries, self._first_choice
        arguments = (
            self._forest.table,
            rule,
            first_choice or self._collector.private(),
            queries,
            queries.shape[1],
            order,
            self._distances,
            self._ids,
            start,
            stop,
            budget,
        )
        # Telling the arguments' types costs more than a few queries do.
        kinds = (type(rule), type(arguments[2]))
        done: int = self._forest.remember(kinds, search.specialised, *arguments)(*arguments)
        if done == UNFIT:
            refuse(self._forest, self._given)
        if done <= GAVE_UP:
            self._first_choice = None
            return self.search(rule, order, GAVE_UP - done, stop, budget)
        return done

    def _finish(self, rule: Rule, order: Array, start: int, stop: int) -> None:
        while start < stop and not threads.is_abandoned():
            start = self.search(rule, order, start, stop, _PIECE_WORK // self._visit_work)

    def _walk(self, start: int, stop: int, visits: float, workers: int) -> None:
        order = self._order(start, stop, workers)
        if len(order):
            start, stop = 0, len(order)
        # Pieces shrink toward the end, so that the threads finish together.
        largest = max(int(_PIECE_WORK / (visits * self._visit_work)), 1)
        smallest = max(int(_THREAD_WORK / (visits * self._visit_work)), 1)
        tasks = []
        while start < stop:
            size = stop - start if workers == 1 else (stop - start) // (2 * workers)
            end = min(start + max(min(size, largest), smallest), stop)
            tasks.append(partial(self._finish, self._forest.space.rule, order, start, end))
            start = end
        threads.run(tasks, workers)

    def _order(self, start: int, stop: int, workers: int) -> Array:
        """The rows in the order of the leaves they start from, unless that would gain nothing."""
        forest, count = self._forest, stop - start
        if count < _WORTH_SORTING or forest.point_bytes <= _CACHED_BYTES:
            return AS_GIVEN
        leaves, width = forest.members[0].tree.leaves, self._queries.shape[1]
        shift = (leaves // min(count // 2, 1 << 14)).bit_length()
        cells = np.empty(count, np.int32)

        def find(first: int, size: int, shift: int) -> None:
            queries = self._queries[start + first :]
            find_cells(forest.table, queries, width, shift, cells[first : first + size])

        find(count // 2, 256, min(leaves.bit_length() // 2, 7))
        sample = cells[count // 2 :][:256]
        if np.count_nonzero(sample[1:] == sample[:-1]) > 128:
            return AS_GIVEN
        size = -(-count // workers)
        threads.run([partial(find, first, size, shift) for first in range(0, count, size)], workers)
        order = np.empty(count, np.int64)
        order_by_cell(cells, start, np.zeros((leaves >> shift) + 2, np.int64), order)
        return order

    def _scan(self, start: int, stop: int, workers: int) -> None:
        if first_unfit(self._queries[start:stop]) >= 0:
            refuse(self._forest, self._given)
        largest = max(min(_SCAN_QUERIES, _SCAN_TABLE_BYTES // (8 * self._forest.slots)), 1)
        blocks = workers * -(-(stop - start) // (largest * workers))
        size = scan.table_rows(-(-(stop - start) // blocks))

        def block(first: int) -> None:
            last = min(first + size, stop)
            self._finish(self.scanned(self._forest.space.rule, first, last), AS_GIVEN, first, last)

        threads.run([partial(block, first) for first in range(start, stop, size)], workers)

    def scanned(self, rule: Rule, start: int, stop: int) -> Rule:
        """Pass these queries over every leaf, and return a rule that knows what was seen."""
        forest, queries = self._forest, self._queries[start:stop]
        weights = forest.space.euclidean_weights
        method = (
            scan.Measuring(forest.space.rule, queries, queries.shape[1], len(queries))
            if weights is None
            else scan.multiplying(queries, *forest.bounds, weights)
        )
        table = np.empty((scan.table_rows(len(queries)), forest.slots))
        step = max(4 * _PIECE_WORK // (self._visit_work * len(queries)), 1)
        for member, view in zip(forest.members, forest.views, strict=True):
            for first in range(0, member.tree.leaves, step):
                if not threads.is_abandoned():
                    last = min(first + step, member.tree.leaves)
                    scan.bound_leaves(view, method, first, last, table, forest.slots)
            scan.bound_nodes(view, len(queries), table, forest.slots)
        return scan.Scanned(rule, table, forest.slots, start, 0)
