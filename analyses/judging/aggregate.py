"""Judges a requirement that no single check answers: one with several checks, with children, or with neither."""

from collections.abc import Mapping
from typing import Any

from analyses.evidence import Outcome, Record
from analyses.judging.judge import WEAKEST_FIRST

Parts = Mapping[str, Mapping[str, Any]]  # records as JSON data, by ID
UNCHECKED = "It has no check and no child yet, so it is open."
_FAILINGS: dict[Outcome, str] = {"violated": "Violated", "error": "Could not run", "inconclusive": "Open"}
_MOST_NAMED = 8


def aggregate(checks: Parts, children: Parts, doubt: str = "") -> Record:
    """It holds only if each of its checks that requires something holds, and each child does.

    A child that only measures is not shown to hold, so it leaves its parent open. So does a `doubt`.
    """
    if not checks and not children:
        return Record("inconclusive", "none", "", UNCHECKED)
    parts = {name: part for name, part in checks.items() if part["required"] or part["outcome"] == "error"}
    parts |= children
    if not parts and not doubt:
        return Record("inconclusive", "none", "", "Its checks only measure.", required=False)
    outcomes = {name: part["outcome"] for name, part in parts.items()}
    outcomes |= {name: "inconclusive" for name in parts if not parts[name]["required"] and outcomes[name] != "error"}
    failing = {outcome: [name for name in parts if outcomes[name] == outcome] for outcome in _FAILINGS}
    reasons = [f"{_FAILINGS[outcome]}: {_listed(names)}." for outcome, names in failing.items() if names]
    if reasons or doubt:
        worst: Outcome = next((outcome for outcome in _FAILINGS if failing[outcome]), "inconclusive")
        return Record(worst, "aggregated" if worst == "violated" else "none", "", " ".join([*reasons, doubt]).strip())
    weakest = min((part["details"].get("weakest_basis", part["basis"]) for part in parts.values()), key=_strength)
    return Record(
        "holds",
        "aggregated",
        "",
        f"All that it rests on holds: {_listed(list(parts))}. The weakest basis among them is '{weakest}'.",
        details={"weakest_basis": weakest},
        assumptions=["The checks and children of a requirement together cover its text."],
    )


def _strength(basis: Any) -> int:
    return WEAKEST_FIRST.index(basis) if basis in WEAKEST_FIRST else 0


def _listed(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")
