"""Shaky video of a known scene, for samples and benchmarks. It uses none of the product's code."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

RATE = 30
TICKS = 16  # The number of samples of the camera's path in each frame.


def tremor(count: int, pixels: float, focal: float, seed: int = 0) -> np.ndarray:
    """Pitch, yaw and roll, for `TICKS` times `count` + 2 ticks, which shake the picture by about `pixels`."""
    noise = np.random.default_rng(seed).normal(size=((count + 2) * TICKS, 3))
    angles = gaussian_filter1d(noise, 0.7 * TICKS, axis=0) - gaussian_filter1d(noise, 4 * TICKS, axis=0)
    return angles / angles.std() * pixels / focal


def film(
    scene: np.ndarray, angles: np.ndarray, size: tuple[int, int], focal: float, readout: float = 0
) -> Iterator[np.ndarray]:
    """Frames of `size`, width and height, of a far `scene`. The shutter takes `readout` frames to roll down."""
    x, y = (np.linspace(-0.5, 0.5, 33) * side / focal for side in size)
    for frame in range(len(angles) // TICKS - 2):
        ticks = (frame + np.linspace(0, readout, 33)) * TICKS
        pitch, yaw, roll = (np.interp(ticks, range(len(angles)), angle)[:, None] for angle in angles.T)
        depth = 1 + pitch * y[:, None] - yaw * x
        rays = (x + yaw - roll * y[:, None]) / depth, (y[:, None] - pitch + roll * x) / depth
        maps = [
            cv2.resize((focal * ray + side / 2).astype(np.float32), size)
            for ray, side in zip(rays, scene.shape[1::-1], strict=True)
        ]
        yield cv2.remap(scene, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def gyro_csv(angles: np.ndarray, start_s: float, mount: np.ndarray) -> bytes:
    """The log of a gyro whose axes are `mount` times the camera's, and whose clock reads `start_s` at frame 0."""
    rates = np.gradient(angles, axis=0) * TICKS * RATE @ mount.T
    rows = np.column_stack([start_s + np.arange(len(angles)) / (TICKS * RATE), rates])
    return "\n".join(["t,wx,wy,wz", *(",".join(f"{value:.6f}" for value in row) for row in rows)]).encode()


def write_video(
    path: Path,
    frames: Iterable[np.ndarray],
    stamps: Sequence[int] | None = None,
    sound: str | None = None,
    codec: str = "libx264",
    **settings: Any,
) -> Path:
    """RGB `frames` at `stamps`, in thirtieths of a second. `settings` go to the encoder, and `rotation` to the file."""
    with av.open(
        str(path), "w", container_options={"movflags": "+faststart"} if path.suffix != ".webm" else {}
    ) as container:
        container.metadata.update(settings.pop("metadata", {}))
        options = {
            "crf": "16",
            "preset": "ultrafast",
            "x265-params": "log-level=none",
            "deadline": "realtime",
        }
        video: Any = container.add_stream(codec, RATE, settings.pop("options", options))
        video.set_display_rotation(settings.pop("rotation", 0))
        audio: Any = sound and container.add_stream(sound, 48_000, layout="mono")
        for index, pixels in enumerate(frames):
            if not index:
                for name, value in {"height": len(pixels), "width": pixels.shape[1], **settings}.items():
                    setattr(video.codec_context, name, value)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = stamps[index] if stamps else index, Fraction(1, RATE)
            container.mux(video.encode(frame))
            if audio:
                tone = np.sin(2 * np.pi * 450 * np.arange(1600) / 48_000, dtype=np.float32)[None] / 2
                samples = av.AudioFrame.from_ndarray(tone, "flt", "mono")
                samples.sample_rate, samples.time_base = 48_000, Fraction(1, 48_000)
                samples.pts = 1600 * index
                container.mux(audio.encode(samples))
        container.mux(video.encode() + (audio.encode() if audio else []))
    return path
