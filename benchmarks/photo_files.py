"""Writes every photo in a folder anew, and compares picture, colour and tags with Pillow's and ExifTool's reading.

    python -m benchmarks.photo_files FOLDER [--format avif]

It needs `exiftool` on the PATH, and fails if any file differs without a warning. Each file is also copied as an
unchanged result is, which must keep its pixels and tags and lose its location.
"""

import argparse
import contextlib
import io
import json
import re
import subprocess
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps

from restora.errors import InputError
from restora.formats import ImageFormat
from restora.limits import Limits
from restora.media.image.files import read_image
from restora.media.image.writing import write_image, write_original
from restora.tasks.extensions import RAW_EXTENSIONS, files_in

Tags = dict[str, Any]

MAX_SIDE, COMPARED_SIDE, MIN_PSNR = 1024, 96, 32
GAIN_MAP = re.compile(rb"\A\xff\xd8.*hdrgm:GainMapMax|aux:hdrgainmap|\0\0tmap", re.DOTALL)
VIDEO = re.compile(rb"ftyp(mp4|isom|qt)")
COMPARED = re.compile(r"(IFD0|ExifIFD|InteropIFD|IPTC|XMP-.*):")
# The tags that describe how the old pixels were stored, which docs/files.md says are dropped or updated.
REWRITTEN = re.compile(
    r".*:(Orientation|(Exif|Related)?Image(Width|Height)|[XY]Resolution|ResolutionUnit|Thumbnail.*|Preview.*|Padding)"
    r"|IFD0:(BitsPerSample|Compression|Photometric.*|Strip.*|Tile.*|Rows.*|Sample.*|Planar.*|Predictor|.*SubfileType"
    r"|FillOrder|ExtraSamples|YCbCr.*|ColorMap|PageNumber|M..SampleValue|JPEG.*|Other.*|ReferenceBlackWhite|T[46]Options)"
    r"|XMP-(hdrgm|HDRGainMap|apdi|G?Container|GDepth|GImage|Device):.*|.*:(HasExtendedXMP|MotionPhoto.*|MicroVideo.*|Directory.*)"
    r"|IFD0:BlackLevel.*|XMP-x:.*|XMP-rdf:.*|.*:Region(Area|AppliedToDimensions).*|.*:MakerNote.*"
)
RAW_TAGS_KEPT = re.compile("IFD0:(Make|Model|Software|ModifyDate|Artist|Copyright|ImageDescription)")
NOT_A_PLACE = re.compile(
    r".*:(GPSVersionID|GPSStatus|GPSMapDatum|Destination|.*Version|TextEncoding)"
    r"|XMP-drone-dji:(?!.*(itude|GPS|Gps)).*"
)
HDR_TRANSFERS, GAMMAS = (16, 18), {4: 2.2, 5: 2.8, 8: 1.0}
SRGB = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
ADOBE_RGB = (0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
PRIMARIES = {
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}


@dataclass
class Case:
    source: Path
    result: Path
    copy: Path | None = None
    notes: str = ""
    faults: list[str] = field(default_factory=list)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--format", choices=get_args(ImageFormat), help="By default, that of a job with none."
    )
    arguments, counts = parser.parse_args(), Counter[str]()
    pillow_heif.register_heif_opener()
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as folder:
        cases = []
        for number, path in enumerate(files_in(arguments.folder, "image")):
            try:
                cases.append(written(path, Path(folder, str(number)), arguments.format))
            except InputError as error:
                print(
                    f"{path}: refused{', though Pillow reads it' * (shown(path, {}) is not None)}: {error.cause}"
                )
                counts["refused"] += 1
        paths = [path for case in cases for path in (case.source, case.result, case.copy) if path]
        tags, places = exiftool(paths, "-all"), exiftool(paths, "-ee", "-location:all")
        for case in cases:
            counts["not read by Pillow"] += not compare_pictures(case, tags)
            compare_tags(case, tags, places)
            counts[
                "silently different" if case.faults else "with a warning" if case.notes else "the same"
            ] += 1
            counts["with a location"] += bool(places_in(places[case.source]))
            counts["copied"] += bool(case.copy)
            if case.faults:
                print(f"{case.source}: {'; '.join(case.faults)}")
    print(", ".join(f"{count} {name}" for name, count in counts.items()))
    sys.exit(bool(counts["silently different"]))


