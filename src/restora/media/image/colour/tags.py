"""The colour tags of PNG, HEIC and AVIF, as a profile."""

import struct
from contextlib import suppress

import numpy as np

from restora.media.image.colour import curves, icc
from restora.media.image.containers import MALFORMED, png
from restora.media.image.containers.heif import Item


def png_colour_chunks(data: memoryview) -> dict[bytes, bytes]:
    found = {}
    for chunk in png.chunks(data):
        if chunk.kind == b"IDAT":  # They count only before the pixels.
            break
        if chunk.kind in (b"cICP", b"sRGB", b"gAMA", b"cHRM"):
            found[chunk.kind] = bytes(chunk.payload)
    return found


def png_profile(
    chunks: dict[bytes, bytes], embedded: bytes | None, grey: bool, notes: list[str]
) -> bytes | None:
    """The chunks take precedence in the order of the PNG specification: cICP, iCCP, sRGB, then gAMA and cHRM."""
    if len(cicp := chunks.get(b"cICP", b"")) == 4:
        if icc.cicp_of(embedded) == (cicp[0], cicp[1]):
            return embedded
        return profile_for_numbers(cicp[0], cicp[1], grey, embedded, notes)
    if embedded or b"sRGB" in chunks:
        return embedded
    gamma, primaries = None, icc.SRGB
    with suppress(*MALFORMED):
        gamma = 100_000 / struct.unpack(">I", chunks[b"gAMA"])[0]
    with suppress(*MALFORMED):
        primaries = tuple(x / 100_000 for x in struct.unpack(">8I", chunks[b"cHRM"]))
    # Writers use these values to say "sRGB".
    if gamma and (abs(gamma - curves.USUAL_GAMMA) < 0.03 or not 0.1 < gamma < 10):
        gamma = None
    if gamma or not (grey or np.allclose(primaries, icc.SRGB, atol=0.002)):
        with suppress(*MALFORMED), np.errstate(all="raise"):
            return icc.profile_for_gamma(gamma, primaries, grey)
    return None


def is_narrow_range(chunks: dict[bytes, bytes]) -> bool:
    return chunks.get(b"cICP", b"")[3:] == b"\0"


def heif_profile(item: Item, grey: bool, notes: list[str]) -> bytes | None:
    """A profile takes precedence over an nclx tag, unless only the tag can say that the picture is HDR."""
    colours = {payload[:4]: payload[4:] for payload in item.payloads(b"colr")}
    embedded = colours.get(b"prof") or colours.get(b"rICC")
    if len(colours.get(b"nclx", b"")) < 4:
        return embedded
    primaries, transfer = struct.unpack_from(">HH", colours[b"nclx"])
    if embedded and (transfer not in curves.HDR_CURVES or icc.is_hdr(embedded)):
        return embedded
    return profile_for_numbers(primaries, transfer, grey, embedded, notes)


def profile_for_numbers(
    primaries: int, transfer: int, grey: bool, fallback: bytes | None, notes: list[str]
) -> bytes | None:
    try:
        return icc.profile_for_cicp(primaries, transfer, grey)
    except KeyError:
        notes.append(
            f"has colour tags (primaries {primaries}, transfer {transfer}) that cannot be carried over."
        )
        return fallback
