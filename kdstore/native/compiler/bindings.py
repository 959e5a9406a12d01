"""Teach Numba the helpers, structs, operations and operators that kernels use."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.registry import cpu_target
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)

from kdstore.native.compiler.builder import Builder, Memory
from kdstore.native.compiler.functions import translate
from kdstore.native.compiler.model import LanesType, SpanType, StructType
from kdstore.native.entry import HELPERS, OPERATIONS
from kdstore.native.values import STRUCTS, Struct

_ANYTHING = (types.VarArg(types.Any),)


def declare_new() -> None:
    """Declare whatever has been defined since the last call."""
    _declare_operators()
    for function in list(HELPERS):
        _declare_helper(function)
    for emit in list(OPERATIONS):
        _declare_operation(emit, emit, _ANYTHING)
    for cls in list(STRUCTS):
        _declare_constructor(cls)
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()


def _template(key: Any, resolve: Callable[..., Any], literals: bool = False) -> Any:
    def generic(self: Any, args: tuple[Any, ...], keywords: Any) -> Any:
        if hasattr(self, "this"):
            plain = resolve(self.this, *args)
            return signature(plain.return_type, *plain.args[1:], recvr=self.this)
        return resolve(*args)

    members = {"key": key, "generic": generic, "prefer_literal": literals}
    return type("Template", (AbstractTemplate,), members)


@cache
def _function_template(function: Callable[..., Any]) -> Any:
    def resolve(*args: Any) -> Any:
        return translate(function, tuple(map(types.unliteral, args))).result.signature

    def lower(context: Any, builder: Any, called: Any, args: Any) -> Any:
        translation = translate(function, tuple(called.args))
        context.add_linking_libs([translation])
        return translation.call(builder, args)

    lower_builtin(function, *_ANYTHING)(lower)
    return _template(function, resolve)


@cache
def _declare_helper(function: Callable[..., Any]) -> None:
    infer_global(function, types.Function(_function_template(function)))


@cache
def _declare_constructor(cls: type[Struct]) -> None:
    def resolve(*args: Any) -> Any:
        members = tuple(map(types.unliteral, args))
        return signature(StructType(cls, members), *members)

    def lower(context: Any, builder: Any, called: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, args))

    lower_builtin(cls, *_ANYTHING)(lower)
    infer_global(cls, types.Function(_template(cls, resolve)))


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        if name in struct.cls.fields:
            return struct.members[struct.cls.fields.index(name)]
        member = getattr(struct.cls, name)
        if isinstance(member, int):
            return types.literal(member)
        return types.BoundFunction(_function_template(member), struct)


def _field(builder: Any, struct: StructType, address: Any, name: str) -> Any:
    return cgutils.gep_inbounds(builder, address, 0, struct.cls.fields.index(name))


def _get_attribute(context: Any, builder: Any, struct: StructType, address: Any, name: str) -> Any:
    if name in struct.cls.fields:
        return builder.load(_field(builder, struct, address, name))
    constant = getattr(struct.cls, name)
    return context.get_constant(types.literal(constant).literal_type, constant)


def _set_attribute(context: Any, builder: Any, called: Any, args: Any, name: str) -> None:
    struct, given = called.args
    value = context.cast(builder, args[1], given, struct.members[struct.cls.fields.index(name)])
    builder.store(value, _field(builder, struct, args[0], name))


infer_getattr(_Attributes)
lower_getattr_generic(StructType)(_get_attribute)
lower_setattr_generic(StructType)(_set_attribute)


def _emit(emit: Callable[..., Any], builder: Builder, kinds: Any, values: Any) -> Any:
    def operand(kind: Any, value: Any) -> Any:
        if isinstance(kind, types.IntegerLiteral):
            return kind.literal_value
        if isinstance(kind, types.NumberClass):
            return kind.instance_type
        if isinstance(kind, SpanType):
            return Memory(kind.item, *(builder.extract_value(value, part) for part in (0, 1)))
        return value

    return emit(builder, *map(operand, kinds, values))


def _result_type(emit: Callable[..., Any], kinds: Any) -> Any:
    """What an operation returns, found by writing it into a function that is thrown away."""
    layouts = map(cpu_target.target_context.get_value_type, kinds)
    trial = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), layouts), "trial")
    result = _emit(emit, Builder(trial.append_basic_block()), kinds, trial.args)
    if result is None:
        return types.none
    if isinstance(result, Memory):
        return SpanType(result.item)
    if isinstance(result.type, ir.VectorType):
        return LanesType(result.type)
    if isinstance(result.type, ir.PointerType):
        return kinds[0].item
    return {"i1": types.boolean, "i64": types.int64, "double": types.float64}[str(result.type)]


@cache
def _declare_operation(key: Any, emit: Callable[..., Any], *patterns: tuple[Any, ...]) -> None:
    def matches(kinds: Any, pattern: Any) -> bool:
        return len(kinds) == len(pattern) and all(map(isinstance, kinds, pattern))

    @cache
    def resolve(*kinds: Any) -> Any:
        if patterns == (_ANYTHING,) or any(matches(kinds, pattern) for pattern in patterns):
            return signature(_result_type(emit, kinds), *kinds)
        return None

    def lower(context: Any, outer: Any, called: Any, values: Any) -> Any:
        builder = Builder(outer.block)
        result = _emit(emit, builder, called.args, values)
        if isinstance(result, Memory):
            result = cgutils.make_anonymous_struct(builder, [result.pointer, result.length])
        outer.position_at_end(builder.block)
        return context.get_dummy_value() if result is None else result

    for pattern in patterns:
        lower_builtin(key, *pattern)(lower)
    infer_global(key, types.Function(_template(key, resolve, literals=emit is key)))


@cache
def _declare_operators() -> None:
    def arithmetic(on_floats: str, on_integers: str) -> Callable[..., Any]:
        def emit(b: Builder, first: Any, second: Any) -> Any:
            first, second = b.alike(first, second)
            return getattr(b, on_floats if b.is_float(first.type) else on_integers)(first, second)

        return emit

    def comparison(symbol: str) -> Callable[..., Any]:
        return lambda b, first, second: b.compare(symbol, *b.alike(first, second))

    with_lanes = ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType))
    for name, instructions in {
        "add": ("fadd", "add"),
        "sub": ("fsub", "sub"),
        "mul": ("fmul", "mul"),
        "truediv": ("fdiv", ""),
        "and": ("", "and_"),
        "or": ("", "or_"),
        "lshift": ("", "shl"),
        "rshift": ("", "lshr"),
    }.items():
        for form in (f"__{name}__", f"__i{name}__"):
            _declare_operation(getattr(operator, form), arithmetic(*instructions), *with_lanes)
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        _declare_operation(getattr(operator, name), comparison(symbol), *with_lanes)
    _declare_operation(len, lambda b, span: span.length, (SpanType,))
    _declare_operation(operator.getitem, Builder.item, (SpanType, types.Integer))
    _declare_operation(operator.setitem, Builder.set_item, (SpanType, types.Integer, types.Number))
