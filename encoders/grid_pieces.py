"""Cuts a model at its quantised tensors, so that the kernels that read each one can be tried over its whole grid.

On the model's own inputs a coarse grid may hold only zeros, and one near-tie excuses a gap in all later layers.
Each side of a cut gets the missing half of a QuantizeLinear and DequantizeLinear pair, so onnxruntime fuses as before.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from encoders.importer import Lowered, lower
from encoders.network import Floats
from encoders.operators.quantised import GridCut
from encoders.pieces import declaration, model_of_nodes
from encoders.protobuf import messages, set_outputs
from encoders.runtime import Port, Runtime, Sessions

# Shares of a grid, around its zero point. Values from all of it may saturate the next grid, which would hide a gap.
SPREADS = 2.0 ** -np.arange(8)


class GridPieces:
    """The cut model, as a network and on onnxruntime.

    Its inputs are the model's, then one for each cut. Its outputs are the values before the cuts, then the model's.
    """

    def __init__(
        self, name: str, lowered: Lowered, weights: Mapping[str, NDArray], inputs: Sequence[Port], runtime: Runtime
    ) -> None:
        model, _ = model_of_nodes(lowered, weights, largest_stored=np.inf)  # integer kernels need constant weights
        self._cuts = cuts = lowered.grids
        fed = [Port(f"{tensor} (fed)", cut.shape, cut.dtype) for tensor, cut in cuts.items()]
        outputs = [port for port in runtime.ports if port.dtype.kind == "f"]
        names = [*(f"{tensor} (dequantised)" for tensor in cuts), *(port.name for port in outputs)]
        self.places = [*(cut.place for cut in cuts.values()), *(f"tensor '{port.name}'" for port in outputs)]
        nodes = [part for node in lowered.nodes for part in _cut_node(node, cuts.get(node.output[0]))]
        del model.graph.node[:]
        model.graph.node.extend(nodes)
        model.graph.input.extend(map(declaration, fed))
        set_outputs(model.graph, names)
        self.inputs = [*inputs, *fed]
        example = np.hstack([runtime.example, np.zeros((1, sum(port.size for port in fed)))])
        self.runtime = Runtime(Sessions(model, model.SerializeToString(), name, self.inputs, example), names, list)
        self.network = lower(model, {}, self.inputs, self.runtime.ports, room=2).network

    def with_grid_values(self, points: Floats) -> Floats:
        """Rows of the model's inputs, each followed by values for the cuts."""
        random, spreads, columns = np.random.default_rng(0), np.resize(SPREADS, len(points)), [points]
        for cut in self._cuts.values():
            (scale, zero, element), shape = cut.grid, (len(points), *cut.shape)
            ends = np.iinfo(element)
            steps = (random.uniform(ends.min, ends.max, shape) - zero) * spreads.reshape(-1, *[1] * len(cut.shape))
            with np.errstate(over="ignore"):
                columns.append((np.rint(steps) * scale).astype(cut.dtype).reshape(len(points), -1))
        return np.hstack(columns)


def _cut_node(node: "messages.NodeProto", cut: GridCut | None) -> list["messages.NodeProto"]:
    if cut is None:
        return [node]
    name, kept = node.output[0], messages.NodeProto()
    kept.CopyFrom(node)
    kept.output[0] = f"{name} (before the cut)"
    after = messages.NodeProto(op_type="QuantizeLinear", input=[f"{name} (fed)", *cut.operands], output=[name])
    before = messages.NodeProto(
        op_type="DequantizeLinear", input=[kept.output[0], *cut.operands], output=[f"{name} (dequantised)"]
    )
    if node.op_type == "QuantizeLinear":
        before.domain = after.domain = node.domain
        after.attribute.extend(node.attribute)
        before.attribute.extend(item for item in node.attribute if item.name in ("axis", "block_size"))
    return [kept, before, after]
