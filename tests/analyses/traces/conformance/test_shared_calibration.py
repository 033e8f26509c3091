import workbench
from analyses.traces.conformance import calibration
from tests.support.conformance import SPRING, spring_run, stacked


def test_a_calibration_is_repeated_only_if_something_changed(monkeypatch):
    calls, compute = [], calibration._calibrate
    monkeypatch.setattr(calibration, "_calibrate", lambda *arguments: calls.append(1) or compute(*arguments))
    runs = [spring_run(seed) for seed in range(700, 713)]
    settings = {"physics": SPRING, "calibration": stacked(runs[1:]), "alpha": 0.3}
    changes = [{}, {}, {"alpha": 0.4}, {"physics": SPRING | {"window": 5}}, {"calibration": stacked(runs[:-1])}]
    for change, count in zip(changes, [1, 1, 2, 3, 4], strict=True):
        workbench.conformance(**(settings := settings | change))
        assert len(calls) == count
