"""Adding haze to a view: by the textbook, and as cameras record it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from recipes.dehaze.scenes import SIDE, View, smooth_noise
from recipes.photos import through_jpeg

# Airlight colours beside grey: blue distance, yellow smog, sunset or street light, green dusk.
HUES = np.array([[0.72, 0.85, 1.0], [1.0, 0.9, 0.62], [1.0, 0.75, 0.58], [0.6, 0.95, 1.0]], np.float32)


@dataclass(frozen=True)
class Pair:
    hazy: np.ndarray  # (SIDE, SIDE, 3) in [0, 1]
    clear: np.ndarray
    transmission: np.ndarray  # (SIDE, SIDE)
    airlight: np.ndarray  # (SIDE, SIDE, 3); of no meaning where there is no haze.


def white_haze(view: View, thickness: np.ndarray, airlight: float) -> Pair:
    """The textbook model: even grey airlight, mixed into the stored values."""
    t = np.exp(-thickness).astype(np.float32)
    return Pair(
        (view.image - np.float32(airlight)) * t[..., None] + np.float32(airlight),
        view.image,
        t,
        np.full_like(view.image, airlight),
    )


def even_haze(view: View, rng: np.random.Generator) -> Pair:
    """Textbook haze that follows depth only loosely, over a view that may keep some aerial perspective."""
    image = _with_aerial_perspective(view, rng) if rng.random() < 0.7 * view.sky.any() else view.image
    view = replace(view, image=_as_developed(image, rng))
    depth = cv2.GaussianBlur(view.depth, (0, 0), rng.uniform(1, 6))
    relief = rng.uniform(0, 1.1) * (depth - depth.mean()) + rng.uniform(0, 0.2) * smooth_noise(4, rng)
    return white_haze(view, np.exp(rng.uniform(-1.8, -0.2) + relief), min(rng.uniform(0.79, 1.03), 1))


def _with_aerial_perspective(view: View, rng: np.random.Generator) -> np.ndarray:
    """Even on a clear day the distance fades into the horizon, while the foreground and the zenith do not."""
    nearest = view.depth.min()
    far = cv2.pow((view.depth - nearest) / (1.001 - nearest), rng.uniform(1.5, 3.5)) * (1 - view.sky)
    glow = cv2.resize(cv2.blur(cv2.resize(far, (32, 32)), (21, 7)), (SIDE, SIDE))
    t = np.exp(np.float32(-rng.uniform(0, 0.8)) * (far + 1.5 * glow * view.sky))[..., None]
    horizon = HUES[rng.choice(3, p=[0.6, 0.2, 0.2])] ** np.float32(rng.uniform(0, 0.7))
    horizon *= np.float32(rng.uniform(0.65, 0.9))
    return (view.image - horizon) * t + horizon


def _as_developed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A camera gives a clear scene nearly the whole range of tones, which a recoloured crop of it has lost."""
    sample = image[::3, ::3]
    darkest, brightest = np.quantile(sample, [0.0005, 0.995]).astype(np.float32)
    black = min(darkest, np.float32(0.2)) * np.float32(rng.random() ** 0.35)
    white = 1 - min(1 - brightest, np.float32(0.2)) * np.float32(rng.random())
    return ((image - black) / (white - black)).clip(0, 1)


