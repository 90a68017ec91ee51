"""The pixels that pass from step to step.

They keep their stored integer form, in host memory. A step sends its device only the tile or the batch that it
is working on, so a photo may be larger than the GPU's memory.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np

from restora.media.image.arrays import has_equal_channels
from restora.media.image.picture import Picture
from restora.media.video.colour import VideoColour


@dataclass(frozen=True)
class VideoFrame:
    # Y, Cb and Cr in 4:2:0, 4:2:2 or 4:4:4, as stored: they may need turning to be upright. In 4:4:4 there may
    # be a fourth, straight alpha, which a step must pass on and move with the picture.
    planes: list[np.ndarray]
    number: int  # From 0, at the first frame of the part that is worked on.
    time: float  # In seconds.
    turns: int = 0  # The quarter turns anticlockwise that make it upright.
    decoded: Any = None  # The decoder's own frame, from which the encoder takes its timestamps.
    colour: VideoColour = field(default_factory=VideoColour)

    def luma(self) -> np.ndarray:
        return self.planes[0]

    def converted(self) -> "VideoFrame":
        return self

    @property
    def even_shapes(self) -> list[tuple[int, int]]:
        """The planes' shapes in the result. A subsampled side must be even, so an odd row or column is dropped."""
        height, width = self.planes[0].shape
        return self.colour.plane_shapes(height, width, len(self.planes))


Frame = TypeVar("Frame", Picture, VideoFrame)


@dataclass(frozen=True)
class Frames(Generic[Frame]):
    """A photo is one frame, a focus stack is several, and a clip comes in batches of consecutive frames."""

    items: Sequence[Frame]  # A stack's frames are decoded each time they are used.
    labels: Sequence[str] = ()  # How messages name the frames of a stack.
    # A batch's own frames and the neighbours that the step asked for, by number. It ends where the clip does.
    nearby: Mapping[int, Frame] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Frame:
        return self.items[index]

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.items)


def with_pixels(photo: Picture, pixels: np.ndarray) -> Frames[Picture]:
    """`photo` with restored pixels. A black-and-white photo that is stored as RGB gains no colour."""
    before = photo.pixels
    if pixels is not before and before.shape[2] == 3 and has_equal_channels(before):
        pixels = pixels.mean(2, np.float32, keepdims=True).round().astype(pixels.dtype).repeat(3, 2)
    return Frames([replace(photo, pixels=pixels)])