def written(path: Path, stem: Path, format: ImageFormat | None) -> Case:
    picture = read_image(path, "image", Limits(), max_side=MAX_SIDE, with_attachments=True)
    format = format or picture.return_format
    case = Case(path, stem.with_suffix(f".{format}"))
    case.notes = " ".join([*picture.notes, *write_image(picture, case.result, format)])
    if picture.format:
        copy = stem.with_suffix(f".copy.{picture.format}")
        case.copy = copy if write_original(path, copy, picture.format, keep_location=False) else None
    return case


def exiftool(paths: list[Path], *options: str) -> dict[Path, Tags]:
    command = [
        "exiftool",
        "-json",
        "-G1",
        "-a",
        "-n",
        "-q",
        "-q",
        "-m",
        "--composite:all",
        *options,
        "-@",
        "-",
    ]
    names = "\n".join(str(path.absolute()) for path in paths)
    output = subprocess.run(command, input=names.encode(), capture_output=True, check=False).stdout
    found = {tags.pop("SourceFile"): tags for tags in json.loads(output.decode(errors="replace"))}
    for name, tags in found.items():
        # An AVIF with a gain map has colour tags for each rendition. The first are those of its main picture.
        if "QuickTime:ColorPrimaries" in tags and (
            first := re.search(rb"nclx\0(.)\0(.)", Path(name).read_bytes(), re.DOTALL)
        ):
            tags["QuickTime:ColorPrimaries"] = first[1][0]
            tags["QuickTime:TransferCharacteristics"] = first[2][0]
    return {path: found.get(str(path.absolute()), {}) for path in paths}


def compare_pictures(case: Case, tags: dict[Path, Tags]) -> bool:
    """Return whether Pillow can read the source."""
    source, result = case.source.read_bytes(), case.result.read_bytes()
    for name, mark in (("gain map", GAIN_MAP), ("video", VIDEO)):
        if mark.search(source) and not mark.search(result) and name not in case.notes:
            case.faults.append(f"the {name} is gone")
    before, after = (shown(path, tags[path]) for path in (case.source, case.result))
    # Pillow sees only a RAW file's preview.
    if before is None or case.source.suffix.lower() in RAW_EXTENSIONS:
        return False
    if case.copy and not np.array_equal(before, np.asarray(shown(case.copy, tags[case.copy]))):
        case.faults.append("the copy has other pixels")
    old, new = (cicp_in(tags[path]) for path in (case.source, case.result))
    if old[1] in HDR_TRANSFERS and "tone-mapped" not in case.notes and old != new:
        case.faults.append(f"the colour tags {old} became {new}")
    if after is None:
        case.faults.append("Pillow cannot read the result")
    elif not re.search("tone-mapped|converted from|channels", case.notes):
        psnr = -10 * np.log10(np.mean((before - after) ** 2) + 1e-10) if before.shape == after.shape else 0
        if psnr < MIN_PSNR:
            case.faults.append(f"the picture differs, at {psnr:.1f} dB")
    return True


def compare_tags(case: Case, tags: dict[Path, Tags], places: dict[Path, Tags]) -> None:
    for name, path in (("result", case.result), ("copy", case.copy)):
        if not path:
            continue
        if leaked := places_in(places[path]):
            case.faults.append(f"the {name} has {', '.join(leaked)}")
        moved_to_xmp, is_raw = path.suffix in (".webp", ".avif"), case.source.suffix.lower() in RAW_EXTENSIONS
        lost = [
            tag
            for tag, value in tags[case.source].items()
            if COMPARED.match(tag)
            and tag not in places[case.source]
            and not (
                name == "result" and (REWRITTEN.fullmatch(tag) or (moved_to_xmp and tag.startswith("IPTC")))
            )
            and not (is_raw and tag.startswith("IFD0") and not RAW_TAGS_KEPT.fullmatch(tag))
            and not re.search("GPS|Location|HasExtendedXMP|MakerNote", tag)
            and tags[path].get(tag) != value
        ]
        if lost and not (name == "result" and re.search("tags|EXIF data", case.notes)):
            case.faults.append(f"the {name} lacks or changes {', '.join(lost[:8])}")


