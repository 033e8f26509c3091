"""Trains the LSTM tracker in workbench/examples/vessel on simulated data. Only this script needs PyTorch.

python -m scripts.train_vessel_tracker
"""

from pathlib import Path

import numpy as np
import torch

from workbench.examples.vessel.simulation import WINDOW, survey

TARGET = Path(__file__).parents[1] / "workbench" / "examples" / "vessel" / "tracker.onnx"
CELLS, STEPS, BATCH = 8, 3000, 256
LEAST_VARIANCE = 1.0  # m², so that a constant window has a scale


class Tracker(torch.nn.Module):
    """From nine fixes in metres to the vessel's present position. Each window is standardised alone."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(2, CELLS, batch_first=True)
        self.head = torch.nn.Linear(CELLS, 2)

    def forward(self, fixes: torch.Tensor) -> torch.Tensor:
        mean = fixes.mean(dim=1, keepdim=True)
        centred = fixes - mean
        scale = (centred.square().mean(dim=1, keepdim=True) + LEAST_VARIANCE).sqrt()
        states, _ = self.lstm(centred / scale)
        return mean[:, 0] + scale[:, 0] * self.head(states[:, -1])


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    signals = survey(400, 200, np.random.default_rng(1000))
    tracks = torch.tensor(np.stack([signals[name] for name in ("x", "y", "x_true", "y_true")], axis=-1)).float()
    windows = tracks.unfold(0, WINDOW, 1).flatten(0, 1).transpose(1, 2)
    fixes, truth = windows[..., :2].contiguous(), windows[:, -1, 2:]
    tracker = Tracker()
    optimiser = torch.optim.Adam(tracker.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=STEPS)
    for rows in torch.randint(len(fixes), (STEPS, BATCH)):
        optimiser.zero_grad()
        (tracker(fixes[rows]) - truth[rows]).norm(dim=1).mean().backward()
        optimiser.step()
        schedule.step()
    errors = (tracker(fixes) - truth).norm(dim=1).detach().numpy()
    print("Deciles of the error in metres:", np.percentile(errors, range(0, 101, 10)).round())
    ports = {"input_names": ["fixes"], "output_names": ["position"]}
    batch = {"fixes": {0: "windows"}, "position": {0: "windows"}}
    torch.onnx.export(tracker, (fixes[:1],), TARGET, dynamo=False, dynamic_axes=batch, opset_version=17, **ports)


if __name__ == "__main__":
    main()
