import numpy as np
import pytest

from analyses.claims.argument import AnyOf
from analyses.engine.decision import Options
from analyses.formal.prover import Prover
from analyses.judging.ledger import Answer
from analyses.kinds import kind_named
from specs.errors import EvidenceError
from tests.analyses.formal.checks.test_recheck import ABS, DOMAIN, edit_answer
from tests.analyses.judging.test_proof import at_most
from tests.support.checks import prepared, rechecked


@pytest.mark.parametrize("timeout", [5, 60, 300, 1000])
@pytest.mark.parametrize("winner", [0, 1])
def test_either_route_can_use_a_third_of_the_time(monkeypatch, winner, timeout):
    routes = [at_most(2), at_most(3)]

    def explore(prover, claim, seconds=np.inf, **_):
        granted = min(seconds, prover.seconds)
        prover.spend(granted)
        return Answer("holds" if claim is routes[winner] and granted >= timeout / 3 else "timeout")

    monkeypatch.setattr(Prover, "explore", explore)
    assert Prover(Options(timeout)).decide(AnyOf(routes)).status == "holds"


def robustness(threads=1):
    settings = {"data": {"x": np.linspace(0.5, 0.9, 80)}, "radius": 0.01, "tolerance": 0.1, "search_up_to": 0}
    _, settings, context = prepared("robustness", settings | {"perturbation": "brightness"}, ABS, DOMAIN)
    chunks = []

    def counting_map(function, items):
        chunks.append(len(items))
        return map(function, items)

    context.map, context.threads = counting_map, threads
    return ("robustness", settings, kind_named("robustness").answer(settings, context), context), chunks


@pytest.mark.parametrize(("workers", "count"), [(1, 16), (20, 80)])
def test_points_and_their_recheck_spread_over_all_workers(workers, count):
    stored, chunks = robustness(workers)
    assert rechecked(*stored) == ["certificates checked: 80"]
    assert chunks == [count, count]


def test_a_false_certificate_among_many_is_rejected():
    stored, _ = robustness()
    edit_answer(stored[-1], "row 77", certificate="no.proof")
    with pytest.raises(EvidenceError, match="'row 77' failed its check"):
        rechecked(*stored)
