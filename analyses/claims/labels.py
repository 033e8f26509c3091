"""A classifier's label output, where a proof about the scores says nothing about it."""

from dataclasses import fields, replace
from fractions import Fraction

import numpy as np

from analyses.binding.quantities import Quantities
from analyses.claims.subject import Subject, Values
from encoders.network import Floats
from specs.errors import InputError


def has_own_label(subject: Subject) -> bool:
    """Whether the model has a label output about which a proof on its scores says nothing."""
    return subject.label is not None and not subject.label.follows_scores


def by_hidden_scores(subject: Subject) -> Subject | None:
    """A model whose only output is an ArgMax, such as a policy's action, as a classifier of the scores before it."""
    onnx, tensor = subject.onnx, subject.tensors[0]
    if len(subject.outputs) > 1 or (subject.label and subject.label.tensor != tensor):
        return None
    if not (found := onnx.classifier_graph.scores_behind(tensor, lambda name: onnx.port(name).shape)):
        return None
    scores, label = found
    count = onnx.port(scores).size
    if subject.classes and len(subject.classes) != count:
        raise InputError(f"model '{subject.name}' has {count} classes, but the plan names {len(subject.classes)}")
    classes = subject.classes or [str(index) for index in range(count)]
    outputs = replace(Quantities.numbered("score", count), names=tuple(f"score of {name}" for name in classes))
    view = replace(subject, onnx=onnx.with_outputs([scores]), tensors=[scores], outputs=outputs, label=label)
    view.classes, view.scores = classes, None
    view.recode_for_proofs(view.inputs.codings)
    return view


class LabelScores(Subject):
    """A model as its label shows it: a score of 1 for that class and 0 for the others. It can only be run."""

    @classmethod
    def from_label(cls, subject: Subject) -> "LabelScores":
        assert subject.label is not None
        classes = subject.classes or [str(index) for index in range(max(len(subject.outputs), 2))]
        names = tuple(f"label = {name}" for name in classes)
        view = cls(**{each.name: getattr(subject, each.name) for each in fields(subject)})
        view.outputs = replace(Quantities.numbered("label", len(classes)), names=names)
        view.classes, view.scores, view.most_samples = classes, None, subject.most_samples
        view.opaque = f"no proof about the scores covers the label output '{subject.label.tensor}'"
        return view

    def _find_network(self) -> None:
        """It has none."""

    def run_to_tensor(self, rows: Floats) -> Floats:
        decisions = self.decisions(rows)
        if (strays := decisions[(decisions < 0) | (decisions >= len(self.outputs))]).size:
            raise InputError(f"model '{self.name}' gives the label {strays[0]}; list its labels in `classes`")
        return (decisions[:, None] == np.arange(len(self.outputs))).astype(np.float64)

    def replay(self, point: Values) -> list[Fraction | float]:
        return list(map(Fraction, self.run(np.array([point], dtype=float))[0].tolist()))
