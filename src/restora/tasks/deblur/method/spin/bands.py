"""Undo a spin in a whole photo, one band of rings at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import torch
from torch import Tensor
from torch.nn import functional as F

from restora.compute.parallel import parallel_map
from restora.tasks.deblur.method.fourier import fast_side
from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.method.spin.deconvolution import deconvolved

MAX_BAND_RINGS, OVERLAP = 96, 6
# Along a ring, noise buries whatever is finer than about this share of the blur, so it needs no more samples.
SAMPLES_PER_BLUR = 128
FADE_PX = 2  # The change fades out over this distance at the edge of what moved.
ROUNDS = 30


@dataclass(frozen=True)
class Unspun:
    image: Tensor  # (3, H, W) in [0, 1]
    # What the spin does not explain, in proportion to what undoing it has changed.
    misfit: float


@torch.inference_mode()
def unspin(
    image: Tensor,
    motion: RigidMotion,
    gamma: float,
    radius: float = math.inf,
    rounds: int = ROUNDS,
    progress: Callable[[float], None] = lambda done: None,
) -> Unspun:
    """Remove the rotation of `motion` from `image`, (3, H, W) in [0, 1], out to `radius` from its centre.

    Only the change is resampled, so the photo keeps its grain and whatever in it stood still.
    """
    x, y = offsets_from(motion.center, image)
    distances = torch.hypot(x, y[:, None]).flatten()
    nearest, farthest = (float(end) for end in distances.aminmax())
    first, last = int(nearest), math.ceil(min(farthest, radius + FADE_PX))
    bands = max(math.ceil((last - first) / MAX_BAND_RINGS), 1)
    edges, steps = [first + round((last - first) * n / bands) for n in range(bands + 1)], count(1)

    def change_of(band: int) -> tuple[Tensor, Tensor, Tensor]:
        """The indices of the band's pixels, their change, (3, N), and the sums that `deconvolved` gives."""
        inner, outer = edges[band : band + 2]
        start = max(inner - OVERLAP, 0)
        radii = torch.arange(start, outer + (OVERLAP if band < bands - 1 else 1), device=image.device).float()
        rings, seen = sampled(
            image, motion.center, radii, SAMPLES_PER_BLUR * 2 * math.pi / abs(motion.rotation)
        )
        change, squares = deconvolved(rings, seen, radii, motion.rotation, motion.start, gamma, rounds)
        pixels = ((inner <= distances) & (distances < outer + (band == bands - 1) / 2)).nonzero()[:, 0]
        turns = torch.atan2(y[pixels // len(x)], x[pixels % len(x)]) / (2 * math.pi) % 1
        angles, reach = change.shape[2], distances[pixels]
        places = torch.stack([(turns * angles + 2) / (angles + 3), (reach - start) / (len(radii) - 1)], 1)
        wrapped = F.pad(change, [2, 2], mode="circular")[None]
        found = F.grid_sample(wrapped, 2 * places[None, None] - 1, "bicubic", "border", align_corners=True)
        progress(next(steps) / bands)
        return pixels, found[0, :, 0] * moving_share(reach, radius), squares

    sums, result = image.new_zeros(2), image.clone(memory_format=torch.contiguous_format)
    for pixels, change, squares in parallel_map(change_of, range(bands), image.device.type == "cpu"):
        result.view(3, -1).index_add_(1, pixels, change)
        sums += squares
    unexplained, restored = sums.tolist()
    return Unspun(result.clamp_(0, 1), math.sqrt(unexplained / (restored + 1e-12)))


def moving_share(distances: Tensor, radius: float) -> Tensor:
    """1 at those `distances` from the centre that are within `radius`, and 0 a little beyond."""
    return ((radius - distances) / FADE_PX + 1).clamp_(0, 1)


def offsets_from(center: tuple[float, float], image: Tensor) -> tuple[Tensor, Tensor]:
    """How far the columns, (W,), and the rows, (H,), of `image` are from `center`."""
    height, width = image.shape[-2:]
    columns, rows = (torch.arange(side, device=image.device) for side in (width, height))
    return columns - center[0], rows - center[1]


def sampled(image: Tensor, center: tuple[float, float], radii: Tensor, most: float) -> tuple[Tensor, Tensor]:
    """Rings, (C, R, A), of `image`, (C, H, W), and where they lie within it, (R, A).

    A ring has about a sample for each pixel of the longest, or `most` samples that each are a mean along it.
    """
    around = max(2 * math.pi * float(radii[-1]), 16)
    angles = fast_side(math.ceil(min(0.8 * around, most)))
    each = max(round(around / angles), 1)
    turns = (torch.arange(angles * each, device=image.device) - (each - 1) / 2) * (
        2 * math.pi / (angles * each)
    )
    height, width = image.shape[1:]
    x = radii[:, None] * (turns.cos() * (2 / width)) + ((2 * center[0] + 1) / width - 1)
    y = radii[:, None] * (turns.sin() * (2 / height)) + ((2 * center[1] + 1) / height - 1)
    rings = F.grid_sample(
        image[None], torch.stack([x, y], 2)[None], "bicubic", "border", align_corners=False
    )[0]
    seen = (torch.maximum(x.abs(), y.abs()) <= 1).unflatten(1, (angles, each)).all(2)
    return rings.unflatten(2, (angles, each)).mean(3).clamp_(0, 1), seen
