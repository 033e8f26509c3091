"""The `conformance` check: do the coefficients mined from these traces stay where healthy runs put them?"""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from analyses.context import Context
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from analyses.traces.conformance.settings import Physics
from specs.files import read_bytes
from specs.plan.document import LARGEST_DOCUMENT, validate
from specs.plan.settings import BaseSettings, File, Files, Share, Stricter
from specs.plan.yaml_reader import parse_yaml

if TYPE_CHECKING:
    from analyses.traces.conformance.calibration import Calibration
    from analyses.traces.conformance.mining import Run

DEFAULT_ALPHA = 0.05


class Settings(BaseSettings):
    physics: Physics | File | None = Field(None, union_mode="left_to_right")
    """The equations and their coefficients, or a YAML file of them."""
    calibration: Files | None = None
    """Healthy runs that set the thresholds."""
    training: Files | None = None
    """Other healthy runs, from which to learn what the physics does not give. By default, a fifth of `calibration`."""
    alpha: Annotated[Share, Field(gt=0, lt=1)] | None = None
    """The share of healthy runs that may raise an alarm: 5% by default."""
    thresholds: File | None = None
    """A saved calibration, in place of the four settings above."""
    traces: Files | None = None
    """The runs to check. Without any, the check only reports the calibration."""
    formula: Annotated[str | None, Stricter.NARROWER] = None
    """An STL formula over the coefficient stream, which decides in place of the thresholds."""
    fault: str | None = None
    """A column of the traces that is 0 while a run is healthy. The check then measures the detector on them."""
    require: Annotated[str | None, Stricter.NARROWER] = None
    """With `fault`: a condition on the figures, such as `detection_rate >= 90% and false_alarm_rate <= 10%`."""
    allow_gaps: bool = False
    """Whether a run with gaps can hold."""
    time: str | None = None
    """The time column, if its name is not a usual one."""
    run: str | None = None
    """The column that tells the runs of one file apart."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.thresholds and (self.physics or self.calibration or self.training or self.alpha):
            raise ValueError(
                "saved thresholds already fix the physics, the calibration runs and alpha; give one or other"
            )
        if not self.thresholds and not (self.physics and self.calibration):
            raise ValueError("give 'physics' and healthy 'calibration' runs, or saved 'thresholds'")
        if not self.traces and (self.formula or self.fault):
            raise ValueError("give the 'traces' to check")
        if self.require is not None and not self.fault:
            raise ValueError("'require' is about labelled runs; name their 'fault' column")
        if self.formula is not None and self.fault:
            raise ValueError("give either a 'formula' to check or a 'fault' column to measure the detector with")
        return self


def assess(settings: Settings, context: Context) -> Finding:
    calibration = calibrated(settings, context)
    if not settings.thresholds:
        context.attach("thresholds.json", calibration.to_text().encode())
    return examined(settings, calibration, context)


def calibrated(settings: Settings, context: Context) -> "Calibration":
    from analyses.traces.conformance.calibration import Calibration, calibrate, units_of
    from analyses.traces.conformance.structure import Structure

    if settings.thresholds:
        return Calibration.load(context.source(settings.thresholds))
    if isinstance(settings.physics, Physics):
        structure = Structure(settings.physics, lambda cause, *keys: context.error(cause, "physics", *keys))
    else:
        assert settings.physics
        if settings.physics.content is not None:
            raise context.error(
                "expected the path of a YAML file, or equations, coefficients, observed, window", "physics"
            )
        path = context.source(settings.physics)
        data, places = parse_yaml(read_bytes(path, LARGEST_DOCUMENT), path)
        structure = Structure(validate(Physics, data, places), places.error)
    with context.at("calibration"):
        runs = _runs("calibration", structure.physics, settings, context)
        training = _runs("training", structure.physics, settings, context, units_of(runs))
        return calibrate(structure, runs, training, settings.alpha or DEFAULT_ALPHA, context.threads)


def examined(settings: Settings, calibration: "Calibration", context: Context) -> Finding:
    from analyses.binding.reuse import require_distinct
    from analyses.traces.conformance.assessment import assessment_finding
    from analyses.traces.conformance.calibration import digests
    from analyses.traces.conformance.finding import calibration_finding, coefficient_finding, examine, runs_finding
    from analyses.traces.conformance.summary import rests_on_thresholds

    if not settings.traces:
        return calibration_finding(calibration)
    with context.at("formula"):
        needs_other_runs = rests_on_thresholds(settings.formula)
    with context.at("traces"):
        runs = _runs("traces", calibration.physics, settings, context, calibration.units)
        if needs_other_runs:
            calibration.require_unseen(runs)
        if settings.fault:
            require_distinct(digests(runs))
        checked = examine(calibration, runs, settings.allow_gaps, context.threads)
    if settings.fault:
        with context.at("require"):
            return assessment_finding(checked, settings.require)
    with context.at("formula"):
        if settings.formula is None:
            return runs_finding(checked)
        return coefficient_finding(checked, settings.formula, context)


def _runs(
    key: str, physics: Physics, settings: Settings, context: Context, units: dict[str, str] | None = None
) -> list["Run"]:
    from analyses.binding.logs import Layout
    from analyses.traces.conformance.reading import read_runs

    tables, fault = context.sources(getattr(settings, key) or []), settings.fault if key == "traces" else None
    return read_runs(context, key, tables, physics, Layout(settings.time, settings.run), fault, units)


KIND = Kind(Settings, assess)
