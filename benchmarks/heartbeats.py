"""The longest time for which each task shows no sign of life, on large inputs. Name cases to run only those.

A job notices a cancel at its next heartbeat. Times are processor seconds on one thread, so load does not change them.
"""

import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import shaky_clip
from benchmarks.large_photos import uploads_for
from restora.compute.process import tune_process
from restora.engine.threads import set_threads
from restora.heartbeat import listening
from restora.local import LocalRunner
from restora.service.settings import Settings
from restora.tasks.registry import TASKS

ENOUGH_S = 40  # A job is stopped after this long, since its remaining tiles are like the first.
# The task, the photo's height and width, and fields in place of those that `uploads_for` gives.
CASES: dict[str, tuple[str, int, int, dict[str, str] | None]] = {
    "classify-108mp": ("classify", 9000, 12_000, None),
    "dehaze-12mp": ("dehaze", 3000, 4000, None),
    "dehaze-108mp": ("dehaze", 9000, 12_000, None),
    "fuse-48mp": ("fuse", 6000, 8000, None),
    "deblur-12mp": ("deblur", 3000, 4000, None),
    "deblur-12mp-blind": ("deblur", 3000, 4000, {}),
    "deblur-48mp-long": ("deblur", 6000, 8000, {"motion": '{"shift": [150, 100], "rotation": 0.02}'}),
    "stabilize-1080p": ("stabilize", 0, 0, {}),
}


class Gaps:
    def __init__(self) -> None:
        self.started = self.last = time.process_time()
        self.place, self.gaps = "start", list[tuple[float, str]]()

    def note(self, place: str) -> None:
        self.gaps.append((time.process_time() - self.last, f"{self.place} to {place}"))
        self.last, self.place = time.process_time(), place

    def beat(self, share: float = 0) -> None:
        frames = (frame for frame, _ in traceback.walk_stack(None) if "restora" in frame.f_code.co_filename)
        names = (Path(frame.f_code.co_filename).stem for frame in frames)
        self.note(
            next((name for name in names if name not in ("heartbeat", "context", "parallel")), "a thread")
        )
        if self.last > self.started + ENOUGH_S:
            raise TimeoutError


def measure(runner: LocalRunner, case: str, folder: Path) -> list[tuple[float, str]]:
    name, height, width, fields = CASES[case]
    if name == "stabilize":
        paths = [shaky_clip(folder / "in.mp4", 2)]
    else:
        uploads, usual = uploads_for(name, height, width)
        paths = [folder / f"{index}.jpg" for index in range(len(uploads))]
        fields = usual if fields is None else fields
        for path, upload in zip(paths, uploads, strict=True):
            path.write_bytes(upload)
    task = TASKS[name]
    files = {task.files[0].name: paths}
    runner.engine.model_for(runner.request(task, files, fields or {}))
    gaps = Gaps()
    with suppress(TimeoutError), listening(gaps.beat):
        runner.run(task, files, fields or {}, folder, gaps.beat)
        gaps.note("end")
    return sorted(gaps.gaps, reverse=True)


def main() -> None:
    tune_process()
    set_threads(1)
    runner = LocalRunner(Settings(device="cpu"))
    for case in sys.argv[1:] or CASES:
        with TemporaryDirectory() as folder:
            gaps = measure(runner, case, Path(folder))
        longest = {place: seconds for seconds, place in reversed(gaps[:20])}
        shown = [
            f"{longest[x]:.2f} s from {x}" for x in sorted(longest, key=longest.__getitem__, reverse=True)
        ]
        print(
            f"{case}, {sum(seconds for seconds, _ in gaps):.1f} s in all:", "; ".join(shown[:4]), flush=True
        )


if __name__ == "__main__":
    main()
