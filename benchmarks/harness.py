"""A running service to measure, through HTTP as a user would."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import cv2
import httpx
import numpy as np
import psutil
import torch
from redis import Redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry
from skimage import data

from benchmarks.peers import peak_of
from recipes.deblur.cases import to_bytes
from recipes.stabilize.cases import RATE, film, tremor, write_video
from restora.cli.broker import server_binary
from restora.tasks.deblur.method.kernels import rasterise
from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.spec import MotionSpec
from restora.tasks.extensions import HEAD_BYTES, starts_like_video
from restora.tasks.registry import TASKS


@dataclass(frozen=True)
class Measured:
    content: bytes
    job: dict[str, Any]
    seconds: float  # From the start of the upload to the end of the download.

    @property
    def pixels(self) -> np.ndarray:
        return decode(self.content)


class Service:
    def __init__(self, http: httpx.Client, pid: int) -> None:
        self.http, self.pid = http, pid

    def run(self, task: str, *uploads: bytes, **fields: str | bytes) -> Measured:
        """`uploads` go in the task's first file field."""
        variant = TASKS[task].for_kind(starts_like_video(uploads[0][:HEAD_BYTES]))
        files = [(variant.files[0].name, upload) for upload in uploads]
        files += [(name, value) for name, value in fields.items() if isinstance(value, bytes)]
        texts = {name: value for name, value in fields.items() if isinstance(value, str)}
        started, wait = time.perf_counter(), {"Prefer": "wait=30"}
        job = self.http.post(f"/v1/{task}", files=files, data=texts, headers=wait).raise_for_status().json()
        while job["status"] in ("queued", "running"):
            job = self.http.get(f"/v1/jobs/{job['id']}", headers=wait).json()
        content = self.http.get(f"/v1/jobs/{job['id']}/result").raise_for_status().content
        seconds = time.perf_counter() - started
        return Measured(content, job, seconds)

    def peak_gigabytes(self) -> float:
        """The most memory that the worker has held since it started."""
        (worker,) = (part for part in psutil.Process(self.pid).children() if "worker" in part.cmdline())
        return peak_of(worker.pid)


@contextmanager
def serving(
    workers: int = 1,
    long_workers: int = 0,
    only_api_on: str | None = None,
    parent: Path | None = None,
    **more: object,
) -> Iterator[Service]:
    """`restora serve`; or, given a Redis URL, the API alone. Its data folder is made in `parent`."""
    port, part = free_port(), "api" if only_api_on else "serve"
    settings = {"WORKERS": workers, "LONG_WORKERS": long_workers, "REDIS_URL": only_api_on or ""}
    settings |= {name.upper(): value for name, value in more.items()}
    env = os.environ | {f"RESTORA_{name}": str(value) for name, value in settings.items()}
    with (
        TemporaryDirectory(dir=parent) as folder,
        TemporaryFile("a+", errors="replace") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):
        command = [sys.executable, "-m", "restora", part, "--port", str(port), "--data-dir", folder]
        with subprocess.Popen(command, env=env, stderr=log, stdout=log) as process:
            try:
                while not _answers(http, "/healthz" if only_api_on else "/readyz"):
                    if process.poll() is not None:
                        raise SystemExit(f"`restora {part}` did not start.")
                    time.sleep(0.1)
                yield Service(http, process.pid)
            except (Exception, SystemExit):
                log.seek(0)
                sys.stderr.writelines(line for line in log if " INFO " not in line)
                raise
            finally:
                process.terminate()


@contextmanager
def redis_running(folder: str | Path, *options: str) -> Iterator[str]:
    """A Redis that keeps nothing, and its URL."""
    port = free_port()
    command = [server_binary(), "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            with Redis(port=port, host="127.0.0.1", retry=Retry(ConstantBackoff(0.05), 600)) as redis:
                redis.ping()
            yield f"redis://127.0.0.1:{port}/1"
        finally:
            process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def central_kernel(motion: MotionSpec, width: int, height: int) -> np.ndarray:
    rigid = RigidMotion(motion.rotation, motion.center_in(width, height), motion.shift, motion.start)
    offsets, weights = rigid.paths(torch.tensor([[width / 2, height / 2]]))
    reach = int(offsets.abs().max()) + 2
    return rasterise(offsets - reach, weights, 2 * reach + 1, 2 * reach + 1)[0].numpy()


def shaky_clip(path: Path, seconds: int) -> Path:
    """1080p, from a hand-held camera with a rolling shutter."""
    scene = cv2.resize(to_bytes(mosaic(650, 1100)), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    return write_video(path, film(scene, tremor(seconds * RATE, 8, 1700), (1920, 1080), 1700, 0.6))


def mosaic(height: int, width: int) -> np.ndarray:
    """A scene of any size with a real photo's detail everywhere, in [0, 1]."""
    photos = np.hstack([photo[:400] for photo in (data.astronaut(), data.coffee(), data.rocket())])
    whole = np.pad(photos, [(0, height), (0, width), (0, 0)], mode="symmetric")
    return np.asarray(whole[:height, :width] / np.float32(255))


def encode(pixels: np.ndarray, suffix: str) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, 92] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels[..., ::-1], options)[1].tobytes()


def decode(content: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB))


def _answers(http: httpx.Client, path: str) -> bool:
    with suppress(httpx.TransportError):
        return http.get(path).is_success
    return False
