"""The data that Python and the kernels share. A kernel sees each dataclass as a table of addresses and numbers."""

import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

# A kernel works on this many objectives, subproblems or points at once, one in each lane of a SIMD vector.
LANES = 16
PAIRS = LANES // 2  # a neuron takes two lanes, one for each side

Reals = Annotated[NDArray[np.float64], np.float64]
Singles = Annotated[NDArray[np.float32], np.float32]
Ints = Annotated[NDArray[np.int64], np.int64]
Bytes = Annotated[NDArray[np.uint8], np.uint8]
LaneArray = Annotated[NDArray[np.float64], np.float64, LANES]

# Kinds of layer. An elementwise layer's kind is its function's position in FUNCTIONS, and a staircase's is
# STAIRCASE plus that in STAIRCASES.
AFFINE, PRODUCT, RELU, STAIRCASE = -2, -1, 0, 64
# What a neuron is an operand of, which decides whether its bounds are worth tightening.
FEEDS_RELU, FEEDS_CURVE, FEEDS_STAIRCASE = 1, 2, 4

STATE = 4  # rows of a tuned variable: its value, two Adam moments, and its best value so far
STRETCH_BITS = 5
TINY = 1e-150  # covers underflow in the engine's float64 arithmetic
FAINT = 2.0**-100  # as in encoders/network.py
CHOICE_STEPS = 254  # a relaxation is chosen on this grid, so that a certificate holds it in one byte
CURVE_TERMS = 12  # two sides, three lines, slope and intercept

# What became of a box or a subproblem. Numbers from 0 up name what it was split on.
CLOSED, SHRUNK, STUCK, TUNED = -1, -2, -3, -4
HINTS = 16  # a TUNED box is closed with the weights of so many rows, and the lower slopes of so many ReLUs


def is_worth_tightening(role: Any, low: Any, high: Any) -> Any:
    """Whether a neuron's bounds are worth tightening. For arrays, and in a kernel for one neuron."""
    return (role >= FEEDS_CURVE) | ((role == FEEDS_RELU) & (low < 0.0) & (high > 0.0))


def lane_array(rows: int) -> LaneArray:
    """Zeros of shape [rows, LANES], aligned as vector loads need."""
    row_bytes = 8 * LANES
    raw = np.zeros((rows + 1) * row_bytes, np.uint8)
    skip = -raw.ctypes.data % row_bytes
    return raw[skip : skip + rows * row_bytes].view(np.float64).reshape(rows, LANES)


@dataclass(frozen=True, eq=False)
class Shared:
    """A record that a kernel can read: `table` has one 64-bit word for each field, a number or an address."""

    @cached_property
    def table(self) -> Ints:
        members = self.__dataclass_fields__.items()
        return np.array([_word(getattr(self, name), member.type) for name, member in members], np.int64)

    def __getstate__(self) -> dict[str, Any]:
        """The table's addresses mean nothing in another process."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def _word(value: Any, declared: Any) -> int:
    if declared is int:
        return int(value)
    if declared is float:
        return int(struct.unpack("q", struct.pack("d", value))[0])
    if isinstance(value, Shared):
        return value.table.ctypes.data
    if value.dtype != declared.__metadata__[0] or not value.flags.c_contiguous:
        raise TypeError(f"a kernel needs a contiguous array of {declared.__metadata__[0]}, not {value.dtype}")
    return int(value.ctypes.data)


@dataclass(frozen=True, eq=False)
class PackedNetwork(Shared):
    """A network in one arithmetic. Its errors include the engine's float64 roundoff."""

    size: int
    input_count: int
    layer_count: int
    roundoff: float  # relative error of any sum that a pass forms
    input_error: float  # the input layer's relative error, and its absolute one
    input_underflow: float
    input_limit: float
    # By layer:
    kind: Ints
    start: Ints
    channels: Ints
    width: Ints
    groups: Ints
    weight_start: Ints
    operand_start: Ints
    relative: Reals
    per_term: Reals
    is_dot_product: Bytes
    faint_gain: Reals  # a dot product's error from operands that do not count as terms, by their magnitude
    limit: Reals  # larger magnitudes might overflow
    # Of the affine layers, end to end:
    weights: Reals  # each [G, K, C]
    operands: Ints  # each [P, K]
    opposite_start: Ints
    opposites: Ints  # [(later, earlier), pair]: each layer's neurons that are the negation of another of them
    # By neuron:
    bias: Reals  # or a staircase's threshold
    absolute: Reals
    first: Ints
    second: Ints


@dataclass(frozen=True, eq=False)
class Rows(Shared):
    """A region's cases. Row r is met when `constant[r] + sum(coefficient * neuron) <= 0`."""

    case_count: int
    row_count: int
    case_start: Ints
    term_start: Ints
    neuron: Ints
    coefficient: Reals
    constant: Reals


@dataclass(frozen=True, eq=False)
class Domain(Shared):
    """What is known of each neuron over one box."""

    low: Reals
    high: Reals
    error: Reals
    live: Bytes  # 0 where the neuron is exactly zero
    role: Bytes
    lines: Reals  # [neuron, lower or upper, (first slope, second slope, intercept)]


@dataclass(frozen=True, eq=False)
class Slots(Shared):
    """The nonlinear neurons whose relaxation is tuned, and their operands, the pivots, which can be split."""

    count: int
    pivot_count: int
    of_neuron: Ints  # or -1
    neuron: Ints
    kind: Ints
    first_pivot: Ints
    second_pivot: Ints
    curve_start: Ints
    pivot_neuron: Ints
    pivot_role: Bytes


