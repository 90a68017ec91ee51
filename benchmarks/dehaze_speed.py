"""Dehazing a 12 MP JPEG through the API, beside the dark channel prior from file to file in the same run."""

import statistics
import time

import numpy as np

from benchmarks.harness import decode, encode, mosaic, serving
from benchmarks.peers import dark_channel
from training.deblur.cases import to_bytes

HEIGHT, WIDTH = 3000, 4000
RUNS = 5


def main() -> None:
    through = np.linspace(0.3, 0.7, HEIGHT, dtype=np.float32)[:, None, None]
    upload = encode(to_bytes(mosaic(HEIGHT, WIDTH) * through + 0.85 * (1 - through)), ".jpg")
    ours, theirs = [], []
    with serving() as service:
        for _ in range(RUNS):
            measured = service.run("dehaze", upload)
            ours.append(measured.seconds)
            started = time.perf_counter()
            encode(dark_channel(decode(upload)), ".jpg")
            theirs.append(time.perf_counter() - started)
        peak = service.peak_gigabytes()
    if measured.pixels.std() < 1.2 * decode(upload).std():
        raise SystemExit("The photo was not dehazed, so its time says nothing.")
    seconds, ratio = statistics.median(ours), statistics.median(ours) / statistics.median(theirs)
    print(f"{seconds:.2f} s, {ratio:.2f} times the dark channel's; worker's peak {peak:.2f} GB")


if __name__ == "__main__":
    main()
