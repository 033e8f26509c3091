import json
import shutil
import struct
import zlib

import numpy as np
import pytest
import yaml
from PIL import Image, ImageOps

import workbench
from analyses.binding.model import BoundModel
from specs.errors import InputError
from tests.support.checks import checked, prepared
from tests.support.images import COLOURS, colour_model, save, write_colours

STEPS = {"resize": 5, "crop": 4, "max_pixel": 1}


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_colours(tmp_path / "photos")
    return tmp_path / "photos"


def declared(model=None, **steps):
    return {"path": model or colour_model(), "outputs": "logits", "classes": COLOURS, "image": STEPS | steps}


def evaluated(model=None, **settings):
    return checked("evaluation", {"data": "photos"} | settings, model or declared())


@pytest.mark.parametrize(
    ("shape", "axes"), [((1, 3, 4, 4), (2, 3)), (("n", 4, 4, 3), (1, 2)), (("n", 3, "h", "w"), (2, 3))]
)
def test_a_folder_by_class_is_evaluated(photos, shape, axes):
    (photos / "red/Thumbs.db").write_text("x")
    record = evaluated(declared(colour_model(shape, axes)))
    assert (record.values["n"], record.values["accuracy"], record.images) == (60, 1, [])
    assert "shorter side resized to 5 (bilinear); middle 4 x 4 pixels; RGB" in record.bound["model m"]["image"]


def test_the_order_of_channels_counts_and_mistakes_are_shown():
    record = evaluated(declared(channels="BGR"))
    assert record.values["accuracy"] == pytest.approx(1 / 3)
    assert len(record.images) == 8 and ", taken for " in record.images[0].caption


@pytest.mark.parametrize(("shape", "axes"), [((1, 3, 4, 4), (2, 3)), ((1, 4, 4, 3), (1, 2))])
def test_rows_and_tensors_are_the_pixels_resized_cropped_and_normalised(photos, shape, axes):
    steps = {"channels": "BGR", "max_pixel": 255, "mean": [100, 110, 120], "std": [50, 60, 70]}
    model = BoundModel.of(prepared("evaluation", {"data": "x"}, declared(colour_model(shape, axes), **steps))[2], None)
    kept = np.asarray(Image.open(photos / "red/0.png").resize((6, 5), Image.Resampling.BILINEAR))[:4, 1:5]
    expected = (kept[..., ::-1] - np.array(steps["mean"])) / steps["std"]
    expected = (expected.transpose(2, 0, 1) if shape[1] == 3 else expected).ravel()
    pixels = model.image.pixels(photos / "red/0.png")
    assert model.image.tensor(pixels) == pytest.approx(expected, abs=1e-6)
    assert model.inputs.to_tensor(model.image.row(pixels)) == pytest.approx(expected)
    assert model.image.picture(model.image.row(pixels)) == pytest.approx(kept / 255)


@pytest.mark.parametrize("spelling", ["{}/{}.png", "photos/{}/{}.png", "C:\\data\\photos\\{}\\{}.png", "./{}/{}"])
def test_a_table_names_the_files(spelling):
    rows = [(colour, number) for colour in COLOURS for number in range(10)]
    table = {"label": [colour for colour, _ in rows], "photo": [spelling.format(*row) for row in rows]}
    assert evaluated(data=table, images="photos").values["accuracy"] == 1


def test_copies_of_a_file_are_one_unit_and_training_files_are_found(photos):
    for number in range(5):
        shutil.copy(photos / "red/0.png", photos / f"red/copy {number}.png")
    values = evaluated(training="photos/red").values
    assert (values["n"], values["groups"], values["rows_in_training"]) == (65, 60, 25)


def test_robustness_decodes_a_sample_and_keeps_to_the_range_of_pixels():
    settings = {"data": "photos", "sample": 5, "search_up_to": 0}
    assert checked("robustness", settings | {"radius": "8/255"}, declared(mean=0.5, std=0.2)).basis == "certified"
    broken = checked("robustness", settings | {"radius": 0.6}, declared(mean=0.5, std=0.2))
    assert (
        broken.outcome == "violated"
        and 0 <= min(broken.counterexample.inputs) <= max(broken.counterexample.inputs) <= 1
    )


def turned(path):
    (exif := Image.Exif())[0x0112] = 6
    save(path, np.zeros((6, 8, 3)), exif=exif)


