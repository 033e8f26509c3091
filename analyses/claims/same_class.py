"""Two classifiers give the same class wherever the second one is confident."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from analyses.claims.argument import MEAN_VALUE, AnyOf, Argument, Claim, Lazy, Rule, Witness
from analyses.claims.classifier import Classifier
from analyses.claims.pairs import Pair
from analyses.claims.terms import constant, minus
from specs.formula import Formula, Linear, all_of, any_of, compare


@dataclass
class SameClassIfConfident:
    """Wherever a class of the second run leads every other by `margin`, it wins outright in the first run."""

    pair: Pair
    classifiers: tuple[Classifier, Classifier]
    margin: Fraction

    @cached_property
    def argument(self) -> Argument:
        if not self.pair.matches:
            return self.copies
        return AnyOf((Rule(MEAN_VALUE, Lazy(lambda: self.pair.matched_runs(self._failure))), self.copies))

    @cached_property
    def copies(self) -> Claim:
        def differs(witness: Witness) -> bool:
            decision = self.confident_class(witness)
            return decision is not None and not self.classifiers[0].keeps(self.pair.points(witness)[0], decision)

        return self.pair.side_by_side(self._failure, differs).named("two copies")

    def never_confident(self) -> Claim:
        """Its violation shows that the requirement asks for something."""

        def confident(_: list[Linear], other: list[Linear]) -> Formula:
            return any_of(self.classifiers[1].leads(other, decision, self.margin) for decision in self._classes)

        claim = self.pair.side_by_side(confident, lambda witness: self.confident_class(witness) is not None)
        return replace(claim, name="example of a confident decision")

    def confident_class(self, witness: Witness) -> int | None:
        """The second run's, by its position in the first's."""
        parent, point = self.classifiers[1], self.pair.points(witness)[1]
        if not parent.lead(point) >= self.margin:
            return None
        decision, order = parent.decision(point), self.pair.counterpart
        return decision if order is None or len(order) == 1 else list(order).index(decision)

    @property
    def _classes(self) -> range:
        return range(len(self.classifiers[0].classes))

    def _failure(self, one: list[Linear], other: list[Linear]) -> Formula:
        """The last row of a case follows from the others. It is the one in which the two runs cancel."""
        cases = []
        for decision in self._classes:
            own, parents = (
                each.leads_of(run, decision) for each, run in zip(self.classifiers, (one, other), strict=True)
            )
            confident = self.classifiers[1].leads(other, decision, self.margin)
            for lead, parent_lead in zip(own, parents, strict=True):
                fall = compare(">=", minus(parent_lead, lead), constant(self.margin))
                cases.append(all_of([confident, compare("<=", lead, constant(0)), fall]))
        return any_of(cases)
