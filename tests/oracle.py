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
    if callable(metric):
        return metric(points, queries)
    if metric == "mahalanobis":
        metric = kdstore.Mahalanobis(np.cov(points.T))
    if metric == "haversine":
        metric = kdstore.Haversine()
    if metric == "tanimoto":
        products = queries @ points.T
        union = (queries**2).sum(1)[:, None] + (points**2).sum(1) - products
        return 1 - np.divide(products, union, out=np.ones_like(union), where=union > 0)
    if metric == "correlation":
        # SciPy's own centring loses the digits of rows with a large common offset.
        points, queries = points - points[:, :1], queries - queries[:, :1]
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
    return weighted(metric.p)(points, queries)


def weighted(p, spreads=1.0, nominal=False):
    """An Lp metric whose differences are divided by `spreads`, or are 0 or 1 where `nominal`."""

    def table(points, queries):
        gaps = np.abs(queries[:, None] - points)
        gaps = np.where(nominal, gaps > 0, gaps / spreads)
        largest = gaps.max(2)
        shares = gaps / np.where(largest > 0, largest, 1)[..., None]
        return largest * (shares**p).sum(2) ** (1 / p)

    return table


def fitted_scale(points, scale):
    """The offset and the spread of each axis. A constant axis is left as it is."""
    points = np.asarray(points, np.float64)
    low, width = points.min(0), np.ptp(points, axis=0)
    offsets, spreads = (low, width)
    if scale == "standard":
        offsets, spreads = low + (points - low).mean(0), (points - low).std(0)
    return np.where(width > 0, offsets, 0), np.where(width > 0, spreads, 1)


def _angles(points, queries):
    """Vincenty's formula, which is accurate at every separation."""
    lat1, lat2 = np.radians(queries[:, :1]), np.radians(points[:, 0])
    turn = np.radians(np.fmod(points[:, 1], 360) - np.fmod(queries[:, 1:], 360))
    across = np.cos(lat2) * np.sin(turn)
    along = np.cos(lat1) * np.sin(lat2) - np.sin(lat1) * np.cos(lat2) * np.cos(turn)
    cosine = np.sin(lat1) * np.sin(lat2) + np.cos(lat1) * np.cos(lat2) * np.cos(turn)
    return np.arctan2(np.hypot(across, along), cosine)


def tolerance(metric):
    return {"rtol": 1e-9, "atol": _ABSOLUTE.get(getattr(metric, "name", metric), 0)}


def assert_nearest(result, points, queries, k, ids=None, metric="euclidean", max_distance=np.inf):
    """Check a k-NN result. Where nothing is rounded, its ids must be the oracle's too."""
    ids, table = _by_id(points, queries, ids, metric)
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
    assert _rises(found, found_ids)[present[:, 1:]].all(), "not ordered by distance and then id"
    if _is_unrounded(points, queries, metric):
        np.testing.assert_array_equal(found_ids[present], ids[nearest[present]])


def assert_counts(counts, points, queries, r, metric="euclidean"):
    """Check the result of `count_radius`."""
    must, may = _within(distances(points, queries, metric), points, queries, r, metric)
    assert counts.dtype == np.int64
    assert (must.sum(1) <= counts).all() and (counts <= may.sum(1)).all()


def assert_within(hits, points, queries, r, ids=None, metric="euclidean"):
    """Check the result of `query_radius`."""
    ids, table = _by_id(points, queries, ids, metric)
    must, may = _within(table, points, queries, r, metric)
    assert (hits.distances.dtype, hits.ids.dtype) == (np.float64, np.int64)
    assert len(hits.offsets) == len(table) + 1
    assert (hits.offsets[0], hits.offsets[-1]) == (0, len(hits.ids))
    assert np.isin(hits.ids, ids).all()
    rows = np.repeat(np.arange(len(table)), np.diff(hits.offsets))
    columns = np.searchsorted(ids, hits.ids)
    found = np.zeros(table.shape, bool)
    found[rows, columns] = True
    assert found.sum() == len(rows), "a point was returned twice"
    assert (must <= found).all() and (found <= may).all()
    np.testing.assert_allclose(hits.distances, table[rows, columns], **tolerance(metric))
    assert _rises(hits.distances, hits.ids)[rows[1:] == rows[:-1]].all()


def assert_same(first, second):
    """Two k-NN results agree to the last bit."""
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def in_box(points, low, high, ids=None):
    """What `query_box` returns."""
    points = np.asarray(points, np.float64)
    ids = np.arange(len(points)) if ids is None else np.asarray(ids, np.int64)
    return np.sort(ids[((points >= low) & (points <= high)).all(1)])


def _by_id(points, queries, ids, metric):
    ids = np.arange(len(points)) if ids is None else np.asarray(ids, np.int64)
    order = np.argsort(ids)
    return ids[order], distances(points, queries, metric)[:, order]


def _within(table, points, queries, r, metric):
    """The pairs that must be within `r`, and those that rounding may put there."""
    r, allowed = np.reshape(r, (-1, 1)), tolerance(metric)
    slack = allowed["rtol"] * table + allowed["atol"]
    if _is_unrounded(points, queries, metric):
        slack = 0
    return table + slack <= r, table - slack <= r


def _rises(found, ids):
    before, after = found[..., :-1], found[..., 1:]
    return (after > before) | ((after == before) & (ids[..., 1:] > ids[..., :-1]))


def _is_unrounded(points, queries, metric):
    """On small whole numbers ties are exact, so there is one right answer."""
    values = (np.asarray(x, np.float64) for x in (points, queries))
    is_whole = all(((x % 1 == 0) & (np.abs(x) < 2**22)).all() for x in values)
    return is_whole and metric in ("euclidean", "manhattan", "chebyshev", "hamming")
