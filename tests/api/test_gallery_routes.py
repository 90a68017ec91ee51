"""Changing a gallery, and what its jobs, its files and its backups do meanwhile."""

import io
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from skimage import data

from restora.client import ApiError, Client
from restora.compute.runtime import Runtime
from restora.engine.runner import Engine
from restora.errors import LimitError
from restora.media.upload import Upload
from restora.service import galleries
from restora.service.backend import Backend
from restora.service.backup.restoring import Restorer
from restora.service.backup.writing import BackupWriter
from restora.service.decoding import DecodingTurns
from restora.service.gallery_upload import compacted
from restora.service.job_request import JobRequest
from restora.service.settings import Settings
from restora.service.submission import Submission
from restora.tasks.registry import TASKS
from restora_worker.attempt import Attempt
from restora_worker.galleries import GalleryCache
from restora_worker.room import DiskRoom
from tests.pictures import encode, spun
from tests.running import WAIT

TILES = [data.astronaut()[y : y + 96, x : x + 96] for y in range(0, 384, 96) for x in range(0, 480, 96)]


def add(service, name, label, index, method="POST"):
    path = f"/v1/galleries/{name}" + "/images" * (method == "POST")
    return service.http.request(method, path, files={"images": (f"{label}.png", encode(TILES[index]))})


def best(service, name, index):
    output = service.post("classify", WAIT, image=encode(spun(TILES[index], 0.4)), gallery=name).json()[
        "output"
    ]
    return output["predictions"][0]["label"] if output["matched"] else None


def test_references_are_added_and_removed_one_at_a_time(service):
    assert add(service, "line", "a", 0).status_code == 404
    first = add(service, "line", "a", 2, "PUT").json()
    assert best(service, "line", 7) is None
    add(service, "line", "50% é?", 7)
    added = add(service, "line", "50% é?", 11).json()
    assert (added["labels"], added["created_at"]) == (["a", "50% é?", "50% é?"], first["created_at"])
    assert added["version"] != first["version"]
    assert add(service, "line", "50% é?", 7).json() == added  # A repeat changes nothing.
    broken = service.http.post("/v1/galleries/line/images", files={"images": ("b.png", b"not a picture")})
    assert (broken.status_code, service.http.get("/v1/galleries/line").json()) == (422, added)
    assert [best(service, "line", index) for index in (2, 7, 11)] == added["labels"]

    with Client(service.url, trust_env=False) as client:
        for _ in range(2):
            client.remove_references("line", "50% é?")
        assert client.gallery_labels("line") == ["a"]
        with pytest.raises(ApiError, match="none named"):
            client.remove_references("lime", "a")
    assert [best(service, "line", index) for index in (2, 7)] == ["a", None]
    assert [service.http.delete("/v1/galleries/line/images/a").status_code for _ in range(2)] == [204, 404]
    assert "it is empty" in service.post("classify", image=encode(TILES[0]), gallery="line").json()["detail"]
    assert "line@" not in service.http.get("/v1/galleries").text


def test_changes_at_the_same_time_lose_nothing(service):
    add(service, "busy", "0", 0, "PUT")
    with ThreadPoolExecutor(8) as pool:
        removal = pool.submit(service.http.delete, "/v1/galleries/busy/images/0")
        replies = list(pool.map(lambda index: add(service, "busy", index, index), [*range(1, 20), 5, 6]))
    assert {reply.status_code for reply in (*replies, removal.result())} == {200, 204}
    assert sorted(map(int, service.http.get("/v1/galleries/busy").json()["labels"])) == list(range(1, 20))
    assert [best(service, "busy", index) for index in (2, 7, 11)] == ["2", "7", "11"]


def backend_in(folder, redis_url, **settings):
    return Backend(Settings(redis_url=redis_url, data_dir=folder, **settings))


def segment(backend, *indices):
    (folder := backend.storage.path(f"galleries/{uuid.uuid4().hex}/input")).mkdir(parents=True)
    for place, index in enumerate(indices):
        (folder / f"images.{place}").write_text(str(index))
    return backend.galleries.files.write(
        folder.parent.name, list(map(str, indices)), [TILES[x] for x in indices]
    )


def seen_by_a_worker(backend, record):
    """Each reference's label, and the index of the tile that it shows."""
    return [
        (label, [np.array_equal(pixels, tile) for tile in TILES].index(True))
        for part in GalleryCache(backend.galleries.files).fetch(record).segments
        for place, (label, pixels) in enumerate(zip(*part.load(), strict=True))
        if place not in part.removed
    ]


