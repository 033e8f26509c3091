"""Random ONNX graphs over many operators, with the patterns that onnxruntime fuses and constants that cancel."""

import numpy as np
from onnx import helper

from tests.support.models import graph_model

UNARY = "Relu Sigmoid Tanh Abs Neg Softplus Softsign Erf Sin Cos Elu Selu Celu Gelu HardSigmoid HardSwish Mish"
UNARY += " LeakyRelu Exp"
REDUCTIONS = "Mean Sum Max Min L1 L2 SumSquare LogSumExp Prod"


class RandomGraph:
    """Every block keeps the shape [1, channels, side, side], so that any can follow any."""

    def __init__(self, rng, channels, side):
        self.rng, self.channels, self.side = rng, channels, side
        self.nodes, self.constants, self.tensors = [], {}, ["x"]

    def model(self, depth):
        blocks = [name for name in dir(self) if name.startswith("block_")]
        for name in self.rng.choice(blocks, depth):
            self.tensors.append(getattr(self, name)(self.tensors[-1]))
        self.nodes.append(helper.make_node("Flatten", self.tensors[-1:], ["y"]))
        return graph_model(self.nodes, {"x": [1, self.channels, self.side, self.side]}, constants=self.constants)

    def node(self, operator, *operands, **attributes):
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"c{len(self.constants)}")
            if not isinstance(operand, str):
                self.constants[names[-1]] = operand
        self.nodes.append(helper.make_node(operator, names, [result := f"t{len(self.nodes)}"], **attributes))
        return result

    def pick(self, options):
        options = options.split() if isinstance(options, str) else options
        return options[self.rng.integers(len(options))]

    def weights(self, *shape):
        return self.rng.normal(size=shape) * self.pick([1.0, 1.0, 1.0, 0.01, 30.0])

    def by_channel(self):
        return self.weights(self.channels, 1, 1)

    def block_function(self, x):
        return self.node(self.pick(UNARY), x)

    def block_positive_function(self, x):
        positive = self.node("Add", self.node("Abs", x), self.pick([1e-3, 1.0]))
        operator = self.pick("Log Sqrt Reciprocal Pow")
        return self.node(operator, positive, *([self.pick([-1.5, 0.3, 2.0, 3.0, 5.0])] if operator == "Pow" else []))

    def block_skip(self, x):
        return self.node(self.pick("Add Sub Mul Max Min Mean"), x, self.pick(self.tensors))

    def block_constant(self, x):
        constant = self.pick([self.weights(), self.by_channel(), self.weights(self.side)])
        return self.node(self.pick("Add Sub Mul Div Max Min PRelu"), x, constant)

    def block_cancelling(self, x):
        offset = self.by_channel() * self.pick([1e2, 1e4, 1e7])
        return self.node("Sub", self.node("Add", x, offset), offset)

    def block_clip(self, x):
        return self.node("Clip", x, *np.sort(self.weights(2)))

    def block_dense(self, x):
        product = self.node("MatMul", self.node("Mul", x, self.weights()), self.weights(self.side, self.side))
        return self.node("Add", self.node("Div", product, self.weights()), self.weights(self.side))

    def block_convolution(self, x):
        kernel = self.weights(self.channels, self.channels, 3, 3)
        result = self.node(self.pick("Conv ConvTranspose"), x, kernel, self.weights(self.channels), pads=[1] * 4)
        return self.pick([str, self.block_batch_norm, self.block_skip, self.block_constant])(result)

    def block_batch_norm(self, x):
        gamma, beta, mean, deviation = (self.weights(self.channels) for _ in range(4))
        return self.node("BatchNormalization", x, gamma, beta, mean, deviation**2)

    def block_pool(self, x):
        operator = self.pick("MaxPool AveragePool")
        if self.rng.random() < 0.5:
            return self.node(operator, x, kernel_shape=[2, 2], pads=[0, 1, 1, 0])
        return self.node(operator, self.node("Pad", x, np.array([0, 0, 1, 0, 0, 0, 0, 1])), kernel_shape=[2, 2])

    def block_reduction(self, x):
        reduced = self.node("Reduce" + self.pick(REDUCTIONS), x, np.array([self.pick([1, 2, -1])]))
        return self.node(self.pick("Sub Mul"), x, reduced)

    def block_softmax(self, x):
        mask = np.where(np.tri(self.side), 0, self.pick([0.0, -1e4, -1e9]))
        return self.node(self.pick("Softmax LogSoftmax"), self.node("Add", x, mask), axis=self.pick([-1, -1, 1]))

    def block_attention(self, x):
        scores = self.node("MatMul", x, self.node("Transpose", x, perm=[0, 1, 3, 2]))
        return self.node("MatMul", self.node("Softmax", self.node("Mul", scores, 0.3)), x)

    def block_layer_norm(self, x):
        x = self.node("Add", x, self.pick([0.0, 30.0, 1000.0]))
        scale, shift = self.weights(self.side), self.weights(self.side)
        if self.rng.random() < 0.5:
            return self.node("LayerNormalization", x, scale, shift)
        centred = self.node("Sub", x, self.node("ReduceMean", x, np.array([-1])))
        variance = self.node("ReduceMean", self.node("Pow", centred, 2.0), np.array([-1]))
        standard = self.node("Div", centred, self.node("Sqrt", self.node("Add", variance, 1e-5)))
        return self.node("Add", self.node("Mul", standard, scale), shift)

    def block_instance_norm(self, x):
        return self.node("InstanceNormalization", x, self.weights(self.channels), self.weights(self.channels))

    def block_gelu(self, x):
        gate = self.node("Add", self.node("Erf", self.node("Div", x, self.pick([2**0.5, 1.41421]))), 1.0)
        return self.node("Mul", self.node("Mul", x, gate), 0.5)

    def block_gate(self, x):
        return self.node("Mul", x, self.node("Sigmoid", self.node("Mul", x, 1.702)))
