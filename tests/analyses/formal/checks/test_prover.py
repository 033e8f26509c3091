import numpy as np
import pytest

from analyses.engine.decision import Decision, Options
from analyses.formal.checks.claim import Claim
from analyses.formal.checks.prover import Answer, Prover
from specs.errors import EvidenceError
from tests.analyses.formal.checks.test_recheck import ABS, DOMAIN, rewrite
from tests.support.checks import prepared


@pytest.mark.parametrize("timeout", [5, 60, 300, 1000])
@pytest.mark.parametrize("winner", ["one", "other"])
def test_either_route_can_use_a_third_of_the_time(monkeypatch, winner, timeout):
    def explore(prover, claim, seconds=None, **_):
        granted = min(seconds or prover.seconds, prover.seconds)
        prover.spend(granted)
        return Answer(Decision("holds" if claim.network == winner and granted >= timeout / 3 else "timeout"))

    monkeypatch.setattr(Prover, "explore", explore)
    routes = [{name: lambda name=name: Claim(name, None)} for name in ("one", "other")]
    assert Prover(Options(timeout)).race(routes).status == "holds"


def robustness(threads=1):
    settings = {"data": {"x": np.linspace(0.5, 0.9, 80)}, "radius": 0.01, "tolerance": 0.1, "search_up_to": 0}
    module, settings, context = prepared("robustness", settings | {"perturbation": "brightness"}, ABS, DOMAIN)
    chunks = []

    def counting_map(function, items):
        chunks.append(len(items))
        return map(function, items)

    context.map, context.threads = counting_map, threads
    return module, settings, module.check(settings, context), context, chunks


@pytest.mark.parametrize(("workers", "count"), [(1, 16), (20, 80)])
def test_points_and_their_recheck_spread_over_all_workers(workers, count):
    module, settings, record, context, chunks = robustness(workers)
    assert module.recheck(settings, record, context) == ["certificates checked: 80"]
    assert chunks == [count, count]


def test_a_false_certificate_among_many_is_rejected():
    module, settings, record, context, _ = robustness()
    rewrite(context, lambda index: index["answers"]["row 77"].update(certificate="answers.json"))
    with pytest.raises(EvidenceError, match="'row 77' failed its check"):
        module.recheck(settings, record, context)
