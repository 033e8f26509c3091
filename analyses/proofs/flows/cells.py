"""Follows a loop over the cells of a grid: each step starts afresh from the cells that the last one touched.

That forgets how the states depend on each other, but it merges paths, so switching commands do not multiply the work.
Widths are powers of two, which keeps the borders exact.
"""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from analyses.parallel import spans
from analyses.proofs.flows.flowpipe import Flowpipe, Slice
from encoders.network import Floats

MOST_CELLS = 2_000_000  # that are followed, in all
MOST_TOUCHED = 5_000_000  # in one step, with repeats
LARGEST_INDEX = 2**40
CELLS_AT_ONCE = 256

Cells = NDArray[np.int64]  # [cells, states]


class TooManyCells(Exception):
    pass


@np.errstate(all="ignore")
def cells_prove(
    pipe: Flowpipe, exponents: Sequence[int], substeps: int, watch: Callable[[int, list[Slice]], None] | None = None
) -> bool:
    """Whether the requirement holds on a grid whose widths are 2 to these powers. `watch` sees each step's slices.

    Where only `safe` is required and nothing depends on the time, a cell need be followed only when it is first met.
    """
    flow, widths = pipe.flow, 2.0 ** np.array(exponents)
    cells, seen, followed = touched(pipe.initial[:, None] / widths), set[bytes](), 0
    for step in count():
        if flow.is_timeless and not flow.goal:
            cells = cells[[cell.tobytes() not in seen for cell in cells]]
            seen.update(cell.tobytes() for cell in cells)
        if (followed := followed + len(cells)) > MOST_CELLS:
            raise TooManyCells
        is_last, reached = step == flow.steps and not (flow.for_ever and flow.is_timeless and not flow.goal), []
        for span in spans(len(cells), CELLS_AT_ONCE):
            now = pipe.start(cells[span] * widths, (cells[span] + 1) * widths, step)
            if not pipe.meets(flow.safe, now).all() or (
                is_last and flow.at_end and not pipe.meets(flow.at_end, now).all()
            ):
                return False
            going = ~pipe.meets(flow.goal, now) if flow.goal else np.ones(len(cells[span]), bool)
            if is_last and (flow.goal or flow.for_ever) and going.any():
                return False
            if not is_last and going.any():
                slices = list(pipe.period(now._replace(states=now.states.parts(going)), substeps))
                if not all(pipe.meets(flow.safe, each).all() for each in slices):
                    return False
                reached.append(np.array(slices[-1].states.bounds)[..., :-1] / widths)
                if watch:
                    watch(step + 1, slices)
        if not reached:
            break
        cells = touched(np.concatenate(reached, axis=1))
    return True


def touched(boxes: Floats) -> Cells:
    """The closed cells of width 1 that cover these boxes [2, boxes, states]."""
    if not (abs(boxes) < LARGEST_INDEX).all():
        raise TooManyCells
    first = np.floor(boxes[0])
    sides = np.maximum(np.ceil(boxes[1]) - first, 1)
    if sides.prod(axis=1).sum() > MOST_TOUCHED:
        raise TooManyCells
    sizes = sides.prod(axis=1).astype(np.int64)
    owners = np.arange(len(sizes)).repeat(sizes)
    places, cells = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners], first.astype(np.int64)[owners]
    for state, side in enumerate(sides.astype(np.int64).T):
        places, offsets = np.divmod(places, side[owners])
        cells[:, state] += offsets
    cells = cells[np.lexsort(cells.T)]
    return cells[np.append(True, np.diff(cells, axis=0).any(axis=1))]
