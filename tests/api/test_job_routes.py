import io

import pytest
from PIL import Image

from tests.pictures import blurred_pair, decode, encode, hazy
from tests.running import WAIT, Service, eventually

BLURRED, SHARP = blurred_pair(48, 64, shift=(5, 0))
FIELDS = {"image": encode(BLURRED), "motion": '{"shift": [5, 0]}'}


def test_a_plain_submit_is_accepted_and_its_files_can_be_fetched(service):
    accepted = service.post("deblur", **FIELDS)
    assert accepted.status_code == 202
    job = service.http.get(accepted.headers["location"], headers=WAIT).json()
    assert (job["id"], job["status"], job["progress"], job["error"]) == (
        accepted.json()["id"],
        "succeeded",
        1,
        None,
    )
    assert job["timings"]["run_s"] > 0

    (listed,) = (
        model for model in service.http.get("/v1/models").json()["models"] if model["name"] == "deblur"
    )
    assert job["model"] == {"name": "deblur", "version": listed["version"], "device": listed["devices"][0]}
    result = service.http.get(job["result_url"])
    assert decode(result.content).shape == BLURRED.shape
    part = service.http.get(job["result_url"], headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, result.content[10:20])
    chart = decode(service.http.get(job["artifacts"]["motion"]).content).astype(int)
    streak = (chart[..., 0] - chart[..., 2] > 150)[:120, :120]
    assert streak.any(0).sum() > 3 * streak.any(1).sum() > 0  # The blur is horizontal.
    assert service.http.get(f"/v1/jobs/{job['id']}/artifacts/result").status_code == 404


def test_progress_is_reported_and_later_jobs_know_their_place(service):
    slow = service.post(
        "deblur",
        image=encode(blurred_pair(400, 440, shift=(12, 0))[0]),
        motion='{"shift": [12, 0], "rotation": 0.03}',
    )
    eventually(lambda: service.job(slow.json()["id"])["status"] != "queued")
    first, second = (service.post("deblur", **FIELDS).json() for _ in range(2))
    assert (first["queue_position"], second["queue_position"]) == (0, 1)
    eventually(lambda: 0 < service.job(slow.json()["id"])["progress"] < 1)
    assert service.job(second["id"], WAIT)["status"] == "succeeded"


@pytest.mark.parametrize(
    ("accept", "format"),
    [
        ("image/*", "PNG"),
        ("Image/JPEG", "JPEG"),
        ("image/png;q=0.5, image/webp, */*", "WEBP"),
        ("image/avif, image/tiff", "TIFF"),
    ],
)
def test_accept_gives_the_bytes_in_the_type_that_it_names(service, accept, format):
    reply = service.post("deblur", WAIT | {"Accept": accept}, reference=encode(SHARP), **FIELDS)
    assert Image.open(io.BytesIO(reply.content)).format == format
    assert reply.headers["content-type"] == f"image/{format.lower()}"
    metrics = service.job(reply.headers["restora-job"])["metrics"]
    assert (float(reply.headers["restora-psnr"]), float(reply.headers["restora-ssim"])) == (
        metrics["psnr"],
        metrics["ssim"],
    )


@pytest.mark.parametrize("accept", ["*/*", "image/png;q=0", "application/json, image/png;q=0.9"])
def test_other_accept_headers_give_the_job(service, accept):
    reply = service.post("deblur", {"Prefer": 'respond-async, Wait = "60"', "Accept": accept}, **FIELDS)
    assert (reply.status_code, reply.json()["status"]) == (200, "succeeded")


@pytest.mark.parametrize(
    ("headers", "status", "field"),
    [
        (WAIT | {"Accept": "image/gif"}, 406, "Accept"),
        (WAIT | {"Accept": "image/jpeg"}, 406, "Accept"),
        ({"Content-Type": "application/json"}, 415, "Content-Type"),
        ({"Origin": "https://example.com"}, 403, "Origin"),
        ({"Host": "example.com"}, 403, "Host"),
    ],
)
def test_a_wrong_header_is_named(service, headers, status, field):
    reply = service.post("deblur", headers, format="png", **FIELDS)
    assert (reply.status_code, reply.json()["status"]) == (status, status)
    assert reply.json()["detail"].startswith(field)


def test_unknown_paths_and_broken_forms_give_problem_documents(service):
    broken = service.http.post(
        "/v1/deblur", content=b"junk", headers={"Content-Type": "multipart/form-data; boundary=x"}
    )
    twice = service.http.post("/v1/deblur", files=[("image", FIELDS["image"])] * 2)
    replies = [service.http.get("/v1/jobs/none"), service.http.get("/v2"), broken, twice]
    assert [reply.status_code for reply in replies] == [404, 404, 400, 422]
    assert {reply.headers["content-type"] for reply in replies} == {"application/problem+json"}


def test_keys_and_the_upload_limit_guard_the_api(tmp_path, redis_url):
    with Service(tmp_path, redis_url=redis_url, api_keys="first, second", max_upload_bytes=50_000) as api:
        api.start("api")
        api.await_ready("/healthz")
        first, second, wrong = ({"Authorization": f"Bearer {key}"} for key in ("first", "second", "third"))
        assert [api.post("deblur", headers, **FIELDS).status_code for headers in (None, wrong)] == [401, 401]
        url = api.post("deblur", first, **FIELDS).headers["location"]
        assert [api.http.get(url, headers=key).status_code for key in (first, second, None)] == [
            200,
            404,
            401,
        ]

        large = api.http.build_request("POST", "/v1/deblur", headers=first, files={"image": bytes(50_000)})
        unsized = {"Content-Type": large.headers["content-type"]} | first
        for reply in (
            api.http.send(large),
            api.http.post("/v1/deblur", headers=unsized, content=iter([large.read()])),
        ):
            assert reply.status_code == 413
            assert "RESTORA_MAX_UPLOAD_BYTES" in reply.json()["detail"]


@pytest.mark.parametrize(("task", "fields"), [("deblur", {"motion": FIELDS["motion"]}), ("dehaze", {})])
def test_a_black_and_white_photo_stored_as_rgb_gains_no_colour(service, task, fields):
    grey = hazy(blurred_pair(256, 384, shift=(5, 0))[0])[..., [1, 1, 1]]
    result = decode(service.post(task, WAIT | {"Accept": "image/*"}, image=encode(grey), **fields).content)
    assert (result != grey).any()
    assert (result == result[..., :1]).all()
