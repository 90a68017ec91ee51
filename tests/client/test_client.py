import asyncio
import io
import subprocess
import sys

import httpx
import pytest

from restora import ApiError, AsyncClient, Client, JobFailedError
from restora.client import calls
from restora.errors import UnavailableError
from tests.pictures import blurred_pair, decode, encode
from tests.running import free_port

PHOTO = encode(blurred_pair(64, 64)[0])


@pytest.fixture
def client(service, monkeypatch):
    monkeypatch.setattr(calls, "FIRST_BACKOFF_S", 0.001)
    with Client(service.url, trust_env=False) as connected:
        yield connected


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "é photo.png").write_bytes(PHOTO)
    return tmp_path / "é photo.png"


def test_a_job_runs_with_progress_and_its_files_are_saved_over_nothing(client, photo, tmp_path):
    uploaded, seen = [], []
    job = client.run(
        "deblur",
        photo,
        motion={"shift": (4, 0)},
        refine=False,
        reference=io.BytesIO(PHOTO),
        on_upload=uploaded.append,
        on_progress=seen.append,
    )
    assert (job.output["motion"]["shift"], job.metrics["input_psnr"]) == ([4, 0], 100)
    assert (uploaded[-1], seen[-1]) == (1, job)
    assert client.download(job, tmp_path / "new/result.png").read_bytes() == client.read(job)
    assert decode(client.read(job.id, "motion")).shape[1] == 960
    with pytest.raises(FileExistsError):
        client.download(job, photo)
    with pytest.raises(ApiError, match="no such artifact"):
        client.download(job, photo, "none", overwrite=True)
    assert (photo.read_bytes(), {path.name for path in tmp_path.iterdir()}) == (PHOTO, {"new", photo.name})


def test_errors_carry_the_services_words_and_codes(client):
    with pytest.raises(ApiError, match="strength: input should be less") as refused:
        client.submit("dehaze", PHOTO, strength=2)
    with pytest.raises(JobFailedError, match="truncated") as failed:
        client.run("dehaze", PHOTO[:-500])
    assert (refused.value.status, failed.value.code, failed.value.job.status) == (
        422,
        "invalid_input",
        "failed",
    )
    with pytest.raises(ApiError) as strayed:
        client.job("..")
    assert strayed.value.code == "not_found"
    with pytest.raises(UnavailableError, match="does not answer"):
        Client(f"http://127.0.0.1:{free_port()}", retries=1, trust_env=False).jobs()


class Unsteady(httpx.HTTPTransport):
    """Every request reaches the service, but two of three answers are lost or cut short."""

    count = 0

    def handle_request(self, request):
        response, self.count = super().handle_request(request), self.count + 1
        content = response.read()
        if self.count % 3 == 1:
            raise httpx.ReadTimeout("lost")

        def chunks():
            yield content[:100]
            if self.count % 3 == 2:
                raise httpx.ReadError("cut")
            yield content[100:]

        return httpx.Response(response.status_code, headers=response.headers, content=chunks())


def test_lost_answers_make_no_second_job_and_spoil_no_download(client, service, photo):
    with Client(service.url, transport=Unsteady()) as unsteady:
        job = unsteady.run("fuse", [photo, PHOTO], metadata={"line": "unsteady", "first": True})
        assert unsteady.read(job) == client.read(job)
        assert client.jobs(metadata={"line": "unsteady", "first": True}) == [job]
        unsteady.delete(job)
    assert client.jobs(metadata={"line": "unsteady"}) == []


def test_waiting_can_time_out_and_jobs_be_cancelled_and_run_again(client):
    slow = client.submit(
        "deblur", encode(blurred_pair(400, 440)[0]), motion={"shift": [9, 0]}, metadata={"line": "slow"}
    )
    with pytest.raises(TimeoutError):
        client.wait(slow, timeout_s=0)
    assert client.cancel_all(metadata={"line": "slow"}) == 1
    with pytest.raises(JobFailedError, match="cancelled"):
        client.wait(slow)
    assert client.cancel(client.rerun(slow)).status == "cancelled"


def test_the_async_client_runs_jobs_parallel_map(service, photo, tmp_path):
    async def use():
        async with AsyncClient(service.url, trust_env=False) as client:
            labels = await client.put_gallery("async.1", [photo])
            jobs = await asyncio.gather(*(client.run("classify", photo, gallery="async.1") for _ in range(3)))
            await client.remove_references("async.1", labels[0])
            assert await client.gallery_labels("async.1") == []
            assert await client.add_references("async.1", photo) == labels
            await client.delete_gallery("async.1")
            return labels, jobs, await client.download(jobs[0], tmp_path / "result.json")

    labels, jobs, saved = asyncio.run(use())
    assert [job.output["predictions"][0]["label"] for job in jobs] == labels * 3 == ["é photo"] * 3
    assert "predictions" in saved.read_text()


def test_the_client_and_the_remote_command_need_only_the_bare_package(service, photo):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["torch", "numpy", "redis", "av", "pyvips", "pydantic_settings"]))
import restora.cli
try:
    restora.dehaze
except restora.RestoraError as error:
    print(error)
sys.argv = ["restora", "dehaze", {str(photo)!r}, "--url", {service.url!r}]
restora.cli.main()
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, env={"PYTHONUTF8": "1"})
    assert "pip install '.[worker]'" in printed
    assert photo.with_suffix(".dehazed.png").exists()
