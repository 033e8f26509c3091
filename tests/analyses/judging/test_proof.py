"""Arguments about y = |x| on [-1, 1], with real certificates and replays."""

import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from analyses.claims.argument import AllOf, AnyOf, Lazy, Premise, Rule, only_refuting
from analyses.claims.builder import ClaimBuilder
from analyses.engine.decision import Options
from analyses.formal.prover import Prover
from analyses.judging.finding import Finding, Verdict
from analyses.judging.judge import judge
from analyses.judging.ledger import Answer, Ledger
from analyses.judging.proof import CountOfProofs, Proof
from analyses.judging.statistic import SHARE, Figure, Statistic
from specs.errors import EvidenceError
from specs.expressions.parser import parse_arithmetic
from specs.formula import CONSTANT, all_of, compare


def at_most(limit, *, lemma=False):
    builder = ClaimBuilder(["x"], np.float64)
    size = builder.term(parse_arithmetic("abs(x)"), {"x": builder.inputs[0]})
    violation = all_of([builder.within([(Fraction(-1), Fraction(1))]), compare(">", size, {CONSTANT: Fraction(limit)})])
    return builder.claim(violation, None if lemma else lambda point: abs(point[0]) > limit).named("one name for all")


TRUE, UNCHECKED, FALSE, UNTRIED, FALSE_LEMMA = (
    at_most(2),
    at_most(3),
    at_most(0.5),
    at_most(4),
    at_most(0.6, lemma=True),
)


@pytest.fixture(scope="module")
def ledger():
    prover = Prover(Options(certify=True, threads=1))
    for claim in (FALSE, TRUE, FALSE_LEMMA):
        prover.prove(claim)
    prover.ledger.enter(UNCHECKED, Answer("holds", "a solver"))
    return prover.ledger


def proof(argument, ledger, *premises):
    return Proof(argument=argument, ledger=ledger, premises=premises, holds="yes", violated="no", unsettled="open")


@pytest.mark.parametrize(
    ("argument", "outcome", "basis"),
    [
        (TRUE, "holds", "certified"),
        (at_most(2), "holds", "certified"),
        (AnyOf([UNCHECKED, FALSE_LEMMA, TRUE, UNTRIED]), "holds", "certified"),
        (AllOf([TRUE, UNCHECKED]), "holds", "proved"),
        (Rule("bounds", TRUE, uncertified=True), "holds", "proved"),
        (AllOf([TRUE, UNTRIED]), "inconclusive", "none"),
        (AllOf([TRUE, FALSE_LEMMA]), "inconclusive", "none"),
        (AllOf([TRUE, Lazy(lambda: TRUE)]), "inconclusive", "none"),
        (Rule("induction", UNTRIED), "inconclusive", "none"),
        (only_refuting(TRUE), "inconclusive", "none"),
        (AllOf([]), "inconclusive", "none"),
        (AnyOf([]), "inconclusive", "none"),
        (at_most(0.5, lemma=True), "inconclusive", "none"),
        (AnyOf([TRUE, FALSE]), "violated", "counterexample"),
        (AllOf([UNTRIED, Rule("induction", only_refuting(FALSE))]), "violated", "counterexample"),
    ],
)
def test_what_an_argument_amounts_to(ledger, argument, outcome, basis):
    verdict = proof(argument, ledger).verdict()
    assert (verdict.outcome, verdict.basis, verdict.uncertified) == (outcome, basis, basis == "proved")


def test_only_the_rules_that_the_proof_uses_are_listed(ledger):
    argument = AnyOf([Rule("unused", UNTRIED), Rule("outer", AllOf([TRUE, Rule("inner", TRUE), Rule("inner")]))])
    assert proof(argument, ledger).verdict() == Verdict("holds", "certified", "yes", ("outer", "inner"))


@pytest.mark.parametrize(
    ("denial", "reason"), [(FALSE, "yes"), (TRUE, "none"), (UNTRIED, "lost"), (FALSE_LEMMA, "lost")]
)
def test_a_premise_needs_a_replayed_example(ledger, denial, reason):
    verdict = proof(TRUE, ledger, Premise(denial, "none", "lost")).verdict()
    assert verdict.reason.startswith(reason) and (verdict.outcome == "holds") == (reason == "yes")


def test_a_share_is_uncertified_if_a_proof_that_it_counts_is(ledger):
    share = Statistic.limit("share", Figure(0.9, SHARE, (0.8, 1.0), 100), ">=", 0.5)
    for points, outcome in (([TRUE, FALSE, UNTRIED], "holds"), ([TRUE, UNCHECKED], "inconclusive")):
        finding = Finding("", "", [CountOfProofs(share, points, ledger)])
        assert judge(finding).basis == "statistical"
        assert judge(finding, require_certificate=True).outcome == outcome


def test_a_proof_whose_check_ran_out_of_time_explains_an_open_result():
    ledger = Ledger("model")
    ledger.enter(TRUE, Answer("timeout", note="nearly"))
    ledger.enter(UNTRIED, Answer("timeout"))
    assert proof(AnyOf([TRUE, UNTRIED]), ledger).standing.answers[0].note == "nearly"


def test_a_witness_counts_only_for_a_claim_whose_own_replay_accepts_it(ledger):
    assert ledger.answer(replace(FALSE, is_violation=lambda _: False)).status == "undecided"


def test_a_proof_does_not_displace_a_violation():
    ledger = Ledger("model")
    ledger.enter(FALSE, Answer("violated", witness=[Fraction(1)]))
    assert ledger.enter(FALSE, Answer("holds")).status == "violated"


def test_no_answer_stands_after_a_postponed_check_has_failed(ledger):
    fresh = Ledger("model")
    with pytest.raises(EvidenceError, match="failed its check"), fresh.checking_together(2):
        fresh.enter(FALSE, ledger.answer(TRUE))
    assert fresh.answer(FALSE).status == "undecided"


def test_the_judge_of_proofs_starts_quickly():
    program = "import sys, analyses.judging.judge, analyses.judging.proof; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "analyses.engine", "scipy", "onnx"}.intersection(loaded)
