"""Time, peak memory and quality of each task beside its peer, and the service's own overhead, on the same cores."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import overhead, tasks

TASK_ROWS, OVERHEAD_ROWS = ("deblur", "dehaze", "fuse", "stabilize", "classify"), ("tiny", "small", "cold")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("stack", type=Path, help="a folder with a focus stack's JPEG frames, in focus order")
parser.add_argument("clip", type=Path, help="a hand-held video")
parser.add_argument("--only", nargs="+", choices=(*TASK_ROWS, *OVERHEAD_ROWS))
args = parser.parse_args()
material = {"fuse": [args.stack], "stabilize": [args.clip]}
print("| Work | Peer | Time, s | Times as fast | Peak, GB | Quality |\n" + "| --- " * 6 + "|")
for name in args.only or (*TASK_ROWS, *OVERHEAD_ROWS):
    with TemporaryDirectory() as folder:
        measure = getattr(tasks if name in TASK_ROWS else overhead, name)
        rows = measure(Path(folder), *material.get(name, []))
        print(*(rows if isinstance(rows, list) else [rows]), sep="\n", flush=True)
if not args.only:
    print(f"\nFrom `restora serve` to ready, with its two workers: {overhead.start_up():.1f} s")
