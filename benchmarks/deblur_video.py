"""What deblurring gains on generated clips, and how much it calms the sharpness of real ones."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

import restora
from benchmarks.shaken_clips import Camera, ShakenClip
from recipes.stabilize.cases import write_video

SIZE, FRAMES, SCENES, RIM = (512, 288), 20, 3, 16
CASES = {  # A camera and a CRF.
    "Shake alone, shutter 0.9, CRF 14": (Camera(6, 6, 0.9, 0, 0, 0, 0), 14),
    "Parallax, rolling shutter, a moving thing and noise, shutter 0.6, CRF 20": (Camera(9, 8, 0.6), 20),
}


def decoded(path: Path) -> Iterator[np.ndarray]:
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24").astype(np.float32)


def psnr(frame: np.ndarray, sharp: np.ndarray) -> float:
    """At the best shift of up to half a pixel, since a bent streak has no fixed origin."""
    moves = [np.array([[1.0, 0, x], [0, 1, y]]) for x in (-0.4, 0, 0.4) for y in (-0.4, 0, 0.4)]
    errors = [cv2.warpAffine(frame, move, SIZE, flags=cv2.INTER_CUBIC) - sharp for move in moves]
    return float(10 * np.log10(255**2 / min(np.square(x[RIM:-RIM, RIM:-RIM]).mean() for x in errors)))


def pulsing(path: Path) -> float:
    """The RMS change in fine contrast from one frame to the next, in percent."""
    contrast = [cv2.Laplacian(cv2.GaussianBlur(x[..., 1], (0, 0), 0.8), -1).std() for x in decoded(path)]
    return float(100 * np.sqrt(np.mean(np.diff(np.log(contrast)) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="A folder of sharp photos.")
    parser.add_argument("clips", type=Path, nargs="*", help="Real clips.")
    args = parser.parse_args()
    photos = sorted(args.photos.iterdir())[-SCENES:]
    with TemporaryDirectory() as folder:
        source, result = Path(folder, "in.mp4"), Path(folder, "out.mp4")
        for name, (camera, crf) in CASES.items():
            scores = []
            for seed, photo in enumerate(photos):
                scene = np.asarray(cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB)) / 255
                blurred, sharp = zip(*ShakenClip(scene, SIZE, camera, seed).frames(FRAMES), strict=True)
                write_video(source, blurred, options={"crf": str(crf)})
                restora.deblur(source, result, overwrite=True)
                for *pair, truth in zip(decoded(source), decoded(result), sharp, strict=True):
                    scores.append([psnr(frame, truth) for frame in pair])
            before, after = np.transpose(scores)
            gains = after - before
            print(f"| {name} | {before.mean():.1f} | {gains.mean():+.1f} | {gains.min():+.1f} |", flush=True)
        for clip in args.clips:
            restora.deblur(clip, result, overwrite=True)
            growth = result.stat().st_size / clip.stat().st_size
            print(f"| {clip.stem} | {pulsing(clip):.0f} | {pulsing(result):.0f} | {growth:.1f} |", flush=True)


if __name__ == "__main__":
    main()
