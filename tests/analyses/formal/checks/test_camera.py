"""The camera's layers against its definition, that against Pillow and SciPy, and verdicts against dense sweeps."""

import json
from fractions import Fraction

import numpy as np
import PIL.Image
import pytest
import yaml
from onnx import TensorProto, helper
from PIL import ImageEnhance
from scipy import ndimage

import workbench
from analyses.claims.camera_effects import Camera
from analyses.claims.camera_layers import CameraLayers, cells, falloff, input_ranges
from analyses.engine.bounds import Bounder
from encoders.builder import NetworkBuilder
from encoders.evaluate import output_values
from specs.errors import InputError, UnsupportedModel
from tests.support.models import graph_model
from workbench.api.demo import write_inputs

PATCH = {"patch": (0, 3), "patch_x": (0, 7), "patch_y": (0, 6), "patch_shade": (0, 1)}
EFFECTS = [
    {"shift_x": (-3, 2.5), "shift_y": (0, 1)},
    {"rotation": (-180, 180)},
    {"zoom": (0.5, 2)},
    PATCH,
    PATCH | {"patch_shade": (0.5, 0.5)},
    {"blur": (0, 1.5)},
    {"haze": (0, 1)},
    {"contrast": (0, 3)},
    {"brightness": (-0.5, 0.5)},
    {"blur": (0.5, 1), "haze": (0.1, 0.1), "contrast": (0.5, 1)},
    {"shift_x": (-1, 1), "shift_y": (-1, 1), "rotation": (-10, 30), "zoom": (0.8, 1.1)}
    | PATCH
    | {"blur": (0, 0.6), "haze": (0, 0.3), "contrast": (0.5, 2), "brightness": (-0.2, 0.2)},
]


@pytest.mark.parametrize(("depth", "edge"), [(3, "nearest"), (1, "black")])
@pytest.mark.parametrize("ranges", EFFECTS, ids="+".join)
def test_the_layers_are_the_effects_and_their_bounds_enclose_a_sweep(ranges, depth, edge):
    random = np.random.default_rng(len(ranges))
    original = random.random((6, 7, depth))
    camera = Camera({name: tuple(map(Fraction, ends)) for name, ends in ranges.items()}, edge)
    parts = cells(camera, 6, 7)
    assert all(min(cell[name][0] for cell in parts) == low for name, (low, _) in camera.ranges.items())
    assert all(max(cell[name][1] for cell in parts) == high for name, (_, high) in camera.ranges.items())
    for cell in parts:
        builder = NetworkBuilder(len(cell), rounds_inputs=False)
        network = builder.build(CameraLayers(builder, camera, cell, original).picture())
        low, high = np.array(list(cell.values()), float).T
        settings = low + (high - low) * random.uniform(-0.2, 1.2, (40, len(cell))).clip(0, 1)
        swept = [camera.apply(original, dict(zip(cell, each, strict=True))).ravel() for each in settings]
        inputs = np.where([name == "blur" for name in cell], np.vectorize(falloff)(settings), settings)
        assert np.abs(output_values(network, inputs) - swept).max() < 1e-12
        least, most = Bounder(network, "real").outputs(*np.array(input_ranges(cell), float).T[:, None])
        assert ((least <= swept) & (swept <= most)).all()


def test_the_effects_are_those_of_pillow_and_scipy():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)
    image, camera = PIL.Image.fromarray(pixels), Camera({"blur": (0, 1)})

    def differs(setting, expected):
        return np.abs(255 * camera.apply(pixels / 255, setting) - np.asarray(expected))[5:-5, 5:-5].max()

    assert differs({"rotation": 7}, image.rotate(7, PIL.Image.Resampling.BILINEAR)) <= 1
    assert differs({"shift_x": 2, "shift_y": -1}, np.roll(pixels, (-1, 2), (0, 1))) < 1e-9
    assert differs({"zoom": 2}, image.resize((24, 20), PIL.Image.Resampling.BILINEAR, (6, 5, 18, 15))) <= 1.01
    assert differs({"contrast": 1.4}, ImageEnhance.Contrast(image).enhance(1.4)) <= 1.5
    assert differs({"haze": 0.3}, PIL.Image.blend(image, PIL.Image.new("RGB", image.size, "white"), 0.3)) <= 1
    assert differs({"blur": 0.8}, ndimage.gaussian_filter(pixels / 1, (0.8, 0.8, 0))) < 0.01
    image.paste("black", (8, 7, 12, 11))
    assert differs({"patch": 4, "patch_x": 10, "patch_y": 9, "patch_shade": 0}, image) < 1e-9


