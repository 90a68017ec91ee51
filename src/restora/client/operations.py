"""What a client can do, as flows that `Client` and `AsyncClient` both run."""

import io
import json
import mimetypes
import os
import time
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from restora.client.calls import ApiError, Call, Flow, JobFailedError, send_with_retries
from restora.client.forms import LocalSource, Source, Value, open_part
from restora.client.kinds import is_video, upload_name
from restora.client.sending import OnUpload, Progress, send_form
from restora.client.uploads import TUS, create_upload, discard_upload, fill_upload
from restora.job import DailyUsage, Job, JobPage, Status, Usage
from restora.saving import saving
from restora.tasks.registry import task_named

Metadata = Mapping[str, str | float | bool]
OnProgress = Callable[[Job], object]

WAIT_S, WAIT_WITH_PROGRESS_S, MIN_POLL_INTERVAL_S = 20, 1, 0.5


@dataclass(frozen=True)
class Operations:
    retries: int

    def submit(
        self,
        task: str,
        source: Source | Sequence[Source] | None = None,
        /,
        *,
        idempotency_key: str | None = None,
        on_upload: OnUpload | None = None,
        **fields: Value,
    ) -> Flow[Job]:
        """Queue a job on `source`, which is a list for a stack. Retries are idempotent, and create one job.

        The client finds out whether `source` is a photo or a video. To say which, pass `image=` or `video=` instead.
        """
        declared = task_named(task)
        if source is not None:
            if declared.video:
                declared = declared.for_kind((yield from is_video(source, self.retries)))
            fields = {declared.files[0].name: source, **fields}
        return (yield from self._post(f"/v1/{task}", fields, idempotency_key, on_upload))

    def run(
        self,
        task: str,
        source: Source | Sequence[Source] | None = None,
        /,
        *,
        on_progress: OnProgress | None = None,
        **fields: Any,
    ) -> Flow[Job]:
        """Submit a job and wait until it has succeeded."""
        job = yield from self.submit(task, source, **fields)
        return (yield from self.wait(job, on_progress=on_progress))

    def wait(
        self, job: Job | str, *, on_progress: OnProgress | None = None, timeout_s: float | None = None
    ) -> Flow[Job]:
        """Return the job once it has succeeded.

        Raises `JobFailedError` if it fails or is cancelled. After `TimeoutError`, the job keeps running.
        """
        deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
        while True:
            asked_at = time.monotonic()
            seconds = max(min(WAIT_WITH_PROGRESS_S if on_progress else WAIT_S, deadline - asked_at), 0)
            job = _job((yield from self._call("GET", _path(job), headers={"Prefer": f"wait={seconds:.3f}"})))
            if on_progress:
                on_progress(job)
            if job.status == "succeeded":
                return job
            if job.finished:
                raise JobFailedError(job)
            if time.monotonic() >= deadline:
                raise TimeoutError(f"Job {job.id} is still {job.status}.")
            # A busy service answers at once instead of waiting, so the polls are spaced out.
            yield max(asked_at + MIN_POLL_INTERVAL_S - time.monotonic(), 0)

    def rerun(self, job: Job | str, /, *, idempotency_key: str | None = None, **fields: Value) -> Flow[Job]:
        """Queue a new job with this job's files and fields. Any that are given replace the originals."""
        return self._post(f"{_path(job)}/rerun", fields, idempotency_key, None)

    def job(self, job: Job | str) -> Flow[Job]:
        """Fetch the job's current state."""
        return _job((yield from self._call("GET", _path(job))))

    def jobs(
        self,
        *,
        status: Status | None = None,
        task: str | None = None,
        metadata: Metadata | None = None,
        limit: int | None = None,
    ) -> Flow[list[Job]]:
        """Your jobs that match, newest first."""
        found: list[Job] = []
        query = _filters(status, task, metadata) | {"limit": min(limit or 200, 200)}
        while True:
            page = JobPage.model_validate_json((yield from self._call("GET", "/v1/jobs", query)).content)
            found += page.jobs
            if not page.next or (limit is not None and len(found) >= limit):
                return found[:limit]
            query["cursor"] = page.next

    def cancel(self, job: Job | str) -> Flow[Job]:
        """Stop a job. One that has ended stays as it is."""
        return _job((yield from self._call("POST", f"{_path(job)}/cancel")))

    def cancel_all(
        self, *, status: Status | None = None, task: str | None = None, metadata: Metadata | None = None
    ) -> Flow[int]:
        """Stop your jobs that match, and count them. Give at least one filter."""
        response = yield from self._call("POST", "/v1/jobs/cancel", _filters(status, task, metadata))
        return int(response.json()["cancelled"])

    def delete(self, job: Job | str) -> Flow[None]:
        """Stop a job, and remove it and its files, unless it is gone already."""
        return self._delete(_path(job))

    def read(self, job: Job | str, artifact: str | None = None) -> Flow[bytes]:
        """The bytes of the result, or of an artifact."""
        yield from send_with_retries(
            Call("GET", _file(job, artifact), sink=(content := io.BytesIO())), self.retries
        )
        return content.getvalue()

    def download(
        self,
        job: Job | str,
        path: str | os.PathLike[str],
        artifact: str | None = None,
        *,
        overwrite: bool = False,
    ) -> Flow[Path]:
        """Save the result, or an artifact, atomically."""
        with saving(target := Path(path).expanduser(), overwrite) as partial, partial.open("wb") as file:
            response = yield from send_with_retries(
                Call("GET", _file(job, artifact), sink=file), self.retries
            )
        _warn_of_misleading_name(target, response.headers.get("content-type", ""))
        return target

    def media_type(self, job: Job | str, artifact: str | None = None) -> Flow[str]:
        """The type of the result, or of an artifact, such as image/png."""
        response = yield from self._call("GET", _file(job, artifact), headers={"Range": "bytes=0-0"})
        return response.headers["content-type"].partition(";")[0]

    def link(self, job: Job | str, artifact: str | None = None, *, expires_s: int = 3600) -> Flow[str]:
        """A signed link, at which the object storage serves the file with no key."""
        query = {"artifact": artifact, "expires_s": expires_s}
        return str((yield from self._call("GET", f"{_path(job)}/link", query)).json()["url"])

    def put_gallery(self, name: str, images: Sequence[Source]) -> Flow[list[str]]:
        """Create or replace a gallery. Return its labels, which are the file names without extensions."""
        return self._send_references(Call("PUT", _gallery(name)), images)

    def add_references(self, name: str, images: Source | Sequence[Source]) -> Flow[list[str]]:
        """Add to a gallery, and return all its labels. A picture that it has under that label is not added again."""
        return self._send_references(Call("POST", f"{_gallery(name)}/images"), images)

    def remove_references(self, name: str, label: str) -> Flow[None]:
        """Remove the references that have this label, unless they are gone already."""
        try:
            yield from self._call("DELETE", f"{_gallery(name)}/images/{_segment(label)}")
        except ApiError as error:
            if (error.code, error.field) != ("not_found", "label"):
                raise

    def gallery_labels(self, name: str) -> Flow[list[str]]:
        """One label for each of a gallery's references."""
        return list((yield from self._call("GET", _gallery(name))).json()["labels"])

    def delete_gallery(self, name: str) -> Flow[None]:
        """Remove a gallery, unless it is gone already."""
        return self._delete(_gallery(name))

    def upload(self, source: LocalSource, /, *, on_upload: OnUpload | None = None) -> Flow[str]:
        """Send a file once, for several jobs. Return the upload's path, which can stand for the file."""
        with ExitStack() as stack:
            part = open_part("file", source, stack)
            path = yield from create_upload(upload_name(part), part.size, self.retries)
            try:
                yield from fill_upload(
                    path, part.file, part.size, self.retries, Progress(on_upload).add(part.size)
                )
            except BaseException:
                yield from discard_upload(path)
                raise
            return path

    def delete_upload(self, path: str) -> Flow[None]:
        """Remove an upload, unless it is gone already. The jobs that were made from it are not affected."""
        return self._delete(f"/v1/uploads/{_segment(path.rpartition('/')[2])}", TUS)

    def usage(self, *, since: date | None = None, until: date | None = None) -> Flow[list[DailyUsage]]:
        """What your jobs used, by UTC day and task. Both days are included."""
        days = {"since": since and f"{since:%Y-%m-%d}", "until": until and f"{until:%Y-%m-%d}"}
        return Usage.model_validate_json((yield from self._call("GET", "/v1/usage", days)).content).usage

    def _post(
        self, path: str, fields: Mapping[str, Value], key: str | None, on_upload: OnUpload | None
    ) -> Flow[Job]:
        call = Call("POST", path, headers={"Idempotency-Key": key or uuid.uuid4().hex})
        return _job((yield from send_form(call, fields, self.retries, on_upload, digests=bool(key))))

    def _send_references(self, call: Call, images: Source | Sequence[Source]) -> Flow[list[str]]:
        return list((yield from send_form(call, {"images": images}, self.retries)).json()["labels"])

    def _delete(self, path: str, headers: Mapping[str, str] = {}) -> Flow[None]:
        try:
            yield from self._call("DELETE", path, headers=headers)
        except ApiError as error:
            # A retry finds nothing if the first attempt succeeded but its response was lost.
            if error.code != "not_found":
                raise

    def _call(
        self, method: str, path: str, query: Mapping[str, Any] = {}, headers: Mapping[str, str] = {}
    ) -> Flow[httpx.Response]:
        return send_with_retries(Call(method, path, query, headers), self.retries)


def _job(response: httpx.Response) -> Job:
    return Job.model_validate_json(response.content)


def _warn_of_misleading_name(path: Path, media_type: str) -> None:
    named = mimetypes.guess_type(path.name)[0] or ""
    if named.startswith(("image/", "video/")) and media_type and named != media_type.partition(";")[0]:
        warnings.warn(
            f"{path} holds {media_type}. For another format, send the field `format`.", stacklevel=2
        )


def _segment(text: str) -> str:
    return quote(text, safe="").replace(".", "%2E")


def _gallery(name: str) -> str:
    return f"/v1/galleries/{_segment(name)}"


def _path(job: Job | str) -> str:
    return f"/v1/jobs/{_segment(job if isinstance(job, str) else job.id)}"


def _file(job: Job | str, artifact: str | None) -> str:
    return f"{_path(job)}/artifacts/{_segment(artifact)}" if artifact else f"{_path(job)}/result"


def _filters(status: str | None, task: str | None, metadata: Metadata | None) -> dict[str, Any]:
    labels = {
        f"metadata.{name}": x if isinstance(x, str) else json.dumps(x) for name, x in (metadata or {}).items()
    }
    return {"status": status, "task": task, **labels}
