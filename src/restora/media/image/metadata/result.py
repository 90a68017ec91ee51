"""The tags of a result: those of the input, less the location and whatever described the old pixels."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from restora.media.image.containers import MALFORMED
from restora.media.image.metadata import iptc
from restora.media.image.metadata.exif import exif_for_result
from restora.media.image.metadata.location import erase_from_exif, erase_from_iptc, erase_from_xmp
from restora.media.image.metadata.original import TRAILER_WORDS, names_a_place
from restora.media.image.metadata.tags import Metadata
from restora.media.image.metadata.xmp import EMPTY, Property, Xmp
from restora.media.orientation import UPRIGHT

# These describe the old pixels, or the other parts of the old file. The writers add what the new file needs.
OUTDATED_XMP = re.compile(
    r"tiff:(Orientation|Image(Width|Length))|exif:Pixel[XY]Dimension|(xmp|xap):Thumbnails|xmpNote:HasExtendedXMP"
    r"|(hdrgm|Container|GDepth|GImage|Device):.*|GCamera:(MotionPhoto|MicroVideo).*"
)


def metadata_for_result(
    metadata: Metadata, size: tuple[int, int], orientation: int, keep_location: bool, notes: list[str]
) -> Metadata:
    """`orientation` is the one that was undone when the picture was read."""

    def carried(
        name: str,
        block: bytes | None,
        erase: Callable[[memoryview], bool],
        update: Callable[[bytes], bytes | None],
    ) -> bytes | None:
        if not block:
            return None
        copy = bytearray(block)
        try:
            if not keep_location:
                erase(memoryview(copy))
            return update(bytes(copy))
        except MALFORMED:
            notes.append(f"The {name} tags were left out: they are damaged.")
            return None

    def updated_xmp(packet: bytes) -> bytes:
        xmp = Xmp(_with_upright_regions(Xmp(packet), orientation))
        return xmp.without(lambda x: OUTDATED_XMP.fullmatch(x.name))

    return Metadata(
        carried(
            "EXIF", metadata.exif, erase_from_exif, lambda exif: exif_for_result(exif, size, orientation > 4)
        ),
        carried("XMP", metadata.xmp, erase_from_xmp, updated_xmp),
        carried("extended XMP", metadata.extended_xmp, erase_from_xmp, updated_xmp),
        carried("IPTC", metadata.iptc, erase_from_iptc, lambda block: iptc.unwrapped(memoryview(block))),
        tuple(
            (keyword, text)
            for keyword, text in metadata.texts
            if keep_location or not (names_a_place(keyword) or TRAILER_WORDS.search(text))
        ),
    )


def with_descriptions(metadata: Metadata, descriptions: bytes) -> Metadata:
    if not descriptions:
        return metadata
    return replace(metadata, xmp=Xmp(metadata.xmp or EMPTY).with_descriptions(descriptions))


def with_one_packet(metadata: Metadata) -> Metadata:
    """Only JPEG limits the size of a packet, and so only JPEG has extended XMP."""
    if not metadata.extended_xmp:
        return metadata
    extended = Xmp(metadata.extended_xmp)
    return replace(with_descriptions(metadata, extended.descriptions), extended_xmp=None)


def with_iptc_in_xmp(metadata: Metadata) -> Metadata:
    """WebP and AVIF have no place for IPTC's datasets, and hold the same fields as XMP."""
    if not metadata.iptc:
        return metadata
    return replace(
        with_descriptions(metadata, iptc.as_xmp(metadata.iptc, Xmp(metadata.xmp or EMPTY))), iptc=None
    )


def _with_upright_regions(xmp: Xmp, orientation: int) -> bytes:
    """Face regions are given in the stored picture (Metadata Working Group 2.0), so they must turn with it."""
    turn, edits = UPRIGHT[orientation], dict[int, tuple[slice, float]]()
    areas: list[dict[str, Property]] = []
    for x in xmp.properties if orientation != 1 else ():
        if re.fullmatch("stArea:[xywh]|stDim:[wh]", x.name):
            if not areas or x.name in areas[-1]:
                areas.append({})
            areas[-1][x.name] = x
        elif x.local_name in ("Area", "AppliedToDimensions"):  # An element comes after what it holds.
            areas.append({})
    for area in areas:
        for names in (("stArea:x", "stArea:y"), ("stArea:w", "stArea:h"), ("stDim:w", "stDim:h")):
            if all(name in area for name in names):
                values = np.array([float(bytes(xmp.packet[area[name].value])) for name in names])
                turned = turn @ (values - 0.5) + 0.5 if "stArea:x" in names else np.abs(turn) @ values
                edits |= {
                    area[name].start: (area[name].value, value)
                    for name, value in zip(names, turned, strict=True)
                }
    packet = bytearray(xmp.packet)
    for _, (place, value) in sorted(edits.items(), reverse=True):
        packet[place] = f"{value:.7g}".encode()
    return bytes(packet)
