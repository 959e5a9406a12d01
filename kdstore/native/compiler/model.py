"""Numba's types for spans, lanes and structs, and their layout in LLVM."""

from typing import Any

from llvmlite import ir
from numba import from_dtype, types
from numba.extending import models, register_model

from kdstore.native.values import Kind, Struct


class SpanType(types.Type):  # type: ignore[misc]
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Span({item})")


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, vector: Any) -> None:
        self.vector = vector
        super().__init__(f"Lanes({vector})")


class StructType(types.Type):  # type: ignore[misc]
    """The address of a struct's fields."""

    def __init__(self, cls: type[Struct], members: tuple[Any, ...]) -> None:
        self.cls, self.members = cls, members
        super().__init__(f"{cls.__module__}.{cls.__name__}({', '.join(map(str, members))})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.cls.__name__, ()


def _in_memory(manager: Any, item: Any) -> Any:
    layout = manager.lookup(item).get_data_type()
    return layout.pointee if isinstance(item, StructType) else layout


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        if isinstance(kind, SpanType):
            pointer = _in_memory(manager, kind.item).as_pointer()
            layout = ir.LiteralStructType([pointer, ir.IntType(64)])
        elif isinstance(kind, StructType):
            members = [manager.lookup(member).get_value_type() for member in kind.members]
            layout = ir.LiteralStructType(members).as_pointer()
        else:
            layout = kind.vector
        super().__init__(manager, kind, layout)


for _type in (SpanType, LanesType, StructType):
    register_model(_type)(_Model)


def numba_type(kind: Kind) -> Any:
    match kind:
        case ("span", dtype) | ("scratch", dtype, _):
            return SpanType(types.uint8 if dtype.kind == "b" else from_dtype(dtype))
        case ("struct", cls, *members):
            return StructType(cls, tuple(map(numba_type, members)))
        case ("table", row):
            return SpanType(numba_type(row))
    return types.int64 if kind == ("int",) else types.float64
