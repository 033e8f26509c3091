"""What a stranger sees of a record that comes from confidential files.

This is an allow-list, so a new kind, figure or field is withheld until it is named here. No text of a check's gets
through, and no extreme, quantile or single value: each of those can be a cell, or a weight, moved by a known amount.
"""

from analyses.evidence import Record
from reports.status import status_of
from workbench.pipeline.evidence_file import Json

REFUSAL_WITHHELD = "The run was refused. Its plan has confidential files, so only the run's own messages say why."
FEWEST_AVERAGED = 30  # the mean of a few rows says too much about each

_COUNTS_AND_SHARES = {
    *("n", "groups", "samples", "runs", "runs_violated", "runs_undecided", "satisfaction_rate"),
    *("accuracy", "balanced_accuracy", "macro_f1", "pcc", "rows_in_training", "overlap"),
    *("map", "map50", "map75", "recall", "precision", "mean_iou", "pixel_accuracy", "coverage"),
    *("certified", "broken", "undecided", "certified_share", "unbroken_share"),
    *("detection_rate", "false_alarm_rate", "simulations", "failures", "crashes", "failure_probability"),
}
_AVERAGES = {
    *("ece", "ace", "sce", "brier", "log_loss", "roc_auc", "average_precision", "mae", "rmse", "r2"),
    *("false_alarms_per_image", "width", "set_size"),
}
_DETAILS = {"arithmetic": ("model", "real"), "proofs": ("certified", "proved")}
_BOUND_COUNTS = ("rows", "units")
_FINDINGS = {
    "holds": "The requirement holds.",
    "violated": "The requirement is violated.",
    "inconclusive": "The check was inconclusive.",
    "error": "The check could not run.",
    "measured": "It only measures.",
}


def is_withheld(record: Json) -> bool:
    return record["details"].get("withheld") is True


def withhold(record: Json) -> Json:
    """The fields of a `Record`, but for `id` and `hashes`, which come from the plan."""
    shown = _COUNTS_AND_SHARES | (_AVERAGES if record["values"].get("n", 0) >= FEWEST_AVERAGED else set())
    values = {name: value for name, value in record["values"].items() if name in shown}
    details = {name: record["details"][name] for name in _DETAILS if record["details"].get(name) in _DETAILS[name]}
    finding = _FINDINGS[status_of(record | {"waiver": None})]
    public = Record(
        record["outcome"],
        record["basis"],
        record["clause"],
        f"{finding} The details come from confidential files, and are withheld.",
        required=record["required"],
        values=values,
        intervals={name: ends for name, ends in record["intervals"].items() if name in values},
        details=details | {"withheld": True},
        assumptions=["Its assumptions are withheld with its details."] if record["assumptions"] else [],
        rules=["steps that are withheld with its details"] if record.get("rules") else [],
        bound={
            role: {name: facts[name] for name in _BOUND_COUNTS if isinstance(facts.get(name), int)}
            for role, facts in record.get("bound", {}).items()
        },
        seed=record["seed"],
        bounds={name: side for name, side in record.get("bounds", {}).items() if name in values},
    )
    return {name: value for name, value in public.to_json().items() if name not in ("id", "hashes")}
