import numpy as np
import pytest
from onnx import TensorProto, helper
from onnxruntime import InferenceSession
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import jaccard_score

import workbench
from specs.errors import InputError
from tests.support.images import save, simulated_detections, write_coco
from tests.support.models import graph_model

FIGURES = ["map", "map50", "map75", "map_small", "map_medium", "map_large"]


def by_pycocotools(files, images=None):
    truth = COCO(files["data"])
    evaluation = COCOeval(truth, truth.loadRes(str(files["detections"])), "bbox")
    evaluation.params.imgIds = images or evaluation.params.imgIds
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[:6]


@pytest.mark.parametrize("seed", range(3))
def test_map_is_that_of_pycocotools_also_with_ties_crowds_and_many_boxes(tmp_path, seed):
    annotations, found = simulated_detections(np.random.default_rng(seed), 40, classes=2 + seed)
    annotations["images"].reverse()
    files = write_coco(tmp_path, annotations, found + [found[0] | {"bbox": [1, 1, 3, 3], "score": 0.99}] * 120)
    record = workbench.detection(**files, slices="weather", iou=0.3)
    assert [record.values[name] for name in FIGURES] == pytest.approx(by_pycocotools(files), abs=1e-9)
    fog = next(table for table in record.tables if table.title == "Slices").rows[0]
    assert fog[:3] == ["weather = fog", 20, pytest.approx(by_pycocotools(files, list(range(1, 40, 2)))[0], abs=1e-9)]
    assert record.values["false_alarms_per_image"] >= 120 / 40


def scene(**changes):
    boxes = [[0, 0, 10, 10], [20, 0, 10, 10], [40, 0, 10, 10]]
    truth = [{"id": at, "image_id": 1, "category_id": 7, "bbox": box} for at, box in enumerate(boxes)]
    images = [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "b.png"}]
    said = [(boxes[0], 0.9), (boxes[0], 0.8), ([24, 0, 10, 10], 0.7), (boxes[2], 0.2)]
    found = [{"image_id": 1, "category_id": 7, "bbox": box, "score": score} | changes for box, score in said]
    return {"images": images, "categories": [{"id": 7, "name": "car"}], "annotations": truth}, found


@pytest.mark.parametrize(
    ("settings", "recall", "false"), [({}, 1 / 3, 1), ({"iou": 0.4}, 2 / 3, 0.5), ({"min_score": 0.2}, 2 / 3, 1)]
)
def test_recall_and_false_alarms_are_at_the_stated_overlap_and_confidence(tmp_path, settings, recall, false):
    values = workbench.detection(**write_coco(tmp_path, *scene()), **settings).values
    assert (values["recall"], values["false_alarms_per_image"]) == pytest.approx((recall, false))


def test_the_worst_images_are_shown_with_their_boxes_and_conditions_are_joined(tmp_path):
    for at, name in enumerate("ab"):
        save(tmp_path / f"images/{name}.png", np.full((20, 60), at))
    conditions = {"file": ["b", "a"], "light": ["day", "night"]}
    files = write_coco(tmp_path, *scene()) | {"images": tmp_path / "images", "conditions": conditions}
    record = workbench.detection(**files, where="light == night")
    (image,) = record.images
    assert record.values["n"] == 1 and image.caption == "a.png: 2 missed, 2 false"
    assert [frame.tone for frame in image.frames] == ["bad", "bad", "reference", "reference", "good"]


def test_a_detector_that_says_nothing_does_not_pass_on_false_alarms(tmp_path):
    annotations, _ = simulated_detections(np.random.default_rng(0), 40)
    record = workbench.detection(**write_coco(tmp_path, annotations, []), require="false_alarms_per_image <= 1")
    assert (record.outcome, record.values["map"]) == ("inconclusive", 0) and "vacuous" in record.reason


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"category_id": 0}, "list no category_id 0"),
        ({"image_id": 9}, "list no image_id 9"),
        ({"score": 90}, r"\[0\].score"),
        ({"bbox": [0, 0, -1, 5]}, r"\[0\].bbox\[2\]"),
    ],
)
def test_detections_that_do_not_fit_are_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        workbench.detection(**write_coco(tmp_path, *scene(**change)))