def real_haze(view: View, rng: np.random.Generator, smoke: bool = False) -> Pair:
    """Coloured, dim and uneven airlight, patchy density, and a camera that exposes for the haze.

    `smoke` starts at the lens, is patchier, and is lit as the things near it are, often from one side.
    """
    patchy = np.exp(rng.uniform(0, 0.45 if smoke else 0.3) * smooth_noise(int(rng.integers(3, 7)), rng))
    # The foreground may be free of haze.
    clear_air = np.float32(rng.uniform(0.2, 0.55) * (rng.random() < 0.4))
    depth = np.maximum((view.depth - clear_air) / (1 - clear_air), 0.1 * view.depth)
    thickness = np.float32(np.exp(rng.uniform(-0.4, 1.1)) * (1 + clear_air)) * depth * patchy
    if smoke:
        even = np.float32(rng.uniform(0.1, 0.8))
        thickness = np.float32(np.exp(rng.uniform(-0.6, 1.05))) * (even + (1 - even) * view.depth) * patchy
    elif rng.random() < 0.75:
        thickness += 6 * view.sky
    t = np.exp(-thickness)[..., None]
    hue = HUES[rng.choice(4, p=[0.45, 0.27, 0.18, 0.1])] ** np.float32(
        1.3 * rng.random() ** (3 if smoke else 1.5)
    )
    airlight = hue * np.float32(0.38 + 0.58 * rng.random() ** 0.75) * _unevenness(rng)
    # A scene is lit by the same light that the haze scatters, in part.
    scene = view.image * (airlight / hue) ** np.float32(
        rng.uniform(0.05, 0.5) if smoke else rng.uniform(0.2, 0.9)
    )
    if smoke or rng.random() < 0.25:
        airlight = airlight * _glow(view.image, rng)
    if smoke and rng.random() < 0.6:
        airlight = (airlight * _side_light(rng)).clip(max=1.05)
    cast = hue ** np.float32(rng.uniform(0, 0.35))
    scene = scene * cast  # Half of the cast belongs to the scene, and half goes with the haze.
    lit = scene * cast * np.float32(rng.uniform(0.85, 1.1))
    gamma = float(rng.choice([1, 1.6, 2.2]))
    if gamma > 1:
        t = t ** np.float32(0.75)  # The same haze looks thicker in linear light.
    # Fine particles scatter blue most, so the haze's colour changes with its depth.
    blueness = rng.uniform(-0.05, 0.35) * (rng.random() < 0.6)
    hazy = _add_haze(lit, airlight, np.dstack([cv2.pow(t, 1 + blueness * k) for k in (-1, 0, 1)]), gamma)
    # Detail that the haze has almost erased cannot be restored, so the target stays hazy there, and sky is
    # kept.
    left = t * np.clip(t / (t * t + 0.008), 1.25, None)
    clear = _add_haze(scene, airlight, np.minimum(left, 1), 1)
    clear = _brighten(clear, float(hazy.mean()))
    if rng.random() < 0.25:  # People deepen the blacks of hazy photos, which hides the haze's usual sign.
        curve = np.float32(rng.uniform(0.3, 1))
        hazy, clear = (x + curve * x * (1 - x) * (2 * x - 1) for x in (hazy, clear))
    return Pair(hazy, clear, (t / np.minimum(left, 1))[..., 0], airlight)


def _brighten(clear: np.ndarray, before: float) -> np.ndarray:
    """Removing haze darkens a photo. Restore most of the loss, by a curve that keeps black and white fixed."""
    bulge = clear * (1 - clear * np.sqrt(clear))
    lift = 0.8 * (before - clear.mean() - 0.025) / (bulge.mean() + 1e-3)
    return clear + np.float32(np.clip(lift, 0, 0.66)) * bulge


def _glow(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A factor on the airlight: haze scatters the light of what is near it, so it is brighter by a window."""
    near = cv2.GaussianBlur(
        cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA), (0, 0), rng.uniform(2, 7)
    )
    near = 0.5 * near + 0.5 * near.mean(2, keepdims=True) + 0.15
    return cv2.resize((near / near.mean()) ** np.float32(rng.uniform(0, 0.55)), (SIDE, SIDE))


def _side_light(rng: np.random.Generator) -> np.ndarray:
    """A factor, (SIDE, SIDE, 1), on the airlight: smoke is brightest by a window that is out of the frame."""
    y, x = np.indices((SIDE, SIDE, 1), np.float32)[:2] / SIDE - 0.5
    across = np.float32(rng.choice([-1, 1])) * x + np.float32(rng.uniform(-0.6, 0.3)) * y
    return np.exp(np.float32(rng.uniform(0.15, 0.9)) * across)


def _unevenness(rng: np.random.Generator) -> np.ndarray:
    """A factor, (SIDE, SIDE, 3), on the airlight: a slope, patches, and now and then the sun or a lamp."""
    y, x = np.indices((32, 32), np.float32) / 32
    amount = rng.random() ** 2
    level = amount * (rng.uniform(-0.2, 2.8) * (0.3 - y) + 0.12 * smooth_noise(3, rng, 32))
    if rng.random() < 0.25:
        distance = np.hypot(x - rng.random(), y - rng.uniform(0, 0.6))
        level += rng.uniform(0.2, 0.7) * np.exp(-distance / rng.uniform(0.05, 0.3))
    colour = 1 + rng.normal(0, 0.12, 3)
    tints = rng.uniform(0, 0.025) * np.dstack([smooth_noise(3, rng, 32) for _ in range(3)])
    return cv2.resize(np.exp(level[..., None] * colour + tints).astype(np.float32), (SIDE, SIDE))


def _add_haze(scene: np.ndarray, airlight: np.ndarray, t: np.ndarray, gamma: float) -> np.ndarray:
    light = cv2.pow(airlight, gamma)
    return cv2.pow((cv2.pow(scene, gamma) - light) * t + light, 1 / gamma).clip(0, 1)


def record(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.3:
        image = image + rng.standard_normal((SIDE, SIDE, 1), np.float32) * np.float32(rng.uniform(0, 0.006))
    stored = cv2.convertScaleAbs(image.clip(min=0), alpha=255)
    if rng.random() < 0.3:
        stored = through_jpeg(stored, int(rng.integers(75, 98)))
    return stored / np.float32(255)
