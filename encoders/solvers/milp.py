"""A condition as a mixed-integer program for HiGHS, which maximises the margin of the violation.

A program has no strict rows: `<` becomes `<=`, which can only add solutions.
"""

import highspy
import numpy as np

from encoders.network import Floats
from encoders.solvers.condition import MARGIN, Choice, Condition, Constraint
from specs.errors import UnsupportedModel


class Program:
    """With a `clearance`, the program is scaled and widened so that a solver's tolerances cannot lose a solution.

    Each variable's drift bounds how far it moves if every constraint before it is off by its magnitude. Bounds
    and the rows of the property give way by `clearance` times that. The worse the scaling, the more they give, so an
    ill-scaled problem stays feasible and is never taken for a proof.
    """

    def __init__(self, condition: Condition, clearance: float = 0.0) -> None:
        self._clearance = clearance
        self._names = [variable.name for variable in condition.variables]
        self._magnitude = np.array([variable.magnitude for variable in condition.variables])
        self._drift = self._drifts(condition)
        give = clearance * self._drift
        give[[MARGIN, *condition.inputs]] = 0.0
        self._lower = np.array([float(variable.lower) for variable in condition.variables]) - give
        self._upper = np.array([float(variable.upper) for variable in condition.variables]) + give
        self.scale = _power_of_two(self._magnitude + give) if clearance else np.ones(len(give))
        self._rows: list[tuple[np.ndarray, Floats, float, float]] = []
        for part in condition.parts:
            if isinstance(part, Constraint):
                self._add_constraint(part)
            else:
                self._add_choice(part)

    def load(self) -> highspy.Highs:
        """A solver that holds the program. Its first columns, times `scale`, are the condition's variables."""
        binaries = len(self._names) - len(self.scale)
        program = highspy.HighsLp()
        program.num_col_, program.num_row_ = len(self._names), len(self._rows)
        program.sense_ = highspy.ObjSense.kMaximize
        program.col_names_, program.row_names_ = self._names, [f"c{index}" for index in range(len(self._rows))]
        program.col_cost_ = (np.arange(len(self._names)) == MARGIN).astype(float)
        program.col_lower_ = np.append(self._lower / self.scale, np.zeros(binaries))
        program.col_upper_ = np.append(self._upper / self.scale, np.ones(binaries))
        if binaries:
            kinds = highspy.HighsVarType
            program.integrality_ = [kinds.kContinuous] * len(self.scale) + [kinds.kInteger] * binaries
        if self._rows:
            columns, factors, program.row_lower_, program.row_upper_ = zip(*self._rows, strict=True)
            program.a_matrix_.format_ = highspy.MatrixFormat.kRowwise
            program.a_matrix_.start_ = np.cumsum([0, *map(len, columns)])
            program.a_matrix_.index_, program.a_matrix_.value_ = np.concatenate(columns), np.concatenate(factors)
        else:
            program.a_matrix_.start_ = [0] * (len(self._names) + 1)
        solver = highspy.Highs()
        solver.silent()
        solver.setOptionValue("small_matrix_value", 1e-12)
        if solver.passModel(program) == highspy.HighsStatus.kError:
            raise UnsupportedModel("the problem's coefficients are beyond the range that HiGHS accepts")
        return solver

    def _drifts(self, condition: Condition) -> Floats:
        drift = self._magnitude.copy()
        for part in condition.parts:
            for row in [part] if isinstance(part, Constraint) else (row for option in part for row in option):
                if row.defines:
                    subject = row.variables[0]
                    inherited = np.abs(np.array(row.factors[1:], float)) @ drift[list(row.variables[1:])]
                    drift[subject] = max(drift[subject], inherited + self._magnitude[subject] + abs(row.bound))
        return drift

    def _add_choice(self, options: Choice) -> None:
        """One binary for two options, and otherwise one for each."""
        first = len(self._names)
        self._names += [f"B_{first + index}" for index in range(1 if len(options) == 2 else len(options))]
        if len(options) != 2:
            self._rows.append((np.arange(first, len(self._names)), np.ones(len(options)), 1.0, 1.0))
        for index, option in enumerate(options):
            for row in option:
                self._add_constraint(row, (first, index) if len(options) == 2 else (first + index, 1))

    def _add_constraint(self, row: Constraint, when: tuple[int, int] | None = None) -> None:
        """With `when`, a binary column and the value at which the row applies, this is the big-M form of the row."""
        columns, places = np.unique(np.array(row.variables, np.int64), return_inverse=True)
        factors: Floats = np.bincount(places, np.array(row.factors, float), len(columns)).astype(float)
        give = self._clearance * float(np.abs(factors) @ self._drift[columns])
        high = float(row.bound) + (row.error or 0.0) + (0.0 if row.defines or row.excess is not None else give)
        low = -np.inf if row.error is None else float(row.bound) - row.error
        reach = np.maximum(factors * self._lower[columns], factors * self._upper[columns]).sum()
        factors = factors * self.scale[columns]
        if when:
            excess = max(reach - high, 0.0) if row.excess is None else row.excess + give
            columns, factors = np.append(columns, when[0]), np.append(factors, excess if when[1] else -excess)
            high += excess * when[1]
        size = float(_power_of_two(np.abs(factors).max(initial=0.0))) if self._clearance else 1.0
        self._rows.append((columns, factors / size, low / size, high / size))


def _power_of_two(magnitude: Floats) -> Floats:
    return np.ldexp(1.0, np.frexp(magnitude)[1])
