"""Bounds of every neuron over one box, computed on all threads."""

import numpy as np

from analyses.engine.crew import Crew
from analyses.engine.kernels import native
from analyses.engine.kernels.layout import (
    AFFINE,
    LANES,
    PAIRS,
    Domain,
    EncloseJob,
    Graph,
    Ints,
    TightenJob,
    shapes_a_relaxation,
)
from analyses.engine.transcript import Transcript
from analyses.engine.workspace import new_slots, new_work, open_neurons

CHOICE_BYTES = 1 << 24  # of each batch of tuned bounds
TUNING_STEPS = 15


def narrow_bounds(
    graph: Graph, domain: Domain, crew: Crew, steps: int = 0, transcript: Transcript | None = None
) -> int:
    """Narrow the domain layer by layer, tuning each bound for `steps` steps.

    Returns the number of layers that are known to be defined and not to overflow.
    """
    slots = new_slots(graph, domain, open_neurons(graph, domain) if steps else np.zeros(0, np.int64))
    works = [new_work(graph, domain, crew.stop, slots) for _ in range(crew.size)]
    if transcript:
        transcript.begin_round(slots.neuron)
    batch = PAIRS * crew.size * max(1, CHOICE_BYTES // (LANES * crew.size * max(slots.count, 1)))
    if not native.run(EncloseJob(works[0], -1)):
        return -1
    for layer in range(graph.layer_count):
        if not native.run(EncloseJob(works[0], layer)):
            return layer
        start = graph.start[layer]
        if graph.kind[layer] != AFFINE or (steps and not (slots.neuron < start).any()):
            continue
        wanted = wanted_neurons(graph, domain, layer)
        for first in range(0, len(wanted), batch):
            neurons = wanted[first : first + batch]
            choices = np.zeros((len(neurons), 2, slots.count), np.uint8)
            jobs = [
                TightenJob(work, layer, len(neurons[part]), steps, neurons[part], choices[part])
                for work, part in zip(works, shares(len(neurons), crew.size, PAIRS), strict=False)
            ]
            crew.each(native.run, jobs)
            if transcript:
                transcript.tightened(neurons, choices)
    if transcript:
        transcript.end_round()
    return graph.layer_count


def wanted_neurons(graph: Graph, domain: Domain, layer: int) -> Ints:
    own = slice(graph.start[layer], graph.start[layer + 1])
    return own.start + np.flatnonzero(shapes_a_relaxation(domain.role[own], domain.low[own], domain.high[own]))


def shares(count: int, parts: int, block: int) -> list[slice]:
    """Cut a range into at most `parts` even slices of whole blocks."""
    step = block * max(1, -(-count // (block * parts)))
    return [slice(first, first + step) for first in range(0, count, step)]
