"""Writes the tiny untrained models beside this file with the real exporters: `python make.py KIND`.

The kinds torch and compressed, keras, and sklearn need torch and onnxscript; tensorflow and tf2onnx; or skl2onnx.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx


def save(name, model):
    for item in (*model.graph.node, *model.graph.value_info, *model.graph.initializer, model.graph):
        item.ClearField("doc_string")  # these hold stack traces
        item.ClearField("metadata_props")
    (Path(__file__).parent / f"{name}.onnx.gz").write_bytes(gzip.compress(model.SerializeToString(), mtime=0))


def export_torch():
    import torch
    from torch import nn

    class Formula(nn.Module):
        def __init__(self, formula, *parts):
            super().__init__()
            self.formula, self.parts = formula, nn.ModuleList(parts)

        def forward(self, x):
            return self.formula(x, *self.parts)

    def residual(x, first, norm, second, head):
        x = nn.functional.max_pool2d(torch.relu(x + second(nn.functional.relu6(norm(first(x))))), 2)
        return head(nn.functional.adaptive_avg_pool2d(x, 1).view(x.size(0), -1)).log_softmax(1)

    def causal(x, project):
        queries, keys, values = project(x)[:, None].chunk(3, -1)
        return nn.functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)

    def physics(x):
        y = x.clone()
        y[:, 0] = torch.sin(x[:, 1]) * x[:, 2] ** 2
        return torch.cat([nn.functional.normalize(y), x.clamp(-0.5, 0.5).flip(1), x.max(1, keepdim=True).values], 1)

    torch.manual_seed(0)
    activations = [nn.GELU(), nn.SiLU(), nn.ELU(), nn.PReLU(), nn.Softplus(), nn.Hardswish(), nn.Mish(), nn.Tanh()]
    convolutions = nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2), nn.Conv2d(2, 2, 3, padding="same", groups=2)
    decoder = nn.ConvTranspose2d(2, 4, 3, 2, 1, 1), nn.GroupNorm(2, 4), nn.PixelShuffle(2), nn.ReflectionPad2d(1)
    models = {
        "activations": (nn.Sequential(*(m for f in activations for m in (nn.Linear(3, 3), f))), [3]),
        "residual": (Formula(residual, *convolutions, nn.Linear(2, 3)), [2, 4, 4]),
        "decoder": (nn.Sequential(*decoder, nn.Upsample(scale_factor=2, mode="bilinear")), [2, 2, 2]),
        "lstm": (Formula(lambda x, f: f(x)[0][:, -1], nn.LSTM(2, 3, 2, batch_first=True, bidirectional=True)), [3, 2]),
        "gru": (Formula(lambda x, f: f(x)[1].squeeze(0), nn.GRU(2, 3, batch_first=True)), [3, 2]),
        "transformer": (
            nn.Sequential(nn.TransformerEncoderLayer(4, 2, 6, activation="gelu", batch_first=True)),
            [3, 4],
        ),
        "causal": (Formula(causal, nn.Linear(2, 6)), [3, 2]),
        "physics": (Formula(physics), [3]),
    }
    for name, (model, shape) in models.items():
        for exporter, options in {
            "script": {"dynamo": False, "dynamic_axes": {"x": {0: "batch"}}},
            "dynamo": {"dynamo": True, "verbose": False},
        }.items():
            with tempfile.TemporaryDirectory() as folder:
                path = f"{folder}/model.onnx"
                torch.onnx.export(model.eval(), (torch.randn(1, *shape),), path, input_names=["x"], **options)
                save(f"torch_{exporter}_{name}", onnx.load(path))


def export_compressed():
    import torch
    from torch import nn
    from torch.ao import quantization

    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Sequential(quantization.QuantStub(), nn.Conv2d(1, 4, 3, padding=1), nn.ReLU())
            self.second, self.skip = nn.Conv2d(4, 4, 3, padding=1), nn.quantized.FloatFunctional()
            self.pool = nn.Sequential(nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten())
            self.head = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3), quantization.DeQuantStub())

        def forward(self, x):
            x = self.first(x)
            return self.head(self.pool(self.skip.add(self.second(x), x)))

    def export(name, model, x, dynamo=False):
        with tempfile.TemporaryDirectory() as folder:
            torch.onnx.export(model.eval(), (x,), path := Path(folder, "model.onnx"), dynamo=dynamo)
            save(f"compressed/torch_{name}", onnx.load(path))

    torch.manual_seed(0)
    images = torch.rand(64, 1, 4, 4) * 2 - 1
    static, trained = Residual().eval(), Residual()
    static.qconfig = quantization.get_default_qconfig("x86")
    static = quantization.prepare(static)
    static(images)
    export("static", quantization.convert(static), images[:1])
    trained.qconfig = quantization.get_default_qat_qconfig("qnnpack", 0)
    trained = quantization.prepare_qat(trained)
    trained(images)
    export("fake_quantised", trained.apply(quantization.disable_observer), images[:1])
    stack = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 8), nn.LayerNorm(8)]
    half = nn.Sequential(*stack, nn.GELU(), nn.Linear(8, 3), nn.Softmax(-1)).half()
    export("half", half, images[:1].half(), dynamo=True)


def export_keras():
    import keras
    import tensorflow as tf
    import tf2onnx
    from keras import layers

    def attention(x):
        return layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x)))

    keras.utils.set_random_seed(0)
    dense = [layers.Dense(3, name) for name in ("relu", "elu", "selu", "swish", "softplus", "softmax")]
    image = [layers.Rescaling(1 / 255), layers.Conv2D(2, 3, 2, "same"), layers.BatchNormalization(), layers.ReLU(6.0)]
    image += [layers.SeparableConv2D(2, 2, padding="same"), layers.UpSampling2D(), layers.MaxPooling2D(3, 2, "same")]
    image += [layers.Conv2DTranspose(1, 3, 2, "same"), layers.AveragePooling2D(2), layers.Flatten(), layers.Dense(2)]
    models = {
        "dense": ([layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6]), *dense], [3]),
        "image": (image, [6, 6, 2]),
        "series": ([layers.Conv1D(2, 2, padding="causal", dilation_rate=2), layers.GlobalMaxPooling1D()], [5, 2]),
        "lstm": ([layers.Bidirectional(layers.LSTM(2, return_sequences=True)), layers.LSTM(2)], [3, 2]),
        "gru": ([layers.GRU(2, return_sequences=True), layers.SimpleRNN(2)], [3, 2]),
        "attention": ([attention], [3, 4]),
    }
    for name, (stack, shape) in models.items():
        x = y = keras.Input(shape)
        for layer in stack:
            y = layer(y)
        signature = [tf.TensorSpec([None, *shape], name="x")]
        save(f"keras_{name}", tf2onnx.convert.from_function(tf.function(keras.Model(x, y)), signature)[0])


def export_sklearn():
    from skl2onnx import to_onnx
    from sklearn import decomposition, ensemble, impute, linear_model, neural_network, preprocessing
    from sklearn.compose import ColumnTransformer
    from sklearn.pipeline import make_pipeline

    x = np.random.default_rng(0).normal(size=(30, 3))
    number, binary, names = x.sum(axis=1), (x[:, 0] > 0) * 1, np.array(["go", "slow", "stop"])[x.argmax(axis=1)]
    columns = ColumnTransformer([("a", preprocessing.MinMaxScaler(), [0]), ("b", preprocessing.RobustScaler(), [1, 2])])
    perceptron = {"hidden_layer_sizes": [4], "random_state": 0}
    models = {
        "ridge": ([columns, impute.SimpleImputer(), preprocessing.PolynomialFeatures(), linear_model.Ridge()], number),
        "logistic": ([preprocessing.StandardScaler(), linear_model.LogisticRegression()], names),
        "logistic_binary": ([decomposition.PCA(2), linear_model.LogisticRegression()], binary),
        "mlp_classifier": ([preprocessing.StandardScaler(), neural_network.MLPClassifier(**perceptron)], names),
        "mlp_binary": ([preprocessing.Normalizer(), neural_network.MLPClassifier(**perceptron)], binary),
        "mlp_double": ([preprocessing.StandardScaler(), neural_network.MLPRegressor(**perceptron)], number),
        "forest": ([ensemble.RandomForestClassifier(2, max_depth=2, random_state=0)], names),
    }
    for name, (steps, target) in models.items():
        sample = x[:1] if "double" in name else x[:1].astype(np.float32)
        save(f"sklearn_{name}", to_onnx(make_pipeline(*steps).fit(x, target), sample))


if __name__ == "__main__":
    {"torch": export_torch, "compressed": export_compressed, "keras": export_keras, "sklearn": export_sklearn}[
        sys.argv[1]
    ]()
