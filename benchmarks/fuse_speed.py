"""Fusing a stack beside align_image_stack and enfuse, and the worker's memory for 5 and for 50 frames."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import encode, mosaic, serving
from benchmarks.peers import enfuse
from training.fuse.cases import moved, sweep, terraces

HEIGHT, WIDTH = 1200, 1600


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuse_speed", description=__doc__)
    parser.add_argument("stack", type=Path, help="a folder of JPEG frames, in focus order")
    frames = sorted(parser.parse_args().stack.glob("*.jpg"))
    with serving() as service:
        ours = service.run("fuse", *(frame.read_bytes() for frame in frames)).seconds
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        enfuse(frames, Path(folder))
        theirs = time.perf_counter() - started
    print(f"{len(frames)} frames: {ours:.1f} s, {theirs / ours:.1f} times as fast as the two tools")

    peaks = []
    for count in (5, 50):
        stack = sweep(mosaic(HEIGHT, WIDTH), terraces(HEIGHT, WIDTH, count), count, 8)
        uploads = [encode(moved(x, 1 + 0.04 * n / count, 0, (0, 0))[0], ".jpg") for n, x in enumerate(stack)]
        with serving() as service:
            seconds = service.run("fuse", *uploads).seconds
            peaks.append(service.peak_gigabytes())
        print(
            f"{count} frames of 1.9 MP: {seconds:.1f} s, peak {peaks[-1]:.2f} GB, "
            f"{peaks[-1] / peaks[0]:.2f} times the first"
        )


if __name__ == "__main__":
    main()
