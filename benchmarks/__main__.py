"""Time, peak memory and quality of each task beside its peer, and the service's own overhead, on the same cores."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import overhead, tasks

ROWS = ("deblur", "dehaze", "fuse", "stabilize", "classify", "tiny", "small")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("stack", type=Path, help="a folder with a focus stack's JPEG frames, in focus order")
parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
args = parser.parse_args()
print("| Work | Peer | Time, s | Times as fast | Peak, GB | Quality |\n" + "| --- " * 6 + "|")
for name in args.only:
    with TemporaryDirectory() as folder:
        measure = getattr(overhead if name in ("tiny", "small") else tasks, name)
        print(measure(Path(folder), *[args.stack] * (name == "fuse")), flush=True)
print(f"\nFrom `restora serve` to ready, with its two workers: {overhead.start_up():.1f} s")
