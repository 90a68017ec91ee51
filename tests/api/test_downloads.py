"""The headers that ask for a result, those that come with it, and downloads that race a deletion."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from redis import Redis

from restora import Client
from restora.service.jobs import Jobs
from restora.service.record import JobRecord, JobResult, StoredFile
from restora.service.settings import Settings
from restora_api.cors import allowed_origins
from tests.clips import write_video
from tests.pictures import blurred_pair, encode
from tests.running import WAIT

PIXELS = blurred_pair(48, 64)[0]


def finished_job(api, job_id, content):
    (folder := api.data_dir / "files/jobs" / job_id).mkdir(parents=True)
    (folder / "result.png").write_bytes(content)
    ending = JobResult(result=StoredFile(key=f"jobs/{job_id}/result.png", media_type="image/png"))
    Jobs(Redis.from_url(api.settings["redis_url"], decode_responses=True), 60).add(
        JobRecord(
            id=job_id,
            task="dehaze",
            owner="ann",
            params={},
            inputs={},
            created_at=1,
            status="succeeded",
            ending=ending,
        )
    )
    return f"/v1/jobs/{job_id}"


def test_a_download_that_races_a_deletion_is_whole_or_not_found(two_owners):
    content, outcomes = bytes(range(256)) * 5000, set()
    with ThreadPoolExecutor(5) as pool:
        for index in range(25):
            url = finished_job(two_owners, f"raced{index}", content)
            calls = [("GET", f"{url}/result")] * 4
            calls.insert(index % 5, ("DELETE", url))
            replies = pool.map(lambda call: two_owners.http.request(*call), calls)
            outcomes |= {(x.status_code, x.content == content) for x in replies}
    assert outcomes - {(404, False)} == {(200, True), (204, False)}


def test_a_download_that_has_begun_ends_whole_and_a_lost_file_is_gone(two_owners):
    content = bytes(30 << 20)
    url = finished_job(two_owners, "begun", content)
    with two_owners.http.stream("GET", f"{url}/result") as reply:
        shutil.rmtree(two_owners.data_dir / "files/jobs/begun")
        assert reply.read() == content
    assert two_owners.http.get(f"{url}/result").status_code == 410


def test_another_sites_page_may_read_the_headers_of_a_result(two_owners):
    url = finished_job(two_owners, "exposed", b"a") + "/result"
    exposed = two_owners.http.get(url, headers={"Origin": "https://app.example"}).headers[
        "access-control-expose-headers"
    ]
    assert {"Restora-Job", "Restora-Unchanged", "Restora-Warnings", "Content-Disposition"} <= set(
        exposed.split(", ")
    )


def test_no_other_site_is_allowed_by_default_even_with_keys():
    assert allowed_origins(Settings(api_keys=["key"])) == []


def test_a_range_is_sent_only_of_the_file_that_the_client_has_begun(two_owners):
    url = finished_job(two_owners, "ranged", b"0123456789") + "/result"
    replies = [
        two_owners.http.get(url, headers={"Range": "bytes=7-", "If-Range": etag})
        for etag in (two_owners.http.get(url).headers["etag"], '"another"')
    ]
    assert [(x.status_code, x.content) for x in replies] == [(206, b"789"), (200, b"0123456789")]


@pytest.mark.parametrize(
    ("prefer", "status"),
    [
        ("wait=soon", 202),
        ("wait=-5", 202),
        ("wait", 202),
        ("wait=0, wait=120", 202),
        ('note="a, wait=120"', 202),
        ('handling=lenient, note="a, wait=0", wait=120; why=tests', 200),
    ],
)
def test_a_preference_that_cannot_be_met_is_ignored(service, prefer, status):
    assert service.post("dehaze", {"Prefer": prefer}, image=encode(PIXELS)).status_code == status


@pytest.mark.parametrize(
    ("accept", "subtype"), [("image/avif", "avif"), ("image/avif,image/webp,image/*;q=0.8", "webp")]
)
def test_avif_is_given_unless_another_type_is_as_welcome(service, accept, subtype):
    reply = service.post("dehaze", WAIT | {"Accept": accept}, image=encode(PIXELS))
    assert (reply.headers["content-type"], subtype.encode() in reply.content[:16].lower()) == (
        f"image/{subtype}",
        True,
    )


def test_accept_chooses_a_videos_container_and_the_download_is_named_after_it(service, tmp_path):
    video = write_video(tmp_path / "a.mp4", [PIXELS] * 5).read_bytes()
    reply = service.post("stabilize", WAIT | {"Accept": "video/quicktime"}, video=video)
    assert (reply.headers["content-type"], reply.content[8:12]) == ("video/quicktime", b"qt  ")
    assert reply.headers["content-disposition"].endswith('.mov"')
    assert (
        service.post("stabilize", WAIT | {"Accept": "video/mp4"}, video=video, codec="prores").status_code
        == 406
    )


def test_the_bytes_come_with_the_count_of_warnings_and_say_if_nothing_changed(service):
    accept = WAIT | {"Accept": "image/*"}
    changed = service.post(
        "deblur", accept, image=encode(PIXELS), motion='{"shift": [5, 0]}', refine=False, quality=50
    )
    unchanged = service.post("dehaze", accept, image=encode(PIXELS), strength=0)
    for reply in (changed, unchanged):
        job = service.job(reply.headers["restora-job"])
        assert int(reply.headers["restora-warnings"]) == len(job["warnings"])
        assert reply.headers.get("restora-unchanged") == (job["output"]["unchanged"] or {}).get("code")
    assert (int(changed.headers["restora-warnings"]) > 0, "restora-unchanged" in unchanged.headers) == (
        True,
        True,
    )


def test_usage_counts_an_owners_own_jobs_even_after_they_are_deleted(two_owners):
    with (
        Client(two_owners.url, "key-a", trust_env=False) as ann,
        Client(two_owners.url, "key-b", trust_env=False) as bob,
    ):
        bob.delete(bob.cancel(bob.submit("fuse", [encode(PIXELS)] * 2)))
        (row,) = (row for row in bob.usage() if row.task == "fuse")
        assert (row.jobs, row.worker_seconds) == (1, 0)
        assert datetime.now(UTC).date() - row.day <= timedelta(1)
        assert "fuse" not in [row.task for row in ann.usage()]
        assert row in bob.usage(since=row.day, until=row.day)
        assert row not in bob.usage(since=row.day + timedelta(1)) + bob.usage(until=row.day - timedelta(1))
