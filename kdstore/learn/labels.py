"""Labels of any type as small integers, and the classes that a set of labels has."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kdstore.index.values import Array, Ints

_TABLE_SLOTS_PER_LABEL = 4


class Labels(NamedTuple):
    """`classes[codes]` are the labels. The classes are distinct, and in any order."""

    codes: Ints
    classes: Array

    @classmethod
    def of(cls, values: Array) -> "Labels":
        """Every class of the result has a member. This avoids sorting all the values."""
        if values.dtype.kind in "OUT":
            items = values.ravel().tolist()
            numbers = {item: number for number, item in enumerate(dict.fromkeys(items))}
            codes = np.fromiter(map(numbers.__getitem__, items), np.int64, len(items))
            classes = np.fromiter(numbers, object, len(numbers)).astype(values.dtype)
            return cls(codes.reshape(values.shape), classes)
        if values.size and (whole := _from_least(values)) is not None:
            present = np.flatnonzero(np.bincount(whole.ravel()))
            classes = (present + int(values.min())).astype(values.dtype)
            if len(present) <= present[-1]:
                numbering = np.zeros(present[-1] + 1, np.int64)
                numbering[present] = np.arange(len(present))
                whole = numbering.take(whole)
            return cls(whole, classes)
        classes, codes = np.unique(values, return_inverse=True)
        return cls(codes, classes)

    def among(self, classes: Array) -> "Labels":
        """The same labels as positions in sorted classes that include these."""
        if classes is self.classes:
            return self
        return Labels(classes.searchsorted(self.classes).take(self.codes), classes)


def _from_least(values: Array) -> Ints | None:
    """Each value less the least, if they are whole numbers that lie close together."""
    if values.dtype.kind not in "biuf":
        return None
    least, most = float(values.min()), float(values.max())
    if not -(2**53) < least <= most < min(least + _TABLE_SLOTS_PER_LABEL * values.size, 2**53):
        return None
    whole = values.astype(np.int64, copy=False)
    if values.dtype.kind == "f" and (whole != values).any():
        return None
    return whole - int(least) if least else whole


class Census(NamedTuple):
    """Sorted classes, and how many members each has."""

    classes: Array
    counts: Ints

    @classmethod
    def of(cls, labels: Labels) -> "Census":
        order = np.argsort(labels.classes)
        return cls(labels.classes[order], np.bincount(labels.codes, minlength=len(order))[order])

    @classmethod
    def total(cls, parts: Iterable["Census"], dtype: np.dtype[np.generic]) -> "Census":
        """The sum of any number of parts, in memory that grows only with the classes."""
        held, waiting = [cls(np.empty(0, dtype), np.empty(0, np.int64))], 0
        for part in parts:
            held.append(part)
            waiting += len(part.classes)
            if waiting >= len(held[0].classes):
                held, waiting = [_joined(held)], 0
        return _joined(held)


def _joined(parts: list[Census]) -> Census:
    parts = [part for part in parts if len(part.classes)] or parts
    if len(parts) == 1:
        return parts[0]
    classes, codes = np.unique(np.concatenate([part[0] for part in parts]), return_inverse=True)
    counts = np.bincount(codes, np.concatenate([part.counts for part in parts]))
    return Census(classes, counts.astype(np.int64))
