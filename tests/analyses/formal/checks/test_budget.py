"""Under a budget and an ample timeout, the speed of the machine leaves no trace in a record."""

import time

import numpy as np
import pytest

from analyses.kinds import kind_named
from tests.support.checks import prepared
from tests.support.models import dense_model, random_layers
from tests.support.vnnlib import spec_text


def network(seed, *widths):
    return dense_model(random_layers(np.random.default_rng(seed), widths))


MODEL = network(0, 4, 16, 16, 1)
MIDDLE, LARGEST = -0.09, 0.68  # its median output, and just above its largest
MODELS = {"m": {"path": MODEL}, "other": {"path": network(1, 4, 16, 16, 1)}}
DOMAIN = {"X": [-1, 1]}
POINTS = {"data": {f"X_{n}": np.random.default_rng(n).uniform(-1, 1, 20) for n in range(4)}, "threshold": MIDDLE}
LOOP = {
    "next": {f"X_{n}": f"0.5 * X_{n} + 0.3 * Y_0 + w" for n in range(4)},
    "disturbances": {"w": [-0.1, 0.1]},
    "initial": {f"X_{n}": [-0.5, 0.5] for n in range(4)},
    "safe": "abs(X_0) < 0.9",
}
METHODS = ("auto", "smt", "milp", "cegar")
CASES = [
    *(("range", {"at_most": LARGEST, "method": method}) for method in METHODS),
    ("property", {"given": "X_0 > X_1", "then": f"Y_0 <= {LARGEST}"}),
    ("vnnlib", {"spec": "spec.vnnlib"}),
    ("monotonic", {"increasing_in": "X_0", "tolerance": 2}),
    ("stability", {"radius": 0.1, "tolerance": 0.6}),
    ("equivalence", {"reference": "other", "tolerance": 5}),
    ("independence", {"input": "X_0", "values": [0, 0.01], "tolerance": 0.03}),
    ("robustness", {**POINTS, "radius": 0.1}),
    ("noise_tolerance", POINTS),
    ("counterfactual", {"point": [0, 0, 0, 0], "threshold": MIDDLE}),
    ("abstract_interpretation", {}),
    ("closed_loop", {**LOOP, "steps": 6, "using": "unrolling"}),
    ("closed_loop", {**LOOP, "using": "induction"}),
]


def answered(kind, settings, budget, clock_rate=1.0):
    _, parsed, context = prepared(
        kind, {"model": "m", **settings}, MODELS, DOMAIN, budget=budget, timeout=1e4 * clock_rate
    )
    real = time.monotonic
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: real() * clock_rate)
        return kind_named(kind).answer(parsed, context), context.attachments


@pytest.mark.parametrize("budget", [20, 3000])
@pytest.mark.parametrize(("kind", "settings"), CASES)
def test_the_clock_decides_nothing(kind, settings, budget, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spec.vnnlib").write_text(spec_text([(-1, 1)] * 4, 1, f"(>= Y_0 {LARGEST})"))
    budget = min(budget, 200) if settings.get("method") in ("smt", "milp") else budget
    on_a_fast_machine = answered(kind, settings, budget, 1 / 50)
    assert on_a_fast_machine[0].outcome != "error"
    # So slow that even these small searches would overrun any fixed number of seconds.
    assert answered(kind, settings, budget, 5000) == on_a_fast_machine


@pytest.mark.parametrize("method", METHODS)
def test_each_method_stops_at_the_budget(method):
    record, _ = answered("range", {"at_most": LARGEST, "method": method}, 3)
    assert (record.outcome, record.details["status"]) == ("inconclusive", "timeout")
