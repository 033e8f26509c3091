"""Affine arithmetic through a network (Stolfi and de Figueiredo, 1997; DeepZ), beside interval arithmetic.

Each non-linear neuron's error, of its line and of its floating-point execution, is a symbol of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analyses.parallel import spans
from analyses.proofs.flows.stages import AFFINE, PRODUCT, Stage
from analyses.proofs.flows.zonotope import LARGEST, ROUNDOFF, Zonotope, boxed, diagonal, times, total, up
from analyses.proofs.lines import LARGEST_ANGLE, TINY, function_range
from encoders.functions import FUNCTIONS, STAIRCASES, WHOLE_THRESHOLDS, Function
from encoders.network import Floats

TERMS_AT_ONCE = 2**21
CELLS = np.linspace(0, 1, 4)[:, None, None]  # on each side of a function's bend
# Those that bend only where their records say. Any other function gets its interval and no line.
SMOOTH = {"sigmoid", "tanh", "erf", "softplus", "exp", "log", "sqrt", "square", "reciprocal"}
SMOOTH |= {"sin", "cos", "atan", "asinh", "asin"}


@dataclass(frozen=True)
class Linearisation:
    """For each x of a zonotope, the outputs are `value + slopes @ (x - centre) + errors @ e`, with e in [-1, 1]."""

    centre: Floats  # [parts, inputs]
    value: Floats  # [parts, outputs]
    slopes: Floats  # [parts, outputs, inputs]
    errors: Floats  # [parts, outputs, symbols]
    low: Floats  # bounds on the outputs
    high: Floats

    def image(self, inputs: Zonotope) -> Zonotope:
        """Of the zonotope that was linearised. Its symbols come first."""
        rounding = up(0 * self.value, times(abs(self.slopes), inputs.radius))
        errors = np.concatenate([self.errors, diagonal(rounding)], axis=2)
        return Zonotope(self.value, self.slopes @ inputs.generators).plus(boxed(errors))


class _Forms(NamedTuple):
    """`value + terms @ (x - centre, symbols)`, to within `error`. Arrays start with [part, neuron]."""

    value: Floats
    terms: Floats
    error: Floats
    size: Floats  # at least the sum of the sizes of all those
    symbol: int | None = None  # the first neuron's, where the errors are symbols


def linearise(stages: Sequence[Stage], inputs: Zonotope) -> Linearisation:
    (parts, count), symbols = inputs.centre.shape, inputs.centre.shape[1]
    low, high = np.zeros((2, parts, stages[-1].neurons[-1] + 1))
    low[:, 1 : count + 1], high[:, 1 : count + 1] = _snapped(*inputs.bounds)
    identity = np.broadcast_to(np.eye(count), (parts, count, count))
    forms = [_Forms(inputs.centre, identity, np.zeros((parts, count)), abs(inputs.centre) + inputs.radius)]
    sizes = np.zeros(low.shape)
    sizes[:, 1 : count + 1] = forms[0].size
    defined = (forms[0].size < LARGEST).all(axis=1)
    for stage in stages:
        operands = _operands(stage, forms, sizes[:, stage.sources], count)
        ends = np.hstack([low[:, stage.sources], high[:, stage.sources]])
        if stage.kind == AFFINE:
            new, least, most, magnitude = _sum(stage, operands, ends, inputs)
        else:
            new, least, most, magnitude = _curve(stage, operands, ends)
            new, symbols = new._replace(symbol=symbols), symbols + len(stage.neurons)
        defined &= ((magnitude < stage.limit) & (new.size < LARGEST)).all(axis=1)
        low[:, stage.neurons], high[:, stage.neurons] = _snapped(least, most)
        sizes[:, stage.neurons] = new.size
        forms.append(new)
    spoilt = np.where(defined, 0.0, np.nan)[:, None]
    errors = np.concatenate([new.terms[..., count:], diagonal(new.error + spoilt)], axis=2)
    return Linearisation(
        inputs.centre, new.value + spoilt, new.terms[..., :count], errors, least + spoilt, most + spoilt
    )


def image(stages: Sequence[Stage], inputs: Zonotope) -> Zonotope:
    """As `Linearisation.image`. A wide network takes a few parts at a time, so that its forms stay in the cache."""
    widths = [len(stage.neurons) for stage in stages]
    symbols = sum(width for width, stage in zip(widths, stages, strict=True) if stage.kind != AFFINE)
    chunks = map(inputs.parts, spans(len(inputs.centre), TERMS_AT_ONCE // (max(widths) * (symbols + 1))))
    images = [linearise(stages, chunk).image(chunk) for chunk in chunks]
    return Zonotope(np.vstack([each.centre for each in images]), np.vstack([each.generators for each in images]))


def _snapped(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Bounds that are 0 or at least TINY in size. No product of two underflows, so a sum of squares keeps its sign."""
    return np.where(abs(low) < TINY, -TINY * (low < 0), low), np.where(abs(high) < TINY, TINY * (high > 0), high)


