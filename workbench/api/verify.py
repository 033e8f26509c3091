"""`verify` and `check_proof`. With VNN-LIB, neither imports the types of a plan, since start-up decides most runs."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from analyses.claims.vnnlib import Statement, state_exactly
from analyses.deadline import before
from analyses.engine.decision import Options
from analyses.engine.solve import check_method
from analyses.evidence import Record
from analyses.formal.prover import Prover
from analyses.formal.verdict import MOST_OPEN_SHARE, SOLVING
from analyses.formal.vnnlib import bound_facts, statement_of, vnnlib_finding
from analyses.judging.finding import Finding, Open
from analyses.judging.judge import judge
from analyses.judging.ledger import Answer
from encoders.network import Arithmetic
from encoders.problem import Models, Problem, SpecSource, is_yaml, load_problem
from specs.errors import EvidenceError, InputError
from specs.files import FilePath
from workbench.api.result_files import Verified, certificate_header, clear, input_tensors, write_result, write_tensors
from workbench.executors.choice import local_map


def verify(
    model: Models,
    spec: SpecSource,
    *,
    timeout: float = Options.timeout,
    budget: int | None = None,
    arithmetic: Arithmetic | None = None,
    method: str = "auto",
    falsify: bool = True,
    result_file: FilePath | None = None,
    counterexample: FilePath | None = None,
    certificate: FilePath | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Record:
    """Prove or refute a spec on a model.

    `model` is a path, bytes or an `onnx.ModelProto`; for a VNN-LIB 2.0 query it may map network names to those.
    `spec` is the path of a VNN-LIB or YAML file, or VNN-LIB text. By default a proof covers floating-point
    execution, unless a 2.0 query declares its variables `real`. `result_file` gets VNN-COMP's answer, and
    `counterexample` the violating input tensors as .npz. `progress` is told the share of the region proved so far.
    `certificate` gets the proof, once it has passed its check, which counts against `timeout`.
    `budget` limits the search to so many subproblems, which unlike time are the same on every machine.
    """
    clear([result_file, counterexample, certificate], [model, spec])
    options = Options(timeout, budget, falsify=falsify, certify=bool(certificate), threads=threads, seed=seed)
    check_search(method, options)
    options = replace(options, progress=progress and _never_falling(progress))
    if is_yaml(spec):
        from workbench.api.yaml_spec import verify_yaml

        verified = verify_yaml(model, spec, arithmetic, method, options)
    else:
        verified = verify_vnnlib(lambda: load_problem(model, spec), arithmetic, method, options)
    record = verified.record
    if certificate:
        _save_certificate(verified.certificate, record, certificate)
    if counterexample and verified.tensors:
        write_tensors(verified.tensors, counterexample)
    if result_file:
        write_result(replace(record, counterexample=verified.in_tensor_units), result_file)
    return record


def _never_falling(progress: Callable[[float], None]) -> Callable[[float], None]:
    """A search that starts again, by another method or over the reals, counts from zero. Only its end is 100%."""
    highest = 0.0

    def report(share: float) -> None:
        nonlocal highest
        highest = max(highest, min(share, MOST_OPEN_SHARE))
        progress(highest)

    return report


def check_search(method: str, options: Options) -> None:
    check_method(method)
    if not 0 < options.timeout < math.inf:
        raise InputError(f"the timeout must be a positive number of seconds, not {options.timeout:g}")
    for name, count in (("budget", options.budget), ("number of threads", options.threads)):
        if count is not None and count < 1:
            raise InputError(f"the {name} must be at least 1, not {count}")
    if options.seed < 0:
        raise InputError(f"the seed must not be negative, but is {options.seed}")


def verify_vnnlib(
    load: Callable[[], Problem], arithmetic: Arithmetic | None, method: str, options: Options
) -> Verified:
    """Loading counts against `options.timeout`."""
    deadline = time.monotonic() + options.timeout
    try:
        problem = before(deadline, load)
        covered = problem.arithmetic(arithmetic)
        statement = before(deadline, lambda: statement_of(problem, covered))
    except TimeoutError:
        why = Open("The time ran out while the model and the spec were loading. Raise `timeout` (--timeout).")
        return Verified(judge(Finding(SOLVING, "", [why], details={"status": "timeout", "verdict": "timeout"})))
    options = replace(options, arithmetic=covered, timeout=deadline - time.monotonic())
    prover = Prover(options, method, local_map(options.threads))
    try:
        prover.decide(statement.argument)
    except EvidenceError as error:
        raise EvidenceError(f"no verdict is given, since {error}") from error
    record = _judged(statement, prover)
    if subproblems := record.details["subproblems"]:
        record.values["subproblems"] = subproblems
    if found := record.counterexample:
        return Verified(record, input_tensors(problem, found), found)
    answer = prover.ledger.answer(statement.claim)
    if record.basis != "certified" or answer.certificate is None:
        return Verified(record)
    header = replace(certificate_header(problem, covered), check_shares=answer.check_shares)
    return Verified(record, certificate=header.encode() + answer.certificate)


class _NoRecheck:
    """The `Memory` of a record that goes into no bundle."""

    def recall(self, name: str, search: Callable[[], Any]) -> Any:
        return search()


def _judged(statement: Statement, prover: Prover) -> Record:
    problem = statement.problem
    record = judge(vnnlib_finding(_NoRecheck(), prover, statement, Path(problem.spec.vnnlib.file).name))
    record.hashes, record.bound = problem.hashes, bound_facts(problem)
    return record


def _save_certificate(content: bytes | None, record: Record, path: FilePath) -> None:
    if content is not None:
        Path(path).write_bytes(content)
        record.values["certificate_bytes"] = len(content)
    elif record.outcome == "holds" and record.basis == "proved":
        record.reason += (
            f" No certificate was written: the proof ({', '.join([record.method, *record.rules])}) has steps that the"
            " checker cannot follow. Only the engine's bounds give one, and they need a margin, however small."
        )
    elif record.outcome == "holds":
        record.reason += " No certificate was written, since not all of the spec's results are certified proofs."


def check_proof(
    model: Models, spec: SpecSource, certificate: FilePath, *, arithmetic: Arithmetic | None = None, exact: bool = False
) -> Record:
    """Check a certificate that `verify` wrote, without the search. One that fails raises `EvidenceError`.

    `model`, `spec` and `arithmetic` are as for `verify`, so a proof over the reals alone must be asked for. `exact`
    uses a far slower checker in rational numbers, for piecewise-linear models and VNN-LIB specs.
    """
    if exact and is_yaml(spec):
        raise InputError("the exact checker takes only VNN-LIB specs", spec)
    try:
        file = open(certificate, "rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(error.strerror or str(error), certificate) from error
    try:
        with file:
            if not is_yaml(spec):
                return _check_vnnlib_proof(load_problem(model, spec), file, arithmetic, exact)
            from workbench.api.yaml_spec import check_yaml_proof

            return check_yaml_proof(model, spec, file, arithmetic)
    except EvidenceError as error:
        raise EvidenceError(f"rejected: {error.cause}", certificate, error.place) from error


def _check_vnnlib_proof(problem: Problem, file: BinaryIO, arithmetic: Arithmetic | None, exact: bool) -> Record:
    from analyses.proofs.certificate import LARGEST_PART, Header

    offered = Header.read(file)
    offered.require_covers(certificate_header(problem, problem.arithmetic(arithmetic)))
    statement, prover = state_exactly(problem), Prover(Options(arithmetic=offered.arithmetic), map=local_map())
    method = "certificate check in rational numbers" if exact else "certificate check"
    if offered.check_shares > 1 and not exact and os.fstat(file.fileno()).st_size < LARGEST_PART:
        answer = Answer("holds", method, certificate=file.read(), check_shares=offered.check_shares)
        prover.ledger.enter(statement.claim, answer)
    else:
        prover.ledger.enter_streamed(statement.claim, method, file, exact=exact)
    return replace(_judged(statement, prover), seed=None)
