"""Delivering webhooks, signed by the Standard Webhooks scheme."""

import asyncio
import base64
import hmac
import json
import logging
import secrets
import ssl
import time
from collections import defaultdict, deque
from contextlib import suppress
from functools import cache
from typing import Any, cast

import httpx
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from redis import Redis, RedisError

from restora.errors import InputError
from restora.service.backend import Backend
from restora.service.connection import now
from restora.service.fairness import Seats, has_several_owners
from restora.service.indexes import WEBHOOK_SECRETS, WEBHOOKS
from restora.service.record import Delivery, JobRecord
from restora_api.views import job_view
from restora_api.webhook_target import Networks, check_target

log = logging.getLogger(__name__)

# The wait after each failed attempt. Together they span about 18 hours.
RETRY_DELAYS_S = (5, 30, 300, 1800, 7200, 18_000, 36_000)
TIMEOUT_S = 15
MAX_CONCURRENT_DELIVERIES = 64
# A search for due deliveries starts this long before the last one ended, in case a write was late or a clock behind.
SEARCH_OVERLAP_S = 2
FULL_SEARCH_EVERY_S = 30
SECRET_PREFIX = "whsec_"


def webhook_secret_for(redis: Redis, owner: str) -> str:
    redis.hsetnx(WEBHOOK_SECRETS, owner, SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode())
    return str(redis.hget(WEBHOOK_SECRETS, owner))


class WebhookSender:
    """Sends the deliveries that are due, oldest first for each owner, and within each owner's share of the seats."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.seats = Seats(MAX_CONCURRENT_DELIVERIES, has_several_owners(backend.settings))
        self.sending: set[asyncio.Task[None]] = set()
        self.backlog = defaultdict[str, deque[str]](deque)  # The ids of the jobs that are due, by owner.
        self.in_backlog: set[str] = set()
        self.searched_at = self.fully_searched_at = 0.0

    async def start_due(self) -> None:
        for job_id, owner in await run_in_threadpool(self._find_due):
            self.backlog[owner].append(job_id)
            self.in_backlog.add(job_id)
        self._fill_seats()

    def stop(self) -> None:
        self.backlog.clear()

    def _find_due(self) -> list[tuple[str, str]]:
        """The id and the owner of each job that is due and not yet in the backlog."""
        time, found = now(self.backend.redis), []
        if is_full := time > self.fully_searched_at + FULL_SEARCH_EVERY_S:
            self.fully_searched_at = time
        start = 0 if is_full else self.searched_at - SEARCH_OVERLAP_S
        for job_id in cast(list[str], self.backend.redis.zrangebyscore(WEBHOOKS, start, time)):
            with suppress(ValidationError):  # One unreadable record must not stop the others.
                if job_id not in self.in_backlog and (job := self.backend.jobs.get(job_id)):
                    found.append((job.id, job.owner))
        self.searched_at = time
        return found

    def _fill_seats(self) -> None:
        while ready := [owner for owner, ids in self.backlog.items() if ids and self.seats.has_room(owner)]:
            owner = min(ready, key=self.seats.held.__getitem__)
            self.seats.take(owner)
            self.sending.add(task := asyncio.create_task(self._send(self.backlog[owner].popleft(), owner)))
            task.add_done_callback(self.sending.discard)

    async def _send(self, job_id: str, owner: str) -> None:
        try:
            with suppress(RedisError):
                if job := await run_in_threadpool(self._claim, job_id):
                    await self._deliver(job)
        finally:
            self.in_backlog.discard(job_id)
            self.seats.free(owner)
            self._fill_seats()

    def _claim(self, job_id: str) -> JobRecord | None:
        """Claim a delivery, if it is still due.

        It is rescheduled before it is sent, so that no other API process sends it too, and so that it is
        retried if this process crashes.
        """

        def fields(job: JobRecord, time: float) -> dict[str, Any] | None:
            if not job.delivery or job.delivery.next_at is None or job.delivery.next_at > time:
                return None
            return {"delivery": Delivery(attempts=job.delivery.attempts + 1, next_at=time + 2 * TIMEOUT_S)}

        return self.backend.jobs.change(job_id, fields)

    async def _deliver(self, job: JobRecord) -> None:
        assert job.delivery
        attempts, delivered = job.delivery.attempts, False

        def fields(_: JobRecord, time: float) -> dict[str, Any]:
            next_at = (
                None if delivered or attempts > len(RETRY_DELAYS_S) else time + RETRY_DELAYS_S[attempts - 1]
            )
            return {"delivery": Delivery(attempts=attempts, delivered=delivered, next_at=next_at)}

        with suppress(RedisError):
            secret = await run_in_threadpool(webhook_secret_for, self.backend.redis, job.owner)
            try:
                status = await asyncio.wait_for(
                    post(job, secret, self.backend.settings.webhook_networks), TIMEOUT_S
                )
                delivered = httpx.codes.is_success(status)
                log.info("The webhook of job %s was answered with %d", job.id, status, extra={"job": job.id})
            except (InputError, httpx.HTTPError, OSError) as error:
                log.warning("The webhook of job %s failed: %r", job.id, error, extra={"job": job.id})
            await run_in_threadpool(self.backend.jobs.change, job.id, fields)


@cache
def _tls_context() -> ssl.SSLContext:
    """It is made once, because loading the certificates holds up the event loop."""
    return httpx.create_ssl_context(trust_env=False)


async def post(job: JobRecord, secret: str, allowed: Networks) -> int:
    """Send the webhook and return the HTTP status. Redirects are not followed, and the body is not read."""
    url, data = httpx.URL(job.params["webhook"]), job_view(job).model_dump(mode="json")
    body = json.dumps({"type": f"job.{job.status}", "timestamp": data["finished_at"], "data": data}).encode()
    timestamp, key = str(int(time.time())), base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{job.id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "Host": url.netloc.decode(),
        "Content-Type": "application/json",
        "webhook-id": job.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    addresses = await check_target(str(url), allowed)
    async with httpx.AsyncClient(
        verify=_tls_context(), trust_env=False, timeout=httpx.Timeout(TIMEOUT_S, connect=4)
    ) as client:
        for address in addresses:
            request = client.build_request(
                "POST",
                url.copy_with(host=address),
                content=body,
                headers=headers,
                extensions={"sni_hostname": url.raw_host.decode()},
            )
            try:
                return (await client.send(request, stream=True)).status_code
            except (httpx.ConnectError, httpx.ConnectTimeout):
                if address == addresses[-1]:
                    raise
    raise OSError("The host has no address.")
