"""Real processes for tests to talk to, all on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import boto3
import httpx
import psutil
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from redis import Redis, RedisError

from restora.cli.broker import server_binary
from restora.service.indexes import LEASES

WAIT = {"Prefer": "wait=120"}


def eventually(condition, patience_s=120):
    deadline = time.monotonic() + patience_s
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, RedisError, BotoCoreError, ClientError):
            if found := condition():
                return found
        time.sleep(0.05)
    raise AssertionError("The condition never held.")


def clean_environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RESTORA_")}
    inherited["AWS_EC2_METADATA_DISABLED"] = "true"
    inherited["RESTORA_LONG_NICENESS"] = (
        "1"  # By default, a long worker would give way to all the other tests.
    )
    return inherited | {f"RESTORA_{name.upper()}": str(value) for name, value in settings.items()}


def restora(*arguments, **settings):
    command = [sys.executable, "-m", "restora", *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(**settings), capture_output=True, text=True, timeout=120
    )


def program(name):
    """From PATH, or where `scripts/install` puts it. Only outside CI may its tests be skipped."""
    if found := shutil.which(name) or shutil.which(name, path=f"{sys.prefix}/tools/bin"):
        return found
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


class S3Server:
    """SeaweedFS, with the buckets `restora` and `media`."""

    def __init__(self, folder):
        free_ports = _free_ports(8)
        ports = dict(zip(("master", "volume", "filer", "s3"), free_ports[:4], strict=True))
        options = [f"-{name}.port={port}" for name, port in ports.items()]
        options += [f"-{name}.port.grpc={port}" for name, port in zip(ports, free_ports[4:], strict=True)]
        options += ["-s3", "-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"]
        options += [
            "-volume.max=100",
            "-volume.minFreeSpace=0",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            f"-dir={folder}",
        ]
        options += [
            "-master.raftHashicorp",
            "-master.electionTimeout=100ms",
            "-master.heartbeatInterval=50ms",
        ]
        key, secret, url = "tester", "a-secret-for-tests", f"http://127.0.0.1:{ports['s3']}"
        env = os.environ | {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
        self.process = psutil.Popen(
            [program("weed"), "server", *options], cwd=folder, env=env, stderr=subprocess.DEVNULL
        )
        self.settings = {
            "s3_endpoint": url,
            "s3_region": "us-east-1",
            "s3_access_key_id": key,
            "s3_secret_access_key": secret,
        }
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=url,
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            config=config,
        )

    def __enter__(self):
        for bucket in ("restora", "media"):
            eventually(lambda: self.client.create_bucket(Bucket=bucket))  # noqa: B023
        eventually(lambda: self.put("first", b"x"))
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def put(self, key, content):
        self.client.put_object(Bucket="media", Key=key, Body=content)
        return f"s3://media/{key}"

    def get(self, url):
        return self.client.get_object(Bucket="media", Key=url.removeprefix("s3://media/"))["Body"].read()

    def keys(self, prefix):
        """Those in the service's own storage."""
        found = self.client.list_objects_v2(Bucket="restora", Prefix=f"prod/{prefix}").get("Contents", [])
        return [item["Key"].removeprefix(f"prod/{prefix}") for item in found]


@contextmanager
def redis_running(folder, *options):
    """The URL of a Redis of the test's own."""
    port = free_port()
    arguments = ["--port", str(port), "--bind", "127.0.0.1", "--dir", folder, "--save", "", *options]
    server = subprocess.Popen([server_binary(), *arguments], stdout=subprocess.DEVNULL)
    url = f"redis://127.0.0.1:{port}/1"
    try:
        with Redis.from_url(url) as client:
            eventually(client.ping)
        yield url
    finally:
        server.kill()
        server.wait()


def lapse_lease(redis_url, job_id):
    """Skip the wait for the lease of a worker that the test has killed."""
    with Redis.from_url(redis_url) as redis:
        redis.zadd(LEASES, {job_id: 0}, xx=True)


def free_port():
    return _free_ports(1)[0]


def _free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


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

    def start(self, *arguments, stderr=None, variables=None, **settings):
        env = clean_environment(**self.settings | settings) | (variables or {})
        self.processes.append(
            psutil.Popen([sys.executable, "-m", "restora", *arguments], env=env, stderr=stderr)
        )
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


def tus_create(service, length):
    headers = {"Tus-Resumable": "1.0.0", "Upload-Length": str(length)}
    return httpx.URL(
        service.http.post("/v1/uploads", headers=headers).raise_for_status().headers["location"]
    ).path


def tus_append(service, path, offset, content):
    headers = {
        "Tus-Resumable": "1.0.0",
        "Upload-Offset": str(offset),
        "Content-Type": "application/offset+octet-stream",
    }
    service.http.patch(path, content=content, headers=headers).raise_for_status()