@pytest.mark.parametrize(
    ("box", "reading"),
    [([6, 0, 11, 5], {"format": "xyxy"}), ([0.425, 0.25, 0.25, 0.5], {"format": "cxcywh", "relative": True})],
)
def test_a_models_boxes_are_put_back_on_the_file(tmp_path, box, reading):
    """A 60 x 20 image is halved and loses 4 columns on each side, so the box is the second car."""
    for at, name in enumerate("ab"):
        save(tmp_path / f"images/{name}.png", np.full((20, 56), 255 * (1 - at)))
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["scores"], keepdims=0),
        helper.make_node("Identity", ["box"], ["boxes"]),
        helper.make_node("Identity", ["label"], ["labels"]),
    ]
    model = graph_model(
        nodes, {"x": [1, 1, 10, 20]}, ["boxes", "scores", "labels"], {"box": 1.0 * np.array([box]), "label": [1]}
    )
    model.graph.output[2].type.tensor_type.elem_type = TensorProto.INT64
    declared = {"path": model, "classes": ["none", "car"], "image": {"resize": 10, "crop": [10, 20], "max_pixel": 1}}
    data = write_coco(tmp_path, *scene())["data"]
    values = workbench.detection(data, model=declared, images=tmp_path / "images", detector=reading, iou=0.99).values
    assert (values["recall"], values["precision"]) == (pytest.approx(1 / 3), 1)


