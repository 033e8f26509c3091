"""Models of operator set 6, and files that are not ONNX."""

import pickle

import numpy as np
import pytest
from onnx.helper import make_node as node

from encoders.model import load_model
from specs.errors import InputError
from tests.support.models import graph_model
from tests.support.onnx_checks import assert_encloses_runtime

WEIGHTS = np.arange(8.0).reshape(2, 4) - 3


def as_matlab_exports(shape, first=None):
    nodes = [
        first or node("Sub", ["x", "mean"], ["centred"], broadcast=1),
        node("Gemm", ["centred", "w", "b"], ["z"], "dense", broadcast=1, transB=1),
        node("Dropout", ["z"], ["y"], is_test=1),
    ]
    return graph_model(nodes, {"x": shape}, constants={"mean": [0.5], "w": WEIGHTS, "b": [1.0, 2.0]}, opset=6)


@pytest.mark.parametrize("shape", [[1, 1, 1, 4], [1, 4, 1, 1], ["batch", 4]])
def test_operator_set_6_is_read_where_it_has_one_meaning(shape):
    model, x = load_model(as_matlab_exports(shape)), np.array([1.0, 2, 4, 8])
    assert model.upgraded and model.replay(x).tolist() == (WEIGHTS @ (x - 0.5) + [1, 2]).tolist()
    assert_encloses_runtime(model)


@pytest.mark.parametrize(
    ("shape", "first"),
    [
        ([1, 1, 2, 2], None),
        ([1, 4], node("Sub", ["x", "mean"], ["centred"], broadcast=1, axis=0)),
        ([1, 4], node("Dropout", ["x"], ["centred"])),
    ],
)
def test_operator_set_6_is_refused_where_it_takes_a_guess(shape, first):
    with pytest.raises(InputError, match=r"operator set 6.*OpsetVersion"):
        load_model(as_matlab_exports(shape, first))


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("acas.nnet", b"// Neural Network File Format\n7,5,5,50,\n", "nnet2onnx"),
        ("model.H5", b"\x89HDF\r\n\x1a\n", "keras"),
        ("model.onnx", b"\x89HDF\r\n\x1a\n", "keras"),
        ("policy.pt", pickle.dumps({}), "torch.onnx.export"),
        ("policy", b"PK\x03\x04" + bytes(26) + b"archive/data.pkl", "torch.onnx.export"),
        ("forest.bin", pickle.dumps([1.5]), "skl2onnx"),
        ("model.txt", b"tree\nversion=v4\n", "convert_lightgbm"),
    ],
)
def test_another_format_is_refused_with_the_way_to_convert_it(tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=advice):
        load_model(tmp_path / name)
