"""The clients send large files as resumable uploads. A proxy on loopback breaks their connections."""

import asyncio
import random
import socket
import socketserver
import threading
from contextlib import suppress

import pytest

from restora import ApiError, AsyncClient, Client
from restora.client import calls, sending, uploads
from tests.pictures import blurred_pair, encode
from tests.running import eventually

PHOTO = encode(blurred_pair(48, 64)[0])
LARGE = PHOTO + random.Random(0).randbytes(4_000_000)
BYTES_PER_CONNECTION = 1_500_000


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(calls, "FIRST_BACKOFF_S", 0.001)
    monkeypatch.setattr(sending, "RESUMABLE_BYTES", 1_000_000)
    monkeypatch.setattr(uploads, "CHUNK_BYTES", 2_000_000)


@pytest.fixture
def breaking_url(service):
    """The service behind a proxy that closes each connection after `BYTES_PER_CONNECTION` of requests."""

    def relay(source, target, budget):
        with suppress(OSError):
            while budget and (data := source.recv(min(budget, 1 << 16))):
                target.sendall(data)
                budget -= len(data)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", service.port)) as upstream:
                threading.Thread(target=relay, args=(upstream, self.request, 1 << 40), daemon=True).start()
                relay(self.request, upstream, BYTES_PER_CONNECTION)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{proxy.server_address[1]}"
        proxy.shutdown()


def input_of(service, job):
    return (service.data_dir / f"files/jobs/{job.id}/input/image.0").read_bytes()


def kept_uploads(service):
    return {path.parent.name for path in service.data_dir.glob("files/uploads/*/content")}


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_file_that_no_one_connection_can_carry_arrives_whole(service, breaking_url, tmp_path, asynchronous):
    (path := tmp_path / "é large.png").write_bytes(LARGE)
    shares, before = [], kept_uploads(service)

    async def run():
        async with AsyncClient(breaking_url, retries=2, trust_env=False) as client:
            return await client.run("dehaze", path, reference=PHOTO, on_upload=shares.append)

    if asynchronous:
        job = asyncio.run(run())
    else:
        with Client(breaking_url, retries=2, trust_env=False) as client:
            job = client.run("dehaze", path, reference=PHOTO, on_upload=shares.append)
    assert (input_of(service, job) == LARGE, "psnr" in job.metrics, shares[-1]) == (True, True, 1)
    eventually(lambda: kept_uploads(service) <= before)


def test_a_key_names_one_job_whichever_way_its_file_was_sent(service):
    first = service.post("dehaze", {"Idempotency-Key": "large"}, image=LARGE).json()
    with Client(service.url, trust_env=False) as client:
        assert client.submit("dehaze", LARGE, idempotency_key="large").id == first["id"]
        with pytest.raises(ApiError, match="different request"):
            client.submit("dehaze", LARGE + b" ", idempotency_key="large")


def test_an_interrupted_submission_leaves_no_upload(service):
    def interrupt(share):
        raise KeyboardInterrupt

    before = kept_uploads(service)
    with Client(service.url, trust_env=False) as client, pytest.raises(KeyboardInterrupt):
        client.submit("dehaze", LARGE, on_upload=interrupt)
    eventually(lambda: kept_uploads(service) <= before)


def test_an_upload_and_a_job_stand_for_files(service, tmp_path):
    with Client(service.url, trust_env=False) as client:
        path = client.upload(PHOTO)
        first = client.run("dehaze", path, format="jpeg")
        client.delete_upload(path)
        assert input_of(service, client.run("dehaze", first)) == client.read(first)
        with pytest.raises(ApiError, match="no such upload"):
            client.submit("dehaze", path)
        with pytest.warns(UserWarning, match="holds image/jpeg"):
            client.download(first, tmp_path / "result.png")
        assert next(row for row in client.usage() if row.task == "dehaze").worker_seconds > 0
