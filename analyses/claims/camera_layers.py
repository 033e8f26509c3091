"""The effects of `camera_effects` as layers, from their few parameters to the picture.

The layers are the effects themselves and no bounds on them, so the engine splits the parameters, and the checker
checks the result, as for any network. Only their coefficients are rounded, which `ALLOWANCE` covers.
"""

import math
from collections.abc import Mapping
from fractions import Fraction
from itertools import pairwise, product
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from analyses.claims.camera_effects import GEOMETRY, NEUTRAL, Camera, Range, mean_grey
from encoders.builder import MAX_NEURONS, NetworkBuilder
from encoders.network import EXACT, ZERO, Affine, Error, Floats, Neurons

NAME = "camera"
# Of white. The float64 coefficients move a sample by under 2^-35 of a pixel, given `LONGEST_SIDE` and `LIMITS`, and any
# other term by a few 2^-53. Of the later steps only the contrast enlarges a difference, at most fourfold.
ALLOWANCE = Error(absolute=2.0**-30)
LONGEST_SIDE = 2**12
ROOM = 2.0**-30  # around a range that is computed in float64
CELL_PIXELS = 2.0  # how far one parameter moves a pixel within a cell
SHARED_OPERANDS = 256

Cell = Mapping[str, Range]
# [pixels, neurons]: each pixel as a sum of neurons, in which the column of ZERO stands for the constant 1.
Sums: TypeAlias = sparse.csr_array
COLUMNS = MAX_NEURONS


def cell_counts(camera: Camera, height: int, width: int) -> dict[str, int]:
    """A pixel takes a term for each pair of a row and a column that it passes, so wide moves are cut into cells."""
    zoom = float(camera.ranges.get("zoom", (1, 1))[0])
    arm = max(height, width) / 2 / zoom
    speeds = {"shift_x": 1.0, "shift_y": 1.0, "rotation": math.radians(arm), "zoom": arm / zoom}
    moves = {name: float(high - low) * speeds.get(name, 0) for name, (low, high) in camera.ranges.items()}
    return {name: max(1, math.ceil(move / CELL_PIXELS)) for name, move in moves.items()}


def cells(camera: Camera, height: int, width: int) -> list[Cell]:
    """Closed boxes that cover the camera's ranges exactly."""
    pieces = []
    for name, count in cell_counts(camera, height, width).items():
        low, high = camera.ranges[name]
        pieces.append(list(pairwise(low + (high - low) * Fraction(step, count) for step in range(count + 1))))
    return [dict(zip(camera.ranges, ranges, strict=True)) for ranges in product(*pieces)]


def falloff(blur: float) -> float:
    """The layers' input for a blur: q such that the Gaussian at distance k is q^(k^2). That is smooth at no blur."""
    return math.exp(-0.5 / max(blur, 0.01) ** 2)


def blur_of(q: float) -> float:
    return math.sqrt(-0.5 / math.log(q)) if q > 0 else 0.0


def input_ranges(cell: Cell) -> list[Range]:
    """Those of a falloff are rounded outward, to a grid on which machines agree."""
    ranges = dict(cell)
    if "blur" in cell:
        low, high = (falloff(float(end)) / ROOM for end in cell["blur"])
        ranges["blur"] = max(round(low) - 1, 0) * Fraction(ROOM), (round(high) + 1) * Fraction(ROOM)
    return list(ranges.values())


