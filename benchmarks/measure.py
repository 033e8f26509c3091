"""What one process costs."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

WORKBENCH = (sys.executable, "-m", "workbench")
# A child's peak memory starts from that of its parent, so a small process stands between.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    status: int
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of the largest process
    printed: str  # stdout, then stderr


def measure(command: Sequence[str], folder: Path, address_space: int = resource.RLIM_INFINITY) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, *command],
            cwd=folder,
            env=os.environ | {"WORKBENCH_CACHE": cache},
            capture_output=True,
            text=True,
            check=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space)),
        )
        seconds = time.perf_counter() - start
    stdout, _, last = done.stdout.rstrip().rpartition("\n")
    status, cpu_seconds, kilobytes = last.split()
    return Cost(int(status), seconds, float(cpu_seconds), int(kilobytes) / 1024, stdout + done.stderr)
