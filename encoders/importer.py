"""Walks an ONNX graph, folds its constants and lowers each other node through the table of operators."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from encoders import narrow_types
from encoders.lowering.coded import DiscreteValues
from encoders.lowering.discrete import lower_discrete
from encoders.lowering.integers import lower_on_integers
from encoders.lowering.node import LoweringState, Node, Result, Tensor
from encoders.lowering.rounding import MAX_WEIGHTS, RoundingBuilder, check_weights
from encoders.network import Network, Neurons
from encoders.operators import classical, dynamic, kernels, quantised, shapes, trees
from encoders.operators.constants import FOLDED, fold
from encoders.operators.table import FAMILIES, OPERATORS, TYPED
from encoders.protobuf import DEFAULT_DOMAINS, STANDARD_DOMAINS, all_nodes, messages, names_read, subgraphs, to_array
from encoders.rewrites.refusal import RuntimeDiffers
from encoders.rewrites.table import cover_rewrites
from encoders.runtime import Port, RuntimeFailure
from encoders.spans import consecutive
from specs.errors import UnsupportedModel

OLDEST_OPSET = 7  # before it, operators broadcast by other rules
WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
READ_ONLY_SHAPE = ("Shape", "Size")
# These may compute in float32 even on float64 tensors.
ALWAYS_FLOAT32 = {
    "DequantizeLinear",
    "GroupNormalization",
    "LayerNormalization",
    "RMSNormalization",
    *classical.OPERATORS,
    *kernels.OPERATORS,
    *trees.SINGLE_RESULTS,
}

Scope = MutableMapping[str, "Tensor | UnsupportedModel | messages.TensorProto"]


class Cut(NamedTuple):
    """A tensor through which alone later nodes reach the neurons that its node made."""

    place: str
    neurons: Neurons
    made: range  # all neurons of the node


class Lowered(NamedTuple):
    network: Network
    unpruned: Network  # in which `cuts` are numbered
    cuts: dict[str, Cut]
    grids: dict[str, quantised.GridCut]
    model: "messages.ModelProto"  # with its functions inlined
    nodes: list["messages.NodeProto"]  # those that `outputs` depend on
    outputs: list[str]
    mixed: bool  # as in `LoweringState`
    assumptions: tuple[str, ...]


def lower(
    model: "messages.ModelProto",
    weights: Mapping[str, NDArray],
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    room: int = 1,
) -> Lowered:
    """The network from the model's inputs to the given tensors. Only the nodes that those need must be supported.

    `weights` stand for the main graph's initializers of those names. `room` multiplies the limits of size.
    """
    if model.functions:
        from onnx import inliner

        model = inliner.inline_local_functions(model)
    state = _initial_state(model, inputs, room)
    parts = [state.math.inputs[span] for span in consecutive(port.size for port in inputs)]
    scope = _initializers(model.graph)
    scope.update({name: Tensor(array) for name, array in weights.items()})
    scope.update({port.name: Tensor(x.reshape(port.shape), True) for port, x in zip(inputs, parts, strict=True)})
    names, math = [port.name for port in outputs], state.math
    for port, x in zip(inputs, parts, strict=True):
        if port.dtype == np.float16:
            math.name, state.assumptions[narrow_types.ASSUMPTION] = port.name, None
            narrowed = math.narrowed(x)
            if port.codings:
                state.discrete.carry_missing(x, narrowed, np.float16)
            scope[port.name] = Tensor(narrowed.reshape(port.shape), True, element=narrow_types.HALF)
    with np.errstate(all="ignore"):
        results = lower_graph(model.graph, scope, names, state)
        for port, result in zip(outputs, results, strict=True):
            if result.array.shape != port.shape:
                cause = f"its shape is {list(port.shape)} on onnxruntime but {list(result.array.shape)} as imported"
                raise UnsupportedModel(cause, place=f"tensor '{port.name}'")
            state.discrete.check_output(port, result.array)
        flat = [(x.array if x.variable else math.constant("constant", x.array)).ravel() for x in results]
        network = math.finish(np.concatenate(flat))
    unpruned = Network(network.input_count, tuple(math.layers), np.empty(0, np.int64), network.element_type)
    nodes = _needed(model.graph.node, names)
    plain = (node for node in nodes if node.output[0] not in state.discrete.types)  # others take only some values
    cuts = {node.output[0]: cut for node in plain if (cut := _as_cut(node, scope))}
    tensors = {node.output[0]: scope[node.output[0]] for node in nodes}
    grids = {name: grid for name, x in tensors.items() if isinstance(x, Tensor) and (grid := quantised.grid_cut(x))}
    scope.clear()  # its tensors lead back to it through their nodes, and a cycle would keep every layer in memory
    return Lowered(network, unpruned, cuts, grids, model, nodes, names, state.mixed, tuple(state.assumptions))


def _as_cut(proto: "messages.NodeProto", scope: Scope) -> Cut | None:
    tensor = scope[proto.output[0]]
    if len(proto.output) > 1 or not isinstance(tensor, Tensor) or not tensor.variable or not tensor.array.size:
        return None
    node, x = tensor.producer, tensor.array
    if not node or tensor.element or subgraphs(proto) or x.min() < node.made.start:
        return None
    if node.state.is_whole(x).all() or quantised.dequantiser(tensor, quantised.SELECTING):
        return None  # its readers rely on its grid, and a cut would give them any number
    return None if node.math.is_bypassed(x) or node.math.is_masked(x).any() else Cut(node.place, x, node.made)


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
        outputs = [value.name for value in body.output]
        outer_types = dict(state.discrete.types)  # another body may use the same names
        results = lower_graph(body, ChainMap(bound, _initializers(body), scope), outputs, state)
        types, state.discrete.types = state.discrete.types, outer_types
        coded = any(types[name].kind != "f" for name in outputs if name in types)
        if coded or any(result.integer is not None for result in results):
            raise UnsupportedModel("its body gives integers or truth values that depend on the inputs")
        if element := next(filter(None, map(narrow_types.narrow_type, results)), None):
            raise UnsupportedModel(f"{element} is not supported in control flow")
        return results

    nodes = _needed(graph.node, wanted)
    readers = Counter(wanted)
    readers.update(name for proto in nodes if proto.op_type not in READ_ONLY_SHAPE for name in names_read(proto))
    read_once = {name for proto in nodes for name in proto.output if readers[name] == 1}

    def read(name: str) -> Tensor | UnsupportedModel:
        found = _look_up(scope, name)
        return narrow_types.for_one_reader(found) if isinstance(found, Tensor) and name not in read_once else found

    for proto in nodes:
        operands = {name: read(name) for name in dict.fromkeys(proto.input) if name}
        node = Node(proto, [operands.get(name) for name in proto.input], state, lower_subgraph)
        results = _lower_node(node)
        for name, result in zip(proto.output, results, strict=False):
            scope[name] = result
            if isinstance(result, Tensor) and result.variable and (readers[name] > 1 or len(results) > 1):
                state.math.share(result.array)
        for name in proto.output[len(results) :]:
            scope[name] = UnsupportedModel(f"its output '{name}' is not supported", place=node.place)
    tensors = []
    for name in wanted:
        if isinstance(tensor := read(name), UnsupportedModel):
            raise tensor
        tensors.append(tensor)
    return tensors


def _initial_state(model: "messages.ModelProto", inputs: Sequence[Port], room: int) -> LoweringState:
    opset = next((entry.version for entry in model.opset_import if entry.domain in DEFAULT_DOMAINS), OLDEST_OPSET)
    if opset < OLDEST_OPSET:
        raise UnsupportedModel(
            f"operator set {opset} is older than {OLDEST_OPSET}: export the model again with a later one"
        )
    nodes = all_nodes(model.graph)
    casts = {item.i for node in nodes if node.op_type == "Cast" for item in node.attribute if item.name == "to"}
    single = not casts.isdisjoint((messages.TensorProto.FLOAT, messages.TensorProto.FLOAT16))
    single = single or any(node.op_type in ALWAYS_FLOAT32 for node in nodes)
    single = single or any(port.dtype in (np.float16, np.float32) for port in inputs)
    double = messages.TensorProto.DOUBLE in casts or any(port.dtype == np.float64 for port in inputs)
    if any(port.dtype.kind != "f" for port in inputs):  # what they look up may be of either type
        single = True
        double = double or any(tensor.data_type == messages.TensorProto.DOUBLE for tensor in model.graph.initializer)
    math = RoundingBuilder(sum(port.size for port in inputs), np.float32 if single else np.float64, room)
    return LoweringState(model, opset, math, single and double, DiscreteValues(inputs, math.inputs))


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
            before = {producers[name] for name in names_read(listed[index]) if name in producers}
            stack += [(index, True), *((earlier, False) for earlier in sorted(before, reverse=True))]
    return order


def _look_up(scope: Scope, name: str) -> Tensor | UnsupportedModel:
    value = scope.get(name) or UnsupportedModel(f"the tensor '{name}' is sparse or undefined")
    return value if isinstance(value, Tensor | UnsupportedModel) else Tensor(to_array(value))


def _lower_node(node: Node) -> list[Tensor | UnsupportedModel]:
    node.math.name, first, first_layer = node.name, node.math.size, len(node.math.layers)
    try:
        element = narrow_types.operand_type(node)
        node.math.in_dot_product = _is_dot_product(node)
        lowered = lower_discrete(node, _dispatch)
        node.math.in_dot_product = False
        if node.unread:
            node.refuse(f"the attribute '{min(node.unread)}' is not supported")
        results = [_produced(node, x) for x in (lowered if isinstance(lowered, Sequence) else [lowered])]
        if results and isinstance(results[0], Tensor):
            node.result = results[0]
            if node.result.variable and node.result.array.size:
                results[0] = node.result = replace(node.result, array=cover_rewrites(node))
        results = [
            narrow_types.with_type(node, x, element, first_layer) if isinstance(x, Tensor) else x for x in results
        ]
    except RuntimeDiffers:
        raise
    except (UnsupportedModel, RuntimeFailure) as refusal:
        raise UnsupportedModel(refusal.cause, place=refusal.place or node.place) from refusal
    except (ValueError, IndexError) as error:  # NumPy met shapes that onnxruntime accepts, such as empty tensors
        raise UnsupportedModel(f"this form of the operator is not supported ({error})", place=node.place) from error
    node.made = range(first, node.math.size)
    return results


def _is_dot_product(node: Node) -> bool:
    """Not a mean, which a kernel may update as it goes, nor a product that may run on integers and zero points."""
    if node.operator not in ("Conv", "Gemm", "MatMul"):
        return False
    return not any(quantised.dequantiser(node.tensor(index), quantised.PROPAGATING) for index in (0, 1))


def _produced(node: Node, result: Result) -> Tensor | UnsupportedModel:
    if isinstance(result, UnsupportedModel):
        return result
    if not isinstance(result, Tensor):
        return Tensor(np.asarray(result), True, node)
    # What a subgraph gives keeps its own producer: onnxruntime inlines an If whose condition is constant.
    return result if subgraphs(node.proto) else replace(result, producer=node)


def _dispatch(node: Node) -> Result | Sequence[Result]:
    operator, domain = node.operator, node.proto.domain
    standard = domain in STANDARD_DOMAINS or (domain == "com.microsoft" and operator in FAMILIES["Quantisation"])
    constant = not subgraphs(node.proto) and all(isinstance(x, Tensor) and not x.variable for x in node.operands if x)
    if constant and not (standard and operator in FOLDED):
        return fold(node)
    if not standard or operator not in OPERATORS:
        node.refuse("this operator is not supported in proofs")
    if narrow_types.operand_type(node) == dynamic.PENDING:
        return dynamic.continue_pending(node)
    if operator in quantised.OPERATORS:
        node.operands = [quantised.as_quantised(x) if isinstance(x, Tensor) else x for x in node.operands]
    if cast := narrow_types.cast(node):
        return cast
    if operator not in TYPED and any(isinstance(x, Tensor) and x.integer is not None for x in node.operands):
        only_moves = operator in shapes.OPERATORS or operator in READ_ONLY_SHAPE
        return lower_on_integers(node, OPERATORS[operator], only_moves)
    return OPERATORS[operator](node)
