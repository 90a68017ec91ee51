"""Colour focus stacks with their all-sharp truth, made on the fly."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from recipes.fuse.scenes import draw_objects, draw_specks, draw_surface
from recipes.photos import Photos, through_jpeg

RADII = np.concatenate([[0], np.geomspace(0.3, 70, 64)])
STRONG_NOISE = 0.006
LENSES = {"disc": 0.5, "rimmed": 0.2, "gaussian": 0.3}  # The shapes of blur, with their shares.


class Stack(NamedTuple):
    frames: Tensor  # (N, 3, side, side) in [0, 1]
    clean: Tensor  # (N, side, side): their luma, before noise and compression.
    edges: Tensor  # (N, side, side): their luma, whose edges are to be kept. Strong noise is left out of it.
    sharp: Tensor  # (3, side, side): each layer as its best frame shows it, with none spilling over another.
    blur: Tensor  # (N, side / 4, side / 4): the blur radius of what each pixel shows.


def draw_stack(photos: Photos, count: int, side: int, widest: float, rng: np.random.Generator) -> Stack:
    """Layers from far to near, each blurred by its distance from the focus, and laid over those behind."""
    occluding = rng.random() < (0.4 if side <= 96 else 0.65)
    scene = (draw_objects if occluding else draw_surface)(photos, side, rng)
    light, cover = torch.from_numpy(scene.light), torch.from_numpy(scene.cover)
    # With a small aperture every frame is nearly sharp, and averaging those that have moved would blur them.
    stopped_down = rng.random() < (0.3 if count == 2 else 0.15)
    defocus = _defocus(count, len(cover), 1.8 * count**0.7 if stopped_down else widest, occluding, rng)
    radii = np.abs(np.abs(defocus)[..., None] - RADII).argmin(2)
    lens = str(rng.choice(list(LENSES), p=list(LENSES.values())))
    # Some stacks are as a renderer or an editor would give them.
    flawless = not stopped_down and rng.random() < (0.55 if count == 2 and not occluding else 0.1)
    moves = None if flawless else _moves(defocus, stopped_down, rng)
    soft_borders = occluding or np.abs(defocus).max() > 16 or rng.random() < (0.3 if flawless else 0.65)

    spectra, outlines = torch.fft.rfft2(light * cover if occluding else light), torch.fft.rfft2(cover)
    frames, sharp, blur = torch.empty(0), torch.empty(0), torch.zeros(count, side // 4, side // 4)
    for layer, best in enumerate(radii.argmin(0)):
        transfer = torch.stack([_transfer(side, int(index), lens) for index in radii[:, layer]])[:, None]
        if moves is not None:
            transfer = transfer * _shifts(moves[:, layer], side)
        colours = torch.fft.irfft2(spectra[layer if occluding else 0] * transfer)
        if not layer:
            frames, sharp = colours, colours[best].clone()
        else:
            alphas = (
                torch.fft.irfft2(outlines[layer] * transfer)
                if soft_borders
                else cover[layer].expand(count, -1, -1, -1)
            )
            colours = colours if occluding else colours.mul_(alphas)
            frames.mul_(1 - alphas).add_(colours)
            sharp.mul_(1 - alphas[best]).add_(colours[best])
        blur.lerp_(
            torch.from_numpy(RADII[radii[:, layer]]).float()[:, None, None], cover[layer, :, 2::4, 2::4]
        )

    if rng.random() < 0.12:  # Drops and insects pass through one frame. They are kept whole, not as ghosts.
        index, passing = int(rng.integers(count)), torch.from_numpy(draw_specks(side, rng))
        colour = torch.from_numpy(rng.random((3, 1, 1), np.float32) * 0.3 + np.float32(rng.random()))
        frames[index].lerp_(colour, passing)
        sharp.lerp_(colour, passing)
        around = torch.from_numpy(cv2.dilate(passing.numpy(), np.ones((5, 5)))[2::4, 2::4] > 0.3)
        blur += 3 * (torch.arange(count) != index)[:, None, None] * around

    pictures = _developed(torch.cat([frames, sharp[None]]), scene.gamma, rng)
    grey = rng.random() < 0.08
    if grey:
        pictures = pictures[:, 1:2].repeat(1, 3, 1, 1)
    if flawless:
        pictures.mul_(255).round_().div_(255)
    clean = luma_of(pictures[:-1])
    if flawless:
        return Stack(pictures[:-1], clean, clean, pictures[-1], blur)
    noise = float(np.exp(rng.uniform(np.log(0.0007), np.log(0.022))))
    frames = _recorded(pictures[:-1], noise, grey, rng)
    return Stack(frames, clean, clean if noise > STRONG_NOISE else luma_of(frames), pictures[-1], blur)


def luma_of(pictures: Tensor) -> Tensor:
    red, green, blue = pictures.unbind(-3)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _defocus(count: int, layers: int, widest: float, occluding: bool, rng: np.random.Generator) -> np.ndarray:
    """Signed blur radii, (frames, layers). Most layers are in focus in some frame; not all."""
    focus = np.linspace(0, 1, count)
    if not occluding and layers < count and rng.random() < 0.6:  # A slope passes through neighbouring frames.
        depth = focus[rng.integers(count - layers + 1) :][:layers].copy()
    else:
        depth = np.sort(np.resize(rng.permutation(focus), layers))
    depth += (rng.random(layers) < 0.25) * rng.normal(0, 0.5 / count, layers)
    if rng.random() < 0.12:
        depth[0] = -rng.uniform(0.1, 1)
    reach = widest / (4 if occluding else 8) ** rng.random()
    return np.asarray(reach * (focus[:, None] - np.sort(depth)))


def _moves(defocus: np.ndarray, stopped_down: bool, rng: np.random.Generator) -> np.ndarray | None:
    """Breathing, parallax and wind leave each layer a little out of place, (frames, layers, 2)."""
    if rng.random() < (0.3 if stopped_down else 0.6):
        return None
    if stopped_down:
        # Whole pixels need no interpolation, which would alter sharpness by more than so slight a defocus does.
        return rng.normal(0, np.exp(rng.uniform(-0.9, 1.6)), (*defocus.shape, 2)).round()
    count = len(defocus)
    moves = rng.normal(0, 0.3 * rng.random(), 2) * defocus[..., None]
    moves += rng.normal(0, 0.1 * rng.random(), (count, 1, 2)) * np.abs(defocus[..., None]).clip(max=12)
    return np.asarray(moves + rng.normal(0, 1.2 * rng.random() ** 2, (count, 1, 2)))


def _shifts(moves: np.ndarray, side: int) -> Tensor:
    """The transfer functions of `moves`, (N, 2), by cubic interpolation. An exact shift would ring round glints."""
    taps = np.floor(moves)[..., None] + np.arange(-1, 3)
    x = np.abs(taps - moves[..., None])
    weights = np.where(x < 1, (1.25 * x - 2.25) * x**2 + 1, -0.75 * (x - 1) * (x - 2) ** 2)
    waves = np.exp(-2j * np.pi * taps[..., None] * np.fft.fftfreq(side))
    down, across = torch.from_numpy((weights[..., None] * waves).sum(2).astype(np.complex64)).unbind(1)
    return down[:, None, :, None] * across[:, None, None, : side // 2 + 1]


@cache
def _transfer(side: int, index: int, lens: str) -> Tensor:
    steps = torch.fft.fftfreq(side) * side
    distance, radius = torch.hypot(steps[:, None], steps), float(RADII[index])
    relative = distance / (radius + 0.1)
    if radius < 0.8:  # A kernel so small cannot be drawn. This is the Gaussian of a disc's variance.
        frequency = torch.hypot(steps[:, None], steps[: side // 2 + 1]) / side
        return torch.exp(-((torch.pi * radius * frequency) ** 2) / 2)
    kernel = torch.exp(-2 * relative**2) if lens == "gaussian" else (radius + 0.5 - distance).clamp(0, 1)
    if lens == "rimmed":  # Spherical aberration and diffraction draw rings in a disc.
        kernel = kernel * (1 + relative**4 + 0.3 * torch.cos(4 * torch.pi * relative))
    return torch.fft.rfft2(kernel / kernel.sum()).real.contiguous()


def _developed(light: Tensor, gamma: float, rng: np.random.Generator) -> Tensor:
    """The stored values of `light`, (N, 3, H, W): clipped, encoded, and perhaps sharpened into halos."""
    pictures = light.clamp_(1e-6, 1)
    if gamma != 1:
        pictures.log_().div_(gamma).exp_()
    if rng.random() < 0.2:
        sigma, amount = rng.uniform(0.7, 1.8), rng.uniform(0.3, 1.2)
        for plane in pictures.flatten(0, 1).numpy():
            plane += np.float32(amount) * (plane - cv2.GaussianBlur(plane, (7, 7), sigma))
    return pictures.clamp_(0, 1)


def _recorded(frames: Tensor, noise: float, grey: bool, rng: np.random.Generator) -> Tensor:
    """What the camera, and then alignment and exposure matching, leave of ideal frames."""
    count, _, side, _ = frames.shape
    frames = frames.add(_noise(frames, noise, grey, rng), alpha=noise).clamp_(0, 1)
    if rng.random() < 0.9:  # The others are 16-bit.
        frames.mul_(255).round_()
        if rng.random() < 0.33:  # The frames lie one below the other, on the grid of JPEG's blocks.
            column = cv2.merge([frames[:, channel].byte().reshape(-1, side).numpy() for channel in range(3)])
            column = through_jpeg(column, int(rng.integers(75, 101)), subsampled=rng.random() < 0.7)
            frames.copy_(torch.from_numpy(column).view(count, side, side, 3).permute(0, 3, 1, 2))
        frames.div_(255)
    if rng.random() < 0.3:  # Interpolation takes off the finest detail.
        for frame in frames.numpy()[1:]:
            loss = rng.uniform(0, 0.03, (2, 1))
            kernels = (np.array([0, 0, 1, 0, 0]) - loss * np.array([1, -4, 6, -4, 1])).astype(np.float32)
            for plane in frame:
                plane[:] = cv2.sepFilter2D(plane, -1, *kernels)
    if rng.random() < 0.3:
        frames *= torch.from_numpy(rng.normal(1, 0.02 * rng.random() ** 2, (count, 1, 1, 1))).float()
    return frames


def _noise(frames: Tensor, strength: float, grey: bool, rng: np.random.Generator) -> Tensor:
    """Noise that may be shared by the colours, coarsened by demosaicing, and stronger in the shadows."""
    count, _, side, _ = frames.shape
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    noise = torch.randn((count, 1 if grey or rng.random() < 0.25 else 3, side, side), generator=generator)
    if rng.random() < 0.4:
        column = noise.view(-1, side).numpy()
        column[:] = 1.5 * cv2.GaussianBlur(column, (5, 5), rng.uniform(0.4, 1))
    if strength < STRONG_NOISE and rng.random() < 0.1:  # Brightening a dark frame amplifies its noise.
        noise[rng.integers(count)] *= rng.uniform(1, 3)
    return noise * (1.5 - frames) if rng.random() < 0.3 else noise
