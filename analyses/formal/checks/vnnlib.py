"""A property that a VNN-LIB file states."""

from pathlib import Path

from analyses.context import Context
from analyses.formal.kind import FormalSettings, with_prover
from analyses.formal.prover import Prover
from analyses.formal.vnnlib import bound_facts, statement_of, vnnlib_finding
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from encoders.model import Model, load_model
from encoders.problem import Problem, load_problem, load_spec, network_names
from specs.errors import suggest
from specs.plan.settings import File


class Settings(FormalSettings):
    spec: File
    """A VNN-LIB file. It describes the violation."""
    networks: dict[str, str] | None = None
    """The plan's model for each network of a 2.0 query. Where there are several, by default that of the same name."""


def problem_of(settings: Settings, context: Context) -> Problem:
    spec = load_spec(context.source(settings.spec))
    names, chosen = network_names(spec.vnnlib), settings.networks or {}
    if len(names) <= 1 and not chosen:
        return load_problem(_model(context.model_name(settings.model), context), spec)
    if settings.model is not None:
        raise context.error("give each network's model under `networks`, in place of `model`", "model")
    for network in chosen:
        if network not in names:
            raise context.error(f"no network '{network}' needs a model; {suggest(network, names)}", "networks", network)
    models = {network: chosen.get(network, network) for network in names}
    for network, name in models.items():
        if name not in context.models:
            cause = f"there is no model '{name}'; say which is meant with `networks: {{{network}: MODEL}}`"
            raise context.error(cause, "networks" if chosen else "spec")
    return load_problem({network: _model(name, context) for network, name in models.items()}, spec)


def _model(name: str, context: Context) -> Model:
    """The spec speaks of the tensors as they are, so of a declaration only the shapes count."""
    declared = context.models[name]
    shapes = {port: tuple(shape) for port, shape in declared.shapes.items()}
    return load_model(context.source(declared.path)).with_shapes(shapes)


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    statement = statement_of(problem_of(settings, context), context.options.arithmetic)
    for role, facts in bound_facts(statement.problem).items():
        context.bind(role, **facts)
    prover.decide(statement.argument)
    return vnnlib_finding(context, prover, statement, Path(settings.spec.name).name)


KIND = Kind(Settings, with_prover(assess))
