"""One proof on several workers, and its check in shares."""

import io
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pytest

from analyses.engine import box_search, driver, lending, neuron_search, split_tree
from analyses.engine.decision import Options
from analyses.proofs import boxes, splits
from analyses.proofs.checker import check
from analyses.proofs.rules import Share
from encoders.evaluate import output_values
from specs.errors import EvidenceError
from tests.support.networks import box_query, on_graph, random_network, row, samples


@dataclass
class Later:
    result: bytes | None
    polls: int

    def poll(self):
        self.polls -= 1
        return self.result if self.polls < 0 else None

    def cancel(self):
        pass


class Workers:
    """They answer out of order, and lose every so many loans."""

    def __init__(self, idle=3, loses_every=4):
        self.idle, self.loses_every, self.loans = idle, loses_every, 0

    def idle_workers(self):
        return [f"worker {number}" for number in range(self.idle)]

    def start(self, worker, function, common, own):
        self.loans += 1
        return Later(function(common, own, 1) if self.loans % self.loses_every else None, self.loans * 7 % 5)


@pytest.fixture(params=["input splitting", "neuron splitting"])
def method(request, monkeypatch):
    """One search alone, in small steps, on a clock that only counts how often it is read."""
    if request.param == "input splitting":
        monkeypatch.setattr(driver._Run, "_strategies", lambda _, target, __: {driver.BoxSearch(target, True, 0): 1.0})
    else:
        monkeypatch.setattr(driver, "ONLY_NEURONS", 0)
    monkeypatch.setattr(box_search, "LONGEST_DIVE", 2)
    monkeypatch.setattr(box_search, "DIVES_A_TURN", 2)
    monkeypatch.setattr(split_tree, "BATCH_CYCLES", 1)
    monkeypatch.setattr(neuron_search, "STAGES", neuron_search.STAGES[:1])
    ticks = count()
    monkeypatch.setattr(lending, "time", type("Clock", (), {"monotonic": lambda: next(ticks) / 5, "sleep": id}))
    return request.param


def problem(margin):
    rng = np.random.default_rng(1)
    network = random_network(rng, 5, ("relu",) * 3, width=24)
    highest = output_values(network, samples(rng, -2, 2, 5, 50_000)).max(axis=0) + margin
    query = box_query(network, -2, 2, *([row({5 + index: -1}, -limit)] for index, limit in enumerate(highest)))
    return network, query, on_graph(network, query)


@pytest.mark.parametrize("certify", [True, False])
def test_lent_work_joins_into_one_proof(method, certify):
    network, query, confirm = problem(0.2)
    options = Options(threads=1, certify=certify, cluster=(workers := Workers()))
    decision = driver.decide(network, query, confirm, options)
    assert (decision.status, decision.method) == ("holds", f"{method}, on 4 workers")
    assert workers.loans > workers.loses_every
    assert (
        decision.subproblems < 1.2 * driver.decide(network, query, confirm, replace(options, cluster=None)).subproblems
    )
    if certify:
        check(network, query, "model", io.BytesIO(decision.certificate))


def test_a_violation_is_not_lost_in_a_loan(method):
    network, query, confirm = problem(-1e-3)
    decision = driver.decide(network, query, confirm, Options(threads=1, falsify=False, cluster=Workers()))
    assert decision.status == "violated"
    assert confirm(decision.counterexample)


def test_what_no_one_can_close_is_no_proof(method):
    network, query, _ = problem(-1e-3)
    options = Options(timeout=3, threads=1, falsify=False, cluster=(workers := Workers()))
    assert driver.decide(network, query, lambda _: False, options).status in ("undecided", "timeout")
    assert workers.loans


@pytest.mark.parametrize("options", [{"cluster": Workers(idle=0)}, {"cluster": Workers(), "budget": 10**6}])
def test_nothing_is_lent_to_a_busy_cluster_or_under_a_budget(method, options):
    assert driver.decide(*problem(0.2), Options(threads=1, **options)).status == "holds"
    assert not options["cluster"].loans


def test_the_shares_of_a_check_leave_nothing_out(method, monkeypatch):
    monkeypatch.setattr("analyses.engine.transcript.BATCH_NEURONS", 1000)
    monkeypatch.setattr(boxes, "BATCH_NEURONS", 1000)
    network, query, confirm = problem(0.2)
    body = driver.decide(network, query, confirm, Options(threads=1, certify=True)).certificate
    seen, boxes_of_share, check_leaves = [], boxes.BoxTrees._boxes_of_share, splits.RegionProof._check_leaves

    def note_boxes(*arguments):
        for batch in boxes_of_share(*arguments):
            seen[-1].update(batch[1].tolist())
            yield batch

    def note_leaves(proof, cases, slots, leaves):
        seen[-1].update(leaf.number for leaf in leaves)
        check_leaves(proof, cases, slots, leaves)

    monkeypatch.setattr(boxes.BoxTrees, "_boxes_of_share", note_boxes)
    monkeypatch.setattr(splits.RegionProof, "_check_leaves", note_leaves)
    for share in (Share(), Share(0, 3), Share(1, 3), Share(2, 3)):
        seen.append(set())
        check(network, query, "model", io.BytesIO(body), share)
    whole, *parts = seen
    assert set.union(*parts) == whole == set(range(len(whole)))
    assert all(part < whole for part in parts)
    with pytest.raises(EvidenceError):
        for number in range(3):
            check(network, problem(-1e-3)[1], "model", io.BytesIO(body), Share(number, 3))
