"""Matrix ICC profiles (ICC.1:2022): making one from primaries and a curve, and reading a profile's curve."""

import struct
from contextlib import suppress

import numpy as np

from restora.media.image.colour import curves
from restora.media.image.colour.curves import Chromaticities
from restora.media.image.containers import MALFORMED

D50 = np.array([0.9642, 1.0, 0.8249])
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
SRGB = curves.PRIMARIES[curves.SRGB_PRIMARIES]
SRGB_PARAMETERS = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
COLORANTS, CURVES = (b"rXYZ", b"gXYZ", b"bXYZ"), (b"rTRC", b"gTRC", b"bTRC")
FALLBACK_PEAK = 1000 / curves.DIFFUSE_WHITE_NITS  # Most HDR pictures are graded for 1,000 nits.
MAX_TAGS = 200

Cicp = tuple[int, int]  # The H.273 numbers of the primaries and of the transfer curve.


def profile_for_cicp(primaries: int, transfer: int, grey: bool) -> bytes | None:
    """None for sRGB, which needs no profile. It raises `KeyError` for a number that it does not know.

    An HDR profile states its numbers in a cicp tag. Its curve is tone-mapped, for viewers that ignore that tag.
    """
    primaries = curves.SRGB_PRIMARIES if primaries == curves.UNSPECIFIED else primaries
    name = curves.PRIMARY_NAMES.get(primaries, f"H.273 primaries {primaries}")
    if transfer in curves.SRGB_LIKE:
        if grey or primaries == curves.SRGB_PRIMARIES:
            return None
        transfer, curve = curves.SRGB_TRANSFER, _parametric(*SRGB_PARAMETERS)
    elif transfer in curves.HDR_CURVES:
        light = curves.tone_mapped(curves.HDR_CURVES[transfer](np.linspace(0, 1, 1024)), FALLBACK_PEAK)
        curve = struct.pack(">4s4xI", b"curv", len(light)) + (light * 65535).round().astype(">u2").tobytes()
        name += " PQ" if transfer == curves.PQ else " HLG"
    else:
        curve, name = _parametric(curves.GAMMAS[transfer]), f"{name}, gamma {curves.GAMMAS[transfer]:g}"
    cicp = {b"cicp": struct.pack(">4s4x4B", b"cicp", primaries, transfer, 0, 1)}
    return _profile(name, _colours(None if grey else curves.PRIMARIES[primaries], curve) | cicp)


def profile_for_gamma(
    gamma: float | None, primaries: Chromaticities, grey: bool, name: str = "Custom"
) -> bytes:
    """Without a `gamma`, the curve is sRGB's."""
    curve = _parametric(gamma) if gamma else _parametric(*SRGB_PARAMETERS)
    return _profile(
        f"{name}, gamma {gamma:.3g}" if gamma else name, _colours(None if grey else primaries, curve)
    )


def with_srgb_curve(profile: bytes) -> bytes | None:
    """The profile's primaries with sRGB's curve. None if that is sRGB itself."""
    if cicp := cicp_of(profile):
        with suppress(KeyError):
            return profile_for_cicp(cicp[0], curves.SRGB_TRANSFER, is_grey(profile))
    tags, srgb = _tags(profile), _colours(SRGB, _parametric(*SRGB_PARAMETERS))
    if is_grey(profile) or all(tags.get(name) in (None, srgb[name]) for name in COLORANTS):
        return None
    own = {name: tags[name] for name in (*COLORANTS, b"chad") if name in tags}
    return _profile("Custom primaries", srgb | own)


def as_rgb(profile: bytes) -> bytes | None:
    """A grey profile's curve in an RGB profile, for formats that store grey as three channels."""
    if not is_grey(profile):
        return profile
    tags = _tags(profile)
    cicp = {name: tag for name, tag in tags.items() if name == b"cicp"}
    return _profile("Grey as RGB", _colours(SRGB, tags[b"kTRC"]) | cicp) if b"kTRC" in tags else None


def describes(profile: bytes | None, grey: bool) -> bool:
    """Whether this is a profile for such pixels. Viewers ignore any other."""
    return bool(profile and profile[36:40] == b"acsp" and profile[16:20] == (b"GRAY" if grey else b"RGB "))


def is_grey(profile: bytes) -> bool:
    return profile[16:20] == b"GRAY"


def cicp_of(profile: bytes | None) -> Cicp | None:
    tag = _tags(profile).get(b"cicp", b"")
    return (tag[8], tag[9]) if len(tag) >= 12 else None


