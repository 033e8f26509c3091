"""Recognises a lack of memory, which libraries report as a missing file, a failed import or a failed thread."""

import errno

from specs.errors import WorkbenchError

OUT_OF_MEMORY = "ran out of memory; allow it more (see also `ulimit -v`), or use fewer cores, as with --jobs 1"
_SIGNS = (
    "failed to map segment from shared object",
    "cannot map zero-fill pages",
    "cannot allocate memory",
    "failed to allocate",
    "bad_alloc",
    "out of memory",
    "can't start new thread",
    "threadpoolbuilderror",  # Rust's, for want of room for a stack
    "pyobject pointer is null",  # PyO3's panic on a failed allocation
    "memoryerror",  # in the message of another process
)


def out_of_memory(error: BaseException) -> bool:
    """Also by what led to it, unless it is our own diagnosis: a damaged header can ask for any amount."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, MemoryError) or getattr(cause, "errno", None) == errno.ENOMEM:
            return True
        text = (cause.cause if isinstance(cause, WorkbenchError) else str(cause)).lower()
        if any(sign in text for sign in _SIGNS):
            return True
        cause = None if isinstance(cause, WorkbenchError) else cause.__cause__ or cause.__context__
    return False