def spot_model(*before):
    """Class 1 while the pixel in row 2 and column 2 of 5 x 5 is above 0.5."""
    nodes = [*before, helper.make_node("Flatten", [before[-1].output[0] if before else "x"], ["flat"])]
    nodes.append(helper.make_node("Gemm", ["flat", "w", "b"], ["y"]))
    return graph_model(nodes, {"x": [1, 1, 5, 5]}, ["y"], {"w": np.outer(np.arange(25) == 12, [0.0, 1]), "b": [0.5, 0]})


SPOT = (np.arange(25.0) == 12).reshape(1, 1, 5, 5)
DECLARED = {"image": {"max_pixel": 1}, "outputs": "logits"}


@pytest.mark.parametrize(
    ("effect", "kept", "broken"),
    [
        ("translation", 0.29, 0.295),  # (1 - t)^2 = 1/2 at 0.2929
        ("blur", 0.55, 0.57),  # the kernel's middle is 1/2 at 0.5624
        ("contrast", 0.52, 0.53),  # 0.04 + 0.96 c = 1/2 at 0.4792
        ("brightness", 0.499, 0.501),
        ("patch", 0.7, 0.71),  # covers half of the pixel at 0.7071
    ],
)
def test_a_verdict_changes_where_arithmetic_says(effect, kept, broken):
    record = workbench.camera(spot_model(), SPOT, **DECLARED, **{effect: kept})
    assert (record.outcome, record.basis, record.images) == ("holds", "certified", [])
    record = workbench.camera(spot_model(), SPOT, **DECLARED, **{effect: broken})
    assert (record.outcome, record.basis, len(record.images)) == ("violated", "counterexample", 3)
    assert record.counterexample.inputs[12] <= 0.5
    assert kept / broken < record.values["mildest_severity"] <= 1


@pytest.mark.parametrize("axes", ["CHW", "HWC"])
@pytest.mark.parametrize("stored", [(0, 1, 2), (2, 0, 1)])
def test_an_array_reaches_a_flat_input_with_the_declared_axes(axes, stored):
    """Class 1 while one pixel's green is above 0.5, which it is until the brightness falls by 0.1."""
    picture = np.zeros((4, 5, 3))
    picture[1, 2, 1] = 0.6
    read = (picture.transpose(2, 0, 1) if axes == "CHW" else picture).ravel() > 0
    constants = {"w": np.outer(read, [0.0, 1]), "b": [0.5, 0]}
    model = graph_model([helper.make_node("Gemm", ["x", "w", "b"], ["y"])], {"x": [1, 60]}, ["y"], constants)
    asked = DECLARED | {"image": {"max_pixel": 1, "resize": [4, 5], "axes": axes}}
    records = (workbench.camera(model, picture.transpose(stored)[None], brightness=b, **asked) for b in (0.09, 0.11))
    assert [record.outcome for record in records] == ["holds", "violated"]


def test_the_engine_finds_a_failure_that_no_trial_meets():
    """Only a haze within 0.0005 of 0.3713 takes the spot's class away."""
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w", "b"], ["offset"]),
        helper.make_node("Abs", ["offset"], ["y"]),
    ]
    constants = {"w": np.outer(np.arange(25) == 0, [0.0, 1]), "b": [0.0005, -0.3713]}
    record = workbench.camera(graph_model(nodes, {"x": [1, 1, 5, 5]}, ["y"], constants), SPOT, haze=1, **DECLARED)
    assert record.outcome == "violated"
    assert record.details["mildest_failure"]["haze"] == pytest.approx(0.3713, abs=0.00051)


def bytes_model():
    model = spot_model(helper.make_node("Cast", ["x"], ["real"], to=TensorProto.FLOAT))
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8
    return model


def test_trials_pass_only_where_the_plan_accepts_them():
    spots = np.repeat(255 * SPOT, 60, axis=0)
    spots[:, 0, 0, 0] = np.arange(60)
    asked = {"image": {"max_pixel": 255}, "outputs": "logits", "blur": 0.5, "trials": 20}
    for at_least, basis in ((1, "observed"), (0.9, "statistical")):
        record = workbench.camera(bytes_model(), spots, at_least=at_least, **asked)
        assert (record.outcome, record.values["certified"]) == ("inconclusive", 0)
        assert "only tested" in record.reason
        record = workbench.camera(bytes_model(), spots, at_least=at_least, prove=False, **asked)
        assert (record.outcome, record.basis) == ("holds", basis)
        assert record.reason.startswith("Tested, not proved")
        assert "certified_share" not in record.values
    assert workbench.camera(spot_model(), SPOT, brightness=0.6, prove=False, **DECLARED).outcome == "violated"


