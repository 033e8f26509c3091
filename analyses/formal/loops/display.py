"""Reachable sets and paths, as plots and tables."""

from fractions import Fraction
from operator import eq

import numpy as np

from analyses.claims.argument import Witness
from analyses.claims.kripke import Kripke
from analyses.claims.loop import ClosedLoop
from analyses.evidence import Cell, Plot, Series, Table
from analyses.limits import limit_lines, limits
from analyses.proofs.flows.breach import Breach
from analyses.proofs.flows.cells import Cells, touched
from encoders.network import Floats
from specs.expressions.tree import Name, Number, names

MOST_PLOTS = 6
SHOWN_CELLS = 64  # across each state
REACHABLE = "reachable (guaranteed)"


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


def plots(
    loop: ClosedLoop, runs: Floats, steps: int, tube: Floats | None, boxes: Floats | None, *, failing: bool
) -> list[Plot]:
    """`runs` is [run, instant, state], `tube` [2, spans, states] and `boxes` [boxes, 4], of the first two states."""
    count, named = len(loop.initial), {name for each in loop.conditions for name in names(each)}
    steady = (Number(Fraction()),) * count if loop.plant.continuous else map(Name, loop.plant.states)
    moving = [state for state, same in enumerate(map(eq, loop.plant.updates.values(), steady)) if not same]
    shown = sorted(sorted(moving, key=lambda state: loop.plant.states[state] not in named)[:MOST_PLOTS])
    found = [_over_time(loop, runs, steps, tube, state, failing) for state in shown]
    if tube is not None and count > 1:
        boxes = tube[..., :2].transpose(1, 2, 0).reshape(-1, 4)
    if boxes is None or count == 1:
        return found
    series = [Series("boxes", REACHABLE, cells=boxes[np.isfinite(boxes).all(axis=1)].tolist(), tone="good")]
    series += _runs(runs[..., 0], runs[..., 1], failing)
    series += limit_lines(loop.safe, loop.plant.states[0], "vline") + limit_lines(loop.safe, loop.plant.states[1])
    return [Plot("Reachable states", series, _label(loop, 0), _label(loop, 1)), *found]


def _over_time(loop: ClosedLoop, runs: Floats, steps: int, tube: Floats | None, state: int, failing: bool) -> Plot:
    name, continuous, note = loop.plant.states[state], loop.plant.continuous, ""
    instants = loop.plant.times(steps, (runs.shape[1] - 1) // steps) if continuous else np.arange(steps + 1)
    series = _runs(np.broadcast_to(instants, runs.shape[:2]), runs[..., state], failing)
    if tube is not None:
        known = int(np.isfinite(tube[..., state]).all(axis=0).cumprod().sum())
        low, high = tube[:, :known, state].repeat(1 + continuous, axis=1).tolist()
        along = instants[: known + 1].repeat(2)[1:-1] if continuous else instants[:known]
        series.insert(0, Series("band", REACHABLE, along.tolist(), low=low, high=high, tone="good"))
        if known < tube.shape[1]:
            note = "The band ends where every path has arrived, or where its bounds grow too wide to say anything."
    for key, condition in (("safe", loop.safe), ("reach", loop.goal), ("at_end", loop.at_end)):
        if condition is not None and (levels := sorted(set(limits(condition, name)))):
            series.append(Series("hline", f"limit in {key}", y=[*levels], tone="bad" if key == "safe" else "unknown"))
    title, axis = (f"{name} over time", "time") if continuous else (f"{name} at each step", "step")
    return Plot(title, series, axis, _label(loop, state), note)


def cell_boxes(structure: Kripke) -> Floats | None:
    if len(structure.widths) == 1:
        return None
    return _boxes(np.array(list(structure.labels))[:, :2], np.array(structure.widths[:2]))


def covering(boxes: Floats) -> Floats | None:
    """A few boxes that cover the first two states of many [2, boxes, states]."""
    if boxes.shape[2] == 1:
        return None
    widths = np.ptp(boxes[..., :2], axis=(0, 1)) / SHOWN_CELLS
    return _boxes(touched(boxes[..., :2] / widths), widths)


def _boxes(cells: Cells, widths: Floats) -> Floats:
    return _columns(np.stack([cells * widths, (cells + 1) * widths], axis=2).reshape(-1, 4))


def _columns(cells: Floats) -> Floats:
    """Cells that are stacked on each other, as one box."""
    cells = np.unique(cells, axis=0)
    starts = np.append(True, (cells[1:, 0] != cells[:-1, 0]) | (cells[1:, 2] != cells[:-1, 3]))
    return np.column_stack([cells[starts, :3], cells[np.roll(starts, -1), 3]])


def _rows(signals: dict[str, Floats], end: int) -> list[list[Cell]]:
    """Of the first run, up to and including a step."""
    return [
        [float(f"{values[0, step]:.7g}") if step < values.shape[1] else None for values in signals.values()]
        for step in range(end + 1)
    ]


def path_table(loop: ClosedLoop, path: Witness, steps: int, end: int) -> Table:
    signals = loop.simulate([path], steps)
    rows: list[list[Cell]] = [[step, *row] for step, row in enumerate(_rows(signals, end))]
    note = "Replayed with the controller on onnxruntime and the plant in float64."
    return Table("Counterexample", ["Step", *signals], rows, note)


def breach_table(loop: ClosedLoop, path: Witness, steps: int, breach: Breach, substeps: int) -> Table:
    """The samples before the breach, and then its own state."""
    signals, period = loop.simulate([path], steps, substeps), loop.plant.period
    signals |= {name: signals[name][:, ::substeps] for name in loop.plant.states}
    before = _rows(signals, -(-breach.time // period) - 1)
    rows: list[list[Cell]] = [[float(step * period), *row] for step, row in enumerate(before)]
    last = [float(f"{value:.7g}") for value in breach.state]
    rows.append([float(breach.time), *last, *[None] * (len(signals) - len(last))])
    note = (
        "The samples are simulated, with the controller on onnxruntime. The last row is the middle of an enclosure "
        "from validated integration, all of which breaks the requirement."
    )
    return Table("Counterexample", ["Time", *signals], rows, note)
