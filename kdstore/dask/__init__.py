"""Exact search over more points than one machine holds, as a set of shards on Dask.

shards = kdstore.dask.build("/shared/scan", points)
distances, ids = dask.compute(*shards.query(queries, k=10))
"""

from kdstore.errors import MissingExtraError

try:
    import dask.array
    import dask.dataframe  # noqa: F401
except ImportError as error:
    raise MissingExtraError("kdstore.dask", "dask") from error

from kdstore.dask.building import build
from kdstore.dask.shards import ShardSet
from kdstore.dask.shards import open_shards as open

__all__ = ["ShardSet", "build", "open"]
