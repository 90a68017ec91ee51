"""Stabilizing 1080p beside two-pass vid.stab, and the worker's memory for 10 and for 100 seconds."""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from benchmarks.harness import mosaic, serving
from benchmarks.peers import vid_stab
from training.deblur.cases import to_bytes
from training.stabilize.cases import RATE, film, tremor, write_video

SIZE, FOCAL, SECONDS = (1920, 1080), 1700, 10


def main() -> None:
    scene, peaks = (
        cv2.resize(to_bytes(mosaic(650, 1100)), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC),
        [],
    )
    with TemporaryDirectory() as folder:
        short = write_video(
            Path(folder, "short.mp4"), film(scene, tremor(SECONDS * RATE, 8, FOCAL), SIZE, FOCAL, 0.6)
        )
        long = Path(folder, "long.mp4")
        subprocess.run(
            [
                "ffmpeg",
                "-nostdin",
                "-loglevel",
                "error",
                "-stream_loop",
                "9",
                "-i",
                short,
                "-c",
                "copy",
                long,
            ],
            check=True,
        )
        started = time.perf_counter()
        vid_stab(short, Path(folder))
        theirs = SECONDS * RATE / (time.perf_counter() - started)
        for video in (short, long):
            with serving() as service:
                done = service.run("stabilize", video.read_bytes())
                peaks.append(service.peak_gigabytes())
            frames = done.job["output"]["frames"]
            print(
                f"{frames / RATE:.0f} s: {frames / done.seconds:.1f} frames a second, "
                f"{frames / done.seconds / theirs:.2f} times "
                f"vid.stab's; peak {peaks[-1]:.2f} GB, {peaks[-1] / peaks[0]:.2f} times the first",
                flush=True,
            )


if __name__ == "__main__":
    main()
