"""Tells whether a source is a photo or a video, for the tasks that take each in a field of its own."""

import base64
import re
from contextlib import ExitStack
from typing import Any

from restora.client.calls import ApiError, Call, Flow, send_with_retries
from restora.client.forms import REFERENCE, FilePart, open_part
from restora.client.uploads import TUS
from restora.job import Job
from restora.tasks.extensions import HEAD_BYTES, has_video_extension, looks_like_video

HELD = re.compile(r"/v1/uploads/[^/#]+(?=(#.*)?$)|/v1/jobs/[^/]+(?=/result$)")


def is_video(source: Any, retries: int) -> Flow[bool]:
    """A local file goes by its content, a job by its result's type, and an object or an upload by its name."""
    if isinstance(source, list | tuple):
        return bool(source) and (yield from is_video(source[0], retries))
    if isinstance(source, Job):
        if source.result_type:
            return source.result_type.startswith("video/")
        source = f"/v1/jobs/{source.id}/result"
    if not (isinstance(source, str) and REFERENCE.fullmatch(source)):
        with ExitStack() as stack:
            return holds_video(open_part("image", source, stack))
    if source.startswith("s3://") or not (held := HELD.search(source)):
        return has_video_extension(source)
    try:
        return (yield from _held_is_video(held[0], retries))
    except ApiError:  # The submission is refused for the same cause, and names its field.
        return False


def holds_video(part: FilePart) -> bool:
    part.file.seek(0)
    return looks_like_video(part.name, part.file.read(HEAD_BYTES))


def upload_name(part: FilePart) -> str:
    """The name is all that later tells an upload's kind, so a video that lacks a fitting extension gains one."""
    return f"{part.name}.mp4" if holds_video(part) and not has_video_extension(part.name) else part.name


def _held_is_video(path: str, retries: int) -> Flow[bool]:
    if path.startswith("/v1/jobs/"):
        job = Job.model_validate_json((yield from send_with_retries(Call("GET", path), retries)).content)
        return str(job.result_type).startswith("video/")
    answer = yield from send_with_retries(Call("HEAD", path, headers=TUS), retries)
    name = re.search(r"(?:^|,)\s*(?:file)?name (\S+?)(?:,|$)", answer.headers.get("upload-metadata", ""))
    return bool(name and has_video_extension(base64.b64decode(name[1]).decode(errors="replace")))