def deep_colours(path):
    """A PNG with 16 bits for each of three colours, which Pillow does not write."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 8, 6, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(49 * 6)), b"IEND"]
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def two_pages(path):
    save(path, np.zeros((6, 8)), save_all=True, append_images=[Image.new("L", (8, 6))])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda folder: (folder / "red/3.png").write_text("x"), "3.png.*no image of a format"),
        (lambda folder: (folder / "red/3.png").write_bytes((folder / "red/3.png").read_bytes()[:60]), "cannot be read"),
        (lambda folder: (folder / "red/3.heic").write_text("x"), "no image of a format"),
        (lambda folder: turned(folder / "red/3.jpg"), "EXIF.*`orientation`"),
        (lambda folder: Image.new("I;16", (8, 6)).save(folder / "red/3.png"), "more than 8 bits"),
        (lambda folder: deep_colours(folder / "red/3.png"), "more than 8 bits"),
        (lambda folder: two_pages(folder / "red/3.tif"), "several images"),
        (lambda folder: save(folder / "loose.png", np.zeros((6, 8))), "class of 'loose.png' is not clear"),
        (lambda folder: save(folder / "pink/1.png", np.zeros((6, 8))), "unknown label 'pink'"),
    ],
)
def test_bad_files_are_refused(photos, change, cause):
    change(photos)
    with pytest.raises(InputError, match=cause):
        evaluated()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (declared(crop=5), r"takes \[1, 3, 4, 4\], which does not fit an image of 5 x 5"),
        (declared(crop=None), "5 high and 6 wide once resized"),
        (declared(resize=3), "3 high"),
        (declared(channels="gray"), "does not fit"),
        (declared(colour_model((1, 3, 3, 3)), crop=3), "`axes`"),
        (declared() | {"image": None}, "say how one becomes the input"),
        (declared() | {"classes": None}, "list its `classes`"),
    ],
)
def test_a_mismatch_with_the_model_is_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        evaluated(model)


def test_a_confidential_folder_is_cached_and_rechecked_and_leaves_no_picture(tmp_path):
    (tmp_path / "m.onnx").write_bytes(colour_model().SerializeToString())
    requirement = {"id": "A", "text": "It sees.", "evaluation": {"data": "photos", "require": "accuracy >= 0.1"}}
    plan = {
        "models": {"m": declared("m.onnx", channels="BGR")},
        "confidential": "photos",
        "requirements": [requirement],
    }
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
    for _ in range(2):
        workbench.run("plan.yaml", "out", jobs=1, cache=tmp_path / "cache")
    (record,) = json.loads((tmp_path / "out/evidence.json").read_text())["records"]
    assert record["reused"] and record["outcome"] == "holds" and not record["images"]
    assert not list((tmp_path / "out").rglob("*.png"))
    assert "photos/red" not in (tmp_path / "out/evidence.json").read_text()  # the labels
    assert {each.id: each.outcome for each in workbench.recheck("out", against="plan.yaml", jobs=1)}["A"] == "holds"


def test_an_image_without_a_suffix_counts_but_not_its_raw_twin(photos):
    shutil.copy(photos / "blue/0.png", photos / "red/download")
    save(photos / "red/1.dng", np.zeros((6, 8)), format="TIFF")
    record = evaluated()
    assert (record.values["n"], record.values["accuracy"]) == (61, pytest.approx(60 / 61))
    assert record.bound["data photos"]["other_files"] == "1, such as photos/red/1.dng"


@pytest.mark.parametrize("tag", range(2, 9))
def test_a_tiff_is_turned_only_as_the_plan_says(tmp_path, tag):
    (exif := Image.Exif())[0x0112] = tag
    pixels = np.random.default_rng(0).integers(0, 256, (3, 5, 3))
    for name in ("a.tif", "a.png"):
        save(tmp_path / name, pixels, exif=exif)
    for orientation, expected in (("stored", pixels), ("exif", ImageOps.exif_transpose(Image.open("a.png")))):
        model = BoundModel.of(prepared("evaluation", {"data": "x"}, declared(orientation=orientation))[2], None)
        assert np.array_equal(model.image.open(tmp_path / "a.tif"), expected)


@pytest.mark.parametrize(
    ("paths", "cause"),
    [(["day/red/0.png", "night/red/0.png"], "the same file"), (["test/red/0.png"], "among the test images")],
)
def test_a_path_does_not_find_its_namesake_in_another_folder(photos, paths, cause):
    photos.rename("train")
    with pytest.raises(InputError, match=cause):
        evaluated(data={"image": paths, "label": ["red"] * len(paths)}, images="train")


@pytest.mark.parametrize(("kind", "change"), [("camera", {"haze": 0.01}), ("robustness", {"radius": 0.01})])
def test_an_image_that_is_wrong_by_its_table_is_not_robust(kind, change):
    settings = {"data": {"image": ["red/0.png"], "label": ["blue"]}, "images": "photos"} | change
    assert checked(kind, settings, declared()).outcome == "violated"
    assert checked(kind, settings | {"label": "none"}, declared()).outcome == "holds"


@pytest.mark.parametrize("in_time", [0, 25])
def test_camera_trials_that_time_out_give_no_pass_and_are_rechecked(monkeypatch, in_time):
    from analyses.formal.checks import camera

    calls, run_trials = iter(range(1000)), camera.run_trials
    with monkeypatch.context() as patch:  # time is up after so many images
        patch.setattr(camera, "in_threads", lambda work, items, _: map(work, items))
        patch.setattr(camera, "run_trials", lambda *a: run_trials(*a[:3], a[3] if next(calls) < in_time else 0))
        check = {"data": "photos", "haze": 0.1, "prove": False, "trials": 20, "at_least": 0.5}
        plan = {"models": {"m": declared()}, "requirements": [{"id": "A", "text": "It sees.", "camera": check}]}
        record = workbench.run(plan, "out", jobs=1, cache=False)[0]
    assert record.outcome == "inconclusive" and f"trials of {in_time} of 60 images" in record.reason
    assert {each.id: each.outcome for each in workbench.recheck("out", jobs=1)}["A"] == "holds"


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_a_bare_array_of_images_keeps_its_axes(order):
    labels = np.arange(30) % 3
    pixels = np.random.default_rng(0).uniform(0, 0.3, (30, 4, 4, 3)) + 0.5 * np.eye(3)[labels, None, None]
    np.save("x.npy", pixels.transpose(order))
    assert evaluated(data="x.npy", labels=labels).values["accuracy"] == 1
