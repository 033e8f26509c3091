"""`workbench.batch`."""

import csv
import os
import re
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from analyses.evidence import Record
from analyses.formal.crew import core_count
from analyses.formal.decision import Options
from analyses.formal.solve import check_method
from analyses.formal.verdict import SOLVING
from encoders.model import load_model
from encoders.network import Arithmetic
from specs.errors import WorkbenchError
from specs.files import FilePath
from specs.instances import Instance, read_instances
from workbench.api._answers import clear
from workbench.api._decide import check_limits, decide_problem
from workbench.api._problem import Problem, load_problem, load_spec

FIRST_TRY_SECONDS = 1.0
ROWS_WORTH_WORKERS = 40  # fewer easy rows are done before the workers have started

_model = lru_cache(maxsize=4)(load_model)
_spec = lru_cache(maxsize=8)(load_spec)


@dataclass(frozen=True)
class _Job:
    instance: Instance
    arithmetic: Arithmetic | None
    method: str
    options: Options
    cap: float | None


def batch(
    instances: FilePath,
    *,
    results: FilePath | None = None,
    timeout: float | None = None,
    arithmetic: Arithmetic | None = None,
    method: str = "auto",
    falsify: bool = True,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[Record, float], None] | None = None,
) -> list[Record]:
    """Verify every row of a VNN-COMP instance list, and return the records in its order.

    A bad row gives an `error` record. `timeout` lowers the limit of each row. `results` gets a CSV row of model, spec,
    verdict and seconds as each instance ends. `progress` is told each record, and the share of the rows done.
    """
    clear([results], [instances])
    check_limits(Options.timeout if timeout is None else timeout, threads, seed)
    check_method(method)
    options = Options(falsify=falsify, seed=seed, threads=threads)
    jobs = [_Job(instance, arithmetic, method, options, timeout) for instance in read_instances(instances)]
    records: dict[int, Record] = {}
    with open(results or os.devnull, "w", newline="") as file, closing(_finished(jobs, threads)) as finished:
        for index, record in finished:
            records[index] = record
            write_row(record, file)
            if progress:
                progress(record, len(records) / len(jobs))
        ordered = [records[index] for index in range(len(jobs))]
        if results and Path(results).is_file():
            file.seek(0)  # the same rows, so nothing of the first order is left
            for record in ordered:
                write_row(record, file)
    return ordered


def write_row(record: Record, file: TextIO) -> None:
    """A name that a spreadsheet would run as a formula is written as the same path with ./ in front."""
    names = [re.sub(r"^(?=[=+@-])", "./", record.details[column]) for column in ("onnx", "vnnlib")]
    row = [*names, record.details["verdict"], f"{record.values['seconds']:.3f}"]
    csv.writer(file, lineterminator="\n").writerow(row)
    file.flush()


def _finished(jobs: list[_Job], threads: int | None) -> Generator[tuple[int, Record], None, None]:
    """Each core gives its own rows a short try. A row that needs longer then has all cores for its whole limit."""
    by_model = sorted(range(len(jobs)), key=lambda index: jobs[index].instance.model)
    spent = dict.fromkeys(by_model, 0.0)
    cores = threads or core_count()
    try:
        if cores > 1 and len(jobs) >= ROWS_WORTH_WORKERS:
            from workbench.executors.base import Task
            from workbench.executors.local import LocalExecutor

            for position, record in LocalExecutor(cores)(_first_try, [Task(jobs[i]) for i in by_model], Path()):
                if isinstance(record, Record) and record.details["verdict"] != "timeout":
                    del spent[by_model[position]]
                    yield by_model[position], record
                elif isinstance(record, Record):
                    spent[by_model[position]] = min(record.values["seconds"], FIRST_TRY_SECONDS)
        for index, seconds in spent.items():
            yield index, _verify(jobs[index], seconds)
    finally:
        _model.cache_clear()
        _spec.cache_clear()


def _first_try(job: _Job, _workplace: object) -> Record:
    cap = min(job.cap or FIRST_TRY_SECONDS, FIRST_TRY_SECONDS)
    return _verify(replace(job, cap=cap, options=replace(job.options, threads=1)))


def _verify(job: _Job, spent: float = 0.0) -> Record:
    instance, start = job.instance, time.monotonic() - spent
    try:
        limit = min(filter(None, (instance.seconds(), job.cap)), default=Options.timeout)
        options = replace(job.options, timeout=limit - spent)
        record = decide_problem(lambda: _load(instance), job.arithmetic, job.method, options).record
    except Exception as error:  # no fault of one row may cost the others their answers
        known = error if isinstance(error, WorkbenchError) else WorkbenchError(f"internal error: {error!r}")
        record = Record("error", "none", SOLVING, str(known))
        record.details = {"verdict": "error", "exit_status": known.exit_status}
    record.id = f"line {instance.line}"
    record.details |= {"onnx": instance.model, "vnnlib": instance.spec}
    record.values["seconds"] = time.monotonic() - start
    return record


def _load(instance: Instance) -> Problem:
    models = {name: _model(path) for name, path in instance.model_paths().items()}
    return load_problem(models.get("") or models, _spec(instance.spec_path()))
