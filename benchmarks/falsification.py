"""Counts the simulations to a first failure: python benchmarks/falsification.py [--taliro PYTHON] [--seeds N]

PYTHON is an interpreter that has psy-taliro. Every system is simulated, and must keep `margin > 0`. Random search
needs 1 / p simulations on average, where p is the failing share of the space, measured by Monte Carlo.
"""

import argparse
import json
import math
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

BUDGET = 2000
Margins = Iterator[np.ndarray]  # at each step, for every scenario


def braking(speed: Any, headway: Any, delay: Any, grip: Any, lead_braking: Any) -> Margins:
    """A follower brakes after a delay, in proportion to how fast the gap closes, and must keep 9.5 m."""
    gap, own, lead = speed * headway, speed, speed
    for step in range(80):
        wanted = np.clip(3 * (own - lead) + 0.6 * (25 - gap), 0, 9.81 * grip) * np.clip(step - 10 * delay, 0, 1)
        own, lead = np.maximum(own - 0.1 * wanted, 0), np.maximum(lead - 0.1 * lead_braking, 0)
        gap = gap + 0.1 * (lead - own)
        yield gap - 9.5


def encounter(bearing: Any, distance: Any, heading: Any, speed: Any, climb: Any) -> Margins:
    """An intruder on a straight course must stay 150 m from an aircraft that flies along x."""
    for time in np.arange(0, 60, 0.5):
        x = distance * np.cos(bearing) + (speed * np.cos(heading) - 70) * time
        y = distance * np.sin(bearing) + speed * np.sin(heading) * time
        yield np.sqrt(x**2 + y**2 + (600 + climb * time) ** 2) - 150


