"""Finds out whether the rows that relate several inputs leave any input at all."""

from specs.formula import is_met
from specs.query import Query, Region, Row


def is_vacuous(query: Query, deadline: float) -> bool:
    return all(_is_empty(region, deadline) for region in query.regions)


def _is_empty(region: Region, deadline: float) -> bool:
    count = len(region.lower)
    links = {tuple(row for row in case if all(term[0] < count for term in row.terms)) for case in region.cases}
    if not links or not all(links):
        return False
    centre = [(low + high) / 2 for low, high in zip(region.lower, region.upper, strict=True)]
    if any(all(is_met(row, centre) for row in rows) for rows in links):
        return False

    from analyses.engine.solvers.search import Allowance
    from analyses.engine.solvers.smt import solutions
    from encoders.solvers.condition import Condition, Constraint

    def constraint(row: Row) -> Constraint:
        variables = [condition.inputs[term[0]] for term in row.terms]
        return Constraint(variables, [term[1] for term in row.terms], row.bound, row.strict)

    condition = Condition()
    for index, bounds in enumerate(zip(region.lower, region.upper, strict=True)):
        condition.inputs.append(condition.declare(f"X_{index}", *bounds))
    condition.choose([list(map(constraint, rows)) for rows in links])
    return next(solutions(condition, Allowance(deadline)), None) is None
