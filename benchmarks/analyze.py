"""The time that analyze takes, beside that of only decoding the same file. Name photos to time those too."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2

from benchmarks.harness import encode, mosaic, serving, shaky_clip
from recipes.deblur.cases import to_bytes
from recipes.stabilize.cases import write_video
from restora.limits import Limits
from restora.media.image.files import read_image
from restora.tasks.extensions import is_video

PHOTO_ROUNDS = 5
CLIP_S, CLIP_REPEATS = 4, (3, 15, 45)
LIKE_A_PHONE = {"b": "10M", "g": "30", "preset": "superfast"}
SPARE_S = 0.3  # A photo may take twice as long as decoding it, and this much more.


def generated_files(folder: Path) -> list[Path]:
    sharp = to_bytes(mosaic(3024, 4032))
    photos = {
        "sharp": sharp,
        "slightly blurred": cv2.blur(sharp, (11, 1)),
        "blurred": cv2.blur(sharp, (81, 1)),
    }
    for name, pixels in photos.items():
        (folder / f"12 MP, {name}.jpg").write_bytes(encode(pixels, ".jpg"))
    with av.open(shaky_clip(folder / "large.mp4", CLIP_S)) as container:
        frames = (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))
        short = write_video(folder / "short.mp4", frames, options=LIKE_A_PHONE)
    clips = [repeated(short, folder / f"1080p, {CLIP_S * count} s.mp4", count) for count in CLIP_REPEATS]
    return [*folder.glob("*.jpg"), *clips]


def repeated(source: Path, target: Path, count: int) -> Path:
    with av.open(source) as short, av.open(target, "w") as long:
        stream = long.add_stream_from_template(short.streams.video[0])
        for turn in range(count):
            short.seek(0)
            for packet in short.demux(video=0):
                if packet.dts is not None and packet.pts is not None and packet.time_base:
                    offset = round(turn * CLIP_S / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                    long.mux(packet)
    return target


def decode_clip(path: Path) -> int:
    with av.open(path) as container:
        container.streams.video[0].thread_type = "AUTO"
        return sum(1 for _ in container.decode(video=0))


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    print(
        "| File | Advised | Analyze, s | Decoding, s | Ratio | Of the time allowed |\n" + "| --- " * 6 + "|"
    )
    with TemporaryDirectory() as folder, serving() as service:
        for path in [*map(Path, sys.argv[1:]), *generated_files(Path(folder))]:
            rounds = 1 if is_video(path) else PHOTO_ROUNDS
            decode = (
                partial(decode_clip, path) if is_video(path) else partial(read_image, path, "image", Limits())
            )
            jobs, decodings = [], []
            for _ in range(rounds):
                jobs.append(service.run("analyze", path.read_bytes()))
                decodings.append(seconds_of(decode))
            ours, theirs = statistics.median(job.seconds for job in jobs), statistics.median(decodings)
            steps = ", ".join(step["task"] for step in jobs[0].job["output"]["steps"]) or "nothing"
            allowed = "" if is_video(path) else f"{ours / (2 * theirs + SPARE_S):.2f}"
            print(
                f"| {path.name} | {steps} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} | {allowed} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
