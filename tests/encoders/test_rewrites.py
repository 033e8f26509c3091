"""Each of onnxruntime's rewrites, run with its optimisers on and off at inputs that bring out the difference."""

from dataclasses import dataclass, field, replace

import numpy as np
import onnxruntime
import pytest
from onnx.parser import parse_node

import workbench
from encoders import importer
from encoders.comparison import runtime_assumption
from encoders.deviation import deviations
from encoders.evaluate import neuron_values
from encoders.model import load_model
from encoders.operators.table import OPERATORS
from encoders.rewrites.refusal import RuntimeDiffers
from encoders.rewrites.table import REWRITES
from tests.support.models import graph_model

RNG = np.random.default_rng(0)
SQUARE, GAIN, SHIFT = RNG.normal(size=(4, 4)), RNG.normal(size=4), RNG.normal(size=4)
LEVELS = onnxruntime.GraphOptimizationLevel


@dataclass(frozen=True)
class Case:
    """Nodes in ONNX's text form, from x to y. `refusal` is a part of the message; without one the case is covered."""

    nodes: str
    x: object
    constants: dict = field(default_factory=dict)
    refusal: str = ""
    dtype: type = np.float32
    opset: int = 17
    overflows: bool = False

    def changed(self, old="", new="", refusal="", **constants):
        assert old in self.nodes
        return replace(self, nodes=self.nodes.replace(old, new), refusal=refusal, constants=self.constants | constants)

    @property
    def model(self):
        nodes = [parse_node(line) for line in self.nodes.split(";")]
        return graph_model(nodes, {"x": np.shape(self.x)}, ["y"], self.constants, self.dtype, self.opset)

    def run(self, level):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.log_severity_level, options.intra_op_num_threads = level, 4, 1
        session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)
        return session.run(None, {"x": np.asarray(self.x, self.dtype)})[0].ravel().astype(float)

    def enclosure(self):
        network = load_model(self.model).network
        values = neuron_values(network, np.asarray(self.x, self.dtype).astype(float).reshape(1, -1))
        return values[0, network.outputs], deviations(network, values)[0, network.outputs]


