"""Reruns and idempotency keys, across deletions and releases."""

import json
from pathlib import Path

from redis import Redis

from restora.service.jobs import Jobs
from restora.service.record import JobRecord
from tests.pictures import blurred_pair, encode
from tests.running import WAIT

IMAGE = encode(blurred_pair(32, 32)[0])


def test_a_rerun_inherits_only_a_format_that_was_sent_and_its_own_accept_comes_first(service):
    def rerun_type(reply, accept):
        again = service.post(
            f"jobs/{reply.headers['restora-job']}/rerun", WAIT | {"Accept": accept}, strength=0.5
        )
        return again.headers["content-type"]

    negotiated = service.post("dehaze", WAIT | {"Accept": "image/jpeg"}, image=IMAGE)
    assert [rerun_type(negotiated, x) for x in ("image/webp", "image/*")] == ["image/webp", "image/png"]
    sent = service.post("dehaze", WAIT | {"Accept": "image/*"}, image=IMAGE, format="jpeg")
    assert [rerun_type(sent, x) for x in ("image/webp", "image/*")] == ["image/webp", "image/jpeg"]


def test_a_keyed_rerun_can_be_repeated_after_its_original_is_deleted(idle_api):
    original = idle_api.post("dehaze", image=IMAGE, quality=70, format="jpeg").headers["location"]

    def rerun(key="rerun", **fields):
        return idle_api.post(f"{original.removeprefix('/v1/')}/rerun", {"Idempotency-Key": key}, **fields)

    first = rerun(strength=0.5).json()
    idle_api.http.delete(original)
    assert rerun(strength=0.5).json()["id"] == first["id"]
    assert [x.status_code for x in (rerun(strength=0.6), rerun(), rerun("new", strength=0.5))] == [
        422,
        422,
        404,
    ]


def test_requests_that_were_keyed_under_0_3_0_are_still_recognised(two_owners):
    jobs = Jobs(Redis.from_url(two_owners.settings["redis_url"], decode_responses=True), 60)
    lines = Path(__file__).with_name("keyed_requests_0.3.0.jsonl").read_text().splitlines()
    for index, case in enumerate(map(json.loads, lines)):
        stored = {"format_version": 2, "id": f"old{index}", "owner": "ann", "inputs": {}, "created_at": 1}
        jobs.add(JobRecord.model_validate(case | stored | {"status": "cancelled"}))
        headers = {"Idempotency-Key": f"key {index}"} | (
            WAIT | {"Accept": case["accept"]} if case["accept"] else {}
        )
        same, other = (
            two_owners.post(case["task"], headers, **case["fields"], **{case["file"]: content}).json()
            for content in (b"content", b"changed")
        )
        assert (same.get("id") or same.get("job"), other["field"]) == (f"old{index}", "Idempotency-Key"), case
