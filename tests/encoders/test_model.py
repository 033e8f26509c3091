import gzip
import hashlib
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.helper import make_node as node

from encoders.evaluate import output_values
from encoders.model import load_model
from encoders.operators.table import OPERATORS
from specs.errors import InputError, UnsupportedModel
from tests.support.models import dense_model, graph_model, random_layers
from tests.support.onnx_checks import assert_encloses_runtime, single_node

LAYERS = random_layers(np.random.default_rng(0), [3, 8, 2])
POINTS = np.random.default_rng(1).normal(size=(50, 3))


def test_every_kind_of_source_gives_the_same_model(tmp_path):
    proto = dense_model(LAYERS)
    content = proto.SerializeToString()
    (tmp_path / "m.onnx").write_bytes(content)
    (tmp_path / "m.onnx.gz").write_bytes(gzip.compress(content))
    (w0, b0), (w1, b1) = LAYERS
    for source in (proto, content, tmp_path / "m.onnx", str(tmp_path / "m.onnx.gz")):
        model = load_model(source)
        assert model.sha256 == hashlib.sha256(content).hexdigest()
        assert (model.inputs[0].declared, model.inputs[0].shape, model.outputs[0].shape) == (
            ("batch", 3),
            (1, 3),
            (1, 2),
        )
        assert np.allclose(model.run(POINTS), np.maximum(POINTS @ w0.T + b0, 0) @ w1.T + b1, atol=1e-5)


def test_a_dense_model_imports_neither_onnx_nor_scipy(tmp_path):
    onnx.save(dense_model(LAYERS), tmp_path / "m.onnx")
    code = "import sys, encoders.model as m; m.load_model(sys.argv[1]).network\n"
    code += "print({'onnx', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "m.onnx"], text=True) == "set()\n"


