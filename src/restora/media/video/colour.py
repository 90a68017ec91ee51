"""What the numbers in a frame's planes mean. Steps use this too, so it does not import PyAV."""

from dataclasses import dataclass

UNSPECIFIED = 2  # ITU-T H.273's code for a matrix, transfer or primaries that the file does not state.

# FFmpeg's names for where a chroma sample lies, as shares of the way from its first luma sample to its last.
SITINGS = {
    "left": (0.0, 0.5),
    "center": (0.5, 0.5),
    "topleft": (0.0, 0.0),
    "top": (0.5, 0.0),
    "bottomleft": (0.0, 1.0),
    "bottom": (0.5, 1.0),
}


@dataclass(frozen=True)
class VideoColour:
    """Directions are those of the stored frame, which may need turning to be upright."""

    bits: int = 8  # Planes of more than 8 bits are uint16, with values below 2 ** bits.
    subsampling: tuple[int, int] = (2, 2)  # Luma samples to a chroma sample, across and down.
    siting: str = "left"  # A key of `SITINGS`.
    full_range: bool = False
    # The codes of ITU-T H.273: 1 is BT.709, and the transfers 16 and 18 are PQ and HLG.
    matrix: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    primaries: int = UNSPECIFIED

    @property
    def chroma_origin(self) -> tuple[float, float]:
        """The (x, y) of the first chroma sample, in luma pixels from the centre of the first luma sample."""
        (x, y), (across, down) = SITINGS[self.siting], self.subsampling
        return x * (across - 1), y * (down - 1)

    @property
    def black(self) -> int:
        return 0 if self.full_range else 16 << self.bits - 8

    @property
    def white(self) -> int:
        return (1 << self.bits) - 1 if self.full_range else 235 << self.bits - 8

    def plane_shapes(self, height: int, width: int, count: int = 3) -> list[tuple[int, int]]:
        """The shapes of Y, Cb, Cr and alpha, less a last row or column that has only half a chroma sample."""
        across, down = self.subsampling
        chroma = (height // down, width // across)
        luma = (chroma[0] * down, chroma[1] * across)
        return [luma, chroma, chroma, luma][:count]
