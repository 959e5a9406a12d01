"""Kernels: Python functions that Numba compiles once per machine, and that later load without it.

A kernel takes C-contiguous arrays, integers, floats and `Struct`s, and returns an integer. It
runs without the GIL, allocates nothing and raises nothing. Inside it an array is a flat `Span`,
whose items read as int64 or float64, and `lanes` gives vector instructions.
"""

from kdstore.native.entry import inline, kernel, outlined
from kdstore.native.values import Lanes, Scratch, Span, Struct, Table

__all__ = ["Lanes", "Scratch", "Span", "Struct", "Table", "inline", "kernel", "outlined"]