def finished_job(backend):
    job, room = backend.jobs.claim("classify", "quick"), DiskRoom(backend.storage.root, 0)
    room.check()
    engine = Engine(Runtime(torch.device("cpu")), backend.settings)
    Attempt(backend, job, engine, GalleryCache(backend.galleries.files), room, threading.Event()).run()
    return backend.jobs.get(job.id)


def test_merged_segments_keep_every_reference_and_free_their_folders(tmp_path, redis_url, monkeypatch):
    monkeypatch.setattr(galleries, "RETIRED_GRACE_S", 0)
    backend = backend_in(tmp_path, redis_url, max_gallery_images=18)
    store = backend.galleries
    record, _ = store.put("ann", "g", segment(backend, 0, 1))
    for index in range(2, 18):
        record = compacted(backend, "ann", store.add("ann", "g", segment(backend, index)))
    assert len(record.segments) == 3
    with pytest.raises(LimitError):
        store.add("ann", "g", refused := segment(backend, 18))
    stale = record.segments[:2]
    for index in range(5):
        record = compacted(backend, "ann", store.remove_label("ann", "g", str(index)))
    assert [part.count for part in record.segments] == [4, 8, 1]
    assert store.swap("ann", "g", stale, refused) == record  # A merge that lost a race brings nothing back.

    backend.storage.remove(refused.folder)
    for _ in range(2):
        backend.sweep()
    assert sorted(backend.storage.names_in("galleries")) == sorted(part.id for part in record.segments)
    assert seen_by_a_worker(backend, record) == [(str(index), index) for index in range(5, 18)]
    assert [
        backend.storage.path(key).read_text() for key in store.files.images(record)
    ] == store.files.labels(record)


def test_a_queued_job_keeps_its_gallery_through_changes_and_a_backup(tmp_path, redis_url, monkeypatch):
    monkeypatch.setattr(galleries, "RETIRED_GRACE_S", 0)
    source = backend_in(tmp_path / "source", redis_url)
    source.galleries.put("ann", "g", segment(source, 2, 7))
    (path := source.storage.path("jobs/a/input/image.0")).parent.mkdir(parents=True)
    path.write_bytes(encode(TILES[7]))
    task, uploads = TASKS["classify"], {"image": [Upload(path, "frame.png")]}
    request = JobRequest(task, task.params(gallery="g"))
    submission = Submission(source, DecodingTurns(source.settings), "a", request, "ann", uploads, {})
    given = submission.submit(None).gallery_version
    source.galleries.remove_label("ann", "g", "7")
    source.galleries.put("ann", "g", segment(source, 3))
    source.galleries.delete("ann", "g")
    for _ in range(2):
        source.sweep()
    file = io.BytesIO()
    assert BackupWriter(source, file).write().galleries == 0

    source.redis.flushall()
    target = backend_in(tmp_path / "target", redis_url)
    Restorer(target, ZipFile(file)).restore()
    target.sweep()
    job = finished_job(target)
    assert (job.model.version, job.ending.output["predictions"][0]["label"]) == (given, "7")
    for _ in range(2):
        target.sweep()
    assert (target.redis.keys("restora:galleries:*"), list(target.storage.names_in("galleries"))) == ([], [])


def test_a_gallery_of_format_1_opens_whole_and_can_be_changed(tmp_path, redis_url):
    backend = backend_in(tmp_path, redis_url)
    images = [f"galleries/v/input/images.{index}" for index in range(2)]
    backend.storage.path("galleries/v/input").mkdir(parents=True)
    for key in images:
        backend.storage.path(key).write_text("old")
    np.save(backend.storage.path("galleries/v/thumbnails.npy"), np.array(TILES[:2]))
    stored = {"format_version": 1, "name": "g", "version": "v", "labels": ["x", "y"], "images": images}
    backend.redis.hset("restora:galleries:ann", "g", json.dumps(stored | {"created_at": 1.5}))
    record = backend.galleries.get("ann", "g")
    assert (record.version, record.created_at, backend.galleries.files.images(record)) == ("v", 1.5, images)
    assert seen_by_a_worker(backend, record) == [("x", 0), ("y", 1)]
    (writer := BackupWriter(backend, io.BytesIO())).write()
    assert (writer.damaged, len(writer.copied)) == (0, 3)

    backend.galleries.add("ann", "g", segment(backend, 5))
    record = compacted(backend, "ann", backend.galleries.remove_label("ann", "g", "x"))
    assert seen_by_a_worker(backend, record) == [("y", 1), ("5", 5)]
