"""Floating-point operations on tensors of neurons: each adds its layers together with their rounding errors."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encoders.builder import NetworkBuilder
from encoders.lowering.fusion import fuse
from encoders.network import EXACT, ZERO, Affine, Error, Floats, Layer, Network, Neurons
from encoders.precision import TO_HALF, Precision, compound, is_power_of_two, stored, worst_relative
from encoders.prune import GUARD
from specs.errors import UnsupportedModel

MAX_WEIGHTS = 100_000_000
SUM_DEPTH = 6  # layers that are searched for the squares under a root
NARROW = 8  # up to this many terms, zero weights and exact products are left out of a sum's roundings
LATER_ADDENDS = 4  # onnxruntime moves two at most into a scaled product or one of quantised weights
NOISE_GAIN = 2.0**20  # small weights and a large error, so that intervals in real arithmetic hardly notice
SPARSE_SHARE = 8  # a matrix is sparse if no row has more than one non-zero weight in so many


def check_weights(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise UnsupportedModel(f"the network has more than the limit of {MAX_WEIGHTS:,} weights")


class RoundingBuilder(NetworkBuilder):
    """Adds layers with their rounding errors; the inherited methods add exact ones. `name` is the current node's."""

    def __init__(self, input_count: int, element_type: type[np.floating], room: int = 1) -> None:
        super().__init__(input_count, element_type, room=room)
        self.precision = Precision(element_type)
        self.name = ""
        self.in_dot_product = False  # whether the current node's sums may promise `Error.is_dot_product`
        self._starts: list[int] = []
        self._shared: set[int] = set()  # layers with several readers: fusing would compute them twice
        self._accumulators: set[int] = set()  # layers into whose sums a runtime may move a later addend
        self._shifted: set[int] = set()  # layers that took in a shift, even if their bias has cancelled
        self._bypassed: set[int] = set()  # layers whose readers look through them, at their operands
        self._kept: list[Neurons] = []
        self._masks: list[int] = []
        self._copied_weights = 0

    def add(self, layer: Layer) -> Neurons:
        if layer.size:
            self._starts.append(self.size)
        return super().add(layer)

    def share(self, x: Neurons) -> None:
        """Note that `x` has several readers."""
        if (source := self._source(x)) is not None:
            self._shared.add(source)

    def bypass(self, x: Neurons) -> None:
        """Note that a reader of `x` is built from what `x` was computed from."""
        if (source := self._source(x)) is not None:
            self._bypassed.add(source)

    def is_bypassed(self, x: Neurons) -> bool:
        """Whether any layer from the first to the last of these neurons is."""
        first, last = (bisect_right(self._starts, end) - 1 for end in (x.min(), x.max()))
        return not self._bypassed.isdisjoint(range(first, last + 1))

    def layer_of(self, x: Neurons) -> Layer:
        """The layer that holds the last of these neurons."""
        return self.layers[bisect_right(self._starts, x.max()) - 1]

    def only_layer_of(self, x: Neurons) -> tuple[Layer, Neurons] | None:
        """The layer that holds all of these neurons, if one does, and their places in it."""
        source = self._source(x)
        return None if source is None else (self.layers[source], x - self._starts[source])

    def charge(self, x: Neurons, error: Error, *, slack: bool = False) -> None:
        """Add an error to the layers that hold `x`. Call it before a later step is fused into them."""
        part = "slack" if slack else "rounding"
        for owner in np.flatnonzero(np.bincount(self._owners(x[x > len(self.inputs)]))):
            layer = self.layers[owner]
            self.layers[owner] = replace(layer, **{part: compound(getattr(layer, part), error)})  # type: ignore[arg-type]

    def keep(self, x: Neurons) -> None:
        """Keep neurons that no layer reads, but that would spoil the result if they overflowed: 0 * inf is NaN."""
        self._kept.append(x.ravel())

    def masks(self, values: ArrayLike) -> NDArray[np.bool_]:
        """Which constants are attention masks: -inf, or so near it that nothing short of overflow offsets them."""
        return np.less(values, np.float64(np.finfo(self.element_type).min) / 4)

    def is_masked(self, x: Neurons) -> NDArray[np.bool_]:
        return np.isin(x, self._masks) if self._masks else np.zeros(x.shape, bool)

    def constant(self, name: str, values: ArrayLike) -> Neurons:
        exact = 2 ** (np.finfo(self.element_type).nmant + 1)
        if (array := np.asarray(values)).dtype.kind in "iu" and ((array > exact) | (array < -exact)).any():
            raise UnsupportedModel(f"it has integers outside the limits of {-exact:,} and {exact:,}")
        neurons = super().constant(name, values)
        self._masks += set(neurons[self.masks(values)].tolist())
        return neurons

    def finish(self, outputs: Neurons) -> Network:
        """The pruned network, with a guard layer that reads the neurons given to `keep`."""
        # np.unique would import numpy.ma, which takes longer than importing a small model.
        kept = np.flatnonzero(np.bincount(np.concatenate([[ZERO], *self._kept])))
        kept = kept[kept > len(self.inputs)]  # the inputs are always bounded
        if len(kept):
            self.affine(GUARD, np.zeros((1, len(kept))), kept)
        # An output that is the zero neuron or an input lets a query be settled without the network and its guard.
        bare = outputs <= (len(self.inputs) if len(kept) else ZERO)
        outputs = outputs.copy()
        outputs[bare] = self.combine("output", [(1.0, outputs[bare])])
        network = self.build(outputs)
        for layer in network.layers:
            if isinstance(layer, Affine) and not np.isfinite(layer.weights.sum() + layer.bias.sum()):
                raise UnsupportedModel("a weight or a constant is not finite", place=f"node '{layer.name}'")
        return network

    def dot(self, weights: NDArray, operands: Neurons) -> Neurons:
        """Dot products in any order of summation: weights [G, C, K] and operands [P, K] give [P, C]."""
        shape = (len(operands), weights.shape[1])
        self.check_room(math.prod(shape), operands.size)
        if weights.dtype != np.float64 or not weights.flags.c_contiguous or not weights.flags.aligned:
            self._copied_weights += weights.size
            check_weights(self._copied_weights)
            weights = np.array(weights, np.float64, order="C")
        layer = Affine(self.name, weights, operands, np.zeros(math.prod(shape)), self._dot_error(weights))
        if weights.shape[2] > 1:
            self._accumulators.add(len(self.layers))
        return self.add(layer).reshape(shape)

    def matrix(self, weights: NDArray, x: Neurons) -> Neurons:
        """A matrix [C, K] applied to the last axis. One that is mostly zeros keeps only its other entries."""
        rows = x.reshape(-1, x.shape[-1])
        shape = (*x.shape[:-1], len(weights))
        if np.count_nonzero(present := weights != 0) * SPARSE_SHARE <= weights.size:
            row, column = _entries(present)
            counts = np.bincount(row, minlength=len(weights))
            if (width := max(counts.max(), 1)) * SPARSE_SHARE <= weights.shape[1]:
                slot = np.arange(len(row)) - np.repeat(np.cumsum(counts) - counts, counts)
                self.check_room(math.prod(shape), math.prod(shape) * width)
                packed, operands = np.zeros((len(weights), 1, width)), np.full((len(rows), len(weights), width), ZERO)
                packed[row, 0, slot], operands[:, row, slot] = weights[row, column], rows[:, column]
                self.keep(np.delete(rows, column, axis=1))
                return self.dot(packed, operands.reshape(-1, width)).reshape(shape)
        return self.dot(weights[None], rows).reshape(shape)

    def total(self, x: Neurons) -> Neurons:
        """The sum along the last axis."""
        if x.shape[-1] == 1:
            return x[..., 0]
        rows = x.reshape(-1, x.shape[-1])
        return self.dot(np.ones((len(rows), 1, x.shape[-1])), rows).reshape(x.shape[:-1])

    def mean(self, x: Neurons) -> Neurons:
        """The mean along the last axis."""
        return self.divide(self.total(x), x.shape[-1])

    def rescale(
        self, x: Neurons, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0, *, roundings: int = 0, computed: int = 0
    ) -> Neurons:
        """`scale * x + shift`, fused into the layer of `x` where possible.

        The runtime may spend `roundings` more on the constants, and they took `computed` float64 operations here.
        """
        scale, shift = np.asarray(scale, np.float64), np.asarray(shift, np.float64)
        self.check_room(np.broadcast(x, scale, shift).size)
        x, scales, shifts = np.broadcast_arrays(x, scale, shift)
        roundings += int(not is_power_of_two(scale).all()) + int(shift.any())
        if not roundings and not computed and (scale == 1).all():
            return x
        rounding = self.precision.error(roundings)
        rounding = replace(rounding, absolute=rounding.absolute * max(1.0, float(np.abs(scale).max(initial=0.0))))
        if not roundings and (np.abs(scale) == 1).all():
            rounding = EXACT
        source = self._source(x)
        if source is not None and source not in self._shared and isinstance(layer := self.layers[source], Affine):
            index = x.ravel() - self._starts[source]
            if fused := fuse(layer, index, scales.ravel(), shifts.ravel(), rounding, stored(computed), self.precision):
                self._bypassed.add(source)
                if source in self._accumulators:
                    self._accumulators.add(len(self.layers))
                if source in self._shifted or shift.any():
                    self._shifted.add(len(self.layers))
                return self.add(fused)[index].reshape(x.shape)
            if source in self._accumulators:  # a runtime may scale it as it sums, and so still move addends into it
                rounding = compound(rounding, self.precision.error(LATER_ADDENDS))
                self._accumulators.add(len(self.layers))
        rounding = self._share_roundings([x], rounding)
        return self.combine(self.name, [(scale, x)], shift, rounding=rounding, slack=stored(computed))

    def rescale_whole(self, q: Neurons, scale: Floats, zero: Floats) -> Neurons:
        """`(q - zero) * scale` for whole numbers of 16 bits: float64 holds it, and a runtime rounds it once."""
        terms, bias = [(scale, q)], -zero * scale
        layer, index = self.only_layer_of(q) or (None, q)
        if isinstance(layer, Affine) and layer.rounding is layer.slack is EXACT and layer.weights.shape[1:] == (1, 2):
            # One layer less where q is the difference that a clip ends with.
            weights, offset = layer.weights[index % len(layer.weights), 0], layer.bias[index]
            if (np.abs(weights) == 1).all() and (offset % 1 == 0).all() and np.abs(offset).max() <= 2**16:
                self.bypass(q)
                terms = [(scale * weights[..., term], layer.operands[index, term]) for term in (0, 1)]
                bias = (offset - zero) * scale
        return self.combine(self.name, terms, bias, rounding=self.precision.error(1))

    def narrowed(self, x: Neurons) -> Neurons:
        """`x`, perhaps rounded to float16 or flushed to zero. No proof covers a region where that can overflow."""
        half, result, present = np.finfo(np.float16), x.copy(), (x != ZERO) & ~self.is_masked(x)
        result[present] = self.combine(self.name, [(1.0, x[present])], rounding=TO_HALF)
        self.share(result[present])  # a shift that is fused in would be charged as if it were rounded too
        gain = self.precision.limit / float(half.max)
        self.keep(self.combine(self.name, [(gain, x[present])], rounding=self.precision.error(1)))
        return result

    def before_narrowing(self, x: Neurons) -> Neurons:
        """What `narrowed` made these neurons from. Any others stay."""
        owners, found = self._owners(x), x.copy()
        for owner in np.flatnonzero(np.bincount(owners[owners >= 0])):
            if isinstance(layer := self.layers[owner], Affine) and layer.rounding is TO_HALF and layer.slack is EXACT:
                found[owners == owner] = layer.operands[x[owners == owner] - self._starts[owner], 0]
        return found

    def divide(self, x: Neurons, divisor: ArrayLike) -> Neurons:
        """Division by a constant, or multiplication by its rounded reciprocal."""
        inexact = int(not is_power_of_two(divisor).all())
        roundings = inexact + self.precision.replacement_roundings(divisor)
        return self.rescale(x, 1 / np.asarray(divisor, np.float64), roundings=roundings, computed=inexact)

    def plus(self, x: Neurons, y: Neurons, sign: float = 1.0) -> Neurons:
        """`x + sign * y`."""
        rounding = self._share_roundings([x, y], self.precision.error(1))
        return self.combine(self.name, [(1.0, x), (sign, y)], rounding=rounding)

    def times(self, x: Neurons, y: Neurons) -> Neurons:
        """`x * y`, as a square where the two are the same neurons."""
        if x.shape == y.shape and (x == y).all():
            return self.apply("square", x)
        return self.product(self.name, x, y, rounding=self.precision.error(1))

    def over(self, x: Neurons, y: Neurons) -> Neurons:
        """`x / y`, charged as `x * (1 / y)`, which covers a true division too."""
        return self.times(x, self.apply("reciprocal", y))

    def apply(self, function: str, x: Neurons, rounding: Error | None = None) -> Neurons:
        """A function with its stated accuracy, unless another is given."""
        if function == "sqrt" and self._is_sum_of_squares(x):
            x = self.apply("relu", x)  # its error bound reaches below zero, though its value never does
        return self.elementwise(self.name, function, x, rounding=rounding or self.precision.of_function(function))

    def noise(self, size: Neurons, share: Floats | float, *, in_reals: bool = False) -> Neurons:
        """Anything within `share * |size|` of zero. Over the reals it is zero, unless it is there `in_reals` too.

        It is two terms that cancel, in a layer whose error is relative to the terms' magnitudes.
        """
        terms = [(sign * share / 2 / NOISE_GAIN, size) for sign in (1, -1)]
        rounding, slack = (EXACT, Error(NOISE_GAIN)) if in_reals else (Error(NOISE_GAIN), EXACT)
        return self.combine(self.name, terms, rounding=rounding, slack=slack)

    def disturbed(self, sums: Neurons, noise: Neurons) -> Neurons:
        """`sums + noise`, where a runtime may still move later addends into those sums."""
        rounding = self._share_roundings([sums], self.precision.error(LATER_ADDENDS))
        self._accumulators.add(len(self.layers))
        return self.combine(self.name, [(1.0, sums), (1.0, noise)], rounding=rounding)

    def biases(self, x: Neurons) -> Floats:
        """The constant that its own layer adds to each neuron, such as a mask."""
        owners, found = self._owners(x), np.zeros(x.shape)
        for owner in np.unique(owners[owners >= 0]):
            if isinstance(layer := self.layers[owner], Affine):
                found[owners == owner] = layer.bias[x[owners == owner] - self._starts[owner]]
        return found

    def argument_of(self, function: str, x: Neurons) -> Neurons:
        """The neurons that `x` is this function of, or an empty array if it is not."""
        source = self._source(x)
        if source is None or getattr(self.layers[source], "function", None) != function:
            return np.empty(0, np.int64)
        return self.layers[source].operands[x - self._starts[source]]

    def _is_sum_of_squares(self, x: Neurons, depth: int = SUM_DEPTH) -> bool:
        """Whether each entry only adds up squares, with positive factors and no constant."""
        if (source := self._source(x)) is None or depth == 0:
            return False
        layer = self.layers[source]
        if not isinstance(layer, Affine):
            return getattr(layer, "function", None) == "square"
        if source in self._shifted or layer.bias.any() or (layer.weights < 0).any():
            return False
        owners = self._owners(layer.operands)
        return all(self._is_sum_of_squares(layer.operands[owners == owner], depth - 1) for owner in np.unique(owners))

    def _owners(self, x: Neurons) -> Neurons:
        """The layer of each neuron, or -1 for an input or zero."""
        return np.searchsorted(self._starts, x, side="right") - 1

    def _source(self, x: Neurons) -> int | None:
        """The one layer that holds all of `x`."""
        if x.size == 0 or (source := bisect_right(self._starts, x.min()) - 1) < 0:
            return None
        return source if x.max() < self._starts[source] + self.layers[source].size else None

    def _share_roundings(self, addends: Sequence[Neurons], rounding: Error) -> Error:
        """The error of a step that the runtime may move into the dot products before it, as in Conv + Add.

        Their terms then suffer the step's roundings, and its other addends suffer theirs.
        """
        if rounding is EXACT:
            return rounding
        depth = 0.0
        for source in self._accumulators.intersection(map(self._source, addends)):
            layer = self.layers[source]
            depth = max(depth, float(np.max(worst_relative(layer.rounding, layer.operands.shape[1]))))
            self.layers[source] = replace(layer, rounding=compound(layer.rounding, rounding))
        return compound(rounding, Error(depth)) if depth else rounding

    def _dot_error(self, weights: Floats) -> Error:
        """`gamma(n) * sum(|w * x|)` for n terms in any order (Higham, Accuracy and Stability, 3.1), and underflow."""
        terms = weights.shape[2]
        if terms * self.precision.unit > 0.1:
            raise UnsupportedModel(f"a sum of {terms:,} terms is too long for its rounding error to be bounded")
        underflow = 2 * self.precision.tiny * (2 * terms + float(np.abs(weights).sum(axis=2).max(initial=0.0)))
        if terms > NARROW:
            return Error(0.0, underflow, self.precision.gamma(terms) / terms, self.in_dot_product)
        roundings = np.count_nonzero(weights, axis=2) - is_power_of_two(weights).all(axis=2)
        return Error(self.precision.gamma(int(roundings.max(initial=0))), underflow)


def _entries(present: NDArray[np.bool_]) -> tuple[Neurons, Neurons]:
    """`np.nonzero`, but read in memory order, which is many times quicker on a transposed matrix."""
    if present.flags.c_contiguous:
        return np.divmod(np.flatnonzero(present), present.shape[1])
    column, row = np.divmod(np.flatnonzero(present.T), len(present))
    order = np.argsort(row, kind="stable")
    return row[order], column[order]