QUANTISED = Case(
    "W = DequantizeLinear(w, s, z); q = QuantizeLinear(x, s, z); a = DequantizeLinear(q, s, z); c = Gemm(a, W, b); "
    "r = QuantizeLinear(c, t, z); y = DequantizeLinear(r, t, z)",
    SQUARE,
    {"w": (20 * SQUARE).astype(np.int8), "real": SQUARE, "b": SHIFT, "whole": np.arange(4, dtype=np.int32)}
    | {"s": 0.1, "t": 0.13, "z": np.int8(0)},
)
RMS = Case(
    "q = Pow(x, p); v = ReduceMean<axes=[-1]>(q); u = Add(v, e); s = Sqrt(u); z = Div(x, s); y = Mul(z, g)",
    SQUARE,
    {"p": 2.0, "e": 0.5, "g": GAIN},
)
LAYER_NORM = Case(
    "m = ReduceMean<axes=[-1]>(x); d = Sub(x, m); q = Pow(d, p); v = ReduceMean<axes=[-1]>(q); u = Add(v, e);"
    "s = Sqrt(u); z = Div(d, s); k = Mul(z, g); y = Add(k, b)",
    SQUARE,
    RMS.constants | {"b": SHIFT},
)
FAR_FROM_ZERO = replace(LAYER_NORM.changed(e=1e-5), x=100 + RNG.normal(size=(50, 1)) * 0.05 + [0.9, 0, 0, -0.6])
SCALED = Case(
    "a = Mul(x, s); y = MatMul(a, w)", [[2.0**87] * 2], {"s": 2.0**-100, "w": [[2.0**40]] * 2}, overflows=True
)
UNDERFLOWING = Case(SCALED.nodes, [[2.0**-80] * 2], {"s": 2.0**80, "w": [[2.0**-80]] * 2})
CONVOLVED = Case("a = Conv(x, w); y = Mul(a, s)", [[[[1e-30]]]], {"w": [[[[1e25]]]], "s": 1e25}, "may overflow")
PADDED = Case(
    "a = Pad(x, p); y = MaxPool<kernel_shape=[2, 2]>(a)", -np.abs(SQUARE)[None, None], {"p": [0, 0, 1, 1] * 2}
)
CEILED = "Pool<kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1>"
NORMALISED = Case(
    "a = MatMul(x, w); t = Transpose(a); y = BatchNormalization<epsilon=0.1>(t, g, b, b, v)",
    SQUARE,
    {"w": SQUARE, "g": GAIN, "b": SHIFT, "v": np.ones(4)},
)
SKIP = Case(
    "r = Relu(x); h = Add(r, b); a = Add(h, x); y = LayerNormalization(a, g, b)", SQUARE[None], {"g": GAIN, "b": SHIFT}
)
TANH_GELU = Case(
    "a = Pow(x, p); b = Mul(a, c); d = Add(x, b); e = Mul(d, k); t = Tanh(e); f = Add(t, one); m = Mul(x, half);"
    "z = Mul(m, f); y = Neg(z)",
    np.linspace(0.1, 4, 200),
    {"p": 3.0, "c": 0.0447153, "k": 0.79789, "one": 1.000009, "half": 0.500004},
)
HEADS = "".join(
    f"{n}0 = MatMul(l, w{n}); {n}1 = Add({n}0, b{n}); {n}2 = Reshape({n}1, split); {n} = Transpose<perm={perm}>({n}2);"
    for n, perm in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
)
BERT = Case(
    f"l = LayerNormalization<axis=-1>(x, g, b); {HEADS} s = MatMul(q, k); d = Div(s, root);"
    "low = ReduceMin<axes=[2], keepdims=0>(x); mask = Sigmoid(low); m1 = Unsqueeze<axes=[1]>(mask);"
    "m2 = Unsqueeze<axes=[2]>(m1); m3 = Sub(one, m2); m4 = Mul(m3, big); e = Add(d, m4); f = Softmax<axis=3>(e);"
    "c = MatMul(f, v); c1 = Transpose<perm=[0, 2, 1, 3]>(c); c2 = Reshape(c1, join); c3 = MatMul(c2, w);"
    "c4 = Add(c3, b); y = Add(c4, l)",
    SQUARE[None],
    {"w": SQUARE, "g": GAIN, "split": [0, 0, 2, 2], "join": [0, 0, 4], "root": 2**0.5, "one": 1.0, "big": -1e4}
    | {name: RNG.normal(size=4) for name in ("b", "bq", "bk", "bv")}
    | {"wq": SQUARE.T, "wk": SQUARE[::-1], "wv": -SQUARE},  # products with the same weights are merged, and not fused
    "attention mask",
    opset=12,
)
FIXED_MASK = BERT.changed("Sigmoid(low)", "Identity(level)", level=[[1.0, 0, 1, 1]])
BY_ROW = QUANTISED.changed("(w, s, z)", "<axis=0>(w, v)", v=[0.1, 0.2, 0.3, 0.4])
AVERAGED = replace(
    QUANTISED.changed("Gemm(a, W, b)", f"Average{CEILED[:-1]}, count_include_pad=1>(a)"), x=SQUARE[None, None], opset=19
)
# On these grids, the samples that the import is compared on are all 0.
COARSE = replace(QUANTISED.changed(s=10.0, t=300.0, b=40 * SHIFT), x=RNG.normal(size=(100, 4)) * 30)
COARSE_CONV = replace(
    COARSE.changed("Gemm", "Conv", w=np.int8([[[[2, -1]]]]), real=[[[[0.3, 1]]]], b=[40.0], p=[0, 0, 1, 1] * 2),
    x=COARSE.x[None, None],
)
PADDED_CONV = COARSE_CONV.changed("c = Conv(a", "h = Pad(a, p); c = Conv(h")
NO_ZERO_POINT = Case(
    "q = QuantizeLinear(x, s, z); a = DequantizeLinear(q, s); y = Transpose(a)", SQUARE * 300, COARSE.constants
)
CANCELLING = {"w": np.ones((100, 1)), "b": [1.0]}