def places_in(tags: Tags) -> list[str]:
    return [tag for tag, value in tags.items() if not NOT_A_PLACE.fullmatch(tag) and str(value).strip("0 -")]


def cicp_in(tags: Tags) -> tuple[Any, Any]:
    if any("ProfileDescription" in tag for tag in tags) and "PNG-cICP:ColorPrimaries" not in tags:
        return None, None
    named = {tag.partition(":")[2]: value for tag, value in tags.items() if not tag.startswith("ICC")}
    primaries = named.get("ColorPrimaries")
    # Unspecified primaries are shown as BT.709's.
    return 1 if primaries == 2 else primaries, named.get("TransferCharacteristics")


def shown(path: Path, tags: Tags) -> np.ndarray | None:
    """A small copy in sRGB, laid on white, as a viewer shows it. HDR values are left as they are."""
    try:
        with Image.open(path) as opened:
            opened.draft(None, (4 * COMPARED_SIDE,) * 2)
            image = ImageOps.exif_transpose(opened)
    except Exception:
        return None
    # Pillow ignores it.
    if aperture := tags.get("QuickTime:CleanAperture") if path.suffix == ".avif" else None:
        width, height, x, y = map(float, aperture.split())
        left, top = x + (image.width - width) / 2, y + (image.height - height) / 2
        image = image.crop((left, top, left + width, top + height))
    if image.mode.startswith("I"):
        info, image = image.info, Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
        image.info = info
        if "transparency" in info:
            info["transparency"] = round(info["transparency"] / 257)
    if image.mode not in ("1", "P"):
        image.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
    white, alpha = Image.new("RGB", image.size, "white"), image.convert("RGBA").getchannel("A")
    flat = Image.composite(in_srgb(image, tags), white, alpha)
    side = COMPARED_SIDE if min(flat.size) > 2 * COMPARED_SIDE else max(min(flat.size) // 4, 1)
    return np.asarray(flat.resize((side, side), Image.Resampling.BICUBIC)) / 255


def in_srgb(image: Image.Image, tags: Tags) -> Image.Image:
    """By LittleCMS for a profile, and by the standards' formulas for other colour tags."""
    info, (primaries, transfer) = image.info, cicp_in(tags)
    colours = image.convert("L" if image.mode in ("L", "LA") else "RGB")
    if transfer in HDR_TRANSFERS:
        return colours.convert("RGB")
    if profile := info.get("icc_profile"):
        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            colours = colours.convert("L") if profile[16:20] == b"GRAY" else colours
            colours = (
                ImageCms.profileToProfile(colours, io.BytesIO(profile), srgb, outputMode="RGB") or colours
            )
        return colours.convert("RGB")
    gamma, chromaticities = GAMMAS.get(transfer), PRIMARIES.get(primaries)
    if not transfer and "srgb" not in info:
        chromaticities = info.get("chromaticity")
        gamma = 1 / info["gamma"] if abs((info.get("gamma") or 0.4545) - 0.4545) > 0.01 else None
    if tags.get("InteropIFD:InteropIndex") == "R03" and tags.get("ExifIFD:ColorSpace") == 0xFFFF:
        gamma, chromaticities = 2.2, ADOBE_RGB
    if not (gamma or chromaticities):
        return colours.convert("RGB")
    values = np.asarray(colours.convert("RGB")) / 255
    light = (
        values**gamma
        if gamma
        else np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    )
    light = (light @ np.linalg.solve(to_xyz(SRGB), to_xyz(chromaticities or SRGB)).T).clip(0, 1)
    values = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray((values * 255).round().astype(np.uint8))


def to_xyz(chromaticities: tuple[float, ...]) -> np.ndarray:
    x, y = np.reshape(chromaticities, (4, 2)).T
    xyz = np.array([x, y, 1 - x - y]) / y
    return xyz[:, 1:] * np.linalg.solve(xyz[:, 1:], xyz[:, 0])


if __name__ == "__main__":
    main()
