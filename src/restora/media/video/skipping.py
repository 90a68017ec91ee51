"""Reads runs of frames from places further and further into a video, whose frames have not been indexed."""

from collections.abc import Iterator
from itertools import chain

import av

from restora.heartbeat import heartbeat
from restora.media.video.seeking import VideoFile

# A seek decodes from the keyframe before its target, so a gap of up to this many frames is decoded through.
MAX_DECODED_GAP = 120


class FrameSkipper:
    def __init__(self, video: VideoFile) -> None:
        self.video, self.frames, self.next_number = video, video.frames(), 0

    def frames_from(self, number: int) -> Iterator[av.VideoFrame] | None:
        """The frames from about this one on, by the average rate, or None if the video has ended by then."""
        if number - self.next_number > MAX_DECODED_GAP:
            self.frames.close()
            self.frames, self.next_number = self.video.frames_after((number - 0.5) * self._frame_s()), number
        frames = self._counted()
        for frame in frames:
            if self.next_number > number:
                return chain([frame], frames)
        return None

    def close(self) -> None:
        self.frames.close()

    def _frame_s(self) -> float:
        header = self.video.header
        return (
            header.seconds / header.frames if header.seconds and header.frames else float(1 / self.video.rate)
        )

    def _counted(self) -> Iterator[av.VideoFrame]:
        while (frame := next(self.frames, None)) is not None:
            heartbeat()
            self.next_number += 1
            yield frame
