import numpy as np
import pytest
from onnx import parser

import workbench
from analyses.monitors import storage
from specs.errors import InputError
from tests.support.models import dense_model
from tests.support.monitors import level_runs


def two_ports(width):
    return parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[N,{width}] level, float[N,{width}] truth) => (float[N,1] first, float[N,1] second)
        {{ first = ReduceMax <axes = [1]> (level)  second = ReduceMin <axes = [1]> (truth) }}""")


def trained(path, width=1, **design):
    score = dense_model([(np.zeros((1, 2 * width + 2)), np.zeros(1))])
    design |= {"baseline": two_ports(width), "imported": {"path": score, "gives": "score"}}
    workbench.train_monitor(design, level_runs(0, 2), path)
    return storage.load(path)


def test_the_baseline_is_bound_by_the_names_of_its_ports(tmp_path):
    design = {"inputs": ["truth", "level"], "outputs": ["second", "first"], "truth": ["truth", "level"]}
    monitor = trained(tmp_path / "m.zip", **design)
    window = np.array([[[{"level": 1.0, "truth": 2.0}[name] for name in monitor.columns]]])
    assert dict(zip(monitor.baseline.outputs.names, monitor.outputs(window)[0], strict=True)) == {
        "first": 1,
        "second": 2,
    }
    assert monitor.manifest.truth == ["level", "truth"]


def test_samples_are_not_dealt_across_named_ports(tmp_path):
    with pytest.raises(InputError, match="'truth' would go to its port 'level'"):
        trained(tmp_path / "m.zip", width=2, inputs=["level", "truth"])


def test_a_saved_monitor_that_feeds_the_wrong_ports_is_refused(tmp_path):
    monitor = trained(tmp_path / "m.zip", inputs=["level", "truth"])
    storage.save(monitor.changed(inputs=monitor.manifest.inputs[::-1]), tmp_path / "m.zip")
    with pytest.raises(InputError, match="would go to its port"):
        storage.load(tmp_path / "m.zip")
