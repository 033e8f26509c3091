"""Cuts a model into the pieces that onnxruntime runs as one kernel, so that each can be tried on inputs of its own.

On the model's own inputs, a piece behind a ReLU that is seldom active may see nothing but zeros. The cuts are the
tensors that survive onnxruntime's optimisers, so every group of nodes that they fuse stays whole and is fused again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from encoders.importer import Lowered
from encoders.network import Floats, Network
from encoders.protobuf import messages, names_read, set_outputs, to_tensor
from encoders.prune import prune
from encoders.runtime import Port, Session
from encoders.spans import consecutive

LARGEST_STORED = 1 << 14  # larger weights are fed as inputs, which spares onnxruntime copying and repacking them


class Pieces:
    """The cut model, as a network and on onnxruntime.

    Its inputs are the model's, then one for each cut, which replaces that tensor for its readers. Its outputs are
    what the nodes before the cuts compute.
    """

    def __init__(
        self, lowered: Lowered, weights: Mapping[str, NDArray], inputs: Sequence[Port], example: Floats
    ) -> None:
        model, self._weights = model_of_nodes(lowered, weights, LARGEST_STORED)
        survivors = _surviving_tensors(model)
        names = [name for name in lowered.cuts if name in survivors]
        types = [np.dtype(lowered.network.element_type)] * len(names)
        spans = list(consecutive(port.size for port in inputs))
        if lowered.mixed and names:  # only a run tells which tensors are float64
            zeros = {
                port.name: port.values(example[:, span]).reshape(port.shape)
                for port, span in zip(inputs, spans, strict=True)
            }
            types = [x.dtype for x in Session(_with_outputs(model, names)).run(names, zeros | self._weights)]
        self.cuts = [Port(name, lowered.cuts[name].neurons.shape, t) for name, t in zip(names, types, strict=True)]
        self.network, columns = _cut_network(lowered, names)
        input_columns = [np.arange(span.start, span.stop) for span in spans]
        self._columns = list(zip([*inputs, *self.cuts], [*input_columns, *columns], strict=True))
        self._results = _cut_model(model, self.cuts)
        self._content = _with_outputs(model, self._results)

    def run(self, rows: Floats) -> Floats:
        """[B, network.input_count] -> [B, network.outputs], with onnxruntime's optimisers on."""
        session, results = Session(self._content), []
        for row in rows:
            feeds = {port.name: port.values(row[None, index]).reshape(port.shape) for port, index in self._columns}
            results.append(np.concatenate([x.ravel() for x in session.run(self._results, feeds | self._weights)]))
        return np.array(results, np.float64)


def model_of_nodes(
    lowered: Lowered, weights: Mapping[str, NDArray], largest_stored: float
) -> tuple["messages.ModelProto", dict[str, NDArray]]:
    """The nodes that were lowered as a model of their own, and the weights that it must be fed."""
    source = lowered.model
    read = {name for node in lowered.nodes for name in names_read(node)}.union(lowered.outputs)
    fed = {name: array for name, array in weights.items() if name in read and array.size > largest_stored}
    stored = (tensor for tensor in source.graph.initializer if tensor.name not in fed)
    graph = messages.GraphProto(
        name="pieces",
        node=lowered.nodes,
        initializer=[to_tensor(t.name, weights[t.name]) if t.name in weights else t for t in stored if t.name in read],
        input=[value for value in source.graph.input if value.name not in weights or value.name in read - fed.keys()],
        output=[messages.ValueInfoProto(name=name) for name in dict.fromkeys(lowered.outputs)],
    )
    graph.input.extend(declaration(Port(name, array.shape, array.dtype)) for name, array in fed.items())
    return messages.ModelProto(graph=graph, opset_import=source.opset_import, ir_version=source.ir_version), fed


def declaration(port: Port) -> "messages.ValueInfoProto":
    value = messages.ValueInfoProto(name=port.name)
    tensor = value.type.tensor_type
    tensor.elem_type = to_tensor(port.name, np.empty(0, port.dtype)).data_type
    tensor.shape.SetInParent()
    for length in port.shape:
        tensor.shape.dim.add(dim_value=length)
    return value


def _surviving_tensors(model: "messages.ModelProto") -> set[str]:
    """The tensors that nodes still compute once onnxruntime has optimised the model."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "optimised.onnx")
        Session(model.SerializeToString(), save_optimised=str(path))
        return {name for node in messages.ModelProto.FromString(path.read_bytes()).graph.node for name in node.output}


def _with_outputs(model: "messages.ModelProto", names: Sequence[str]) -> bytes:
    set_outputs(model.graph, names)
    return model.SerializeToString()


def _cut_model(model: "messages.ModelProto", cuts: Sequence[Port]) -> list[str]:
    """Make each cut an input. What was computed under its name gets a new one, and these are returned."""
    renamed = {port.name: f"{port.name} (before the cut)" for port in cuts}
    for node in model.graph.node:
        node.output[:] = [renamed.get(name, name) for name in node.output]
    model.graph.input.extend(map(declaration, cuts))
    return list(renamed.values())


def _cut_network(lowered: Lowered, names: Sequence[str]) -> tuple[Network, list[NDArray]]:
    """The network cut likewise, and for each cut the input that stands for each of its entries."""
    whole, cuts = lowered.unpruned, [lowered.cuts[name] for name in names]
    distinct = [np.flatnonzero(np.bincount(cut.neurons.ravel() - cut.made.start)) + cut.made.start for cut in cuts]
    added = sum(map(len, distinct))
    renamed = np.arange(whole.size)
    renamed[whole.starts[0] :] += added
    outputs = [renamed[cut.neurons].ravel() for cut in cuts]
    layers, next_input = [], whole.starts[0]
    ending = {cut.made.stop: neurons for cut, neurons in zip(cuts, distinct, strict=True)}
    for layer, end in zip(whole.layers, whole.starts[1:], strict=True):
        layers.append(replace(layer, operands=renamed[layer.operands]))
        if (neurons := ending.get(end)) is not None:
            renamed[neurons] = next_input + np.arange(len(neurons))
            next_input += len(neurons)
    flat = np.concatenate([np.empty(0, np.int64), *outputs])
    network = prune(Network(whole.input_count + added, tuple(layers), flat, whole.element_type))
    return network, [renamed[cut.neurons] - 1 for cut in cuts]
