"""Finds a task's inputs in a folder by extension, and tells a video from a photo without decoding it."""

import re
from contextlib import suppress
from pathlib import Path

RAW_EXTENSIONS = {
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf", ".rw2", ".rwl"),
    *(".pef", ".srw", ".mrw", ".erf", ".3fr", ".iiq", ".dcr", ".kdc", ".mef", ".mos", ".x3f"),
}
IMAGE_EXTENSIONS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".gif", ".bmp"),
    *(".heic", ".heif", ".hif", ".avif", *RAW_EXTENSIONS),
}
VIDEO_EXTENSIONS = {".mp4", ".mov", ".m4v", ".webm", ".mkv", ".avi", ".mts", ".m2ts", ".3gp"}
TS_PACKET_BYTES = 188
HEAD_BYTES = 1024
# Photos that are in MP4's container: HEIC, AVIF and Canon's CR3.
STILL_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"mif1", b"avif", b"crx "}
# Animated HEIC and AVIF count as photos, but a task for videos can read them too.
SEQUENCE_BRANDS = {b"hevc", b"msf1", b"avis"}
PHOTO_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"GIF8")
QUICKTIME_BOXES = (b"moov", b"mdat", b"wide", b"free", b"skip")  # An old MOV starts with one of these.


def files_in(folder: Path, kind: str) -> list[Path]:
    """The images or videos among the `visible_files`."""
    return [path for path in visible_files(folder) if is_of_kind(path, kind)]


def visible_files(folder: Path) -> list[Path]:
    """The files at any depth, except hidden ones, in natural order (2 before 10)."""
    found = (
        path
        for path in folder.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts) and path.is_file()
    )
    return sorted(found, key=lambda path: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(path)))


def is_of_kind(path: Path, kind: str) -> bool:
    extension = path.suffix.lower()
    if kind == "video" and extension == ".ts":  # TypeScript has this extension too.
        with suppress(OSError), path.open("rb") as file:
            return file.read(3 * TS_PACKET_BYTES)[::TS_PACKET_BYTES] == b"GGG"
    return extension in (VIDEO_EXTENSIONS if kind == "video" else IMAGE_EXTENSIONS)


def starts_like_video(head: bytes) -> bool:
    """Whether a file whose first `HEAD_BYTES` are these is an MP4, MOV, Matroska, AVI or transport stream."""
    if head[4:8] == b"ftyp":
        brands = head[8 : int.from_bytes(head[:4])]
        return (STILL_BRANDS | SEQUENCE_BRANDS).isdisjoint(
            brands[at : at + 4] for at in range(0, len(brands), 4)
        )
    return (
        head[4:8] in QUICKTIME_BOXES
        or head.startswith(b"\x1a\x45\xdf\xa3")
        or (head[:4], head[8:12]) == (b"RIFF", b"AVI ")
        or b"GGGGG" in (head[::TS_PACKET_BYTES][:5], head[4 :: TS_PACKET_BYTES + 4][:5])
    )


def looks_like_video(name: str, head: bytes) -> bool:
    """By a file's content or, where that is neither a video's nor a common photo's, by its extension."""
    is_photo = head[4:8] == b"ftyp" or head.startswith(PHOTO_SIGNATURES) or head[8:12] == b"WEBP"
    return starts_like_video(head) or (has_video_extension(name) and not is_photo)


def is_video(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return looks_like_video(path.name, file.read(HEAD_BYTES))
    return has_video_extension(path.name)


def has_video_extension(name: str) -> bool:
    return Path(name.strip()).suffix.lower() in (*VIDEO_EXTENSIONS, ".ts")
