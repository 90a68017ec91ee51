"""The methods that users would otherwise pick. Pictures are 8-bit RGB."""

import subprocess
from pathlib import Path

import cv2
import numpy as np
import torch
from skimage.restoration import richardson_lucy

from restora.restore.deblur.kernels import rasterise
from restora.restore.deblur.motion import RigidMotion
from restora.tasks.deblur import MotionSpec
from training.deblur.cases import to_bytes


def lucy(pixels: np.ndarray, motion: MotionSpec, gamma: float) -> np.ndarray:
    """scikit-image's Richardson-Lucy: 30 iterations in linear light, with the central kernel."""
    height, width, _ = pixels.shape
    rigid = RigidMotion(motion.rotation, motion.center_in(width, height), motion.shift, motion.start)
    offsets, weights = rigid.paths(torch.tensor([[width / 2, height / 2]]))
    reach = int(offsets.abs().max()) + 2
    kernel = rasterise(offsets - reach, weights, 2 * reach + 1, 2 * reach + 1)[0].numpy()
    rim = 2 * reach  # Without padding, it rings along the frame's edge.
    light = np.pad((pixels / np.float32(255)) ** gamma, [(rim, rim), (rim, rim), (0, 0)], mode="edge")
    restored = np.dstack([richardson_lucy(light[..., index], kernel, 30) for index in range(3)])
    return to_bytes(restored[rim:-rim, rim:-rim].clip(0, 1) ** (1 / gamma))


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
    return to_bytes((pixels - low) / np.maximum(high - low, 1))


def enfuse(frames: list[Path], folder: Path) -> Path:
    """Hugin's `align_image_stack` and `enfuse`, with the options that their manuals give for focus stacks."""
    result = folder / "enfused.jpg"
    align = ["align_image_stack", "-m", "--use-given-order", "-a", str(folder / "aligned"), *map(str, frames)]
    subprocess.run(align, check=True, capture_output=True)
    options = ["--exposure-weight=0", "--saturation-weight=0", "--contrast-weight=1", "--hard-mask"]
    aligned = sorted(map(str, folder.glob("aligned*.tif")))
    subprocess.run(["enfuse", *options, f"--output={result}", *aligned], check=True, capture_output=True)
    return result


def vid_stab(video: Path, folder: Path) -> None:
    """ffmpeg's two-pass vid.stab, with its default options and the encoder settings that we use."""
    start = ["ffmpeg", "-nostdin", "-loglevel", "error", "-i", str(video.resolve()), "-vf"]
    subprocess.run([*start, "vidstabdetect", "-f", "null", "-"], cwd=folder, check=True)
    encoder = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18"]
    subprocess.run([*start, "vidstabtransform", *encoder, "steadied.mp4"], cwd=folder, check=True)
