from dataclasses import replace
from fractions import Fraction
from math import prod

import numpy as np
import pytest

from analyses.formal import engine, parts
from analyses.formal.decision import Cluster, Decision, Options
from analyses.proofs.parts import opened
from encoders.evaluate import output_values
from specs.errors import EvidenceError
from tests.support.networks import box_query, on_graph, random_network, row, samples

CLUSTER = Cluster(map, idle_workers=lambda: 1)


def volume(region):
    return prod(high - low for low, high in zip(region.lower, region.upper, strict=True))


@pytest.fixture
def hard(monkeypatch):
    """An engine that runs out of time on any large box, and on several cases in many inputs."""
    decide = engine.decide

    def small_only(network, query, confirm, options):
        if options.progress:
            options.progress(0.0)
        region = query.regions[0]
        too_hard = len(region.cases) > 1 if query.input_count > 16 else volume(region) > Fraction(1, 4)
        return Decision("timeout") if too_hard else decide(network, query, confirm, options)

    monkeypatch.setattr(engine, "decide", small_only)
    monkeypatch.setattr(parts, "ALONE_SECONDS", 0)


def problem(inputs, margin):
    rng = np.random.default_rng(0)
    network = random_network(rng, inputs, ("relu",))
    highest = output_values(network, samples(rng, -1, 1, inputs)).max(axis=0) + margin
    query = box_query(network, -1, 1, *([row({inputs + index: -1}, -limit)] for index, limit in enumerate(highest)))
    return network, query, on_graph(network, query)


@pytest.mark.parametrize(("inputs", "count"), [(3, 32), (20, 2)])
def test_the_parts_of_a_proof_cover_its_query(hard, inputs, count):
    network, query, confirm = problem(inputs, margin=20)
    decision = parts.decide_in_parts(network, query, confirm, Options(certify=True), CLUSTER)
    assert (decision.status, decision.proved_share) == ("holds", 1)
    divided, _ = opened(query, decision.certificate)
    assert len(divided.regions) == count
    for case in query.regions[0].cases:
        assert sum(volume(region) for region in divided.regions if case in region.cases) == volume(query.regions[0])


def test_each_part_is_checked_on_its_own_and_all_are_needed(hard):
    network, query, confirm = problem(3, margin=20)
    certificate, checked = (
        parts.decide_in_parts(network, query, confirm, Options(certify=True), CLUSTER).certificate,
        [],
    )

    def spread(function, items):
        checked.extend(items)
        return map(function, items)

    parts.check_in_parts(network, query, "model", certificate, spread)
    assert len(checked) == 32
    parts.check_in_parts(network, query, "model", certificate.replace(parts.BETWEEN_PARTS, b""), spread)
    assert len(checked) == 32
    all_but_last = certificate.rpartition(parts.BETWEEN_PARTS)[0]
    for damaged in (all_but_last, all_but_last + parts.BETWEEN_PARTS):
        with pytest.raises(EvidenceError):
            parts.check_in_parts(network, query, "model", damaged, spread)
    with pytest.raises(EvidenceError):
        parts.check_in_parts(network, problem(3, margin=-0.01)[1], "model", certificate, spread)


def test_a_busy_cluster_leaves_a_proof_whole(hard):
    busy = Cluster(lambda *_: pytest.fail("it was divided"), idle_workers=lambda: 0)
    assert parts.decide_in_parts(*problem(3, 20), Options(), busy).status == "timeout"


def test_a_violation_in_one_part_decides(hard):
    network, query, confirm = problem(3, margin=-0.01)
    decision = parts.decide_in_parts(network, query, confirm, Options(), CLUSTER)
    assert decision.status == "violated"
    assert confirm(decision.counterexample)


@pytest.mark.parametrize("status", ["rounding", "undecided", "timeout"])
def test_one_open_part_is_no_proof(hard, status):
    def last_stays_open(function, items):
        *decisions, last = map(function, items)
        return [*decisions, replace(last, status=status if last.status == "holds" else last.status)]

    timeout = 0.5 if status == "timeout" else 300
    cluster = replace(CLUSTER, map=last_stays_open)
    decision = parts.decide_in_parts(*problem(3, 20), Options(timeout, certify=True), cluster)
    assert (decision.status, decision.certificate) == (status, None)


@pytest.mark.parametrize(
    "moves", [[2, 0, -1], [2, -1, -1], [3, 3, -1, -1], [3, -3, -1, -1], [9, -1], [0], [999] + [0] * 999]
)
def test_halvings_that_do_not_fit_are_refused(moves):
    with pytest.raises(EvidenceError):
        opened(problem(3, 0)[1], b"PARTS 1\n" + np.array(moves, "<i4").tobytes())
