"""A VNN-LIB problem as an argument: no input of its region gives outputs that meet its assertions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from analyses.claims.argument import FROZEN_NODES, Argument, Claim, Rule, Witness
from analyses.claims.black_box import BlackBox, opaque_kind, why_opaque
from analyses.claims.terms import ANY_VALUE
from encoders.network import Network, round_to
from encoders.problem import Problem
from encoders.rewrites.refusal import RuntimeDiffers
from encoders.whole import without_ties
from specs.errors import InputError, UnsupportedModel
from specs.formula import is_met
from specs.query import Query, Region, Row


@dataclass(frozen=True)
class Statement:
    problem: Problem
    claim: Claim
    runtime_gap: float | None  # between the network and onnxruntime; a black box has none
    is_frozen: bool = False

    @property
    def argument(self) -> Argument:
        return Rule(FROZEN_NODES, self.claim, uncertified=True) if self.is_frozen else self.claim

    @property
    def element_type(self) -> type[np.floating]:
        return self.problem.assembly.element_type

    def kernel_assumptions(self) -> tuple[str, ...]:
        parts = () if self.is_frozen or self.runtime_gap is None else self.problem.assembly.parts
        return tuple(each for part in parts for each in part.model.assumptions_for(part.lowered))

    def assumptions(self) -> list[str]:
        return [f"As the spec's size implies, {length}." for length in self.problem.free_lengths]


def state_exactly(problem: Problem) -> Statement:
    """The claim about the models as they are, which is all that a certificate can be about."""
    return _statement(problem, *problem.checked_network())


def state(problem: Problem, freeze: Callable[[Problem], Problem]) -> Statement:
    """As `state_exactly`, or else the claim about a black box or about what `freeze` makes of the models.

    `freeze` replaces each discontinuous node that cannot switch on the region by its value there. A counterexample is
    always replayed on the models as they are.
    """
    assembly = problem.assembly
    try:
        return state_exactly(problem)
    except UnsupportedModel as refusal:
        models = [part.model for part in assembly.parts]
        if problem.query.regions and not (isinstance(refusal, RuntimeDiffers) or opaque_kind(models)):
            with suppress(UnsupportedModel):
                return replace(_statement(problem, *freeze(problem).checked_network()), is_frozen=True)
        if any("O" in model.input_kinds for model in models):
            raise InputError("VNN-LIB has no text; list the categories under `domain` in a YAML spec") from None
        why = why_opaque(refusal, models)
    box = BlackBox(assembly.run, assembly.element_type, assembly.with_whole_numbers, why, gradient=assembly.gradient)
    return _statement(problem, box, None)


def _statement(problem: Problem, network: Network | BlackBox, gap: float | None) -> Statement:
    query = without_ties(network, problem.query) if isinstance(network, Network) else problem.query
    return Statement(problem, Claim(network, query, partial(_is_violation, problem), "property"), gap)


def replayed(problem: Problem, witness: Witness) -> list[Fraction | float]:
    """The input as the runtime takes it, followed by the outputs that the runtime gives."""
    rounded = round_to(np.array(witness, np.float64), problem.assembly.element_type)
    return [*rounded.tolist(), *problem.assembly.replay(rounded)]


def _is_violation(problem: Problem, witness: Witness) -> bool:
    """The rounded input is the one that is reported, so it must meet the assertions, all but the bounds of its box.

    No float32 is 0.1, yet a spec may fix an input there.
    """
    values, violation = replayed(problem, witness), problem.assembly.violation
    if not np.isfinite(values[: len(witness)]).all():  # type: ignore[arg-type]
        return False
    if is_met(violation, values):
        return True
    cases = (case for region in problem.query.regions for case in region.cases)
    is_real_violation = is_met(violation, [*witness, *values[len(witness) :]])
    return is_real_violation and any(all(is_met(row, values) for row in case) for case in cases)


def could_plainly_fail(query: Query) -> bool:
    """Whether some model would violate the query, as far as that shows without a solver."""
    return any(_is_plainly_met(case, query.input_count) for region in query.regions for case in region.cases)


def _is_plainly_met(rows: Sequence[Row], input_count: int) -> bool:
    """Fourier-Motzkin's easy case: an output with one sign in all rows can be moved until each row with it is met."""
    while rows:
        signs = {(variable, factor > 0) for row in rows for variable, factor in row.terms if factor}
        free = {variable for variable, sign in signs if variable >= input_count and (variable, not sign) not in signs}
        if not free:
            return False
        rows = [row for row in rows if not any(factor and variable in free for variable, factor in row.terms)]
    return True


def with_free_outputs(query: Query) -> Query:
    """The query over only the variables that its rows use, each as an input. It is empty if no model could meet it."""
    used = sorted({term[0] for region in query.regions for case in region.cases for row in case for term in row.terms})
    numbers = {variable: number for number, variable in enumerate(used)}

    def moved(row: Row) -> Row:
        return replace(row, terms=tuple((numbers[variable], factor) for variable, factor in row.terms))

    def ends(corner: tuple[Fraction, ...], free: Fraction) -> tuple[Fraction, ...]:
        return tuple(corner[variable] if variable < query.input_count else free for variable in used)

    regions = (
        Region(
            ends(region.lower, ANY_VALUE[0]),
            ends(region.upper, ANY_VALUE[1]),
            tuple(tuple(map(moved, case)) for case in region.cases),
        )
        for region in query.regions
        if region.cases
    )
    return Query(len(used), 0, tuple(regions))
