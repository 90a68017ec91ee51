"""How much work a job is, estimated from its fields and its files' headers.

Work is counted in seconds on the two cores of docs/speed.md. It decides a job's queue and its turn there, so
the ratios between jobs matter more than the seconds do.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from restora.formats import fitted_size

JOB_S = 0.02  # What the smallest job takes.
BYTE_S = 1e-8  # Fetching and parsing a file, whatever its header says.
DECODED_MEGAPIXEL_S = 0.003  # For the pixels that `max_side` drops, which are still decoded.
# What these formats add, if they are asked for.
ENCODED_MEGAPIXEL_S = {"png": 0.1, "webp": 0.15, "avif": 1.0}
# Networks and codecs work on blocks, so a thinner frame costs as much as one with a side of this length.
SHORTEST_SIDE = 64


@dataclass(frozen=True)
class Extent:
    """The size of a job's first input, or of the part of a video that it asks for."""

    width: int
    height: int
    frames: int = 1
    stated: bool = True  # False for a video whose header does not say how long it is.

    @property
    def megapixels(self) -> float:
        return self.width * self.height * self.frames / 1e6


@dataclass(frozen=True)
class Cost:
    """A task's rates. A task whose work depends on its fields overrides `frame_work_s`."""

    megapixel_s: float = 0.04
    frame_s: float = 0.01  # What each frame takes, however small it is.
    quick_s: float = 5.0  # A job with more work than this goes to the long queue.

    def work_s(self, params: Any, files: Collection[str], extent: Extent, input_bytes: int) -> float:
        """The work of a job with these fields, the file fields named in `files`, and this input."""
        frame = Extent(*fitted_size(extent.width, extent.height, getattr(params, "max_side", None)))
        scale = max(frame.width, frame.height) / max(extent.width, extent.height)
        return (
            JOB_S
            + BYTE_S * input_bytes
            + DECODED_MEGAPIXEL_S * extent.megapixels * (1 - scale**2)
            + extent.frames * (self.frame_s + self.frame_work_s(params, files, frame, scale))
            + ENCODED_MEGAPIXEL_S.get(getattr(params, "format", ""), 0) * frame.megapixels
        )

    def frame_work_s(self, params: Any, files: Collection[str], frame: Extent, scale: float) -> float:
        """The work on one frame, which `max_side` has made `scale` times as large as the input."""
        return self.megapixel_s * max(frame.width, SHORTEST_SIDE) * max(frame.height, SHORTEST_SIDE) / 1e6
