"""Scenes in layers, for focus stacks. They wrap round at their edges, so blurring them needs no margin."""

from dataclasses import dataclass

import cv2
import numpy as np

from recipes.photos import MIN_SIDE, Photos


@dataclass(frozen=True)
class Scene:
    """Layers from far to near."""

    light: np.ndarray  # (layers, 3, side, side). It exceeds 1 where the sensor will clip.
    cover: np.ndarray  # (layers, 1, side, side)
    gamma: float  # Stored values are light to the power of 1 / gamma.


def draw_objects(photos: Photos, side: int, rng: np.random.Generator) -> Scene:
    """Separate objects that hide each other. The near ones are often bright and strongly coloured."""
    softness, gamma = _softness(rng), 2.2 if rng.random() < 0.85 else 1.0
    textures, masks = [], [np.ones((side, side), np.float32)]
    for layer in range(rng.integers(2, 5)):
        texture = _texture(photos, side, softness, 0.3, rng)
        if rng.random() < 0.45:
            tint = rng.permutation([1, rng.uniform(0.2, 1), rng.uniform(0.05, 0.6)])
            level = rng.uniform(0.45, 1) if layer else rng.uniform(0.15, 0.7)
            texture = texture * (tint * level / (texture.mean((0, 1)) + 0.08)).astype(np.float32)
            texture = np.minimum(texture, np.float32(rng.uniform(1, 1.5)))
        if layer and rng.random() < 0.3:  # Only a part of the object is lit.
            texture = texture * (0.6 + 0.8 * _noise(side, 2 + side // 40, rng)).clip(0.15, 1)[..., None]
        textures.append(_lit(texture, gamma, softness, rng))
        if layer:
            mask = cv2.GaussianBlur(_shape(side, rng), (0, 0), max(softness, 0.4))
            masks.append(np.asarray(mask, np.float32))
    return Scene(np.stack(textures), np.stack(masks)[:, None], gamma)


def draw_surface(photos: Photos, side: int, rng: np.random.Generator) -> Scene:
    """One photo whose regions lie at different depths, as in the paper. Its one texture serves every layer."""
    softness, gamma = _softness(rng), float(rng.choice([1.0, 2.2]))
    texture = _texture(photos, side, softness, 0.1, rng)
    relief, count = _noise(side, int(rng.integers(2, 3 + side // 64)), rng), int(rng.integers(2, 6))
    if rng.random() < 0.35:  # Depth changes at the photo's own edges.
        relief = 0.3 * relief + 8 * cv2.GaussianBlur(texture[..., 1], (0, 0), rng.uniform(1, 4))
    steps = [-np.inf, *np.quantile(relief[::8, ::8], np.arange(1, count) / count)]
    cover = np.stack([relief > step for step in steps]).astype(np.float32)
    return Scene(_lit(texture, gamma, softness, rng)[None], cover[:, None], gamma)


def draw_specks(side: int, rng: np.random.Generator) -> np.ndarray:
    """The cover, (side, side), of a few small, sharp things."""
    cover = np.zeros((side, side), np.float32)
    for _ in range(rng.integers(1, 7)):
        start = rng.integers(0, side, 2)
        end = start + rng.normal(0, 6, 2).astype(int)
        cv2.line(cover, start.tolist(), end.tolist(), (1,), int(rng.integers(1, 7)))
    return cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.3, 0.8))


def _softness(rng: np.random.Generator) -> float:
    """No lens is sharp to the pixel, and a macro lens is far from it."""
    return float(np.exp(rng.uniform(-0.9, 0.9))) * (rng.random() < 0.4)


def _texture(
    photos: Photos, side: int, softness: float, plain_share: float, rng: np.random.Generator
) -> np.ndarray:
    texture = photos.crop(min(side, MIN_SIDE), rng)
    texture = cv2.copyMakeBorder(texture, 0, side - len(texture), 0, side - len(texture), cv2.BORDER_REFLECT)
    if not softness and rng.random() < 0.15:  # Grass and gravel, which look like noise.
        grain = cv2.blur(rng.standard_normal((side, side), np.float32), (1, int(rng.integers(1, 8))))
        grain = np.rot90(grain / grain.std(), int(rng.integers(2)))
        texture = texture * (1 + np.float32(rng.uniform(0.08, 0.35)) * grain[..., None])
    if softness:
        texture = cv2.GaussianBlur(texture, (0, 0), softness)
    if rng.random() < 0.5:  # A sensor's mosaic resolves colour less finely than a reduced photo shows it.
        grey = cv2.transform(texture, np.full((3, 3), 1 / 3, np.float32))
        texture = grey + cv2.GaussianBlur(texture - grey, (0, 0), rng.uniform(0.6, 1.5))
    if rng.random() < plain_share:  # A backdrop, or a smooth product.
        level = (rng.uniform(0.02, 0.98) * (1 - rng.random() * rng.random(3))).astype(np.float32)
        texture = level + np.float32(0.4 * rng.random() ** 2) * (texture - texture.mean())
    return np.maximum(texture, 0, dtype=np.float32)


def _lit(texture: np.ndarray, gamma: float, softness: float, rng: np.random.Generator) -> np.ndarray:
    """The light, (3, side, side), of `texture`. Its glints outshine the sensor, and blur into discs with rims."""
    light, side = np.ascontiguousarray(texture.transpose(2, 0, 1)) ** np.float32(gamma), len(texture)
    if rng.random() < 0.12:
        light += np.float32(rng.uniform(2, 20)) * np.maximum(light - np.quantile(light[:, ::4, ::4], 0.99), 0)
    if rng.random() < 0.15:
        glints = np.zeros((side, side), np.float32)
        for _ in range(rng.integers(1, side // 12)):
            start = rng.integers(0, side, 2)
            end = start + (rng.normal(0, 6, 2) * rng.random() ** 2).astype(int)
            cv2.line(
                glints, start.tolist(), end.tolist(), (np.exp(rng.uniform(0, 3.7)),), int(rng.integers(1, 6))
            )
        tint = (1 - 0.6 * rng.random() * rng.random((3, 1, 1))).astype(np.float32)
        light += tint * cv2.GaussianBlur(glints, (0, 0), max(softness, 0.6))
    return np.roll(light, rng.integers(side, size=2) * (rng.random() < 0.3), (1, 2))


def _shape(side: int, rng: np.random.Generator) -> np.ndarray:
    kind, mask = rng.random(), np.zeros((side, side), np.float32)
    if kind < 0.35:
        rough = rng.random() ** 2 * 0.3 * _noise(side, int(rng.integers(6, 30)), rng)
        mask[_noise(side, int(rng.integers(2, 6)), rng) + rough > rng.uniform(0, 0.7)] = 1
    elif kind < 0.65:
        corners = rng.integers(-side // 4, side * 5 // 4, (int(rng.integers(3, 6)), 2))
        cv2.fillPoly(mask, [corners], (1,))
    if kind > 0.55:  # Hairs, stems, wires and pins.
        for _ in range(rng.integers(1, 5)):
            start, end = rng.integers(0, side, (2, 2)).tolist()
            cv2.line(mask, start, end, (1,), int((side / 4) ** rng.random() ** 0.6))
    return mask


def _noise(side: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    """A smooth random field that wraps round."""
    coarse = np.pad(rng.standard_normal((cells, cells), np.float32), 2, mode="wrap")
    scale = cells / side
    matrix = np.array([[scale, 0, 1 + rng.random()], [0, scale, 1 + rng.random()]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.GaussianBlur(cv2.warpAffine(coarse, matrix, (side, side), flags=flags), (5, 5), 0)
