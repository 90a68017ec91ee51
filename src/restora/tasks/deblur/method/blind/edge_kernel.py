"""A blur kernel from the photo alone, coarse to fine (after Cho and Lee 2009, and Xu et al. 2013).

Each round guesses the sharp picture as flat areas with steep edges, and then finds the kernel that
turns those edges into the photo's.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from restora.compute.constants import constant
from restora.heartbeat import heartbeat
from restora.tasks.deblur.method.blind.kernel_fit import best_kernels, transfer
from restora.tasks.deblur.method.fourier import power_of, roughness

STEP = 2**0.5
COARSEST_PX = 40  # The shorter side at the first level.
WINDOW = 448  # The most that a level looks at, a side.
ROUNDS = 4
FIT_ROUNDS = 20  # Each fit starts from the kernel of the round before.
GROWTH = 2  # Pixels a round. With more room, the kernel fills with the scene's own echoes.
FAINT, CLEAR = 0.04, 0.09  # Shares of its peak. What is faint counts only near what is clear.
ISLAND = 0.1
FIRST_COST, LAST_COST = 4e-3, 4e-4  # Of an edge, against squared error.


@torch.inference_mode()
def estimate_kernel(
    grey: np.ndarray,
    clipped: np.ndarray,
    longest: int,
    device: torch.device,
    progress: Callable[[float], None],
) -> np.ndarray:
    """The kernel of `grey`, (H, W). `clipped` is 1 on highlights. The transforms run on `device`."""
    height, width = grey.shape
    levels = max(math.floor(math.log(min(height, width) / COARSEST_PX, STEP)), 0)
    kernel, scale = np.pad(np.ones((1, 1), np.float32), 2), STEP**-levels
    region = 0, 0, width, height
    for level in range(levels, -1, -1):
        progress(1 - (level + 1) / (levels + 1))
        kernel, scale = resized(kernel, STEP**-level / scale), STEP**-level
        region = _busiest(grey, clipped, region, round(WINDOW / scale))
        left, top, wide, tall = region
        size = round(wide * scale), round(tall * scale)
        part, lit = (
            cv2.resize(x[top : top + tall, left : left + wide], size, interpolation=cv2.INTER_AREA)
            for x in (grey, clipped)
        )
        image = constant(part * (0.22 / (part.std() + 0.02)), device)
        most = min(2 * math.ceil(longest * scale / 2) + 3, min(size) // 6 * 2 + 1)
        rounds = ROUNDS * (1 if level else 2)
        for done in range(rounds):
            heartbeat()
            share = (levels - level + done / rounds) / (levels + 1)
            kernel = framed(kernel, GROWTH, most)
            edges = _sharp_edges(image, kernel, FIRST_COST * (LAST_COST / FIRST_COST) ** (share**2))
            kernel = _cleaned(fit_kernel(image, edges, lit, kernel))
    return framed(resized(kernel, 1 / scale), 0, 2 * longest + 1)


def resized(kernel: np.ndarray, factor: float) -> np.ndarray:
    if factor == 1:
        return kernel
    side = 2 * math.ceil(len(kernel) * factor / 2) + 1
    offset = side // 2 - factor * (len(kernel) // 2)
    larger = cv2.warpAffine(
        kernel, np.array([[factor, 0, offset], [0, factor, offset]]), (side, side), flags=cv2.INTER_CUBIC
    )
    return _cleaned(np.maximum(larger, 0))


def framed(kernel: np.ndarray, margin: int, most: int) -> np.ndarray:
    """A square kernel about its centre of mass, with `margin` to grow into, but at most `most` a side."""
    rows, columns = np.nonzero(kernel)
    y, x = (round(float(np.average(at, weights=kernel[rows, columns]))) for at in (rows, columns))
    reach = min(max(np.abs(rows - y).max(), np.abs(columns - x).max()) + margin, max(most // 2, 1))
    part = np.pad(kernel, reach)[y : y + 2 * reach + 1, x : x + 2 * reach + 1]
    return part / part.sum() if part.any() else np.pad(np.ones((1, 1), np.float32), reach)


def fit_kernel(image: Tensor, sharp: Tensor, lit: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The kernel, nowhere negative, that best turns the gradients `sharp`, (2, H, W), into `image`'s."""
    reach = len(start) // 2
    # Clipped light spreads further than its value says, and the frame's edge hides part of the blur.
    usable = cv2.dilate(lit, np.ones((reach | 1, reach | 1))) < 0.3
    for strip in (slice(reach), slice(-reach - 1, None)):
        usable[strip] = usable[:, strip] = False
    size = [next_fast_len(extent, True) for extent in image.shape]
    spectrum = torch.fft.rfft2(sharp * constant(usable, image.device, torch.bool), size).conj()
    cross = (torch.fft.rfft2(gradients(image), size) * spectrum).sum(0, True)
    auto = (torch.fft.rfft2(sharp, size) * spectrum).real.sum(0, True)
    cross, auto = (torch.fft.irfft2(x, size) for x in (cross, auto))
    kernel = best_kernels(cross, auto, constant(start[None], image.device), FIT_ROUNDS)
    found: np.ndarray = kernel[0].cpu().numpy()
    return found if found.max() > 1e-6 else start


