"""Sharp training photos, and random crops of them."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

T = TypeVar("T")

HELD_OUT_SHARE = 0.04
SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp"}
SCALES = (1.0, 0.75, 0.5)  # Reduced copies are sharper, and free of their source's compression.
MIN_SIDE = 192
CREDITS = [  # The sources of the photos that the bundled models were trained on.
    "CID22 (Cloudinary), CC BY-SA 4.0",
    "CLIC 2025 (Unsplash photographers), Unsplash License",
    "GB82 (Gianni Rosato), CC0",
]
MORE_CREDITS = [  # The sources of the further photos that some of them were trained on.
    "Open Images (Flickr photographers), listed as CC BY 2.0",
    "COCO (Flickr photographers), COCO's licence ids 4, 5, 7 and 8",
    "Wikimedia Commons authors, CC0, CC BY, CC BY-SA or public domain",
    "Unsplash and Pexels photographers, those sites' terms, in part inferred",
    "DreamBooth (Google) and Face Research Lab London Set (DeBruine and Jones), CC BY 4.0",
    "Budgie and Lomiri wallpapers, CC0, CC BY 4.0 or CC BY-SA 4.0",
    "Tim Van Damme, Microsoft and bpatrik, from MIT repositories that state no licence for photos",
]


def read_folder(folder: Path) -> dict[Path, np.ndarray]:
    """Every image under `folder`, as 8-bit RGB, in the order of their names."""

    def read(path: Path) -> np.ndarray:
        if (image := cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)) is None:
            raise SystemExit(f"{path} is not a readable image.")
        return image

    if not (paths := sorted(p for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES)):
        raise SystemExit(f"{folder} holds no images.")
    with ThreadPoolExecutor() as pool:
        return dict(zip(paths, pool.map(read, paths), strict=True))


def split(items: dict[Path, T]) -> tuple[list[T], list[T]]:
    """Split into training and held-out items by a hash of their names, so that a growing folder keeps its split."""
    if len(items) < 2:
        raise SystemExit("Training needs at least two images, since one is held out.")
    ranks = {path: zlib.crc32(path.name.encode()) / 2**32 for path in items}
    ordered = sorted(items, key=ranks.__getitem__)
    count = min(max(sum(rank < HELD_OUT_SHARE for rank in ranks.values()), 1), len(items) - 1)
    return [items[path] for path in ordered[count:]], [items[path] for path in ordered[:count]]


class Photos:
    def __init__(self, images: list[np.ndarray], min_side: int = MIN_SIDE) -> None:
        self.images: list[np.ndarray] = []
        for image in images:
            copies = (cv2.resize(image, None, fx=s, fy=s, interpolation=cv2.INTER_AREA) for s in SCALES)
            self.images += [copy for copy in copies if min(copy.shape[:2]) >= min_side]
        sides = np.array([image.size for image in self.images]) ** 0.5
        self.probabilities = sides / sides.sum()

    def crop(self, side: int, rng: np.random.Generator) -> np.ndarray:
        """A (side, side, 3) crop in [0, 1], turned and mirrored at random. Empty ones are rarer."""
        for _ in range(3):
            image = self.images[rng.choice(len(self.images), p=self.probabilities)]
            top, left = (rng.integers(extent - side + 1) for extent in image.shape[:2])
            crop = image[top : top + side, left : left + side]
            if np.abs(np.diff(crop[::4, ::4, 1].astype(np.float32))).mean() > rng.uniform(0, 7):
                break
        crop = np.rot90(crop[:, :: rng.choice([-1, 1])], int(rng.integers(4)))
        return np.ascontiguousarray(crop, np.float32) / 255


def read_photos(folder: Path, min_side: int = MIN_SIDE) -> tuple[Photos, Photos]:
    """The photos to train on, and those held out."""
    large = {path: image for path, image in read_folder(folder).items() if min(image.shape[:2]) >= min_side}
    if len(large) < 2:
        raise SystemExit(f"{folder} must hold two or more images of at least {min_side} pixels a side.")
    photos, held_out = split(large)
    return Photos(photos, min_side), Photos(held_out, min_side)


def through_jpeg(pixels: np.ndarray, quality: int, subsampled: bool = True) -> np.ndarray:
    """8-bit RGB as it is after being saved as a JPEG."""
    sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420 if subsampled else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", pixels[..., ::-1], options)[1], cv2.IMREAD_COLOR_RGB))
