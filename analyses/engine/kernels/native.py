"""Runs the compiled kernels.

Importing numba takes longer than most proofs. So its machine code is kept in the user's cache folder and loaded
with llvmlite alone. Calls go through ctypes, which lets other threads run meanwhile.
"""

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

from llvmlite import binding as llvm

from analyses.engine.kernels.layout import Shared
from encoders import functions
from encoders.network import Network
from specs.errors import WorkbenchError

NETWORK_KERNELS, TREE_KERNELS = "analyses.engine.kernels", "analyses.engine.kernels.trees"

_loading = threading.Lock()


def run(job: Shared) -> int:
    """Run the kernel that takes this type of job, and return its result."""
    # numba's calling convention: places for the result and for an exception come first, and a status is returned.
    result, exception = ctypes.c_int64(), ctypes.c_void_p()
    entry = _entry(type(job).__module__, type(job).__name__)
    if entry(ctypes.byref(result), ctypes.byref(exception), job.table.ctypes.data):
        raise WorkbenchError(f"a kernel failed on a {type(job).__name__}")
    return result.value


def load(package: str = NETWORK_KERNELS) -> llvm.ExecutionEngine:
    """Compile a package's kernels if this machine has not yet done so. Call it before starting a clock."""
    with _loading:
        return _engine(package)


def load_for(network: Network) -> None:
    load(TREE_KERNELS if network.has_trees else NETWORK_KERNELS)


@cache
def _entry(module: str, name: str) -> Callable[..., int]:
    address = load(module.rpartition(".")[0]).get_function_address(name)
    return ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)(address)


def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def host_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(*_processor(), opt=2, jit=True)


@cache
def _engine(package: str) -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(_cached_code(package)))
    engine.finalize_object()
    return engine


def _cached_code(package: str) -> bytes:
    platform = repr((llvm.get_default_triple(), _processor(), llvm.llvm_version_info)).encode()
    here = Path(__file__).parent
    if package == TREE_KERNELS:
        sources = [*sorted(here.glob("trees/*.py")), here / "compiler.py", here / "linking.py"]
    else:
        sources = [*sorted(here.glob("*.py")), Path(functions.__file__)]
    key = hashlib.sha256(b"".join([platform, *(source.read_bytes() for source in sources)])).hexdigest()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vnv-workbench")
    path = folder / f"kernels-{key[:24]}.bin"
    if code := _read(path):
        return code

    from filelock import FileLock

    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(path.with_suffix(".lock")):  # workers that start together wait for one compilation
            if not (code := _read(path)):
                code = _compile(package)
                path.write_bytes(hashlib.sha256(code).digest() + code)
    except OSError as error:
        print(f"workbench: cannot keep the engine in {folder} ({error.strerror}); set XDG_CACHE_HOME", file=sys.stderr)
    return code or _compile(package)


def _read(path: Path) -> bytes:
    """Nothing where the file is missing, cut short or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return b""
    return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else b""


def _compile(package: str) -> bytes:
    """In a process of its own, where numba optimises nothing: `build` does that once, for all kernels together."""
    import subprocess

    print("workbench: compiling the engine for this machine; this happens once", file=sys.stderr)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-m", f"{package}.build"]
    build = subprocess.run(command, env=environment, capture_output=True, check=False)
    if build.returncode:
        raise WorkbenchError(f"the engine did not compile: {build.stderr.decode(errors='replace')[-2000:]}")
    return build.stdout
