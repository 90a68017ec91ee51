"""Each frame's alignment, exposure and place in the order of focus."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from restora.compute.memory import in_batches
from restora.compute.parallel import MAX_PARALLEL_LIGHT, parallel_map
from restora.compute.pixels import upload_all
from restora.compute.sizes import sizes_for
from restora.compute.tiling import strips
from restora.tasks.fuse.method.affine import max_displacement
from restora.tasks.fuse.method.exposure import gains_between
from restora.tasks.fuse.method.focus_order import focus_distances, focus_ranks
from restora.tasks.fuse.method.framing import best_covered
from restora.tasks.fuse.method.pair import Pair, prepare_pair
from restora.tasks.fuse.method.register import register
from restora.tasks.fuse.method.screening import unusable_frames
from restora.tasks.fuse.method.survey import StackSurvey

# The thresholds below were set by hand and not calibrated on held-out data. Neighbouring frames that correlate
# less than the first are refused, as different scenes.
MIN_MATCH_SCORE = 0.55
# A frame that is out of place by less than this is not resampled.
MIN_OFFSET_PX = 0.12
# A frame whose gain is closer to 1 than this keeps its exposure.
MIN_GAIN_CHANGE = 0.003
CPU = torch.device("cpu")


class SceneMismatchError(ValueError):
    def __init__(self, odd: int, other: int) -> None:
        super().__init__(f"Frame {odd} does not show the scene of frame {other}.")
        self.odd, self.other = odd, other


@dataclass(frozen=True)
class Placement:
    # (2, 3): from the result's pixels to the frame's. It is None if the frame is not moved.
    matrix: np.ndarray | None
    gain: np.ndarray  # (3, 2): the factor on red, green and blue, at black and at white.
    offset_px: float  # The farthest that the frame was found to lie out of place, corrected or not.
    depth: float = 0.0  # Its place in the order of focus, from 0 to 1.
    left_out: str | None = None  # Why the frame is not used, as a sentence without its subject.


@dataclass(frozen=True)
class PairAlignment:
    """A frame's alignment and exposure, relative to its neighbour in focus."""

    matrix: np.ndarray  # (3, 3): from the neighbour's pixels to the frame's.
    match_score: float  # Up to 1; near 0 for different scenes.
    gain: np.ndarray  # As in `Placement`.


def place(
    stack: StackSurvey,
    align: bool,
    match_exposure: bool,
    progress: Callable[[float], None],
    device: torch.device = CPU,
    auto_framing: bool = False,
) -> list[Placement]:
    """Place every frame. The first that is usable sets the exposure and, unless `auto_framing`, the framing."""
    unusable = unusable_frames(stack.thumbnails)
    used = [index for index in range(len(stack.thumbnails)) if index not in unusable]
    distances = focus_distances(stack, used)
    matrices, gains = _chained(stack, used, distances, progress, device)
    if align and auto_framing:
        matrices = matrices @ np.linalg.inv(matrices[best_covered(matrices, stack.shape)])
    offsets = max_displacement(torch.from_numpy(matrices), stack.shape).tolist()
    depths = focus_ranks(distances) / max(len(used) - 1, 1)

    placements = {index: Placement(None, np.ones((3, 2)), 0, left_out=why) for index, why in unusable.items()}
    for index, matrix, gain, offset, depth in zip(used, matrices, gains, offsets, depths, strict=True):
        moved = align and offset > MIN_OFFSET_PX
        differs = match_exposure and np.abs(gain.mean(1) - 1).max() > MIN_GAIN_CHANGE
        placements[index] = Placement(
            matrix[:2] if moved else None, gain if differs else np.ones((3, 2)), offset, float(depth)
        )
    return [placements[index] for index in sorted(placements)]


def _chained(
    stack: StackSurvey,
    used: list[int],
    distances: np.ndarray,
    progress: Callable[[float], None],
    device: torch.device,
) -> tuple[np.ndarray, np.ndarray]:
    """The matrices, (N, 3, 3), and gains, (N, 3, 2), of the `used` frames, relative to the first of them.

    Each frame is compared with its nearest neighbour in focus, and not with the first, because the ends of a
    deep stack share no sharp detail.
    """
    count = len(used)
    order, parents = breadth_first_order(minimum_spanning_tree(distances), 0, directed=False)
    matrices, gains = np.tile(np.eye(3), (count, 1, 1)), np.ones((count, 3, 2))
    alike, broken = np.zeros((count, count), bool), []
    links = _links(stack, [(used[parents[index]], used[index]) for index in order[1:]], device)
    for done, (index, link) in enumerate(zip(order[1:], links, strict=True), 1):
        parent = parents[index]
        alike[parent, index] = link.match_score >= MIN_MATCH_SCORE
        if not alike[parent, index]:
            broken.append((int(index), int(parent)))
        matrices[index], gains[index] = link.matrix @ matrices[parent], link.gain * gains[parent]
        progress(done / (count - 1))
    if broken:  # The error names a frame of the smallest group that matches no other.
        _, groups = connected_components(alike, directed=False)
        sizes = np.bincount(groups)[groups]
        odd, other = min([*broken, *(pair[::-1] for pair in broken)], key=lambda pair: sizes[pair[0]])
        raise SceneMismatchError(used[odd], used[other])
    return matrices, gains


def _links(stack: StackSurvey, pairs: list[tuple[int, int]], device: torch.device) -> Iterator[PairAlignment]:
    """Each of `pairs` is the numbers of a neighbour and of a frame."""
    to_frame = _enlargement(stack.factor)
    to_thumbnail = np.linalg.inv(_enlargement(stack.shape[1] // stack.thumbnails[0].shape[1])) @ to_frame

    def prepared(pair: tuple[int, int]) -> Pair | None:
        return prepare_pair(stack.proxy(pair[0]), stack.proxy(pair[1]), stack.clean)

    def linked(batch: Sequence[tuple[int, int]]) -> list[PairAlignment]:
        matrices, match_score = register(
            list(parallel_map(prepared, batch, max_parallel=MAX_PARALLEL_LIGHT)), device
        )
        fixed, moving = (upload_all([stack.thumbnails[x[side]] for x in batch], device) for side in (0, 1))
        gains = gains_between(fixed, moving, to_thumbnail @ matrices @ np.linalg.inv(to_thumbnail))
        return list(
            map(PairAlignment, to_frame @ matrices @ np.linalg.inv(to_frame), match_score.tolist(), gains)
        )

    on_cpu = device.type == "cpu"
    size = sizes_for(device).registered_pairs
    batches = [pairs[part] for part in strips(len(pairs), size)]
    for parts in parallel_map(lambda batch: list(in_batches(linked, batch, size)), batches, on_cpu):
        yield from (link for _, links in parts for link in links)


def _enlargement(factor: int) -> np.ndarray:
    """From a reduced picture's pixels to the frame's."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])