@dataclass(frozen=True, eq=False)
class Tuning(Shared):
    """The dual variables of each lane. A variable has STATE rows in its array."""

    slots: Slots
    choice: LaneArray  # by slot, in [0, 1]: which line of the relaxation
    multiplier: LaneArray  # by pivot: of its upper bound if positive, of its lower bound if negative
    low: LaneArray  # by pivot
    high: LaneArray
    is_open: LaneArray  # [pivot, low or high]: 1 where the pivot is known to differ from that bound
    is_split: Bytes  # by pivot, in any lane
    curves: LaneArray
    score: LaneArray  # by pivot


@dataclass(frozen=True, eq=False)
class Work(Shared):
    """One thread's state."""

    packed: PackedNetwork
    domain: Domain
    tuning: Tuning
    stop: Ints
    coefficient: LaneArray
    value: LaneArray
    stamp: Ints  # by neuron: its coefficient counts only if this equals `epoch[0]`
    stretch_stamp: Ints  # the latest stamp in each stretch of neurons
    epoch: Ints
    sums: LaneArray  # the objective's constant, and the part of it charged for rounding
    sources: Ints
    targets: Ints
    block: Ints
    scratch: Reals


@dataclass(frozen=True, eq=False)
class EncloseJob(Shared):
    """Interval bounds and default lines of one layer; layer -1 is the inputs."""

    work: Work
    layer: int


@dataclass(frozen=True, eq=False)
class TightenJob(Shared):
    """Backward bounds of some neurons of one layer, with `steps` rounds of tuning."""

    work: Work
    layer: int
    count: int
    steps: int
    neurons: Ints
    choices: Bytes  # out: [neuron, side, slot]


@dataclass(frozen=True, eq=False)
class RangeJob(Shared):
    """Bounds of the outputs over many boxes."""

    work: Work
    count: int
    output_count: int
    outputs: Ints
    boxes: Reals  # [box, low or high, input]
    ranges: Reals  # out: [box, low or high, output]


@dataclass(frozen=True, eq=False)
class LinesJob(Shared):
    """Lines below and above one smooth function on [low, high]."""

    kind: int
    low: float
    high: float
    roundoff: float
    lines: Reals  # out: CURVE_TERMS


@dataclass(frozen=True, eq=False)
class BoxJob(Shared):
    """A depth-first search of the box at the bottom of the stack."""

    work: Work
    rows: Rows
    free_count: int
    depth_limit: int
    free: Ints  # the input neurons that can be split
    is_whole: Bytes  # for each of those, whether it takes only whole numbers
    budget: Ints
    # The stack:
    height: Ints
    bounds: Reals  # [entry, low or high, neuron]
    is_open: Bytes  # [entry, case]
    depth: Ints
    share: Reals
    promise: Reals  # the least margin seen near the entry
    # Out:
    moves: Ints  # for each box visited: CLOSED, TUNED, SHRUNK, STUCK, or 2 * input + (upper half visited first)
    hints: Ints  # [box visited, (weights, ReLUs, their slopes), HINTS], in 255ths
    closed_share: Reals
    margin: Reals  # the least margin seen, and the margin at which to return
    point: Reals  # where it was seen
    # Scratch:
    influence: Reals  # [neuron, free input]
    row_bound: Reals
    row_slopes: Reals  # [row, free input]
    box: Reals  # [4, free input]: one case's box, then the hull of all
    score: Reals
    weight: LaneArray  # by row of a case; lane 0 keeps the best weights for the next box
    tuned: Ints  # the ReLUs whose lower slopes were moved, then zeros
    random: Ints


@dataclass(frozen=True, eq=False)
class SplitJob(Shared):
    """Bound subproblems that each add a path of neuron splits to the domain, and choose their next splits."""

    work: Work
    rows: Rows
    count: int
    path_width: int
    case_width: int
    steps: int
    weight: LaneArray  # scratch, a variable for each row of a case
    case: Ints
    depth: Ints
    path_pivot: Ints  # 2 * move + (the upper part was kept)
    path_point: Reals
    # In and out:
    path_multiplier: Singles
    choices: Bytes
    weights: Singles
    pace: Reals  # scales the steps; it drops where they overshoot
    # Out:
    bound: Reals
    move: Ints  # CLOSED, STUCK, or 2 * pivot + (the point itself goes to the upper part)
    point: Reals
    worst_input: Reals  # the relaxed minimiser of the first subproblem


@dataclass(frozen=True, eq=False)
class FormsJob(Shared):
    """Lines below one subproblem's rows, then below how far each split on its path is broken."""

    subproblem: SplitJob
    slopes: Reals  # out: [form, input]
    least: Reals  # out: each line's least value over the box


@dataclass(frozen=True, eq=False)
class ClimbJob(Shared):
    """Sample the box, then take projected gradient steps towards one case in each lane."""

    work: Work
    rows: Rows
    low: Reals
    high: Reals
    random: Ints
    effort: Ints  # blocks of samples, and steps
    case: LaneArray
    points: LaneArray  # by input; lane 0 starts from the point given here
    drift: LaneArray  # by input
    # In and out:
    case_margin: Reals  # the least seen
    margin: Reals  # the least seen, and the margin at which to return
    point: Reals  # where it was seen
