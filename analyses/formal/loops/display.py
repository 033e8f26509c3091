"""Reachable sets and paths, as plots and tables."""

import numpy as np

from analyses.evidence import Cell, Plot, Series, Table
from analyses.formal.checks.claim import Witness
from analyses.formal.checks.subject import float_box
from analyses.formal.loops.kripke import Kripke
from analyses.formal.loops.system import System
from encoders.network import Floats

WORK = 2e9  # parts of the initial region times the square of the network's size
MOST_PARTS = 1024
MOST_PLOTS = 6


def reachable(system: System, steps: int) -> tuple[Floats, Floats]:
    """Sound bounds [steps + 1, states] over all paths, from a grid on the initial region."""
    from analyses.formal.bounds import Bounder

    graph, states = system.unroll(steps, choose_noise=False)
    network = graph.network([term for state in states for term in state])
    lower, upper = float_box(system.initial)
    free = upper > lower
    side = max(1, int(min(MOST_PARTS, WORK / network.size**2) ** (1 / max(free.sum(), 1))))
    edges = np.linspace(np.nextafter(lower, -np.inf), np.nextafter(upper, np.inf), side + 1)
    parts = np.array(list(np.ndindex(*np.where(free, side, 1))))
    ends = (np.take_along_axis(edges, index, axis=0) for index in (parts, np.where(free, parts + 1, side)))
    least, most = Bounder(network, system.controller.arithmetic).outputs(*ends)
    return least.min(axis=0).reshape(steps + 1, -1), most.max(axis=0).reshape(steps + 1, -1)


def _label(system: System, state: int) -> str:
    name, inputs = system.plant.states[state], system.controller.inputs
    unit = dict(zip(inputs.names, inputs.units, strict=True)).get(name)
    return f"{name} ({unit})" if unit else name


def _runs(x: Floats, y: Floats, failing: bool) -> list[Series]:
    """Runs [run, step] as one line with gaps. A failing one comes last."""

    def joined(values: Floats) -> list[Cell]:
        return [value for run in values.tolist() for value in (*run, None)]

    sampled = slice(len(y) - failing)
    series = [Series("line", "simulated runs", joined(x[sampled]), joined(y[sampled]), tone="reference")]
    return series + [Series("line", "failing path", x[-1].tolist(), y[-1].tolist(), tone="bad")] * failing


def over_time(system: System, runs: Floats, bounds: tuple[Floats, Floats] | None, failing: bool) -> list[Plot]:
    """`runs` is [run, step, state]."""
    steps, plots = np.arange(runs.shape[1]), []
    for state in range(min(runs.shape[2], MOST_PLOTS)):
        series = _runs(np.broadcast_to(steps, runs.shape[:2]), runs[..., state], failing)
        if bounds:
            low, high = (ends[:, state].tolist() for ends in bounds)
            series.insert(
                0, Series("band", "reachable (guaranteed)", list(range(len(steps))), low=low, high=high, tone="good")
            )
        plots.append(Plot(f"{system.plant.states[state]} at each step", series, "step", _label(system, state)))
    return plots


def in_the_plane(system: System, runs: Floats, sets: tuple[Floats, Floats] | Kripke, failing: bool) -> Plot:
    """The first two states. The sets are one box a step, or the cells of an abstraction."""
    lower, upper = sets.boxes() if isinstance(sets, Kripke) else sets
    boxes = np.column_stack([lower[:, 0], upper[:, 0], lower[:, 1], upper[:, 1]])
    boxes = _columns(boxes) if isinstance(sets, Kripke) else boxes[np.isfinite(boxes).all(axis=1)]
    series = [Series("boxes", "reachable (guaranteed)", cells=boxes.tolist(), tone="good")]
    return Plot(
        "Reachable states", series + _runs(runs[..., 0], runs[..., 1], failing), _label(system, 0), _label(system, 1)
    )


def _columns(cells: Floats) -> Floats:
    """Cells that are stacked on each other, as one box."""
    cells = np.unique(cells, axis=0)
    starts = np.append(True, (cells[1:, 0] != cells[:-1, 0]) | (cells[1:, 2] != cells[:-1, 3]))
    return np.column_stack([cells[starts, :3], cells[np.roll(starts, -1), 3]])


def path_table(system: System, path: Witness, steps: int, end: int) -> Table:
    signals = system.simulate([path], steps)
    rows: list[list[Cell]] = [
        [step, *(float(f"{values[0, step]:.7g}") if step < values.shape[1] else None for values in signals.values())]
        for step in range(end + 1)
    ]
    note = "Replayed with the controller on onnxruntime and the plant in float64."
    return Table("Counterexample", ["Step", *signals], rows, note)
