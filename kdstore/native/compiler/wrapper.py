"""The function that Python calls: it unpacks the arguments, drops the GIL and runs the kernel."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from kdstore.native.compiler.builder import Builder
from kdstore.native.compiler.functions import Translation
from kdstore.native.compiler.model import numba_type
from kdstore.native.values import Kind

ENTRY = "kdstore_entry"

_OBJECT = Builder.BYTES
# The start of NumPy's PyArrayObject, which its binary interface fixes: data, ndim, shape.
_ARRAY = ir.LiteralStructType(
    [
        ir.ArrayType(ir.IntType(8), object.__basicsize__),
        Builder.BYTES,
        Builder.I32,
        Builder.I64.as_pointer(),
    ]
)


def python_entry(kernel: Translation, kinds: tuple[Kind, ...]) -> Any:
    """A module with one function of CPython's METH_FASTCALL convention."""
    module = kernel.create_ir_module("entry")
    layout = ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT.as_pointer(), Builder.I64])
    function = ir.Function(module, layout, ENTRY)
    b = Builder(function.append_basic_block())
    given = [b.load(b.gep(function.args[1], [b.I64(at)])) for at in range(len(kinds))]
    arguments = [_unpack(b, kind, value) for kind, value in zip(kinds, given, strict=True)]
    thread = b.intrinsic("PyEval_SaveThread", _OBJECT)
    result = kernel.call(b, arguments)
    b.intrinsic("PyEval_RestoreThread", None, thread)
    b.ret(b.intrinsic("PyLong_FromLongLong", _OBJECT, result))
    return module


def _unpack(b: Builder, kind: Kind, value: Any) -> Any:
    layout = cpu_target.target_context.get_value_type(numba_type(kind))

    def member(position: int, kind: Kind) -> Any:
        return _unpack(b, kind, b.intrinsic("PyTuple_GetItem", _OBJECT, value, b.I64(position)))

    def span(pointer: Any, length: Any) -> Any:
        return cgutils.make_anonymous_struct(b, [b.bitcast(pointer, layout.elements[0]), length])

    match kind:
        case ("span", _):
            return span(*_array(b, value))
        case ("scratch", _, length):
            return span(*b.stack_span(numba_type(kind).item, length)[1:])
        case ("table", _):
            words = b.intrinsic("PyTuple_GetItem", _OBJECT, value, b.I64(0))
            return span(_array(b, words)[0], member(1, ("int",)))
        case ("struct", _, *kinds):
            members = [member(position, kind) for position, kind in enumerate(kinds)]
            return cgutils.alloca_once_value(b, cgutils.make_anonymous_struct(b, members))
    return b.intrinsic(
        "PyLong_AsLongLong" if kind == ("int",) else "PyFloat_AsDouble", layout, value
    )


def _array(b: Builder, value: Any) -> tuple[Any, Any]:
    """An array's address and its number of items."""
    header = b.bitcast(value, _ARRAY.as_pointer())
    data, ndim, shape = (b.load(cgutils.gep_inbounds(b, header, 0, at)) for at in (1, 2, 3))
    size = cgutils.alloca_once_value(b, b.I64(1))
    with cgutils.for_range(b, b.sext(ndim, b.I64)) as loop:
        b.store(b.mul(b.load(size), b.load(b.gep(shape, [loop.index]))), size)
    return data, b.load(size)