class CameraLayers:
    """Adds to a builder whose inputs are the parameters. The layers are right within the cell only."""

    def __init__(self, builder: NetworkBuilder, camera: Camera, cell: Cell, original: Floats) -> None:
        self._builder, self._camera, self._cell, self._original = builder, camera, cell, original
        self._inputs = dict(zip(cell, builder.inputs[:, None], strict=True))

    def picture(self) -> Neurons:
        """[height, width, channels]"""
        at, cell = self._inputs, self._cell
        sums = self._moved() if cell.keys() & GEOMETRY else _sums(self._original.reshape(-1, 1), ZERO)
        if "patch" in at:
            sums = sums + self._patch(sums)
        if "blur" in at:
            sums = self._blurred(sums)
        if "haze" in at:
            sums = sums + self._times(self._flat(1.0) - sums, at["haze"])
        if "contrast" in at:
            grey = self._flat(mean_grey(self._original))
            sums = grey + self._times(sums - grey, at["contrast"])
        if "brightness" in at:
            sums = sums + self._flat(1.0, at["brightness"])
        pixels = self._neurons(sums, ALLOWANCE)
        # Every other effect takes a mean of values from 0 to 1.
        if "brightness" in cell or cell.get("contrast", (1, 1))[1] > 1:
            pixels = self._sum((1, self._relu(pixels)), (-1, self._relu(self._sum((1, pixels), bias=-1))))
        return pixels.reshape(self._original.shape)

    def _moved(self) -> Sums:
        """Bilinear sampling at (v, u) is `sum(c_ij f_i(v) f_j(u))`, where f is 1, the offset, and a ReLU at each row
        or column that is passed, and c has the picture's value, first difference and second differences."""
        height, width, depth = self._original.shape
        y, x = (axis.ravel() - axis.mean() for axis in np.indices((height, width)))
        cos, sin = self._turn()
        rows, down = self._hinges(y, x, (height - 1) / 2, "shift_y", cos, sin)
        columns, across = self._hinges(x, -y, (width - 1) / 2, "shift_x", cos, sin)
        rows, columns = (first[:, None] + np.arange(f.shape[1]) for first, f in ((rows, down), (columns, across)))
        values = self._original[rows.clip(0, height - 1)[:, :, None], columns.clip(0, width - 1)[:, None]]
        if self._camera.beyond_edge == "black":
            inside = ((rows >= 0) & (rows < height))[:, :, None] & ((columns >= 0) & (columns < width))[:, None]
            values = values * inside[..., None]
        factors = np.einsum("ia,jb,pabc->pcij", *(_differences(f.shape[1]) for f in (down, across)), values)
        first, second = np.broadcast_arrays(down[:, :, None], across[:, None])
        used = (first >= 0) & (second >= 0)
        terms = np.full(used.shape, ZERO)
        terms[used] = self._products(first[used], second[used])
        factors = (factors * used[:, None]).reshape(len(terms) * depth, -1)
        return _sums(factors, terms.reshape(len(terms), -1).repeat(depth, axis=0))

    def _turn(self) -> tuple[Neurons, Neurons]:
        """The cosine and the sine, each over the zoom."""
        builder, at = self._builder, self._inputs
        if "rotation" in at:
            angle = self._sum((math.pi / 180, at["rotation"]))
            cos, sin = (builder.elementwise(NAME, function, angle) for function in ("cos", "sin"))
        else:
            cos, sin = builder.constant(NAME, [[1.0], [0.0]])
        if "zoom" not in at:
            return cos, sin
        scale = builder.elementwise(NAME, "reciprocal", at["zoom"])
        return (
            (builder.product(NAME, cos, scale), builder.product(NAME, sin, scale)) if "rotation" in at else (scale, sin)
        )

    def _hinges(
        self, along: Floats, beside: Floats, middle: float, shift: str, cos: Neurons, sin: Neurons
    ) -> tuple[Neurons, Neurons]:
        """For `u = middle + along cos + beside sin - shift`: the first whole number k of each pixel's range, and the
        neurons [pixels, n] for 1 (as ZERO), `u - k`, `relu(u - k - 1)` and so on, with -1 for those not needed."""
        low, high = (middle + end for end in self._sample_range(along, beside, shift))
        first, last = np.floor(low - ROOM).astype(np.int64), np.floor(high + ROOM).astype(np.int64)
        steps = np.arange((last - first).max() + 1)
        pixel, step = np.nonzero(steps <= (last - first)[:, None])
        terms = (along[pixel], cos), (beside[pixel], sin), (-1, self._inputs.get(shift, np.array(ZERO)))
        offsets = self._sum(*terms, bias=middle - first[pixel] - step)
        offsets[step > 0] = self._relu(offsets[step > 0])
        hinges = np.full((len(first), len(steps) + 1), -1)
        hinges[:, 0], hinges[pixel, step + 1] = ZERO, offsets
        return first, hinges

    def _sample_range(self, along: Floats, beside: Floats, shift: str) -> tuple[Floats, Floats]:
        """Of `(along cos(a) + beside sin(a)) / zoom - shift` in the cell. Within h of the middle angle, the bracket is
        within `|slope| h + r h^2 / 2` of its value there, since its second derivative is at most r in size."""
        angles, zooms, shifts = (
            np.array(self._cell.get(name, [NEUTRAL[name]] * 2), float) for name in ("rotation", "zoom", shift)
        )
        angle, half = math.radians(angles.mean()), math.radians(np.ptp(angles) / 2)
        cos, sin = math.cos(angle), math.sin(angle)
        reach = np.abs(beside * cos - along * sin) * half + np.hypot(along, beside) * half**2 / 2
        ends = np.array([(along * cos + beside * sin + sign * reach) / zoom for sign in (-1, 1) for zoom in zooms])
        return ends.min(axis=0) - shifts[1], ends.max(axis=0) - shifts[0]

    def _patch(self, sums: Sums) -> Sums:
        """What it adds. Pixel i is covered by `relu(1 - relu(start - i) - relu(i + 1 - end))` in each direction."""
        at, (height, width, depth), shares = self._inputs, self._original.shape, []
        for middle, pixels in ((at["patch_y"], np.arange(height)), (at["patch_x"], np.arange(width))):
            before = self._relu(self._sum((1, middle), (-0.5, at["patch"]), bias=-pixels))
            after = self._relu(self._sum((-1, middle), (-0.5, at["patch"]), bias=pixels + 1))
            shares.append(self._relu(self._sum((-1, before), (-1, after), bias=1)))
        covered = self._builder.product(NAME, shares[0][:, None], shares[1]).repeat(depth)
        darkest, lightest = self._cell["patch_shade"]
        shade = self._flat(float(darkest)) if darkest == lightest else self._flat(1.0, at["patch_shade"])
        return self._times(shade - sums, covered)

    def _blurred(self, sums: Sums) -> Sums:
        """Along each axis, `x_i + sum(w_k (x_(i-k) + x_(i+k) - 2 x_i))` with `w_k = q^(k^2) / (1 + 2 sum(q^(j^2)))`."""
        builder, q = self._builder, self._inputs["blur"]
        square, odd, powers = builder.elementwise(NAME, "square", q), q, [q]
        while len(powers) < self._camera.blur_radius:  # k^2 is the sum of the first k odd numbers
            odd = builder.product(NAME, odd, square)
            powers.append(builder.product(NAME, powers[-1], odd))
        scale = builder.elementwise(NAME, "reciprocal", self._sum(*((2, each) for each in powers), bias=1))
        weights = builder.product(NAME, np.concatenate(powers), scale)
        pixels = np.arange(self._original.size).reshape(self._original.shape)
        for axis in (0, 1):
            places, bends = np.arange(pixels.shape[axis]), []
            for k in range(1, len(powers) + 1):
                before, after = (pixels.take(places + step, axis, mode="clip").ravel() for step in (-k, k))
                bends.append(sums[before] + sums[after] - 2 * sums)
            added = self._times(sparse.vstack(bends, "csr"), weights.repeat(pixels.size))
            sums = sum((added[start : start + pixels.size] for start in range(0, added.shape[0], pixels.size)), sums)
        return sums

    def _times(self, sums: Sums, factors: Neurons) -> Sums:
        """Each sum times its factor: term by term, or as a neuron of its own where that takes fewer products."""
        terms, factors = sums.tocoo(), np.broadcast_to(factors, sums.shape[0])
        pairs, which = np.unique(factors[terms.row] * COLUMNS + terms.col, return_inverse=True)
        if np.count_nonzero(pairs % COLUMNS) > len(factors):
            return _sums(1.0, self._products(factors, self._neurons(sums))[:, None])
        return Sums((terms.data, (terms.row, self._products(*np.divmod(pairs, COLUMNS))[which])), shape=sums.shape)

    def _products(self, first: Neurons, second: Neurons) -> Neurons:
        """Where ZERO stands for 1."""
        both, found = (first != ZERO) & (second != ZERO), np.maximum(first, second)
        found[both] = self._builder.product(NAME, first[both], second[both])
        return found

    def _neurons(self, sums: Sums, slack: Error = EXACT) -> Neurons:
        """Sums share their operands, which is far quicker to bound: all of them if those are few, or else a pixel's."""
        terms, count = sums.tocoo(), sums.shape[0]
        varies = terms.col != ZERO
        bias = np.bincount(terms.row[~varies], terms.data[~varies], count).astype(float)
        row, neuron = terms.row[varies].astype(np.int64), terms.col[varies]
        together = count if len(np.unique(neuron)) <= SHARED_OPERANDS else self._original.shape[2]
        named, which = np.unique(row // together * COLUMNS + neuron, return_inverse=True)
        group, operand = np.divmod(named, COLUMNS)
        place = np.arange(len(group)) - group.searchsorted(group)
        self._builder.check_room(count, count * (width := place.max(initial=0) + 1))
        weights, operands = np.zeros((count, width)), np.full((count // together, width), ZERO)
        np.add.at(weights, (row, place[which]), terms.data[varies])
        operands[group, place] = operand
        return self._builder.add(Affine(NAME, weights.reshape(-1, together, width), operands, bias, slack=slack))

    def _flat(self, factor: float, neuron: ArrayLike = ZERO) -> Sums:
        return _sums(np.full((self._original.size, 1), factor), neuron)

    def _sum(self, *terms: tuple[ArrayLike, Neurons], bias: ArrayLike = 0.0) -> Neurons:
        return self._builder.combine(NAME, terms, bias)

    def _relu(self, operands: Neurons) -> Neurons:
        return self._builder.elementwise(NAME, "relu", operands)


def _sums(factors: ArrayLike, neurons: ArrayLike) -> Sums:
    """From the terms [pixels, n] of each."""
    data, columns = np.broadcast_arrays(np.asarray(factors, float), neurons)
    row, term = np.nonzero(data)
    return Sums((data[row, term], (row, columns[row, term])), shape=(len(data), COLUMNS))


def _differences(count: int) -> Floats:
    """From values at 0, 1, ... to the factors of 1, u, relu(u - 1), ... in the line through them."""
    matrix = np.eye(count) - 2 * np.eye(count, k=-1) + np.eye(count, k=-2)
    matrix[1, 0] = -1
    return matrix