def gradients(image: Tensor) -> Tensor:
    return torch.stack([image.roll(-1, 1) - image, image.roll(-1, 0) - image])


def _sharp_edges(image: Tensor, kernel: np.ndarray, cost: float) -> Tensor:
    """The gradients, (2, H, W), of the picture with the fewest edges that explains `image`."""
    height, width = image.shape
    wrapped = image
    for _ in range(2):  # Bridge each edge to the opposite one, since the FFT wraps round.
        gap = 2 * next_fast_len((len(wrapped) + len(kernel) + 9) // 2, True) - len(wrapped)
        bridge = wrapped[-1].lerp(wrapped[0], torch.linspace(0, 1, gap, device=image.device)[:, None])
        wrapped = torch.cat([wrapped, bridge]).T
    tall, wide = wrapped.shape
    blur = transfer(constant(kernel[None], image.device), tall, wide)[0, 0]
    rough = roughness(tall, wide, image.device)[:, : blur.shape[1]]
    power, data = power_of(blur), torch.fft.rfft2(wrapped) * blur.conj()

    # The bridges end level with the opposite edges, so the gradients that wrap round are held at zero.
    padded = image.new_zeros(2, tall + 1, wide + 1)
    right, down = padded[0, 1:, 1:-1], padded[1, 1:-1, 1:]
    across, along = edges = padded[:, 1:, 1:]
    estimate, weight = wrapped.contiguous(), 2 * cost
    while True:
        torch.sub(estimate[:, 1:], estimate[:, :-1], out=right)
        torch.sub(estimate[1:], estimate[:-1], out=down)
        edges *= across.square().addcmul_(along, along).gt_(cost / weight)
        if weight > 8:
            return edges[:, :height, :width]
        divergence = (padded[0, 1:, :-1] + padded[1, :-1, 1:]).sub_(across).sub_(along)
        spectrum = torch.view_as_real(data.add(torch.fft.rfft2(divergence), alpha=weight))
        estimate = torch.fft.irfft2(
            torch.view_as_complex(spectrum.div_(power.add(rough, alpha=weight)[..., None]))
        )
        weight *= 2


def _cleaned(kernel: np.ndarray) -> np.ndarray:
    """Without faint noise, and without islands that hold little of the weight."""
    near = cv2.dilate((kernel > CLEAR * kernel.max()).astype(np.uint8), np.ones((11, 11)))
    kernel = np.where(kernel > FAINT * kernel.max(), kernel * near, 0)
    _, labels = cv2.connectedComponents(cv2.dilate((kernel > 0).astype(np.uint8), np.ones((2, 2))))
    masses = np.bincount(labels.ravel(), kernel.ravel())
    kernel = kernel * (masses >= min(ISLAND * masses.sum(), masses.max()))[labels]
    return np.asarray(kernel / kernel.sum(), np.float32)


def _busiest(
    grey: np.ndarray, clipped: np.ndarray, region: tuple[int, int, int, int], side: int
) -> tuple[int, int, int, int]:
    """The part of `region` (left, top, width, height), at most `side` a side, with the most edges both ways."""
    left, top, wide, tall = region
    if max(wide, tall) <= side:
        return region
    step = max(side // 150, 1)
    part = slice(top, top + tall, step), slice(left, left + wide, step)
    corners = np.sqrt(np.maximum(cv2.cornerMinEigenVal(np.ascontiguousarray(grey[part]), 9), 0))
    corners *= 1 - cv2.dilate(np.ascontiguousarray(clipped[part]), np.ones((9, 9)))
    new_wide, new_tall = min(wide, side), min(tall, side)
    totals = cv2.boxFilter(corners, -1, (max(new_wide // step, 1), max(new_tall // step, 1)), anchor=(0, 0))
    totals = totals[: (tall - new_tall) // step + 1, : (wide - new_wide) // step + 1]
    y, x = np.unravel_index(totals.argmax(), totals.shape)
    return left + int(x) * step, top + int(y) * step, new_wide, new_tall
