"""Branches and loops whose course does not depend on the inputs. Loops are unrolled."""

from collections.abc import Sequence

import numpy as np

from encoders.lowering.node import Lowering, Node, Tensor


def branch(node: Node) -> list[Tensor]:
    """Constant condition."""
    otherwise, then = node.attribute("else_branch"), node.attribute("then_branch")
    return node.lower_subgraph(then if node.constant(0).item() else otherwise, [])


def loop(node: Node) -> list[Tensor]:
    """The number of steps must not depend on the inputs."""
    body, most = node.attribute("body"), node.constant(0, np.array(np.inf)).item()
    going = Tensor(node.constant(1, np.array(True)))
    carried = [node.tensor(index) for index in range(2, len(node.operands))]
    history: list[Sequence[Tensor]] = []
    while len(history) < most and going.array.item():
        node.take_steps(1)
        going, *results = node.lower_subgraph(body, [Tensor(np.array(len(history), np.int64)), going, *carried])
        if going.variable:
            node.refuse("the number of its steps depends on the inputs")
        carried = results[: len(carried)]
        history.append(results[len(carried) :])
    return carried + [_stacked(node, steps, 0) for steps in zip(*history, strict=True)]


def scan(node: Node) -> list[Tensor]:
    """From operator set 9."""
    if node.opset < 9:
        node.refuse("Scan is supported from operator set 9")
    body, count = node.attribute("body"), node.attribute("num_scan_inputs")
    tensors = [node.tensor(index) for index in range(len(node.operands))]
    carried, history = tensors[:-count], []
    sequences = [
        [Tensor(np.asarray(x), tensor.variable) for x in np.moveaxis(tensor.array, axis, 0)[::step]]
        for tensor, axis, step in zip(tensors[-count:], *_axes_and_steps(node, "input", count), strict=True)
    ]
    node.take_steps(len(sequences[0]))
    for samples in zip(*sequences, strict=True):
        results = node.lower_subgraph(body, [*carried, *samples])
        carried = results[: len(carried)]
        history.append(results[len(carried) :])
    axes, directions = _axes_and_steps(node, "output", len(body.output) - len(carried))
    outputs = zip(zip(*history, strict=True), axes, directions, strict=False)
    return carried + [_stacked(node, steps[::step], axis) for steps, axis, step in outputs]


def _axes_and_steps(node: Node, side: str, count: int) -> tuple[list[int], list[int]]:
    """For each scanned input or output, the axis along which it runs, and its step: 1 or -1."""
    axes, backwards = (node.attribute(f"scan_{side}_{what}") or [0] * count for what in ("axes", "directions"))
    return axes, [-1 if flag else 1 for flag in backwards]


def _stacked(node: Node, steps: Sequence[Tensor], axis: int) -> Tensor:
    variable = any(step.variable for step in steps)
    return Tensor(np.stack([node.as_neurons(step) if variable else step.array for step in steps], axis), variable)


OPERATORS: dict[str, Lowering] = {"If": branch, "Loop": loop, "Scan": scan}
