"""The settings that say how a model decides, bound to the model."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Literal

from analyses.binding.ports import plain_name
from analyses.claims.classifier import Classifier, last_node
from analyses.claims.labels import LabelScores, by_hidden_scores, has_own_label
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.formal.kind import FormalSettings
from analyses.judging.finding import Open
from encoders.axes import shape_text
from specs.expressions.tree import COMPARISONS, Expression, Name, Number, Operation, walk
from specs.plan.settings import Exact

USUAL_THRESHOLDS = {"probabilities": Fraction(1, 2), "logits": Fraction(0)}
BY_SCORES = "to decide by the scores instead, declare the model with `label_output: none`"


class DecisionSettings(FormalSettings):
    winner: Literal["highest", "lowest"] | None = None
    """Which output is the decision. Implied for a model whose outputs are `probabilities` or `logits`."""
    threshold: Exact | None = None
    """For a single score: where the decision changes. By default 0.5 for a probability and 0 for a logit."""


def probability_outputs(subject: Subject) -> list[int]:
    """The outputs that are probabilities by the plan's word, or by the last nodes of their own head."""
    graph, outputs, found = subject.onnx.classifier_graph, subject.outputs, list[bool]()
    for name in subject.tensors:
        found += [subject.scores == "probabilities" or graph.is_probability(name)] * subject.onnx.port(name).size
    scalings = zip(found, outputs.means, outputs.stds, strict=True)
    return [index for index, scaling in enumerate(scalings) if scaling == (True, 0, 1)]


def _linear_layer(subject: Subject) -> str | None:
    return subject.onnx.classifier_graph.linear_layer(subject.tensors[0])


def declaration_grounds(subject: Subject) -> list[Open]:
    """Bars a pass on the values of logits that the plan takes for probabilities."""
    if subject.scores == "probabilities" and (layer := _linear_layer(subject)):
        cause = f"Model '{subject.name}' is declared to give probabilities, but ends in {layer}"
        return [Open(f"{cause}. Export it with its softmax or sigmoid, or declare `outputs: logits`.")]
    return []


def refuse_probability_limits(condition: Expression, subject: Subject, context: Context) -> None:
    """`cat >= 0.9` reads as a probability. Of logits, it and `dog >= 0.9` can both be true."""
    declared, logarithms = context.models[subject.name].outputs, subject.onnx.classifier_graph.is_logarithm
    if not (declared == "logits" if declared else _linear_layer(subject) or logarithms(subject.tensors[0])):
        return
    classes = {*(subject.classes or ()), *map(plain_name, subject.classes or ())} & set(subject.outputs.names)
    classes -= {subject.outputs.names[index] for index in probability_outputs(subject)}
    for part in walk(condition):
        if isinstance(part, Operation) and part.operator in COMPARISONS:
            for sides in (part.operands, part.operands[::-1]):
                match sides:
                    case (Name(name), Number(limit)) if name in classes and 0 < limit < 1:
                        raise context.error(
                            f"'{part}' reads as a limit on a probability, but model '{subject.name}' gives logits; "
                            "export it with its softmax or sigmoid, or list names under `outputs` to limit a logit"
                        )


def tolerance_grounds(subject: Subject, tolerances: Mapping[int, Fraction]) -> list[Open]:
    """What bars a pass that rests on the outputs staying within these tolerances."""
    grounds = declaration_grounds(subject)
    if subject.label and has_own_label(subject):
        cause = (
            f"The output '{subject.label.tensor}' is the decision of '{subject.name}', and need not follow its scores"
        )
        grounds.append(
            Open(f"{cause}. For a claim about the scores alone, declare the model with `label_output: none`.")
        )
    if (widest := max((tolerances.get(index, 0) for index in probability_outputs(subject)), default=0)) >= 1:
        grounds.append(Open(f"No probability can move by more than {float(widest):g}, so a pass would be vacuous."))
    return grounds


def _require_one_decision(settings: DecisionSettings, subject: Subject, context: Context) -> None:
    """Refuse a graph that contradicts the rule which would be assumed for its outputs."""
    ports, node = [subject.onnx.port(name) for name in subject.tensors], last_node(subject)
    model, last = f"model '{subject.name}'", node.op_type if node else ""
    if ports[1:] and len(subject.outputs) > len(ports) and not context.models[subject.name].output_ports:
        heads = ", ".join(subject.tensors)
        raise context.error(f"{model} has several heads ({heads}); say which decides with its `output_ports`")
    if len(subject.outputs) == 1:
        if subject.scores == "probabilities" and settings.threshold is None and (layer := _linear_layer(subject)):
            cause = f"{model} ends in {layer}, which need not give a probability"
            raise context.error(f"{cause}; declare `outputs: logits`, or give a `threshold`")
    elif not settings.winner and (last == "Sigmoid" or max(ports[0].shape, default=1) < ports[0].size):
        gives = "a sigmoid for each label" if last == "Sigmoid" else f"scores of shape {shape_text(ports[0].shape)}"
        advice = "give `winner: highest` if only the highest of them all counts, or else a `tolerance`"
        raise context.error(f"{model} gives {gives}, and so may make several decisions; {advice}")


def bind_classifier(settings: DecisionSettings, subject: Subject, context: Context) -> Classifier:
    """A label output is the decision. Use the classifier's own `subject` from here on: it may stand for the label."""
    # Evidence without this note has only searched such a model's label.
    if (view := by_hidden_scores(subject)) and context.recall("hidden scores", lambda: context.stored is None):
        if settings.threshold is not None:
            cause = f"the output of model '{subject.name}' is its decision, and no score; leave out the `threshold`"
            raise context.error(cause, "threshold")
        subject = view
    if has_own_label(subject):
        return Classifier(LabelScores.from_label(subject), 1, None)
    threshold, several = settings.threshold, len(subject.outputs) > 1
    if several and threshold is not None:
        raise context.error("a threshold needs a model with a single output", "threshold")
    if subject.label:
        own = subject.label.threshold
        moved = own is not None and threshold is not None and not math.isclose(own, threshold, rel_tol=1e-6)
        if moved or settings.winner == ("lowest" if subject.label.sign > 0 else "highest"):
            cause = f"model '{subject.name}' decides in another way, in its output '{subject.label.tensor}'"
            raise context.error(f"{cause}; {BY_SCORES}", "threshold" if moved else "winner")
        return Classifier(subject, subject.label.sign, own)
    if not several and threshold is None:
        threshold = USUAL_THRESHOLDS.get(subject.scores or "")
    if several and not (subject.scores or subject.classes or settings.winner) and (node := last_node(subject)):
        subject.scores = {"Softmax": "probabilities", "LogSoftmax": "logits"}.get(node.op_type)
    if not (subject.scores or subject.classes or settings.winner if several else threshold is not None):
        rule = "`winner: highest`" if several else "a `threshold`"
        raise context.error(
            f"say how model '{subject.name}' decides: declare its outputs as `probabilities` or `logits`, or give "
            f"{rule}; for a regression model, give a `tolerance` where the check takes one"
        )
    _require_one_decision(settings, subject, context)
    if threshold is not None and probability_outputs(subject) and not 0 < threshold < 1:
        cause = f"model '{subject.name}' gives a probability, which never crosses a threshold of {float(threshold):g}"
        raise context.error(f"{cause}; declare `outputs: probabilities`, and any `threshold` between 0 and 1")
    return Classifier(subject, -1 if settings.winner == "lowest" else 1, threshold)