def test_matlab_style_layers_fuse():
    """Weights listed as inputs, a mean of zeros, and MatMul followed by Add."""
    (weights, bias), _ = LAYERS
    nodes = [node("Sub", ["x", "mean"], ["a"]), node("Flatten", ["a"], ["b"]), node("MatMul", ["b", "w"], ["c"])]
    nodes += [node("Add", ["c", "bias"], ["d"]), node("Dropout", ["d"], ["y"])]
    constants = {"mean": np.zeros((1, 1, 1, 3)), "w": weights.T, "bias": bias}
    inputs = {name: value.shape for name, value in constants.items()} | {"x": [1, 1, 1, 3]}
    model = load_model(graph_model(nodes, inputs, constants=constants, opset=8))
    assert_encloses_runtime(model)
    assert (model.input_count, len(model.network.layers)) == (3, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weights_that_start_like_earlier_bytes_of_the_file_keep_their_own_values(dtype):
    early, late, last = np.ones((3, 1, 40))
    late[0, -1], last[0, -1] = 2, 3
    nodes = [node("Constant", [], ["early"], value=onnx.numpy_helper.from_array(early.astype(dtype)))]
    nodes += [node("Concat", ["early", "late", "last"], ["all"], axis=1), node("MatMul", ["x", "all"], ["y"])]
    model = load_model(graph_model(nodes, {"x": [1, 1]}, constants={"late": late, "last": last}, dtype=dtype))
    assert (output_values(model.network, np.ones((1, 1))) == np.hstack([early, late, last])).all()


def test_the_outline_has_no_weights_and_the_proto_has_them_all():
    proto = dense_model(LAYERS)
    model = load_model(proto)
    assert not any(tensor.raw_data for tensor in model.outline.graph.initializer)
    assert model.proto.SerializeToString() == proto.SerializeToString()


def test_ports_are_concatenated_in_order():
    nodes = [node("Mul", ["a", "b"], ["product"]), node("Neg", ["b"], ["negative"])]
    model = load_model(graph_model(nodes, {"a": ["n", 2], "b": ["n", 1]}, ["negative", "product"]))
    expected = np.hstack([-POINTS[:, 2:], POINTS[:, :2] * POINTS[:, 2:]])
    assert np.allclose(model.run(POINTS), expected)
    assert np.allclose(output_values(model.network, POINTS), expected)


def test_hidden_tensors_are_not_fused_away():
    nodes = [node("MatMul", ["x", "w"], ["hidden"]), node("Add", ["hidden", "b"], ["y"])]
    model = load_model(graph_model(nodes, {"x": [1, 3]}, constants={"w": np.ones((3, 1)), "b": [5.0]}))
    expected = POINTS.sum(axis=1, keepdims=True) + [0, 5]
    assert np.allclose(model.run(POINTS, ["hidden", "y"]), expected, atol=1e-5)
    assert np.allclose(output_values(model.network_for(["hidden", "y"]), POINTS), expected)
    assert model.port("hidden").shape == (1, 1)
    with pytest.raises(InputError, match="no tensor 'hiden'; did you mean 'hidden'"):
        model.port("hiden")


@pytest.mark.parametrize("shape", [["steps", 3], [1, 3], [3], [3, 1]])
@pytest.mark.parametrize("operator", ["Softmax", "Tanh"])
def test_rows_never_mix(operator, shape):
    model = load_model(single_node(operator, shape, **({"axis": 0} if operator == "Softmax" else {})))
    assert np.allclose(model.run(POINTS), [model.replay(point) for point in POINTS])


def test_a_wrong_lowering_is_refused(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Relu", OPERATORS["LeakyRelu"])
    with pytest.raises(UnsupportedModel, match="onnxruntime and the imported network differ"):
        _ = load_model(dense_model(LAYERS)).network


def test_a_lowering_that_is_wrong_only_in_the_box_is_refused_there(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Clip", OPERATORS["Identity"])
    model = load_model(single_node("Clip", [1, 2], np.array(-100.0), np.array(100.0)))
    assert model.compare([0, 0], [50, 50]) == 0
    with pytest.raises(UnsupportedModel, match="differ"):
        model.compare([0, 0], [50, 500])


@pytest.mark.parametrize(
    ("operator", "operands", "constant"), [("CastLike", "xc", np.float32(0)), ("Pow", "cx", np.int64(2))]
)
def test_a_narrower_type_is_refused_even_where_no_sample_shows_it(operator, operands, constant):
    nodes = [node(operator, list(operands), ["narrow"]), node("Cast", ["narrow"], ["wide"], to=onnx.TensorProto.DOUBLE)]
    nodes += [
        node("Sub", ["x", "ten"], ["past"]),
        node("Relu", ["past"], ["gate"]),
        node("Mul", ["wide", "gate"], ["y"]),
    ]
    proto = graph_model(nodes, {"x": [1, 1]}, constants={"ten": [10.0]}, dtype=np.float64)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(constant, "c"))
    with pytest.raises(UnsupportedModel, match=rf"node 'narrow' \({operator}\)"):
        _ = load_model(proto).network


def test_an_attribute_that_is_not_read_is_refused(monkeypatch):
    monkeypatch.setitem(OPERATORS, "LeakyRelu", OPERATORS["Relu"])
    with pytest.raises(UnsupportedModel, match=r"node 'y' \(LeakyRelu\): the attribute 'alpha' is not supported"):
        _ = load_model(single_node("LeakyRelu", [1, 2], alpha=0.0)).network


@pytest.fixture
def with_side_file(tmp_path):
    path = tmp_path / "model" / "m.onnx"
    path.parent.mkdir()
    onnx.save(dense_model(LAYERS), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_side_files_are_read_hashed_and_carried_to_other_processes(with_side_file):
    model, side_file = load_model(with_side_file), with_side_file.with_name("weights.bin")
    assert model.hashes["weights.bin"] == hashlib.sha256(side_file.read_bytes()).hexdigest()
    side_file.unlink()
    assert (pickle.loads(pickle.dumps(model)).run(POINTS) == load_model(dense_model(LAYERS)).run(POINTS)).all()
    with pytest.raises(InputError, match="'weights.bin', which holds weights, is missing"):
        load_model(with_side_file)
    side_file.write_bytes(b"1234")
    with pytest.raises(InputError, match="tensor 'w0': the side file 'weights.bin' is truncated"):
        load_model(with_side_file)
    with pytest.raises(InputError, match="give the model as a path"):
        load_model(with_side_file.read_bytes())


@pytest.mark.parametrize("location", ["../weights.bin", "{outside}", "link"])
def test_side_files_cannot_leave_the_folder(tmp_path, with_side_file, location):
    outside = with_side_file.with_name("weights.bin").rename(tmp_path / "weights.bin")
    with_side_file.with_name("link").symlink_to(outside)
    proto = onnx.load(with_side_file, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location.format(outside=outside)
    with_side_file.write_bytes(proto.SerializeToString())
    with pytest.raises(InputError, match="outside the model's folder"):
        load_model(with_side_file)


def test_a_truncated_model_is_an_input_error_wherever_it_is_cut():
    content = dense_model(LAYERS).SerializeToString()
    for length in range(len(content) - 20):
        with pytest.raises(InputError, match="truncated"):
            load_model(content[:length])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (dense_model([([[np.nan]], [0.0])]), "tensor 'w0': the weights contain NaN"),
        (dense_model([([[np.inf]], [0.0])]), "node 'fc0': a weight or a constant is not finite"),
        (dense_model([LAYERS[0], LAYERS[0]]), "onnxruntime cannot .*fc1"),
        (single_node("Imagined", [1, 2]), "onnxruntime cannot load .*Imagined"),
        (single_node("Relu", None), "input 'x': it must be a tensor with a declared shape"),
        (single_node("Relu", [1 << 20, 1 << 20]), "from 1 to 5,000,000 input values"),
        (single_node("RNN", [2001, 1, 1], np.ones((1, 1, 1)), np.ones((1, 1, 1)), hidden_size=1), "2,000 steps"),
        (single_node("Conv", [1, 1, 2500], np.ones((2500, 1, 1))), r"\(Conv\): .* limit of 5,000,000 neurons"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (dense_model(LAYERS).SerializeToString().replace(b"batch", b"b\xfftch"), "a name in it is not UTF-8"),
        (3, "must be a path, bytes or an onnx.ModelProto"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_models_name_place_and_cause(source, message):
    with pytest.raises(InputError, match=message):
        _ = load_model(source).network


def test_inputs_of_the_wrong_width_are_refused():
    with pytest.raises(InputError, match="takes 3 input values, not 4"):
        load_model(dense_model(LAYERS)).run(np.zeros((3, 4)))


def test_too_many_weights_are_refused_before_any_is_copied_and_zeros_do_not_count(monkeypatch):
    for module in ("importer", "lowering.rounding"):
        monkeypatch.setattr(f"encoders.{module}.MAX_WEIGHTS", 39)
    assert load_model(dense_model([(np.eye(39), np.ones(39))])).network.layers
    monkeypatch.delitem(OPERATORS, "Gemm")
    with pytest.raises(UnsupportedModel, match="limit of 39 weights"):
        _ = load_model(dense_model(LAYERS)).network
