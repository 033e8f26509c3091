"""The formal kinds of check, as functions. Each takes its settings, a model's declaration and a plan's options."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from analyses.evidence import Record
from encoders.network import Arithmetic, Floats
from specs.files import FilePath
from specs.tables.read import TableSource
from workbench.api.check import answer_call, check_from_call
from workbench.api.keywords import (
    Amounts,
    Certificates,
    Extent,
    Method,
    ModelOrDeclaration,
    Names,
    Number,
    Paths,
    Ranges,
    Variables,
    takes,
)


@takes("property")
def prove(
    model: ModelOrDeclaration,
    then: str,
    *,
    domain: Ranges,
    given: str | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Prove that `then` is true wherever `given` is, or find an input where it is not."""
    return check_from_call(prove, locals())


@takes("range")
def output_range(
    model: ModelOrDeclaration,
    within: tuple[Number, Number] | None = None,
    *,
    domain: Ranges,
    output: Names | None = None,
    at_least: Number | None = None,
    at_most: Number | None = None,
    given: str | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Prove that outputs stay `within` two limits, or `at_least` or `at_most` one."""
    return check_from_call(output_range, locals())


@takes("abstract_interpretation")
def abstract_interpretation(
    model: ModelOrDeclaration,
    *,
    domain: Ranges,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Bound each output over the domain, and count the ReLU neurons that never switch there."""
    return check_from_call(abstract_interpretation, locals())


@takes("monotonic")
def monotonic(
    model: ModelOrDeclaration,
    *,
    domain: Ranges,
    increasing_in: Names | None = None,
    decreasing_in: Names | None = None,
    output: str | None = None,
    tolerance: Number | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Prove that an `output` never moves the wrong way by more than rounding, or a stated `tolerance`."""
    return check_from_call(monotonic, locals())


@takes("stability")
def stability(
    model: ModelOrDeclaration,
    radius: Amounts,
    tolerance: Amounts,
    *,
    domain: Ranges,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Prove that any two inputs within `radius` of each other give outputs within `tolerance`."""
    return check_from_call(stability, locals())


@takes("equivalence")
def equivalence(
    model: ModelOrDeclaration,
    reference: ModelOrDeclaration,
    tolerance: Amounts | None = None,
    *,
    domain: Ranges,
    margin: Number | None = None,
    winner: Literal["highest", "lowest"] | None = None,
    threshold: Number | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Prove that two models' outputs differ by at most `tolerance` on the whole domain, or find a bound without it.

    With `margin`, prove instead that they give the same class wherever the reference is that confident.
    """
    return check_from_call(equivalence, locals())


@takes()
def target_vectors(
    model: ModelOrDeclaration,
    *,
    domain: Ranges,
    vectors: int = 1000,
    data: TableSource | None = None,
    counterexamples: Paths | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    seed: int = 0,
) -> Floats:
    """The inputs [vectors, values] to run on a target, as the model's flattened tensors hold them."""
    written = answer_call(target_vectors, locals(), "target")[1].attachments["vectors.csv"]
    return np.loadtxt(written.decode().splitlines(), delimiter=",", skiprows=1, ndmin=2)


@takes("target")
def check_target(
    model: ModelOrDeclaration,
    results: TableSource,
    *,
    domain: Ranges,
    vectors: int = 1000,
    data: TableSource | None = None,
    counterexamples: Paths | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    seed: int = 0,
) -> Record:
    """Check that a target's outputs for `target_vectors`, given the same keywords, lie within the proofs' envelope."""
    return check_from_call(check_target, locals())


@takes("independence")
def independence(
    model: ModelOrDeclaration,
    input: Names,
    *,
    domain: Ranges,
    values: Number | Sequence[Number] | None = None,
    tolerance: Amounts | None = None,
    margin: Number = 0,
    winner: Literal["highest", "lowest"] | None = None,
    threshold: Number | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Prove that changing `input` alone never changes the decision, or an output beyond a `tolerance`."""
    return check_from_call(independence, locals())


@takes("counterfactual")
def counterfactual(
    model: ModelOrDeclaration,
    point: Mapping[str, Number] | Iterable[Number],
    *,
    domain: Ranges,
    vary: Names | None = None,
    scale: Amounts | None = None,
    at_least: Number | None = None,
    winner: Literal["highest", "lowest"] | None = None,
    threshold: Number | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Find the nearest input with another decision, and prove a lower bound on its distance."""
    return check_from_call(counterfactual, locals())


@takes("robustness")
def robustness(
    model: ModelOrDeclaration,
    data: TableSource,
    radius: Amounts,
    *,
    domain: Ranges | None = None,
    perturbation: Literal["independent", "relative", "brightness", "euclidean"] = "independent",
    tolerance: Amounts | None = None,
    at_least: Number = 1.0,
    search_up_to: float = 4.0,
    label: str | None = None,
    group: str | None = None,
    images: FilePath | None = None,
    sample: int | None = None,
    winner: Literal["highest", "lowest"] | None = None,
    threshold: Number | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Prove or refute at each row that inputs within `radius` keep the class, or stay within a `tolerance`."""
    return check_from_call(robustness, locals())


@takes("camera")
def camera(
    model: ModelOrDeclaration,
    data: TableSource,
    *,
    translation: Extent = (0, 0),
    rotation: Extent = (0, 0),
    zoom: Extent = (1, 1),
    patch: Extent = (0, 0),
    blur: Extent = (0, 0),
    haze: Extent = (0, 0),
    contrast: Extent = (1, 1),
    brightness: Extent = (0, 0),
    patch_shade: Extent = (0, 0),
    beyond_edge: Literal["nearest", "black"] = "nearest",
    tolerance: Amounts | None = None,
    at_least: Number = 1.0,
    prove: bool = True,
    trials: int = 100,
    label: str | None = None,
    group: str | None = None,
    images: FilePath | None = None,
    sample: int | None = None,
    winner: Literal["highest", "lowest"] | None = None,
    threshold: Number | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Prove or refute for each image that no blur, haze, rotation and so on within these ranges changes the answer."""
    return check_from_call(camera, locals())


@takes("noise_tolerance")
def noise_tolerance(
    model: ModelOrDeclaration,
    data: TableSource,
    *,
    domain: Ranges | None = None,
    at_least: Number | None = None,
    up_to: Number = 0.5,
    noise: Literal["relative", "independent"] = "relative",
    label: str | None = None,
    group: str | None = None,
    images: FilePath | None = None,
    sample: int | None = None,
    winner: Literal["highest", "lowest"] | None = None,
    threshold: Number | None = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Find the noise that each sample and class tolerates, the sensitive inputs and any favoured class."""
    return check_from_call(noise_tolerance, locals())


@takes("closed_loop")
def closed_loop(
    model: ModelOrDeclaration,
    *,
    initial: Ranges,
    next: Mapping[str, str] | None = None,
    ode: Mapping[str, str] | None = None,
    period: Number | None = None,
    safe: str | None = None,
    steps: int | None = None,
    reach: str | None = None,
    at_end: str | None = None,
    invariant: str | None = None,
    constants: Mapping[str, Number] | None = None,
    let: Mapping[str, str] | None = None,
    disturbances: Ranges | None = None,
    parameters: Ranges | None = None,
    actions: Mapping[str, Mapping[str, str | Number]] | None = None,
    fallback: Mapping[str, Any] | None = None,
    using: Literal["auto", "flowpipe", "unrolling", "induction", "abstraction"] = "auto",
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    classes: Sequence[str | int] | None = None,
    input_ports: Names | None = None,
    output_ports: Names | None = None,
    label_output: str | None = None,
    image: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    description: str = "",
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Prove that every path from `initial` stays `safe` for `steps`, or for ever, or find one that does not."""
    return check_from_call(closed_loop, locals())
