"""Allocates the memory that the kernels work in."""

import numpy as np

from analyses.engine.kernels.layout import (
    CURVE_TERMS,
    FEEDS_CURVE,
    LANES,
    PRODUCT,
    RELU,
    STAIRCASE,
    STATE,
    STRETCH_BITS,
    Bytes,
    Domain,
    Ints,
    PackedNetwork,
    Slots,
    Tuning,
    Work,
    lane_array,
)
from encoders.network import Floats


def new_domain(packed: PackedNetwork, role: Bytes, low: Floats | float = 0.0, high: Floats | float = 0.0) -> Domain:
    """A domain in which only the inputs' bounds are known."""
    bounds = np.repeat([[-np.inf], [np.inf]], packed.size, axis=1)
    bounds[:, 0] = 0.0
    bounds[0, 1 : 1 + packed.input_count], bounds[1, 1 : 1 + packed.input_count] = low, high
    return Domain(
        bounds[0], bounds[1], np.zeros(packed.size), np.zeros(packed.size, np.uint8), role, np.zeros(6 * packed.size)
    )


def neuron_kinds(packed: PackedNetwork, neurons: Ints) -> Ints:
    return packed.kind[np.searchsorted(packed.start, neurons, side="right") - 1]


def open_neurons(packed: PackedNetwork, domain: Domain) -> Ints:
    """The nonlinear neurons that are not known to be linear over the domain."""
    neurons = np.flatnonzero(packed.first)
    first, second, kind = packed.first[neurons], packed.second[neurons], neuron_kinds(packed, neurons)
    shapes = (domain.role >= FEEDS_CURVE) & (domain.low < domain.high)
    unstable = (domain.low[first] < 0) & (domain.high[first] > 0)
    jumps, bends = domain.low[neurons] < domain.high[neurons], shapes[first] & (shapes[second] | (kind != PRODUCT))
    return neurons[np.where(kind == RELU, unstable, np.where(kind >= STAIRCASE, jumps, bends))]


def new_slots(packed: PackedNetwork, domain: Domain, neurons: Ints) -> Slots:
    """Tables for tuning these nonlinear neurons, and for splitting their operands."""
    of_neuron = np.full(packed.size, -1)
    of_neuron[neurons] = np.arange(len(neurons))
    kind = neuron_kinds(packed, neurons)
    pivots, places = np.unique(np.concatenate([packed.first[neurons], packed.second[neurons]]), return_inverse=True)
    first_pivot, second_pivot = places.reshape(2, -1)
    curve_start = CURVE_TERMS * np.concatenate([[0], np.cumsum(kind > RELU)])
    return Slots(
        len(neurons),
        len(pivots),
        of_neuron,
        neurons,
        kind,
        first_pivot,
        second_pivot,
        curve_start,
        pivots,
        domain.role[pivots],
    )


def new_work(packed: PackedNetwork, domain: Domain, stop: Ints, slots: Slots | None = None) -> Work:
    """Without slots, every neuron keeps its default lines."""
    slots = slots or new_slots(packed, domain, np.zeros(0, np.int64))
    pivots = slots.pivot_count
    tuning = Tuning(
        slots=slots,
        choice=lane_array(STATE * slots.count),
        multiplier=lane_array(STATE * pivots),
        low=lane_array(pivots),
        high=lane_array(pivots),
        is_open=lane_array(2 * pivots),
        is_split=np.zeros(pivots, np.uint8),
        curves=lane_array(slots.curve_start[-1]),
        score=lane_array(pivots),
    )
    return Work(
        packed=packed,
        domain=domain,
        tuning=tuning,
        stop=stop,
        coefficient=lane_array(packed.size),
        value=lane_array(packed.size),
        stamp=np.zeros(packed.size, np.int64),
        stretch_stamp=np.zeros((packed.size >> STRETCH_BITS) + 1, np.int64),
        epoch=np.ones(1, np.int64),
        sums=lane_array(5),
        sources=np.zeros(packed.channels.max(initial=0) + 1, np.int64),
        targets=np.zeros(packed.width.max(initial=0) + 1, np.int64),
        block=np.zeros(LANES, np.int64),
        scratch=np.zeros(CURVE_TERMS),
    )
