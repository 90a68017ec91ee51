"""Deblurring's time and the worker's memory at 1.2 and 12 MP, beside Richardson-Lucy in the same run."""

import time

import cv2
import numpy as np

from benchmarks.harness import decode, encode, mosaic, serving
from benchmarks.peers import lucy
from restora.restore.metrics import psnr
from restora.tasks.deblur import MotionSpec
from training.deblur.cases import blur_exactly, to_bytes

MARGIN = 32
MOTION = MotionSpec(rotation=0.004, shift=(28, 12))


def main() -> None:
    print("| Size | Time, s | Against the peer | Peak, GB | Gain, dB | The peer's | Progress steps |")
    print("| --- " * 7 + "|")
    for height, width in ((950, 1265), (3000, 4000)):
        scene = mosaic(height + 2 * MARGIN, width + 2 * MARGIN)
        shot = blur_exactly(scene, MOTION, MARGIN, gamma=2.2)
        upload = encode(to_bytes(shot + np.random.default_rng(0).normal(0, 0.005, shot.shape)), ".jpg")
        with serving() as service:
            ours, peak = (
                service.run("deblur", upload, motion=MOTION.model_dump_json()),
                service.peak_gigabytes(),
            )
        started = time.perf_counter()
        peer = lucy(decode(upload), MOTION, gamma=2.2)
        ratio = ours.seconds / (time.perf_counter() - started)
        sharp = to_bytes(scene[MARGIN:-MARGIN, MARGIN:-MARGIN])
        before, after, theirs = (psnr(pixels, sharp) for pixels in (decode(upload), ours.pixels, peer))
        print(
            f"| {height * width / 1e6:.2g} MP | {ours.seconds:.0f} | {ratio:.2f} times as long | {peak:.2f} "
            f"| {after - before:+.1f} | {theirs - before:+.1f} | {ours.progress_steps} |",
            flush=True,
        )
    _blind_against_given(scene)


def _blind_against_given(scene: np.ndarray) -> None:
    kernel = cv2.ellipse(np.zeros((25, 25), np.uint8), (12, 14), (11, 6), 20, 180, 340, (255,))
    upload = encode(to_bytes(cv2.filter2D(scene, -1, kernel[::-1, ::-1] / kernel.sum())), ".jpg")
    with serving() as service:
        blind = service.run("deblur", upload)
        given = service.run("deblur", upload, kernel=cv2.imencode(".png", kernel)[1].tobytes(), gamma="1")
    if blind.job["output"]["unchanged"]:
        raise SystemExit("The photo came back unchanged, so its time says nothing.")
    print(
        f"Blind, 12 MP: {blind.seconds:.0f} s, {blind.seconds / given.seconds:.2f} times as long as with the kernel"
    )


if __name__ == "__main__":
    main()
