"""Dehaze, deblur and enhance on a real shaky clip, which is enlarged to 1080p, hazed, and played back and forth."""

import argparse
import statistics
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

from benchmarks.harness import Measured, Service, serving
from recipes.stabilize.cases import RATE, write_video

STEPS = ("deblur", "dehaze", "stabilize")
ENCODER = {"preset": "veryfast", "crf": "18"}  # The service's preset, and its CRF at `QUALITY`.
QUALITY = "80"
ROUNDS = 3  # For the timings that are short.
MAX_SOURCE_FRAMES = 300


def hazy_clip(source: Path, target: Path, height: int, seconds: float) -> bytes:
    """The camera's path and its blur are the source's own."""
    with av.open(str(source)) as container:
        frames = [x.to_ndarray(format="rgb24") for x in islice(container.decode(video=0), MAX_SOURCE_FRAMES)]
    through = np.linspace(0.4, 0.7, len(frames[0]), dtype=np.float32)[:, None, None]
    hazy = [(frame * through + 215 * (1 - through)).round().astype(np.uint8) for frame in frames]
    played = islice(cycle(hazy + hazy[-2:0:-1]), round(seconds * RATE))
    size = (height * 16 // 9, height)
    resized = (cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) for frame in played)
    return write_video(target, resized, options=ENCODER).read_bytes()


def transcode(source: Path, target: Path) -> float:
    """The seconds that decoding and encoding take, on all cores."""
    started = time.perf_counter()
    with av.open(str(source)) as reader, av.open(str(target), "w") as writer:
        picture = reader.streams.video[0]
        result = writer.add_stream("libx264", RATE, ENCODER, width=picture.width, height=picture.height)
        picture.thread_type = result.thread_type = "AUTO"
        for frame in reader.decode(picture):
            frame.pict_type = av.video.frame.PictureType.NONE
            writer.mux(result.encode(frame))
        writer.mux(result.encode())
    return time.perf_counter() - started


def changed(service: Service, task: str, clip: bytes, **fields: str) -> Measured:
    """A job that returned its input would be fast for the wrong reason."""
    done = service.run(task, clip, **fields)
    if left := done.job["output"]["unchanged"] or done.job["output"].get("skipped"):
        raise SystemExit(f"{task} left the clip unchanged: {left}. Choose a clip with more shake and blur.")
    return done


def row(work: str, figure: str, against: str, ratio: float | None = None) -> None:
    print(f"| {work} | {figure} | {against} | {'' if ratio is None else f'{ratio:.2f}'} |", flush=True)


def dehaze(source: Path, folder: Path, args: argparse.Namespace) -> None:
    clip = hazy_clip(source, folder / "in.mp4", 1080, 10)
    with serving() as service:
        runs: list[Callable[[], float]] = [
            lambda: transcode(folder / "in.mp4", folder / "out.mp4"),
            lambda: changed(service, "dehaze", clip, quality=QUALITY).seconds,
            lambda: changed(service, "dehaze", clip).seconds,
        ]
        plain, *ours = map(
            statistics.median, zip(*([run() for run in runs] for _ in range(ROUNDS)), strict=True)
        )
    for settings, seconds in zip((f"at `quality={QUALITY}`", "by default"), ours, strict=True):
        row(
            f"Dehaze 10 s of 1080p, {settings}",
            f"{seconds:.1f} s",
            f"A transcode, {plain:.1f} s",
            seconds / plain,
        )


def chain(source: Path, folder: Path, args: argparse.Namespace) -> None:
    clip = passed_on = hazy_clip(source, folder / "in.mp4", 1080, args.seconds)
    jobs: dict[str, Measured] = {}
    with serving() as service:
        for task in STEPS:
            jobs[task] = changed(service, task, passed_on)
            passed_on = jobs[task].content
        whole = changed(service, "enhance", clip, steps=",".join(STEPS)).seconds
    speed = jobs["deblur"].job["output"]["frames"] / jobs["deblur"].seconds
    row(f"Deblur {args.seconds:g} s of 1080p", f"{speed:.1f} frames a second", "")
    apart = [job.seconds for job in jobs.values()]
    against = f"Three jobs, {' + '.join(f'{seconds:.1f}' for seconds in apart)} s"
    row(f"All three steps on {args.seconds:g} s of 1080p", f"{whole:.1f} s", against, whole / sum(apart))


def memory(source: Path, folder: Path, args: argparse.Namespace) -> None:
    peaks = []
    for seconds in (10, 100):
        clip = hazy_clip(source, folder / "in.mp4", args.memory_height, seconds)
        with serving() as service:
            changed(service, "enhance", clip, steps=",".join(STEPS))
            peaks.append(service.peak_gigabytes())
    work = f"Peak memory of all three steps on 100 s of {args.memory_height}p"
    row(work, f"{peaks[1]:.2f} GB", f"On 10 s, {peaks[0]:.2f} GB", peaks[1] / peaks[0])


def main() -> None:
    rows = {measure.__name__: measure for measure in (dehaze, chain, memory)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.video_tasks", description=__doc__)
    parser.add_argument("clip", type=Path, help="a hand-held clip whose frames are blurred by its shake")
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    parser.add_argument("--seconds", type=float, default=3, help="the clip's length for deblur and the chain")
    parser.add_argument(
        "--memory-height", type=int, default=180, help="the frames' height for the memory row"
    )
    args = parser.parse_args()
    print("| Work | Measured | Against | Ratio |\n" + "| --- " * 4 + "|")
    for name in args.only:
        with TemporaryDirectory() as folder:
            rows[name](args.clip, Path(folder), args)


if __name__ == "__main__":
    main()