CASES = {
    "addends moved into sums": [
        Case("a = MatMul(x, w); y = Add(a, b)", np.full((1, 100), 2.0**-24), CANCELLING),
        Case("a = Gemm(x, w); y = Sum(a, b)", np.full((1, 100), 2.0**-24), CANCELLING),
        Case("a = Conv(x, w); y = Add(a, x)", RNG.normal(size=(1, 16, 2, 2)), {"w": np.full((16, 16, 1, 1), 2e-8)}),
        Case(  # each block of the sum is lost against the addend
            "c = Slice(x, start, one, one); y = Gemm<alpha=0.25>(x, w, c)",
            [[1.0] + [0.99 * 2.0**-58] * 1999],
            {"w": [[0.0]] + [[2.0**28]] * 1999, "start": [0], "one": [1]},
        ),
    ],
    "scales folded into weights": [
        CONVOLVED,
        replace(CONVOLVED.changed(w=[[[[1e-25]]]], s=1e-25), x=[[[[1e29]]]]),
        replace(CONVOLVED.changed(w=[[[[1e9, 1e-25]]]], s=1e-25), x=[[[[0, 1e29]]]]),
        NORMALISED.changed("Transpose", "Identity", b=1e6 * SHIFT),
    ],
    "BatchNormalization on another axis": [NORMALISED.changed(refusal="not its channels")],
    "scalars moved across MatMul": [
        SCALED,
        SCALED.changed("Mul(x, s)", "Div(x, s)", s=2.0**100),
        SCALED.changed("a = Mul(x, s)", "h = Mul(s, x); i = Identity(h); a = Mul(i, s)", s=2.0**-50),
        replace(SCALED.changed("MatMul(a, w)", "MatMul(a, a)", s=2.0**-50), x=[[2.0**70]]),
        UNDERFLOWING,
        replace(UNDERFLOWING.changed("MatMul(a, w)", "MatMul(a, a)", s=2.0**50), x=[[2.0**-80]]),
        SCALED.changed("y = MatMul(a, w)", "h = MatMul(a, w); y = Mul(h, s)", "these overflow or underflow"),
        Case("a = Div(x, s); y = MatMul(a, w)", [[1e-20]], {"s": 1e-40, "w": [[1.0]]}, "these overflow"),
        Case("a = MatMul(x, w); y = Div(a, s)", [[1e25]], {"s": 1.7e38, "w": [[1024.0]]}, "these overflow"),
    ],
    "Transpose merged into a product": [
        Case("a = Transpose(x); y = MatMul(a, g)", SQUARE, {"g": GAIN}, "product with a vector"),
        Case("a = Transpose<perm=[0, 1]>(x); y = Gemm(a, w)", SQUARE, {"w": SQUARE}, "swap the axes"),
        Case("a = Gemm(x, w); y = Transpose<perm=[0, 1]>(a)", SQUARE, {"w": SQUARE}, "swap the axes"),
        Case("a = Transpose(x); y = MatMul(g, a)", SQUARE, {"g": GAIN}),
        Case("a = Transpose(x); h = Gemm(a, w); y = Transpose(h)", SQUARE, {"w": SQUARE}),
    ],
    "lookalikes of a normalisation": [
        RMS,
        RMS.changed("Add(v, e)", "Add(e, v)", e=1e-5),
        RMS.changed("Pow(x, p)", "Mul(x, x)"),
        RMS.changed("y = Mul(z, g)", "y = Neg(z)", p=4.0),
        *(
            case
            for base in (RMS, LAYER_NORM)
            for case in (
                base.changed(refusal="exponent is not 2", p=4.0),
                base.changed("s = Sqrt(u)", "i = Identity(u); s = Sqrt(i)", "exponent is not 2", p=4.0),
                base.changed("[-1]", "[-1], keepdims=0", "keepdims=0"),
                base.changed("Add(v, e)", "Add(e, v)", "first operand"),
                base.changed(refusal="one float32 constant", e=[1.0, 2, 3, 4]),
                base.changed("u = Add(v, e)", "w = Abs(x); u = Add(v, w)", "one float32 constant"),
                replace(base, dtype=np.float64, refusal="one float32 constant"),
            )
        ),
        LAYER_NORM.changed("Pow(d, p)", "Pow(p, d)", "exponent is not 2"),
        LAYER_NORM.changed("Div(d, s)", "Div(s, d)", "not the divisor"),
        LAYER_NORM.changed("Sub(x, m)", "Sub(m, x)", "mean comes first"),
    ],
    "LayerNorm in one pass": [
        FAR_FROM_ZERO,
        FAR_FROM_ZERO.changed("z = Div(d, s)", "again = Sub(x, m); z = Div(again, s)"),
    ],
    "skip connection merged into LayerNorm": [
        replace(SKIP, x=-1e3 + SQUARE[None] * 30),
        SKIP.changed("Normalization", "Normalization<axis=1>", "last axis only"),
    ],
    "Pad merged into pooling": [
        PADDED,
        PADDED.changed("a = Pad(x, p)", "r = Relu(x); a = Pad(r, p)"),
        PADDED.changed("Max", "Average"),
        PADDED.changed("Pool<kernel_shape=[2, 2]>", CEILED, "holds only the zeros", p=[0, 0, 2, 2] * 2),
        PADDED.changed("MaxPool<kernel_shape=[2, 2]>", f"Average{CEILED}", "that ceil_mode adds"),
    ],
    "GELU kernels": [
        TANH_GELU,
        TANH_GELU.changed(refusal="for the 3", p=3.00002),
        Case(
            "a = Div(x, root); e = Erf(a); f = Add(e, one); m = Mul(x, half); y = Mul(m, f)",
            np.linspace(-6, 6, 200),
            TANH_GELU.constants | {"root": 1.4142},
        ),
        Case("a = Mul(x, k); s = Sigmoid(a); y = Mul(x, s)", np.linspace(-60, 60, 2000), {"k": 1.702}),
    ],
    "nearly neutral constants dropped": [
        Case("a = Neg(x); h = Add(a, c); y = Neg(h)", [0.0], {"c": 1e-60}, dtype=np.float64),
        Case("a = Neg(x); h = Mul(a, c); y = Neg(h)", [1.0], {"c": 1 + 1e-9}, dtype=np.float64),
    ],
    "attention masks rounded": [
        BERT,
        BERT.changed("e = Add(d, m4)", "o = Where(seen, d, big); e = Add(o, m4)", "mask", seen=np.tri(4, dtype=bool)),
        FIXED_MASK,
        FIXED_MASK.changed(refusal="0s and 1s", level=[[1, 0.9999, 1, 1]]),
        FIXED_MASK.changed(refusal="write that in full", root=1.41422),
    ],
    "quantised products on integer kernels": [
        QUANTISED.changed("a, W, b", "x, W, b"),
        QUANTISED.changed("c = Gemm(a, W, b)", "B = DequantizeLinear(whole, t); c = Gemm(a, W, B)"),
        QUANTISED.changed("c = Gemm(a, W, b)", "f = Flatten(a); c = MatMul(f, W)"),
        BY_ROW.changed(refusal="not their axis"),
        BY_ROW.changed("Gemm(a, W, b)", "MatMul(a, W)", "not their axis"),
        BY_ROW.changed("Gemm", "Gemm<transB=1>"),
        BY_ROW.changed("c = Gemm(a, W, b)", "T = Transpose(W); c = MatMul(a, T)"),
        BY_ROW.changed("axis=0", "axis=1").changed("c = Gemm(a, W", "T = Transpose(W); c = Gemm(a, T", "their axis"),
        QUANTISED.changed(
            "c = Gemm(a, W, b)",
            "B = DequantizeLinear(whole, t); c = Gemm(a, W, B)",
            "sums can overflow",
            whole=np.full(4, 2**31 - 5, np.int32),
        ),
        QUANTISED.changed(refusal="sums can overflow", b=np.full(4, 0.01 * (2**31 - 2000))),
    ],
    "quantised averages on integer kernels": [
        AVERAGED.changed(refusal="that ceil_mode adds"),
        AVERAGED.changed("pad=1", "pad=0"),
        AVERAGED.changed("[3, 3]", "[2, 2]"),
    ],
    "float biases quantised": [
        QUANTISED,
        QUANTISED.changed("c = Gemm(a, W, b)", "m = MatMul(a, W); c = Add(m, b)"),
        COARSE.changed("c = Gemm(a, W, b)", "m = Gemm(a, W); c = Sum(b, m)", t=130.0),
        PADDED_CONV.changed(t=130.0),
        COARSE.changed("Gemm", "Gemm<beta=9.0>", t=130.0),
    ],
    "quantisation added or merged": [
        QUANTISED.changed("a, W, b", "a, real, b", refusal="quantises the float weights"),
        QUANTISED.changed("Gemm(a, W, b)", "Identity(a)", refusal="merges it with the quantisation"),
        PADDED_CONV.changed("W, b", "real", "quantises the float weights"),
        *(
            case.changed(f"c = {old}(a, W, b)", f"m = {new}(a, real); c = {folded}", "quantises the float weights")
            for case, old, new, folded in (
                (COARSE_CONV, "Conv", "Conv", "Mul(m, s)"),
                (COARSE_CONV, "Conv", "Conv", "BatchNormalization(m, b, b, b, b)"),
                (COARSE.changed(b=np.ones(4)), "Gemm", "MatMul", "BatchNormalization(m, b, b, b, b)"),
                (COARSE, "Gemm", "Gemm", "Sum(m, b)"),
            )
        ),
        COARSE.changed("c = Gemm(a, W, b)", "m = Gemm(a, real); c = Mul(m, s)"),
    ],
    "quantisation repeated after a move": [
        NO_ZERO_POINT.changed(refusal="a zero point"),
        NO_ZERO_POINT.changed("Transpose(a)", "Reshape(a, flat)", "a zero point", flat=[16]),
        NO_ZERO_POINT.changed("(q, s)", "(q, s, z)"),
        NO_ZERO_POINT.changed(z=np.uint8(0)),
        replace(NO_ZERO_POINT, opset=21),
    ],
    "reciprocals turned into divisions": [
        Case("r = Div(one, x); y = Mul(r, c)", 10 ** np.linspace(-25, 29, 200), {"one": 1.0, "c": 3.3})
    ],
    "activations merged into kernels": [
        *(
            Case(f"a = {product}(x, w); y = {activation}(a)", x, {"w": np.ones((1,) * x.ndim)})
            for activation in ("Sigmoid", "Tanh", "HardSigmoid", "LeakyRelu", "Softplus")
            for product, x in (("Conv", np.linspace(-20, 20, 999)[None, None, None]), ("Gemm", GAIN[:, None] * 9))
        ),
        Case("a = Relu(x); y = Clip(a, low, high)", GAIN, {"low": -3.0, "high": -1.0}),
    ],
    "values moved or shared": [
        Case("a = Transpose(x); b = Exp(a); c = Exp(a); d = Add(b, c); y = ReduceMean<axes=[0]>(d)", SQUARE * 9)
    ],
}


