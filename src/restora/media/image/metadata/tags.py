"""The tags that travel with a picture, in the same form whatever the file's format."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metadata:
    exif: bytes | None = None  # From its TIFF header on.
    xmp: bytes | None = None
    extended_xmp: bytes | None = None  # What did not fit into a JPEG's one XMP segment.
    iptc: bytes | None = None  # The datasets, with no Photoshop resource around them.
    texts: tuple[tuple[str, bytes], ...] = ()  # A PNG's keywords and texts. A JPEG's comment is a "Comment".
