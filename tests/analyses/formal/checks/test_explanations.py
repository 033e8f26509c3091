import numpy as np
import pytest

import workbench
from tests.support.checks import checked
from tests.support.models import dense_model, random_layers

DOMAIN = {"income": [0, 100], "debt": [0, 50], "group": [0, 1]}


def lender(group_weight, bias=0.0):
    """Approves where income - 2 debt + group_weight * group + bias > 0."""
    layers = [
        ([[1.0, 0, 0], [0, 1.0, 0], [0, 0, 1.0]], [1, 1, 1]),
        ([[1.0, -2.0, group_weight]], [1 - group_weight + bias]),
    ]
    return {"path": dense_model(layers), "inputs": list(DOMAIN), "outputs": "logits", "classes": ["refuse", "approve"]}


def test_ranges_and_stable_neurons():
    layers = [([[1.0], [1.0], [1.0]], [-5.0, 5.0, 0.0]), ([[7.0, 1.0, -3.0]], [0.0])]
    model = {"path": dense_model(layers), "outputs": {"name": "y", "mean": 100, "std": 10}}
    record = checked("abstract_interpretation", {}, model, {"X": [-1, 1]})
    assert (record.outcome, record.clause, record.required) == ("holds", "7.2.3.2", False)
    assert 129.9 < record.values["y_lower"] <= 130 and 150 <= record.values["y_upper"] < 150.1
    assert [record.values[f"{kind}_neurons"] for kind in ("relu", "stable", "dead")] == [3, 2, 1]


@pytest.mark.parametrize(("vary", "exact"), [(None, 0.1), ("income", 0.2)])
def test_the_counterfactuals_distance_is_bracketed(vary, exact):
    settings = {"point": {"income": 40, "debt": 30, "group": 0}, "vary": vary}
    record = checked("counterfactual", settings, lender(0), DOMAIN)
    assert 0.99 * exact <= record.values["distance_lower_bound"] <= exact
    assert exact - 1e-6 <= record.values["distance"] <= 1.01 * exact
    found = record.details["counterfactual"]
    assert found["income"] - 2 * found["debt"] >= -1e-4 and found["group"] == 0


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [({"at_least": 0.09}, "holds"), ({"at_least": 0.11}, "violated"), ({"at_least": 1, "vary": "group"}, "holds")],
)
def test_a_counterfactual_can_gate(changes, outcome):
    record = checked("counterfactual", {"point": [40, 30, 0], **changes}, lender(1), DOMAIN)
    assert (record.outcome, record.required) == (outcome, True)


@pytest.mark.parametrize(
    ("model", "changes", "outcome"),
    [
        (lender(0), {}, "holds"),
        (lender(0.001), {}, "violated"),
        (lender(0.5), {"margin": 0.6}, "holds"),
        (lender(0.5), {"margin": 0.4}, "violated"),
        (lender(0.5), {"margin": 100.4}, "holds"),
        (lender(0.5), {"margin": 101}, "inconclusive"),
        (lender(0.5, bias=200), {}, "inconclusive"),
        (lender(0.5), {"tolerance": 0.51}, "holds"),
        (lender(0.5), {"tolerance": 0.49}, "violated"),
    ],
)
def test_a_protected_input(model, changes, outcome):
    record = checked("independence", {"input": "group", "values": [0, 1], **changes}, model, DOMAIN)
    assert record.outcome == outcome
    if outcome == "violated":
        income, debt, group, _ = (row[3:] for row in record.tables[0].rows)
        assert income[0] == income[1] and debt[0] == debt[1] and sorted(group) == [0, 1]


def test_only_the_listed_values_of_a_category_count():
    bump = {"path": dense_model([([[1.0]] * 3, [0, -0.5, -1.0]), ([[4.0, -8.0, 4.0]], [-1.0])]), "outputs": "logits"}
    assert checked("independence", {"input": "X_0", "values": [0, 1]}, bump).outcome == "holds"
    assert checked("independence", {"input": "X_0"}, bump, {"X": [0, 1]}).outcome == "violated"


