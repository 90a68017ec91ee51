"""Haze-free scenes with depth: measured where a photo has it, and made up where it has none."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from recipes.dehaze.regions import segment
from recipes.photos import read_folder, split
from restora.tasks.dehaze.method.network import THUMBNAIL

SIDE = THUMBNAIL
LONGEST = 448
# The names are file stems, with an underscore for each space or other punctuation.
ALREADY_HAZY = Path(__file__).with_name("already_hazy.txt").read_text().splitlines()[1:]

Layout = tuple[np.ndarray, np.ndarray]  # A photo's regions, as labels, and which labels look like sky.


@dataclass(frozen=True)
class View:
    image: np.ndarray  # (SIDE, SIDE, 3) in [0, 1]
    depth: np.ndarray  # (SIDE, SIDE) in [0, 1]
    sky: np.ndarray  # (SIDE, SIDE), 1 where there is nothing behind the haze.


class Photo(NamedTuple):
    image: np.ndarray
    depth: np.ndarray | None  # Where it was measured.
    layout: Layout
    has_haze: bool


class Scenes:
    def __init__(self, photos: list[Photo]) -> None:
        self.photos = photos
        self.clear = [index for index, photo in enumerate(photos) if not photo.has_haze] or [0]
        self.haze_removed: dict[int, np.ndarray] = {}

    def draw(
        self, rng: np.random.Generator, haze_removed: bool = False, zoom: float = 1, any_photo: bool = False
    ) -> View:
        """Draw a random view.

        With `haze_removed`, the photo's own haze is removed first, since most landscapes have some.
        Photos with plenty of it are drawn only with `any_photo`.
        """
        index = (
            int(rng.integers(len(self.photos))) if any_photo else self.clear[rng.integers(len(self.clear))]
        )
        image, measured, layout, _ = self.photos[index]
        if haze_removed:
            if index not in self.haze_removed:
                self.haze_removed[index] = _remove_own_haze(image, *layout)
            image = self.haze_removed[index]
        if measured is not None:
            depth = measured[..., 0] / np.float32(255)
            sky = (depth > 0.99).astype(np.float32)
        else:
            depth, sky = _invent_depth(*layout, rng)
        wide, tall = rng.uniform(0.55, 1.15, 2).clip(max=1) / zoom
        left, top, mirror = rng.uniform(0, 1 - wide), rng.uniform(0, 1 - tall), rng.choice([-1, 1])

        def crop(array: np.ndarray) -> np.ndarray:
            height, width = array.shape[:2]
            part = array[
                round(top * height) : round((top + tall) * height),
                round(left * width) : round((left + wide) * width),
            ]
            return cv2.resize(part[:, ::mirror], (SIDE, SIDE))

        view = crop(image) / np.float32(255)
        # Blur comes from the lens or from resizing, so the network must not take it for haze.
        if rng.random() < 0.5:
            view = cv2.GaussianBlur(view, (3, 3), rng.uniform(0.4, 0.8))
        return View(_recolour(view, rng), crop(depth), crop(sky))


def read_scenes(folder: Path, cache: Path) -> tuple[Scenes, Scenes]:
    """Return the training and the held-out scenes. `NAME.depth.png` is `NAME.jpg`'s depth; brighter is farther."""
    images, photos = read_folder(folder), {}
    for path, image in images.items():
        if not path.stem.endswith(".depth"):
            scale = min(LONGEST / max(image.shape), 1)
            small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            photos[path] = Photo(
                small,
                images.get(path.with_suffix(".depth.png")),
                _cached_layout(small, cache),
                re.sub(r"[^\w-]", "_", path.stem) in ALREADY_HAZY,
            )
    training, held_out = split(photos)
    return Scenes(training), Scenes(held_out)


def smooth_noise(cells: int, rng: np.random.Generator, side: int = SIDE) -> np.ndarray:
    """(side, side), with a standard deviation near 1."""
    return cv2.resize(
        rng.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC
    )


