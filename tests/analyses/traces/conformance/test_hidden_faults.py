import numpy as np
import pytest

import workbench
from specs.errors import InputError
from tests.support.conformance import SPRING, as_csv, spring_run

HEALTHY = [spring_run(seed) for seed in range(20)]
RUN = spring_run(100, variation=0)


def outcomes(run, physics, calibration=HEALTHY, **options):
    options |= {"physics": SPRING | physics, "calibration": calibration, "alpha": 0.2}
    live = workbench.conformance(stream=as_csv(run).splitlines(), **options)
    return {workbench.conformance(run, **options).outcome, live.outcome}


@pytest.mark.parametrize(
    ("formula", "outcome"),
    [
        (None, "violated"),
        ("always (deviation < 5)", "violated"),
        ("always (k < 9)", "inconclusive"),
        ("always (informative > 0.5 -> deviation < 5)", "inconclusive"),
    ],
)
def test_a_failed_fit_does_not_pass_for_the_reference(formula, outcome):
    run = RUN | {"x": np.where(np.arange(61) == 30, 1e200, RUN["x"])}
    assert outcomes(RUN, {"scores": "deviation"}, formula=formula) == {"holds"}
    assert outcomes(run, {"scores": "deviation"}, formula=formula) == {outcome}


@pytest.mark.parametrize("end", [45, 61])
def test_samples_too_sparse_for_a_window_are_a_gap(end):
    x, rows, physics = RUN["x"].copy(), np.arange(61), {"window": 1.2, "scores": "residual"}
    x[(rows > 24) & (rows < end) & (rows % 3 > 0)], x[36] = np.nan, 50
    assert outcomes(RUN, physics) == outcomes(RUN | {"x": x}, physics, allow_gaps=True) == {"holds"}
    assert outcomes(RUN | {"x": x}, physics) == {"inconclusive"}


@pytest.mark.parametrize(("clock", "scale"), [("time", 1), ("time (s)", 60)])
def test_an_input_is_not_held_for_longer_than_max_gap(clock, scale):
    run = {clock: RUN["time"] * scale, "x": RUN["x"], "force": np.where(np.arange(61) % 5, np.nan, RUN["force"])}
    period, options = RUN["time"][1], {"calibration": HEALTHY, "alpha": 0.2, "formula": "always (deviation < 5)"}
    for periods, outcome in ((3, "inconclusive"), (6, "holds")):
        physics = SPRING | {"time_unit": "min", "max_gap": periods * period}
        assert workbench.conformance(run, physics=physics, **options).outcome == outcome


def test_thresholds_keep_the_units_of_their_runs(tmp_path):
    def in_unit(run, unit):
        return {"time": run["time"], "force": run["force"], f"x ({unit})": run["x"]}

    path, metres, feet = tmp_path / "t.json", [in_unit(run, "m") for run in HEALTHY], in_unit(RUN, "ft")
    workbench.conformance(physics=SPRING, calibration=metres, alpha=0.2, save=path)
    assert outcomes(RUN, {}, metres) == outcomes(in_unit(RUN, "m"), {}, metres) == {"holds"}
    for options in (
        {"thresholds": path, "traces": feet},
        {"thresholds": path, "stream": as_csv(feet).splitlines()},
        {"thresholds": path, "stream": ["time,force,x", "s,N,ft", *as_csv(RUN).splitlines()[1:]]},
        {"physics": SPRING, "calibration": metres, "training": feet},
    ):
        with pytest.raises(InputError, match="'x' is in ft here, but in m"):
            workbench.conformance(**options)
