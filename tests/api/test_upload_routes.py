"""The tus protocol's rules, the limits on uploads, and earlier results as inputs."""

from email.utils import parsedate_to_datetime

import pytest
from redis import Redis

from restora.service.settings import Settings
from restora.service.uploads import Uploads
from tests.pictures import blurred_pair, decode, encode
from tests.running import WAIT, Service, eventually
from tests.uploading import CHUNK, TUS, create, offset_of, patch, upload

PHOTO = encode(blurred_pair(48, 64)[0])


def test_the_protocol_is_announced_and_an_upload_describes_itself(service):
    options = service.http.options("/v1/uploads").headers
    assert (options["tus-version"], options["tus-extension"], options["tus-max-size"]) == (
        "1.0.0",
        "creation,expiration,termination",
        "50000000000",
    )
    path = create(service, 5, **{"Upload-Metadata": "filename YS5wbmc=,is_confidential"})
    overriding = CHUNK | {"X-HTTP-Method-Override": "PATCH", "Upload-Offset": "0"}
    assert service.http.post(path, headers=overriding, content=b"abc").headers["upload-offset"] == "3"
    head = service.http.head(path, headers=TUS).headers
    assert [
        head[name] for name in ("upload-offset", "upload-length", "upload-metadata", "cache-control")
    ] == [
        "3",
        "5",
        "filename YS5wbmc=,is_confidential",
        "no-store",
    ]
    lifetime = parsedate_to_datetime(head["upload-expires"]) - parsedate_to_datetime(head["date"])
    assert lifetime.total_seconds() == pytest.approx(86_400, abs=120)
    assert service.post("dehaze", image_url=create(service, 0)).json()["code"] == "invalid_input"


@pytest.mark.parametrize(
    ("method", "headers", "content", "status"),
    [
        ("POST", {"Upload-Length": "5"}, b"", 412),
        ("POST", {"Upload-Length": "5", "Tus-Resumable": "0.2.2"}, b"", 412),
        ("POST", TUS, b"", 400),
        ("POST", TUS | {"Upload-Length": "-1"}, b"", 400),
        ("POST", TUS | {"Upload-Length": "50000000001"}, b"", 413),
        ("POST", TUS | {"Upload-Length": "5", "Upload-Metadata": "filename a.png"}, b"", 400),
        ("POST", TUS | {"Upload-Length": "5", "Upload-Metadata": "a YQ==,a YQ=="}, b"", 400),
        ("PATCH", TUS | {"Upload-Offset": "0"}, b"abc", 415),
        ("PATCH", CHUNK, b"abc", 400),
        ("PATCH", CHUNK | {"Upload-Offset": "1"}, b"abc", 409),
        ("PATCH", CHUNK | {"Upload-Offset": "0"}, b"abcdef", 413),
        ("PATCH", CHUNK | {"Upload-Offset": "0"}, iter([b"abcdef"]), 413),
        ("DELETE", {}, b"", 412),
    ],
)
def test_a_request_that_breaks_the_protocol_is_refused_and_changes_nothing(
    service, method, headers, content, status
):
    path = create(service, 5)
    reply = service.http.request(
        method, "/v1/uploads" if method == "POST" else path, headers=headers, content=content
    )
    assert (reply.status_code, reply.json()["status"], reply.headers["tus-resumable"]) == (
        status,
        status,
        "1.0.0",
    )
    assert ("tus-version" in reply.headers) == (status == 412)
    assert offset_of(service, path) == 0


def test_uploads_count_against_their_owners_limits_until_they_expire(tmp_path, redis_url):
    limits = {"max_kept_uploads": 2, "max_kept_upload_bytes": 100}
    with Service(tmp_path, redis_url=redis_url, api_keys="a,b", **limits) as api:
        api.start("api")
        brief = Service(
            tmp_path, redis_url=redis_url, api_keys="a,b", upload_retention_s=1, max_kept_uploads=1
        )
        api.processes.append(brief.start("api"))

        def created(service, key, length):
            headers = TUS | {"Authorization": f"Bearer {key}", "Upload-Length": str(length)}
            return service.http.post("/v1/uploads", headers=headers)

        brief.await_ready("/healthz")
        path = created(brief, "b", 10).headers["location"]
        eventually(lambda: not list(api.data_dir.glob("files/uploads/*")))
        assert brief.http.head(path, headers=TUS | {"Authorization": "Bearer b"}).status_code == 404
        assert created(brief, "b", 10).status_code == 201

        api.await_ready("/healthz")
        replies = [created(api, "a", length) for length in (101, 60, 41, 40, 0)]
        assert [reply.status_code for reply in replies] == [413, 201, 429, 201, 429]
        assert created(api, "b", 60).status_code == 201
        api.http.delete(replies[1].headers["location"], headers=TUS | {"Authorization": "Bearer a"})
        assert created(api, "a", 60).status_code == 201


def test_a_stored_record_of_format_1_opens(redis_url):
    redis = Redis.from_url(redis_url, decode_responses=True)
    redis.set(
        "restora:upload:u",
        '{"format_version":1,"id":"u","owner":"ann","length":9,"name":"a.mov","metadata":"filename YS5tb3Y=",'
        '"pieces":[["8f3a",4],["01bc",3]],"writer":null,"expires_at":1800000000.5}',
    )
    opened = Uploads(redis, Settings()).owned("u", "ann")
    assert (opened.offset, opened.length, opened.name, opened.folder) == (7, 9, "a.mov", "uploads/u")


def test_a_job_links_to_an_upload_or_a_result_and_outlives_both(service):
    path = upload(service, PHOTO)
    first = service.post("dehaze", WAIT, image_url=path, format="jpeg").json()
    assert (service.data_dir / f"files/jobs/{first['id']}/input/image.0").stat().st_nlink == 2
    preview = service.post("preview", image_url=first["result_url"], max_side=32)
    assert decode(preview.content).shape == (24, 32, 3)
    second = service.post("dehaze", image_url=service.url + first["result_url"], reference_url=path).json()
    service.http.delete(f"/v1/jobs/{first['id']}")
    service.http.delete(path, headers=TUS)
    assert service.job(second["id"], WAIT)["result_type"] == "image/jpeg"

    failed = service.post("dehaze", WAIT, image=PHOTO[:-500]).json()
    refusals = [
        service.post("dehaze", image_url=url).json()
        for url in (path, first["result_url"], f"/v1/jobs/{failed['id']}/result", "/v1/uploads/../jobs")
    ]
    assert [(x["code"], x["field"]) for x in refusals] == [
        (code, "image_url") for code in ("not_found", "not_found", "no_result", "invalid_input")
    ]
    assert patch(service, path, 0, b"a").status_code == 404
