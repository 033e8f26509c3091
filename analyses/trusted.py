"""The source that must be right for a `certified` verdict to be right, and its size."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class TrustedPart:
    name: str
    patterns: tuple[str, ...]
    leaving_out: tuple[str, ...] = ()
    only_in_plans: bool = False  # and in YAML specs

    def files(self) -> set[Path]:
        return _matching(self.patterns) - _matching(self.leaving_out)

    def lines(self) -> int:
        return sum(path.read_bytes().count(b"\n") for path in self.files())


def _matching(patterns: tuple[str, ...]) -> set[Path]:
    return {path for pattern in patterns for path in ROOT.glob(f"{pattern}.py")}


_ARGUMENTS = tuple(f"analyses/claims/{name}" for name in ("argument", "black_box", "digest", "vnnlib"))
_JUDGE = tuple(f"analyses/judging/{name}" for name in ("finding", "judge", "ledger", "proof"))
_LOOP_SEARCHES = ("display", "gridding", "sampling", "splitting", "tube")
_FLOWS = ("analyses/proofs/flows/*",)
_CONDITIONS = ("specs/plan/*", "specs/expressions/*", "specs/time_units", "analyses/plant", "analyses/runge_kutta")
_MODEL_BINDING = (
    *("codings", "declaration", "default_inputs", "layout", "model", "ports", "quantities", "shapes"),
    *("data", "image_input"),
)
PARTS = (
    TrustedPart("The checker", ("analyses/proofs/*", "analyses/parallel"), ("analyses/proofs/exact",)),
    TrustedPart("Further rules", ("analyses/proofs/*/**/*",), _FLOWS),
    TrustedPart("The ONNX import", ("encoders/**/*",), ("encoders/solvers/*", "encoders/batching")),
    TrustedPart(
        "VNN-LIB and queries", ("specs/vnnlib/*", "specs/codings", "specs/formula", "specs/query", "specs/reduction")
    ),
    TrustedPart("Arguments and the judge", (*_ARGUMENTS, *_JUDGE)),
    TrustedPart("Plans and conditions", _CONDITIONS, only_in_plans=True),
    TrustedPart("Binding", tuple(f"analyses/binding/{name}" for name in _MODEL_BINDING), only_in_plans=True),
    TrustedPart("Flowpipes", _FLOWS, only_in_plans=True),
    TrustedPart("Claims", ("analyses/claims/*",), _ARGUMENTS, only_in_plans=True),
    TrustedPart(
        "The kinds of check",
        ("analyses/formal/checks/*", "analyses/formal/loops/*", "analyses/monitors/checks/*"),
        ("analyses/formal/checks/proof_map", *(f"analyses/formal/loops/{name}" for name in _LOOP_SEARCHES)),
        only_in_plans=True,
    ),
)


@cache
def trusted_lines() -> dict[str, int]:
    """With comments and blank lines, for a VNN-LIB spec and for a plan that uses every formal kind."""
    sizes = [(part.only_in_plans, part.lines()) for part in PARTS]
    return {"vnnlib": sum(lines for in_plans, lines in sizes if not in_plans), "plan": sum(lines for _, lines in sizes)}