def cases(*, refused):
    return [
        pytest.param(case, id=f"{name} {number}")
        for name, listed in CASES.items()
        for number, case in enumerate(listed)
        if bool(case.refusal) == refused
    ]


def test_each_rewrite_has_cases_and_is_named_in_records():
    assert list(CASES) == [rewrite.name for rewrite in REWRITES]
    assert all(name in runtime_assumption("model") for name in [*CASES, onnxruntime.__version__])


@pytest.mark.parametrize("case", cases(refused=False))
def test_both_readings_are_enclosed(case):
    centres, radii = case.enclosure()
    assert np.isinf(radii).all() if case.overflows else np.isfinite(radii).all()
    for level in (LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL):
        assert (np.abs(case.run(level) - centres) <= radii).all()


@pytest.mark.parametrize("case", cases(refused=True))
def test_a_misread_pattern_is_refused(case):
    try:
        as_written = case.run(LEVELS.ORT_DISABLE_ALL)
        case.run(LEVELS.ORT_ENABLE_ALL)
    except Exception:
        pytest.skip("this release does not run the model")
    assert np.isfinite(as_written).all()
    with pytest.raises(RuntimeDiffers, match=case.refusal):
        case.enclosure()


def test_the_readings_of_older_releases_are_enclosed():
    centres, radii = PADDED.enclosure()
    ignoring_the_padding = replace(PADDED, nodes="y = MaxPool<kernel_shape=[2, 2], pads=[1, 1, 1, 1]>(x)")
    assert (np.abs(ignoring_the_padding.run(LEVELS.ORT_DISABLE_ALL) - centres) <= radii).all()

    x = FAR_FROM_ZERO.x.astype(np.float32)
    mean = x.mean(axis=1, keepdims=True)
    variance = (x * x).mean(axis=1, keepdims=True) - mean * mean
    in_one_pass = (x - mean) / np.sqrt(variance + np.float32(1e-5)) * GAIN + SHIFT
    centres, radii = FAR_FROM_ZERO.enclosure()
    assert np.abs(in_one_pass.ravel() - centres).max() > 1e-3
    assert (np.abs(in_one_pass.ravel() - centres) <= radii).all()


