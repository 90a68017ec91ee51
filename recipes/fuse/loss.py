"""What a good fusion is: close to the truth, free of halos, quiet where blank, and with a true depth map."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recipes.fuse.stacks import Stack, luma_of
from restora.tasks.fuse.method.cues import smoothed
from restora.tasks.fuse.method.scores import Scores

# The weights of the terms were set by hand.
SEAM_COST = 4.0  # Keeps the decision map from breaking into specks.
DEPTH_COST = 0.5
SOFTENING_COST = 3.0
CHOICE_COST = 0.5
VISIBLE_DETAIL = 2e-5  # The energy of fine detail that is about one 8-bit level strong.
GHOST_COST = 0.7
COLOUR_COST = 0.02  # Colour is averaged only where that pays.
SCORE_COST = 5e-4  # Keeps the scores from drifting to their bounds, where they would stop learning.
EDGE_REWARD = 35.0
CHROMA_EMPHASIS = 1.5


class Fusion(NamedTuple):
    """What the network made of B stacks of N frames."""

    pictures: Tensor  # (B, 3, H, W)
    weights: list[Tensor]  # Of each band, (B, N, h, w).
    scores: Scores  # Of all B * N frames.


def fusion_loss(fusion: Fusion, batch: Stack) -> Tensor:
    fused, weights, scores = fusion.pictures, fusion.weights[0], fusion.scores
    focus = scores.focus.reshape(batch.blur.shape)
    error = fused - batch.sharp
    local = F.avg_pool2d(error.square().mean(1, keepdim=True), 8)
    # The error of the whole picture is mostly that of its edges. Taken block by block, it also rewards
    # averaging away the noise of blank areas.
    fidelity = (local.mean((1, 2, 3)) + 1e-6).log().mean() + (local + 3e-6).log().mean()
    # A halo is a small error over a wide area, which the eye minds more than PSNR does, most of all in colour.
    broad = F.avg_pool2d(error, 4)
    broad = broad + CHROMA_EMPHASIS * (broad - broad.mean(1, keepdim=True))
    halos = (broad.square().mean((1, 2, 3)) + 1e-6).log().mean() / 2
    # Where any frame gives the same picture, the depth map should still name the one in focus.
    in_focus = (-4 * batch.blur).softmax(1)
    depth = -(in_focus * focus.log_softmax(1)).sum(1).mean()
    # Where there is detail, the frame in focus should be chosen, and the detail should keep its strength.
    # The error alone would favour averaging frames that are a little out of place.
    luma = luma_of(fused)
    ours, true = _detail_energy(luma), _detail_energy(luma_of(batch.sharp))
    softening = ((true + VISIBLE_DETAIL) / (ours + VISIBLE_DETAIL)).log().relu().mean()
    chosen = (in_focus * (weights[..., 2::4, 2::4] + 1e-6).log()).sum(1)
    choice = -(chosen * true / (true + VISIBLE_DETAIL)).mean()
    # Mixing frames is free only where they differ by nothing but noise.
    mixed, frames = weights[..., ::2, ::2], batch.clean[..., ::2, ::2]
    spread = (mixed * (frames - (mixed * frames).sum(1, keepdim=True)).square()).sum(1)
    ghosts = (F.avg_pool2d(spread, 4) / VISIBLE_DETAIL).log1p().mean()
    seams = _variation(mixed) / 2 + (_variation(fusion.weights[1]) + _variation(fusion.weights[2])) / 50
    edges = edges_kept(luma, batch.edges) if weights.shape[1] == 2 else 0
    drift = sum(score.square().mean() for score in (*scores.bands[1:], focus))
    costs = DEPTH_COST * depth + SOFTENING_COST * softening + CHOICE_COST * choice + SEAM_COST * seams
    costs += GHOST_COST * ghosts + SCORE_COST * drift
    costs += COLOUR_COST * scores.colour_noise[:, 0].mean()
    drift = scores.bands[0][..., ::4, ::4].reshape(batch.blur.shape).mean(1).square().mean()
    return fidelity + halos + costs + SCORE_COST * drift - EDGE_REWARD * edges


def _variation(weights: Tensor) -> Tensor:
    return weights.diff(dim=2).abs().sum(1).mean() + weights.diff(dim=3).abs().sum(1).mean()


def _detail_energy(luma: Tensor) -> Tensor:
    """(B, H / 4, W / 4), from (B, H, W)."""
    return smoothed(F.avg_pool2d((luma - smoothed(luma)).square(), 4))


def edges_kept(fused: Tensor, frames: Tensor) -> Tensor:
    """A smooth form of Q^AB/F, the share of the frames' gradients that `fused` has too."""
    (dx, dy, ours), (frames_dx, frames_dy, theirs) = _gradients(fused[:, None]), _gradients(frames)
    sine = (dx * frames_dy - dy * frames_dx).abs() / (ours * theirs)
    same_strength = torch.sigmoid(15 * (torch.minimum(ours, theirs) / torch.maximum(ours, theirs) - 0.5))
    kept = same_strength * torch.sigmoid(4.4 - 14 * sine)
    return ((kept * theirs).mean((1, 2, 3)) / (theirs.mean((1, 2, 3)) + 0.02)).mean()


def _gradients(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sobel's gradient, and its strength."""
    across, down = x[..., 2:] - x[..., :-2], x[..., 2:, :] - x[..., :-2, :]
    dx = across[..., 2:, :] + across[..., :-2, :] + 2 * across[..., 1:-1, :]
    dy = down[..., 2:] + down[..., :-2] + 2 * down[..., 1:-1]
    return dx, dy, (dx.square() + dy.square() + 1e-5).sqrt()
