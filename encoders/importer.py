"""Walks an ONNX graph, folds its constants and lowers each other node through the table of operators."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, MutableMapping, Sequence

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.node import LoweringState, Node, Result, Tensor
from encoders.lowering.rounding import MAX_WEIGHTS, RoundingBuilder, check_weights
from encoders.network import Network
from encoders.operators import classical
from encoders.operators.constants import FOLDED, fold
from encoders.operators.table import OPERATORS
from encoders.protobuf import DEFAULT_DOMAINS, all_nodes, messages, subgraphs, to_array
from encoders.runtime import Port, RuntimeFailure
from specs.errors import UnsupportedModel

OLDEST_OPSET = 7  # before it, operators broadcast by other rules
DOMAINS = (*DEFAULT_DOMAINS, "ai.onnx.ml")
WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
READ_ONLY_SHAPE = ("Shape", "Size")
# These may compute in float32 even on float64 tensors.
ALWAYS_FLOAT32 = {"GroupNormalization", "LayerNormalization", "RMSNormalization", *classical.OPERATORS}

Scope = MutableMapping[str, "Tensor | UnsupportedModel | messages.TensorProto"]


def lower(
    model: "messages.ModelProto", weights: Mapping[str, NDArray], inputs: Sequence[Port], outputs: Sequence[Port]
) -> Network:
    """The network from the model's inputs to the given tensors. Only the nodes that those need must be supported.

    `weights` stand for the main graph's initializers of those names.
    """
    if model.functions:
        from onnx import inliner

        model = inliner.inline_local_functions(model)
    state = _initial_state(model, inputs)
    parts = np.split(state.math.inputs, np.cumsum([port.size for port in inputs])[:-1])
    scope = _initializers(model.graph)
    scope.update({name: Tensor(array) for name, array in weights.items()})
    scope.update({port.name: Tensor(x.reshape(port.shape), True) for port, x in zip(inputs, parts, strict=True)})
    with np.errstate(all="ignore"):
        results = lower_graph(model.graph, scope, [port.name for port in outputs], state)
        for port, result in zip(outputs, results, strict=True):
            if result.array.shape != port.shape:
                cause = f"its shape is {list(port.shape)} on onnxruntime but {list(result.array.shape)} as imported"
                raise UnsupportedModel(cause, place=f"tensor '{port.name}'")
        math = state.math
        flat = [(x.array if x.variable else math.constant("constant", x.array)).ravel() for x in results]
        return math.finish(np.concatenate(flat))


def check_stored_weights(graph: "messages.GraphProto", weights: Mapping[str, NDArray], wanted: Sequence[str]) -> None:
    """Refuse what `lower` would, before its copies in float64 fill the memory. A sparse matrix's zeros do not count."""
    if sum(array.size for array in weights.values()) > MAX_WEIGHTS:
        read = {name for node in _needed(graph.node, wanted) if node.op_type in WEIGHTED for name in node.input[:2]}
        check_weights(sum(int(np.count_nonzero(weights[name] != 0)) for name in read & weights.keys()))


def _initializers(graph: "messages.GraphProto") -> Scope:
    return {tensor.name: tensor for tensor in graph.initializer}


def lower_graph(
    graph: "messages.GraphProto", scope: Scope, wanted: Sequence[str], state: LoweringState
) -> list[Tensor]:
    def lower_subgraph(body: "messages.GraphProto", operands: Sequence[Tensor]) -> list[Tensor]:
        for operand in operands:
            if operand.variable:
                state.math.share(operand.array)
        bound: Scope = dict(zip((value.name for value in body.input), operands, strict=False))
        return lower_graph(
            body, ChainMap(bound, _initializers(body), scope), [value.name for value in body.output], state
        )

    nodes = _needed(graph.node, wanted)
    readers = Counter(wanted) + Counter(name for n in nodes if n.op_type not in READ_ONLY_SHAPE for name in _reads(n))
    for proto in nodes:
        node = Node(proto, [_look_up(scope, name) if name else None for name in proto.input], state, lower_subgraph)
        results = _lower_node(node)
        for name, result in zip(proto.output, results, strict=False):
            scope[name] = result
            if isinstance(result, Tensor) and result.variable and (readers[name] > 1 or len(results) > 1):
                state.math.share(result.array)
        for name in proto.output[len(results) :]:
            scope[name] = UnsupportedModel(f"its output '{name}' is not supported", place=node.place)
    tensors = []
    for name in wanted:
        if isinstance(tensor := _look_up(scope, name), UnsupportedModel):
            raise tensor
        tensors.append(tensor)
    return tensors


