"""One key's mixed jobs on two workers and an express worker, while parts are killed and frozen and the disk fills.

A second key measures how long its small jobs take meanwhile. Only a user who may mount a tmpfs can fill the disk.
"""

import argparse
import io
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from pprint import pprint
from tempfile import TemporaryDirectory
from typing import Any

import av
import httpx
import numpy as np
from skimage import data

from benchmarks.harness import Service, decode, encode, serving
from benchmarks.mishaps import PATIENCE_S, fill, small_disk, strike
from recipes.fuse.cases import sweep, terraces
from recipes.stabilize.cases import film, tremor, write_video

FIRST_KEY, SECOND_KEY = "first", "second"
BACKLOG = 32  # The first key keeps this many jobs in the service.
WARM_UP = 4

Request = tuple[str, list[tuple[str, bytes]], dict[str, str]]


@dataclass
class Tally:
    succeeded: int = 0
    failed: Counter[str] = field(default_factory=Counter)  # By error code.
    lost: int = 0  # Accepted, and then unknown or never ended.
    finished_twice: int = 0  # Made twice, or seen with two different endings.
    unreadable: int = 0
    in_usage: int = 0  # The jobs that the service has counted as ended.
    mishaps: Counter[str] = field(default_factory=Counter)
    seconds: int = 0
    probes: int = 0  # The second key's jobs, and then their times by percentile.
    idle_s: dict[int, float] = field(default_factory=dict)
    loaded_s: dict[int, float] = field(default_factory=dict)


def requests() -> list[Request]:
    photo = data.astronaut()[:128, 150:310]
    with TemporaryDirectory() as folder:
        video = write_video(
            Path(folder, "in.mp4"), film(data.astronaut(), tremor(8, 2, 300), (160, 64), 300)
        ).read_bytes()
    image = [("image", encode(photo, ".jpg"))]
    stack = [
        ("images", encode(x, ".png"))
        for x in sweep((photo / 255).astype("float32"), terraces(128, 160, 3), 3, 3)
    ]
    return [
        ("deblur", image, {"motion": '{"shift": [5, 2]}'}),
        ("dehaze", image, {}),
        ("fuse", stack, {}),
        ("stabilize", [("video", video)], {}),
        ("classify", image, {"model": "objects"}),
    ]


def persist(service: Service, method: str, url: str, **options: Any) -> httpx.Response:
    """As a careful client does: try again through an outage."""
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            reply = service.http.request(method, url, **options)
            if reply.status_code not in (503, 507):
                return reply
        time.sleep(0.3)
    raise TimeoutError(f"{method} {url} got no answer.")


def follow(service: Service, name: str, request: Request, key: str) -> dict[str, Any] | None:
    """The job's ending as first seen, or None if it was lost."""
    (task, files, fields), deadline = request, time.monotonic() + PATIENCE_S
    headers = {"Authorization": f"Bearer {key}", "Prefer": "wait=5", "Idempotency-Key": name}
    reply = persist(
        service, "POST", f"/v1/{task}", files=files, data=fields, headers=headers
    ).raise_for_status()
    while time.monotonic() < deadline and reply.is_success:
        if (job := reply.json())["status"] not in ("queued", "running"):
            return dict(job)
        reply = persist(service, "GET", f"/v1/jobs/{job['id']}", headers=headers)
    return None


def is_readable(job: dict[str, Any], reply: httpx.Response) -> bool:
    if job["task"] == "stabilize":
        with av.open(io.BytesIO(reply.content), "r") as container:
            return len(list(container.decode(video=0))) == 8
    return bool(
        reply.json() == job["output"]
        if job["task"] == "classify"
        else decode(reply.content).shape == (128, 160, 3)
    )