def _operands(stage: Stage, forms: Sequence[_Forms], sizes: Floats, count: int) -> _Forms:
    if stage.copies is not None and forms[stage.copies].symbol is None:
        return forms[stage.copies]
    read = [(forms[number], weights) for number, weights in stage.reads]
    ends = (each.terms.shape[2] if each.symbol is None else each.symbol + each.error.shape[1] for each, _ in read)
    size = sizes @ stage.sizes + abs(stage.bias)
    value, terms, error = stage.bias + 0 * size, np.zeros((*size.shape, max(ends, default=count))), ROUNDOFF * size
    for each, weights in read:
        value += each.value @ weights.T
        terms[..., : each.terms.shape[2]] += weights @ each.terms
        if each.symbol is None:
            error += each.error @ abs(weights).T
        else:
            terms[..., each.symbol : each.symbol + each.error.shape[1]] += weights * each.error[:, None]
    return _Forms(value, terms, up(error), up(size + error))


def _sum(stage: Stage, forms: _Forms, ends: Floats, inputs: Zonotope) -> tuple[_Forms, Floats, Floats, Floats]:
    """The forms, the bounds and the magnitudes of an affine stage. `ends` has its sources' bounds."""
    count, half = inputs.centre.shape[1], len(stage.sources)
    reach = np.maximum(-ends[:, :half], ends[:, half:])
    magnitude = reach @ stage.sizes + abs(stage.bias)
    relative = stage.relative + stage.per_term * ((reach > 0) @ stage.counts)
    error = up(forms.error + relative * magnitude + stage.absolute)
    slopes, others = forms.terms[..., :count], total(forms.terms[..., count:]) + error
    size = up(abs(forms.value) + times(abs(slopes), inputs.radius) + others)
    radius = up(total(slopes @ inputs.generators) + others, size)
    # The error is charged at each bound's own corner, so that a sum of squares stays at least 0.
    corners = (ends @ stage.signed).reshape(len(ends), 2, -1) + stage.bias
    margins = (abs(ends) @ abs(stage.signed)).reshape(corners.shape) + abs(stage.bias)
    margins = (relative + ROUNDOFF)[:, None] * margins + stage.absolute
    least = np.maximum(corners[:, 0] - margins[:, 0], forms.value - radius)
    most = np.minimum(corners[:, 1] + margins[:, 1], forms.value + radius)
    return _Forms(forms.value, forms.terms, error, size), least, most, np.where(relative < 1, magnitude, np.inf)


def _curve(stage: Stage, forms: _Forms, ends: Floats) -> tuple[_Forms, Floats, Floats, Floats]:
    """The same for any other stage."""
    half, picks = len(stage.sources), stage.picks
    low, high = ends[:, picks], ends[:, half + picks]
    if stage.kind == PRODUCT:
        new, least, most = _product(forms, low, high)
    else:
        if stage.kind in STAIRCASES:
            least, most, slope, below, above = _staircase(stage, low, high)
        else:
            least, most = _range(FUNCTIONS[stage.kind], low, high)
            slope, below, above = _lines(stage.kind, low, high)
        # A line that leaves nearly as much open as no line does, or that has no value, gives way to the interval.
        flat = ~(above - below < 0.9 * (most - least))
        slope, below, above = np.where(flat, 0, slope), np.where(flat, least, below), np.where(flat, most, above)
        size = abs(slope) * forms.size + abs(below) + abs(above)
        error = abs(slope) * forms.error + (above - below) / 2
        new = _Forms(slope * forms.value + (below + above) / 2, slope[..., None] * forms.terms, error, size)
    magnitude, relative = np.maximum(-least, most), stage.relative + ROUNDOFF
    error = up(new.error + relative * magnitude + stage.absolute, new.size)
    least, most = least - relative * abs(least) - stage.absolute, most + relative * abs(most) + stage.absolute
    return _Forms(new.value, new.terms, error, up(new.size + error)), least, most, magnitude


