"""A formal check never proves a limit that onnxruntime passes by a hair, even if no counterexample is accepted."""

import numpy as np
import pytest

import workbench
from analyses.claims.argument import Claim
from encoders.model import load_model
from tests.support.models import dense_model, random_layers

HAIR = 1 - 1e-9
SAMPLES = 300


class Case:
    """A perceptron with two outputs, its scaling, a domain, and points on that domain's faces and corners."""

    def __init__(self, seed):
        rng = self.rng = np.random.default_rng(seed)
        count, self.activation = rng.choice([1, 2, 3, 18]), rng.choice(["Relu", "Relu", "Tanh", "Softplus", "Elu"])
        self.layers = random_layers(rng, [count, *[5] * rng.integers(0, 3), 2])
        scaled = rng.integers(2)
        self.means, self.stds = (
            rng.choice([0, 0.1, 300], count + 2) * scaled,
            rng.choice([1, 0.3, 70], count + 2) ** scaled,
        )
        self.names = [f"x{index}" for index in range(count)]
        centre, self.reach = rng.normal(size=count), rng.choice([1e-5, 1e-2, 0.5]) * self.stds[:-2]
        self.lower, self.upper = (centre * self.stds[:-2] + self.means[:-2] + side * self.reach for side in (-1, 1))
        self.points = self.samples()

    def samples(self):
        shares = self.rng.uniform(-1, 2, (SAMPLES, len(self.names)))
        return np.clip(self.lower + shares * 2 * self.reach, self.lower, self.upper)

    def declared(self, layers=None):
        variables = zip([*self.names, "y", "z"], self.means.tolist(), self.stds.tolist(), strict=True)
        listed = [{"name": name, "mean": mean, "std": std} for name, mean, std in variables]
        path = dense_model(layers or self.layers, self.activation)
        return {"path": path, "inputs": listed[:-2], "outputs": listed[-2:]}

    def y(self, points, layers=None):
        model = load_model(self.declared(layers)["path"])
        return model.run((points - self.means[:-2]) / self.stds[:-2])[:, 0] * self.stds[-2] + self.means[-2]

    @property
    def domain(self):
        return dict(zip(self.names, np.column_stack([self.lower, self.upper]).tolist(), strict=True))

    def outcome(self, kind, settings, **models):
        models["m"] = self.declared()
        options = {"timeout": 0.1, "certificates": "off"}
        return workbench.check(kind, {"model": "m", **settings}, models=models, domain=self.domain, **options).outcome


def below(value):
    return float(value - abs(value) * (1 - HAIR))


def output_range(case):
    return case.outcome("range", {"output": "y", "at_most": below(case.y(case.points).max())})


def non_linear_property(case):
    y, x = case.y(case.points), case.points[:, 0]
    limit = below((np.where(y > np.median(y), np.abs(y), y / 3) + np.sin(y) + y**2)[x >= np.quantile(x, 0.2)].max())
    then = f"if(y > {np.median(y):.17g}, abs(y), y / 3) + sin(y) + y^2 <= {limit!r}"
    return case.outcome("property", {"given": f"x0 >= {below(np.quantile(x, 0.2))!r}", "then": then})


def stability(case):
    radius = float(case.reach.min() * case.rng.choice([1e-3, 0.5]))
    moved = np.clip(case.points + radius * HAIR * case.rng.choice([-1, 1], case.points.shape), case.lower, case.upper)
    change = np.abs(case.y(moved) - case.y(case.points)).max()
    return change > 0 and case.outcome("stability", {"radius": radius, "tolerance": {"y": below(change)}})


def equivalence(case):
    share = case.rng.choice([1e-7, 1e-3])
    other = [tuple(part * (1 + share * case.rng.normal(size=part.shape)) for part in layer) for layer in case.layers]
    gap = np.abs(case.y(case.points, other) - case.y(case.points)).max()
    settings = {"reference": "other", "tolerance": {"y": below(gap)}}
    return gap > 0 and case.outcome("equivalence", settings, other=case.declared(other))


def changes_along_the_first_input(case):
    moved = np.column_stack([case.samples()[:, 0], case.points[:, 1:]])
    return (case.y(moved) - case.y(case.points)) * np.sign(moved[:, 0] - case.points[:, 0])


def monotonic(case):
    sign = case.rng.choice([-1, 1])
    reversal = (-sign * changes_along_the_first_input(case)).max()
    settings = {"output": "y", "increasing_in" if sign > 0 else "decreasing_in": "x0", "tolerance": below(reversal)}
    return reversal > 0 and case.outcome("monotonic", settings)


def independence(case):
    change = np.abs(changes_along_the_first_input(case)).max()
    return change > 0 and case.outcome("independence", {"input": "x0", "tolerance": {"y": below(change)}})


def closed_loop(case):
    states, highest, gain = case.points.copy(), -np.inf, float(case.stds[0] / case.stds[-2] / 8)
    for _ in range(3):
        states[:, 0] += gain * (case.y(states) - case.means[-2]) + case.reach[0] * HAIR
        highest = max(highest, states[:, 0].max())
    updates = {name: name for name in case.names} | {"x0": f"x0 + {gain!r} * (y - {case.means[-2]}) + push"}
    settings = {"next": updates, "disturbances": {"push": [0, float(case.reach[0])]}, "initial": case.domain}
    using = str(case.rng.choice(["unrolling", "induction", "abstraction"]))
    return case.outcome("closed_loop", {**settings, "safe": f"x0 <= {below(highest)!r}", "steps": 3, "using": using})


KINDS = [output_range, non_linear_property, stability, equivalence, monotonic, independence, closed_loop]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_a_limit_that_the_runtime_passes_is_never_proved(kind, seed, monkeypatch):
    witness = Claim.witness

    def unless_it_refutes(claim, point):
        """An example of a precondition is still accepted, or else every pass would be vacuous."""
        wants_an_example = claim.name.startswith(("example of", "any failure of"))
        return witness(claim, point) if wants_an_example else None

    for module in ("property", "stability", "equivalence", "monotonic"):  # the maps only illustrate, and take seconds
        monkeypatch.setattr(f"analyses.formal.checks.{module}.add_map", lambda *_: None)
    monkeypatch.setattr(Claim, "witness", unless_it_refutes)
    assert kind(Case(seed)) != "holds"
