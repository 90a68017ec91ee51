"""What is fixed to the screen, and so must be neither tracked nor moved."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from restora.heartbeat import heartbeat
from restora.tasks.stabilize.method.boxes import Box
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.overlay_shapes import WHOLE
from restora.tasks.stabilize.method.tracking import proxy_from
from restora.tasks.stabilize.method.veils import Veil


class OverlayTrack:
    """A clip's maps of overlays, compressed. Each holds from its first frame until the next one's."""

    def __init__(self, parts: Sequence[Mapping[str, np.ndarray]] = ()) -> None:
        """`parts` come from `pack`, in order."""
        self.firsts = np.concatenate([[-1], *(part["overlay_firsts"] for part in parts)])
        self.maps = [b""] + [
            piece.tobytes()
            for part in parts
            for piece in np.split(part["overlay_bytes"], part["overlay_ends"])[:-1]
        ]
        self.found = any(self.maps)

    @staticmethod
    def pack(maps: Mapping[int, np.ndarray | None]) -> dict[str, np.ndarray]:
        """Arrays for a checkpoint, from the maps by their first frames."""
        firsts, pieces = [], list[bytes]()
        for first, found in maps.items():
            piece = b"" if found is None else zlib.compress(found.tobytes())
            if pieces[-1:] != [piece]:
                firsts.append(first)
                pieces.append(piece)
        return {
            "overlay_firsts": np.array(firsts, int),
            "overlay_ends": np.cumsum([len(piece) for piece in pieces], dtype=int),
            "overlay_bytes": np.frombuffer(b"".join(pieces), np.uint8),
        }

    def __bool__(self) -> bool:
        return self.found

    def packed_at(self, number: int) -> bytes:
        return self.maps[np.searchsorted(self.firsts, number, "right") - 1]

    def at(self, number: int, mesh: Mesh) -> np.ndarray | None:
        piece = self.packed_at(number)
        return (
            np.frombuffer(zlib.decompress(piece), np.uint8).reshape(mesh.height, mesh.width)
            if piece
            else None
        )


@dataclass(frozen=True)
class Screen:
    """The picture's place in the stored frame, and what stays in place within it."""

    shape: tuple[int, int]  # Of a stored luma plane.
    turns: int  # The quarter turns anticlockwise that make it upright.
    aspect: float  # The upright frame's width over its height, as it is shown.
    bars: Box | None = None  # The stored pixels between the bars.
    masked: np.ndarray | None = None  # Those of the picture's that never move, such as a fisheye's rim.
    overlays: OverlayTrack | None = None
    # The overlays that can be taken off, by the first frame of the segment for which they hold.
    veils: Mapping[int, Sequence[Veil]] = field(default_factory=dict)

    def with_mask(self, masked: np.ndarray) -> "Screen":
        """`masked` has the stored frame's shape. Rows and columns that it covers wholly become bars."""
        picture = Box.around(~masked).rescaled(self.shape, self.shape)
        within = np.ascontiguousarray(picture.of(masked))
        return replace(self, bars=picture, masked=within if within.any() else None)

    @property
    def picture(self) -> Box:
        return self.bars or Box.whole(self.shape)

    @property
    def has_bars(self) -> bool:
        return self.picture != Box.whole(self.shape)

    @property
    def hides_scene(self) -> bool:
        return self.masked is not None or bool(self.overlays)

    @property
    def upright_shape(self) -> tuple[int, int]:
        return self.shape[::-1] if self.turns % 2 else self.shape

    @property
    def upright_picture(self) -> Box:
        return self.picture.turned(self.shape, self.turns)

    @cached_property
    def mesh(self) -> Mesh:
        """It spans the upright picture."""
        (height, width), picture = self.upright_shape, self.upright_picture
        return Mesh.for_aspect(self.aspect * (picture.width / width) / (picture.height / height))

    def proxy(self, luma: np.ndarray) -> np.ndarray:
        return proxy_from(self.picture.of(luma), self.mesh, self.turns)

    def proxy_of_other(self, luma: np.ndarray, turns: int) -> np.ndarray:
        """The proxy of another video's frame, which has the same view but may differ in size and rotation."""
        upright = luma.shape[::-1] if turns % 2 else luma.shape
        picture = self.upright_picture.rescaled(self.upright_shape, upright).turned(upright, -turns)
        return proxy_from(picture.of(luma), self.mesh, turns)

    @cached_property
    def masked_proxy(self) -> np.ndarray | None:
        if self.masked is None:
            return None
        return proxy_from(self.masked * np.uint8(255), self.mesh, self.turns) > 0

    def overlays_at(self, number: int) -> np.ndarray | None:
        """A frame's map of overlays, like its proxy."""
        return self.overlays.at(number, self.mesh) if self.overlays else None

    def veils_at(self, number: int) -> Sequence[Veil]:
        return self.veils.get(max((first for first in self.veils if first <= number), default=0), ())

    def fixed_at(self, number: int) -> np.ndarray | None:
        """The map of overlays, with the masked pixels as WHOLE."""
        overlays = self.overlays_at(number)
        if self.masked_proxy is None:
            return overlays
        masked = self.masked_proxy * np.uint8(WHOLE)
        return masked if overlays is None else cv2.max(masked, overlays)

    def stored(self, upright: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(upright, -self.turns))

    def as_mask(self) -> np.ndarray:
        """The upright frame, (H, W, 1) uint8: black where anything stayed in place at any time, and else white."""
        picture, mask = self.picture, np.zeros(self.shape, np.uint8)
        fixed = np.zeros((self.mesh.height, self.mesh.width), np.uint8)
        for number in self.overlays.firsts.tolist() if self.overlays else ():
            heartbeat()
            if (overlays := self.overlays_at(number)) is not None:
                fixed |= overlays
        size = picture.width, picture.height
        moving = cv2.resize(self.stored(fixed), size, interpolation=cv2.INTER_NEAREST_EXACT) == 0
        picture.of(mask)[moving if self.masked is None else moving & ~self.masked] = 255
        return np.ascontiguousarray(np.rot90(mask, self.turns))[..., None]
