"""The coordinates that a tree can hold: those whose differences can be squared and summed."""

from kdstore.native import Lanes, Span, inline, kernel
from kdstore.native.lanes import absolute, bits, first_bit, load_first

SMALLEST, LARGEST = 1e-100, 1e100


@inline
def unfit(values: Lanes) -> int:
    """A bit for each of four lanes that is NaN or out of range."""
    sizes = absolute(values)
    fit: int = bits((sizes <= LARGEST) & ((sizes >= SMALLEST) | (sizes == 0.0)))
    return fit ^ 15


@inline
def first_unfit_of(values: Span, count: int) -> int:
    for at in range(0, count, 4):
        lanes = unfit(load_first(values, at, count - at, 4))
        if lanes:
            position: int = at + first_bit(lanes)
            return position
    return -1


@kernel
def first_unfit(values: Span) -> int:
    """The position of the first value that is NaN or out of range, or -1."""
    return first_unfit_of(values, len(values))