def collage(far: View, near: View, rng: np.random.Generator, reach: float) -> View:
    """`near`, no deeper than `reach`, in front of `far` below a skyline of towers or hills."""
    if rng.random() < 0.5:
        outline = np.repeat(rng.normal(0, 0.13, 64), rng.integers(4, 30, 64))[:SIDE]
    else:
        outline = 0.1 * smooth_noise(4, rng)[0] + 0.015 * smooth_noise(30, rng)[0]
    edge = SIDE * (outline + rng.uniform(0.25, 0.55) + 0.3 * (1 - reach))
    mask = np.clip(np.arange(SIDE)[:, None] - edge, 0, 1).astype(np.float32)
    return View(
        cv2.blendLinear(near.image, far.image, mask, 1 - mask),
        mask * reach * (0.4 + 0.6 * near.depth) + (1 - mask) * np.maximum(far.depth, reach),
        far.sky * (1 - mask),
    )


def _cached_layout(image: np.ndarray, cache: Path) -> Layout:
    """Segmenting every photo takes a minute or so, which a resumed run need not spend again."""
    path = cache / f"{hashlib.sha256(image.tobytes()).hexdigest()[:16]}.npz"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (partial := path.with_suffix(".partial")).open("wb") as file:
            np.savez_compressed(file, *_layout(image))
        partial.replace(path)
    with np.load(path) as arrays:
        return arrays["arr_0"].astype(np.int16), arrays["arr_1"]


def _layout(image: np.ndarray) -> Layout:
    small = cv2.resize(image, (160, 160), interpolation=cv2.INTER_AREA)
    labels = segment(small, scale=250, min_pixels=120)
    rough = np.abs(cv2.Laplacian(small.mean(2), -1))
    area = np.bincount(labels.ravel())
    rows, roughness, red, blue = (
        np.bincount(labels.ravel(), x.ravel()) / area
        for x in (np.indices(labels.shape)[0], rough, small[..., 0], small[..., 2])
    )
    return labels, (rows < 70) & (roughness < 12) & (blue > 120) & (blue > red - 15)


def _remove_own_haze(image: np.ndarray, labels: np.ndarray, is_sky: np.ndarray) -> np.ndarray:
    """Take off the light that even the darkest pixels of a wide area have, outside the sky."""
    small = cv2.resize(image, labels.shape, interpolation=cv2.INTER_AREA) / np.float32(255)
    floor = cv2.morphologyEx(small, cv2.MORPH_OPEN, np.ones((25, 25)))
    darkest = floor.min(2, keepdims=True)
    veil = 0.85 * np.minimum(floor, 1.4 * darkest) * np.clip((0.7 - darkest) / 0.2, 0, 1)
    veil = cv2.GaussianBlur(veil * ~is_sky[labels, None], (0, 0), 1.5)
    veil = cv2.resize(veil, image.shape[1::-1])
    return np.clip((image - 255 * veil) / (1 - veil), 0, 255).astype(np.uint8)


def _invent_depth(
    labels: np.ndarray, is_sky: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The ground recedes upwards, and each region stands more or less where its foot is."""
    rows = np.indices(labels.shape)[0] / len(labels)
    foot = np.zeros(len(is_sky))
    np.maximum.at(foot, labels.ravel(), rows.ravel())  # NumPy has a fast path for one axis.
    upright = rng.uniform(0, 0.7, len(foot))[labels] * rng.random()
    height = (
        1
        - (upright * foot[labels] + (1 - upright) * rows)
        + rng.uniform(0, 0.15) * smooth_noise(4, rng, len(labels))
    )
    nearest = rng.uniform(0.05, 0.6)
    depth = nearest + (1 - nearest) * np.clip(height * rng.uniform(0.9, 1.4), 0, 1) ** rng.uniform(0.8, 2)
    sky = is_sky[labels].astype(np.float32)
    return cv2.GaussianBlur(np.maximum(depth, sky).astype(np.float32), (0, 0), 0.7), cv2.GaussianBlur(
        sky, (0, 0), 0.7
    )


def _recolour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary the colours, since the network could otherwise memorize a few hundred scenes."""
    saturation = rng.uniform(0.6, 1.15)
    mix = (saturation * np.eye(3) + (1 - saturation) / 3) * np.exp(
        rng.normal(0, 0.04, (3, 1)) + rng.normal(0, 0.06)
    )
    if rng.random() < 0.15:
        mix = mix[rng.permutation(3)]
    return cv2.pow(cv2.transform(image, mix).clip(0, 1), float(np.exp(rng.normal(0, 0.12))))
