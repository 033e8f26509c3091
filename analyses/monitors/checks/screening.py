"""Tests a requirement on every window of the runs, since its proofs cover only those that were drawn."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from analyses.claims.argument import Claim
from analyses.claims.monitors import Monitored
from analyses.claims.windows import WindowSet
from analyses.formal.sampling import samples
from analyses.monitors.monitor import Flags, Monitor
from analyses.monitors.runs import Run, Windows
from encoders.network import Floats

TRIALS = 200_000  # windows times disturbances, where that leaves each window at least FEWEST_PROBES
FEWEST_PROBES, MOST_PROBES = 5, 256
MOST_REPLAYS = 20

Probes = Floats  # [disturbances, freedoms]: offsets from a window's centre, the likeliest to break it first


@dataclass(frozen=True)
class LocalProperty:
    """What is asked around a window. It pickles, so that its claims are built where they are decided."""

    monitor: Monitor
    system: Monitored
    radii: Mapping[int, Fraction]  # of the noise on each sample, by column
    reaches: Mapping[int, Fraction]  # of the shift of the newest samples, by column
    samples: int

    def claim(self, windows: WindowSet) -> Claim:
        raise NotImplementedError

    def breaks(self, usual: Floats, moved: Floats) -> Flags:
        """For many windows at once, in floating point. Only the claim's own replay confirms it."""
        raise NotImplementedError

    def suspects(self, windows: WindowSet) -> list[Floats]:
        return [windows.centre]

    def closer_look(self, windows: Windows) -> list[int]:
        """The windows that are worth trying with their own `suspects`."""
        return []

    def around(self, window: Run) -> WindowSet:
        fixed = WindowSet(f"{window.name}, time {window.time[-1]:.15g}", window.columns, window.values)
        return fixed.noisy(self.radii).shifted(self.reaches, self.samples)

    def random_probes(self, window: Run, seed: int) -> Probes:
        """Every other one is shrunk by up to 4,096 times, since it is the small faults that go unnoticed."""
        windows = self.around(window)
        offsets = samples(windows.box, MOST_PROBES, seed) - windows.centre
        offsets[1::2, : len(self.reaches)] *= 2 ** np.random.default_rng(seed).uniform(-12, 0, (MOST_PROBES // 2, 1))
        return offsets


class Failure(NamedTuple):
    windows: WindowSet
    claim: Claim
    point: Floats


def screen(windows: Windows, requirement: LocalProperty, probes: Probes) -> tuple[int, Failure | None]:
    """At how many windows some disturbance breaks the requirement, and the first of them that replays."""
    probes = probes[: max(TRIALS // len(windows), FEWEST_PROBES)]
    first = requirement.around(windows[0])
    moves = first.windows(first.centre + probes) - first.at(first.centre)
    offsets: dict[int, Floats] = {}
    for start, usual in windows.blocks():
        for probe, move in zip(probes, np.nan_to_num(moves), strict=True):
            for number in np.flatnonzero(requirement.breaks(usual, usual + move)).tolist():
                offsets.setdefault(start + number, probe)
    for number in requirement.closer_look(windows):
        around = requirement.around(windows[number])
        points = np.array(requirement.suspects(around))
        usual = around.windows([around.centre] * len(points))
        for point in points[requirement.breaks(usual, around.windows(points))]:
            offsets.setdefault(number, point - around.centre)
    for number in sorted(offsets)[:MOST_REPLAYS]:
        around = requirement.around(windows[number])
        claim, point = requirement.claim(around), around.centre + offsets[number]
        if claim.witness(point):
            return len(offsets), Failure(around, claim, point)
    return len(offsets), None
