"""Compile a kernel to an object file. This is the one package that imports Numba.

Numba types each function and writes its LLVM code. The pieces are then linked and optimised
once, behind an entry that Python can call, and the result needs nothing of Numba to run.
"""

from collections.abc import Callable

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock

from kdstore.native.compiler import bindings
from kdstore.native.compiler.functions import translate
from kdstore.native.compiler.model import numba_type
from kdstore.native.compiler.wrapper import ENTRY, python_entry
from kdstore.native.target import Target
from kdstore.native.values import Kind


def compile_kernel(function: Callable[..., int], kinds: tuple[Kind, ...], target: Target) -> bytes:
    with global_compiler_lock:
        bindings.declare_new()
        translated = translate(function, tuple(map(numba_type, kinds)))
        module = llvm.parse_assembly(str(python_entry(translated, kinds)))
        for text in translated.modules():
            module.link_in(llvm.parse_assembly(text))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY:
            symbol.linkage = "internal"
    module.verify()
    machine = target.machine()
    # Kernels are vectorised by hand; LLVM's attempts only add code and time.
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    code: bytes = machine.emit_object(module)
    return code
