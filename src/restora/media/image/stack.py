"""A stack of images: several files, or the pages of one TIFF."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from restora.errors import InputError
from restora.heartbeat import heartbeat
from restora.limits import Limits
from restora.media.image.files import image_size, page_count, raw_white_balance, read_image
from restora.media.image.picture import Picture
from restora.media.upload import Upload


@dataclass(frozen=True)
class StackFrame:
    path: Path | Picture
    page: int | None
    label: str  # How messages name it, such as `images[2] "IMG_12.jpg"`.


class LazyPictures(Sequence[Picture]):
    """Frames that are decoded each time they are used, so that one at a time is in memory.

    RAW frames are all developed with the white balance of the first.
    """

    def __init__(self, frames: Sequence[StackFrame], limits: Limits, max_side: int | None = None) -> None:
        self.frames, self.limits, self.max_side = frames, limits, max_side
        self.white_balance = raw_white_balance(frames[0].path, frames[0].label, limits)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: Any) -> Any:
        heartbeat()
        frame = self.frames[index]
        return read_image(
            frame.path,
            frame.label,
            self.limits,
            frame.page,
            self.max_side,
            with_attachments=index == 0,  # The result takes the first frame's.
            white_balance=self.white_balance,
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
    """The upright width and height, which all frames must share, and the number of frames."""
    frames = frames_of(uploads, field, limits)
    sizes = [image_size(frame.path, frame.label, limits, frame.page) for frame in frames]
    ((usual, _),) = Counter(sizes).most_common(1)
    for frame, size in zip(frames, sizes, strict=True):
        if size != usual:
            raise InputError(
                frame.label,
                f"it is {size[0]} wide and {size[1]} high, but {frames[sizes.index(usual)].label} is "
                f"{usual[0]} wide and {usual[1]} high. Send frames of one size.",
            )
    return (*usual, len(frames))
