"""How much of the work a device takes at once.

A CPU is fastest on pieces that stay in its cache. A GPU is fastest on few, large operations that the
host queues without waiting for their results.
"""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Sizes:
    # Deblurring.
    min_core: int  # The side of a tile for a short blur, in pixels.
    max_core: int  # The same for a long blur.
    window_pixels: int  # The most that one batch of FFT windows covers.
    kernel_pixels: int  # The most that one batch of drawn kernels covers.
    unchecked_rounds: int  # A data step runs this many iterations before its first test of convergence.
    blind_tile: int  # The side of a tile for the network that needs no motion data.
    blind_windows: int  # The number of windows in one batch of fitted kernels.
    # Dehazing.
    strip_pixels: int
    # Fusing.
    stack_tile: int  # The longest side of a tile. The network's layers are many times a tile's size.
    kept_stack_pixels: int  # The largest stack that is cached between passes. A pixel takes 19 to 30 bytes.
    registered_pairs: int  # The number of pairs in one batch. A CPU takes one pair per core.
    warp_rows: int
    # Video. A batch has at least one frame.
    batch_frames: int
    batch_pixels: int = 34_000_000


CPU = Sizes(
    min_core=680,
    max_core=1024,
    window_pixels=100_000,
    kernel_pixels=500_000,
    unchecked_rounds=2,
    blind_tile=768,
    blind_windows=4,
    strip_pixels=160_000,
    stack_tile=2048,
    kept_stack_pixels=26_000_000,
    registered_pairs=1,
    warp_rows=128,
    batch_frames=1,
)
# On a GPU, a 12 MP photo is one tile, and a data step never waits for a test of convergence.
GPU = Sizes(
    min_core=4096,
    max_core=4096,
    window_pixels=2**26,
    kernel_pixels=2**26,
    unchecked_rounds=12,
    blind_tile=2304,
    blind_windows=256,
    strip_pixels=16_000_000,
    stack_tile=4096,
    kept_stack_pixels=100_000_000,
    registered_pairs=12,
    warp_rows=2048,
    batch_frames=16,
)


def sizes_for(device: torch.device) -> Sizes:
    return CPU if device.type == "cpu" else GPU