def test_noise_tolerance_by_sample_class_and_input():
    """With relative noise t, a sample flips where |income - 2 debt| = t (income + 2 debt)."""
    data = {"income": [60, 55, 10, 90], "debt": [20, 22.5, 45, 5], "group": [1] * 4, "y": [1, 1, 0, 0]}
    record = checked("noise_tolerance", {"data": data, "label": "y", "at_least": "5%"}, lender(0))
    assert (record.outcome, record.clause, record.values["misclassified"]) == ("holds", "7.2.3.4", 1)
    assert 0.097 <= record.values["noise_tolerance"] <= 0.1
    assert (record.details["favoured_class"], record.values["class_bias"]) == ("refuse", 1)
    raised, lowered = (dict(zip(series.x, series.y, strict=True)) for series in record.plots[-1].series)
    assert (raised, lowered) == ({"income": 0, "debt": 1, "group": 0}, {"income": 1, "debt": 0, "group": 0})
    assert checked("noise_tolerance", {"data": data, "label": "y", "at_least": "15%"}, lender(0)).outcome == "violated"


@pytest.mark.parametrize("seed", range(4))
def test_cegar_agrees_with_the_default(seed):
    model, domain = dense_model(random_layers(np.random.default_rng(seed), [2, 16, 16, 2])), {"X": [-1, 1]}
    highest = workbench.abstract_interpretation(model, domain=domain).values["Y_0_upper"]
    for limit, outcome in ((highest - 0.05, "violated"), (highest + 0.01, "holds"), (1e4, "holds")):
        record = workbench.prove(model, f"Y_0 <= {limit} or Y_1 >= 1e5", domain=domain, method="cegar")
        assert record.outcome == outcome
    assert "back to all" not in record.method and record.basis == "proved"


@pytest.mark.parametrize(("seed", "low"), [(0, -2), (1, 0.5), (2, 0.9)])
def test_merged_neurons_enclose_the_network_at_every_refinement(seed, low):
    """A narrow box has neurons that are always on, and a wide one has none."""
    from analyses.engine import cegar
    from analyses.engine.bounds import neuron_bounds
    from analyses.engine.decision import Options
    from encoders.evaluate import neuron_values, output_values
    from encoders.model import load_model

    rng = np.random.default_rng(seed)
    model = load_model(dense_model(random_layers(rng, [3, 10, 10, 2])))
    network, points = model.network, rng.uniform(low, 1, (500, 3)).astype(np.float32).astype(float)
    least, most = neuron_bounds(network, [low] * 3, [1] * 3)
    stages = cegar.chain_of(network, least, most, Options())
    for point in points[:12]:
        small, uppers = cegar.abstraction(network, stages, least[network.inputs])
        upper, lower = np.split(output_values(small, points), 2, axis=1)
        assert (lower <= model.run(points)).all() and (model.run(points) <= upper).all()
        merged = neuron_values(small, point[None])[0]
        cegar.refine(stages, neuron_values(network, point[None])[0], [merged[each] for each in uppers])
    assert (upper - lower).max() < 1e-3


def test_an_elements_value_in_a_point_outranks_its_groups():
    model = {"path": dense_model([([[1.0, -1.0]], [0.0])]), "outputs": "logits"}
    settings = {"point": {"X_0": 0.1, "X": 0.9}, "at_least": 0.1}
    assert checked("counterfactual", settings, model, {"X": [-1, 1]}).values["distance"] == pytest.approx(0.2, rel=0.01)


def test_one_protected_input_that_the_domain_fixes_is_no_pass():
    model = lender(30.0) | {"path": dense_model([([[1.0, 0.0, 30.0]], [-50.0])])}
    record = checked("independence", {"input": ["debt", "group"]}, model, DOMAIN | {"group": 0})
    assert record.outcome == "inconclusive" and "fixes group" in record.reason
