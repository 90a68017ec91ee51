"""Real processes for tests to talk to, all on loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psutil
from redis import Redis, RedisError

from restora.cli.broker import server_binary

WAIT = {"Prefer": "wait=120"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, patience_s=120):
    deadline = time.monotonic() + patience_s
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, RedisError):
            if found := condition():
                return found
        time.sleep(0.05)
    raise AssertionError("The condition never held.")


def clean_environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RESTORA_")}
    return inherited | {f"RESTORA_{name.upper()}": str(value) for name, value in settings.items()}


def restora(*arguments, **settings):
    command = [sys.executable, "-m", "restora", *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(**settings), capture_output=True, text=True, timeout=120
    )


@contextmanager
def redis_server(folder, *options):
    port = free_port()
    command = [server_binary(), "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            url = f"redis://127.0.0.1:{port}/1"
            with Redis.from_url(url) as redis:
                eventually(redis.ping)
            yield url
        finally:
            process.kill()


class Service:
    """Parts of Restora that share a port and a data folder, and a client for them."""

    def __init__(self, folder, **settings):
        self.port, self.data_dir, self.processes = free_port(), folder / "data", []
        self.settings = {"port": self.port, "data_dir": self.data_dir} | settings
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=150, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
                process.wait(60)

    def start(self, *arguments, **settings):
        env = clean_environment(**self.settings | settings)
        self.processes.append(psutil.Popen([sys.executable, "-m", "restora", *arguments], env=env))
        return self.processes[-1]

    def await_ready(self, path="/readyz"):
        eventually(lambda: self.http.get(path).status_code == 200)

    def post(self, task, headers=None, **fields):
        """Bytes go as files and the rest as text. A list repeats its field."""
        parts = [
            (name, (f"upload{index}", value) if isinstance(value, bytes) else (None, str(value)))
            for name, values in fields.items()
            for index, value in enumerate(values if isinstance(values, list) else [values])
        ]
        return self.http.post(f"/v1/{task}", files=parts, headers=headers)

    def job(self, job_id, headers=None):
        return self.http.get(f"/v1/jobs/{job_id}", headers=headers).raise_for_status().json()
