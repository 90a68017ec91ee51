"""A Celery worker on the same pool as ours, whose one task does nothing. It takes a Redis URL."""

import sys

from celery import Celery


def no_op() -> None:
    pass


def app_on(url: str) -> Celery:
    app = Celery(broker=url, backend=url)
    app.task(no_op, name="no_op")
    return app


def round_trip(app: Celery) -> None:
    app.send_task("no_op").get(60)


if __name__ == "__main__":
    app_on(sys.argv[1]).worker_main(["worker", "--pool", "solo"])
