"""What a classifier's graph says about its label output: its classes, and whether it follows from the scores."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encoders.protobuf import attribute_value, attributes, messages, to_array, type_name

_RELAYS = ("Identity", "ZipMap", "Reshape", "Flatten", "Squeeze", "Unsqueeze")  # they keep the values and their order
_LINEAR = {"Gemm", "MatMul", "Conv", "QGemm", "QLinearMatMul", "QLinearConv", "MatMulInteger", "MatMulNBits"}
_SELECTIONS = {*_RELAYS, "Cast", "Transpose", "Gather", "Slice", "Split", "QuantizeLinear", "DequantizeLinear"}
_POOLS = {"ReduceMean", "ReduceMax", "GlobalAveragePool", "AveragePool", "MaxPool", "Resize", "BatchNormalization"}
_FLOATS = ("float32", "float64")
_NUMBERS = (*_FLOATS, "int8", "uint8", "int16", "int32", "int64")


@dataclass(frozen=True)
class LabelOutput:
    """The output in which a classifier gives its own decision."""

    tensor: str
    follows_scores: bool  # the graph shows it to be the class with the highest output, or a single output's side
    threshold: Fraction | None = None  # for a single output that it follows: above this, it is the second class
    sign: int = 1  # -1 where it follows the lowest output


class ClassifierGraph:
    """Reads a graph backwards from its outputs."""

    def __init__(self, graph: "messages.GraphProto", weights: dict[str, NDArray]) -> None:
        self._graph, self._weights = graph, weights
        self.producers = {name: node for node in graph.node for name in node.output}

    def classes(self) -> list[str] | list[int]:
        """The labels in the order of their scores, where the file has them."""
        for output in self._graph.output:
            if labels := self._lookup(output.name)[1]:
                return labels
        for node in reversed(self._graph.node):
            for attribute in node.attribute:
                if attribute.name.startswith("classlabels_"):
                    return list(attribute.ints) or [label.decode(errors="replace") for label in attribute.strings]
        return []

    def label_output(self, label: str, scores: str, shape: Callable[[str], tuple[int, ...]]) -> LabelOutput:
        """How a label, which is one value, relates to a tensor of scores. `shape` gives any tensor's in one run.

        It follows them if a score that wins outright is sure to be the label. So the scores may be any non-decreasing
        function of what the label was chosen from, but not the other way round, where rounding could make a tie.
        """
        chooser = self._lookup(label)[0]
        if chooser is None or not self._casts_keep_classes(label, shape):
            return LabelOutput(label, False)
        if np.prod(shape(scores)) == 1:
            threshold = self._threshold(chooser, scores)
            return LabelOutput(label, threshold is not None, threshold)
        if chooser.op_type == "SVMClassifier":
            follows = _picks_lowest(chooser) and chooser.output[1] in self._in_same_order(scores, shape)
            return LabelOutput(label, follows, sign=-1)
        if chooser.op_type == "ArgMax":
            ranked = self._source(chooser.input[0], ("float64",))
        else:
            ranked = chooser.output[1] if _picks_highest(chooser) else ""
        return LabelOutput(label, ranked in self._in_same_order(scores, shape))

    def is_position(self, label: str) -> bool:
        """Whether a label is the position of a score, rather than a value that the graph computes or looks up."""
        chooser, table = self._lookup(label)
        return chooser is not None and chooser.op_type in ("ArgMax", "ArgMin") and not table

    def scores_behind(self, label: str, shape: Callable[[str], tuple[int, ...]]) -> tuple[str, LabelOutput] | None:
        """The tensor whose highest or lowest entry a label of one value stands for, as an action does for Q-values."""
        chooser = self._lookup(label)[0] if self._casts_keep_classes(label, shape) else None
        if chooser and chooser.op_type in ("ArgMax", "ArgMin") and np.prod(shape(chooser.input[0])) > 1:
            return chooser.input[0], LabelOutput(label, True, sign=1 if chooser.op_type == "ArgMax" else -1)
        return None

    def is_probability(self, tensor: str) -> bool:
        """Whether the nodes that compute a tensor keep it between 0 and 1, as `Concat(1 - p, p)` of a sigmoid does."""
        waiting, seen = [tensor], set()
        while waiting:
            node = self.producers.get(self._source(waiting.pop(), _FLOATS))
            if node is None:
                return False
            if node.output[0] in seen:
                continue
            seen.add(node.output[0])
            if node.op_type == "Concat":
                waiting += node.input
            elif node.op_type in ("Gather", "Slice", "Transpose", "ArrayFeatureExtractor"):
                waiting.append(node.input[0])
            elif node.op_type == "Sub" and self._scalar(node.input[0]) == 1:
                waiting.append(node.input[1])
            elif not (
                node.op_type in ("Sigmoid", "Softmax")
                or (node.op_type == "Normalizer" and self.classes())
                or attributes(node).get("post_transform", "NONE") != "NONE"
            ):
                return False
        return True

    def linear_layer(self, tensor: str) -> str | None:
        """The operator of a linear layer whose values reach a tensor with nothing to squash them, as logits do."""
        waiting, seen = [tensor], set()
        while waiting:
            if (name := waiting.pop()) in seen or (node := self.producers.get(name)) is None:
                continue
            seen.add(name)
            if node.op_type in _LINEAR:
                return str(node.op_type)
            divided = node.op_type == "Div" and np.isfinite(self._scalar(node.input[1]))  # not by a sum of scores
            if divided or node.op_type in _SELECTIONS | _POOLS:
                waiting.append(node.input[0])
            elif node.op_type in ("Add", "Sub", "Mul", "Concat", "QLinearAdd"):
                waiting += node.input
        return None

    def scalings(self) -> Iterator[tuple[float, float]]:
        """The offset and the factor of each feature of scikit-learn's scalers."""
        for node in self._graph.node:
            if node.op_type == "Scaler":
                given = attributes(node)
                yield from np.broadcast(given.get("offset", 0.0), given.get("scale", 1.0))

    def is_logarithm(self, scores: str) -> bool:
        """Whether scores are log-probabilities, as those of a model that was trained on the NLL loss are."""
        node = self.producers.get(self._source(scores, _FLOATS))
        return node is not None and node.op_type in ("LogSoftmax", "Log")

    def _source(self, tensor: str, casts: tuple[str, ...]) -> str:
        """The first tensor that holds the same values, through casts to these types."""
        while (node := self.producers.get(tensor)) and _relays(node, casts):
            tensor = node.input[0]
        return tensor

    def _lookup(self, label: str) -> tuple["messages.NodeProto | None", list[Any]]:
        """The node that chooses the class, and the table in which its choice is then looked up, if any."""
        node = self.producers.get(self._source(label, _NUMBERS))
        if node and node.op_type in ("ArrayFeatureExtractor", "Gather"):
            chooser = self.producers.get(self._source(node.input[1], _NUMBERS))
            table = self._constant(node.input[0]) if chooser and chooser.op_type == "ArgMax" else None
            if table is not None and table.ndim == 1 and table.dtype.kind in "iuO" and len(set(table)) == len(table):
                return chooser, table.tolist()
        return node, []

    def _casts_keep_classes(self, label: str, shape: Callable[[str], tuple[int, ...]]) -> bool:
        """Whether each cast on the way to a label holds every class. One to int8 turns class 200 into -56."""
        chooser, values = self._lookup(label)
        if chooser is None:
            return True
        if chooser.op_type in ("ArgMax", "ArgMin"):
            chosen = np.arange(np.prod(shape(chooser.input[0])), dtype=np.int64)
        else:
            lists = (item.ints for item in chooser.attribute if item.name.startswith("classlabels_"))
            chosen = np.array([value for listed in lists for value in listed], np.int64)
        held, node = np.array(values) if values else chosen, self.producers[label]
        while node is not chooser:
            element = type_name(attributes(node)["to"]) if node.op_type == "Cast" else held.dtype
            if held.dtype.kind in "iu" and (held.astype(element).astype(held.dtype) != held).any():
                return False
            is_lookup = not _relays(node, _NUMBERS)
            held, node = chosen if is_lookup else held, self.producers[node.input[int(is_lookup)]]
        return True

    def _constant(self, tensor: str) -> NDArray | None:
        if node := self.producers.get(tensor):
            return np.asarray(attribute_value(node.attribute[0])) if node.op_type == "Constant" else None
        if tensor in self._weights:
            return self._weights[tensor]
        return next((to_array(stored) for stored in self._graph.initializer if stored.name == tensor), None)

    def _scalar(self, tensor: str) -> float:
        """NaN for anything but a constant of one value."""
        value = self._constant(tensor)
        return float(value.item()) if value is not None and value.size == 1 else np.nan

    def _in_same_order(self, scores: str, shape: Callable[[str], tuple[int, ...]]) -> Iterator[str]:
        """The tensors of which the scores are a non-decreasing function, the same one for each class."""
        yield scores
        while (node := self.producers.get(scores)) and self._keeps_order(node, shape):
            scores = node.input[0]
            yield scores

    def _keeps_order(self, node: "messages.NodeProto", shape: Callable[[str], tuple[int, ...]]) -> bool:
        if node.op_type in ("Softmax", "LogSoftmax", "Normalizer"):
            lengths, given = shape(node.output[0]), attributes(node)
            keeps_signs = node.op_type != "Normalizer" or given.get("norm") == "L1"
            return keeps_signs and lengths[given.get("axis", -1)] == np.prod(lengths)
        if node.op_type in ("Mul", "Div"):
            return self._scalar(node.input[1]) > 0
        if node.op_type in ("Add", "Sub"):
            return node.input[1] in self.producers and bool(np.prod(shape(node.input[1])) == 1)
        return node.op_type in ("Sigmoid", "Exp") or _relays(node, _FLOATS)

    def _threshold(self, chooser: "messages.NodeProto", score: str) -> Fraction | None:
        source = self._source(score, ("float64",))
        node = self.producers.get(source)
        if chooser.op_type in ("Greater", "GreaterOrEqual") and np.isfinite(limit := self._scalar(chooser.input[1])):
            compared = self._source(chooser.input[0], ())
            if compared == source:
                return Fraction(limit)
            if node and node.op_type == "Sigmoid" and self._source(node.input[0], ()) == compared and limit == 0:
                return Fraction(1, 2)
        if chooser.op_type == "LinearClassifier" and node and node.op_type == "ArrayFeatureExtractor":
            given = attributes(chooser)
            is_second = node.input[0] == chooser.output[1] and self._scalar(node.input[1]) == 1
            if is_second and len(given.get("intercepts", ())) == 2:
                rows = np.column_stack([np.reshape(given["coefficients"], (2, -1)), given["intercepts"]])
                if given.get("post_transform", "NONE") == "NONE" and not rows.sum(axis=0).any():
                    return Fraction(0)  # the first class's score is the negative of the second's
        return None


