"""Telling a part that spun from the background that stood still around it.

The rim of a spun part runs along a ring, and the edges of a still background run every way.
"""

import math

import numpy as np
import torch

from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.method.spin.edges import Edges

# A ring's alignment runs from -1, if all its edges point at the centre, to 1, if all run along it. These levels were
# chosen on 112 training photos, each spun whole and each as the background of a generated part.
RIM, PAST_RIM, TIPS, STILL = 0.4, 0.15, 0.18, 0.22
MIN_BLUR_PX = 4.0  # A shorter blur cannot be told from none.
MIN_BACKGROUND = 0.1  # As a share of the photo.
MARGIN_PX = 1.5
PLAIN = 0.2  # The mean strength of the edges that noise of about 2 % gives.


def moving_radius(edges: Edges, motion: RigidMotion) -> float:
    """How far from its centre a photo was spun. That is infinite unless it has a still background."""
    if not edges.are_enough:
        return math.inf
    distances, along = edges.about(motion.center)
    ring = distances.round().long().flatten()
    values = torch.stack([2 * along - edges.strengths, edges.strengths, torch.ones_like(along)]).flatten(1)
    aligned, textured, counts = (
        values.new_zeros(3, int(ring.max()) + 1).index_add_(1, ring, values).cpu().numpy()
    )

    alignment = aligned / (counts + 60)  # A short ring or arc may run along an edge by chance.
    if not (alignment > RIM).any():
        return math.inf
    # The tips of teeth or blades make a weaker rim farther out, which is a narrow peak.
    padded = np.pad(alignment, 4, mode="edge")
    beside = np.maximum(padded[8:], (padded[:-8] + padded[8:]) / 2).clip(0)
    is_tips = (alignment > beside + TIPS) & (counts > math.pi * np.arange(len(counts)))
    outside = rim = int(np.flatnonzero((alignment > RIM) | is_tips)[-1])
    while outside < min(1.2 * rim, len(alignment) - 1) and alignment[outside] > PAST_RIM:
        outside += 1
    area = counts[outside:].sum()
    if abs(motion.rotation) * outside * edges.shrink < MIN_BLUR_PX or area < MIN_BACKGROUND * counts.sum():
        return math.inf
    is_still = abs(aligned[outside:].sum()) < STILL * (textured[outside:].sum() + 0.02 * area)
    return (outside + MARGIN_PX) * edges.shrink if is_still else math.inf


def has_detail_beyond(edges: Edges, motion: RigidMotion, radius: float) -> bool:
    beyond = edges.about(motion.center)[0] > radius / edges.shrink + 2
    return bool((edges.strengths * beyond).sum() > PLAIN * beyond.sum())
