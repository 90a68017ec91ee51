"""What the `Prefer` and `Accept` headers ask for."""

import re
from collections.abc import Sequence
from typing import get_args
from urllib.request import parse_http_list

from fastapi import HTTPException, Request

from restora.formats import ImageFormat
from restora.tasks.params import Params
from restora.tasks.parsing import format_for
from restora.tasks.task import Task
from restora.tasks.video_params import VIDEO_MEDIA_TYPES, VideoParams

# The formats of each kind of result, by their media types.
FORMATS: dict[str, dict[str, str]] = {
    "image": {f"image/{name}": name for name in get_args(ImageFormat)},
    "video": {media_type: name for name, media_type in VIDEO_MEDIA_TYPES.items()},
}
PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "`wait=N` holds the answer for up to N seconds, until the job ends.",
    "schema": {"type": "string"},
    "example": "wait=60",
}


def wait_s(request: Request, max_s: int) -> float:
    """The `wait` preference in seconds, or 0. By RFC 7240, only the first counts, and a wrong one is ignored."""
    value = next((value for name, value, _ in _items(request, "prefer") if name == "wait"), "")
    return min(float(value), max_s) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value) else 0


def accepted_media_types(request: Request) -> list[str]:
    """The image and video types in `Accept`, best first; none if the caller would rather have JSON."""
    weighed = [(_weight(options.get("q", "1")), name) for name, _, options in _items(request, "accept")]
    json = max((q for q, name in weighed if name == "application/json"), default=0)
    media = [
        (q, name) for q, name in weighed if name.startswith(("image/", "video/")) and q > 0 and q >= json
    ]
    # Browsers name AVIF first among equals, but it is by far the slowest to encode.
    media.sort(key=lambda pair: (-pair[0], pair[1] == "image/avif"))
    return ["image/jpeg" if name == "image/jpg" else name for _, name in media]


def check_acceptable(tasks: Sequence[Task], accepted: list[str]) -> None:
    """Refuse if no result of any of these variants of a task has one of the `accepted` types."""
    offered = [media_type for task in tasks for media_type in FORMATS.get(task.returns, {})]
    anything = list(dict.fromkeys(f"{task.returns}/*" for task in tasks))
    if accepted and not {*offered, *anything} & set(accepted):
        choices = (
            f"one of {', '.join(offered)}. Accept that, or {' or '.join(anything)}" if offered else "JSON"
        )
        raise HTTPException(406, f"Accept: the result is {choices}.")


def choose_format(accepted: list[str], task: Task, params: Params, inherited: str | None) -> str | None:
    """The value of `format` that suits both the `accepted` types and the request's fields. None leaves it to the input.

    A format that a rerun `inherited` is used only if it suits both.
    """
    check_acceptable([task], accepted)
    offered, anything = FORMATS.get(task.returns, {}), f"{task.returns}/*"
    named = [offered.get(media_type) for media_type in accepted if media_type in (*offered, anything)]
    is_free = not accepted or anything in accepted
    if demanded := _demanded_format(task, params):
        if is_free or demanded in named:
            return getattr(params, "format", None)
        media_type = next(media_type for media_type, name in offered.items() if name == demanded)
        raise HTTPException(
            406,
            f"Accept: the result is {media_type}, as the request's fields ask. Accept that, or {anything}.",
        )
    if inherited and (is_free or inherited in named):
        return inherited
    # A video's codec follows its container, so the container is chosen only if the caller leaves no choice.
    if task.returns == "video" and len(set(named)) > 1:
        return None
    return next(iter(named), None)


def _demanded_format(task: Task, params: Params) -> str | None:
    if not isinstance(params, VideoParams):
        return getattr(params, "format", None)
    in_url = format_for(task, params.output_url.strip(), "output_url", None) if params.output_url else None
    return params.format or in_url or ("mov" if params.codec == "prores" else None)


def _items(request: Request, header: str) -> list[tuple[str, str, dict[str, str]]]:
    """The name, value and options of each item in a header such as ``a=1; q=0.5, b``."""
    items = []
    for item in parse_http_list(",".join(request.headers.getlist(header)).lower()):
        pairs = [[part.strip(' \t"') for part in pair.partition("=")[::2]] for pair in item.split(";")]
        items.append((pairs[0][0], pairs[0][1], dict(pairs[1:])))
    return items


def _weight(text: str) -> float:
    return float(text) if re.fullmatch(r"[01](\.[0-9]*)?|\.[0-9]+", text) else 1.0
