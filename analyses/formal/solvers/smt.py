"""z3, in exact rational arithmetic."""

import time
from collections.abc import Iterator

import z3

from analyses.deadline import before
from analyses.formal.solvers.search import NoAnswer
from encoders.solvers.condition import MARGIN, Condition
from encoders.solvers.smtlib import assertions, number

# z3 answers with a corner of the violation, which rounding may undo, so later answers must exceed it by these.
MARGINS = (2.0**-22, 2.0**-16, 2.0**-10)
DECIMALS = 60
MAX_MEGABYTES = 2500


def solutions(condition: Condition, deadline: float) -> Iterator[list[float]]:
    lines = []
    for line in assertions(condition):
        lines.append(line)
        if time.monotonic() > deadline:
            raise TimeoutError
    for margin in (0.0, *MARGINS):
        demand = f"(assert (>= {condition.variables[MARGIN].name} {number(margin)}))"
        if (values := _solve("\n".join([*lines, demand]), deadline)) is None:
            return
        yield [values.get(variable.name, float(variable.lower)) for variable in condition.variables]


def _solve(script: str, deadline: float) -> dict[str, float] | None:
    context = z3.Context()

    def work() -> dict[str, float] | None:
        solver = z3.SolverFor("QF_LRA", ctx=context)
        solver.from_string(script)
        milliseconds = int(min(max(deadline - time.monotonic(), 0) * 1000 + 100, 2**31))
        solver.set(ctrl_c=False, timeout=milliseconds, max_memory=MAX_MEGABYTES)
        answer = solver.check()
        if answer == z3.unsat:
            return None
        if answer != z3.sat:
            raise NoAnswer(f"z3 gave up ({solver.reason_unknown()})")
        model = solver.model()
        return {name.name(): float(model[name].as_decimal(DECIMALS).rstrip("?")) for name in model.decls()}

    return before(deadline, work, context.interrupt)
