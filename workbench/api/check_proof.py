"""`workbench.check_proof`."""

import os
from typing import BinaryIO

from analyses.engine.decision import Decision, Options
from analyses.evidence import Record
from analyses.proofs.certificate import LARGEST_PART, Header
from analyses.proofs.checker import check, check_in_shares
from analyses.proofs.exact import check_exactly
from encoders.network import Arithmetic
from encoders.problem import Models, Problem, SpecSource, is_yaml, load_problem
from specs.errors import EvidenceError, InputError
from specs.files import FilePath
from workbench.api._certificates import header_of
from workbench.api._record import to_record
from workbench.executors.base import local_map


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
                return _check(load_problem(model, spec), file, arithmetic, exact)
            from workbench.api._yaml_spec import check_yaml_proof

            return check_yaml_proof(model, spec, file, arithmetic)
    except EvidenceError as error:
        raise EvidenceError(f"rejected: {error.cause}", certificate, error.place) from error


def _check(problem: Problem, file: BinaryIO, arithmetic: Arithmetic | None, exact: bool) -> Record:
    wanted, offered = header_of(problem, problem.arithmetic(arithmetic)), Header.read(file)
    offered.require_covers(wanted)
    network, gap = problem.checked_network()
    if offered.check_shares > 1 and not exact and os.fstat(file.fileno()).st_size < LARGEST_PART:
        check_in_shares(network, problem.query, offered.arithmetic, file.read(), offered.check_shares, local_map())
    else:
        (check_exactly if exact else check)(network, problem.query, offered.arithmetic, file)
    method = "certificate check" + (" in rational numbers" if exact else "")
    decision = Decision("holds" if problem.query.regions else "vacuous", method)
    record = to_record(decision, Options(arithmetic=offered.arithmetic), network.element_type)
    record.basis = "certified" if record.outcome == "holds" else record.basis
    record.hashes, record.seed, record.details["runtime_gap"] = problem.hashes, None, gap
    return record
