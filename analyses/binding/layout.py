"""Puts a plan's variables, which are in the order of the ports, at the elements of each port."""

from collections.abc import Sequence

import numpy as np

from analyses.binding.ports import Contradiction
from analyses.binding.quantities import Quantities
from encoders.axes import shape_text
from encoders.runtime import Port
from encoders.spans import consecutive
from specs.plan.models import Variable


def laid_out(variables: list[Variable], ports: Sequence[Port], letter: str) -> Quantities:
    """In row-major order, except that one group for each entry of a port's last axis takes turns with the others.

    So `speed` and `gap`, each of size T, are the two features of a port [1, T, 2]. `letter` starts the default names.
    """
    quantities = Quantities.of(variables)
    usual = tuple(f"{letter}_{index}" for index in range(len(quantities)))
    if quantities.names != usual and set(quantities.names) == set(usual):
        name, there = next(pair for pair in zip(quantities.names, usual, strict=True) if pair[0] != pair[1])
        raise Contradiction(f"'{name}' is listed where the file has {there}; list them in order, or rename them")
    size_at = {span.start: span.stop - span.start for span in consecutive(each.size for each in variables)}
    order = np.arange(len(quantities))
    for port, span in zip(ports, consecutive(port.size for port in ports), strict=True):
        axes = [length for length in port.shape if length > 1]
        if len(axes) < 2:
            continue
        size = port.size // axes[-1]
        if all(size_at.get(start) == size for start in range(span.start, span.stop, size)):
            if axes[0] == axes[-1]:
                cause = f"the groups of '{port.name}' {shape_text(port.shape)} could follow its first axis or its last"
                raise Contradiction(f"{cause}; list each element by a name of its own")
            order[span] = order[span].reshape(axes[-1], size).T.ravel()
    return quantities if (np.diff(order) == 1).all() else quantities.at(order.tolist())
