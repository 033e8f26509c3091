"""Times reading, importing and running ONNX models: `python benchmarks/model_loading.py MODEL...`."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from encoders.model import load_model

ROWS = 2000


def milliseconds(action: Callable[[], object]) -> float:
    """The best of three, so the first use of a library is not counted."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def measure(path: Path) -> str:
    reading = milliseconds(lambda: load_model(path))
    in_all = milliseconds(lambda: load_model(path).network)
    model = load_model(path)
    rows = np.random.default_rng(0).random((max(16, min(ROWS, 10**9 // len(model.content))), model.input_count))
    per_row = 1000 * milliseconds(lambda: model.run(rows)) / len(rows)
    size = f"{len(model.content) / 1e6:.2f} | {len(model.network.layers)} | {model.network.size:,}"
    return f"| {path.name} | {size} | {reading:.1f} | {in_all:.1f} | {per_row:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    models = parser.parse_args().models
    print("| Model | MB | Layers | Neurons | Read, ms | Ready to prove, ms | Run, µs a row |\n" + "|---" * 7 + "|")
    for path in models:
        print(measure(path), flush=True)


if __name__ == "__main__":
    main()
