"""Compares attributions with Captum's, on PyTorch models with random weights that are exported to ONNX.

python benchmarks/attributions.py /path/to/python-with-captum
"""

import argparse
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np

import workbench
from encoders.model import load_model

PEER = """
import sys, timeit, warnings, numpy, torch
from captum import attr
from torch import nn
warnings.simplefilter("ignore")
torch.manual_seed(0)
models = {
    "relu": (nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4)), (500, 20)),
    "tanh": (nn.Sequential(nn.Linear(20, 64), nn.Tanh(), nn.Linear(64, 4)), (500, 20)),
    "convolution": (
        nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3), nn.ReLU(), nn.AvgPool2d(2),
            nn.Conv2d(8, 4, 3),
        ),
        (20, 3, 16, 16),
    ),
}
methods = {"saliency": attr.Saliency, "integrated_gradients": attr.IntegratedGradients, "lrp": attr.LRP}
for name, (model, shape) in models.items():
    x = torch.randn(shape)
    torch.onnx.export(model.eval(), x[:1], f"{sys.argv[1]}/{name}.onnx", dynamo=False)
    saved, target = {"x": x.numpy()}, 1 if len(shape) == 2 else (1, 0, 0)
    for method, kind in methods.items():
        run = lambda: kind(model).attribute(x, target=target).detach().numpy()
        saved[method], saved[method + " seconds"] = run(), min(timeit.repeat(run, number=1, repeat=3))
    numpy.savez(f"{sys.argv[1]}/{name}.npz", **saved)
"""


def compare(path: Path, method: str) -> str:
    model, theirs = load_model(path), np.load(path.with_suffix(".npz"))
    inputs, expected = theirs["x"], theirs[method]

    def run() -> np.ndarray:
        return workbench.attribute(model, inputs, method=method, output=1)

    gap = np.abs(run() - expected).max() / np.abs(expected).max()
    seconds = min(timeit.repeat(run, number=1, repeat=3))
    return f"| {path.stem} | {method} | {gap:.1e} | {seconds * 1e3:.1f} | {theirs[method + ' seconds'] * 1e3:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="a Python that has torch, onnx and captum")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([parser.parse_args().peer, "-c", PEER, folder], check=True)
        print("| Model | Method | Largest gap / largest value | ms | Captum, ms |\n|---|---|---|---|---|")
        for path in sorted(Path(folder).glob("*.onnx")):
            for method in ("saliency", "integrated_gradients", "lrp"):
                print(compare(path, method))


if __name__ == "__main__":
    main()
