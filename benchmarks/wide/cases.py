"""The files, made from a real photo, stack and clip, and each one's peer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
import tifffile
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from benchmarks import peers
from benchmarks.harness import central_kernel, encode
from benchmarks.video_tasks import hazy_clip, transcode
from recipes.deblur.cases import to_bytes
from restora.tasks.deblur.spec import MotionSpec

SIZES = {"0.3 MP": (640, 480), "12 MP": (4000, 3000)}
FOLDER_SIZE, FOLDER_PHOTOS = (1280, 960), 200
RECODING, LUCY = "Decoding and encoding", "Richardson-Lucy"


@dataclass(frozen=True)
class Case:
    task: str
    input: str
    files: list[Path]  # One job each, or for fuse one in all.
    peer: str
    run_peer: Callable[[], object]
    fields: dict[str, Any] = field(default_factory=dict)
    suffix: str = ".jpg"  # The result's.


def cases(photo: Path, stack: Path, clip: Path, folder: Path) -> Iterator[Case]:
    """Each case's files are made only when it is drawn."""
    source = np.asarray(cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB))
    scenes = {name: _scene(source, size) for name, size in SIZES.items()}
    for name, scene in scenes.items():
        path = _saved(folder / "hazy.jpg", to_bytes(_hazy(scene)))
        recode = partial(peers.recoded, path, folder / "peer.jpg")
        for task in ("dehaze", "enhance", "analyze"):
            yield Case(task, f"{name} JPEG", [path], RECODING, recode)
    yield from _other_files(scenes["12 MP"], folder)
    yield _folder_of_photos(source, folder)
    for name, scene in scenes.items():
        yield from _blurred(name, scene, folder)

    frames = sorted(stack.glob("*.jpg"))
    small = [_saved(folder / f"frame{at}.jpg", _scene_of(x, SIZES["0.3 MP"])) for at, x in enumerate(frames)]
    for name, files in (("0.3 MP", small), ("their own size", frames)):
        enfuse = partial(peers.enfuse, files, folder / "enfuse")
        yield Case("fuse", f"{len(files)} frames of {name}", files, "Hugin", enfuse)
    digit = _saved(folder / "digit.png", to_bytes(_scene(source, (32, 32))))
    recode = partial(peers.recoded, digit, folder / "peer.png")
    yield Case("classify", "PNG of 32 pixels square", [digit], RECODING, recode, {"model": "digits"})
    for height in (360, 1080):
        hazy_clip(clip, video := folder / f"{height}.mp4", height, 4)
        name, again = f"4 s of {height}p", partial(transcode, video, folder / "peer.mp4")
        yield Case("stabilize", name, [video], "vid.stab", partial(peers.vid_stab, video, folder), {}, ".mp4")
        for task in ("dehaze", "analyze", *(("deblur", "enhance") if height == 360 else ())):
            yield Case(task, name, [video], RECODING, again, {}, ".mp4")


def _other_files(scene: np.ndarray, folder: Path) -> Iterator[Case]:
    hazy = _hazy(scene)
    deep = (hazy * 65535).round().astype(np.uint16)
    jpeg, clear = _saved(folder / "hazy.jpg", to_bytes(hazy)), _saved(folder / "clear.jpg", to_bytes(scene))
    measured = partial(_recoded_and_measured, jpeg, clear, folder / "peer.jpg")
    yield Case(
        "dehaze",
        "12 MP JPEG, with `reference`",
        [jpeg],
        "The same, and scikit-image",
        measured,
        {"reference": clear},
    )

    heic, raw = folder / "hazy.heic", folder / "hazy.dng"
    coding = {"preset": "ultrafast", "x265:pools": "none"}
    pillow_heif.from_bytes("RGB", hazy.shape[1::-1], to_bytes(hazy).tobytes()).save(
        heic, quality=50, enc_params=coding
    )
    _save_dng(raw, 0.6 * hazy**2.2)
    for name, path, suffix in (
        ("8-bit PNG", _saved(folder / "hazy.png", to_bytes(hazy)), ".png"),
        ("16-bit PNG", _saved(folder / "deep.png", deep), ".png"),
        ("16-bit TIFF", _saved(folder / "deep.tiff", deep), ".tiff"),
        ("HEIC", heic, ".jpg"),
        ("RAW", raw, ".png"),
    ):
        recode = partial(peers.recoded, path, folder / f"peer{suffix}")
        yield Case("dehaze", f"12 MP {name}", [path], RECODING, recode, {}, suffix)


def _folder_of_photos(source: np.ndarray, folder: Path) -> Case:
    (photos := folder / "photos").mkdir()
    hazy = to_bytes(_hazy(_scene(source, FOLDER_SIZE)))
    files = [_saved(photos / f"{at}.jpg", np.roll(hazy, 5 * at, 1)) for at in range(FOLDER_PHOTOS)]

    def recode_all() -> None:
        for path in files:
            peers.recoded(path, folder / "peer.jpg")

    return Case("dehaze", f"{FOLDER_PHOTOS} JPEGs of 1.2 MP", files, RECODING, recode_all)


def _blurred(name: str, scene: np.ndarray, folder: Path) -> Iterator[Case]:
    height, width, _ = scene.shape
    length = max(width / 130, 12)
    motion = MotionSpec(shift=(0.9 * length, 0.44 * length))
    kernel = central_kernel(motion, width, height)
    shot = cv2.filter2D(scene**2.2, -1, kernel).clip(0) ** (1 / 2.2)
    path = _saved(
        folder / "blurred.jpg", to_bytes(shot + np.random.default_rng(0).normal(0, 0.005, shot.shape))
    )
    lucy = partial(peers.on_files, peers.lucy, path, folder / "peer.jpg", kernel, 2.2)
    yield Case(
        "deblur", f"{name} JPEG, with `motion`", [path], LUCY, lucy, {"motion": motion.model_dump_json()}
    )
    yield Case("deblur", f"{name} JPEG", [path], LUCY, lucy)


def _recoded_and_measured(source: Path, reference: Path, target: Path) -> None:
    """A job measures both its input and its result."""
    peers.recoded(source, target)
    truth = cv2.imread(str(reference))
    for path in (source, target):
        peak_signal_noise_ratio(truth, pixels := cv2.imread(str(path)))
        structural_similarity(truth, pixels, channel_axis=2)


def _scene(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA) / np.float32(255))


def _scene_of(path: Path, size: tuple[int, int]) -> np.ndarray:
    return to_bytes(_scene(np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)), size))


def _hazy(scene: np.ndarray) -> np.ndarray:
    through = np.linspace(0.3, 0.7, len(scene), dtype=np.float32)[:, None, None]
    return np.asarray(scene * through + 0.85 * (1 - through))


def _save_dng(path: Path, light: np.ndarray) -> None:
    """A Bayer mosaic, with only the tags that LibRaw needs: the version, and the pattern's size and colours."""
    rows, columns = np.arange(len(light))[:, None], np.arange(light.shape[1])
    mosaic = (65535 * light[rows, columns, rows % 2 + columns % 2]).astype(np.uint16)
    tags: list[Any] = [(50706, "B", 4, (1, 4, 0, 0)), (33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    tifffile.imwrite(path, mosaic, photometric="cfa", extratags=tags, metadata=None)


def _saved(path: Path, pixels: np.ndarray) -> Path:
    path.write_bytes(encode(pixels, path.suffix))
    return path
