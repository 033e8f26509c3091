"""Draws simulated photographs of four road signs, in a folder for each."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIGNS = ("give_way", "keep_ahead", "no_entry", "priority")
SIDE, DRAWN_SIDE = 48, 192  # pixels; a sign is drawn larger, for smooth edges
RED, BLUE, YELLOW, WHITE = (200, 30, 35), (25, 80, 180), (240, 195, 30), (240, 240, 240)


def _sign(name: str) -> Image.Image:
    sign = Image.new("RGBA", (DRAWN_SIDE, DRAWN_SIDE))
    pen, middle = ImageDraw.Draw(sign), (96, 96)
    if name == "give_way":
        pen.regular_polygon((96, 84, 84), 3, rotation=180, fill=RED)
        pen.regular_polygon((96, 84, 52), 3, rotation=180, fill=WHITE)
    elif name == "keep_ahead":
        pen.circle(middle, 70, fill=BLUE)
        pen.polygon([(96, 42), (128, 88), (107, 88), (107, 146), (85, 146), (85, 88), (64, 88)], fill=WHITE)
    elif name == "no_entry":
        pen.circle(middle, 70, fill=RED)
        pen.rectangle((44, 83, 148, 109), fill=WHITE)
    else:
        pen.regular_polygon((*middle, 80), 4, rotation=45, fill=WHITE)
        pen.regular_polygon((*middle, 52), 4, rotation=45, fill=YELLOW)
    return sign


def photograph(name: str, random: np.random.Generator) -> Image.Image:
    """Before a blotchy background, a little askew, by daylight and with a sensor's noise."""
    blotches = Image.fromarray(random.integers(60, 190, (3, 3, 3), np.uint8))
    scene = blotches.resize((DRAWN_SIDE, DRAWN_SIDE), Image.Resampling.BICUBIC)
    across, down = random.integers(-14, 15, 2).tolist()
    sign = _sign(name).rotate(random.uniform(-10, 10), translate=(across, down))
    scene.paste(sign, mask=sign)
    pixels = np.asarray(scene.reduce(DRAWN_SIDE // SIDE)) * random.uniform(0.7, 1.05)
    return Image.fromarray(random.normal(pixels, 4).clip(0, 255).astype(np.uint8))


def generate(folder: Path) -> None:
    random = np.random.default_rng(1)
    for name in SIGNS:
        (folder / "signs" / name).mkdir(parents=True)
        for number in range(50):
            photograph(name, random).save(folder / "signs" / name / f"{number:02}.png")
