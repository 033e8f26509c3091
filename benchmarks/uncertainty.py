"""Compares conformal prediction with MAPIE's and mAP with pycocotools', and simulates the level of each interval.

All data is simulated. `--peer` is an interpreter that has MAPIE.
"""

import argparse
import io
import pickle
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
Random = np.random.Generator


def mapie_cases() -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """Our settings, and MAPIE's ends or sets on the same rows."""
    from mapie.classification import SplitConformalClassifier
    from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
    from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor

    rng = np.random.default_rng(0)
    for rows, level in ((rows, level) for rows in (50, 99, 100, 333, 1000) for level in (0.8, 0.9, 0.95)):
        x = [rng.normal(size=(count, 3)) for count in (200, rows, 500)]
        y = [each[:, 0] + rng.normal(size=len(each)) * (1 + np.abs(each[:, 1])) for each in x]
        labels = [(each + rng.gumbel(size=each.shape)).argmax(axis=1) for each in x]

        def settings(truth: list, x: list = x, level: float = level, **columns: Callable) -> dict[str, Any]:
            known, test = ({"label": truth[at]} | {key: of(x[at]) for key, of in columns.items()} for at in (1, 2))
            return {"data": test, "calibration": known, "level": level}

        line = LinearRegression().fit(x[0], y[0])
        peer = SplitConformalRegressor(line, level).conformalize(x[1], y[1])
        yield settings(y, predicted=line.predict), peer.predict_interval(x[2])[1][..., 0]
        ends = [QuantileRegressor(quantile=q, alpha=0).fit(x[0], y[0]) for q in ((1 - level) / 2, (1 + level) / 2, 0.5)]
        peer = ConformalizedQuantileRegressor(ends, level, prefit=True).conformalize(x[1], y[1])
        ours = settings(y, low=ends[0].predict, high=ends[1].predict) | {"lower": "low", "upper": "high"}
        yield ours, peer.predict_interval(x[2], symmetric_correction=True)[1][..., 0]
        classifier = LogisticRegression().fit(x[0], labels[0])
        peer = SplitConformalClassifier(classifier, level).conformalize(x[1], labels[1])
        yield settings(labels, probabilities=classifier.predict_proba), peer.predict_set(x[2])[1][..., 0]


def against_mapie(peer: str) -> None:
    import workbench

    gaps = defaultdict(list)
    for settings, theirs in pickle.loads(subprocess.run([peer, __file__, "--as-peer"], stdout=subprocess.PIPE).stdout):
        values, data = workbench.coverage(**settings).values, settings["data"]
        if "probabilities" in data:
            gaps["sets"].append(((data["probabilities"] >= values["least_probability"]) != theirs).mean())
        else:
            ends = [data.get(key, data.get("predicted")) for key in ("low", "high")]
            ours = np.column_stack(ends) + values["margin"] * np.array([-1, 1])
            gaps["from quantiles" if "low" in data else "from a point"].append(np.abs(ours - theirs).max())
    for name, found in gaps.items():
        print(f"MAPIE, {name}: {sum(gap < 1e-9 for gap in found)} of {len(found)} equal; largest gap {max(found):.2g}")


def against_pycocotools(folder: Path, images: int) -> None:
    import workbench
    from tests.analyses.evaluation.test_perception import FIGURES, by_pycocotools
    from tests.support.images import simulated_detections, write_coco

    rng = np.random.default_rng(0)
    annotations, found = simulated_detections(rng, images, classes=80, quality=0.6)
    for image in np.arange(images).repeat(96).tolist():  # detectors save about 100 boxes an image, most of them faint
        keys = {"image_id": image, "category_id": int(rng.integers(80)) + 1}
        found.append(keys | {"bbox": rng.uniform(5, 200, 4).round(2).tolist(), "score": round(rng.beta(1, 12), 4)})
    files = write_coco(folder, annotations, found)
    del annotations, found
    started, values = time.process_time(), workbench.detection(**files).values
    middle = time.process_time()
    with redirect_stdout(io.StringIO()):
        gap = np.abs(by_pycocotools(files) - [values[name] for name in FIGURES]).max()
    seconds = f"{middle - started:.1f} s of processor time with intervals, against {time.process_time() - middle:.1f} s"
    print(f"pycocotools, {images:,} images: largest gap {gap:.2g}; {seconds}")


def detection(rng: Random, size: int, folder: Path, classes: int = 3, quality: float = 0.8) -> Any:
    import workbench
    from tests.support.images import simulated_detections, write_coco

    files = write_coco(folder, *simulated_detections(rng, size, classes, quality))
    return workbench.detection(**files, require="ap.class0 + recall.class0 + precision.class0 >= 1")


def segmentation(rng: Random, size: int, folder: Path) -> Any:
    """Each image has its own shares of the classes, one of them rare, and its own rate of errors."""
    import workbench
    from tests.support.images import save

    folder = folder / str(size)
    for at in range(size):
        truth = rng.choice(3, (12, 12), p=rng.dirichlet([4, 1, 0.2]))
        save(folder / f"truth/{at}.png", truth)
        save(folder / f"said/{at}.png", np.where(rng.random(truth.shape) < rng.beta(0.5, 4), 0, truth))
    require = "iou.c + recall.c >= 1"
    return workbench.segmentation(folder / "truth", folder / "said", classes=["a", "b", "c"], require=require)


