"""The names of a record's values, in words. evidence.json and a plan's conditions use the names themselves."""

from functools import lru_cache

_WORDS = {
    "n": "sample size",
    "groups": "independent groups",
    "ece": "expected calibration error (ECE)",
    "mce": "largest calibration error (MCE)",
    "sce": "static calibration error (SCE)",
    "ace": "adaptive calibration error (ACE)",
    "pcc": "accuracy by chance (PCC)",
    "pcc_p_value": "p-value against chance",
    "majority_baseline": "share of the commonest class",
    "f1": "F1 score",
    "macro_f1": "mean F1 score of the classes",
    "brier": "Brier score",
    "brier_top_label": "Brier score of the top label",
    "roc_auc": "area under the ROC curve",
    "confidence_roc_auc": "area under the confidence's ROC curve",
    "mae": "mean absolute error (MAE)",
    "mse": "mean squared error (MSE)",
    "rmse": "root mean squared error (RMSE)",
    "r2": "share of variance explained (R²)",
    "error_p95": "absolute error, 95th percentile",
    "error_p99": "absolute error, 99th percentile",
    "p_value": "p-value",
    "sd": "standard deviation",
    "map": "mean average precision (mAP), IoU 0.5 to 0.95",
    "map50": "mAP at IoU 0.5",
    "map75": "mAP at IoU 0.75",
    "map_small": "mAP of small objects",
    "map_medium": "mAP of medium objects",
    "map_large": "mAP of large objects",
    "ap": "average precision",
    "iou": "intersection over union (IoU)",
    "mean_iou": "mean IoU of the classes",
    "set_size": "classes in a prediction set",
    "single_class": "share of sets with one class",
    "unfamiliar_n": "size of the unfamiliar sample",
    "overlap": "share of rows also in training",
    "rows_in_training": "rows also in training",
    "rows_fixed": "rows right that the baseline had wrong",
    "rows_broken": "rows wrong that the baseline had right",
    "reference_n": "size of the reference sample",
    "missing": "share of rows with a gap",
    "duplicates": "share of repeated rows",
    "outside_domain": "share of rows outside the domain",
    "share": "share of attribution",
    "faithfulness": "faithfulness of the attribution",
    "rise": "rise from first to last point",
    "effect": "span from lowest to highest point",
    "latency_ms": "latency (ms)",
    "latency_p95_ms": "latency, 95th percentile (ms)",
    "latency_p99_ms": "latency, 99th percentile (ms)",
    "latency_max_ms": "longest latency (ms)",
    "load_ms": "time to load (ms)",
    "memory_mb": "memory (MB)",
    "model_mb": "size of the model (MB)",
    "size_bytes": "size (bytes)",
    "proved_difference": "proved bound on the difference",
    "vectors": "test vectors",
    "vectors_outside": "vectors outside the envelope",
    "median_envelope": "median width of the envelope",
    "widest_envelope": "largest width of the envelope",
    "proved_share": "share of the region proved",
    "proved_share_of_domain": "share of the domain proved",
    "proved_part_share": "share of the box in the part that is proved",
    "sampled_failing_share_at_most": "share that fails, at most (sampled, 95% confidence)",
    "failing_share": "share shown to fail",
    "certified": "cases proved",
    "certified_share": "share of cases proved",
    "broken": "cases broken",
    "undecided": "cases undecided",
    "unbroken_share": "share of cases with no failure found",
    "mildest_severity": "severity of the mildest failure",
    "smallest_radius": "smallest proved radius",
    "median_radius": "median proved radius",
    "class_bias": "largest net gain of one class",
    "relu_neurons": "ReLU neurons",
    "stable_neurons": "neurons that keep their sign",
    "robustness": "robustness (margin of the formula)",
    "robustness_bound": "robustness that a new run reaches",
    "undecided_tail": "undecided time at the end",
    "satisfaction_rate": "share of runs that satisfy it",
    "episodes": "episodes of violation",
    "first_violation": "time of the first violation",
    "first_alarm": "time of the first alarm",
    "gaps": "gaps in the log",
    "alpha": "false alarm level (alpha)",
    "delta": "bound on a healthy run's deviation (delta)",
    "epsilon": "chance of passing that bound (epsilon)",
    "run_alarm_rate": "share of runs with an alarm",
    "first_order": "share of the margin's variance, alone",
    "total_effect": "share of the margin's variance, in total",
    "estimate_runs": "random runs behind the estimate",
}
_ENDINGS = {
    "_noise_floor": "{} if perfectly calibrated",
    "_positive": "{} of the positive class",
    "_gain": "gain in {}",
    "_lower": "lower bound on {}",
    "_upper": "upper bound on {}",
}
_SHORT = ("ece", "mce", "sce", "ace")  # spelt out once, where they stand alone


@lru_cache(4096)
def gloss(name: str) -> str:
    """After a dot comes a user's name for a class, an input or a fault, which stays as it is."""
    figure, _, subject = name.partition(".")
    return f"{_words(figure)}: {subject}" if subject else _words(figure)


def _words(figure: str) -> str:
    if figure in _WORDS:
        return _WORDS[figure]
    for ending, phrase in _ENDINGS.items():
        if (stem := figure.removesuffix(ending)) != figure:
            if ending in ("_lower", "_upper"):  # of an output, by the user's name
                return phrase.format(stem)
            return phrase.format(stem.upper() if stem in _SHORT else _words(stem))
    return figure.replace("_", " ")
