"""Verifies the rows of an instance list: in this process, on local workers, or on a cluster."""

import csv
import os
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from analyses.engine.decision import Options
from analyses.evidence import Record
from analyses.formal.verdict import SOLVING
from analyses.parallel import granted_cores
from encoders.model import load_model
from encoders.network import Arithmetic
from encoders.problem import Problem, load_problem, load_spec
from specs.errors import InputError, WorkbenchError
from specs.files import FilePath
from specs.instances import Instance, read_instances
from specs.memory import OUT_OF_MEMORY, out_of_memory
from workbench.api.records import Records
from workbench.api.result_files import clear
from workbench.api.verify import check_search, verify_vnnlib
from workbench.executors.base import Task, Workplace
from workbench.executors.choice import choose_executor

FIRST_TRY_SECONDS = 1.0
ROWS_WORTH_WORKERS = 100  # fewer easy rows are done before the workers have started

_model = lru_cache(maxsize=2)(load_model)  # rows are sorted by model, and a large one takes gigabytes
_spec = lru_cache(maxsize=8)(load_spec)


@dataclass(frozen=True)
class RowJob:
    instance: Instance
    arithmetic: Arithmetic | None
    method: str
    options: Options
    cap: float | None  # of the row's time limit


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
    check_search(method, options)
    rows = read_instances(instances)
    clear([results], [instances, *(row.file.parent / name for row in rows for name in (row.model, row.spec))])
    jobs = [RowJob(row, arithmetic, method, options, timeout) for row in rows]
    records: dict[int, Record] = {}
    with open(results or os.devnull, "w", newline="") as file, closing(_finished(jobs, threads, scheduler)) as answers:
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


def _finished(
    jobs: list[RowJob], threads: int | None, scheduler: str | None
) -> Generator[tuple[int, Record], None, None]:
    """Each job's index and record, as they finish.

    Each core gives its own rows a short try. A row that needs longer then has all cores for the rest of its limit.
    """
    by_model = sorted(range(len(jobs)), key=lambda index: jobs[index].instance.model)
    spent = dict.fromkeys(by_model, 0.0)
    try:
        if scheduler:
            for index, record in _on_cluster(jobs, by_model, scheduler):
                del spent[index]
                yield index, record
        elif len(jobs) >= ROWS_WORTH_WORKERS and (cores := threads or granted_cores()) > 1:
            for position, record in choose_executor(cores)(_first_try, [Task(jobs[i]) for i in by_model], Path()):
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


def _first_try(job: RowJob, _workplace: Workplace) -> Record:
    cap = min(job.cap or FIRST_TRY_SECONDS, FIRST_TRY_SECONDS)
    return _verify(replace(job, cap=cap, options=replace(job.options, threads=1)))


def _on_cluster(jobs: list[RowJob], order: list[int], scheduler: str) -> Iterator[tuple[int, Record]]:
    """A bad row is left out, so that it runs here and its message names the user's own files."""
    tasks = {}
    for index in order:
        with suppress(InputError):
            tasks[index] = _shipped(jobs[index])
    indices = list(tasks)
    for position, result in choose_executor(scheduler=scheduler)(_remote, list(tasks.values()), Path(os.sep)):
        if not isinstance(result, Record):
            yield indices[position], _failure(result, 0.0)
        elif result.details.get("exit_status") != InputError.exit_status:
            yield indices[position], result


def _shipped(job: RowJob) -> Task:
    """The job with its files named from the root of the file system, which the worker has a partial copy of."""

    def rooted(path: Path) -> str:
        if not os.access(path, os.R_OK) or not path.is_file():
            raise InputError("the file cannot be read", path)
        return (path.parent.resolve() / path.name).relative_to(os.sep).as_posix()

    paths, spec = job.instance.model_paths(), rooted(job.instance.spec_path())
    models = {name: rooted(path) for name, path in paths.items()}
    side_files = [rooted(path.parent / name) for path in paths.values() for name in _model(path).side_files]
    instance = replace(job.instance, model=models.get("") or repr(list(models.items())), spec=spec)
    return Task(replace(job, instance=instance), [*models.values(), *side_files, spec])


def _remote(job: RowJob, workplace: Workplace) -> Record:
    instance = replace(job.instance, file=workplace.root / job.instance.file.name)
    options = replace(job.options, threads=workplace.threads, cluster=workplace.cluster)
    return _verify(replace(job, instance=instance, options=options))


def _verify(job: RowJob, spent: float = 0.0) -> Record:
    start = time.monotonic() - spent
    try:
        limit = min(filter(None, (job.instance.seconds(), job.cap)), default=Options.timeout)
        options = replace(job.options, timeout=limit - spent)
        record = verify_vnnlib(lambda: _load(job.instance), job.arithmetic, job.method, options).record
    except Exception as error:  # no fault of one row may cost the others their answers
        return _failure(error, time.monotonic() - start)
    record.values["seconds"] = time.monotonic() - start
    return record


def _failure(error: Exception, seconds: float) -> Record:
    error = WorkbenchError(OUT_OF_MEMORY) if out_of_memory(error) else error
    known = error if isinstance(error, WorkbenchError) else WorkbenchError(f"internal error: {error!r}")
    details = {"verdict": "error", "exit_status": known.exit_status}
    return Record("error", "none", SOLVING, str(known), values={"seconds": seconds}, details=details)


def _load(instance: Instance) -> Problem:
    models = {name: _model(path) for name, path in instance.model_paths().items()}
    return load_problem(models.get("") or models, _spec(instance.spec_path()))
