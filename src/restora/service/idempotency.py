"""Recognises the repeat of a request that came with an Idempotency-Key."""

import hashlib
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from restora.errors import InputError
from restora.service.record import Idempotency, JobRecord
from restora.tasks.params import Params
from restora.tasks.video_params import VideoParams


@dataclass(frozen=True)
class KeyedRequest:
    key: str
    subject: str  # The task's name, or the id of the job that is run again.
    files_digest: str
    fields: list[str]  # The names of the text fields that were sent, sorted.
    params: Params

    def digests(self) -> Idempotency:
        """The digests to store. Fields at their defaults are left out, so that a release may add fields."""
        return Idempotency(key=_digest(self.key), content=self._content(self._values()), fields=self.fields)

    def check_repeats(self, job: JobRecord, same_fields: bool) -> None:
        """Refuse the request unless it is the one that made `job`, and with `same_fields`, names the same fields."""
        assert job.idempotency
        if job.idempotency.content != self._content(self._values_as_stored_with(job)) or (
            same_fields and job.idempotency.fields not in (None, self.fields)
        ):
            raise InputError(
                "Idempotency-Key", f"it was used for a different request, job {job.id}. Send a new key."
            )

    def _values(self) -> dict[str, Any]:
        return self.params.model_dump(mode="json", exclude_defaults=True)

    def _values_as_stored_with(self, job: JobRecord) -> dict[str, Any]:
        """The values as the release that stored `job` would have given them, in its order of the fields."""
        values = self._values()
        # Up to 0.3.0, a video had no `format` for Accept to set, and its `quality` was 80 by default.
        if isinstance(self.params, VideoParams) and "format" not in job.params:
            former_defaults = ("format", "mp4"), ("quality", 80)
            values = {name: value for name, value in values.items() if (name, value) not in former_defaults}
        return {name: values[name] for name in (*job.params, *values) if name in values}

    def _content(self, values: dict[str, Any]) -> str:
        return _digest(f"{self.subject} {to_json(values).decode()} {self.files_digest}")


def key_only(key: str) -> Idempotency:
    """Enough to look up the job that has this key."""
    return Idempotency(key=_digest(key), content="")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
