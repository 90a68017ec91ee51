"""A query's time and accuracy through HTTP, against galleries of up to 100,000 tiles of a folder of photos.

The tiles are written straight into the service's storage, as the thumbnails that an upload would leave there.
"""

import argparse
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.harness import Service, encode, redis_running, serving
from recipes.photos import read_folder
from restora.service.backend import Backend
from restora.service.settings import Settings
from restora_api.guard import LOCAL_OWNER

SIDE, STRIDE, MIN_CONTRAST = 96, 48, 20
SEGMENT_SIZE = 10_000


class Tiles:
    """Tiles with some contrast, at three sizes of each photo. Each also comes mirrored, as a negative, and both."""

    def __init__(self, folder: Path, rng: np.random.Generator) -> None:
        photos = [
            cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for photo in read_folder(folder).values()
            for scale in (1, 0.5, 0.25)
        ]
        cut = (
            photo[top : top + SIDE, left : left + SIDE]
            for photo in photos
            for top in range(0, len(photo) - SIDE + 1, STRIDE)
            for left in range(0, photo.shape[1] - SIDE + 1, STRIDE)
        )
        self.cut = [tile for tile in cut if cv2.meanStdDev(tile)[1].mean() > MIN_CONTRAST]
        self.order = rng.permutation(4 * len(self.cut))

    def __getitem__(self, number: int) -> np.ndarray:
        index, variant = divmod(self.order[number], 4)
        tile = cv2.flip(self.cut[index], 1) if variant % 2 else self.cut[index]
        return np.ascontiguousarray(~tile if variant > 1 else tile)


def another_shot(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At any angle and 15 % off in exposure, spun by 10 to 90 degrees about a point up to 8 pixels off its middle."""
    start, blur, center = rng.uniform(0, 360), rng.uniform(10, 90), rng.uniform(-8, 8, 2) + SIDE / 2
    turned = cv2.warpAffine(
        tile,
        cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), start, 1),
        (SIDE, SIDE),
        borderMode=cv2.BORDER_REFLECT,
    )
    matrices = (cv2.getRotationMatrix2D(center.tolist(), angle, 1) for angle in np.linspace(0, blur, 64))
    views = [
        cv2.warpAffine(turned, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT) for matrix in matrices
    ]
    return np.clip(
        np.mean(views, 0) * rng.choice([0.85, 1.15]) + rng.normal(0, 2.5, tile.shape), 0, 255
    ).astype(np.uint8)


def store(backend: Backend, tiles: Tiles, numbers: range) -> None:
    for start in numbers[::SEGMENT_SIZE]:
        part, segment_id = range(start, min(start + SEGMENT_SIZE, numbers.stop)), uuid.uuid4().hex
        backend.storage.path(f"galleries/{segment_id}/input").mkdir(parents=True)
        segment = backend.galleries.files.write(segment_id, list(map(str, part)), (tiles[x] for x in part))
        (backend.galleries.add if start else backend.galleries.put)(LOCAL_OWNER, "tiles", segment)


def measure(
    service: Service, tiles: Tiles, count: int, queries: int, rng: np.random.Generator
) -> Iterator[str]:
    def query(number: int) -> tuple[bool, bool, float]:
        done = service.run("classify", encode(another_shot(tiles[number], rng), ".png"), gallery="tiles")
        output = done.job["output"]
        is_sure = output["matched"] and not output["ambiguous"]
        return output["predictions"][0]["label"] == str(number), is_sure, done.seconds

    indexing_s = query(0)[2]
    right, sure, seconds = map(np.array, zip(*map(query, rng.integers(count, size=queries)), strict=True))
    yield from (f"{count:,}", f"{100 * right.mean():.1f}", f"{100 * (sure & ~right).mean():.1f}")
    yield f"{np.median(seconds):.3f} / {np.quantile(seconds, 0.95):.3f}"
    yield f"{indexing_s:.1f}"
    started, one = time.perf_counter(), {"images": (f"{count}.png", encode(tiles[count], ".png"))}
    service.http.post("/v1/galleries/tiles/images", files=one).raise_for_status()
    query(count)
    yield f"{time.perf_counter() - started:.2f}"
    yield f"{service.peak_gigabytes():.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gallery", description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[200, 2000, 100_000])
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    tiles, stored = Tiles(args.photos, rng := np.random.default_rng(args.seed)), 0
    if len(tiles.order) <= max(args.sizes):
        raise SystemExit(f"These photos give only {len(tiles.order):,} tiles.")
    print(
        "| References | Right, % | Wrong and sure, % | Median / 95th percentile, s | First query, s "
        "| Adding one and a query, s | Worker's peak, GB |"
    )
    with TemporaryDirectory() as folder, redis_running(folder) as url:
        backend = Backend(Settings(redis_url=url, storage_url=f"{folder}/files", data_dir=Path(folder)))
        with serving(redis_url=url, storage_url=f"{folder}/files") as service:
            for count in sorted(args.sizes):
                store(backend, tiles, range(stored, count))
                print("|", " | ".join(measure(service, tiles, count, args.queries, rng)), "|", flush=True)
                stored = count + 1


if __name__ == "__main__":
    main()