@pytest.fixture
def masks(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.choice([0, 1, 2, 255], (12, 8, 10), p=[0.5, 0.3, 0.1, 0.1])
    said = np.where((rng.random(truth.shape) < 0.8) & (truth < 3), truth, rng.integers(3, size=truth.shape))
    for at in range(12):
        save(tmp_path / f"truth/{at}.png", truth[at])
        save(tmp_path / f"said/{at}.png", said[at])
        save(tmp_path / f"photos/{at}.bmp", 200 * np.eye(3)[said[at]])
    return jaccard_score(truth[truth < 3], said[truth < 3], average="macro")


@pytest.mark.parametrize("steps", [{"resize": [16, 20]}, {"resize": [23, 20], "letterbox": 0}])
def test_mean_iou_is_that_of_scikit_learn_from_saved_masks_and_from_a_model(tmp_path, masks, steps):
    settings = {"classes": ["road", "car", "person"], "ignore": 255}
    saved = workbench.segmentation(tmp_path / "truth", tmp_path / "said", **settings)
    model = graph_model([helper.make_node("Identity", ["x"], ["y"])], {"x": [1, 3, "h", "w"]})
    declared = {"path": model, "image": {"max_pixel": 1, "interpolation": "nearest"} | steps}
    if "letterbox" in steps:  # the outputs are in another order than the masks' values
        declared |= {"classes": settings["classes"][::-1], "image": declared["image"] | {"channels": "BGR"}}
    run = workbench.segmentation(tmp_path / "truth", model=declared, images=tmp_path / "photos", **settings)
    assert [saved.values["mean_iou"], run.values["mean_iou"]] == pytest.approx([masks, masks])
    assert len(run.images) == 8 and run.intervals == saved.intervals


def test_masks_are_not_guessed_at(tmp_path, masks):
    truth, classes = tmp_path / "truth", ["road", "car", "person"]
    with pytest.raises(InputError, match="a pixel is 255, which is in neither"):
        workbench.segmentation(truth, tmp_path / "said", classes=classes)
    with pytest.raises(InputError, match="not colours"):
        workbench.segmentation(truth, tmp_path / "photos", classes=classes, ignore=255)
    with pytest.raises(InputError, match="compared with themselves"):
        workbench.segmentation(truth, truth, classes=classes, ignore=255)
    (tmp_path / "said/3.png").unlink()
    with pytest.raises(InputError, match="there is no image '3'"):
        workbench.segmentation(truth, tmp_path / "said", classes=classes, ignore=255)


def test_a_letterbox_is_undone_for_rows_of_boxes(tmp_path):
    """A 60 x 20 image is halved, and lies 10 rows down in a frame of 30 x 30. The second row is padding."""
    for at, name in enumerate("ab"):
        save(tmp_path / f"images/{name}.png", np.full((20, 60), at))
    rows = np.array([[[10, 10, 15, 15, 0.9, 7], [0] * 6]])
    model = graph_model([helper.make_node("Identity", ["rows"], ["y"])], {"x": [1, 1, 30, 30]}, ["y"], {"rows": rows})
    declared = {"path": model, "image": {"resize": [30, 30], "letterbox": 114, "max_pixel": 1}}
    settings = {"images": tmp_path / "images", "detector": {"format": "xyxy", "rows": "y"}, "iou": 0.99}
    values = workbench.detection(write_coco(tmp_path, *scene())["data"], model=declared, **settings).values
    assert (values["recall"], values["precision"]) == (pytest.approx(1 / 3), 0.5)


def test_frames_of_one_video_count_as_one(tmp_path):
    annotations, found = simulated_detections(np.random.default_rng(0), 60)
    alone = workbench.detection(**write_coco(tmp_path, annotations, found))
    for image in annotations["images"]:
        image["video_id"] = image["id"] // 20
    tied = workbench.detection(**write_coco(tmp_path, annotations, found))
    assert tied.values["groups"] == 3 and tied.values["map"] == alone.values["map"]
    assert all(tied.intervals[name][0] < alone.intervals[name][0] - 0.05 for name in ("map", "recall"))


def test_a_model_may_give_any_number_of_boxes_but_only_on_images_of_the_annotated_size(tmp_path):
    """Suppression drops the duplicate, and all boxes of the black image."""
    for at, name in enumerate("ab"):
        save(tmp_path / f"images/{name}.png", np.full((20, 60), 255 * (1 - at)))
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["light"], keepdims=0),
        helper.make_node("Mul", ["light", "sure"], ["scores"]),
        helper.make_node("NonMaxSuppression", ["corners", "scores", "most", "limit", "limit"], ["chosen"]),
        helper.make_node("Gather", ["chosen", "last"], ["kept"], axis=1),
        helper.make_node("Gather", ["rows", "kept"], ["y"]),
    ]
    rows = np.array([[0, 0, 10, 10, 0.9, 7], [1, 0, 11, 10, 0.8, 7], [20, 0, 30, 10, 0.7, 7]])
    constants = {"rows": rows, "corners": rows[None, :, :4], "sure": rows[None, None, :, 4]}
    model = graph_model(nodes, {"x": [1, 1, 20, 60]}, ["y"], constants | {"most": [9], "limit": [0.5], "last": 2})
    settings = {"model": {"path": model, "image": {"max_pixel": 1}}, "images": tmp_path / "images"}
    settings["detector"] = {"format": "xyxy", "rows": "y"}
    annotations, found = scene()
    values = workbench.detection(write_coco(tmp_path, annotations, found)["data"], **settings).values
    assert (values["detections"], values["precision"]) == (2, 1)
    annotations["images"][1] |= {"width": 120, "height": 40}
    with pytest.raises(InputError, match=r"b\.png.*drawn on one of \(120, 40\)"):
        workbench.detection(write_coco(tmp_path, annotations, found)["data"], **settings)


@pytest.mark.parametrize(("spelled", "cause"), [([1, 1, 1, 1], "two corners"), ([1 / 500] * 4, "shares")])
def test_true_boxes_in_another_format_are_refused(tmp_path, spelled, cause):
    annotations, found = simulated_detections(np.random.default_rng(0), 10)
    for image in annotations["images"]:
        image |= {"width": 460, "height": 460}
    for entry in annotations["annotations"]:
        left, top, width, height = entry["bbox"]
        entry["bbox"] = np.multiply([left, top, left + width, top + height], spelled).tolist()
    with pytest.raises(InputError, match=cause):
        workbench.detection(**write_coco(tmp_path, annotations, found))


