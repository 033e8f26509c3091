"""The last step of every statistical check: from its figures to its finding."""

from collections.abc import Sequence

from analyses.context import Context
from analyses.evaluation.figures import Figures
from analyses.evaluation.settings import JudgedSettings
from analyses.evidence import Basis
from analyses.judging.finding import Finding


def conclude(
    figures: Figures,
    settings: JudgedSettings,
    context: Context,
    clause: str,
    method: str,
    headline: Sequence[str],
    basis: Basis = "statistical",
) -> Finding:
    """A requirement that a plan leaves blank is refused, since a check that only measures cannot fail."""
    for key, value in settings:
        if key.startswith("require") and value is None and (*context.keys, key) in context.places.lines:
            raise context.error(f"`{key}` is blank; give a condition or, only to measure, leave the key out", key)
    with context.at("require"):
        return figures.finding(settings.require, clause, method, headline, basis)