def is_hdr(profile: bytes | None) -> bool:
    cicp = cicp_of(profile)
    return cicp is not None and cicp[1] in curves.HDR_CURVES


def light_of(profile: bytes | None, values: np.ndarray) -> np.ndarray:
    """The light that stored values, (N,) and rising from 0 to 1, stand for. It is sRGB's if the curve is odd."""
    if (cicp := cicp_of(profile)) and cicp[1] in curves.HDR_CURVES:
        return curves.HDR_CURVES[cicp[1]](values)
    tags = _tags(profile)
    with suppress(*MALFORMED), np.errstate(all="raise", under="ignore"):
        light = _evaluated(tags.get(b"gTRC") or tags[b"kTRC"], values).clip(0, 1)
        if light[-1] > light[0]:
            return np.maximum.accumulate(light)
    return curves.srgb_to_light(values)


def _evaluated(curve: bytes, values: np.ndarray) -> np.ndarray:
    if curve.startswith(b"curv"):
        table = np.frombuffer(curve, ">u2", int.from_bytes(curve[8:12]), 12)
        if len(table) < 2:
            return values ** (table[0] / 256 if len(table) else 1.0)
        return np.interp(values, np.linspace(0, 1, len(table)), table / 65535)
    kind = int.from_bytes(curve[8:10])
    given = [x / 65536 for x in struct.unpack_from(f">{(1, 3, 4, 5, 7)[kind]}i", curve, 12)]
    g, a, b, c, d, e, f = given + [1, 1, 0, 0, 0, 0, 0][len(given) :]
    power = np.maximum(a * values + b, 0) ** g
    return power + c if kind < 3 else np.where(values >= d, power + e, c * values + f)


def _tags(profile: bytes | None) -> dict[bytes, bytes]:
    if not profile:
        return {}
    tags = {}
    with suppress(struct.error):
        for index in range(min(int.from_bytes(profile[128:132]), MAX_TAGS)):
            name, start, size = struct.unpack_from(">4sII", profile, 132 + 12 * index)
            if name in (*COLORANTS, b"gTRC", b"kTRC", b"chad", b"cicp"):
                tags[name] = profile[start : start + size]
    return tags


def _colours(primaries: Chromaticities | None, curve: bytes) -> dict[bytes, bytes]:
    """The tags that give the colours, adapted to D50. Without `primaries`, those of a grey profile."""
    if not primaries:
        return {b"kTRC": curve}
    x, y = np.reshape(primaries, (4, 2)).T
    white, *_ = np.array([x, y, 1 - x - y]).T / y[0]
    columns = np.array([x, y, 1 - x - y])[:, 1:]
    adaptation = np.linalg.inv(BRADFORD) @ np.diag((BRADFORD @ D50) / (BRADFORD @ white)) @ BRADFORD
    to_xyz = adaptation @ (columns * np.linalg.solve(columns, white))
    colorants = {name: _numbers(b"XYZ ", column) for name, column in zip(COLORANTS, to_xyz.T, strict=True)}
    return colorants | dict.fromkeys(CURVES, curve) | {b"chad": _numbers(b"sf32", adaptation)}


def _profile(name: str, tags: dict[bytes, bytes]) -> bytes:
    tags = {b"desc": _text(name), b"cprt": _text("No copyright"), b"wtpt": _numbers(b"XYZ ", D50)} | tags
    table, start = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    offsets, contents = dict[bytes, int](), b""
    for tag, content in tags.items():
        if content not in offsets:
            offsets[content] = start + len(contents)
            contents += content + bytes(-len(content) % 4)
        table += struct.pack(">4sII", tag, offsets[content], len(content))
    space = b"GRAY" if b"kTRC" in tags else b"RGB "
    size, version, date = start + len(contents), 0x04400000, (2025, 1, 1, 0, 0, 0)
    header = struct.pack(">I4xI4s4s4s6H4s28x", size, version, b"mntr", space, b"XYZ ", *date, b"acsp")
    return (header + _fixed(D50)).ljust(128, b"\0") + table + contents


def _parametric(*parameters: float) -> bytes:
    return struct.pack(">4s4xH2x", b"para", 0 if len(parameters) == 1 else 3) + _fixed(np.array(parameters))


def _text(text: str) -> bytes:
    return struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", 2 * len(text), 28) + text.encode("utf-16-be")


def _numbers(kind: bytes, values: np.ndarray) -> bytes:
    return kind + bytes(4) + _fixed(values)


def _fixed(values: np.ndarray) -> bytes:
    return (values * 65536).round().astype(">i4").tobytes()