@pytest.mark.parametrize(("classes", "objectness"), [(1, False), (3, False), (3, True)])
def test_raw_candidates_give_the_figures_of_onnxruntimes_suppression(tmp_path, classes, objectness):
    rng, names = np.random.default_rng(classes), ["car", "bus", "van"][:classes]
    annotations, _ = scene()
    annotations["categories"] = [{"id": 7 + at, "name": name} for at, name in enumerate(names)]
    for at, name in enumerate("ab"):
        save(tmp_path / f"images/{name}.png", np.full((20, 60), at))
    centres = np.c_[rng.choice([5, 25, 45], 60), np.full(60, 5)] + rng.normal(0, 1, (60, 2))
    raw = np.c_[centres, rng.uniform(8, 12, (60, 2)), rng.random((60, objectness + classes))].astype(np.float32)
    scores = raw[:, -classes:] * (raw[:, 4:5] if objectness else 1)
    best = np.where(scores == scores.max(axis=1, keepdims=True), scores, 0)
    node = helper.make_node("NonMaxSuppression", ["b", "s", "most", "iou", "least"], ["y"], center_point_box=1)
    constants = {"b": raw[None, :, :4], "s": best.T[None], "most": [99], "iou": [0.6], "least": [0.001]}
    oracle = graph_model([node], {}, ["y"], constants)
    oracle.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    found = [
        {"image_id": image, "category_id": 7 + label, "score": float(best[at, label])}
        | {"bbox": np.r_[raw[at, :2] - raw[at, 2:4] / 2, raw[at, 2:4]].tolist()}
        for _, label, at in InferenceSession(oracle.SerializeToString()).run(None, {})[0].tolist()
        for image in (1, 2)
    ]
    files = write_coco(tmp_path, annotations, found)
    output = {"raw": (raw if objectness else raw.T)[None]}
    model = graph_model([helper.make_node("Identity", ["raw"], ["y"])], {"x": [1, 1, 20, 60]}, ["y"], output)
    settings = {"model": {"path": model, "classes": names, "image": {"max_pixel": 1}}, "images": tmp_path / "images"}
    reading = {"format": "cxcywh", "candidates": "y", "nms_iou": 0.6, "objectness": objectness}
    values = workbench.detection(files["data"], **settings, detector=reading).values
    assert 6 < len(found) < 120 and values == pytest.approx(workbench.detection(**files).values, nan_ok=True)
    with pytest.raises(InputError, match="expected one axis"):
        workbench.detection(files["data"], **settings, detector=reading | {"objectness": not objectness})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_polygons_and_runs_are_the_masks_that_pycocotools_paints(tmp_path):
    rng, images = (
        np.random.default_rng(0),
        [{"id": at, "file_name": f"{at}.jpg", "width": 30, "height": 20} for at in range(6)],
    )
    entries = [
        {"id": at, "image_id": at % 5, "category_id": [7, 3][at % 2], "bbox": [0, 0, 5, 5]}
        | {"segmentation": rng.uniform(0, 25, (2, 8)).tolist()}
        for at in range(12)
    ]
    packed = mask.encode(np.asfortranarray(rng.integers(0, 2, (20, 30), np.uint8)))
    entries[0]["segmentation"] = packed | {"counts": packed["counts"].decode()}
    entries[1]["segmentation"] = {"size": [20, 30], "counts": [35, 170, 395]}
    annotations = {"images": images, "categories": [{"id": 7, "name": "car"}, {"id": 3, "name": "bus"}]}
    data = write_coco(tmp_path, annotations | {"annotations": entries}, [])["data"]
    truth, said, oracle = np.zeros((6, 20, 30), int), rng.integers(3, size=(6, 20, 30)), COCO(data)
    for entry in entries:
        truth[entry["image_id"]][oracle.annToMask(entry) > 0] = {3: 1, 7: 2}[entry["category_id"]]
    said[:3] = truth[:3]
    for at in range(6):
        save(tmp_path / f"said/{at}.png", said[at])
    values = workbench.segmentation(data, tmp_path / "said", classes=["none", "bus", "car"]).values
    assert values["mean_iou"] == pytest.approx(jaccard_score(truth.ravel(), said.ravel(), average="macro"))
    with pytest.raises(InputError, match="pixels of no object"):
        workbench.segmentation(data, tmp_path / "said", classes=["bus", "car"])
    for outline, cause in [
        ([], "segmentation"),
        ([[1, 2, 3, 4]], "3 corners"),
        (packed | {"counts": "12"}, r"\[0\].segm"),
    ]:
        entries[0]["segmentation"] = outline
        write_coco(tmp_path, annotations | {"annotations": entries}, [])
        with pytest.raises(InputError, match=cause):
            workbench.segmentation(data, tmp_path / "said", classes=["none", "bus", "car"])


