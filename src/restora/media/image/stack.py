"""A stack of images: several files, or the pages of one TIFF."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from restora.errors import InputError
from restora.heartbeat import heartbeat
from restora.limits import Limits
from restora.media.image.decoders import open_decoder
from restora.media.image.files import image_size, page_count, raw_white_balance, read_image, resized
from restora.media.image.picture import Picture
from restora.media.orientation import QUARTER_TURNS, UPRIGHT, orientation_of
from restora.media.upload import Upload

GLIMPSE_SIDE = 48  # Frames are compared at this size to find how one is turned.


@dataclass(frozen=True)
class StackFrame:
    path: Path | Picture
    page: int | None
    label: str  # How messages name it, such as `images[2] "IMG_12.jpg"`.


class LazyPictures(Sequence[Picture]):
    """Frames that are decoded each time they are used, so that one at a time is in memory.

    RAW frames are all developed with the white balance of the first. A frame that is turned against the
    others is turned back, since a camera that points down or up tags its orientation at random.
    """

    def __init__(self, frames: Sequence[StackFrame], limits: Limits, max_side: int | None = None) -> None:
        self.frames, self.limits, self.max_side = frames, limits, max_side
        self.white_balance = raw_white_balance(frames[0].path, frames[0].label, limits)
        self.turns = _turns(frames, limits)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: Any) -> Any:
        heartbeat()
        frame = self.frames[index]
        picture = read_image(
            frame.path,
            frame.label,
            self.limits,
            frame.page,
            self.max_side,
            with_attachments=index == 0,  # The result takes the first frame's.
            white_balance=self.white_balance,
        )
        return _turned(picture, turns, frame.label) if (turns := self.turns.get(index)) else picture


def _turns(frames: Sequence[StackFrame], limits: Limits) -> dict[int, int]:
    """The quarter turns anticlockwise for each frame whose orientation tag or shape is not the usual one.

    The pixels decide, because an editor may have turned them and changed the tag to match.
    """

    def pose(frame: StackFrame) -> tuple[tuple[int, int], int]:
        source = frame.path
        header = (
            source if isinstance(source, Picture) else open_decoder(source, frame.label, limits, frame.page)
        )
        return header.size, header.orientation

    @cache
    def glimpse(index: int) -> np.ndarray:
        heartbeat()
        frame = frames[index]
        picture = read_image(frame.path, frame.label, limits, frame.page, 4 * GLIMPSE_SIDE)
        grey = resized(picture, (GLIMPSE_SIDE, GLIMPSE_SIDE)).pixels.mean(2)
        return np.asarray(grey - grey.mean())

    poses = list(map(pose, frames))
    ((size, _),) = Counter(size for size, _ in poses).most_common(1)
    ((usual, _),) = Counter(x for x in poses if x[0] == size).most_common(1)
    upright, turns = [index for index, x in enumerate(poses) if x == usual], {}
    for index in set(range(len(frames))) - set(upright):
        fitting = [k for k in range(4) if poses[index][0][:: -1 if k % 2 else 1] == size]
        # Several neighbours are asked, in case one of them is dark.
        neighbours = sum(map(glimpse, sorted(upright, key=lambda other: abs(other - index))[:3]))
        likeness = [(np.rot90(glimpse(index), k) * neighbours).sum() for k in fitting]
        turns[index] = fitting[np.argmax(likeness)] if fitting else 0
    return turns


def _turned(picture: Picture, turns: int, label: str) -> Picture:
    def turn(pixels: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(pixels, turns))

    def swap(pair: Any) -> Any:
        return pair[::-1] if pair and turns % 2 else pair

    gain_map = picture.gain_map
    pose = UPRIGHT[QUARTER_TURNS[turns]] @ UPRIGHT[picture.orientation]
    return replace(
        picture,
        pixels=turn(picture.pixels),
        alpha=None if picture.alpha is None else turn(picture.alpha),
        gain_map=gain_map and replace(gain_map, pixels=turn(gain_map.pixels)),
        orientation=orientation_of(pose),
        resolution=swap(picture.resolution),
        reduced_from=swap(picture.reduced_from),
        notes=(
            *picture.notes,
            f"{label} was turned by {90 * turns}° anticlockwise, to lie like the other frames.",
        ),
    )


def frames_of(uploads: Sequence[Upload], field: str, limits: Limits) -> list[StackFrame]:
    frames = [
        StackFrame(
            upload.content, None, f'{field}[{index}] "{upload.name}"' if upload.name else f"{field}[{index}]"
        )
        for index, upload in enumerate(uploads)
    ]
    count = len(frames) if len(frames) > 1 else page_count(frames[0].path, frames[0].label, limits)
    limits.enforce("max_stack_frames", count, field, "the number of frames")
    if count < 2:
        raise InputError(
            field, "a stack needs 2 or more frames. Repeat the field for each, or send a multi-page TIFF."
        )
    if len(frames) == 1:
        return [
            StackFrame(frames[0].path, page, f"{field}[{page}] (page {page + 1} of the TIFF)")
            for page in range(count)
        ]
    return frames


def stack_size(uploads: Sequence[Upload], field: str, limits: Limits) -> tuple[int, int, int]:
    """The upright width and height, which all frames must share unless they are turned, and the number of frames."""
    frames = frames_of(uploads, field, limits)
    sizes = [image_size(frame.path, frame.label, limits, frame.page) for frame in frames]
    ((usual, _),) = Counter(sizes).most_common(1)
    for frame, size in zip(frames, sizes, strict=True):
        if usual not in (size, size[::-1]):
            raise InputError(
                frame.label,
                f"it is {size[0]} wide and {size[1]} high, but {frames[sizes.index(usual)].label} is "
                f"{usual[0]} wide and {usual[1]} high. Send frames of one size.",
            )
    return (*usual, len(frames))
