"""Short cuts for the usual small arguments. Each gives None for anything else.

`Intake` takes whatever they pass over, and explains what is wrong with it.
"""

from typing import Any

import numpy as np

from kdstore.index.inputs.form import Form
from kdstore.index.limits import MAX_ID, MAX_TEXT_LENGTH
from kdstore.index.values import TEXT, Array

_LONGEST_LIST = 4096
_FITS = {
    TEXT: lambda item: type(item) is str and item.isascii() and len(item) <= MAX_TEXT_LENGTH,
    np.dtype(np.float64): lambda item: type(item) is float and item == item,
    np.dtype(np.int64): lambda item: type(item) is int and abs(item) <= MAX_ID,
    np.dtype(np.bool_): lambda item: type(item) is bool,
}


def plain_numbers(points: Any) -> Array | None:
    """An array of numbers, from one or from a short list."""
    if type(points) is not np.ndarray:
        if type(points) not in (list, tuple) or len(points) > _LONGEST_LIST:
            return None
        try:
            points = np.array(points)
        except ValueError:
            return None
    return points if points.dtype.kind in "biuf" else None


def plain_id(ids: Any) -> int | None:
    """One id."""
    id = _only_item(ids)
    return id if type(id) is int and 0 <= id <= MAX_ID else None


def plain_cells(columns: Any, form: Form) -> dict[str, list[Any]] | None:
    """The stored values of one point."""
    if type(columns) is not dict:
        return None
    cells = {}
    for name, values in columns.items():
        fits = _FITS.get(form.columns[name]) if name in form.columns else None
        if fits is None or not fits(item := _only_item(values)):
            return None
        cells[name] = [item]
    return cells


def _only_item(values: Any) -> Any:
    if type(values) is list and len(values) == 1:
        values = values[0]
        if not isinstance(values, np.generic):
            return values
    is_numpy = type(values) is np.ndarray or isinstance(values, np.generic)
    if is_numpy and values.shape in ((), (1,)) and values.dtype.kind in "biufU":
        return values.item()
    return values
