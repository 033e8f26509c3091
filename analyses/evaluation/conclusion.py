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
    with context.at("require"):
        return figures.finding(settings.require, clause, method, headline, basis)
