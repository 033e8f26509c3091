"""How a model's outputs become a decision, and the formula which says that a decision is lost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np

from analyses.binding.quantities import Quantities
from analyses.context import Context
from analyses.formal.checks.graph import constant, minus, times
from analyses.formal.checks.kind import FormalSettings
from analyses.formal.checks.subject import Subject
from specs.formula import Formula, Linear, all_of, any_of, compare
from specs.plan.models import Variable
from specs.plan.settings import Exact

# Logits this many unit roundoffs apart keep their order through a softmax: four times what its stated accuracy needs.
SOFTMAX_ROUNDINGS = 64


class DecisionSettings(FormalSettings):
    winner: Literal["highest", "lowest"] | None = None
    """Which output is the decision. Implied for a model whose outputs are `probabilities` or `logits`."""
    threshold: Exact | None = None
    """For a single score: where the decision changes. By default 0.5 for a probability and 0 for a logit."""


def _check_classes(subject: Subject, context: Context) -> None:
    """Labels are matched with `classes`, so those must not contradict what else names the outputs."""
    if not (classes := subject.classes):
        return
    if len(classes) != max(len(subject.outputs), 2):
        raise context.error(f"model '{subject.name}' has {len(subject.outputs)} outputs, but {len(classes)} classes")
    for order in (list(subject.outputs.names), list(map(str, subject.onnx.class_labels))):
        if set(order) == set(classes) and order != classes:
            listed = ", ".join(order[:6])
            raise context.error(f"the `classes` of model '{subject.name}' are not in its outputs' order: {listed}")


@dataclass
class Classifier:
    subject: Subject
    sign: int
    threshold: Fraction | None  # for a single score, which stands for the second of two classes
    through_softmax: bool = False  # whether `analysed` keeps a final softmax

    @classmethod
    def of(cls, settings: DecisionSettings, subject: Subject, context: Context) -> "Classifier":
        threshold = settings.threshold
        if len(subject.outputs) > 1:
            if threshold is not None:
                raise context.error("a threshold needs a model with a single output", "threshold")
            declared = bool(subject.scores or subject.classes or settings.winner)
        else:
            defaults = {"probabilities": Fraction(1, 2), "logits": Fraction(0)}
            threshold = defaults.get(subject.scores or "") if threshold is None else threshold
            declared = threshold is not None
        if not declared:
            rule = "`winner: highest`" if len(subject.outputs) > 1 else "a `threshold`"
            raise context.error(
                f"say how model '{subject.name}' decides: declare its outputs as `probabilities` or `logits`, or give "
                f"{rule}; for a regression model, give a `tolerance` where the check takes one"
            )
        _check_classes(subject, context)
        return cls(subject, -1 if settings.winner == "lowest" else 1, threshold)

    @property
    def classes(self) -> list[str]:
        outputs = self.subject.outputs
        if self.subject.classes or self.threshold is not None:
            return self.subject.classes or ["0", "1"]
        return [str(index) for index in range(len(outputs))] if set(outputs.groups) == {"Y"} else list(outputs.names)

    def scores(self, outputs: Sequence[Fraction | float]) -> list[Fraction | float]:
        """One for each class; the highest wins."""
        scores = list(outputs) if self.threshold is None else [self.threshold, *outputs]
        return scores if self.sign > 0 else [-score for score in scores]

    def decision(self, outputs: Sequence[Fraction | float]) -> int:
        scores = self.scores(outputs)
        return max(range(len(scores)), key=scores.__getitem__)

    def rival(self, outputs: Sequence[Fraction | float], decision: int) -> int:
        """The best of the other classes."""
        scores = self.scores(outputs)
        return max((other for other in range(len(scores)) if other != decision), key=scores.__getitem__)

    def keeps(self, outputs: Sequence[Fraction | float], decision: int) -> bool:
        """Whether the class wins outright. A tie is a loss, since runtimes break ties as they like."""
        scores = self.scores(outputs)
        return all(scores[decision] > score for other, score in enumerate(scores) if other != decision)

    @cached_property
    def analysed(self) -> Subject:
        """The model without a final softmax, which keeps the order of the scores but loosens every bound."""
        subject = self.subject
        producers = {name: node for node in subject.onnx.proto.graph.node for name in node.output}
        node = producers.get(subject.tensors[0])
        while node and node.op_type in ("Identity", "ZipMap"):
            node = producers.get(node.input[0])
        plain = len(subject.tensors) == 1 and self.sign == 1 and self.threshold is None and subject.scores
        whole = self.through_softmax or subject.opaque
        if whole or not (plain and node and node.op_type == "Softmax" and node.input[0] in producers):
            return subject
        along_classes = all(each.i in (1, -1) for each in node.attribute if each.name == "axis")
        if not along_classes or subject.onnx.port(node.input[0]).shape != (1, len(subject.outputs)):
            return subject
        logits = Quantities.of([Variable(name="logit", size=len(subject.outputs))])
        return replace(subject, tensors=[node.input[0]], outputs=logits)

    def lost(self, outputs: Sequence[Linear], decision: int) -> Formula:
        """Some other class scores at least as high. `outputs` are those of `analysed`."""
        rounded = self.analysed is not self.subject and self.subject.arithmetic == "model"
        margin = constant(SOFTMAX_ROUNDINGS * float(np.finfo(self.subject.element_type).eps) / 2 if rounded else 0)
        return any_of(compare("<=", lead, margin) for lead in self._leads(outputs, decision))

    def leads(self, outputs: Sequence[Linear], decision: int, margin: Fraction) -> Formula:
        return all_of(compare(">=", lead, constant(margin)) for lead in self._leads(outputs, decision))

    def _leads(self, outputs: Sequence[Linear], decision: int) -> list[Linear]:
        scores = outputs if self.threshold is None else [constant(self.threshold), *outputs]
        return [times(self.sign, minus(scores[decision], score)) for key, score in enumerate(scores) if key != decision]
