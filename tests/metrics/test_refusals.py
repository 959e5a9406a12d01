import numpy as np
import pytest

import kdstore

X = np.array([[1.0, 2], [2, 1], [3, 5], [4, 1]])


@pytest.mark.parametrize(
    ("metric", "argument", "message"),
    [
        (kdstore.Minkowski, 0.5, "p must be 1 or more"),
        (kdstore.Minkowski, np.nan, "p must be 1 or more"),
        (kdstore.Minkowski, [1, 2], "p must be one number"),
        (kdstore.Minkowski, "three", "p must be numeric"),
        (kdstore.Haversine, 0, "radius must be positive"),
        (kdstore.Haversine, np.inf, "radius must be positive"),
        (kdstore.Periodic, [1, 0], "positive period"),
        (kdstore.Periodic, [1, np.nan], "positive period"),
        (kdstore.Periodic, [[0, 1], [0, 1]], "positive period"),
        (kdstore.Mahalanobis, [[1, 0]], "square"),
        (kdstore.Mahalanobis, [[1, 0.5], [0, 1]], "symmetric"),
        (kdstore.Mahalanobis, [[1, 2], [2, 1]], "positive definite"),
        (kdstore.Mahalanobis, [[-1, 0], [0, 1]], "positive definite"),
        (kdstore.Mahalanobis, [[1, 1], [1, 1]], "singular"),
        (kdstore.Mahalanobis, [[1, 0], [0, np.nan]], "finite"),
    ],
)
def test_bad_parameters(metric, argument, message):
    with pytest.raises(kdstore.InputError, match=message):
        metric(argument)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (X, {"metric": "taxicab"}, "unknown metric 'taxicab'.*manhattan"),
        (X, {"metric": kdstore.Periodic([1, 1, 1])}, "3 periods.* 2 axes"),
        (X, {"metric": kdstore.Mahalanobis(np.eye(3))}, "3 axes.* 2"),
        (X[:, [0, 1, 1]], {"metric": "haversine"}, "2 coordinates.* not 3"),
        (X[:, [0, 1, 1]], {"metric": "mahalanobis"}, r"singular: axes \[1, 2\] repeat"),
        (X * [1, 0] + 0.1, {"metric": "mahalanobis"}, "singular: axis 1 is constant"),
        (X[:2], {"metric": "mahalanobis"}, "2 points on 2 axes is singular"),
        (X, {"scale": "robust"}, "scale must be"),
        (X[:0], {"scale": "standard"}, "no points"),
        (X * 1e-40, {"scale": "minmax"}, "axis 0.*1e-30 to 1e\\+30"),
        (X, {"scale": "minmax", "metric": "haversine"}, "cannot take a scale"),
        (X, {"scale": "minmax", "metric": kdstore.Periodic(9)}, "cannot take a scale"),
        (
            [[2, 2], [1, 1]],
            {"scale": "minmax", "metric": "cosine"},
            "row 1, once scaled, is a zero",
        ),
        ({"x": [1], "kind": ["a"]}, {"metric": "cosine"}, "axis 1 is nominal"),
    ],
)
def test_a_refused_build_leaves_no_file(tmp_path, points, options, message):
    with pytest.raises(kdstore.InputError, match=message):
        kdstore.build(tmp_path / "index.h5", points, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("metric", "point", "message"),
    [
        ("euclidean", [np.nan, 0], "NaN"),
        ("euclidean", [0, -np.inf], "inf"),
        ("euclidean", [1e200, 0], r"1e-100 to 1e\+100"),
        ("euclidean", [1e-200, 0], r"1e-100 to 1e\+100"),
        ("mahalanobis", [np.inf, 0], "inf"),
        (kdstore.Periodic(9), [np.inf, 0], "inf"),
        ("cosine", [0, 0], "zero vector"),
        ("correlation", [0.1, 0.1], "constant"),
        ("haversine", [139.7, 35.7], "swapped"),
        ("haversine", [0, np.inf], "inf"),
    ],
    ids=str,
)
def test_an_unfit_row_is_named_wherever_it_is_given(indexed, tmp_path, metric, point, message):
    rows = np.tile(X, (25, 1))
    index = indexed(rows, metric=metric)
    rows[77] = point
    for call in (
        lambda: kdstore.build(tmp_path / "refused.h5", rows, metric=metric),
        lambda: index.add(rows),
        lambda: index.query(rows, 2),
        lambda: index.count_radius(rows, 1),
    ):
        with pytest.raises(kdstore.InputError, match=f"row 77 .*{message}"):
            call()
    assert len(index) == 100 and not (tmp_path / "refused.h5").exists()
