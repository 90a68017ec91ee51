"""How much a video slows a small photo on the same cores, and how much a flood of photos slows the video."""

from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import sleep

import cv2

from benchmarks.harness import Measured, encode, mosaic, serving, shaky_clip
from recipes.deblur.cases import to_bytes
from restora.engine.video_driver import ANALYSED

VIDEOS, IDLE_PHOTOS, PAUSE_S = 2, 10, 0.15
WORKS: dict[str, dict[str, str]] = {"dehaze": {}, "deblur": {"motion": '{"shift": [9, 0]}'}}


def main() -> None:
    photo = encode(cv2.blur(to_bytes(mosaic(480, 640)), (9, 1)) // 2 + 110, ".jpg")
    with TemporaryDirectory() as folder:
        video = shaky_clip(Path(folder, "in.mp4"), 4).read_bytes()
    times, tasks = defaultdict[tuple[str, str], list[float]](list), cycle(WORKS)

    def seconds_of(task: str) -> float:
        sleep(PAUSE_S)
        return service.run(task, photo, **WORKS[task]).seconds

    def flood(video: Future[Measured]) -> None:
        while not video.done():
            service.run("deblur", photo, **WORKS["deblur"])

    with serving(long_workers=1) as service:
        while service.http.get("/readyz").json()["unserved"]:
            sleep(0.1)
        for task in islice(tasks, IDLE_PHOTOS):
            seconds_of(task)
        for _ in range(VIDEOS):
            for task in islice(tasks, IDLE_PHOTOS):
                times[task, "idle"].append(seconds_of(task))
            url = service.http.post("/v1/stabilize", files={"video": video}).headers["location"]
            for task in tasks:
                seconds, job = seconds_of(task), service.http.get(url).json()
                if job["status"] != "running":
                    break
                times[task, "analysis" if job["progress"] <= ANALYSED else "rendering"].append(seconds)
        alone_s = service.run("stabilize", video).seconds
        with ThreadPoolExecutor(3) as pool:
            flooded = pool.submit(service.run, "stabilize", video)
            for _ in range(2):  # With two clients, the quick worker is never idle.
                pool.submit(flood, flooded)
        print(
            f"Video: {alone_s:.1f} s alone, and {flooded.result().seconds / alone_s:.1f} times as long in a flood"
        )
    for (task, stage), found in sorted(times.items()):
        ratio = median(found) / median(times[task, "idle"])
        print(f"{task}, {stage}: median of {len(found)} is {median(found):.3f} s, or {ratio:.2f} times")


if __name__ == "__main__":
    main()
