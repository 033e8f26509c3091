"""`workbench.encode`."""

from collections.abc import Mapping
from pathlib import Path

from analyses.engine.bounds import enclosing_lines, neuron_bounds
from analyses.evidence import Record
from analyses.formal.verdict import SOLVING, arithmetic_assumption
from encoders.network import Arithmetic
from encoders.problem import Models, SpecSource
from encoders.solvers.condition import Condition, Constraint
from encoders.solvers.describe import describe, hull, require_encodable
from encoders.solvers.envelopes import Envelopes
from specs.errors import InputError
from specs.files import FilePath
from workbench.api._answers import clear
from workbench.api._question import load_question


def encode(model: Models, spec: SpecSource, output: FilePath, *, arithmetic: Arithmetic | None = None) -> Record:
    """Write precondition, network and negated postcondition as .smt2, .lp or .mps, by the name of `output`.

    If the file is unsatisfiable, the property holds in the given arithmetic.
    """
    path = Path(output)
    if (write := WRITERS.get(path.suffix)) is None:
        raise InputError("the name must end in .smt2, .lp or .mps", path)
    clear([path], [*(model.values() if isinstance(model, Mapping) else [model]), spec])
    question = load_question(model, spec, arithmetic)
    network, arithmetic = question.network, question.arithmetic
    require_encodable(network)
    bounds = neuron_bounds(network, *hull(question.query), arithmetic)
    condition = describe(network, question.query, bounds, arithmetic, Envelopes(enclosing_lines))
    write(condition, path)

    exact = arithmetic == "real" and network.piecewise_linear and write is _write_smtlib
    solution = "is a violation over the reals" if exact else "is only a candidate, which `verify` would replay"
    reason = f"Wrote {path}: without a solution the property holds, and a solution {solution}."
    record = Record("inconclusive", "none", SOLVING, reason, required=False, hashes=question.hashes)
    rows = sum(isinstance(part, Constraint) for part in condition.parts)
    record.values = {"variables": len(condition.variables), "constraints": rows, "choices": len(condition.parts) - rows}
    record.details["arithmetic"] = arithmetic
    record.assumptions = [arithmetic_assumption(arithmetic, network.element_type.__name__)]
    return record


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
