"""Checks a flow's certificate: a tree that halves the initial box, with a step size at each leaf; or a grid."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from analyses.proofs.flows.cells import TooManyCells, cells_prove
from analyses.proofs.flows.flow import Flow, initial_box
from analyses.proofs.flows.flowpipe import PARTS_AT_ONCE, Flowpipe
from analyses.proofs.reader import require
from encoders.network import Arithmetic, Floats

MAGIC = b"flowpipe 1\n"
LEAF = 128  # plus the binary logarithm of its substeps. A lower byte names the state to halve
MOST_SUBSTEPS = 2**16  # of one path, in all
GRID_MAGIC = b"flow grid 1\n"
LARGEST_EXPONENT = 100
MOST_NODES = 2**21


def halves(box: Floats, state: int | np.intp) -> tuple[Floats, Floats]:
    """Of boxes [..., 2, states]. They share a face, so they cover the box however its middle is rounded."""
    lower, upper = box.copy(), box.copy()
    lower[..., 1, state] = upper[..., 0, state] = box[..., state].mean(axis=-1)
    return lower, upper


def leaves(flow: Flow, certificate: bytes) -> dict[int, list[Floats]]:
    """Boxes that cover the initial one, by their substeps a period."""
    require(certificate.startswith(MAGIC), "it is not the certificate of a flowpipe, in a known version")
    require(len(certificate) <= MOST_NODES, f"it has more than {MOST_NODES:,} nodes")
    pending, found = [initial_box(flow)], defaultdict[int, list[Floats]](list)
    for node in certificate[len(MAGIC) :]:
        require(pending, "the certificate goes on after the proof has ended")
        if node < LEAF:
            require(node < len(flow.initial), "it halves a state that does not exist")
            pending += reversed(halves(pending.pop(), node))
        else:
            require(flow.steps << (node - LEAF) <= MOST_SUBSTEPS, f"a path has more than {MOST_SUBSTEPS:,} steps")
            found[1 << (node - LEAF)].append(pending.pop())
    require(not pending, "the certificate ends before the proof does")
    return found


def check_flow(
    flow: Flow, arithmetic: Arithmetic, certificate: bytes, deadline: float, spread: Callable[..., Iterable[int]] = map
) -> None:
    """Return only if the certificate proves the requirement. `spread` is a `map`, perhaps over processes."""
    if certificate.startswith(GRID_MAGIC):
        _check_grid(Flowpipe(flow, arithmetic, deadline), certificate[len(GRID_MAGIC) :])
        return
    tasks = [
        (substeps, np.array(boxes[first : first + PARTS_AT_ONCE]))
        for substeps, boxes in leaves(flow, certificate).items()
        for first in range(0, len(boxes), PARTS_AT_ONCE)
    ]
    proved = (spread if tasks[3:] else map)(partial(_count_proved, flow, arithmetic, deadline), tasks)
    require(list(proved) == [len(boxes) for _, boxes in tasks], "a part's flowpipe does not meet the requirement")


def _check_grid(pipe: Flowpipe, body: bytes) -> None:
    """Signed bytes: the binary logarithms of the substeps, and of each state's cell width."""
    require(len(body) == 1 + len(pipe.flow.initial), "its grid does not fit the states")
    halvings, *exponents = np.frombuffer(body, np.int8).tolist()
    require(halvings >= 0 and 1 << halvings <= MOST_SUBSTEPS, f"a period has more than {MOST_SUBSTEPS:,} steps")
    require(max(map(abs, exponents)) <= LARGEST_EXPONENT, "its cells are too wide or too narrow")
    try:
        require(cells_prove(pipe, exponents, 1 << halvings), "a cell's flowpipe does not meet the requirement")
    except TooManyCells:
        require(False, "its grid has too many cells")


def _count_proved(flow: Flow, arithmetic: Arithmetic, deadline: float, task: tuple[int, Floats]) -> int:
    substeps, boxes = task
    return int(Flowpipe(flow, arithmetic, deadline).proves(boxes, substeps).sum())
