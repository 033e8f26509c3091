"""The clauses and the wording that formal results share."""

from collections.abc import Callable, Sequence

from analyses.engine.decision import OTHER_KERNEL
from analyses.judging.proof import Standing
from encoders.network import Arithmetic

ABSTRACT_INTERPRETATION, SOLVING, MODEL_CHECKING = "7.2.3.2", "7.2.3.3", "7.2.3.4"
CHECK_UNFINISHED = "the check of its certificate did not finish"
MOST_OPEN_SHARE = 0.999  # a result that is open or false is never proved on all of its region
MOST_NAMED = 6  # values in one sentence
TRUSTED = "The ONNX lowering and the spec parser are trusted."


def proof_assumptions(arithmetic: Arithmetic, kind: str) -> list[str]:
    """`kind` names the model's element type."""
    from encoders.comparison import runtime_assumption

    return [arithmetic_assumption(arithmetic, kind), TRUSTED, runtime_assumption(arithmetic)]


def arithmetic_assumption(arithmetic: str, kind: str) -> str:
    if arithmetic == "real":
        return f"Real arithmetic: the rounding of {kind} execution is not covered."
    return (
        f"Inputs are real numbers in the region, rounded to {kind}. Execution is in IEEE 754 arithmetic, in any "
        "summation order, with or without fused multiply-add."
    )


def share_text(proved: float) -> str:
    """The proved share of a result that is open or false, rounded down."""
    return f"{int(min(proved, MOST_OPEN_SHARE) * 1000) / 10:g}%"


def point_text(count: int, value_text: Callable[[int], str], first: Sequence[int] = ()) -> str:
    """Names a point of `count` inputs in a reason. Where there are too many to name, those at `first` are preferred."""
    shown = sorted(list(dict.fromkeys([*first, *range(count)]))[:MOST_NAMED])
    text = ", ".join(map(value_text, shown))
    return text if len(shown) == count else f"{text} (the counterexample has all {count:,} inputs)"


def why_open(standing: Standing) -> str:
    """The reason to give for an argument that is neither proved nor refuted, with a next step."""
    note = standing.answers[0].note if standing.answers else ""
    if note == CHECK_UNFINISHED:
        return (
            f"A proof was found, but {note} in time. Raise `timeout` (--timeout), or accept an unchecked proof with "
            "`certificates: off`."
        )
    if note == OTHER_KERNEL:
        return (
            f"It cannot be proved: {note}, but not in onnxruntime on this processor, whose 16-bit sums may saturate. "
            "Quantise with `reduce_range` or unsigned weights, or run on a processor with VNNI or on Arm."
        )
    if standing.status == "timeout":
        return (
            "The time or the budget ran out before a proof or a counterexample was found. Raise `timeout` or `budget` "
            "(--timeout, --budget), or split the requirement into smaller regions."
        )
    if standing.status == "rounding":
        return (
            "It is proved over the reals, but not once floating-point rounding is allowed for. Leave a margin, or "
            "accept the real-valued proof with `arithmetic: real` (--arithmetic real)."
        )
    return f"Neither a proof nor a counterexample was found: {note or 'the method can get no tighter'}."
