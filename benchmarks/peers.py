"""The methods that users would otherwise pick. Pictures are 8-bit RGB.

Nothing of Restora is imported here, so that a peer's memory is its own.
"""

import json
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pi_heif
import rawpy
from PIL import Image
from skimage.restoration import richardson_lucy

# The service's quality, and as it saves them, with chroma at full size.
JPEG_OPTIONS = [
    cv2.IMWRITE_JPEG_QUALITY,
    95,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
]


def peak_of(process: int | str) -> float:
    """The most gigabytes that a process has held. It needs Linux."""
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def on_files(method: Callable[..., np.ndarray], source: Path, target: Path, *arguments: Any) -> None:
    cv2.imwrite(str(target), method(cv2.imread(str(source)), *arguments), JPEG_OPTIONS)


def recoded(source: Path, target: Path) -> None:
    """Decode a photo and encode it again, with the fastest common library for its format."""
    if source.suffix == ".heic":
        pixels = cv2.cvtColor(np.asarray(heic := pi_heif.open_heif(source)), cv2.COLOR_RGB2BGR)
        del heic  # It owns the decoded pixels.
    elif source.suffix == ".dng":
        pixels = rawpy.imread(str(source)).postprocess(output_bps=16)
    else:
        pixels = np.asarray(cv2.imread(str(source), cv2.IMREAD_UNCHANGED))
    cv2.imwrite(str(target), pixels, JPEG_OPTIONS if target.suffix == ".jpg" else [])


def with_pillow(source: Path, target: Path) -> None:
    with Image.open(source) as photo:
        photo.save(target, quality=95, subsampling=0)


def lucy(pixels: np.ndarray, kernel: np.ndarray, gamma: float) -> np.ndarray:
    """scikit-image's Richardson-Lucy: 30 iterations in linear light."""
    rim = len(kernel) - 1  # Without padding, it rings along the frame's edge.
    light = np.pad((pixels / np.float32(255)) ** gamma, [(rim, rim), (rim, rim), (0, 0)], mode="edge")
    restored = np.dstack([richardson_lucy(light[..., index], kernel, 30) for index in range(3)])
    return _bytes(restored[rim:-rim, rim:-rim].clip(0, 1) ** (1 / gamma))


def dark_channel(pixels: np.ndarray) -> np.ndarray:
    """He, Sun and Tang's dark channel prior, with their guided filter, at full size in OpenCV."""
    image = pixels.astype(np.float32) / 255
    window = np.ones((15, 15), np.uint8)

    def darkest(x: np.ndarray) -> np.ndarray:
        red, green, blue = cv2.split(x)
        return cv2.erode(cv2.min(cv2.min(red, green), blue), window)

    def box(x: np.ndarray) -> np.ndarray:
        return cv2.blur(x, (81, 81))

    dark = darkest(image)
    airlight = np.maximum(image[dark >= np.quantile(dark[::4, ::4], 0.999)].mean(0), 0.05)
    rough = 1 - 0.95 * darkest(cv2.transform(image, np.diag(1 / airlight)))
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    mean_grey, mean_rough = box(grey), box(rough)
    slope = (box(grey * rough) - mean_grey * mean_rough) / (box(grey * grey) - mean_grey**2 + 1e-3)
    through = np.maximum(box(slope) * grey + box(mean_rough - slope * mean_grey), 0.1)
    planes = [
        (plane - light) / through + light for plane, light in zip(cv2.split(image), airlight, strict=True)
    ]
    return cv2.convertScaleAbs(np.maximum(cv2.merge(planes), 0), alpha=255)


def auto_levels(pixels: np.ndarray) -> np.ndarray:
    """Stretch each channel, clipping 0.5 % at either end."""
    low, high = np.quantile(pixels, [0.005, 0.995], axis=(0, 1))
    return _bytes((pixels - low) / np.maximum(high - low, 1))


def enfuse(frames: list[Path], folder: Path) -> float:
    """Hugin's `align_image_stack` and `enfuse`, with the options that their manuals give for focus stacks."""
    folder.mkdir(exist_ok=True)
    peak = _run(
        ["align_image_stack", "-m", "--use-given-order", "-a", "aligned", *map(Path.resolve, frames)], folder
    )
    options = [
        "--exposure-weight=0",
        "--saturation-weight=0",
        "--contrast-weight=1",
        "--hard-mask",
        "--compression=95",
    ]
    return max(
        peak, _run(["enfuse", *options, "--output=enfused.jpg", *sorted(folder.glob("aligned*.tif"))], folder)
    )


def vid_stab(video: Path, folder: Path) -> float:
    """ffmpeg's two-pass vid.stab, with its default options and x264's preset that we start from."""
    start: list[str | Path] = ["ffmpeg", "-nostdin", "-y", "-i", video.resolve(), "-vf"]
    peak = _run([*start, "vidstabdetect", "-f", "null", "-"], folder)
    encoder = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18"]
    return max(peak, _run([*start, "vidstabtransform", *encoder, "steadied.mp4"], folder))


def sift(references: list[np.ndarray], frames: list[np.ndarray], target: Path) -> None:
    """For each frame, the reference that most of its features are nearest to, by Lowe's ratio test; or -1."""
    detector, matcher = cv2.SIFT.create(), cv2.BFMatcher()
    found = [detector.detectAndCompute(picture, None)[1] for picture in (*references, *frames)]
    known = [
        (index, row)
        for index, rows in enumerate(found[: len(references)])
        if rows is not None
        for row in rows
    ]
    owners, features = (np.array(part) for part in zip(*known, strict=True))
    labels = []
    for rows in found[len(references) :]:
        pairs = () if rows is None else matcher.knnMatch(rows, features, 2)
        votes = [owners[best.trainIdx] for best, second in pairs if best.distance < 0.9 * second.distance]
        labels.append(int(np.bincount(votes).argmax()) if votes else -1)
    target.write_text(json.dumps(labels))


def _run(command: list[str | Path], folder: Path) -> float:
    """The program's peak."""
    peak = 0.0
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired, IndexError):  # A process that has ended has no figure.
                peak = peak_of(process.pid)
                process.wait(0.01)
            process.poll()
    if process.returncode:
        raise SystemExit(f"{command[0]} failed with status {process.returncode}.")
    return peak


def _bytes(image: np.ndarray) -> np.ndarray:
    return np.round(np.clip(image, 0, 1) * 255).astype(np.uint8)
