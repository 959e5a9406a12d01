"""An LLVM instruction builder that knows spans and vectors."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from kdstore.native.compiler import shuffles
from kdstore.native.compiler.model import StructType
from kdstore.native.target import host


class Memory(NamedTuple):
    """A span, taken apart."""

    item: Any
    pointer: Any
    length: Any


class Builder(ir.IRBuilder):  # type: ignore[misc]
    BOOL, I32, I64, F64 = ir.IntType(1), ir.IntType(32), ir.IntType(64), ir.DoubleType()
    BYTES = ir.IntType(8).as_pointer()
    vector, integer = ir.VectorType, ir.IntType
    compress = shuffles.compress
    sorting_network = shuffles.sorting_network
    merging_network = shuffles.merging_network

    def value(self, operand: Any) -> Any:
        return self.I64(operand) if isinstance(operand, int) else operand

    def element(self, dtype: Any) -> Any:
        if isinstance(dtype, ir.Type):
            return dtype
        return cpu_target.target_context.get_data_type(dtype)

    def shaped_like(self, value: Any, element: Any) -> Any:
        is_vector = isinstance(value.type, ir.VectorType)
        return ir.VectorType(element, value.type.count) if is_vector else element

    def is_float(self, layout: Any) -> bool:
        return not isinstance(getattr(layout, "element", layout), ir.IntType)

    def bit_width(self, layout: Any) -> int:
        element = getattr(layout, "element", layout)
        return int(getattr(element, "width", 64 if element == self.F64 else 32))

    def suffix(self, layout: Any) -> str:
        """The type's part in the name of an LLVM intrinsic."""
        lanes = f"v{layout.count}" if isinstance(layout, ir.VectorType) else ""
        return f"{lanes}{'f' if self.is_float(layout) else 'i'}{self.bit_width(layout)}"

    def intrinsic(self, name: str, returns: Any, *args: Any) -> Any:
        layout = ir.FunctionType(returns or ir.VoidType(), [arg.type for arg in args])
        return self.call(cgutils.get_or_insert_function(self.module, layout, name), args)

    def convert(self, value: Any, element: Any) -> Any:
        wanted = self.shaped_like(value, element)
        if value.type == wanted:
            return value
        wider = self.bit_width(wanted) > self.bit_width(value.type)
        if self.is_float(value.type) != self.is_float(wanted):
            return (self.sitofp if self.is_float(wanted) else self.fptosi)(value, wanted)
        if self.is_float(wanted):
            return (self.fpext if wider else self.fptrunc)(value, wanted)
        return (self.sext if wider else self.trunc)(value, wanted)

    def widen(self, value: Any) -> Any:
        return self.convert(value, self.F64 if self.is_float(value.type) else self.I64)

    def splat(self, value: Any, lanes: int) -> Any:
        single = self.insert_element(ir.VectorType(value.type, 1)(None), value, self.I32(0))
        return self.pick(single, [0] * lanes)

    def pick(self, values: Any, lanes: Iterable[int], more: Any = None) -> Any:
        """The given lanes of `values` followed by `more`."""
        lanes = list(lanes)
        mask = ir.VectorType(self.I32, len(lanes))(lanes)
        return self.shuffle_vector(values, values if more is None else more, mask)

    def alike(self, *operands: Any) -> list[Any]:
        """The operands in one type: that of the first vector, or else of the first float."""
        values = [self.value(operand) for operand in operands]
        layouts = [value.type for value in values]
        for vector in layouts:
            if isinstance(vector, ir.VectorType):
                return [
                    value
                    if isinstance(value.type, ir.VectorType)
                    else self.splat(self.convert(value, vector.element), vector.count)
                    for value in values
                ]
        common = next(filter(self.is_float, layouts), layouts[0])
        return [self.convert(value, common) for value in values]

    def compare(self, symbol: str, first: Any, second: Any) -> Any:
        compare = self.fcmp_ordered if self.is_float(first.type) else self.icmp_signed
        return compare(symbol, first, second)

    def choose(self, condition: Any, chosen: Any, otherwise: Any) -> Any:
        """A select that LLVM will not turn back into a branch."""
        choice = self.select(condition, chosen, otherwise)
        choice.set_metadata("unpredictable", self.module.add_metadata([]))
        return choice

    def stack_span(self, dtype: Any, length: int) -> Memory:
        with self.goto_entry_block():
            pointer = self.alloca(self.element(dtype), length)
        pointer.align = 64
        return Memory(dtype, pointer, self.I64(length))

    def address(self, span: Memory, at: Any, count: int) -> Any:
        """The address of `count` items. With bounds checks on, a stray one stops the process."""
        if host().checks_bounds:
            past_end = self.icmp_signed(">", at, self.sub(span.length, self.I64(count)))
            with self.if_then(self.or_(past_end, self.icmp_signed("<", at, self.I64(0))), False):
                self.intrinsic("llvm.trap", None)
        return self.gep(span.pointer, [at])

    def lanes_address(self, span: Memory, at: Any, lanes: int) -> Any:
        vector = ir.VectorType(span.pointer.type.pointee, lanes)
        return self.bitcast(self.address(span, self.value(at), lanes), vector.as_pointer())

    def item(self, span: Memory, at: Any) -> Any:
        address = self.address(span, self.value(at), 1)
        if isinstance(span.item, StructType):
            return address
        value = self.load(address, align=1)
        unsigned = isinstance(span.item, types.Integer) and not span.item.signed
        return self.zext(value, self.I64) if unsigned else self.widen(value)

    def set_item(self, span: Memory, at: Any, value: Any) -> None:
        value = self.convert(self.value(value), span.pointer.type.pointee)
        self.store(value, self.address(span, self.value(at), 1), align=1)