@pytest.mark.parametrize(
    ("operator", "right", "wrong"), [("Sigmoid", "probabilities", "logits"), ("Identity", "logits", "probabilities")]
)
def test_one_score_a_pixel_must_be_declared_as_what_it_is(tmp_path, operator, right, wrong):
    save(tmp_path / "truth/a.png", np.eye(4))
    save(tmp_path / "photos/a.png", 255 * np.eye(4))
    model = graph_model([helper.make_node(operator, ["x"], ["y"])], {"x": [1, 1, 4, 4]})
    declared = {"path": model, "image": {"max_pixel": 1, "mean": 0.5, "std": 0.1}}
    settings = {"data": tmp_path / "truth", "images": tmp_path / "photos", "classes": ["none", "crack"]}
    assert workbench.segmentation(model=declared | {"outputs": right}, **settings).values["mean_iou"] == 1
    with pytest.raises(InputError, match=f"declare `outputs: {right}`"):
        workbench.segmentation(model=declared | {"outputs": wrong}, **settings)


def test_ten_classes_in_five_images_are_five_trials(tmp_path):
    """A model that fails on four in ten such images gets all five right in 8% of all samples."""
    names, labels = list("abcdefghij"), np.arange(10) * (np.arange(60) < 5)[:, None]
    truth = [{"image_id": at // 10, "category_id": at % 10, "bbox": [at % 10 * 20, 0, 9, 9]} for at in range(50)]
    categories = [{"id": at, "name": name} for at, name in enumerate(names)]
    annotations = {"images": [{"id": at} for at in range(60)], "categories": categories, "annotations": truth}
    files = write_coco(tmp_path, annotations, [box | {"score": 0.9} for box in truth])
    assert workbench.detection(**files).intervals["map"][0] < 0.6
    for at in range(120):
        save(tmp_path / f"{['truth', 'said'][at % 2]}/{at // 2}.png", labels[at // 2][None])
    assert workbench.segmentation(tmp_path / "truth", tmp_path / "said", classes=names).intervals["mean_iou"][0] < 0.6
    rows = {"run": np.arange(600) // 10, "label": labels.ravel(), "predicted": labels.ravel()}
    assert workbench.evaluate(rows).intervals["balanced_accuracy"][0] < 0.6


def test_errors_that_cluster_by_a_camera_need_a_group(tmp_path):
    annotations, found = simulated_detections(np.random.default_rng(0), 120)
    for image in annotations["images"]:
        image["camera_id"] = image["id"] % 4
    ghosts = [found[0] | {"image_id": at, "bbox": [1, 1, 3, 3], "score": 0.9} for at in range(4, 120, 4)]
    with pytest.raises(InputError, match="group: camera_id"):
        workbench.detection(**write_coco(tmp_path, annotations, found + 9 * ghosts))


def test_a_prediction_without_a_true_mask_is_not_dropped_in_silence(tmp_path, masks):
    (tmp_path / "truth/3.png").unlink()
    record = workbench.segmentation(tmp_path / "truth", tmp_path / "said", classes=list("abc"), ignore=255)
    assert any(line.startswith("1 files") and "no annotation" in line for line in record.assumptions)
