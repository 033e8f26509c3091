"""A network and a query from a spec in either format, for the commands that need no replay."""

from dataclasses import dataclass

from encoders.network import Arithmetic, Network
from encoders.problem import Models, SpecSource, is_yaml, load_problem
from specs.errors import InputError
from specs.query import Query


@dataclass(frozen=True)
class Question:
    network: Network
    query: Query
    arithmetic: Arithmetic
    output_names: list[str]  # of the network's first outputs; any others only serve the property
    hashes: dict[str, str]


def load_question(
    model: Models, spec: SpecSource, arithmetic: Arithmetic | None, *, premise_only: bool = False
) -> Question:
    """With `premise_only`, only the query's boxes will be used."""
    if is_yaml(spec):
        from workbench.api._yaml_spec import yaml_question

        return yaml_question(model, spec, arithmetic, premise_only=premise_only)
    problem = load_problem(model, spec)
    declared = problem.spec.vnnlib.declarations
    if not problem.query.regions:
        raise InputError("the input region is empty, so the property is vacuous", problem.spec.vnnlib.file)
    names = [declared.name(declared.input_count + index) for index in range(declared.output_count)]
    return Question(problem.checked_network()[0], problem.query, problem.arithmetic(arithmetic), names, problem.hashes)
