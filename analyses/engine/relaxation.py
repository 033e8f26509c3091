"""A ReLU network's triangle relaxation (Ehlers, ATVA 2017) as a linear program. It only proposes hints and splits."""

from dataclasses import dataclass

import highspy
import numpy as np
from scipy.sparse import csr_array, vstack

from analyses.engine.kernels.layout import Domain, Ints, Slots
from analyses.engine.target import Target
from encoders.network import Affine, Floats, Neurons

ON, OFF = 1, -1
NEGLIGIBLE = 1e-7  # HiGHS's tolerances
PLAY = 1e-3  # a split leaves this share of the triangle's height, so that the duals use only the splits they need

_Block = tuple[csr_array, Floats, Floats]  # rows, and their lower and upper limits


@dataclass(frozen=True)
class Refutation:
    """No violation has the pivots on these sides. A backward pass with the hints shows that."""

    sides: Ints  # by pivot: ON, OFF, or 0 where it plays no part
    weights: Floats  # by row of the case
    on_relu: Floats  # by slot: the ReLU's coefficient in that pass
    on_operand: Floats  # by slot: what the ReLU and its split pass on to the operand


class Relaxation:
    """Minimises the largest row of one case. There is a column for each neuron, and a last one for that margin.

    A split adds no row: `relu(z) <= 0` says that a ReLU is off, and `relu(z) - z <= 0` that it is on.
    """

    def __init__(self, target: Target, domain: Domain, slots: Slots, case: int) -> None:
        self._slots, self._columns = slots, target.packed.size + 1
        self._sides, self._operands = np.zeros(slots.count, np.int64), target.packed.first[slots.neuron]
        left, right = domain.low[self._operands], domain.high[self._operands]
        self._chord = right / (right - left)
        self._play = PLAY * self._chord * -left
        blocks = [
            self._against_operands(slots.neuron, self._operands, 1.0, 0.0, np.inf),
            self._against_operands(slots.neuron, self._operands, self._chord, -np.inf, -self._chord * left),
            *self._linear_neurons(target, domain),
            self._case_rows(target, case),
        ]
        self._row_count, self._matrix = len(blocks[-1][1]), vstack([block[0] for block in blocks], format="csr")
        low, high = np.full((2, self._columns), [[-np.inf], [np.inf]])
        inputs, dead = np.arange(target.packed.input_count + 1), np.flatnonzero(domain.live == 0)
        low[inputs], high[inputs], low[slots.neuron] = domain.low[inputs], domain.high[inputs], 0.0
        low[dead] = high[dead] = 0.0
        self._solver, matrix = highspy.Highs(), self._matrix
        self._solver.silent()
        self._solver.setOptionValue("presolve", "off")
        self._solver.addVars(self._columns, low, high)
        self._solver.changeColCost(self._columns - 1, 1.0)
        least, most = (np.concatenate([block[end] for block in blocks]) for end in (1, 2))
        self._solver.addRows(matrix.shape[0], least, most, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)

    def solve(self, sides: Ints) -> Refutation | Floats | None:
        """For these sides of the pivots: a refutation, or the neurons' values in a relaxed violation, or nothing."""
        solver, of_slots = self._solver, sides[self._slots.first_pivot]
        for slot in np.flatnonzero(of_slots != self._sides).tolist():
            solver.changeColBounds(self._slots.neuron[slot], 0.0, self._play[slot] if of_slots[slot] == OFF else np.inf)
            solver.changeRowBounds(slot, 0.0, self._play[slot] if of_slots[slot] == ON else np.inf)
        self._sides = of_slots
        solver.run()
        if solver.getModelStatus() == highspy.HighsModelStatus.kUnknown:  # a worn basis
            solver.clearSolver()
            solver.run()
        if solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
            _, has_ray, ray = solver.getDualRay()  # type: ignore[attr-defined]
            return self._refutation(np.array(ray) / np.abs(ray).max()) if has_ray else None
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        if solver.getObjectiveValue() > NEGLIGIBLE:
            return self._refutation(np.array(solver.getSolution().row_dual))
        return np.array(solver.getSolution().col_value)

    def _refutation(self, duals: Floats) -> Refutation:
        slots, sides = self._slots, np.zeros(self._slots.pivot_count, np.int64)
        of_operand, of_chord = duals[: 2 * slots.count].reshape(2, -1)
        of_zero = -(duals @ self._matrix)[slots.neuron]
        is_used = np.where(self._sides == ON, of_operand, of_zero) < -NEGLIGIBLE
        sides[slots.first_pivot[is_used]] = self._sides[is_used]
        weights = np.maximum(-duals[-self._row_count :], 0.0)
        return Refutation(sides, weights, of_operand + of_chord + of_zero, of_operand + of_chord * self._chord)

    def _rows(self, neurons: Neurons, amounts: Floats) -> csr_array:
        """From two arrays [row, term]."""
        row, term = np.nonzero(amounts)
        return csr_array((amounts[row, term], (row, neurons[row, term])), shape=(len(neurons), self._columns))

    def _against_operands(
        self, relus: Neurons, operands: Neurons, slope: Floats | float, low: float, high: Floats | float
    ) -> _Block:
        """`low <= relu - slope * operand <= high`."""
        ones = np.ones(len(relus))
        rows = self._rows(np.column_stack([relus, operands]), np.column_stack([ones, -slope * ones]))
        return rows, low * ones, high * ones

    def _linear_neurons(self, target: Target, domain: Domain) -> list[_Block]:
        """Affine neurons, within their errors, and ReLUs that are always on."""
        blocks = []
        for layer, start in zip(target.network.layers, target.network.starts, strict=False):
            neurons = np.arange(start, start + layer.size)
            if isinstance(layer, Affine):
                groups, channels, width = layer.weights.shape
                weights = np.tile(layer.weights.reshape(-1, width), (len(layer.operands) // groups, 1))
                named = np.column_stack([neurons, layer.operands.repeat(channels, axis=0)])
                rows = self._rows(named, np.column_stack([np.ones(layer.size), -weights]))
                blocks.append((rows, layer.bias - domain.error[neurons], layer.bias + domain.error[neurons]))
            else:
                is_on = domain.low[layer.operands] >= 0
                blocks.append(self._against_operands(neurons[is_on], layer.operands[is_on], 1.0, 0.0, 0.0))
        return blocks

    def _case_rows(self, target: Target, case: int) -> _Block:
        """`row - margin <= 0`."""
        rows, (first, end) = target.rows, target.rows.case_start[case : case + 2]
        matrix = np.zeros((end - first, self._columns))
        owner = np.arange(end - first).repeat(np.diff(rows.term_start[first : end + 1]))
        terms = slice(rows.term_start[first], rows.term_start[end])
        np.add.at(matrix, (owner, rows.neuron[terms]), rows.coefficient[terms])
        matrix[:, -1] = -1.0
        return csr_array(matrix), np.full(end - first, -np.inf), -rows.constant[first:end]
