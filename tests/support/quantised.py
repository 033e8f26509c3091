"""Small models as onnxruntime's own tools compress them, and runs with its optimisers on and off."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.support.models import dense_model, graph_model, random_layers

STATIC = {
    "qdq": {},
    "qdq per channel": {"per_channel": True},
    "qdq unsigned": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "qdq symmetric": {"extra_options": {"ActivationSymmetric": True}},
    "qdq float bias": {"extra_options": {"QuantizeBias": False}},
    "qdq float weights": {"extra_options": {"AddQDQPairToWeight": True}},
    "qdq 16 bits": {"activation_type": QuantType.QInt16, "extra_options": {"UseQDQContribOps": True}},
    "qoperator": {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8, "per_channel": True},
    "qoperator signed": {"quant_format": QuantFormat.QOperator},
}
FORMS = [*STATIC, "dynamic", "dynamic per channel", "float16", "float16 ports", "mixed"]


class _Rows(quantization.CalibrationDataReader):
    def __init__(self, rows):
        self._rows = iter(rows)

    def get_next(self):
        return None if (row := next(self._rows, None)) is None else {"x": row[None].astype(np.float32)}


def compressed(model, form, low=-1.0, high=1.0, whole_range=False):
    """Calibrated on inputs from `low` to `high`. With the `whole_range` of int8 weights, some kernels saturate."""
    model = onnx.shape_inference.infer_shapes(model)
    if form.startswith(("float16", "mixed")):
        blocked = ["Relu", "Add"] if form == "mixed" else []
        return convert_float_to_float16(model, keep_io_types=form != "float16 ports", op_block_list=blocked)
    shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim[1:]]
    logging.disable(logging.WARNING)
    try:
        with TemporaryDirectory() as folder:
            source, path = Path(folder, "parent.onnx"), Path(folder, "compressed.onnx")
            onnx.save(model, source)
            if form in STATIC:
                rows = _Rows(np.random.default_rng(0).uniform(low, high, (24, *shape)))
                quantization.quantize_static(source, path, rows, reduce_range=not whole_range, **STATIC[form])
            else:
                weights = QuantType.QInt8 if whole_range else QuantType.QUInt8
                options = {"per_channel": "channel" in form, "weight_type": weights}
                quantization.quantize_dynamic(source, path, **options)
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)


def perceptron(seed, widths):
    return dense_model(random_layers(np.random.default_rng(seed), widths))


def residual_network(seed):
    """Convolutions, both poolings, a residual addition, a concatenation, a gate and a softmax."""
    random, node = np.random.default_rng(seed), helper.make_node
    nodes = [
        node("Conv", ["x", "w0", "b0"], ["z0"], pads=[1] * 4),
        node("Relu", ["z0"], ["h0"]),
        node("Conv", ["h0", "w1", "b1"], ["z1"], pads=[1] * 4, group=2),
        node("Add", ["z1", "h0"], ["sum"]),
        node("MaxPool", ["sum"], ["largest"], kernel_shape=[2, 2], strides=[2, 2]),
        node("AveragePool", ["sum"], ["mean"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Sigmoid", ["mean"], ["gate"]),
        node("Mul", ["gate", "largest"], ["gated"]),
        node("LeakyRelu", ["mean"], ["leaky"], alpha=0.1),
        node("Concat", ["gated", "leaky"], ["both"], axis=1),
        node("GlobalAveragePool", ["both"], ["pooled"]),
        node("Flatten", ["pooled"], ["flat"]),
        node("MatMul", ["flat", "w2"], ["z2"]),
        node("Add", ["z2", "b2"], ["logits"]),
        node("Softmax", ["logits"], ["y"]),
    ]
    shapes = {"w0": (4, 1, 3, 3), "b0": 4, "w1": (4, 2, 3, 3), "b1": 4, "w2": (8, 3), "b2": 3}
    constants = {name: random.normal(size=shape) * 0.4 for name, shape in shapes.items()}
    return graph_model(nodes, {"x": [1, 1, 4, 4]}, constants=constants)


def runs(model, rows, together=False):
    """[optimisers on or off, row, output]."""
    results, levels = [], onnxruntime.GraphOptimizationLevel
    for level in (levels.ORT_ENABLE_ALL, levels.ORT_DISABLE_ALL):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.log_severity_level, options.intra_op_num_threads = level, 4, 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        (port,) = session.get_inputs()
        fed = np.reshape(rows, (-1, *port.shape[1:])).astype(np.float16 if "16" in port.type else np.float32)
        outputs = [session.run(None, {port.name: batch})[0] for batch in ([fed] if together else fed[:, None])]
        results.append(np.concatenate(outputs).reshape(len(fed), -1))
    return np.array(results, np.float64)