def _staircase(stage: Stage, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Its range, since it never falls, and its lines: a rounding that jumps at t has `-t <= f(z) - z <= 1 - t`."""
    least, most = (STAIRCASES[stage.kind](end, stage.thresholds) + 0 * end for end in (low, high))
    threshold = WHOLE_THRESHOLDS.get(stage.kind, np.nan) + 0 * low
    return least, most, np.ones(low.shape), -threshold, 1 - threshold


def _range(function: Function, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    if function is FUNCTIONS["relu"]:
        return np.maximum(low, 0), np.maximum(high, 0)
    least, most = function_range(function, low, high)
    return least, np.maximum(most, TINY) if function.never_zero else most


def _product(forms: _Forms, low: Floats, high: Floats) -> tuple[_Forms, Floats, Floats]:
    """`x y = b x + a y - a b + (x - a) (y - b)`, where a and b are the middles of x's and y's intervals."""
    x, y = slice(low.shape[1] // 2), slice(low.shape[1] // 2, None)
    middle, radius = (low + high) / 2, up((high - low) / 2, abs(low) + abs(high))
    a, b = middle[:, x], middle[:, y]
    value = b * forms.value[:, x] + a * forms.value[:, y] - a * b
    terms = b[..., None] * forms.terms[:, x] + a[..., None] * forms.terms[:, y]
    error = abs(b) * forms.error[:, x] + abs(a) * forms.error[:, y] + radius[:, x] * radius[:, y]
    size = abs(b) * forms.size[:, x] + abs(a) * forms.size[:, y] + abs(a * b)
    corners = np.array([left[:, x] * right[:, y] for left in (low, high) for right in (low, high)])
    return _Forms(value, terms, error, size), corners.min(axis=0), corners.max(axis=0)


def _lines(name: str, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """The chord's slope, and bounds on `g(z) = f(z) - slope z` over [low, high]; NaN where there are none.

    Between two points with no bend between them, g lies between its chord and its tangents at the two. Each
    tangent is followed to the middle.
    """
    if name == "relu":
        left, right = np.minimum(low, 0), np.maximum(high, 0)
        slope = right / np.maximum(right - left, TINY)
        return slope, 0 * slope, up(np.maximum(-slope * left, (1 - slope) * right), slope * right)
    function = FUNCTIONS[name]
    bend, usable = function.inflection + 0 * low, np.full(low.shape, name in SMOOTH)
    if function.period:
        bend += function.period * np.ceil((low - bend) / function.period)
        usable &= (bend + function.period > high) & (np.maximum(-low, high) < LARGEST_ANGLE)
    bend = np.where((low < bend) & (bend < high), bend, (low + high) / 2)
    points = np.concatenate([low + CELLS[:-1] * (bend - low), bend + CELLS[:-1] * (high - bend), high[None]])
    values, rates, halves = function.value(points), function.derivative(points), np.diff(points, axis=0) / 2
    slope = np.where(usable, (values[-1] - values[0]) / (high - low), np.nan)
    gaps, tilts = values - slope * points, rates - slope
    candidates = np.concatenate([gaps, gaps[:-1] + tilts[:-1] * halves, gaps[1:] - tilts[1:] * halves])
    margin = up(0 * low, abs(values).max(axis=0) + (abs(slope) + abs(rates).max(axis=0)) * (abs(low) + abs(high)))
    return slope, candidates.min(axis=0) - margin, candidates.max(axis=0) + margin
