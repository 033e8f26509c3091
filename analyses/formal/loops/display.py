"""Reachable sets and paths, as plots and tables."""

import math

import numpy as np

from analyses.claims.argument import Witness
from analyses.claims.kripke import Kripke
from analyses.claims.loop import ClosedLoop
from analyses.evidence import Cell, Plot, Series, Table
from encoders.directed import directed
from encoders.network import Floats

WORK = 2e9  # parts of the initial region times the square of the network's size
MOST_PARTS = 1024
STEPS_AT_ONCE = 64  # the time to bound a graph grows with the square of its steps
MOST_PLOTS = 6


def _initial_parts(loop: ClosedLoop, most: float) -> Floats:
    """[2, parts, states]: a grid that covers the initial region."""
    lower, upper = zip(*loop.initial, strict=True)
    free = np.array([low != high for low, high in loop.initial])
    side = max(1, int(most ** (1 / max(free.sum(), 1))))
    edges = np.linspace(directed(lower, -np.inf), directed(upper, np.inf), side + 1)
    parts = np.array(list(np.ndindex(*np.where(free, side, 1))))
    return np.array([np.take_along_axis(edges, index, axis=0) for index in (parts, np.where(free, parts + 1, side))])


def reachable(loop: ClosedLoop, steps: int) -> tuple[Floats, Floats]:
    """Sound bounds [steps + 1, states] over all paths, from a grid on the initial region."""
    from analyses.engine.bounds import Bounder

    builder, states = loop.unroll(min(steps, STEPS_AT_ONCE), choose_noise=False)
    network = builder.network([term for state in states[1:] for term in state])
    bounder, stages = Bounder(network, loop.controller.arithmetic), math.ceil(steps / STEPS_AT_ONCE)
    boxes = [_initial_parts(loop, min(MOST_PARTS, WORK / stages / network.size**2))[:, :, None]]
    for _ in range(stages):
        bounds = np.array(bounder.outputs(*boxes[-1][:, :, -1]))
        boxes.append(bounds.reshape(*bounds.shape[:2], -1, len(loop.initial)))
    least, most = np.concatenate(boxes, axis=2)[:, :, : steps + 1]
    return least.min(axis=0), most.max(axis=0)


def _label(loop: ClosedLoop, state: int) -> str:
    name, inputs = loop.plant.states[state], loop.controller.inputs
    unit = dict(zip(inputs.names, inputs.units, strict=True)).get(name)
    return f"{name} ({unit})" if unit else name


def _runs(x: Floats, y: Floats, failing: bool) -> list[Series]:
    """Runs [run, step] as one line with gaps. A failing one comes last."""

    def joined(values: Floats) -> list[Cell]:
        return [value for run in values.tolist() for value in (*run, None)]

    sampled = slice(-1 if failing else None)
    series = [Series("line", "simulated runs", joined(x[sampled]), joined(y[sampled]), tone="reference")]
    if failing:
        series.append(Series("line", "failing path", x[-1].tolist(), y[-1].tolist(), tone="bad"))
    return series


def over_time(loop: ClosedLoop, runs: Floats, bounds: tuple[Floats, Floats] | None, failing: bool) -> list[Plot]:
    """`runs` is [run, step, state]."""
    steps, plots = np.arange(runs.shape[1]), []
    for state in range(min(runs.shape[2], MOST_PLOTS)):
        series = _runs(np.broadcast_to(steps, runs.shape[:2]), runs[..., state], failing)
        if bounds:
            low, high = (ends[:, state].tolist() for ends in bounds)
            band = Series("band", "reachable (guaranteed)", list(range(len(steps))), low=low, high=high, tone="good")
            series.insert(0, band)
        plots.append(Plot(f"{loop.plant.states[state]} at each step", series, "step", _label(loop, state)))
    return plots


def in_the_plane(loop: ClosedLoop, runs: Floats, sets: tuple[Floats, Floats] | Kripke, failing: bool) -> Plot:
    """The first two states. The sets are one box a step, or the cells of an abstraction."""
    lower, upper = _cell_boxes(sets) if isinstance(sets, Kripke) else sets
    boxes = np.column_stack([lower[:, 0], upper[:, 0], lower[:, 1], upper[:, 1]])
    boxes = _columns(boxes) if isinstance(sets, Kripke) else boxes[np.isfinite(boxes).all(axis=1)]
    series = [Series("boxes", "reachable (guaranteed)", cells=boxes.tolist(), tone="good")]
    series += _runs(runs[..., 0], runs[..., 1], failing)
    return Plot("Reachable states", series, _label(loop, 0), _label(loop, 1))


def _cell_boxes(structure: Kripke) -> tuple[Floats, Floats]:
    cells = np.array(list(structure.labels))
    return cells * structure.widths, (cells + 1) * structure.widths


def _columns(cells: Floats) -> Floats:
    """Cells that are stacked on each other, as one box."""
    cells = np.unique(cells, axis=0)
    starts = np.append(True, (cells[1:, 0] != cells[:-1, 0]) | (cells[1:, 2] != cells[:-1, 3]))
    return np.column_stack([cells[starts, :3], cells[np.roll(starts, -1), 3]])


def path_table(loop: ClosedLoop, path: Witness, steps: int, end: int) -> Table:
    signals = loop.simulate([path], steps)
    rows: list[list[Cell]] = [
        [step, *(float(f"{values[0, step]:.7g}") if step < values.shape[1] else None for values in signals.values())]
        for step in range(end + 1)
    ]
    note = "Replayed with the controller on onnxruntime and the plant in float64."
    return Table("Counterexample", ["Step", *signals], rows, note)
