"""What a check was asked, as a sentence made from its settings."""

import re
from functools import cache

from reports.status import Json
from reports.text import describe

_SHARE_OF_WINDOWS = ", in {share} of the windows"
_IN_SLICES = "; in every slice, {require_in_slices}"
# The parts of each sentence. One is left out if a setting that it names is not given.
_SENTENCES = {
    "property": ("{then}", " wherever {given}"),
    "range": ("the output", " {output}", " lies in {within}", " is at least {at_least}", " at most {at_most}",
              " wherever {given}"),
    "vnnlib": ("no input meets the violation that {spec} describes",),
    "stability": ("inputs within {radius} of each other give outputs within {tolerance}",),
    "monotonic": ("the output", " {output}", " never falls as {increasing_in} rises",
                  " never rises as {decreasing_in} rises",
                  ", by more than {tolerance}"),
    "equivalence": ("it agrees with {reference}", " to within {tolerance}",
                    " on the class wherever that leads by {margin}"),
    "target": ("the target's outputs", " in {results}", " lie within the envelope that the proofs assume"),
    "robustness": ("the answer stays the same", " to within {tolerance}", " when inputs move by up to {radius}",
                   ", for {share} of the points"),
    "camera": ("the answer stays the same under a camera's effects", " to within {tolerance}",
               ", for {share} of the images"),
    "noise_tolerance": ("how much noise the decisions tolerate", ", which must be at least {at_least}"),
    "counterfactual": ("how far from {point} the decision changes", ", which must be at least {at_least}"),
    "independence": ("{input} does not change the answer", " by more than {tolerance}"),
    "abstract_interpretation": ("guaranteed ranges over the domain",),
    "closed_loop": ("every path from {initial}", " keeps {safe}", " reaches {reach}", " ends with {at_end}",
                    ", over {steps} steps"),
    "detection": ("{require}", _IN_SLICES, "; a box is found at an IoU of {iou}", " and a score from {min_score}"),
    "coverage": ("{require}", _IN_SLICES, "; calibrated on {calibration} for a coverage of {level}"),
    "out_of_distribution": ("{require}", "; {unfamiliar} should raise the alarm"),
    "simulation": ("Simulated runs satisfy {formula}", ", and fail with a probability of at most {failure_at_most}"),
    "review": ("Judged in {method} by {by}, recorded in {document}",),
    "stl": ("{formula}", ", in {share} of the runs"),
    "conformance": ("the runs follow the physical model", ", with {formula}", ", with {require}"),
    "monitor_stability": ("noise of up to {noise} does not change the monitor's decision", _SHARE_OF_WINDOWS),
    "monitor_detection": ("every fault from {size}", " to {up_to}", " raises an alarm", _SHARE_OF_WINDOWS),
    "monitor_safety": ("{then} whenever the monitor is silent", " and {given}", _SHARE_OF_WINDOWS),
}  # fmt: skip
_OTHERS = ("{require}", "{formula}", _IN_SLICES)
# These alternatives can be given together, and then need an "and".
_JOINED = {
    " at most {at_most}": (("at_least",), " is"),
    " never rises as {decreasing_in} rises": (("increasing_in",), ""),
    " reaches {reach}": (("safe",), ""),
    " ends with {at_end}": (("safe", "reach"), ""),
}
_SUBJECTS = (("model", "of the model"), ("data", "on"), ("traces", "on"), ("runs", "on"))


def asked(requirement: Json) -> str:
    """Nothing for a record without a requirement, or for a check that only measures what its method says."""
    given = {name: value for name, value in requirement.get("settings", {}).items() if value not in (None, [], {})}
    if isinstance(share := given.get("at_least"), int | float):
        given["share"] = "all" if share == 1 else f"at least {100 * share:.10g}%"
    claim = ""
    for part in _SENTENCES.get(requirement.get("kind", ""), _OTHERS):
        if given.keys() >= set(names := _names_in(part)):
            earlier, alone = _JOINED.get(part, ((), ""))
            claim += " and" if given.keys() & earlier else alone
            claim += part.format_map({name: _value(given[name]) for name in names})
    if not claim:
        return ""
    subject = ", ".join(
        f"{words} {_value(given[key])}" for key, words in _SUBJECTS if isinstance(given.get(key), str | list)
    )
    claim = claim.removeprefix("; ")
    return f"{subject[0].upper()}{subject[1:]}: {claim}." if subject else f"{claim}."


@cache
def _names_in(part: str) -> list[str]:
    return re.findall(r"{(\w+)}", part)


def _value(value: object) -> str:
    if isinstance(value, list) and all(isinstance(entry, str) for entry in value):
        return describe(", ".join(value))
    return f"({describe(value)})" if isinstance(value, dict) else describe(value, 1000)
