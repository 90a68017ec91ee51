"""Listing, events, idempotency and removal, and the limits on how much callers may ask."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.pictures import blurred_pair, encode
from tests.running import Service, eventually

IMAGE = encode(blurred_pair(32, 32)[0])


@pytest.fixture
def api(tmp_path, redis_url):
    """An API with no worker, so that its jobs stay queued."""

    @contextmanager
    def start(**settings):
        with Service(tmp_path, redis_url=redis_url, **settings) as running:
            running.start("api")
            running.await_ready("/healthz")
            yield running

    return start


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def raw(service, head):
    """The answer to a request whose body never comes."""
    with socket.create_connection(("127.0.0.1", service.port), 20) as line:
        kind = "Content-Type: multipart/form-data; boundary=x"
        line.sendall(f"POST /v1/dehaze HTTP/1.1\r\nHost: localhost\r\n{kind}\r\n{head}\r\n\r\n".encode())
        return line.recv(4096).decode().lower()


def test_jobs_are_listed_by_page_status_and_task_and_can_be_cancelled_and_deleted(api):
    with api() as service:
        ids = [service.post(task, image=IMAGE).json()["id"] for task in ["dehaze", "deblur"] * 3]

        def listed(**query):
            page = service.http.get("/v1/jobs", params=query).json()
            return [job["id"] for job in page["jobs"]], page["next"]

        first, cursor = listed(limit=4)
        assert (first, listed(limit=2, cursor=cursor)) == (ids[:1:-1], (ids[1::-1], None))
        assert service.job(ids[4])["queue_position"] == 2
        assert [service.http.post(f"/v1/jobs/{ids[0]}/cancel").json()["status"] for _ in range(2)] == [
            "cancelled"
        ] * 2
        assert service.http.delete(f"/v1/jobs/{ids[2]}").status_code == 204
        assert service.job(ids[4])["queue_position"] == 0
        assert (listed(status="cancelled")[0], listed(status="queued", task="dehaze")[0]) == (
            [ids[0]],
            [ids[4]],
        )
        assert service.http.get(f"/v1/jobs/{ids[2]}").status_code == 404
        assert not (service.data_dir / "files/jobs" / ids[2]).exists()
        assert service.http.get("/v1/jobs?limit=0").json()["detail"].startswith("limit: ")


def test_events_follow_a_job_to_its_end(service):
    url = service.post(
        "deblur", image=encode(blurred_pair(400, 440)[0]), motion='{"shift": [9, 0], "rotation": 0.03}'
    ).headers["location"]
    reply = service.http.get(f"{url}/events")
    jobs = [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: ")]
    assert reply.headers["content-type"].startswith("text/event-stream")
    assert len(jobs) > 1
    assert [job["progress"] for job in jobs] == sorted(job["progress"] for job in jobs)
    assert jobs[-1] == service.http.get(url).json()
    assert "event: succeeded" in reply.text


def test_an_idempotency_key_gives_one_job_even_to_requests_that_race(service):
    def submit(strength=1, image=IMAGE):
        return service.post("dehaze", {"Idempotency-Key": "once"}, image=image, strength=strength)

    before = set(service.data_dir.glob("files/jobs/*"))
    with ThreadPoolExecutor(8) as pool:
        (job_id,) = {reply.json()["id"] for reply in pool.map(submit, [1] * 8)}
    assert [submit(0.5).status_code, submit(image=IMAGE + b" ").status_code] == [422, 422]
    assert [path.name for path in set(service.data_dir.glob("files/jobs/*")) - before] == [job_id]
    service.http.delete(f"/v1/jobs/{job_id}")
    assert submit(0.5).status_code == 202


def test_keys_share_jobs_and_galleries_only_with_keys_of_the_same_owner(api):
    with api(api_keys="old,new,other", key_owners="ann,ann,bob", requests_a_minute=12) as service:
        url = service.post("dehaze", bearer("old") | {"Idempotency-Key": "k"}, image=IMAGE).headers[
            "location"
        ]
        assert (
            service.post("dehaze", bearer("other") | {"Idempotency-Key": "k"}, image=IMAGE).headers[
                "location"
            ]
            != url
        )
        service.http.put("/v1/galleries/g", files={"images": ("a.png", IMAGE)}, headers=bearer("old"))
        for key, status in (("other", 404), ("new", 200)):
            routes = [("GET", url), ("GET", "/v1/galleries/g"), ("POST", f"{url}/cancel")]
            assert [service.http.request(*route, headers=bearer(key)).status_code for route in routes] == [
                status
            ] * 3
        assert service.http.delete(url, headers=bearer("other")).status_code == 404
        assert len(service.http.get("/v1/jobs", headers=bearer("other")).json()["jobs"]) == 1
        assert " 401 " in raw(service, "Content-Length: 99999")

        replies = [service.http.get(url, headers=bearer("old")) for _ in range(20)]
        assert (replies[0].status_code, replies[-1].status_code) == (200, 429)
        assert 1 <= int(replies[-1].headers["retry-after"]) <= 5
        assert service.http.get(url, headers=bearer("new")).status_code == 200


def test_a_full_queue_a_full_disk_and_a_stalled_upload_are_refused(api):
    with api(max_queued_jobs=1, upload_stall_s=1, max_upload_bytes=10**18) as service:
        assert " 408 " in raw(service, "Content-Length: 1000")
        too_large = raw(service, f"Content-Length: {10**17}")
        assert (" 507 " in too_large, "retry-after" in too_large) == (True, True)
        assert list(service.data_dir.glob("files/jobs/*")) == []
        assert service.post("dehaze", image=IMAGE).status_code == 202
        full = raw(service, "Content-Length: 1000")
        assert (" 429 " in full, "retry-after" in full) == (True, True)


def test_waiting_clients_are_capped_and_finished_jobs_expire(api):
    with api(max_waiting_clients=1, retention_s=1) as service:
        ended, queued = (service.post("dehaze", image=IMAGE).headers["location"] for _ in range(2))
        with service.http.stream("GET", f"{ended}/events") as stream:
            events = stream.iter_lines()
            assert next(events) == "event: queued"
            assert service.http.get(f"{queued}/events").status_code == 429
            assert service.http.get(queued, headers={"Prefer": "wait=300"}).json()["status"] == "queued"
            assert service.http.post(f"{ended}/cancel").json()["expires_at"]
            assert "event: cancelled" in list(events)
        eventually(lambda: len(list(service.data_dir.glob("files/jobs/*"))) == 1)
        assert [service.http.get(url).status_code for url in (ended, queued)] == [404, 200]
