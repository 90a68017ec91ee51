"""Photos with a known fault or with none, at the sizes that people send."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch

from recipes.blind.draws import Draws
from recipes.blind.optics import INSTANTS, NODES, draw_discs, draw_motion
from recipes.blind.scenes import subject_cover
from recipes.photos import through_jpeg
from restora.tasks.deblur.method.kernels import rasterise

GAMMA = 2.2
BLURRED = {"Shake": "motion", "Moving subject": "motion", "Missed focus": "defocus"}
KINDS = ("Sharp", "Dim", "Soft background", "Followed subject", "Hazy", *BLURRED)
LENGTHS_PX = (4, 48)  # Of a streak. A disc is half as wide.
HAZE_THICKNESSES = (0.03, 1.5)  # Optical depths, at the top of the photo.
REACH = 60
ONE = Draws(1, torch.device("cpu"))


class Case(NamedTuple):
    photo: np.ndarray
    sharp: np.ndarray
    length_px: float


def scene_of(photos: Sequence[np.ndarray]) -> np.ndarray:
    """A square number of photos side by side, each cut to the size of the smallest."""
    height, width = np.min([photo.shape[:2] for photo in photos], 0)
    across = math.isqrt(len(photos))
    cut = [photo[:height, :width] for photo in photos]
    return np.vstack([np.hstack(cut[at : at + across]) for at in range(0, len(cut), across)])


def draw_case(scene: np.ndarray, kind: str, seed: int) -> Case:
    """`scene` as a camera saves it, with noise and as a JPEG."""
    torch.manual_seed(seed)
    light = cv2.pow(scene / np.float32(255), GAMMA) * (0.08 if kind == "Dim" else 1)
    length = float(ONE.log_uniform(*LENGTHS_PX)) if kind in BLURRED else 0.0
    seen = light
    if kind == "Shake":
        seen = cv2.filter2D(light, -1, _streak(length))
    elif kind == "Missed focus":
        seen = cv2.filter2D(light, -1, _disc(length := max(length / 2, 3)))
    elif kind == "Moving subject":
        cover, streak = _cover(scene), _streak(length)
        subject, swept = (cv2.filter2D(x, -1, streak) for x in (cover * light[::-1, ::-1], cover))
        seen, light = subject + (1 - swept) * light, cover * light[::-1, ::-1] + (1 - cover) * light
    elif kind == "Soft background":
        cover, behind = _cover(scene), cv2.filter2D(light, -1, _disc(float(ONE.log_uniform(5, 28))))
        seen = light = cover * light[::-1, ::-1] + (1 - cover) * behind
    elif kind == "Followed subject":
        cover, behind = _cover(scene, central=True), cv2.filter2D(light, -1, _streak(30))
        seen = light = cover * light[::-1, ::-1] + (1 - cover) * behind
    elif kind == "Hazy":
        depth = np.linspace(1, 0.4, len(scene), dtype=np.float32)[:, None, None]
        through = np.exp(-depth * float(ONE.log_uniform(*HAZE_THICKNESSES)))
        seen = light * through + float(ONE.uniform(0.45, 0.9)) * (1 - through)
    noise = np.float32(ONE.log_uniform(0.002, 0.015).item()) * torch.randn(scene.shape).numpy()
    return Case(through_jpeg(_stored(seen, noise), int(ONE.uniform(75, 98))), _stored(light, 0), length)


def _stored(light: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    return cv2.convertScaleAbs((cv2.pow(light.clip(0), 1 / GAMMA) + noise).clip(0), alpha=255)


def _streak(length: float) -> np.ndarray:
    path = draw_motion(ONE)[..., NODES // 2, NODES // 2]
    path = path - path.mean(1)
    path = (path * length / (12 * path.square().sum(2).mean()).sqrt()).clamp(1 - REACH, REACH - 1)
    return rasterise(path - REACH, torch.full((INSTANTS,), 1 / INSTANTS), *[2 * REACH + 1] * 2)[0].numpy()


def _disc(diameter: float) -> np.ndarray:
    return draw_discs(torch.full((1, 1, 1, 1), diameter / 2), ONE)[0].numpy()


def _cover(scene: np.ndarray, central: bool = False) -> np.ndarray:
    """A subject that covers 5 to 40 % of the scene."""
    while True:
        cover = subject_cover(256, ONE)[0, 0].numpy()
        if 0.05 < cover.mean() < 0.4 and (not central or cover[85:171, 85:171].mean() > 0.9):
            return cv2.resize(cover, scene.shape[1::-1])[..., None].repeat(3, 2)
