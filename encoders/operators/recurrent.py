"""Recurrent layers, unrolled over the sequence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from encoders.lowering.node import Lowering, Node
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import ZERO, Floats, Neurons
from encoders.operators.piecewise import clamp, hard_gate, leaky
from encoders.operators.smooth import exponential_unit, softsign_of

GATE_ACCURACY = {"sigmoid": 12, "tanh": 24}  # absolute, in unit roundoffs: these kernels have coarser approximations

Activation = Callable[[Neurons], Neurons]
State = tuple[Neurons, ...]  # [batch, hidden] each: the hidden state, and an LSTM's cell state


@dataclass(frozen=True)
class Cell:
    """The parameters of one direction. The first axis of the arrays is the gate."""

    math: RoundingBuilder
    input_weights: Floats
    state_weights: Floats
    input_bias: Floats
    state_bias: Floats
    activations: list[Activation]
    matrices: dict[tuple[str, bool, bool], Floats] = field(default_factory=dict)  # all steps share their weights

    def linear(self, gates: slice, x: Neurons | None, h: Neurons | None) -> Neurons:
        """[gate, batch, hidden]: `W x + Wb + R h + Rb` as one sum, without the half whose operand is None."""
        halves = [(self.input_weights, self.input_bias, x), (self.state_weights, self.state_bias, h)]
        used = [(weights[gates], bias[gates], operand) for weights, bias, operand in halves if operand is not None]
        weights = np.concatenate([half[0] for half in used], axis=-1)
        weights = self.matrices.setdefault((repr(gates), x is None, h is None), weights)
        sums = self.math.matrix(weights.reshape(-1, weights.shape[-1]), np.concatenate([half[2] for half in used], -1))
        for _, bias, _ in used:
            sums = self.math.rescale(sums, shift=bias.ravel())
        self.math.share(sums)
        return sums.reshape(len(sums), len(weights), -1).swapaxes(0, 1)


def rnn(node: Node) -> list[Neurons]:
    def step(cell: Cell, _: int, x: Neurons, state: State) -> State:
        return (cell.activations[0](cell.linear(slice(None), x, state[0])[0]),)

    return _unroll(node, step, ["Tanh"], initial=(5,))


def gru(node: Node) -> list[Neurons]:
    math, reset_after = node.math, node.attribute("linear_before_reset", 0)

    def step(cell: Cell, _: int, x: Neurons, state: State) -> State:
        (h,), (gate, squash), last = state, cell.activations, slice(2, 3)
        update, reset = gate(cell.linear(slice(0, 2), x, h))
        if reset_after:
            proposal = math.plus(cell.linear(last, x, None), math.times(reset, cell.linear(last, None, h)))
        else:
            proposal = cell.linear(last, x, math.times(reset, h) if h.any() else h)
        math.share(update)
        fresh = math.times(math.rescale(update, -1.0, 1.0), squash(proposal[0]))
        return (math.plus(fresh, math.times(update, h)) if h.any() else fresh,)

    return _unroll(node, step, ["Sigmoid", "Tanh"], initial=(5,))


def lstm(node: Node) -> list[Neurons]:
    math, coupled, peepholes = node.math, node.attribute("input_forget", 0), node.floats(7)

    def step(cell: Cell, direction: int, x: Neurons, state: State) -> State:
        (h, c), (gate, squash, emit) = state, cell.activations
        sums = cell.linear(slice(None), x, h)  # input, output, forget, cell
        if peepholes is None:
            admit, release, forget = gate(sums[:3])
        else:
            peeps = peepholes[direction].reshape(3, 1, -1)
            admit, forget = gate(math.plus(sums[::2], math.rescale(c, peeps[::2])))
        if coupled:
            math.share(admit)
            forget = math.rescale(admit, -1.0, 1.0)
        fresh = math.times(admit, squash(sums[3]))
        c = math.plus(math.times(forget, c), fresh) if c.any() else fresh
        math.share(c)
        if peepholes is not None:
            release = gate(math.plus(sums[1], math.rescale(c, peeps[1])))
        return math.times(release, emit(c)), c

    return _unroll(node, step, ["Sigmoid", "Tanh", "Tanh"], initial=(5, 6))


def _unroll(
    node: Node, step: Callable[[Cell, int, Neurons, State], State], defaults: list[str], initial: tuple[int, ...]
) -> list[Neurons]:
    """The hidden states [time, direction, batch, hidden], then each part of the last state."""
    node.require("layout", 0)
    node.ignore("hidden_size")
    x, direction = node.neurons(), node.require("direction", "forward", "reverse", "bidirectional")
    node.take_steps(len(x) * len(node.constant(1)))
    if np.any(node.constant(4, len(x)) != len(x)):
        node.refuse("sequences shorter than the input are not supported")
    histories, finals = [], []
    for index, cell in enumerate(_cells(node, defaults)):
        empty = np.full((x.shape[1], cell.state_weights.shape[-1]), ZERO)
        state = tuple(node.neurons(operand)[index] if node.has(operand) else empty for operand in initial)
        order = -1 if direction == "reverse" or index == 1 else 1
        history = []
        for sample in x[::order]:
            state = step(cell, index, sample, state)
            history.append(state[0])
        histories.append(history[::order])
        finals.append(state)
    return [np.stack(histories, axis=1), *np.stack(finals, axis=1)]


def _cells(node: Node, defaults: list[str]) -> Iterator[Cell]:
    inputs, states = node.floats(1), node.floats(2)
    directions, hidden = len(states), states.shape[-1]
    biases = node.floats(3, np.zeros((directions, 2 * states.shape[1]))).reshape(directions, 2, -1, hidden)
    activations = list(_activations(node, node.attribute("activations", defaults * directions)))
    for index in range(directions):
        weights = (array[index].reshape(-1, hidden, array.shape[-1]) for array in (inputs, states))
        chosen = activations[index * len(defaults) : (index + 1) * len(defaults)]
        yield Cell(node.math, next(weights), next(weights), biases[index, 0], biases[index, 1], chosen)


def _activations(node: Node, names: list[str]) -> Iterator[Activation]:
    """Those that take parameters draw them in turn from the node's lists."""
    math, limit = node.math, node.attribute("clip")
    alphas, betas = iter(node.attribute("activation_alpha", [])), iter(node.attribute("activation_beta", []))

    def activation(name: str) -> Activation:
        if name in GATE_ACCURACY:
            return lambda x: math.apply(name, x, math.precision.error(0, GATE_ACCURACY[name]))
        if name == "relu":
            return lambda x: math.apply(name, x)
        if name == "softsign":
            return lambda x: softsign_of(math, x)
        if name == "hardsigmoid":
            slope, offset = next(alphas, float(np.float32(0.2))), next(betas, 0.5)
            return lambda x: hard_gate(math, x, slope, offset)
        if name not in ("leakyrelu", "elu"):
            node.refuse(f"the activation {name} is not supported")
        alpha = next(alphas, 1.0 if name == "elu" else float(np.float32(0.01)))
        return lambda x: (exponential_unit if name == "elu" else leaky)(math, x, alpha)

    def clipped(function: Activation) -> Activation:
        return lambda x: function(clamp(math, x, -limit, limit))

    for position, name in enumerate(names):
        emits_cell_state = node.operator == "LSTM" and position % 3 == 2  # onnxruntime does not clip that
        yield activation(name.lower()) if limit is None or emits_cell_state else clipped(activation(name.lower()))


OPERATORS: dict[str, Lowering] = {"GRU": gru, "LSTM": lstm, "RNN": rnn}
