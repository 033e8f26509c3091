"""From a cell for each feature back to an input that the runtime can be given."""

from fractions import Fraction

import numpy as np

from analyses.proofs.trees.cells import Cells, Ints
from analyses.proofs.trees.rows import Inequality, Scene, Term
from encoders.functions import WHOLE_THRESHOLDS
from encoders.network import Floats


def cell_ends(cells: Cells, picked: Ints) -> tuple[Floats, Floats]:
    bottom = cells.bottom[picked]
    return np.where(cells.is_open[picked], np.nextafter(bottom, np.inf), bottom), cells.top[picked]


def _through_rounding(scene: Scene, term: Term) -> tuple[Term, float]:
    """A term over atoms and its constant, where rounding to a whole number counts as no change."""
    atoms, centre, _ = scene.expand(term)
    inner = {n: scene.function(n)[1] for n in atoms if scene.function(n)[0] in WHOLE_THRESHOLDS}
    if not inner:
        return atoms, float(centre)
    atoms, more = _through_rounding(scene, {inner.get(n, n): a for n, a in atoms.items()})
    return atoms, float(centre) + more


def inputs_in(scene: Scene, cells: Cells, picked: Ints, rows: list[Inequality], scores: Floats) -> list[Floats]:
    """Points whose features lie in these cells, as far as those are linear in the inputs.

    `scores` [neuron] has the ensembles' sums there, for the rows that also speak of inputs.
    """
    count, known = scene.network.input_count, scene.known
    low, high = known.low[: count + 1].copy(), known.high[: count + 1].copy()
    neurons, (bottom, top) = cells.neuron[picked], cell_ends(cells, picked)
    is_input = neurons <= count
    low[neurons[is_input]], high[neurons[is_input]] = bottom[is_input], top[is_input]
    slabs: list[tuple[Term, float]] = []
    for index in np.flatnonzero(~is_input & (cells.first < cells.last)).tolist():
        atoms, centre = _through_rounding(scene, {int(neurons[index]): Fraction(1)})
        atoms = {n: a for n, a in atoms.items() if scene.function(n)[0] != "relu"}  # an imputer's, for one
        if len(atoms) == 1 and (neuron := max(atoms)) <= count:
            ends = sorted((end - centre) / float(atoms[neuron]) for end in (bottom[index], top[index]))
            if neuron not in scene.whole or np.ceil(ends[0]) <= ends[1]:
                low[neuron], high[neuron] = np.clip(ends, low[neuron], high[neuron])
        elif atoms and max(atoms) <= count:
            slabs += [(atoms, top[index] - centre), ({n: -a for n, a in atoms.items()}, centre - bottom[index])]
    for atoms, bound in rows:
        if on_inputs := {n: a for n, a in atoms.items() if n <= count}:
            slabs.append((on_inputs, float(bound) - sum(float(a) * scores[n] for n, a in atoms.items() if n > count)))
    middle = low / 2 + high / 2
    points = [middle]
    if any(sum(float(a) * middle[n] for n, a in atoms.items()) >= bound for atoms, bound in slabs):
        points = [*_deepest(low, high, slabs), middle]
    return [_representable(scene, point, low, high)[1:] for point in points]


def _deepest(low: Floats, high: Floats, slabs: list[tuple[Term, float]]) -> list[Floats]:
    """The point of the box that meets every `term <= bound` with most to spare, by linear programming."""
    from scipy.optimize import linprog

    matrix = np.zeros((len(slabs), len(low)))
    for row, (atoms, _) in zip(matrix, slabs, strict=True):
        row[list(atoms)] = list(map(float, atoms.values()))
    radius, middle = (high - low) / 2, low / 2 + high / 2
    scale = np.maximum(abs(matrix) @ radius, 1e-300)
    room = (np.array([bound for _, bound in slabs]) - matrix @ middle) / scale
    sides = np.column_stack([matrix * radius / scale[:, None], np.ones(len(slabs))])
    goal = np.append(np.zeros(len(low)), -1.0)
    found = linprog(goal, sides, np.clip(room, -1e6, 1e6), bounds=[*[(-1, 1)] * len(low), (None, 1)])
    if found.x is None:
        return []
    # A point on a face of the box may leave its cell when it is scaled, so one a little inside comes first.
    return [middle + share * radius * found.x[:-1] for share in (1 - max(found.x[-1], 0) / 2, 1.0)]


def _representable(scene: Scene, point: Floats, low: Floats, high: Floats) -> Floats:
    """The nearest value of the model's type, or the one beside it if only that lies in the range."""
    whole = list(scene.whole)
    point[whole] = np.clip(np.rint(point[whole]), np.ceil(low[whole]), np.floor(high[whole]))
    near = point.astype(scene.network.element_type)
    near = np.where(near < low, np.nextafter(near, np.inf), near)
    return np.where(near > high, np.nextafter(near, -np.inf), near).astype(np.float64)