def _relays(node: "messages.NodeProto", casts: tuple[str, ...]) -> bool:
    return node.op_type in _RELAYS or (node.op_type == "Cast" and type_name(attributes(node)["to"]) in casts)


def _picks_lowest(node: "messages.NodeProto") -> bool:
    """For two classes, onnxruntime's support vector machine gives the scores (-s, s), and the first class if s > 0."""
    given = attributes(node)
    plain = given.get("post_transform", "NONE") == "NONE" and not given.get("prob_a")
    return plain and len(given.get("vectors_per_class", ())) == 2


def _picks_highest(node: "messages.NodeProto") -> bool:
    """Whether onnxruntime's label for a classifier of ai.onnx.ml is the class with the highest score that it gives."""
    if node.op_type not in ("LinearClassifier", "TreeEnsembleClassifier"):
        return False
    given = attributes(node)
    count = sum(len(labels) for name, labels in given.items() if name.startswith("classlabels_"))
    transform = given.get("post_transform", "NONE")
    if transform not in ("NONE", "LOGISTIC", "SOFTMAX"):
        return False
    if node.op_type == "LinearClassifier":
        return len(given.get("intercepts", ())) == count
    negative = np.min(given.get("class_weights", given.get("class_weights_as_tensor", 0))) < 0
    offsets, voted = len(given.get("base_values", given.get("base_values_as_tensor", ()))), set(given["class_ids"])
    if count == 2:
        # One sum stands for both classes. It is compared with 0 if any leaf is negative, and else with 1/2.
        # The scores cross at 1/2 only as (1 - s, s), for which the sum must be listed under the first class.
        agree = transform != "SOFTMAX" if negative else transform == "NONE" and voted == {0}
        return len(voted) == 1 and offsets < 2 and agree
    # A class without a vote scores 0, but cannot be the label.
    trees = Counter(tree for tree, _ in set(zip(given["class_treeids"], given["class_ids"], strict=True)))
    always_voted = len(voted) == count and max(trees.values()) == 1
    always_voted &= len(given["class_ids"]) == given["nodes_modes"].count("LEAF")
    return offsets == count or always_voted or not (negative or offsets)
