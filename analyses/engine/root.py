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
    Ints,
    PackedNetwork,
    TightenJob,
    is_worth_tightening,
)
from analyses.engine.transcript import Transcript
from analyses.engine.workspace import new_slots, new_work, open_neurons
from analyses.parallel import spans

CHOICE_BYTES = 1 << 24  # of each batch of tuned bounds
TUNING_STEPS = 15


def narrow_bounds(
    packed: PackedNetwork, domain: Domain, crew: Crew, steps: int = 0, transcript: Transcript | None = None
) -> int:
    """Narrow the domain layer by layer: by CROWN or, with `steps` of tuning for each bound, by alpha-CROWN.

    Returns the number of layers that are known to be defined and not to overflow.
    """
    slots = new_slots(packed, domain, open_neurons(packed, domain) if steps else np.zeros(0, np.int64))
    works = [new_work(packed, domain, crew.stop, slots) for _ in range(crew.size)]
    if transcript:
        transcript.begin_round(slots.neuron)
    batch = PAIRS * crew.size * max(1, CHOICE_BYTES // (LANES * crew.size * max(slots.count, 1)))
    if not native.run(EncloseJob(works[0], -1)):
        return -1
    for layer in range(packed.layer_count):
        if not native.run(EncloseJob(works[0], layer)):
            return layer
        start = packed.start[layer]
        if packed.kind[layer] != AFFINE or (steps and not (slots.neuron < start).any()):
            continue
        wanted = neurons_to_tighten(packed, domain, layer)
        later, earlier = np.zeros((2, 0), np.int64) if steps else _opposites(packed, domain, layer)
        if len(later):
            wanted = wanted[~np.isin(wanted, later)]
        for span in spans(len(wanted), batch):
            neurons = wanted[span]
            choices = np.zeros((len(neurons), 2, slots.count), np.uint8)
            jobs = [
                TightenJob(work, layer, len(neurons[part]), steps, neurons[part], choices[part])
                for work, part in zip(works, crew.spans(len(neurons), PAIRS), strict=False)
            ]
            crew.each(native.run, jobs)
            if transcript:
                transcript.tightened(neurons, choices)
        domain.low[later] = np.fmax(domain.low[later], -domain.high[earlier])
        domain.high[later] = np.fmin(domain.high[later], -domain.low[earlier])
    if transcript:
        transcript.end_round()
    return packed.layer_count


def _opposites(packed: PackedNetwork, domain: Domain, layer: int) -> Ints:
    """[(later, earlier), pair] of neurons that are each other's negation, so that one pass bounds both."""
    pairs = packed.opposites[:, packed.opposite_start[layer] : packed.opposite_start[layer + 1]]
    return pairs[:, domain.role[pairs[0]] == domain.role[pairs[1]]]


def neurons_to_tighten(packed: PackedNetwork, domain: Domain, layer: int) -> Ints:
    span = slice(packed.start[layer], packed.start[layer + 1])
    return span.start + np.flatnonzero(is_worth_tightening(domain.role[span], domain.low[span], domain.high[span]))
