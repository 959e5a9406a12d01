"""Run Numba on one function, stopping at its LLVM code.

Left to itself, Numba optimises every small helper and makes machine code of it, again at each
level of calls. Keeping only the text makes a kernel's first compilation several times shorter.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target

from kdstore.native.entry import HELPERS


class Translation(JITCodeLibrary):  # type: ignore[misc]
    """A function's LLVM code. To Numba it is the library that the code goes into."""

    def __init__(self, name: str, inlining: str) -> None:
        super().__init__(cpu_target.target_context.codegen(), name)
        self.inlining = inlining
        self.result: Any = None
        self._texts: list[str] = []
        self._callees: list[Any] = []

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration and "noinline" not in function.attributes:
                function.attributes.add(self.inlining)
        self._texts.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        self._callees.append(library)

    def modules(self) -> Iterator[str]:
        """The code of this function and of all that it calls, each once."""
        libraries = [self]
        for library in libraries:
            if isinstance(library, Translation):
                yield from library._texts
                libraries += [
                    new for new in dict.fromkeys(library._callees) if new not in libraries
                ]
            else:
                yield library.get_llvm_str()

    def call(self, builder: ir.IRBuilder, arguments: Any) -> Any:
        context, result = cpu_target.target_context, self.result
        _, value = context.call_internal_no_propagate(
            builder, result.fndesc, result.signature, arguments
        )
        return value


@cache
def translate(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Translation:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.no_rewrites = True
    flags.nrt = False
    flags.error_model = "numpy"
    translation = Translation(function.__name__, HELPERS.get(function, "alwaysinline"))
    translation.result = compiler.compile_extra(
        cpu_target.typing_context,
        cpu_target.target_context,
        function,
        argument_types,
        return_type=None,
        flags=flags,
        locals={},
        library=translation,
    )
    return translation
