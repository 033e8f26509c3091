"""Recognises the columns of a table of saved predictions by their usual names."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from analyses.evaluation.settings import PredictionSettings
from specs.tables.names import fold
from specs.tables.table import DataTable

PREDICTED = (
    *("pred_label", "predicted_label", "y_pred", "predicted_class", "pred_class", "predicted", "prediction"),
    *("predictions", "pred", "preds", "y_hat", "output", "estimate"),
)
CONFIDENCE = ("confidence", "conf", "confidences", "max_prob", "max_probability", "top_probability")
PROBABILITIES = ("probabilities", "probability", "probs", "prob", "proba", "y_prob", "y_proba", "y_score", "softmax")
PROBABILITIES_TOO = ("scores", "score", "p")
LOGITS = ("logits", "logit")
ROW_NAMES = ("id", "index", "row", "row_id", "sample_id", "time", "timestamp")
GROUPS = ("run", "run_id", "group", "group_id", "episode", "trace_id", "subject", "subject_id", "patient", "patient_id")

_PREFIXES = {
    False: ("probability", "probabilities", "proba", "probs", "prob", "softmax", "score", "p", "class"),
    True: ("logits", "logit"),
}


@dataclass(frozen=True)
class Scores:
    columns: list[str]
    classes: list[str] | None  # where the columns' names tell them
    logits: bool


def find_group(table: DataTable, named: str | None, protected: str | None = None) -> str | None:
    """A `protected` column divides people, not runs, even if it is called `group`."""
    if named is None:
        return table.find(*(name for name in GROUPS if protected is None or fold(name) != fold(protected)))
    return table.find(named) if named.casefold() == "none" else table.column(named)


def find_first(table: DataTable, usual: Sequence[str], apart: Collection[str | None]) -> list[str]:
    """The first column with one of the usual names that is not set apart for something else, if there is one."""
    return [column for name in usual if (column := table.find(name)) and column not in apart][:1]


def find_scores(table: DataTable, settings: PredictionSettings, labels: list[str], used: list[str]) -> Scores | None:
    """The columns with a score for each class, or for one class of two. `labels` are the classes that occur."""
    if named := settings.probabilities or settings.logits:
        columns = [table.column(name) for name in named]
        classes = next(
            filter(None, (_suffixes(columns, p, all_of=True) for ps in _PREFIXES.values() for p in ps)), None
        )
        by_label = columns if set(labels) <= set(columns) else None
        return Scores(columns, list(classes.values()) if classes else by_label, settings.probabilities is None)
    if settings.score:
        return None
    free = [column for column in table.columns if column not in used]
    if not table.headed:
        return Scores(free, None, False) if free else None
    for logits, names in ((False, PROBABILITIES + PROBABILITIES_TOO), (True, LOGITS)):
        for prefix in _PREFIXES[logits]:
            found = _suffixes(free, prefix)
            if len(found) > 1 or (found and set(found.values()) <= set(labels) and len(labels) <= 2):
                return Scores(list(found), list(found.values()), logits)
        whole = table.find(*names)
        if whole in free and table.width(whole) > 1:
            return Scores([whole], None, logits)
    if len(labels) > 1 and (of_labels := set(map(table.find, labels))) <= set(free):
        columns = [column for column in free if column.isdecimal() or column in of_labels]
        return Scores(columns, columns, False)
    single, logit = table.find(*PROBABILITIES, *PROBABILITIES_TOO), table.find(*LOGITS)
    return Scores([column], None, single is None) if (column := single or logit) in free else None


def _suffixes(columns: list[str], prefix: str, all_of: bool = False) -> dict[str, str]:
    """The class of each column that is named like `p_cat`, `P(cat)` or `p3`."""
    pattern = re.compile(rf"{prefix}(?:[\s_.:(\[]+(?:class[\s_]*)?(?=[\w-])|(?=\d))(.+?)[)\]]?", re.IGNORECASE)
    found = {column: match[1] for column in columns if (match := pattern.fullmatch(column))}
    return found if not all_of or len(found) == len(columns) else {}
