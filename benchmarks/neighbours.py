"""How much longer a small photo takes while a video runs on the same cores, under `restora serve`."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import sleep

import cv2

from benchmarks.harness import Service, encode, mosaic, serving, shaky_clip
from recipes.deblur.cases import to_bytes

ROUNDS, REPEATS = 2, 5
# The video's progress at which the photos are sent: while it is tracked, and while it is encoded.
STAGES = {"analysis": 0.01, "rendering": 0.33}


def photo_times(service: Service, photo: bytes) -> dict[str, list[float]]:
    works = {"dehaze": {}, "deblur": {"motion": '{"shift": [9, 0]}'}}
    return {
        task: [service.run(task, photo, **fields).seconds for _ in range(REPEATS)]
        for task, fields in works.items()
    }


def main() -> None:
    photo = encode(cv2.blur(to_bytes(mosaic(480, 640)), (9, 1)) // 2 + 110, ".jpg")
    with TemporaryDirectory() as folder:
        video = shaky_clip(Path(folder, "in.mp4"), 5).read_bytes()
    times: dict[tuple[str, str], list[float]] = {}

    def measure(stage: str) -> None:
        for task, seconds in photo_times(service, photo).items():
            times.setdefault((task, stage), []).extend(seconds)

    with serving(long_workers=1) as service:
        while service.http.get("/readyz").json()["unserved"]:
            sleep(0.1)
        photo_times(service, photo)
        for _ in range(ROUNDS):
            measure("idle")
            url = service.http.post("/v1/stabilize", files={"video": video}).headers["location"]
            for stage, progress in STAGES.items():
                while service.http.get(url).json()["progress"] < progress:
                    sleep(0.1)
                measure(stage)
            if service.http.get(url).json()["status"] != "running":
                raise SystemExit("The video ended before the photos did.")
            service.http.delete(url)
            sleep(2)
    for (task, stage), seconds in sorted(times.items()):
        print(
            f"{task}, {stage}: {median(seconds):.3f} s, {median(seconds) / median(times[task, 'idle']):.2f} times"
        )


if __name__ == "__main__":
    main()
