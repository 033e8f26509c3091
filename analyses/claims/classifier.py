"""How a model's outputs become a decision, and the formula which says that a decision is lost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.binding.quantities import Quantities
from analyses.claims.argument import Argument, Rule
from analyses.claims.subject import Subject, Values
from analyses.claims.terms import constant, minus, times
from encoders.protobuf import messages
from specs.formula import Formula, Linear, all_of, any_of, compare

# Logits this many unit roundoffs apart keep their order through a softmax: four times what its stated accuracy needs.
SOFTMAX_ROUNDINGS = 64
WITHOUT_SOFTMAX = "dropping a final softmax"
LABEL_FOLLOWS = "label follows the scores"


def last_node(subject: Subject) -> "messages.NodeProto | None":
    """The node that computes the first output tensor."""
    producers = subject.onnx.classifier_graph.producers
    node = producers.get(subject.tensors[0])
    while node and node.op_type in ("Identity", "ZipMap"):
        node = producers.get(node.input[0])
    return node


@dataclass
class Classifier:
    subject: Subject
    sign: int  # -1 where the lowest output wins
    threshold: Fraction | None  # for a single score, which stands for the second of two classes
    through_softmax: bool = False  # whether `analysed` keeps a final softmax

    @cached_property
    def classes(self) -> list[str]:
        outputs = self.subject.outputs
        if self.subject.classes or self.threshold is not None:
            return self.subject.classes or ["0", "1"]
        return [str(index) for index in range(len(outputs))] if set(outputs.groups) == {"Y"} else list(outputs.names)

    def scores(self, point: Values) -> list[Fraction | float]:
        """One for each class, from onnxruntime. The highest wins."""
        outputs = self.subject.replay(point)
        scores = outputs if self.threshold is None else [self.threshold, *outputs]
        return scores if self.sign > 0 else [-score for score in scores]

    def decision(self, point: Values, but: int | None = None) -> int:
        """The best class, or the best but one. Among tied ones it is the first by name, whatever their order."""
        scores, classes = self.scores(point), self.classes
        return min((key for key in range(len(scores)) if key != but), key=lambda key: (-scores[key], classes[key]))

    def winners(self, point: Values) -> list[int]:
        """The class that the label output gives or, without one, each class that no other beats."""
        if self.subject.label:
            return [int(self.subject.decisions(np.array([point], dtype=float))[0])]
        scores = self.scores(point)
        return [key for key, score in enumerate(scores) if not any(other > score for other in scores)]

    def lead(self, point: Values) -> Fraction | float:
        """The best score minus the second best."""
        best, runner_up = sorted(self.scores(point), reverse=True)[:2]
        return best - runner_up

    def keeps(self, point: Values, decision: int) -> bool:
        """Whether the class wins outright. A tie is a loss, since runtimes break ties as they like."""
        scores = self.scores(point)
        return all(scores[decision] > score for other, score in enumerate(scores) if other != decision)

    @cached_property
    def analysed(self) -> Subject:
        """The model without a final softmax, which keeps the order of the scores but loosens every bound."""
        subject = self.subject
        plain = len(subject.tensors) == 1 and self.sign == 1 and self.threshold is None and subject.scores
        if not plain or self.through_softmax or subject.opaque:
            return subject
        node, producers = last_node(subject), subject.onnx.classifier_graph.producers
        if not (node and node.op_type == "Softmax" and node.input[0] in producers):
            return subject
        if subject.onnx.port(node.input[0]).dtype == np.float16:  # whose rounding makes ties of far wider gaps
            return subject
        along_classes = all(each.i in (1, -1) for each in node.attribute if each.name == "axis")
        if not along_classes or subject.onnx.port(node.input[0]).shape != (1, len(subject.outputs)):
            return subject
        return replace(subject, tensors=[node.input[0]], outputs=Quantities.numbered("logit", len(subject.outputs)))

    def by_rules(self, basis: Argument) -> Argument:
        """From a proof about `analysed` to one about the decision.

        With u the unit roundoff, z_c - z_k > 64 u gives softmax(z)_c > softmax(z)_k, as computed. Where the graph
        shows that the label follows the scores, score_c > score_k for every other k gives label = c.
        """
        about_scores = basis if self.analysed is self.subject else Rule(WITHOUT_SOFTMAX, basis)
        return Rule(LABEL_FOLLOWS, about_scores) if self.subject.label else about_scores

    def lost(self, outputs: Sequence[Linear], decision: int) -> Formula:
        """Some other class scores at least as high. `outputs` are those of `analysed`."""
        rounded = self.analysed is not self.subject and self.subject.arithmetic == "model"
        margin = constant(SOFTMAX_ROUNDINGS * float(np.finfo(self.subject.element_type).eps) / 2 if rounded else 0)
        return any_of(compare("<=", lead, margin) for lead in self.leads_of(outputs, decision))

    def leads(self, outputs: Sequence[Linear], decision: int, margin: Fraction) -> Formula:
        """The class scores at least `margin` above every other."""
        return all_of(compare(">=", lead, constant(margin)) for lead in self.leads_of(outputs, decision))

    def leads_of(self, outputs: Sequence[Linear], decision: int) -> list[Linear]:
        scores = outputs if self.threshold is None else [constant(self.threshold), *outputs]
        return [times(self.sign, minus(scores[decision], score)) for key, score in enumerate(scores) if key != decision]
