"""Times a model in a process of its own, where no earlier work hides what its memory costs."""

import pickle
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from encoders.model import Model
from encoders.network import Floats
from specs.errors import WorkbenchError

WARM_UP_RUNS = 10


@dataclass(frozen=True)
class Timing:
    load_seconds: float
    seconds: Floats  # of each run
    memory_bytes: int


def time_apart(model: Model, rows: Floats, runs: int, seconds: float) -> Timing:
    """Stops after `runs` or after `seconds`, whichever comes first."""
    # The child imports this very copy of the package, and nothing from the working directory.
    start = f"import sys; sys.path.insert(0, sys.argv[1]); from {__name__} import _serve; _serve()"
    command = [sys.executable, "-P", "-c", start, str(Path(__file__).parents[2])]
    child = subprocess.run(command, input=pickle.dumps((model, rows, runs, seconds)), capture_output=True, check=False)
    if child.returncode:
        last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise WorkbenchError(f"timing the model failed: {last or f'exit status {child.returncode}'}", model.name)
    timing: Timing = pickle.loads(child.stdout)
    return timing


def _serve() -> None:
    import onnxruntime  # noqa: F401  (the library's own start and memory are not the model's)
    import psutil

    model, rows, runs, seconds = pickle.load(sys.stdin.buffer)
    process = psutil.Process()
    memory, start = process.memory_info().rss, time.perf_counter()
    model.replay(rows[0])
    load, durations = time.perf_counter() - start, list[float]()
    while len(durations) < runs + WARM_UP_RUNS and (len(durations) < 2 or time.perf_counter() < start + seconds):
        row, before = rows[len(durations) % len(rows)], time.perf_counter()
        model.replay(row)
        durations.append(time.perf_counter() - before)
    warm = np.array(durations[min(WARM_UP_RUNS, len(durations) // 2) :])
    pickle.dump(Timing(load, warm, max(0, process.memory_info().rss - memory)), sys.stdout.buffer)
