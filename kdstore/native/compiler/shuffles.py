"""The operations that rearrange lanes: packing, sorting and merging."""

import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from kdstore.native.target import host

_AVX2_WORDS = 8


def compress(b: Any, span: Any, at: Any, values: Any, chosen: Any) -> None:
    """Store the chosen lanes side by side, by the best means that the processor has."""
    count, width = values.type.count, b.bit_width(values.type)
    # One register at a time: LLVM miscompiles a longer compress.
    if host().has("avx512f"):
        step, pack = min(512 // width, count), _pack_by_instruction
    else:
        step, pack = 256 // width if host().has("avx2") else 1, _pack_by_table
    for first in range(0, count, step):
        mask = b.and_(b.lshr(chosen, b.I64(first)), b.I64(2**step - 1))
        part = b.pick(values, range(first, first + step))
        b.store(part if step == 1 else pack(b, part, mask), b.lanes_address(span, at, step), 1)
        at = b.add(at, b.ctpop(mask))


def _pack_by_instruction(b: Any, values: Any, mask: Any) -> Any:
    """Packing in a register and then storing is fast on every chip; the packing store is not."""
    count = values.type.count
    chosen = b.bitcast(b.trunc(mask, b.integer(count)), b.vector(b.BOOL, count))
    name = f"llvm.experimental.vector.compress.{b.suffix(values.type)}"
    # Merging into the values themselves avoids a false dependency on AMD's chips.
    return b.intrinsic(name, values.type, values, chosen, values)


def _pack_by_table(b: Any, values: Any, mask: Any) -> Any:
    """One AVX2 register with its chosen lanes first, through a table of permutations."""
    count, words = values.type.count, b.vector(b.I32, _AVX2_WORDS)
    name, size = f"packing_{count}", _AVX2_WORDS // count
    if name not in b.module.globals:
        rows = [
            sorted(range(_AVX2_WORDS), key=lambda word: not chosen >> (word // size) & 1)
            for chosen in range(2**count)
        ]
        table = ir.ArrayType(words, len(rows))([words(row) for row in rows])
        cgutils.global_constant(b.module, name, table, linkage="linkonce_odr")
    permutation = b.load(b.gep(b.module.globals[name], [b.I64(0), mask]))
    packed = b.intrinsic("llvm.x86.avx2.permd", words, b.bitcast(values, words), permutation)
    return b.bitcast(packed, values.type)


def sorting_network(b: Any, values: Any, keep: int) -> Any:
    """A bitonic sort."""
    count = values.type.count
    steps = []
    for top in range(count.bit_length() - 1):
        steps += [(2 << top) - 1, *(1 << bit for bit in reversed(range(top)))]
    # The low bits of a rank are stepped on most, so they go where a move is free or cheap.
    bits = list(range(count.bit_length() - 1))
    in_register = min(
        (_register_bits() // b.bit_width(values.type)).bit_length() - 1, len(bits) - 1
    )
    layout = bits[-in_register:] + bits[-in_register - 1 :: -1]
    values, ranks = _exchange(b, values, _ranks(layout), layout, steps)
    largest = math.inf if b.is_float(values.type) else 2 ** (b.bit_width(values.type) - 1) - 1
    lanes = [ranks.index(rank) if rank < count else count for rank in range(keep)]
    return b.pick(values, lanes, values.type([largest] * count))


def merging_network(b: Any, first: Any, second: Any) -> Any:
    count = first.type.count
    bitonic, _ = _ordered(b, first, b.pick(second, reversed(range(count))))
    layout = list(range(count.bit_length() - 1))
    steps = [1 << bit for bit in reversed(layout)]
    values, ranks = _exchange(b, bitonic, _ranks(layout), layout, steps)
    return b.pick(values, map(ranks.index, range(count)))


def _ranks(layout: list[int]) -> list[int]:
    """The rank in each lane, where bit i of a lane's number is bit layout[i] of its rank."""
    return [
        sum((lane >> at & 1) << bit for at, bit in enumerate(layout))
        for lane in range(1 << len(layout))
    ]


def _exchange(
    b: Any, values: Any, ranks: list[int], layout: list[int], steps: list[int]
) -> tuple[Any, list[int]]:
    """For each step, order every rank with rank ^ step. Returns the values and their ranks.

    Each pair is moved to one lane of two halves, so that no lane is compared twice.
    """
    count = len(ranks)
    for step in steps:
        at = layout.index(step.bit_length() - 1)
        layout[at], layout[-1] = layout[-1], layout[at]
        lower = _ranks(layout)[: count // 2]
        upper = [rank ^ step for rank in lower]
        halves = (b.pick(values, map(ranks.index, half)) for half in (lower, upper))
        lesser, greater = _ordered(b, *halves)
        values, ranks = b.pick(lesser, range(count), greater), lower + upper
    return values, ranks


def _ordered(b: Any, first: Any, second: Any) -> tuple[Any, Any]:
    return (
        b.select(b.compare("<", first, second), first, second),
        b.select(b.compare(">", first, second), first, second),
    )


def _register_bits() -> int:
    return 512 if host().has("avx512f") else 256
