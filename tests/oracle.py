"""The one brute-force oracle: every distance in float64, by SciPy or from its definition."""

import numpy as np
from scipy.spatial.distance import cdist

import kdstore

_SCIPY_NAMES = {"manhattan": "cityblock"}
_ABSOLUTE = {"cosine": 1e-12, "correlation": 1e-12, "tanimoto": 1e-12, "haversine": 1e-6}


def distances(points, queries, metric="euclidean"):
    """The distance from each query (a row) to each point (a column)."""
    points = np.asarray(points, np.float64)
    queries = np.atleast_2d(np.asarray(queries, np.float64))
    if not len(points) or not len(queries):
        return np.empty((len(queries), len(points)))
    if metric == "mahalanobis":
        metric = kdstore.Mahalanobis(np.cov(points.T))
    if metric == "haversine":
        metric = kdstore.Haversine()
    if metric == "tanimoto":
        products = queries @ points.T
        union = (queries**2).sum(1)[:, None] + (points**2).sum(1) - products
        return 1 - np.divide(products, union, out=np.ones_like(union), where=union > 0)
    if isinstance(metric, str):
        return cdist(queries, points, _SCIPY_NAMES.get(metric, metric))
    if isinstance(metric, kdstore.Mahalanobis):
        return cdist(queries, points, "mahalanobis", VI=np.linalg.inv(metric.cov))
    if isinstance(metric, kdstore.Haversine):
        return _angles(points, queries) * metric.radius
    if isinstance(metric, kdstore.Periodic):
        box = np.full(points.shape[1], metric.box)
        points, queries = (np.where(np.isinf(box), x, x % box) for x in (points, queries))
        gaps = np.abs(queries[:, None] - points)
        return np.sqrt((np.minimum(gaps, box - gaps) ** 2).sum(2))
    gaps = np.abs(queries[:, None] - points)
    largest = gaps.max(2)
    shares = gaps / np.where(largest > 0, largest, 1)[..., None]
    return largest * (shares**metric.p).sum(2) ** (1 / metric.p)


def _angles(points, queries):
    """Vincenty's formula, which is accurate at every separation."""
    lat1, lat2 = np.radians(queries[:, :1]), np.radians(points[:, 0])
    turn = np.radians(points[:, 1] - queries[:, 1:])
    across = np.cos(lat2) * np.sin(turn)
    along = np.cos(lat1) * np.sin(lat2) - np.sin(lat1) * np.cos(lat2) * np.cos(turn)
    cosine = np.sin(lat1) * np.sin(lat2) + np.cos(lat1) * np.cos(lat2) * np.cos(turn)
    return np.arctan2(np.hypot(across, along), cosine)


def tolerance(metric):
    return {"rtol": 1e-9, "atol": _ABSOLUTE.get(getattr(metric, "name", metric), 0)}


def assert_nearest(result, points, queries, k, ids=None, metric="euclidean", max_distance=np.inf):
    """Check a k-NN result. Where its distances equal the oracle's exactly, so must its ids."""
    ids = np.arange(len(points)) if ids is None else np.asarray(ids, np.int64)
    by_id = np.argsort(ids)
    ids, table = ids[by_id], distances(points, queries, metric)[:, by_id]
    found, found_ids = (np.atleast_2d(part) for part in result)
    assert found.shape == found_ids.shape == (len(table), k)
    assert (found.dtype, found_ids.dtype) == (np.float64, np.int64)

    table[table > max_distance] = np.inf
    table = np.pad(table, ((0, 0), (0, k)), constant_values=np.inf)
    nearest = np.argsort(table, axis=1, kind="stable")[:, :k]
    expected = np.take_along_axis(table, nearest, 1)
    np.testing.assert_allclose(found, expected, **tolerance(metric))

    present = np.isfinite(found)
    assert (found_ids[~present] == -1).all()
    assert np.isin(found_ids[present], ids).all()
    actual = np.take_along_axis(table, np.searchsorted(ids, found_ids), 1)
    np.testing.assert_allclose(found[present], actual[present], **tolerance(metric))
    rises = (found[:, 1:] > found[:, :-1]) | (
        (found[:, 1:] == found[:, :-1]) & (found_ids[:, 1:] > found_ids[:, :-1])
    )
    assert rises[present[:, 1:]].all(), "not ordered by distance and then id"

    whole_numbers = all((np.asarray(x, float) % 1 == 0).all() for x in (points, queries))
    if whole_numbers and metric in ("euclidean", "manhattan", "chebyshev", "hamming"):
        # Nothing was rounded, so ties are exact and there is one right answer.
        np.testing.assert_array_equal(found_ids[present], ids[nearest[present]])
