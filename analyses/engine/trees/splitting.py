"""Chooses a neuron to split, where the inequalities on the trees' sums let cells through that hold no violation."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np

from analyses.proofs.trees.rows import Impossible, Scene
from encoders.network import Elementwise, Ensemble, Product
from specs.query import Case

NARROWEST = 2.0**-20  # of a neuron's range in the whole region

Split = tuple[int, float]


def choose_split(whole: Scene, scene: Scene, case: Case, at_cells: Scene | None) -> Split | None:
    """A neuron and a point in its range, unless no split would help. `at_cells` confines the features to those cells.

    If intervals cannot rule the cells out even so, with every sum known, then only splitting inputs can help.
    """
    in_rows = [neuron for row in case for neuron in scene.expand(scene.on_neurons(row)[0]).atoms]
    if at_cells is None or _is_ruled_out(at_cells, case):
        known, functions = scene.known, _first_functions(scene, in_rows)
        reach = {operand: known.high[neuron] - known.low[neuron] for neuron, operand in functions}
        if split := _best(whole, scene, reach):
            return split
    inputs = _inputs_behind(scene, [*in_rows, *_mixed_atoms(scene)])
    return _best(whole, scene, {neuron: _kept(whole, scene, neuron) for neuron in inputs})


def _is_ruled_out(scene: Scene, case: Case) -> bool:
    try:
        scene.inequalities(case)
    except Impossible:
        return True
    return False


def _kept(whole: Scene, scene: Scene, neuron: int) -> float:
    now, first = (each.known.high[neuron] - each.known.low[neuron] for each in (scene, whole))
    return float(np.nan_to_num(now / first))


def _best(whole: Scene, scene: Scene, scores: dict[int, float]) -> Split | None:
    if not (wide := [neuron for neuron in scores if _kept(whole, scene, neuron) > NARROWEST]):
        return None
    neuron = max(wide, key=scores.__getitem__)
    return neuron, float(scene.known.low[neuron] / 2 + scene.known.high[neuron] / 2)


def _behind(scene: Scene, atoms: Iterable[int]) -> Iterator[tuple[int, int, list[int]]]:
    """Each function and product behind these atoms, back to the trees: neuron, operand and the operand's atoms."""
    waiting = sorted(seen := set(atoms))
    while waiting:
        layer, index = scene.place(neuron := waiting.pop())
        for operand in np.ravel(layer.operands[index]).tolist() if isinstance(layer, Elementwise | Product) else ():
            inner = list(scene.expand({operand: Fraction(1)}).atoms)
            waiting += sorted(set(inner) - seen)
            seen.update(inner)
            yield neuron, operand, inner


def _first_functions(scene: Scene, atoms: list[int]) -> Iterator[tuple[int, int]]:
    """Those whose operand is linear in the sums and inputs, each with that operand."""
    for neuron, operand, inner in _behind(scene, atoms):
        if all(isinstance(scene.place(atom)[0], Ensemble | None) for atom in inner):
            yield neuron, operand


def _mixed_atoms(scene: Scene) -> list[int]:
    """The atoms of the features that are more than one input, scaled."""
    count = scene.network.input_count
    operands = {n for layer in scene.network.layers if isinstance(layer, Ensemble) for n in layer.operands.tolist()}
    forms = [scene.expand({neuron: Fraction(1)}).atoms for neuron in sorted(operands) if neuron > count]
    return [neuron for atoms in forms if len(atoms) > 1 or max(atoms, default=0) > count for neuron in atoms]


def _inputs_behind(scene: Scene, atoms: list[int]) -> list[int]:
    found = {*atoms, *(atom for _, _, inner in _behind(scene, atoms) for atom in inner)}
    return sorted(neuron for neuron in found if neuron <= scene.network.input_count)
