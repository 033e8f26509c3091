"""`workbench.batch`."""

import csv
import os
import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TextIO

from analyses.engine.decision import Options
from analyses.engine.solve import check_method
from analyses.evidence import Record
from encoders.network import Arithmetic
from specs.files import FilePath
from specs.instances import read_instances
from workbench.api._answers import clear
from workbench.api._decide import check_limits
from workbench.api._records import Records
from workbench.api._rows import Job, finished


def batch(
    instances: FilePath,
    *,
    results: FilePath | None = None,
    timeout: float | None = None,
    budget: int | None = None,
    arithmetic: Arithmetic | None = None,
    method: str = "auto",
    falsify: bool = True,
    seed: int = 0,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Record, float], None] | None = None,
) -> list[Record]:
    """Verify every row of a VNN-COMP instance list, and return the records in its order.

    A bad row gives an `error` record. `timeout` lowers the limit of each row. `results` gets a CSV row of model, spec,
    verdict and seconds as each instance ends. `progress` is told each record, and the share of the rows done.
    With `scheduler`, the address of a Dask scheduler, the rows and their files go to its workers. `budget` is
    as for `verify`.
    """
    options = Options(
        Options.timeout if timeout is None else timeout, budget, falsify=falsify, seed=seed, threads=threads
    )
    check_limits(options)
    check_method(method)
    rows = read_instances(instances)
    clear([results], [instances, *(row.file.parent / name for row in rows for name in (row.model, row.spec))])
    jobs = [Job(row, arithmetic, method, options, timeout) for row in rows]
    records: dict[int, Record] = {}
    with open(results or os.devnull, "w", newline="") as file, closing(finished(jobs, threads, scheduler)) as answers:
        for index, record in answers:
            record.id = f"line {rows[index].line}"
            record.details |= {"onnx": rows[index].model, "vnnlib": rows[index].spec}
            records[index] = record
            write_row(record, file)
            if progress:
                progress(record, len(records) / len(jobs))
        ordered = [records[index] for index in range(len(jobs))]
        if results and Path(results).is_file():
            file.seek(0)  # the same rows, so nothing of the first order is left
            for record in ordered:
                write_row(record, file)
    return Records(ordered)


def write_row(record: Record, file: TextIO) -> None:
    """A name that a spreadsheet would run as a formula is written as the same path with ./ in front."""
    names = [re.sub(r"^(?=[=+@-])", "./", record.details[column]) for column in ("onnx", "vnnlib")]
    row = [*names, record.details["verdict"], f"{record.values['seconds']:.3f}"]
    csv.writer(file, lineterminator="\n").writerow(row)
    file.flush()
