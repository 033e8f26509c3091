"""Evaluates ResNet-18 on 1,000 JPEG files: the rate against onnxruntime's own, memory, and agreement with timm.

`--peer` is an interpreter that has timm, torchvision and onnx. It downloads timm/resnet18.a1_in1k, exports it, and
sorts the files into folders by what it predicts with its own preprocessing. So an accuracy of 1 means agreement.
The files are random crops of the photographs that scikit-learn and Matplotlib bundle, at about ImageNet's size.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

NAME, COUNT = "resnet18.a1_in1k", 1000


def write_photos(folder: Path) -> None:
    from matplotlib import cbook
    from sklearn.datasets import load_sample_images

    sources = [
        *map(Image.fromarray, load_sample_images().images),
        Image.open(cbook.get_sample_data("grace_hopper.jpg")),
    ]
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    for number in range(COUNT):
        source, size = sources[number % 3], rng.permutation([500, rng.integers(300, 451)])
        extent = size * rng.uniform(0.2, 0.85)
        corner = rng.uniform(0, source.size - extent)
        photo = source.resize(tuple(size.tolist()), box=(*corner, *corner + extent))
        photo.convert("L" if number % 50 == 0 else "RGB").save(folder / f"{number}.jpg", quality=92)


def as_peer(folder: Path) -> None:
    import timm
    import torch

    model = timm.create_model(NAME, pretrained=True).eval()
    config = timm.data.resolve_data_config({}, model=model)
    transform = timm.data.create_transform(**config)
    example, axes = torch.zeros(1, 3, 224, 224), {"x": {0: "batch"}}
    torch.onnx.export(model, (example,), folder / "model.onnx", input_names=["x"], dynamic_axes=axes, dynamo=False)
    with torch.no_grad():
        for path in sorted((folder / "unsorted").iterdir()):
            predicted = int(model(transform(Image.open(path).convert("RGB"))[None]).argmax())
            (folder / f"photos/{predicted}").mkdir(parents=True, exist_ok=True)
            path.rename(folder / f"photos/{predicted}/{path.name}")
    image = {"resize": int(224 / config["crop_pct"]), "crop": 224, "max_pixel": 1}
    image |= {key: config[key] for key in ("interpolation", "mean", "std")}
    requirement = {"id": "A", "text": "It agrees with timm.", "evaluation": {"data": "photos"}}
    plan = {"models": {"m": {"path": "model.onnx", "outputs": "logits", "image": image}}, "requirements": [requirement]}
    (folder / "plan.yaml").write_text(json.dumps(plan))


def own_seconds(model: Path, threads: int) -> float:
    """For `COUNT` ready tensors, at the better of two batch sizes. One thread is timed by the processor's clock."""
    import onnxruntime

    options, clock = onnxruntime.SessionOptions(), time.process_time if threads == 1 else time.perf_counter
    options.intra_op_num_threads = threads
    session, times = onnxruntime.InferenceSession(model, options), []
    for batch in (1, 16):
        feed = {"x": np.random.default_rng(0).normal(size=(batch, 3, 224, 224)).astype(np.float32)}
        session.run(None, feed)
        started = clock()
        for _ in range(64 // batch):
            session.run(None, feed)
        times.append((clock() - started) * COUNT / 64)
    return min(times)


def as_check(folder: Path) -> None:
    import workbench

    os.chdir(folder)
    models = json.loads(Path("plan.yaml").read_text())["models"]
    values = workbench.check("evaluation", {"data": "photos"}, models=models).values
    print(f"{round(values['accuracy'] * values['n'])} of {COUNT} predictions are timm's")


def measured(*command: object) -> tuple[float, float, float]:
    """Of a whole process: its seconds, its processor seconds, and its peak memory in MB."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, command)]) as process:
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the model and the files between runs")
    parser.add_argument("--peer", help="needed for the first run")
    parser.add_argument("--role", choices=["peer", "check"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    if arguments.role:
        return (as_peer if arguments.role == "peer" else as_check)(folder)
    if not (folder / "plan.yaml").exists():
        write_photos(folder / "unsorted")
        subprocess.run([arguments.peer, __file__, folder, "--role", "peer"], check=True)
    run = ("-m", "workbench", "run", folder / "plan.yaml", "--out", folder / "out", "--no-cache")
    jobs = {"the check": measured(__file__, folder, "--role", "check"), "`run`, with reports": measured(*run)}
    own, own_work = (own_seconds(folder / "model.onnx", threads) for threads in (0, 1))
    print(f"onnxruntime alone: {own:.1f} s with its default threads, {own_work:.1f} s of processor time with one")
    for name, (seconds, work, peak) in jobs.items():
        rate = f"{seconds:.1f} s ({own / seconds:.0%} of its rate)"
        print(f"{name}: {rate}, {work:.1f} s of processor time ({own_work / work:.0%}), {peak:.0f} MB")
    return None


if __name__ == "__main__":
    main()
