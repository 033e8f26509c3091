"""Cases whose answers can be worked out on paper, to show that the tool works on this machine."""

import io
import math
import struct
import zlib
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from analyses.evidence import Record
from specs.errors import EvidenceError, WorkbenchError
from specs.memory import out_of_memory
from specs.query import Query, Region, Row

if TYPE_CHECKING:
    from encoders.model import Model

Results = dict[str, tuple[object, object]]  # by the name of the case: what was found, and what is right


@cache
def trusted_parts() -> tuple[Record, ...]:
    """The cases for all that a verdict relies on. They need no compiled engine, so every worker can afford them."""
    parts = {"importer": _importer, "checker": _checker, "stl": _stl, "metrics": _metrics}
    return tuple(_judged(name, cases) for name, cases in parts.items())


def require_passed() -> list[dict[str, str]]:
    """A process that gets a known answer wrong gives no evidence. Returns the lines for the report."""
    for part in trusted_parts():
        if part.outcome != "holds":
            raise WorkbenchError(f"the self-test of the {part.id} failed. {part.reason}")
    return [{"id": part.id, "outcome": part.outcome, "reason": part.reason} for part in trusted_parts()]


def search() -> Record:
    return _judged("engine", _engine)


def _judged(name: str, cases: Callable[[], Results]) -> Record:
    try:
        answers = cases()
    except Exception as error:
        if out_of_memory(error):  # that says nothing about the answers
            raise
        return Record("error", "none", "7.2.1", f"The cases did not run: {type(error).__name__}: {error}", name)
    wrong = [f"{case} gave {found}, not {right}" for case, (found, right) in answers.items() if found != right]
    if wrong:
        return Record("error", "observed", "7.2.1", f"Wrong answers: {'; '.join(wrong)}.", name)
    return Record("holds", "observed", "7.2.1", f"{len(answers)} known answers: {', '.join(answers)}.", name)


def _model(first: list[float], offset: float, second: list[float], last_offset: float) -> "Model":
    """`second @ relu(first * x + offset) + last_offset`, in float32."""
    from onnx import TensorProto, helper, numpy_helper

    from encoders.model import load_model

    constants = {"a": [first], "b": [offset] * len(first), "c": [[weight] for weight in second], "d": [last_offset]}
    nodes = [("Gemm", "xab", "z"), ("Relu", "z", "h"), ("Gemm", "hcd", "y")]
    graph = helper.make_graph(
        [helper.make_node(operator, list(operands), [result]) for operator, operands, result in nodes],
        "known",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1])],
        [numpy_helper.from_array(np.array(value, np.float32), name) for name, value in constants.items()],
    )
    return load_model(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8))


def _absolute() -> "Model":
    return _model([1, -1], 0, [1, 1], 0)


def _absorbing() -> "Model":
    """The identity over the reals. In float32, adding 2^24 rounds any `x` from 0 to 1 away."""
    return _model([1], 2**24, [1], -(2**24))


def _at_most(bound: float, low: float, high: float) -> Query:
    """Violated where `y <= bound`."""
    return Query(1, 1, (Region((Fraction(low),), (Fraction(high),), ((Row(((1, Fraction(1)),), Fraction(bound)),),)),))


def _importer() -> Results:
    from encoders.evaluate import output_values

    model, absorbing, points = _absolute(), _absorbing(), np.array([[-1.5], [0.0], [2.0]])
    return {
        "the lowered graph of |x|": (output_values(model.network, points).tolist(), [[1.5], [0], [2]]),
        "the runtime's |x|": (model.run(points).tolist(), [[1.5], [0], [2]]),
        "a sum over the reals": (output_values(absorbing.network, np.array([[0.5]])).item(), 0.5),
        "the same sum in float32": (absorbing.replay(np.array([0.5])).item(), 0),
    }


def _checker() -> Results:
    from analyses.proofs.checker import check

    def accepts(model: "Model", query: Query, *batches: list[int], real: bool = False) -> bool:
        lists = b"".join(struct.pack(f"<{1 + len(moves)}i", len(moves), *moves) for moves in batches)
        try:
            check(model.network, query, "real" if real else "model", io.BytesIO(zlib.compress(b"B" + lists + b"E")))
        except EvidenceError:
            return False
        return True

    model, absorbing, halved = _absolute(), _absorbing(), ([0], [-1, -1])
    return {
        "a true proof": (accepts(model, _at_most(-0.1, -1, 2), *halved), True),
        "a proof without one of its boxes": (accepts(model, _at_most(-0.1, -1, 2), [0], [-1]), False),
        "a proof of a false property": (accepts(model, _at_most(0, -1, 2), *halved), False),
        "a proof over the reals": (accepts(absorbing, _at_most(0.125, 0.25, 0.75), [-1], real=True), True),
        "the same proof offered for float32": (accepts(absorbing, _at_most(0.125, 0.25, 0.75), [-1]), False),
    }


def _engine() -> Results:
    from analyses.engine.decision import Options
    from analyses.engine.driver import decide
    from analyses.proofs.checker import check

    def status(model: "Model", bound: float, low: float, high: float) -> str:
        query, options = _at_most(bound, low, high), Options(timeout=30, certify=True, threads=1)
        decision = decide(model.network, query, lambda point: bool(model.replay(point)[0] <= bound), options)
        if decision.status == "holds":
            check(model.network, query, "model", io.BytesIO(decision.certificate or b""))
        return decision.status

    return {
        "a true property": (status(_absolute(), -0.1, -1, 2), "holds"),
        "a false property": (status(_absolute(), 0.1, -1, 2), "violated"),
        "a property that only rounding breaks": (status(_absorbing(), 0.125, 0.25, 0.75), "violated"),
    }


def _stl() -> Results:
    from analyses.binding.logs import Trace
    from analyses.traces.stl.offline import judge
    from specs.expressions.parser import parse_formula

    def judged(formula: str, *values: float) -> tuple[str, float]:
        verdict = judge(parse_formula(formula), Trace(np.arange(float(len(values))), {"x": np.array(values, float)}))
        return verdict.outcome, verdict.robustness

    return {
        "always": (judged("always (x > 0)", 3, 1, 2), ("holds", 1)),
        "eventually": (judged("eventually[0,1] (x > 4)", 1, 2, 9), ("violated", -2)),
        "until": (judged("(x > 0) until[0,2] (x > 4)", 1, 2, 9), ("holds", 1)),
        "a missing sample": (judged("always (x > 0)", 3, math.nan, 2)[0], "inconclusive"),
    }


def _metrics() -> Results:
    from analyses.conformal import upper_threshold
    from analyses.evaluation.calibration import expected_error
    from analyses.intervals import binomial

    # Two rows at 90% confidence with one right, and two at 60% with both right: each bin is off by 0.4.
    probabilities, labels = np.array([[0.9, 0.1], [0.9, 0.1], [0.4, 0.6], [0.4, 0.6]]), np.array([0, 1, 1, 1])
    return {
        "expected calibration error": (round(expected_error(probabilities, labels), 9), 0.4),
        "an exact binomial interval": (round(binomial(10, 10)[0], 9), round(0.025**0.1, 9)),
        "a conformal threshold": (upper_threshold(np.arange(1.0, 20.0), 0.1), 18),
    }
