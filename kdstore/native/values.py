"""The values that kernels take, and how their types are told apart."""

import struct
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, dataclass_transform

import numpy as np

Span: TypeAlias = Any  # an array as a kernel sees it: an address and a length
Lanes: TypeAlias = Any  # a few numbers in vector registers, with NumPy's operators
Kind: TypeAlias = tuple[Any, ...]  # a hashable description of a value's type

STRUCTS: list[type["Struct"]] = []


@dataclass_transform()
class Struct(tuple[Any, ...]):
    """Annotated fields, integer class constants and methods, all usable in kernels.

    A kernel is compiled anew for each class it is given, so a method call costs nothing. It works
    on a private copy, whose fields it may assign. One made inside a function ends with that call.
    """

    fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls.fields = (*cls.fields, *cls.__annotations__)
        for position, name in enumerate(cls.fields):
            setattr(cls, name, property(itemgetter(position)))
        STRUCTS.append(cls)

    def __new__(cls, *values: Any, **named: Any) -> Self:
        if named:
            values += tuple(named[name] for name in cls.fields[len(values) :])
        return tuple.__new__(cls, values)

    def replaced(self, **changes: Any) -> Self:
        return tuple.__new__(type(self), map(changes.get, self.fields, self))


class Scratch(NamedTuple):
    """Stands for an uninitialised array on the kernel's stack, so threads never share it."""

    dtype: type[np.generic]
    length: int


class Table(tuple[Any, ...]):
    """Structs of one type, laid out once so that a kernel can index any number of them."""

    def __new__(cls, rows: Sequence[Struct]) -> Self:
        words = np.array([word for row in rows for word in _words(row)], np.int64)
        # The words hold addresses, so the rows must live as long as they do.
        return tuple.__new__(cls, (words, len(rows), tuple(rows)))


def _words(row: Struct) -> Iterator[int]:
    for value in row:
        if isinstance(value, np.ndarray):
            yield from (value.ctypes.data, value.size)
        elif isinstance(value, float):
            yield from struct.unpack("q", struct.pack("d", value))
        else:
            yield value


def kind_of(value: object) -> Kind:
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("a kernel takes C-contiguous arrays only")
        return ("span", value.dtype)
    if isinstance(value, int | np.integer):
        return ("int",)
    if isinstance(value, float):
        return ("float",)
    if isinstance(value, Struct):
        return ("struct", type(value), *map(kind_of, value))
    if isinstance(value, Scratch):
        return ("scratch", np.dtype(value.dtype), value.length)
    if isinstance(value, Table):
        return ("table", kind_of(value[2][0]))
    raise TypeError(f"a kernel cannot take a {type(value).__name__}")
