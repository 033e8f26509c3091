"""Runs the compiled kernels.

Importing numba takes longer than most proofs. So its machine code is kept in the user's cache folder and loaded
with llvmlite alone. Calls go through ctypes, which lets other threads run meanwhile.
"""

import contextlib
import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

from llvmlite import binding as llvm

from analyses.formal.kernels.layout import Shared
from encoders import functions

_loading = threading.Lock()


def run(job: Shared) -> int:
    return _entry(type(job).__name__)(job.table.ctypes.data)


def load() -> llvm.ExecutionEngine:
    """Compile the kernels if this machine has not yet done so. Call it before starting a clock."""
    with _loading:
        return _engine()


@cache
def _entry(name: str) -> Callable[[int], int]:
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(load().get_function_address(name))


@cache
def _engine() -> llvm.ExecutionEngine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(cpu, features, opt=2, jit=True)
    code = _cached_code(machine, f"{machine.triple} {cpu} {features} {llvm.llvm_version_info}")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _cached_code(machine: llvm.TargetMachine, platform: str) -> bytes:
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(functions.__file__)]
    key = hashlib.sha256(b"".join([platform.encode(), *(source.read_bytes() for source in sources)])).hexdigest()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vnv-workbench")
    path = folder / f"kernels-{key[:24]}.bin"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:  # a cut or damaged file is compiled afresh
            return stored[32:]

    print("workbench: compiling the engine for this machine; this happens once", file=sys.stderr)
    from analyses.formal.kernels.build import object_code

    code = object_code(machine)
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.write_bytes(hashlib.sha256(code).digest() + code)
    except OSError as error:
        print(f"workbench: cannot keep it in {folder} ({error.strerror}); set XDG_CACHE_HOME", file=sys.stderr)
    return code