def test_a_model_with_too_many_weights_for_a_proof_is_still_tested(monkeypatch):
    def refuse(*_):
        raise UnsupportedModel("it has too many weights")

    monkeypatch.setattr("encoders.model.check_stored_weights", refuse)
    record = workbench.camera(spot_model(), SPOT, brightness=0.4, **DECLARED)
    assert (record.outcome, "only tested" in record.reason, "too many" in record.reason) == ("inconclusive", True, True)
    assert workbench.camera(spot_model(), SPOT, brightness=0.6, **DECLARED).outcome == "violated"


def test_the_demo_finds_that_haze_defeats_its_model(tmp_path):
    write_inputs("vision", tmp_path)
    model = yaml.safe_load((tmp_path / "plan.yaml").read_text())["models"]["signs"] | {"path": tmp_path / "signs.onnx"}
    record = workbench.camera(model, tmp_path / "signs", sample=6, haze=0.6)
    assert record.values["certified"] > 0
    assert 0.5 < record.values["mildest_severity"] <= 1
    assert [image.caption.split()[0] for image in record.images] == ["Original,", "Haze", "Difference:"]


def test_accuracy_falls_at_the_severity_where_each_image_fails():
    spots = SPOT * np.array([0.55, 0.65, 0.75, 1])[:, None, None, None]
    record = workbench.camera(spot_model(), spots, brightness=[-0.4, 0], **DECLARED)
    table = next(each for each in record.tables if each.title == "Accuracy against severity")
    assert [row[1] for row in table.rows] == [row[4] for row in table.rows] == [1, 0.75, 0.5, 0.5, 0.25, 0.25]
    assert record.values["mildest_severity"] == pytest.approx(0.125, abs=0.002)
    assert (record.values["certified"], record.values["broken"]) == (1, 3)


def test_effects_that_change_nothing_do_not_pass():
    record = workbench.camera(spot_model(), np.full_like(SPOT, 0.8), blur=1, rotation=5, **DECLARED)
    assert (record.outcome, "vacuous" in record.reason) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "name an effect"),
        ({"contrast": 1.2}, "factors from -0.2 to 2.2"),
        ({"brightness": [0.8, 1.2]}, "shares of white"),
        ({"translation": "10%"}, "pixels, not a percentage"),
        ({"rotation": [5, -5]}, "lowest value comes first"),
        ({"brightness": [0.6]}, "expected one number, or"),
        ({"haze": 0.1, "patch_shade": [0, 1]}, "needs a `patch`"),
        ({"blur": -1}, "not negative"),
        ({"blur": 1, "image": None}, "takes an image"),
    ],
)
def test_a_doubtful_range_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        workbench.camera(spot_model(), SPOT, **DECLARED | given)


def test_a_plan_on_image_files_is_rechecked_and_keeps_confidential_pictures_out(tmp_path):
    (tmp_path / "spot.onnx").write_bytes(spot_model().SerializeToString())
    for name, level in (("dark", 20), ("lit", 250), ("lit", 160)):
        (tmp_path / "images" / name).mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(np.uint8(level * SPOT[0, 0])).save(tmp_path / "images" / name / f"{level}.png")
    checks = [{"rotation": 90, "haze": 0.1}, {"blur": 0.5}]
    plan = {
        "models": {"spot": DECLARED | {"path": "spot.onnx", "classes": ["dark", "lit"]}},
        "requirements": [
            {"id": f"R{at}", "text": "It holds.", "camera": {"data": "images", **each}}
            for at, each in enumerate(checks)
        ],
    }
    for folder, data in (("open", {}), ("closed", {"confidential": ["images"]})):
        (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan | data))
        run = workbench.run(tmp_path / "plan.yaml", tmp_path / folder, jobs=1, cache=False)
        assert [record.basis for record in run] == ["certified", "counterexample"]
        stored = json.loads((run.folder / "evidence.json").read_text())["records"][1]
        assert len(stored["images"]) == (0 if data else 3)
    assert "error" not in {record.outcome for record in workbench.recheck(tmp_path / "open", jobs=1)}
