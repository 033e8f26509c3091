"""The settings that say how a model decides, bound to the model."""

from fractions import Fraction
from typing import Literal

from analyses.claims.classifier import Classifier
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.formal.kind import FormalSettings
from specs.plan.settings import Exact

USUAL_THRESHOLDS = {"probabilities": Fraction(1, 2), "logits": Fraction(0)}


class DecisionSettings(FormalSettings):
    winner: Literal["highest", "lowest"] | None = None
    """Which output is the decision. Implied for a model whose outputs are `probabilities` or `logits`."""
    threshold: Exact | None = None
    """For a single score: where the decision changes. By default 0.5 for a probability and 0 for a logit."""


def bind_classifier(settings: DecisionSettings, subject: Subject, context: Context) -> Classifier:
    threshold, several = settings.threshold, len(subject.outputs) > 1
    if several and threshold is not None:
        raise context.error("a threshold needs a model with a single output", "threshold")
    if not several and threshold is None:
        threshold = USUAL_THRESHOLDS.get(subject.scores or "")
    if not (subject.scores or subject.classes or settings.winner if several else threshold is not None):
        rule = "`winner: highest`" if several else "a `threshold`"
        raise context.error(
            f"say how model '{subject.name}' decides: declare its outputs as `probabilities` or `logits`, or give "
            f"{rule}; for a regression model, give a `tolerance` where the check takes one"
        )
    return Classifier(subject, -1 if settings.winner == "lowest" else 1, threshold)
