"""Count what deblur decides for sharp photos, and for copies of them with a moving subject, shake or defocus."""

import argparse
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import torch

from recipes.photos import read_folder, through_jpeg
from restora.compute.models import pick_device
from restora.compute.pixels import to_planes
from restora.compute.runtime import Runtime
from restora.tasks.deblur.method.blind.diagnosis import diagnose
from restora.tasks.deblur.method.kernels import rasterise
from restora.tasks.deblur.step import BLIND_MODEL, COMPANIONS, Deblur

GAMMA = 2.2


def variants(photo: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The subject covers 4 to 20 % of the photo. Streaks are 6 to 25 px long, and discs 5 to 13 px wide."""
    light, (height, width, _) = (photo / np.float32(255)) ** GAMMA, photo.shape
    shift = rng.uniform(6, 25) * torch.linspace(-0.5, 0.5, 100) * np.exp(2j * np.pi * rng.random())
    streak = rasterise(torch.view_as_real(shift)[None] - 15, torch.full((100,), 0.01), 31, 31)[0].numpy()
    disc = np.clip(rng.uniform(3, 7) - np.hypot(*np.mgrid[-7:8, -7:8]), 0, 1)
    radius = round((rng.uniform(0.04, 0.2) * height * width / np.pi) ** 0.5)
    cover = np.zeros_like(light)
    cv2.circle(cover, (width // 2, height // 2), radius, (1, 1, 1), -1)
    subject, swept = (cv2.filter2D(x, -1, streak) for x in (cover * light[::-1, ::-1], cover))
    blurred = {
        "A moving subject": subject + (1 - swept) * light,
        "Shake": cv2.filter2D(light, -1, streak),
        "Missed focus": cv2.filter2D(light, -1, disc / disc.sum()),
    }
    noisy = {name: x.clip(0) ** (1 / GAMMA) + rng.normal(0, 0.005, x.shape) for name, x in blurred.items()}
    saved = {
        name: through_jpeg((255 * x.clip(0, 1)).round().astype(np.uint8), 92) for name, x in noisy.items()
    }
    return {"As they are": photo} | saved


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m recipes.blind.calibrate", description=__doc__)
    parser.add_argument(
        "photos", type=Path, help="a folder of sharp photos that the model was not trained on"
    )
    photos = read_folder(parser.parse_args().photos)
    model = Runtime(pick_device()).bundled_model("deblur", Deblur.warm_up, COMPANIONS)
    network, rng = model.companions[BLIND_MODEL].network, np.random.default_rng(0)
    counts: dict[str, Counter[str]] = {}
    for photo in photos.values():
        for name, pixels in variants(photo, rng).items():
            counts.setdefault(name, Counter())[diagnose(network, to_planes(pixels), lambda: None).kind] += 1
    print("| Photos | Left alone | Motion | Defocus |\n| --- | --- | --- | --- |")
    for name, found in counts.items():
        print(f"| {name} | {found['none']} | {found['motion']} | {found['defocus']} |")


if __name__ == "__main__":
    main()
