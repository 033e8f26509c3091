"""Looks for a grid on whose cells a flowpipe proves the requirement."""

import time
from dataclasses import dataclass

import numpy as np

from analyses.engine.decision import Confirm, Decision, Options
from analyses.formal.loops.abstraction import REFINEMENTS, first_widths
from analyses.formal.loops.sampling import Simulator
from analyses.proofs.flows.cells import TooManyCells, cells_prove
from analyses.proofs.flows.certificate import GRID_MAGIC, LARGEST_EXPONENT
from analyses.proofs.flows.flow import Flow
from analyses.proofs.flows.flowpipe import Flowpipe, Slice
from encoders.network import Floats

METHOD = "flowpipes from the cells of a grid"


@dataclass
class Gridder:
    """Halves the cells each time, and the steps of integration every second time."""

    flow: Flow
    simulator: Simulator
    note: str = "no grid of a workable size is fine enough"  # where it fails
    boxes: Floats | None = None  # [2, boxes, states]: once it is proved, they cover all that is reached

    def __call__(self, confirm: Confirm, options: Options) -> Decision:
        flow, followed = self.flow, 0
        pipe = Flowpipe(flow, options.arithmetic, time.time() + options.timeout)
        coarsest = np.log2(first_widths(self.simulator)).astype(int)
        boxes: list[Floats] = []

        def watch(step: int, slices: list[Slice]) -> None:
            nonlocal followed
            if (followed := followed + len(slices[0].states.centre)) > (options.budget or np.inf):
                raise TimeoutError
            ends = np.array([each.states.bounds for each in slices])[..., :-1]
            boxes.append(np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)]))

        try:
            for level in range(REFINEMENTS):
                exponents = (coarsest - level).clip(-LARGEST_EXPONENT, LARGEST_EXPONENT).tolist()
                halvings = level // 2 if flow.rates else 0
                boxes.clear()
                if cells_prove(pipe, exponents, 1 << halvings, watch):
                    self.boxes = np.concatenate(boxes, axis=1) if boxes else None
                    certificate = GRID_MAGIC + np.array([halvings, *exponents], np.int8).tobytes()
                    return Decision(
                        "holds", METHOD, subproblems=followed, certificate=certificate if options.certify else None
                    )
        except TimeoutError:
            return Decision("timeout", METHOD, subproblems=followed)
        except TooManyCells:
            pass
        return Decision("undecided", METHOD, subproblems=followed, note=self.note)
