"""The blocks of a Dask array or data frame, as tasks see them."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np

from kdstore.errors import InputError
from kdstore.index.inputs.sources import listing
from kdstore.tree.layout import Array


def coordinates(collection: Any, names: Sequence[str] | None, what: str) -> Any:
    """A Dask array with whole points in each block. `names` picks the columns of a frame."""
    if isinstance(collection, dd.DataFrame):
        given = {str(name): name for name in collection.columns}
        for name in given if names is None else names:
            if name not in given:
                raise InputError(f"the {what} have no column {name!r}; they have {listing(given)}")
            _require_numbers(collection.dtypes[given[name]], f"column {name!r}")
        chosen = collection if names is None else collection[[given[name] for name in names]]
        return chosen.astype(np.float64).to_dask_array()
    if not isinstance(collection, da.Array) or collection.ndim != 2:
        found = f"a {type(collection).__name__} of shape {getattr(collection, 'shape', '()')}"
        raise InputError(f"the {what} must be a 2-D Dask array or a Dask data frame, not {found}")
    _require_numbers(collection.dtype, f"the {what}")
    return collection.rechunk({1: -1})


def blocks_of(collection: Any) -> list[Any]:
    """A delayed object for each block of rows."""
    blocks = collection.to_delayed()
    return list(blocks.ravel() if isinstance(blocks, np.ndarray) else blocks)


def with_known_rows(array: Any) -> Any:
    """This runs the array's tasks once, if that is the only way to count its rows."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def in_blocks_of_at_most(array: Any, rows: int) -> Any:
    """The array with its larger blocks cut evenly. Its rows must be known."""
    sizes: list[int] = []
    for size in array.chunks[0]:
        pieces = max(-(-size // rows), 1)
        sizes += [(size + piece) // pieces for piece in range(pieces)]
    return array.rechunk({0: tuple(sizes)})


def beside(values: Any, sizes: tuple[int, ...], what: str) -> Any:
    """One value for each point, in blocks of these sizes."""
    values = values.to_dask_array() if isinstance(values, dd.Series) else da.asarray(values)
    if values.ndim != 1 or (values := with_known_rows(values)).shape[0] != sum(sizes):
        raise InputError(
            f"{what} must hold one value for each of {sum(sizes)} points, not {values.shape}"
        )
    return values.rechunk((sizes,))


def as_floats(block: Any, names: Sequence[str] | None = None) -> Array:
    """The coordinates in a block. A missing one becomes NaN, which is refused by its row."""
    if not isinstance(block, np.ndarray):
        block = block.rename(columns=str)[names].to_numpy(np.float64, na_value=np.nan)
    floats = block if block.dtype == np.float32 else block.astype(np.float64, copy=False)
    return np.ascontiguousarray(np.ma.filled(floats, np.nan))


def _require_numbers(dtype: Any, what: str) -> None:
    if dtype.kind not in "biuf":
        raise InputError(f"the coordinates of a shard set must be numbers, but {what} is {dtype}")
