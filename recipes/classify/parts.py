"""Generated machine parts, their defects, and the frames that a camera on an inspection line would take of them."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

SIDE = 192
KINDS = ("gear", "fan", "flange", "nut")
DEFECTS = ("missing hole", "extra hole", "broken tooth", "chip", "stain")
COLUMNS, ROWS = np.meshgrid(*[np.linspace(-0.5, 0.5, SIDE, dtype=np.float32)] * 2)
RADII, ANGLES = np.hypot(COLUMNS, ROWS), np.arctan2(ROWS, COLUMNS)

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Part:
    """Lengths are shares of the picture's side."""

    kind: str
    count: int  # Of teeth, blades or sides.
    radius: float
    root: float  # Where the teeth or blades start, as a share of the radius.
    bore: float
    holes: int
    hole_radius: float
    sweep: float  # How far the blades curve, in radians.
    colour: Colour


@dataclass(frozen=True)
class Conditions:
    """The worst of each nuisance. A frame draws its own from within these."""

    noise: float = 0.005
    exposure: float = 0.0  # As shares of the stored values.
    shading: float = 0.0  # From the middle to the edge of the frame.
    white_balance: float = 0.0
    offset: float = 0.01  # Of the part from the middle, as a share of the side.
    zoom: float = 0.0
    jpeg_quality: int = 95
    belt: float = 0.0  # The contrast of the still background's texture.


def random_part(rng: np.random.Generator) -> Part:
    kind = KINDS[rng.integers(len(KINDS))]
    counts = {"gear": (8, 25), "fan": (3, 10), "flange": (1, 2), "nut": (4, 9)}[kind]
    tint = rng.uniform(0.7, 1, 3) if rng.random() < 0.4 else np.ones(3)
    red, green, blue = (rng.uniform(0.5, 0.8) * tint).tolist()
    return Part(
        kind=kind,
        count=int(rng.integers(*counts)),
        radius=rng.uniform(0.3, 0.4),
        root=rng.uniform(0.25, 0.4) if kind == "fan" else rng.uniform(0.7, 0.85),
        bore=rng.uniform(0.12, 0.18) if kind == "nut" else rng.uniform(0.03, 0.06),
        holes=int(rng.integers(2, 7)) if kind in ("gear", "flange") else 0,
        hole_radius=rng.uniform(0.025, 0.042),
        sweep=rng.uniform(-0.6, 0.6) if kind == "fan" else 0.0,
        colour=(red, green, blue),
    )


def sibling(part: Part, rng: np.random.Generator) -> Part:
    """A part that differs only in its number of teeth, blades, sides or holes."""
    more = int(rng.integers(1, 5 if part.kind == "gear" else 3))
    if part.kind == "flange":
        return replace(part, holes=part.holes + more)
    return replace(part, count=part.count + more)


def defects_of(part: Part) -> list[str]:
    lacks = {"missing hole": not part.holes, "broken tooth": part.kind in ("flange", "nut")}
    return [defect for defect in DEFECTS if not lacks.get(defect)]


def draw(part: Part, rng: np.random.Generator, defect: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The part's colours, (SIDE, SIDE, 3), and the share of each pixel that it covers, (SIDE, SIDE, 1)."""
    pitch = 2 * math.pi / part.count
    turns = (ANGLES - part.sweep * RADII / part.radius) / pitch
    from_tooth = np.abs(turns - np.round(turns)) * pitch
    depth = part.radius - RADII  # Every shape is a distance to its outline, which is positive inside.
    if part.kind == "nut":
        depth = part.radius * math.cos(pitch / 2) - RADII * np.cos(from_tooth)
    elif part.kind != "flange":
        teeth = np.minimum(depth, (0.22 * pitch - from_tooth) * RADII)
        if defect == "broken tooth":
            teeth[(np.round(turns) == 0) & (part.radius * (0.3 + 0.7 * part.root) < RADII)] = -1
        depth = np.maximum(teeth, part.root * part.radius - RADII)
    depth = np.minimum(depth, RADII - part.bore)
    for hole in range(defect == "missing hole", part.holes):
        place = 0.66 * part.root * part.radius * np.exp(2j * math.pi * hole / part.holes)
        depth = np.minimum(depth, np.hypot(COLUMNS - place.real, ROWS - place.imag) - part.hole_radius)
    colours = np.full((SIDE, SIDE, 3), part.colour, np.float32)
    if defect in ("extra hole", "chip", "stain"):
        on_outline = (np.abs(depth) < 0.004) & (part.radius / 2 < RADII)
        at = rng.choice(
            np.flatnonzero(on_outline if defect == "chip" else depth > min(0.03, 0.8 * depth.max()))
        )
        distance = np.hypot(COLUMNS - COLUMNS.flat[at], ROWS - ROWS.flat[at])
        if defect == "stain":
            colours *= 1 - 0.5 * np.clip((0.05 - distance) * 50, 0, 1)[..., None]
        else:
            depth = np.minimum(depth, distance - (0.04 if defect == "chip" else 0.03))
    return colours, np.clip(depth * SIDE + 0.5, 0, 1).astype(np.float32)[..., None]


def photograph(
    drawn: tuple[np.ndarray, np.ndarray], spin: float, conditions: Conditions, rng: np.random.Generator
) -> np.ndarray:
    """A frame, (SIDE, SIDE, 3) uint8, of a part that spins through `spin` radians, at any angle on a still belt."""

    def within(limit: float, count: int = 1) -> np.ndarray:
        return rng.uniform(-limit, limit, count).astype(np.float32)

    colours, cover = drawn
    middle, moved = (SIDE - 1) / 2, SIDE * within(conditions.offset, 2)
    pose = cv2.getRotationMatrix2D(
        (middle, middle), rng.uniform(0, 360), 1 + float(within(conditions.zoom)[0])
    )
    pose[:, 2] += moved
    layer = cv2.warpAffine(
        np.dstack([colours**2.2 * cover, cover]), pose, (SIDE, SIDE), flags=cv2.INTER_CUBIC
    )
    layer = spun(layer, spin, (moved + middle).tolist()).clip(0, 1)
    grain = (cv2.resize(rng.standard_normal((n, n), np.float32), (SIDE, SIDE)) for n in (24, 48, 96))
    belt = (0.17 + conditions.belt * sum(grain, np.zeros_like(RADII)) / 1.2).clip(0.01)[..., None]
    frame = (layer[..., :3] + (1 - layer[..., 3:]) * belt**2.2) ** (1 / 2.2)
    across, down, vignette = within(conditions.shading, 3)
    frame *= (1 + 2 * (across * COLUMNS + down * ROWS) - 2 * abs(vignette) * RADII**2)[..., None]
    frame *= (1 + within(conditions.exposure)) * (1 + within(conditions.white_balance, 3))
    frame += conditions.noise * rng.standard_normal(frame.shape, np.float32)
    pixels = np.rint(255 * frame.clip(0, 1)).astype(np.uint8)
    coded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, conditions.jpeg_quality])[1]
    return np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR_RGB))


def spun(image: np.ndarray, spin: float, center: list[float]) -> np.ndarray:
    """The mean of 64 views of `image` as it turns through `spin`. Three passes of four views each give them all."""
    for share in (1, 1 / 4, 1 / 16) if spin else ():
        angles = np.degrees(spin * share) * (np.arange(4) - 1.5) / 4
        matrices = (cv2.getRotationMatrix2D(center, angle, 1) for angle in angles)
        views = [
            cv2.warpAffine(image, x, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT) for x in matrices
        ]
        image = (views[0] + views[1] + views[2] + views[3]) / 4
    return image