def plan_of(
    jobs: int, kills: int, freezes: int, fills: int, rng: random.Random
) -> dict[int, tuple[str, str]]:
    """The mishaps, spread evenly, by the number of the job before which each happens."""
    mishaps = [("kill", victim) for victim in islice(cycle(["worker", "api", "broker", "all"]), kills)]
    mishaps += [
        ("freeze", victim) for victim in islice(cycle(["worker", "worker", "api", "broker"]), freezes)
    ]
    mishaps += [("fill", "disk")] * fills
    rng.shuffle(mishaps)
    return {(2 * index + 1) * jobs // (2 * len(mishaps)): mishap for index, mishap in enumerate(mishaps)}


def probe(service: Service, name: str, more: Callable[[int], bool], pause_s: float) -> list[float]:
    """The second key sends small photos one after another. Each one's time includes any outage that it meets."""
    request: Request = ("dehaze", [("image", encode(data.coffee() // 2 + 110, ".jpg"))], {})
    seconds: list[float] = []
    while more(len(seconds)):
        started = time.perf_counter()
        job = follow(service, f"{name} {len(seconds)}", request, SECOND_KEY)
        if not job or job["status"] != "succeeded":
            raise RuntimeError(f"A job of the second key ended as {job}.")
        seconds.append(time.perf_counter() - started)
        time.sleep(pause_s)
    return seconds


def count(service: Service, endings: list[dict[str, Any] | None], tally: Tally) -> None:
    for job in endings:
        if job is None or not (reply := persist(service, "GET", f"/v1/jobs/{job['id']}")).is_success:
            tally.lost += 1
        elif reply.json() != job:
            tally.finished_twice += 1
        elif job["error"]:
            tally.failed[job["error"]["code"]] += 1
        else:
            tally.succeeded += 1
            tally.unreadable += not is_readable(job, persist(service, "GET", job["result_url"]))
    listed, cursor = 0, ""
    while cursor is not None:
        page = persist(service, "GET", "/v1/jobs", params={"cursor": cursor}).json()
        listed, cursor = listed + len(page["jobs"]), page["next"]
    tally.finished_twice += max(listed - len(endings), 0)
    tally.in_usage = sum(row["jobs"] for row in persist(service, "GET", "/v1/usage").json()["usage"])


def run_with_faults(
    jobs: int,
    kills: int,
    freezes: int,
    fills: int,
    seed: int,
    idle_probes: int = 60,
    probe_pause_s: float = 0.1,
    **settings: Any,
) -> Tally:
    rng, kinds, tally, turn = random.Random(seed), requests(), Tally(), threading.Lock()

    def one(number: int) -> dict[str, Any] | None:
        if mishap := plan.get(number):
            with turn:
                if mishap[0] == "fill" and disk:
                    fill(disk)
                else:
                    strike(service.pid, *mishap, rng)
                tally.mishaps[" ".join(mishap)] += 1
        return follow(service, str(number), kinds[number % len(kinds)], FIRST_KEY)

    settings |= {"api_keys": f"{FIRST_KEY},{SECOND_KEY}", "min_free_bytes": 20_000_000}
    with (
        small_disk(200 + jobs) as disk,
        serving(workers=2, parent=disk, **settings) as service,
        ThreadPoolExecutor(min(BACKLOG, jobs // 4)) as pool,
    ):
        service.http.headers["Authorization"] = f"Bearer {FIRST_KEY}"
        plan = plan_of(jobs, kills, freezes, fills if disk else 0, rng)
        while "restora_workers 3" not in service.http.get("/metrics").text:
            time.sleep(0.1)
        idle = probe(service, "idle", lambda done: done < idle_probes + WARM_UP, 0.1)[WARM_UP:]
        started, futures = time.monotonic(), [pool.submit(one, number) for number in range(jobs)]
        loaded = probe(
            service, "loaded", lambda done: not done or not all(x.done() for x in futures), probe_pause_s
        )
        tally.seconds, tally.probes = round(time.monotonic() - started), len(loaded)
        tally.idle_s, tally.loaded_s = (
            {share: round(float(np.percentile(times, share)), 3) for share in (50, 95, 99)}
            for times in (idle, loaded)
        )
        count(service, [future.result() for future in futures], tally)
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    for option, default in {"jobs": 2000, "kills": 12, "freezes": 4, "fills": 3, "seed": 0}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    pprint(run_with_faults(**vars(parser.parse_args())))
