"""Every receiver here is a mock on loopback, and every name is resolved by a stub."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_network

import pytest
from standardwebhooks import Webhook

from restora.errors import InputError
from restora.service.record import JobRecord
from restora_api import webhook_target, webhooks
from tests.pictures import blurred_pair, encode
from tests.running import Service, eventually

IMAGE = encode(blurred_pair(32, 32)[0])


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.calls.append(
                (self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response(server.answers.pop(0))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.answers = [], [307, 204]
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def resolving(monkeypatch, *addresses):
    async def resolve(host):
        return list(addresses)

    monkeypatch.setattr(webhook_target, "resolve", resolve)


def test_a_webhook_is_signed_and_retried_and_follows_no_redirect(tmp_path, redis_url, receiver):
    with Service(tmp_path, redis_url=redis_url, webhook_networks="127.0.0.0/8") as api:
        api.start("api")
        api.await_ready("/healthz")
        job_id = api.post(
            "dehaze", image=IMAGE, webhook=f"http://127.0.0.1:{receiver.server_port}/hook"
        ).json()["id"]
        api.http.post(f"/v1/jobs/{job_id}/cancel")
        eventually(lambda: api.job(job_id)["webhook"] == {"attempts": 2, "delivered": True})
        secret = api.http.get("/v1/webhook-secret").json()["secret"]
    for path, headers, body in receiver.calls:
        event = Webhook(secret).verify(body, headers)
        assert (path, event["type"], event["data"]["id"], headers["webhook-id"]) == (
            "/hook",
            "job.cancelled",
            job_id,
            job_id,
        )


def test_by_default_loopback_is_refused_at_once(service, receiver):
    reply = service.post("dehaze", image=IMAGE, webhook=f"http://127.0.0.1:{receiver.server_port}/")
    assert (reply.status_code, receiver.calls) == (422, [])
    assert "RESTORA_WEBHOOK_NETWORKS" in reply.json()["detail"]


@pytest.mark.parametrize(
    "address",
    [
        "10.1.2.3",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fe80::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_a_name_with_any_private_address_is_refused(monkeypatch, address):
    """Only the check runs, which connects to nothing."""
    resolving(monkeypatch, "1.2.3.4")
    assert asyncio.run(webhook_target.check_target("https://hook.invalid/", [])) == ["1.2.3.4"]
    resolving(monkeypatch, "1.2.3.4", address)
    with pytest.raises(InputError, match="private address"):
        asyncio.run(webhook_target.check_target("https://hook.invalid/", []))


def test_the_address_is_checked_again_when_sending_and_is_the_one_used(monkeypatch, receiver):
    host = f"hook.invalid:{receiver.server_port}"
    job = JobRecord(
        id="a", task="dehaze", owner="o", params={"webhook": f"http://{host}/"}, inputs={}, created_at=0
    )
    resolving(monkeypatch, "127.0.0.1")
    with pytest.raises(InputError):
        asyncio.run(webhooks.post(job, "whsec_AAAA", []))
    assert receiver.calls == []
    assert asyncio.run(webhooks.post(job, "whsec_AAAA", [ip_network("127.0.0.1")])) == 307
    assert receiver.calls[0][1]["Host"] == host
