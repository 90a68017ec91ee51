"""Resumable uploads through two API processes, in a folder and in a bucket."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from tusclient.client import TusClient

from restora.service.upload_content import MAX_FRAGMENTS, PIECE_BYTES
from tests.clips import write_video
from tests.pictures import blurred_pair, encode
from tests.running import WAIT, Service, eventually, redis_running
from tests.uploading import TUS, create, offset_of, open_patch, patch, status_of, upload

PIXELS = blurred_pair(48, 64)[0]
PHOTO = encode(PIXELS)
BOB = {"Authorization": "Bearer key-b"}


def padded(content, size, seed=0):
    """Readers ignore what follows a PNG's end, so a small photo can stand for any file."""
    return content + random.Random(seed).randbytes(size - len(content))


class Pair:
    """Two API processes of one service."""

    def __init__(self, first, second, read, names):
        self.first, self.second, self.read, self.names = first, second, read, names

    def input_from(self, path):
        """The bytes that a job gets from an upload."""
        job = self.second.post("dehaze", image_url=path).raise_for_status().json()
        return self.read(f"jobs/{job['id']}/input/image.0")


@pytest.fixture(scope="module", params=["folder", "bucket"])
def pair(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uploads")

    def api(stack, **settings):
        running = stack.enter_context(Service(folder, **settings))
        running.http.headers["Authorization"] = "Bearer key-a"
        running.start("api")
        return running

    with ExitStack() as stack:
        if request.param == "bucket":
            first = request.getfixturevalue("cluster")
            second = api(stack, **{x: y for x, y in first.settings.items() if x not in ("port", "data_dir")})

            def read(key):
                return first.s3.client.get_object(Bucket="restora", Key=f"prod/{key}")["Body"].read()

            made = Pair(first, second, read, first.s3.keys)
        else:
            settings = {"redis_url": stack.enter_context(redis_running(folder)), "api_keys": "key-a,key-b"}
            files = folder / "data/files"
            made = Pair(
                api(stack, **settings),
                api(stack, **settings),
                lambda key: (files / key).read_bytes(),
                lambda prefix: list((files / prefix).glob("*")),
            )
        made.first.await_ready("/healthz")
        made.second.await_ready("/healthz")
        yield made


def test_the_tus_projects_client_stops_resumes_elsewhere_and_the_job_outlives_the_upload(pair, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    content = padded(PHOTO, PIECE_BYTES + 700_001)
    client = TusClient(f"{pair.first.url}/v1/uploads/", {"Authorization": "Bearer key-a"})
    begun = client.uploader(
        file_stream=io.BytesIO(content), chunk_size=3_000_001, metadata={"filename": "é.png"}
    )
    begun.upload_chunk()
    assert pair.first.post("dehaze", image_url=begun.url).json()["code"] == "conflict"

    url = begun.url.replace(pair.first.url, pair.second.url)
    resumed = client.uploader(file_stream=io.BytesIO(content), url=url, chunk_size=3_000_001)
    assert resumed.offset == 3_000_001
    resumed.upload()
    job = pair.first.post("dehaze", image_url=url).json()
    gallery = pair.first.http.put("/v1/galleries/uploaded", files={"images_url": (None, url)}).json()
    assert pair.first.http.delete(url, headers=TUS).status_code == 204
    assert pair.first.http.head(url, headers=TUS).status_code == 404
    eventually(lambda: not pair.names(f"uploads/{url.rpartition('/')[2]}/"))
    assert pair.read(f"jobs/{job['id']}/input/image.0") == content
    assert gallery["labels"] == ["é"]


@pytest.mark.parametrize("seed", [0, 1])
def test_chunks_of_any_size_through_either_process_give_the_file(pair, seed):
    draw = random.Random(seed)
    sizes = (
        [draw.choice([0, 1, 2, 7, 500]) for _ in range(MAX_FRAGMENTS + 12)]
        if seed
        else [PIECE_BYTES - 1, 1, 1]
    )
    content = padded(PHOTO, sum(sizes) + len(PHOTO), seed)
    path, at = create(pair.first, len(content)), 0
    for size in [*sizes, len(PHOTO)]:
        reply = patch(draw.choice([pair.first, pair.second]), path, at, content[at : at + size])
        at += size
        assert (reply.status_code, int(reply.headers["upload-offset"])) == (204, at)
    assert pair.input_from(path) == content
    assert len(pair.names(f"uploads/{path.rpartition('/')[2]}/")) <= 2


def test_a_connection_that_breaks_or_goes_silent_keeps_what_arrived(pair):
    content = padded(PHOTO, 900_000)
    path = create(pair.first, len(content))
    with open_patch(pair.first, path, 0, len(content)) as broken:
        broken.sendall(content[:600_000])
    kept = eventually(lambda: offset_of(pair.second, path))
    assert 300_000 < kept <= 600_000  # The server may drop its last read when it sees the connection close.

    with open_patch(pair.first, path, kept, len(content) - kept) as silent:
        silent.sendall(content[kept:700_000])
        eventually(lambda: offset_of(pair.second, path) == 700_000)
        assert patch(pair.second, path, 700_000, content[700_000:]).status_code == 204
        silent.sendall(bytes(200_000))  # It has been displaced, so these must go nowhere.
        assert status_of(silent) == 409
    assert pair.input_from(path) == content


def test_of_requests_that_race_for_one_offset_exactly_one_is_stored(pair):
    versions = [padded(PHOTO, 400_000, seed) for seed in range(6)]
    path = create(pair.first, 400_000)
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(patch, [pair.first, pair.second] * 3, [path] * 6, [0] * 6, versions)
        statuses = [reply.status_code for reply in replies]
    assert sorted(statuses) == [204] + [409] * 5
    assert pair.input_from(path) == versions[statuses.index(204)]


def test_acknowledged_bytes_survive_the_death_of_the_process(pair):
    content = padded(PHOTO, 50_000)
    path = create(pair.second, len(content))
    patch(pair.second, path, 0, content[:20_000]).raise_for_status()
    with open_patch(pair.second, path, 20_000, 30_000) as cut:
        cut.sendall(content[20_000:30_000])
        pair.second.processes[-1].kill()
        pair.second.processes[-1].wait()
    pair.second.start("api")
    offset = offset_of(pair.first, path)
    assert offset >= 20_000
    patch(pair.first, path, offset, content[offset:]).raise_for_status()
    pair.second.await_ready("/healthz")
    assert pair.input_from(path) == content


def test_an_upload_is_its_owners_alone(pair):
    path = upload(pair.first, PHOTO)
    headers = BOB | TUS | {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
    replies = [
        pair.first.http.request(method, path, headers=headers) for method in ("HEAD", "PATCH", "DELETE")
    ]
    assert [reply.status_code for reply in replies] == [404] * 3
    assert pair.first.post("dehaze", BOB, image_url=path).json()["field"] == "image_url"
    assert pair.input_from(path) == PHOTO


def test_the_bucket_itself_copies_an_uploaded_video_and_a_result_for_the_next_job(cluster, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [PIXELS] * 5).read_bytes()
    content = padded(clip + (PIECE_BYTES + 9).to_bytes(4) + b"free", len(clip) + PIECE_BYTES + 9)
    path = upload(cluster, content)
    first = cluster.post("stabilize", video_url=path).json()
    cluster.http.delete(path, headers=TUS).raise_for_status()
    stored = cluster.s3.client.get_object(Bucket="restora", Key=f"prod/jobs/{first['id']}/input/video.0")
    assert stored["Body"].read() == content
    assert stored["ETag"].endswith('-2"')  # It was joined from two parts. The API would have sent it as one.

    result = cluster.job(first["id"], WAIT)["result_url"]
    assert cluster.post("stabilize", BOB, video_url=result).status_code == 404
    second = cluster.post("stabilize", video_url=result, output_url="s3://media/out/chained.mp4").json()
    cluster.http.delete(f"/v1/jobs/{first['id']}").raise_for_status()
    third = cluster.post("stabilize", WAIT, video_url=cluster.job(second["id"], WAIT)["result_url"]).json()
    assert third["status"] == "succeeded"