def _initial_state(model: "messages.ModelProto", inputs: Sequence[Port]) -> LoweringState:
    for port in inputs:
        if port.dtype not in (np.float32, np.float64):
            raise UnsupportedModel(f"proofs need float32 or float64, not {port.dtype}", place=f"input '{port.name}'")
    opset = next((entry.version for entry in model.opset_import if entry.domain in DEFAULT_DOMAINS), OLDEST_OPSET)
    if opset < OLDEST_OPSET:
        raise UnsupportedModel(f"operator set {opset} is older than {OLDEST_OPSET}: convert or export the model again")
    nodes = all_nodes(model.graph)
    casts = {item.i for node in nodes if node.op_type == "Cast" for item in node.attribute if item.name == "to"}
    single = messages.TensorProto.FLOAT in casts or any(node.op_type in ALWAYS_FLOAT32 for node in nodes)
    single = single or any(port.dtype == np.float32 for port in inputs)
    double = messages.TensorProto.DOUBLE in casts or any(port.dtype == np.float64 for port in inputs)
    math = RoundingBuilder(sum(port.size for port in inputs), np.float32 if single else np.float64)
    return LoweringState(model, opset, math, single and double)


def _reads(node: "messages.NodeProto") -> list[str]:
    """A node's operands, and the names that its subgraphs may take from outside, which count as read twice."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        inside = [name for inner in graph.node for name in _reads(inner)] + [value.name for value in graph.output]
        names += 2 * list(dict.fromkeys(inside))
    return names


def _needed(nodes: Iterable["messages.NodeProto"], wanted: Sequence[str]) -> list["messages.NodeProto"]:
    """The nodes that `wanted` depends on, each after its operands, and otherwise in the file's order."""
    listed = list(nodes)
    producers = {name: index for index, node in enumerate(listed) for name in node.output}
    order, seen = [], set()
    stack = [(producers[name], False) for name in wanted if name in producers]
    while stack:
        index, ready = stack.pop()
        if ready:
            order.append(listed[index])
        elif index not in seen:
            seen.add(index)
            before = {producers[name] for name in _reads(listed[index]) if name in producers}
            stack += [(index, True), *((earlier, False) for earlier in sorted(before, reverse=True))]
    return order


def _look_up(scope: Scope, name: str) -> Tensor | UnsupportedModel:
    value = scope.get(name) or UnsupportedModel(f"the tensor '{name}' is sparse or undefined")
    return value if isinstance(value, Tensor | UnsupportedModel) else Tensor(to_array(value))


def _lower_node(node: Node) -> list[Tensor | UnsupportedModel]:
    node.math.name = node.name
    try:
        results = _dispatch(node)
        if node.unread:
            node.refuse(f"the attribute '{min(node.unread)}' is not supported")
    except (UnsupportedModel, RuntimeFailure) as refusal:
        raise UnsupportedModel(refusal.cause, place=refusal.place or node.place) from refusal
    except (ValueError, IndexError) as error:  # NumPy met shapes that onnxruntime accepts, such as empty tensors
        raise UnsupportedModel(f"this form of the operator is not supported ({error})", place=node.place) from error
    listed = results if isinstance(results, Sequence) else [results]
    return [x if isinstance(x, Tensor | UnsupportedModel) else Tensor(np.asarray(x), True) for x in listed]


def _dispatch(node: Node) -> Result | Sequence[Result]:
    operator, standard = node.proto.op_type, node.proto.domain in DOMAINS
    constant = not subgraphs(node.proto) and all(isinstance(x, Tensor) and not x.variable for x in node.operands if x)
    if constant and not (standard and operator in FOLDED):
        return fold(node)
    if not standard or operator not in OPERATORS:
        node.refuse("this operator is not supported in proofs")
    return OPERATORS[operator](node)