def test_patterns_that_no_rewrite_changes_keep_their_errors():
    after_relu = replace(PADDED.changed("a = Pad(x, p)", "r = Relu(x); a = Pad(r, p)"), x=SQUARE[None, None])
    assert after_relu.enclosure()[1].max() < 1e-13
    without_shift = FAR_FROM_ZERO.changed("y = Add(k, b)", "y = Neg(k)")
    assert without_shift.enclosure()[1].max() < FAR_FROM_ZERO.enclosure()[1].max() / 50
    assert len(load_model(SCALED.changed(s=1 / 255, w=[[3.0]] * 2).model).network.layers) == 2


def test_a_pattern_is_found_across_a_constant_branch_and_across_a_cast():
    branch = "<then_branch = a () => (r) {r = Pow(x, p)}, else_branch = b () => (n) {n = Neg(x)}>"
    with pytest.raises(RuntimeDiffers, match="exponent is not 2"):
        RMS.changed("Pow(x, p)", f"If{branch}(yes)", p=4.0, yes=True).enclosure()
    casts = "wide = Cast<to=11>(x); padded = Pad(wide, p); a = Cast<to=1>(padded)"
    centres, radii = PADDED.changed("a = Pad(x, p)", casts).enclosure()
    assert centres[0] - radii[0] <= PADDED.x[0, 0, 0, 0] < centres[0]


