"""Decides from the graph whether rows that are stacked along the first axis of the inputs are computed apart.

Each tensor is one of three things. It is *fixed*: the same for any rows. It holds *sizes*: integers of the form
c * rows**k, which may only shape other tensors. Or it holds *rows*: one axis grows with their number, and each
position along it depends on one row alone, in the way that it does when that row is run alone. Every operator must
keep this true, and one without a rule is taken not to. Runs on 1 and on 3 rows supply the shapes: lengths of the
form c * rows**k are known from two values, so the argument holds for any number of rows.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from encoders.protobuf import DEFAULT_DOMAINS, STANDARD_DOMAINS, attributes, messages, subgraphs, to_array, to_tensor

PROBED_ROWS = 3
Tensors = Mapping[str, NDArray]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# With broadcasting, as are Expand and Tile.
_ELEMENTWISE = _names("""
    Abs Acos Acosh Add And Asin Asinh Atan Atanh Binarizer Cast CastLike CategoryMapper Ceil Celu Clip Cos Cosh
    DequantizeLinear Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN
    LabelEncoder LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not Or Pow PRelu QuantizeLinear Reciprocal
    Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Tan Tanh ThresholdedRelu Where Xor
""")
_RESHAPES = _names("Flatten Reshape Squeeze Unsqueeze")
# They treat each position along the first axis of their first operand as a sample.
_BY_SAMPLE = _names("""
    ArrayFeatureExtractor AveragePool BatchNormalization Conv ConvInteger ConvTranspose DepthToSpace GlobalAveragePool
    GlobalLpPool GlobalMaxPool GroupNormalization Imputer InstanceNormalization LinearClassifier LinearRegressor LpPool
    LRN MaxPool Normalizer OneHotEncoder QLinearConv Scaler SpaceToDepth SVMClassifier SVMRegressor TreeEnsemble
    TreeEnsembleClassifier TreeEnsembleRegressor ZipMap
