"""The Celery queue. A message only says that a queue has work, so losing or repeating one is harmless."""

import ssl
from urllib.parse import urlsplit

from celery import Celery

from restora.service.connection import TIMEOUT_S
from restora.service.record import Size

RUN_JOB, RUN_EXPRESS = "restora.run_job", "restora.run_express"
# An express worker takes no backlog, so it is free for the small job of an owner who has no other one queued.
# Such a job stays in its quick queue too, and runs wherever it is claimed first.
EXPRESS, EXPRESS_WORK_S = "express", 2.0


def queue_name(task: str, size: str) -> str:
    return f"restora.{task}.{size}"


def celery_app(redis_url: str) -> Celery:
    app = Celery("restora", broker=_broker_url(redis_url), set_as_current=False)
    app.conf.update(
        accept_content=["json"],
        task_ignore_result=True,
        task_acks_late=True,  # With a prefetch of one, a busy worker then holds no second job.
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        broker_transport_options={
            "socket_connect_timeout": TIMEOUT_S,
            "socket_timeout": TIMEOUT_S,
            # Leases already recover lost jobs, so unacknowledged messages need not be stored.
            "ack_emulation": False,
        },
        task_publish_retry_policy={"max_retries": 1},
    )
    if redis_url.startswith("rediss:"):  # Kombu, unlike redis-py, checks no certificate by default.
        app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    return app


def announce(app: Celery, task: str, size: Size) -> None:
    app.send_task(RUN_JOB, (task, size), queue=queue_name(task, size), ignore_result=True)


def announce_express(app: Celery, task: str, job_id: str) -> None:
    app.send_task(RUN_EXPRESS, (job_id,), queue=queue_name(task, EXPRESS), ignore_result=True)


def _broker_url(redis_url: str) -> str:
    """Kombu spells a Unix socket and its database in its own way."""
    parts = urlsplit(redis_url)
    if parts.scheme != "unix":
        return redis_url
    query = parts.query.replace("db=", "virtual_host=")
    return f"redis+socket://{parts.netloc}{parts.path}?{query}".rstrip("?")
