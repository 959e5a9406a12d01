"""The operations that rearrange lanes: packing, sorting and merging."""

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
    """A bitonic sort. Ranks are dealt across registers, so most steps need no shuffle."""
    count = values.type.count
    registers = max(count // (16 if host().has("avx512f") else _AVX2_WORDS), 1)
    lanes = count // registers
    places = [rank % registers * lanes + rank // registers for rank in range(count)]
    size = 2
    while size <= count:
        values = _exchange(b, values, places, size - 1)
        values = _clean(b, values, places, size // 4)
        size *= 2
    largest = values.type([2 ** (b.bit_width(values.type) - 1) - 1] * count)
    return b.pick(values, (places + [count] * keep)[:keep], largest)


def merging_network(b: Any, first: Any, second: Any) -> Any:
    count = first.type.count
    bitonic = _extreme(b, "smin", first, b.pick(second, reversed(range(count))))
    return _clean(b, bitonic, list(range(count)), count // 2)


def _clean(b: Any, values: Any, places: list[int], distance: int) -> Any:
    while distance:
        values = _exchange(b, values, places, distance)
        distance //= 2
    return values


def _exchange(b: Any, values: Any, places: list[int], flip: int) -> Any:
    """Order each rank with rank ^ flip. Rank r is kept in lane places[r]."""
    count = len(places)
    ranks = sorted(range(count), key=places.__getitem__)
    partners = b.pick(values, [places[rank ^ flip] for rank in ranks])
    lesser, greater = (_extreme(b, name, values, partners) for name in ("smin", "smax"))
    sides = [lane + count * (rank > rank ^ flip) for lane, rank in enumerate(ranks)]
    return b.pick(lesser, sides, greater)


def _extreme(b: Any, name: str, first: Any, second: Any) -> Any:
    return b.intrinsic(f"llvm.{name}.{b.suffix(first.type)}", first.type, first, second)
