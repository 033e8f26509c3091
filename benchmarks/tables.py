"""Times the table reader on simulated files, beside pandas.

python benchmarks/tables.py [--rows 1000000]
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from specs.tables.read import read_table

SIGNALS = ["a", "b", "c", "d"]


def ours(path: Path) -> None:
    table = read_table(path)
    table.times("time")
    table.labels("label")
    table.matrix(SIGNALS, missing=True)


def best(job: Callable[[], object]) -> float:
    return min(timeit.repeat(job, number=1, repeat=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)).round(6), columns=SIGNALS)
    frame = frame.assign(time=np.arange(rows) / 10, label=rng.choice(["cat", "dog"], rows))
    dated = frame.assign(time=pd.date_range("2024-01-01", periods=rows, freq="s"))
    german = {"sep": ";", "decimal": ","}
    forms = {
        "CSV": (frame.to_csv, pd.read_csv),
        "CSV, semicolons and decimal commas": (partial(frame.to_csv, **german), partial(pd.read_csv, **german)),
        "CSV, ISO dates": (dated.to_csv, partial(pd.read_csv, parse_dates=["time"])),
        "Parquet": (frame.to_parquet, pd.read_parquet),
    }
    print(f"| {rows:,} rows of 6 columns | Seconds | pandas |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        for name, (write, read) in forms.items():
            write(path, index=False)
            print(f"| {name} | {best(partial(ours, path)):.2f} | {best(partial(read, path)):.2f} |")


if __name__ == "__main__":
    main()
