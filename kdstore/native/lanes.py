"""Vector instructions for kernels, which LLVM lowers to AVX-512, AVX2, NEON or plain code.

Each function here writes the instruction with the builder `b`; a kernel calls it without `b`.
A count of lanes must be a constant. A number beside lanes is spread over all of them.
Nothing is reassociated or fused unasked, so results are the same on every processor.
"""

from typing import Any, TypeAlias

from kdstore.native.entry import operation
from kdstore.native.values import Lanes, Span

Builder: TypeAlias = Any  # kdstore.native.compiler.builder.Builder, which needs Numba

_LINE_BITS = 512


@operation
def local(b: Builder, dtype: Any, length: int) -> Span:
    """An uninitialised span that lasts until the calling function returns."""
    return b.stack_span(dtype, length)


@operation
def after(b: Builder, span: Span, start: int) -> Span:
    """span[start:]"""
    start = b.value(start)
    return span._replace(pointer=b.address(span, start, 0), length=b.sub(span.length, start))


@operation
def prefetch(b: Builder, span: Span, at: int, count: int) -> None:
    """Start fetching `count` items from span[at] into the cache. Any index is harmless."""
    for offset in range(0, count, _LINE_BITS // b.bit_width(span.pointer.type.pointee)):
        address = b.bitcast(b.gep(span.pointer, [b.add(b.value(at), b.I64(offset))]), b.BYTES)
        b.intrinsic("llvm.prefetch.p0", None, address, b.I32(0), b.I32(3), b.I32(1))


@operation
def load(b: Builder, span: Span, at: int, lanes: int) -> Lanes:
    return b.load(b.lanes_address(span, at, lanes), align=1)


@operation
def load_floats(b: Builder, span: Span, at: int, lanes: int) -> Lanes:
    """Lanes of float64, whatever the span holds."""
    return b.convert(load(b, span, at, lanes), b.F64)


@operation
def load_first(b: Builder, span: Span, at: int, count: int, lanes: int) -> Lanes:
    """Like `load_floats`, but lanes from `count` on are zero and their memory is not touched."""
    wanted = b.icmp_signed("<", *b.alike(numbered(b, b.I64, lanes), count))
    vector = b.vector(span.pointer.type.pointee, lanes)
    address = b.bitcast(b.address(span, b.value(at), 1), vector.as_pointer())
    name = f"llvm.masked.load.{b.suffix(vector)}.p0"
    return b.convert(b.intrinsic(name, vector, address, b.I32(1), wanted, vector(None)), b.F64)


@operation
def gather(b: Builder, span: Span, positions: Span, at: int, lanes: int) -> Lanes:
    """span[positions[at : at + lanes]]. Single loads beat the gather instruction on most chips."""
    result = b.vector(span.pointer.type.pointee, lanes)(None)
    for lane in range(lanes):
        position = b.item(positions, b.add(b.value(at), b.value(lane)))
        result = b.insert_element(result, b.load(b.address(span, position, 1)), b.I32(lane))
    return result


@operation
def store(b: Builder, span: Span, at: int, values: Lanes) -> None:
    values = b.convert(values, span.pointer.type.pointee)
    b.store(values, b.lanes_address(span, at, values.type.count), align=1)


@operation
def store_chosen(b: Builder, span: Span, at: int, values: Lanes, chosen: int) -> None:
    """Store the lanes whose bit is set side by side. The room of all the lanes may be written."""
    b.compress(span, b.value(at), values, b.value(chosen))


@operation
def full(b: Builder, value: float, lanes: int) -> Lanes:
    return b.splat(b.value(value), lanes)


@operation
def numbered(b: Builder, dtype: Any, lanes: int) -> Lanes:
    """0, 1, 2..."""
    return b.vector(b.element(dtype), lanes)(list(range(lanes)))


@operation
def convert(b: Builder, values: Lanes, dtype: Any) -> Lanes:
    """The same numbers in another type. True becomes -1, which costs nothing."""
    return b.convert(values, b.element(dtype))


@operation
def reinterpret(b: Builder, values: Lanes, dtype: Any) -> Lanes:
    """The same bits as another type of the same size."""
    values = b.value(values)
    return b.bitcast(values, b.shaped_like(values, b.element(dtype)))


@operation
def high_words(b: Builder, values: Lanes) -> Lanes:
    """The top 32 bits of each float64. They order non-negative numbers, coarsely."""
    count = values.type.count
    return b.pick(b.bitcast(values, b.vector(b.I32, 2 * count)), range(1, 2 * count, 2))


@operation
def where(b: Builder, condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """A choice without a branch, for single numbers and spans too."""
    if hasattr(chosen, "pointer"):
        return chosen._replace(
            pointer=b.choose(condition, chosen.pointer, otherwise.pointer),
            length=b.choose(condition, chosen.length, otherwise.length),
        )
    return b.choose(condition, *b.alike(chosen, otherwise))


@operation
def rarely(b: Builder, condition: bool) -> Any:
    """The condition, marked so that the usual path runs straight on and pays nothing for it."""
    return b.intrinsic("llvm.expect.i1", b.BOOL, condition, b.BOOL(0))


@operation
def minimum(b: Builder, first: Lanes, second: Lanes) -> Lanes:
    """The lesser, or `second` if either is NaN."""
    first, second = b.alike(first, second)
    return b.select(b.compare("<", first, second), first, second)


@operation
def maximum(b: Builder, first: Lanes, second: Lanes) -> Lanes:
    """The greater, or `second` if either is NaN."""
    first, second = b.alike(first, second)
    return b.select(b.compare(">", first, second), first, second)


def _fold(b: Builder, combine: Any, values: Lanes) -> Any:
    while (half := values.type.count // 2) > 0:
        values = combine(b, b.pick(values, range(half)), b.pick(values, range(half, 2 * half)))
    return b.extract_element(values, b.I32(0))


@operation
def least(b: Builder, values: Lanes) -> Any:
    return b.widen(_fold(b, minimum, values))


@operation
def greatest(b: Builder, values: Lanes) -> Any:
    return b.widen(_fold(b, maximum, values))


@operation
def lane(b: Builder, values: Lanes, position: int) -> Any:
    return b.widen(b.extract_element(values, b.value(position)))


@operation
def bits(b: Builder, condition: Lanes) -> Any:
    """An integer with a bit set for each true lane."""
    return b.zext(b.bitcast(condition, b.integer(condition.type.count)), b.I64)


@operation
def from_bits(b: Builder, mask: int, lanes: int) -> Lanes:
    return b.bitcast(b.trunc(b.value(mask), b.integer(lanes)), b.vector(b.BOOL, lanes))


@operation
def first_bit(b: Builder, mask: int) -> Any:
    """The position of the lowest set bit, or 64."""
    return b.cttz(mask, b.BOOL(0))


@operation
def count_bits(b: Builder, mask: int) -> Any:
    return b.ctpop(mask)


@operation
def shift_up(b: Builder, values: Lanes, first: int) -> Lanes:
    """Each value one lane later, with `first` in lane 0."""
    count = values.type.count
    return b.pick(values, [count, *range(count - 1)], b.alike(values, first)[1])


@operation
def sort_lanes(b: Builder, values: Lanes, keep: int) -> Lanes:
    """The `keep` least values, ascending. Lanes that are lacking hold the largest number."""
    return b.sorting_network(values, keep)


@operation
def merge_lanes(b: Builder, first: Lanes, second: Lanes) -> Lanes:
    """The lesser half of two ascending vectors, ascending."""
    return b.merging_network(first, second)


def _mathematical(name: str) -> Any:
    def emit(b: Builder, *values: Lanes) -> Lanes:
        alike = b.alike(*values)
        return b.intrinsic(f"llvm.{name}.{b.suffix(alike[0].type)}", alike[0].type, *alike)

    return operation(emit)


absolute = _mathematical("fabs")
arcsine = _mathematical("asin")
floor = _mathematical("floor")
multiply_add = _mathematical("fmuladd")  # fused where the processor can, so only for estimates
sine = _mathematical("sin")
square_root = _mathematical("sqrt")