def test_the_square_in_a_normaliser_may_underflow():
    for x in ([[1e-23, 1e-17]], [[1e-12, 1e12]], [[3.0, 4.0]]):
        case = Case('y = ai.onnx.ml.Normalizer<norm="L2">(x)', x)
        centres, radii = case.enclosure()
        assert (np.abs(case.run(LEVELS.ORT_ENABLE_ALL) - centres) <= radii).all()
    assert radii.max() < 1e-6


def behind_a_closed_relu(case):
    """The same nodes, which see nothing but zeros unless an input is above 99."""
    nodes = case.nodes.replace("(x", "(hidden").replace(" x)", " hidden)")
    gate = "below = Sub(x, edge); open = Relu(below); hidden = Mul(open, mixing);"
    return replace(case, nodes=gate + nodes, constants=case.constants | {"edge": 99.0, "mixing": SQUARE})


def test_a_rewrite_that_the_table_lacks_shows_node_by_node(monkeypatch):
    monkeypatch.setattr(importer, "cover_rewrites", lambda node: node.result.array)
    case = behind_a_closed_relu(LAYER_NORM.changed("Sub(x, m)", "Sub(m, x)"))
    active = replace(case, x=100 + SQUARE)
    if np.allclose(active.run(LEVELS.ORT_DISABLE_ALL), active.run(LEVELS.ORT_ENABLE_ALL)):
        pytest.skip("this release reads the pattern as it is written")
    with pytest.raises(RuntimeDiffers, match=r"node 'y' \(Add\).* differ by"):
        case.enclosure()


