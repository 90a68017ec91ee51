"""The size of a stabilized clip and its loss in encoding, by default and at quality=80. Name the clips."""

import sys
import tempfile
from pathlib import Path

import av
import numpy as np

import restora
from restora.media.video.reading import planes_of

FINEST = 100  # The results are compared with one of this quality, which is CRF 10.


def lumas(path: Path) -> np.ndarray:
    with av.open(str(path)) as container:
        return np.array([planes_of(frame)[0] for frame in container.decode(video=0)])


def main() -> None:
    print(
        "| Clip | Input, Mbit/s | Size, default | Size, 80 | PSNR, default | PSNR, 80 |\n"
        + "| --- " * 6
        + "|"
    )
    for clip in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder, av.open(str(clip)) as source:
            results = {quality: Path(folder) / f"{quality}.mp4" for quality in (None, 80, FINEST)}
            for quality, path in results.items():
                restora.stabilize(clip, path, quality=quality)
            finest = lumas(results.pop(FINEST)).astype(np.float32)
            sizes = [f"{path.stat().st_size / clip.stat().st_size:.2f}" for path in results.values()]
            errors = [np.mean((lumas(path) - finest) ** 2) for path in results.values()]
            psnrs = [f"{10 * np.log10(255**2 / error):.1f}" for error in errors]
            print(
                "|", " | ".join([clip.stem, f"{source.bit_rate / 1e6:.1f}", *sizes, *psnrs]), "|", flush=True
            )


if __name__ == "__main__":
    main()
