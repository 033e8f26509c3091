"""`bounds` and `encode`, which take the network and the query of a spec in either format, and search for nothing."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from analyses.claims.argument import LINEAR_BOUNDS, NO_PROOF, Rule
from analyses.engine.bounds import enclosing_lines, neuron_bounds
from analyses.engine.ranges import output_ranges
from analyses.evidence import Cell, Record, Side, Table
from analyses.formal.verdict import ABSTRACT_INTERPRETATION, SOLVING, arithmetic_assumption, proof_assumptions
from analyses.judging.finding import Finding, Open
from analyses.judging.judge import judge
from analyses.judging.ledger import Ledger
from analyses.judging.proof import Proof
from encoders.network import Arithmetic, Network
from encoders.problem import Models, SpecSource, is_yaml, load_problem
from encoders.solvers.condition import Condition, Constraint
from encoders.solvers.describe import describe, require_encodable
from encoders.solvers.envelopes import Envelopes
from specs.errors import InputError
from specs.files import FilePath
from specs.query import Query
from workbench.api.result_files import clear


@dataclass(frozen=True)
class _NetworkQuery:
    network: Network
    query: Query
    arithmetic: Arithmetic
    output_names: list[str]  # of the network's first outputs; any others only serve the property
    hashes: dict[str, str]


def _load(model: Models, spec: SpecSource, arithmetic: Arithmetic | None, premise_only: bool = False) -> _NetworkQuery:
    """With `premise_only`, only the query's boxes will be used."""
    if is_yaml(spec):
        from workbench.api.yaml_spec import yaml_claim

        claim, subject, hashes = yaml_claim(model, spec, arithmetic, premise_only=premise_only)
        assert isinstance(claim.network, Network)  # a black box has not been allowed
        loaded = _NetworkQuery(claim.network, claim.query, subject.arithmetic, list(subject.outputs.names), hashes)
    else:
        problem = load_problem(model, spec)
        declared, spec = problem.spec.vnnlib.declarations, problem.spec.vnnlib.file
        names = [declared.name(declared.input_count + index) for index in range(declared.output_count)]
        network, _ = problem.checked_network()
        loaded = _NetworkQuery(network, problem.query, problem.arithmetic(arithmetic), names, problem.hashes)
    if not loaded.query.regions:
        raise InputError("the input region is empty, so the property is vacuous", spec)
    return loaded


def bounds(model: Models, spec: SpecSource, *, arithmetic: Arithmetic | None = None) -> Record:
    """Guaranteed ranges of the outputs over the spec's input boxes, as the values `NAME_lower` and `NAME_upper`.

    What the spec says about outputs is ignored. A side that cannot be bounded is left out of the values.
    """
    loaded = _load(model, spec, arithmetic, premise_only=True)
    lowest, highest = output_ranges(loaded.network, loaded.query.regions, loaded.arithmetic)
    ranges = list(zip(loaded.output_names, lowest.tolist(), highest.tolist(), strict=False))
    values = {
        f"{name}_{side}": end
        for name, *ends in ranges
        for side, end in zip(("lower", "upper"), ends, strict=True)
        if math.isfinite(end)
    }
    proof = Proof(
        argument=Rule(LINEAR_BOUNDS, uncertified=True) if len(values) == 2 * len(ranges) else NO_PROOF,
        ledger=Ledger(loaded.arithmetic),
        holds="Every output stays in its range on the region.",
        violated="",
        unsettled="Some outputs have no finite bound: the model may overflow or be undefined on the region.",
    )
    finding = Finding(ABSTRACT_INTERPRETATION, "linear bounds", [proof], required=False, values=values)
    rows: list[list[Cell]] = [list(row) for row in ranges]
    finding.tables = [Table("Guaranteed output ranges", ["output", "lower", "upper"], rows)]
    finding.bounds = {name: side for side in get_args(Side) for name in (side, *values) if name.endswith(side)}
    finding.hashes, finding.details["arithmetic"] = loaded.hashes, loaded.arithmetic
    finding.assumptions = proof_assumptions(loaded.arithmetic, loaded.network.element_type.__name__)
    return judge(finding)


def encode(model: Models, spec: SpecSource, output: FilePath, *, arithmetic: Arithmetic | None = None) -> Record:
    """Write precondition, network and negated postcondition as .smt2, .lp or .mps, by the name of `output`.

    If the file is unsatisfiable, the property holds in the given arithmetic.
    """
    path = Path(output)
    if (write := WRITERS.get(path.suffix)) is None:
        raise InputError("the name must end in .smt2, .lp or .mps", path)
    clear([path], [model, spec])
    loaded = _load(model, spec, arithmetic)
    network, arithmetic = loaded.network, loaded.arithmetic
    require_encodable(network)
    bounds = neuron_bounds(network, *loaded.query.hull(), arithmetic)
    condition = describe(network, loaded.query, bounds, arithmetic, Envelopes(enclosing_lines))
    write(condition, path)

    exact = arithmetic == "real" and network.piecewise_linear and write is _write_smtlib
    solution = "is a violation over the reals" if exact else "is only a candidate, which `verify` would replay"
    reason = f"Wrote {path}: without a solution the property holds, and a solution {solution}."
    finding = Finding(SOLVING, "", [Open(reason)], required=False, hashes=loaded.hashes)
    rows = sum(isinstance(part, Constraint) for part in condition.parts)
    finding.values = {
        "variables": len(condition.variables),
        "constraints": rows,
        "choices": len(condition.parts) - rows,
    }
    finding.details["arithmetic"] = arithmetic
    finding.assumptions = [arithmetic_assumption(arithmetic, network.element_type.__name__)]
    return judge(finding)


def _write_smtlib(condition: Condition, path: Path) -> None:
    from encoders.solvers.smtlib import assertions

    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in assertions(condition))
        file.write("(check-sat)\n")


def _write_program(condition: Condition, path: Path) -> None:
    import highspy

    from encoders.solvers.milp import Program

    if Program(condition).load().writeModel(str(path)) == highspy.HighsStatus.kError:
        raise InputError("HiGHS could not write the file", path)


WRITERS = {".smt2": _write_smtlib, ".lp": _write_program, ".mps": _write_program}
