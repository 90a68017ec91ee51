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
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import httpx
import numpy as np
import psutil
from skimage import data

from restora.tasks import TASKS


@dataclass(frozen=True)
class Measured:
    content: bytes
    job: dict[str, Any]
    seconds: float  # From the start of the upload to the end of the download.
    progress_steps: int  # How many different values of `progress` the client saw.

    @property
    def pixels(self) -> np.ndarray:
        return decode(self.content)


class Service:
    def __init__(self, http: httpx.Client, pid: int) -> None:
        self.http, self.pid = http, pid

    def run(self, task: str, *uploads: bytes, **fields: str | bytes) -> Measured:
        """`uploads` go in the task's first file field."""
        files = [(TASKS[task].files[0].name, upload) for upload in uploads]
        files += [(name, value) for name, value in fields.items() if isinstance(value, bytes)]
        texts = {name: value for name, value in fields.items() if isinstance(value, str)}
        started, wait, seen = time.perf_counter(), {"Prefer": "wait=2"}, set()
        job = self.http.post(f"/v1/{task}", files=files, data=texts, headers=wait).raise_for_status().json()
        while job["status"] in ("queued", "running"):
            seen.add(job["progress"])
            job = self.http.get(f"/v1/jobs/{job['id']}", headers=wait).json()
        content = self.http.get(f"/v1/jobs/{job['id']}/result").raise_for_status().content
        seconds = time.perf_counter() - started
        return Measured(content, job, seconds, len(seen))

    def peak_gigabytes(self) -> float:
        """The most memory that the worker has held since it started. It needs Linux."""
        (worker,) = (part for part in psutil.Process(self.pid).children() if "worker" in part.cmdline())
        return int(Path(f"/proc/{worker.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


@contextmanager
def serving(workers: int = 1) -> Iterator[Service]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        TemporaryDirectory() as folder,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):
        command = [sys.executable, "-m", "restora", "serve", "--port", str(port), "--data-dir", folder]
        env = os.environ | {"RESTORA_WORKERS": str(workers), "RESTORA_LONG_WORKERS": "0"}
        with subprocess.Popen(
            command, env=env, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        ) as process:
            try:
                while not _ready(http):
                    if process.poll() is not None:
                        raise SystemExit("`restora serve` did not start. Run it to see why.")
                    time.sleep(0.2)
                yield Service(http, process.pid)
            finally:
                process.terminate()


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


def _ready(http: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return http.get("/readyz").is_success
    return False
