"""The processor that kernels are compiled for."""

import os
import sys
from functools import cache
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    checks_bounds: bool
    versions: tuple[str, str]

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    def machine(self) -> Any:
        """A new LLVM target machine, set up as Numba sets up its own."""
        family = llvm.Target.from_triple(self.triple)
        return family.create_target_machine(
            cpu=self.cpu,
            features=self.features,
            opt=3,
            reloc="static" if family.name.startswith("x86") else "default",
            codemodel="jitdefault",
            jit=True,
        )


@cache
def host() -> Target:
    """This processor, or the one that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES describe."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if cpu else llvm.get_host_cpu_features().flatten()
    return Target(
        llvm.get_process_triple(),
        cpu or llvm.get_host_cpu_name(),
        features,
        checks_bounds=os.environ.get("KDSTORE_CHECK_BOUNDS") == "1",
        versions=(llvmlite.__version__, f"{sys.implementation.cache_tag}{sys.abiflags}"),
    )
