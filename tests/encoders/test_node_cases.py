"""ONNX's own node test cases: each is either refused or gives the expected values."""

import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as case_package

from encoders.evaluate import output_values
from encoders.model import load_model
from encoders.operators.table import FAMILIES, OPERATORS
from specs.codings import Coding, Codings
from specs.errors import InputError

NEWEST_OPSET, NEWEST_IR = 24, 11  # the onnx package runs ahead of onnxruntime
# These have no case of their own whose first input is finite and real or quantised. The other tests here cover them.
WITHOUT_CASES = {
    *FAMILIES["scikit-learn"],
    *FAMILIES["Control flow"],
    *("Cast", "CastLike", "Trilu", "Equal", "And", "Not", "Or", "Xor"),
    *("Constant", "ConstantOfShape", "Where", "IsInf", "IsNaN"),
    *("TreeEnsembleClassifier", "TreeEnsembleRegressor"),
    *("ConvInteger", "DynamicQuantizeLinear", "MatMulInteger"),  # read only as parts of a pattern
    *(operator for operator in FAMILIES["Quantisation"] if not onnx.defs.has(operator)),  # onnxruntime's own
}
# onnxruntime, PyTorch and the import leave the overhang of ceil_mode out of the count; this case counts it.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        by_operator = defaultdict(list)
        for case in case_package.collect_testcases(None):
            if len(case.model.graph.node) == 1 and case.name not in DISPUTED and "expanded" not in case.name:
                by_operator[case.model.graph.node[0].op_type].append(case)
    return by_operator


def imported_output(case, inputs, variable):
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    proto.ir_version = min(proto.ir_version, NEWEST_IR)
    for opset in proto.opset_import:
        opset.version = min(opset.version, NEWEST_OPSET)
    for index, (port, array) in enumerate(zip(proto.graph.input, inputs, strict=True)):
        if index not in variable:
            proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), port.name))
    model, first = load_model(proto), np.asarray(inputs[0])
    if first.dtype.kind in "iu":
        model = model.with_codings(Codings(dict.fromkeys(range(first.size), Coding(whole=True))))
    network = model.network_for([proto.graph.output[0].name])
    return output_values(network, np.concatenate([np.ravel(inputs[index]) for index in variable])[None])[0]


@pytest.mark.parametrize("operator", sorted(OPERATORS.keys() - WITHOUT_CASES))
def test_node_cases(cases, operator):
    matched = 0
    for case in cases[operator]:
        inputs, (expected, *_) = case.data_sets[0]
        inputs = [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in inputs]
        expected = onnx.numpy_helper.to_array(expected) if isinstance(expected, onnx.TensorProto) else expected
        reals = tuple(index for index, x in enumerate(inputs) if getattr(x, "dtype", None) in ("float32", "float64"))
        is_quantised = operator in FAMILIES["Quantisation"]  # the reals of these are scales
        for variable in {(0,)} if is_quantised else {reals[:1], reals} if reals[:1] == (0,) else ():
            try:
                actual = imported_output(case, inputs, variable)
            except InputError:
                continue
            defined = np.isfinite(actual)  # nothing is proved where the network is undefined
            assert np.allclose(actual[defined], np.ravel(expected)[defined], 1e-3, 1e-4), case.name
            matched += defined.all()
    assert matched
