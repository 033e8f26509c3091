"""Bounds how far two chains of one shape can differ on boxes.

The change of an output is the sum of each noise times the gradient that carries it out, in which each ReLU has some
slope from 0 to 1. CROWN bounds the ReLUs' operands, then that gradient (as in Shi et al., NeurIPS 2022), then the sum.
"""

from dataclasses import dataclass

import numpy as np

from analyses.parallel import spans
from analyses.proofs.adjoint.chain import ROUNDOFF, Chain, Interval, NoChain
from analyses.proofs.lines import TINY
from analyses.proofs.rules import LARGEST
from encoders.network import Floats

CACHED_WEIGHTS = 1 << 15  # of the boxes that share a backward pass
BATCH_NEURONS = 1 << 18

Line = tuple[Floats, Floats]  # slopes and intercepts


class Relaxed:
    """A vector within `ends` that lies between two lines in `matrix @ (the vector before)`."""

    def __init__(self, matrix: Floats, below: Line, above: Line, ends: Interval) -> None:
        self.matrix, self.ends = matrix, ends
        self.slopes, self.intercepts = (
            np.array([high + low, high - low]) / 2 for low, high in zip(below, above, strict=True)
        )

    def add(self, noise: Interval) -> None:
        self.intercepts += np.array([noise.centre, noise.radius])
        self.ends = self.ends.plus(noise)

    @staticmethod
    def within(ends: Interval) -> "Relaxed":
        ends, flat = ends.plus(Interval.around(0.0, ROUNDOFF * ends.reach + TINY)), np.zeros(ends.low.shape)
        return Relaxed(np.zeros((ends.low.shape[1], 0)), (flat, ends.low), (flat, ends.high), ends)