""")
_DEFAULT_AXIS = {"ArgMax": 0, "ArgMin": 0, "Gather": 0, "Split": 0, "LpNormalization": -1, "TopK": -1}
_SOFTMAXES = _names("Hardmax LogSoftmax Softmax")
_RECURRENT = _names("GRU LSTM RNN")
_SIZE_MOVES = _RESHAPES | _names("Gather Identity ReduceProd Slice Split")  # of the first operand
_ALIGNED = _names("align_corners asymmetric half_pixel pytorch_half_pixel")  # in which a scale of 1 moves nothing
_TO_THE_END = 1_000_000_000  # exporters write this or more for the end of a slice that has none
_RANDOM = _names("Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")


@dataclass(frozen=True)
class _Rows:
    """Position i along `axis` belongs to row (i // step) % rows."""

    axis: int
    step: int


_State = _Rows | Literal["fixed", "sizes", "unknown", "mixed"]  # mixed: a known operator has combined rows


def may_act_along_first_axis(graph: "messages.GraphProto") -> bool:
    """A quick test that spares most graphs the analysis: without these, none treats a first axis as a sequence."""
    operators = _RECURRENT | {"CumSum", "Transpose", "Unsqueeze"}
    return any(node.op_type in operators or node.op_type.startswith("Reduce") for node in graph.node)


@dataclass(frozen=True)
class RowLayout:
    apart: set[str]  # the tensors that are the rows' own results, one after the other
    mixed: set[str]  # those on the way to which an operator is known to combine rows


class RowAnalysis:
    """`feeds` are the inputs for one row and for `PROBED_ROWS`, which are stacked unless `states` says otherwise."""

    def __init__(
        self,
        proto: "messages.ModelProto",
        feeds: Sequence[Tensors],
        trace: Callable[["messages.ModelProto", Sequence[Tensors]], Sequence[Tensors]],
        states: Mapping[str, _State] | None = None,
    ) -> None:
        """`trace` runs a model on each set of inputs, and gives those with every tensor that it computes."""
        self._proto, self._trace = proto, trace
        self._alone, self._together = trace(proto, feeds)
        self._stored = {tensor.name: tensor for tensor in proto.graph.initializer}
        self._opset = max((each.version for each in proto.opset_import if each.domain in DEFAULT_DOMAINS), default=0)
        self._states = dict(states or {name: self._outermost(name) for name in feeds[0]})
        for node in proto.graph.node:
            if node.op_type == "Loop" and (results := self._loop_states(node)):
                self._states.update(zip(node.output, results, strict=False))
            else:
                self._states.update({name: self._state_of(node, name) for name in node.output if name})

    def layout(self) -> RowLayout:
        rows = {name: state for name, state in self._states.items() if isinstance(state, _Rows)}
        apart = {name for name, state in rows.items() if self._run_length(name, state) == self._alone[name].size}
        return RowLayout(apart, {name for name, state in self._states.items() if state == "mixed"})

    def _state(self, name: str) -> _State:
        return self._states.get(name, "fixed")

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._stored[name].dims) if name not in self._alone else self._alone[name].shape

    def _value(self, name: str, run: Tensors) -> NDArray:
        return run[name] if name in run else to_array(self._stored[name])

    def _values(self, node: "messages.NodeProto", index: int, attribute: str) -> list[int] | None:
        """A fixed operand, or the attribute that it was in older operator sets."""
        if index < len(node.input) and (name := node.input[index]):
            return np.ravel(self._value(name, self._alone)).tolist()
        return attributes(node).get(attribute)

    def _growing_axis(self, name: str) -> int | None:
        one, several = self._alone[name].shape, self._together[name].shape
        grown = [axis for axis, (a, b) in enumerate(zip(one, several, strict=False)) if a != b]
        regular = len(one) == len(several) and len(grown) == 1 and several[grown[0]] == PROBED_ROWS * one[grown[0]]
        return grown[0] if regular and math.prod(one) else None

    def _outermost(self, name: str) -> _State:
        """Rows that each take one stretch of the growing axis."""
        axis = self._growing_axis(name)
        return "unknown" if axis is None else _Rows(axis, self._shape(name)[axis])

    def _run_length(self, name: str, rows: _Rows) -> int:
        """How many consecutive elements of the flattened tensor belong to one row."""
        return rows.step * math.prod(self._shape(name)[rows.axis + 1 :])

    def _state_of(self, node: "messages.NodeProto", output: str) -> _State:
        states = [self._state(name) for name in node.input]
        if "mixed" in states:
            return "mixed"
        is_random = node.op_type in _RANDOM and (node.op_type != "Dropout" or len(node.input) > 2)
        if "unknown" in states or is_random or subgraphs(node) or node.domain not in STANDARD_DOMAINS:
            return "unknown"
        if all(state == "fixed" for state in states):
            return "fixed"
        if self._gives_sizes(node, states):
            return "fixed" if np.array_equal(self._alone[output], self._together[output]) else "sizes"
        if node.op_type == "Equal" and states == ["sizes", "fixed"] and self._never_equal(node):
            return "fixed"  # torch looks for -1 in a shape
        if "sizes" in states and not _shapes_only(node, states):
            return "unknown"
        if node.op_type in ("ConstantOfShape", "Expand", "Tile") and set(states) <= {"fixed", "sizes"}:
            return self._outermost(output)  # the same for every row
        return self._rows_of(node, output, states)

    def _loop_states(self, loop: "messages.NodeProto") -> list[_State] | None:
        """By induction, for a fixed number of steps that each leave the carried tensors laid out as they found them."""
        (body,), carried = subgraphs(loop), loop.input[2:]
        step, going, *inner = (value.name for value in body.input)
        local = {step, going, *inner, "", *(tensor.name for tensor in body.initializer)}
        local.update(name for node in body.node for name in node.output)
        sources = dict(zip(inner, carried, strict=True))
        sources |= {name: name for node in body.node for name in node.input if name not in local}
        states = {name: self._state(source) for name, source in sources.items()}
        known = all(state == "fixed" or isinstance(state, _Rows) for state in states.values())
        if not known or any(self._state(name) != "fixed" for name in loop.input[:2]) or any(map(subgraphs, body.node)):
            return None
        first = {step: np.array(0, np.int64), going: np.array(True)}
        runs = (self._alone, self._together)
        feeds = [first | {name: self._value(source, run) for name, source in sources.items()} for run in runs]
        within = RowAnalysis(_as_model(body, feeds[0], self._proto), feeds, self._trace, states | {step: "fixed"})
        goes_on, *results = (value.name for value in body.output)
        if not set(results) <= within._alone.keys() or within._state(goes_on) != "fixed":
            return None
        for before, after in zip(inner, results, strict=False):
            if (within._state(before), within._shape(before)) != (within._state(after), within._shape(after)):
                return None
        changing = {step, going, *(before for before, after in zip(inner, results, strict=False) if before != after)}
        if not within._shapes_ignore(changing):
            return None
        scanned = (within._state(name) for name in results[len(inner) :])  # which gain a first axis, of the steps
        stacked: list[_State] = [
            _Rows(each.axis + 1, each.step) if isinstance(each, _Rows) else "unknown" for each in scanned
        ]
        return [*map(within._state, inner), *stacked]

    def _shapes_ignore(self, tensors: set[str]) -> bool:
        """Whether other values of these tensors would leave every shape and axis as it is."""
        changing = {name for name in tensors if self._state(name) == "fixed"}
        for node in self._proto.graph.node:
            if not changing.isdisjoint(node.input):
                plain = node.op_type in _ELEMENTWISE or node.op_type in ("Gather", "Gemm", "MatMul")
                if not plain or any(self._state(name) == "sizes" for name in node.input):
                    return False
                changing.update(name for name in node.output if self._state(name) == "fixed")
        return True

    def _gives_sizes(self, node: "messages.NodeProto", states: list[_State]) -> bool:
        if node.op_type in ("Shape", "Size"):
            return True
        if any(isinstance(state, _Rows) for state in states):
            return False
        if node.op_type == "Cast":  # float32 is how tf2onnx slices a shape, and holds any number of rows exactly
            return self._alone[node.output[0]].dtype.name in ("int32", "int64", "float32", "float64")
        if node.op_type == "Mul":
            return self._alone[node.output[0]].dtype.kind == "i"
        if node.op_type == "Max" and set(states) == {"sizes"}:  # tf2onnx broadcasts a shape with an equal one
            runs = (self._alone, self._together)
            return all(np.array_equal(run[name], run[node.output[0]]) for run in runs for name in node.input)
        if node.op_type == "Where":
            return states[0] == "fixed"
        return node.op_type == "Concat" or (node.op_type in _SIZE_MOVES and "sizes" not in states[1:])

    def _never_equal(self, node: "messages.NodeProto") -> bool:
        """Whether sizes that grow are positive, and the constants that they are compared with negative."""
        one, several = self._alone[node.input[0]], self._together[node.input[0]]
        return bool((one[one != several] > 0).all()) and max(self._values(node, 1, "") or [0]) < 0

    def _rows_of(self, node: "messages.NodeProto", output: str, states: list[_State]) -> _State:
        operands = {index: state for index, state in enumerate(states) if isinstance(state, _Rows)}
        kept = [self._keeps_axis(node, index, rows.axis, states) for index, rows in operands.items()]
        if False in kept:
            return "mixed"
        axis = self._growing_axis(output)
        if not kept or None in kept or axis is None:
            return "unknown"
        shape = self._shape(output)
        if node.op_type in _RESHAPES:
            step, rest = divmod(self._run_length(node.input[0], operands[0]), math.prod(shape[axis + 1 :]))
            return _Rows(axis, step) if step and not rest and shape[axis] % step == 0 else "unknown"
        # Two growing axes that do not line up would both show in the output.
        layouts = {(self._shape(node.input[index])[rows.axis], rows.step) for index, rows in operands.items()}
        (length, step), *others = layouts
        return _Rows(axis, step) if length == shape[axis] and not others else "unknown"

    def _keeps_axis(self, node: "messages.NodeProto", index: int, axis: int, states: list[_State]) -> bool | None:
        """Whether the operator treats the positions along this axis of an operand alike and apart. None: not known."""
        operator, given, rank = node.op_type, attributes(node), len(self._shape(node.input[index]))
        if operator in _ELEMENTWISE:
            return True
        if operator in _RECURRENT:  # X, sequence_lens, initial_h and initial_c have a batch axis
            batch = 0 if given.get("layout") or index == 4 else 1
            return axis == batch if index in (0, 4, 5, 6) else None
        if operator in ("MatMul", "MatMulInteger") and index < 2:
            return axis != (rank - 1 if index == 0 else max(rank - 2, 0))
        if operator == "Gemm":
            free_axis = {0: given.get("transA", 0), 1: 1 - given.get("transB", 0)}  # of A and B: it is not summed
            return index == 2 or axis == free_axis[index]
        if operator == "Concat":
            return True if axis != given["axis"] % rank else None
        if operator == "FeatureVectorizer":
            return True if axis == 0 and rank > 1 and "fixed" not in states else None
        if (operator, index) in (("Gather", 1), ("ArrayFeatureExtractor", 1), ("OneHot", 0)):
            return True if states.count("fixed") == len(states) - 1 else None  # a lookup in a table
        if index or any(isinstance(state, _Rows) for state in states[1:]):
            return None
        if operator in _RESHAPES or operator in ("Dropout", "Expand", "Tile", "Transpose"):
            return True
        if operator in _BY_SAMPLE:
            # MaxPool's indices count through the batch, and BatchNormalization's further outputs mean training.
            plain = len(node.output) == 1 or operator.endswith("Classifier")
            return axis == 0 if plain and rank > 1 and not given.get("training_mode") else None
        axes = self._axes_acted_on(node, rank)
        return None if axes is None else axis not in {each % rank for each in axes}

    def _axes_acted_on(self, node: "messages.NodeProto", rank: int) -> Sequence[int] | None:
        operator, given = node.op_type, attributes(node)
        if operator in _DEFAULT_AXIS:
            return [given.get("axis", _DEFAULT_AXIS[operator])]
        if operator in _SOFTMAXES and self._opset >= 13:
            return [given.get("axis", -1)]
        if operator in _SOFTMAXES or operator in ("LayerNormalization", "RMSNormalization"):
            return range(given.get("axis", 1 if operator in _SOFTMAXES else -1) % rank, rank)
        if operator.startswith("Reduce"):
            return self._values(node, 1, "axes") or range(rank)
        if operator == "CumSum":
            return self._values(node, 1, "")
        if operator == "Trilu":
            return [-2, -1]
        if operator == "Slice":
            starts, ends = self._values(node, 1, "starts") or [], self._values(node, 2, "ends") or []
            axes, steps = self._values(node, 3, "axes") or range(len(starts)), self._values(node, 4, "") or repeat(1)
            cuts = zip(axes, starts, ends, steps, strict=False)
            return [axis for axis, start, end, step in cuts if start or end < _TO_THE_END or step != 1]
        if operator == "Pad":
            pads = np.reshape(self._values(node, 1, "pads") or given["paddings"], (2, -1)).T
            return [axis for axis, pad in zip(self._values(node, 3, "") or range(rank), pads, strict=True) if any(pad)]
        if operator == "Resize" and given.get("coordinate_transformation_mode", "half_pixel") in _ALIGNED:
            before, after = self._shape(node.input[0]), self._shape(node.output[0])
            scales = (self._values(node, 2, "") if "axes" not in given else None) or [1] * rank
            return [axis for axis in range(rank) if before[axis] != after[axis] or scales[axis] != 1]
        return None


def _as_model(body: "messages.GraphProto", feeds: Tensors, outer: "messages.ModelProto") -> "messages.ModelProto":
    """A Loop's body by itself. What it reads from outside becomes an input."""
    model = messages.ModelProto(ir_version=outer.ir_version, opset_import=outer.opset_import, graph=body)
    del model.graph.input[:]
    for name, value in feeds.items():
        model.graph.input.add(name=name).type.tensor_type.elem_type = to_tensor(name, value).data_type
    return model


def _shapes_only(node: "messages.NodeProto", states: list[_State]) -> bool:
    """Whether sizes serve this node only as the shape of its result."""
    place = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Tile": 1, "Resize": 3}.get(node.op_type)
    return all(state != "sizes" or index == place for index, state in enumerate(states))
