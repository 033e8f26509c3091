"""Claims about a run-time monitor and the baseline that it watches, over a set of windows.

Both get the same terms, and each rounds them as its caller would. With scores s_k and thresholds l_k and h_k, the
monitor is silent only if l_k <= s_k <= h_k for every k.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from analyses.binding.quantities import Quantities
from analyses.claims.argument import Claim, Witness
from analyses.claims.builder import ClaimBuilder
from analyses.claims.exact import fails
from analyses.claims.subject import Subject
from analyses.claims.terms import constant, outside
from analyses.claims.windows import WindowSet
from encoders.network import Floats
from encoders.precision import coarsest
from specs.expressions.tree import Expression
from specs.formula import Formula, Linear, all_of, any_of, compare, negation, weighted_sum


@dataclass(frozen=True)
class Threshold:
    """A detector, which alarms on a score strictly outside `low` and `high`."""

    scorer: Subject
    features: NDArray[np.intp]  # their places in the flattened window, which the baseline's tensors follow
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Monitored:
    baseline: Subject  # to its tensors, of which the outputs come first
    inputs: NDArray[np.intp]  # the places of the baseline's inputs in the flattened window
    outputs: Quantities
    thresholds: Sequence[Threshold]
    alarms: Callable[[Floats], bool]  # the deployed monitor on one window, [samples, columns]


def decision_is_stable(system: Monitored, windows: WindowSet) -> Claim:
    """On no window of the set do the scores give another decision than the monitor's on the undisturbed one."""
    joined, usual = _Joined(system, windows), system.alarms(windows.at(windows.centre))
    return joined.claim([joined.silent if usual else joined.alarming], partial(_decides, system, not usual))


def fault_is_detected(system: Monitored, windows: WindowSet, size: Fraction, shifts: int) -> Claim:
    """The monitor is silent on no window in which |d| >= size for one of the first `shifts` freedoms d."""
    joined, sides = _Joined(system, windows), ((">=", size), ("<=", -size))
    faults = joined.builder.inputs[:shifts]
    large = any_of(compare(sign, fault, constant(end)) for fault in faults for sign, end in sides)
    return joined.claim([large, joined.silent], partial(_decides, system, False))


def silence_is_safe(system: Monitored, windows: WindowSet, given: Expression, then: Expression) -> Claim:
    """On no window is the monitor silent while `given` is true and `then` false, of the outputs and the last sample."""
    joined = _Joined(system, windows)
    met = joined.builder.condition(given, joined.scope)
    failure = joined.builder.condition(then, joined.scope, negate=True)
    return joined.claim([joined.silent, met, failure], partial(_is_unsafe, system, windows.columns, given, then))


def _decides(system: Monitored, alarm: bool, window: Floats) -> bool:
    return system.alarms(window) == alarm


def _is_unsafe(system: Monitored, columns: Sequence[str], given: Expression, then: Expression, window: Floats) -> bool:
    tensors = system.baseline.run(window.reshape(1, -1)[:, system.inputs])[0].tolist()
    values: dict[str, Fraction | float] = dict(zip(columns, map(Fraction, window[-1].tolist()), strict=True))
    outputs = system.outputs
    values |= zip(outputs.names, outputs.exactly_from_tensor(tensors[: len(outputs)]), strict=True)
    return fails(given, then, values) and not system.alarms(window)


def _replay(is_violation: Callable[[Floats], bool], windows: WindowSet, witness: Witness) -> bool:
    return is_violation(windows.at(witness))


class _Joined:
    """One network from the freedoms of the windows to the scores and, where they are needed, the baseline's tensors."""

    def __init__(self, system: Monitored, windows: WindowSet) -> None:
        self.system, self.windows = system, windows
        models = [system.baseline, *(threshold.scorer for threshold in system.thresholds)]
        narrowest = coarsest(model.onnx.element_type for model in models)
        self.builder = ClaimBuilder([freedom.name for freedom in windows.freedoms], narrowest, real=True)
        self.cells = [constant(value) for value in np.nan_to_num(windows.fixed).ravel().tolist()]
        for freedom, term in zip(windows.freedoms, self.builder.inputs, strict=True):
            for sample, column in freedom.cells:
                place = sample * len(windows.columns) + column
                self.cells[place] = weighted_sum([(1, self.cells[place]), (1, term)])

    @cached_property
    def tensors(self) -> list[Linear]:
        return self.builder.apply(self.system.baseline, [self.cells[place] for place in self.system.inputs])

    @cached_property
    def alarming(self) -> Formula:
        """Some score is beyond its threshold."""
        thresholds, beyond = self.system.thresholds, []
        sees_baseline = any(threshold.features.max() >= len(self.cells) for threshold in thresholds)
        terms = self.cells + self.tensors if sees_baseline else self.cells
        for threshold in thresholds:
            (score,) = self.builder.apply(threshold.scorer, [terms[place] for place in threshold.features])
            low, high = (None if end is None else Fraction(end) for end in (threshold.low, threshold.high))
            beyond.append(outside(score, low, high))
        return any_of(beyond)

    @property
    def silent(self) -> Formula:
        """This takes in the constant and zero windows too, on which the monitor in fact alarms."""
        return negation(self.alarming)

    @cached_property
    def scope(self) -> dict[str, Linear]:
        """The newest sample's columns, and the baseline's outputs in the user's units."""
        outputs, columns = self.system.outputs, self.windows.columns
        scaling = zip(outputs.names, self.tensors, outputs.means, outputs.stds, strict=False)
        named = {name: weighted_sum([(std, term), (1, constant(mean))]) for name, term, mean, std in scaling}
        return dict(zip(columns, self.cells[-len(columns) :], strict=True)) | named

    def claim(self, violation: Sequence[Formula], is_violation: Callable[[Floats], bool]) -> Claim:
        """No window of the set meets all these. `is_violation` judges one window, [samples, columns]."""
        inside = all_of([self.builder.within(self.windows.box), *violation])
        return self.builder.claim(inside, partial(_replay, is_violation, self.windows)).named(self.windows.name)
