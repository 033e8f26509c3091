"""Compiles a function with numba, once for each machine."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _Notice(event.Listener):
    """Explains the wait. Numba raises no compile event for a kernel that it finds in its cache."""

    def __init__(self) -> None:
        self.kernels: set[Any] = set()

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] in self.kernels:
            self.kernels.clear()
            print("workbench: compiling kernels for this machine; this happens once", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


class _Cache(FunctionCache):
    """Before it loads anything, numba's cache imports the whole compiler and SciPy. Machine code needs only the heap.

    This uses private calls, and halves the start-up: importing numba and running one cached kernel takes 0.26 s of
    processor time, against 0.51 s with `cache=True` (numba 0.68).
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


_NOTICE = _Notice()
event.register("numba:compile", _NOTICE)


def jit(function: Function, **options: Any) -> Function:
    """The machine code is kept beside the source or, where that is read-only, in the user's cache folder."""
    compiled = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # neither place can be written, so each process compiles for itself
        compiled._cache = _Cache(function)
    _NOTICE.kernels.add(compiled)
    return cast(Function, compiled)