def coverage(rng: Random, size: int, _: Path) -> Any:
    import workbench

    spread = rng.lognormal(0, 0.5, size)
    data = {"label": rng.normal(0, spread), "low": -1.7 * spread, "high": 1.7 * spread}
    return workbench.coverage(data, lower="low", upper="high")


def sets(rng: Random, size: int, _: Path) -> Any:
    import workbench

    flags = rng.random((size, 5)) < rng.beta(0.5, 4, (size, 1))
    labels = rng.integers(5, size=size)
    flags[range(size), labels] = rng.random(size) < 0.9
    return workbench.coverage({"label": labels, "set": flags}, sets="set")


def unfamiliar(rng: Random, size: int, _: Path) -> Any:
    """The calibration is the same each time, since the rates are those of its threshold."""
    import workbench

    known = {"score": np.random.default_rng(0).normal(size=200)}
    return workbench.out_of_distribution(
        *({"score": rng.normal(mean, 1, size)} for mean in (0, 2.5)), known, score="score"
    )


def worst_slice(rng: Random, size: int, _: Path) -> Any:
    """All slices are equally good, which is where a search is most likely to blame one."""
    import workbench

    data = {name: rng.choice(list("abc"), size) for name in "pqrs"}
    data |= {"label": np.arange(size) % 2, "predicted": (np.arange(size) + (rng.random(size) > 0.9)) % 2}
    return workbench.evaluate(data, search_slices=list("pqrs"))


def worst_error(rng: Random, size: int, _: Path) -> Any:
    import workbench

    data = {name: rng.choice(list("abc"), size) for name in "pqrs"} | {"label": rng.normal(size=size)}
    return workbench.evaluate(data | {"predicted": data["label"] + rng.laplace(size=size)}, search_slices=list("pqrs"))


def levels(folder: Path, trials: int, only: str) -> None:
    """The population's values are those of one very large sample."""
    from functools import partial

    cases = {
        "detection, 3 classes": (detection, 30, 10_000),
        "detection, 10 classes, a weak detector": (partial(detection, classes=10, quality=0.55), 100, 20_000),
        "segmentation": (segmentation, 30, 20_000),
        "intervals": (coverage, 100, 1_000_000),
        "sets": (sets, 100, 500_000),
        "unfamiliar data": (unfamiliar, 100, 500_000),
        "worst slice": (worst_slice, 2000, 0),
        "worst slice of values": (worst_error, 2000, 0),
    }
    for name, (case, size, large) in (item for item in cases.items() if only in item[0]):
        rng = np.random.default_rng(1)
        truth = case(rng, large, folder).values if large else {"worst_slice_accuracy": 0.9, "worst_slice_mae": 1}
        covered = defaultdict(list)
        for _ in range(trials):
            for figure, (low, high) in case(rng, size, folder).intervals.items():
                covered[figure] += [low <= truth[figure] <= high] if figure in truth else []
        shares = sorted((np.mean(found), figure) for figure, found in covered.items() if found)
        lowest = ", ".join(f"{figure} {share:.1%}" for share, figure in shares[:3])
        print(f"{name}, n = {size}: lowest coverages of {len(shares)} figures: {lowest}", flush=True)


def false_alarms(trials: int) -> None:
    """How often the joint drift test fires on one distribution, and what new data a calibration at 90% covers."""
    import workbench

    rng = np.random.default_rng(2)
    drifts = [workbench.drift(*rng.normal(size=(2, 200, 1)) @ np.ones((1, 2)), jointly=True) for _ in range(trials)]
    fired = np.mean([row[-1] == "drifted" for each in drifts for row in each.tables[0].rows if row[0] == "jointly"])
    tables = [[{"label": rng.standard_t(3, n), "predicted": rng.random(n)} for n in (500, 49)] for _ in range(trials)]
    covered = np.mean([workbench.coverage(a, calibration=b, level=0.9).values["coverage"] for a, b in tables])
    print(f"joint drift: {fired:.1%} false alarms; calibration at 90% on 49 rows: {covered:.1%} covered on average")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer")
    parser.add_argument("--images", type=int, default=5000, help="for pycocotools; 0 skips it")
    parser.add_argument("--trials", type=int, default=300, help="for each simulation; 0 skips them")
    parser.add_argument("--only", default="", help="simulate the cases whose names have this word")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        pickle.dump(list(mapie_cases()), sys.stdout.buffer)
        return
    if arguments.peer:
        against_mapie(arguments.peer)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.images:
            against_pycocotools(Path(folder), arguments.images)
        if arguments.trials:
            levels(Path(folder), arguments.trials, arguments.only)
        if arguments.trials and arguments.only in "drift and calibration":
            false_alarms(arguments.trials)


if __name__ == "__main__":
    main()
