"""A video upload, as the upright grey proxies on which motion is measured."""

from collections.abc import Generator
from pathlib import Path

import av
import cv2
import numpy as np

from restora.limits import Limits
from restora.media.video import decode, open_container, picture_stream, planes_of, quarter_turns, video_header
from restora.media.video_writer import working_format
from restora.restore.stabilize.mesh import Mesh


class Clip:
    def __init__(self, path: Path, field: str, limits: Limits) -> None:
        self.path, self.field, self.limits = path, field, limits
        self.header = video_header(path, field, limits)
        with open_container(path, field, limits) as container:
            self.first = next(decode(container, field, limits))
            stretch = float(picture_stream(container, field).sample_aspect_ratio or 1)
        self.turns = quarter_turns(self.first)
        aspect = stretch * self.first.width / self.first.height
        self.mesh = Mesh.for_aspect(1 / aspect if self.turns % 2 else aspect)
        self.upright_width = self.first.height if self.turns % 2 else self.first.width
        self.options = working_format(self.first, deep=False)

    def frames(self) -> Generator[av.VideoFrame]:
        with open_container(self.path, self.field, self.limits) as container:
            yield from decode(container, self.field, self.limits)

    def proxy_of(self, frame: av.VideoFrame, mesh: Mesh | None = None) -> np.ndarray:
        planar = frame.format.name in ("yuv420p", "yuvj420p", "yuv420p10le")
        return self.proxy(planes_of(frame if planar else frame.reformat(**self.options))[0], mesh)

    def proxy(self, luma: np.ndarray, mesh: Mesh | None = None) -> np.ndarray:
        """From a stored luma plane of 8 or 10 bits."""
        mesh = mesh or self.mesh
        size = (mesh.height, mesh.width) if self.turns % 2 else (mesh.width, mesh.height)
        small = cv2.resize(
            luma, size, interpolation=cv2.INTER_AREA if luma.shape[1] >= size[0] else cv2.INTER_LINEAR
        )
        return np.ascontiguousarray(
            np.rot90(small if small.dtype == np.uint8 else cv2.convertScaleAbs(small, alpha=0.25), self.turns)
        )