def _bounds(rows: Floats, vectors: list[Relaxed], dtype: type[np.floating]) -> tuple[Interval, Floats]:
    """Of `rows @ (the last vector)`, by a backward pass. Also the slopes' sizes [box, row, first vector]."""
    last, (count, width) = vectors[-1], vectors[0].ends.low.shape
    middle, gap = last.intercepts[0] @ rows.T, last.intercepts[1] @ abs(rows).T
    most, slopes = np.hstack([gap + middle, gap - middle]), np.empty((count, len(rows), width))
    if len(vectors) == 1:
        slopes[:] = abs(rows)
    else:
        live = last.slopes.any(axis=(0, 1))  # a neuron whose lines are flat in every box passes nothing back
        first = np.array([rows[:, live], abs(rows[:, live])], dtype)[:, None]
        gains = [each.slopes.astype(dtype)[..., None] for each in vectors[:-1]]
        matrices, intercepts = (
            [each.matrix.astype(dtype) for each in vectors],
            [each.intercepts.astype(dtype)[..., None] for each in vectors],
        )
        matrix, gain = matrices[-1][live], last.slopes[..., live].astype(dtype)
        for boxes in spans(count, CACHED_WEIGHTS // (len(rows) * matrix.shape[1])):
            if len(rows) < matrix.shape[1]:
                middle, gap = (first * gain[:, boxes, None]) @ matrix
            else:
                middle, gap = first @ (gain[:, boxes, :, None] * matrix)
            terms = np.empty((len(gap), 2 * len(rows), gap.shape[2]), dtype)
            np.add(gap, middle, out=terms[:, : len(rows)])
            np.subtract(gap, middle, out=terms[:, len(rows) :])
            for index in reversed(range(len(vectors) - 1)):
                sizes, (middle, gap) = abs(terms), gains[index][:, boxes]
                most[boxes] += (terms @ intercepts[index][0, boxes] + sizes @ intercepts[index][1, boxes])[..., 0]
                if index and terms.shape[1] < matrices[index].shape[1]:
                    terms = (terms * middle.swapaxes(1, 2) + sizes * gap.swapaxes(1, 2)) @ matrices[index]
                elif index:
                    terms = terms @ (middle * matrices[index]) + sizes @ (gap * matrices[index])
            slopes[boxes] = sizes[:, : len(rows)]
    plain = _by_intervals(rows, last.ends)
    low, high = -most[:, len(rows) :] - TINY, most[:, : len(rows)] + TINY
    return Interval(np.maximum(low, plain.low), np.minimum(high, plain.high)), slopes


def _by_intervals(rows: Floats, ends: Interval) -> Interval:
    return Interval.around(ends.centre @ rows.T, (ends.radius + ROUNDOFF * ends.reach) @ abs(rows).T + TINY)


def _chord(over: Interval, factor: Interval) -> Line:
    """A line above `x * y` for x in `over` and y in `factor`. The largest over y is convex in x."""
    first, last = (np.maximum(end * factor.low, end * factor.high) for end in over)
    slope = np.clip((last - first) / np.maximum(over.high - over.low, TINY), *factor)
    slack = ROUNDOFF * over.reach * factor.reach + TINY
    return slope, np.maximum(first - slope * over.low, last - slope * over.high) + slack


@dataclass
class Link:
    """What is known of one stage in both runs. `e` and `d` are the twin's noise less the parent's."""

    e: Interval
    d: Interval  # with the change of the weights and the bias
    z: Interval
    slopes: Floats  # of z along the inputs; only the search reads them

    @property
    def secant(self) -> Interval:
        """The slope of the ReLU between the two runs."""
        return Interval((self.z.low > 0).astype(float), (self.z.high > 0).astype(float))


class Difference:
    def __init__(self, parent: Chain, twin: Chain, dtype: type[np.floating] = np.float64) -> None:
        """`dtype` is that of the backward passes. In any but float64 the bounds are estimates, for a search."""
        self._dtype = dtype
        if [each.weights.shape for each in parent.stages] != [each.weights.shape for each in twin.stages]:
            raise NoChain
        self._chains, self._stages, unit = (parent, twin), list(zip(parent.stages, twin.stages, strict=True)), 1.0
        for ours, theirs in self._stages:
            ratio = float(np.linalg.norm(theirs.weights) / (np.linalg.norm(ours.weights) + TINY))
            theirs.set_units(unit, unit := 1.0 if ours is parent.stages[-1] else unit * ratio)
        self.batch = int(np.clip(BATCH_NEURONS // twin.rules.network.size, 1, 256))

    def links(self, box: Interval) -> list[Link]:
        """Both runs are the parent's weights with noise, so one set of lines holds both."""
        links: list[Link] = []
        vectors: list[Relaxed] = []
        h, errors = box, [chain.input_error(box) for chain in self._chains]
        for stages in self._stages:
            (ours, theirs), is_last = stages, stages is self._stages[-1]
            before = ours.noise_before(h, errors[0]), theirs.noise_before(h, errors[1])
            e, dense_errors = [noise for noise, _ in before], [error for _, error in before]
            either = e[0].hull(e[1])
            reach = h.reach + either.reach
            either = either.plus(Interval.around(0.0, ROUNDOFF * reach))
            if vectors:
                vectors[-1].add(either)
            else:
                vectors.append(Relaxed.within(box.plus(either)))
            size = ours.size(reach) + theirs.size(reach)
            slack = Interval.around(0.0, np.where(size + reach.max() < LARGEST, ROUNDOFF * size + TINY, np.nan))
            sums, slopes = _bounds(ours.weights, vectors, self._dtype)
            rows = theirs.weights - ours.weights
            is_cheap = len(vectors) <= 2 or is_last  # further back, a pass costs more than it gains
            change = _bounds(rows, vectors, self._dtype)[0] if is_cheap else _by_intervals(rows, vectors[-1].ends)
            change = change.plus(Interval.around(theirs.bias - ours.bias, slack.high))
            offset = Interval.around(ours.bias, slack.high)
            plain = sums.plus(offset)
            d = [
                (each.noise_after if is_last else each.noise_into_relu)(z, error).plus(slack)
                for each, z, error in zip(stages, (plain, plain.plus(change)), dense_errors, strict=True)
            ]
            d[1] = d[1].plus(change)
            offset = offset.plus(d[0].hull(d[1]))
            offset = offset.plus(Interval.around(0.0, ROUNDOFF * (sums.reach + offset.reach)))
            z = sums.plus(offset)
            links.append(Link(_change(*e), _change(*d), z, slopes))
            h, errors = Interval(np.maximum(z.low, 0), np.maximum(z.high, 0)), [np.zeros(z.low.shape)] * 2
            (upper, intercept), lower = _chord(z, links[-1].secant), np.clip(0.5 + 4 * z.centre / z.radius, 0, 1)
            room = (lower + upper) * (slack.high + ROUNDOFF * offset.reach)
            lines = (lower, lower * offset.low - room), (upper, upper * offset.high + intercept + room)
            vectors.append(Relaxed(ours.weights, *lines, h))
        return links

    def gradients(self, links: list[Link], output: int) -> list[Interval]:
        """Of an output, along the h of each stage."""
        count, outputs = links[-1].z.low.shape
        reach = np.tile(np.eye(outputs)[output], (count, 1))
        vectors, found = [Relaxed.within(Interval(reach, reach))], []
        for index in reversed(range(len(links))):
            weights = self._stages[index][0].weights
            size = reach @ abs(weights)
            slack = np.where(size < LARGEST, ROUNDOFF * size + TINY, np.nan)
            g = _by_intervals(weights.T, vectors[-1].ends)  # enough behind a ReLU that is off in every box
            if (live := links[index - 1].secant.high.any(axis=0) if index else np.ones(len(weights.T), bool)).any():
                g.low[:, live], g.high[:, live] = _bounds(weights.T[live], vectors, self._dtype)[0]
            found.append(g := g.plus(Interval.around(0.0, slack)))
            if index:
                secant, reach = links[index - 1].secant, g.reach + slack
                above, below = _chord(g, secant), _chord(g, Interval(-secant.high, -secant.low))
                vectors.append(
                    Relaxed(weights.T, (-below[0], -below[1] - slack), (above[0], above[1] + slack), _times(g, secant))
                )
        return found[::-1]

    def largest(self, links: list[Link], gradients: list[Interval], output: int) -> Floats:
        """[box]: the most by which the output differs, either way. It is NaN where nothing is known.

        The terms of the noises so far add up to at most `total + moved . (the gradient along the next z)`.
        """
        total, carried = 0.0, Interval.around(0.0, np.zeros(1))
        for link, (stage, _), g in zip(links, self._stages, gradients, strict=True):
            slope, intercept = _chord(g, carried.plus(_both_ways(link.e)))
            total += (intercept + ROUNDOFF * (abs(intercept) + g.reach * carried.reach)).sum(axis=-1)
            moved = Interval.around(slope @ stage.weights.T, ROUNDOFF * abs(slope) @ abs(stage.weights.T) + TINY)
            moved = moved.plus(_both_ways(link.d))
            carried = _times(moved, link.secant)
        return np.asarray((total + (moved.high + ROUNDOFF * moved.reach)[..., output]).max(axis=0))


def _times(values: Interval, secant: Interval) -> Interval:
    least, most = (Interval(slope * values.low, slope * values.high) for slope in secant)
    return least.hull(most)


def _change(parent: Interval, twin: Interval) -> Interval:
    return twin.minus(parent).plus(Interval.around(0.0, ROUNDOFF * (parent.reach + twin.reach)))


def _both_ways(noise: Interval) -> Interval:
    return Interval(np.array([noise.low, -noise.high]), np.array([noise.high, -noise.low]))
