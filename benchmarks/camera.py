"""Times the `camera` check on the CIFAR-10 networks of VNN-COMP 2021, for the image at the centre of each spec.

python benchmarks/camera.py FOLDER [--effect blur=1 ...] [--certificates off] [--sweep]

FOLDER holds `oval21` and `cifar_resnet`, each with its instances.csv. Each image is one call, with the model's import.
With --sweep it checks instead that the bounds of each logit enclose onnxruntime's, on 200 settings of each effect.
"""

import argparse
import csv
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import workbench
from analyses.claims.camera_effects import Camera
from analyses.claims.camera_layers import CameraLayers, input_ranges
from analyses.engine.bounds import Bounder
from analyses.formal.checks.camera_settings import Settings
from encoders.builder import NetworkBuilder
from encoders.model import load_model
from encoders.network import Error
from specs.files import read_text

SCALING = {
    "oval21": {"mean": [0.485, 0.456, 0.406], "std": [0.225] * 3},
    "cifar_resnet": {"mean": [0.4914, 0.4822, 0.4465], "std": [0.2471, 0.2435, 0.2616]},
}
EFFECTS = ["blur=1", "contrast=0.5", "haze=0.5", "contrast=0.2", "haze=0.2", "rotation=2"]


def centre(spec: Path, mean: list[float], std: list[float]) -> Image.Image:
    """The box is cut off at black and white, so the centre is a radius away from the end that is not."""
    bounds = [
        line.split() for line in read_text(spec, 1 << 24).splitlines() if line.startswith("(assert") and "X_" in line
    ]
    low, high = (
        np.reshape([float(words[3].rstrip(")")) for words in bounds if words[1] == sign], (3, 32, 32)).T * std + mean
        for sign in ("(>=", "(<=")
    )
    radius = (high - low).max() / 2
    pixels = np.where(low < 1e-5, high - radius, low + radius).swapaxes(0, 1)
    return Image.fromarray(np.rint(255 * pixels).astype(np.uint8))


def instances(folder: Path, scratch: Path) -> Iterator[tuple[Path, Path, dict[str, Any]]]:
    for suite, scaling in SCALING.items():
        for number, (model, spec, _) in enumerate(csv.reader((folder / suite / "instances.csv").open())):
            (images := scratch / f"{suite}-{number}").mkdir()
            centre(folder / suite / spec, **scaling).save(images / "centre.png")
            yield folder / suite / model, images, {"max_pixel": 1, **scaling}


def sweep(model_path: Path, images: Path, image: dict[str, Any], name: str, size: str) -> int:
    """How many logits leave their bounds, which are taken on each quarter of the range."""
    model, original = load_model(model_path), np.asarray(Image.open(images / "centre.png")) / 255
    mean, std = np.array(image["mean"]), np.array(image["std"])
    low, high = getattr(Settings.model_validate({"data": images, name: size}), name)
    camera, outside = Camera({name: (low, high)}), 0
    for ends in pairwise(low + (high - low) * Fraction(step, 4) for step in range(5)):
        builder = NetworkBuilder(1, rounds_inputs=False)
        pixels = CameraLayers(builder, camera, {name: ends}, original).picture()
        tensor = builder.combine("scaling", [(1 / std, pixels)], -mean / std, rounding=Error(2.0**-23))
        network = builder.build(builder.embed(model.network_for(model.output_names), tensor.transpose(2, 0, 1)))
        least, most = Bounder(network, "model").outputs(*np.array(input_ranges({name: ends}), float).T[:, None])
        assert np.isfinite([least, most]).all()
        changed = np.array([camera.apply(original, {name: at}) for at in np.linspace(*map(float, ends), 50)])
        logits = model.run(((changed - mean) / std).transpose(0, 3, 1, 2))
        outside += int(((logits < least) | (logits > most)).sum())
    return outside


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effect", action="append")
    parser.add_argument("--certificates", default="store", choices=["store", "off"])
    parser.add_argument("--timeout", type=float, default=30)
    parser.add_argument("--sweep", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cases = list(instances(arguments.folder, Path(scratch)))
        for effect in arguments.effect or EFFECTS:
            name, size = effect.split("=")
            if arguments.sweep:
                print(f"{effect}: {sum(sweep(*case, name, size) for case in cases)} logits outside", flush=True)
                continue
            asked = {name: size, "timeout": arguments.timeout, "certificates": arguments.certificates}
            results = []
            for model, images, image in cases:
                start, start_cpu = time.perf_counter(), time.process_time()
                record = workbench.camera(model, images, image=image, outputs="logits", **asked)
                results.append((record.outcome, time.perf_counter() - start, time.process_time() - start_cpu))
                print("  {} {} {:.2f} s, {:.2f} s of CPU".format(model.name, *results[-1]), flush=True)
            outcomes, seconds, cpu = zip(*results, strict=True)
            times = f"median {statistics.median(seconds):.2f} s ({statistics.median(cpu):.2f} s of CPU)"
            print(f"{effect}: {dict(Counter(outcomes))}, {times}, longest {max(seconds):.1f} s", flush=True)


if __name__ == "__main__":
    main()
