"""z3, in exact rational arithmetic."""

import math
import time
from collections.abc import Iterator

import z3

from analyses.deadline import before
from analyses.engine.solvers.search import Allowance, SolverGaveUp
from encoders.solvers.condition import MARGIN, Condition
from encoders.solvers.smtlib import assertions, number

# z3 answers with a corner of the violation, which rounding may undo, so later answers must exceed it by these.
MARGINS = (2.0**-22, 2.0**-16, 2.0**-10)
DECIMALS = 60
MAX_MEGABYTES = 2500
STEPS_IN_A_SUBPROBLEM = 1000  # z3's count of its work


def solutions(condition: Condition, allowance: Allowance) -> Iterator[list[float]]:
    """Values of the condition's variables, for each of the MARGINS that can be met. None at all is a proof."""
    lines = []
    for line in assertions(condition):
        lines.append(line)
        if time.monotonic() > allowance.deadline:
            raise TimeoutError
    for margin in (0.0, *MARGINS):
        demand = f"(assert (>= {condition.variables[MARGIN].name} {number(margin)}))"
        if (values := _solve("\n".join([*lines, demand]), allowance)) is None:
            return
        yield [values.get(variable.name, float(variable.lower)) for variable in condition.variables]


def _solve(script: str, allowance: Allowance) -> dict[str, float] | None:
    context, deadline, steps = z3.Context(), allowance.deadline, allowance.left() * STEPS_IN_A_SUBPROBLEM

    def work() -> dict[str, float] | None:
        solver = z3.SolverFor("QF_LRA", ctx=context)
        solver.from_string(script)
        milliseconds = int(min(max(deadline - time.monotonic(), 0) * 1000 + 100, 2**31))
        solver.set(ctrl_c=False, timeout=milliseconds, max_memory=MAX_MEGABYTES)
        solver.set(rlimit=int(steps) if steps < 2**32 else 0)
        result = solver.check()
        allowance.spent += math.ceil(solver.statistics().get_key_value("rlimit count") / STEPS_IN_A_SUBPROBLEM)
        if result == z3.unsat:
            return None
        if result != z3.sat:
            allowance.left()
            raise SolverGaveUp(f"z3 gave up ({solver.reason_unknown()})")
        model = solver.model()
        return {name.name(): float(model[name].as_decimal(DECIMALS).rstrip("?")) for name in model.decls()}

    return before(deadline, work, context.interrupt)
