import httpx
import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from restora.errors import ExistsError
from restora.service import s3
from restora.service.settings import Settings
from restora.service.storage import BucketStorage
from tests.pictures import decode, encode, scene, to_bytes
from tests.running import WAIT, eventually, free_port, restora

PIXELS = to_bytes(scene(96, 128) * 0.5 + 0.4)
PHOTO = encode(PIXELS)


def test_a_jobs_files_go_through_the_bucket_and_leave_with_it(cluster):
    job = cluster.post("dehaze", WAIT, image=PHOTO).json()
    whole = cluster.http.get(job["result_url"])
    assert (decode(whole.content).shape, whole.headers["content-type"]) == (PIXELS.shape, "image/png")
    assert len(cluster.s3.keys(f"jobs/{job['id']}/")) == 4
    for span, part in (("2-9", slice(2, 10)), ("40-", slice(40, None)), ("-7", slice(-7, None))):
        answer = cluster.http.get(job["result_url"], headers={"Range": f"bytes={span}"})
        assert (answer.status_code, answer.content) == (206, whole.content[part])
    outside = cluster.http.get(job["result_url"], headers={"Range": "bytes=9999999-"})
    assert (outside.status_code, outside.json()["code"]) == (416, "requested_range_not_satisfiable")
    eventually(lambda: not list(cluster.folder.glob(f"*/scratch/*/jobs/{job['id']}")))
    cluster.http.delete(f"/v1/jobs/{job['id']}")
    assert cluster.s3.keys(f"jobs/{job['id']}/") == []


def test_a_signed_link_needs_no_key_and_expires(cluster):
    job = cluster.post("dehaze", WAIT, image=PHOTO).json()
    link = f"/v1/jobs/{job['id']}/link"
    with httpx.Client(trust_env=False) as stranger:
        for query, path in (({}, job["result_url"]), ({"artifact": "weights"}, job["artifacts"]["weights"])):
            url = cluster.http.get(link, params=query).json()["url"]
            assert url.startswith(cluster.s3.settings["s3_endpoint"])
            assert stranger.get(url).content == cluster.http.get(path).content
        assert stranger.get(url.partition("?")[0]).status_code == 403
        brief = cluster.http.get(link, params={"expires_s": 1}).json()["url"]
        eventually(lambda: stranger.get(brief).status_code == 403)
    assert cluster.http.get(link, headers={"Authorization": "Bearer key-b"}).status_code == 404


def test_a_job_is_run_again_after_the_first_is_gone(cluster):
    first = cluster.post("dehaze", WAIT, image=PHOTO).json()
    again = cluster.post(f"jobs/{first['id']}/rerun", WAIT, strength=0).json()
    cluster.http.delete(f"/v1/jobs/{first['id']}")
    third = cluster.http.post(f"/v1/jobs/{again['id']}/rerun", headers=WAIT).json()
    np.testing.assert_array_equal(decode(cluster.http.get(third["result_url"]).content), PIXELS)


def test_galleries_and_own_models_reach_workers_on_other_machines(cluster, tmp_path):
    urls = [
        cluster.s3.put(f"in/{name}.png", encode(x)) for name, x in (("up", PIXELS), ("dark", 255 - PIXELS))
    ]
    cluster.http.put(
        "/v1/galleries/views", files=[("images_url", (None, url)) for url in urls]
    ).raise_for_status()
    assert (
        cluster.post("classify", WAIT, image=PHOTO, gallery="views").json()["output"]["predictions"][0][
            "label"
        ]
        == "up"
    )

    for label, level in (("dim", 30), ("lit", 200)):
        (tmp_path / "tones" / label).mkdir(parents=True)
        for index in range(2):
            Image.new("RGB", (32, 32), (level + index,) * 3).save(tmp_path / f"tones/{label}/{index}.png")
    trained = restora(
        "train",
        "classify",
        tmp_path / "tones",
        "--minutes",
        0.01,
        **cluster.settings | {"data_dir": tmp_path / "own"},
    )
    assert trained.returncode == 0, trained.stderr
    predictions = cluster.post("classify", WAIT, image=PHOTO, model="tones").json()["output"]["predictions"]
    assert {item["label"] for item in predictions} == {"dim", "lit"}


def test_metrics_count_every_workers_jobs_and_need_a_key(cluster):
    def read():
        families = text_string_to_metric_families(cluster.http.get("/metrics").text)
        return {
            (x.name, *(v for _, v in sorted(x.labels.items()))): x.value
            for family in families
            for x in family.samples
        }

    before = read()
    cluster.post("dehaze", WAIT, image=PHOTO)
    cluster.post("dehaze", WAIT, image=PHOTO[:-2000])
    after = read()
    for name in (
        ("restora_jobs_ended_total", "", "succeeded", "dehaze"),
        ("restora_jobs_ended_total", "invalid_input", "failed", "dehaze"),
        *(
            ("restora_job_seconds_count", x, "dehaze")
            for x in ("queued", "fetch", "restore", "store", "total")
        ),
    ):
        assert after[name] == before.get(name, 0) + 1
    assert cluster.http.get("/metrics", headers={"Authorization": ""}).status_code == 401


def test_a_large_file_goes_up_in_parts_and_replaces_nothing(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 << 20)
    client, address = s3.S3(Settings(**cluster.s3.settings)), s3.Address("media", "out/large")
    (tmp_path / "large").write_bytes(content := np.random.default_rng(0).bytes(11 << 20))
    etag = client.put(tmp_path / "large", address, overwrite=False)
    for size in (6 << 20, 10):
        (tmp_path / "other").write_bytes(bytes(size))
        with pytest.raises(ExistsError):
            client.put(tmp_path / "other", address, overwrite=False)
    with client.get(s3.Address("media", "out/large", etag)).open() as file:
        file.seek(-5, 2)
        assert (file.read(), file.seek(0), file.read()) == (content[-5:], 0, content)
    assert not cluster.s3.client.list_multipart_uploads(Bucket="media").get("Uploads")


def test_a_dead_processes_scratch_is_removed_and_a_live_ones_is_not(cluster, tmp_path):
    (tmp_path / "dead").mkdir()
    first, second = (BucketStorage(None, s3.Address("restora", ""), tmp_path) for _ in range(2))
    assert set(tmp_path.iterdir()) == {first.root, second.root}


def test_a_wrong_bucket_or_key_stops_the_start(cluster, tmp_path):
    settings = cluster.settings | {"data_dir": tmp_path, "port": free_port()}
    assert "no such bucket" in restora("api", **settings | {"storage_url": "s3://missing"}).stderr
    refused = restora("api", **settings | {"s3_secret_access_key": "not-the-secret"})
    assert (refused.returncode, "refused" in refused.stderr, "not-the-secret" in refused.stderr) == (
        2,
        True,
        False,
    )