def resonance(*forces: Any) -> Margins:
    """A lightly damped spring, pushed by eight forces in turn."""
    position = velocity = 0.0
    for step in range(80):
        velocity = velocity + 0.1 * (forces[step // 10] - 6 * position - position**3 - 0.2 * velocity)
        position = position + 0.1 * velocity
        yield 0.85 - np.abs(position)


def whirl(x: Any, y: Any) -> Margins:
    """A planar flow with many local minima must avoid a small square."""
    for time in np.arange(0, 2, 0.02):
        dx, dy = x - y + 0.1 * time, y * np.cos(2 * np.pi * y) - x * np.sin(2 * np.pi * x) + 0.1 * time
        x, y = x + 0.02 * dx, y + 0.02 * dy
        yield np.maximum(np.abs(x + 1.5), np.abs(y + 1)) - 0.03


SYSTEMS: dict[Callable[..., Margins], list[tuple[float, float]]] = {
    braking: [(10, 30), (1.5, 3), (0.1, 0.8), (0.6, 1), (2, 7)],
    encounter: [(-math.pi, math.pi), (3000, 6000), (-math.pi, math.pi), (50, 150), (-15, 15)],
    resonance: [(-1, 1)] * 8,
    whirl: [(-1, 1)] * 2,
}


class Found(Exception):
    """Ends a search at its first failure."""


class Counter:
    def __init__(self, system: Callable[..., Margins]) -> None:
        self.system, self.count = system, 0

    def __call__(self, values: Sequence[float]) -> np.ndarray:
        margins = np.array(list(self.system(*values)))
        self.count += 1
        if margins.min() <= 0 or self.count >= BUDGET:
            raise Found
        return margins


def ours(counter: Counter, seed: int) -> None:
    from analyses.binding.logs import Trace
    from analyses.simulation.campaign import Campaign
    from analyses.simulation.settings import Parameter, Settings
    from analyses.simulation.space import Space
    from analyses.simulation.trials import Trial, TrialJudge
    from analyses.traces.stl.trace import Options
    from specs.expressions.parser import parse_formula

    def bench(scenarios: Sequence[dict[str, Any]], seconds: float) -> list[Trial]:
        runs = [counter([scenario[name] for name in space.axes]) for scenario in scenarios]
        return list(map(judge, scenarios, (Trace(np.arange(float(len(own))), {"margin": own}) for own in runs)))

    space = Space({f"p{index}": Parameter(range=ends) for index, ends in enumerate(SYSTEMS[counter.system])})
    formula = parse_formula("always(margin > 0)")
    judge = TrialJudge(formula, Options())
    campaign = Campaign(formula, space, bench, seed, math.inf)
    campaign.conduct([], BUDGET, Settings.model_fields["explore"].default, 0)


def taliro(counter: Counter, seed: int) -> None:
    import staliro
    from staliro.optimizers import DualAnnealing

    inputs = {f"p{index}": ends for index, ends in enumerate(SYSTEMS[counter.system])}
    cost = staliro.costfunc(lambda sample: float(counter([sample.static[name] for name in inputs]).min()))
    options = staliro.TestOptions(static_inputs=inputs, tspan=(0, 1), iterations=BUDGET, seed=seed + 1)
    staliro.staliro(cost, DualAnnealing(min_cost=0.0), options)


def counts(tool: Callable[[Counter, int], None], system: Callable[..., Margins], seeds: range) -> list[int]:
    counters = [Counter(system) for _ in seeds]
    for seed, counter in zip(seeds, counters, strict=True):
        with suppress(Found):
            tool(counter, seed)
    return [counter.count for counter in counters]


def failing_share(system: Callable[..., Margins], batches: int = 40, size: int = 10_000) -> float:
    rng, (low, high) = np.random.default_rng(0), np.array(SYSTEMS[system]).T
    draws = (rng.uniform(low, high, (size, len(low))).T.copy() for _ in range(batches))
    return float(np.mean([np.min(list(system(*values)), axis=0) <= 0 for values in draws]))


def interval_coverage(campaigns: int = 1000, probability: float = 0.03) -> float:
    """How often the 95% interval holds a known probability, after a search that found many failures."""
    from analyses.binding.logs import Trace
    from analyses.simulation.campaign import Campaign
    from analyses.simulation.finding import failure_rate
    from analyses.simulation.settings import Parameter
    from analyses.simulation.space import Space
    from analyses.simulation.trials import Trial, TrialJudge
    from analyses.traces.stl.trace import Options
    from specs.expressions.parser import parse_formula

    def bench(scenarios: Sequence[dict[str, Any]], seconds: float) -> list[Trial]:
        judge = TrialJudge(formula, Options())
        return [judge(scenario, Trace(np.zeros(1), {})) for scenario in scenarios]

    formula, space, covered = parse_formula(f"a >= {probability}"), Space({"a": Parameter(range=(0, 1))}), 0
    for seed in range(campaigns):
        campaign = Campaign(formula, space, bench, seed, math.inf)
        campaign.conduct([], search=16, explore=0, estimate=100)
        low, high = failure_rate(campaign.runs).possible
        covered += low <= probability <= high
    return covered / campaigns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--taliro", metavar="PYTHON")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--coverage", action="store_true", help="also test the failure probability's interval")
    parser.add_argument("--as-taliro", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    if arguments.as_taliro:
        print(json.dumps(counts(taliro, globals()[arguments.as_taliro], seeds)))
        return
    for system in SYSTEMS:
        share, results = failing_share(system), {"workbench": counts(ours, system, seeds)}
        if arguments.taliro:
            options = ["--seeds", str(len(seeds)), "--first-seed", str(seeds.start), "--as-taliro", system.__name__]
            results["psy-taliro"] = json.loads(subprocess.check_output([arguments.taliro, __file__, *options]))
        print(f"{system.__name__}: {share:.4%} of the space fails; random search needs {1 / share:.0f} on average")
        for tool, used in results.items():
            found = sum(count < BUDGET for count in used)
            print(f"  {tool:<11} mean {np.mean(used):6.0f}   median {np.median(used):6.0f}   found {found}/{len(used)}")
    if arguments.coverage:
        print(f"The 95% interval covers the probability in {interval_coverage():.1%} of the campaigns")


if __name__ == "__main__":
    main()
