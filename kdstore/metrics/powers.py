"""Powers of lanes. The C library would take the lanes one at a time."""

import math

import numpy as np

from kdstore.native import Lanes, inline
from kdstore.native.lanes import maximum, reinterpret

_BITS_OF_ONE = 0x3FF0000000000000
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
_FRACTION = (1 << 52) - 1
_WHOLE = 2.0**52  # from here to twice as much, a float's low bits are a whole number
_BITS_OF_WHOLE = 0x4330000000000000
_LN2 = math.log(2)


@inline
def whole_power(base: Lanes, exponent: int) -> Lanes:
    while not exponent & 1:
        base, exponent = base * base, exponent >> 1
    result = base
    while exponent > 1:
        base, exponent = base * base, exponent >> 1
        if exponent & 1:
            result *= base
    return result


@inline
def power(base: Lanes, exponent: float) -> Lanes:
    """base ** exponent to about 1e-15, for results that do not overflow. Never below 2**-1000."""
    return _exp2(maximum(_log2(base) * exponent, -1000.0))


@inline
def _log2(values: Lanes) -> Lanes:
    # Split off a power of two, leaving a factor between the roots of 1/2 and 2.
    shifted = reinterpret(values, np.int64) + (_BITS_OF_ONE - _BITS_OF_ROOT_HALF)
    twos = reinterpret(shifted >> 52 | _BITS_OF_WHOLE, np.float64) - (_WHOLE + 1023)
    factor = reinterpret((shifted & _FRACTION) + _BITS_OF_ROOT_HALF, np.float64)
    ratio = (factor - 1.0) / (factor + 1.0)
    x = ratio * ratio
    series = 1 / 11 + x * (1 / 13 + x * (1 / 15 + x * (1 / 17)))
    series = 1.0 + x * (1 / 3 + x * (1 / 5 + x * (1 / 7 + x * (1 / 9 + x * series))))
    return twos + series * ratio * (2 / _LN2)


@inline
def _exp2(values: Lanes) -> Lanes:
    rounded = values + (_WHOLE + 1023)
    x = (values - (rounded - (_WHOLE + 1023))) * _LN2
    series = 1 / 362880 + x * (1 / 3628800 + x * (1 / 39916800 + x * (1 / 479001600)))
    series = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x * series)))
    series = 1.0 + x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * series))))
    return series * reinterpret(reinterpret(rounded, np.int64) << 52, np.float64)
