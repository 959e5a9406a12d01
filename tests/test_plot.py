import io
from types import SimpleNamespace

import numpy as np
import pytest

import kdstore
from kdstore import plot, textbook
from tests import oracle


def drawn(axes, label):
    return next(artist for artist in axes.collections if artist.get_label() == label)


def test_the_partition_shows_the_search(tmp_path):
    points = np.random.default_rng(0).random((1024, 2))
    index = kdstore.build(tmp_path / "a.h5", {"$\\oops$": points[:, 0], "y": points[:, 1]})
    figure = plot.partition(index, [0.5, 0.5], k=3, depth=2)
    figure.savefig(io.BytesIO())  # fails if a name is taken for mathematics
    (axes,), search = figure.axes, index.explain([0.5, 0.5], 3, method="tree")
    assert len(drawn(axes, "cells").get_paths()) == 4
    assert len(drawn(axes, "leaves scanned").get_paths()) == search.leaves_scanned
    np.testing.assert_array_equal(drawn(axes, "nearest").get_offsets(), points[search.ids])
    assert axes.patches[0].radius == search.distances[-1]


def test_a_search_too_small_to_see_gets_a_close_up(tmp_path):
    points = np.random.default_rng(0).random((20_000, 2))
    _, close_up = plot.partition(kdstore.build(tmp_path / "a.h5", points), [0.5, 0.5]).axes
    low, high = np.transpose([close_up.get_xlim(), close_up.get_ylim()])
    inside = ((points >= low) & (points <= high)).all(axis=1)
    assert 5 < inside.sum() == len(close_up.collections[0].get_offsets()) < 2000


def test_the_globe_has_longitude_across_and_a_true_circle(tmp_path):
    index = kdstore.build(tmp_path / "a.h5", [[10.0, 100.0]], metric="haversine")
    (axes,) = plot.partition(index, [20, 120]).axes
    assert drawn(axes, "query").get_offsets().tolist() == [[120, 20]]
    around = oracle.distances(axes.lines[0].get_xydata()[:, ::-1], [20, 120], "haversine")
    np.testing.assert_allclose(around, index.query([20, 120]).distances[0])


@pytest.mark.parametrize("table", [{"x": [1.0]}, {"x": [1.0], "cut": ["fair"]}])
def test_it_needs_two_numeric_axes(tmp_path, table):
    with pytest.raises(ValueError, match="two"):
        plot.partition(kdstore.build(tmp_path / "a.h5", table))


def test_the_textbook_tree_beside_its_partition():
    root = textbook.build([(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)])
    plane, tree = plot.textbook_tree(root, textbook.search(root, (2, 4.5))).axes
    assert plane.lines[0].get_xdata().tolist() == [7, 7]
    assert plane.patches[0].radius == 1.5
    unvisited = [text for text in tree.texts if text.get_bbox_patch().get_facecolor()[2] == 1]
    assert [text.get_text()[:6] for text in unvisited] == ["(9, 6)", "(8, 1)"]


def test_scores_mark_the_best_k():
    choice = SimpleNamespace(
        best_k=3, ks=[1, 3, 5], scores=[0.5, 0.9, 0.7], spreads=[0.1] * 3, task="classification"
    )
    (axes,) = plot.scores(choice).axes
    assert axes.lines[-1].get_xydata().tolist() == [[3, 0.9]]