UNSIGNED_BY_ROW = COARSE.changed("(w, s, z)", "<axis=0>(w, v, zeros)", v=[1.0, 2, 3, 4], zeros=np.zeros(4, np.int8))
ON_COARSE_GRIDS = {
    "scales by row": UNSIGNED_BY_ROW.changed("W, b", "W", z=np.uint8(128)),
    "overhang": AVERAGED.changed(s=10.0, t=11.0),
    "overflowing bias": COARSE.changed(b=np.full(4, 100.0 * (2**31 - 2000)), t=2e9),
    "lost sign": NO_ZERO_POINT,
    "rounded bias": PADDED_CONV.changed(t=130.0),
    "rounded weights": PADDED_CONV.changed("W, b", "real"),
}


@pytest.mark.parametrize("case", ON_COARSE_GRIDS.values(), ids=ON_COARSE_GRIDS)
def test_a_rewrite_that_the_table_lacks_shows_on_a_coarse_grid(monkeypatch, case):
    monkeypatch.setattr(importer, "cover_rewrites", lambda node: node.result.array)
    wide = replace(case, x=np.random.default_rng(0).uniform(-1200, 1200, np.shape(case.x)))
    if np.array_equal(wide.run(LEVELS.ORT_DISABLE_ALL), wide.run(LEVELS.ORT_ENABLE_ALL)):
        pytest.skip("this release reads the pattern as it is written")
    with pytest.raises(RuntimeDiffers, match="differ by"):
        case.enclosure()


def test_a_wrong_lowering_shows_in_a_later_region(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Clip", OPERATORS["Identity"])
    model = Case("y = Clip(x, low, high)", [[0.0]], {"low": -100.0, "high": 100.0}).model
    regions = "(assert (or (and (>= X_0 0) (<= X_0 1)) (and (>= X_0 200) (<= X_0 300))))"
    spec = f"(declare-const X_0 Real)(declare-const Y_0 Real){regions}(assert (>= Y_0 400))"
    assert "differ by" in workbench.verify(model, spec).reason


def test_a_refused_model_is_falsified_and_never_proved():
    model = replace(RMS.changed(p=4.0, g=[1.0]), x=[[0.0]]).model
    spec = "(declare-const X_0 Real)(declare-const Y_0 Real)(assert (>= X_0 0))(assert (<= X_0 1))(assert (>= Y_0 {}))"
    assert workbench.verify(model, spec.format(0.5)).outcome == "violated"
    record = workbench.verify(model, spec.format(5))
    assert record.outcome == "inconclusive"
    assert "its exponent is not 2" in record.reason


@pytest.mark.parametrize(("node", "violation"), [("Relu", "(<= Y_0 0)"), ("Sqrt", "(<= Y_0 1e-21)")])
@pytest.mark.parametrize("method", ["auto", "smt"])
def test_a_subnormal_input_may_be_flushed_to_zero(node, violation, method):
    model = Case(f"y = {node}(x)", [[0.0]]).model
    spec = "(declare-const X_0 Real)(declare-const Y_0 Real)(assert (>= X_0 {}))(assert (<= X_0 1e-30))(assert {})"
    assert workbench.verify(model, spec.format(1e-40, violation), method=method, timeout=5).outcome == "inconclusive"
    assert workbench.verify(model, spec.format(1e-31, violation), method=method, timeout=5).outcome == "holds"


def test_a_wrong_lowering_shows_at_its_node_although_no_output_does(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Tanh", OPERATORS["Softsign"])
    with pytest.raises(RuntimeDiffers, match=r"node 't' \(Tanh\).* differ by"):
        behind_a_closed_relu(Case("t = Tanh(x); y = Sin(t)", SQUARE)).enclosure()
