"""Turn a kernel's machine code into a built-in function. This needs LLVM's linker, not Numba."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from kdstore.native.cache import cached, entry_name
from kdstore.native.target import host
from kdstore.native.values import Kind

_METH_FASTCALL = 0x80
_PYTHON_CALLS = (
    "PyEval_RestoreThread",
    "PyEval_SaveThread",
    "PyFloat_AsDouble",
    "PyLong_AsLongLong",
    "PyLong_FromLongLong",
    "PyTuple_GetItem",
)

# A fork waits for a load, so that no child inherits a half-done one.
_loading = threading.RLock()
os.register_at_fork(
    before=_loading.acquire,
    after_in_parent=_loading.release,
    after_in_child=_loading._at_fork_reinit,  # type: ignore[attr-defined]
)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def load(function: Callable[..., int], kinds: tuple[Kind, ...]) -> Callable[..., int]:
    with _loading:
        name = entry_name(function, kinds, host())
        code = cached(name, lambda: _compile(function, kinds))
        _export_python_calls()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host().machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        address = engine.get_function_address("kdstore_entry")
        definition = _MethodDefinition(function.__name__.encode(), address, _METH_FASTCALL, None)
        # Machine code is never unloaded, not even at exit, when a thread may still be in it.
        engine.detach()
        # Nor is the definition freed: the function reads it when it is collected at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    new_builtin: Any = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    builtin: Callable[..., int] = new_builtin(ctypes.addressof(definition), None, None)
    return builtin


def _compile(function: Callable[..., int], kinds: tuple[Kind, ...]) -> bytes:
    _announce()
    from kdstore.native.compiler import compile_kernel

    return compile_kernel(function, kinds, host())


@cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("kdstore: compiling for this machine; this happens once.", file=sys.stderr)


@cache
def _export_python_calls() -> None:
    for name in _PYTHON_CALLS:
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
