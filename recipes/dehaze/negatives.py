"""Pictures without haze that share its signs: little contrast, no true black, or wide blank areas."""

import string
from dataclasses import replace

import cv2
import numpy as np

from recipes.dehaze.scenes import SIDE, View, collage, smooth_noise


def without_haze(view: View, rng: np.random.Generator) -> np.ndarray:
    """A picture, (SIDE, SIDE, 3) in [0, 1], that dehazing must leave alone."""
    kinds = (_as_it_is, _dim, _night, _pale, _wall, _snow, _document, _open_sky)
    image = kinds[rng.choice(len(kinds), p=[0.34, 0.22, 0.09, 0.1, 0.11, 0.04, 0.05, 0.05])](view, rng)
    if rng.random() < 0.45:
        image = blurred(image, rng)
    if rng.random() < 0.1:
        image = np.ascontiguousarray(np.rot90(image, int(rng.integers(1, 4))))
    # Film, matte looks and a sensor's noise floor lift the blacks a little.
    lift = np.float32(rng.uniform(0, 0.07) * (rng.random() < 0.5))
    return (image * (1 - lift) + lift * rng.uniform(0.6, 1, 3).astype(np.float32)).clip(0, 1)


def blurred(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Missed focus or camera shake. Both mix dark details with their surroundings, as haze seems to."""
    reach = float(np.exp(rng.uniform(0, 2.3)))
    if rng.random() < 0.3:
        return cv2.GaussianBlur(image, (0, 0), 0.45 * reach)
    turns = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.2, 32).cumsum()
    path = np.stack([np.cos(turns), np.sin(turns)]).cumsum(1) * reach / 16
    path = np.round(path - path.mean(1, keepdims=True)).astype(int)
    radius = np.abs(path).max()
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    np.add.at(kernel, tuple(path + radius), 1 / 32)
    return cv2.sqrt(cv2.filter2D(image * image, -1, kernel).clip(min=0))  # Light adds up linearly.


def _as_it_is(view: View, _: np.random.Generator) -> np.ndarray:
    return view.image


def _dim(view: View, rng: np.random.Generator) -> np.ndarray:
    """Underexposed, under lamps, with the shadows that a phone lifts."""
    return (
        cv2.pow(view.image, rng.uniform(0.65, 1.1)) * _lamp_colour(rng) * np.float32(rng.uniform(0.25, 0.85))
    )


def _night(view: View, rng: np.random.Generator) -> np.ndarray:
    image = cv2.pow(view.image, rng.uniform(1.2, 2.5)) * _lamp_colour(rng) * np.float32(rng.uniform(0.2, 0.8))
    image *= 1 - np.float32(rng.uniform(0.5, 1)) * view.sky[..., None]
    lamps = np.zeros_like(image)
    for x, y in rng.integers(SIDE, size=(rng.integers(12), 2)).tolist():
        cv2.circle(lamps, (x, y), int(rng.integers(1, 5)), (2 * _lamp_colour(rng) ** 2).tolist(), -1)
    return (image + 0.6 * cv2.GaussianBlur(lamps, (0, 0), 1) + cv2.blur(lamps, (15, 15)) / 3).clip(0, 1)


def _pale(view: View, rng: np.random.Generator) -> np.ndarray:
    """Overexposed or high-key, in washed-out colours."""
    image = cv2.pow(view.image, rng.uniform(0.65, 1)) * np.float32(rng.uniform(1, 1.4))
    return _desaturated(image.clip(max=1), rng.uniform(0, 1))


def _wall(view: View, rng: np.random.Generator) -> np.ndarray:
    """A plain, unevenly lit surface, with a few things on it or before it."""
    colour = np.float32(rng.uniform(0.3, 0.9)) * _lamp_colour(rng) ** np.float32(rng.uniform(-0.5, 1.2))
    image = colour * np.exp(rng.uniform(0, 0.04) * smooth_noise(int(rng.integers(20, 200)), rng))[..., None]
    for _ in range(rng.integers(4)):
        width, height = rng.integers(12, 130, 2).tolist()
        top, left = rng.integers(SIDE - height), rng.integers(SIDE - width)
        thing = cv2.resize(view.image, (width, height), interpolation=cv2.INTER_AREA)
        image[top : top + height, left : left + width] = thing * colour.max()
    return _unevenly_lit(image, rng)


def _snow(view: View, rng: np.random.Generator) -> np.ndarray:
    """Everything but the darkest things is covered, and keeps a trace of its shading."""
    grey = view.image.mean(2, keepdims=True)
    cover = ((grey - np.quantile(grey[::4, ::4], rng.uniform(0.05, 0.35))) * 14).clip(0, 1)
    snow = (rng.uniform(0.6, 0.85) + 0.2 * grey) * np.array([0.88, 0.94, 1], np.float32) ** np.float32(
        rng.random()
    )
    return (view.image + cover * (snow - view.image)).clip(0, 1)


def _document(_: View, rng: np.random.Generator) -> np.ndarray:
    """A photographed page, whose print turns grey at the size of a thumbnail."""
    page, size = np.zeros((2 * SIDE, 2 * SIDE), np.uint8), rng.uniform(0.25, 0.9)
    letters, margin = list(string.ascii_lowercase + " " * 6), int(rng.integers(10, 80))
    for row in range(margin, 2 * SIDE - margin, int(size * rng.uniform(30, 60))):
        line = "".join(rng.choice(letters, int(rng.uniform(0.3, 1) * 28 / size)))
        cv2.putText(page, line, (margin, row), cv2.FONT_HERSHEY_SIMPLEX, size, (255,), 1, cv2.LINE_AA)
    turn = cv2.getRotationMatrix2D((SIDE, SIDE), rng.normal(0, 4), 1)
    ink = cv2.resize(cv2.warpAffine(page, turn, page.shape), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    paper = np.float32(rng.uniform(0.5, 1)) * _lamp_colour(rng) ** np.float32(rng.random())
    return _unevenly_lit(paper * (1 - ink[..., None] * np.float32(rng.uniform(0.6, 1) / 255)), rng)


def _open_sky(view: View, rng: np.random.Generator) -> np.ndarray:
    """Mostly sky, blue or overcast, above a strip of clear ground."""
    rows = np.linspace(0, 1, SIDE, dtype=np.float32)[:, None, None]
    zenith = np.array([0.3, 0.52, 0.9], np.float32) ** np.float32(rng.uniform(0, 1.2))
    sky = zenith + rows * np.float32(rng.uniform(0.2, 0.8)) * (1 - zenith)
    clouds = sum(smooth_noise(cells, rng) * 3 / cells for cells in (4, 9, 20, 45)) + rng.uniform(-2.5, 0.5)
    sky = (sky + np.clip(clouds, 0, 1)[..., None] * (1 - sky)) * np.float32(rng.uniform(0.65, 1))
    return collage(replace(view, image=sky.astype(np.float32)), view, rng, rng.uniform(-0.4, 0.4)).image


def _lamp_colour(rng: np.random.Generator) -> np.ndarray:
    colour = np.array([1, 0.88, 0.68], np.float32) ** rng.uniform(-0.4, 1.2) * np.exp(rng.normal(0, 0.025, 3))
    return (colour / colour.max()).astype(np.float32)


def _unevenly_lit(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (image * np.exp(rng.uniform(0, 0.2) * smooth_noise(3, rng))[..., None]).clip(0, 1)


def _desaturated(image: np.ndarray, share: float) -> np.ndarray:
    return cv2.transform(image, (1 - share) * np.eye(3) + share / 3)
