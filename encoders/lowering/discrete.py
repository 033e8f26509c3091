"""Lowers the nodes that read text, integers or missing values.

A function of one input with few levels, such as a one-hot or an ordinal code, is not modelled. The node is run on
onnxruntime at each level, and its results are joined by steps: `v_0 + sum_k (v_k - v_{k-1}) [x > cut_k]`.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.coded import Table
from encoders.lowering.integers import TRUTH, integer_tensor
from encoders.lowering.node import Node, Result, Tensor
from encoders.network import EXACT, ZERO, Error, Floats, Neurons
from encoders.protobuf import names_read, type_name
from encoders.runtime import RuntimeFailure
from specs.errors import UnsupportedModel

MOVES = {"ArrayFeatureExtractor", "Concat", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze"}
MOVES |= {"Expand", "Tile", "Transpose", "Unsqueeze"}
IGNORES_VALUES = {"Shape", "Size"}
ELEMENTWISE = {"Cast", "CategoryMapper", "Imputer", "LabelEncoder", "Equal", "Not", "And", "Or", "Where"}
INTEGER_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Mod", "Clip", "Min", "Max", "Greater", "Less"}
ADDS_AN_AXIS = {"OneHotEncoder"}
TREES = {"TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"}
# These convert integers to floating point before they compute.
READS_INTEGERS = {"Cast", "FeatureVectorizer", "LinearClassifier", "LinearRegressor", "Normalizer", "Scaler", *TREES}
READS_MISSING = TREES | {"Cast", "Imputer", "Scaler"}
# Each difference of two results, and the slope of an imputer's ramp, is stored as the nearest float64.
STORED = Error(relative=2.0**-50)


def lower_discrete(node: Node, usual: Callable[[Node], Result | Sequence[Result]]) -> Result | Sequence[Result]:
    """The node as a table or, where its `usual` lowering is right for what it reads, that."""
    known = node.state.discrete
    read = [name for name in names_read(node.proto) if name in known.types]
    if not read or node.operator in IGNORES_VALUES:
        return usual(node)
    variable = [index for index in range(len(node.operands)) if node.is_variable(index)]
    kinds: set[str] = {known.types[name].kind for name in read}
    if (found := _tabulated(node, variable, kinds)) is not None:
        return found
    operator, is_direct = node.operator, set(read) <= set(node.proto.input)
    moves = operator in MOVES and not (operator == "Gather" and node.is_variable(1))  # a look-up makes new neurons
    if "O" in kinds and not moves:
        node.refuse("this operator is not supported on text")
    if not is_direct and (kinds != {"f"} or known.cuts):
        node.refuse("its subgraph reads text, integers or values that may be missing")
    if not moves and operator not in READS_INTEGERS:
        _mark_integers(node)
    absent = any(np.isfinite(known.missing_below(node.neurons(index))).any() for index in variable if known.cuts)
    if absent and operator == "IsNaN":
        return _is_missing(node)
    if absent and not (moves or operator in READS_MISSING or _replaces_missing(node)):
        node.refuse("a missing value reaches it")
    results = usual(node)
    if moves or operator == "Imputer" or (absent and operator == "Scaler"):
        dtype = np.dtype(np.float32) if operator == "Scaler" else known.types[read[0]]
        known.types |= dict.fromkeys(node.proto.output, dtype)
    elif operator == "Cast" and (target := np.dtype(type_name(node.attribute("to")))).kind == "f":
        _keep_through_cast(node, getattr(results, "array", results), target, absent)
    elif absent and operator == "Cast":
        node.refuse("a missing value reaches it")
    return results


def _is_missing(node: Node) -> Tensor:
    x, known = node.neurons(), node.state.discrete
    cuts, flags = known.missing_below(x), np.full(x.shape, ZERO)
    node.math.keep(x)  # the others are taken for numbers
    present = node.math.step(node.name, x[np.isfinite(cuts)], cuts[np.isfinite(cuts)], strict=False)
    flags[np.isfinite(cuts)] = node.math.combine(node.name, [(-1.0, present)], 1.0)
    return Tensor(flags, True, integer=TRUTH)


def _replaces_missing(node: Node) -> bool:
    """Whether it is `where(isnan(x), constant, x)`, in which the code for a missing value is never chosen."""
    test = node.tensor(0).producer if node.operator == "Where" else None
    return bool(
        test and test.operator == "IsNaN" and test.proto.input[0] == node.proto.input[2] and not node.is_variable(1)
    )


def _mark_integers(node: Node) -> None:
    """Hand the operands over to the lowering of computed integers."""
    known = node.state.discrete
    node.operands = [
        integer_tensor(node, node.neurons(index), known.types[name])
        if name in known.types and known.types[name].kind != "f"
        else operand
        for index, (name, operand) in enumerate(zip(node.proto.input, node.operands, strict=True))
    ]


def _keep_through_cast(node: Node, result: object, target: np.dtype, absent: bool) -> None:
    known = node.state.discrete
    assert isinstance(result, np.ndarray)
    known.types[node.proto.output[0]] = target
    if absent:
        known.carry_missing(node.neurons(), result, target.type)


def imputed(node: Node, x: Neurons, values: Floats) -> Neurons:
    """`x + relu(floor - x) (value - code) / (floor - code)`: the value at the code, and x wherever it is present."""
    known = node.state.discrete
    result, math = x.copy(), node.math
    for place in map(tuple, np.argwhere(np.isfinite(known.missing_below(x)))):
        if (neuron := int(x[place])) not in known.missing:
            node.refuse("it replaces missing values that have been scaled")
        if table := known.tables.get(neuron):
            result[place] = _joined(node, neuron, np.append(values[place], table.values[1:])[None])[0]
            continue
        code, lowest = float(known.missing[neuron].code), float(known.missing[neuron].lowest)
        floor = lowest - (lowest - code) / 1024  # so far below that no present value is rounded to the kink
        shortfall = math.elementwise(node.name, "relu", math.combine(node.name, [(-1.0, x[place])], floor))
        terms = [(1.0, x[place]), ((values[place] - code) / (floor - code), shortfall)]
        result[place] = math.combine(node.name, terms, slack=STORED)
    return result


def _tabulated(node: Node, variable: list[int], kinds: set[str]) -> Neurons | None:
    """None unless each entry of the node's result is a function of one input with few levels."""
    known = node.state.discrete
    operator, names = node.operator, node.proto.input
    looks_up = operator == "Gather" and variable == [1] and not node.attribute("axis", 0)
    one_hot = operator == "OneHot" and variable == [0] and node.attribute("axis", -1) == -1
    on_integers = operator in INTEGER_ARITHMETIC and "f" not in kinds
    if not (looks_up or one_hot or on_integers or operator in ELEMENTWISE | ADDS_AN_AXIS):
        return None
    if operator == "Cast" and "O" not in kinds and "float" in type_name(node.attribute("to")):
        return None  # the same neurons serve
    operands = [node.neurons(index) for index in variable]
    if not all(names[index] in known.types for index in variable):
        return None
    if not all(neuron in known.tables for x in operands for neuron in x.ravel().tolist()):
        return None
    tables = [[known.tables[neuron] for neuron in x.ravel().tolist()] for x in operands]
    sources = [np.reshape([each.source for each in own], x.shape) for own, x in zip(tables, operands, strict=True)]
    source, *others = np.broadcast_arrays(*sources)
    if any((other != source).any() for other in others):
        return None
    runs = []
    for level in range(max(len(each.values) for each in tables[0])):
        stand_ins = {}
        for index, own, x in zip(variable, tables, operands, strict=True):
            values = [each.values[min(level, len(each.values) - 1)] for each in own]
            stand_ins[index] = np.array(values, known.types[names[index]]).reshape(x.shape)
        runs.append(_run(node, stand_ins))
        node.check_size((len(runs), runs[0].size))
    results = np.stack(runs, axis=-1)
    if results.dtype.kind == "f" and results.dtype != node.math.element_type and not node.state.mixed:
        node.refuse(f"it gives {results.dtype}, which the rest of the model does not use")
    if looks_up or one_hot or operator in ADDS_AN_AXIS:
        source = source.reshape(source.shape + (1,) * (runs[0].ndim - source.ndim))
    source = np.broadcast_to(source, runs[0].shape)
    neurons = np.full(source.shape, ZERO)
    for each in np.unique(source).tolist():
        neurons[source == each] = _joined(node, each, results[source == each][:, : len(known.levels[each])])
    known.types[node.proto.output[0]] = results.dtype
    return neurons


