"""Models as the real exporters write them; exports/make.py makes the files."""

import numpy as np
import pytest

from encoders.model import load_model
from tests.support.onnx_checks import EXPORTS, assert_encloses_runtime

FOREST = EXPORTS / "sklearn_forest.onnx.gz"


@pytest.mark.parametrize("path", sorted(EXPORTS.glob("*.onnx.gz")), ids=lambda path: path.name)
def test_export_imports_and_encloses_the_runtime(path):
    assert_encloses_runtime(path, widest=0.02)


def test_a_forest_gives_shares_and_labels():
    model = load_model(FOREST)
    x = np.random.default_rng(0).normal(size=(40, 3))
    probabilities = model.run(x)
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert model.class_labels == ["go", "slow", "stop"]
    assert (model.run(x, ["output_label"])[:, 0] == probabilities.argmax(axis=1)).all()
