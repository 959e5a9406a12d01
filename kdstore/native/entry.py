"""The decorators that mark kernels and their helpers. None of them imports Numba."""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from kdstore.native.values import Kind, kind_of

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

# What the compiler must be told of, if it is ever needed.
HELPERS: dict[Callable[..., Any], str] = {}
OPERATIONS: list[Callable[..., Any]] = []


def inline(function: F) -> F:
    """A function for kernels to call, which is copied into each caller."""
    HELPERS[function] = "alwaysinline"
    return function


def outlined(function: F) -> F:
    """A function for kernels to call, kept out of line because it is large or seldom runs."""
    HELPERS[function] = "noinline"
    return function


def operation(emit: Callable[..., Any]) -> Callable[..., Any]:
    """An instruction for kernels. `emit` takes a builder, then the kernel's own arguments."""
    OPERATIONS.append(emit)
    return emit


class Kernel(Generic[P]):
    """A function that Python calls, compiled for each combination of argument types."""

    def __init__(self, function: Callable[P, int]) -> None:
        self.function = function
        self.__doc__ = function.__doc__
        self._loaded: dict[tuple[Kind, ...], Callable[..., int]] = {}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> int:
        return self.specialised(*args, **kwargs)(*args, **kwargs)

    def specialised(self, *args: P.args, **kwargs: P.kwargs) -> Callable[P, int]:
        """The machine code for arguments like these. It trusts later ones to be of their types."""
        kinds = tuple(map(kind_of, args))
        if kinds not in self._loaded:
            from kdstore.native.loader import load

            self._loaded[kinds] = load(self.function, kinds)
        return self._loaded[kinds]


def kernel(function: Callable[P, int]) -> Kernel[P]:
    return Kernel(function)
