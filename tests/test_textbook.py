import doctest
import math

import numpy as np
import pytest

from kdstore import textbook
from kdstore.errors import InputError

SIX = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]


def test_the_six_point_tree():
    assert [(depth, side, node.point) for depth, side, node in textbook.build(SIX).walk()] == [
        (0, "root", (7, 2)),
        (1, "left", (5, 4)),
        (2, "left", (2, 3)),
        (2, "right", (4, 7)),
        (1, "right", (9, 6)),
        (2, "left", (8, 1)),
    ]


def test_a_search_that_crosses_no_line():
    found = textbook.search(textbook.build(SIX), (2.1, 3.1))
    assert found.neighbours == [(pytest.approx(0.1414, abs=1e-4), 0, (2, 3))]
    assert "cross" not in [step.action for step in found.steps]


def test_a_search_that_backtracks():
    found = textbook.search(textbook.build(SIX), (2, 4.5))
    assert found.neighbours == [(1.5, 0, (2, 3))]
    assert [(step.action, step.node.point) for step in found.steps] == [
        ("left", (7, 2)),
        ("right", (5, 4)),
        ("keep", (4, 7)),
        ("keep", (5, 4)),
        ("cross", (5, 4)),
        ("keep", (2, 3)),
        ("reject", (7, 2)),
        ("prune", (7, 2)),
    ]


def test_variance_picks_the_widest_axis():
    assert textbook.build([(0, 0), (1, 10), (2, 30)], "variance").axis == 1


@pytest.mark.parametrize("split", ["cycle", "variance"])
@pytest.mark.parametrize("k", [1, 7, 200])
def test_it_agrees_with_a_linear_scan_ties_included(split, k):
    points = np.random.default_rng(k).integers(0, 4, (150, 3)).tolist()
    root = textbook.build(points, split)
    for query in points[:20]:
        expected = sorted((math.dist(query, point), id) for id, point in enumerate(points))[:k]
        assert [one[:2] for one in textbook.search(root, query, k).neighbours] == expected


@pytest.mark.parametrize(
    ("points", "query", "message"),
    [
        ([], (0, 0), "at least one point"),
        ([(1, 2), (3,)], (0, 0), "row 1 has 1 coordinates; expected 2"),
        ([(math.nan, 2)], (0, 0), "row 0 holds NaN"),
        (SIX, (0, 0, 0), "the query has 3 coordinates"),
    ],
)
def test_bad_input(points, query, message):
    with pytest.raises(InputError, match=message):
        textbook.search(textbook.build(points), query)


def test_the_example_in_the_docstring():
    assert doctest.testmod(textbook) == (0, 3)
