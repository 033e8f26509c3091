"""HiGHS, in floating point, on a program that is widened well beyond its tolerances."""

import time
from collections.abc import Iterator

import highspy
import numpy as np

from analyses.deadline import before
from analyses.engine.solvers.search import Allowance, SolverGaveUp
from encoders.solvers.condition import Condition
from encoders.solvers.milp import Program

TOLERANCE = 1e-8
CLEARANCE = 30 * TOLERANCE
ASSUMPTION = (
    f"HiGHS works in floating point with tolerances of {TOLERANCE:g}. The property was tightened by the most that "
    f"errors of {CLEARANCE:g} in every scaled constraint could change it; HiGHS's answer is not checked exactly."
)


def solutions(condition: Condition, allowance: Allowance) -> Iterator[list[float]]:
    """The first solution that HiGHS comes upon, and then the one with the largest margin."""
    deadline = allowance.deadline
    program = before(deadline, lambda: Program(condition, CLEARANCE))
    for improvements in (1, highspy.kHighsIInf):
        solver = before(deadline, program.load)
        solver.HandleUserInterrupt = True
        for option, value in {
            "primal_feasibility_tolerance": TOLERANCE,
            "dual_feasibility_tolerance": TOLERANCE,
            "mip_feasibility_tolerance": TOLERANCE,
            "mip_abs_gap": TOLERANCE,
            "mip_max_improving_sols": improvements,
            "mip_max_nodes": int(min(allowance.left(), highspy.kHighsIInf)),
            "time_limit": max(deadline - time.monotonic(), 0.0) + 0.1,
        }.items():
            solver.setOptionValue(option, value)
        before(deadline, solver.run, solver.cancelSolve)
        status = solver.getModelStatus()
        allowance.spent += max(solver.getInfo().mip_node_count, 1)
        if status == highspy.HighsModelStatus.kInfeasible:
            return
        stopped = status == highspy.HighsModelStatus.kSolutionLimit  # by the limit on solutions, or on nodes
        if status != highspy.HighsModelStatus.kOptimal and not (stopped and solver.getSolution().value_valid):
            allowance.left()
            raise SolverGaveUp(f"HiGHS gave up ({solver.modelStatusToString(status)})")
        yield (np.array(solver.getSolution().col_value[: len(program.scale)]) * program.scale).tolist()
        if status == highspy.HighsModelStatus.kOptimal:
            return
    allowance.left()