def _joined(node: Node, source: int, values: NDArray) -> Neurons:
    """[C]: neurons with these values [C, levels] at an input's levels. For text, only their tables count."""
    known = node.state.discrete
    levels = known.levels[source]
    numbers = np.zeros(values.shape) if values.dtype == object else values.astype(np.float64)
    if not np.isfinite(numbers).all():
        node.refuse("for some value of its input, its result is not a number")
    rises = np.diff(numbers, axis=1)
    used = rises.any(axis=0)
    cuts = ((levels[1:] + levels[:-1]) / 2)[used]
    steps = node.math.step(node.name, np.full(len(cuts), source), cuts) if used.any() else np.array([ZERO])
    weights = rises[:, used] if used.any() else np.zeros((len(values), 1))
    is_small = np.abs(numbers).max() < 2**24
    slack = EXACT if is_small and (numbers % 1 == 0).all() else STORED
    rounding = EXACT if is_small or values.dtype.kind == "f" else node.math.precision.error(1)  # in a reader's cast
    neurons = node.math.affine(node.name, weights, steps, numbers[:, 0], rounding=rounding, slack=slack)
    known.tables |= {neuron: Table(source, own) for neuron, own in zip(neurons.tolist(), values, strict=True)}
    return neurons


def _run(node: Node, stand_ins: dict[int, NDArray]) -> NDArray:
    try:
        return node.execute(stand_ins)[0]
    except RuntimeFailure as failure:
        shown = ", ".join(repr(value) for array in stand_ins.values() for value in array.ravel()[:4].tolist())
        raise UnsupportedModel(f"it fails on {shown}: {failure.cause}") from failure
