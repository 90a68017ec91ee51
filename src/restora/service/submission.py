"""Gathers and checks a request's files, and stores it as a job."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from restora.errors import ExistsError, GoneError, InputError
from restora.media.headers import check_headers
from restora.media.upload import Upload
from restora.model_store import find_own_model
from restora.service.backend import Backend
from restora.service.connection import now
from restora.service.decoding import DecodingTurns
from restora.service.held_inputs import find_held_input
from restora.service.idempotency import KeyedRequest
from restora.service.job_request import JobRequest
from restora.service.record import Idempotency, JobRecord
from restora.service.references import allowed_address, download_input, find_input, find_object
from restora.service.s3 import Address
from restora.tasks.params import Params

log = logging.getLogger(__name__)


@dataclass
class Submission:
    """A request whose `uploads` lie in the new job's `input` folder."""

    backend: Backend
    decoding: DecodingTurns
    job_id: str
    request: JobRequest
    owner: str
    uploads: dict[str, list[Upload]]
    urls: Mapping[str, Sequence[str]]  # By file field.
    inputs: dict[str, list[str]] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    etags: dict[str, str] = field(default_factory=dict)

    def submit(self, keyed: KeyedRequest | None) -> JobRecord:
        """Check and queue the job. Once this returns, a new job is durable and its folder is released."""
        idempotency = keyed.digests() if keyed else None
        job = self.backend.jobs.find_by_idempotency_key(self.owner, idempotency) or self._add(idempotency)
        if keyed:
            # A rerun whose original is gone inherits from the job that it repeats, which hides omitted fields.
            original = self.request.original
            keyed.check_repeats(job, same_fields=bool(original and original.id == job.id))
        if job.id == self.job_id:
            log.info("Job %s (%s) is queued", job.id, job.task, extra={"job": job.id})
            self.backend.announce_new(job)
            self.backend.storage.release(job.folder)
        return job

    def _add(self, idempotency: Idempotency | None) -> JobRecord:
        backend, task, params = self.backend, self.request.task, self.request.params
        for name, uploads in self.uploads.items():
            for upload in uploads:
                self._record_input(name, backend.key_of(upload), upload.name)
        for name, urls in self.urls.items():
            self.uploads[name] = [self._input_from_url(name, url) for url in urls]
        if self.request.original:
            self._inherit(self.request.original)
        if params.output_url:
            output = self._output(params.output_url, params.overwrite)
            params = params.model_copy(update={"output_url": str(output)})
        with self.decoding.headers(self.owner):
            estimate = check_headers(task, params, self.uploads, backend.settings)
        self._check_model(params)
        gallery = task.gallery_name(params)
        gallery_version = backend.galleries.version_for_job(self.owner, gallery) if gallery else None
        backend.storage.commit_folder(f"jobs/{self.job_id}/input")
        record = JobRecord(
            id=self.job_id,
            task=task.name,
            owner=self.owner,
            params=params.model_dump(mode="json"),
            implied_fields=list(self.request.implied_fields),
            inputs=self.inputs,
            input_names=self.names,
            input_etags=self.etags,
            gallery_version=gallery_version,
            size=estimate.size,
            megapixels=estimate.megapixels,
            work_s=estimate.work_s,
            idempotency=idempotency,
            created_at=now(backend.redis),
        )
        return backend.jobs.add(record)

    def _input_from_url(self, name: str, url: str, etag: str | None = None) -> Upload:
        """Resolve an input's URL. A video in a caller's bucket is read in place, and any other file is copied."""
        is_video = self.request.task.file(name).kind == "video"
        if held := find_held_input(self.backend, url, f"{name}_url", self.owner):
            self._record_input(name, key := self._next_key(name), held.name)
            return held.copy_to(self.backend, key, read_in_place=is_video)
        found = find_input(self.backend, url, f"{name}_url", self.owner, etag)
        if is_video:
            self._record_input(name, str(found.address), found.address.name)
            self.etags[str(found.address)] = str(found.address.etag)
            return Upload(Path(), found.address.name, remote=found)
        self._record_input(name, key := self._next_key(name), found.address.name)
        return download_input(self.backend, found, f"{name}_url", self.backend.storage.path(key))

    def _inherit(self, original: JobRecord) -> None:
        """The new job gets files of its own, so that either job can be deleted."""
        for name, keys in original.inputs.items():
            for key in keys:
                if key in original.input_etags:
                    upload = self._input_from_url(name, key, original.input_etags[key])
                else:
                    new_key = self._next_key(name)
                    try:
                        self.backend.storage.copy(key, new_key)
                    except (GoneError, FileNotFoundError) as error:
                        self.backend.jobs.owned(original.id, self.owner)  # It may just have been deleted.
                        raise GoneError(
                            "The job's files are no longer in the storage. Submit them again."
                        ) from error
                    self._record_input(name, new_key, original.input_names.get(key, ""))
                    upload = self.backend.open_input(
                        new_key, self.names[new_key], self.request.task.file(name)
                    )
                self.uploads.setdefault(name, []).append(upload)

    def _output(self, url: str, overwrite: bool) -> Address:
        address = allowed_address(url, "output_url", self.owner, self.backend.settings)
        if str(address) in self.etags:
            raise InputError("output_url", "this is the video itself, which is read while the job runs.")
        if not overwrite and find_object(self.backend, address, "output_url"):
            raise ExistsError(str(address))
        return address

    def _check_model(self, params: Params) -> None:
        """Refuse a model that does not exist."""
        task, model = self.request.task, self.request.task.model_name(params)
        if task.model_field and model and model not in task.model_names:
            find_own_model(self.backend.storage, task.name, model, task.model_field, task.model_names)

    def _next_key(self, name: str) -> str:
        return f"jobs/{self.job_id}/input/{name}.{len(self.inputs.get(name, []))}"

    def _record_input(self, name: str, key: str, caller_name: str) -> None:
        self.inputs.setdefault(name, []).append(key)
        self.names[key] = caller_name
